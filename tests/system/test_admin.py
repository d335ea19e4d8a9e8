"""Creating, deleting and describing topics, settings and the cluster."""

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource, ConfigSource
from kafka.protocol.admin import DescribeClusterRequest

from harness import requests
from harness.wire import Code


@pytest.fixture
def admin(cluster):
    return AdminClient({"bootstrap.servers": cluster.bootstrap})


def describe_configs(admin, resource_type, name):
    (future,) = admin.describe_configs([ConfigResource(resource_type, name)]).values()
    return future.result(30)


@pytest.mark.parametrize(
    ("suffix", "partitions", "replicas", "configs", "code"),
    [
        ("/slash", 1, 1, {}, Code.INVALID_TOPIC_EXCEPTION),
        ("x" * 250, 1, 1, {}, Code.INVALID_TOPIC_EXCEPTION),
        ("", 0, 1, {}, Code.INVALID_PARTITIONS),
        ("", 1, 0, {}, Code.INVALID_REPLICATION_FACTOR),
        ("", 1, 4, {}, Code.INVALID_REPLICATION_FACTOR),
        ("", 1, 1, {"no.such.setting": 1}, Code.INVALID_CONFIG),
        ("", 1, 1, {"segment.bytes": "many"}, Code.INVALID_CONFIG),
    ],
    ids=["slash", "long name", "no partitions", "no replicas", "too many replicas", "bad key", "bad value"],
)
def test_a_bad_topic_is_refused_with_a_reason(cluster, name, suffix, partitions, replicas, configs, code):
    (answer,) = cluster.ask(requests.create_topic(name + suffix, partitions, replicas, configs)).topics
    assert answer.error_code == code
    assert answer.error_message
    assert name + suffix not in [topic.name for topic in cluster.ask(requests.metadata(None)).topics]


def test_a_topic_is_created_only_once(cluster, topic):
    assert (
        cluster.ask(requests.create_topic(topic, 1, 1, {})).topics[0].error_code == Code.TOPIC_ALREADY_EXISTS
    )


@pytest.mark.skidway_only
def test_the_broker_that_answered_already_shows_the_change(cluster, name):
    for node in cluster.brokers:
        topic = f"{name}-{node.id}"
        assert cluster.ask(requests.create_topic(topic, 2, 3, {}), node).topics[0].error_code == Code.NONE
        assert len(cluster.partitions(topic, node)) == 2
        assert cluster.ask(requests.delete_topic(topic), node).responses[0].error_code == Code.NONE
        assert cluster.partitions(topic, node) == []


def test_metadata_creates_a_topic_only_when_asked_to(cluster, name):
    unasked = f"{name}-unasked"
    assert cluster.ask(requests.metadata([unasked])).topics[0].error_code == Code.UNKNOWN_TOPIC_OR_PARTITION
    cluster.ask(requests.metadata([name], create=True))
    cluster.wait_until_served(name)
    assert cluster.partitions(unasked) == []


@pytest.mark.skidway_only
def test_a_topic_gets_three_replicas_when_none_are_asked_for(cluster, name):
    cluster.ask(requests.metadata([name], create=True))
    cluster.wait_until_served(name)
    assert sorted(cluster.partitions(name)[0].replica_nodes) == [1, 2, 3]


def test_a_topic_that_is_deleted_and_created_again_is_empty(cluster, topic, leader):
    leader.append(topic, b"old", b"older")
    old_id = cluster.ask(requests.metadata([topic])).topics[0].topic_id
    assert cluster.ask(requests.delete_topic(topic)).responses[0].error_code == Code.NONE
    cluster.wait_for(
        "the topic's folders to go",
        lambda: not any((n.data / f"{topic}-0").exists() for n in cluster.brokers),
    )
    assert (
        cluster.ask(requests.delete_topic(topic)).responses[0].error_code == Code.UNKNOWN_TOPIC_OR_PARTITION
    )

    cluster.create_topic(topic)
    assert cluster.ask(requests.metadata([topic])).topics[0].topic_id != old_id
    with cluster.connect_to_leader(topic) as new_leader:
        assert new_leader.append(topic, b"new") == 0
        assert new_leader.read_values(topic) == [b"new"]


def test_leaders_and_replicas_are_spread_evenly(cluster, name):
    partitions = cluster.partitions(cluster.create_topic(name, partitions=12, replicas=2))
    assert sorted(partition.leader_id for partition in partitions) == [1] * 4 + [2] * 4 + [3] * 4
    assert sorted(id for each in partitions for id in each.replica_nodes) == [1] * 8 + [2] * 8 + [3] * 8


def test_a_topics_settings_are_described_with_their_sources(cluster, admin, name):
    cluster.create_topic(name, configs={"max.message.bytes": 5000})
    settings = describe_configs(admin, ConfigResource.Type.TOPIC, name)
    own, inherited = settings["max.message.bytes"], settings["cleanup.policy"]
    assert (own.value, ConfigSource(own.source)) == ("5000", ConfigSource.DYNAMIC_TOPIC_CONFIG)
    assert (inherited.value, ConfigSource(inherited.source)) == ("delete", ConfigSource.DEFAULT_CONFIG)
    assert "message.max.bytes" in own.synonyms


def test_a_brokers_settings_are_described_with_their_sources(cluster, admin):
    settings = describe_configs(admin, ConfigResource.Type.BROKER, "2")
    own, default = settings["log.dirs"], settings["num.partitions"]
    assert (own.value, ConfigSource(own.source)) == (
        str(cluster.node(2).data),
        ConfigSource.STATIC_BROKER_CONFIG,
    )
    assert (default.value, ConfigSource(default.source)) == ("1", ConfigSource.DEFAULT_CONFIG)


def test_the_cluster_is_described(cluster):
    answer = cluster.ask(DescribeClusterRequest(version=1, endpoint_type=1))
    assert answer.error_code == Code.NONE
    assert {node.stored_cluster_id() for node in cluster.nodes} == {answer.cluster_id}
    described = {broker.broker_id: f"{broker.host}:{broker.port}" for broker in answer.brokers}
    assert described == {node.id: node.address for node in cluster.brokers}
    assert answer.controller_id in described
