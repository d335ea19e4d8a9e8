"""`skidway dev`: a local cluster of child processes."""

import json
import os
import re
import signal
import socket
import subprocess
from contextlib import suppress

import psutil
import pytest

from harness.node import SANITIZER_REPORT
from harness.ports import HOST
from harness.programs import run, skidway_binary, tethered
from harness.waiting import wait_for

pytestmark = pytest.mark.skidway_only


class Dev:
    def __init__(self, folder, ports):
        self.folder, self.ports, self.process, self.children = folder, ports, None, []
        self.command = [skidway_binary(), "dev", "--port", ports[0], "--data-dir", folder / "dev"]

    def start(self, *flags):
        """Returns what it prints once the cluster is ready."""
        with (self.folder / "out").open("w") as out, (self.folder / "err").open("w") as err:
            self.process = subprocess.Popen(tethered([*self.command, *flags]), stdout=out, stderr=err)
        wait_for("the cluster", lambda: self.process.poll() is not None or (self.folder / "out").read_text())
        assert self.process.poll() is None, self.errors()
        self.children = psutil.Process(self.process.pid).children()
        return (self.folder / "out").read_text()

    def errors(self):
        return (self.folder / "err").read_text()

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(60) == 0, self.errors()
        assert self.survivors() == []

    def survivors(self):
        alive = []
        for child in self.children:
            with suppress(psutil.NoSuchProcess):
                if child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
                    alive.append(child)
        return alive

    def tool(self, *arguments, stdin=""):
        servers = ",".join(f"localhost:{port}" for port in self.ports)
        return run([skidway_binary(), *arguments, "--bootstrap-server", servers], stdin).stdout

    def refusal(self, *flags):
        done = run([*self.command, *flags], check=False)
        assert done.returncode == 1
        return done.stderr


@pytest.fixture
def dev(tmp_path, free_ports):
    dev = Dev(tmp_path, free_ports(3))
    yield dev
    if dev.process:
        dev.process.kill()
        dev.process.wait()
    for child in dev.survivors():
        with suppress(psutil.NoSuchProcess):
            child.kill()
    for log in tmp_path.glob("dev/*/node.log"):
        print(log, log.read_text(), sep="\n")
        assert not SANITIZER_REPORT.search(log.read_text())


def test_the_printed_commands_work_and_a_second_run_keeps_the_data(dev):
    welcome = dev.start()
    rows = re.findall(r"^  \d +localhost:(\d+) +(\d+) ", welcome, re.MULTILINE)
    assert [int(port) for port, _ in rows] == list(dev.ports)
    assert {int(pid) for _, pid in rows} == {child.pid for child in dev.children}
    produce, consume = (line for line in welcome.splitlines() if "--topic" in line)
    run(["sh", "-c", produce])
    dev.interrupt()

    assert "--nodes 3" in dev.refusal("--nodes", 1)
    dev.start()
    assert run(["sh", "-c", f"{consume} --max-messages 1"]).stdout == "hello\n"
    dev.interrupt()


def test_a_node_that_dies_is_reported_while_the_others_go_on(dev):
    nodes = json.loads(dev.start("--json"))["nodes"]
    dev.tool("produce", "news", stdin="before\n")
    os.kill(nodes[1]["pid"], signal.SIGKILL)
    assert "node 2 was ended by signal 9" in json.loads(wait_for("a report", dev.errors))["error"]
    dev.tool("produce", "news", stdin="after\n")
    assert dev.tool("consume", "news", "--from-beginning", "--max-messages", 2) == "before\nafter\n"
    dev.interrupt()


def test_the_nodes_do_not_outlive_it(dev):
    dev.start()
    assert len(dev.survivors()) == 3
    dev.process.kill()
    wait_for("the nodes to end", lambda: not dev.survivors())


def test_its_directory_takes_one_cluster_at_a_time(dev):
    dev.start("--nodes", 1)
    assert "--data-dir" in dev.refusal("--nodes", 1)
    dev.tool("topic", "create", "unharmed")
    dev.interrupt()


def test_a_port_in_use_is_named(dev):
    with socket.create_server((HOST, dev.ports[1])):
        message = dev.refusal()
    assert str(dev.ports[1]) in message and "--port" in message


def test_a_node_that_cannot_start_gives_its_reason(dev):
    obstacle = dev.folder / "dev" / "node-2" / "data"
    obstacle.parent.mkdir(parents=True)
    obstacle.write_text("a file where the directory belongs")
    message = dev.refusal()
    assert str(obstacle) in message and "node 2 exited with status 1" in message
