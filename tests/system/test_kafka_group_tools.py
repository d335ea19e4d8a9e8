"""Kafka's consumer-groups tool, and its formatters for __consumer_offsets."""

import datetime
import json
import re
from concurrent.futures import ThreadPoolExecutor

from harness import batches
from harness.cluster import combined
from harness.groups import QUICK, ClassicMember, Group, Member
from harness.programs import kafka_tool
from harness.wire import Code

HOUR_MS = 3_600_000


def tool(cluster, *flags):
    return kafka_tool("consumer.group.ConsumerGroupCommand", "--bootstrap-server", cluster.bootstrap, *flags)


def together(run, jobs):
    """Most of a tool's time is the start of its JVM."""
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(run, jobs))


def table(text, *columns):
    """These columns of all the tables in the text, whose cells start where their headings do."""
    rows = []
    for heading, *lines in (
        each.strip("\n").splitlines() for each in re.findall(r"^GROUP(?:.+\n)+", text, re.M)
    ):
        starts = [re.search(rf"(?<!\S){re.escape(column)}(?!\S)", heading).start() for column in columns]
        rows += [tuple(line[start:].split()[0] for start in starts) for line in lines]
    return sorted(rows)


def orders_and_their_readers(cluster):
    """Ten records, one from each of the last ten hours, and a group of each protocol with a member."""
    times = [batches.now_ms() - HOUR_MS * hours for hours in range(10, 0, -1)]
    with cluster.connect_to_leader(cluster.create_topic("orders")) as leader:
        leader.produce("orders", batches.batch([b"order"] * 10, timestamps=times))
    old = ClassicMember(Group(cluster, "old"), "orders")
    old.join()
    assert old.group.commit("orders", {0: 3}, old.id, old.generation) == [Code.NONE]
    new = Member(Group(cluster, "new"), ["orders"])
    new.group.settle(new)
    assert new.group.commit("orders", {0: 4}, new.id, new.epoch) == [Code.NONE]
    return times, old, new


def test_the_tool_lists_and_describes_groups_of_both_protocols(start_cluster, kind):
    cluster = start_cluster(combined(kind, 1), QUICK | {"group.consumer.session.timeout.ms": 60_000})
    _, old, new = orders_and_their_readers(cluster)
    assert Group(cluster, "idle").commit("orders", {0: 10}) == [Code.NONE]
    modes = [
        ["--list"],
        ["--list", "--state", "stable", "--type"],
        ["--list", "--type", "consumer"],
        ["--describe", "--all-groups", "--offsets", "--verbose"],
        ["--describe", "--group", "old", "--group", "new", "--members", "--verbose"],
        ["--describe", "--all-groups", "--state", "--verbose"],
    ]
    names, stable, consumers, offsets, members, states = together(lambda flags: tool(cluster, *flags), modes)

    assert sorted(names.split()) == ["idle", "new", "old"]
    assert table(stable, "GROUP", "TYPE", "STATE") == [
        ("new", "Consumer", "Stable"),
        ("old", "Classic", "Stable"),
    ]
    assert table(consumers, "GROUP") == [("new",)]
    assert table(offsets, "GROUP", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG", "CONSUMER-ID") == [
        ("idle", "10", "10", "0", "-"),
        ("new", "4", "10", "6", new.id),
        ("old", "3", "10", "7", old.id),
    ]
    assert table(members, "CONSUMER-ID", "HOST", "CURRENT-EPOCH", "CURRENT-ASSIGNMENT") == sorted(
        [(new.id, "/127.0.0.1", str(new.epoch), "orders:0"), (old.id, "/127.0.0.1", "-", "orders:0")]
    )
    assert table(states, "GROUP", "ASSIGNMENT-STRATEGY", "STATE", "#MEMBERS") == [
        ("idle", "-", "Empty", "0"),
        ("new", "uniform", "Stable", "1"),
        ("old", "mine", "Stable", "1"),
    ]


