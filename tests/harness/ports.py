"""Loopback ports that stay free until a node takes them, and while it restarts."""

import random
import socket
from contextlib import ExitStack

HOST = "127.0.0.1"

# Below the ephemeral range, from which any outgoing connection may take a port.
PORTS = range(10_000, 20_000)


def reserve_ports(count: int, until: ExitStack) -> range:
    """Consecutive free ports, which no other run of the harness hands out before `until` closes."""
    for first in random.sample(PORTS[:-count], 1000):
        ports = range(first, first + count)
        with ExitStack() as claims:
            try:
                for port in ports:
                    claims.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0skidway-harness-{port}")
                    socket.create_server((HOST, port)).close()
            except OSError:
                continue
            until.push(claims.pop_all())
            return ports
    raise RuntimeError(f"found no {count} consecutive free ports in {PORTS}")
