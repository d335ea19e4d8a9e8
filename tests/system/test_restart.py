"""What one node keeps across a clean stop, a crash and a torn write."""

import pytest
from confluent_kafka import Consumer, TopicPartition

from harness.batches import batch
from harness.cluster import combined
from harness.node import Node


def with_consumer(cluster, action):
    consumer = Consumer({"bootstrap.servers": cluster.bootstrap, "group.id": "billing"})
    try:
        return action(consumer)
    finally:
        consumer.close()


@pytest.mark.parametrize("end", [Node.stop, Node.kill], ids=["stop", "kill"])
def test_records_offsets_and_producer_ids_survive(start_cluster, kind, end):
    cluster = start_cluster(combined(kind, 1))
    (node,) = cluster.nodes
    topic = cluster.create_topic("payments", configs={"segment.bytes": 1 << 20})
    sent = [b"%d" % n * 50_000 for n in range(40)]
    with cluster.connect_to_leader(topic) as leader:
        for value in sent:
            leader.append(topic, value)
    position = TopicPartition(topic, 0, 17, metadata="a note")
    with_consumer(cluster, lambda consumer: consumer.commit(offsets=[position], asynchronous=False))
    cluster_id, producer_id = node.stored_cluster_id(), cluster.producer_id()

    end(node)
    cluster.restart(node)

    with cluster.connect_to_leader(topic) as leader:
        assert leader.append(topic, b"after") == len(sent)
        assert leader.read_values(topic) == [*sent, b"after"]
    (committed,) = with_consumer(cluster, lambda consumer: consumer.committed([TopicPartition(topic, 0)], 60))
    assert (committed.offset, committed.metadata) == (17, "a note")
    assert node.stored_cluster_id() == cluster_id
    assert cluster.producer_id() > producer_id


def test_a_torn_tail_is_cut_and_lost_indexes_are_rebuilt(start_cluster, kind):
    cluster = start_cluster(combined(kind, 1))
    (node,) = cluster.nodes
    topic = cluster.create_topic("payments")
    sent = [b"%d" % n * 3000 for n in range(10)]
    with cluster.connect_to_leader(topic) as leader:
        for value in sent:
            leader.append(topic, value)
    node.kill()
    folder = node.data / f"{topic}-0"
    with (folder / f"{0:020}.log").open("ab") as segment:
        segment.write(batch([b"torn" * 100], base_offset=len(sent))[:-50])
    for index in folder.glob("*index"):
        index.unlink()

    cluster.restart(node)
    with cluster.connect_to_leader(topic) as leader:
        assert leader.append(topic, b"after") == len(sent)
        assert leader.read_values(topic) == [*sent, b"after"]
