"""Bad frames cost their own connection, and bad batches are refused whole."""

import gzip
import struct
from contextlib import ExitStack

import psutil
import pytest
from kafka.protocol.admin import DescribeGroupsRequest
from kafka.protocol.metadata import ApiVersionsResponse

from harness import requests
from harness.batches import CODECS, CONTROL_ATTRIBUTE, batch
from harness.cluster import combined
from harness.wire import Code, Connection, framed

PRODUCE, METADATA, API_VERSIONS = 0, 3, 18
DEFAULT_FRAME_LIMIT = 100 << 20


def header(key, version):
    return struct.pack(">hhih", key, version, 1, -1)


BAD_FRAMES = {
    "over the limit": struct.pack(">i", DEFAULT_FRAME_LIMIT + 1),
    "negative length": struct.pack(">i", -5),
    "http": b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "empty": framed(b""),
    "half a header": framed(b"\0\3\0"),
    "unknown api": framed(header(9999, 0)),
    "unknown version": framed(header(METADATA, 999) + b"\0"),
    "missing body": framed(header(METADATA, 4)),
    "array longer than the frame": framed(header(METADATA, 4) + struct.pack(">i", 2**31 - 1)),
    "string longer than the frame": framed(header(METADATA, 4) + struct.pack(">ih", 1, 30_000) + b"abc"),
    "endless varint": framed(header(METADATA, 12) + b"\0" + b"\xff" * 20),
}
each_bad_frame = pytest.mark.parametrize("frame", BAD_FRAMES.values(), ids=BAD_FRAMES)


def flip_last_byte(data):
    return data[:-1] + bytes([data[-1] ^ 1])


THREE = [b"one", b"two", b"three"]
BAD_BATCHES = {
    "wrong crc": (flip_last_byte(batch(THREE)), Code.CORRUPT_MESSAGE),
    "cut short": (batch(THREE)[:-4], Code.INVALID_RECORD),
    "no bytes": (b"", Code.INVALID_RECORD),
    "two batches": (batch(THREE) * 2, Code.INVALID_RECORD),
    "old format": (batch(THREE, magic=1), Code.INVALID_RECORD),
    "base offset": (batch(THREE, base_offset=5), Code.INVALID_RECORD),
    "count too high": (batch(THREE, count=4), Code.INVALID_RECORD),
    "count too low": (batch(THREE, count=2), Code.INVALID_RECORD),
    "count of zero": (batch(THREE, count=0), Code.INVALID_RECORD),
    "last record cut": (batch(THREE, transform=lambda records: records[:-2]), Code.INVALID_RECORD),
    "control batch": (batch(THREE, attributes=CONTROL_ATTRIBUTE), Code.INVALID_RECORD),
    "producer without a sequence": (batch(THREE, producer=(7, 0, -1)), Code.INVALID_RECORD),
    "compressed count too low": (
        batch(THREE, count=2, attributes=CODECS["gzip"], transform=gzip.compress),
        Code.INVALID_RECORD,
    ),
    "too large": (batch([b"x" * (2 << 20)]), Code.MESSAGE_TOO_LARGE),
}


@each_bad_frame
def test_a_bad_frame_closes_its_connection_and_no_other(cluster, frame):
    node = cluster.brokers[0]
    with Connection(node.port) as bystander, Connection(node.port) as offender:
        assert bystander.call(requests.metadata([])).brokers
        offender.socket.sendall(frame)
        assert offender.is_closed_by_peer()
        assert bystander.call(requests.metadata([])).brokers


@pytest.mark.skidway_only
@each_bad_frame
def test_a_bad_frame_leaves_one_line_in_the_log(cluster, frame):
    node = cluster.brokers[0]
    known = len(node.log())
    with Connection(node.port) as offender:
        address = "{}:{}".format(*offender.socket.getsockname())
        offender.socket.sendall(frame)
        assert offender.is_closed_by_peer()
    cluster.wait_for("a line that names the client", lambda: address in node.log()[known:], timeout=10)
    assert cluster.ask(requests.metadata([]), node).brokers
    assert len([line for line in node.log()[known:].splitlines() if address in line]) == 1


