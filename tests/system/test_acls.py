"""ACLs: every API as three kinds of user beside the reference, real clients, and the tools."""

import json
import struct
import uuid
from dataclasses import dataclass, replace

import pytest
from confluent_kafka import Consumer, KafkaError, Producer

from harness import batches
from harness.certificates import Identity
from harness.cluster import combined
from harness.messages import request, request_class
from harness.node import Kind
from harness.programs import kafka_tool, run, skidway_binary
from harness.security import Access, protocols, start_secured, tls_settings
from harness.wire import Code, framed

DENIALS = {29, 30, 31, 53}
TOPIC, GROUP, CLUSTER, TRANSACTIONAL_ID = 2, 3, 4, 5
LITERAL, PREFIXED = 3, 4
DENY, ALLOW = 2, 3
ALL, READ, WRITE, CREATE, DELETE, ALTER, DESCRIBE, CLUSTER_ACTION = range(2, 10)
OPEN_TO_ALL = {"ApiVersions", "SaslHandshake", "SaslAuthenticate"}
# These leave out what may not be seen.
LISTS = {"ListGroups", "ListTransactions"}
NOWHERE = uuid.UUID(int=77)


@dataclass
class Users:
    settings: dict
    admin: Access
    permitted: Access
    # May describe, and no more.
    onlooker: Access
    forbidden: Access
    anonymous: Access


@pytest.fixture(scope="module")
def users(tmp_path_factory):
    authority = Identity.authority(tmp_path_factory.mktemp("certificates"))
    node = authority.issue("/CN=node")
    settings = (
        protocols("SSL", "SSL")
        | tls_settings(node, authority)
        | {
            "ssl.client.auth": "requested",
            "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:node;User:other",
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
        }
    )
    named = [Access(authority, authority.issue(f"/CN={name}")) for name in ("alice", "olga", "mallory")]
    return Users(settings, Access(authority, node), *named, Access(authority))


def acl(principal, operation, resource, name, pattern=LITERAL, permission=ALLOW, host="*"):
    return {
        "resource_type": resource,
        "resource_name": name,
        "resource_pattern_type": pattern,
        "principal": f"User:{principal}",
        "host": host,
        "operation": operation,
        "permission_type": permission,
    }


def grant(cluster, *acls):
    results = cluster.ask(request("CreateAcls", 3, creations=list(acls))).results
    assert {result.error_code for result in results} == {Code.NONE}
    last = acls[-1]
    wanted = acl_filter(
        resource_name_filter=last["resource_name"],
        principal_filter=last["principal"],
        operation=last["operation"],
    )
    for node in cluster.running_brokers:
        cluster.wait_for(
            "the ACLs", lambda node=node: cluster.ask(request("DescribeAcls", 3, **wanted), node).resources
        )


def acl_filter(**fields):
    return {
        "resource_type_filter": 1,
        "resource_name_filter": None,
        "pattern_type_filter": 1,
        "principal_filter": None,
        "host_filter": None,
        "operation": 1,
        "permission_type": 1,
    } | fields


def call(access, node, message, controller=False):
    with access.connect(replace(node, port=node.controller_port) if controller else node) as connection:
        return connection.call(message)


