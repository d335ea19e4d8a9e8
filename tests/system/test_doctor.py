"""`skidway doctor`: each finding, on real nodes or on a listener that speaks something else."""

import http.server
import json
import shutil
import socketserver
import ssl
import threading
from contextlib import ExitStack, suppress

import pytest

from harness import batches, configs, logs, orders, rolling
from harness.certificates import Identity
from harness.cluster import combined, separate
from harness.diagnosis import findings, tool, wait_for_findings
from harness.groups import QUICK, ClassicMember, Group, Member
from harness.ports import HOST
from harness.programs import run, skidway_binary
from harness.security import Access, protocols, start_secured, tls_settings
from harness.transactions import Partition, Producer, Protocol, small_state_topics
from harness.wire import Code


class Quiet(socketserver.BaseRequestHandler):
    def handle(self):
        pass


class Web(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Secure(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).wrap_socket(self.request, server_side=True)


class Shell(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(100)
        self.request.sendall(b"SSH-2.0-OpenSSH_9.2\r\n")


@pytest.fixture
def serve(free_ports):
    with ExitStack() as stack:

        def start(handler):
            server = stack.enter_context(socketserver.ThreadingTCPServer((HOST, free_ports(1)[0]), handler))
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
            return f"{HOST}:{server.server_address[1]}"

        yield start


def test_it_tells_what_is_behind_each_address(start_cluster, kind, serve, free_ports):
    cluster, other = (start_cluster(combined(kind, 1)) for _ in range(2))
    expected = {
        f"{HOST}:{free_ports(1)[0]}": "address-unreachable",
        cluster.nodes[0].controller_address: "listener-controller",
        serve(Secure): "listener-tls",
        serve(Web): "listener-http",
        serve(Shell): "listener-foreign",
        serve(Quiet): "listener-silent",
    }
    assert {each["subjects"][0]: each["kind"] for each in findings(",".join(expected))} == expected
    (split,) = findings(f"{cluster.bootstrap},{other.bootstrap}")
    assert (split["kind"], split["subjects"]) == ("bootstrap-two-clusters", [other.bootstrap])


def test_it_knows_a_broker_with_tls(new_cluster, kind, tmp_path):
    authority = Identity.authority(tmp_path)
    cluster = new_cluster(
        combined(kind, 1), protocols("SSL") | tls_settings(authority.issue("/CN=node"), authority)
    )
    start_secured(cluster, Access(authority))
    assert [each["kind"] for each in findings(cluster.bootstrap)] == ["listener-tls"]


def test_it_knows_a_listener_with_sasl_and_keeps_its_passwords(new_cluster, kind, free_ports, tmp_path):
    cluster = new_cluster(combined(kind, 1))
    (node,), guarded = cluster.nodes, f"{HOST}:{free_ports(1)[0]}"
    node.properties["listeners"] += f",SASL_PLAINTEXT://{guarded}"
    node.properties["listener.security.protocol.map"] = (
        "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT"
    )
    node.properties["sasl.enabled.mechanisms"] = "PLAIN"
    node.properties["listener.name.sasl_plaintext.plain.sasl.jaas.config"] = (
        'org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="sesame";'
    )
    cluster.start()
    assert [each["kind"] for each in findings(guarded)] == ["listener-sasl"]

    client = Access(mechanism="PLAIN", user="ann", secret="sesame").java_file(tmp_path / "client.properties")
    bundle = tmp_path / "report.json"
    assert findings(guarded, "--command-config", client, "--bundle", bundle) == []
    assert "sasl.jaas.config" in bundle.read_text() and "sesame" not in bundle.read_text()


def test_it_finds_advertised_addresses_that_lead_astray(new_cluster, start_cluster, kind, free_ports):
    stranger = start_cluster(combined(kind, 1))
    cluster = new_cluster(separate(kind, 1, 5))
    controller, good, *astray = cluster.nodes
    addresses = [
        f"{HOST}:{free_ports(1)[0]}",
        good.address,
        stranger.bootstrap,
        controller.controller_address,
    ]
    # The controller dials the brokers' first listeners.
    for node, address in zip([good, *astray], [good.address, *addresses], strict=True):
        inside = f"INSIDE://{HOST}:{free_ports(1)[0]}"
        node.properties |= {
            "listeners": f"{inside},PLAINTEXT://{node.address}",
            "advertised.listeners": f"{inside},PLAINTEXT://{address}",
            "inter.broker.listener.name": "INSIDE",
            "listener.security.protocol.map": "INSIDE:PLAINTEXT,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        }
    cluster.start()
    problems = [each for each in findings(astray[0].address) if each["severity"] == "problem"]
    assert [(each["kind"], each["subjects"]) for each in problems] == [
        ("address-unreachable", ["3"]),
        ("address-wrong-node", ["4"]),
        ("address-wrong-node", ["5"]),
        ("listener-controller", ["6"]),
    ]
    assert addresses[0] in problems[0]["what"] and "advertised.listeners" in problems[0]["advice"]
    assert "reaches broker 2" in problems[1]["what"] and "another cluster" in problems[2]["what"]


def test_under_load_it_finds_what_a_dead_node_leaves_behind_and_then_nothing(start_cluster, kind):
    cluster = start_cluster(combined(kind, 3))
    first, _, victim = cluster.nodes
    cluster.create_topic(orders.TOPIC, orders.PARTITIONS, 3)
    with orders.OrderProducer(cluster.bootstrap, rate=1000) as producer:
        wait_for_findings(cluster, [])
        cluster.create_topic("lone", replicas=[victim])
        cluster.create_topic("pair", replicas=[first, victim], configs={"min.insync.replicas": 2})
        victim.kill()
        found = wait_for_findings(
            cluster,
            [
                ("broker-down", ["3"]),
                ("voter-behind", ["3"]),
                ("partitions-offline", ["lone-0"]),
                ("partitions-below-min-isr", ["pair-0"]),
                ("partitions-short", [f"orders-{index}" for index in range(orders.PARTITIONS)]),
                ("topics-one-copy", ["lone"]),
                ("not-checked", ["transactions"]),
            ],
        )
        assert "orders-0, orders-1, orders-2 and 9 more" in found["partitions-short"]["what"]
        assert "broker 3" in found["partitions-short"]["advice"]
        cluster.restart(victim)
        cluster.delete_topic("lone")
        wait_for_findings(cluster, [])
        healthy = "Found no problem in 3 brokers and 13 partitions.\n"
        assert tool(cluster.bootstrap, "doctor", "--disk-percent", 100) == (0, healthy)
        rolling.finish_and_audit(cluster, producer)


@pytest.mark.skidway_only
def test_it_finds_a_quorum_of_two_and_one_without_a_leader(start_cluster, kind):
    cluster = start_cluster(separate(kind, 2, 1))
    wait_for_findings(cluster, [("quorum-of-two", ["1", "2"])])
    cluster.active_controller().kill()
    assert "quorum-leaderless" in [each["kind"] for each in findings(cluster.bootstrap)]


@pytest.mark.skidway_only
def test_it_finds_disks_that_are_filling_full_or_offline(new_cluster, kind):
    cluster = new_cluster(combined(kind, 1))
    (node,) = cluster.nodes
    second = node.folder / "more"
    node.properties["log.dirs"] = f"{node.data},{second}"
    cluster.start()
    main, more = [f"1:{node.data}"], [f"1:{second}"]
    wait_for_findings(cluster, [("disk-filling", main), ("disk-filling", more)], "--disk-percent", 0)
    shutil.rmtree(second)
    wait_for_findings(cluster, [("disk-offline", more)])
    reserve = configs.changes({"log.dir.reserve.bytes": 1 << 60})
    assert cluster.ask(configs.alter((configs.CLUSTER, reserve))).responses[0].error_code == Code.NONE
    wait_for_findings(cluster, [("disk-full", main), ("disk-offline", more)])


@pytest.fixture
def lone_node(start_cluster, kind):
    unverified = {"transaction.partition.verification.enable": "false"}
    return start_cluster(combined(kind, 1), QUICK | small_state_topics(1) | unverified)


def about(cluster, prefix, *flags):
    found = findings(cluster.bootstrap, *flags)
    assert "not-checked" not in [each["kind"] for each in found], found
    return {each["subjects"][0]: each for each in found if each["kind"].startswith(prefix)}


def test_it_finds_groups_that_are_stuck_and_spares_the_others(lone_node):
    cluster, count = lone_node, 100_000
    for topic, time_ms in (("old", batches.now_ms() - logs.HOUR_MS), ("new", batches.now_ms())):
        with cluster.connect_to_leader(cluster.create_topic(topic)) as leader:
            for _ in range(4):
                leader.produce(
                    topic, batches.batch([b""] * (count // 4), timestamps=[time_ms] * (count // 4))
                )

    def reader(id, topic, offset):
        member = ClassicMember(Group(cluster, id), topic)
        member.join()
        assert member.group.commit(topic, {0: offset}, member.id, member.generation) == [Code.NONE]
        return member

    reader("stuck", "old", 1)
    reader("done", "old", count)
    reader("fresh", "new", 1)
    reader("gone", "old", 1).leave()
    moved_on = reader("moved-on", "new", count)
    assert moved_on.group.commit("old", {0: 1}, moved_on.id, moved_on.generation) == [Code.NONE]
    # The first member never hears that the group has changed.
    split = Group(cluster, "split")
    split.settle(Member(split, ["new"]))
    Member(split, ["new"]).step()

    slow, stopping = reader("slow", "old", 0), threading.Event()

    def crawl():
        for offset in range(count - 1):
            if not stopping.wait(0.01):
                slow.group.commit("old", {0: offset}, slow.id, slow.generation)

    crawler = threading.Thread(target=crawl)
    crawler.start()
    try:
        flags = ("--watch-ms", 500, "--stuck-ms", logs.HOUR_MS // 2)
        found = cluster.wait_for(
            "a look at which the slow group moves",
            lambda: (seen := about(cluster, "group", *flags)) and "slow" not in seen and seen,
        )
    finally:
        stopping.set()
        crawler.join()
    assert {id: (each["kind"], each["severity"]) for id, each in found.items()} == {
        "stuck": ("group-stuck", "problem"),
        "split": ("group-rebalancing", "problem"),
        "gone": ("group-idle", "note"),
    }
    assert "old-0" in found["stuck"]["what"]


def test_it_finds_hanging_and_long_transactions_and_its_advice_works(lone_node):
    cluster = lone_node
    ledger = Partition(cluster, cluster.create_topic("ledger"))
    hanging, live = Producer(cluster, "hanging", Protocol.OLDER), Producer(cluster, "live")
    assert hanging.add(cluster.create_topic("elsewhere")) == [Code.NONE]
    assert hanging.produce(ledger, [b"hanging"]).error_code == Code.NONE
    live.write(ledger, b"live")

    ((place, finding),) = about(cluster, "transaction", "--stuck-ms", logs.HOUR_MS).items()
    assert (place, finding["kind"]) == ("ledger-0", "transaction-hanging")
    assert tool(cluster.bootstrap, *finding["advice"].split("`")[1].split()[1:])[0] == 0
    ((id, finding),) = about(cluster, "transaction", "--stuck-ms", 0).items()
    assert (id, finding["kind"]) == ("live", "transaction-long")
    # One copy is all that one broker can have.
    (note,) = findings(cluster.bootstrap, "--stuck-ms", logs.HOUR_MS)
    assert (note["kind"], note["severity"]) == ("topics-one-copy", "note")


def test_a_bundle_has_what_a_report_needs_and_no_secret_or_record(lone_node, tmp_path):
    cluster, (node,) = lone_node, lone_node.nodes
    with cluster.connect_to_leader(cluster.create_topic("diary", configs={"retention.ms": 123456})) as leader:
        leader.append("diary", b"sesame-record")
    properties, log, bundle = (tmp_path / name for name in ("server.properties", "node.log", "report.json"))
    properties.write_text(
        "broker.rack=north\n"
        "ssl.keystore.password=sesame-1\n"
        'listener.name.out.plain.sasl.jaas.config=Module required \\\n  user_ann="sesame-2";\n'
        "sasl.oauthbearer.token.endpoint.url=https://ann:sesame-3@localhost/\n"
        "our.plugin.key=sesame-4\n"
        "ssl.keystore.key=-----BEGIN\nsesame-5\n"
        "log.dirs=/data\\\nssl.key.password=sesame-6\n"
    )
    log.write_text(
        "old\n" * 300_000 + "uses sesame-4 now\nPassword: sesame-7\n@ 0x1 skidway::log::append()\n"
    )
    flags = ("--bundle", bundle, "--config", properties, "--log", log)
    assert str(bundle) in tool(cluster.bootstrap, "doctor", *flags)[1]

    assert "sesame" not in bundle.read_text()
    report = json.loads(bundle.read_text())
    given = report["files"][str(properties)]
    assert (given["settings"]["broker.rack"], given["settings"]["ssl.keystore.password"]) == (
        "north",
        "[hidden]",
    )
    assert given["unknown_keys_left_out"] == 2
    lines = report["files"][str(log)]
    assert len(lines) < 300_000 and lines[-4:] == [
        "old",
        "[hidden]",
        "[hidden]",
        "@ 0x1 skidway::log::append()",
    ]
    assert report["version"] in run([skidway_binary(), "--version"]).stdout
    assert "topics-one-copy" in [each["kind"] for each in report["findings"]]
    assert {"name": "diary", "settings": {"retention.ms": "123456"}} in report["cluster"]["topic_settings"]
    assert report["cluster"]["broker_settings"][0]["settings"]["log.dirs"] == str(node.data)
    assert report["cluster"]["features"]["metadata.version"] > 0

    segment = logs.segments(node, "diary")[0]
    copy = shutil.copy(segment, tmp_path / "renamed.txt")
    for flag in ("--log", "--config"):
        refused = run(
            [skidway_binary(), "doctor", "--bundle", bundle, flag, copy, "--bootstrap-server", node.address],
            check=False,
        )
        assert refused.returncode == 1 and "not text" in refused.stderr

    node.stop()
    assert tool(cluster.bootstrap, "doctor", *flags)[0] == 1
    assert json.loads(bundle.read_text())["files"][str(properties)] == given
