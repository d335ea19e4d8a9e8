"""How committed offsets and their groups are listed, deleted and expired."""

import pytest
from confluent_kafka.admin import AdminClient
from kafka.protocol.admin import ListGroupsRequest

from harness import requests
from harness.cluster import combined
from harness.groups import ClassicMember, Group, Member
from harness.wire import Code

OK = [Code.NONE]


@pytest.fixture
def group(cluster, name):
    return Group(cluster, name)


def occupy(group, topic, protocol):
    """Gives the group a member. Returns how that member commits, and how it leaves."""
    if protocol == "classic":
        classic = ClassicMember(group, topic)
        classic.join()
        return {"member": classic.id, "epoch": classic.generation}, classic.leave
    member = Member(group, [topic])
    group.settle(member)
    return {"member": member.id, "epoch": member.epoch}, lambda: member.send(member_epoch=-1)


@pytest.mark.parametrize(("letter", "most"), [("a", 4096), ("語", 4096), ("🚚", 2048)], ids=["1", "3", "4"])
def test_a_commits_metadata_is_measured_in_utf_16(group, topic, letter, most):
    assert group.commit(topic, {0: 1}, metadata=letter * most) == [Code.NONE]
    assert group.commit(topic, {0: 2}, metadata=letter * most + "a") == [Code.OFFSET_METADATA_TOO_LARGE]
    (stored,) = group.fetch().topics[0].partitions
    assert (stored.committed_offset, stored.metadata) == (1, letter * most)


def test_offsets_are_deleted_one_by_one(cluster, group, name):
    topic = cluster.create_topic(name, partitions=3)
    assert group.delete_offsets(topic, 0) == (Code.GROUP_ID_NOT_FOUND, [])
    assert group.commit(topic, {0: 5, 1: 6}) == OK * 2

    assert group.delete_offsets(topic, 0, 2) == (Code.NONE, OK * 2)
    assert group.delete_offsets(topic, 3) == (Code.NONE, [Code.UNKNOWN_TOPIC_OR_PARTITION])
    assert group.delete_offsets("no-such-topic", 0) == (Code.NONE, [Code.UNKNOWN_TOPIC_OR_PARTITION])
    assert group.offsets() == {(topic, 1): 6}
    assert group.delete_offsets(topic, 1) == (Code.NONE, OK)
    assert group.describe_classic().group_state == "Empty"

    group.id = ""
    assert group.delete_offsets(topic, 1) == (Code.INVALID_GROUP_ID, [])


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_what_members_read_cannot_be_deleted(cluster, group, topic, protocol):
    other = cluster.create_topic(f"{topic}-other")
    claim, leave = occupy(group, topic, protocol)
    assert group.commit(topic, {0: 1}, **claim) + group.commit(other, {0: 2}, **claim) == OK * 2

    assert group.delete() == Code.NON_EMPTY_GROUP
    assert group.delete_offsets(topic, 0) == (Code.NONE, [Code.GROUP_SUBSCRIBED_TO_TOPIC])
    assert group.delete_offsets(other, 0) == (Code.NONE, OK)
    assert group.offsets() == {(topic, 0): 1}

    leave()
    assert group.delete() == Code.NONE
    assert group.offsets() == {}
    assert group.delete() == Code.GROUP_ID_NOT_FOUND
    assert group.describe().error_code == group.describe_classic().error_code == Code.GROUP_ID_NOT_FOUND


def test_a_group_that_is_not_of_consumers_keeps_its_offsets_and_its_protocol(group, topic):
    assert group.commit(topic, {0: 1}) == OK
    worker = ClassicMember(group, topic, protocol_type="connect")
    worker.join()
    assert group.delete_offsets(topic, 0) == (Code.NON_EMPTY_GROUP, [])
    assert Member(group, [topic]).send().error_code == Code.GROUP_ID_NOT_FOUND
    assert worker.heartbeat() == Code.NONE


def test_offsets_go_with_their_topic(cluster, group, topic):
    other = cluster.create_topic(f"{topic}-other")
    assert group.commit(topic, {0: 1}) + group.commit(other, {0: 2}) == OK * 2
    assert cluster.ask(requests.delete_topic(topic)).responses[0].error_code == Code.NONE
    cluster.wait_for("the offset to go", lambda: group.offsets() == {(other, 0): 2})


def test_groups_are_listed_by_state_and_type(cluster, topic, name):
    assert Group(cluster, f"{name}-simple").commit(topic, {0: 1}) == OK
    for protocol in ("classic", "consumer"):
        occupy(Group(cluster, f"{name}-{protocol}"), topic, protocol)

    def listed(states=(), types=()):
        request = ListGroupsRequest(version=5, states_filter=list(states), types_filter=list(types))
        return {
            each.group_id.removeprefix(f"{name}-"): (each.protocol_type, each.group_state, each.group_type)
            for node in cluster.brokers
            for each in cluster.ask(request, node).groups
            if each.group_id.startswith(name)
        }

    assert listed() == {
        "simple": ("", "Empty", "classic"),
        "classic": ("consumer", "Stable", "classic"),
        "consumer": ("consumer", "Stable", "consumer"),
    }
    assert listed(states=["STABLE"]).keys() == {"classic", "consumer"}
    assert listed(types=["Classic"]).keys() == {"classic", "simple"}
    assert listed(["stable"], ["consumer"]).keys() == {"consumer"}
    assert listed(states=["Assigning"]) == listed(types=["no-such-type"]) == {}


def test_librdkafka_deletes_groups_on_several_coordinators(cluster, topic, name):
    groups = [Group(cluster, f"{name}-{number}") for number in range(6)]
    for group in groups:
        assert group.commit(topic, {0: 1}) == OK
    admin = AdminClient({"bootstrap.servers": cluster.bootstrap})
    for deletion in admin.delete_consumer_groups([group.id for group in groups[1:]]).values():
        deletion.result()
    assert [group.offsets() for group in groups] == [{(topic, 0): 1}] + [{}] * 5


def test_expiry_and_deletion_outlast_a_restart(start_cluster, kind):
    settings = {"offsets.retention.check.interval.ms": 100, "offsets.topic.num.partitions": 1}
    cluster = start_cluster(combined(kind, 1), settings)
    topic = cluster.create_topic("orders")
    kept, brief, deleted = (Group(cluster, id) for id in ("kept", "brief", "deleted"))
    assert kept.commit(topic, {0: 1}) + deleted.commit(topic, {0: 2}) == OK * 2
    # Old clients may name a retention of their own, which can be shorter than the setting's one minute.
    assert brief.commit(topic, {0: 3}, version=4, retention_time_ms=1) == OK
    assert deleted.delete() == Code.NONE
    cluster.wait_for("the group to expire", lambda: brief.describe_classic().group_state == "Dead")

    cluster.nodes[0].kill()
    cluster.restart(*cluster.nodes)
    kept.find_coordinator()
    assert [group.offsets() for group in (kept, brief, deleted)] == [{(topic, 0): 1}, {}, {}]
    assert deleted.describe_classic().group_state == "Dead"
