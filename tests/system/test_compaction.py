"""What compaction keeps, what it removes and when, and that clients and tools can read what is left."""

import itertools
import json
import re
import shutil

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from conftest import open_cluster
from kafka import KafkaConsumer
from kafka import TopicPartition as KafkaPythonPartition

from harness import batches, logs
from harness.batches import CODECS, batch, now_ms
from harness.cluster import combined
from harness.logs import COMPACTED, DAY_MS, HOUR_MS, MINUTE_MS, Writer, latest
from harness.programs import java, run
from harness.wire import Code, Connection

SETTINGS = logs.PROMPT_UPKEEP | {
    "log.cleaner.dedupe.buffer.size": (1 << 20) + 1,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.segment.bytes": 1 << 20,
}


@pytest.fixture(scope="module")
def shared_cluster(request, kind, tmp_path_factory):
    with open_cluster(request, tmp_path_factory.mktemp("compaction"), combined(kind, 3), SETTINGS) as cluster:
        yield cluster


@pytest.fixture
def compacted(cluster, name):
    """Makes compacted topics that the first broker leads, and gives a writer for each."""
    numbers = itertools.count()
    with Connection(cluster.brokers[0].port) as leader:

        def make(configs=None, replicas=cluster.brokers, **options):
            topic = cluster.create_topic(f"{name}-{next(numbers)}", 1, replicas, COMPACTED | (configs or {}))
            return Writer(leader, topic, **options)

        yield make


def served(writer):
    return logs.served(writer.leader, writer.topic)


def wait_until_served(cluster, writer, expected):
    cluster.wait_for(f"{writer.topic} to be compacted", lambda: served(writer) == expected)


def wait_for_the_cleaner_to_pass(cluster, compacted):
    """Twice, since the first pass may have begun before the call."""
    witness = compacted()
    for _ in range(2):
        written = witness.write((b"key", b"old"), (b"key", b"new"))
        witness.roll()
        wait_until_served(cluster, witness, latest(written))


def rounds(writer, count, keys, **options):
    """Each round writes fewer of the keys, so that batches are kept whole, in part and not at all."""
    written = []
    for turn in range(count):
        pairs = [(b"key %d" % n, b"value %d of key %d;" % (turn, n) * 20) for n in range(keys - 3 * turn)]
        for start in range(0, len(pairs), 8):
            written += writer.write(*pairs[start : start + 8], **options)
        writer.roll()
    return written


def leave_empty_batches(cluster, writer, producers):
    """Each producer writes one key, which is then written again without one. Returns what is left."""
    for producer in producers:
        writer.write((b"contested", b"first"), (b"contested", b"second"), producer=(producer, 0, 0))
    left = writer.write((b"contested", b"last"))
    writer.roll()
    wait_until_served(cluster, writer, left)
    return left


def test_every_replica_keeps_the_last_value_of_each_key_at_its_offset(cluster, compacted):
    writer = compacted()
    expected = latest(rounds(writer, 4, 30))
    expected += writer.write((b"key 0", b"in the active segment"), (b"key 0", b"which is left alone"))

    wait_until_served(cluster, writer, expected)
    cluster.wait_for(
        "the followers", lambda: all(logs.stored(node, writer.topic) == expected for node in cluster.brokers)
    )
    assert logs.start_offset(writer.leader, writer.topic) == 0
    assert logs.entries(writer.leader.fetch(writer.topic, 1).records)[0] == expected[0]
    assert writer.leader.list_offsets(writer.topic, 0).offset == expected[0].offset


def test_a_record_without_a_key_is_refused(compacted):
    writer = compacted()
    assert writer.leader.produce(writer.topic, batch([b"no key"])).error_code == Code.INVALID_RECORD


def test_only_compact_delete_also_removes_old_segments(cluster, compacted):
    only, both = (
        compacted({"cleanup.policy": policy, "retention.ms": DAY_MS}, age_ms=3 * DAY_MS)
        for policy in ("compact", "compact,delete")
    )
    for writer in (only, both):
        ancient = writer.write((b"ancient", b"value"))
        writer.clock_ms = now_ms() - HOUR_MS
        start = writer.roll()
    cluster.wait_for("the old segment to go", lambda: logs.start_offset(both.leader, both.topic) == start)

    for writer, older in ((only, ancient), (both, [])):
        written = writer.write((b"key", b"old"), (b"key", b"new"))
        writer.roll()
        wait_until_served(cluster, writer, older + latest(written))


def test_a_tombstone_stays_for_delete_retention_ms_and_then_goes(cluster, compacted):
    retention_ms = 1500
    lasting, brief = (compacted({"delete.retention.ms": ms}) for ms in (HOUR_MS, retention_ms))
    for writer in (lasting, brief):
        written = writer.write((b"deleted", b"value"), (b"kept", b"value"))
        written += writer.write((b"deleted", None))
        began_ms = now_ms()
        writer.roll()
    kept, tombstone = latest(written)

    def gone_everywhere():
        # Kafka looks at a log again only when more has been written to it.
        lasting.roll()
        brief.roll()
        return all(logs.stored(node, brief.topic) == [kept] for node in cluster.brokers)

    cluster.wait_for("the tombstone to go", gone_everywhere, interval=0.3)
    assert now_ms() - began_ms >= retention_ms, "its time counts from the compaction, not from its timestamp"
    assert served(brief) == [kept]
    wait_for_the_cleaner_to_pass(cluster, compacted)
    assert served(lasting) == [kept, tombstone]


