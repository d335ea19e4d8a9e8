"""A bank whose tellers turn transfers into ledger entries in transactions, and its audit.

A teller is a program that takes BOOTSTRAP BANK NAME PATIENCE_MS. As the static member NAME of the group BANK
it reads "number payer payee amount" from BANK-transfers. Under the transactional id NAME it writes
"number -amount" and "number +amount" to BANK-ledger, keyed by account. It aborts every tenth transaction
on purpose, and starts anew after a fatal error. PATIENCE_MS is its session's and its transactions' timeout.
"""

import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, Producer, TopicPartition

from harness.clients import go_client, java_client
from harness.cluster import Cluster
from harness.programs import ROOT, Command, tethered

CLIENTS: dict[str, Callable[[], Command]] = {
    "java": lambda: java_client("Teller"),
    "confluent-kafka": lambda: [sys.executable, "-m", "harness.teller"],
    "franz-go": lambda: go_client("teller"),
}
PARTITIONS = 6
ACCOUNTS = 40
TRANSFERS_PER_SECOND = 100
PATIENT = {"socket.timeout.ms": 3000, "reconnect.backoff.max.ms": 1000, "log_level": 2}


class Entry(NamedTuple):
    transfer: int
    account: int
    amount: int


# By partition and offset.
Ledger = dict[tuple[int | None, int | None], Entry]


def entries_of(transfer: int) -> tuple[Entry, Entry]:
    chance = random.Random(transfer)
    (payer, payee), amount = chance.sample(range(ACCOUNTS), 2), chance.randint(1, 1000)
    return Entry(transfer, payer, -amount), Entry(transfer, payee, amount)


def entry_in(message: Message) -> Entry:
    transfer, amount = map(int, (message.value() or b"").split())
    return Entry(transfer, int(message.key() or b""), amount)


def check_ledger(ledger: Ledger, transfers: int) -> None:
    booked = Counter(ledger.values())
    due = Counter(entry for transfer in range(transfers) for entry in entries_of(transfer))
    total, missing, extra = sum(entry.amount for entry in ledger.values()), due - booked, booked - due
    assert (total, booked) == (0, due), (
        f"the total is off by {total}; {missing.total()} entries are missing, as {list(missing)[:5]}, "
        f"and {extra.total()} are too many, as {list(extra)[:5]}"
    )


class Teller:
    def __init__(self, name: str, command: Command, log: Path) -> None:
        self.name, self._command, self._log = name, tethered(command), log
        self.start()

    def start(self) -> None:
        self._is_killed = False
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log, cwd=ROOT / "tests")

    def kill(self) -> None:
        self._is_killed = True
        self._process.kill()
        self._process.wait()

    def check_health(self) -> None:
        if not self._is_killed and self._process.poll() is not None:
            raise AssertionError(f"{self.name} ended by itself:\n{self._log.read_text()[-4000:]}")

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)


