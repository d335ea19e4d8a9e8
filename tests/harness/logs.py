"""Partition 0 of a topic as a log: writing it segment by segment, and seeing what is served and stored."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kafka.record import MemoryRecords

from harness import batches, requests
from harness.node import Node
from harness.wire import Code, Connection

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS

# A broker's settings under which retention and compaction come at once, and leaders move only when they must.
PROMPT_UPKEEP = {
    "log.retention.check.interval.ms": 100,
    "log.cleaner.backoff.ms": 100,
    "log.initial.task.delay.ms": 100,
    "log.segment.delete.delay.ms": 100,
    "auto.leader.rebalance.enable": "false",
}
# A topic's settings under which `Writer.roll` works.
ROLLING = {"segment.ms": 10_000}
COMPACTED = ROLLING | {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0}
FILLER_KEY = b"filler"

Pair = tuple[bytes, bytes | None]


class Entry(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None


def entries(records: bytes) -> list[Entry]:
    """Without the fillers that `Writer.roll` writes."""
    return [
        Entry(each.offset, each.key, each.value)
        for batch in MemoryRecords(bytes(records))
        for each in batch
        if each.key != FILLER_KEY
    ]


def folder(node: Node, topic: str) -> Path:
    return node.data / f"{topic}-0"


def segments(node: Node, topic: str) -> list[Path]:
    return sorted(folder(node, topic).glob("*.log"))


def base_offsets(node: Node, topic: str) -> list[int]:
    return [int(path.stem) for path in segments(node, topic)]


def stored_bytes(node: Node, topic: str) -> bytes:
    while True:
        try:
            return b"".join(path.read_bytes() for path in segments(node, topic))
        except FileNotFoundError:
            continue


def stored(node: Node, topic: str) -> list[Entry]:
    return entries(stored_bytes(node, topic))


def start_offset(leader: Connection, topic: str) -> int:
    answer = leader.list_offsets(topic, requests.EARLIEST)
    assert answer.error_code == Code.NONE, answer
    return int(answer.offset)


def served(leader: Connection, topic: str) -> list[Entry]:
    """From the log's start to its high watermark."""
    start = offset = start_offset(leader, topic)
    found: list[Entry] = []
    while True:
        answer = leader.fetch(topic, offset)
        assert answer.error_code == Code.NONE, answer
        if offset >= answer.high_watermark:
            return [entry for entry in found if entry.offset >= start]
        found += entries(answer.records)
        offset = max((batch.next_offset for batch in MemoryRecords(bytes(answer.records))), default=offset)


def batch_positions(segment: Path) -> list[int]:
    sizes = [size for size, _ in batches.shapes(segment.read_bytes())]
    return [sum(sizes[:index]) for index in range(len(sizes))]


def flip_byte(path: Path, position: int) -> None:
    with path.open("r+b") as file:
        file.seek(position)
        (byte,) = file.read(1)
        file.seek(position)
        file.write(bytes([byte ^ 0x10]))


class Writer:
    """Stamps records from a clock of its own, which starts in the past: their age needs no waiting."""

    def __init__(self, leader: Connection, topic: str, age_ms: int = 6 * HOUR_MS) -> None:
        self.leader, self.topic = leader, topic
        self.clock_ms = batches.now_ms() - age_ms

    def write(self, *pairs: Pair, **options: Any) -> list[Entry]:
        """One batch of keys and values, with acks=all."""
        keys, values = zip(*pairs, strict=True)
        batch = batches.batch(values, keys=keys, timestamps=[self.clock_ms] * len(pairs), **options)
        answer = self.leader.produce(self.topic, batch)
        assert answer.error_code == Code.NONE, answer
        return [Entry(answer.base_offset + index, *pair) for index, pair in enumerate(pairs)]

    def roll(self) -> int:
        """Starts a new segment, and returns its base offset."""
        self.clock_ms += ROLLING["segment.ms"] + 1
        return self.write((FILLER_KEY, b""))[0].offset


def latest(written: Sequence[Entry]) -> list[Entry]:
    """What a compaction leaves: each key's last entry."""
    return sorted({entry.key: entry for entry in written}.values())
