"""A teller of the bank, on confluent-kafka. bank.py says what it takes and does.

When brokers come and go, librdkafka's consumer can deadlock, and its producer can wait for ever for a group's
coordinator (https://github.com/confluentinc/librdkafka/issues/5511). So starting anew takes a new process.
"""

import itertools
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from confluent_kafka import Consumer, KafkaException, Message, Producer, TopicPartition

HUNG_AFTER_SECONDS = 8


class Teller:
    def __init__(self, bank: str, consumer: Consumer, producer: Producer) -> None:
        self._bank, self._consumer, self._producer = bank, consumer, producer
        self._transfers: list[Message] = []
        self._membership: Any = None

    def _revoked(self, *_: object) -> None:
        """What was read in one generation must not be committed in the name of the next."""
        self._transfers.clear()

    def _assigned(self, *_: object) -> None:
        self._membership = self._consumer.consumer_group_metadata()

    def _read(self) -> None:
        self._transfers.clear()
        while len(self._transfers) < 50:
            message = self._consumer.poll(0 if self._transfers else 1)
            if message is None and self._transfers:
                return
            if message is not None:
                if message.error():
                    raise KafkaException(message.error())
                self._transfers.append(message)

    def _offsets(self, of_next: bool) -> list[TopicPartition]:
        """In each partition: after the last transfer that was read, or else at the first."""
        transfers = self._transfers if of_next else reversed(self._transfers)
        offsets = {each.partition() or 0: (each.offset() or 0) + of_next for each in transfers}
        return [TopicPartition(f"{self._bank}-transfers", *place) for place in offsets.items()]

    def _book(self) -> None:
        for transfer in self._transfers:
            number, payer, payee, amount = (transfer.value() or b"").split()
            self._producer.produce(f"{self._bank}-ledger", number + b" -" + amount, payer)
            self._producer.produce(f"{self._bank}-ledger", number + b" +" + amount, payee)
        self._producer.send_offsets_to_transaction(self._offsets(of_next=True), self._membership)
        self._producer.flush()

    def serve(self) -> None:
        self._producer.init_transactions()
        self._consumer.subscribe(
            [f"{self._bank}-transfers"], on_assign=self._assigned, on_revoke=self._revoked
        )
        for turn in itertools.count(1):
            self._read()
            self._producer.begin_transaction()
            try:
                self._book()
                if turn % 10 != 0:
                    self._producer.commit_transaction()
                    continue
            except KafkaException as refusal:
                print("aborting after", refusal, file=sys.stderr)
            self._producer.abort_transaction()
            for start in self._offsets(of_next=False):
                self._consumer.seek(start)


def main(bootstrap: str, bank: str, name: str, patience_ms: str) -> None:
    shared = {"bootstrap.servers": bootstrap, "reconnect.backoff.max.ms": 1000, "log_level": 3}
    alive = threading.Event()
    reading = {
        # Statistics come only while the teller polls and the library's locks are free.
        "statistics.interval.ms": 1000,
        "stats_cb": lambda _: alive.set(),
        "group.id": bank,
        "group.instance.id": name,
        "session.timeout.ms": patience_ms,
        "socket.timeout.ms": patience_ms,
        "heartbeat.interval.ms": 200,
        "fetch.wait.max.ms": 100,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
    }
    writing = {"transactional.id": name, "transaction.timeout.ms": patience_ms}
    teller = Teller(bank, Consumer(shared | reading), Producer(shared | writing))
    serving = ThreadPoolExecutor(1).submit(teller.serve)
    while not wait([serving], HUNG_AFTER_SECONDS).done and alive.is_set():
        alive.clear()
    fatal = serving.exception() if serving.done() else None
    if fatal and not isinstance(fatal, KafkaException):
        raise fatal
    print("starting anew after", fatal or "a hang", file=sys.stderr)
    os.execv(sys.executable, sys.orig_argv)


if __name__ == "__main__":
    main(*sys.argv[1:])
