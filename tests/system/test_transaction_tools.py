"""`skidway txn`, `consume` and `log`, and Kafka's own tools, on transactions. They work against Kafka too."""

import json
import re
import shutil
import struct

import pytest
from conftest import open_cluster

from harness import batches, logs
from harness.cluster import Cluster, combined
from harness.programs import java, kafka_tool, run, skidway_binary
from harness.transactions import ABORT, COMMIT, STATE_TOPIC, Partition, Producer, Protocol, small_state_topics
from harness.wire import Code

# Without verification a client of the older protocol can leave a transaction hanging.
SETTINGS = small_state_topics(3, partitions=3) | {"transaction.partition.verification.enable": "false"}


@pytest.fixture(scope="module")
def shared_cluster(request, kind, tmp_path_factory):
    with open_cluster(request, tmp_path_factory.mktemp("tools"), combined(kind, 3), SETTINGS) as cluster:
        yield cluster


@pytest.fixture
def partition(cluster, topic):
    return Partition(cluster, topic)


@pytest.fixture
def stuck(cluster, name, partition):
    """An hour-old hanging transaction at offset 1 and a live one at offset 2. Gives their producers."""
    partition.append(b"before")
    hanging, live = Producer(cluster, f"{name}-hanging", Protocol.OLDER), Producer(cluster, f"{name}-live")
    # Its coordinator knows of a transaction, but not that this partition is in it.
    assert hanging.add(cluster.create_topic(f"{name}-elsewhere")) == [Code.NONE]
    long_ago = [batches.now_ms() - logs.HOUR_MS]
    assert hanging.produce(partition, [b"hanging"], timestamps=long_ago).base_offset == 1
    live.write(partition, b"live")
    partition.append(b"after")
    return hanging, live


def skidway(cluster, *arguments, check=True):
    return run([skidway_binary(), *arguments, "--bootstrap-server", cluster.bootstrap], check=check)


def txn(cluster, *arguments):
    return json.loads(skidway(cluster, "txn", *arguments, "--json").stdout)


