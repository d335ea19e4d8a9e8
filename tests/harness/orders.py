"""The parts of an order pipeline: a producer at a steady rate, and group members that can be killed.

Run as a module, this is one member: `python -m harness.orders BOOTSTRAP GROUP RECEIPTS`.
"""

import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, Producer, TopicPartition

from harness.programs import tethered

TOPIC = "orders"
PARTITIONS = 12
RATE = 3000
SIZE = 1000
CUSTOMERS = 997

# The partition and offset of each order.
Places = dict[int, tuple[int | None, int | None]]


def order(number: int) -> tuple[bytes, bytes]:
    """Its key and value."""
    return b"customer-%d" % (number % CUSTOMERS), (b"%09d," % number) * (SIZE // 10)


def number_of(message: Message) -> int:
    value = message.value() or b""
    number = int(value[:9])
    assert (message.key(), value) == order(number), f"order {number} has changed"
    return number


class OrderProducer:
    """Sends numbered orders from a thread of its own, idempotently, from entry until `finish`."""

    def __init__(
        self,
        bootstrap: str,
        topic: str = TOPIC,
        rate: int = RATE,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        self.sent = 0
        # For each partition, the longest time in seconds between two acknowledgements.
        self.longest_gaps: dict[int | None, float] = {}
        self._last_acknowledged: dict[int | None, float] = {}
        self._topic, self._rate = topic, rate
        self.acknowledged: Places = {}
        self.failures: list[KafkaError] = []
        self._producer = Producer(
            {
                "bootstrap.servers": bootstrap,
                "enable.idempotence": True,
                "queue.buffering.max.messages": 1_000_000,
                "reconnect.backoff.max.ms": 1000,
                **(settings or {}),
            }
        )
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._send)

    def __enter__(self) -> "OrderProducer":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._producer.purge()

    def finish(self) -> None:
        self._stop()
        assert self._producer.flush(90) == 0, "orders are still waiting for an answer"

    def _stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _send(self) -> None:
        start = time.monotonic()
        while not self._stopping.wait(0.005):
            while self.sent < (time.monotonic() - start) * self._rate:
                key, value = order(self.sent)
                self._producer.produce(self._topic, value, key, on_delivery=self._delivered)
                self.sent += 1
            self._producer.poll(0)

    def _delivered(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self.failures.append(error)
        else:
            partition, now = message.partition(), time.monotonic()
            self.acknowledged[number_of(message)] = (partition, message.offset())
            gap = now - self._last_acknowledged.get(partition, now)
            self.longest_gaps[partition] = max(gap, self.longest_gaps.get(partition, 0))
            self._last_acknowledged[partition] = now

    def is_acknowledged_up_to(self, count: int) -> bool:
        """Judges by the last order of every customer."""
        assert not self.failures, self.failures[:3]
        return all(number in self.acknowledged for number in range(max(count - CUSTOMERS, 0), count))


class Member:
    """A consumer in a process of its own, which notes each order in a file before it commits the offset."""

    def __init__(self, bootstrap: str, group: str, receipts: Path) -> None:
        self._command = tethered([sys.executable, "-m", "harness.orders", bootstrap, group, receipts])
        self._receipts = receipts
        receipts.touch()

    def __enter__(self) -> "Member":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        self._process = subprocess.Popen(self._command, cwd=Path(__file__).parents[1])

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def progress(self) -> int:
        """Grows with every order read."""
        assert self._process.poll() is None, f"the consumer behind {self._receipts.name} has ended"
        return self._receipts.stat().st_size

    def received(self) -> set[int]:
        whole_lines = self._receipts.read_bytes().split(b"\n")[:-1]
        return set(map(int, whole_lines))


def read_log(bootstrap: str, topic: str) -> Iterator[Message]:
    """Every record of the topic, in offset order within each partition."""
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": "audit",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "check.crcs": True,
            "fetch.queue.backoff.ms": 10,
        }
    )
    try:
        consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in range(PARTITIONS)])
        ended: set[int | None] = set()
        while len(ended) < PARTITIONS:
            message = consumer.poll(60)
            assert message is not None, f"only partitions {ended} were read to their end"
            if error := message.error():
                assert error.code() == KafkaError._PARTITION_EOF, error
                ended.add(message.partition())
            else:
                yield message
    finally:
        consumer.close()


def audit(bootstrap: str, acknowledged: Places, topic: str = TOPIC) -> Places:
    """Checks that no order is lost, moved, repeated or out of turn, and returns where each one is."""
    places: Places = {}
    by_key = defaultdict(list)
    for message in read_log(bootstrap, topic):
        number = number_of(message)
        assert number not in places, f"order {number} is in the log twice"
        places[number] = (message.partition(), message.offset())
        by_key[message.key()].append(number)
    # librdkafka gives no offset where it has learned of a batch's success from the answer to a later one.
    misplaced = [
        f"order {number} was acknowledged at {place}, and is at {places.get(number)}"
        for number, place in acknowledged.items()
        if number not in places or place not in (places[number], (places[number][0], None))
    ]
    assert not misplaced, f"{len(misplaced)} in all: {misplaced[:10]}"
    shuffled = [key for key, numbers in by_key.items() if numbers != sorted(numbers)]
    assert not shuffled, f"the orders of {shuffled[:10]} are out of turn"
    return places


def consume(bootstrap: str, group: str, receipts: str) -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": group,
            "auto.offset.reset": "earliest",
            "enable.auto.offset.store": False,
            "auto.commit.interval.ms": 1000,
            "session.timeout.ms": 6000,
            "heartbeat.interval.ms": 1000,
            "reconnect.backoff.max.ms": 1000,
            "log_level": 2,
        }
    )
    consumer.subscribe([TOPIC])
    with open(receipts, "ab", buffering=0) as file:
        while True:
            message = consumer.poll(1)
            if message is None:
                continue
            if message.error():
                print(f"{group}: {message.error()}", file=sys.stderr)
                continue
            file.write(b"%d\n" % number_of(message))
            consumer.store_offsets(message)


if __name__ == "__main__":
    consume(*sys.argv[1:])
