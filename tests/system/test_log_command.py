"""`skidway log`. With --broker=kafka, it is shown to read Kafka's directories too."""

import json
import os
import shutil
import struct
import subprocess

import pytest
from confluent_kafka import Consumer, TopicPartition

from harness import batches, logs
from harness.batches import CODECS, CONTROL_ATTRIBUTE, batch
from harness.cluster import Cluster, combined
from harness.logs import COMPACTED, ROLLING, Writer, latest
from harness.node import Kind
from harness.programs import run, skidway_binary, tethered

FIRST_SEGMENT = f"{0:020}.log"
TEXT = 'Grüße, "世界"\n\x1b[31m 00ff'


def log(*arguments, status=0):
    done = run([skidway_binary(), "log", *arguments], check=False)
    assert done.returncode == status, done.stdout[-2000:] + done.stderr
    return done


def items(kind_of_item, done):
    return [line[kind_of_item] for line in map(json.loads, done.stdout.splitlines()) if kind_of_item in line]


def records(*arguments):
    return items("record", log("dump", "--json", *arguments))


def damage_in(path):
    return [
        (each["file"], each["position"]) for each in items("damage", log("verify", "--json", path, status=1))
    ]


def contents_of(directory):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in directory.rglob("*")
    }


@pytest.fixture(scope="module")
def stopped(kind, tmp_path_factory):
    """A node that has served a producer and a group, and what `ledger` holds in its three segments."""
    settings = logs.PROMPT_UPKEEP | {
        "group.initial.rebalance.delay.ms": 0,
        "offsets.topic.num.partitions": 1,
        "metadata.log.max.record.bytes.between.snapshots": 300,
    }
    with Cluster(tmp_path_factory.mktemp("log-command"), combined(kind, 1), settings) as cluster:
        cluster.start()
        cluster.create_topic("ledger", configs=ROLLING)
        with cluster.connect_to_leader("ledger") as leader:
            writer = Writer(leader, "ledger")
            written = writer.write((TEXT.encode(), None), producer=(cluster.producer_id(), 0, 0))
            for name in CODECS:
                written += writer.write((b"a", name.encode()), (b"b", b""), **batches.compressed(name))
            for turn in range(30):
                writer.clock_ms += 1
                written += writer.write((b"%d" % turn, b"x" * 5000))
                if turn in (9, 19):
                    writer.roll()
            compacted = Writer(leader, cluster.create_topic("table", configs=COMPACTED))
            updates = [compacted.write((b"%d" % (n * n % 23), b"x" * 3000))[0] for n in range(40)]
            compacted.roll()
            cluster.wait_for("compaction", lambda: logs.served(leader, "table") == latest(updates))
        with Consumer(
            {"bootstrap.servers": cluster.bootstrap, "group.id": "auditors", "auto.offset.reset": "earliest"}
        ) as consumer:
            consumer.subscribe(["ledger"])
            assert consumer.poll(60).offset() == 0
            consumer.commit(offsets=[TopicPartition("ledger", 0, 7, metadata="a note")], asynchronous=False)
        cluster.nodes[0].stop()
    return cluster.nodes[0].data, written


@pytest.fixture
def data(stopped, tmp_path):
    return shutil.copytree(stopped[0], tmp_path / "data")


def test_dump_shows_batches_and_users_records_as_text(stopped):
    data, written = stopped
    done = log("dump", "--json", data / "ledger-0")
    found = [
        (each["offset"], each["key"].encode(), None if each["value"] is None else each["value"].encode())
        for each in items("record", done)
    ]
    assert [each for each in found if each[1] != logs.FILLER_KEY] == written
    segments = sorted(data.glob("ledger-0/*.log"))
    assert [each["path"] for each in items("file", done)] == list(map(str, segments))
    shown = items("batch", done)
    assert [each["position"] for each in shown] == [
        at for path in segments for at in logs.batch_positions(path)
    ]
    assert [each["compression"] for each in shown[:5]] == ["none", *CODECS]
    assert (shown[0]["base_sequence"], shown[1]["records"], shown[1]["last_offset"]) == (0, 2, 2)

    file, first_batch, first_record, *_ = log("dump", segments[0]).stdout.splitlines()
    assert file == f'file path="{segments[0]}"'
    assert first_batch.startswith("  batch base_offset=0 last_offset=0 records=1 position=0 ")
    assert first_record.endswith(f" key={json.dumps(TEXT, ensure_ascii=False)} value=null headers=[]")
    assert records("--no-records", data) == []


