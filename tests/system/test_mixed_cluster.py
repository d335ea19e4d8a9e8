"""A skidway broker and a Kafka broker share a topic, under controllers of either kind."""

import itertools

import pytest

from harness.node import Kind, Node, Role


@pytest.mark.parametrize("controllers", ["three of ours", "one of Kafka's"])
def test_brokers_of_both_kinds_lead_in_turn(start_cluster, kind, controllers):
    quorum = (
        [(kind, Role.CONTROLLER)] * 3 if controllers == "three of ours" else [(Kind.KAFKA, Role.CONTROLLER)]
    )
    # So that a broker which comes late, or comes back, has to load the other kind's snapshot.
    settings = {"metadata.log.max.record.bytes.between.snapshots": 300}
    # Leadership moves only when the test says.
    settings["auto.leader.rebalance.enable"] = "false"
    cluster = start_cluster([*quorum, (kind, Role.BROKER), (Kind.KAFKA, Role.BROKER)], settings)
    ours, kafkas = cluster.brokers
    topic = cluster.create_topic("shared", replicas=[ours, kafkas], configs={"min.insync.replicas": 1})
    written = []

    def write_through(node):
        assert cluster.leader(topic) is node
        with cluster.connect_to_leader(topic) as leader:
            for _ in range(20):
                written.append(b"record %d through %s " % (len(written), node.kind.encode()) * 500)
                assert leader.append(topic, written[-1]) == len(written) - 1
            assert leader.read_values(topic) == written

    write_through(ours)
    for end, (leaving, staying) in itertools.product(
        (Node.stop, Node.kill), ((ours, kafkas), (kafkas, ours))
    ):
        cluster.wait_for_isr(topic, cluster.brokers)
        end(leaving)
        write_through(staying)
        cluster.restart(leaving)
        cluster.wait_for_isr(topic, cluster.brokers)
        write_through(staying)

    cluster.wait_for_isr(topic, cluster.brokers)
    for node in cluster.brokers:
        node.stop()
    ours_log, kafkas_log = (
        (node.data / f"{topic}-0" / f"{0:020}.log").read_bytes() for node in cluster.brokers
    )
    assert ours_log == kafkas_log
