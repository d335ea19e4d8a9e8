"""Transactions on bare requests, under the older protocol and under KIP-890's."""

import itertools
from copy import copy

import pytest
from conftest import open_cluster
from kafka.protocol.admin import (
    DescribeProducersRequest,
    DescribeTransactionsRequest,
    ListTransactionsRequest,
)
from kafka.protocol.consumer import OffsetFetchRequest
from kafka.protocol.producer import EndTxnRequest, InitProducerIdRequest

from harness import batches, logs, requests
from harness.cluster import combined
from harness.groups import ClassicMember, Group, Member
from harness.node import Kind, Node, Role
from harness.transactions import (
    ABORT,
    COMMIT,
    READ_COMMITTED,
    TRANSACTIONAL_ATTRIBUTE,
    Partition,
    Producer,
    Protocol,
    small_state_topics,
)
from harness.wire import Code

SETTINGS = logs.PROMPT_UPKEEP | {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 100}
ALONE = SETTINGS | small_state_topics(1)

both_protocols = pytest.mark.parametrize("protocol", Protocol, ids=lambda each: each.name.lower())


@pytest.fixture(scope="module")
def shared_cluster(request, kind, tmp_path_factory):
    folder = tmp_path_factory.mktemp("transactions")
    with open_cluster(request, folder, combined(kind, 3), SETTINGS | small_state_topics(3, 3)) as cluster:
        yield cluster


@pytest.fixture
def partition(cluster, topic):
    return Partition(cluster, topic)


@pytest.fixture
def producer(cluster, name, protocol):
    return Producer(cluster, name, protocol)


@pytest.fixture
def group(cluster, name):
    return Group(cluster, name)


def roller(partition):
    """Gives a function that starts a new segment. Its clock runs ahead, since markers carry the real time."""
    clock = itertools.count(batches.now_ms() + 10 * logs.MINUTE_MS, logs.ROLLING["segment.ms"] + 1)

    def roll():
        filler = batches.batch([b""], keys=[logs.FILLER_KEY], timestamps=[next(clock)])
        with partition.cluster.connect_to_leader(partition.topic) as leader:
            assert leader.produce(partition.topic, filler).error_code == Code.NONE

    return roll


def stable_offset(group, topic, require_stable=True):
    group_type = OffsetFetchRequest.OffsetFetchRequestGroup
    topics = [group_type.OffsetFetchRequestTopics(name=topic, partition_indexes=[0])]
    asked = group_type(group_id=group.id, member_id=None, topics=topics)
    answer = group.ask(OffsetFetchRequest(version=9, groups=[asked], require_stable=require_stable))
    (found,) = answer.groups[0].topics[0].partitions
    return found.error_code, found.committed_offset


def wait_for_offset(group, topic, offset):
    group.cluster.wait_for(f"offset {offset}", lambda: stable_offset(group, topic) == (Code.NONE, offset))


@both_protocols
def test_a_transaction_shows_in_all_its_partitions_or_in_none(cluster, name, producer, protocol):
    partitions = [
        Partition(cluster, cluster.create_topic(f"{name}-{node.id}", replicas=[node]))
        for node in cluster.brokers
    ]
    for value, outcome in ((b"first", COMMIT), (b"undone", ABORT), (b"last", COMMIT)):
        epoch = producer.epoch
        for partition in partitions:
            assert producer.write(partition, value) == partition.offset()
            assert value not in partition.committed()
        assert producer.end(outcome) == Code.NONE
        assert producer.epoch == epoch + (protocol is Protocol.KIP_890)
    for partition in partitions:
        partition.wait_until_stable()
        assert partition.committed() == [b"first", b"last"]
        assert partition.aborted(0) == [(producer.producer_id, 2)]


