"""Waiting for a condition, never for a fixed time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_for(what: str, probe: Callable[[], T | None], timeout: float = 60, interval: float = 0.05) -> T:
    """Returns the probe's first true result. A node that cannot be reached counts as "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        obstacle = None
        try:
            if result := probe():
                return result
        except (ConnectionError, TimeoutError) as error:
            obstacle = error
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s in vain for {what}") from obstacle
        time.sleep(interval)
