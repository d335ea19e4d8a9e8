"""Logins by each mechanism, for clients, between brokers and in the quorum."""

import hashlib
import json
import os
import pty
import subprocess
from dataclasses import replace

import pytest
from kafka.protocol.admin import AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest
from kafka.protocol.sasl import SaslAuthenticateRequest, SaslHandshakeRequest

from harness import configs, requests
from harness.certificates import Identity
from harness.cluster import combined, separate
from harness.node import Kind, Role
from harness.programs import QUICK_JVM, kafka_tool, run, skidway_binary
from harness.provider import CLIENT_SECRET, Provider
from harness.security import (
    ADMITTED,
    MECHANISMS,
    OAUTH,
    PLAIN,
    SCRAM_256,
    SCRAM_512,
    Access,
    RefusedLoginError,
    jaas,
    protocols,
    refused_start,
    start_secured,
    tls_settings,
)
from harness.wire import Code, Connection

PASSWORDS = {"node": "node-secret", "ann": "ann-secret"}
PLAIN_USERS = {"username": "node", "password": "node-secret"} | {
    f"user_{user}": word for user, word in PASSWORDS.items()
}
ADD_SCRAM = [
    f"--add-scram={mechanism}=[name={user},password={password}]"
    for mechanism in (SCRAM_256, SCRAM_512)
    for user, password in PASSWORDS.items()
]
ANN = Access(mechanism=PLAIN, user="ann", secret="ann-secret")


