"""`skidway group`. With --broker=kafka, it is shown to work against Kafka too."""

import datetime
import json

import pytest
from confluent_kafka import Consumer

from harness import batches
from harness.programs import kafka_tool, run, skidway_binary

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


def test_kafkas_tool_resets_describes_lists_and_deletes(cluster, topic, times, name):
    def tool(*flags):
        return kafka_tool(
            "consumer.group.ConsumerGroupCommand", "--bootstrap-server", cluster.bootstrap, *flags
        )

    tool("--reset-offsets", "--group", name, "--topic", topic, "--to-offset", 3, "--execute")
    assert [name, topic, "0", "3", "10", "7"] in [
        line.split()[:6] for line in tool("--describe", "--group", name).splitlines()
    ]
    assert "Empty" in tool("--describe", "--state", "--group", name)
    assert name in tool("--list", "--state", "empty").split()
    assert "Successful" in tool("--delete-offsets", "--group", name, "--topic", topic)
    assert "successful" in tool("--delete", "--group", name)
