"""Every kind of question that ListOffsets has, in every version of the reference."""

import gzip

import pytest
from kafka.protocol.consumer import ListOffsetsRequest

from harness import batches
from harness.cluster import combined
from harness.requests import EARLIEST, LARGEST_TIMESTAMP, LATEST
from harness.wire import Code

VERSIONS = range(1, 12)
EARLIEST_LOCAL, LATEST_TIERED, EARLIEST_PENDING_UPLOAD = -4, -5, -6
FIRST_VERSION = {LARGEST_TIMESTAMP: 7, EARLIEST_LOCAL: 8, LATEST_TIERED: 9, EARLIEST_PENDING_UPLOAD: 11}
CONSUMER, DEBUGGER = -1, -2
NOTHING = (-1, -1, -1)


def question(topic, version, timestamp, partitions=(0,), asker=CONSUMER, isolation=0, epoch=-1):
    topic_type = ListOffsetsRequest.ListOffsetsTopic
    wanted = [
        topic_type.ListOffsetsPartition(
            partition_index=index, timestamp=timestamp, current_leader_epoch=epoch
        )
        for index in partitions
    ]
    return ListOffsetsRequest(
        version=version,
        replica_id=asker,
        isolation_level=isolation,
        topics=[topic_type(name=topic, partitions=wanted)],
        timeout_ms=30_000,
    )


def assert_answers(leader, topic, expected, **options):
    """`expected` gives the offset, the timestamp and the leader epoch for each question."""
    found, wanted = {}, {}
    for version in VERSIONS:
        for timestamp, (offset, time, epoch) in expected.items():
            (answer,) = leader.call(question(topic, version, timestamp, **options)).topics[0].partitions
            found[version, timestamp] = (
                answer.error_code,
                answer.offset,
                answer.timestamp,
                answer.leader_epoch,
            )
            if version < FIRST_VERSION.get(timestamp, 1):
                wanted[version, timestamp] = (Code.UNSUPPORTED_VERSION, *NOTHING)
            else:
                wanted[version, timestamp] = (Code.NONE, offset, time, epoch if version >= 4 else -1)
    assert found == wanted


def test_an_empty_log_has_only_its_ends(leader, topic):
    ends = dict.fromkeys([LATEST, EARLIEST, EARLIEST_LOCAL], (0, -1, 0))
    others = dict.fromkeys([0, LARGEST_TIMESTAMP, LATEST_TIERED, EARLIEST_PENDING_UPLOAD], NOTHING)
    assert_answers(leader, topic, ends | others)


@pytest.mark.parametrize("options", [{}, {"isolation": 1}, {"asker": DEBUGGER}], ids=str)
@pytest.mark.parametrize(
    "packing", [{}, {"attributes": 1, "transform": gzip.compress}], ids=["plain", "gzip"]
)
def test_a_time_finds_the_first_record_at_or_after_it(leader, topic, options, packing):
    base = batches.now_ms()
    for times in ([10, 30, 20], [15, 50, 50], [50, 40]):
        records = batches.batch([b"x" * 3000] * len(times), timestamps=[base + t for t in times], **packing)
        assert leader.produce(topic, records).error_code == Code.NONE
    expected = {
        LATEST: (8, -1, 0),
        EARLIEST: (0, -1, 0),
        EARLIEST_LOCAL: (0, -1, 0),
        LARGEST_TIMESTAMP: (4, base + 50, 0),
        LATEST_TIERED: NOTHING,
        EARLIEST_PENDING_UPLOAD: NOTHING,
        0: (0, base + 10, 0),
        base + 15: (1, base + 30, 0),
        base + 30: (1, base + 30, 0),
        base + 40: (4, base + 50, 0),
        base + 51: NOTHING,
    }
    assert_answers(leader, topic, expected, **options)


def test_records_without_a_time_are_not_found_by_time(leader, topic):
    assert leader.produce(topic, batches.batch([b"a", b"b"], timestamps=[-1, -1])).error_code == Code.NONE
    assert_answers(leader, topic, {0: NOTHING, LATEST: (2, -1, 0)})


def test_under_log_append_time_a_batch_is_found_at_its_start(cluster, name):
    cluster.create_topic(name, configs={"message.timestamp.type": "LogAppendTime"})
    with cluster.connect_to_leader(name) as leader:
        time = leader.produce(name, batches.batch([b"a", b"b"], timestamps=[1, 2])).log_append_time_ms
        assert_answers(leader, name, {2: (0, time, 0), LARGEST_TIMESTAMP: (0, time, 0), time + 1: NOTHING})


@pytest.mark.parametrize("version", VERSIONS)
def test_a_question_that_cannot_be_answered_gets_kafkas_code(cluster, topic, version):
    leader = cluster.leader(topic)
    follower = next(node for node in cluster.brokers if node is not leader)

    def codes(node, name, timestamp, **options):
        answers = cluster.ask(question(name, version, timestamp, **options), node).topics[0].partitions
        return [answer.error_code for answer in answers]

    assert codes(leader, "absent", LATEST) == [Code.UNKNOWN_TOPIC_OR_PARTITION]
    assert codes(leader, topic, LATEST, partitions=[1]) == [Code.UNKNOWN_TOPIC_OR_PARTITION]
    assert set(codes(leader, topic, LATEST, partitions=[0, 0])) == {Code.INVALID_REQUEST}
    assert codes(leader, topic, -7) == [Code.UNSUPPORTED_VERSION]
    assert codes(leader, topic, LATEST, epoch=1) == [Code.UNKNOWN_LEADER_EPOCH if version >= 4 else Code.NONE]
    cluster.wait_for(
        "the follower's log", lambda: codes(follower, topic, LATEST, asker=DEBUGGER) == [Code.NONE]
    )
    assert codes(follower, topic, LATEST) == [Code.NOT_LEADER_OR_FOLLOWER]


def test_an_answer_has_the_epoch_of_its_record(start_cluster, kind):
    cluster = start_cluster(combined(kind, 1))
    topic, base = cluster.create_topic("epochs"), batches.now_ms()
    with cluster.connect_to_leader(topic) as leader:
        assert leader.produce(topic, batches.batch([b"a"], timestamps=[base])).error_code == Code.NONE
    cluster.nodes[0].stop()
    cluster.restart(*cluster.nodes)
    with cluster.connect_to_leader(topic) as leader:
        epoch = cluster.partitions(topic)[0].leader_epoch
        assert epoch > 0
        assert_answers(leader, topic, {LATEST: (1, -1, epoch), LARGEST_TIMESTAMP: (0, base, 0)})
        assert leader.produce(topic, batches.batch([b"b"], timestamps=[base + 1])).error_code == Code.NONE
        expected = {EARLIEST: (0, -1, 0), base: (0, base, 0), base + 1: (1, base + 1, epoch)}
        assert_answers(leader, topic, expected, epoch=epoch)
        (stale,) = leader.call(question(topic, 11, LATEST, epoch=0)).topics[0].partitions
        assert stale.error_code == Code.FENCED_LEADER_EPOCH
