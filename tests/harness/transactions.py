"""A transactional producer that tests step by hand, and a partition as a read_committed consumer sees it."""

import enum
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from kafka.protocol.admin import DescribeProducersRequest, DescribeTransactionsRequest
from kafka.protocol.metadata import FindCoordinatorRequest
from kafka.protocol.producer import (
    AddOffsetsToTxnRequest,
    AddPartitionsToTxnRequest,
    EndTxnRequest,
    InitProducerIdRequest,
    TxnOffsetCommitRequest,
    WriteTxnMarkersRequest,
)
from kafka.record import MemoryRecords

from harness import batches, logs, requests
from harness.cluster import Cluster
from harness.groups import MOVING, Group
from harness.node import Node
from harness.wire import Code

STATE_TOPIC = "__transaction_state"
TRANSACTIONAL_ATTRIBUTE = 0x10
READ_COMMITTED = 1
COMMIT, ABORT = True, False
# Produce tells an older client to try again with NOT_ENOUGH_REPLICAS.
PASSING = (*MOVING, Code.CONCURRENT_TRANSACTIONS, Code.NOT_ENOUGH_REPLICAS)


def small_state_topics(replicas: int, partitions: int = 1) -> dict[str, object]:
    """A broker's settings under which coordinators are quick to start, also on fewer than three brokers."""
    return {
        "offsets.topic.num.partitions": partitions,
        "transaction.state.log.num.partitions": partitions,
        "transaction.state.log.replication.factor": replicas,
        "transaction.state.log.min.isr": 2 if replicas > 2 else 1,
    }


def coordinator(cluster: Cluster, transactional_id: str) -> Node:
    def running() -> Node | None:
        request = FindCoordinatorRequest(version=4, key_type=1, coordinator_keys=[transactional_id])
        (found,) = cluster.ask(request).coordinators
        node = cluster.node(found.node_id) if found.error_code == Code.NONE else None
        return node if node and node.running else None

    return cluster.wait_for(f"a coordinator of {transactional_id}", running)


def describe(cluster: Cluster, transactional_id: str) -> Any:
    request = DescribeTransactionsRequest(version=0, transactional_ids=[transactional_id])
    return cluster.ask(request, coordinator(cluster, transactional_id)).transaction_states[0]


class Protocol(enum.Enum):
    # The client adds partitions itself, and the broker verifies that.
    OLDER = enum.auto()
    # Writes add their partitions, and every transaction has an epoch of its own.
    KIP_890 = enum.auto()


