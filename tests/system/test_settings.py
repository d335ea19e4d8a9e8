"""Settings of topics, brokers and loggers: changing them, what is refused, and their effects."""

import gzip
import random

import pytest
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource
from kafka.protocol.admin import DescribeTopicPartitionsRequest, ListConfigResourcesRequest
from kafka.record import MemoryRecords

from harness import batches, configs, programs
from harness.cluster import combined, separate
from harness.configs import CLUSTER, Operation, Source, Type, changes
from harness.node import Kind, Role
from harness.wire import Code, Connection

DAY_MS = 86_400_000
FOR_EVER = str(2**63 - 1)
# Every topic setting of the reference, apart from tiered storage's: its default, a good value and a bad one.
TOPIC_SETTINGS = {
    "cleanup.policy": ("delete", "compact,delete", "Compact"),
    "compression.gzip.level": ("-1", "9", "0"),
    "compression.lz4.level": ("9", "17", "18"),
    "compression.type": ("producer", "uncompressed", "GZIP"),
    "compression.zstd.level": ("3", "-131072", "23"),
    "delete.retention.ms": ("86400000", "0", "-1"),
    "errors.deadletterqueue.group.enable": ("false", "true", "1"),
    "file.delete.delay.ms": ("60000", "0", "-1"),
    "flush.messages": (FOR_EVER, "1", "0"),
    "flush.ms": (FOR_EVER, "0", "-1"),
    "follower.replication.throttled.replicas": ("", "*", "0"),
    "index.interval.bytes": ("4096", "0", "-1"),
    "leader.replication.throttled.replicas": ("", "0:1,0:2", "0:1,*"),
    "max.compaction.lag.ms": (FOR_EVER, "1", "0"),
    "max.decompressed.message.bytes": ("2147483639", "1", "2147483640"),
    "max.message.bytes": ("1048588", "0", "2147483648"),
    "message.timestamp.after.max.ms": ("3600000", "0", "-1"),
    "message.timestamp.before.max.ms": (FOR_EVER, "0", "-1"),
    "message.timestamp.type": ("CreateTime", "LogAppendTime", "createtime"),
    "min.cleanable.dirty.ratio": ("0.5", "1.0", "1.1"),
    "min.compaction.lag.ms": ("0", "1", "-1"),
    "min.insync.replicas": (None, "5", "0"),
    "preallocate": ("false", "true", "yes"),
    "retention.bytes": ("-1", "-7", "1e3"),
    "retention.ms": ("604800000", "-1", "-2"),
    "segment.bytes": ("1073741824", "1048576", "1048575"),
    "segment.index.bytes": ("10485760", "4", "3"),
    "segment.jitter.ms": ("0", "1", "-1"),
    "segment.ms": ("604800000", "1", "0"),
    "unclean.leader.election.enable": ("false", "true", ""),
}


def of_topic(topic):
    return (Type.TOPIC, topic)


def of_broker(node):
    return (Type.BROKER, str(node.id))


def of_logger(node):
    return (Type.LOGGER, str(node.id))


def call(port, request):
    with Connection(port) as connection:
        return connection.call(request)


def codes(port, request):
    answers = call(port, request).responses
    assert all(answer.error_message for answer in answers if answer.error_code != Code.NONE)
    return [answer.error_code for answer in answers]


def described(port, resource):
    (result,) = call(port, configs.describe(resource)).results
    assert result.error_code == Code.NONE, result
    return {entry.name: entry for entry in result.configs}


def shown(port, resource, key):
    entry = described(port, resource)[key]
    return entry.value, entry.config_source


def overrides(port, resource):
    source = Source.TOPIC if resource[0] == Type.TOPIC else Source.BROKER if resource[1] else Source.CLUSTER
    return {
        key: each.value for key, each in described(port, resource).items() if each.config_source == source
    }


def expect(cluster, node, what, probe):
    """skidway shows a change as soon as it has answered. Kafka needs a moment."""
    if node.kind is Kind.KAFKA:
        cluster.wait_for(what, probe, timeout=30)
    else:
        assert probe(), what


def change(cluster, node, resource, values):
    assert codes(node.port, configs.alter((resource, changes(values)))) == [Code.NONE]

    def has_all():
        now = overrides(node.port, resource)
        return all(now.get(key) == (None if value is None else str(value)) for key, value in values.items())

    expect(cluster, node, f"{values} on {node}", has_all)


