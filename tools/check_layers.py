"""Refuses an include that points from one layer of src/ to a later one."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'^#include "(\w+)/', re.MULTILINE)


def violations(source: Path, layers: list[str]) -> Iterator[str]:
    for rank, layer in enumerate(layers):
        for path in sorted((source / layer).rglob("*")):
            if path.suffix not in (".h", ".cc"):
                continue
            for used in sorted(set(INCLUDE.findall(path.read_text()))):
                if used not in layers[: rank + 1]:
                    yield f"{path}: layer '{layer}' may not include '{used}'"


if __name__ == "__main__":
    found = list(violations(Path(sys.argv[1]), sys.argv[2:]))
    sys.exit("\n".join(found) if found else 0)
