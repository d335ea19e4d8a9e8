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
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import Producer

from harness.clients import go_client, java_client
from harness.cluster import Cluster
from harness.programs import ROOT, Command, run, tethered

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


# A partition and an offset.
Place = tuple[int, int]
Ledger = dict[Place, Entry]


def entries_of(transfer: int) -> tuple[Entry, Entry]:
    chance = random.Random(transfer)
    (payer, payee), amount = chance.sample(range(ACCOUNTS), 2), chance.randint(1, 1000)
    return Entry(transfer, payer, -amount), Entry(transfer, payee, amount)


def parse(line: str) -> tuple[Place, Entry]:
    partition, offset, account, transfer, amount = map(int, line.split())
    return (partition, offset), Entry(transfer, account, amount)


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
    """Two tellers, and threads that order transfers and follow the ledger until `stack` closes."""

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
        self._closed, self._lock = threading.Event(), threading.Lock()
        reader = tethered(self._reader("read_committed"))
        log = stack.enter_context((folder / f"{self.name}-reader.log").open("w"))
        self._follower = stack.enter_context(
            subprocess.Popen(reader, stdout=subprocess.PIPE, stderr=log, text=True)
        )
        # What is sent as the bank closes has yet to be delivered, so the producer outlives its thread.
        lossless = {"enable.idempotence": True, "message.timeout.ms": 0, "request.timeout.ms": 2000}
        self._producer = Producer({"bootstrap.servers": cluster.bootstrap, **lossless, **PATIENT})
        stack.callback(self._producer.purge)
        for work, end in ((self._keep_ordering, self._closed.set), (self._follow, self._follower.kill)):
            thread = threading.Thread(target=work)
            thread.start()
            stack.callback(thread.join)
            stack.callback(end)

    def _reader(self, isolation_level: str) -> Command:
        """kcat, since the newer librdkafka of confluent-kafka can deadlock when brokers come and go."""
        settings = PATIENT | {
            "isolation.level": isolation_level,
            "check.crcs": "true",
            "fetch.wait.max.ms": 100,
        }
        return [
            *("kcat", "-C", "-q", "-u", "-E", "-o", "beginning", "-f", "%p %o %k %s\\n"),
            *("-b", self._cluster.bootstrap, "-t", f"{self.name}-ledger"),
            *(f"-X{key}={value}" for key, value in settings.items()),
        ]

    def _keep_ordering(self) -> None:
        began = time.monotonic()
        while not self._closed.wait(0.02):
            with self._lock:
                due = (time.monotonic() - began) * TRANSFERS_PER_SECOND
                while self._ordered < due and not self._closed.is_set():
                    self._order()

    def _order(self) -> None:
        debit, credit = entries_of(self._ordered)
        self._awaited |= {debit, credit}
        order = f"{self._ordered} {debit.account} {credit.account} {credit.amount}"
        self._producer.produce(f"{self.name}-transfers", order, partition=self._ordered % PARTITIONS)
        self._ordered += 1

    def _follow(self) -> None:
        assert self._follower.stdout
        # The kill at the end may cut a line short.
        for place, entry in (parse(line) for line in self._follower.stdout if line.endswith("\n")):
            with self._lock:
                if entry not in self._awaited:
                    self._faults.append(f"{entry} at {place} was booked before, or never ordered")
                self._awaited.discard(entry)
                self._followed[place] = entry
        self._faults.append("the ledger's reader has ended")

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
        return dict(map(parse, run([*self._reader(isolation_level), "-e"]).stdout.splitlines()))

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
