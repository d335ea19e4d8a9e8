"""Values that look and compress like JSON events, for the rows that write their own batches."""

import functools
import json
import random

RECORD_BYTES = 1000
RECORDS_PER_BATCH = 16
TEXT_BYTES = 1 << 20


@functools.cache
def text() -> bytes:
    draw = random.Random(1)
    orders = (
        {
            "order": f"{draw.getrandbits(64):016x}",
            "customer": draw.randrange(10_000_000),
            "state": draw.choice(["created", "paid", "packed", "shipped", "delivered", "returned"]),
            "cents": draw.randrange(100_000),
            "currency": "EUR",
            "gift": False,
        }
        for _ in range(TEXT_BYTES // 100)
    )
    return json.dumps(list(orders)).encode()


def event(number: int) -> bytes:
    start = number * 7919 % TEXT_BYTES
    return (b'{"id":%d,"events":' % number + text()[start : start + RECORD_BYTES])[:RECORD_BYTES]