@both_protocols
def test_the_oldest_open_transaction_holds_readers_back(cluster, name, partition, leader, producer):
    later_ms = batches.now_ms() + logs.MINUTE_MS
    partition.append(b"before")
    producer.write(partition, b"held", timestamps=[later_ms])
    other = Producer(cluster, f"{name}-other")
    other.write(partition, b"behind")
    other.finish(COMMIT)

    answer = partition.fetch(0)
    assert (answer.last_stable_offset, answer.high_watermark) == (1, 4)
    assert batches.values(answer.records) == [b"before"]
    assert not partition.fetch(2).records
    assert (partition.offset(), partition.offset(isolation_level=0)) == (1, 4)
    assert (partition.offset(later_ms), partition.offset(later_ms, isolation_level=0)) == (-1, 1)
    uncommitted = leader.fetch(partition.topic, 0)
    assert batches.values(uncommitted.records)[:3] == [b"before", b"held", b"behind"]
    assert (uncommitted.last_stable_offset, uncommitted.aborted_transactions) == (1, None)

    # It would wait for longer than the connection does.
    waiting = requests.fetch(partition.topic, 0, 1, wait_ms=300_000)
    waiting.isolation_level = READ_COMMITTED
    leader.send(waiting)
    producer.finish(COMMIT)
    assert batches.values(leader.receive().responses[0].partitions[0].records)[:2] == [b"held", b"behind"]
    assert (partition.offset(), partition.offset(later_ms)) == (5, 1)


@both_protocols
def test_a_repeated_batch_is_stored_once_and_a_gap_is_refused(partition, producer):
    assert producer.write(partition, b"one", b"two") == 0
    assert producer.write(partition, b"one", b"two", sequence=0) == 0
    assert producer.produce(partition, [b"gap"], sequence=5).error_code == Code.OUT_OF_ORDER_SEQUENCE_NUMBER
    producer.finish(COMMIT)
    assert partition.committed() == [b"one", b"two"]


def test_under_kip_890_a_producer_starts_at_sequence_zero(cluster, name, partition):
    partition.append(b"someone else's")
    answer = Producer(cluster, name).produce(partition, [b"second"], sequence=1)
    assert answer.error_code == Code.OUT_OF_ORDER_SEQUENCE_NUMBER


def test_the_older_protocol_writes_only_where_it_has_said_it_will(cluster, name, partition, group):
    producer = Producer(cluster, name, Protocol.OLDER)
    assert producer.add(partition.topic, "missing") == [
        Code.OPERATION_NOT_ATTEMPTED,
        Code.UNKNOWN_TOPIC_OR_PARTITION,
    ]
    assert producer.produce(partition, [b"stray"]).error_code == Code.TRANSACTION_ABORTABLE
    assert producer.produce(partition, [b"stray"], version=10).error_code == Code.INVALID_TXN_STATE
    assert producer.send_offset(group, partition.topic, 1) == Code.TRANSACTION_ABORTABLE
    assert (partition.offset(isolation_level=0), producer.describe().transaction_state) == (0, "Empty")


@both_protocols
@pytest.mark.parametrize("outcome", [COMMIT, ABORT], ids=["commit", "abort"])
def test_a_late_write_does_not_reopen_a_transaction(partition, group, producer, protocol, outcome):
    producer.write(partition, b"in time")
    late = copy(producer)
    producer.finish(outcome)

    refusal = Code.INVALID_PRODUCER_EPOCH if protocol is Protocol.KIP_890 else Code.TRANSACTION_ABORTABLE
    assert late.produce(partition, [b"late"]).error_code == refusal
    assert late.send_offset(group, partition.topic, 1) == refusal
    assert partition.offset() == partition.offset(isolation_level=0) == 2
    assert stable_offset(group, partition.topic) == (Code.NONE, -1)


@pytest.mark.parametrize("outcome", [COMMIT, ABORT], ids=["commit", "abort"])
def test_under_kip_890_late_requests_do_not_touch_the_next_transaction(cluster, name, partition, outcome):
    producer = Producer(cluster, name)
    producer.write(partition, b"first")
    late = copy(producer)
    producer.finish(outcome)
    start = producer.write(partition, b"second")

    assert late.produce(partition, [b"late"]).error_code == Code.INVALID_PRODUCER_EPOCH
    assert late.end(outcome) == Code.PRODUCER_FENCED
    assert (producer.describe().transaction_state, partition.offset()) == ("Ongoing", start)
    producer.finish(not outcome)
    assert partition.committed() == [b"first" if outcome is COMMIT else b"second"]


