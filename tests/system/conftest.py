"""Clusters for the system tests. With --broker=kafka they are the reference's, which proves the tests."""

import itertools
import re
from contextlib import ExitStack, contextmanager

import pytest

from harness import programs, security
from harness.certificates import Identity
from harness.cluster import Cluster, combined
from harness.node import Kind
from harness.ports import reserve_ports

OPEN_CLUSTERS = pytest.StashKey[list]()
LOG_LINES_SHOWN = 60
TOPIC_NUMBERS = itertools.count()


def pytest_addoption(parser):
    parser.addoption("--broker", type=Kind, choices=list(Kind), default=Kind.SKIDWAY, help="what to test")


def pytest_configure(config):
    config.stash[OPEN_CLUSTERS] = []


def pytest_collection_modifyitems(config, items):
    if config.getoption("broker") is Kind.KAFKA:
        config.hook.pytest_deselected(items=[item for item in items if "skidway_only" in item.keywords])
        items[:] = [item for item in items if "skidway_only" not in item.keywords]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for fixture, cluster in item.config.stash[OPEN_CLUSTERS]:
            if fixture in item.fixturenames:
                for node in cluster.nodes:
                    tail = "\n".join(node.log().splitlines()[-LOG_LINES_SHOWN:])
                    report.sections.append((f"{node}, in {node.folder}", tail))
    return report


@contextmanager
def open_cluster(request, folder, layout, settings=None, **options):
    """A cluster, not yet started, whose logs are shown when a test that uses the fixture fails."""
    # Two loops on any machine, so that requests cross threads.
    settings = {"group.initial.rebalance.delay.ms": 0, "num.event.loops": 2} | (settings or {})
    with Cluster(folder, layout, settings, **options) as cluster:
        entry = (request.fixturename, cluster)
        request.config.stash[OPEN_CLUSTERS].append(entry)
        try:
            yield cluster
        finally:
            request.config.stash[OPEN_CLUSTERS].remove(entry)


@pytest.fixture(scope="session")
def kind(request):
    return request.config.getoption("broker")


@pytest.fixture(scope="session")
def reference_jars():
    return programs.reference_jars()


@pytest.fixture(scope="session")
def shared_cluster(request, kind, tmp_path_factory):
    with open_cluster(request, tmp_path_factory.mktemp("shared"), combined(kind, 3)) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """Three combined nodes, shared by all the tests that do them no harm."""
    if not any(node.log() for node in shared_cluster.nodes):
        shared_cluster.start()
    for node in shared_cluster.nodes:
        node.check_health()
    # A crash fails the test that caused it, and not all those after it.
    if stopped := [node for node in shared_cluster.nodes if not node.running]:
        shared_cluster.restart(*stopped)
    yield shared_cluster
    for node in shared_cluster.nodes:
        node.check_health()


@pytest.fixture
def new_cluster(request, tmp_path):
    """Makes a cluster that is the test's own, and leaves the starting to the test."""
    numbers = itertools.count(1)
    with ExitStack() as clusters:
        yield lambda *arguments, **options: clusters.enter_context(
            open_cluster(request, tmp_path / f"cluster-{next(numbers)}", *arguments, **options)
        )


@pytest.fixture
def start_cluster(new_cluster):
    """Starts a cluster that is the test's own: `start_cluster(layout, settings, static_voters=...)`."""

    def start(*arguments, **options):
        cluster = new_cluster(*arguments, **options)
        cluster.start()
        return cluster

    return start


@pytest.fixture
def name(request):
    """A name for a topic or group that no other test uses."""
    return f"{re.sub(r'[^a-z0-9]+', '-', request.node.name.lower())[5:60]}-{next(TOPIC_NUMBERS)}"


@pytest.fixture
def topic(cluster, name):
    """A new topic of the shared cluster: one partition on three replicas."""
    return cluster.create_topic(name)


@pytest.fixture
def leader(cluster, topic):
    """A bare connection to the leader of `topic`."""
    with cluster.connect_to_leader(topic) as connection:
        yield connection


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Identity.authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(params=["java", "librdkafka", pytest.param("go", marks=pytest.mark.go)])
def visit(request):
    """By each kind of client in turn."""
    return getattr(security, f"visit_by_{request.param}")


@pytest.fixture
def free_ports():
    with ExitStack() as reservations:
        yield lambda count: reserve_ports(count, reservations)
