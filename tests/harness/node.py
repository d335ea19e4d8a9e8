"""One node of either kind: its properties, its folder, its log and its process."""

import enum
import re
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness import programs
from harness.ports import HOST

SANITIZER_REPORT = re.compile(r"^.*(?:(?:ERROR|WARNING): \w+Sanitizer|: runtime error: ).*$", re.MULTILINE)
STOP_TIMEOUT = 60


class Kind(enum.StrEnum):
    SKIDWAY = "skidway"
    KAFKA = "kafka"


class Role(enum.Flag):
    BROKER = enum.auto()
    CONTROLLER = enum.auto()
    COMBINED = BROKER | CONTROLLER


@dataclass(eq=False)
class Node:
    id: int
    kind: Kind
    role: Role
    folder: Path
    port: int
    controller_port: int
    jvm_flags: Sequence[str]
    host: str = HOST
    # What its command is run through, to put it on that host.
    launcher: programs.Command = ()
    # Of skidway, if it is not the one under test.
    binary: Path | None = None
    properties: dict[str, object] = field(default_factory=dict)
    process: subprocess.Popen[bytes] | None = None

    def __str__(self) -> str:
        return f"{self.kind} node {self.id}"

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def controller_address(self) -> str:
        return f"{self.host}:{self.controller_port}"

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def running(self) -> bool:
        """Whether it is meant to be running: `check_health` tells whether it is."""
        return self.process is not None

    @property
    def pid(self) -> int:
        assert self.process, f"{self} is not running"
        return self.process.pid

    def log(self) -> str:
        """Everything that it has printed, over all its runs."""
        path = self.folder / "node.log"
        return path.read_text(errors="replace") if path.exists() else ""

    def bytes_read(self) -> int:
        """By its system calls since it started, from the page cache or not."""
        return int(Path(f"/proc/{self.pid}/io").read_text().split()[1])

    def stored_cluster_id(self) -> str | None:
        return self._stored("cluster.id")

    def stored_directory_id(self) -> str | None:
        return self._stored("directory.id")

    def _stored(self, key: str) -> str | None:
        path = self.data / "meta.properties"
        text = path.read_text() if path.exists() else ""
        found = re.search(rf"^{re.escape(key)}=(\S+)", text, re.MULTILINE)
        return found[1] if found else None

    def write_properties(self) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / "server.properties"
        path.write_text("".join(f"{key}={value}\n" for key, value in self.properties.items()))
        return path

    def format(self, *flags: str) -> None:
        is_kafka = self.kind is Kind.KAFKA
        tool = programs.java("kafka.tools.StorageTool") if is_kafka else [programs.skidway_binary()]
        programs.run([*tool, "format", "--config", self.write_properties(), *flags])

    def command(self) -> programs.Command:
        if self.kind is Kind.KAFKA:
            return [*programs.java("kafka.Kafka", self.jvm_flags, "INFO"), self.write_properties()]
        return [self.binary or programs.skidway_binary(), "serve", self.write_properties()]

    def start(self) -> None:
        assert not self.running, f"{self} is already running"
        command = programs.tethered([*self.launcher, *self.command()])
        with (self.folder / "node.log").open("ab") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder
            )

    def check_health(self) -> None:
        if self.process and (status := self.process.poll()) is not None:
            self.process = None
            raise AssertionError(f"{self} ended by itself with {status}:\n{self.log()[-4000:]}")

    def check_sanitizers(self) -> None:
        log = self.log()
        if report := SANITIZER_REPORT.search(log):
            raise AssertionError(f"{self} printed a sanitizer report:\n{log[report.start() :][:8000]}")

    @contextmanager
    def frozen(self) -> Iterator[None]:
        assert self.process, f"{self} is not running"
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            if self.process:
                self.process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        kill_together([self])

    def stop(self) -> None:
        stop_together([self])


def _processes_of(nodes: Sequence[Node]) -> list[subprocess.Popen[bytes]]:
    for node in nodes:
        assert node.running, f"{node} is not running"
        node.check_health()
    return [node.process for node in nodes if node.process]


def kill_together(nodes: Sequence[Node]) -> None:
    """kill -9, to all of them before any is waited for."""
    processes = _processes_of(nodes)
    for process in processes:
        process.kill()
    for node, process in zip(nodes, processes, strict=True):
        process.wait()
        node.process = None


def stop_together(nodes: Sequence[Node]) -> None:
    """SIGTERM, on which skidway must end in time and with status 0."""
    processes = _processes_of(nodes)
    for process in processes:
        process.terminate()
    for node, process in zip(nodes, processes, strict=True):
        status = process.wait(STOP_TIMEOUT)
        node.process = None
        if node.kind is Kind.SKIDWAY and status != 0:
            raise AssertionError(f"{node} answered SIGTERM with {status}:\n{node.log()[-4000:]}")
