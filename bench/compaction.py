"""What it costs a broker to compact a log that is already written."""

import functools
import random
from dataclasses import dataclass

from contenders import Brokers, Contender
from events import RECORDS_PER_BATCH, event
from harness import batches, configs, logs, requests
from harness.node import Node
from harness.wire import Code, Connection
from workloads import Figures, per_gigabyte, read_clocks, settle_machine

RECORDS_PER_KEY = 4
AGE_MS = logs.HOUR_MS
# The cleaner has to notice the new policy soon, or the broker's idling would be counted.
SETTINGS = {"log.cleaner.backoff.ms": 100}
TOPIC_SETTINGS = logs.ROLLING | {"segment.bytes": 64 << 20}
REQUESTS_AT_ONCE = 50


@dataclass(frozen=True)
class Changelog:
    written: list[bytes]
    survivors: list[logs.Entry]


@functools.cache
def changelog(records: int) -> Changelog:
    """Made once, so that every round of every contender gets the same batches."""
    draw = random.Random(1)
    keys = [b"customer-%09d" % draw.randrange(records // RECORDS_PER_KEY) for _ in range(records)]
    timestamps = [batches.now_ms() - AGE_MS] * RECORDS_PER_BATCH
    spans = (range(first, first + RECORDS_PER_BATCH) for first in range(0, records, RECORDS_PER_BATCH))
    written = [
        batches.batch([event(n) for n in span], keys=[keys[n] for n in span], timestamps=timestamps)
        for span in spans
    ]
    last_offsets = {key: offset for offset, key in enumerate(keys)}
    return Changelog(written, [logs.Entry(n, keys[n], event(n)) for n in sorted(last_offsets.values())])


def load(leader: Connection, topic: str, written: list[bytes]) -> None:
    for first in range(0, len(written), REQUESTS_AT_ONCE):
        some = written[first : first + REQUESTS_AT_ONCE]
        leader.send(*(requests.produce(topic, 0, batch) for batch in some))
        for _ in some:
            (answer,) = leader.receive().responses[0].partition_responses
            if answer.error_code != Code.NONE:
                raise RuntimeError(f"a batch for {topic} was refused: {answer}")
    logs.Writer(leader, topic, age_ms=0).roll()


def compacted_size(survivors: list[logs.Entry]) -> int:
    """An upper bound, with room for the active segment and for an empty last batch."""
    headers = len({entry.offset // RECORDS_PER_BATCH for entry in survivors}) * len(
        batches.batch([], timestamps=[0])
    )
    return headers + len(survivors) * len(batches.record(0, 0, survivors[0].value, survivors[0].key)) + 500


def has_shrunk_to(node: Node, topic: str, size: int) -> bool:
    """Files that wait to be renamed or removed count, since that is part of the work."""
    try:
        return sum(path.stat().st_size for path in logs.folder(node, topic).glob("*.log*")) <= size
    except FileNotFoundError:
        return False


def cost(contender: Contender, topic: str, records: int) -> Figures:
    assert isinstance(contender, Brokers)
    cluster, log = contender.cluster, changelog(records)
    (node,) = cluster.nodes
    size = compacted_size(log.survivors)
    switch = configs.alter(((configs.Type.TOPIC, topic), configs.changes({"cleanup.policy": "compact"})))
    with contender.topic(topic, 1, TOPIC_SETTINGS) as port, Connection(port) as leader:
        load(leader, topic, log.written)
        settle_machine()
        before = read_clocks(contender)
        (answer,) = leader.call(switch).responses
        if answer.error_code != Code.NONE:
            raise RuntimeError(f"compaction cannot be switched on: {answer}")
        cluster.wait_for(f"{topic} to be compacted", lambda: has_shrunk_to(node, topic, size), interval=0.02)
        after = read_clocks(contender, after_writing_back=True)
        if logs.served(leader, topic) != log.survivors:
            raise RuntimeError(f"{topic} does not hold exactly the last value of each key")
    spent = (end - begin for begin, end in zip(before, after, strict=True))
    return per_gigabyte(sum(map(len, log.written)), *spent)