@both_protocols
def test_a_new_instance_aborts_and_fences_the_old(cluster, name, partition, group, producer, protocol):
    producer.write(partition, b"zombie's")
    assert producer.commit_offset(group, partition.topic, 7) == Code.NONE
    successor = Producer(cluster, name, protocol)
    assert successor.producer_id == producer.producer_id
    assert successor.epoch > producer.epoch
    assert partition.offset() == 2
    wait_for_offset(group, partition.topic, -1)

    assert producer.produce(partition, [b"more"]).error_code == Code.INVALID_PRODUCER_EPOCH
    assert producer.send_offset(group, partition.topic, 8) == Code.INVALID_PRODUCER_EPOCH
    assert producer.add(partition.topic) == [Code.PRODUCER_FENCED]
    assert producer.add_offsets(group) == producer.end(COMMIT) == producer.init() == Code.PRODUCER_FENCED
    # From before there was a code for it.
    assert producer.add(partition.topic, version=1) == [Code.INVALID_PRODUCER_EPOCH]
    assert producer.end(COMMIT, version=1) == producer.init(version=3) == Code.INVALID_PRODUCER_EPOCH

    successor.write(partition, b"successor's")
    successor.finish(COMMIT)
    assert partition.committed() == [b"successor's"]


def test_a_producer_may_ask_for_its_next_epoch_and_repeat_the_question(cluster, name):
    producer = Producer(cluster, name)
    first, repeated, stranger = copy(producer), copy(producer), copy(producer)
    assert (producer.init(), producer.epoch) == (Code.NONE, 1)
    assert (repeated.init(), repeated.epoch) == (Code.NONE, 1)
    assert (producer.init(), producer.epoch) == (Code.NONE, 2)
    assert first.init() == Code.PRODUCER_FENCED
    stranger.producer_id, stranger.epoch = producer.producer_id + 1, 2
    assert stranger.init() == Code.PRODUCER_FENCED
    assert Producer(cluster, name).epoch == 3
    assert producer.init() == Code.PRODUCER_FENCED


@both_protocols
def test_a_producer_that_asks_for_its_next_epoch_aborts_its_own_transaction(partition, producer):
    producer.write(partition, b"given up")
    assert producer.init() == Code.NONE
    producer.write(partition, b"kept")
    producer.finish(COMMIT)
    assert partition.committed() == [b"kept"]


def test_a_wrong_start_is_refused(cluster, name):
    coordinator = Producer(cluster, name).coordinator()
    elsewhere = next(node for node in cluster.brokers if node is not coordinator)

    def init(node=coordinator, **fields):
        usual = {"transactional_id": name, "transaction_timeout_ms": 1000}
        return cluster.ask(InitProducerIdRequest(version=5, **usual | fields), node).error_code

    assert init(transactional_id="") == Code.INVALID_REQUEST
    assert init(producer_id=5) == init(producer_epoch=5) == Code.INVALID_REQUEST
    assert init(transaction_timeout_ms=0) == Code.INVALID_TRANSACTION_TIMEOUT
    assert init(transaction_timeout_ms=900_001) == Code.INVALID_TRANSACTION_TIMEOUT
    assert init(elsewhere) == Code.NOT_COORDINATOR
    assert init(transaction_timeout_ms=900_000) == Code.NONE


@both_protocols
def test_a_transaction_that_times_out_is_aborted(cluster, name, partition, protocol):
    producer = Producer(cluster, name, protocol, timeout_ms=1500)
    producer.write(partition, b"too slow")
    producer.wait_for_state("CompleteAbort")
    assert (partition.offset(), partition.committed()) == (2, [])
    assert producer.describe().producer_epoch == producer.epoch + 1
    assert producer.produce(partition, [b"more"]).error_code == Code.INVALID_PRODUCER_EPOCH
    refusal = Code.INVALID_TXN_STATE if protocol is Protocol.KIP_890 else Code.PRODUCER_FENCED
    assert producer.end(COMMIT) == refusal


FENCED, WRONG_STATE = Code.PRODUCER_FENCED.name, Code.INVALID_TXN_STATE.name
# For each state: an abort and a commit with the epoch before the coordinator's, then both with its own.
END_ANSWERS = {
    Protocol.OLDER: {
        "Empty": [FENCED, FENCED, WRONG_STATE, WRONG_STATE],
        "Ongoing": [FENCED, FENCED, "same epoch", "same epoch"],
        "CompleteAbort": [FENCED, FENCED, "same epoch", WRONG_STATE],
        "CompleteCommit": [FENCED, FENCED, WRONG_STATE, "same epoch"],
    },
    Protocol.KIP_890: {
        "Empty": [FENCED, FENCED, "next epoch", WRONG_STATE],
        "Ongoing": [FENCED, FENCED, "next epoch", "next epoch"],
        "CompleteAbort": ["same epoch", WRONG_STATE, "next epoch", WRONG_STATE],
        "CompleteCommit": [WRONG_STATE, "same epoch", "next epoch", WRONG_STATE],
    },
}


