"""A cluster of skidway nodes, Kafka nodes or both, started from the same properties on loopback.

Closing it ends every process, and fails if a node crashed or a sanitizer spoke.
"""

import base64
import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from harness import requests
from harness.node import Kind, Node, Role, kill_together, stop_together
from harness.ports import reserve_ports
from harness.programs import QUICK_JVM
from harness.waiting import wait_for
from harness.wire import Code, Connection

T = TypeVar("T")
Layout = Sequence[tuple[Kind, Role]]

# Kafka formats with these on, and its controller then refuses a node that has only level 0 of them.
FEATURES_AT_LEVEL_ZERO = (
    "transaction.version",
    "share.version",
    "streams.version",
)


def combined(kind: Kind, count: int) -> Layout:
    return [(kind, Role.COMBINED)] * count


def separate(kind: Kind, controllers: int, brokers: int) -> Layout:
    return [(kind, Role.CONTROLLER)] * controllers + [(kind, Role.BROKER)] * brokers


def random_id() -> str:
    """A cluster or directory id. Its first byte is fixed, since a leading '-' would read as a flag."""
    return as_text(uuid.UUID(bytes=b"\x40" + os.urandom(15)))


def as_text(id: uuid.UUID | None) -> str:
    """As Kafka writes an id."""
    return base64.urlsafe_b64encode(id.bytes if id else bytes(16)).decode().rstrip("=")