def test_dump_decodes_the_metadata_log_and_its_snapshots(stopped):
    folder = stopped[0] / "__cluster_metadata-0"
    values = [each["value"] for each in records(folder)]
    assert not [value for value in values if "error" in value]
    topic_id = (stopped[0] / "ledger-0" / "partition.metadata").read_text().split()[-1]
    topic = {"type": "TopicRecord", "name": "ledger", "topic_id": topic_id}
    assert topic in values
    partition = next(
        each for each in values if each["type"] == "PartitionRecord" and each["topic_id"] == topic_id
    )
    assert (partition["replicas"], partition["leader"]) == ([1], 1)
    broker = next(each for each in values if each["type"] == "RegisterBrokerRecord")
    assert broker["end_points"][0]["host"] == "127.0.0.1"

    snapshot = records(max(folder.glob("*.checkpoint")))
    assert (snapshot[0]["key"], snapshot[-1]["key"]) == (
        {"type": "snapshot_header"},
        {"type": "snapshot_footer"},
    )
    assert topic in [each["value"] for each in snapshot]
    voters = next(each["value"] for each in snapshot if each["key"] == {"type": "kraft_voters"})
    assert [voter["voter_id"] for voter in voters["voters"]] == [1]


def test_dump_decodes_groups_in_their_folder_or_when_told(stopped, tmp_path):
    segment = stopped[0] / "__consumer_offsets-0" / FIRST_SEGMENT
    found = records(segment)
    key = {"type": "OffsetCommitKey", "group": "auditors", "topic": "ledger", "partition": 0}
    commit = next(each["value"] for each in found if each["key"] == key)
    assert (commit["offset"], commit["metadata"][:6]) == (7, "a note")
    groups = [each["value"] for each in found if each["key"]["type"] == "GroupMetadataKey"]
    (member,) = next(group["members"] for group in groups if group["members"])
    assert b"ledger" in bytes.fromhex(member["assignment"])

    copy = shutil.copy(segment, tmp_path / "copy.log")
    assert all(isinstance(each["key"], str) for each in records(copy))
    assert records("--offsets-decoder", copy) == found
    assert all("error" in each["value"] for each in records("--cluster-metadata-decoder", copy))


def test_dump_decodes_transaction_markers_and_shows_unknown_records_as_they_are(tmp_path):
    keys = [struct.pack(">hh", 0, control_type) for control_type in (1, 99)]
    (tmp_path / FIRST_SEGMENT).write_bytes(
        batch([struct.pack(">hi", 0, 5)] * 2, keys=keys, attributes=CONTROL_ATTRIBUTE)
    )
    commit, unknown = records(tmp_path)
    assert (commit["key"], commit["value"]) == (
        {"type": "commit"},
        {"type": "EndTxnMarker", "coordinator_epoch": 5},
    )
    assert (unknown["key"]["hex"], unknown["value"]["hex"]) == ("00000063", "000000000005")


def test_dump_shows_an_index_and_ends_quietly_when_its_reader_goes(stopped):
    segment = stopped[0] / "ledger-0" / FIRST_SEGMENT
    entries = items("entry", log("dump", "--json", segment.with_suffix(".index")))
    assert len(entries) > 5
    assert {each["position"] for each in entries} <= set(logs.batch_positions(segment))

    command = tethered([skidway_binary(), "log", "dump", stopped[0]])
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as dump:
        dump.stdout.close()
        assert (dump.stderr.read(), dump.wait()) == (b"", 0)


def test_verify_passes_a_sound_directory_and_changes_nothing(stopped):
    data, written = stopped
    before = contents_of(data)
    assert "nothing is damaged" in log("verify", data).stdout
    (summary,) = items("summary", log("verify", "--json", data / "ledger-0"))
    assert (summary["segments"], summary["records"]) == (3, len(written) + 2)
    assert (summary["damaged_files"], summary["journal_holds_records"]) == (0, False)
    assert contents_of(data) == before


def test_verify_and_dump_name_every_damaged_file_and_position(data):
    first, _, last = sorted(data.glob("ledger-0/*.log"))
    places = [(str(path), logs.batch_positions(path)[8]) for path in (first, last)]
    for path, (_, position) in zip((first, last), places, strict=True):
        logs.flip_byte(path, position + 100)
    before = contents_of(data)

    assert damage_in(data) == damage_in(data / "ledger-0") == places
    assert damage_in(last) == places[1:]
    verified, dumped = log("verify", data, status=1), log("dump", data, status=1)
    assert "2 files are damaged" in verified.stderr
    for path, position in places:
        assert f"{path} is damaged at position {position}" in verified.stdout
        assert f"{path} is damaged at position {position}" in dumped.stderr
    assert 'key="15"' in dumped.stdout, "the segment between the two is shown"
    assert contents_of(data) == before


@pytest.mark.parametrize(
    ("suffix", "byte", "position"),
    [(".index", 8 + 7, 8), (".index", 8, 8), (".timeindex", 12 + 7, 12), (".timeindex", 12 + 8, 12)],
    ids=["position", "offset", "timestamp", "offset of a timestamp"],
)
def test_verify_finds_a_wrong_index_entry(data, suffix, byte, position):
    index = (data / "ledger-0" / FIRST_SEGMENT).with_suffix(suffix)
    logs.flip_byte(index, byte)
    assert damage_in(data) == damage_in(index) == [(str(index), position)]
    index.unlink()
    log("verify", data)


