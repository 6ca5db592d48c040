#!/usr/bin/env python3
"""Time obundle's reading commands beside the vendors' tools, and check that the answers agree.

Each pair runs alternately on a warm page cache, writing to a new file. The speed-up is the median
of the pair-by-pair wall-time ratios. The targets are for the large libraries of --full on two idle
cores. Without it, small libraries stand in, and only the answers and the memory are judged.
"""

import shlex
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import amd_tools
import corpus
import libraries
import nvidia_tools
import scaling
from bench import require
from corpus import Library
from harness import (
    CUBLOATY,
    CUDA,
    LLVM,
    MB,
    Command,
    Obundle,
    Score,
    Usage,
    argument_parser,
    expect_equal,
    expect_same_items,
    measure,
    prepare,
    scratch,
)

MIN_PAIRS, MAX_PAIRS = 3, 51
ROW = "{:<56}{:<26}{:>9}{:>9}{:>10}{:>8}{:>9}{:>8}{:>7}"
HEADINGS = "work", "peer", "peer ms", "own ms", "speed-up", "target", "peer MB", "own MB", "limit"


@dataclass(frozen=True)
class Race:
    library: Library
    arguments: str  # obundle's, before the file
    peer_name: str
    peer: Command
    speedup: float
    max_mb: int
    agrees: Callable[[Obundle, Library], None]
    inputs: int = 1

    def __str__(self) -> str:
        return f"{self.arguments} {self.library.path.name.partition('.')[0]}"


def same_entries(obundle: Obundle, library: Library) -> None:
    images = obundle.json("list", library.path)["images"]
    theirs = (entry for entry, _ in amd_tools.readobj_entries(library.path))
    expect_same_items((image["id"] for image in images), theirs)


def same_cubins(obundle: Obundle, library: Library) -> None:
    images = obundle.json("list", library.path)["images"]
    ours = [i["target"] for i in images if i["kind"] == "cubin" and not nvidia_tools.is_hidden(i)]
    names = nvidia_tools.cuobjdump(library.path, "-lelf").splitlines()
    expect_equal(ours, [name.split(".")[-2] for name in names])


def known_counts(obundle: Obundle, library: Library) -> None:
    libraries.check_counts(obundle, library, library.path)


def shell(*words: str | Path) -> Command:
    """A pipeline in which paths are quoted and strings are shell syntax."""
    line = " ".join(shlex.quote(str(w)) if isinstance(w, Path) else w for w in words)
    return ["bash", "-o", "pipefail", "-c", line]


def against_vendors(plain: Library, compressed: Library, cuda: Library) -> list[Race]:
    readobj: Command = [LLVM / "llvm-readobj", "--offloading"]
    # llvm-objdump writes beside its input, hence the link.
    extract_and_read = shell(
        *("ln -s", plain.path, "lib &&", LLVM / "llvm-objdump", "--offloading lib &&"),
        *(LLVM / "llvm-readelf", "--notes lib.*gfx*"),
    )
    cuobjdump, figures = CUDA / "cuobjdump", libraries.check_figures
    return [
        Race(plain, "list", "llvm-readobj", [*readobj, plain.path], 10, 64, same_entries),
        Race(plain, "kernels --json", "llvm-objdump, readelf", extract_and_read, 15, 512, figures),
        Race(compressed, "kernels --json", "llvm-readobj (lists only)",
             [*readobj, compressed.path], 1, 512, known_counts),
        Race(cuda, "list", "cuobjdump -lelf",
             [cuobjdump, "-lelf", cuda.path], 25, 128, same_cubins),
        Race(cuda, "kernels --json", "cuobjdump -res-usage",
             [cuobjdump, "-res-usage", cuda.path], 2.5, 512, figures),
        Race(cuda, "size --by kernel", "cubloaty",
             [CUBLOATY, cuda.path], 6, 512, libraries.check_sizes_by_target),
    ]  # fmt: skip


def against_kernels(obundle: Obundle, library: Library) -> Iterator[Race]:
    """The other questions may take three times as long as `kernels`, per input."""
    gpu = {"amd": "gfx1030", "nvidia": "sm_80"}[library.vendor]
    peer: Command = [obundle.path, "kernels", "--json", library.path]
    for arguments, agrees, inputs in [
        (f"check --gpu {gpu} --allow-partial", libraries.check_verdict, 1),
        ("size --by kernel", libraries.check_sizes_add_up, 1),
        ("diff", libraries.check_equals_itself, 2),
    ]:
        yield Race(library, arguments, "obundle kernels", peer, 1 / 3 / inputs, 512, agrees, inputs)


def against_hashing(library: Library, directory: Path) -> Race:
    """`verify` may take half as long again as decompressing and hashing the same streams."""
    frames = directory / "frames.zst"
    with frames.open("wb") as file:
        for bundle in amd_tools.bundles(library.path):
            file.write(bundle[24 if bundle[4] == 2 else 32 :])
    peer = shell("zstd -dc --long=31", frames, "| md5sum")
    return Race(library, "verify", "zstd | md5sum", peer, 1 / 1.5, 512, libraries.check_undamaged)


def sample(command: Command) -> Usage:
    with scratch() as directory, (directory / "stdout").open("wb") as stdout:
        return measure(command, stdout, directory)


def run_race(obundle: Obundle, race: Race, full: bool) -> None:
    race.agrees(obundle, race.library)  # also warms the page cache
    own: Command = [obundle.path, *race.arguments.split(), *[race.library.path] * race.inputs]
    pairs: list[tuple[Usage, Usage]] = []
    deadline = time.monotonic() + (12 if full else 0)
    while len(pairs) < MIN_PAIRS or (len(pairs) < MAX_PAIRS and time.monotonic() < deadline):
        pairs.append((sample(race.peer), sample(own)))

    speedup = median(theirs.seconds / ours.seconds for theirs, ours in pairs)
    sides = list(zip(*pairs, strict=True))
    times = [f"{median(usage.seconds for usage in side) * 1000:.0f}" for side in sides]
    peaks = [max(usage.peak for usage in side) // MB for side in sides]
    ratios = f"{speedup:.2f}x", f"{round(race.speedup, 2):g}x" if full else "-"
    print(ROW.format(str(race), race.peer_name, *times, *ratios, *peaks, race.max_mb), flush=True)
    require(peaks[1] <= race.max_mb, "too much memory")
    require(not full or speedup >= race.speedup, "too slow")


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--only", metavar="TEXT", default="", help="only rows whose work has this")
    parser.add_argument(
        "--scale", action="store_true", help="also check tenfold inputs (15 GB of temporary files)"
    )
    arguments = parser.parse_args()
    obundle, score = Obundle(arguments.obundle), Score()
    plain, compressed, cuda = subjects = (
        (corpus.ROCSPARSE, corpus.XLA, corpus.CUSPARSE)
        if arguments.full
        else (corpus.ROCRAND, corpus.JAX_SOLVER, corpus.NVJPEG)
    )
    prepare(library.path for library in subjects)

    print(ROW.format(*HEADINGS))
    with scratch() as directory:
        races = against_vendors(plain, compressed, cuda)
        races += [race for library in subjects for race in against_kernels(obundle, library)]
        kernels: Command = [obundle.path, "kernels", "--json", compressed.path]
        races.append(Race(compressed, "list", "obundle kernels", kernels, 10, 40, known_counts))
        races.append(against_hashing(compressed, directory))
        for race in races:
            if arguments.only in str(race):
                with score.check(str(race), quiet=True):
                    run_race(obundle, race, arguments.full)
    if arguments.scale:
        scaling.check_all(obundle, score)
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
