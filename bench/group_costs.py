"""What commits and rebalances cost, and how cost grows with groups and members. bench/groups plays them."""

import json
import resource
import shutil
import subprocess
from dataclasses import dataclass

import psutil

from contenders import Brokers, Contender, program
from harness import programs
from harness.ports import HOST
from workloads import CONNECTIONS, Figure, Figures, read_clocks, settle_machine

PROTOCOLS = ("classic", "consumer")
MEMBERS_THAT_COMMIT = 4
MEMBERS_THAT_REBALANCE = 200
# By default a group gets one assignment a second, and the row would measure that wait.
NO_WAIT = {"group.consumer.assignment.interval.ms": 0}


@dataclass(frozen=True)
class Reading:
    clocks: tuple[float, float, float]
    resident_bytes: int


def read(contender: Contender) -> Reading:
    memories = (psutil.Process(pid).memory_info() for pid in contender.pids())
    resident = sum(memory.rss - memory.shared for memory in memories)
    return Reading(read_clocks(contender, after_writing_back=True), resident)


def play(contender: Contender, topic: str, **job: object) -> dict[str, Reading]:
    """The readings when the members have `connected`, when their groups have `formed`, and when `done`."""
    job |= {"host": HOST, "port": contender.port, "topic": topic}
    command = programs.tethered([program("bench_groups"), json.dumps(job)])
    readings = {}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as load:
        assert load.stdin and load.stdout
        for event in load.stdout:
            readings[event.decode().strip()] = read(contender)
            load.stdin.write(b"\n")
    if load.returncode != 0:
        raise RuntimeError(f"the groups of {topic} did not do as they should")
    return readings


def rates(what: str, count: int, readings: dict[str, Reading]) -> Figures:
    spans = zip(readings["formed"].clocks, readings["done"].clocks, strict=True)
    # The machine's clock ticks only every 10 ms, which a quick run may not reach.
    seconds, brokers_cpu, machine_cpu = (after - before for before, after in spans)
    return {
        Figure(f"{what} per brokers' CPU second", more_is_better=True): count / brokers_cpu,
        Figure(f"{what} per machine's CPU second", more_is_better=True): count
        / max(machine_cpu, brokers_cpu),
        Figure(f"{what}/s", more_is_better=True): count / seconds,
    }


def commits(contender: Contender, topic: str, per_member: int) -> Figures:
    shape = {"groups": CONNECTIONS // MEMBERS_THAT_COMMIT, "members": MEMBERS_THAT_COMMIT}
    with contender.topic(topic):
        settle_machine()
        readings = play(contender, topic, protocol="classic", commits=per_member, **shape)
    return rates("commits", per_member * CONNECTIONS, readings)


def rebalance(contender: Contender, topic: str, count: int) -> Figures:
    assert isinstance(contender, Brokers)
    figures: Figures = {}
    with contender.topic(topic, MEMBERS_THAT_REBALANCE):
        settle_machine()
        for protocol in PROTOCOLS:
            readings = play(
                contender, topic, protocol=protocol, members=MEMBERS_THAT_REBALANCE, rebalances=count
            )
            figures |= rates(f"{protocol}: rebalances", count, readings)
    return figures


def cost_per_member(contender: Contender, protocol: str, groups: int, members: int) -> tuple[float, float]:
    """On a new node: the microseconds and kilobytes that forming, one rebalance and one commit each take."""
    assert isinstance(contender, Brokers)
    (node,) = contender.cluster.nodes
    contender.cluster.start()
    first = contender.cluster.create_topic("first")
    measured = contender.cluster.create_topic("measured", members)
    job = {"protocol": protocol, "rebalances": 1, "commits": 1, "pause_ms": 500}
    # What a node pays only once would make the smaller size look dear.
    play(contender, first, groups=100, members=1, **job)
    readings = play(contender, measured, groups=groups, members=members, **job)
    node.stop()
    shutil.rmtree(node.data)
    before, after = readings["connected"], readings["done"]
    memory = max(after.resident_bytes - before.resident_bytes, resource.getpagesize())
    return 1e6 * (after.clocks[1] - before.clocks[1]) / (groups * members), memory / 1000 / (groups * members)


def growth(contender: Contender, _topic: str, members: int) -> Figures:
    # Groups and their members, at a tenth of the size and at all of it.
    sizes = {
        f"{members:,} groups": ((members // 10, 1), (members, 1)),
        f"groups of {members // 10:,}": ((100, members // 100), (10, members // 10)),
    }
    figures: Figures = {}
    for protocol in PROTOCOLS:
        for title, shapes in sizes.items():
            small, large = (cost_per_member(contender, protocol, *shape) for shape in shapes)
            for unit, before, after in zip(("CPU, µs", "memory, KB"), small, large, strict=True):
                figures[Figure(f"{protocol}, {title}: {unit} per member")] = after
                figures[Figure(f"{protocol}, {title}: {unit.split(',')[0]}, times that at a tenth")] = (
                    after / before
                )
    return figures
