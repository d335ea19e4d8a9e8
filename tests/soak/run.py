"""Runs real clients against real nodes under one fault after another, and then checks all that they saw."""

import argparse
import itertools
import random
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import orders
from harness.bank import CLIENTS, Bank
from harness.cluster import Cluster, combined, separate
from harness.node import Kind, kill_together
from soak.network import Network
from soak.tail import Tail

RATE = 500
PATIENT = {"request.timeout.ms": 2000, "socket.timeout.ms": 3000, "message.timeout.ms": 0, "log_level": 2}
FAULTS = ("kill", "stop", "freeze", "isolate", "cut one link", "deafen", "kill two", "kill all")
# The shortest session that brokers allow by default.
TELLERS_PATIENCE_MS = 6000


@contextmanager
def fault(name: str, cluster: Cluster, network: Network, chance: random.Random) -> Iterator[None]:
    victim, *others = chance.sample(cluster.nodes, len(cluster.nodes))
    with ExitStack() as undo:
        if name == "freeze":
            undo.enter_context(victim.frozen())
        elif name == "stop":
            victim.stop()
        elif name.startswith("kill"):
            kill_together(
                {"kill": [victim], "kill two": [victim, others[0]], "kill all": cluster.nodes}[name]
            )
        else:
            peers = others[:1] if name == "cut one link" else others
            undo.enter_context(network.deafened(victim, peers))
            for peer in peers if name != "deafen" else ():
                undo.enter_context(network.deafened(peer, [victim]))
        yield
    for node in cluster.nodes:
        if not node.running:
            node.start()


@contextmanager
def tellers_fault(banks: Sequence[Bank], chance: random.Random, faults: Counter[str]) -> Iterator[None]:
    """Now and then one teller of a bank is killed or frozen."""
    with ExitStack() as undo:
        for bank in banks:
            teller, draw = chance.choice(bank.tellers), chance.random()
            if draw < 0.15:
                teller.kill()
                undo.callback(teller.start)
                faults["kill a teller"] += 1
            elif draw < 0.3:
                undo.enter_context(teller.frozen())
                faults["freeze a teller"] += 1
        yield


def soak(options: argparse.Namespace, folder: Path) -> str:
    chance = random.Random(options.seed)
    layout = separate(options.broker, 3, 3) if options.separate else combined(options.broker, 3)
    faults: Counter[str] = Counter()
    with ExitStack() as stack:
        network = Network(stack)
        cluster = stack.enter_context(Cluster(folder, layout, place=network.place))
        cluster.start()
        cluster.create_topic(orders.TOPIC, orders.PARTITIONS, 3, {"min.insync.replicas": 2})
        tail = stack.enter_context(Tail(cluster.bootstrap))
        producer = stack.enter_context(orders.OrderProducer(cluster.bootstrap, rate=RATE, settings=PATIENT))
        banks = [Bank(cluster, client, folder, stack, TELLERS_PATIENCE_MS) for client in CLIENTS]

        def wait_until_flowing() -> None:
            goal = producer.sent + RATE // 10
            cluster.wait_for("orders to be acknowledged", lambda: producer.is_acknowledged_up_to(goal))

        began = time.monotonic()
        for number in itertools.takewhile(
            lambda _: time.monotonic() - began < 60 * options.minutes, itertools.count(1)
        ):
            name = chance.choice(FAULTS)
            with tellers_fault(banks, chance, faults):
                with fault(name, cluster, network, chance):
                    time.sleep(chance.uniform(0, 4))
                faults[name] += 1
                # Now and then the next fault strikes a cluster that is still recovering.
                wait_until_flowing() if chance.random() < 0.7 else time.sleep(chance.uniform(0, 0.5))
                # This takes until absent tellers have timed out, and a frozen one then wakes as a zombie.
                for bank in banks if chance.random() < 0.4 else ():
                    bank.wait_until_flowing()
            print(f"fault {number}: {name}; {len(producer.acknowledged):,} orders acknowledged", flush=True)

        cluster.wait_until_ready()
        cluster.wait_for_isr(orders.TOPIC, cluster.brokers)
        for bank in banks:
            print(bank.audit(), flush=True)
        producer.finish()
        assert not producer.failures, producer.failures[:3]
        assert len(producer.acknowledged) == producer.sent
        places = orders.audit(cluster.bootstrap, producer.acknowledged)
        cluster.wait_for(
            "the reader to reach the end", lambda: tail.contradictions or len(tail.seen) >= len(places)
        )
        assert not tail.contradictions, tail.contradictions[:10]
        assert tail.seen == {place: number for number, place in places.items()}, (
            "an offset has held two orders"
        )
    return f"{producer.sent:,} orders came through {faults.total()} faults whole: {dict(faults)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--broker", type=Kind, default=Kind.SKIDWAY, help="skidway or kafka")
    parser.add_argument("--separate", action="store_true", help="three controllers and three brokers")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32), help="chooses the faults")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="skidway-soak-"))
    print(f"Seed {options.seed}. The nodes' logs and data are in {folder}, and stay there after a failure.")
    print(soak(options, folder))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
