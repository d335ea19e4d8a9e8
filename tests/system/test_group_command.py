"""`skidway group`. With --broker=kafka, it is shown to work against Kafka too."""

import datetime
import json

import pytest
from confluent_kafka import Consumer, Producer

from harness import batches
from harness.groups import Group
from harness.programs import run, skidway_binary

MINUTE_MS = 60_000


def group_command(cluster, *arguments, check=True):
    return run([skidway_binary(), "group", *arguments, "--bootstrap-server", cluster.bootstrap], check=check)


def as_json(cluster, *arguments):
    return json.loads(group_command(cluster, *arguments, "--json").stdout)


def refusal(cluster, *arguments):
    done = group_command(cluster, *arguments, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


@pytest.fixture
def times(leader, topic):
    """Ten records, one from each of the last ten minutes."""
    times = [batches.now_ms() - MINUTE_MS * minutes for minutes in range(10, 0, -1)]
    leader.produce(topic, batches.batch([b"order"] * 10, timestamps=times))
    return times


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_members_and_lag_are_shown_and_a_group_in_use_is_left_alone(cluster, topic, times, name, protocol):
    settings = {"group.protocol": protocol, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
    consumer = Consumer(
        {"bootstrap.servers": cluster.bootstrap, "group.id": name, "client.id": "till\n", **settings}
    )
    consumer.subscribe([topic])
    consumer.commit(consumer.consume(4, 60)[3], asynchronous=False)

    group = as_json(cluster, "describe", name)
    ((member,), (offset,)) = group["members"], group["offsets"]
    assert (group["type"], member["client"], member["partitions"]) == (protocol, "till\n", 1)
    seconds = offset.pop("lag_seconds")
    assert 6 * 60 <= seconds <= (batches.now_ms() - times[4]) / 1000
    assert offset == {
        "topic": topic,
        "partition": 0,
        "committed": 4,
        "end": 10,
        "lag": 6,
        "member": member["member"],
    }
    assert "till\\x0a" in group_command(cluster, "describe", name).stdout
    assert name in [each["group"] for each in as_json(cluster, "list", "--type", protocol)]
    assert name not in [each["group"] for each in as_json(cluster, "list", "--state", "empty")]
    assert "has members" in refusal(cluster, "delete", name)
    assert "has members" in refusal(
        cluster, "reset-offsets", name, "--all-topics", "--to-earliest", "--execute"
    )

    consumer.close()
    assert as_json(cluster, "delete", name) == {"group": name, "deleted": True}
    assert "no group" in refusal(cluster, "describe", name)


def test_lag_in_seconds_passes_over_the_markers_of_transactions(cluster, leader, topic, name):
    producer = Producer({"bootstrap.servers": cluster.bootstrap, "transactional.id": name})
    producer.init_transactions(60)
    written_ms = batches.now_ms() - 10 * MINUTE_MS
    for _ in range(2):
        producer.begin_transaction()
        producer.produce(topic, b"order" * 2000, timestamp=written_ms)
        producer.commit_transaction(60)
    cluster.wait_for("the last marker", lambda: leader.fetch(topic, 0).high_watermark == 4)

    def lag_at(offset):
        assert Group(cluster, name).commit(topic, {0: offset}) == [0]
        (row,) = as_json(cluster, "describe", name)["offsets"]
        return row["lag"], row["lag_seconds"]

    records, seconds = lag_at(1)
    assert records == 3
    assert 10 * 60 <= seconds <= (batches.now_ms() - written_ms) / 1000
    assert lag_at(3) == (1, 0)


def test_a_reset_is_only_shown_until_it_is_executed(cluster, topic, times, name):
    def reset(*flags):
        (offset,) = as_json(cluster, "reset-offsets", name, *flags)["offsets"]
        return offset["from"], offset["to"]

    moment = datetime.datetime.fromtimestamp(times[7] // 1000, datetime.UTC).isoformat()
    assert reset("--topic", topic, "--to-latest") == (None, 10)
    assert reset("--topic", f"{topic}:0", "--to-datetime", moment, "--execute") == (None, 7)
    assert reset("--all-topics", "--shift-by", -2, "--execute") == (7, 5)
    assert reset("--all-topics", "--to-offset", 99) == (5, 10)
    assert reset("--all-topics", "--to-earliest") == (5, 0)
    assert "no partition '3'" in refusal(
        cluster, "reset-offsets", name, "--topic", f"{topic}:3", "--to-latest"
    )
    assert "not a time" in refusal(
        cluster, "reset-offsets", name, "--all-topics", "--to-datetime", "01/02/2026"
    )
    assert group_command(cluster, "reset-offsets", name, "--all-topics", check=False).returncode == 2