@both_protocols
def test_every_end_gets_the_answer_of_its_state_and_epoch(cluster, name, partition, protocol):
    def answer(state, epochs_off, outcome):
        Producer(cluster, name, protocol)
        producer = Producer(cluster, name, protocol)
        if state != "Empty":
            producer.write(partition, b"record")
        if state.startswith("Complete"):
            producer.finish(state == "CompleteCommit")
        epoch = producer.epoch
        producer.epoch += epochs_off
        if code := producer.end(outcome):
            assert producer.describe().transaction_state == state
            return Code(code).name
        assert producer.describe().producer_epoch == producer.epoch
        return {epoch: "same epoch", epoch + 1: "next epoch"}[producer.epoch]

    expected = END_ANSWERS[protocol]
    cases = list(itertools.product((-1, 0), (ABORT, COMMIT)))
    assert {state: [answer(state, *case) for case in cases] for state in expected} == expected
    assert {answer(state, epochs_off, ABORT) for state in expected for epochs_off in (-2, 1)} == {FENCED}


@both_protocols
def test_an_end_from_a_stranger_is_refused(cluster, partition, producer):
    producer.write(partition, b"record")
    wrong_number, unknown = copy(producer), copy(producer)
    wrong_number.producer_id += 1
    unknown.id += "-unknown"
    assert wrong_number.end(COMMIT) == unknown.end(COMMIT) == Code.INVALID_PRODUCER_ID_MAPPING
    assert wrong_number.add(partition.topic) == [Code.INVALID_PRODUCER_ID_MAPPING]
    assert wrong_number.produce(partition, [b"x"], sequence=0).error_code == Code.INVALID_PRODUCER_ID_MAPPING
    nameless = EndTxnRequest(version=5, transactional_id="", producer_id=0, producer_epoch=0, committed=True)
    assert cluster.ask(nameless).error_code == Code.INVALID_REQUEST
    assert producer.describe().transaction_state == "Ongoing"


@both_protocols
def test_an_offset_counts_once_its_transaction_commits(topic, group, producer):
    assert group.commit(topic, {0: 1}) == [Code.NONE]
    for offset, outcome, left in ((2, ABORT, 1), (3, COMMIT, 3)):
        assert producer.commit_offset(group, topic, offset) == Code.NONE
        assert stable_offset(group, topic) == (Code.UNSTABLE_OFFSET_COMMIT, -1)
        assert stable_offset(group, topic, require_stable=False) == (Code.NONE, 1)
        producer.finish(outcome)
        assert stable_offset(group, topic) == (Code.NONE, left)


@both_protocols
def test_of_two_offsets_the_one_written_later_wins(topic, group, producer):
    assert producer.commit_offset(group, topic, 9) == Code.NONE
    assert group.commit(topic, {0: 4}) == [Code.NONE]
    producer.finish(COMMIT)
    assert stable_offset(group, topic) == (Code.NONE, 4)


@both_protocols
@pytest.mark.parametrize("group_protocol", ["classic", "consumer"])
def test_only_a_present_member_commits_in_a_transaction(topic, group, producer, group_protocol):
    member = ClassicMember(group, topic) if group_protocol == "classic" else Member(group, [topic])
    group.cluster.wait_for("the member to settle", lambda: member.step() and member.partitions())
    generation = member.generation if group_protocol == "classic" else member.epoch

    def commit(offset, member_id, generation):
        return producer.commit_offset(group, topic, offset, member_id=member_id, generation_id=generation)

    assert commit(1, member.id, generation) == Code.NONE
    assert commit(2, member.id, generation - 1) == Code.ILLEGAL_GENERATION
    assert commit(3, member.id, generation + 1) == Code.ILLEGAL_GENERATION
    assert commit(4, "stranger", generation) == Code.UNKNOWN_MEMBER_ID
    producer.finish(COMMIT)
    assert stable_offset(group, topic) == (Code.NONE, 1)
    # A producer that says nothing of the group's members is taken at its word.
    assert commit(5, "", -1) == Code.NONE
    producer.finish(COMMIT)
    assert stable_offset(group, topic) == (Code.NONE, 5)