def test_records_younger_than_the_least_lag_are_left_alone(cluster, compacted):
    writer = compacted({"min.compaction.lag.ms": HOUR_MS})
    old = writer.write((b"key", b"old 1"), (b"key", b"old 2"))
    writer.clock_ms = now_ms() - 10 * MINUTE_MS
    young = writer.write((b"key", b"young 1"), (b"key", b"young 2"))
    writer.roll()

    wait_until_served(cluster, writer, latest(old) + young)
    wait_for_the_cleaner_to_pass(cluster, compacted)
    assert served(writer) == latest(old) + young


def a_little_dirty(cluster, writer):
    """Leaves 100 KB that are clean and a few bytes that are not."""
    clean = latest(writer.write((b"large", b"replaced"), (b"large", b"x" * 100_000)))
    writer.roll()
    wait_until_served(cluster, writer, clean)
    dirty = writer.write((b"small", b"old"), (b"small", b"new"))
    writer.roll()
    return clean + dirty


def test_compaction_waits_for_the_dirty_ratio(cluster, compacted):
    writer = compacted({"min.cleanable.dirty.ratio": 0.5})
    written = a_little_dirty(cluster, writer)
    wait_for_the_cleaner_to_pass(cluster, compacted)
    assert served(writer) == written

    written += writer.write((b"larger", b"x" * 200_000))
    writer.roll()
    wait_until_served(cluster, writer, latest(written))


def test_the_greatest_lag_overrules_the_dirty_ratio(cluster, compacted):
    writer = compacted({"min.cleanable.dirty.ratio": 0.5, "max.compaction.lag.ms": HOUR_MS})
    wait_until_served(cluster, writer, latest(a_little_dirty(cluster, writer)))


@pytest.mark.parametrize("codec", CODECS)
def test_compressed_batches_are_thinned_and_keep_their_codec(cluster, compacted, codec):
    writer = compacted()
    wait_until_served(cluster, writer, latest(rounds(writer, 3, 30, **batches.compressed(codec))))
    first = writer.leader.fetch(writer.topic, 0, max_bytes=1).records
    assert batches.codecs(first) == {CODECS[codec]}
    assert [count for _, count in batches.shapes(first)] == [3], "what two later rounds left of six"


def test_more_keys_than_the_buffer_holds_are_compacted_in_several_passes(cluster, compacted):
    keys = 100_000
    writer = compacted(replicas=cluster.brokers[:1])
    written = []
    for value in (b"old", b"new"):
        for start in range(0, keys, 10_000):
            written += writer.write(*((b"%d" % n, value) for n in range(start, start + 10_000)))
    writer.roll()

    cluster.wait_for(
        "the old values to go", lambda: b"old" not in logs.stored_bytes(cluster.brokers[0], writer.topic)
    )
    wait_until_served(cluster, writer, written[keys:])


def test_a_new_replica_copies_a_compacted_log_and_knows_a_producer_without_records(cluster, compacted):
    first, second, _ = cluster.brokers
    writer = compacted({"min.insync.replicas": 1}, replicas=[first, second])
    topic, producer = writer.topic, cluster.producer_id()
    expected = leave_empty_batches(cluster, writer, [producer]) + latest(rounds(writer, 3, 20))
    wait_until_served(cluster, writer, expected)

    second.stop()
    shutil.rmtree(logs.folder(second, topic))
    cluster.restart(second)
    cluster.wait_for_isr(topic, [first, second])
    first.stop()

    with cluster.connect_to_leader(topic) as leader:
        assert logs.served(leader, topic) == expected
        gap = batch([b"too far on"], keys=[b"key"], producer=(producer, 0, 3))
        assert leader.produce(topic, gap).error_code == Code.OUT_OF_ORDER_SEQUENCE_NUMBER
        expected += Writer(leader, topic).write((b"key", b"the next"), producer=(producer, 0, 2))
        assert logs.served(leader, topic) == expected


def test_an_idempotent_producer_goes_on_after_its_records_were_compacted_away(cluster, compacted):
    writer, producer = compacted(), cluster.producer_id()
    left = leave_empty_batches(cluster, writer, [producer])
    shapes = batches.shapes(writer.leader.fetch(writer.topic, 0).records)
    assert shapes[0] == (61, 0), "the header of its last batch is kept"

    (sent,), (repeated,) = (writer.write((b"key", b"the next"), producer=(producer, 0, 2)) for _ in range(2))
    assert repeated == sent
    assert served(writer) == [*left, sent]


