"""The requests that tests send by hand, encoded by kafka-python rather than by skidway's codecs."""

from collections.abc import Mapping, Sequence
from typing import Any

from kafka.protocol.admin import (
    AlterReplicaLogDirsRequest,
    CreateTopicsRequest,
    DeleteRecordsRequest,
    DeleteTopicsRequest,
    DescribeLogDirsRequest,
    DescribeQuorumRequest,
)
from kafka.protocol.consumer import FetchRequest, ListOffsetsRequest
from kafka.protocol.metadata import MetadataRequest
from kafka.protocol.producer import InitProducerIdRequest, ProduceRequest

LATEST = -1
EARLIEST = -2
LARGEST_TIMESTAMP = -3
ALL_REPLICAS = -1
TIMEOUT_MS = 30_000


def metadata(topics: Sequence[str] | None, create: bool = False) -> Any:
    named = None if topics is None else [MetadataRequest.MetadataRequestTopic(name=name) for name in topics]
    return MetadataRequest(version=12, topics=named, allow_auto_topic_creation=create)


def create_topic(
    name: str, partitions: int, replicas: int, configs: Mapping[str, object], assignments: Sequence[Any] = ()
) -> Any:
    topic_type = CreateTopicsRequest.CreatableTopic
    topic = topic_type(
        name=name,
        num_partitions=partitions,
        replication_factor=replicas,
        assignments=list(assignments),
        configs=[
            topic_type.CreatableTopicConfig(name=key, value=str(value)) for key, value in configs.items()
        ],
    )
    return CreateTopicsRequest(version=7, topics=[topic], timeout_ms=TIMEOUT_MS)


def create_placed_topic(name: str, brokers: Sequence[int], configs: Mapping[str, object]) -> Any:
    assignment = CreateTopicsRequest.CreatableTopic.CreatableReplicaAssignment
    return create_topic(name, -1, -1, configs, [assignment(partition_index=0, broker_ids=list(brokers))])


def delete_topic(name: str) -> Any:
    topic = DeleteTopicsRequest.DeleteTopicState(name=name)
    return DeleteTopicsRequest(version=6, topics=[topic], timeout_ms=TIMEOUT_MS)


def alter_replica_log_dirs(topic: str, partition: int, directory: object, version: int = 2) -> Any:
    dir_type = AlterReplicaLogDirsRequest.AlterReplicaLogDir
    topics = [dir_type.AlterReplicaLogDirTopic(name=topic, partitions=[partition])]
    return AlterReplicaLogDirsRequest(version=version, dirs=[dir_type(path=str(directory), topics=topics)])


def describe_log_dirs(topics: Mapping[str, Sequence[int]] | None = None, version: int = 4) -> Any:
    topic_type = DescribeLogDirsRequest.DescribableLogDirTopic
    named = (
        None if topics is None else [topic_type(topic=name, partitions=list(topics[name])) for name in topics]
    )
    return DescribeLogDirsRequest(version=version, topics=named)


def delete_records(topic: str, partition: int, before: int) -> Any:
    topic_type = DeleteRecordsRequest.DeleteRecordsTopic
    wanted = topic_type.DeleteRecordsPartition(partition_index=partition, offset=before)
    topics = [topic_type(name=topic, partitions=[wanted])]
    return DeleteRecordsRequest(version=2, topics=topics, timeout_ms=TIMEOUT_MS)


def describe_quorum(version: int = 1) -> Any:
    topic_type = DescribeQuorumRequest.TopicData
    topic = topic_type(
        topic_name="__cluster_metadata", partitions=[topic_type.PartitionData(partition_index=0)]
    )
    return DescribeQuorumRequest(version=version, topics=[topic])


def init_producer_id() -> Any:
    return InitProducerIdRequest(version=4, transactional_id=None, transaction_timeout_ms=TIMEOUT_MS)


def produce(
    topic: str, partition: int, records: bytes, acks: int = ALL_REPLICAS, timeout_ms: int = TIMEOUT_MS
) -> Any:
    topic_type = ProduceRequest.TopicProduceData
    data = topic_type(
        name=topic, partition_data=[topic_type.PartitionProduceData(index=partition, records=records)]
    )
    return ProduceRequest(
        version=11, transactional_id=None, acks=acks, timeout_ms=timeout_ms, topic_data=[data]
    )


def fetch(
    topic: str, partition: int, offset: int, wait_ms: int = 0, min_bytes: int = 1, max_bytes: int = 32 << 20
) -> Any:
    topic_type = FetchRequest.FetchTopic
    wanted = topic_type.FetchPartition(
        partition=partition, fetch_offset=offset, partition_max_bytes=max_bytes
    )
    return FetchRequest(
        version=12,
        max_wait_ms=wait_ms,
        min_bytes=min_bytes,
        max_bytes=max_bytes,
        topics=[topic_type(topic=topic, partitions=[wanted])],
    )


def list_offsets(topic: str, partition: int, timestamp: int) -> Any:
    topic_type = ListOffsetsRequest.ListOffsetsTopic
    wanted = topic_type.ListOffsetsPartition(partition_index=partition, timestamp=timestamp)
    return ListOffsetsRequest(version=7, replica_id=-1, topics=[topic_type(name=topic, partitions=[wanted])])
