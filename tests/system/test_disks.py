"""Several log directories, failing ones, full ones, and the limit on open files."""

import errno
import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from harness import batches, requests
from harness.cluster import combined, separate
from harness.node import Kind, Node
from harness.programs import run
from harness.wire import Code, Connection

OWN_MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]
SMALL_DISK_BYTES = 64 << 20


def second(node):
    return node.folder / "more"


def with_two_directories(cluster):
    for node in cluster.brokers:
        node.properties["log.dirs"] = f"{node.data},{second(node)}"
        # Kafka notices a failure only when it opens a file.
        node.properties["replica.high.watermark.checkpoint.interval.ms"] = 500
    cluster.start()
    return cluster


@contextmanager
def broken(directory):
    """A file in its place, which root cannot write through either."""
    away = directory.rename(directory.with_suffix(".away"))
    directory.touch()
    yield
    directory.unlink()
    away.rename(directory)


def log_dirs(cluster, node, topics=None, version=4):
    answer = cluster.ask(requests.describe_log_dirs(topics, version), node)
    return {Path(result.log_dir): result for result in answer.results}


def replicas_in(result, topic):
    return {
        each.partition_index: each
        for found in result.topics
        if found.name == topic
        for each in found.partitions
    }


def produce(connection, topic, partition, value):
    answer = connection.call(requests.produce(topic, partition, batches.batch([value])))
    return answer.responses[0].partition_responses[0].error_code


def read(cluster, topic, partition):
    with cluster.connect_to_leader(topic, partition) as leader:
        answer = leader.call(requests.fetch(topic, partition, 0)).responses[0].partitions[0]
    assert answer.error_code == Code.NONE
    return batches.values(answer.records)


def test_partitions_are_spread_over_the_directories_and_described(new_cluster, kind):
    cluster = with_two_directories(new_cluster(combined(kind, 1)))
    (node,) = cluster.nodes
    topic = cluster.create_topic("payments", 8)
    with cluster.connect_to_leader(topic) as leader:
        for index in range(8):
            assert produce(leader, topic, index, b"x" * 100 * index) == Code.NONE

    for version in range(1, 6):
        described = log_dirs(cluster, node, version=version)
        assert set(described) == {node.data, second(node)}
        for directory, result in described.items():
            assert result.error_code == Code.NONE
            assert version < 4 or 0 < result.usable_bytes <= result.total_bytes
            assert len(replicas_in(result, topic)) == 4
            for index, replica in replicas_in(result, topic).items():
                assert (
                    replica.partition_size == (directory / f"{topic}-{index}" / f"{0:020}.log").stat().st_size
                )
                assert (replica.offset_lag, replica.is_future_key) == (0, False)
    some = log_dirs(cluster, node, {topic: [3, 99], "absent": [0]}).values()
    assert [index for result in some for index in replicas_in(result, topic)] == [3]
    assert [result.topics for result in log_dirs(cluster, node, {}).values()] == [[], []]


def test_a_failed_directory_takes_only_its_own_partitions_offline(new_cluster, kind):
    cluster = with_two_directories(new_cluster(separate(kind, 1, 2), {"min.insync.replicas": 1}))
    victim, other = cluster.brokers
    topic = cluster.create_topic("payments", 8)
    cluster.wait_for_isr(topic, cluster.brokers)

    def write(value, indexes):
        for index in indexes:
            with cluster.connect_to_leader(topic, index) as leader:
                assert produce(leader, topic, index, value) == Code.NONE

    write(b"before", range(8))
    lost = set(replicas_in(log_dirs(cluster, victim)[second(victim)], topic))

    def only_the_lost_are_out():
        partitions = cluster.partitions(topic, other)
        out = {each.partition_index for each in partitions if victim.id not in each.isr_nodes}
        return (
            out == lost == {each.partition_index for each in partitions if victim.id in each.offline_replicas}
        )

    with broken(second(victim)):
        cluster.wait_for("the controller to hear of it", only_the_lost_are_out)
        assert log_dirs(cluster, victim)[second(victim)].error_code == Code.KAFKA_STORAGE_ERROR
        assert [read(cluster, topic, index) for index in lost] == [[b"before"]] * 4
        write(b"during", set(range(8)) - lost)
        fresh = cluster.create_topic("fresh", 4)
        cluster.wait_for(
            "new replicas", lambda: len(replicas_in(log_dirs(cluster, victim)[victim.data], fresh)) == 4
        )

        victim.stop()
        assert (victim.data / ".kafka_cleanshutdown").exists()
        # No sooner, since Kafka's high watermark goes on waiting for these replicas while their broker lives.
        write(b"during", lost)
        if kind is Kind.SKIDWAY:
            cluster.restart(victim)
            cluster.wait_for("the others to be in sync again", only_the_lost_are_out)
            assert not lost & set(replicas_in(log_dirs(cluster, victim)[victim.data], topic))
            victim.stop()

    cluster.restart(victim)
    cluster.wait_for_isr(topic, cluster.brokers)
    other.stop()
    assert [read(cluster, topic, index) for index in range(8)] == [[b"before", b"during"]] * 8


