"""Real clients, with their default settings but for where a new group starts to read."""

import time

import confluent_kafka
import kafka
import pytest

from harness import batches
from harness.programs import kafka_tool, run

RECORDS = [(f"key-{n % 7}", f"value {n} " + "compressible " * 20) for n in range(300)]
LINES = "".join(f"{key}\t{value}\n" for key, value in RECORDS)


def parse(lines):
    return [tuple(line.split("\t")) for line in lines.splitlines()]


class Java:
    @staticmethod
    def produce(bootstrap, topic, codec):
        compression = ["--compression-codec", codec] if codec else []
        flags = ["--topic", topic, "--reader-property", "parse.key=true", *compression]
        kafka_tool("ConsoleProducer", "--bootstrap-server", bootstrap, *flags, stdin=LINES)

    @staticmethod
    def consume(bootstrap, topic, group, count):
        flags = ["--topic", topic, "--group", group, "--from-beginning", "--max-messages", count]
        flags += ["--formatter-property", "print.key=true", "--timeout-ms", 60_000]
        return parse(kafka_tool("consumer.ConsoleConsumer", "--bootstrap-server", bootstrap, *flags))


class Kcat:
    @staticmethod
    def produce(bootstrap, topic, codec):
        run(
            ["kcat", "-b", bootstrap, "-P", "-t", topic, "-K", "\t", *(["-z", codec] if codec else [])], LINES
        )

    @staticmethod
    def consume(bootstrap, topic, group, count):
        flags = ["-X", "auto.offset.reset=earliest", "-c", count, "-K", "\t"]
        return parse(run(["kcat", "-b", bootstrap, *flags, "-G", group, topic]).stdout)


class ConfluentKafka:
    @staticmethod
    def produce(bootstrap, topic, codec):
        producer = confluent_kafka.Producer(
            {"bootstrap.servers": bootstrap, "compression.type": codec or "none"}
        )
        outcomes = []
        for key, value in RECORDS:
            producer.produce(topic, value, key, on_delivery=lambda error, _: outcomes.append(error))
        producer.flush(60)
        assert outcomes == [None] * len(RECORDS)

    @staticmethod
    def consume(bootstrap, topic, group, count):
        consumer = confluent_kafka.Consumer(
            {"bootstrap.servers": bootstrap, "group.id": group, "auto.offset.reset": "earliest"}
        )
        consumer.subscribe([topic])
        records = []
        try:
            while len(records) < count and (message := consumer.poll(60)) is not None:
                assert message.error() is None
                records.append((message.key().decode(), message.value().decode()))
        finally:
            consumer.close()
        return records


class KafkaPython:
    @staticmethod
    def produce(bootstrap, topic, codec):
        producer = kafka.KafkaProducer(bootstrap_servers=bootstrap.split(","), compression_type=codec)
        try:
            for sent in [producer.send(topic, value.encode(), key.encode()) for key, value in RECORDS]:
                sent.get(60)
        finally:
            producer.close()

    @staticmethod
    def consume(bootstrap, topic, group, count):
        consumer = kafka.KafkaConsumer(
            topic, bootstrap_servers=bootstrap.split(","), group_id=group, auto_offset_reset="earliest"
        )
        records, deadline = [], time.monotonic() + 60
        try:
            while len(records) < count and time.monotonic() < deadline:
                for messages in consumer.poll(1000).values():
                    records += [(message.key.decode(), message.value.decode()) for message in messages]
        finally:
            consumer.close()
        return records


each_client = pytest.mark.parametrize("client", [Java, ConfluentKafka, KafkaPython, Kcat])


def by_key(records):
    """Sorts by key alone, so that equal results mean an equal order within each key."""
    return sorted(records, key=lambda record: record[0])


@each_client
def test_a_group_reads_what_was_produced_and_resumes_where_it_stopped(cluster, name, client):
    cluster.create_topic(name, partitions=3)
    client.produce(cluster.bootstrap, name, None)
    assert by_key(client.consume(cluster.bootstrap, name, name, len(RECORDS))) == by_key(RECORDS)

    run(["kcat", "-b", cluster.bootstrap, "-P", "-t", name, "-K", "\t"], "late\trecord\n")
    assert client.consume(cluster.bootstrap, name, name, 1) == [("late", "record")]


@each_client
def test_all_four_compressions_are_stored_as_sent_and_read_back(cluster, topic, leader, client):
    for codec, codec_id in batches.CODECS.items():
        start = leader.fetch(topic, 0).high_watermark
        client.produce(cluster.bootstrap, topic, codec)
        end = start + len(RECORDS)
        cluster.wait_for(
            "the records to commit", lambda end=end: leader.fetch(topic, 0).high_watermark == end
        )
        # A client may leave a small batch uncompressed.
        assert batches.codecs(leader.fetch(topic, start).records) - {0} == {codec_id}
    assert client.consume(cluster.bootstrap, topic, topic, 4 * len(RECORDS)) == 4 * RECORDS


def test_producing_to_a_missing_topic_creates_it(cluster, name):
    ConfluentKafka.produce(cluster.bootstrap, name, None)
    assert ConfluentKafka.consume(cluster.bootstrap, name, name, len(RECORDS)) == RECORDS


def test_members_share_the_partitions_and_take_over_from_one_that_leaves(cluster, name):
    cluster.create_topic(name, partitions=6)
    settings = {"bootstrap.servers": cluster.bootstrap, "group.id": name, "heartbeat.interval.ms": 200}
    members = [confluent_kafka.Consumer(settings) for _ in range(3)]

    def each_owns(count):
        for member in members:
            member.poll(0.01)
        shares = [[owned.partition for owned in member.assignment()] for member in members]
        everything = sorted(partition for share in shares for partition in share)
        return everything == list(range(6)) and all(len(share) == count for share in shares)

    try:
        for member in members:
            member.subscribe([name])
        cluster.wait_for("two partitions each", lambda: each_owns(2))
        members.pop().close()
        cluster.wait_for("three partitions each", lambda: each_owns(3))
    finally:
        for member in members:
            member.close()
