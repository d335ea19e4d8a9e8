"""A cluster that grows, balances and shrinks under load, and Kafka's tools for the same."""

import json
import re
from collections import Counter

import pytest

from harness import orders, requests
from harness.cluster import combined, separate
from harness.groups import Group
from harness.node import Kind, Role
from harness.programs import kafka_tool, run, skidway_binary
from harness.rolling import finish_and_audit, wait_for_new_orders
from harness.wire import Code

OFFSETS = "__consumer_offsets"


def skidway(cluster, *arguments, check=True):
    return run([skidway_binary(), *arguments, "--bootstrap-server", cluster.bootstrap], check=check)


def balance(cluster, *arguments):
    return json.loads(skidway(cluster, "cluster", "balance", "--json", *arguments).stdout.splitlines()[-1])


def all_partitions(cluster):
    return [each for topic in cluster.ask(requests.metadata(None)).topics for each in topic.partitions]


def stored_bytes(cluster, node):
    (directory,) = cluster.ask(requests.describe_log_dirs(), node).results
    return sum(each.partition_size for topic in directory.topics for each in topic.partitions)


def assert_even(figures, brokers):
    mean = sum(figures.values()) / len(brokers)
    assert all(abs(figures[node.id] - mean) <= 0.1 * mean for node in brokers), figures


def wait_for_orders(cluster, producer, count):
    wanted = producer.sent + count
    cluster.wait_for(f"{count} more orders", lambda: producer.is_acknowledged_up_to(wanted))


def wait_for_replicas(cluster, topic, count):
    def reached():
        return {(len(each.replica_nodes), len(each.isr_nodes)) for each in cluster.partitions(topic)}

    cluster.wait_for(f"{count} replicas of {topic}", lambda: reached() == {(count, count)})


@pytest.mark.skidway_only
def test_one_node_grows_to_four_balances_and_loses_one_again(start_cluster):
    cluster = start_cluster(combined(Kind.SKIDWAY, 1), {"controller.quorum.auto.join.enable": "true"})
    skidway(cluster, "topic", "create", orders.TOPIC, "--partitions", orders.PARTITIONS)
    cluster.create_topic("lone", 2, replicas=1)
    assert Group(cluster, "audit-trail").commit("lone", {0: 7}) == [Code.NONE]
    with orders.OrderProducer(cluster.bootstrap) as producer:
        wait_for_orders(cluster, producer, 6000)
        for _ in range(2):
            cluster.add_node(Kind.SKIDWAY, Role.COMBINED)
        cluster.wait_for_voters(cluster.nodes)
        for topic in (orders.TOPIC, OFFSETS):
            wait_for_replicas(cluster, topic, 3)
        assert {len(each.replica_nodes) for each in cluster.partitions("lone")} == {1}

        cluster.add_node(Kind.SKIDWAY)
        plan = balance(cluster)
        assert plan["brokers"][3]["replicas"] == 0 < plan["brokers"][3]["planned"]["replicas"]
        assert not plan["running"] and not any(move["begun"] for move in plan["moves"])
        done = skidway(cluster, "cluster", "balance", "--execute")
        assert "Balancing: 100%" in done.stderr
        partitions = all_partitions(cluster)
        assert_even(Counter(each.leader_id for each in partitions), cluster.brokers)
        assert_even(Counter(id for each in partitions for id in each.replica_nodes), cluster.brokers)
        assert_even({node.id: stored_bytes(cluster, node) for node in cluster.brokers}, cluster.brokers)
        assert "The cluster is balanced." in skidway(cluster, "cluster", "balance").stdout

        first = cluster.node(1)
        unasked = skidway(cluster, "cluster", "decommission", 1, check=False)
        assert unasked.returncode == 1 and "--yes" in unasked.stderr
        skidway(cluster, "cluster", "decommission", 1, "--yes")
        assert first.process.wait(60) == 0
        first.process = None
        assert not [
            folder for folder in first.data.glob("*-[0-9]*") if re.match(r"(orders|lone)-\d+$", folder.name)
        ]
        assert all(1 not in each.replica_nodes for each in all_partitions(cluster))
        assert sorted(cluster.voters()) == [2, 3]
        wait_for_new_orders(cluster, producer)
        finish_and_audit(cluster, producer)
    assert Group(cluster, "audit-trail").offsets() == {("lone", 0): 7}


@pytest.mark.skidway_only
def test_a_run_is_throttled_can_be_stopped_and_outlasts_its_controller(start_cluster):
    cluster = start_cluster(combined(Kind.SKIDWAY, 3))
    cluster.create_topic(orders.TOPIC, orders.PARTITIONS)
    with orders.OrderProducer(cluster.bootstrap) as producer:
        wait_for_orders(cluster, producer, 3000)
        newcomer = cluster.add_node(Kind.SKIDWAY)

        def begin():
            balance(cluster, "--execute", "--no-wait", "--throttle", 1)
            cluster.wait_for("moves", lambda: any(move["begun"] for move in balance(cluster)["moves"]))

        begin()
        skidway(cluster, "cluster", "safe-to-stop", newcomer.id)
        assert balance(cluster, "--stop")["cancelled"] > 0
        assert all(newcomer.id not in each.replica_nodes for each in all_partitions(cluster))

        begin()
        controller = cluster.active_controller()
        controller.kill()
        cluster.wait_for("a new controller", lambda: "is down" in (balance(cluster)["obstacle"] or ""))
        cluster.restart(controller)
        assert balance(cluster, "--throttle", 100_000_000)["running"]
        cluster.wait_for("the end of the run", lambda: not balance(cluster)["running"])
        assert [load["replicas"] for load in balance(cluster)["brokers"]] == [9] * 4
        wait_for_new_orders(cluster, producer)
        finish_and_audit(cluster, producer)


