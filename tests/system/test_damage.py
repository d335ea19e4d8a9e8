"""Damage in old segments, and logs of very many segments."""

import re
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import batches, logs
from harness.cluster import combined, separate
from harness.logs import COMPACTED, DAY_MS, Writer, latest
from harness.wire import Code, Connection

pytestmark = pytest.mark.skidway_only

SMALL_SEGMENTS = {"segment.bytes": 1 << 20}
NO_SCRUB = {"log.scrub.interval.ms": DAY_MS}
PROMPT_SCRUB = {"log.scrub.interval.ms": 200, "log.scrub.bytes.per.second": 100 << 20}
DAMAGED_OFFSET = 4


def fill(cluster, topic):
    """Three segments, of ten batches each."""
    with cluster.connect_to_leader(topic) as leader:
        writer = Writer(leader, topic)
        return [writer.write((b"key %d" % (n % 15), b"%02d" % n * 50_000))[0] for n in range(30)]


def damage(node, topic, within_batch=5000):
    """Returns the file, and the line that must be logged."""
    segment = logs.segments(node, topic)[0]
    position = logs.batch_positions(segment)[DAMAGED_OFFSET]
    logs.flip_byte(segment, position + within_batch)
    return segment, f"{segment} is damaged at position {position}"


def read_until_refused(leader, topic):
    found = []
    while (answer := leader.fetch(topic, len(found))).error_code == Code.NONE:
        assert len(found) < answer.high_watermark, "all was served"
        found += logs.entries(answer.records)
    assert not answer.records
    return found


@pytest.mark.parametrize(
    "within_batch", [5000, 7, 9, 16, 18], ids=["value", "base offset", "length", "magic", "checksum"]
)
def test_a_single_copy_serves_what_is_before_the_damage_and_reports_it(start_cluster, kind, within_batch):
    cluster = start_cluster(combined(kind, 1), NO_SCRUB)
    (node,) = cluster.nodes
    topic = cluster.create_topic("ledger", configs=SMALL_SEGMENTS)
    written = fill(cluster, topic)
    node.stop()
    segment, report = damage(node, topic, within_batch)
    as_damaged = segment.read_bytes()
    cluster.restart(node)

    with cluster.connect_to_leader(topic) as leader:
        assert read_until_refused(leader, topic) == written[:DAMAGED_OFFSET]
        cluster.wait_for("the report", lambda: report in node.log())
        cluster.wait_for("the next segment", lambda: leader.fetch(topic, 10).records)
        assert logs.entries(leader.fetch(topic, 10).records)[:10] == written[10:20]
        assert leader.append(topic, b"still written to") == len(written)
    assert segment.read_bytes() == as_damaged, "nothing is cut"


def test_the_scrub_finds_damage_that_nobody_reads(start_cluster, kind):
    cluster = start_cluster(combined(kind, 1), PROMPT_SCRUB)
    (node,) = cluster.nodes
    topic = cluster.create_topic("ledger", configs=SMALL_SEGMENTS)
    written = fill(cluster, topic)
    assert "is damaged" not in node.log()
    _, report = damage(node, topic)

    cluster.wait_for("the report", lambda: report in node.log())
    with cluster.connect_to_leader(topic) as leader:
        assert read_until_refused(leader, topic) == written[:DAMAGED_OFFSET]


@pytest.mark.parametrize("role", ["leader", "follower"])
def test_a_replica_that_the_scrub_finds_damaged_is_repaired_from_another(start_cluster, kind, role):
    cluster = start_cluster(separate(kind, 1, 3), PROMPT_SCRUB)
    topic = cluster.create_topic("ledger", replicas=cluster.brokers, configs=SMALL_SEGMENTS)
    written = fill(cluster, topic)
    node = cluster.brokers[0 if role == "leader" else 1]
    cluster.wait_for("its copy", lambda: logs.stored(node, topic) == written)
    whole = logs.stored_bytes(node, topic)
    _, report = damage(node, topic)

    cluster.wait_for("the repair", lambda: logs.stored_bytes(node, topic) == whole)
    cluster.wait_for("the report", lambda: report in node.log())
    cluster.wait_for_isr(topic, cluster.brokers)
    for other in cluster.brokers:
        if other is not node:
            other.stop()
    with cluster.connect_to_leader(topic) as leader:
        assert logs.served(leader, topic) == written


