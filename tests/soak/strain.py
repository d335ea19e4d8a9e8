"""Strains real nodes without breaking them, and checks that the cluster does not take that for a failure."""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness import orders, programs, requests
from harness.cluster import Cluster, combined
from harness.node import Kind

SPINNERS_PER_CORE = 2
SYNC_STALL = "2s"
STALLED_SECONDS = 60
# Longer than the probation after which a leader gets its partitions back.
SETTLING_SECONDS = 45
SETTLED_SECONDS = 30


@contextmanager
def running(commands: Sequence[programs.Command]) -> Iterator[None]:
    processes = [subprocess.Popen(programs.tethered(command)) for command in commands]
    try:
        yield
        assert all(process.poll() is None for process in processes), f"one of {commands} has ended"
    finally:
        for process in processes:
            process.terminate()
            process.wait()


def leadership(cluster: Cluster) -> tuple[int, list[int]]:
    """The quorum's epoch, and those of the partitions."""
    cluster.active_controller()
    quorum = cluster.ask(requests.describe_quorum()).topics[0].partitions[0]
    return quorum.leader_epoch, [partition.leader_epoch for partition in cluster.partitions(orders.TOPIC)]


def fencings(cluster: Cluster) -> int:
    return sum(node.log().count(": fenced broker") for node in cluster.nodes)


def expect_leaders(cluster: Cluster, seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for node in cluster.brokers:
            leaders = [partition.leader_id for partition in cluster.partitions(orders.TOPIC, node)]
            assert min(leaders) >= 0, f"{node} shows the leaders {leaders}"
        time.sleep(0.1)


def saturate_cores(cluster: Cluster, minutes: float) -> str:
    before = leadership(cluster), fencings(cluster)
    with running([["sha256sum", "/dev/zero"]] * SPINNERS_PER_CORE * len(os.sched_getaffinity(0))):
        expect_leaders(cluster, 60 * minutes)
        load = os.getloadavg()[0]
    assert (leadership(cluster), fencings(cluster)) == before
    return f"{minutes} minutes, ending at a load of {load:.1f}, brought no election and no fencing"


def stall_syncs(cluster: Cluster, folder: Path) -> str:
    before = leadership(cluster)[0], fencings(cluster)
    calls, trace = "fsync,fdatasync", folder / "syncs"
    tracer = ["strace", "-qq", "-f", "-o", trace, f"--trace={calls}"]
    tracer += [f"--inject={calls}:delay_enter={SYNC_STALL}", *(f"-p{node.pid}" for node in cluster.nodes)]
    with running([tracer]):
        # So that the quorum has something to sync as well.
        cluster.ask(requests.create_topic("during-the-stall", 1, 3, {}))
        expect_leaders(cluster, STALLED_SECONDS)
    stalls = trace.read_text().count("DELAYED")
    assert stalls > 0, "no sync was delayed"
    expect_leaders(cluster, SETTLING_SECONDS)
    settled = leadership(cluster)
    expect_leaders(cluster, SETTLED_SECONDS)
    assert leadership(cluster) == settled
    return (
        f"{stalls} syncs stalled for {SYNC_STALL} each, with {settled[0] - before[0]} elections and "
        f"{fencings(cluster) - before[1]} fencings; every partition had a leader all along"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("strain", choices=["cores", "syncs"])
    parser.add_argument("--minutes", type=float, default=10, help="for cores")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="skidway-strain-"))
    print(f"The nodes' logs and data are in {folder}, and stay there after a failure.")
    with Cluster(folder, combined(Kind.SKIDWAY, 3)) as cluster:
        cluster.start()
        cluster.create_topic(orders.TOPIC, orders.PARTITIONS, 3)
        with orders.OrderProducer(cluster.bootstrap) as producer:
            is_cores = options.strain == "cores"
            outcome = saturate_cores(cluster, options.minutes) if is_cores else stall_syncs(cluster, folder)
            cluster.wait_for_isr(orders.TOPIC, cluster.brokers)
            producer.finish()
        assert not producer.failures, producer.failures[:3]
        orders.audit(cluster.bootstrap, producer.acknowledged)
    print(f"{outcome}. All {producer.sent:,} orders came through whole.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