class History:
    """Transactions that overlap and span segments, of which the last is still open."""

    def __init__(self, cluster, replicas=None):
        self.partition = partition = Partition(
            cluster, cluster.create_topic("ledger", 1, replicas, logs.ROLLING)
        )
        self.group = Group(cluster, "clerks")
        roll = roller(partition)
        long, short = Producer(cluster, "long", Protocol.OLDER), Producer(cluster, "short")
        self.values, self.aborted = [], [(long.producer_id, long.write(partition, b"undone at length"))]
        for turn in range(3):
            self.aborted.append((short.producer_id, short.write(partition, b"undone")))
            roll()
            short.finish(ABORT)
            self.values.append(b"kept %d" % turn)
            short.write(partition, self.values[-1])
            assert short.commit_offset(self.group, "ledger", turn) == Code.NONE
            short.finish(COMMIT)
            long.write(partition, b"undone at length")
            roll()
        assert long.commit_offset(self.group, "ledger", 77) == Code.NONE
        long.finish(ABORT)
        self.open, self.open_offset = short, short.write(partition, b"open")
        assert short.commit_offset(self.group, "ledger", 3) == Code.NONE
        roll()

    def check(self):
        partition = self.partition
        partition.cluster.wait_for("the stable offset", lambda: partition.offset() == self.open_offset)
        # However little a fetch takes, it names the transaction whose marker is six segments on.
        assert self.aborted[0] in partition.aborted(0, max_bytes=1)
        assert partition.committed() == partition.committed(max_bytes=1) == self.values
        listed = {each for offset in range(self.open_offset) for each in partition.aborted(offset)}
        assert listed == set(self.aborted)
        self.group.find_coordinator()
        assert stable_offset(self.group, "ledger") == (Code.UNSTABLE_OFFSET_COMMIT, -1)
        assert stable_offset(self.group, "ledger", require_stable=False) == (Code.NONE, 2)

    def commit_the_open_one(self):
        assert self.open.write(self.partition, b"open", sequence=0) == self.open_offset
        self.open.finish(COMMIT)
        assert self.partition.committed() == [*self.values, b"open"]
        wait_for_offset(self.group, "ledger", 3)


def test_aborted_and_open_transactions_outlast_restarts(start_cluster, kind):
    cluster = start_cluster(combined(kind, 1), ALONE)
    (node,) = cluster.nodes
    history = History(cluster)
    assert len(logs.segments(node, "ledger")) == 8
    history.check()
    for end in (Node.kill, Node.stop):
        end(node)
        cluster.restart(node)
        history.check()
    history.commit_the_open_one()


HARM = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "torn": lambda path: path.write_bytes(path.read_bytes()[:-5]),
    "with another version": lambda path: logs.flip_byte(path, 1),
    "with another producer": lambda path: logs.flip_byte(path, 9),
    "with another first offset": lambda path: logs.flip_byte(path, 17),
}


@pytest.mark.skidway_only
@pytest.mark.parametrize("end", [Node.stop, Node.kill])
@pytest.mark.parametrize("harm", HARM)
def test_a_harmed_transaction_index_is_rebuilt(start_cluster, kind, harm, end):
    cluster = start_cluster(combined(kind, 1), ALONE)
    (node,) = cluster.nodes
    history = History(cluster)
    # So that the indexes are all on disk.
    node.stop()
    cluster.restart(node)
    end(node)
    indexes = [path for path in logs.folder(node, "ledger").glob("*.txnindex") if path.stat().st_size]
    assert len(indexes) == 4
    for path in indexes:
        HARM[harm](path)
    cluster.restart(node)
    history.check()


def test_another_broker_takes_over_open_and_aborted_transactions(start_cluster, kind):
    cluster = start_cluster(combined(kind, 3), SETTINGS | small_state_topics(3))
    history = History(cluster)
    for victim in (
        lambda: cluster.leader("ledger"),
        history.open.coordinator,
        history.group.find_coordinator,
    ):
        for topic in ("ledger", "__transaction_state", "__consumer_offsets"):
            cluster.wait_for_isr(topic, cluster.brokers)
        node = victim()
        node.kill()
        history.check()
        cluster.restart(node)
    history.commit_the_open_one()