def change_topic(cluster, topic, values):
    change(cluster, cluster.leader(topic), of_topic(topic), values)


def expect_produce(cluster, topic, records, code):
    node = cluster.leader(topic)
    with Connection(node.port) as leader:
        expect(
            cluster, node, f"{code!r} for a batch", lambda: leader.produce(topic, records).error_code == code
        )


def stored(connection, topic, records):
    """Writes a batch, and reads it back as the log has it."""
    answer = connection.produce(topic, records)
    assert answer.error_code == Code.NONE, answer
    return next(iter(MemoryRecords(bytes(connection.fetch(topic, answer.base_offset).records))))


def test_every_topic_setting_has_kafkas_default_and_range(cluster, topic):
    node = cluster.brokers[0]
    defaults = described(node.port, of_topic(topic))
    assert {key for key in defaults if not key.startswith(("remote.", "local."))} == set(TOPIC_SETTINGS)
    for key, (default, _, bad) in TOPIC_SETTINGS.items():
        assert default in (None, defaults[key].value), key
        request = configs.alter((of_topic(topic), changes({key: bad})))
        assert codes(node.port, request) == [Code.INVALID_CONFIG], key
    change(cluster, node, of_topic(topic), {key: good for key, (_, good, _) in TOPIC_SETTINGS.items()})
    change(cluster, node, of_topic(topic), dict.fromkeys(TOPIC_SETTINGS))


@pytest.mark.parametrize("version", [0, 1])
def test_a_list_is_appended_to_and_subtracted_from(cluster, topic, version):
    node = cluster.brokers[1]
    for operation, items, result in [
        (Operation.APPEND, "compact", "delete,compact"),
        (Operation.APPEND, "compact,delete", "delete,compact"),
        (Operation.SUBTRACT, "delete", "compact"),
        (Operation.SUBTRACT, "compact,delete", ""),
        (Operation.APPEND, "compact", "compact"),
    ]:
        request = configs.alter((of_topic(topic), [("cleanup.policy", operation, items)]), version=version)
        assert codes(node.port, request) == [Code.NONE]
        wanted = {"cleanup.policy": result}
        expect(cluster, node, result, lambda wanted=wanted: overrides(node.port, of_topic(topic)) == wanted)


@pytest.mark.parametrize("version", [0, 1, 2])
def test_the_older_request_removes_what_it_does_not_name(cluster, name, version):
    node = cluster.brokers[2]
    resource = of_topic(cluster.create_topic(name, configs={"retention.ms": 5000, "segment.ms": 6000}))
    wanted = {"segment.ms": "7000", "flush.ms": "1"}
    assert codes(node.port, configs.replace(resource, wanted, version)) == [Code.NONE]
    expect(cluster, node, "the new settings", lambda: overrides(node.port, resource) == wanted)
    assert codes(node.port, configs.replace(resource, {"flush.ms": None}, version)) == [Code.INVALID_REQUEST]


def test_what_is_refused_or_only_validated_changes_nothing(cluster, topic):
    node, resource = cluster.brokers[0], of_topic(topic)
    trial = configs.alter((resource, changes({"retention.ms": 1})), validate_only=True)
    assert codes(node.port, trial) == [Code.NONE]
    assert codes(node.port, configs.replace(resource, {"flush.ms": "1"}, validate_only=True)) == [Code.NONE]
    half_good = configs.alter((resource, changes({"retention.bytes": 1, "segment.ms": 0})))
    assert codes(node.port, half_good) == [Code.INVALID_CONFIG]
    # Once this shows, anything before it would too.
    change(cluster, node, resource, {"segment.ms": DAY_MS})
    assert overrides(node.port, resource) == {"segment.ms": str(DAY_MS)}


