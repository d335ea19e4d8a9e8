"""A crash says where it happened."""

import resource
import signal
import subprocess

import pytest

from harness.cluster import combined
from harness.programs import skidway_binary, tethered

pytestmark = pytest.mark.skidway_only


@pytest.mark.parametrize("fatal", [signal.SIGSEGV, signal.SIGABRT])
def test_a_crash_prints_a_backtrace_and_ends_with_its_signal(start_cluster, kind, fatal):
    (node,) = start_cluster(combined(kind, 1)).nodes
    resource.prlimit(node.pid, resource.RLIMIT_CORE, (0, 0))
    process, node.process = node.process, None
    process.send_signal(fatal)
    assert process.wait() == -fatal
    trace = node.log().partition(f"*** {fatal.name} received")[2]
    assert "EventLoop::run" in trace and "main" in trace, node.log()


def test_sigterm_is_no_crash(cluster, topic):
    command = tethered(
        [skidway_binary(), "consume", topic, "--from-beginning", "--bootstrap-server", cluster.bootstrap]
    )
    with cluster.connect_to_leader(topic) as leader:
        leader.append(topic, b"running")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as consumer:
        assert consumer.stdout.readline() == b"running\n"
        consumer.terminate()
        assert consumer.communicate() == (b"", b"")
