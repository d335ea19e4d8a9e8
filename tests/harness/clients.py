"""Client programs of our own, in tests/clients: built on first use, into the cache."""

import functools
import hashlib
import re
import tempfile
from contextlib import suppress
from pathlib import Path

from harness import programs
from harness.programs import Command

SOURCES = programs.ROOT / "tests" / "clients"
# The reference's manifests name jars that are not there, which `path` would hold against us.
JAVAC = ("javac", "-proc:none", "-Xlint:all,-path", "-Werror")


@functools.cache
def java_classes() -> Path:
    """All of tests/clients/java, compiled against the reference's jars once for each content."""
    sources = sorted((SOURCES / "java").glob("*.java"))
    compiler = [*JAVAC, "-cp", programs.reference_jars() / "*"]
    content = repr((compiler, [(source.name, source.read_bytes()) for source in sources]))
    classes = programs.cache() / "java-clients" / hashlib.sha256(content.encode()).hexdigest()[:16]
    if not classes.exists():
        classes.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=classes.parent) as partial:
            programs.run([*compiler, "-d", partial, *sources])
            with suppress(OSError):  # Another run got there first.
                Path(partial).rename(classes)
    return classes


def java_client(main_class: str) -> Command:
    return programs.java(main_class, classes=[java_classes()])


@functools.cache
def go_client(name: str) -> Command:
    """The command in tests/clients/go/`name`. Mark a test that runs one `go`."""
    module = SOURCES / "go"
    (version,) = re.findall(r"^go (\S+)$", (module / "go.mod").read_text(), re.MULTILINE)
    go = programs.cache() / f"go-{version}" / "bin" / "go"
    if not go.exists():
        raise FileNotFoundError(f"{go} does not exist: run `make go-tools`")
    # Each is a tool in go.mod, which Go builds into its own cache, by content.
    return [programs.run([go, "tool", "-n", name], cwd=module, timeout=600).stdout.strip()]


if __name__ == "__main__":
    java_classes()