def test_mistakes_get_kafkas_codes(cluster, name):
    node, other = cluster.brokers[:2]
    topic = of_topic(cluster.create_topic(name, configs={"max.compaction.lag.ms": 5}))
    broker, logger = of_broker(node), of_logger(node)
    for resource, wanted, code in [
        (topic, changes({"no.such.setting": 1}), Code.INVALID_CONFIG),
        (topic, changes({"no.such.setting": None}), Code.NONE),
        (topic, changes({"cleanup.policy": "compact,"}), Code.INVALID_CONFIG),
        (topic, changes({"min.compaction.lag.ms": 6}), Code.INVALID_CONFIG),
        (topic, changes({"remote.storage.enable": "true"}), Code.INVALID_CONFIG),
        (topic, [("retention.ms", Operation.APPEND, "1")], Code.INVALID_CONFIG),
        (topic, [("retention.ms", Operation.SET, None)], Code.INVALID_REQUEST),
        (topic, changes({"retention.ms": 1}) * 2, Code.INVALID_REQUEST),
        (of_topic("absent"), [], Code.UNKNOWN_TOPIC_OR_PARTITION),
        (of_topic("a b"), [], Code.INVALID_TOPIC_EXCEPTION),
        (of_topic(""), [], Code.INVALID_REQUEST),
        ((3, "x"), [], Code.INVALID_REQUEST),
        (of_broker(other), [], Code.INVALID_REQUEST),
        (broker, changes({"num.partitions": 3}), Code.INVALID_REQUEST),
        (broker, changes({"log.retention.hours": 3}), Code.INVALID_REQUEST),
        (broker, changes({"log.retention.ms": "soon"}), Code.INVALID_REQUEST),
        (broker, changes({"log.cleaner.dedupe.buffer.size": 1000}), Code.INVALID_REQUEST),
        (broker, changes({"ssl.key.password": "x"}), Code.INVALID_REQUEST),
        (broker, changes({"a.plug.in": "x", "leader.replication.throttled.rate": 1000}), Code.NONE),
        (broker, [("log.retention.ms", Operation.SUBTRACT, "1")], Code.INVALID_CONFIG),
        (broker, [("log.retention.ms", 9, "1")], Code.INVALID_REQUEST),
        (broker, changes({"min.insync.replicas": 1}), Code.INVALID_CONFIG),
        (CLUSTER, changes({"min.insync.replicas": None}), Code.INVALID_CONFIG),
        (CLUSTER, changes({"log.retention.ms": 0}), Code.INVALID_REQUEST),
        (CLUSTER, changes({"listeners": "PLAINTEXT://127.0.0.1:1"}), Code.INVALID_REQUEST),
        (logger, changes({"root": "debug"}), Code.INVALID_CONFIG),
        (logger, changes({"no.such.logger": "INFO"}), Code.INVALID_CONFIG),
        (logger, changes({"root": None}), Code.INVALID_REQUEST),
        (logger, [("root", Operation.APPEND, "INFO")], Code.INVALID_REQUEST),
        (of_logger(other), [], Code.INVALID_REQUEST),
    ]:
        request = configs.alter((resource, wanted), validate_only=True)
        assert codes(node.port, request) == [code], (resource, wanted)
    assert codes(node.port, configs.alter((topic, []), (topic, []))) == [Code.INVALID_REQUEST] * 2
    assert codes(node.port, configs.replace(CLUSTER, {}, validate_only=True)) == [Code.INVALID_CONFIG]
    assert codes(node.port, configs.replace(logger, {})) == [Code.INVALID_REQUEST]


def test_each_resource_of_a_request_has_its_own_answer(cluster, topic):
    node = cluster.brokers[0]
    parts = [
        (of_topic("absent"), changes({"flush.ms": 1})),
        (of_broker(node), changes({"num.partitions": 2})),
        (of_topic(topic), changes({"flush.ms": 1})),
        (of_logger(node), changes({"root": "INFO"})),
    ]
    answers = cluster.ask(configs.alter(*parts), node).responses
    assert [(each.resource_type, each.resource_name) for each in answers] == [part[0] for part in parts]
    expected = [Code.UNKNOWN_TOPIC_OR_PARTITION, Code.INVALID_REQUEST, Code.NONE, Code.NONE]
    assert [each.error_code for each in answers] == expected
    expect(cluster, node, "the change", lambda: overrides(node.port, of_topic(topic)) == {"flush.ms": "1"})


