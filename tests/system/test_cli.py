"""skidway's own tools. With --broker=kafka, they are shown to work against Kafka too."""

import json
import os
import re
import subprocess
import threading

import pytest
from confluent_kafka import Producer
from kafka.partitioner.default import murmur2

from harness import batches
from harness.cluster import combined
from harness.programs import run, skidway_binary, tethered


def tool(cluster, *arguments):
    return [skidway_binary(), *arguments, "--bootstrap-server", cluster.bootstrap]


def output(cluster, *arguments, stdin=""):
    return run(tool(cluster, *arguments), stdin).stdout


def failure(cluster, *arguments, stdin=""):
    done = run(tool(cluster, *arguments), stdin, check=False)
    assert done.returncode == 1, done.stderr
    return done.stderr


def everything(cluster, topic, *flags):
    return output(cluster, "consume", "--topic", topic, "--from-beginning", "--timeout-ms", 300, *flags)


def test_version():
    assert re.fullmatch(r"skidway \d+\.\d+\.\d+\n", run([skidway_binary(), "--version"]).stdout)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("", "serve"),
        ("frobnicate", "frobnicate"),
        ("topic create", "topic"),
        ("topic create t --partitions 0", "--partitions"),
        ("topic list --bootstrap-server nonsense", "--bootstrap-server"),
        ("consume t --offset 3", "--partition"),
        ("produce t --compression-codec rar", "zstd"),
        ("dev --nodes 0", "--nodes"),
    ],
)
def test_a_wrong_command_line_ends_with_2_and_names_the_flag(line, named):
    done = run([skidway_binary(), *line.split()], check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert named in done.stderr


def test_without_a_broker_a_tool_ends_with_3_and_says_what_to_do(free_ports):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    done = run([skidway_binary(), "topic", "list", "--bootstrap-server", address, "--json"], check=False)
    assert done.returncode == 3
    message = json.loads(done.stderr)["error"]
    assert address in message and "skidway dev" in message


def test_a_dead_bootstrap_server_is_passed_over(cluster, topic, free_ports):
    servers = f"127.0.0.1:{free_ports(1)[0]},{cluster.bootstrap}"
    assert topic in run([skidway_binary(), "topic", "list", "--bootstrap-server", servers]).stdout.split()


def test_a_topic_is_created_listed_described_and_deleted(cluster, name):
    flags = ["--partitions", 4, "--replication-factor", 2, "--config", "retention.ms=86400000"]
    created = json.loads(output(cluster, "topic", "create", "--topic", name, *flags, "--json"))
    assert (created["created"], created["partitions"], created["replication_factor"]) == (True, 4, 2)
    cluster.wait_until_served(name)
    assert "TOPIC_ALREADY_EXISTS" in failure(cluster, "topic", "create", name)
    assert "exists already" in output(cluster, "topic", "create", name, "--if-not-exists")
    assert name in json.loads(output(cluster, "topic", "list", "--json"))

    (described,) = json.loads(output(cluster, "topic", "describe", name, "--json"))
    assert (described["id"], described["configs"]) == (created["id"], {"retention.ms": "86400000"})
    actual = [(each.leader_id, each.replica_nodes, each.isr_nodes) for each in cluster.partitions(name)]
    assert [(each["leader"], each["replicas"], each["isr"]) for each in described["partitions"]] == actual
    table = output(cluster, "topic", "describe").split(f"Topic {name} ")[1].splitlines()
    leader, replicas, isr = actual[0]
    assert table[3].split() == ["0", str(leader), ",".join(map(str, replicas)), ",".join(map(str, isr))]

    assert "Deleted" in output(cluster, "topic", "delete", name)
    assert "does not exist" in failure(cluster, "topic", "delete", name)
    assert json.loads(output(cluster, "topic", "delete", name, "--if-exists", "--json"))["deleted"] is False


def test_a_refusal_carries_the_brokers_reason(cluster, name):
    assert "INVALID_REPLICATION_FACTOR: " in failure(
        cluster, "topic", "create", name, "--replication-factor", 9
    )


@pytest.mark.parametrize("codec", ["none", *batches.CODECS])
def test_lines_come_back_as_they_were_sent(cluster, topic, leader, codec):
    lines = "plain\n\n  spaces \nżółć ☃\n" + "".join(f"line {n}\n" for n in range(50_000))
    flags = ["--topic", topic, "--compression-codec", codec, "--json"]
    sent = json.loads(output(cluster, "produce", *flags, stdin=lines + "windows\r\nno end"))
    assert sent["records"] == 50_006
    assert everything(cluster, topic).splitlines() == [*lines.splitlines(), "windows", "no end"]
    stored = leader.fetch(topic, 0).records
    assert batches.codecs(stored) == {batches.CODECS.get(codec, 0)}
    assert len(batches.shapes(stored)) < 50, "records travel in batches"


def test_keys_go_where_the_java_client_puts_them(cluster, name):
    cluster.create_topic(name, partitions=7)
    keys = ["", "ключ", *("k" * n + str(n) for n in range(40))]
    output(cluster, "produce", name, "--key-separator", "::", stdin="".join(f"{key}::a::b\n" for key in keys))
    records = map(json.loads, everything(cluster, name, "--json").splitlines())
    assert {record["key"]: (record["partition"], record["value"]) for record in records} == {
        key: ((murmur2(key.encode()) & 0x7FFFFFFF) % 7, "a::b") for key in keys
    }


def test_a_line_without_its_key_stops_the_input_after_the_good_ones(cluster, topic):
    message = failure(cluster, "produce", topic, "--key-separator", "=", stdin="a=1\nb\nc=3\n")
    assert "line 2" in message and "acknowledged: 1" in message
    assert everything(cluster, topic, "--key-separator", "=") == "a=1\n"


def test_batches_shrink_to_fit_the_topic_and_a_record_that_cannot_is_named(cluster, name):
    cluster.create_topic(name, configs={"max.message.bytes": 2000})
    lines = "".join(f"{n:0100}\n" for n in range(100))
    assert "max.message.bytes" in failure(cluster, "produce", name, stdin=lines + "x" * 3000)
    assert everything(cluster, name) == lines


def test_one_partition_is_read_from_an_offset(cluster, name):
    cluster.create_topic(name, partitions=2)
    for partition, lines in enumerate(["x\n", "a\nb\nc\nd\n"]):
        output(cluster, "produce", name, "--partition", partition, stdin=lines)
    assert output(cluster, "consume", name, "--partition", 1, "--offset", 1, "--max-messages", 2) == "b\nc\n"
    assert output(cluster, "consume", name, "--timeout-ms", 200) == "", "by default, only what is new"
    assert "no offset 9" in failure(cluster, "consume", name, "--partition", 1, "--offset", 9)
    assert "no partition 2" in failure(cluster, "consume", name, "--partition", 2)


def test_produce_creates_a_missing_topic_and_consume_does_not(cluster, name):
    assert "does not exist" in failure(cluster, "consume", name)
    output(cluster, "produce", name, stdin="hello\n")
    assert output(cluster, "consume", name, "--from-beginning", "--max-messages", 1) == "hello\n"


def test_json_shows_headers_nulls_and_bytes_that_are_not_text(cluster, topic):
    producer = Producer({"bootstrap.servers": cluster.bootstrap})
    now = batches.now_ms()
    producer.produce(topic, None, b'"\xff\n', headers=[("trace", b"7"), ("empty", None)], timestamp=now)
    assert producer.flush(60) == 0
    assert json.loads(everything(cluster, topic, "--json")) == {
        "topic": topic,
        "partition": 0,
        "offset": 0,
        "timestamp": now,
        "key": '"\ufffd\n',
        "value": None,
        "headers": [{"key": "trace", "value": "7"}, {"key": "empty", "value": None}],
    }


def test_produce_and_consume_go_on_through_the_death_of_the_leader(start_cluster, kind, tmp_path):
    cluster = start_cluster(combined(kind, 3))
    topic = cluster.create_topic("stream", configs={"min.insync.replicas": 2})
    received, sent, enough = tmp_path / "received", [], threading.Event()

    def feed(pipe):
        with pipe:
            while not enough.wait(0.001):
                sent.append(b"%d\n" % len(sent))
                pipe.write(sent[-1])

    def wait_for_lines(count):
        cluster.wait_for(f"{count} lines", lambda: received.read_bytes().count(b"\n") >= count)

    with received.open("wb") as file:
        consumer = subprocess.Popen(
            tethered(tool(cluster, "consume", topic, "--from-beginning")), stdout=file
        )
    producer = subprocess.Popen(tethered(tool(cluster, "produce", topic)), stdin=subprocess.PIPE, bufsize=0)
    feeder = threading.Thread(target=feed, args=[producer.stdin])
    feeder.start()
    try:
        wait_for_lines(200)
        cluster.leader(topic).kill()
        wait_for_lines(len(sent) + 200)
        enough.set()
        assert producer.wait(60) == 0
        wait_for_lines(len(sent))
        assert received.read_bytes() == b"".join(sent)
    finally:
        enough.set()
        for process in (producer, consumer):
            process.kill()
            process.wait()
        feeder.join()


@pytest.mark.parametrize(
    ("typed", "flags", "deleted"),
    [("n\n", [], False), ("\n", [], False), ("Y\n", [], True), ("", ["--yes"], True)],
)
def test_on_a_terminal_deleting_asks_first(cluster, topic, typed, flags, deleted):
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:
        keys.write(typed.encode())
        command = tethered(tool(cluster, "topic", "delete", topic, *flags))
        done = subprocess.run(command, stdin=stdin, capture_output=True, text=True)
    assert (f"Really delete topic '{topic}'" in done.stderr) == (not flags)
    assert done.returncode == (0 if deleted else 1)
    cluster.wait_for("the outcome", lambda: bool(cluster.partitions(topic)) != deleted)
