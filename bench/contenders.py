"""What is measured: Kafka, skidway with either durability, and the floor, all behind one interface."""

import shutil
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from harness import programs
from harness.certificates import Identity
from harness.cluster import Cluster, combined
from harness.node import Kind
from harness.ports import HOST, reserve_ports
from harness.security import Access, protocols, tls_settings
from harness.waiting import wait_for
from harness.wire import Connection

PARTITIONS = 12

KAFKA, SKIDWAY, SKIDWAY_DEFAULT, FLOOR = NAMES = ("kafka", "skidway", "skidway-default", "floor")

# These only shorten the time between rounds.
BETWEEN_ROUNDS = {
    "group.initial.rebalance.delay.ms": 0,
    "log.segment.delete.delay.ms": 100,
    "log.initial.task.delay.ms": 100,
}


def program(name: str) -> Path:
    return programs.skidway_binary().parent / "bench" / name


class Contender(ABC):
    """Nodes that are not started yet. Leaving `stack` ends them and deletes their data."""

    has_groups = True
    access = Access()

    def __init__(self, folder: Path, nodes: int, stack: ExitStack) -> None:
        self.folder = folder
        self.nodes = nodes
        folder.mkdir(parents=True)
        stack.callback(shutil.rmtree, folder)

    @property
    @abstractmethod
    def port(self) -> int: ...

    @abstractmethod
    def pids(self) -> list[int]: ...

    @abstractmethod
    def launch(self) -> None:
        """From empty directories; returns without waiting for the nodes."""

    @abstractmethod
    def topic(self, name: str) -> AbstractContextManager[int]:
        """An empty topic, with a replica on every node, for as long as it is entered.

        Yields the port of partition 0's leader.
        """

    def connect(self, port: int) -> Connection:
        return Connection(port)

    def cpu_seconds(self) -> float:
        """User and system time of all its nodes, from the clocks that clock_getcpuclockid(3) names."""
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self.pids())


class Brokers(Contender):
    def __init__(
        self, folder: Path, nodes: int, stack: ExitStack, kind: Kind, settings: Mapping[str, object]
    ) -> None:
        super().__init__(folder, nodes, stack)
        self.cluster = stack.enter_context(
            Cluster(
                folder, combined(kind, nodes), {**BETWEEN_ROUNDS, **settings}, jvm_flags=programs.SERVER_JVM
            )
        )

    @property
    def port(self) -> int:
        return self.cluster.nodes[0].port

    def pids(self) -> list[int]:
        return [node.pid for node in self.cluster.nodes]

    def use_tls(self) -> None:
        """On every listener. Before the launch."""
        authority = Identity.authority(self.folder)
        settings = protocols("SSL", "SSL") | tls_settings(authority.issue("/CN=node"), authority)
        for node in self.cluster.nodes:
            node.properties |= settings
        self.access = Access(authority)
        self.cluster.connect = self.access.connect

    def connect(self, port: int) -> Connection:
        return self.cluster.connect(next(node for node in self.cluster.nodes if node.port == port))

    def launch(self) -> None:
        self.cluster.launch()

    @contextmanager
    def topic(
        self, name: str, partitions: int = PARTITIONS, configs: Mapping[str, object] | None = None
    ) -> Iterator[int]:
        cluster = self.cluster
        cluster.wait_until_ready()
        configs = {"min.insync.replicas": min(2, self.nodes), **(configs or {})}
        cluster.create_topic(name, partitions, self.nodes, configs)
        yield cluster.leader(name).port
        if any(len(partition.isr_nodes) < self.nodes for partition in cluster.partitions(name)):
            raise RuntimeError(f"a replica of {name} fell out of sync, so not all of the work was done")
        cluster.delete_topic(name)
        cluster.wait_for(f"the data of {name} to go", lambda: not list(self.folder.glob(f"*/data/{name}-*")))


class Floor(Contender):
    """A floor has only one topic, so each topic gets new processes."""

    has_groups = False

    def __init__(self, folder: Path, nodes: int, stack: ExitStack) -> None:
        super().__init__(folder, nodes, stack)
        self._processes: list[subprocess.Popen[bytes]] = []
        self._running = stack.enter_context(ExitStack())
        self._ports = range(0)

    @property
    def port(self) -> int:
        return self._ports[0]

    def pids(self) -> list[int]:
        return [process.pid for process in self._processes]

    def launch(self) -> None:
        self._running.close()
        self._processes = []
        self._ports = reserve_ports(self.nodes, self._running)
        leader, *followers = self._ports
        for port in followers:
            self._spawn(port)
            self._wait_for_port(port)
        self._spawn(leader, *followers)

    @contextmanager
    def topic(self, name: str) -> Iterator[int]:
        self.launch()
        self._wait_for_port(self.port)
        yield self.port
        self._running.close()

    def _spawn(self, port: int, *followers: int) -> None:
        folder = self.folder / str(port)
        folder.mkdir()
        self._running.callback(shutil.rmtree, folder)
        command = programs.tethered([program("bench_floor"), folder, PARTITIONS, port, *followers])
        process = self._running.enter_context(subprocess.Popen(command))
        self._running.callback(process.kill)
        self._processes.append(process)

    @staticmethod
    def _wait_for_port(port: int) -> None:
        wait_for("the floor to listen", lambda: socket.create_connection((HOST, port))).close()


def make(
    name: str, folder: Path, nodes: int, stack: ExitStack, settings: Mapping[str, object], tls: bool = False
) -> Contender:
    if name == FLOOR:
        return Floor(folder, nodes, stack)
    kind = Kind.KAFKA if name == KAFKA else Kind.SKIDWAY
    durability = {"log.ack.durability": "page-cache"} if name == SKIDWAY else {}
    brokers = Brokers(folder, nodes, stack, kind, {**settings, **durability})
    if tls:
        brokers.use_tls()
    return brokers