def test_resources_are_listed_by_type(cluster, topic):
    def listed(*types, version=1):
        answer = cluster.ask(ListConfigResourcesRequest(version=version, resource_types=list(types)))
        return answer.error_code, {
            (each.resource_type, each.resource_name) for each in answer.config_resources
        }

    brokers, loggers = set(map(of_broker, cluster.brokers)), set(map(of_logger, cluster.brokers))
    assert listed(Type.BROKER) == (Code.NONE, brokers)
    assert listed(Type.LOGGER, Type.GROUP) == (Code.NONE, loggers)
    assert listed()[1] >= brokers | loggers | {of_topic(topic)}
    assert listed(version=0) == (Code.NONE, set())
    assert listed(Type.TOPIC, 3) == (Code.UNSUPPORTED_VERSION, set())


def test_a_controller_listener_describes_and_alters(cluster, topic):
    active = cluster.active_controller()
    standby = next(node for node in cluster.controllers if node is not active)
    request = configs.alter((of_topic(topic), changes({"segment.ms": DAY_MS})))
    assert codes(standby.controller_port, request) == [Code.NOT_CONTROLLER]
    assert codes(active.controller_port, request) == [Code.NONE]
    wanted = {"segment.ms": str(DAY_MS)}
    expect(
        cluster, active, "the change", lambda: overrides(active.controller_port, of_topic(topic)) == wanted
    )
    assert codes(active.controller_port, configs.replace(of_topic(topic), {})) == [Code.NONE]
    nobody = configs.alter(((Type.BROKER, "77"), []))
    assert codes(active.controller_port, nobody) == [Code.BROKER_ID_NOT_REGISTERED]

    assert shown(standby.controller_port, of_broker(standby), "node.id") == (str(standby.id), Source.FILE)
    for level in ("ERROR", "INFO"):
        request = configs.alter((of_logger(standby), changes({"root": level})))
        assert codes(standby.controller_port, request) == [Code.NONE]
        assert shown(standby.controller_port, of_logger(standby), "root") == (level, Source.LOGGER)


def test_the_strongest_layer_is_in_force_also_after_a_restart(start_cluster, kind):
    cluster = start_cluster(combined(kind, 1), {"message.max.bytes": 1000})
    (node,) = cluster.nodes
    topic = cluster.create_topic("layers")

    def expect_limit(limit, source):
        def shows():
            return shown(node.port, of_topic(topic), "max.message.bytes") == (str(limit), source)

        expect(cluster, node, f"the limit {limit}", shows)
        expect_produce(cluster, topic, batches.batch([b"x" * (limit - 100)]), Code.NONE)
        expect_produce(cluster, topic, batches.batch([b"x" * limit]), Code.MESSAGE_TOO_LARGE)

    layers = [
        (CLUSTER, "message.max.bytes", 3000, Source.CLUSTER),
        (of_broker(node), "message.max.bytes", 2000, Source.BROKER),
        (of_topic(topic), "max.message.bytes", 4000, Source.TOPIC),
    ]
    expect_limit(1000, Source.FILE)
    for resource, key, limit, source in layers:
        change(cluster, node, resource, {key: limit})
        expect_limit(limit, source)
    synonyms = described(node.port, of_topic(topic))["max.message.bytes"].synonyms
    assert [each.value for each in synonyms] == ["4000", "2000", "3000", "1000", "1048588"]

    node.stop()
    cluster.restart(node)
    for resource, key, limit, source in reversed(layers):
        expect_limit(limit, source)
        change(cluster, node, resource, {key: None})
    expect_limit(1000, Source.FILE)


@pytest.mark.parametrize(("codec", "weak", "strong"), [("gzip", 1, 9), ("lz4", 9, 12), ("zstd", -5, 19)])
def test_a_higher_level_stores_fewer_bytes(cluster, topic, leader, codec, weak, strong):
    chance = random.Random(1)
    words = [chance.randbytes(4).hex() for _ in range(20)]
    values = [" ".join(chance.choices(words, k=100)).encode() for _ in range(100)]

    def size():
        batch = stored(leader, topic, batches.batch(values))
        size_in_bytes, codec_number = batch.size_in_bytes, batch.compression_type
        assert [record.value for record in batch] == values
        return size_in_bytes if codec_number == batches.CODECS[codec] else None

    change_topic(cluster, topic, {"compression.type": codec, f"compression.{codec}.level": weak})
    larger = cluster.wait_for(f"a batch in {codec}", size)
    change_topic(cluster, topic, {f"compression.{codec}.level": strong})
    expect(cluster, cluster.leader(topic), "a smaller batch", lambda: size() < 0.98 * larger)


