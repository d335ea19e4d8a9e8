"""Members of a group that are processes of real clients. Each client has a program in tests/clients.

It takes: bootstrap servers, group, topic, protocol (eager, cooperative or consumer), a classic session's
milliseconds, and perhaps an instance id. It commits what it reads, closes at a line of input, and prints:

    assigned PARTITION        read PARTITION OFFSET
    revoked PARTITION         committed PARTITION OFFSET
"""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from harness import clients, programs
from harness.programs import Command

PROGRAMS: dict[str, Callable[[], Command]] = {
    "java": lambda: clients.java_client("Member"),
    "confluent-kafka": lambda: [sys.executable, clients.SOURCES / "python" / "member.py"],
    "franz-go": lambda: clients.go_client("member"),
}


class RunningMember:
    def __init__(self, client: str, arguments: Command, output: Path) -> None:
        self._output = output
        with output.open("wb") as file:
            command = programs.tethered([*PROGRAMS[client](), *arguments])
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=file)

    def events(self, *kinds: str) -> list[list[str]]:
        assert self.process.returncode is not None or self.process.poll() is None, "a member ended by itself"
        whole_lines = (line.split() for line in self._output.read_text().split("\n")[:-1])
        return [words for words in whole_lines if words and words[0] in kinds]

    def partitions(self) -> set[int]:
        last = {int(partition): kind for kind, partition in self.events("assigned", "revoked")}
        return {partition for partition, kind in last.items() if kind == "assigned"}

    def revoked(self) -> list[int]:
        return sorted(int(partition) for _, partition in self.events("revoked"))

    def read(self) -> list[tuple[int, int]]:
        return sorted((int(partition), int(offset)) for _, partition, offset in self.events("read"))

    def committed(self) -> dict[int, int]:
        return {int(partition): int(offset) for _, partition, offset in self.events("committed")}

    def close(self) -> None:
        self.process.communicate(b"\n", timeout=60)
        assert self.process.returncode == 0, f"a member closed with {self.process.returncode}"

    def kill(self) -> None:
        with self.process:
            self.process.kill()