def on_broker(topic_id, hidden_id, cluster_id):
    """None changes what a later one depends on. Only names that start with `ours` are allowed to anyone."""
    names = ["ours", "ours-missing", "hidden", "missing"]
    ids = [topic_id, hidden_id, NOWHERE]
    groups = ["ours", "hidden"]
    indexed = [{"name": name, "partitions": [{"partition_index": 0}]} for name in names]
    indexes = [{"name": name, "partition_indexes": [0]} for name in names]
    records = [{"index": 0, "records": batches.batch([b"x"])}]
    wanted = [{"partition": 0, "partition_max_bytes": 1}]
    resources = [{"resource_type": 2, "resource_name": name} for name in names] + [
        {"resource_type": 4, "resource_name": ""},
        {"resource_type": 32, "resource_name": "hidden"},
    ]
    producer = {"transactional_id": "ours", "producer_id": 12345, "producer_epoch": 0}
    yield request(
        "Produce",
        9,
        transactional_id=None,
        acks=1,
        timeout_ms=5000,
        topic_data=[{"name": name, "partition_data": records} for name in names],
    )
    yield request(
        "Produce",
        13,
        transactional_id=None,
        acks=1,
        timeout_ms=5000,
        topic_data=[{"topic_id": id, "partition_data": records} for id in ids],
    )
    yield request("Fetch", 12, topics=[{"topic": name, "partitions": wanted} for name in names])
    yield request("Fetch", 17, session_epoch=0, topics=[{"topic_id": id, "partitions": wanted} for id in ids])
    yield request("Fetch", 12, replica_id=7, topics=[{"topic": "ours", "partitions": wanted}])
    yield request("ListOffsets", 7, replica_id=-1, topics=indexed)
    yield request(
        "Metadata",
        10,
        topics=[{"name": name} for name in names],
        allow_auto_topic_creation=False,
        include_cluster_authorized_operations=True,
        include_topic_authorized_operations=True,
    )
    yield request("Metadata", 12, topics=[{"topic_id": id, "name": None} for id in ids])
    yield request(
        "Metadata", 12, topics=[{"name": "missing"}, {"name": "seen-only"}], allow_auto_topic_creation=True
    )
    yield request("Metadata", 12, topics=None)
    yield request("DescribeTopicPartitions", 0, topics=[{"name": name} for name in names], cursor=None)
    yield request("DescribeTopicPartitions", 0, topics=[], cursor=None)
    yield request(
        "OffsetForLeaderEpoch",
        4,
        topics=[{"topic": name, "partitions": [{"partition": 0}]} for name in names],
    )
    yield request("DescribeProducers", 0, topics=indexes)
    yield request("DeleteRecords", 2, topics=indexed, timeout_ms=5000)
    yield request("FindCoordinator", 3, key="ours")
    for key_type in (0, 1):
        yield request("FindCoordinator", 4, key_type=key_type, coordinator_keys=groups)
    yield request("OffsetCommit", 9, group_id="ours", topics=indexed)
    yield request(
        "OffsetCommit",
        10,
        group_id="ours",
        topics=[{"topic_id": id, "partitions": [{"partition_index": 0}]} for id in ids],
    )
    for version in (1, 7):
        yield request("OffsetFetch", version, group_id="ours", topics=indexes)
    yield request("OffsetFetch", 7, group_id="ours", topics=None)
    yield request("OffsetFetch", 9, groups=[{"group_id": group, "topics": indexes} for group in groups])
    yield request("OffsetFetch", 10, groups=[{"group_id": group, "topics": None} for group in groups])
    yield request(
        "JoinGroup",
        9,
        group_id="ours",
        member_id="m",
        session_timeout_ms=10_000,
        protocol_type="t",
        protocols=[{"name": "p", "metadata": b""}],
    )
    for api in ("Heartbeat", "SyncGroup"):
        yield request(api, 4, group_id="ours", member_id="m")
    yield request("LeaveGroup", 5, group_id="ours", members=[{"member_id": "m"}])
    yield request("ConsumerGroupHeartbeat", 1, group_id="ours-new", member_id="m", member_epoch=5)
    yield request(
        "ConsumerGroupHeartbeat",
        1,
        group_id="ours-new",
        member_id="m",
        member_epoch=5,
        subscribed_topic_names=["hidden"],
    )
    yield request("DescribeGroups", 5, groups=groups, include_authorized_operations=True)
    yield request("ConsumerGroupDescribe", 1, group_ids=["ours-new", "hidden"])
    yield request("ListGroups", 5)
    yield request("OffsetDelete", 0, group_id="ours", topics=indexed[1:])
    yield request("DeleteGroups", 2, groups_names=["ours-missing", "hidden"])
    yield request("InitProducerId", 4, transactional_id=None)
    yield request("InitProducerId", 4, transactional_id="ours", transaction_timeout_ms=1000)
    yield request(
        "AddPartitionsToTxn",
        3,
        v3_and_below_transactional_id="ours",
        v3_and_below_topics=[{"name": name, "partitions": [0]} for name in ("ours", "hidden")],
    )
    yield request(
        "AddPartitionsToTxn", 4, transactions=[dict(**producer, topics=[{"name": "ours", "partitions": [0]}])]
    )
    yield request("AddOffsetsToTxn", 3, **producer, group_id="ours")
    yield request("AddOffsetsToTxn", 3, **producer, group_id="hidden")
    yield request("TxnOffsetCommit", 3, **producer, group_id="ours", topics=indexed[::2])
    yield request("EndTxn", 3, **producer)
    yield request("WriteTxnMarkers", 1, markers=[{"producer_id": 1, "topics": [indexes[1]]}])
    yield request("DescribeTransactions", 0, transactional_ids=groups)
    yield request("ListTransactions", 0)
    yield request(
        "CreateTopics",
        7,
        validate_only=True,
        topics=[{"name": name, "num_partitions": 1, "replication_factor": 1} for name in names],
    )
    yield request(
        "CreatePartitions",
        3,
        timeout_ms=5000,
        validate_only=True,
        topics=[{"name": name, "count": 2, "assignments": None} for name in names],
    )
    yield request("DeleteTopics", 5, topic_names=names[1:], timeout_ms=5000)
    yield request("DeleteTopics", 6, topics=[{"topic_id": id} for id in ids[1:]], timeout_ms=5000)
    yield request(
        "DescribeConfigs", 4, resources=[each | {"configuration_keys": ["none"]} for each in resources]
    )
    yield request("AlterConfigs", 2, validate_only=True, resources=resources[:4])
    yield request("IncrementalAlterConfigs", 1, validate_only=True, resources=resources)
    yield request("ListConfigResources", 1, resource_types=[16])
    yield request(
        "AlterReplicaLogDirs", 2, dirs=[{"path": "/nowhere", "topics": [{"name": "ours", "partitions": [0]}]}]
    )
    yield request("DescribeLogDirs", 4, topics=[])
    yield request("DescribeCluster", 1, include_cluster_authorized_operations=True)
    yield request("ElectLeaders", 2, topic_partitions=[{"topic": "ours", "partitions": [0]}])
    yield request("AlterPartitionReassignments", 0, topics=[])
    yield request("ListPartitionReassignments", 0)
    yield request("DescribeAcls", 3, **acl_filter(principal_filter="User:nobody"))
    yield request(
        "CreateAcls",
        3,
        creations=[
            acl("carol", READ, TOPIC, "t"),
            acl("carol", READ, CLUSTER, "wrong"),
            acl("carol", READ, TOPIC, ""),
        ],
    )
    yield request("DeleteAcls", 3, filters=[acl_filter(principal_filter="User:nobody")])
    yield request("DescribeUserScramCredentials", 0, users=[{"name": "nobody"}])
    yield request("AlterUserScramCredentials", 0, deletions=[{"name": "nobody", "mechanism": 1}])
    yield request(
        "DescribeQuorum",
        1,
        topics=[{"topic_name": "__cluster_metadata", "partitions": [{"partition_index": 0}]}],
    )
    yield request(
        "UpdateFeatures",
        2,
        validate_only=True,
        feature_updates=[{"feature": "group.version", "max_version_level": 1}],
    )
    yield request("UnregisterBroker", 0, broker_id=9)
    yield request("UnregisterController", 0, controller_id=9)
    yield request("AddRaftVoter", 0, cluster_id="another", voter_id=9, voter_directory_id=NOWHERE)
    yield request("RemoveRaftVoter", 0, cluster_id=cluster_id, voter_id=9, voter_directory_id=NOWHERE)
    yield request("ApiVersions", 2)
    yield request("SaslHandshake", 1, mechanism="PLAIN")
    yield request("SaslAuthenticate", 2, auth_bytes=b"")


