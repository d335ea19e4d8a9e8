"""Several log directories, failing ones, full ones, and the limit on open files."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import batches, requests
from harness.cluster import combined, separate
from harness.node import Kind
from harness.wire import Code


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
