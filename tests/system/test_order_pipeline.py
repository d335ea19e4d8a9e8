"""An order pipeline loses nothing while one part after another is killed with -9."""

from contextlib import ExitStack

import pytest

from harness import orders
from harness.cluster import combined, separate
from harness.node import kill_together
from harness.orders import Member, OrderProducer


class Pipeline:
    def __init__(self, cluster, folder, running):
        self.cluster = cluster
        self.groups = {
            group: [
                running.enter_context(Member(cluster.bootstrap, group, folder / f"{group}-{index}"))
                for index in range(size)
            ]
            for group, size in {"fulfillment": 8, "analytics": 1}.items()
        }
        self.members = [member for group in self.groups.values() for member in group]
        self.producer = running.enter_context(OrderProducer(cluster.bootstrap))

    def wait_until_flowing(self, without=None):
        """Until a second's worth of new orders is acknowledged, and every member has read more."""
        goal = self.producer.sent + orders.RATE
        self.cluster.wait_for(
            "new orders to be acknowledged", lambda: self.producer.is_acknowledged_up_to(goal)
        )
        before = {member: member.progress() for member in self.members if member is not without}
        self.cluster.wait_for(
            "every member to read on", lambda: all(member.progress() > old for member, old in before.items())
        )

    def wait_until_read(self, group, count):
        def has_all():
            return set().union(*(member.received() for member in self.groups[group])) >= set(range(count))

        self.cluster.wait_for(f"{group} to read {count} orders", has_all, interval=0.5)

    def bring_back(self, *nodes):
        self.cluster.restart(*nodes)
        self.cluster.wait_for_isr(orders.TOPIC, self.cluster.brokers)
        self.wait_until_flowing()

    def survive_the_loss_of_a_consumer(self):
        member = self.groups["fulfillment"][0]
        member.kill()
        self.wait_until_flowing(without=member)
        self.wait_until_read("fulfillment", self.producer.sent)
        member.start()
        self.wait_until_flowing()

    def survive_the_loss_of(self, node):
        node.kill()
        self.wait_until_flowing()
        self.bring_back(node)


@pytest.mark.parametrize("roles", ["combined", "separate"])
def test_no_acknowledged_order_is_lost_repeated_or_reordered(start_cluster, kind, tmp_path, roles):
    cluster = start_cluster(combined(kind, 3) if roles == "combined" else separate(kind, 3, 3))
    cluster.create_topic(orders.TOPIC, orders.PARTITIONS, 3, {"min.insync.replicas": 2})
    with ExitStack() as running:
        pipeline = Pipeline(cluster, tmp_path, running)
        pipeline.wait_until_flowing()

        pipeline.survive_the_loss_of_a_consumer()
        leaders = {partition.leader_id for partition in cluster.partitions(orders.TOPIC)}
        pipeline.survive_the_loss_of(cluster.node(min(leaders - {cluster.active_controller().id})))
        pipeline.survive_the_loss_of(cluster.active_controller())
        kill_together(cluster.nodes)
        pipeline.bring_back(*cluster.nodes)

        producer = pipeline.producer
        producer.finish()
        assert not producer.failures
        assert len(producer.acknowledged) == producer.sent
        for group in pipeline.groups:
            pipeline.wait_until_read(group, producer.sent)
        orders.audit(cluster.bootstrap, producer.acknowledged)
    cluster.wait_for_isr(orders.TOPIC, cluster.brokers)