def test_verify_finds_what_no_checksum_covers(data):
    first, second, last = sorted(data.glob("ledger-0/*.log"))
    for index in data.glob("ledger-0/*index"):
        index.unlink()
    end = logs.batch_positions(last)[-1]
    os.truncate(last, end)
    assert damage_in(data) == [(str(last), end)], "a lost end"

    raised_offset, negative_epoch = logs.batch_positions(first)[-1], logs.batch_positions(second)[3]
    logs.flip_byte(first, raised_offset + 6)
    with second.open("r+b") as file:
        file.seek(negative_epoch + 12)
        file.write(b"\x80")
    assert damage_in(data) == [(str(first), raised_offset), (str(second), negative_epoch), (str(last), end)]


def test_verify_finds_damaged_snapshots(data):
    metadata, producers = (
        max(data.glob("__cluster_metadata-0/*.checkpoint")),
        max(data.glob("ledger-0/*.snapshot")),
    )
    footer = logs.batch_positions(metadata)[-1]
    os.truncate(metadata, footer)
    logs.flip_byte(producers, 12)
    assert damage_in(data) == [(str(metadata), footer), (str(producers), 0)]


@pytest.mark.parametrize("command", ["dump", "verify", "recover"])
def test_a_wrong_path_is_named(tmp_path, command):
    (tmp_path / "notes.txt").write_text("nothing of Kafka's")
    (tmp_path / "server.log").write_text("nor this")
    for path in (tmp_path / "missing", tmp_path / "notes.txt", tmp_path):
        assert str(path) in json.loads(log(command, "--json", path, status=1).stderr)["error"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.txt", "server.log"]
    log(command, status=2)


def marked_epoch(data):
    return json.loads((data / ".kafka_cleanshutdown").read_text())["brokerEpoch"]


def test_recover_leaves_a_cleanly_stopped_directory_as_it_was(data):
    def state():
        tables = [(data / f"{name}-offset-checkpoint").read_text() for name in ("replication", "cleaner")]
        return marked_epoch(data), records(data), [sorted(table.splitlines()) for table in tables]

    before = state()
    assert "table 0 40" in before[2][1]
    assert json.loads(log("recover", "--json", data / "ledger-0").stdout)["broker_epoch"] == before[0]
    assert state() == before


@pytest.mark.skidway_only
def test_kafka_starts_on_a_crashed_directory_after_recover_and_has_every_record(start_cluster, kind):
    cluster = start_cluster(combined(kind, 1))
    (node,) = cluster.nodes
    topic, empty = cluster.create_topic("payments"), cluster.create_topic("empty")
    sent = [b"%d" % n * 1000 for n in range(20)]
    with cluster.connect_to_leader(topic) as leader:
        for value in sent[:10]:
            leader.append(topic, value)
        assert leader.delete_records(topic, 3).low_watermark == 3
        journalled_from = logs.segments(node, topic)[0].stat().st_size
        for value in sent[10:]:
            leader.append(topic, value)
    assert "in use by a running node" in log("recover", node.data, status=1).stderr
    epoch = json.loads((node.data / ".skidway_broker_epoch").read_text())["brokerEpoch"]
    node.kill()
    assert "journal still holds records" in log("verify", node.data).stdout
    # As a power cut would.
    synced = max((int(path.stem) for path in logs.folder(node, topic).glob("*.snapshot")), default=0)
    assert synced <= 10
    os.truncate(logs.segments(node, topic)[0], journalled_from + 30)

    assert "may have lost" not in log("recover", node.data).stdout
    assert marked_epoch(node.data) == epoch
    assert "journal" not in log("verify", node.data).stdout

    node.kind = Kind.KAFKA
    cluster.restart(node)
    with cluster.connect_to_leader(topic) as leader:
        assert [entry.value for entry in logs.served(leader, topic)] == sent[3:]
        assert leader.append(topic, b"from Kafka") == len(sent)
    with cluster.connect_to_leader(empty) as leader:
        assert leader.append(empty, b"from Kafka") == 0
    assert "in use by a running node" in log("recover", node.data, status=1).stderr
    node.kill()
    assert "nothing is damaged" in log("verify", node.data).stdout, "with the padding of Kafka's indexes"


@pytest.mark.skidway_only
@pytest.mark.parametrize("durability", ["page-cache", "disk"])
def test_recover_does_not_vouch_for_a_broker_that_may_have_lost_records(start_cluster, kind, durability):
    cluster = start_cluster(combined(kind, 1), {"log.ack.durability": durability})
    (node,) = cluster.nodes
    topic = cluster.create_topic("payments")
    with cluster.connect_to_leader(topic) as leader:
        leader.append(topic, b"acknowledged")
    node.stop()
    assert marked_epoch(node.data) >= 0
    cluster.restart(node)
    node.kill()
    if durability == "disk":
        shutil.rmtree(logs.folder(node, topic))

    for _ in range(2):
        assert json.loads(log("recover", "--json", node.data).stdout)["broker_epoch"] is None
        assert marked_epoch(node.data) == -1