@pytest.mark.skidway_only
def test_continuous_balancing_drain_replica_count_and_a_dead_broker(start_cluster):
    settings = {"balancer.continuous.enable": "true", "balancer.check.interval.ms": 200}
    cluster = start_cluster(separate(Kind.SKIDWAY, 1, 2), settings)
    cluster.create_topic(orders.TOPIC, orders.PARTITIONS, replicas=2)

    def leaders():
        return Counter(each.leader_id for each in all_partitions(cluster))

    with orders.OrderProducer(cluster.bootstrap, rate=1000) as producer:
        third = cluster.add_node(Kind.SKIDWAY)
        cluster.wait_for("even leaders", lambda: leaders() == {2: 4, 3: 4, 4: 4})
        cluster.wait_for("the end of the run", lambda: not balance(cluster)["running"])

        skidway(cluster, "cluster", "drain", third.id)
        third.stop()
        cluster.restart(third)
        wait_for_replicas(cluster, orders.TOPIC, 2)
        assert leaders()[third.id] == 0
        refused = skidway(cluster, "cluster", "balance", "--execute", check=False)
        assert refused.returncode == 1 and f"skidway cluster resume {third.id}" in refused.stderr
        skidway(cluster, "cluster", "resume", third.id)
        cluster.wait_for("its leaders to return", lambda: leaders()[third.id] == 4)

        skidway(cluster, "topic", "alter", orders.TOPIC, "--replication-factor", 3)
        wait_for_replicas(cluster, orders.TOPIC, 3)
        third.kill()
        refused = skidway(cluster, "cluster", "decommission", third.id, "--yes", check=False)
        assert refused.returncode == 1 and "--replication-factor 2" in refused.stderr
        cluster.add_node(Kind.SKIDWAY)
        skidway(cluster, "cluster", "decommission", third.id, "--yes")
        assert {frozenset(each.isr_nodes) for each in all_partitions(cluster)} == {frozenset({2, 3, 5})}

        skidway(cluster, "topic", "alter", orders.TOPIC, "--replication-factor", 1, "--yes")
        wait_for_replicas(cluster, orders.TOPIC, 1)
        still_leading = skidway(cluster, "cluster", "drain", 2, check=False)
        assert still_leading.returncode == 1 and "still leads" in still_leading.stdout
        wait_for_new_orders(cluster, producer)
        finish_and_audit(cluster, producer)


def test_kafkas_tools_reassign_throttle_cancel_elect_and_unregister(start_cluster, kind, tmp_path):
    cluster = start_cluster(combined(kind, 1), {"auto.leader.rebalance.enable": "false"})
    old, new = cluster.nodes[0], cluster.add_node(kind)
    cluster.create_topic("moved", replicas=[old])
    run(
        [skidway_binary(), "produce", "moved", "--bootstrap-server", old.address], ("x" * 999 + "\n") * 20_000
    )

    def tool(name, *arguments):
        return kafka_tool(name, "--bootstrap-server", old.address, *arguments)

    def reassign(*arguments):
        return tool("reassign.ReassignPartitionsCommand", "--reassignment-json-file", plan, *arguments)

    plan = tmp_path / "plan.json"
    plan.write_text(
        json.dumps({"version": 1, "partitions": [{"topic": "moved", "partition": 0, "replicas": [2, 1]}]})
    )
    assert "Successfully started" in reassign("--execute", "--throttle", 1000)
    assert "moved-0: replicas: 2,1. adding: 2." in tool("reassign.ReassignPartitionsCommand", "--list")
    assert "Successfully cancelled" in reassign("--cancel")
    assert cluster.partitions("moved")[0].replica_nodes == [1]

    reassign("--execute")
    wait_for_replicas(cluster, "moved", 2)
    assert "is completed" in reassign("--verify")
    sizes = re.findall(r'"size":(\d+)', tool("LogDirsCommand", "--describe", "--topic-list", "moved"))
    assert len(sizes) == 2 and sizes[0] == sizes[1] and int(sizes[0]) > 20_000_000
    tool("LeaderElectionCommand", "--election-type", "preferred", "--all-topic-partitions")
    cluster.wait_for("the preferred leader", lambda: cluster.leader("moved") is new)

    new.stop()
    kafka_tool("ClusterTool", "unregister", "--bootstrap-server", old.address, "--id", new.id)
    listed = kafka_tool(
        "ClusterTool", "list-endpoints", "--bootstrap-server", old.address, "--include-fenced-brokers"
    )
    assert old.address.split(":")[1] in listed and str(new.port) not in listed


@pytest.mark.skidway_only
def test_the_balancer_moves_replicas_to_and_from_a_kafka_broker(start_cluster):
    cluster = start_cluster(combined(Kind.SKIDWAY, 1))
    skidway(cluster, "topic", "create", orders.TOPIC, "--partitions", orders.PARTITIONS)
    with orders.OrderProducer(cluster.bootstrap, rate=500) as producer:
        kafka = cluster.add_node(Kind.KAFKA)
        wait_for_replicas(cluster, orders.TOPIC, 2)
        balance(cluster, "--execute")
        assert Counter(each.leader_id for each in all_partitions(cluster)) == {1: 6, kafka.id: 6}
        cluster.add_node(Kind.SKIDWAY)
        wait_for_replicas(cluster, orders.TOPIC, 3)
        skidway(cluster, "cluster", "drain", kafka.id)
        skidway(cluster, "topic", "alter", orders.TOPIC, "--replication-factor", 2, "--yes")
        kafka.stop()
        skidway(cluster, "cluster", "decommission", kafka.id, "--yes")
        wait_for_new_orders(cluster, producer)
        finish_and_audit(cluster, producer)
