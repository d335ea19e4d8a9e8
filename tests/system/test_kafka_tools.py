"""Kafka's own administration tools, run from the reference's jars."""

import re

from harness.programs import kafka_tool


def topics(cluster, *arguments):
    return kafka_tool("TopicCommand", "--bootstrap-server", cluster.bootstrap, *arguments)


def test_topic_command_creates_describes_alters_and_deletes(cluster):
    name = "my_replicated_topic"
    created = topics(cluster, "--create", "--topic", name, "--partitions", 3, "--replication-factor", 3)
    assert f"Created topic {name}." in created
    cluster.wait_until_served(name)

    described = topics(cluster, "--describe", "--topic", name)
    assert re.search(r"PartitionCount: 3\s+ReplicationFactor: 3", described)
    rows = re.findall(r"Partition: (\d)\s+Leader: (\d)\s+Replicas: (\S+)\s+Isr: (\S+)", described)
    assert [row[0] for row in rows] == ["0", "1", "2"]
    assert sorted(row[1] for row in rows) == ["1", "2", "3"], "leaders are spread evenly"
    for _, _, replicas, isr in rows:
        assert sorted(replicas.split(",")) == sorted(isr.split(",")) == ["1", "2", "3"]

    topics(cluster, "--alter", "--topic", name, "--partitions", 5)
    cluster.wait_for("five partitions", lambda: len(cluster.partitions(name)) == 5)
    cluster.wait_until_served(name)
    assert name in topics(cluster, "--list").split()

    topics(cluster, "--delete", "--topic", name)
    cluster.wait_for("the topic to go", lambda: not any(cluster.partitions(name, n) for n in cluster.brokers))


def test_metadata_quorum_command_shows_the_leader_and_the_voters(cluster):
    status = kafka_tool(
        "MetadataQuorumCommand", "--bootstrap-server", cluster.bootstrap, "describe", "--status"
    )
    fields = dict(re.findall(r"^(\w+):\s+(.*)$", status, re.MULTILINE))
    assert fields["ClusterId"] == cluster.nodes[0].stored_cluster_id()
    assert int(fields["LeaderId"]) == cluster.active_controller().id
    assert int(fields["HighWatermark"]) > 0
    assert sorted(re.findall(r'"id": (\d+)', fields["CurrentVoters"])) == ["1", "2", "3"]
    for node in cluster.controllers:
        assert node.controller_address in fields["CurrentVoters"]
