"""TLS for clients, between brokers and in the quorum."""

import shutil
import socket
import ssl
import stat
from dataclasses import replace

import pytest

from harness import configs, requests
from harness.certificates import Identity
from harness.cluster import combined
from harness.node import Kind
from harness.security import (
    ADMITTED,
    Access,
    protocols,
    refused_start,
    start_secured,
    tls_settings,
)
from harness.wire import Code, Connection


@pytest.fixture(scope="module")
def server(authority):
    return authority.issue("/CN=intermediate", may_issue=True).issue("/CN=node")


@pytest.fixture(scope="module")
def alice(authority):
    return Access(authority, authority.issue("/O=Shop/CN=alice"))


@pytest.fixture
def mutual(server, authority):
    return protocols("SSL", "SSL") | tls_settings(server, authority) | {"ssl.client.auth": "required"}


def certificate_shown(access, node):
    with access.connect(node) as connection:
        return connection.socket.getpeercert(binary_form=True)


def der(identity):
    return ssl.PEM_cert_to_DER_cert(identity.certificate.read_text())


def test_a_client_needs_a_trusted_certificate_and_checks_the_nodes(
    new_cluster, kind, mutual, alice, visit, tmp_path
):
    cluster = start_secured(new_cluster(combined(kind, 1), mutual), alice)
    (node,) = cluster.nodes
    topic = cluster.create_topic("visits")
    stranger = Identity.authority(tmp_path)
    accesses = [
        alice,
        replace(alice, more={"ssl.enabled.protocols": "TLSv1.2"}),
        replace(alice, shows=None),
        replace(alice, shows=stranger.issue("/CN=mallory")),
        replace(alice, trusts=stranger),
    ]
    outcomes = visit(node.address, topic, accesses, tmp_path)
    assert outcomes[:2] == [ADMITTED, ADMITTED]
    assert len(outcomes) == len(accesses) and ADMITTED not in outcomes[2:]
    (by_another_name,) = visit(f"localhost:{node.port}", topic, [alice], tmp_path)
    assert any(word in by_another_name for word in ("localhost", "certificate verify failed"))
    with cluster.connect_to_leader(topic) as leader:
        assert len(leader.read_values(topic)) == 2


def test_stores_of_every_kind_are_read(new_cluster, kind, server, authority, alice, free_ports):
    def in_file(store, path, store_type, password):
        return {
            f"ssl.{store}.location": path,
            f"ssl.{store}.type": store_type,
            f"ssl.{store}.password": password,
        }

    stores = {
        "jks": in_file("keystore", server.jks("outer-secret", "inner-secret"), "JKS", "outer-secret")
        | {"ssl.key.password": "inner-secret"}
        | in_file("truststore", authority.trust_store("JKS", "trusted"), "JKS", "trusted"),
        "misdeclared": in_file("keystore", server.pkcs12("outer-secret"), "JKS", "outer-secret")
        | in_file("truststore", authority.trust_store("PKCS12", "trusted"), "JKS", "trusted"),
        "old": in_file("keystore", server.pkcs12("outer-secret", legacy=True), "PKCS12", "outer-secret")
        | tls_settings(None, authority),
        "inline": {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.key": server.key.read_text().replace("\n", " "),
            "ssl.keystore.certificate.chain": server.chain.read_text().replace("\n", "\\n"),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.certificates": authority.certificate.read_text().replace("\n", " "),
        },
    }
    if kind is Kind.SKIDWAY:  # Java 17 cannot read what openssl encrypts by default.
        stores["inline"]["ssl.keystore.key"] = server.encrypted_key("inner-secret").replace("\n", " ")
        stores["inline"]["ssl.key.password"] = "inner-secret"
    cluster = new_cluster(combined(kind, 1), {"ssl.client.auth": "required"})
    (node,) = cluster.nodes
    ports = dict(zip(stores, free_ports(len(stores)), strict=True))
    node.properties["listener.security.protocol.map"] = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"
    for name, settings in stores.items():
        node.properties["listeners"] += f",{name}://{node.host}:{ports[name]}"
        node.properties["listener.security.protocol.map"] += f",{name}:SSL"
        node.properties |= {f"listener.name.{name}.{key}": value for key, value in settings.items()}
    cluster.start()
    for port in ports.values():
        with alice.connect(replace(node, port=port)) as connection:
            assert [broker.port for broker in connection.call(requests.metadata([])).brokers] == [port]
    described = repr(cluster.ask(configs.describe((configs.Type.BROKER, "1"))))
    assert "listener.name.jks.ssl.key.password" in described and "store.jks" in described
    assert not any(secret in described + node.log() for secret in ("-secret", "PRIVATE KEY"))