def gzipped(values):
    return batches.batch(values, attributes=batches.CODECS["gzip"], transform=gzip.compress)


@pytest.mark.parametrize(("setting", "codec"), [("producer", 1), ("uncompressed", 0), ("snappy", 2)])
def test_batches_are_stored_in_the_topics_codec(cluster, name, setting, codec):
    with cluster.connect_to_leader(
        cluster.create_topic(name, configs={"compression.type": setting})
    ) as leader:
        assert stored(leader, name, gzipped([b"a", b"b"])).compression_type == codec
        assert leader.read_values(name) == [b"a", b"b"]


def test_the_size_limit_holds_after_recompression(cluster, name):
    cluster.create_topic(name, configs={"max.message.bytes": 1000})
    expect_produce(cluster, name, gzipped([b"x" * 5000]), Code.NONE)
    change_topic(cluster, name, {"compression.type": "uncompressed"})
    expect_produce(cluster, name, gzipped([b"x" * 5000]), Code.MESSAGE_TOO_LARGE)


def test_the_limit_on_decompression_is_for_each_record(cluster, name):
    cluster.create_topic(name, configs={"max.decompressed.message.bytes": 1000})
    # A record has seven bytes besides its value.
    expect_produce(cluster, name, gzipped([b"x" * 993] * 5), Code.NONE)
    expect_produce(cluster, name, gzipped([b"x", b"x" * 994]), Code.INVALID_RECORD)
    expect_produce(cluster, name, batches.batch([b"x" * 5000]), Code.NONE)


def test_timestamps_are_bounded_or_replaced(cluster, topic, leader):
    def dated(days):
        return batches.batch([b"x"], timestamps=[batches.now_ms() + days * DAY_MS])

    expect_produce(cluster, topic, dated(-3), Code.NONE)
    expect_produce(cluster, topic, dated(1), Code.INVALID_TIMESTAMP)
    bounds = {"message.timestamp.before.max.ms": 2 * DAY_MS, "message.timestamp.after.max.ms": 2 * DAY_MS}
    change_topic(cluster, topic, bounds)
    for days, code in [
        (-3, Code.INVALID_TIMESTAMP),
        (-1, Code.NONE),
        (1, Code.NONE),
        (3, Code.INVALID_TIMESTAMP),
    ]:
        expect_produce(cluster, topic, dated(days), code)

    change_topic(cluster, topic, {"message.timestamp.type": "LogAppendTime"})
    expect_produce(cluster, topic, dated(3), Code.NONE)
    before = batches.now_ms()
    answer = leader.produce(topic, dated(-3))
    assert before <= answer.log_append_time_ms <= batches.now_ms()
    (batch,) = MemoryRecords(bytes(leader.fetch(topic, answer.base_offset).records))
    assert (batch.timestamp_type, [each.timestamp for each in batch]) == (1, [answer.log_append_time_ms])


def test_only_a_compacted_topic_needs_keys(cluster, topic):
    for policy, code in [("compact", Code.INVALID_RECORD), ("", Code.NONE)]:
        change_topic(cluster, topic, {"cleanup.policy": policy})
        expect_produce(cluster, topic, batches.batch([b"no key"]), code)


def eligible(cluster, topic):
    wanted = DescribeTopicPartitionsRequest.TopicRequest(name=topic)
    request = DescribeTopicPartitionsRequest(
        version=0, topics=[wanted], response_partition_limit=1, cursor=None
    )
    return list(cluster.ask(request).topics[0].partitions[0].eligible_leader_replicas)