def on_controller():
    """Those that a broker's listener lacks, and those with rules of their own here."""
    stranger = {"cluster_id": "another"}
    stale = {"broker_id": 9, "broker_epoch": 9}
    for api, version in (
        ("Vote", 1),
        ("BeginQuorumEpoch", 1),
        ("EndQuorumEpoch", 1),
        ("FetchSnapshot", 1),
        ("Fetch", 17),
    ):
        yield request(api, version, **stranger)
    yield request(
        "UpdateRaftVoter", 0, **stranger, voter_id=9, voter_directory_id=NOWHERE, k_raft_version_feature={}
    )
    yield request("BrokerRegistration", 3, **stranger, broker_id=9, incarnation_id=NOWHERE)
    yield request(
        "ControllerRegistration",
        0,
        controller_id=9,
        incarnation_id=NOWHERE,
        features=[{"name": "metadata.version", "min_supported_version": 1, "max_supported_version": 99}],
    )
    for api, version in (
        ("BrokerHeartbeat", 1),
        ("AllocateProducerIds", 0),
        ("AssignReplicasToDirs", 0),
    ):
        yield request(api, version, **stale)
    yield request("AlterPartition", 3, **stale, topics=[{"topic_id": NOWHERE, "partitions": [{}]}])
    api_versions = struct.pack(">hhih", 18, 0, 1, -1)
    yield request(
        "Envelope",
        0,
        request_data=api_versions,
        request_principal=b"\0\0\5User\2x\0\0",
        client_host_address=bytes(4),
    )
    yield request("DescribeCluster", 1, endpoint_type=2)
    yield request(
        "DescribeConfigs",
        4,
        resources=[{"resource_type": 4, "resource_name": "", "configuration_keys": ["none"]}],
    )
    yield request("DescribeAcls", 3, **acl_filter(principal_filter="User:nobody"))


