"""Hosts for the nodes: a network namespace each, joined by a bridge, with links that can be cut.

It changes the namespace that it runs in, so it must be given an empty one, as `make soak` does.
"""

import json
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from harness import programs
from harness.node import Node

SUBNET = "10.0.0"


def ip(words: str, inside: programs.Command = ()) -> str:
    return programs.run([*inside, "ip", *words.split()]).stdout


class Network:
    def __init__(self, stack: ExitStack) -> None:
        if [link for link in json.loads(ip("-json link")) if "UP" in link["flags"]]:
            raise RuntimeError("this needs an empty network namespace: run it with `make soak`")
        self._stack = stack
        for words in (
            "link set lo up",
            "link add hub up type bridge",
            f"address add {SUBNET}.254/24 dev hub",
        ):
            ip(words)

    def place(self, node: Node) -> None:
        """Gives the node a host, which outlives its crashes."""
        command = programs.tethered(["unshare", "--net", "sh", "-c", "echo; exec sleep infinity"])
        holder = self._stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        self._stack.callback(holder.kill)
        assert holder.stdout and holder.stdout.readline(), "no network namespace could be made"
        node.host = f"{SUBNET}.{node.id}"
        node.launcher = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        ip(f"link add port{node.id} up master hub type veth peer name wire netns {holder.pid}")
        for words in ("link set lo up", "link set wire up", f"address add {node.host}/24 dev wire"):
            ip(words, node.launcher)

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