def test_a_lower_minimum_resumes_writes_and_an_unclean_election_ends_an_outage(start_cluster, kind):
    # Kafka looks for such elections every five minutes, and skidway at the change.
    cluster = start_cluster(separate(kind, 1, 2), {"unclean.leader.election.interval.ms": 500})
    first, second = cluster.brokers
    topic = cluster.create_topic("orders", replicas=[first, second], configs={"min.insync.replicas": 2})
    expect_produce(cluster, topic, batches.batch([b"on both"]), Code.NONE)
    second.stop()
    cluster.wait_for_isr(topic, [first])
    expect_produce(cluster, topic, batches.batch([b"refused"]), Code.NOT_ENOUGH_REPLICAS)
    assert eligible(cluster, topic) == [second.id]

    change_topic(cluster, topic, {"min.insync.replicas": 1})
    assert eligible(cluster, topic) == []
    expect_produce(cluster, topic, batches.batch([b"on the first"]), Code.NONE)

    first.stop()
    cluster.restart(second)
    assert cluster.partitions(topic)[0].leader_id == -1
    change(cluster, second, CLUSTER, {"unclean.leader.election.enable": "true"})
    expect(cluster, second, "a leader", lambda: cluster.partitions(topic)[0].leader_id == second.id)
    with cluster.connect_to_leader(topic) as leader:
        assert leader.read_values(topic) == [b"on both"]


def test_config_command_changes_topics_brokers_and_log_levels(cluster, topic):
    def tool(entity_type, name, *arguments):
        entity = ["--entity-type", entity_type, *(["--entity-name", name] if name else ["--entity-default"])]
        return programs.kafka_tool(
            "ConfigCommand", "--bootstrap-server", cluster.bootstrap, *entity, *arguments
        )

    node = cluster.brokers[1]
    tool("topics", topic, "--alter", "--add-config", "cleanup.policy=[compact,delete],flush.ms=5")
    tool("topics", topic, "--alter", "--delete-config", "flush.ms")
    wanted = {"cleanup.policy": "compact,delete"}
    cluster.wait_for(
        "the change", lambda: all(overrides(n.port, of_topic(topic)) == wanted for n in cluster.brokers)
    )
    assert "DYNAMIC_TOPIC_CONFIG:cleanup.policy=compact,delete" in tool("topics", topic, "--describe")

    for name, resource in [(node.id, of_broker(node)), (None, CLUSTER)]:
        tool("brokers", name, "--alter", "--add-config", "log.cleaner.backoff.ms=15001")
        cluster.wait_for("the change", lambda r=resource: "log.cleaner.backoff.ms" in overrides(node.port, r))
        change(cluster, node, resource, {"log.cleaner.backoff.ms": None})

    tool("broker-loggers", node.id, "--alter", "--add-config", "root=WARN")
    assert "root=WARN" in tool("broker-loggers", node.id, "--describe")
    assert codes(node.port, configs.alter((of_logger(node), changes({"root": "INFO"})))) == [Code.NONE]


def test_config_command_works_through_a_controller(cluster):
    node = cluster.controllers[2]
    target = ["--bootstrap-controller", cluster.controllers[0].controller_address, "--broker", node.id]
    programs.kafka_tool("ConfigCommand", *target, "--alter", "--add-config", "log.cleaner.backoff.ms=15002")
    cluster.wait_for("the change", lambda: "log.cleaner.backoff.ms" in overrides(node.port, of_broker(node)))
    assert "log.cleaner.backoff.ms=15002" in programs.kafka_tool("ConfigCommand", *target, "--describe")
    change(cluster, node, of_broker(node), {"log.cleaner.backoff.ms": None})


def test_librdkafka_alters_a_topic(cluster, topic):
    admin = AdminClient({"bootstrap.servers": cluster.bootstrap})
    entry = ConfigEntry("cleanup.policy", "compact", incremental_operation=AlterConfigOpType.APPEND)
    resource = ConfigResource(ConfigResource.Type.TOPIC, topic, incremental_configs=[entry])
    admin.incremental_alter_configs([resource])[resource].result(30)
    wanted = {"cleanup.policy": "delete,compact"}
    cluster.wait_for("the change", lambda: overrides(cluster.brokers[0].port, of_topic(topic)) == wanted)


