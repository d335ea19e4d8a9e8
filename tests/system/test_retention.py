"""How records leave a log: by age, by size, on request, and with their topic."""

import pytest
from conftest import open_cluster

from harness import logs, requests
from harness.batches import now_ms
from harness.cluster import combined
from harness.logs import DAY_MS, HOUR_MS, MINUTE_MS, ROLLING, Writer
from harness.node import Kind, Node
from harness.wire import Code, Connection


@pytest.fixture(scope="module")
def shared_cluster(request, kind, tmp_path_factory):
    folder = tmp_path_factory.mktemp("retention")
    with open_cluster(request, folder, combined(kind, 3), logs.PROMPT_UPKEEP) as cluster:
        yield cluster


def wait_until_all_store(cluster, topic, expected):
    cluster.wait_for(
        f"every replica to hold the offsets {[entry.offset for entry in expected]}",
        lambda: all(logs.stored(node, topic) == expected for node in cluster.running_brokers),
    )


def files_holding(node, text):
    """Whatever their names, so that a folder which was only renamed counts. The journal has a fixed size."""
    found = []
    for path in node.data.glob("*/*.log*"):
        try:
            found += [path] if text in path.read_bytes() else []
        except FileNotFoundError:
            found.append(path)
    return found


def test_a_segment_rolls_when_a_record_is_much_later_than_its_first(cluster, name):
    topic = cluster.create_topic(name, configs={"segment.ms": HOUR_MS})
    with cluster.connect_to_leader(topic) as leader:
        writer = Writer(leader, topic)
        written = []
        for _ in range(7):
            written += writer.write((b"key", b"value"))
            writer.clock_ms += 25 * MINUTE_MS
        assert logs.served(leader, topic) == written
    cluster.wait_for("three segments", lambda: logs.base_offsets(cluster.leader(topic), topic) == [0, 3, 6])


def test_old_segments_go_up_to_the_first_with_a_young_record(cluster, name):
    topic = cluster.create_topic(name, configs=ROLLING | {"retention.ms": DAY_MS})
    with cluster.connect_to_leader(topic) as leader:
        old, young = Writer(leader, topic, 3 * DAY_MS), Writer(leader, topic, HOUR_MS)
        old.write((b"a", b"old"), (b"b", b"old"))
        old.roll()
        kept = young.write((b"c", b"young")) + old.write((b"d", b"old, after a young one"))

        cluster.wait_for("the start to move", lambda: logs.start_offset(leader, topic) == kept[0].offset)
        assert logs.served(leader, topic) == kept
        assert leader.fetch(topic, 0).error_code == Code.OFFSET_OUT_OF_RANGE
        assert leader.fetch(topic, kept[0].offset).log_start_offset == kept[0].offset
        assert leader.list_offsets(topic, old.clock_ms - DAY_MS).offset == kept[0].offset
    wait_until_all_store(cluster, topic, kept)


def test_the_active_segment_expires_too_and_offsets_go_on(cluster, name):
    forever = cluster.create_topic(f"{name}-forever", replicas=cluster.brokers, configs={"retention.ms": -1})
    topic = cluster.create_topic(name, replicas=cluster.brokers, configs={"retention.ms": DAY_MS})
    with cluster.connect_to_leader(topic) as leader:
        kept = Writer(leader, forever, 30 * DAY_MS).write((b"a", b"very old"))
        Writer(leader, topic, 2 * DAY_MS).write((b"a", b"old"), (b"b", b"old"))

        cluster.wait_for("the start to reach the end", lambda: logs.start_offset(leader, topic) == 2)
        wait_until_all_store(cluster, topic, [])
        assert leader.list_offsets(topic, requests.LATEST).offset == 2
        assert leader.append(topic, b"new") == 2
        assert logs.served(leader, topic) == [(2, None, b"new")]
        assert logs.served(leader, forever) == kept


def test_segments_go_for_as_long_as_retention_bytes_remain(cluster, name):
    topic = cluster.create_topic(name, configs={"segment.bytes": 1 << 20, "retention.bytes": 2_000_000})
    with cluster.connect_to_leader(topic) as leader:
        writer = Writer(leader, topic)
        written = [writer.write((b"key", b"%d" % n * 400_000))[0] for n in range(10)]

        # Five segments of 800 KB, of which two would be too few.
        cluster.wait_for("the start to move", lambda: logs.start_offset(leader, topic) >= 4)
        cluster.wait_for("the files to go", lambda: not files_holding(cluster.leader(topic), b"3" * 1000))
        assert logs.served(leader, topic) == written[4:]
        assert logs.base_offsets(cluster.leader(topic), topic) == [4, 6, 8]


def test_delete_records_hides_records_at_once_and_frees_whole_segments(cluster, name):
    topic = cluster.create_topic(name, configs=ROLLING)
    with cluster.connect_to_leader(topic) as leader:
        writer = Writer(leader, topic)
        writer.write((b"a", b"in the first segment"))
        writer.roll()
        second = writer.write((b"b", b"hidden"), (b"c", b"the start, within a batch"), (b"d", b"kept"))
        start = second[1].offset

        answer = leader.delete_records(topic, start)
        assert (answer.error_code, answer.low_watermark) == (Code.NONE, start)
        assert logs.served(leader, topic) == second[1:]
        assert leader.fetch(topic, start - 1).error_code == Code.OFFSET_OUT_OF_RANGE
        assert leader.list_offsets(topic, 0).offset == start
        wait_until_all_store(cluster, topic, second)

        assert leader.delete_records(topic, 1).low_watermark == start, "the start never moves back"
        assert leader.delete_records(topic, -1).low_watermark == 5, "-1 stands for the high watermark"
        assert logs.served(leader, topic) == []
        assert leader.append(topic, b"new") == 5


