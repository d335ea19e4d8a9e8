"""How long a producer goes without an acknowledgement when a node that leads some of its partitions fails."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from contenders import Brokers, Contender
from harness import orders
from harness.cluster import Cluster
from harness.node import Node
from workloads import Figure, Figures

RECORDS_PER_SECOND = 1000

# With its own defaults, the client's timeouts would be what is measured.
IMPATIENT = {
    "linger.ms": 0,
    "request.timeout.ms": 1000,
    "socket.timeout.ms": 1000,
    "socket.connection.setup.timeout.ms": 1000,
    "retry.backoff.ms": 10,
    "retry.backoff.max.ms": 50,
    "reconnect.backoff.ms": 10,
    "reconnect.backoff.max.ms": 50,
    "topic.metadata.refresh.interval.ms": 250,
    "log_level": 0,
}


@contextmanager
def killed(node: Node) -> Iterator[None]:
    node.kill()
    yield
    node.start()


def longest_gap(
    brokers: Brokers, topic: str, fault: Callable[[Node], AbstractContextManager[None]], of_controller: bool
) -> float:
    cluster: Cluster = brokers.cluster
    cluster.wait_until_ready()
    # The topic is small, and stays: after these faults Kafka does not always remove a deleted one's folders.
    cluster.create_topic(topic, orders.PARTITIONS, brokers.nodes, {"min.insync.replicas": 2})
    with orders.OrderProducer(cluster.bootstrap, topic, RECORDS_PER_SECOND, IMPATIENT) as producer:

        def wait_until_flowing() -> None:
            goal = producer.sent + RECORDS_PER_SECOND
            cluster.wait_for("orders to be acknowledged", lambda: producer.is_acknowledged_up_to(goal))

        wait_until_flowing()
        controller = cluster.active_controller()
        victim = (
            controller if of_controller else next(node for node in cluster.nodes if node is not controller)
        )
        producer.longest_gaps.clear()
        with fault(victim):
            wait_until_flowing()
            gap = max(producer.longest_gaps.values())
        cluster.wait_until_ready()
        cluster.wait_for_isr(topic, cluster.brokers)
        producer.finish()
        orders.audit(cluster.bootstrap, producer.acknowledged, topic)
    return gap


def gaps(contender: Contender, topic: str, _size: int) -> Figures:
    assert isinstance(contender, Brokers)
    cases = {
        "kill -9 of a leader": (killed, False),
        "kill -9 of a leader that is the active controller": (killed, True),
        "a frozen leader": (Node.frozen, False),
        "a frozen leader that is the active controller": (Node.frozen, True),
    }
    return {
        Figure(f"longest gap, {name}, ms"): 1000 * longest_gap(contender, f"{topic}-{number}", *case)
        for number, (name, case) in enumerate(cases.items())
    }
