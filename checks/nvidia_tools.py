"""What cuobjdump and cubloaty say about a file."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harness import CUBLOATY, CUDA, Json, digest, run, scratch

# Where the compiler puts fatbins, in ELF and PE. cuobjdump looks nowhere else.
FATBIN_SECTIONS = {".nv_fatbin", "__nv_relfatbin", ".nv_fatb"}


class Resources(NamedTuple):
    target: str
    name: str
    registers: int
    scratch: int | None
    shared: int


class Attributes(NamedTuple):
    target: str
    name: str
    args_size: int
    spill_instructions: int


def is_hidden(item: Json) -> bool:
    return item["section"] not in FATBIN_SECTIONS


def cuobjdump(library: Path, *flags: str, cwd: Path | None = None) -> str:
    return run(CUDA / "cuobjdump", "-all", *flags, library, cwd=cwd)


def cubin_dumps(library: Path, *flags: str) -> Iterator[tuple[str, str]]:
    """Yield each cubin's target and its part of cuobjdump's output."""
    for dump in re.split(r"^Fatbin (?=\w+ code:)", cuobjdump(library, *flags), flags=re.M):
        if dump.startswith("elf"):
            yield re.findall(r"^arch = (\w+)", dump, re.M)[0], dump


def resources(library: Path) -> Iterator[Resources]:
    """`-res-usage`, less the device functions that it lists among the kernels."""
    usage = r"^ Function (\S+):\n +REG:(\d+) STACK:(\w+) SHARED:(\d+)"
    for target, dump in cubin_dumps(library, "-res-usage", "-symbols"):
        entry_points = set(re.findall(r"^FUNC .* ENTRY +(\S+)$", dump, re.M))
        for name, registers, stack, shared in re.findall(usage, dump, re.M):
            if name in entry_points:
                known_stack = None if stack == "UNKNOWN" else int(stack)
                yield Resources(target, name, int(registers), known_stack, int(shared))


def attributes(library: Path) -> Iterator[Attributes]:
    """The figures that only `-elf` prints, at twenty times the length of the library."""
    for target, dump in cubin_dumps(library, "-elf"):
        for section in re.split(r"^(?=\.)", dump, flags=re.M):
            heading = re.match(r"\.nv\.info\.(\S+)\n", section)
            size = re.search(r"EIATTR_CBANK_PARAM_SIZE\n.*\n\tValue:\t(\w+)", section)
            if heading:
                args_size = int(size[1], 16) if size else 0
                yield Attributes(target, heading[1], args_size, section.count("SpillRefill"))


def images(library: Path) -> list[tuple[str, str, str]]:
    """The kind, target and digest of all that cuobjdump extracts."""
    with scratch() as directory:
        for flag in "-xelf", "-xptx":
            cuobjdump(library, flag, "all", cwd=directory)
        return [
            (path.suffixes[-1][1:], path.suffixes[-2][1:], digest(path))
            for path in directory.iterdir()
        ]


def sizes_by_target(library: Path) -> dict[str, Counter[str]]:
    """cubloaty's `images`, `size` and `file_size`, with an SM's PTX and LTO-IR under its name."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for part in json.loads(run(CUBLOATY, "--format", "json", library))["components"]:
        target = "sm_" + part["arch"].partition("_")[2]
        totals[target].update({key: part[key] for key in ("images", "size", "file_size")})
    return dict(totals)
