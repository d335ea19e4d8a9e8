"""Starting a node: forming a cluster, formatting by hand, and refusals that name their cause."""

import shutil
import socket

import pytest

from harness import requests
from harness.cluster import combined, random_id, separate
from harness.node import SANITIZER_REPORT, Kind
from harness.ports import HOST
from harness.programs import run, skidway_binary
from harness.waiting import wait_for

pytestmark = pytest.mark.skidway_only


@pytest.fixture
def lone(new_cluster):
    """A cluster of one node, not yet started."""
    return new_cluster(combined(Kind.SKIDWAY, 1))


def refusal(command):
    """What the command says as it ends with an error, rather than with a crash."""
    done = run(command, check=False, timeout=60)
    assert done.returncode == 1, done.stderr
    assert not SANITIZER_REPORT.search(done.stderr)
    return done.stderr


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("num.partitions", "many"),
        ("num.partitions", "0"),
        ("process.roles", "broker,janitor"),
        ("listeners", "localhost"),
        ("log.ack.durability", "hope"),
        ("authorizer.class.name", "com.example.OwnAuthorizer"),
        ("listener.security.protocol.map", "PLAINTEXT:TLS,CONTROLLER:PLAINTEXT"),
    ],
)
def test_a_bad_setting_stops_the_start_and_is_named(lone, key, value):
    (node,) = lone.nodes
    node.properties[key] = value
    assert key in refusal(node.command())
    assert not node.data.exists()


@pytest.mark.parametrize("protocol", ["SSL", "SASL_PLAINTEXT", "SASL_SSL"])
def test_a_protected_listener_does_not_leave_the_controllers_open_unasked(lone, protocol):
    (node,) = lone.nodes
    node.properties["listeners"] = f"{protocol}://{node.address},CONTROLLER://{node.controller_address}"
    node.properties["inter.broker.listener.name"] = protocol
    message = refusal(node.command())
    assert "listener CONTROLLER has no protocol" in message


def test_an_override_beats_the_file(lone):
    assert "num.partitions" in refusal([*lone.nodes[0].command(), "--override", "num.partitions=many"])


def test_a_missing_properties_file_is_named(tmp_path):
    assert str(tmp_path / "absent") in refusal([skidway_binary(), "serve", tmp_path / "absent"])


def test_an_unknown_key_gets_a_warning_with_the_nearest_known_one(start_cluster):
    (node,) = start_cluster(combined(Kind.SKIDWAY, 1), {"num.partitons": 3}).nodes
    (line,) = [line for line in node.log().splitlines() if "num.partitons" in line]
    assert "num.partitions" in line


@pytest.mark.parametrize("listener", ["port", "controller_port"])
def test_a_port_in_use_stops_the_start_and_is_named(lone, listener):
    (node,) = lone.nodes
    port = getattr(node, listener)
    with socket.create_server((HOST, port)):
        message = refusal(node.command())
    assert str(port) in message and "listeners" in message


def test_a_locked_directory_stops_the_start_and_its_owner_goes_on(start_cluster, lone):
    owner = start_cluster(combined(Kind.SKIDWAY, 1))
    (intruder,) = lone.nodes
    intruder.properties["log.dirs"] = owner.nodes[0].data
    assert str(owner.nodes[0].data) in refusal(intruder.command())
    owner.create_topic("unharmed")


def test_another_nodes_directory_stops_the_start(lone):
    (node,) = lone.nodes
    lone.start()
    node.stop()
    node.properties["node.id"] = 9
    message = refusal(node.command())
    assert str(node.data) in message and "node.id" in message


def test_another_clusters_directory_stops_the_start_and_is_left_whole(start_cluster):
    home, other = (start_cluster(separate(Kind.SKIDWAY, 1, 1)) for _ in range(2))
    topic = other.create_topic("precious")
    with other.connect_to_leader(topic) as leader:
        leader.append(topic, b"keep me")
    (broker,), (stranger,) = home.brokers, other.brokers
    broker.stop()
    stranger.stop()

    broker.properties["log.dirs"] = stranger.data
    message = refusal(broker.command())
    assert str(stranger.data) in message and stranger.stored_cluster_id() in message

    other.restart(stranger)
    with other.connect_to_leader(topic) as leader:
        assert leader.read_values(topic) == [b"keep me"]


def test_founders_wait_for_each_other_and_say_for_whom(new_cluster):
    cluster = new_cluster(combined(Kind.SKIDWAY, 3))
    first, second, last = cluster.nodes
    (first.data / "lost+found").mkdir(parents=True)
    first.start()
    second.start()
    wait_for("a line about the missing founder", lambda: last.controller_address in first.log())
    assert first.stored_cluster_id() is None
    cluster.restart(last)
    assert {node.stored_cluster_id() for node in cluster.nodes} == {
        cluster.ask(requests.metadata([])).cluster_id
    }


def test_a_node_needs_no_settings_but_its_address(lone):
    (node,) = lone.nodes
    node.properties = {"listeners": f"PLAINTEXT://{node.address}"}
    node.start()
    answer = lone.wait_for("the node to answer", lambda: lone.ask(requests.metadata([])).brokers)
    assert [(broker.host, broker.port) for broker in answer] == [(HOST, node.port)]
    assert (node.folder / "skidway-data" / "meta.properties").exists()


@pytest.mark.parametrize("static_voters", [False, True], ids=["initial controllers", "static voters"])
def test_a_cluster_formatted_by_hand_keeps_its_id(new_cluster, static_voters):
    cluster = new_cluster(combined(Kind.SKIDWAY, 3), static_voters=static_voters)
    cluster_id = cluster.format_controllers()
    cluster.restart(*cluster.nodes)
    assert cluster.ask(requests.metadata([])).cluster_id == cluster_id


def test_format_leaves_a_formatted_directory_alone(lone):
    (node,) = lone.nodes
    flags = ["--cluster-id", random_id(), "--standalone"]
    node.format(*flags)
    stored = (node.data / "meta.properties").read_text()
    assert str(node.data) in refusal(
        [skidway_binary(), "format", "--config", node.write_properties(), *flags]
    )
    node.format(*flags, "--ignore-formatted")
    assert (node.data / "meta.properties").read_text() == stored


def test_a_broker_that_lost_its_disk_joins_again_and_catches_up(start_cluster):
    cluster = start_cluster(separate(Kind.SKIDWAY, 1, 2))
    keeper, loser = cluster.brokers
    topic = cluster.create_topic("payments", replicas=cluster.brokers)
    with cluster.connect_to_leader(topic) as leader:
        leader.append(topic, b"copied")
    loser.stop()
    shutil.rmtree(loser.data)
    cluster.restart(loser)
    cluster.wait_for_isr(topic, cluster.brokers)
    keeper.stop()
    with cluster.connect_to_leader(topic) as leader:
        assert leader.read_values(topic) == [b"copied"]
