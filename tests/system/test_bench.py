"""The benchmarks run and report. What they measure is not judged here."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from harness.ports import HOST, reserve_ports
from harness.programs import ROOT, run, skidway_binary, tethered
from harness.waiting import wait_for

pytestmark = pytest.mark.skidway_only


def bench(folder, *arguments):
    command = [sys.executable, ROOT / "bench" / "run.py", "--quick", "--output", folder, *arguments]
    table = run(["env", f"PYTHONPATH={ROOT / 'tests'}", *command], timeout=300).stdout
    assert sorted(path.name for path in folder.iterdir()) == ["results.json", "results.md"], "no data is left"
    return table, json.loads((folder / "results.json").read_text())["results"]


def test_every_row_gives_figures(tmp_path):
    table, results = bench(tmp_path, "--contenders", "skidway,floor")
    rows = {result["row"] for result in results}
    without_floor = ("produce-java", "failover", "restart", "compaction", "tls")
    without_floor += ("commits", "rebalance", "group-growth", "transactions", "reassignment")
    names = {"produce", "small", "orders", "start", "memory", *without_floor}
    assert {row.split(",")[0] for row in rows} == names
    with_floor = {result["row"] for result in results if result["contender"] == "floor"}
    assert with_floor == {row for row in rows if not row.startswith(without_floor)}
    assert {result["row"] for result in results if result["contender"] == "skidway"} == rows
    assert all(f"| {row} |" in table for row in rows)
    assert all(figure["median"] > 0 for result in results for figure in result["figures"].values())


def test_a_row_is_compared_with_kafka(tmp_path):
    table, results = bench(tmp_path, "start")
    assert [result["contender"] for result in results] == ["kafka", "skidway", "skidway-default", "floor"]
    assert table.count("x |") == 2


def test_the_floor_takes_a_port_whose_last_connection_lingers(tmp_path):
    with ExitStack() as stack:
        (port,) = reserve_ports(1, stack)
        with socket.create_server((HOST, port)) as server, socket.create_connection((HOST, port)):
            server.accept()[0].close()
        command = tethered([skidway_binary().parent / "bench" / "bench_floor", tmp_path, 1, port])
        floor = stack.enter_context(subprocess.Popen(command))
        stack.callback(floor.kill)
        wait_for("the floor to listen", lambda: socket.create_connection((HOST, port))).close()
