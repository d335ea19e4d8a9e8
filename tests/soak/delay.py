"""A long cable between two TAP devices, since not every kernel has netem.

Run as a module, this carries the frames: `python -m soak.delay SECONDS DESCRIPTOR DESCRIPTOR`.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

TUNSETIFF = 0x400454CA
TAP_WITHOUT_PACKET_INFO = 0x1002


def open_tap(name: str) -> int:
    """The device lasts as long as the descriptor."""
    descriptor = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH22x", name.encode(), TAP_WITHOUT_PACKET_INFO))
    return descriptor


def carry(seconds: float, one: int, other: int) -> None:
    under_way: deque[tuple[float, int, bytes]] = deque()
    while True:
        wait = max(under_way[0][0] - time.monotonic(), 0) if under_way else None
        for source in select.select([one, other], [], [], wait)[0]:
            with suppress(BlockingIOError):
                while True:
                    frame = os.read(source, 1 << 16)
                    under_way.append((time.monotonic() + seconds, other if source == one else one, frame))
        while under_way and under_way[0][0] <= time.monotonic():
            _, target, frame = under_way.popleft()
            # A device that is down loses it.
            with suppress(OSError):
                os.write(target, frame)


if __name__ == "__main__":
    carry(float(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
