"""One round of each workload against one contender, and the figures that it gives."""

import json
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from contenders import PARTITIONS, Contender, program
from harness import batches, programs, requests
from harness.ports import HOST
from harness.waiting import wait_for
from harness.wire import Code, Connection


@dataclass(frozen=True)
class Figure:
    name: str
    more_is_better: bool = False

    def advantage(self, value: float, other: float) -> float:
        """How many times better `value` is than `other`."""
        return value / other if self.more_is_better else other / value


Figures = dict[Figure, float]


# As the Java client has them by default.
GUARANTEE = {"acks": "all", "enable.idempotence": "true", "max.in.flight": "5"}
BATCH_BYTES = 16384
CONNECTIONS = 200
ORDERS_PER_SECOND = 3000
PIPELINE_RECORDS_PER_SECOND = 40_000

# Versions that the floor speaks too.
METADATA_VERSION, PRODUCE_VERSION, FETCH_VERSION = 4, 3, 4


@dataclass(frozen=True)
class Usage:
    seconds: float
    brokers_cpu: float
    machine_cpu: float
    latencies_ms: list[float]
    batch_bytes: float
    records_per_batch: float


def machine_cpu_seconds() -> float:
    user, nice, system, _idle, _iowait, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def settle_machine() -> None:
    """Leaves no writing to be done, and free memory that has just been in use.

    A virtual machine gives idle memory back to its host, and whoever fills the page cache next pays for that.
    """
    os.sync()
    touched = b"x" * (2 << 30)
    del touched


def read_clocks(contender: Contender, after_writing_back: bool = False) -> tuple[float, float, float]:
    """The time, the brokers' CPU time and the machine's."""
    now, brokers = time.monotonic(), contender.cpu_seconds()
    # Writing back is the workload's cost too, whoever does it and however late.
    if after_writing_back:
        os.sync()
    return now, brokers, machine_cpu_seconds()


def stored_batches(contender: Contender, port: int, topic: str) -> list[tuple[int, int]]:
    """The size and record count of the batches at the start of partition 0."""
    request = requests.fetch(topic, 0, 0, max_bytes=4 << 20)
    request.API_VERSION = FETCH_VERSION
    with contender.connect(port) as connection:
        return batches.shapes(connection.call(request).responses[0].partitions[0].records)


def run_load(contender: Contender, topic: str, workload: Mapping[str, object]) -> Usage:
    with contender.topic(topic) as port:
        job = {"bootstrap": f"{HOST}:{port}", "topic": topic, "partitions": PARTITIONS, **workload}
        job["client_settings"] = contender.access.librdkafka()
        command = programs.tethered([program("bench_load"), json.dumps(job)])
        settle_machine()
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as load:
            assert load.stdin and load.stdout
            readings: list[tuple[float, float, float]] = []
            for event in (b"start\n", b"stop\n"):
                if load.stdout.readline() != event:
                    raise RuntimeError(f"the load generator failed on {topic}")
                readings.append(read_clocks(contender, after_writing_back=bool(readings)))
                load.stdin.write(b"\n")
            latencies = load.stdout.read()
        if load.returncode != 0:
            raise RuntimeError(f"the records of {topic} did not come back as they were sent")
        sizes, counts = zip(*stored_batches(contender, port, topic), strict=True)
    seconds, brokers_cpu, machine_cpu = (after - before for before, after in zip(*readings, strict=True))
    return Usage(
        seconds,
        brokers_cpu,
        machine_cpu,
        json.loads(latencies),
        statistics.median(sizes),
        statistics.mean(counts),
    )


def produce(contender: Contender, topic: str, records: int) -> Figures:
    record_bytes = 1000
    # The long linger lets every batch fill.
    settings = GUARANTEE | {"batch.size": str(BATCH_BYTES), "linger.ms": "100"}
    workload = {"records": records, "record_bytes": record_bytes, "producers": 1, "window": 20_000}
    usage = run_load(contender, topic, workload | {"producer_settings": settings})
    if not 0.9 * BATCH_BYTES <= usage.batch_bytes <= BATCH_BYTES:
        raise RuntimeError(f"the client sent batches of {usage.batch_bytes} bytes, not of {BATCH_BYTES}")
    return per_gigabyte(records * record_bytes, usage.seconds, usage.brokers_cpu, usage.machine_cpu)


def per_gigabyte(size: int, seconds: float, brokers_cpu: float, machine_cpu: float) -> Figures:
    gigabytes = size / 1e9
    return {
        Figure("brokers' CPU, s/GB"): brokers_cpu / gigabytes,
        Figure("machine's CPU, s/GB"): machine_cpu / gigabytes,
        Figure("MB/s", more_is_better=True): 1000 * gigabytes / seconds,
    }


def produce_from_java(contender: Contender, topic: str, records: int) -> Figures:
    """Kafka's own ProducerPerformance with the client's defaults. The time includes its start."""
    record_bytes = 1000
    with contender.topic(topic) as port:
        bootstrap = f"{HOST}:{port}"
        tool = programs.java("org.apache.kafka.tools.ProducerPerformance", flags=["-Xmx512M"])
        sizes = ["--num-records", records, "--record-size", record_bytes, "--throughput", -1]
        settle_machine()
        before = read_clocks(contender)
        programs.run([*tool, "--bootstrap-server", bootstrap, "--topic", topic, *sizes])
        after = read_clocks(contender, after_writing_back=True)
        reader = ["kcat", "-C", "-q", "-e", "-b", bootstrap, "-t", topic, "-f", "%S\\n"]
        checks = ["-X", "check.crcs=true", "-X", "queued.min.messages=10000000"]
        if programs.run([*reader, *checks]).stdout.split() != [str(record_bytes)] * records:
            raise RuntimeError(f"the records of {topic} did not come back as they were sent")
    return per_gigabyte(
        records * record_bytes, *(end - begin for begin, end in zip(before, after, strict=True))
    )