def test_brokers_of_both_kinds_take_over_each_others_transactions(start_cluster, kind):
    layout = [(kind, Role.CONTROLLER), (kind, Role.BROKER), (Kind.KAFKA, Role.BROKER)]
    settings = SETTINGS | small_state_topics(2) | {"offsets.topic.replication.factor": 2}
    cluster = start_cluster(layout, settings | {"min.insync.replicas": 1})
    ours, kafkas = cluster.brokers
    history = History(cluster, [kafkas, ours])
    for leaving in (ours, kafkas):
        for topic in ("ledger", "__transaction_state", "__consumer_offsets"):
            cluster.wait_for_isr(topic, cluster.brokers)
        leaving.stop()
        history.check()
        if leaving is ours:
            cluster.restart(ours)
    history.commit_the_open_one()


def test_compaction_removes_aborted_records_and_then_spent_markers(cluster, name):
    topic = cluster.create_topic(name, configs=logs.COMPACTED | {"delete.retention.ms": 0})
    partition, producer = Partition(cluster, topic), Producer(cluster, name)
    roll = roller(partition)
    for key, value, outcome in (
        (b"a", b"replaced", COMMIT),
        (b"a", b"kept", COMMIT),
        (b"a", b"undone", ABORT),
        (b"b", b"undone", ABORT),
        (b"c", b"kept too", COMMIT),
    ):
        producer.write(partition, value, keys=[key])
        producer.finish(outcome)
    roll()
    producer.write(partition, b"open", keys=[b"a"])

    def wait_until_stored(what, is_as_expected):
        def is_stored():
            roll()
            assert partition.committed()[-2:] == [b"kept", b"kept too"]
            return all(is_as_expected(logs.stored(node, topic)) for node in cluster.brokers)

        # Each roll brings a pass. Between two, replicas must hear how far the others have compacted.
        cluster.wait_for(what, is_stored, interval=1.2)

    wait_until_stored(
        "the replaced and the aborted to go",
        lambda left: [each.value for each in left if each.key.isalpha()] == [b"kept", b"kept too", b"open"],
    )
    producer.finish(ABORT)
    wait_until_stored(
        "only the two committed records and their markers to be left",
        lambda left: [each.offset for each in left] == [2, 3, 8, 9],
    )


def test_idle_ids_expire_and_those_with_an_open_transaction_do_not(start_cluster, kind):
    expiry = {
        "transactional.id.expiration.ms": 1500,
        "transaction.remove.expired.transaction.cleanup.interval.ms": 100,
        "producer.id.expiration.ms": 1500,
        "producer.id.expiration.check.interval.ms": 100,
    }
    cluster = start_cluster(combined(kind, 1), ALONE | expiry)
    partition = Partition(cluster, cluster.create_topic("ledger"))
    busy = Producer(cluster, "busy")
    busy.write(partition, b"slow")
    idle = Producer(cluster, "idle")
    idle.write(partition, b"quick")
    assert idle.end(COMMIT) == Code.NONE

    cluster.wait_for(
        "the id to expire", lambda: idle.describe().error_code == Code.TRANSACTIONAL_ID_NOT_FOUND
    )
    cluster.wait_for("the producer to expire", lambda: list(partition.producers()) == [busy.producer_id])
    assert idle.produce(partition, [b"more"]).error_code == Code.INVALID_PRODUCER_ID_MAPPING
    cluster.nodes[0].stop()
    cluster.restart(*cluster.nodes)
    assert idle.describe().error_code == Code.TRANSACTIONAL_ID_NOT_FOUND
    reborn = Producer(cluster, "idle")
    assert reborn.producer_id not in (idle.producer_id, busy.producer_id)
    assert reborn.epoch == 0
    assert busy.end(COMMIT) == Code.NONE
    partition.wait_until_stable()
    assert partition.committed() == [b"slow", b"quick"]


@both_protocols
def test_producers_and_transactions_are_described(cluster, name, partition, producer, protocol):
    def in_partition():
        (state,) = partition.producers().values()
        return state.producer_id, state.producer_epoch, state.last_sequence, state.current_txn_start_offset

    partition.append(b"without a producer")
    began_ms = batches.now_ms()
    producer.write(partition, b"one", b"two", timestamps=[began_ms - 5, began_ms - 3])
    assert in_partition() == (producer.producer_id, 0, 1, 1)
    state = partition.producers()[producer.producer_id]
    assert (state.last_timestamp, state.coordinator_epoch) == (began_ms - 3, -1)
    described = producer.describe()
    assert (described.producer_id, described.producer_epoch) == (producer.producer_id, 0)
    assert (described.transaction_state, described.transaction_timeout_ms) == ("Ongoing", producer.timeout_ms)
    assert began_ms <= described.transaction_start_time_ms <= batches.now_ms()
    assert [(each.topic, each.partitions) for each in described.topics] == [(partition.topic, [0])]

    producer.finish(COMMIT)
    epoch, sequence = (1, -1) if protocol is Protocol.KIP_890 else (0, 1)
    assert in_partition() == (producer.producer_id, epoch, sequence, -1)
    assert partition.producers()[producer.producer_id].coordinator_epoch >= 0
    assert producer.describe().topics == []