@pytest.mark.skidway_only
def test_a_length_that_is_only_announced_takes_no_memory(start_cluster, kind):
    cluster = start_cluster(combined(kind, 1))
    (node,) = cluster.nodes
    before = psutil.Process(node.pid).memory_info()
    with ExitStack() as opened:
        connections = [opened.enter_context(Connection(node.port)) for _ in range(100)]
        for connection in connections:
            # The answer to the request in front shows that the node has read the announcement.
            announcement = struct.pack(">i", DEFAULT_FRAME_LIMIT) + header(PRODUCE, 9)
            connection.socket.sendall(connection.frame(requests.metadata([])) + announcement)
        assert all(connection.receive().brokers for connection in connections)
        assert cluster.ask(requests.metadata([])).brokers
        after = psutil.Process(node.pid).memory_info()
    announced = len(connections) * DEFAULT_FRAME_LIMIT
    assert after.rss - before.rss < announced / 200
    assert after.vms - before.vms < announced / 5


def test_api_versions_of_an_unknown_version_is_answered_with_the_known_range(cluster):
    with Connection(cluster.brokers[0].port) as connection:
        connection.socket.sendall(framed(header(API_VERSIONS, 999) + b"\0fields from the future"))
        answer = ApiVersionsResponse.decode(connection.receive_frame()[4:], version=0)
        assert answer.error_code == Code.UNSUPPORTED_VERSION
        (own,) = [api for api in answer.api_keys if api.api_key == API_VERSIONS]
        assert own.min_version == 0 and 4 <= own.max_version < 999
        assert connection.call(requests.metadata([])).brokers


@pytest.mark.parametrize(("records", "code"), BAD_BATCHES.values(), ids=BAD_BATCHES)
def test_a_bad_batch_gets_kafkas_code_and_is_not_stored(topic, leader, records, code):
    assert leader.produce(topic, records).error_code == code
    assert leader.append(topic, b"good") == 0
    assert leader.read_values(topic) == [b"good"]


@pytest.mark.parametrize("codec", CODECS)
def test_a_batch_that_does_not_decompress_is_not_stored(topic, leader, codec):
    answer = leader.produce(topic, batch(THREE, attributes=CODECS[codec]))
    # Kafka's code depends on which exception the codec's library happens to throw.
    assert answer.error_code in (Code.CORRUPT_MESSAGE, Code.INVALID_RECORD, Code.UNKNOWN_SERVER_ERROR)
    assert leader.append(topic, b"good") == 0


@pytest.mark.skidway_only
def test_what_a_request_repeats_is_answered_once(cluster, topic):
    assert len(cluster.ask(requests.metadata([topic] * 1000)).topics) == 1
    assert len(cluster.ask(DescribeGroupsRequest(version=5, groups=["group"] * 1000)).groups) == 1


@pytest.mark.skidway_only
def test_a_name_too_long_for_a_topic_is_refused_before_its_partitions_are_looked_at(start_cluster, kind):
    cluster = start_cluster(combined(kind, 1))
    (node,) = cluster.nodes
    name, count = "n" * 32_000, 10_000
    produce = requests.produce(name, 0, b"")
    produce.topic_data[0].partition_data *= count
    offsets = requests.list_offsets(name, 0, requests.LATEST)
    offsets.topics[0].partitions = [
        requests.list_offsets(name, index, requests.LATEST).topics[0].partitions[0] for index in range(count)
    ]
    fetch = requests.fetch(name, 0, 0)
    fetch.topics[0].partitions *= count
    with Connection(node.port) as connection:
        answers = connection.call(produce).responses[0].partition_responses
        answers += connection.call(offsets).topics[0].partitions
        assert [answer.error_code for answer in answers] == [Code.UNKNOWN_TOPIC_OR_PARTITION] * 2 * count
        connection.send(fetch)
        assert connection.is_closed_by_peer()
