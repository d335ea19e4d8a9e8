"""A reader of the end of every partition, which remembers which order each offset held.

librdkafka's consumer can deadlock when brokers come and go. So it runs in a process of its own, and one that
hangs is replaced by another that goes on from its positions. One that is merely given no records is kept, so
a cluster that starves a reader still fails the test.
"""

import multiprocessing
import threading
from multiprocessing.connection import Connection

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from harness import orders

HUNG_AFTER_SECONDS = 20


def read(bootstrap: str, positions: dict[int, int], reports: Connection) -> None:
    """Sends lists, each item of which is an error's text or (partition, offset, order)."""
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": "tail",
            "enable.auto.commit": False,
            "auto.offset.reset": "error",
            "check.crcs": True,
            "socket.timeout.ms": 3000,
            "reconnect.backoff.max.ms": 1000,
            "log_level": 2,
            # The sign of life: to gather statistics, the library's main thread takes the others' locks.
            "statistics.interval.ms": 1000,
            "stats_cb": lambda _: reports.send([]),
        }
    )
    consumer.assign([TopicPartition(orders.TOPIC, index, offset) for index, offset in positions.items()])
    while True:
        if messages := consumer.consume(1000, 0.2):
            reports.send(
                [
                    str(each.error())
                    if each.error()
                    else (each.partition(), each.offset(), orders.number_of(each))
                    for each in messages
                ]
            )


class Tail:
    def __init__(self, bootstrap: str) -> None:
        self.seen: dict[tuple[int | None, int | None], int] = {}
        self.contradictions: list[str] = []
        self._bootstrap = bootstrap
        self._positions = dict.fromkeys(range(orders.PARTITIONS), OFFSET_BEGINNING)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_reading)

    def __enter__(self) -> "Tail":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def _keep_reading(self) -> None:
        try:
            self._run_reader()
            while not self._stopping.is_set():
                print(f"the reader hangs; another goes on from {self._positions}", flush=True)
                self._run_reader()
        except EOFError:
            self.contradictions.append("the reader has ended by itself")

    def _run_reader(self) -> None:
        """Until it hangs, or the test is over."""
        context = multiprocessing.get_context("spawn")
        reports, sender = context.Pipe(duplex=False)
        reader = context.Process(target=read, args=(self._bootstrap, self._positions, sender))
        with sender:
            reader.start()
        try:
            while not self._stopping.is_set() and reports.poll(HUNG_AFTER_SECONDS):
                for report in reports.recv():
                    self._note(report)
        finally:
            reader.kill()
            reader.join()
            reports.close()

    def _note(self, report: str | tuple[int, int, int]) -> None:
        if isinstance(report, str):
            self.contradictions.append(f"a reader was told: {report}")
            return
        partition, offset, number = report
        self._positions[partition] = offset + 1
        if (before := self.seen.setdefault((partition, offset), number)) != number:
            self.contradictions.append(f"{partition, offset} held order {before}, and then {number}")
