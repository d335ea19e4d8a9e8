"""Cuts the link between sites of two nodes and one, with the active controller on either side in turn."""

import argparse
import shutil
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from harness import batches, orders, programs, requests, rolling
from harness.cluster import Cluster, combined
from harness.node import Kind, Node
from harness.wire import Code, Connection
from soak.network import Network

FAR = 3
# What the smaller site's own clients write to.
KNOCKS = "knocks"
RATE = 1000
# With librdkafka's own timeouts a client takes a minute to give up on a leader that has gone silent.
IMPATIENT = {
    "request.timeout.ms": 1000,
    "socket.timeout.ms": 1000,
    "socket.connection.setup.timeout.ms": 1000,
    "topic.metadata.refresh.interval.ms": 1000,
    "log_level": 2,
}


def round_trip_ms(node: Node) -> float:
    times = []
    with Connection(node.port, host=node.host) as connection:
        for _ in range(21):
            start = time.monotonic()
            connection.call(requests.metadata([]))
            times.append(1000 * (time.monotonic() - start))
    return statistics.median(times)


def make_active_controller(cluster: Cluster, node: Node) -> None:
    """By leaving it the only running voter with the whole log."""
    active = cluster.active_controller()
    if active is node:
        return
    (other,) = set(cluster.nodes) - {active, node}
    other.stop()
    cluster.create_topic("unknown-to-one", replicas=[active, node], configs={"min.insync.replicas": 1})
    active.kill()
    other.start()
    cluster.wait_for(f"{node} to lead the quorum", lambda: cluster.active_controller() is node)
    cluster.restart(active)


def led_by(cluster: Cluster, node: Node, topic: str) -> list[int]:
    return [each.partition_index for each in cluster.partitions(topic, node) if each.leader_id == node.id]


def knock(connections: dict[int, Connection], value: bytes, acks: int = requests.ALL_REPLICAS) -> list[int]:
    """Writes to each partition at the same time, and returns the error codes."""
    for partition, connection in connections.items():
        connection.send(requests.produce(KNOCKS, partition, batches.batch([value]), acks, timeout_ms=500))
    return [each.receive().responses[0].partition_responses[0].error_code for each in connections.values()]


def cut_and_heal(cluster: Cluster, network: Network, producer: orders.OrderProducer, seconds: float) -> str:
    far = cluster.node(FAR)
    cluster.wait_for(
        f"{far} to lead",
        lambda: led_by(cluster, far, KNOCKS) and led_by(cluster, far, orders.TOPIC),
        timeout=400,
    )
    site = "smaller" if cluster.active_controller() is far else "larger"
    with ExitStack() as stack:
        led = led_by(cluster, far, KNOCKS)
        with network.at(far):
            local = {index: stack.enter_context(Connection(far.port, host=far.host)) for index in led}
        cluster.wait_for(
            "the smaller site to take writes", lambda: set(knock(local, b"before")) == {Code.NONE}
        )
        producer.longest_gaps.clear()
        with network.cut_off(far):
            cut = time.monotonic()
            refusals, leader_only_seconds = 0, 0.0
            while (since := time.monotonic() - cut) < seconds:
                if Code.NONE in knock(local, b"cut off", acks=1):
                    leader_only_seconds = since
                codes = knock(local, b"cut off")
                assert Code.NONE not in codes, (
                    f"the smaller site acknowledged a write {since:.1f} s after the cut"
                )
                refusals += len(codes)
                time.sleep(0.02)
            assert Code.NONE not in knock(local, b"cut off", acks=1), "the smaller site still takes acks=1"
            rolling.wait_for_new_orders(cluster, producer)
    healed = time.monotonic()
    for topic in (orders.TOPIC, KNOCKS):
        cluster.wait_for_isr(topic, cluster.brokers)
    rolling.wait_until_safe_to_stop(cluster, cluster.node(1))
    return (
        f"With the controller in the {site} site: the larger paused for at most "
        f"{max(producer.longest_gaps.values()):.1f} s. "
        f"The smaller refused all {refusals} writes with acks=all, "
        f"took its last with acks=1 after {leader_only_seconds:.1f} s, and caught up in "
        f"{time.monotonic() - healed:.1f} s."
    )


def check_copies(cluster: Cluster) -> None:
    for folder in (
        f"{topic}-{index}" for topic in (orders.TOPIC, KNOCKS) for index in range(orders.PARTITIONS)
    ):
        copies = {
            b"".join(segment.read_bytes() for segment in sorted((node.data / folder).glob("*.log")))
            for node in cluster.nodes
        }
        assert len(copies) == 1, f"the replicas of {folder} differ"
        assert b"cut off" not in copies.pop(), f"{folder} has kept what the smaller site took alone"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--round-trip-ms", type=float, default=20)
    parser.add_argument("--cut-seconds", type=float, default=15)
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="skidway-sites-"))
    print(f"The nodes' logs and data are in {folder}, and stay there after a failure.")
    with ExitStack() as stack:
        network = Network(stack)

        def place(node: Node) -> None:
            network.place(node, options.round_trip_ms / 1000 if node.id == FAR else 0)

        cluster = stack.enter_context(Cluster(folder, combined(Kind.SKIDWAY, 3), place=place))
        cluster.start()
        make_active_controller(cluster, cluster.node(FAR))
        distance = round_trip_ms(cluster.node(FAR))
        assert distance >= options.round_trip_ms
        print(f"A request to the smaller site and back takes {distance:.1f} ms.")
        for topic in (orders.TOPIC, KNOCKS):
            cluster.create_topic(topic, orders.PARTITIONS, 3)
        with orders.OrderProducer(cluster.bootstrap, rate=RATE, settings=IMPATIENT) as producer:
            for _ in range(2):
                rolling.wait_for_new_orders(cluster, producer)
                print(cut_and_heal(cluster, network, producer, options.cut_seconds), flush=True)
            rolling.finish_and_audit(cluster, producer)
        programs.run(
            [
                programs.skidway_binary(),
                "doctor",
                "--bootstrap-server",
                cluster.bootstrap,
                "--disk-percent=100",
            ]
        )
    check_copies(cluster)
    print(f"All {producer.sent:,} orders came through whole, and the three copies are the same.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