class Cluster:
    def __init__(
        self,
        folder: Path,
        layout: Layout,
        settings: Mapping[str, object] | None = None,
        static_voters: bool = False,
        jvm_flags: Sequence[str] = QUICK_JVM,
        place: Callable[[Node], None] | None = None,
    ) -> None:
        self._ports = ExitStack()
        self.static_voters = static_voters
        self._folder, self._jvm_flags, self._place = folder, jvm_flags, place
        self._settings = dict(settings or {})
        # Replaced where the listener asks for TLS or SASL.
        self.connect: Callable[[Node], Connection] = lambda node: Connection(node.port, host=node.host)
        self.nodes: list[Node] = []
        self.brokers: list[Node] = []
        self.controllers: list[Node] = []
        for kind, role in layout:
            self._enlist(kind, role)
        for node in self.nodes:
            node.properties = self._properties_of(node) | self._settings

    def _enlist(self, kind: Kind, role: Role) -> Node:
        id = max((node.id for node in self.nodes), default=0) + 1
        port, controller_port = reserve_ports(2, self._ports)
        node = Node(id, kind, role, self._folder / f"node-{id}", port, controller_port, self._jvm_flags)
        self.nodes.append(node)
        if Role.BROKER in role:
            self.brokers.append(node)
        if Role.CONTROLLER in role:
            self.controllers.append(node)
        if self._place:
            self._place(node)
        return node

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _properties_of(self, node: Node) -> dict[str, object]:
        listeners = {
            Role.BROKER: f"PLAINTEXT://{node.address}",
            Role.CONTROLLER: f"CONTROLLER://{node.controller_address}",
        }
        properties: dict[str, object] = {
            "node.id": node.id,
            "process.roles": ",".join(str(role.name).lower() for role in node.role),
            "listeners": ",".join(listeners[role] for role in node.role),
            "controller.listener.names": "CONTROLLER",
            "log.dirs": node.data,
        }
        if self.static_voters:
            voters = (f"{voter.id}@{voter.controller_address}" for voter in self.controllers)
            properties["controller.quorum.voters"] = ",".join(voters)
        else:
            servers = (voter.controller_address for voter in self.controllers)
            properties["controller.quorum.bootstrap.servers"] = ",".join(servers)
        if node.kind is Kind.KAFKA:
            properties["offsets.topic.replication.factor"] = min(3, len(self.brokers))
        return properties

    @property
    def bootstrap(self) -> str:
        return ",".join(node.address for node in self.brokers)

    @property
    def running_brokers(self) -> list[Node]:
        return [node for node in self.brokers if node.running]

    def node(self, id: int) -> Node:
        return next(node for node in self.nodes if node.id == id)

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def launch(self, *format_flags: str) -> None:
        """Starts the processes from empty directories, formatting only for a Kafka node or for flags."""
        has_kafka = any(node.kind is Kind.KAFKA for node in self.controllers)
        cluster_id = self.format_controllers(*format_flags) if has_kafka or format_flags else None
        for node in self.controllers:
            node.start()
        for node in self.brokers:
            if node.running:
                continue
            if node.kind is Kind.KAFKA:
                cluster_id = cluster_id or self.wait_for(
                    "a cluster id", self.controllers[0].stored_cluster_id
                )
                node.format("--cluster-id", cluster_id)
            node.start()

    def format_controllers(self, *more_flags: str) -> str:
        """Formats them as an operator would, and returns the cluster's id."""
        cluster_id = random_id()
        flags = ["--cluster-id", cluster_id, *more_flags]
        if not self.static_voters:
            voters = (f"{node.id}@{node.controller_address}:{random_id()}" for node in self.controllers)
            flags += ["--initial-controllers", ",".join(voters)]
        if any(node.kind is Kind.SKIDWAY for node in self.nodes):
            flags += [f"--feature={name}=0" for name in FEATURES_AT_LEVEL_ZERO]
        for node in self.controllers:
            node.format(*flags)
        return cluster_id

    def add_node(
        self, kind: Kind, role: Role = Role.BROKER, settings: Mapping[str, object] | None = None
    ) -> Node:
        """Starts one more node, empty, with the next id. A controller observes until it is made a voter."""
        cluster_id = next(filter(None, (node.stored_cluster_id() for node in self.nodes)))
        node = self._enlist(kind, role)
        node.properties = self._properties_of(node) | self._settings | dict(settings or {})
        if kind is Kind.KAFKA:
            joins_quorum = Role.CONTROLLER in role and not self.static_voters
            node.format("--cluster-id", cluster_id, *(["--no-initial-controllers"] if joins_quorum else []))
        self.restart(node)
        return node

    def voters(self) -> dict[int, str]:
        """The directory id of each voter, as the quorum's leader has them; none during an election."""
        answer = self.ask(requests.describe_quorum(version=2))
        voters = answer.topics[0].partitions[0].current_voters if answer.topics else []
        return {voter.replica_id: as_text(voter.replica_directory_id) for voter in voters}

    def observers(self) -> set[int]:
        answer = self.ask(requests.describe_quorum())
        return {each.replica_id for topic in answer.topics for each in topic.partitions[0].observers}

    def wait_for_voters(self, nodes: Sequence[Node]) -> None:
        """Until exactly these nodes vote, with the directories that they have now."""
        self.wait_for(
            f"the voters {[node.id for node in nodes]}",
            lambda: self.voters() == {node.id: node.stored_directory_id() for node in nodes},
        )

    def restart(self, *nodes: Node) -> None:
        """Starts nodes that were killed or stopped, and waits until the cluster has them back."""
        for node in nodes:
            node.start()
        self.wait_until_ready()

    def close(self) -> None:
        with self._ports:
            try:
                for node in self.nodes:
                    node.check_health()
                running = [node for node in self.nodes if node.running and node.kind is Kind.SKIDWAY]
                stop_together([node for node in running if node.role is Role.BROKER])
                stop_together([node for node in running if node.role is not Role.BROKER])
            finally:
                kill_together([node for node in self.nodes if node.process and node.process.poll() is None])
                for node in self.nodes:
                    node.check_sanitizers()

    def wait_for(
        self, what: str, probe: Callable[[], T | None], timeout: float = 90, interval: float = 0.05
    ) -> T:
        """`waiting.wait_for`, which gives up at once when a node dies."""

        def checked() -> T | None:
            for node in self.nodes:
                node.check_health()
            return probe()

        return wait_for(what, checked, timeout, interval)

    def wait_until_ready(self) -> None:
        expected = {node.id for node in self.running_brokers}

        def lists_all(node: Node) -> bool:
            return {broker.node_id for broker in self.ask(requests.metadata([]), node).brokers} >= expected

        self.wait_for("every broker to list the others", lambda: all(map(lists_all, self.running_brokers)))

    def ask(self, request: Any, node: Node | None = None) -> Any:
        """Sends one request to the node, or to any running broker."""
        node = node or self.running_brokers[0]
        with self.connect(node) as connection:
            return connection.call(request)

    def partitions(self, topic: str, node: Node | None = None) -> list[Any]:
        """The topic's partitions as Metadata gives them, by index; none if the topic does not exist."""
        (answer,) = self.ask(requests.metadata([topic]), node).topics
        return sorted(answer.partitions, key=lambda partition: partition.partition_index)

    def create_topic(
        self,
        name: str,
        partitions: int = 1,
        replicas: int | Sequence[Node] | None = None,
        configs: Mapping[str, object] | None = None,
    ) -> str:
        """`replicas` is a count, or the nodes of the only partition; by default, every broker."""
        if isinstance(replicas, Sequence):
            request = requests.create_placed_topic(name, [node.id for node in replicas], configs or {})
        else:
            request = requests.create_topic(name, partitions, replicas or len(self.brokers), configs or {})
        (answer,) = self.ask(request).topics
        assert answer.error_code == Code.NONE, f"creating {name}: {answer}"
        self.wait_until_served(name)
        return name

    def delete_topic(self, name: str) -> None:
        (answer,) = self.ask(requests.delete_topic(name)).responses
        assert answer.error_code == Code.NONE, f"deleting {name}: {answer}"

    def wait_until_served(self, topic: str) -> None:
        """Until the running brokers agree on the topic's leaders, and each leader answers as one."""

        def served() -> bool:
            views = {
                tuple(partition.leader_id for partition in self.partitions(topic, node))
                for node in self.running_brokers
            }
            leaders = views.pop()
            if views or not leaders or not set(leaders) <= {node.id for node in self.running_brokers}:
                return False
            answers = (
                self.ask(requests.list_offsets(topic, index, requests.LATEST), self.node(leader))
                for index, leader in enumerate(leaders)
            )
            return all(answer.topics[0].partitions[0].error_code == Code.NONE for answer in answers)

        self.wait_for(f"leaders of {topic}", served)

    def wait_for_isr(self, topic: str, nodes: Sequence[Node]) -> None:
        """Until every running broker shows exactly these nodes in sync, for every partition."""
        expected = frozenset(node.id for node in nodes)

        def shows(broker: Node) -> bool:
            return {frozenset(each.isr_nodes) for each in self.partitions(topic, broker)} == {expected}

        self.wait_for(f"the ISR {sorted(expected)} of {topic}", lambda: all(map(shows, self.running_brokers)))

    def leader(self, topic: str, partition: int = 0) -> Node:
        self.wait_until_served(topic)
        return self.node(self.partitions(topic)[partition].leader_id)

    def connect_to_leader(self, topic: str, partition: int = 0) -> Connection:
        return self.connect(self.leader(topic, partition))

    def active_controller(self) -> Node:
        def leader() -> Node | None:
            answer = self.ask(requests.describe_quorum())
            if answer.error_code != Code.NONE or answer.topics[0].partitions[0].error_code != Code.NONE:
                return None
            node = self.node(answer.topics[0].partitions[0].leader_id)
            return node if node.running else None

        return self.wait_for("an active controller", leader)

    def producer_id(self) -> int:
        def granted() -> Any:
            answer = self.ask(requests.init_producer_id())
            return answer if answer.error_code == Code.NONE else None

        return int(self.wait_for("a producer id", granted).producer_id)
