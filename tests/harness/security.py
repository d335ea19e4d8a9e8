"""How a client gets in, spelled for each kind of client, and visits by real clients."""

import base64
import hashlib
import hmac
import json
import ssl
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from kafka.protocol.sasl import SaslAuthenticateRequest, SaslHandshakeRequest

from harness import programs
from harness.certificates import Identity
from harness.clients import go_client, java_client
from harness.cluster import Cluster
from harness.node import Node
from harness.wire import Code, Connection, framed

# What each visitor writes and reads back: many TLS records, and enough to be fetched from a file.
VALUE_BYTES = 300_000
ADMITTED = "admitted"
PLAIN, SCRAM_256, SCRAM_512, OAUTH = MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")


def jaas(mechanism: str, options: Mapping[str, object]) -> str:
    modules = {PLAIN: "plain.Plain", OAUTH: "oauthbearer.OAuthBearer"}
    module = f"org.apache.kafka.common.security.{modules.get(mechanism, 'scram.Scram')}LoginModule"
    return " ".join([module, "required", *(f'{key}="{value}"' for key, value in options.items())]) + ";"


class RefusedLoginError(Exception):
    pass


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
    mechanism: str = ""
    user: str = ""
    # A password, or a token.
    secret: str = ""
    # Only for clients that take Java's settings.
    more: Mapping[str, object] = field(default_factory=dict)

    @property
    def protocol(self) -> str:
        return ("SASL_" if self.mechanism else "") + ("SSL" if self.trusts else "PLAINTEXT")

    def java_file(self, path: Path) -> Path:
        settings: dict[str, object] = {"security.protocol": self.protocol}
        if self.trusts:
            settings |= tls_settings(self.shows, self.trusts)
        if self.mechanism:
            login = {} if self.mechanism == OAUTH else {"username": self.user, "password": self.secret}
            settings |= {"sasl.mechanism": self.mechanism, "sasl.jaas.config": jaas(self.mechanism, login)}
        if self.mechanism == OAUTH:
            token = path.with_suffix(".token")
            token.write_text(self.secret)
            handler = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler"
            settings["sasl.login.callback.handler.class"] = handler
            settings["sasl.oauthbearer.token.endpoint.url"] = token.as_uri()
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
        if self.mechanism:
            settings |= {
                "sasl.mechanism": self.mechanism,
                "sasl.username": self.user,
                "sasl.password": self.secret,
            }
        return settings

    def log_in(self, connection: Connection, bare: bool = False) -> int:
        """Returns the session's lifetime in ms. `bare` is the way of SaslHandshake v0."""
        answer = connection.call(SaslHandshakeRequest(version=0 if bare else 1, mechanism=self.mechanism))
        if answer.error_code != Code.NONE:
            raise RefusedLoginError(answer.error_code, answer.mechanisms)
        lifetimes = [0]

        def send(token: str) -> str:
            if bare:
                connection.socket.sendall(framed(token.encode()))
                return connection.receive_frame().decode()
            answer = connection.call(SaslAuthenticateRequest(version=2, auth_bytes=token.encode()))
            if answer.error_code != Code.NONE:
                raise RefusedLoginError(answer.error_code, answer.error_message)
            lifetimes.append(answer.session_lifetime_ms)
            return bytes(answer.auth_bytes).decode()

        if self.mechanism == PLAIN:
            send(f"\0{self.user}\0{self.secret}")
        elif self.mechanism == OAUTH:
            if send(f"n,,\1auth=Bearer {self.secret}\1\1"):
                send("\1")
        else:
            self._scram(send)
        return lifetimes[-1]

    def _scram(self, send: Callable[[str], str]) -> None:
        hash_name = "sha" + self.mechanism[-3:]
        first = f"n={self.user},r=nonce"
        challenge = send("n,," + first)
        nonce, salt, iterations = (field[2:] for field in challenge.split(","))
        salted = hashlib.pbkdf2_hmac(hash_name, self.secret.encode(), base64.b64decode(salt), int(iterations))
        key, final = hmac.digest(salted, b"Client Key", hash_name), f"c=biws,r={nonce}"
        signature = hmac.digest(
            hashlib.new(hash_name, key).digest(), f"{first},{challenge},{final}".encode(), hash_name
        )
        proof = bytes(one ^ other for one, other in zip(key, signature, strict=True))
        send(f"{final},p={base64.b64encode(proof).decode()}")

    def connect(self, node: Node) -> Connection:
        connection = Connection(node.port, host=node.host)
        try:
            if self.trusts:
                context = ssl.create_default_context(cafile=self.trusts.certificate)
                if self.shows:
                    context.load_cert_chain(self.shows.pem)
                connection.socket = context.wrap_socket(connection.socket, server_hostname=node.host)
            if self.mechanism:
                self.log_in(connection)
        except ssl.SSLEOFError as turned_away:
            raise ConnectionError from turned_away
        return connection


def start_secured(cluster: Cluster, access: Access, *format_flags: str) -> Cluster:
    cluster.connect = access.connect
    cluster.launch(*format_flags)
    cluster.wait_until_ready()
    return cluster


def refused_start(node: Node) -> str:
    """What it says as it ends with an error."""
    done = programs.run([*node.launcher, *node.command()], check=False)
    assert done.returncode == 1, done.stderr
    return done.stderr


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
        if access.mechanism == OAUTH:
            settings["oauth_cb"] = lambda _: (access.secret, time.time() + 3600)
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