def test_delete_records_says_what_is_wrong(cluster, topic, leader):
    leader.append(topic, b"one", b"two")
    assert leader.delete_records(topic, 3).error_code == Code.OFFSET_OUT_OF_RANGE
    assert leader.delete_records(topic, -2).error_code == Code.OFFSET_OUT_OF_RANGE
    assert leader.delete_records("no-such-topic", 0).error_code == Code.UNKNOWN_TOPIC_OR_PARTITION
    (unknown,) = leader.call(requests.delete_records(topic, 1, 0)).topics[0].partitions
    assert (unknown.error_code, unknown.low_watermark) == (Code.UNKNOWN_TOPIC_OR_PARTITION, -1)
    follower = next(node for node in cluster.brokers if node is not cluster.leader(topic))
    with Connection(follower.port) as connection:
        assert connection.delete_records(topic, 1).error_code == Code.NOT_LEADER_OR_FOLLOWER
    assert leader.read_values(topic) == [b"one", b"two"]


@pytest.mark.parametrize(
    ("policy", "code", "start"), [("compact", Code.POLICY_VIOLATION, 0), ("compact,delete", Code.NONE, 1)]
)
def test_delete_records_needs_a_policy_that_deletes(cluster, name, policy, code, start):
    topic = cluster.create_topic(name, configs={"cleanup.policy": policy})
    with cluster.connect_to_leader(topic) as leader:
        Writer(leader, topic).write((b"a", b"1"), (b"b", b"2"))
        assert leader.delete_records(topic, 1).error_code == code
        assert logs.start_offset(leader, topic) == start


@pytest.mark.parametrize(
    "end", [Node.stop, pytest.param(Node.kill, marks=pytest.mark.skidway_only)], ids=["stop", "kill"]
)
def test_deleted_records_stay_deleted_under_a_new_leader_and_after_a_restart(cluster, name, end):
    first = cluster.brokers[0]
    replicated = cluster.create_topic(name, replicas=cluster.brokers)
    single = cluster.create_topic(f"{name}-single", replicas=[first])
    with Connection(first.port) as leader:
        for topic in (replicated, single):
            leader.append(topic, b"zero", b"one", b"two")
            assert leader.delete_records(topic, 2).low_watermark == 2

    end(first)
    with cluster.connect_to_leader(replicated) as leader:
        assert logs.served(leader, replicated) == [(2, None, b"two")]
    cluster.restart(first)
    with cluster.connect_to_leader(single) as leader:
        assert logs.served(leader, single) == [(2, None, b"two")]


def test_a_follower_that_comes_back_behind_the_start_begins_there(cluster, name):
    first, second, _ = cluster.brokers
    topic = cluster.create_topic(name, replicas=[first, second], configs=ROLLING | {"min.insync.replicas": 1})
    with Connection(first.port) as leader:
        writer = Writer(leader, topic)
        writer.write((b"a", b"on both"))
        second.stop()
        writer.write((b"b", b"never on the follower"))
        start = writer.roll()
        kept = writer.write((b"c", b"kept"))
        assert leader.delete_records(topic, start).low_watermark == start

        cluster.restart(second)
        cluster.wait_for_isr(topic, [first, second])
        kept += writer.write((b"d", b"on both again"))
    cluster.wait_for("the follower to drop what it had", lambda: logs.stored(second, topic) == kept)
    first.stop()
    with cluster.connect_to_leader(topic) as leader:
        assert logs.start_offset(leader, topic) == start
        assert logs.served(leader, topic) == kept


def test_a_deleted_topic_frees_its_space(cluster, name):
    topic, text = cluster.create_topic(name), name.encode() * 10
    with cluster.connect_to_leader(topic) as leader:
        leader.append(topic, text)
    cluster.wait_for("three copies", lambda: all(files_holding(node, text) for node in cluster.brokers))

    cluster.delete_topic(topic)
    cluster.wait_for(
        "the folders to go", lambda: not any(list(node.data.glob(f"{topic}-*")) for node in cluster.brokers)
    )
    assert not any(files_holding(node, text) for node in cluster.brokers)


def test_a_broker_that_was_down_drops_deleted_topics_and_never_mixes_in_a_recreated_one(cluster, name):
    first, absent, _ = cluster.brokers
    placement = {"replicas": [first, absent], "configs": {"min.insync.replicas": 1}}
    gone, recreated = (cluster.create_topic(f"{name}-{end}", **placement) for end in ("gone", "again"))
    text = f"of the old topics, at {now_ms()}".encode()
    with Connection(first.port) as leader:
        for topic in (gone, recreated):
            leader.append(topic, text)

    absent.stop()
    for topic in (gone, recreated):
        cluster.delete_topic(topic)
    cluster.create_topic(recreated, **placement)
    with Connection(first.port) as leader:
        # More than the old log had, so that a follower which kept that would simply go on.
        for value in (b"new 0", b"new 1"):
            leader.append(recreated, value)
    assert len(files_holding(absent, text)) == 2

    cluster.restart(absent)
    cluster.wait_for_isr(recreated, [first, absent])
    # Kafka renames the old folders to *-stray, and leaves them to the operator.
    if absent.kind is Kind.SKIDWAY:
        cluster.wait_for("the old records to go", lambda: not files_holding(absent, text))
    assert not logs.folder(absent, gone).exists()
    first.stop()
    with cluster.connect_to_leader(recreated) as leader:
        assert leader.read_values(recreated) == [b"new 0", b"new 1"]