# By key: an empty request of each private API, and whether a broker serves it.
PRIVATE = {
    10000: (bytes(5), False),
    10001: (bytes(12) + b"\1\0", False),
    10010: (bytes(2), True),
    10011: (bytes(7), True),
    10012: (b"\1" + bytes(3), True),
    10013: (bytes(28) + b"\1\0", False),
}
NAMES = ("name", "topic", "topic_name", "group_id", "key", "transactional_id", "resource_name")


def gist(part, path=""):
    """What a response shows of who may do what: its names, their errors, and the authorized operations."""
    if isinstance(part, list):
        return [fact for each in part for fact in gist(each, path)]
    if not isinstance(part, dict):
        return []
    path += "".join(f"/{part[name]}" for name in NAMES if isinstance(part.get(name), str))
    facts = [
        (path, key, value)
        for key, value in part.items()
        if key.endswith(("error_code", "authorized_operations"))
    ]
    ignored = ("configs", "supported_features", "finalized_features", "nodes", "brokers")
    inner = [fact for key, value in part.items() if key not in ignored for fact in gist(value, path)]
    return sorted(facts + inner) or [(path, "listed", 0) for name in NAMES if part.get(name)]


def answers_of(cluster, users):
    (node,) = cluster.nodes
    ids = [
        cluster.ask(request("Metadata", 12, topics=[{"name": cluster.create_topic(name)}])).topics[0].topic_id
        for name in ("ours", "hidden")
    ]
    for name in ("ours", "hidden"):
        commit = request(
            "OffsetCommit",
            9,
            group_id=name,
            topics=[{"name": each, "partitions": [{"partition_index": 0}]} for each in ("ours", "hidden")],
        )
        cluster.ask(request("FindCoordinator", 4, coordinator_keys=[name]))
        cluster.wait_for(
            "a commit",
            lambda commit=commit: cluster.ask(commit).topics[0].partitions[0].error_code == Code.NONE,
        )
        cluster.ask(request("FindCoordinator", 4, key_type=1, coordinator_keys=[name]))
        init = request("InitProducerId", 4, transactional_id=name, transaction_timeout_ms=1000)
        cluster.wait_for("a producer", lambda init=init: cluster.ask(init).error_code == Code.NONE)
    grant(
        cluster,
        *[
            acl(user, operation, kind, "ours", PREFIXED)
            for kind in (TOPIC, GROUP, TRANSACTIONAL_ID)
            for user, operation in (("alice", ALL), ("olga", DESCRIBE))
        ],
        acl("alice", ALL, CLUSTER, "kafka-cluster"),
        *[
            acl("alice", operation, CLUSTER, "kafka-cluster", permission=DENY)
            for operation in (CREATE, DELETE)
        ],
        acl("olga", DESCRIBE, CLUSTER, "kafka-cluster"),
        acl("*", DESCRIBE, TOPIC, "seen-only"),
        acl("mallory", ALL, TOPIC, "*"),
        acl("mallory", ALL, TOPIC, "*", permission=DENY, host=node.host),
    )
    answers = {}
    for user in ("anonymous", "forbidden", "onlooker", "permitted"):
        for controller, messages in (
            (False, on_broker(*ids, node.stored_cluster_id())),
            (True, on_controller()),
        ):
            for number, message in enumerate(messages):
                response = call(getattr(users, user), node, message, controller)
                api = message.name.removesuffix("Request")
                answers[user, api, controller, number] = gist(response.to_dict())
    return answers