def move(cluster, node, topic, directory, version=2):
    answer = cluster.ask(requests.alter_replica_log_dirs(topic, 0, directory, version), node)
    return answer.results[0].partitions[0].error_code


def places(cluster, node, topic):
    """For each directory that holds partition 0, whether that is a future replica."""
    found = {path: replicas_in(result, topic) for path, result in log_dirs(cluster, node).items()}
    return {path: replicas[0].is_future_key for path, replicas in found.items() if replicas}


def test_a_replica_moves_between_directories_while_it_is_written(new_cluster, kind):
    cluster = with_two_directories(new_cluster(combined(kind, 1)))
    (node,) = cluster.nodes
    topic = cluster.create_topic("payments", configs={"segment.bytes": 1 << 20})
    producer = Producer({"bootstrap.servers": cluster.bootstrap, "enable.idempotence": True})
    sent, delivered = [], []

    def send(size=10):
        sent.append(b"%d" % len(sent) + b"x" * size)
        producer.produce(topic, sent[-1], on_delivery=lambda error, _: delivered.append(error))

    for _ in range(100):
        send(50_000)
    assert producer.flush(60) == 0
    for version in (1, 2):
        (target,) = {node.data, second(node)} - set(places(cluster, node, topic))
        assert move(cluster, node, topic, target, version) == Code.NONE

        def arrived(target=target):
            send()
            return places(cluster, node, topic) == {target: False}

        cluster.wait_for("the move", arrived, interval=0.002)
        assert list(node.folder.glob(f"*/{topic}-0")) == [target / f"{topic}-0"]
        assert move(cluster, node, topic, target, version) == Code.NONE
    assert producer.flush(60) == 0
    assert delivered == [None] * len(sent)

    node.kill()
    cluster.restart(node)
    assert places(cluster, node, topic) == {target: False}
    with cluster.connect_to_leader(topic) as leader:
        assert leader.read_values(topic) == sent

    assert move(cluster, node, topic, node.folder / "elsewhere") == Code.LOG_DIR_NOT_FOUND
    assert move(cluster, node, cluster.create_topic("x" * 240), target) == Code.INVALID_TOPIC_EXCEPTION
    for name, directory in (("early", node.data), ("earlier", second(node))):
        assert move(cluster, node, name, directory) == Code.UNKNOWN_TOPIC_OR_PARTITION
        assert places(cluster, node, cluster.create_topic(name)) == {directory: False}


@pytest.mark.skidway_only
def test_a_move_shows_as_a_future_replica_until_the_controller_knows_of_it(new_cluster):
    cluster = with_two_directories(new_cluster(separate(Kind.SKIDWAY, 1, 1)))
    (controller,), (broker,) = cluster.controllers, cluster.brokers
    topic = cluster.create_topic("payments")
    with cluster.connect_to_leader(topic) as leader:
        leader.append(topic, b"moved")
    (source,) = places(cluster, broker, topic)
    (target,) = {broker.data, second(broker)} - {source}
    controller.stop()
    assert move(cluster, broker, topic, target) == Code.NONE
    assert places(cluster, broker, topic) == {source: False, target: True}
    (future,) = target.glob(f"{topic}-0*")
    assert re.fullmatch(rf"{topic}-0\.[0-9a-f]{{32}}-future", future.name)

    broker.kill()
    cluster.restart(controller, broker)
    cluster.wait_for("the move to go on", lambda: places(cluster, broker, topic) == {target: False})
    assert read(cluster, topic, 0) == [b"moved"]


@pytest.mark.skidway_only
def test_a_node_whose_last_directory_fails_stops_and_names_it(new_cluster):
    cluster = new_cluster(combined(Kind.SKIDWAY, 1))
    (node,) = cluster.nodes
    node.properties |= {"metadata.log.dir": node.data, "log.dirs": second(node)}
    cluster.start()
    with broken(second(node)):
        assert node.process.wait(60) == 1
        node.process = None
    assert str(second(node)) in node.log().splitlines()[-1]


@pytest.fixture
def small_disk(new_cluster):
    """One node on a file system of its own."""
    if run([*OWN_MOUNTS, "true"], check=False).returncode != 0:
        pytest.skip("this machine allows no user namespaces")
    cluster = new_cluster(combined(Kind.SKIDWAY, 1))
    (node,) = cluster.nodes
    mount = f'mkdir "$0" && mount -t tmpfs -o size={SMALL_DISK_BYTES} tmpfs "$0" && exec "$@"'
    node.launcher = [*OWN_MOUNTS, "sh", "-c", mount, node.data]
    cluster.start()
    return cluster


def commit(cluster, topic, offset):
    consumer = Consumer({"bootstrap.servers": cluster.bootstrap, "group.id": "billing"})
    try:
        consumer.commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False)
        return consumer.committed([TopicPartition(topic, 0)], 60)[0].offset
    finally:
        consumer.close()


def delete(cluster, topic):
    assert cluster.ask(requests.delete_topic(topic)).responses[0].error_code == Code.NONE


def append_when_there_is_room(cluster, topic, value):
    with cluster.connect_to_leader(topic) as leader:
        cluster.wait_for("room", lambda: produce(leader, topic, 0, value) == Code.NONE)


