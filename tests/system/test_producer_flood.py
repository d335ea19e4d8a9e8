"""What partitions remember of producers stays within a share of the memory budget."""

import pytest
from kafka.protocol.admin import DescribeProducersRequest

from harness import requests
from harness.batches import batch
from harness.cluster import combined
from harness.wire import Connection

BUDGET_BYTES = 1 << 20
MOST_PRODUCERS = BUDGET_BYTES // 4 // 200


def remembered(connection, topic):
    asked = DescribeProducersRequest.TopicRequest(name=topic, partition_indexes=[0])
    answer = connection.call(DescribeProducersRequest(version=0, topics=[asked])).topics[0].partitions[0]
    return {each.producer_id for each in answer.active_producers}


@pytest.mark.skidway_only
def test_a_flood_of_producers_costs_only_the_longest_silent_of_its_own_partition(start_cluster, kind):
    cluster = start_cluster(combined(kind, 3), {"memory.budget.bytes": BUDGET_BYTES, "num.event.loops": 1})
    for topic in ("quiet", "flooded"):
        cluster.create_topic(topic, 1, 3)
    payment = batch([b"payment"], producer=(0, 0, 0))
    flood = range(1, 4 * MOST_PRODUCERS)
    with (
        Connection(cluster.leader("quiet").port) as quiet,
        Connection(cluster.leader("flooded").port) as flooded,
    ):
        assert quiet.produce("quiet", payment).base_offset == 0
        for first in flood[::500]:
            ids = range(first, min(first + 500, flood.stop))
            flooded.send(*(requests.produce("flooded", 0, batch([b"x"], producer=(n, 0, 0))) for n in ids))
            assert all(flooded.receive().responses[0].partition_responses[0].error_code == 0 for _ in ids)
        assert quiet.produce("quiet", payment).base_offset == 0, "the retry was stored again"

    for node in cluster.nodes:
        with Connection(node.port) as replica:
            cluster.wait_for(
                "the flood to be thinned",
                lambda there=replica: len(remembered(there, "flooded")) <= MOST_PRODUCERS,
            )
            assert remembered(replica, "flooded") >= set(flood[-MOST_PRODUCERS // 2 :])
