"""Record batches built byte by byte, so that a test can get any one field wrong."""

import struct
import time
from collections.abc import Callable, Sequence
from typing import Any

from crc32c import crc32c
from kafka import codec
from kafka.record import MemoryRecords

CODECS = {"gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}
CONTROL_ATTRIBUTE = 0x20


def now_ms() -> int:
    return int(time.time() * 1000)


def varint(number: int) -> bytes:
    rest = (number << 1) ^ (number >> 63)
    encoded = bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def sized(data: bytes | None) -> bytes:
    return varint(-1) if data is None else varint(len(data)) + data


def record(offset_delta: int, timestamp_delta: int, value: bytes | None, key: bytes | None = None) -> bytes:
    attributes, no_headers = b"\0", varint(0)
    body = (
        attributes + varint(timestamp_delta) + varint(offset_delta) + sized(key) + sized(value) + no_headers
    )
    return varint(len(body)) + body


def batch(
    values: Sequence[bytes | None],
    *,
    keys: Sequence[bytes] | None = None,
    timestamps: Sequence[int] | None = None,
    producer: tuple[int, int, int] = (-1, -1, -1),
    attributes: int = 0,
    count: int | None = None,
    base_offset: int = 0,
    magic: int = 2,
    transform: Callable[[bytes], bytes] = bytes,
) -> bytes:
    """`producer` is id, epoch and sequence. `transform` compresses or damages the records before the CRC."""
    times = timestamps or [now_ms()] * len(values)
    count = len(values) if count is None else count
    records = b"".join(
        record(i, times[i] - times[0], value, keys[i] if keys else None) for i, value in enumerate(values)
    )
    checked = struct.pack(">hiqqqhii", attributes, count - 1, times[0], max(times), *producer, count)
    checked += transform(records)
    after_length = struct.pack(">ibI", -1, magic, crc32c(checked)) + checked
    return struct.pack(">qi", base_offset, len(after_length)) + after_length


def compressed(name: str) -> dict[str, Any]:
    """The options of `batch` for one of `CODECS`."""
    return {"attributes": CODECS[name], "transform": getattr(codec, f"{name}_encode")}


def values(records: bytes) -> list[bytes]:
    return [each.value for batch in MemoryRecords(bytes(records)) for each in batch]


def codecs(records: bytes) -> set[int]:
    return {batch.compression_type for batch in MemoryRecords(bytes(records))}


def shapes(records: bytes) -> list[tuple[int, int]]:
    """Each whole batch's size in bytes and its count of records."""
    return [(batch.size_in_bytes, batch.records_count) for batch in MemoryRecords(bytes(records))]
