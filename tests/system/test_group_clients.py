"""Groups of real clients, each a process, under both protocols."""

import itertools
import signal
from contextlib import ExitStack

import pytest
from conftest import open_cluster

from harness import batches, requests
from harness.cluster import combined
from harness.groups import QUICK, Group
from harness.members import RunningMember
from harness.node import Kind
from harness.wire import Code

LONG_SESSION_MS = 60_000
SETTINGS = QUICK | {
    "group.min.session.timeout.ms": 1000,
    "group.consumer.session.timeout.ms": LONG_SESSION_MS,
    "auto.leader.rebalance.enable": "false",
}

pytestmark = pytest.mark.parametrize(
    "client", ["java", "confluent-kafka", pytest.param("franz-go", marks=pytest.mark.go)]
)


@pytest.fixture(scope="module")
def shared_cluster(request, kind, tmp_path_factory):
    with open_cluster(request, tmp_path_factory.mktemp("clients"), combined(kind, 3), SETTINGS) as cluster:
        yield cluster


class Service:
    """A topic, and a group that reads it."""

    def __init__(self, cluster, name, client, protocol, folder, stack):
        self.cluster, self.topic, self.client, self.protocol = cluster, name, client, protocol
        self.group = Group(cluster, name)
        self.session_ms = LONG_SESSION_MS
        self.outputs = (folder / f"member-{number}" for number in itertools.count())
        self.stack = stack

    def create_topic(self, partitions):
        self.partitions = list(range(partitions))
        self.cluster.create_topic(self.topic, partitions)

    def start(self, *instance):
        arguments = [self.cluster.bootstrap, self.group.id, self.topic, self.protocol, self.session_ms]
        member = RunningMember(self.client, [*arguments, *instance], next(self.outputs))
        self.stack.callback(member.kill)
        return member

    def describe(self):
        return self.group.describe() if self.protocol == "consumer" else self.group.describe_classic()

    def settle(self, members, sizes):
        def settled():
            described, shares = self.describe(), [member.partitions() for member in members]
            return (
                (described.group_state, len(described.members)) == ("Stable", len(members))
                and sorted(map(len, shares)) == sizes
                and sorted(itertools.chain(*shares)) == self.partitions
            )

        self.cluster.wait_for(f"shares of {sizes}", settled)

    def write(self, partition):
        """One record. Returns its offset."""
        request = requests.produce(self.topic, partition, batches.batch([b"order"]))
        answer = self.cluster.ask(request, self.cluster.leader(self.topic, partition))
        (written,) = answer.responses[0].partition_responses
        assert written.error_code == Code.NONE
        return written.base_offset

    def pass_a_record_through_each_partition(self, members):
        ends = {partition: self.write(partition) + 1 for partition in self.partitions}

        def committed():
            return {each: member.committed().get(each) for member in members for each in member.partitions()}

        self.cluster.wait_for(f"commits of {ends}", lambda: committed() == ends)


@pytest.fixture
def service(cluster, name, client, protocol, tmp_path):
    with ExitStack() as stack:
        yield Service(cluster, name, client, protocol, tmp_path, stack)


def all_read(members):
    return sorted(each for member in members for each in member.read())


@pytest.mark.parametrize("protocol", ["eager", "consumer"])
def test_a_fourth_consumer_of_three_partitions_idles_and_takes_over_when_one_dies(service):
    service.create_topic(3)
    service.session_ms = 3000
    assert service.group.alter(session_timeout_ms=service.session_ms) == Code.NONE
    members = [service.start() for _ in range(4)]
    service.settle(members, [0, 1, 1, 1])
    service.pass_a_record_through_each_partition(members)
    spare, victim, *others = sorted(members, key=lambda member: len(member.partitions()))
    assert spare.read() == []

    victim.kill()
    service.settle([spare, *others], [1, 1, 1])
    service.pass_a_record_through_each_partition([spare, *others])
    assert [offset for _, offset in spare.read()] == [1]
    assert all_read(members) == list(itertools.product(range(3), range(2)))


@pytest.mark.parametrize("protocol", ["eager", "consumer"])
def test_a_rolling_restart_of_static_members_causes_no_rebalance(service):
    service.create_topic(4)
    members = {instance: service.start(instance) for instance in ("east", "west")}
    service.settle(members.values(), [2, 2])
    service.pass_a_record_through_each_partition(members.values())
    epoch = service.group.describe().group_epoch

    # Each restarts in turn, so the other is there to witness it, whichever of them leads.
    for turn, (instance, witness) in enumerate(itertools.permutations(members), start=1):
        share, seen = members[instance].partitions(), members[witness].events("assigned", "revoked")
        members[instance].close()
        members[instance] = service.start(instance)
        service.settle(members.values(), [2, 2])
        service.pass_a_record_through_each_partition(members.values())
        assert members[instance].read() == [(partition, turn) for partition in sorted(share)]
        assert members[witness].events("assigned", "revoked") == seen
    if service.protocol == "consumer":
        assert service.group.describe().group_epoch == epoch


@pytest.mark.parametrize("protocol", ["cooperative", "consumer"])
def test_a_cooperative_rebalance_does_not_pause_the_partitions_that_stay(cluster, service):
    service.create_topic(6)
    lively, slow = members = [service.start(), service.start()]
    service.settle(members, [3, 3])
    service.pass_a_record_through_each_partition(members)
    share, revoked = lively.partitions(), lively.revoked()

    slow.process.send_signal(signal.SIGSTOP)
    members.append(service.start())
    stuck = "Reconciling" if service.protocol == "consumer" else "PreparingRebalance"
    cluster.wait_for("the rebalance to begin", lambda: service.describe().group_state == stuck)
    if service.protocol == "consumer":
        cluster.wait_for("a partition to move", members[-1].partitions)
    staying = min(lively.partitions())
    offset = service.write(staying)
    cluster.wait_for("a record in mid-rebalance", lambda: (staying, offset) in lively.read())
    assert service.describe().group_state == stuck

    slow.process.send_signal(signal.SIGCONT)
    service.settle(members, [2, 2, 2])
    service.pass_a_record_through_each_partition(members)
    assert lively.partitions() < share
    assert lively.revoked() == sorted([*revoked, *(share - lively.partitions())])


@pytest.mark.parametrize("protocol", ["eager", "consumer"])
def test_killing_the_coordinator_loses_no_acknowledged_commit_and_no_member(cluster, kind, service):
    service.create_topic(3)
    cluster.wait_for_isr("__consumer_offsets", cluster.brokers)
    member = service.start()
    service.settle([member], [3])
    for _ in range(3):
        service.pass_a_record_through_each_partition([member])

    former = service.group.node
    former.kill()
    assert service.group.find_coordinator() is not former
    acknowledged = {(service.topic, partition): 3 for partition in range(3)}
    if kind is Kind.KAFKA:  # It answers before its high watermark has caught up.
        cluster.wait_for("the last commit", lambda: service.group.offsets() == acknowledged)
    assert service.group.offsets() == acknowledged
    cluster.wait_for_isr(service.topic, cluster.running_brokers)
    service.pass_a_record_through_each_partition([member])
    assert member.revoked() == []
    assert member.read() == list(itertools.product(range(3), range(4)))