@pytest.mark.skidway_only
@pytest.mark.parametrize("controller", list(Kind))
def test_brokers_of_both_kinds_forward_and_follow(start_cluster, controller):
    cluster = start_cluster(
        [(controller, Role.CONTROLLER), (Kind.SKIDWAY, Role.BROKER), (Kind.KAFKA, Role.BROKER)]
    )
    ours, kafkas = cluster.brokers
    topics = [cluster.create_topic(f"on-{node.kind}", replicas=[node]) for node in cluster.brokers]

    def expect_everywhere(code):
        for topic in topics:
            with cluster.connect_to_leader(topic) as leader:
                batch = batches.batch([b"x" * 2000])
                cluster.wait_for(repr(code), lambda t=topic, b=batch: leader.produce(t, b).error_code == code)

    for node in cluster.brokers:
        change(cluster, node, CLUSTER, {"message.max.bytes": 1000})
        expect_everywhere(Code.MESSAGE_TOO_LARGE)
        for topic in topics:
            assert codes(node.port, configs.replace(of_topic(topic), {"max.message.bytes": "5000"})) == [
                Code.NONE
            ]
        expect_everywhere(Code.NONE)
        for topic in topics:
            assert codes(node.port, configs.replace(of_topic(topic), {})) == [Code.NONE]
        expect_everywhere(Code.MESSAGE_TOO_LARGE)
        change(cluster, node, CLUSTER, {"message.max.bytes": None})
        expect_everywhere(Code.NONE)

        change(cluster, node, of_broker(node), {"log.retention.ms": DAY_MS})
        parts = [
            (of_topic(name), changes({"segment.ms": value}))
            for name, value in zip(topics, (0, 1), strict=True)
        ]
        assert codes(node.port, configs.alter(*parts, validate_only=True)) == [Code.INVALID_CONFIG, Code.NONE]

    secret = changes({"listener.name.plaintext.plain.sasl.jaas.config": "hunter2"})
    assert codes(kafkas.port, configs.alter((of_broker(kafkas), secret))) == [Code.NONE]
    assert codes(ours.port, configs.alter((of_broker(ours), secret))) == [Code.INVALID_REQUEST]
    assert not any("hunter2" in node.log() for node in cluster.nodes if node.kind is Kind.SKIDWAY)


@pytest.mark.skidway_only
def test_a_component_has_its_own_log_level_or_the_roots(start_cluster, kind):
    cluster = start_cluster(combined(kind, 1))
    (node,) = cluster.nodes
    steps = [({"root": "WARN"}, "WARN"), ({"controller": "INFO"}, "INFO"), ({"controller": None}, "WARN")]
    for number, (levels, in_force) in enumerate(steps):
        assert codes(node.port, configs.alter((of_logger(node), changes(levels)))) == [Code.NONE]
        trial = configs.alter((of_logger(node), changes({"controller": "TRACE"})), validate_only=True)
        assert codes(node.port, trial) == [Code.NONE]
        assert shown(node.port, of_logger(node), "controller") == (in_force, Source.LOGGER)
        topic = cluster.create_topic(f"topic-{number}")
        assert (f"created topic '{topic}'" in node.log()) == (in_force == "INFO")


@pytest.mark.skidway_only
def test_what_skidway_cannot_follow_is_refused_and_secrets_stay_hidden(cluster):
    node = cluster.brokers[0]
    entries = described(node.port, of_broker(node))
    for key, value, reason in [
        ("listeners", f"PLAINTEXT://{node.address}", "restart the node"),
        ("ssl.client.auth", "required", "restart the node"),
        ("sasl.jaas.config", "hunter2", "restart the node"),
    ]:
        assert entries[key].read_only
        (answer,) = cluster.ask(configs.alter((of_broker(node), changes({key: value}))), node).responses
        assert answer.error_code == Code.INVALID_REQUEST
        assert reason in answer.error_message
        assert value not in answer.error_message

    assert codes(node.port, configs.alter((CLUSTER, changes({"plug.in.token": "hunter2"})))) == [Code.NONE]
    assert shown(node.port, CLUSTER, "plug.in.token") == (None, Source.CLUSTER)
    assert "plug.in.token=[hidden]" in cluster.active_controller().log()
    assert not any("hunter2" in each.log() for each in cluster.nodes)
    assert codes(node.port, configs.alter((CLUSTER, changes({"plug.in.token": None})))) == [Code.NONE]

    resource = (Type.CLIENT_METRICS, "m")
    assert codes(node.port, configs.alter((resource, changes({"interval.ms": 1})))) == [Code.INVALID_REQUEST]
    assert cluster.ask(configs.describe(resource)).results[0].error_code == Code.INVALID_REQUEST
