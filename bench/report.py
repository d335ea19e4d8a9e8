"""The results as a Markdown table of medians and ranges, and as JSON with every round."""

import json
import os
import platform
import re
import statistics
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from contenders import FLOOR, KAFKA, SKIDWAY, SKIDWAY_DEFAULT
from harness.programs import REFERENCE_VERSION, ROOT
from workloads import Figure, Figures

HEADINGS = ("row", "figure", "Kafka", "skidway", "better by", "skidway, default", "better by", "floor")
LEGEND = (
    "Medians, with the range of the rounds. `skidway` has `log.ack.durability=page-cache`, which is Kafka's "
    "guarantee; by default it syncs before it acknowledges. Kafka does not sync in either comparison."
)


@dataclass
class Outcome:
    row: str
    contender: str
    rounds: list[Figures] = field(default_factory=list)
    warm_up_rounds: int = 0
    steady: bool = False

    def values(self, figure: Figure) -> list[float]:
        return [figures[figure] for figures in self.rounds]

    def median(self, figure: Figure) -> float:
        return statistics.median(self.values(figure))


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def conditions(quick: bool) -> dict[str, object]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    commit = subprocess.run(
        ["git", "describe", "--always", "--dirty"], cwd=ROOT, capture_output=True, text=True
    )
    return {
        "commit": commit.stdout.strip() or "unknown",
        "kafka": REFERENCE_VERSION,
        "processor": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "linux": platform.release(),
        "quick": quick,
    }


def cells(by_contender: Mapping[str, Outcome], figure: Figure) -> Iterator[str]:
    kafka = by_contender.get(KAFKA)
    for name in (KAFKA, SKIDWAY, SKIDWAY_DEFAULT, FLOOR):
        outcome = by_contender.get(name)
        if outcome:
            values = outcome.values(figure)
            yield f"{number(outcome.median(figure))} ({number(min(values))} to {number(max(values))})"
        else:
            yield ""
        if name in (SKIDWAY, SKIDWAY_DEFAULT):
            if outcome and kafka:
                yield f"{figure.advantage(outcome.median(figure), kafka.median(figure)):.2f}x"
            else:
                yield ""


def as_markdown(outcomes: Sequence[Outcome], quick: bool) -> str:
    table: list[Sequence[str]] = [HEADINGS, ["---"] * len(HEADINGS)]
    for row in dict.fromkeys(outcome.row for outcome in outcomes):
        by_contender = {outcome.contender: outcome for outcome in outcomes if outcome.row == row}
        for index, figure in enumerate(next(iter(by_contender.values())).rounds[0]):
            table.append([row if index == 0 else "", figure.name, *cells(by_contender, figure)])
    notes = [
        LEGEND,
        "Commit {commit}, Kafka {kafka}, {cores} cores of {processor}, Linux {linux}.".format(
            **conditions(quick)
        ),
    ]
    if quick:
        notes.append("This was a quick run without warm-up: its figures say nothing about speed.")
    notes += [
        f"In `{outcome.row}`, {outcome.contender} was still warming up after {outcome.warm_up_rounds} rounds."
        for outcome in outcomes
        if outcome.warm_up_rounds and not outcome.steady
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in table) + "\n" + "\n".join(notes) + "\n"


def as_json(outcomes: Sequence[Outcome], quick: bool) -> str:
    results = [
        {
            "row": outcome.row,
            "contender": outcome.contender,
            "warm_up_rounds": outcome.warm_up_rounds,
            "steady": outcome.steady,
            "figures": {
                figure.name: {"median": outcome.median(figure), "rounds": outcome.values(figure)}
                for figure in outcome.rounds[0]
            },
        }
        for outcome in outcomes
    ]
    return json.dumps(conditions(quick) | {"results": results}, indent=2) + "\n"
