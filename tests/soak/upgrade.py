"""Rolls three loaded nodes from an earlier commit's binary to the present one. No order may fail."""

import argparse
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from harness import orders, programs, rolling
from harness.cluster import Cluster, combined
from harness.node import Kind, Node


def build(commit: str) -> Path:
    """Builds it once, in the cache."""
    git = ["git", "-C", programs.ROOT]
    name = programs.run(
        [*git, "rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}"]
    ).stdout.strip()
    binary = programs.cache() / "commits" / name
    if not binary.exists():
        binary.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=binary.parent) as folder:
            programs.run([*git, "archive", "--output", Path(folder, "tree.tar"), name])
            programs.run(["tar", "-xf", "tree.tar"], cwd=Path(folder))
            subprocess.run(["make", "build"], cwd=folder, check=True)
            Path(folder, "build", "skidway").rename(binary)
    return binary


def roll_to(binary: Path, cluster: Cluster, producer: orders.OrderProducer) -> None:
    def replace(node: Node) -> None:
        node.binary = binary

    start = time.monotonic()
    rolling.roll(cluster, producer, replace)
    assert {Path(f"/proc/{node.pid}/exe").resolve() for node in cluster.nodes} == {binary}
    print(f"Rolled to {binary} in {time.monotonic() - start:.1f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", help="a commit, or the path of a binary")
    parser.add_argument("--and-back", action="store_true", help="then roll back to it")
    options = parser.parse_args()
    earlier = Path(options.earlier).resolve() if Path(options.earlier).is_file() else build(options.earlier)
    folder = Path(tempfile.mkdtemp(prefix="skidway-upgrade-"))
    print(f"The nodes' logs and data are in {folder}, and stay there after a failure.")
    with Cluster(folder, combined(Kind.SKIDWAY, 3)) as cluster:
        for node in cluster.nodes:
            node.binary = earlier
        cluster.start()
        cluster.create_topic(orders.TOPIC, orders.PARTITIONS, 3)
        with (
            orders.OrderProducer(cluster.bootstrap) as producer,
            orders.Member(cluster.bootstrap, "billing", folder / "receipts") as member,
        ):
            cluster.wait_for("the group to read", member.progress)
            roll_to(programs.skidway_binary(), cluster, producer)
            if options.and_back:
                roll_to(earlier, cluster, producer)
            rolling.wait_for_new_orders(cluster, producer)
            rolling.finish_and_audit(cluster, producer)
            cluster.wait_for("the group to read every order", lambda: len(member.received()) == producer.sent)
    gap = max(producer.longest_gaps.values())
    print(
        f"All {producer.sent:,} orders came through whole. The longest wait of a partition was {gap:.2f} s."
    )
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
