"""Produce, Fetch and ListOffsets, one request at a time."""

import select

import pytest
from kafka.protocol.consumer import OffsetForLeaderEpochRequest

from harness import requests
from harness.batches import batch, now_ms, values
from harness.wire import Code, Connection


def test_records_arrive_under_every_acks_and_acks_0_gets_no_reply(cluster, topic, leader):
    leader.send(requests.produce(topic, 0, batch([b"zero"]), acks=0))
    one = leader.produce(topic, batch([b"one"]), acks=1)
    everyone = leader.produce(topic, batch([b"all"]), acks=-1)
    assert [(each.error_code, each.base_offset) for each in (one, everyone)] == [(0, 1), (0, 2)]
    assert leader.read_values(topic) == [b"zero", b"one", b"all"]


def test_other_values_of_acks_are_refused(topic, leader):
    assert leader.produce(topic, batch([b"x"]), acks=2).error_code == Code.INVALID_REQUIRED_ACKS
    assert leader.append(topic, b"first") == 0


def test_an_error_under_acks_0_closes_the_connection(topic, leader):
    leader.send(requests.produce(topic, 7, batch([b"x"]), acks=0))
    assert leader.is_closed_by_peer()


def test_a_follower_refuses_records_and_names_the_leader(cluster, topic):
    leader = cluster.leader(topic)
    follower = next(node for node in cluster.brokers if node is not leader)

    def refusal():
        response = cluster.ask(requests.produce(topic, 0, batch([b"x"])), follower)
        return response if response.node_endpoints else None

    response = cluster.wait_for("the follower to name the leader", refusal)
    answer = response.responses[0].partition_responses[0]
    assert (answer.error_code, answer.current_leader.leader_id) == (Code.NOT_LEADER_OR_FOLLOWER, leader.id)
    assert [(node.node_id, node.port) for node in response.node_endpoints] == [(leader.id, leader.port)]


def test_an_unknown_partition_is_named_as_such(topic, leader):
    assert leader.produce(f"{topic}-not", batch([b"x"])).error_code == Code.UNKNOWN_TOPIC_OR_PARTITION
    assert leader.fetch(f"{topic}-not", 0).error_code == Code.UNKNOWN_TOPIC_OR_PARTITION


def test_pipelined_requests_are_appended_and_answered_in_order(topic, leader):
    sent = [b"%d" % n for n in range(200)]
    produces = [requests.produce(topic, 0, batch([v]), acks=(-1, 1, -1)[n % 3]) for n, v in enumerate(sent)]
    produces[-1] = requests.produce(topic, 0, batch([sent[-1]]))
    leader.send(*produces, requests.list_offsets(topic, 0, requests.LATEST))
    offsets = [leader.receive().responses[0].partition_responses[0].base_offset for _ in sent]
    assert offsets == list(range(len(sent)))
    assert leader.receive().topics[0].partitions[0].offset == len(sent), (
        "the last request waited for the rest"
    )
    assert leader.read_values(topic) == sent


def test_the_last_five_batches_of_a_producer_are_recognised_again(cluster, topic, leader):
    id = cluster.producer_id()
    sent = [batch([b"a%d" % n, b"b%d" % n], producer=(id, 0, 2 * n)) for n in range(7)]
    assert [leader.produce(topic, each).base_offset for each in sent] == [0, 2, 4, 6, 8, 10, 12]
    again = [leader.produce(topic, each) for each in sent[2:]]
    assert [(each.error_code, each.base_offset) for each in again] == [(0, n) for n in (4, 6, 8, 10, 12)]
    assert len(leader.read_values(topic)) == 14


def test_a_gap_in_sequences_and_an_old_epoch_are_refused(cluster, topic, leader):
    id = cluster.producer_id()
    assert leader.produce(topic, batch([b"kept"], producer=(id, 1, 0))).error_code == Code.NONE
    gap = leader.produce(topic, batch([b"gap"], producer=(id, 1, 2)))
    old = leader.produce(topic, batch([b"old"], producer=(id, 0, 1)))
    assert (gap.error_code, old.error_code) == (
        Code.OUT_OF_ORDER_SEQUENCE_NUMBER,
        Code.INVALID_PRODUCER_EPOCH,
    )
    assert leader.read_values(topic) == [b"kept"]


