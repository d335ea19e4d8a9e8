"""A rolling restart as docs/operations.md describes it: nothing but `safe-to-stop` sets its pace."""

from collections.abc import Callable

from harness import orders, programs
from harness.cluster import Cluster
from harness.node import Node


def wait_until_safe_to_stop(cluster: Cluster, node: Node) -> None:
    words = f"cluster safe-to-stop {node.id} --wait --timeout-ms 90000 --bootstrap-server {cluster.bootstrap}"
    programs.run([programs.skidway_binary(), *words.split()])


def roll(
    cluster: Cluster, producer: orders.OrderProducer, meanwhile: Callable[[Node], None] = lambda _: None
) -> None:
    """Restarts each node. While one is down, every partition has to acknowledge new orders."""
    for node in cluster.nodes:
        wait_until_safe_to_stop(cluster, node)
        node.stop()
        wait_for_new_orders(cluster, producer)
        meanwhile(node)
        node.start()
    cluster.wait_until_ready()
    cluster.wait_for_isr(orders.TOPIC, cluster.brokers)


def wait_for_new_orders(cluster: Cluster, producer: orders.OrderProducer) -> None:
    count = producer.sent + orders.CUSTOMERS
    cluster.wait_for("new orders to be acknowledged", lambda: producer.is_acknowledged_up_to(count))


def finish_and_audit(cluster: Cluster, producer: orders.OrderProducer) -> None:
    producer.finish()
    assert not producer.failures, producer.failures[:3]
    assert len(orders.audit(cluster.bootstrap, producer.acknowledged)) == producer.sent
