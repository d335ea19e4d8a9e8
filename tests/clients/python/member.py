"""A member of a group, on confluent-kafka. tests/harness/members.py says what it takes and prints."""

import select
import sys
from collections.abc import Callable

from confluent_kafka import Consumer, KafkaException, TopicPartition


def announce(event: str) -> Callable[[Consumer, list[TopicPartition]], None]:
    def listener(_: Consumer, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            print(event, each.partition, flush=True)

    return listener


def main(bootstrap: str, group: str, topic: str, protocol: str, session_ms: str, instance: str = "") -> None:
    settings = {
        "bootstrap.servers": bootstrap,
        "group.id": group,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": "false",
        "fetch.wait.max.ms": "100",
    }
    if protocol == "consumer":
        settings["group.protocol"] = "consumer"
    else:
        settings["partition.assignment.strategy"] = "range" if protocol == "eager" else "cooperative-sticky"
        settings |= {"session.timeout.ms": session_ms, "heartbeat.interval.ms": "200"}
    if instance:
        settings["group.instance.id"] = instance

    consumer = Consumer(settings)
    consumer.subscribe([topic], on_assign=announce("assigned"), on_revoke=announce("revoked"))
    while not select.select([sys.stdin], [], [], 0)[0]:
        record = consumer.poll(0.05)
        if record is None:
            continue
        try:
            if error := record.error():
                raise KafkaException(error)
            print("read", record.partition(), record.offset(), flush=True)
            for each in consumer.commit(message=record, asynchronous=False):
                if not each.error:
                    print("committed", each.partition, each.offset, flush=True)
        except KafkaException as refusal:
            print(refusal, file=sys.stderr)
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
