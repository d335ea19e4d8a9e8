"""How a client gets in, spelled for each kind of client, and visits by real clients."""

import json
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from harness import programs
from harness.certificates import Identity
from harness.clients import go_client, java_client
from harness.cluster import Cluster
from harness.node import Node
from harness.wire import Connection

# What each visitor writes and reads back: many TLS records, and enough to be fetched from a file.
VALUE_BYTES = 300_000
ADMITTED = "admitted"


def tls_settings(identity: Identity | None, authority: Identity) -> dict[str, object]:
    trust: dict[str, object] = {
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": authority.certificate,
    }
    return trust | ({"ssl.keystore.type": "PEM", "ssl.keystore.location": identity.pem} if identity else {})


def protocols(for_clients: str, for_controllers: str = "PLAINTEXT") -> dict[str, object]:
    """For the harness's two listeners, whose names stay."""
    return {
        "listener.security.protocol.map": f"PLAINTEXT:{for_clients},CONTROLLER:{for_controllers}",
        "inter.broker.listener.name": "PLAINTEXT",
    }


@dataclass(frozen=True)
class Access:
    trusts: Identity | None = None
    shows: Identity | None = None
    # Only for clients that take Java's settings.
    more: Mapping[str, object] = field(default_factory=dict)

    @property
    def protocol(self) -> str:
        return "SSL" if self.trusts else "PLAINTEXT"

    def java_file(self, path: Path) -> Path:
        settings: dict[str, object] = {"security.protocol": self.protocol}
        if self.trusts:
            settings |= tls_settings(self.shows, self.trusts)
        path.write_text("".join(f"{key}={value}\n" for key, value in {**settings, **self.more}.items()))
        return path

    def librdkafka(self) -> dict[str, str]:
        settings = {"security.protocol": self.protocol}
        if self.trusts:
            settings["ssl.ca.location"] = str(self.trusts.certificate)
        if self.shows:
            settings |= {
                "ssl.key.location": str(self.shows.key),
                "ssl.certificate.location": str(self.shows.chain),
            }
        return settings

    def connect(self, node: Node) -> Connection:
        connection = Connection(node.port, host=node.host)
        try:
            if self.trusts:
                context = ssl.create_default_context(cafile=self.trusts.certificate)
                if self.shows:
                    context.load_cert_chain(self.shows.pem)
                connection.socket = context.wrap_socket(connection.socket, server_hostname=node.host)
        except ssl.SSLEOFError as turned_away:
            raise ConnectionError from turned_away
        return connection


def start_secured(cluster: Cluster, access: Access) -> Cluster:
    cluster.connect = access.connect
    cluster.start()
    return cluster


# Each visit writes a record to partition 0 and reads it back. Its outcome is ADMITTED, or the client's error.


def visit_by_java(bootstrap: str, topic: str, accesses: Sequence[Access], folder: Path) -> list[str]:
    files = [access.java_file(folder / f"visit-{number}") for number, access in enumerate(accesses)]
    return programs.run([*java_client("Visitor"), bootstrap, topic, VALUE_BYTES, *files]).stdout.splitlines()


def visit_by_go(bootstrap: str, topic: str, accesses: Sequence[Access], _folder: Path) -> list[str]:
    settings = [json.dumps(access.librdkafka()) for access in accesses]
    return programs.run([*go_client("visitor"), bootstrap, topic, VALUE_BYTES, *settings]).stdout.splitlines()


def visit_by_librdkafka(bootstrap: str, topic: str, accesses: Sequence[Access], _folder: Path) -> list[str]:
    def visit(access: Access) -> str:
        errors: list[KafkaError] = []
        offsets: list[int | None] = []
        settings = {
            "bootstrap.servers": bootstrap,
            "error_cb": errors.append,
            "log_level": 0,
            **access.librdkafka(),
        }
        value = bytes(range(250)) * (VALUE_BYTES // 250)
        producer = Producer(settings)
        producer.produce(topic, value, partition=0, on_delivery=lambda _, sent: offsets.append(sent.offset()))
        while not errors and not offsets:
            producer.poll(0.01)
        if errors:
            producer.purge()
            return str(errors[0].str())
        assert offsets[0] is not None
        consumer = Consumer(
            {**settings, "group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        )
        try:
            consumer.assign([TopicPartition(topic, 0, offsets[0])])
            message = consumer.poll(60)
            if not message or message.value() != value:
                raise KafkaException("the record did not come back")
        finally:
            consumer.close()
        return ADMITTED

    return [visit(access) for access in accesses]
