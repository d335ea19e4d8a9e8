"""Runs `skidway doctor` and the `skidway cluster` commands that only look."""

import json
from typing import Any

from harness import programs
from harness.cluster import Cluster


def tool(servers: str, *arguments: object) -> tuple[int, str]:
    """The exit status and standard output."""
    done = programs.run([programs.skidway_binary(), *arguments, "--bootstrap-server", servers], check=False)
    assert done.returncode in (0, 1) and done.stdout, done.stderr
    return done.returncode, done.stdout


def findings(servers: str, *flags: object) -> list[Any]:
    # However full the machine's own disk is.
    roomy = () if "--disk-percent" in flags else ("--disk-percent", 100)
    status, output = tool(servers, "doctor", "--json", *roomy, *flags)
    report = json.loads(output)
    problems = sum(each["severity"] == "problem" for each in report["findings"])
    assert (status, report["problems"]) == (int(problems > 0), problems)
    return list(report["findings"])


def wait_for_findings(
    cluster: Cluster, expected: list[tuple[str, list[str]]], *flags: object
) -> dict[str, Any]:
    """Until the doctor finds exactly these kinds and subjects. Returns the findings by kind."""
    found: list[Any] = []

    def matches() -> bool:
        found[:] = findings(",".join(node.address for node in cluster.running_brokers), *flags)
        return sorted((each["kind"], each["subjects"]) for each in found) == sorted(expected)

    try:
        cluster.wait_for(f"the findings {expected}", matches, timeout=60)
    except AssertionError as error:
        error.add_note(f"the last were {found}")
        raise
    return {each["kind"]: each for each in found}


def status(cluster: Cluster) -> Any:
    return json.loads(tool(cluster.bootstrap, "cluster", "status", "--json")[1])


def reasons_not_to_stop(cluster: Cluster, id: int) -> list[str]:
    code, output = tool(cluster.bootstrap, "cluster", "safe-to-stop", id, "--json")
    verdict = json.loads(output)
    assert (code == 0) == verdict["safe"] == (not verdict["reasons"])
    return list(verdict["reasons"])