def test_the_tool_resets_and_deletes_what_is_not_in_use(start_cluster, kind, tmp_path):
    cluster = start_cluster(combined(kind, 1), QUICK | {"group.consumer.session.timeout.ms": 60_000})
    times, old, new = orders_and_their_readers(cluster)
    moment = datetime.datetime.fromtimestamp(times[7] // 1000, datetime.UTC).isoformat(
        timespec="milliseconds"
    )
    (tmp_path / "plan.csv").write_text("orders,0,9\n")
    reset = ["--reset-offsets", "--execute"]
    # Each has a group of its own, at offset 5: the flags, what the tool says, and the offset afterwards.
    modes = [
        ([*reset, "--all-topics", "--to-earliest"], "NEW-OFFSET", 0),
        ([*reset, "--topic", "orders", "--to-latest"], "NEW-OFFSET", 10),
        ([*reset, "--topic", "orders:0", "--to-offset", 2], "NEW-OFFSET", 2),
        ([*reset, "--all-topics", "--shift-by", -1], "NEW-OFFSET", 4),
        ([*reset, "--all-topics", "--to-datetime", moment], "NEW-OFFSET", 7),
        ([*reset, "--all-topics", "--by-duration", "PT2H30M"], "NEW-OFFSET", 8),
        ([*reset, "--from-file", tmp_path / "plan.csv"], "NEW-OFFSET", 9),
        ([*reset, "--all-topics", "--to-current", "--export"], "orders,0,5", 5),
        (["--reset-offsets", "--dry-run", "--all-topics", "--to-latest", "--export"], "orders,0,10", 5),
        (["--delete-offsets", "--topic", "orders"], "Successful", None),
        (["--delete"], "was successful", None),
    ]

    def outcome(numbered):
        number, (flags, words, _) = numbered
        group = Group(cluster, f"idle-{number}")
        assert group.commit("orders", {0: 5}) == [Code.NONE]
        assert words in tool(cluster, "--group", group.id, *flags)
        return group.offsets().get(("orders", 0))

    assert together(outcome, enumerate(modes)) == [offset for _, _, offset in modes]
    assert new.step()
    assert tool(cluster, "--delete", "--all-groups").count("GroupNotEmptyException") == 2
    assert (old.group.offsets(), new.group.offsets()) == ({("orders", 0): 3}, {("orders", 0): 4})
    assert Group(cluster, "idle-0").offsets() == {}


def test_the_formatters_read_the_offsets_topic(start_cluster, kind):
    cluster = start_cluster(combined(kind, 1), QUICK)
    _, old, _ = orders_and_their_readers(cluster)
    old.leave()
    assert old.group.delete() == Code.NONE
    with cluster.connect_to_leader("__consumer_offsets") as leader:
        count = leader.fetch("__consumer_offsets", 0).high_watermark

    def formatted(formatter):
        text = kafka_tool(
            "consumer.ConsoleConsumer",
            *("--bootstrap-server", cluster.bootstrap, "--topic", "__consumer_offsets"),
            *("--partition", 0, "--offset", "earliest", "--max-messages", count),
            *("--formatter", f"org.apache.kafka.tools.consumer.{formatter}MessageFormatter"),
        )
        decoder, records = json.JSONDecoder(), []
        while text := text.strip():
            record, end = decoder.raw_decode(text)
            records.append((record["key"]["data"], record["value"] and record["value"]["data"]))
            text = text[end:]
        return records

    offsets, classic = together(formatted, ["Offsets", "GroupMetadata"])
    assert [(key, value and value["offset"]) for key, value in offsets] == [
        ({"group": group, "topic": "orders", "partition": 0}, offset)
        for group, offset in (("old", 3), ("new", 4), ("old", None))
    ]
    stable, empty, deleted = (value for key, value in classic[-3:])
    assert (stable["protocol"], stable["leader"], stable["generation"]) == ("mine", old.id, old.generation)
    assert [member["memberId"] for member in stable["members"]] == [old.id]
    assert (empty["members"], deleted) == ([], None)
