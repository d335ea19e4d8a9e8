"""The ISR, min.insync.replicas, the high watermark and truncation, as brokers come and go."""

import os
import re
import signal

import pytest

from harness import orders, requests
from harness.batches import batch
from harness.cluster import combined, separate
from harness.node import kill_together
from harness.programs import kafka_tool
from harness.wire import Code, Connection


def test_the_isr_shrinks_and_grows_and_acks_all_needs_its_minimum(start_cluster, kind):
    cluster = start_cluster(separate(kind, 1, 3), static_voters=True)
    first, second, third = cluster.brokers
    topic = cluster.create_topic("payments", replicas=cluster.brokers, configs={"min.insync.replicas": 2})
    with Connection(first.port) as leader:
        leader.append(topic, b"three in sync")

        third.kill()
        cluster.wait_for_isr(topic, [first, second])
        leader.append(topic, b"two in sync")

        second.stop()
        cluster.wait_for_isr(topic, [first])
        assert leader.produce(topic, batch([b"refused"])).error_code == Code.NOT_ENOUGH_REPLICAS
        assert leader.produce(topic, batch([b"one in sync"]), acks=1).error_code == Code.NONE
        assert leader.read_values(topic) == [b"three in sync", b"two in sync"], (
            "the high watermark stands still"
        )

        cluster.restart(second, third)
        cluster.wait_for_isr(topic, cluster.brokers)
        leader.append(topic, b"three again")
    first.stop()
    with cluster.connect_to_leader(topic) as successor:
        assert successor.read_values(topic) == [
            b"three in sync",
            b"two in sync",
            b"one in sync",
            b"three again",
        ]


def test_acks_all_waits_for_a_frozen_follower_until_it_leaves_the_isr(start_cluster, kind):
    cluster = start_cluster(separate(kind, 1, 3), {"replica.lag.time.max.ms": 4000})
    first, second, frozen = cluster.brokers
    topic = cluster.create_topic("payments", replicas=cluster.brokers, configs={"min.insync.replicas": 2})
    with Connection(first.port) as leader:
        leader.append(topic, b"before")
        os.kill(frozen.pid, signal.SIGSTOP)
        try:
            leader.append(topic, b"during")
            cluster.wait_for(
                "the leader to show the smaller ISR",
                lambda: sorted(cluster.partitions(topic, first)[0].isr_nodes) == [first.id, second.id],
            )
        finally:
            os.kill(frozen.pid, signal.SIGCONT)
        cluster.wait_for_isr(topic, cluster.brokers)
        leader.append(topic, b"after")
        assert leader.read_values(topic) == [b"before", b"during", b"after"]


def test_a_former_leader_drops_what_it_alone_had(start_cluster, kind):
    # The long session keeps the follower in the ISR while it is frozen.
    cluster = start_cluster(separate(kind, 1, 2), {"broker.session.timeout.ms": 9000})
    former, successor = cluster.brokers
    topic = cluster.create_topic("payments", replicas=cluster.brokers, configs={"min.insync.replicas": 1})
    with Connection(former.port) as leader:
        leader.append(topic, b"committed")
        os.kill(successor.pid, signal.SIGSTOP)
        try:
            # A fetch that is already waiting may carry the first away, but no fetch follows it.
            leader.produce(topic, batch([b"in doubt"]), timeout_ms=100)
            assert leader.produce(topic, batch([b"alone"]), acks=1).error_code == Code.NONE
            former.kill()
        finally:
            os.kill(successor.pid, signal.SIGCONT)

    with cluster.connect_to_leader(topic) as leader:
        leader.append(topic, b"new epoch")
        cluster.restart(former)
        cluster.wait_for_isr(topic, cluster.brokers)
        kept = leader.read_values(topic)
    assert [value for value in kept if value != b"in doubt"] == [b"committed", b"new epoch"]
    successor.stop()
    with cluster.connect_to_leader(topic) as leader:
        assert leader.read_values(topic) == kept


def test_a_duplicate_is_recognised_by_a_new_leader_and_after_a_crash_of_all(start_cluster, kind):
    cluster = start_cluster(combined(kind, 3), static_voters=True)
    topic = cluster.create_topic("payments", configs={"min.insync.replicas": 2})
    sent = batch([b"once"], producer=(cluster.producer_id(), 0, 0))

    def send():
        with cluster.connect_to_leader(topic) as leader:
            answer = leader.produce(topic, sent)
            assert (answer.error_code, answer.base_offset) == (Code.NONE, 0)
            assert leader.list_offsets(topic, requests.LATEST).offset == 1

    send()
    cluster.leader(topic).kill()
    send()
    kill_together(cluster.running_brokers)
    cluster.restart(*cluster.nodes)
    cluster.wait_for_isr(topic, cluster.brokers)
    send()


@pytest.mark.skidway_only
def test_on_sigterm_both_kinds_of_leadership_move_first_and_no_record_fails(start_cluster, kind):
    cluster = start_cluster(combined(kind, 3))
    cluster.create_topic(orders.TOPIC, orders.PARTITIONS)
    with orders.OrderProducer(cluster.bootstrap, rate=1000) as producer:
        for node in cluster.nodes:
            node.stop()
            goal = producer.sent + 100
            cluster.wait_for("orders to go on", lambda goal=goal: producer.is_acknowledged_up_to(goal))
            cluster.restart(node)
            cluster.wait_for_isr(orders.TOPIC, cluster.brokers)
        producer.finish()

    assert not producer.failures
    assert len(orders.audit(cluster.bootstrap, producer.acknowledged)) == producer.sent
    logs = "".join(node.log() for node in cluster.nodes)
    assert re.findall(r": fenced broker \d: (.*)", logs) == ["it is shutting down"] * 3
    assert "Resigned as leader" in logs


@pytest.mark.skidway_only
def test_a_broker_says_which_of_its_directories_holds_a_replica(new_cluster, kind):
    cluster = new_cluster(combined(kind, 1))
    (node,) = cluster.nodes
    first, second = node.data, node.folder / "second"
    node.properties["log.dirs"] = f"{first},{second}"
    cluster.start()
    topic = cluster.create_topic("payments", partitions=2)
    directories = [
        re.search(r"directory.id=(\S+)", (path / "meta.properties").read_text())[1]
        for path in (first, second)
    ]

    def named():
        log = first / "__cluster_metadata-0" / f"{0:020}.log"
        dump = kafka_tool("DumpLogSegments", "--cluster-metadata-decoder", "--files", log)
        changes = "".join(line for line in dump.splitlines() if "PARTITION_CHANGE_RECORD" in line)
        return any(directory in changes for directory in directories)

    cluster.wait_for(f"the directories of {topic} to be in the metadata", named)
