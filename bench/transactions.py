"""Small transactions: what each costs the brokers, and how long it takes to commit at a fixed rate."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from confluent_kafka import Consumer, Producer, TopicPartition

from contenders import PARTITIONS, Brokers, Contender
from harness import orders
from harness.groups import Group
from workloads import Figure, Figures, read_clocks

PRODUCERS = 16
# Each goes to another partition.
RECORDS_PER_TRANSACTION = 4
# Low, so that the latency is not that of a queue before a saturated Kafka.
PACED_PER_SECOND = 80
# Enough for a record in every partition, so that all connections are there before the clocks start.
TURNS_AHEAD = PARTITIONS // RECORDS_PER_TRANSACTION


class Transactor:
    """Each of its transactions writes a few orders and commits an offset, as a stream processor's does."""

    def __init__(self, bootstrap: str, topic: str, index: int) -> None:
        self._topic, self._index = topic, index
        self.name = f"{topic}-{index}"
        self.turns = 0
        self.written: list[int] = []
        client = {"bootstrap.servers": bootstrap, "socket.nagle.disable": True, "log_level": 2}
        with closing(Consumer(client | {"group.id": self.name})) as consumer:
            self._group = consumer.consumer_group_metadata()
        self._producer = Producer(client | {"transactional.id": self.name, "linger.ms": 0})

    def prepare(self) -> None:
        self._producer.init_transactions(120)
        self.flood(TURNS_AHEAD)

    def _transact(self) -> None:
        self._producer.begin_transaction()
        for _ in range(RECORDS_PER_TRANSACTION):
            number = len(self.written) * PRODUCERS + self._index
            key, value = orders.order(number)
            self._producer.produce(self._topic, value, key, (len(self.written) + self._index) % PARTITIONS)
            self.written.append(number)
        self.turns += 1
        self._producer.send_offsets_to_transaction([TopicPartition(self._topic, 0, self.turns)], self._group)
        self._producer.commit_transaction()

    def flood(self, turns: int) -> None:
        for _ in range(turns):
            self._transact()

    def pace(self, turns: int, start: float) -> list[float]:
        """For each transaction, the milliseconds from when it was due until its commit returned."""
        latencies = []
        for turn in range(turns):
            due = start + (turn * PRODUCERS + self._index) / PACED_PER_SECOND
            time.sleep(max(due - time.monotonic(), 0))
            self._transact()
            latencies.append(1000 * (time.monotonic() - due))
        return latencies


def read_back(brokers: Brokers, topic: str, transactors: list[Transactor]) -> None:
    cluster = brokers.cluster
    for each in transactors:
        group, offsets = Group(cluster, each.name), {(topic, 0): each.turns}
        cluster.wait_for(f"the last offset of {each.name}", lambda: group.offsets() == offsets)  # noqa: B023
    written = sorted(number for each in transactors for number in each.written)
    # A commit returns before its markers are written.
    cluster.wait_for(
        f"the records of {topic} to be read as committed",
        lambda: sorted(map(orders.number_of, orders.read_log(cluster.bootstrap, topic))) == written,
    )


def cost_and_latency(contender: Contender, topic: str, turns: int) -> Figures:
    """Each producer floods for `turns` transactions, and then keeps the pace for a fifth as many."""
    assert isinstance(contender, Brokers)
    with contender.topic(topic), ThreadPoolExecutor(PRODUCERS) as threads:
        transactors = [Transactor(contender.cluster.bootstrap, topic, index) for index in range(PRODUCERS)]
        list(threads.map(Transactor.prepare, transactors))
        before = read_clocks(contender)
        list(threads.map(lambda each: each.flood(turns), transactors))
        after = read_clocks(contender, after_writing_back=True)
        start = time.monotonic()
        paced = threads.map(lambda each: each.pace(turns // 5, start), transactors)
        percentiles = statistics.quantiles([ms for each in paced for ms in each], n=100, method="inclusive")
        read_back(contender, topic, transactors)
        transactors.clear()
    seconds, brokers_cpu, machine_cpu = (end - begin for begin, end in zip(before, after, strict=True))
    count = turns * PRODUCERS
    return {
        Figure("transactions per brokers' CPU second", more_is_better=True): count / brokers_cpu,
        Figure("transactions per machine's CPU second", more_is_better=True): count / machine_cpu,
        Figure("transactions/s", more_is_better=True): count / seconds,
        Figure("due to committed, p99, ms"): percentiles[98],
        Figure("due to committed, p50, ms"): percentiles[49],
    }
