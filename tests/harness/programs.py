"""The programs that tests run: skidway, and the main classes of the reference Kafka."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
REFERENCE_VERSION = "4.4.0"

# What kafka-server-start.sh gives a broker.
SERVER_JVM = (
    "-Xmx1G",
    "-Xms1G",
    "-server",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
    "-Djava.awt.headless=true",
)
# For tools, and for nodes whose speed is not being measured.
QUICK_JVM = ("-Xmx1G", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData")

Command = Sequence[object]


def skidway_binary() -> Path:
    binary = Path(os.environ.get("SKIDWAY_BINARY", ROOT / "build" / "skidway")).resolve()
    if not binary.exists():
        raise FileNotFoundError(f"{binary} does not exist: run `make build`, or set SKIDWAY_BINARY")
    return binary


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skidway"


def reference_jars() -> Path:
    jars = cache() / f"kafka-{REFERENCE_VERSION}"
    if not jars.is_dir():
        raise FileNotFoundError(f"the reference Kafka is not in {jars}: run `make test-tools`")
    return jars


def java(
    main_class: str, flags: Sequence[str] = QUICK_JVM, log_level: str = "ERROR", classes: Sequence[Path] = ()
) -> Command:
    logging = Path(__file__).with_name("log4j2.properties")
    return [
        "java",
        *flags,
        f"-Dlog4j2.configurationFile={logging}",
        f"-Dlog.level={log_level}",
        "-cp",
        os.pathsep.join(map(str, [*classes, reference_jars() / "*"])),
        main_class,
    ]


def tethered(command: Command) -> list[str]:
    """The command, made to die with the thread that starts it, however that thread ends."""
    return ["setpriv", "--pdeathsig", "KILL", *map(str, command)]


def run(
    command: Command, stdin: str = "", check: bool = True, timeout: float = 120, cwd: Path | None = None
) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        tethered(command), input=stdin, capture_output=True, text=True, timeout=timeout, cwd=cwd
    )
    if check and done.returncode != 0:
        line = " ".join(map(str, command))
        raise AssertionError(f"{line} ended with {done.returncode}:\n{done.stdout[-4000:]}{done.stderr}")
    return done


def kafka_tool(name: str, *arguments: object, stdin: str = "") -> str:
    """Runs a class of org.apache.kafka.tools, as Kafka's bin/*.sh do, and returns its output."""
    return run([*java(f"org.apache.kafka.tools.{name}"), *arguments], stdin).stdout