@pytest.mark.skidway_only
def test_an_unusable_store_stops_the_start_with_its_file_and_the_cause(
    new_cluster, mutual, authority, tmp_path
):
    (node,) = new_cluster(combined(Kind.SKIDWAY, 1), mutual).nodes
    own, other = authority.issue("/CN=own"), authority.issue("/CN=other")
    jks, pkcs12 = own.jks("outer-secret", "inner-secret"), own.pkcs12("outer-secret")
    mismatched, cut = tmp_path / "mismatched", tmp_path / "cut"
    mismatched.write_text(own.key.read_text() + other.chain.read_text())
    cut.write_bytes(jks.read_bytes()[:200])
    usable = dict(node.properties)
    for path, password, cause in [
        (jks, "wrong-secret", "the store's password is wrong"),
        (jks, "outer-secret", "the key's password (ssl.key.password) is wrong"),
        (pkcs12, "wrong-secret", "the store's password is wrong"),
        (pkcs12, "", "the store needs a password"),
        (own.chain, "", "no private key"),
        (mismatched, "", "no certificate for its private key"),
        (authority.issue("/CN=late", days=-1).pem, "", "the certificate of CN=late expired at 20"),
        (cut, "outer-secret", "damaged JKS"),
        (node.write_properties(), "", "not a PEM, PKCS12 or JKS store"),
        (tmp_path / "absent", "", "No such file"),
    ]:
        node.properties = usable | {"ssl.keystore.location": path, "ssl.keystore.password": password}
        message = refused_start(node)
        assert f"ssl.keystore.location={path}" in message and cause in message
        assert "-secret" not in message
    assert not node.data.exists()


