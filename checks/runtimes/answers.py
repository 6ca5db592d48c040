#!/usr/bin/env python3
"""Records what each runtime loads from the containers of a table, for `cargo test` to replay.

    answers.py fixtures/runtimes/hip.txt fixtures/runtimes/cuda.txt
    answers.py --check fixtures/runtimes/*.txt

A row is a GPU, a line for containers.py, `|`, and an answer for each runtime, the oldest first:
the number of the entry that was loaded, `-` for none, or `x` where the runtime does not know the
GPU. To ask something new, add a row without answers.
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from containers import build
from loads import Container, load_each
from machine import NoVerdict
from runtime import Runtime, runtimes_for


def answer(container: Container) -> str:
    if not container.loaded:
        return "-"
    if container.entry is None:
        raise NoVerdict("code without a marker was loaded")
    return str(container.entry)


def ask_one(runtime: Runtime, gpu: str, files: Sequence[Path]) -> list[str]:
    try:
        containers = load_each(runtime, gpu, files)
    except NoVerdict as error:
        if "found no GPU" in str(error):
            return ["x"] * len(files)
        raise
    return [answer(container) for container in containers]


def ask(gpu: str, files: Sequence[Path]) -> dict[str, list[str]]:
    """For each runtime's version, its answer on each file."""
    runtimes = runtimes_for(gpu)
    with ThreadPoolExecutor(2) as pool:
        answers = pool.map(lambda runtime: ask_one(runtime, gpu, files), runtimes.values())
        return dict(zip(runtimes, answers, strict=True))


def answered(table: str) -> str:
    rows = table.splitlines()
    by_gpu: dict[str, dict[int, str]] = {}
    for number, row in enumerate(rows):
        if row and not row.startswith("#"):
            gpu, line = row.partition("|")[0].strip().split(maxsplit=1)
            by_gpu.setdefault(gpu, {})[number] = line
    with tempfile.TemporaryDirectory() as work:
        for gpu, lines in by_gpu.items():
            files = [Path(work, str(number)) for number in lines]
            for file, line in zip(files, lines.values(), strict=True):
                file.write_bytes(build(line))
            for (number, line), *answers in zip(
                lines.items(), *ask(gpu, files).values(), strict=True
            ):
                rows[number] = f"{gpu} {line} | {' '.join(answers)}"
    return "\n".join(rows) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--check", action="store_true", help="compare, and write nothing")
    parser.add_argument("tables", type=Path, nargs="+")
    args = parser.parse_args()
    differences = 0
    for path in args.tables:
        recorded = path.read_text()
        today = answered(recorded)
        if not args.check:
            path.write_text(today)
            continue
        for old, new in zip(recorded.splitlines(), today.splitlines(), strict=True):
            if old != new:
                differences += 1
                print(f"recorded: {old}\nanswered: {new}")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