def refusal(cluster, *arguments):
    done = skidway(cluster, "txn", *arguments, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


def test_txn_lists_and_describes_ids(cluster, name, partition):
    idle, busy = Producer(cluster, f"{name}-idle\n"), Producer(cluster, f"{name}-busy")
    busy.write(partition, b"record")

    def listed(*flags):
        return [each for each in txn(cluster, "list", *flags) if each["transactional_id"].startswith(name)]

    busy_row, idle_row = (
        {
            "transactional_id": each.id,
            "state": state,
            "producer_id": each.producer_id,
            "coordinator": each.coordinator().id,
        }
        for each, state in ((busy, "Ongoing"), (idle, "Empty"))
    )
    assert listed() == [busy_row, idle_row]
    assert listed("--state", "empty,completeabort") == [idle_row]
    assert listed("--transactional-id-pattern", ".*busy") == [busy_row]
    assert listed("--state", "ongoing", "--duration-filter", logs.HOUR_MS) == []
    assert "idle\\x0a" in skidway(cluster, "txn", "list").stdout
    assert "choose from Empty, Ongoing" in refusal(cluster, "list", "--state", "open")
    assert "not a regular expression" in refusal(cluster, "list", "--transactional-id-pattern", "(")

    described = txn(cluster, "describe", busy.id)
    assert described.pop("open_seconds") >= 0
    assert described == {
        "transactional_id": busy.id,
        "state": "Ongoing",
        "producer_id": busy.producer_id,
        "producer_epoch": 0,
        "timeout_ms": busy.timeout_ms,
        "partitions": [{"topic": partition.topic, "partition": 0}],
    }
    assert txn(cluster, "describe", idle.id)["open_seconds"] is None
    assert "idle\\x0a (Empty, producer" in skidway(cluster, "txn", "describe", idle.id).stdout
    for command in ("describe", "abort"):
        assert "no transactional id" in refusal(cluster, command, f"{name}-unknown")
    assert "it is in Empty" in refusal(cluster, "abort", idle.id)
    assert listed() == [busy_row, idle_row]


def test_txn_finds_and_aborts_what_holds_readers_back(cluster, topic, partition, stuck):
    hanging, live = stuck
    place = ("--topic", topic, "--partition", 0)
    found = txn(cluster, "describe", *place)
    assert [each.pop("idle_seconds") >= 3600 for each in found] == [True, False]
    assert [tuple(each.values()) for each in found] == [
        (topic, 0, 1, 3, hanging.producer_id, "hanging", None),
        (topic, 0, 2, 2, live.producer_id, "live", live.id),
    ]
    assert [each["start_offset"] for each in txn(cluster, "describe") if each["topic"] == topic] == [1, 2]
    assert "no open transaction starts at offset 0" in refusal(cluster, "abort", *place, "--start-offset", 0)
    assert live.id in refusal(cluster, "abort", *place, "--start-offset", 2)
    assert "no partition 1" in refusal(cluster, "describe", "--topic", topic, "--partition", 1)
    assert partition.offset(isolation_level=0) == 4

    def advice():
        return skidway(cluster, "txn", "describe", "--topic", topic).stdout.splitlines()[-1]

    (advised,) = re.findall(r"wait at offset 1 for a hanging .* Run `skidway (.*)`", advice())
    assert "Aborted" in skidway(cluster, *advised.split()).stdout
    assert f"wait at offset 2 for the live transaction of '{live.id}'" in advice()
    assert txn(cluster, "abort", live.id) == {"transactional_id": live.id, "fenced": True}
    assert live.end(COMMIT) == Code.PRODUCER_FENCED
    assert advice() == "No transaction is holding readers back."
    assert partition.committed() == [b"before", b"after"]


@pytest.mark.skidway_only
def test_txn_calls_nothing_hanging_while_a_coordinator_is_away(start_cluster, kind):
    cluster = start_cluster(combined(kind, 3), small_state_topics(1))
    assert txn(cluster, "list") == txn(cluster, "describe") == []
    producer = Producer(cluster, "live")
    coordinator = producer.coordinator()
    others = [node for node in cluster.brokers if node is not coordinator]
    partition = Partition(cluster, cluster.create_topic("ledger", replicas=others))
    producer.write(partition, b"record")
    coordinator.stop()
    assert f"{STATE_TOPIC}-0 has no leader" in refusal(
        cluster, "abort", "--topic", "ledger", "--partition", 0, "--start-offset", 0
    )
    assert partition.offset(isolation_level=0) == 1


@pytest.mark.parametrize(
    "arguments",
    [
        "abort",
        "abort id --topic orders --partition 0 --start-offset 0",
        "abort id --start-offset 0",
        "abort --topic orders --partition 0",
        "abort --topic orders --start-offset 0",
        "describe id --topic orders",
        "describe --partition 0",
    ],
)
def test_txn_wants_a_transaction_named_in_one_way(cluster, arguments):
    assert skidway(cluster, "txn", *arguments.split(), check=False).returncode == 2


def test_consume_leaves_out_what_is_aborted_or_open_if_asked(cluster, name, topic, partition):
    first, second = Producer(cluster, f"{name}-1"), Producer(cluster, f"{name}-2", Protocol.OLDER)
    first.write(partition, b"undone")
    second.write(partition, b"a")
    partition.append(b"b")
    first.write(partition, b"undone")
    second.finish(COMMIT)
    second.write(partition, b"undone")
    first.finish(ABORT)
    first.write(partition, b"c")
    second.finish(ABORT)
    first.finish(COMMIT)
    first.write(partition, b"open")
    partition.append(b"behind")

    def consume(*flags):
        return skidway(cluster, "consume", topic, "--timeout-ms", 0, *flags).stdout.split()

    committed = ("--isolation-level", "read_committed")
    assert consume("--from-beginning", *committed) == ["a", "b", "c"]
    assert consume("--partition", 0, "--offset", 3, *committed) == ["c"]
    assert consume("--from-beginning") == ["undone", "a", "b", "undone", "undone", "c", "open", "behind"]


def test_kafkas_tool_lists_describes_finds_and_ends_transactions(cluster, topic, partition, stuck):
    hanging, live = stuck

    def rows(*arguments):
        printed = kafka_tool("TransactionsCommand", "--bootstrap-server", cluster.bootstrap, *arguments)
        return [line.split() for line in printed.splitlines()[1:]]

    place = ("--topic", topic, "--partition", 0)
    coordinator, number = str(live.coordinator().id), str(live.producer_id)
    assert [live.id, coordinator, number, "Ongoing"] in rows("list")
    (described,) = rows("describe", "--transactional-id", live.id)
    assert [*described[:5], described[-1]] == [coordinator, live.id, number, "0", "Ongoing", f"{topic}-0"]
    starts = {int(row[0]): int(row[-1]) for row in rows("describe-producers", *place)}
    assert starts == {hanging.producer_id: 1, live.producer_id: 2}
    (found,) = rows("find-hanging", *place)
    assert found[:6] == [topic, "0", str(hanging.producer_id), "0", "-1", "1"]

    rows("abort", *place, "--start-offset", 1)
    assert partition.offset() == 2
    rows("forceTerminateTransaction", "--transactionalId", live.id)
    assert live.end(COMMIT) == Code.PRODUCER_FENCED
    assert partition.committed() == [b"before", b"after"]


def test_kafkas_formatter_reads_the_state_topic(start_cluster, kind):
    cluster = start_cluster(combined(kind, 1), small_state_topics(1))
    partition, producer = Partition(cluster, cluster.create_topic("ledger")), Producer(cluster, "clerk")
    for outcome in (COMMIT, ABORT):
        producer.write(partition, b"record")
        producer.finish(outcome)
    printed = kafka_tool(
        "consumer.ConsoleConsumer",
        *("--bootstrap-server", cluster.bootstrap, "--topic", STATE_TOPIC, "--partition", 0),
        *("--offset", "earliest", "--max-messages", 7, "--timeout-ms", 60_000),
        *("--formatter", "org.apache.kafka.tools.consumer.TransactionLogMessageFormatter"),
    )
    records = json.loads("[" + re.sub(r"\}\s*\{\"key\"", '},{"key"', printed) + "]")
    assert {each["key"]["data"]["transactionalId"] for each in records} == {"clerk"}
    values = [each["value"]["data"] for each in records]
    states = "Empty Ongoing PrepareCommit CompleteCommit Ongoing PrepareAbort CompleteAbort"
    assert [each["transactionStatus"] for each in values] == states.split()
    assert [each["producerEpoch"] for each in values] == [0, 0, 1, 1, 1, 2, 2]
    assert values[2]["transactionPartitions"] == [{"topic": "ledger", "partitionIds": [0]}]


@pytest.fixture(scope="module")
def stopped(kind, tmp_path_factory):
    """A stopped node's directory, and the entries that are due in the one .txnindex of its topic."""
    with Cluster(tmp_path_factory.mktemp("files"), combined(kind, 1), small_state_topics(1)) as cluster:
        cluster.start()
        partition = Partition(cluster, cluster.create_topic("ledger"))
        outer, inner = Producer(cluster, "outer"), Producer(cluster, "inner")
        for producer, outcome in ((inner, COMMIT), (outer, None), (inner, ABORT), (outer, ABORT)):
            producer.write(partition, b"record")
            if outcome is not None:
                producer.finish(outcome)
        cluster.nodes[0].stop()
    return cluster.nodes[0].data, [(inner.producer_id, 3, 4, 2), (outer.producer_id, 2, 6, 7)]


INDEX = f"ledger-0/{0:020}.txnindex"


def log_command(*arguments, check=True):
    done = run([skidway_binary(), "log", *arguments, "--json"], check=check)
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_both_dumps_read_a_transaction_index(stopped):
    data, entries = stopped
    dumped = run([*java("org.apache.kafka.tools.DumpLogSegments"), "--files", data / INDEX]).stdout
    pattern = r"version: 0 producerId: (\d+) firstOffset: (\d+) lastOffset: (\d+) lastStableOffset: (\d+)"
    assert [tuple(map(int, found)) for found in re.findall(pattern, dumped)] == entries
    names = ("producer_id", "first_offset", "last_offset", "last_stable_offset")
    assert log_command("dump", data / INDEX)[1:] == [
        {"entry": dict(zip(names, entry, strict=True))} for entry in entries
    ]


def test_log_dump_decodes_the_state_topic(stopped, tmp_path):
    folder = stopped[0] / f"{STATE_TOPIC}-0"
    records = [line["record"] for line in log_command("dump", folder) if "record" in line]
    assert records[0]["key"] == {"type": "TransactionLogKey", "transactional_id": "outer"}
    values = [each["value"] for each in records if each["key"]["transactional_id"] == "outer"]
    assert [each["transaction_status"] for each in values] == [0, 1, 3, 5]
    assert values[1]["transaction_partitions"] == [{"topic": "ledger", "partition_ids": [0]}]
    copy = shutil.copy(folder / f"{0:020}.log", tmp_path)
    copied = log_command("dump", copy, "--transaction-log-decoder")
    assert [line["record"] for line in copied if "record" in line] == records


ENTRY_SIZE = 34
# What is done to the index, the position that is then named, and a part of the reason.
HARM = {
    "version": (lambda path: logs.flip_byte(path, 1), 0, "not an entry"),
    "producer": (lambda path: logs.flip_byte(path, 9), 0, "does not match"),
    "first offset": (lambda path: logs.flip_byte(path, ENTRY_SIZE + 17), ENTRY_SIZE, "not an entry"),
    "last offset": (lambda path: logs.flip_byte(path, 25), 0, "no entry"),
    "stable offset": (lambda path: logs.flip_byte(path, 33), 0, "does not match"),
    "cut": (lambda path: path.write_bytes(path.read_bytes()[:ENTRY_SIZE]), ENTRY_SIZE, "no entry"),
    "deleted": (lambda path: path.unlink(), 0, "no entry"),
    "doubled": (lambda path: path.write_bytes(path.read_bytes() * 2), 2 * ENTRY_SIZE, "not an entry"),
    "longer": (
        lambda path: path.write_bytes(path.read_bytes() + struct.pack(">hqqqq", 0, 1, 8, 9, 10)),
        2 * ENTRY_SIZE,
        "no marker",
    ),
}


@pytest.mark.parametrize("harm", HARM)
def test_log_verify_holds_a_transaction_index_against_its_segment(stopped, tmp_path, harm):
    shutil.copytree(stopped[0] / "ledger-0", tmp_path / "ledger-0")
    assert log_command("verify", tmp_path / INDEX)[0]["summary"]["damaged_files"] == 0
    do_harm, position, reason = HARM[harm]
    do_harm(tmp_path / INDEX)
    (damage,) = [line["damage"] for line in log_command("verify", tmp_path, check=False) if "damage" in line]
    assert (damage["file"], damage["position"]) == (str(tmp_path / INDEX), position)
    assert reason in damage["reason"]


def test_log_verify_allows_for_entries_that_a_crash_left_unwritten(stopped, tmp_path):
    data = shutil.copytree(stopped[0], tmp_path / "data")
    (data / INDEX).unlink()
    assert log_command("verify", data / "ledger-0", check=False)[-1]["summary"]["damaged_files"] == 1
    (data / ".kafka_cleanshutdown").unlink()
    assert log_command("verify", data / "ledger-0")[-1]["summary"]["damaged_files"] == 0