def small(contender: Contender, topic: str, records_per_connection: int) -> Figures:
    count = records_per_connection * CONNECTIONS
    settings = GUARANTEE | {"batch.num.messages": "1", "linger.ms": "0"}
    workload = {"records": count, "record_bytes": 100, "producers": CONNECTIONS, "window": 1}
    usage = run_load(contender, topic, workload | {"producer_settings": settings})
    if usage.records_per_batch != 1:
        raise RuntimeError(f"the client sent {usage.records_per_batch} records per request, not one")
    return {
        Figure("requests per brokers' CPU second", more_is_better=True): count / usage.brokers_cpu,
        Figure("requests per machine's CPU second", more_is_better=True): count / usage.machine_cpu,
        Figure("requests/s", more_is_better=True): count / usage.seconds,
    }


def orders(contender: Contender, topic: str, seconds: int) -> Figures:
    workload = {
        "records": seconds * ORDERS_PER_SECOND,
        "record_bytes": 1000,
        "records_per_second": ORDERS_PER_SECOND,
        "group_sizes": [8, 1],
        "join_groups": contender.has_groups,
        "producer_settings": GUARANTEE | {"linger.ms": "0"},
    }
    usage = run_load(contender, topic, workload)
    per_mille = statistics.quantiles(usage.latencies_ms, n=1000, method="inclusive")
    return {
        Figure("end-to-end p99, ms"): per_mille[989],
        Figure("end-to-end p99.9, ms"): per_mille[998],
        Figure("end-to-end p50, ms"): per_mille[499],
        Figure("brokers' CPU, cores"): usage.brokers_cpu / usage.seconds,
        Figure("machine's CPU, cores"): usage.machine_cpu / usage.seconds,
    }


def pipeline(contender: Contender, topic: str, records: int) -> Figures:
    """Compressed records at a fixed rate, with two groups at the tail. A GB is before compression."""
    record_bytes = 1000
    figures = {}
    for codec in ("lz4", "zstd"):
        # The queue has room for all, in case the brokers fall behind.
        settings = {"compression.type": codec, "linger.ms": "20", "queue.buffering.max.messages": "10000000"}
        workload = {
            "records": records,
            "record_bytes": record_bytes,
            "records_per_second": PIPELINE_RECORDS_PER_SECOND,
            "group_sizes": [1, 1],
            "producer_settings": GUARANTEE | settings,
        }
        usage = run_load(contender, f"{topic}-{codec}", workload)
        gigabytes = records * record_bytes / 1e9
        figures[Figure(f"{codec}: brokers' CPU, s/GB")] = usage.brokers_cpu / gigabytes
        figures[Figure(f"{codec}: machine's CPU, s/GB")] = usage.machine_cpu / gigabytes
    return figures


def poll_until(what: str, probe: Callable[[], bool], began: float) -> float:
    """The seconds from `began` until the probe holds, of a node that may not be listening yet."""
    # Asking less often as time passes keeps the error near 1% without slowing a slow starter.
    while not wait_for(what, lambda: [probe()], interval=0.001)[0]:
        elapsed = time.monotonic() - began
        if elapsed > 120:
            raise RuntimeError(f"waited two minutes in vain for {what}")
        time.sleep(elapsed / 100)
    return time.monotonic() - began


def time_to_first_record(contender: Contender) -> float:
    """Launches the contender, which for Kafka includes formatting, and writes to a topic made on demand."""
    topic, value = "first", b"first record"
    metadata = requests.metadata([topic], create=True)
    record = requests.produce(topic, 0, batches.batch([value]))
    metadata.API_VERSION, record.API_VERSION = METADATA_VERSION, PRODUCE_VERSION
    # kafka-python compiles a codec at its first use.
    metadata.encode()
    record.encode()

    def acknowledged() -> bool:
        with Connection(contender.port) as connection:
            if connection.call(metadata).topics[0].error_code != Code.NONE:
                return False
            return bool(connection.call(record).responses[0].partition_responses[0].error_code == Code.NONE)

    os.sync()
    began = time.monotonic()
    contender.launch()
    elapsed = poll_until("the first record to be acknowledged", acknowledged, began)
    if [count for _, count in stored_batches(contender, contender.port, topic)] != [1]:
        raise RuntimeError("the first record cannot be read back")
    return elapsed


def start(contender: Contender, _topic: str, _size: int) -> Figures:
    return {Figure("empty directory to first acknowledgement, ms"): 1000 * time_to_first_record(contender)}


def memory(contender: Contender, _topic: str, idle_seconds: int) -> Figures:
    time_to_first_record(contender)
    time.sleep(idle_seconds)
    (pid,) = contender.pids()
    status = Path(f"/proc/{pid}/status").read_text()
    megabytes = {key: int(size) * 1024 / 1e6 for key, size in re.findall(r"(\w+):\s+(\d+) kB", status)}
    return {
        Figure("idle, resident without mapped files, MB"): megabytes["VmRSS"] - megabytes["RssFile"],
        Figure("idle, resident, MB"): megabytes["VmRSS"],
    }
