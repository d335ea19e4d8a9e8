"""A bare connection to a broker: no retries and no routing, so that a test sees each answer as it is."""

import enum
import socket
from collections import deque
from typing import Any

from harness import batches, requests
from harness.ports import HOST


class Code(enum.IntEnum):
    """The error codes of Kafka's protocol that tests expect."""

    UNKNOWN_SERVER_ERROR = -1
    NONE = 0
    OFFSET_OUT_OF_RANGE = 1
    CORRUPT_MESSAGE = 2
    UNKNOWN_TOPIC_OR_PARTITION = 3
    NOT_LEADER_OR_FOLLOWER = 6
    REQUEST_TIMED_OUT = 7
    MESSAGE_TOO_LARGE = 10
    INVALID_TOPIC_EXCEPTION = 17
    NOT_ENOUGH_REPLICAS = 19
    INVALID_REQUIRED_ACKS = 21
    INVALID_TIMESTAMP = 32
    UNSUPPORTED_VERSION = 35
    TOPIC_ALREADY_EXISTS = 36
    INVALID_PARTITIONS = 37
    INVALID_REPLICATION_FACTOR = 38
    INVALID_CONFIG = 40
    NOT_CONTROLLER = 41
    INVALID_REQUEST = 42
    POLICY_VIOLATION = 44
    OUT_OF_ORDER_SEQUENCE_NUMBER = 45
    INVALID_PRODUCER_EPOCH = 47
    KAFKA_STORAGE_ERROR = 56
    LOG_DIR_NOT_FOUND = 57
    FENCED_LEADER_EPOCH = 74
    UNKNOWN_LEADER_EPOCH = 75
    INVALID_RECORD = 87
    BROKER_ID_NOT_REGISTERED = 102

    UNSUPPORTED_SASL_MECHANISM = 33
    ILLEGAL_SASL_STATE = 34
    SASL_AUTHENTICATION_FAILED = 58
    RESOURCE_NOT_FOUND = 91
    DUPLICATE_RESOURCE = 92
    UNACCEPTABLE_CREDENTIAL = 93

    OFFSET_METADATA_TOO_LARGE = 12
    COORDINATOR_LOAD_IN_PROGRESS = 14
    COORDINATOR_NOT_AVAILABLE = 15
    NOT_COORDINATOR = 16
    ILLEGAL_GENERATION = 22
    INCONSISTENT_GROUP_PROTOCOL = 23
    INVALID_GROUP_ID = 24
    UNKNOWN_MEMBER_ID = 25
    REBALANCE_IN_PROGRESS = 27
    NON_EMPTY_GROUP = 68
    GROUP_ID_NOT_FOUND = 69
    GROUP_MAX_SIZE_REACHED = 81
    FENCED_INSTANCE_ID = 82
    GROUP_SUBSCRIBED_TO_TOPIC = 86
    FENCED_MEMBER_EPOCH = 110
    UNRELEASED_INSTANCE_ID = 111
    UNSUPPORTED_ASSIGNOR = 112
    STALE_MEMBER_EPOCH = 113
    INVALID_REGULAR_EXPRESSION = 128

    INVALID_TXN_STATE = 48
    INVALID_PRODUCER_ID_MAPPING = 49
    INVALID_TRANSACTION_TIMEOUT = 50
    CONCURRENT_TRANSACTIONS = 51
    TRANSACTION_COORDINATOR_FENCED = 52
    TRANSACTIONAL_ID_AUTHORIZATION_FAILED = 53
    OPERATION_NOT_ATTEMPTED = 55
    UNSTABLE_OFFSET_COMMIT = 88
    PRODUCER_FENCED = 90
    TRANSACTIONAL_ID_NOT_FOUND = 105
    TRANSACTION_ABORTABLE = 120


def framed(body: bytes) -> bytes:
    return len(body).to_bytes(4) + body


class Connection:
    def __init__(self, port: int, timeout: float = 45, host: str = HOST) -> None:
        self.socket = socket.create_connection((host, port), timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._correlation_id = 0
        self._awaited: deque[Any] = deque()

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def frame(self, request: Any) -> bytes:
        """The request's bytes, for the caller to send. Its response is awaited from now on."""
        self._correlation_id += 1
        request.with_header(self._correlation_id, "harness")
        if request.expect_response():
            own = getattr(request, "response_classes", None)
            reader = (
                own[request.header.request_api_version]
                if own is not None
                else request.header.get_response_class()
            )
            self._awaited.append((request.header, reader))
        return bytes(request.encode(header=True, framed=True))

    def send(self, *pipelined: Any) -> None:
        self.socket.sendall(b"".join(map(self.frame, pipelined)))

    def receive_frame(self) -> bytes:
        return self._read(int.from_bytes(self._read(4)))

    def receive(self) -> Any:
        header, reader = self._awaited.popleft()
        frame = self.receive_frame()
        assert int.from_bytes(frame[:4]) == header.correlation_id, "responses came out of order"
        return reader.decode(frame, header=True)

    def call(self, request: Any) -> Any:
        self.send(request)
        return self.receive()

    def is_closed_by_peer(self) -> bool:
        """Waits for the next byte or for the end of the connection."""
        try:
            return self.socket.recv(1) == b""
        except ConnectionResetError:
            return True

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            part = self.socket.recv(min(size - len(data), 1 << 20))
            if not part:
                raise ConnectionError("the node closed the connection")
            data += part
        return bytes(data)

    # Each of these concerns partition 0 and returns that partition's part of the response.

    def produce(self, topic: str, records: bytes, **options: int) -> Any:
        return self.call(requests.produce(topic, 0, records, **options)).responses[0].partition_responses[0]

    def fetch(self, topic: str, offset: int, **options: int) -> Any:
        return self.call(requests.fetch(topic, 0, offset, **options)).responses[0].partitions[0]

    def list_offsets(self, topic: str, timestamp: int) -> Any:
        return self.call(requests.list_offsets(topic, 0, timestamp)).topics[0].partitions[0]

    def delete_records(self, topic: str, before: int) -> Any:
        return self.call(requests.delete_records(topic, 0, before)).topics[0].partitions[0]

    def append(self, topic: str, *values: bytes) -> int:
        """Writes one batch with acks=all, which must succeed, and returns its offset."""
        answer = self.produce(topic, batches.batch(values))
        assert answer.error_code == Code.NONE, answer
        return int(answer.base_offset)

    def read_values(self, topic: str) -> list[bytes]:
        """All that is below the high watermark."""
        values: list[bytes] = []
        while True:
            answer = self.fetch(topic, len(values))
            assert answer.error_code == Code.NONE, answer
            values += batches.values(answer.records)
            if len(values) >= answer.high_watermark:
                return values
