"""Measures skidway beside the reference Kafka and a bare floor, and writes a Markdown table and JSON."""

import argparse
import itertools
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import compaction
import contenders
import failover
import group_costs
import reassignment
import report
import restart
import transactions
import workloads
from contenders import Contender
from harness.programs import ROOT
from report import Outcome
from workloads import Figures

# Kafka is warm once these many rounds in a row have bettered none of its figures by more than this share.
STEADY_ROUNDS, STEADY_WITHIN = 2, 0.1
MOST_WARM_UP_ROUNDS = 15


@dataclass(frozen=True)
class Row:
    name: str
    nodes: int
    workload: Callable[[Contender, str, int], Figures]
    size: int
    quick_size: int
    # Every round gets new nodes, which the workload launches itself.
    cold: bool = False
    # The floor speaks only as much of the protocol as librdkafka needs.
    has_floor: bool = True
    # Or skidway is compared only with itself.
    has_kafka: bool = True
    # Its figures come from timeouts, which no warm-up changes.
    needs_warm_up: bool = True
    settings: Mapping[str, object] = field(default_factory=dict)
    tls: bool = False

    @property
    def title(self) -> str:
        return f"{self.name}, {self.nodes} {'node' if self.nodes == 1 else 'nodes'}"


ROWS = (
    Row("produce", 1, workloads.produce, 800_000, 20_000),
    Row("produce", 3, workloads.produce, 400_000, 20_000),
    Row("produce-java", 1, workloads.produce_from_java, 800_000, 2_000, has_floor=False),
    Row("produce-java", 3, workloads.produce_from_java, 400_000, 2_000, has_floor=False),
    Row("small", 1, workloads.small, 500, 10),
    Row("orders", 3, workloads.orders, 8, 1),
    Row("tls", 3, workloads.pipeline, 200_000, 1_000, has_floor=False, tls=True),
    Row("commits", 1, group_costs.commits, 400, 10, has_floor=False),
    Row("commits", 3, group_costs.commits, 150, 10, has_floor=False),
    Row("rebalance", 1, group_costs.rebalance, 40, 2, has_floor=False, settings=group_costs.NO_WAIT),
    Row("group-growth", 1, group_costs.growth, 10_000, 100, cold=True, has_floor=False, has_kafka=False),
    Row("transactions", 3, transactions.cost_and_latency, 200, 5, has_floor=False),
    Row("failover", 3, failover.gaps, 0, 0, has_floor=False, needs_warm_up=False),
    Row("reassignment", 3, reassignment.cost, 25, 1, has_floor=False),
    Row("start", 1, workloads.start, 0, 0, cold=True),
    Row("memory", 1, workloads.memory, 3, 0, cold=True),
    Row("restart", 1, restart.after_kill, 310, 3, cold=True, has_floor=False),
    Row("compaction", 1, compaction.cost, 512_000, 16_000, has_floor=False, settings=compaction.SETTINGS),
)


def has_stopped_improving(rounds: list[Figures]) -> bool:
    earlier, latest = rounds[:-STEADY_ROUNDS], rounds[-STEADY_ROUNDS:]
    return bool(earlier) and all(
        any(figure.advantage(value, old[figure]) <= 1 + STEADY_WITHIN for old in earlier)
        for figures in latest
        for figure, value in figures.items()
    )


class Entrant:
    """One contender's part in one row."""

    def __init__(self, row: Row, name: str, folder: Path, quick: bool, stack: ExitStack) -> None:
        self.outcome = Outcome(row.title, name)
        self._row, self._name, self._folder = row, name, folder / name
        self._size = row.quick_size if quick else row.size
        self._topics = (f"{row.name}{number}" for number in itertools.count())
        self._lasting = None
        if not row.cold:
            self._lasting = self._make(stack)
            self._lasting.launch()

    def _make(self, stack: ExitStack) -> Contender:
        return contenders.make(
            self._name, self._folder, self._row.nodes, stack, self._row.settings, self._row.tls
        )

    def play(self, purpose: str) -> Figures:
        with ExitStack() as stack:
            contender = self._lasting or self._make(stack)
            figures = self._row.workload(contender, next(self._topics), self._size)
        shown = "; ".join(f"{figure.name} {report.number(value)}" for figure, value in figures.items())
        print(f"{self._row.title}, {self._name}, {purpose}: {shown}", file=sys.stderr)
        return figures

    def warm_up(self) -> None:
        rounds: list[Figures] = []
        while not self.outcome.steady and len(rounds) < MOST_WARM_UP_ROUNDS:
            rounds.append(self.play("warm-up"))
            # Only a JVM goes on changing after its first round.
            self.outcome.steady = self._name != contenders.KAFKA or has_stopped_improving(rounds)
        self.outcome.warm_up_rounds = len(rounds)


def measure(row: Row, folder: Path, options: argparse.Namespace) -> list[Outcome]:
    with ExitStack() as stack:
        entrants = []
        for name in options.contenders:
            if not {contenders.FLOOR: row.has_floor, contenders.KAFKA: row.has_kafka}.get(name, True):
                continue
            entrants.append(Entrant(row, name, folder, options.quick, stack))
            if row.needs_warm_up and not (options.quick or row.cold):
                entrants[-1].warm_up()
        for number in range(1 if options.quick else options.rounds):
            for entrant in entrants:
                entrant.outcome.rounds.append(entrant.play(f"round {number + 1}"))
    return [entrant.outcome for entrant in entrants]


def parse_options() -> argparse.Namespace:
    row_names = list(dict.fromkeys(row.name for row in ROWS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=row_names, help=f"of {', '.join(row_names)}; default: all")
    parser.add_argument("--quick", action="store_true", help="one short, cold round, to see that it runs")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--nodes", type=int, help="only the rows with this many nodes")
    parser.add_argument(
        "--contenders",
        type=lambda text: text.split(","),
        default=contenders.NAMES,
        help=f"default: {','.join(contenders.NAMES)}",
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=ROOT / "build" / "bench-results",
        help="the folder for results.md, results.json and, while it runs, the brokers' data",
    )
    options = parser.parse_args()
    for given, known in ((options.rows, row_names), (options.contenders, contenders.NAMES)):
        if unknown := set(given) - set(known):
            parser.error(f"there is no {', '.join(sorted(unknown))}: choose from {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    output = options.output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    outcomes: list[Outcome] = []
    with tempfile.TemporaryDirectory(dir=output, prefix="data-") as folder:
        for row in ROWS:
            if row.name in options.rows and options.nodes in (None, row.nodes):
                outcomes += measure(row, Path(folder), options)
                (output / "results.json").write_text(report.as_json(outcomes, options.quick))
                (output / "results.md").write_text(report.as_markdown(outcomes, options.quick))
    print(report.as_markdown(outcomes, options.quick))
    print(f"Written to {output}/results.md and results.json", file=sys.stderr)


if __name__ == "__main__":
    main()
