"""Kafka's DumpLogSegments reads and verifies the files of a data directory."""

import json
import re

import pytest
from confluent_kafka import Consumer, Producer

from harness.batches import CODECS
from harness.cluster import Cluster, combined
from harness.programs import java, run

RECORDS = 5000


@pytest.fixture(scope="module")
def data(kind, tmp_path_factory):
    """The directory of a node that has served idempotent producers and a group, and then stopped."""
    settings = {"group.initial.rebalance.delay.ms": 0, "offsets.topic.num.partitions": 1}
    with Cluster(tmp_path_factory.mktemp("formats"), combined(kind, 1), settings) as cluster:
        cluster.start()
        cluster.create_topic("ledger", configs={"segment.bytes": 1 << 20})
        client = {"bootstrap.servers": cluster.bootstrap}
        for codec in ["none", *CODECS]:
            producer = Producer(
                client | {"enable.idempotence": True, "compression.type": codec, "batch.size": 16384}
            )
            for n in range(RECORDS // 5):
                producer.produce("ledger", b"%06d" % n * 400, b"key")
            assert producer.flush(60) == 0
        consumer = Consumer(client | {"group.id": "auditors", "auto.offset.reset": "earliest"})
        consumer.subscribe(["ledger"])
        assert len(consumer.consume(RECORDS, 60)) == RECORDS
        consumer.close()
        cluster.nodes[0].stop()
    return cluster.nodes[0].data


def dump(files, *flags):
    names = ",".join(map(str, sorted(files)))
    assert names
    done = run([*java("org.apache.kafka.tools.DumpLogSegments"), "--files", names, *flags])
    # The tool takes the first record of a later segment for a gap, in Kafka's own segments too.
    mismatches = re.sub(r"Non-consecutive offsets in \S+\n  -1 is followed by \d+\n", "", done.stderr)
    assert mismatches == ""
    assert not re.search(r"isvalid: false|invalid bytes|Error ", done.stdout)
    return done.stdout


def payloads(dumped):
    return [json.loads(text) for text in re.findall(r"payload: (\{.*\})$", dumped, re.MULTILINE)]


def test_data_segments_are_valid_and_hold_every_offset(data):
    segments = list(data.glob("ledger-0/*.log"))
    assert len(segments) > 1
    dumped = dump(segments, "--deep-iteration")
    assert list(map(int, re.findall(r"^\| offset: (\d+)", dumped, re.MULTILINE))) == list(range(RECORDS))
    assert set(re.findall(r"compresscodec: (\w+) .* isvalid: true", dumped)) == {"none", *CODECS}


def test_indexes_agree_with_their_segments(data):
    indexes = [*data.glob("ledger-0/*.index"), *data.glob("ledger-0/*.timeindex")]
    dumped = dump(indexes)
    assert len(re.findall(r"^offset: \d+ position: \d+", dumped, re.MULTILINE)) > 100
    assert re.search(r"^timestamp: \d{13} offset: \d+", dumped, re.MULTILINE)
    assert dump(indexes, "--index-sanity-check").count("passed sanity check") == len(indexes)


def test_the_last_producer_snapshot_holds_every_producer(data):
    dumped = dump([max(data.glob("ledger-0/*.snapshot"))])
    # skidway writes an entry for each of a producer's last five batches, of which Kafka loads the last.
    loaded = dict(re.findall(r"producerId: (\d+) .* lastSequence: (\d+)", dumped))
    assert list(loaded.values()) == [str(RECORDS // 5 - 1)] * 5


def test_offset_commits_and_group_metadata_are_decoded(data):
    dumped = dump(data.glob("__consumer_offsets-0/*.log"), "--offsets-decoder")
    assert '"group":"auditors","topic":"ledger","partition":0' in dumped
    records = [payload["data"] for payload in payloads(dumped)]
    assert [record["offset"] for record in records if "offset" in record][-1] == RECORDS
    assert any(record.get("protocolType") == "consumer" and record["members"] for record in records)


def test_the_metadata_log_is_decoded(data):
    records = payloads(dump(data.glob("__cluster_metadata-0/*.log"), "--cluster-metadata-decoder"))
    assert {record["type"] for record in records} >= {
        "FEATURE_LEVEL_RECORD",
        "REGISTER_BROKER_RECORD",
        "TOPIC_RECORD",
        "PARTITION_RECORD",
        "CONFIG_RECORD",
        "PRODUCER_IDS_RECORD",
    }
    topics = [record["data"]["name"] for record in records if record["type"] == "TOPIC_RECORD"]
    assert topics == ["ledger", "__consumer_offsets"]