class Bank:
    """Two tellers, and a thread that orders transfers and follows the ledger until `stack` closes."""

    def __init__(
        self, cluster: Cluster, client: str, folder: Path, stack: ExitStack, patience_ms: int
    ) -> None:
        self.name = f"bank-{client}"
        self._cluster = cluster
        self._ordered = 0
        self._followed: Ledger = {}
        # The entries of transfers that are ordered, which the follower has yet to see.
        self._awaited: set[Entry] = set()
        self._faults: list[str] = []
        for topic in ("transfers", "ledger"):
            cluster.create_topic(f"{self.name}-{topic}", PARTITIONS, 3, {"min.insync.replicas": 2})
        self.tellers = []
        for name in (f"{self.name}-1", f"{self.name}-2"):
            command = [*CLIENTS[client](), cluster.bootstrap, self.name, name, patience_ms]
            self.tellers.append(Teller(name, command, folder / f"{name}.log"))
            stack.callback(self.tellers[-1].kill)
        self._closed, self._ended = threading.Event(), threading.Event()
        self._lock = threading.Lock()
        thread = threading.Thread(target=self._order_and_follow)
        thread.start()
        stack.callback(thread.join)
        stack.callback(self._ended.set)

    def _reader(self, **settings: object) -> Consumer:
        usual = {"group.id": "auditors", "enable.auto.commit": False, "check.crcs": True, **PATIENT}
        quick = {"bootstrap.servers": self._cluster.bootstrap, "fetch.wait.max.ms": 100}
        reader = Consumer(usual | quick | {"auto.offset.reset": "error"} | settings)
        reader.assign([TopicPartition(f"{self.name}-ledger", n, OFFSET_BEGINNING) for n in range(PARTITIONS)])
        return reader

    def _order_and_follow(self) -> None:
        lossless = {"enable.idempotence": True, "message.timeout.ms": 0, "request.timeout.ms": 2000}
        producer = Producer({"bootstrap.servers": self._cluster.bootstrap, **lossless, **PATIENT})
        began = time.monotonic()
        with closing(self._reader()) as reader:
            while not self._ended.is_set():
                messages = reader.consume(1000, 0.02)
                with self._lock:
                    for message in messages:
                        self._follow(message)
                    due = (time.monotonic() - began) * TRANSFERS_PER_SECOND
                    while self._ordered < due and not self._closed.is_set():
                        self._order(producer)
        producer.purge()

    def _order(self, producer: Producer) -> None:
        debit, credit = entries_of(self._ordered)
        self._awaited |= {debit, credit}
        order = f"{self._ordered} {debit.account} {credit.account} {credit.amount}"
        producer.produce(f"{self.name}-transfers", order, partition=self._ordered % PARTITIONS)
        self._ordered += 1

    def _follow(self, message: Message) -> None:
        if error := message.error():
            self._faults.append(f"a reader was told: {error}")
            return
        place, entry = (message.partition(), message.offset()), entry_in(message)
        if entry not in self._awaited:
            self._faults.append(f"{entry} at {place} was booked before, or never ordered")
        self._awaited.discard(entry)
        self._followed[place] = entry

    def wait_until_flowing(self) -> None:
        """Until all that is ordered by now, and one more transfer in each partition, is booked."""
        goal = self._ordered + (0 if self._closed.is_set() else PARTITIONS)

        def is_booked() -> bool:
            for teller in self.tellers:
                teller.check_health()
            assert not self._faults, f"{self.name}: {self._faults[:5]}"
            with self._lock:
                return self._ordered >= goal and all(entry.transfer >= goal for entry in self._awaited)

        self._cluster.wait_for(f"{self.name} to book {goal} transfers", is_booked, timeout=180)

    def _read_ledger(self, isolation_level: str) -> Ledger:
        ledger: Ledger = {}
        ended: set[int | None] = set()
        settings = {"isolation.level": isolation_level, "enable.partition.eof": True}
        with closing(self._reader(**settings, **{"fetch.queue.backoff.ms": 10})) as reader:
            while len(ended) < PARTITIONS:
                message = reader.poll(60)
                assert message is not None, f"only partitions {ended} were read to their end"
                if error := message.error():
                    assert error.code() == KafkaError._PARTITION_EOF, error
                    ended.add(message.partition())
                else:
                    ledger[message.partition(), message.offset()] = entry_in(message)
        return ledger

    def audit(self) -> str:
        """Closes the bank, checks that each transfer was applied once, and says how much work that took."""
        with self._lock:
            self._closed.set()
        self.wait_until_flowing()
        ledger = self._read_ledger("read_committed")
        check_ledger(ledger, self._ordered)
        assert ledger == self._followed, "the ledger was not always what it is now"
        aborted = len(self._read_ledger("read_uncommitted")) - len(ledger)
        assert aborted > 0, "nothing was aborted, so nothing had to be hidden"
        return (
            f"{self.name} applied {self._ordered:,} transfers once each, and hid {aborted:,} aborted entries"
        )