@pytest.mark.skidway_only
def test_every_api_answers_each_kind_of_user_as_the_reference_does(new_cluster, users):
    ours, theirs = (
        start_secured(new_cluster(combined(kind, 1), users.settings), users.admin)
        for kind in (Kind.SKIDWAY, Kind.KAFKA)
    )
    answers, expected = answers_of(ours, users), answers_of(theirs, users)
    differences = [
        f"{key}: {sorted(set(gist) - set(expected[key]))} for {sorted(set(expected[key]) - set(gist))}"
        for key, gist in answers.items()
        if gist != expected[key]
    ]
    assert not differences, "\n".join(differences)

    def denied(user):
        return {
            (api, controller)
            for (who, api, controller, _), facts in answers.items()
            if who == user and any(value in DENIALS for _, _, value in facts)
        }

    asked = {(api, controller) for _, api, controller, _ in answers}
    undeniable = {(api, False) for api in (*OPEN_TO_ALL, *LISTS, "DescribeCluster")}
    assert denied("anonymous") == denied("forbidden") == asked - undeniable
    assert not {api for api, controller in denied("permitted") if controller}

    (node,) = ours.nodes
    versions = request("ApiVersions", 0)
    served = {
        each.api_key
        for controller in (False, True)
        for each in call(users.admin, node, versions, controller).api_keys
    }
    assert served == {request_class(api).API_KEY for api, _ in asked} | set(PRIVATE)
    for key, (body, on_a_broker) in PRIVATE.items():
        port = node.port if on_a_broker else node.controller_port
        with users.forbidden.connect(replace(node, port=port)) as connection:
            connection.socket.sendall(framed(struct.pack(">hhihb", key, 0, 1, -1, 0) + body))
            if key == 10000:
                assert connection.is_closed_by_peer()
            else:
                assert connection.receive_frame()[5:7] == (31).to_bytes(2), key

    log = node.log()
    assert f"Denied User:mallory at {node.host} to Write Topic 'ours', in Produce" in log
    assert f"CreateAcls by User:alice at {node.host}: Allow User:carol from * to Read Topic 't'" in log


@pytest.fixture
def secured(new_cluster, users, kind):
    def start(count=1, **settings):
        return start_secured(new_cluster(combined(kind, count), users.settings | settings), users.admin)

    return start


def test_a_revoked_right_ends_at_once_even_within_a_fetch_session(secured, users):
    cluster = secured()
    cluster.create_topic("t")
    grant(cluster, acl("alice", READ, TOPIC, "t"))
    topics = [{"topic": "t", "partitions": [{"partition": 0, "partition_max_bytes": 1000}]}]
    with (
        users.permitted.connect(cluster.nodes[0]) as alice,
        users.forbidden.connect(cluster.nodes[0]) as mallory,
    ):
        for reader in (mallory, alice):
            session = alice.call(request("Fetch", 12, session_epoch=0, topics=topics)).session_id
            assert session != 0
            if reader is alice:
                grant(
                    cluster, acl("alice", READ, TOPIC, "t", permission=DENY), acl("alice", WRITE, TOPIC, "t")
                )
            with cluster.connect_to_leader("t") as admin:
                admin.append("t", b"secret")
            answer = reader.call(request("Fetch", 12, session_id=session, session_epoch=1))
            assert not any(partition.records for topic in answer.responses for partition in topic.partitions)


def test_clients_work_with_the_usual_acls_and_an_expression_matches_only_what_they_may_see(secured, users):
    cluster = secured()
    for name in ("pay-ours", "pay-hidden", "pay-later"):
        cluster.create_topic(name)
    grant(
        cluster,
        acl("alice", WRITE, TOPIC, "pay-ours"),
        acl("alice", READ, TOPIC, "pay-ours"),
        acl("alice", WRITE, TRANSACTIONAL_ID, "tx"),
        acl("alice", READ, GROUP, "g"),
    )
    settings = {"bootstrap.servers": cluster.bootstrap, "log_level": 0, **users.permitted.librdkafka()}
    producer = Producer(settings | {"transactional.id": "tx"})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce("pay-ours", b"paid")
    producer.commit_transaction(60)

    errors = []
    plain = Producer(settings | {"enable.idempotence": True})
    plain.produce("pay-hidden", b"x", on_delivery=lambda error, _: errors.append(error.code()))
    assert plain.flush(60) == 0
    assert errors == [KafkaError.TOPIC_AUTHORIZATION_FAILED]

    consumer = Consumer(
        settings | {"group.id": "g", "group.protocol": "consumer", "auto.offset.reset": "earliest"}
    )
    try:
        consumer.subscribe(["^pay-.*"])
        assert consumer.poll(60).value() == b"paid"
        (group,) = cluster.ask(request("ConsumerGroupDescribe", 1, group_ids=["g"])).groups
        assert [topic.topic_name for topic in group.members[0].target_assignment.topic_partitions] == [
            "pay-ours"
        ]
    finally:
        consumer.close()


