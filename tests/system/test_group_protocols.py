"""The consumer protocol, a group's own settings, and changes of protocol and of coordinator."""

import itertools
from contextlib import ExitStack

import pytest
from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient, NewPartitions
from kafka.protocol.admin import ListConfigResourcesRequest

from harness import configs, requests
from harness.cluster import combined
from harness.configs import Source, Type
from harness.groups import QUICK, ClassicMember, Group, Member
from harness.node import Kind, Role
from harness.wire import Code

OK = [Code.NONE]


@pytest.fixture
def group(cluster, name):
    return Group(cluster, name)


@pytest.fixture
def wide(cluster, name):
    """A topic of six partitions."""
    return cluster.create_topic(name, partitions=6)


def shares(*members):
    return [len(member.partitions()) for member in members]


def test_a_partition_moves_only_once_its_owner_has_given_it_up(cluster, group, wide):
    first, second = Member(group, [wide]), Member(group, [wide], rack_id="east")
    group.settle(first)
    assert first.partitions() == list(range(6))
    everything, old_epoch = first.owned, first.epoch

    second.step()
    cluster.wait_for("a revocation", lambda: not first.step())
    assert (len(first.owned), first.epoch) == (3, old_epoch)
    assert first.send(owned=everything).member_epoch == old_epoch
    second.step()
    assert second.owned == set()
    assert group.describe().group_state == "Reconciling"
    assert group.commit(wide, dict.fromkeys(range(6), 1), first.id, old_epoch) == OK * 6

    group.settle(first, second)
    assert first.owned | second.owned == everything
    for version in (0, 1):
        described = group.describe(version)
        assert (described.group_epoch, described.assignment_epoch) == (first.epoch, first.epoch)
        assert described.assignor_name == "uniform"
        (shown,) = (each for each in described.members if each.member_id == second.id)
        assert (shown.rack_id, shown.client_id, shown.subscribed_topic_names) == ("east", "harness", [wide])
        for (each,) in (shown.assignment.topic_partitions, shown.target_assignment.topic_partitions):
            assert (each.topic_name, sorted(each.partitions)) == (wide, second.partitions())
    assert shown.member_type == 1
    assert group.describe_classic().error_code == Code.GROUP_ID_NOT_FOUND

    quiet = group.heartbeat(member_id=first.id, member_epoch=first.epoch)
    assert (quiet.error_code, quiet.assignment, quiet.heartbeat_interval_ms) == (Code.NONE, None, 5000)

    kept, lost = first.partitions()[0], second.partitions()[0]
    assert group.commit(wide, {kept: 2}, first.id, old_epoch) == OK
    assert group.commit(wide, {lost: 2}, first.id, old_epoch) == [Code.STALE_MEMBER_EPOCH]
    assert group.offsets()[wide, lost] == 1
    assert first.send(member_epoch=old_epoch).member_epoch == first.epoch, "a lost answer is given again"
    assert first.send(member_epoch=old_epoch, owned=everything).error_code == Code.FENCED_MEMBER_EPOCH

    assert second.send(member_epoch=-1).member_epoch == -1
    group.settle(first)
    assert first.owned == everything


def test_bad_heartbeats_change_nothing(group, wide):
    def refusals(member):
        return [
            member.send(**fields).error_code
            for fields in (
                {"group_id": ""},
                {"member_id": ""},
                {"instance_id": ""},
                {"rack_id": ""},
                {"member_epoch": -3},
                {"member_epoch": -2},
                {"member_epoch": 0, "owned": [], "rebalance_timeout_ms": -1},
                {"member_epoch": 0, "owned": None},
                {"member_epoch": 0, "owned": [], "subscribed_topic_names": None},
                {"server_assignor": "fair"},
                {"subscribed_topic_regex": "(unclosed"},
                {"subscribed_topic_regex": r"(a)\1"},
                {"subscribed_topic_regex": r"\pL{2,1}"},
            )
        ]

    expected = (
        [Code.INVALID_REQUEST] * 9 + [Code.UNSUPPORTED_ASSIGNOR] + [Code.INVALID_REGULAR_EXPRESSION] * 3
    )
    member = Member(group, [wide])
    assert refusals(member) == expected
    assert member.send(member_epoch=3).error_code == Code.GROUP_ID_NOT_FOUND
    assert group.describe().error_code == Code.GROUP_ID_NOT_FOUND

    group.settle(member)
    before = group.describe()
    assert refusals(member) == expected
    assert member.send(member_epoch=member.epoch + 1).error_code == Code.FENCED_MEMBER_EPOCH
    assert member.send(member_id="stranger").error_code == Code.UNKNOWN_MEMBER_ID
    assert member.send(member_id="stranger", member_epoch=-1).error_code == Code.UNKNOWN_MEMBER_ID
    assert group.describe() == before