# Each of these reads to the end, in fetches so small that some bring nothing but empty batches.
FETCH_BYTES = 100


def read_with_confluent_kafka(cluster, topic):
    settings = {"enable.partition.eof": True, "max.partition.fetch.bytes": FETCH_BYTES, "check.crcs": True}
    with Consumer({"bootstrap.servers": cluster.bootstrap, "group.id": topic} | settings) as consumer:
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        while not (message := consumer.poll(60)).error():
            yield message.offset(), message.key(), message.value()
        assert message.error().code() == KafkaError._PARTITION_EOF


def read_with_kafka_python(cluster, topic):
    partition = KafkaPythonPartition(topic, 0)
    servers = cluster.bootstrap.split(",")
    with KafkaConsumer(bootstrap_servers=servers, max_partition_fetch_bytes=FETCH_BYTES) as consumer:
        consumer.assign([partition])
        consumer.seek_to_beginning()
        end = consumer.end_offsets([partition])[partition]
        while consumer.position(partition) < end:
            yield from ((each.offset, each.key, each.value) for each in consumer.poll(100).get(partition, []))


def read_with_kcat(cluster, topic):
    command = ["kcat", "-C", "-e", "-J", "-b", cluster.bootstrap, "-t", topic]
    for line in run([*command, "-X", f"max.partition.fetch.bytes={FETCH_BYTES}"]).stdout.splitlines():
        each = json.loads(line)
        yield each["offset"], each["key"].encode(), each["payload"].encode()


@pytest.mark.parametrize("read", [read_with_confluent_kafka, read_with_kafka_python, read_with_kcat])
def test_a_consumer_gets_past_gaps_and_empty_batches_to_the_end(cluster, compacted, read):
    writer = compacted()
    expected = latest(rounds(writer, 2, 10))
    for _ in range(5):
        writer.write((b"contested", b"lost"), producer=(cluster.producer_id(), 0, 0))
    expected += writer.write((b"contested", b"won"))
    end = writer.roll()
    wait_until_served(cluster, writer, expected)

    *found, last = read(cluster, writer.topic)
    assert [each for each in found if each[1] != logs.FILLER_KEY] == expected
    assert last[0] == end


def test_kafka_s_dump_tool_accepts_compacted_segments_and_their_indexes(cluster, compacted):
    writer = compacted()
    written = leave_empty_batches(cluster, writer, [cluster.producer_id()])
    written += rounds(writer, 2, 100) + rounds(writer, 2, 20, **batches.compressed("zstd"))
    written += writer.write((b"key 50", None))
    writer.roll()
    wait_until_served(cluster, writer, latest(written))
    wait_for_the_cleaner_to_pass(cluster, compacted)

    *closed, _active = logs.segments(cluster.brokers[0], writer.topic)
    files = [path.with_suffix(suffix) for path in closed for suffix in (".log", ".index", ".timeindex")]
    tool = java("org.apache.kafka.tools.DumpLogSegments")
    done = run([*tool, "--deep-iteration", "--files", ",".join(map(str, files))])
    assert re.sub(r"Non-consecutive offsets in \S+\n|  -?\d+ is followed by \d+\n", "", done.stderr) == ""
    assert not re.search(r"isvalid: false|invalid bytes|Error ", done.stdout)
    offsets = set(map(int, re.findall(r"^\| offset: (\d+)", done.stdout, re.MULTILINE)))
    assert offsets & {entry.offset for entry in written} == {entry.offset for entry in latest(written)}
    assert re.search(r"^offset: \d+ position: [1-9]", done.stdout, re.MULTILINE)
    assert re.search(r"deleteHorizonMs: OptionalLong\[\d{13}\]", done.stdout)


def test_committed_offsets_are_compacted_and_the_next_coordinator_has_the_last(cluster, name):
    topic = cluster.create_topic(name, partitions=10)

    def consumer_of(group):
        return Consumer({"bootstrap.servers": cluster.bootstrap, "group.id": group})

    def positions(offset):
        return [TopicPartition(topic, n, offset, metadata=f"commit {offset};".ljust(4000)) for n in range(10)]

    for group, offsets in (("quiet", [1000]), ("busy", range(1, 101))):
        with consumer_of(group) as consumer:
            for offset in offsets:
                consumer.commit(offsets=positions(offset), asynchronous=False)

    def is_compacted(node):
        stored = logs.stored_bytes(node, "__consumer_offsets")
        return b"commit 1000;" in stored and b"commit 1;" not in stored

    cluster.wait_for("the first commits to go", lambda: all(map(is_compacted, cluster.brokers)))
    cluster.leader("__consumer_offsets").stop()
    for group, offset in (("quiet", 1000), ("busy", 100)):
        with consumer_of(group) as consumer:
            committed = consumer.committed([TopicPartition(topic, n) for n in range(10)], 60)
        assert [(each.offset, each.metadata) for each in committed] == [
            (each.offset, each.metadata) for each in positions(offset)
        ]