@pytest.mark.skidway_only
def test_acls_last_through_snapshots_restarts_and_a_kafka_broker(new_cluster, users):
    settings = users.settings | {"metadata.log.max.record.bytes.between.snapshots": 1000}
    cluster = start_secured(new_cluster(combined(Kind.SKIDWAY, 3), settings), users.admin)
    grant(
        cluster,
        *[acl(f"user-{number}", READ, TOPIC, "t") for number in range(200)],
        acl("alice", CREATE, TOPIC, "ours", PREFIXED),
    )
    cluster.wait_for(
        "snapshots",
        lambda: all(
            any(int(path.name[:20]) > 200 for path in node.data.glob("*-0/*.checkpoint"))
            for node in cluster.nodes
        ),
    )
    for node in cluster.nodes:
        node.kill()
    cluster.restart(*cluster.nodes)
    cluster.add_node(Kind.KAFKA)
    for node in cluster.brokers:
        topics = [
            {"name": f"{prefix}-{node.id}", "num_partitions": 1, "replication_factor": 1}
            for prefix in ("ours", "theirs")
        ]
        created = call(users.permitted, node, request("CreateTopics", 7, topics=topics)).topics
        assert {topic.name[:-2]: topic.error_code for topic in created} == {"ours": Code.NONE, "theirs": 29}
        assert (
            sum(
                len(each.acls)
                for each in cluster.ask(request("DescribeAcls", 3, **acl_filter()), node).resources
            )
            == 201
        )


def test_kafkas_tool_and_ours_agree(secured, users, tmp_path):
    cluster = secured()
    common = [
        "--bootstrap-server",
        cluster.bootstrap,
        "--command-config",
        users.admin.java_file(tmp_path / "admin"),
    ]

    def ours(*arguments, check=True):
        return run([skidway_binary(), "acl", *arguments, *common], check=check)

    def listed(*arguments):
        return {tuple(row.values()) for row in json.loads(ours("list", "--json", *arguments).stdout)}

    flags = ["--consumer", "--topic", "pay", "--group", "g", "--resource-pattern-type", "prefixed"]
    kafka_tool("AclCommand", *common, "--add", "--allow-principal", "User:alice", *flags)
    cluster.wait_for("the ACLs", lambda: len(listed()) == 3)
    by_kafka = listed()
    assert ("Topic", "Prefixed", "pay", "User:alice", "*", "Read", "Allow") in by_kafka
    assert len(listed("--topic", "payments", "--resource-pattern-type", "match")) == 2

    assert "--yes" in ours("remove", "--allow-principal", "User:alice", *flags, check=False).stderr
    ours("remove", "--allow-principal", "User:alice", *flags, "--yes")
    cluster.wait_for("no ACLs", lambda: not listed())
    ours("add", "--allow-principal", "User:alice", *flags)
    cluster.wait_for("the same ACLs", lambda: listed() == by_kafka)
    assert "operation=READ, permissionType=ALLOW" in kafka_tool("AclCommand", *common, "--list")
    assert (
        "means nothing on a Group"
        in ours(
            "add", "--allow-principal", "User:a", "--group", "g", "--operation", "write", check=False
        ).stderr
    )


def test_without_an_authorizer_there_are_no_acls(cluster):
    security_disabled = 54
    assert cluster.ask(request("DescribeAcls", 3, **acl_filter())).error_code == security_disabled
    (result,) = cluster.ask(request("CreateAcls", 3, creations=[acl("a", READ, TOPIC, "t")])).results
    assert result.error_code == security_disabled
