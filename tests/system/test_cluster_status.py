"""`skidway cluster status` and `safe-to-stop`. With --broker=kafka, they work against Kafka too."""

import re

import pytest
from kafka.protocol.admin import AlterPartitionReassignmentsRequest

from harness import orders, rolling
from harness.cluster import combined, separate
from harness.diagnosis import reasons_not_to_stop, status, tool, wait_for_findings
from harness.programs import run, skidway_binary


def by(key, rows):
    return {row[key]: row for row in rows}


def test_status_shows_nodes_quorum_disks_and_troubled_partitions(new_cluster, kind):
    cluster = new_cluster(separate(kind, 1, 2))
    controller, first, second = cluster.nodes
    first.properties["broker.rack"] = "north"
    cluster.start()
    cluster.create_topic("both", replicas=[first, second], configs={"min.insync.replicas": 1})
    cluster.create_topic("lone", replicas=[second])
    with cluster.connect_to_leader("lone") as leader:
        leader.append("lone", b"x" * 5000)

    shown = status(cluster)
    sizes = [row.pop("bytes") for row in shown["nodes"]]
    assert sizes[:2] == [None, 0] and 5000 < sizes[2] < 5200
    assert [tuple(row.values()) for row in shown["nodes"]] == [
        (1, "controller", controller.controller_address, None, "up", 0, 0),
        (2, "broker", first.address, "north", "up", 1, 1),
        (3, "broker", second.address, None, "up", 1, 2),
    ]
    assert shown["cluster_id"] == first.stored_cluster_id()
    assert [(row["voter"], row["state"], row["lag"]) for row in shown["quorum"]["voters"]] == [
        (1, "leader", 0)
    ]
    disk = by("node", shown["disks"])[3]
    assert (disk["directory"], disk["bytes"]) == (str(second.data), sizes[2]) and 0 < disk["free"] < disk[
        "total"
    ]
    assert (shown["partitions"], shown["troubled_partitions"], shown["reassignments"]) == (2, [], [])

    second.stop()
    cluster.wait_for("the broker to be fenced", lambda: status(cluster)["nodes"][2]["state"] == "fenced")
    text = tool(cluster.bootstrap, "cluster", "status")[1]
    assert "2 in all, 1 offline, 1 short of replicas, 0 being reassigned" in text
    assert re.search(r"^lone +0 +offline +- +3 .*\nboth +0 +short +2 +2,3 +2$", text, re.MULTILINE), text

    # A move to the stopped broker cannot end.
    cluster.create_topic("moving", replicas=[first])
    topic_type = AlterPartitionReassignmentsRequest.ReassignableTopic
    move = topic_type(
        name="moving", partitions=[topic_type.ReassignablePartition(partition_index=0, replicas=[3])]
    )
    cluster.ask(AlterPartitionReassignmentsRequest(version=0, timeout_ms=30_000, topics=[move]))
    cluster.wait_for("the move to show", lambda: len(cluster.partitions("moving")[0].replica_nodes) == 2)
    shown = status(cluster)
    assert [(row["topic"], row["adding"], row["removing"]) for row in shown["reassignments"]] == [
        ("moving", [3], [2])
    ]
    assert "moving" not in by("topic", shown["troubled_partitions"])


@pytest.mark.skidway_only
def test_a_drained_broker_shows_until_it_is_resumed(start_cluster, kind):
    cluster = start_cluster(combined(kind, 3))
    assert tool(cluster.bootstrap, "cluster", "drain", 2)[0] == 0
    assert [row["state"] for row in status(cluster)["nodes"]] == ["up", "drained", "up"]
    advice = wait_for_findings(cluster, [("broker-drained", ["2"])])["broker-drained"]["advice"]
    assert tool(cluster.bootstrap, *advice.split("`")[1].split()[1:])[0] == 0
    wait_for_findings(cluster, [])


def test_safe_to_stop_gives_each_reason(start_cluster, kind):
    cluster = start_cluster(combined(kind, 3))
    active = cluster.active_controller()
    victim, other = (node for node in cluster.nodes if node is not active)
    cluster.create_topic("three", configs={"min.insync.replicas": 2})
    for node in cluster.nodes:
        rolling.wait_until_safe_to_stop(cluster, node)
    assert tool(cluster.bootstrap, "cluster", "safe-to-stop", 1) == (0, "Node 1 is safe to stop.\n")
    wrong = run(
        [skidway_binary(), "cluster", "safe-to-stop", 9, "--wait", "--bootstrap-server", active.address],
        check=False,
    )
    assert wrong.returncode == 1 and "no node 9" in wrong.stderr

    cluster.create_topic("lone", replicas=[other])
    cluster.create_topic("strict", replicas=[other, active], configs={"min.insync.replicas": 2})
    cluster.create_topic("lax", replicas=[other, victim], configs={"min.insync.replicas": 1})
    lone = "1 partition would go offline, having no other copy: lone-0"
    strict = "1 partition would be below min.insync.replicas, which asks for every replica: strict-0"
    assert reasons_not_to_stop(cluster, other.id) == [lone, strict]
    code, text = tool(cluster.bootstrap, "cluster", "safe-to-stop", other.id, "--wait", "--timeout-ms", 1)
    assert code == 1 and lone in text

    # Kafka goes on showing it in sync, and with no lag, for seconds.
    victim.kill()
    assert reasons_not_to_stop(cluster, other.id) == [
        "the quorum would lose its majority: it needs 2 of its 3 voters, and 1 would be left "
        f"(not caught up: {victim.id})",
        lone,
        "1 partition would be offline, having no other replica in sync: lax-0",
        strict,
        "1 partition would be below min.insync.replicas: three-0",
    ]


@pytest.mark.skidway_only
def test_a_broker_that_is_gone_does_not_count_while_the_metadata_still_shows_it_in_sync(start_cluster, kind):
    cluster = start_cluster(separate(kind, 1, 3))
    controller, first, second, third = cluster.nodes
    cluster.create_topic("three")
    controller.kill()
    third.kill()
    assert third.id in cluster.partitions("three")[0].isr_nodes
    no_quorum, too_few = reasons_not_to_stop(cluster, second.id)
    assert "no leader of the quorum answers" in no_quorum
    assert too_few == "1 partition would be below min.insync.replicas: three-0"
    cluster.restart(controller, third)
    rolling.wait_until_safe_to_stop(cluster, first)


def test_a_rolling_restart_gated_on_safe_to_stop_fails_no_record(start_cluster, kind):
    cluster = start_cluster(combined(kind, 3))
    cluster.create_topic(orders.TOPIC, orders.PARTITIONS, 3, {"min.insync.replicas": 2})
    with orders.OrderProducer(cluster.bootstrap) as producer:
        rolling.roll(cluster, producer)
        rolling.finish_and_audit(cluster, producer)
