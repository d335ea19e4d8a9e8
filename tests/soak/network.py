"""Hosts for the nodes: a network namespace each, joined by a bridge, with links that can be cut.

It changes the namespace that it runs in, so it must be given an empty one, as `make soak` does.
"""

import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from harness import programs
from harness.node import Node
from soak import delay

SUBNET = "10.0.0"


def ip(words: str, inside: programs.Command = ()) -> str:
    return programs.run([*inside, "ip", *words.split()]).stdout


def enter_namespace(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


class Network:
    def __init__(self, stack: ExitStack) -> None:
        if [link for link in json.loads(ip("-json link")) if "UP" in link["flags"]]:
            raise RuntimeError("this needs an empty network namespace: run it with `make soak`")
        self._stack = stack
        self._namespaces: dict[Node, str] = {}
        for words in (
            "link set lo up",
            "link add hub up type bridge",
            f"address add {SUBNET}.254/24 dev hub",
        ):
            ip(words)

    def place(self, node: Node, round_trip_seconds: float = 0) -> None:
        """Gives the node a host, which outlives its crashes."""
        command = programs.tethered(["unshare", "--net", "sh", "-c", "echo; exec sleep infinity"])
        holder = self._stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        self._stack.callback(holder.kill)
        assert holder.stdout and holder.stdout.readline(), "no network namespace could be made"
        node.host = f"{SUBNET}.{node.id}"
        self._namespaces[node] = f"/proc/{holder.pid}/ns/net"
        node.launcher = ["nsenter", f"--net={self._namespaces[node]}"]
        if round_trip_seconds:
            self._lay_cable(f"port{node.id}", "wire", round_trip_seconds / 2)
            ip(f"link set port{node.id} up master hub")
            ip(f"link set wire netns {holder.pid}")
        else:
            ip(f"link add port{node.id} up master hub type veth peer name wire netns {holder.pid}")
        for words in ("link set lo up", "link set wire up", f"address add {node.host}/24 dev wire"):
            ip(words, node.launcher)

    def _lay_cable(self, one: str, other: str, seconds: float) -> None:
        ends = [delay.open_tap(one), delay.open_tap(other)]
        command = programs.tethered([sys.executable, "-m", "soak.delay", seconds, *ends])
        self._stack.callback(self._stack.enter_context(subprocess.Popen(command, pass_fds=ends)).kill)
        for end in ends:
            os.close(end)

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """The sockets that this thread opens meanwhile are on the node's host."""
        with open("/proc/thread-self/ns/net") as home, open(self._namespaces[node]) as there:
            enter_namespace(there.fileno())
            try:
                yield
            finally:
                enter_namespace(home.fileno())

    @contextmanager
    def cut_off(self, node: Node) -> Iterator[None]:
        """Nothing passes to or from its host, not even for clients."""
        ip(f"link set port{node.id} down")
        try:
            yield
        finally:
            ip(f"link set port{node.id} up")

    @contextmanager
    def deafened(self, node: Node, senders: Iterable[Node]) -> Iterator[None]:
        """The node receives nothing from the senders. Clients still reach it."""
        addresses = ", ".join(sender.host for sender in senders)
        chain = f"chain input {{ type filter hook input priority 0; ip saddr {{ {addresses} }} drop; }};"
        programs.run([*node.launcher, "nft", f"table ip cut {{ {chain} }}"])
        try:
            yield
        finally:
            programs.run([*node.launcher, "nft", "delete table ip cut"])
