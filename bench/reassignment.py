"""What it costs to give partitions with one replica two more."""

import hashlib

from contenders import PARTITIONS, Brokers, Contender
from events import RECORD_BYTES, RECORDS_PER_BATCH, event
from harness import batches, requests
from harness.messages import request
from harness.node import Node
from harness.wire import Code
from workloads import Figures, per_gigabyte, read_clocks, settle_machine

BATCHES_PER_BURST = 100


def digest(node: Node, topic: str, partition: int) -> bytes:
    total = hashlib.blake2b()
    for segment in sorted((node.data / f"{topic}-{partition}").glob("*.log")):
        total.update(segment.read_bytes())
    return total.digest()


def load(contender: Brokers, topic: str, bursts: int) -> None:
    batch = batches.batch([event(number) for number in range(RECORDS_PER_BATCH)])
    for partition in range(PARTITIONS):
        with contender.cluster.connect_to_leader(topic, partition) as leader:
            for _ in range(bursts):
                leader.send(*(requests.produce(topic, partition, batch) for _ in range(BATCHES_PER_BURST)))
                answers = [
                    leader.receive().responses[0].partition_responses[0] for _ in range(BATCHES_PER_BURST)
                ]
                if any(answer.error_code != Code.NONE for answer in answers):
                    raise RuntimeError(f"a batch for {topic} was refused")


def cost(contender: Contender, topic: str, bursts: int) -> Figures:
    assert isinstance(contender, Brokers)
    cluster = contender.cluster
    cluster.wait_until_ready()
    cluster.create_topic(topic, PARTITIONS, 1)
    load(contender, topic, bursts)
    ids = [node.id for node in cluster.nodes]
    targets = [
        {
            "partition_index": each.partition_index,
            "replicas": [each.leader_id, *(id for id in ids if id != each.leader_id)],
        }
        for each in cluster.partitions(topic)
    ]
    settle_machine()
    before = read_clocks(contender)
    cluster.ask(request("AlterPartitionReassignments", 0, topics=[{"name": topic, "partitions": targets}]))
    cluster.wait_for(
        "the copies",
        lambda: all(len(each.isr_nodes) == len(ids) for each in cluster.partitions(topic)),
        interval=0.02,
    )
    after = read_clocks(contender, after_writing_back=True)

    for partition in range(PARTITIONS):
        if len({digest(node, topic, partition) for node in cluster.nodes}) != 1:
            raise RuntimeError(f"the copies of {topic}-{partition} differ")
    cluster.delete_topic(topic)
    cluster.wait_for(
        f"the data of {topic} to go", lambda: not list(contender.folder.glob(f"*/data/{topic}-*"))
    )
    copied = (len(ids) - 1) * PARTITIONS * bursts * BATCHES_PER_BURST * RECORDS_PER_BATCH * RECORD_BYTES
    seconds, brokers_cpu, machine_cpu = (end - start for start, end in zip(before, after, strict=True))
    return per_gigabyte(copied, seconds, brokers_cpu, machine_cpu)
