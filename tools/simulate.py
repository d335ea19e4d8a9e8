"""Runs the simulator's fault tests on fresh seeds, on every core, until the time is up or a seed fails."""

import argparse
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

# Enough for every probe to be reached, which each run checks.
SEEDS_PER_RUN = 200


def keep_running(program: Path, suite: str, deadline: float, failed: Event) -> int:
    passed = 0
    while time.monotonic() < deadline and not failed.is_set():
        first = random.randrange(1 << 40)
        seeds = {"SKIDWAY_SIM_SEEDS": f"{first}-{first + SEEDS_PER_RUN - 1}"}
        done = subprocess.run(
            [program, f"--gtest_filter={suite}.*"], env=os.environ | seeds, capture_output=True, text=True
        )
        if done.returncode == 0:
            passed += SEEDS_PER_RUN
        else:
            failed.set()
            print(seeds, done.stdout[-3000:], done.stderr[-3000:], sep="\n")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--minutes", type=float, default=45)
    suites = ("Faults", "Groups", "Transactions", "Voters", "Reassignments")
    parser.add_argument("--suite", choices=suites, default="Faults")
    options = parser.parse_args()
    deadline, failed = time.monotonic() + 60 * options.minutes, Event()
    cores = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:
        passed = sum(
            pool.map(lambda _: keep_running(options.program, options.suite, deadline, failed), range(cores))
        )
    print(f"{passed} seeds passed")
    return 1 if failed.is_set() else 0


if __name__ == "__main__":
    sys.exit(main())