def test_a_waiting_fetch_is_answered_when_a_record_arrives(cluster, topic, leader):
    with cluster.connect_to_leader(topic) as reader:
        # Far longer than the connection's timeout, so that only the record can end the wait in time.
        reader.send(requests.fetch(topic, 0, 0, wait_ms=600_000))
        assert leader.list_offsets(topic, requests.LATEST).offset == 0
        assert not select.select([reader.socket], [], [], 0.2)[0], "nothing is there to return yet"
        leader.append(topic, b"news")
        assert values(reader.receive().responses[0].partitions[0].records) == [b"news"]


def test_a_fetch_waits_for_its_minimum_of_bytes(cluster, topic, leader):
    with cluster.connect_to_leader(topic) as reader:
        reader.send(requests.fetch(topic, 0, 0, wait_ms=600_000, min_bytes=5000))
        leader.append(topic, b"small")
        leader.append(topic, b"L" * 5000)
        assert values(reader.receive().responses[0].partitions[0].records) == [b"small", b"L" * 5000]


def test_a_fetch_that_finds_nothing_returns_empty_records(topic, leader):
    answer = leader.fetch(topic, 0, wait_ms=100)
    assert (answer.error_code, answer.high_watermark, answer.records) == (Code.NONE, 0, b"")


def test_a_fetch_returns_its_first_batch_whatever_the_limit(topic, leader):
    leader.append(topic, b"x" * 500_000)
    leader.append(topic, b"next")
    assert values(leader.fetch(topic, 0, max_bytes=10).records) == [b"x" * 500_000]


def test_a_fetch_past_the_end_is_out_of_range(topic, leader):
    leader.append(topic, b"only")
    assert leader.fetch(topic, 2).error_code == Code.OFFSET_OUT_OF_RANGE


def test_offsets_are_found_by_time(topic, leader):
    start = now_ms() - 10_000
    for times in ([10, 20, 30], [25, 60, 40], [50]):
        leader.produce(topic, batch([b"x" * 3000] * len(times), timestamps=[start + t for t in times]))

    def found(timestamp):
        answer = leader.list_offsets(topic, timestamp)
        assert answer.error_code == Code.NONE
        return answer.offset, answer.timestamp

    assert found(start) == (0, start + 10)
    assert found(start + 20) == (1, start + 20)
    assert found(start + 21) == (2, start + 30)
    assert found(start + 45) == (4, start + 60)
    assert found(start + 61) == (-1, -1)
    assert found(requests.LARGEST_TIMESTAMP) == (4, start + 60)
    assert found(requests.EARLIEST) == (0, -1)
    assert found(requests.LATEST) == (7, -1)


def test_the_current_epoch_ends_at_the_end_of_the_log(cluster, topic, leader):
    leader.append(topic, b"a", b"b", b"c")
    epoch = cluster.partitions(topic)[0].leader_epoch
    topic_type = OffsetForLeaderEpochRequest.OffsetForLeaderTopic
    wanted = topic_type.OffsetForLeaderPartition(partition=0, current_leader_epoch=epoch, leader_epoch=epoch)
    request = OffsetForLeaderEpochRequest(
        version=4, replica_id=-1, topics=[topic_type(topic=topic, partitions=[wanted])]
    )
    answer = leader.call(request).topics[0].partitions[0]
    assert (answer.error_code, answer.leader_epoch, answer.end_offset) == (Code.NONE, epoch, 3)


@pytest.mark.parametrize("piece", [1, 7])
def test_a_request_may_arrive_in_pieces(cluster, topic, piece):
    with Connection(cluster.leader(topic).port) as connection:
        frame = connection.frame(requests.produce(topic, 0, batch([b"slowly"])))
        for start in range(0, len(frame), piece):
            connection.socket.sendall(frame[start : start + piece])
        assert connection.receive().responses[0].partition_responses[0].error_code == Code.NONE
        assert connection.read_values(topic) == [b"slowly"]