def test_commits_and_fetches_are_checked_against_the_member_epoch(group, wide):
    member = Member(group, [wide])
    group.settle(member)
    assert group.commit(wide, {0: 1}, member.id, member.epoch) == OK
    assert group.commit(wide, {0: 2}, member.id, member.epoch + 1) == [Code.STALE_MEMBER_EPOCH]
    assert group.commit(wide, {0: 2}, member.id, member.epoch - 1) == [Code.STALE_MEMBER_EPOCH]
    assert group.commit(wide, {0: 2}, member.id, member.epoch, version=8) == [Code.UNSUPPORTED_VERSION]
    assert group.commit(wide, {0: 2}, "stranger", member.epoch) == [Code.UNKNOWN_MEMBER_ID]
    assert group.commit(wide, {0: 2}) == [Code.UNKNOWN_MEMBER_ID]
    assert group.fetch(member.id, member.epoch).error_code == Code.NONE
    assert group.fetch(member.id, member.epoch + 1).error_code == Code.STALE_MEMBER_EPOCH
    assert group.fetch("stranger", member.epoch).error_code == Code.UNKNOWN_MEMBER_ID
    assert group.offsets() == {(wide, 0): 1}


def test_in_version_0_the_coordinator_names_a_member(group, wide):
    answer = Member(group, [wide]).send(version=0, member_id="")
    assert answer.error_code == Code.NONE
    assert [each.member_id for each in group.describe().members] == [answer.member_id]
    assert answer.member_id


def test_a_static_member_restarts_without_a_rebalance(group, wide):
    a, b, new_a = (Member(group, [wide], instance_id=instance) for instance in "aba")
    group.settle(a, b)
    assert new_a.send().error_code == Code.UNRELEASED_INSTANCE_ID
    assert a.send(member_epoch=-2).member_epoch == -2
    new_a.step()
    assert (new_a.owned, new_a.epoch) == (a.owned, a.epoch)
    assert b.step()
    assert a.send().error_code == Code.FENCED_INSTANCE_ID
    assert a.send(instance_id="c").error_code == Code.UNKNOWN_MEMBER_ID
    assert group.commit(wide, {0: 1}, a.id, a.epoch) == [Code.UNKNOWN_MEMBER_ID]


def test_the_range_assignor_keeps_equal_partitions_together(cluster, group, wide):
    other = cluster.create_topic(f"{wide}-other", partitions=6)
    members = [Member(group, [wide, other], server_assignor="range", instance_id=id) for id in "abcd"]
    expected = [[0, 0, 1, 1], [2, 2, 3, 3], [4, 4], [5, 5]]
    cluster.wait_for(
        "ranges",
        lambda: all(each.step() for each in members) and [each.partitions() for each in members] == expected,
    )
    assert group.describe().assignor_name == "range"


@pytest.mark.parametrize("by", ["names", "expression"])
def test_a_group_follows_its_topics(cluster, group, name, by):
    first, later = f"{name}-1", f"{name}-2"
    cluster.create_topic(first)
    cluster.create_topic(f"{first}-only-starts-alike")
    member = (
        Member(group, [first, later])
        if by == "names"
        else Member(group, subscribed_topic_regex=rf"{name}-\d{{1}}")
    )

    def wait_for_partitions(*expected):
        cluster.wait_for(
            f"partitions {expected}", lambda: member.step() and member.partitions() == list(expected)
        )

    wait_for_partitions(0)
    cluster.create_topic(later, partitions=2)
    wait_for_partitions(0, 0, 1)
    admin = AdminClient({"bootstrap.servers": cluster.bootstrap})
    admin.create_partitions([NewPartitions(later, 3)])[later].result()
    wait_for_partitions(0, 0, 1, 2)
    cluster.ask(requests.delete_topic(later))
    wait_for_partitions(0)