def logins(listener, *mechanisms):
    """As Kafka wants them."""
    options = {PLAIN: PLAIN_USERS, OAUTH: {"unsecuredLoginStringClaim_sub": "unused"}}
    settings = {f"listener.name.{listener}.sasl.enabled.mechanisms": ",".join(mechanisms)}
    for mechanism in mechanisms:
        module = jaas(mechanism, options.get(mechanism, {"username": "node", "password": "node-secret"}))
        settings[f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config"] = module
    if OAUTH in mechanisms:
        handler = "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler"
        settings[f"listener.name.{listener}.oauthbearer.sasl.server.callback.handler.class"] = handler
    role = "controller" if listener == "controller" else "inter.broker"
    # Kafka looks for the mechanism between brokers in the list that has no prefix.
    return settings | {
        f"sasl.mechanism.{role}.protocol": mechanisms[0],
        "sasl.enabled.mechanisms": ",".join(mechanisms),
    }


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    return Provider(tmp_path_factory.mktemp("provider"))


@pytest.fixture(scope="module")
def stores(authority):
    return tls_settings(authority.issue("/CN=node"), authority)


@pytest.fixture
def start_node(new_cluster, kind, provider):
    """One node with every mechanism."""

    def start(settings=None, access=ANN):
        usual = protocols(access.protocol) | logins("plaintext", *MECHANISMS) | provider.settings()
        flags = [*QUICK_JVM, f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={provider.jwks.as_uri()}"]
        cluster = new_cluster(combined(kind, 1), usual | (settings or {}), jvm_flags=flags)
        return start_secured(cluster, access, *ADD_SCRAM), cluster.nodes[0]

    return start


def refusal_of(access, node):
    with Connection(node.port) as connection:
        with pytest.raises(RefusedLoginError) as refusal:
            access.log_in(connection)
        assert connection.is_closed_by_peer()
    return refusal.value.args


def gets_in(access, node):
    try:
        with access.connect(node) as connection:
            return bool(connection.call(requests.metadata([])).brokers)
    except RefusedLoginError:
        return False


def test_a_client_gets_in_by_each_mechanism_but_not_with_wrong_credentials(
    start_node, stores, authority, provider, visit, tmp_path
):
    ann = replace(ANN, trusts=authority)
    cluster, node = start_node(stores, ann)
    topic = cluster.create_topic("visits")
    right = [replace(ann, mechanism=mechanism) for mechanism in (PLAIN, SCRAM_256, SCRAM_512)]
    wrong = [replace(access, secret="wrong-secret") for access in right]
    right.append(replace(ann, mechanism=OAUTH, secret=provider.token("ann")))
    wrong.append(replace(ann, mechanism=OAUTH, secret=provider.token("ann", aud="others")))
    outcomes = visit(node.address, topic, right + wrong, tmp_path)
    assert outcomes[:4] == [ADMITTED] * 4
    assert len(outcomes) == 8 and all("auth" in outcome.lower() for outcome in outcomes[4:]), outcomes
    assert not any(access.secret in node.log() for access in right + wrong)


@pytest.mark.skidway_only
def test_a_forwarded_request_keeps_its_clients_principal(start_node):
    cluster, node = start_node(protocols("SASL_PLAINTEXT", "SASL_PLAINTEXT") | logins("controller", PLAIN))
    cluster.ask(configs.alter(((configs.Type.LOGGER, "1"), configs.changes({"audit": "DEBUG"}))))
    cluster.create_topic("anns")
    assert "User:node forwards CreateTopics for User:ann at 127.0.0.1" in node.log()


def test_an_old_client_logs_in_with_bare_tokens(start_node, kind):
    _, node = start_node()
    for mechanism in (PLAIN, SCRAM_256):
        with Connection(node.port) as connection:
            replace(ANN, mechanism=mechanism).log_in(connection, bare=True)
            assert connection.call(requests.metadata([])).brokers
    with Connection(node.port) as connection, pytest.raises(ConnectionError):
        replace(ANN, secret="wrong").log_in(connection, bare=True)
    if kind is Kind.KAFKA:
        return  # It refuses Debian's librdkafka, which repeats its nonce.
    settings = replace(ANN, mechanism=SCRAM_512).librdkafka()
    assert (
        node.address
        in run(
            ["kcat", "-L", "-b", node.address, *(f"-X{key}={value}" for key, value in settings.items())]
        ).stdout
    )


def test_nothing_is_served_before_a_login(start_node, kind):
    _, node = start_node({"sasl.server.max.receive.size": 1000})
    for request in (
        requests.metadata([]),
        SaslAuthenticateRequest(version=1, auth_bytes=b"\0ann\0ann-secret"),
    ):
        with Connection(node.port) as connection, pytest.raises(ConnectionError):
            connection.call(request)
    with Connection(node.port) as connection, pytest.raises(ConnectionError):
        replace(ANN, secret="x" * 1000).log_in(connection)
    code, offered = refusal_of(replace(ANN, mechanism="GSSAPI"), node)
    assert (code, sorted(offered)) == (Code.UNSUPPORTED_SASL_MECHANISM, sorted(MECHANISMS))
    with ANN.connect(node) as connection:
        assert (
            len(connection.call(requests.metadata([f"topic-{number}" for number in range(200)])).topics)
            == 200
        )
        assert (
            connection.call(SaslHandshakeRequest(version=1, mechanism=PLAIN)).error_code
            == Code.ILLEGAL_SASL_STATE
        )
    if kind is Kind.SKIDWAY:
        assert "it sent Metadata before logging in" in node.log()
        assert "the limit (sasl.server.max.receive.size) is 1000" in node.log()


def test_an_unknown_user_looks_like_a_wrong_password(start_node, kind):
    _, node = start_node()
    for access in (ANN, replace(ANN, mechanism=SCRAM_256)):
        wrong = refusal_of(replace(access, secret="wrong-secret"), node)
        assert wrong[0] == Code.SASL_AUTHENTICATION_FAILED
        assert refusal_of(replace(access, user="eve\nforged"), node) == wrong
    if kind is Kind.SKIDWAY:
        failures = [line for line in node.log().splitlines() if "audit: Refused 127.0.0.1:" in line]
        assert [line.split("(user ")[1] for line in failures] == ["'ann')", r"'eve\x0aforged')"] * 2


def test_only_a_signed_token_from_the_issuer_for_the_audience_gets_in(start_node, provider, tmp_path):
    _, node = start_node()
    bearer = Access(mechanism=OAUTH, secret=provider.token("ann", aud=["others", "brokers"]))
    with Connection(node.port) as connection:
        assert 0 < bearer.log_in(connection) <= 3_600_000
    for token in (
        provider.token("ann", signed=False),
        Provider(tmp_path).token("ann"),
        provider.token("ann", exp=1000),
        provider.token("ann", exp=None),
        provider.token("ann", nbf=4_000_000_000),
        provider.token("ann", iss="another"),
        provider.token("ann", aud=None),
        provider.token(""),
        "a.b.c",
    ):
        assert refusal_of(replace(bearer, secret=token), node)[0] == Code.SASL_AUTHENTICATION_FAILED


def test_a_session_ends_unless_the_same_user_logs_in_again(start_node):
    cluster, node = start_node({"listener.name.plaintext.scram-sha-256.connections.max.reauth.ms": 1500})
    ann = replace(ANN, mechanism=SCRAM_256)
    with (
        Connection(node.port) as renewing,
        Connection(node.port) as changing,
        Connection(node.port) as lapsing,
    ):
        assert [ann.log_in(connection) for connection in (renewing, changing, lapsing)] == [1500] * 3

        def has_lapsed():
            try:
                return not lapsing.call(requests.metadata([]))
            except ConnectionError:
                return True

        cluster.wait_for("the end of the session", has_lapsed)
        assert ann.log_in(renewing) == 1500
        assert renewing.call(requests.metadata([])).brokers
        with pytest.raises(RefusedLoginError):
            replace(ann, user="node", secret="node-secret").log_in(changing)


def alter_users(cluster, upsertions=(), deletions=()):
    request = AlterUserScramCredentialsRequest
    salted = hashlib.pbkdf2_hmac("sha256", b"new-secret", b"salt", 5000)
    answer = cluster.ask(
        request(
            version=0,
            deletions=[
                request.ScramCredentialDeletion(name=name, mechanism=number) for name, number in deletions
            ],
            upsertions=[
                request.ScramCredentialUpsertion(
                    name=name, mechanism=number, iterations=count, salt=b"salt", salted_password=salted
                )
                for name, number, count in upsertions
            ],
        )
    )
    return {result.user: result.error_code for result in answer.results}


def describe_users(cluster, names):
    request = DescribeUserScramCredentialsRequest
    users = names and [request.UserName(name=name) for name in names]
    return {
        result.user: result.error_code
        or sorted((each.mechanism, each.iterations) for each in result.credential_infos)
        for result in cluster.ask(request(version=0, users=users)).results
    }


def test_scram_users_are_set_described_removed_and_kept_in_snapshots(start_node):
    cluster, node = start_node({"metadata.log.max.record.bytes.between.snapshots": 1})
    upsertions = [
        ("bob", 1, 5000),
        ("", 1, 5000),
        ("few", 1, 4095),
        ("many", 1, 16385),
        ("odd", 3, 5000),
        ("twice", 1, 5000),
        ("twice", 2, 5000),
    ]
    assert alter_users(cluster, upsertions, [("ann", 1), ("absent", 1)]) == {
        **dict.fromkeys(("ann", "bob"), Code.NONE),
        **dict.fromkeys(("", "few", "many"), Code.UNACCEPTABLE_CREDENTIAL),
        "odd": Code.UNSUPPORTED_SASL_MECHANISM,
        "twice": Code.DUPLICATE_RESOURCE,
        "absent": Code.RESOURCE_NOT_FOUND,
    }
    expected = {"ann": [(2, 4096)], "bob": [(1, 5000)], "node": [(1, 4096), (2, 4096)]}
    cluster.wait_for("the change", lambda: describe_users(cluster, None) == expected)
    assert describe_users(cluster, ["ann", "ann", "absent"]) == {
        "ann": Code.DUPLICATE_RESOURCE,
        "absent": Code.RESOURCE_NOT_FOUND,
    }
    cluster.create_topic("later")
    snapshots = node.data / "__cluster_metadata-0"
    cluster.wait_for(
        "a snapshot", lambda: any(b"later" in path.read_bytes() for path in snapshots.glob("*.checkpoint"))
    )
    node.stop()
    cluster.restart(node)
    assert gets_in(Access(mechanism=SCRAM_256, user="bob", secret="new-secret"), node)
    assert gets_in(replace(ANN, mechanism=SCRAM_512), node)
    assert not gets_in(replace(ANN, mechanism=SCRAM_256), node)


def test_the_tools_take_a_command_config(start_node, stores, authority, provider, tmp_path):
    ann = replace(ANN, trusts=authority)
    _, node = start_node(stores, ann)

    def tool(access, *arguments, stdin=""):
        where = [
            "--bootstrap-server",
            node.address,
            "--command-config",
            access.java_file(tmp_path / "client"),
        ]
        return run([skidway_binary(), *arguments, *where], stdin, check=False)

    assert tool(ann, "topic", "create", "notes").returncode == 0
    assert tool(replace(ann, mechanism=SCRAM_256), "produce", "notes", stdin="one\n").returncode == 0
    bearer = replace(ann, mechanism=OAUTH, secret=provider.token("ann"))
    assert tool(bearer, "consume", "notes", "--from-beginning", "--max-messages", 1).stdout == "one\n"
    assert "1 broker" in tool(replace(ann, mechanism=SCRAM_512), "doctor").stdout

    wrong = replace(ann, secret="wrong-secret")
    for access, cause in [
        (wrong, "cannot log in"),
        (replace(bearer, secret=provider.token("ann", iss="another")), "cannot log in"),
        (replace(ann, trusts=Identity.authority(tmp_path)), "certificate is not trusted"),
        (replace(ann, mechanism="GSSAPI"), "Kerberos"),
    ]:
        done = tool(access, "topic", "list")
        assert done.returncode == 1 and cause in done.stderr and "-secret" not in done.stderr
    findings = json.loads(tool(wrong, "doctor", "--json").stdout)["findings"]
    assert [each["kind"] for each in findings] == ["listener-refuses"]


def test_users_are_set_listed_and_deleted_by_both_kinds_of_tool(start_node, tmp_path):
    cluster, node = start_node()
    where = ["--bootstrap-server", node.address, "--command-config", ANN.java_file(tmp_path / "client")]
    user = [skidway_binary(), "user"]
    bob = Access(mechanism=SCRAM_512, user="bob", secret="pass word")
    run([*user, "create", bob.user, "--iterations", 8192, *where], stdin="pass word\n")
    kafka_tool(
        "ConfigCommand", *where, "--alter", "--user", "cy", "--add-config", "SCRAM-SHA-256=[password=cy]"
    )
    cluster.wait_for("cy", lambda: gets_in(Access(mechanism=SCRAM_256, user="cy", secret="cy"), node))
    assert gets_in(bob, node)
    listed = json.loads(run([*user, "list", "--json", *where]).stdout)
    assert {"user": bob.user, "mechanism": SCRAM_256, "iterations": 8192} in listed and len(listed) == 7

    assert run([*user, "set", "dee", *where], check=False).returncode == 1, "it has no password"
    assert run([*user, "delete", "ann", *where], check=False).returncode == 1, "it is not confirmed"
    assert run([*user, "delete", "absent", "--yes", *where], check=False).returncode == 1
    run([*user, "delete", "absent", "--yes", "--if-exists", *where])
    run([*user, "delete", "ann", "--yes", "--mechanism", SCRAM_256, *where])
    cluster.wait_for("the deletion", lambda: not gets_in(replace(ANN, mechanism=SCRAM_256), node))
    assert gets_in(replace(ANN, mechanism=SCRAM_512), node)

    terminal, its_end = pty.openpty()
    command = list(map(str, [*user, "set", "dee", *where]))
    with subprocess.Popen(command, stdin=its_end, stderr=its_end, start_new_session=True) as asking:
        shown = b""
        for prompt in (b"Password: ", b"Once more: "):
            while prompt not in shown:
                shown += os.read(terminal, 100)
            os.write(terminal, b"typed\n")
    os.close(terminal)
    os.close(its_end)
    assert asking.returncode == 0 and b"typed" not in shown
    cluster.wait_for("dee", lambda: gets_in(Access(mechanism=SCRAM_512, user="dee", secret="typed"), node))


def fail_over(cluster):
    """Kills the first node as it leads. The last one takes over, and the first then copies from it."""
    first, second, last = cluster.nodes
    topic = cluster.create_topic("kept", replicas=[first, last, second])
    written = [b"before" * 100_000, b"after" * 100_000]
    with cluster.connect_to_leader(topic) as leader:
        leader.append(topic, written[0])
    first.kill()
    with cluster.connect_to_leader(topic) as leader:
        leader.append(topic, written[1])
        cluster.restart(first)
        cluster.wait_for_isr(topic, cluster.nodes)
        assert leader.read_values(topic) == written


@pytest.mark.skidway_only
@pytest.mark.parametrize("mechanism", ["certificates", SCRAM_256, OAUTH])
def test_a_cluster_that_is_secured_on_every_listener_survives_failover(
    new_cluster, stores, authority, provider, mechanism
):
    ann = Access(authority, authority.issue("/CN=ann"))
    settings = (
        protocols("SSL", "SSL") | stores | {"ssl.client.auth": "required", "connections.max.reauth.ms": 2000}
    )
    with provider.serving(authority.issue("/CN=provider")) as url:
        if mechanism != "certificates":
            settings |= (
                protocols("SASL_SSL", "SASL_SSL")
                | logins("plaintext", mechanism)
                | logins("controller", mechanism)
            )
            secret = provider.token("ann") if mechanism == OAUTH else "ann-secret"
            ann = Access(authority, None, mechanism, "ann", secret)
        if mechanism == OAUTH:
            module = jaas(
                OAUTH, {"clientId": "node", "clientSecret": CLIENT_SECRET} | tls_settings(None, authority)
            )
            settings |= {key: module for key in settings if key.endswith("jaas.config")}
            settings |= provider.settings(url) | {"sasl.oauthbearer.token.endpoint.url": url}
        cluster = new_cluster(combined(Kind.SKIDWAY, 3), settings)
        start_secured(cluster, ann, *(ADD_SCRAM if mechanism == SCRAM_256 else []))
        fail_over(cluster)
        for node in cluster.nodes:
            node.kill()
        cluster.restart(*cluster.nodes)


def test_a_secured_cluster_with_a_kafka_node_in_it_survives_failover(new_cluster, kind, stores, authority):
    settings = (
        protocols("SASL_SSL", "SASL_SSL")
        | stores
        | logins("controller", PLAIN)
        | logins("plaintext", SCRAM_512)
    )
    settings |= {"listener.name.controller.ssl.client.auth": "required", "connections.max.reauth.ms": 3000}
    cluster = new_cluster([*combined(kind, 2), (Kind.KAFKA, Role.COMBINED)], settings)
    start_secured(cluster, replace(ANN, trusts=authority, mechanism=SCRAM_512), *ADD_SCRAM)
    fail_over(cluster)


@pytest.mark.skidway_only
def test_a_jaas_file_serves_and_a_node_says_why_it_cannot_log_in(new_cluster, tmp_path):
    settings = protocols("SASL_PLAINTEXT", "SASL_PLAINTEXT") | {"sasl.enabled.mechanisms": PLAIN}
    settings |= {"sasl.mechanism.controller.protocol": PLAIN, "sasl.mechanism.inter.broker.protocol": PLAIN}
    cluster = new_cluster(separate(Kind.SKIDWAY, 1, 1), settings)
    controller, broker = cluster.nodes
    for_nodes = jaas(PLAIN, {"username": "node", "password": "${word}", "user_node": "node-secret"})
    path = tmp_path / "jaas.conf"
    for_all = jaas(PLAIN, PLAIN_USERS)
    path.write_text(f"controller.KafkaServer {{ {for_nodes} }};\nKafkaServer {{\n{for_all}\n}};\n")

    def with_password(word):
        return ["env", f"KAFKA_OPTS=-Xmx1G -Djava.security.auth.login.config={path} -Dword={word}"]

    controller.launcher, broker.launcher = with_password("node-secret"), with_password("wrong-secret")
    cluster.connect = ANN.connect
    cluster.launch()
    cluster.wait_for(
        "a complaint", lambda: f"cannot log in to {controller.controller_address} by PLAIN" in broker.log()
    )
    broker.stop()
    broker.launcher = controller.launcher
    cluster.restart(broker)
    assert not gets_in(ANN, replace(controller, port=controller.controller_port))
    assert not any("-secret" in node.log() for node in cluster.nodes)


@pytest.mark.skidway_only
def test_a_providers_new_key_is_fetched_and_its_old_one_dropped(start_node, tmp_path):
    provider = Provider(tmp_path)
    cluster, node = start_node(provider.settings())
    old = Access(mechanism=OAUTH, secret=provider.token("ann"))
    assert gets_in(old, node)
    provider.rotate()
    cluster.wait_for("the new key", lambda: gets_in(replace(old, secret=provider.token("ann")), node))
    assert not gets_in(old, node)
    described = repr(cluster.ask(configs.describe((configs.Type.BROKER, "1"))))
    assert "plain.sasl.jaas.config" in described and "-secret" not in described


@pytest.mark.skidway_only
def test_what_cannot_work_stops_the_start(new_cluster, provider, authority, tmp_path):
    settings = protocols("SASL_PLAINTEXT") | logins("plaintext", *MECHANISMS) | provider.settings()
    (node,) = new_cluster(combined(Kind.SKIDWAY, 1), settings).nodes
    usable = dict(node.properties)
    prefix = "listener.name.plaintext."
    with provider.serving(authority.issue("/CN=provider")) as untrusted:
        for key, value, cause in [
            (prefix + "sasl.enabled.mechanisms", "PLAIN,GSSAPI", "GSSAPI (Kerberos)"),
            (prefix + "sasl.enabled.mechanisms", SCRAM_256, "sasl.mechanism.inter.broker.protocol=PLAIN"),
            (prefix + "plain.sasl.jaas.config", "", "has PLAIN but no users"),
            (
                prefix + "plain.sasl.jaas.config",
                'a.B required password="a-secret',
                "a closing quote is missing",
            ),
            (prefix + "plain.sasl.jaas.config", "my.LdapModule required;", "asks for my.LdapModule"),
            (
                prefix + "plain.sasl.jaas.config",
                jaas(PLAIN, {"user_a": "a-secret"}),
                "a username and a password",
            ),
            (prefix + "plain.sasl.server.callback.handler.class", "my.Handler", "no Java plug-ins"),
            ("principal.builder.class", "my.Builder", "Java plug-ins"),
            ("sasl.oauthbearer.jwks.endpoint.url", "", "no unsigned tokens"),
            ("sasl.oauthbearer.jwks.endpoint.url", (tmp_path / "absent").as_uri(), "No such file"),
            ("sasl.oauthbearer.jwks.endpoint.url", untrusted, "its certificate is not trusted"),
            ("sasl.oauthbearer.expected.audience", "", "set sasl.oauthbearer.expected.audience"),
        ]:
            node.properties = usable | {key: value}
            message = refused_start(node)
            assert cause in message and "-secret" not in message, message