def test_protocols_and_cipher_suites_are_those_that_are_set(new_cluster, kind, mutual, alice):
    limits = {
        "ssl.enabled.protocols": "TLSv1.2",
        "ssl.cipher.suites": "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    }
    (node,) = start_secured(new_cluster(combined(kind, 1), mutual | limits), alice).nodes
    with alice.connect(node) as connection:
        assert connection.socket.cipher()[:2] == ("ECDHE-ECDSA-AES128-GCM-SHA256", "TLSv1.2")


@pytest.mark.skidway_only
def test_the_wrong_protocol_gets_one_line_in_the_log(new_cluster, mutual, alice):
    cluster = start_secured(new_cluster(combined(Kind.SKIDWAY, 1), mutual | protocols("SSL")), alice)
    (node,) = cluster.nodes
    before = len(node.log())
    socket.create_connection((node.host, node.port)).close()
    with Connection(node.port) as plaintext, pytest.raises(ConnectionError):
        plaintext.call(requests.metadata([]))
    with pytest.raises(ConnectionError):
        alice.connect(replace(node, port=node.controller_port))
    first, second = [line for line in node.log()[before:].splitlines() if " WARN " in line]
    assert "audit" in first and "it does not speak TLS" in first
    assert "it speaks TLS, and this listener does not" in second


@pytest.mark.skidway_only
def test_nodes_check_each_others_host_names_unless_told_not_to(new_cluster, mutual, authority):
    elsewhere = tls_settings(authority.issue("/CN=node", "DNS:elsewhere.invalid"), authority)
    cluster = new_cluster(combined(Kind.SKIDWAY, 2), mutual | protocols("PLAINTEXT", "SSL") | elsewhere)
    cluster.launch()
    complaint = "its certificate is not for the host name 127.0.0.1"
    cluster.wait_for("complaints", lambda: all(complaint in node.log() for node in cluster.nodes))
    for node in cluster.nodes:
        assert node.stored_cluster_id() is None
        node.stop()
        node.properties["ssl.endpoint.identification.algorithm"] = ""
    cluster.restart(*cluster.nodes)


@pytest.mark.skidway_only
def test_a_principal_is_the_subject_as_the_rules_map_it(new_cluster, mutual, authority, alice):
    rules = "RULE:^CN=(.*),O=(Shop)$/$1@$2/L, RULE:^CN=node$/node/, RULE:(?s)^(.*,C=DE)$/$1/"
    cluster = start_secured(
        new_cluster(combined(Kind.SKIDWAY, 1), mutual | {"ssl.principal.mapping.rules": rules}), alice
    )
    (node,) = cluster.nodes
    cluster.ask(configs.alter(((configs.Type.LOGGER, "1"), configs.changes({"audit": "DEBUG"}))))
    odd = authority.issue("/C=DE/DC=shop/O=Müller, Söhne/OU=a=b+UID=7/CN=x\nforged/emailAddress=a@b")
    for access in (alice, replace(alice, shows=odd)):
        with access.connect(node) as connection:
            connection.call(requests.metadata([]))
    assert "as User:alice@shop, by TLS" in node.log()
    spelled = r"1.2.840.113549.1.9.1=#1603614062,CN=x\x0aforged,OU=a\=b+UID=7,O=Müller\, Söhne,DC=shop,C=DE"
    assert f"as User:{spelled}, by TLS" in node.log()
    with pytest.raises(OSError), replace(alice, shows=authority.issue("/CN=bob")).connect(node) as connection:
        connection.call(requests.metadata([]))
    cluster.wait_for("the refusal", lambda: "mapping.rules matches CN=bob" in node.log())


@pytest.mark.skidway_only
def test_a_renewed_file_is_picked_up_and_a_bad_one_is_not(
    new_cluster, mutual, server, authority, alice, tmp_path
):
    store = shutil.copy(server.pem, tmp_path / "store.pem")
    cluster = start_secured(
        new_cluster(combined(Kind.SKIDWAY, 1), mutual | {"ssl.keystore.location": store}), alice
    )
    (node,) = cluster.nodes
    with alice.connect(node) as lasting:
        shutil.copy(Identity.authority(tmp_path).issue("/CN=node").pem, store)
        cluster.wait_for(
            "a warning", lambda: "PLAINTEXT keeps its old stores: nodes would not trust" in node.log()
        )
        assert certificate_shown(alice, node) == der(server)
        renewed = authority.issue("/CN=node")
        shutil.copy(renewed.pem, store)
        cluster.wait_for("the new certificate", lambda: certificate_shown(alice, node) == der(renewed))
        assert lasting.call(requests.metadata([])).brokers


def test_a_store_is_renewed_by_a_dynamic_setting(new_cluster, kind, mutual, authority, alice, tmp_path):
    cluster = start_secured(new_cluster(combined(kind, 1), mutual), alice)
    (node,) = cluster.nodes

    def set_store(path, broker="1", key="listener.name.plaintext.ssl.keystore.location"):
        (answer,) = cluster.ask(
            configs.alter(((configs.Type.BROKER, broker), configs.changes({key: path})))
        ).responses
        return answer.error_code

    renewed = authority.issue("/CN=node")
    assert set_store(renewed.pem, broker="") == Code.INVALID_REQUEST
    assert set_store(renewed.pem, key="ssl.keystore.location") == Code.INVALID_REQUEST
    assert set_store(tmp_path / "absent") == Code.INVALID_REQUEST
    assert set_store(authority.issue("/CN=another").pem) == Code.INVALID_REQUEST
    assert set_store(authority.issue("/CN=node", "DNS:localhost").pem) == Code.INVALID_REQUEST
    assert set_store(renewed.pem) == Code.NONE
    cluster.wait_for("the new certificate", lambda: certificate_shown(alice, node) == der(renewed))
    node.stop()
    cluster.restart(node)
    cluster.wait_for("the new certificate", lambda: certificate_shown(alice, node) == der(renewed))


@pytest.mark.skidway_only
def test_the_metadata_is_not_world_readable_even_where_it_was(start_cluster):
    cluster = start_cluster(combined(Kind.SKIDWAY, 1))
    (node,) = cluster.nodes
    node.stop()
    assert not any(path.stat().st_mode & stat.S_IRWXO for path in node.data.rglob("*"))
    inherited = [node.data / "__cluster_metadata-0", node.data / "bootstrap.checkpoint"]
    for path in inherited:
        path.chmod(0o755)
    cluster.restart(node)
    assert not any(path.stat().st_mode & stat.S_IRWXO for path in inherited)
