"""The voters change, and a lost quorum is rebuilt, while a producer writes. Nothing acknowledged is lost."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from harness import orders, programs
from harness.cluster import combined, separate
from harness.node import Kind, Role, kill_together
from harness.programs import kafka_tool

RATE = 500


@contextmanager
def load(cluster, replicas=None):
    """Yields a function that waits for further acknowledgements. Every order is audited at the end."""
    cluster.create_topic(orders.TOPIC, orders.PARTITIONS, replicas)
    with orders.OrderProducer(
        cluster.bootstrap, rate=RATE, settings={"retry.backoff.max.ms": 100}
    ) as producer:

        def goes_on():
            wanted = producer.sent + 50
            cluster.wait_for("orders to be acknowledged", lambda: producer.is_acknowledged_up_to(wanted))

        goes_on()
        yield goes_on
        goes_on()
        producer.finish()
    assert not producer.failures
    assert len(orders.audit(cluster.bootstrap, producer.acknowledged)) == producer.sent


def run(*arguments):
    return programs.run([programs.skidway_binary(), "cluster", *arguments], check=False)


def command(cluster, *arguments):
    done = run(*arguments, "--json", "--bootstrap-server", cluster.bootstrap)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def refusal(cluster, *arguments):
    done = run(*arguments, "--bootstrap-server", cluster.bootstrap)
    assert done.returncode == 1, done.stdout
    return done.stderr


def wipe(*nodes):
    kill_together(nodes)
    for node in nodes:
        shutil.rmtree(node.data)


def survives_the_loss_of(cluster, node):
    node.kill()
    cluster.wait_for("another leader", lambda: cluster.active_controller() is not node)
    cluster.restart(node)


@pytest.mark.skidway_only
def test_a_node_without_quorum_settings_grows_into_three_while_it_runs(new_cluster):
    cluster = new_cluster(combined(Kind.SKIDWAY, 1))
    (first,) = cluster.nodes
    first.properties = {key: first.properties[key] for key in ("listeners", "log.dirs")}
    cluster.start()
    with load(cluster) as goes_on:
        cluster.add_node(Kind.SKIDWAY, Role.COMBINED)
        assert command(cluster, "add-controller", 2) == {"changed": True, "voters": [1, 2]}
        assert command(cluster, "add-controller", 2) == {"changed": False, "voters": [1, 2]}
        cluster.add_node(Kind.SKIDWAY, Role.COMBINED, {"controller.quorum.auto.join.enable": True})
        cluster.wait_for_voters(cluster.nodes)
        goes_on()
        assert first.log().count("Leading the quorum") == 1
        survives_the_loss_of(cluster, first)


@pytest.mark.skidway_only
def test_the_active_controller_is_replaced_by_another(start_cluster):
    cluster = start_cluster(separate(Kind.SKIDWAY, 3, 2))
    with load(cluster) as goes_on:
        old = cluster.active_controller()
        new = cluster.add_node(Kind.SKIDWAY, Role.CONTROLLER)
        assert new.id in command(cluster, "add-controller", new.id)["voters"]
        assert "add --yes" in refusal(cluster, "remove-controller", old.id)
        assert "is not a voter" in refusal(cluster, "remove-controller", 99, "--yes")
        assert old.id not in command(cluster, "remove-controller", old.id, "--yes")["voters"]
        old.stop()
        voters = [node for node in cluster.controllers if node is not old]
        cluster.wait_for_voters(voters)
        goes_on()

        down, needed, _ = voters
        down.kill()
        assert "the quorum would stop" in refusal(cluster, "remove-controller", needed.id, "--yes").lower()
        forget = ("remove-controller", old.id, "--bootstrap-server", cluster.bootstrap)
        cluster.wait_for("its registration to be dropped", lambda: "Dropped" in run(*forget).stdout)
        assert "is not a voter" in refusal(cluster, "remove-controller", old.id)


@pytest.mark.skidway_only
def test_a_static_quorum_becomes_dynamic_and_a_wiped_controller_then_replaces_itself(start_cluster):
    cluster = start_cluster(combined(Kind.SKIDWAY, 3), static_voters=True)
    with load(cluster) as goes_on:
        assert "make-dynamic" in refusal(cluster, "remove-controller", 1, "--yes")
        assert command(cluster, "make-dynamic") == {"changed": True, "voters": [1, 2, 3]}
        assert not command(cluster, "make-dynamic")["changed"]
        cluster.wait_for_voters(cluster.nodes)

        wiped = cluster.active_controller()
        wipe(wiped)
        goes_on()
        cluster.restart(wiped)
        cluster.wait_for_voters(cluster.nodes)
        cluster.wait_for_isr(orders.TOPIC, cluster.nodes)
        survives_the_loss_of(cluster, next(node for node in cluster.nodes if node is not wiped))


@pytest.mark.skidway_only
def test_one_node_of_three_rebuilds_the_quorum(start_cluster):
    cluster = start_cluster(combined(Kind.SKIDWAY, 3))
    *lost, survivor = cluster.nodes
    recover = ("recover", "--config", survivor.write_properties())
    with load(cluster):
        assert "locked by another process" in run(*recover, "--yes").stderr
        survivor.stop()
        cluster.active_controller()
        assert "nothing to recover" in run(*recover, "--yes").stderr
        cluster.restart(survivor)
        cluster.wait_for_isr(orders.TOPIC, cluster.nodes)

        wipe(*lost)
        survivor.kill()
        files = sorted(survivor.data.rglob("*"))
        assert "add --lost 1,2" in run(*recover, "--yes").stderr
        recover += ("--lost", "1,2")
        unconfirmed = run(*recover)
        assert "What may be lost" in unconfirmed.stdout
        assert "add --yes" in unconfirmed.stderr
        assert sorted(survivor.data.rglob("*")) == files
        assert run(*recover, "--yes").returncode == 0
        cluster.restart(survivor, *lost)
        for node in lost:
            command(cluster, "add-controller", node.id)
        cluster.wait_for_isr(orders.TOPIC, cluster.nodes)
        survives_the_loss_of(cluster, survivor)


@pytest.mark.skidway_only
@pytest.mark.parametrize("with_the_brokers_copy", [True, False])
def test_a_topic_that_only_a_broker_knows_of_is_never_deleted(start_cluster, with_the_brokers_copy):
    cluster = start_cluster(separate(Kind.SKIDWAY, 3, 1))
    stale, *lost, broker = cluster.nodes
    cluster.create_topic("early")
    cluster.wait_for("the topic to reach every controller", lambda: b"early" in metadata_log_of(stale))
    stale.kill()
    cluster.create_topic("late")
    for topic in ("early", "late"):
        with cluster.connect_to_leader(topic) as connection:
            connection.append(topic, b"precious")
    producer_id = cluster.producer_id()
    wipe(*lost)

    # Whoever finds the copy only after a first run gets what it holds all the same.
    assert run("recover", "--config", stale.write_properties(), "--lost", broker.id, "--yes").returncode == 0
    sources = ["--from", broker.data] if with_the_brokers_copy else ["--lost", broker.id]
    done = run("recover", "--config", stale.write_properties(), *sources, "--yes", "--json")
    plan = json.loads(done.stdout.splitlines()[0])
    assert plan["copies"][0]["node"] == (broker.id if with_the_brokers_copy else stale.id)
    assert (broker.id in plan["not_compared"]) != with_the_brokers_copy
    stale.start()
    if with_the_brokers_copy:
        cluster.wait_for(
            "the running broker to be taken back", lambda: "unfenced broker" in since_recovery(stale)
        )
        broker.stop()
    else:
        assert broker.process.wait(60) == 1
        broker.process = None
        assert "Nothing was deleted" in broker.log()
    cluster.restart(broker)

    for topic in ("early", "late") if with_the_brokers_copy else ("early",):
        with cluster.connect_to_leader(topic) as connection:
            assert connection.read_values(topic) == [b"precious"]
    assert cluster.producer_id() > producer_id
    if not with_the_brokers_copy:
        broker.stop()
        cluster.restart(broker)
        (segment,) = broker.data.glob("late-0.*-stray/*.log")
        assert b"precious" in segment.read_bytes()


@pytest.mark.skidway_only
def test_an_empty_controller_recovers_from_a_brokers_copy_and_from_nothing_else(start_cluster, tmp_path):
    cluster = start_cluster(separate(Kind.SKIDWAY, 1, 1))
    controller, broker = cluster.nodes
    with cluster.connect_to_leader(cluster.create_topic("kept")) as connection:
        connection.append("kept", b"precious")
    wipe(controller)
    stranger = tmp_path / "stranger"
    stranger.mkdir()
    (stranger / "meta.properties").write_text("cluster.id=another\nnode.id=7\n")

    recover = ("recover", "--config", controller.write_properties(), "--yes")
    assert "no copy of the metadata log" in run(*recover).stderr
    assert "has no meta.properties" in run(*recover, "--from", tmp_path).stderr
    assert "leave the stranger out" in run(*recover, "--from", broker.data, "--from", stranger).stderr
    assert run(*recover, "--from", broker.data, "--dry-run").returncode == 0
    assert controller.stored_cluster_id() is None
    assert run(*recover, "--from", broker.data).returncode == 0
    controller.start()
    cluster.wait_for("the broker to be taken back", lambda: "unfenced broker" in since_recovery(controller))
    cluster.create_topic("new")
    with cluster.connect_to_leader("kept") as connection:
        assert connection.read_values("kept") == [b"precious"]


@pytest.mark.skidway_only
def test_a_voter_that_an_empty_directory_has_displaced_is_told_the_way_back(start_cluster):
    cluster = start_cluster(combined(Kind.SKIDWAY, 3))
    node = cluster.nodes[2]
    node.stop()
    real = node.data.rename(node.folder / "unmounted")
    cluster.restart(node)
    cluster.wait_for_voters(cluster.nodes)
    wipe(node)
    real.rename(node.data)
    cluster.restart(node)
    adding = ("add-controller", node.id, "--bootstrap-server", cluster.bootstrap)
    cluster.wait_for("the advice", lambda: "remove-controller 3" in run(*adding).stderr)
    command(cluster, "remove-controller", node.id, "--yes")
    command(cluster, "add-controller", node.id)
    cluster.wait_for_voters(cluster.nodes)


def metadata_log_of(node):
    return b"".join(path.read_bytes() for path in node.data.glob("__cluster_metadata-0/*.log"))


def since_recovery(node):
    """What it has logged since it first led in an epoch that only a recovery reaches."""
    return "".join(re.split(r"active in epoch \d{7}", node.log())[1:])


def test_kafkas_tools_make_the_quorum_dynamic_and_change_its_voters(start_cluster, kind):
    cluster = start_cluster(combined(kind, 1), static_voters=True)
    (first,) = cluster.nodes
    server = ("--bootstrap-server", cluster.bootstrap)
    kafka_tool("FeatureCommand", *server, "upgrade", "--feature", "kraft.version=1")
    assert re.search(
        r"kraft\.version.*FinalizedVersionLevel: 1", kafka_tool("FeatureCommand", *server, "describe")
    )

    cluster.static_voters = False
    second = cluster.add_node(kind, Role.CONTROLLER)
    cluster.wait_for("the newcomer to observe", lambda: second.id in cluster.observers())
    kafka_tool(
        "MetadataQuorumCommand", *server, "--command-config", second.write_properties(), "add-controller"
    )
    cluster.wait_for_voters([first, second])
    directory = f"--controller-directory-id={second.stored_directory_id()}"
    controller = ("--bootstrap-controller", first.controller_address)
    kafka_tool(
        "MetadataQuorumCommand", *controller, "remove-controller", "-i", second.id, directory, "--unregister"
    )
    cluster.wait_for_voters([first])


@pytest.mark.skidway_only
def test_the_voters_change_under_a_kafka_leader_and_take_in_a_kafka_controller(new_cluster):
    cluster = new_cluster([(Kind.KAFKA, Role.CONTROLLER), (Kind.SKIDWAY, Role.BROKER)], static_voters=True)
    cluster.start()
    kafka = cluster.nodes[0]
    assert command(cluster, "make-dynamic")["changed"]
    cluster.static_voters = False
    joined = cluster.add_node(Kind.SKIDWAY, Role.CONTROLLER, {"controller.quorum.auto.join.enable": True})
    cluster.wait_for_voters([kafka, joined])
    added = cluster.add_node(Kind.SKIDWAY, Role.CONTROLLER)
    command(cluster, "add-controller", added.id, "--address", added.controller_address)
    wipe(added)
    added.start()
    cluster.wait_for_voters(cluster.controllers)
    assert cluster.active_controller() is kafka

    assert command(cluster, "remove-controller", kafka.id, "--yes")["voters"] == [joined.id, added.id]
    kafka.kill()
    del kafka.properties["controller.quorum.voters"]
    kafka.properties["controller.quorum.bootstrap.servers"] = joined.controller_address
    kafka.start()
    cluster.wait_for("Kafka to start", lambda: kafka.log().count("Kafka Server started") == 2)
    command(cluster, "add-controller", kafka.id, "--address", kafka.controller_address)
    added.kill()
    cluster.create_topic("needs-kafkas-vote")


@pytest.mark.skidway_only
def test_peers_that_return_on_new_addresses_under_their_old_names_are_found(
    new_cluster, tmp_path, free_ports
):
    hosts = tmp_path / "hosts"
    addresses = {f"peer-{id}": f"127.0.1.{id}" for id in (1, 2, 3)}

    def write_hosts():
        hosts.write_text("".join(f"{address} {name}\n" for name, address in addresses.items()))

    write_hosts()
    with_hosts = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount --bind "$0" /etc/hosts && exec "$@"',
        hosts,
    ]
    if subprocess.run([*with_hosts, "true"], capture_output=True).returncode != 0:
        pytest.skip("this user may not have a mount namespace")

    cluster = new_cluster(combined(Kind.SKIDWAY, 3))
    for node, port in zip(cluster.nodes, free_ports(3), strict=True):
        name = f"peer-{node.id}"
        node.launcher = with_hosts
        node.properties |= {
            "listeners": f"PLAINTEXT://{node.address},INNER://{name}:{port},CONTROLLER://{name}:{node.controller_port}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,INNER:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "INNER",
            "controller.quorum.bootstrap.servers": ",".join(
                f"peer-{each.id}:{each.controller_port}" for each in cluster.nodes
            ),
        }
    cluster.start()
    *movers, witness = cluster.nodes
    with load(cluster):
        for node in movers:
            node.kill()
            addresses[f"peer-{node.id}"] = f"127.0.2.{node.id}"
            write_hosts()
            cluster.restart(node)
            cluster.wait_for_isr(orders.TOPIC, cluster.nodes)
        # These need the witness, which never stopped, to reach a mover as broker and as controller.
        cluster.create_topic("needs-the-witness", replicas=[movers[0], witness])
        with cluster.connect_to_leader("needs-the-witness") as connection:
            connection.append("needs-the-witness", b"replicated")
        movers[1].kill()
        cluster.create_topic("needs-both-votes", replicas=2)
        cluster.restart(movers[1])
