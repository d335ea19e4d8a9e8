"""A group as seen over a bare connection to its coordinator, and members that tests step by hand."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kafka.protocol.admin import DeleteGroupsRequest, DescribeGroupsRequest
from kafka.protocol.consumer import (
    HeartbeatRequest,
    JoinGroupRequest,
    LeaveGroupRequest,
    OffsetCommitRequest,
    OffsetDeleteRequest,
    OffsetFetchRequest,
    SyncGroupRequest,
)
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment, ConsumerProtocolSubscription
from kafka.protocol.metadata import FindCoordinatorRequest

from harness import configs
from harness.cluster import Cluster
from harness.messages import request_class
from harness.node import Node
from harness.wire import Code

Partition = tuple[uuid.UUID, int]
MOVING = (Code.COORDINATOR_LOAD_IN_PROGRESS, Code.COORDINATOR_NOT_AVAILABLE, Code.NOT_COORDINATOR)
# Kafka's least session is 45 s unless a broker allows less.
QUICK = {
    "group.consumer.min.session.timeout.ms": 1000,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "group.consumer.heartbeat.interval.ms": 200,
    "group.consumer.assignment.interval.ms": 0,
    "offsets.topic.num.partitions": 1,
}


class Group:
    def __init__(self, cluster: Cluster, id: str) -> None:
        self.cluster = cluster
        self.id = id
        self.node = self.find_coordinator()

    def find_coordinator(self) -> Node:
        """Waits until one has loaded the group."""

        def loaded() -> Node | None:
            (found,) = self.cluster.ask(
                FindCoordinatorRequest(version=4, coordinator_keys=[self.id])
            ).coordinators
            if found.error_code != Code.NONE or not self.cluster.node(found.node_id).running:
                return None
            self.node = self.cluster.node(found.node_id)
            return self.node if self.fetch().error_code not in MOVING else None

        return self.cluster.wait_for(f"a coordinator of {self.id}", loaded)

    def ask(self, request: Any) -> Any:
        return self.cluster.ask(request, self.node)

    def commit(
        self,
        topic: str,
        offsets: Mapping[int, int],
        member: str = "",
        epoch: int = -1,
        version: int = 9,
        metadata: str = "",
        **fields: int,
    ) -> list[int]:
        topic_type = OffsetCommitRequest.OffsetCommitRequestTopic
        partitions = [
            topic_type.OffsetCommitRequestPartition(
                partition_index=index, committed_offset=offset, committed_metadata=metadata
            )
            for index, offset in offsets.items()
        ]
        request = OffsetCommitRequest(
            version=version,
            group_id=self.id,
            member_id=member,
            generation_id_or_member_epoch=epoch,
            topics=[topic_type(name=topic, partitions=partitions)],
            **fields,
        )
        return [partition.error_code for partition in self.ask(request).topics[0].partitions]

    def fetch(self, member: str | None = None, epoch: int = -1) -> Any:
        asked = OffsetFetchRequest.OffsetFetchRequestGroup(
            group_id=self.id, member_id=member, member_epoch=epoch, topics=None
        )
        return self.ask(OffsetFetchRequest(version=9, groups=[asked])).groups[0]

    def offsets(self) -> dict[tuple[str, int], int]:
        answer = self.fetch()
        assert answer.error_code == Code.NONE, answer
        return {
            (topic.name, each.partition_index): each.committed_offset
            for topic in answer.topics
            for each in topic.partitions
        }

    def delete_offsets(self, topic: str, *partitions: int) -> tuple[int, list[int]]:
        topic_type = OffsetDeleteRequest.OffsetDeleteRequestTopic
        named = [topic_type.OffsetDeleteRequestPartition(partition_index=index) for index in partitions]
        answer = self.ask(
            OffsetDeleteRequest(
                version=0, group_id=self.id, topics=[topic_type(name=topic, partitions=named)]
            )
        )
        return answer.error_code, [each.error_code for topic in answer.topics for each in topic.partitions]

    def delete(self) -> int:
        return int(self.ask(DeleteGroupsRequest(version=2, groups_names=[self.id])).results[0].error_code)

    def alter(self, **values: object) -> int:
        """Changes its settings: `session_timeout_ms` stands for consumer.session.timeout.ms."""
        wanted = configs.changes({f"consumer.{key.replace('_', '.')}": each for key, each in values.items()})
        return int(self.ask(configs.alter(((configs.Type.GROUP, self.id), wanted))).responses[0].error_code)

    def describe_classic(self) -> Any:
        return self.ask(DescribeGroupsRequest(version=6, groups=[self.id])).groups[0]

    def describe(self, version: int = 1) -> Any:
        request = request_class("ConsumerGroupDescribe")
        return self.ask(request(version=version, group_ids=[self.id])).groups[0]

    def heartbeat(self, version: int = 1, owned: Iterable[Partition] | None = None, **fields: object) -> Any:
        request = request_class("ConsumerGroupHeartbeat")
        if owned is not None:
            fields["topic_partitions"] = [
                request.TopicPartitions(topic_id=id, partitions=[index]) for id, index in owned
            ]
        return self.ask(request(version=version, **{"group_id": self.id} | fields))

    def settle(self, *members: "Member | ClassicMember") -> None:
        """Steps the members until the group is stable. No partition may have two owners on the way."""

        def stable() -> bool:
            for member in members:
                member.step()
                held = [each for other in members for each in other.partitions()]
                assert len(held) == len(set(held)), f"a partition has two owners: {held}"
            return bool(self.describe().group_state == "Stable" and all(member.step() for member in members))

        self.cluster.wait_for(f"group {self.id} to be stable", stable)


class Member:
    """Under the consumer protocol. It gives up at once whatever it is told to."""

    def __init__(self, group: Group, topics: Sequence[str] | None = None, **fields: object) -> None:
        self.group = group
        self.id = str(uuid.uuid4())
        self.epoch = 0
        self.owned: set[Partition] = set()
        self.fields: dict[str, Any] = {
            "subscribed_topic_names": topics,
            "rebalance_timeout_ms": 60_000,
        } | fields

    def partitions(self) -> list[int]:
        return sorted(index for _, index in self.owned)

    def send(self, **fields: Any) -> Any:
        usual: dict[str, Any] = {"member_id": self.id, "member_epoch": self.epoch, "owned": self.owned}
        return self.group.heartbeat(**self.fields | usual | fields)

    def step(self) -> bool:
        """One heartbeat. Returns whether nothing changed."""
        before = (self.epoch, self.owned)
        answer = self.send()
        assert answer.error_code == Code.NONE, answer
        self.epoch = answer.member_epoch
        self.owned = {
            (each.topic_id, index) for each in answer.assignment.topic_partitions for index in each.partitions
        }
        return before == (self.epoch, self.owned)


class ClassicMember:
    """A cooperative consumer of one topic. As a leader it takes all of `partition_count` for itself."""

    def __init__(
        self, group: Group, topic: str, partition_count: int = 1, protocol_type: str = "consumer"
    ) -> None:
        self.group = group
        self.topic = topic
        self.partition_count = partition_count
        self.protocol_type = protocol_type
        self.id = ""
        self.generation = -1
        self.owned: list[int] = []

    def partitions(self) -> list[int]:
        return self.owned

    def send_join(self) -> Any:
        owned = ConsumerProtocolSubscription.TopicPartition(topic=self.topic, partitions=self.owned)
        subscription = ConsumerProtocolSubscription(version=1, topics=[self.topic], owned_partitions=[owned])
        protocol = JoinGroupRequest.JoinGroupRequestProtocol(
            name="mine", metadata=bytes(subscription.encode())
        )
        return self.group.ask(
            JoinGroupRequest(
                version=3,
                group_id=self.group.id,
                session_timeout_ms=120_000,
                rebalance_timeout_ms=120_000,
                member_id=self.id,
                protocol_type=self.protocol_type,
                protocols=[protocol],
            )
        )

    def join(self) -> None:
        joined = self.send_join()
        assert joined.error_code == Code.NONE, joined
        self.id, self.generation = joined.member_id, joined.generation_id
        everything = ConsumerProtocolAssignment.TopicPartition(
            topic=self.topic, partitions=list(range(self.partition_count))
        )
        mine = bytes(ConsumerProtocolAssignment(version=1, assigned_partitions=[everything]).encode())
        plan = (
            [SyncGroupRequest.SyncGroupRequestAssignment(member_id=self.id, assignment=mine)]
            if joined.members
            else []
        )
        synced = self.group.ask(
            SyncGroupRequest(
                version=3,
                group_id=self.group.id,
                generation_id=self.generation,
                member_id=self.id,
                assignments=plan,
            )
        )
        assert synced.error_code in (Code.NONE, Code.REBALANCE_IN_PROGRESS), synced
        if synced.error_code == Code.NONE:
            assignment = ConsumerProtocolAssignment.decode(synced.assignment)
            self.owned = sorted(index for each in assignment.assigned_partitions for index in each.partitions)

    def heartbeat(self) -> int:
        request = HeartbeatRequest(
            version=3, group_id=self.group.id, generation_id=self.generation, member_id=self.id
        )
        return int(self.group.ask(request).error_code)

    def step(self) -> bool:
        error = self.heartbeat() if self.id else Code.REBALANCE_IN_PROGRESS
        if error != Code.NONE:
            assert error == Code.REBALANCE_IN_PROGRESS
            self.join()
        return error == Code.NONE

    def leave(self) -> None:
        assert (
            self.group.ask(LeaveGroupRequest(version=1, group_id=self.group.id, member_id=self.id)).error_code
            == Code.NONE
        )
