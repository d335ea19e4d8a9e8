"""Consumers read from a replica in their own rack (KIP-392)."""

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from harness import batches, requests
from harness.cluster import combined
from harness.node import Kind
from harness.wire import Code, Connection

SELECTOR = {"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector"}


@pytest.fixture
def racks(new_cluster, kind):
    # An idle follower asks again so seldom that only being told at once gets it a high watermark in time.
    # Kafka leaves that to the next fetch.
    patient = {"replica.fetch.wait.max.ms": 25_000}
    cluster = new_cluster(combined(kind, 3), SELECTOR if kind is Kind.KAFKA else patient)
    for node in cluster.nodes:
        node.properties["broker.rack"] = f"rack-{node.id}"
    cluster.start()
    return cluster


def fetch_from(connection, rack, topic, offset, wait_ms=0):
    request = requests.fetch(topic, 0, offset, wait_ms)
    request.rack_id = rack
    return connection.call(request).responses[0].partitions[0]


def test_the_leader_refers_to_a_follower_which_serves_each_record_once_it_is_committed(racks):
    first, second, _ = racks.brokers
    topic = racks.create_topic("payments", replicas=racks.brokers)
    with Connection(first.port) as leader, Connection(second.port) as follower:
        leader.append(topic, b"one")
        referral = fetch_from(leader, "rack-2", topic, 0)
        assert (referral.preferred_read_replica, bytes(referral.records)) == (second.id, b"")
        for rack in ("rack-1", "elsewhere", ""):
            answer = fetch_from(leader, rack, topic, 0)
            assert (answer.preferred_read_replica, batches.values(answer.records)) == (-1, [b"one"])

        # The first was committed before the follower had a reader. Of the others, some commit just as the
        # follower is between two fetches.
        for offset in range(0, 40, 2):
            answer = fetch_from(follower, "rack-2", topic, offset, wait_ms=10_000)
            assert (answer.error_code, batches.values(answer.records)) == (Code.NONE, [b"one"])
            leader.send(*(requests.produce(topic, 0, batches.batch([value])) for value in (b"two", b"one")))
            for _ in range(2):
                leader.receive()


def test_a_consumer_reads_in_its_rack_and_goes_on_when_that_replica_stops(racks):
    first, second, _ = racks.brokers
    topic = racks.create_topic("payments", replicas=racks.brokers)
    consumer = Consumer({"bootstrap.servers": racks.bootstrap, "group.id": "near", "client.rack": "rack-2"})
    with Connection(first.port) as leader:
        leader.append(topic, b"near")
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        assert consumer.poll(60).value() == b"near"
        second.stop()
        leader.append(topic, b"far")
        assert consumer.poll(60).value() == b"far"
    consumer.close()


@pytest.mark.skidway_only
def test_a_follower_leaves_it_to_the_leader_to_call_an_offset_out_of_range(racks):
    topic = racks.create_topic("payments", replicas=racks.brokers)
    with Connection(racks.brokers[1].port) as follower:
        assert fetch_from(follower, "rack-2", topic, 5).error_code == Code.NOT_LEADER_OR_FOLLOWER