def test_a_member_that_does_not_revoke_in_time_is_removed(cluster, group, wide):
    slow, waiting = Member(group, [wide], rebalance_timeout_ms=500), Member(group, [wide])
    group.settle(slow)
    waiting.step()
    cluster.wait_for("its removal", lambda: slow.send().error_code == Code.UNKNOWN_MEMBER_ID)
    group.settle(waiting)
    assert shares(waiting) == [6]


def test_a_group_has_settings_of_its_own(cluster, group, wide):
    resource = (Type.GROUP, group.id)

    def interval():
        shown = group.ask(configs.describe(resource)).results[0].configs
        (entry,) = (each for each in shown if each.name == "consumer.heartbeat.interval.ms")
        return entry.value, entry.config_source, [each.name for each in entry.synonyms]

    def listed():
        answer = group.ask(ListConfigResourcesRequest(version=1, resource_types=[Type.GROUP]))
        return group.id in {each.resource_name for each in answer.config_resources}

    usual = ("5000", Source.DEFAULT, ["group.consumer.heartbeat.interval.ms"])
    member = Member(group, [wide])
    group.settle(member)
    for bad in (
        {"heartbeat_interval_ms": 15001},
        {"session_timeout_ms": 5},
        {"session_timeout_ms": "a"},
        {"x": 1},
    ):
        assert group.alter(**bad) == Code.INVALID_CONFIG
    nameless = configs.alter(((Type.GROUP, ""), configs.changes({"consumer.session.timeout.ms": 50000})))
    assert group.ask(nameless).responses[0].error_code == Code.INVALID_REQUEST
    assert (interval(), listed()) == (usual, False)

    assert group.alter(heartbeat_interval_ms=7000) == Code.NONE
    cluster.wait_for("the new interval", lambda: member.send().heartbeat_interval_ms == 7000)
    assert interval() == ("7000", Source.GROUP, ["consumer.heartbeat.interval.ms", *usual[2]])
    assert listed()
    assert Member(Group(cluster, f"{group.id}-other"), [wide]).send().heartbeat_interval_ms == 5000

    assert group.ask(configs.replace(resource, {})).responses[0].error_code == Code.NONE
    cluster.wait_for("the usual interval", lambda: interval() == usual)


def test_a_group_changes_its_protocol_both_ways(cluster, group, wide):
    old, new = ClassicMember(group, wide, partition_count=6), Member(group, [wide])
    old.join()
    assert group.describe().error_code == Code.GROUP_ID_NOT_FOUND
    group.settle(new, old)
    assert shares(old, new) == [3, 3]
    assert sorted(each.member_type for each in group.describe().members) == [0, 1]

    late = ClassicMember(group, wide)
    group.settle(late, old, new)
    assert shares(old, new, late) == [2, 2, 2]
    assert (
        ClassicMember(group, wide, protocol_type="connect").send_join().error_code
        == Code.INCONSISTENT_GROUP_PROTOCOL
    )
    assert group.commit(wide, {late.owned[0]: 1}, late.id, late.generation, version=7) == OK
    assert group.commit(wide, {late.owned[0]: 2}, late.id, late.generation + 1) == [Code.ILLEGAL_GENERATION]
    late.leave()
    group.settle(old, new)

    new.send(member_epoch=-1)
    cluster.wait_for("a classic group", lambda: group.describe_classic().group_state == "PreparingRebalance")
    old.step()
    assert (shares(old), group.describe_classic().group_state) == ([6], "Stable")
    assert list(group.offsets().values()) == [1]


def test_sessions_sizes_and_the_migration_policy_are_kept_to(start_cluster, kind):
    settings = QUICK | {"group.consumer.migration.policy": "disabled", "group.consumer.max.size": 2}
    cluster = start_cluster(combined(kind, 1), settings)
    topic = cluster.create_topic("orders", partitions=2)
    group = Group(cluster, "billing")
    old, lively, silent = ClassicMember(group, topic), Member(group, [topic]), Member(group, [topic])
    old.join()
    assert lively.send().error_code == Code.GROUP_ID_NOT_FOUND
    old.leave()
    group.settle(lively)
    assert ClassicMember(group, topic).send_join().error_code == Code.INCONSISTENT_GROUP_PROTOCOL
    group.settle(lively, silent)
    assert Member(group, [topic]).send().error_code == Code.GROUP_MAX_SIZE_REACHED

    assert group.alter(session_timeout_ms=3000, heartbeat_interval_ms=300) == Code.NONE
    cluster.wait_for("the new settings", lambda: silent.send().heartbeat_interval_ms == 300)
    cluster.wait_for("the session to end", lambda: lively.step() and shares(lively) == [2], timeout=30)
    assert silent.send().error_code == Code.UNKNOWN_MEMBER_ID
    if kind is Kind.SKIDWAY:
        assert f"because member {silent.id} sent no heartbeat" in group.node.log()