def test_only_the_right_broker_describes_a_transaction(cluster, name, topic):
    coordinator = Producer(cluster, name).coordinator()
    for node in cluster.brokers:
        answer = cluster.ask(DescribeTransactionsRequest(version=0, transactional_ids=[name, ""]), node)
        expected = Code.NONE if node is coordinator else Code.NOT_COORDINATOR
        assert [each.error_code for each in answer.transaction_states] == [expected, Code.INVALID_REQUEST]
    asked = [
        DescribeProducersRequest.TopicRequest(name=each, partition_indexes=[1]) for each in (topic, "missing")
    ]
    answer = cluster.ask(DescribeProducersRequest(version=0, topics=asked))
    assert [each.partitions[0].error_code for each in answer.topics] == [Code.UNKNOWN_TOPIC_OR_PARTITION] * 2


def test_transactions_are_listed_by_state_producer_age_and_pattern(cluster, name, partition):
    empty, ongoing, done = (Producer(cluster, f"{name}-{each}") for each in ("empty", "ongoing", "done"))
    done.write(partition, b"record")
    done.finish(COMMIT)
    ongoing.write(partition, b"record")

    def ask(**filters):
        return [cluster.ask(ListTransactionsRequest(version=2, **filters), node) for node in cluster.brokers]

    def listed(**filters):
        answers = ask(**filters)
        assert {answer.error_code for answer in answers} == {Code.NONE}
        found = [each for answer in answers for each in answer.transaction_states]
        return sorted(each.transaction_state for each in found if each.transactional_id.startswith(name))

    assert listed() == ["CompleteCommit", "Empty", "Ongoing"]
    assert listed(state_filters=["Ongoing", "Empty"]) == ["Empty", "Ongoing"]
    assert listed(state_filters=["Sleepy"]) == []
    assert ask(state_filters=["Sleepy", "Empty"])[0].unknown_state_filters == ["Sleepy"]
    assert listed(producer_id_filters=[empty.producer_id, done.producer_id]) == ["CompleteCommit", "Empty"]
    assert listed(producer_id_filters=[done.producer_id], state_filters=["Ongoing"]) == []
    assert listed(duration_filter=logs.HOUR_MS, state_filters=["Ongoing"]) == []
    cluster.wait_for("it to age", lambda: listed(duration_filter=1, state_filters=["Ongoing"]) == ["Ongoing"])
    assert listed(transactional_id_pattern=".*-(done|empty)") == ["CompleteCommit", "Empty"]
    assert listed(transactional_id_pattern="done") == []
    assert ask(transactional_id_pattern="(")[0].error_code == Code.INVALID_REGULAR_EXPRESSION


def test_an_operators_marker_aborts_unless_its_epochs_are_old(cluster, name, partition):
    Producer(cluster, name)
    producer = Producer(cluster, name, Protocol.OLDER)
    id, epoch = producer.producer_id, producer.epoch
    producer.write(partition, b"first")
    producer.finish(COMMIT)
    coordinator_epoch = partition.producers()[id].coordinator_epoch

    producer.write(partition, b"second")
    assert (
        partition.write_abort_marker(id, epoch, coordinator_epoch - 1) == Code.TRANSACTION_COORDINATOR_FENCED
    )
    assert partition.write_abort_marker(id, epoch - 1, coordinator_epoch) == Code.INVALID_PRODUCER_EPOCH
    assert (partition.offset(), partition.offset(isolation_level=0)) == (2, 3)
    assert partition.write_abort_marker(id, epoch, coordinator_epoch) == Code.NONE
    assert (partition.offset(), partition.aborted(0), partition.committed()) == (4, [(id, 2)], [b"first"])


def test_a_transactional_batch_needs_a_transactional_id(cluster, name, topic, leader):
    producer = (Producer(cluster, name).producer_id, 0, 0)
    batch = batches.batch([b"record"], producer=producer, attributes=TRANSACTIONAL_ATTRIBUTE)
    assert leader.produce(topic, batch).error_code == Code.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
