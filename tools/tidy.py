"""Runs clang-tidy on the given files in parallel, and skips those that have passed before.

A pass is remembered by content: the source, the project's headers that it includes, its flags, the checks
and the linter's version. The checkout's path is no part of that, so all clones share one cache.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CLANG_TIDY = "clang-tidy-19"
INCLUDE = re.compile(rb'^\s*#\s*include "([^"]+)"', re.MULTILINE)


@functools.cache
def contents(path: Path) -> bytes:
    return path.read_bytes()


@functools.cache
def direct_includes(path: Path, folders: tuple[Path, ...]) -> list[Path]:
    found = []
    for name in INCLUDE.findall(contents(path)):
        candidates = (folder / name.decode() for folder in (path.parent, *folders))
        found += [candidate.resolve() for candidate in candidates if candidate.exists()][:1]
    return found


@dataclass
class Unit:
    source: Path
    compile_command: list[str]
    build: Path

    def flags(self) -> Iterator[str]:
        """Those of g++'s flags that say what the code means and which warnings count."""
        words = iter(self.compile_command)
        for word in words:
            if word == "-isystem":
                yield word + next(words)
            elif word.startswith(f"-I{self.build}/"):
                yield "-isystem" + word[2:]  # Generated code is not judged.
            elif word.startswith(("-I", "-D", "-std=", "-W")):
                yield word
        yield "-Wno-unknown-warning-option"
        # clang holds libstdc++ 12's own stable_sort against its callers; g++ checks ours.
        yield "-Wno-deprecated-declarations"

    @functools.cached_property
    def files(self) -> set[Path]:
        """The source and every header of the project that it includes, directly or not."""
        folders = tuple(Path(word[2:]) for word in self.compile_command if word.startswith("-I"))
        found, unread = {self.source}, [self.source]
        while unread:
            new = set(direct_includes(unread.pop(), folders)) - found
            found |= new
            unread += new
        return found

    def fingerprint(self, linter: bytes) -> str:
        def portable(text: object) -> str:
            return str(text).replace(str(self.build), "<build>").replace(str(ROOT), "<root>")

        digest = hashlib.sha256(linter + portable(list(self.flags())).encode())
        for path in sorted(self.files, key=portable):
            digest.update(portable(path).encode() + hashlib.sha256(contents(path)).digest())
        return digest.hexdigest()

    def check(self, receipt: Path) -> bool:
        command = [CLANG_TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(self.source)]
        done = subprocess.run([*command, "--", *self.flags()], capture_output=True, text=True)
        if done.returncode != 0:
            print(f"{self.source.relative_to(ROOT)}:\n{done.stdout or done.stderr}", flush=True)
            return False
        receipt.touch()
        return True


def choose_units(build: Path, wanted: set[Path]) -> list[Unit]:
    """The wanted sources, and for each wanted header at least one source that includes it."""
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): shlex.split(entry["command"]) for entry in entries}
    units = [Unit(path, commands[path], build) for path in sorted(commands) if build not in path.parents]
    chosen = [unit for unit in units if unit.source in wanted]
    for path in sorted(wanted):
        if not any(path in unit.files for unit in chosen):
            user = next((unit for unit in units if path in unit.files), None)
            if user is None:
                sys.exit(f"{path} is no part of the build, so it cannot be checked: use it or remove it")
            chosen.append(user)
    return chosen


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a configured build folder")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    parser.add_argument("files", type=Path, nargs="+")
    options = parser.parse_args()

    options.cache.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([CLANG_TIDY, "--version"]).splitlines()[0]
    linter = version + contents(ROOT / ".clang-tidy")
    units = choose_units(options.build.resolve(), {path.resolve() for path in options.files})
    receipts = [(unit, options.cache / unit.fingerprint(linter)) for unit in units]
    due = [(unit, receipt) for unit, receipt in receipts if not receipt.exists()]
    print(f"{CLANG_TIDY}: {len(due)} files to check, {len(units) - len(due)} passed before", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda job: job[0].check(job[1]), due))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
