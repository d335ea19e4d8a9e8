"""What a start after kill -9 reads, and how long it takes, with little data and with ten times as much."""

import time
from typing import Any

from contenders import Brokers, Contender
from events import RECORD_BYTES, RECORDS_PER_BATCH, event
from harness import batches, requests
from harness.node import Node
from harness.wire import Code, Connection
from workloads import Figure, Figures, poll_until

PARTITIONS = 1000
RECORDS_PER_REQUEST = 800
REQUESTS_UNDER_WAY = 5
# Just under 1 MB.
RECORDS_PER_BULK_BATCH = 992


def produce_request(topic: str, partitions: range, batch: bytes) -> Any:
    request = requests.produce(topic, 0, batch)
    (data,) = request.topic_data
    data.partition_data = [data.PartitionProduceData(index=index, records=batch) for index in partitions]
    return request


def load(node: Node, topic: str, producer_id: int, offsets: range, batch_records: int) -> None:
    """Writes the same records to every partition."""

    def take_answer() -> None:
        for answer in connection.receive().responses[0].partition_responses:
            if answer.error_code != Code.NONE:
                raise RuntimeError(f"a batch for {topic} was refused: {answer}")

    under_way, per_request = 0, max(RECORDS_PER_REQUEST // batch_records, 1)
    with Connection(node.port) as connection:
        for first in offsets[::batch_records]:
            values = [event(offset) for offset in range(first, min(first + batch_records, offsets.stop))]
            batch = batches.batch(values, producer=(producer_id, 0, first))
            for partition in range(0, PARTITIONS, per_request):
                if under_way == REQUESTS_UNDER_WAY:
                    take_answer()
                    under_way -= 1
                connection.send(produce_request(topic, range(partition, partition + per_request), batch))
                under_way += 1
        for _ in range(under_way):
            take_answer()


def crash_and_start(node: Node, topic: str, end_offset: int) -> tuple[float, int]:
    """The seconds until every partition gives its end offset, and the bytes read by then."""
    node.kill()
    request = requests.list_offsets(topic, 0, requests.LATEST)
    (asked,) = request.topics
    asked.partitions = [
        asked.ListOffsetsPartition(partition_index=index, timestamp=requests.LATEST)
        for index in range(PARTITIONS)
    ]

    def serves() -> bool:
        node.check_health()
        with Connection(node.port) as connection:
            answers = connection.call(request).topics[0].partitions
        return [answer.offset for answer in answers] == [end_offset] * PARTITIONS

    began = time.monotonic()
    node.start()
    return poll_until(f"every partition to end at offset {end_offset}", serves, began), node.bytes_read()


def check_last_batches(node: Node, topic: str, end_offset: int) -> None:
    offsets = range(end_offset - RECORDS_PER_BATCH, end_offset)
    with Connection(node.port) as connection:
        for partition in range(PARTITIONS):
            answer = connection.call(requests.fetch(topic, partition, offsets.start))
            if batches.values(answer.responses[0].partitions[0].records) != list(map(event, offsets)):
                raise RuntimeError(
                    f"the last records of {topic}-{partition} did not come back as they were sent"
                )


def after_kill(contender: Contender, topic: str, batches_per_partition: int) -> Figures:
    assert isinstance(contender, Brokers)
    cluster = contender.cluster
    (node,) = cluster.nodes
    cluster.start()
    cluster.create_topic(topic, PARTITIONS)
    producer_id = cluster.producer_id()
    many = batches_per_partition * RECORDS_PER_BATCH
    few = max(batches_per_partition // 10, 1) * RECORDS_PER_BATCH
    figures: Figures = {}
    for before, records in ((0, few), (few, many)):
        # Both kills follow the same traffic. What comes before that is written the quickest way.
        load(node, topic, producer_id, range(before, records - few), RECORDS_PER_BULK_BATCH)
        load(node, topic, producer_id, range(records - few, records), RECORDS_PER_BATCH)
        seconds, bytes_read = crash_and_start(node, topic, records)
        check_last_batches(node, topic, records)
        stored = f"{PARTITIONS * records * RECORD_BYTES / 1e9:.2g} GB"
        figures = {
            Figure(f"{stored}: start to serving, ms"): 1000 * seconds,
            Figure(f"{stored}: read by then, MB"): bytes_read / 1e6,
        } | figures
    return figures