class Partition:
    """Partition 0 of a topic, at whichever node leads it."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self.cluster, self.topic = cluster, topic

    def ask(self, request: Any) -> Any:
        return self.cluster.ask(request, self.cluster.leader(self.topic))

    def append(self, value: bytes) -> int:
        """Outside any transaction."""
        with self.cluster.connect_to_leader(self.topic) as leader:
            return leader.append(self.topic, value)

    def fetch(self, offset: int, **options: int) -> Any:
        request = requests.fetch(self.topic, 0, offset, **options)
        request.isolation_level = READ_COMMITTED
        answer = self.ask(request).responses[0].partitions[0]
        assert answer.error_code == Code.NONE, answer
        return answer

    def offset(self, timestamp: int = requests.LATEST, isolation_level: int = READ_COMMITTED) -> int:
        request = requests.list_offsets(self.topic, 0, timestamp)
        request.isolation_level = isolation_level
        answer = self.ask(request).topics[0].partitions[0]
        assert answer.error_code == Code.NONE, answer
        return int(answer.offset)

    def aborted(self, offset: int, **options: int) -> list[tuple[int, int]]:
        """The producer id and first offset of each transaction that a fetch from there names."""
        listed = self.fetch(offset, **options).aborted_transactions or []
        return [(each.producer_id, each.first_offset) for each in listed]

    def committed(self, offset: int = 0, **options: int) -> list[bytes]:
        """The values up to the last stable offset. Each fetch is judged by its own aborted list alone."""
        values: list[bytes] = []
        while offset < (answer := self.fetch(offset, **options)).last_stable_offset:
            aborted = {(each.producer_id, each.first_offset) for each in answer.aborted_transactions or []}
            for batch in MemoryRecords(bytes(answer.records)):
                offset = batch.next_offset
                begun = {each for each in aborted if each[0] == batch.producer_id and each[1] < offset}
                if batch.is_control_batch:
                    aborted -= begun
                elif not (batch.is_transactional and begun):
                    values += [each.value for each in batch if each.key != logs.FILLER_KEY]
        return values

    def wait_until_stable(self) -> None:
        def is_stable() -> bool:
            return self.offset() == self.offset(isolation_level=0)

        self.cluster.wait_for(f"the transactions in {self.topic} to end", is_stable)

    def producers(self) -> dict[int, Any]:
        asked = DescribeProducersRequest.TopicRequest(name=self.topic, partition_indexes=[0])
        answer = self.ask(DescribeProducersRequest(version=0, topics=[asked])).topics[0].partitions[0]
        assert answer.error_code == Code.NONE, answer
        return {each.producer_id: each for each in answer.active_producers}

    def write_abort_marker(self, producer_id: int, epoch: int, coordinator_epoch: int) -> int:
        marker_type = WriteTxnMarkersRequest.WritableTxnMarker
        marker = marker_type(
            producer_id=producer_id,
            producer_epoch=epoch,
            transaction_result=ABORT,
            topics=[marker_type.WritableTxnMarkerTopic(name=self.topic, partition_indexes=[0])],
            coordinator_epoch=coordinator_epoch,
        )
        answer = self.ask(WriteTxnMarkersRequest(version=1, markers=[marker]))
        return int(answer.markers[0].topics[0].partitions[0].error_code)


class Producer:
    """Its methods try again while the answer says to, and return any other error code.

    A `copy.copy` of it is a zombie: one that goes on with the epoch of that moment.
    """

    def __init__(
        self, cluster: Cluster, id: str, protocol: Protocol = Protocol.KIP_890, timeout_ms: int = 600_000
    ) -> None:
        self.cluster, self.id, self.protocol, self.timeout_ms = cluster, id, protocol, timeout_ms
        self.producer_id = self.epoch = -1
        self._sequences: Counter[tuple[str, int]] = Counter()
        assert self.init() == Code.NONE

    def coordinator(self) -> Node:
        return coordinator(self.cluster, self.id)

    def _settled(self, ask: Callable[[], Any], field: str = "error_code") -> Any:
        def answered() -> list[Any]:
            answer = ask()
            return [] if getattr(answer, field) in PASSING else [answer]

        return self.cluster.wait_for(f"a final answer for {self.id}", answered, interval=0.01)[0]

    def _ask(self, request: Any) -> Any:
        return self.cluster.ask(request, self.coordinator())

    def _identity(self) -> dict[str, object]:
        return {"transactional_id": self.id, "producer_id": self.producer_id, "producer_epoch": self.epoch}

    def _adopt(self, answer: Any) -> int:
        if answer.error_code == Code.NONE and answer.producer_id >= 0:
            self.producer_id, self.epoch = answer.producer_id, answer.producer_epoch
        return int(answer.error_code)

    def init(self, version: int = 5) -> int:
        """The first call starts a new instance; a later one asks for the next epoch of this one."""
        request = InitProducerIdRequest(
            version=version, transaction_timeout_ms=self.timeout_ms, **self._identity()
        )
        return self._adopt(self._settled(lambda: self._ask(request)))

    def add(self, *topics: str, version: int = 3) -> list[int]:
        topic_type = AddPartitionsToTxnRequest.AddPartitionsToTxnTopic
        request = AddPartitionsToTxnRequest(
            version=version,
            v3_and_below_topics=[topic_type(name=topic, partitions=[0]) for topic in topics],
            **{f"v3_and_below_{key}": value for key, value in self._identity().items()},
        )
        results: dict[str, Any] = {}

        def ask() -> Any:
            for topic in self._ask(request).results_by_topic_v3_and_below:
                results[topic.name] = topic.results_by_partition[0]
            return results[topics[0]]

        self._settled(ask, "partition_error_code")
        return [results[topic].partition_error_code for topic in topics]

    def produce(
        self,
        partition: Partition,
        values: Sequence[bytes],
        version: int | None = None,
        sequence: int | None = None,
        **options: Any,
    ) -> Any:
        """Only the Produce request. Returns the partition's part of the response."""
        counted = (partition.topic, self.epoch)
        sequence = self._sequences[counted] if sequence is None else sequence
        producer = (self.producer_id, self.epoch, sequence)
        batch = batches.batch(values, producer=producer, attributes=TRANSACTIONAL_ATTRIBUTE, **options)
        request = requests.produce(partition.topic, 0, batch)
        request.API_VERSION = version or (12 if self.protocol is Protocol.KIP_890 else 11)
        request.transactional_id = self.id
        answer = self._settled(lambda: partition.ask(request).responses[0].partition_responses[0])
        if answer.error_code == Code.NONE:
            self._sequences[counted] = max(self._sequences[counted], sequence + len(values))
        return answer

    def write(self, partition: Partition, *values: bytes, **options: Any) -> int:
        """One batch in the transaction, which must succeed. Returns its offset."""
        if self.protocol is Protocol.OLDER:
            assert self.add(partition.topic) == [Code.NONE]
        answer = self.produce(partition, values, **options)
        assert answer.error_code == Code.NONE, answer
        return int(answer.base_offset)

    def add_offsets(self, group: Group) -> int:
        request = AddOffsetsToTxnRequest(version=4, group_id=group.id, **self._identity())
        return int(self._settled(lambda: self._ask(request)).error_code)

    def send_offset(self, group: Group, topic: str, offset: int, **member: object) -> int:
        """Only the TxnOffsetCommit request."""
        topic_type = TxnOffsetCommitRequest.TxnOffsetCommitRequestTopic
        partition = topic_type.TxnOffsetCommitRequestPartition(
            partition_index=0, committed_offset=offset, committed_metadata=""
        )
        request = TxnOffsetCommitRequest(
            version=5 if self.protocol is Protocol.KIP_890 else 4,
            group_id=group.id,
            topics=[topic_type(name=topic, partitions=[partition])],
            **self._identity() | member,
        )
        return int(self._settled(lambda: group.ask(request).topics[0].partitions[0]).error_code)

    def commit_offset(self, group: Group, topic: str, offset: int, **member: object) -> int:
        if self.protocol is Protocol.OLDER:
            assert self.add_offsets(group) == Code.NONE
        return self.send_offset(group, topic, offset, **member)

    def end(self, committed: bool, version: int | None = None) -> int:
        version = version or (5 if self.protocol is Protocol.KIP_890 else 4)
        request = EndTxnRequest(version=version, committed=committed, **self._identity())
        return self._adopt(self._settled(lambda: self._ask(request)))

    def finish(self, committed: bool) -> None:
        """Ends the transaction, which must succeed, and waits until its markers are written."""
        assert self.end(committed) == Code.NONE
        self.wait_for_state("CompleteCommit" if committed else "CompleteAbort")

    def describe(self) -> Any:
        return self._settled(lambda: describe(self.cluster, self.id))

    def wait_for_state(self, state: str) -> None:
        self.cluster.wait_for(
            f"{self.id} to be in {state}", lambda: self.describe().transaction_state == state, interval=0.01
        )