def test_librdkafka_moves_between_protocols_member_by_member(start_cluster, kind):
    cluster = start_cluster(combined(kind, 1), QUICK)
    topic = cluster.create_topic("orders", partitions=3)
    producer = Producer({"bootstrap.servers": cluster.bootstrap})
    admin = AdminClient({"bootstrap.servers": cluster.bootstrap})
    numbers = itertools.count()
    consumers, written, read = [], [], []

    def start(protocol):
        classic = {"heartbeat.interval.ms": 200, "partition.assignment.strategy": "range"}
        settings = {"bootstrap.servers": cluster.bootstrap, "group.id": "billing", "group.protocol": protocol}
        settings |= {"auto.offset.reset": "earliest", "fetch.wait.max.ms": 50}
        consumers.append(Consumer(settings | (classic if protocol == "classic" else {})))
        consumers[-1].subscribe([topic if protocol == "classic" else "^ord.*"])

    def settle(group_type):
        for partition in range(3):
            written.append(b"%d" % next(numbers))
            producer.produce(topic, written[-1], partition=partition)
        assert producer.flush(30) == 0

        def settled():
            for consumer in consumers:
                read.extend(each.value() for each in consumer.consume(10, 0.01) if not each.error())
            sizes = sorted(len(consumer.assignment()) for consumer in consumers)
            return sum(sizes) == 3 and sizes[-1] - sizes[0] <= 1 and set(read) == set(written)

        cluster.wait_for("even shares, and every record", settled)
        assert admin.describe_consumer_groups(["billing"])["billing"].result().type.name == group_type

    with ExitStack() as stack:
        stack.callback(lambda: [consumer.close() for consumer in consumers])
        start("classic")
        start("classic")
        settle("CLASSIC")
        for _ in range(2):
            start("consumer")
            settle("CONSUMER")
        for _ in range(2):
            consumers.pop(0).close()
            settle("CONSUMER")
        start("classic")
        settle("CONSUMER")
        for group_type in ("CONSUMER", "CLASSIC"):
            consumers.pop(0).close()
            settle(group_type)


def test_each_kind_of_broker_takes_over_the_groups_of_the_other(start_cluster, kind):
    settings = QUICK | {
        "offsets.topic.replication.factor": 2,
        "min.insync.replicas": 1,
        "broker.rack": "east",
    }
    settings |= {"auto.leader.rebalance.enable": "false", "group.consumer.session.timeout.ms": 60000}
    cluster = start_cluster(
        [(kind, Role.CONTROLLER), (kind, Role.BROKER), (Kind.KAFKA, Role.BROKER)], settings
    )
    topic = cluster.create_topic("orders", partitions=12)
    group = Group(cluster, "billing")
    members = [ClassicMember(group, topic, partition_count=12)]
    members[0].join()

    for turn in range(3):
        members.append(Member(group, subscribed_topic_regex=f"ord.*|{turn}", instance_id=f"instance-{turn}"))
        cluster.wait_for("a share for each", lambda: group.settle(*members[::-1]) or all(shares(*members)))
        gone = Group(cluster, f"gone-{turn}")
        passing = Member(gone, [topic])
        gone.settle(passing)
        passing.send(member_epoch=-1)
        assert gone.delete() == Code.NONE
        assert group.commit(topic, {0: turn}, members[-1].id, members[-1].epoch) == OK
        cluster.wait_for_isr("__consumer_offsets", cluster.brokers)

        before, former = group.describe(), group.node
        former.stop()
        assert group.find_coordinator() is gone.find_coordinator() is not former
        assert all(member.step() for member in members), "the group did not rebalance"
        after = group.describe()
        assert (after.group_epoch, after.group_state) == (before.group_epoch, "Stable")
        types = [{each.member_id: each.member_type for each in shown.members} for shown in (before, after)]
        assert types[0] == types[1]
        assert group.offsets() == {(topic, 0): turn}
        assert gone.describe().error_code == Code.GROUP_ID_NOT_FOUND
        cluster.restart(former)