def test_a_reader_of_a_damaged_leader_gets_only_good_records_and_in_the_end_all(start_cluster, kind):
    cluster = start_cluster(separate(kind, 1, 2), NO_SCRUB)
    topic = cluster.create_topic("ledger", replicas=cluster.brokers, configs=SMALL_SEGMENTS)
    written = fill(cluster, topic)
    for node in cluster.brokers:
        node.stop()
    cluster.restart(*cluster.brokers)
    cluster.wait_for_isr(topic, cluster.brokers)
    node = cluster.leader(topic)
    whole = logs.stored_bytes(node, topic)
    damage(node, topic)

    found = []

    def read_on():
        with cluster.connect_to_leader(topic) as leader:
            found.extend(logs.entries(leader.fetch(topic, len(found)).records))
        assert found == written[: len(found)]
        return found == written

    cluster.wait_for("all the records", read_on)
    cluster.wait_for("the repair", lambda: logs.stored_bytes(node, topic) == whole)


def test_a_damaged_partition_does_not_stop_the_compaction_of_others(start_cluster, kind):
    cluster = start_cluster(
        combined(kind, 1), logs.PROMPT_UPKEEP | NO_SCRUB | {"log.cleaner.enable": "false"}
    )
    (node,) = cluster.nodes
    damaged, healthy = (cluster.create_topic(name, configs=COMPACTED | SMALL_SEGMENTS) for name in "ab")
    fill(cluster, damaged)
    node.stop()
    segment, report = damage(node, damaged)
    as_damaged = segment.read_bytes()
    node.properties["log.cleaner.enable"] = "true"
    cluster.restart(node)
    cluster.wait_for("the report", lambda: report in node.log())

    with cluster.connect_to_leader(healthy) as leader:
        writer = Writer(leader, healthy)
        written = writer.write((b"key", b"old"), (b"key", b"new"))
        writer.roll()
        cluster.wait_for("the compaction", lambda: logs.served(leader, healthy) == latest(written))
    assert segment.read_bytes() == as_damaged, "damage is not given a new checksum"


def add_segments(folder, offsets, first_timestamp):
    """One record in each, with the indexes that a roll leaves."""
    for offset in offsets:
        timestamp = first_timestamp + 10 * offset
        batch = bytearray(batches.batch([b"%d" % offset], timestamps=[timestamp], base_offset=offset))
        batch[12:16] = bytes(4)  # The leader epoch.
        (folder / f"{offset:020}.log").write_bytes(batch)
        (folder / f"{offset:020}.index").touch()
        (folder / f"{offset:020}.timeindex").write_bytes(struct.pack(">qi", timestamp, 0))


def test_twenty_thousand_segments_need_few_files_and_no_reading_at_the_start(new_cluster, kind):
    few, many = 200, 20_000
    cluster = new_cluster(combined(kind, 1), NO_SCRUB)
    (node,) = cluster.nodes
    node.launcher = ["prlimit", "--nofile=1024:1024"]
    cluster.start()
    assert re.search(r"open files +1024 +1024", Path(f"/proc/{node.pid}/limits").read_text())
    began = batches.now_ms() - DAY_MS

    def bytes_read_by_starts(topic, count):
        """After a clean stop, and after a crash."""
        cluster.create_topic(topic)
        with cluster.connect_to_leader(topic) as leader:
            assert leader.produce(topic, batches.batch([b"0"], timestamps=[began])).error_code == Code.NONE
        node.stop()
        add_segments(logs.folder(node, topic), range(1, count), began)
        # This start finds no producer snapshot at the end, which a log that grew by itself has.
        cluster.restart(node)
        for end in (node.stop, node.kill):
            cluster.wait_until_served(topic)
            end()
            cluster.restart(node)
            cluster.wait_until_served(topic)
            yield node.bytes_read()

    with_few, with_many = list(bytes_read_by_starts("few", few)), list(bytes_read_by_starts("many", many))
    for before, after in zip(with_few, with_many, strict=True):
        assert after - before < 4 * many, "far less than one index entry for each"

    with Connection(node.port) as leader:
        for offset in (0, 1, 7777, many - 1):
            assert leader.list_offsets("many", began + 10 * offset - 5).offset == offset
        assert leader.read_values("many") == [b"%d" % offset for offset in range(many)]
        assert leader.append("many", b"one more") == many

    node.stop()
    # One at a time, this takes a minute on a disk that discards what is freed.
    with ThreadPoolExecutor(64) as pool:
        list(pool.map(Path.unlink, logs.folder(node, "many").iterdir()))