@pytest.mark.skidway_only
@pytest.mark.parametrize("batch_bytes", [20_000, 900_000])
def test_a_nearly_full_disk_refuses_producers_until_a_topic_is_deleted(small_disk, batch_bytes):
    cluster = small_disk
    (node,) = cluster.nodes
    hog, kept = cluster.create_topic("hog", 4), cluster.create_topic("kept")
    append_when_there_is_room(cluster, kept, b"before")
    records = batches.batch([b"x" * batch_bytes])
    flood = [requests.produce(hog, n % 4, records, acks=1) for n in range(SMALL_DISK_BYTES // batch_bytes)]
    with Connection(node.port) as producer:
        producer.send(*flood)
        codes = [producer.receive().responses[0].partition_responses[0].error_code for _ in flood]
    assert set(codes) == {Code.NONE, Code.KAFKA_STORAGE_ERROR}
    assert codes.count(Code.NONE) > len(codes) * 0.6
    assert "is nearly full" in node.log()

    with cluster.connect_to_leader(kept) as leader:
        cluster.wait_for(
            "the last room to go", lambda: produce(leader, hog, 0, b"x" * batch_bytes) != Code.NONE
        )
    assert read(cluster, kept, 0) == [b"before"]
    assert commit(cluster, kept, 1) == 1
    delete(cluster, hog)
    append_when_there_is_room(cluster, kept, b"after")
    assert read(cluster, kept, 0) == [b"before", b"after"]


@pytest.mark.skidway_only
def test_a_disk_that_another_program_fills_recovers_when_a_topic_is_deleted(small_disk):
    cluster = small_disk
    (node,) = cluster.nodes
    hog, kept = cluster.create_topic("hog"), cluster.create_topic("kept")
    for value in [b"small", *[b"x" * 900_000] * 25]:
        append_when_there_is_room(cluster, hog, value)
    delivered = []
    producer = Producer({"bootstrap.servers": cluster.bootstrap, "enable.idempotence": True, "linger.ms": 0})

    def send(number):
        producer.produce(kept, b"%d" % number * 1000, on_delivery=lambda error, _: delivered.append(error))

    send(0)
    assert producer.flush(60) == 0
    with Path(f"/proc/{node.pid}/root{node.data}/filler").open("wb", buffering=0) as filler:

        def fill():
            with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
                while filler.write(bytes(1 << 16)):
                    pass

        for number in range(1, 50):
            send(number)
            fill()
        cluster.wait_for("the node to notice", lambda: "is nearly full" in node.log())
        cluster.create_topic("made-on-a-full-disk")
        fill()
    with cluster.connect_to_leader(hog) as leader:
        assert produce(leader, hog, 0, b"more") == Code.KAFKA_STORAGE_ERROR
    assert read(cluster, hog, 0)[0] == b"small"

    delete(cluster, hog)
    assert producer.flush(60) == 0
    assert delivered == [None] * 50
    assert read(cluster, kept, 0) == [b"%d" % number * 1000 for number in range(50)]
    assert node.log().count("is nearly full") == 1


@pytest.fixture
def quick_folder(tmp_path):
    """In memory where there is room, since a disk is slow to sync and to delete this many files."""
    memory = Path("/dev/shm")
    roomy = memory.is_dir() and shutil.disk_usage(memory).free > 1 << 30
    with tempfile.TemporaryDirectory(dir=memory if roomy else tmp_path) as folder:
        yield folder


@pytest.mark.skidway_only
def test_ten_thousand_partitions_need_no_more_than_1024_files(quick_folder, new_cluster):
    count = 10_000
    cluster = new_cluster(combined(Kind.SKIDWAY, 1), {"log.dirs": quick_folder})
    (node,) = cluster.nodes
    node.launcher = ["prlimit", "--nofile=1024:1024"]
    cluster.start()
    assert cluster.ask(requests.create_topic("wide", count, 1, {})).topics[0].error_code == Code.NONE
    written = []

    def write_to_all(value):
        request = requests.produce("wide", 0, batches.batch([value]))
        (first,) = request.topic_data[0].partition_data
        request.topic_data[0].partition_data = [
            type(first)(index=n, records=first.records) for n in range(count)
        ]
        answers = cluster.ask(request).responses[0].partition_responses
        assert {(each.error_code, each.base_offset) for each in answers} == {(Code.NONE, len(written))}
        written.append(value)

    def check_all():
        request = requests.fetch("wide", 0, 0)
        first = type(request.topics[0].partitions[0])
        request.topics[0].partitions = [
            first(partition=n, fetch_offset=0, partition_max_bytes=1000) for n in range(count)
        ]
        answers = cluster.ask(request).responses[0].partitions
        assert len(answers) == count
        assert {each.error_code for each in answers} == {Code.NONE}
        (records,) = {bytes(each.records) for each in answers}
        assert batches.values(records) == written

    for end in (Node.kill, Node.stop):
        write_to_all(end.__name__.encode())
        check_all()
        end(node)
        cluster.restart(node)
        check_all()
    assert "Too many open files" not in node.log()
