#!/usr/bin/env python3
"""Prune real libraries, then ask the vendors' tools what is left.

They must find the same bytes for the kept GPU, and nothing for any other. No kernel is launched.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import amd_tools
import corpus
import nvidia_tools
from bench import require
from corpus import Library
from harness import (
    MB,
    Score,
    Usage,
    argument_parser,
    capture,
    digest,
    expect_equal,
    expect_same_items,
    prepare,
    run,
    scratch,
)

MI100 = "gfx908:sramecc+:xnack-"
# One for each of the other entries in Debian's libraries.
OTHER_GPUS = [
    "gfx803",
    "gfx900:xnack-",
    "gfx906:sramecc+:xnack-",
    "gfx90a:sramecc+:xnack-",
    "gfx90a:sramecc+:xnack+",
    "gfx1030",
]
ROCRAND_MAX_LENGTH = 15_500_000
ROCSPARSE_MAX_DISK, ROCSPARSE_MAX_SECONDS, ROCSPARSE_MAX_PEAK = 210 * MB, 2.0, 128 * MB

Judge = Callable[[Path, Path, str], None]  # takes the original, its pruned copy and the GPU


def disk_usage(path: Path) -> int:
    return path.stat().st_blocks * 512


def is_smaller(original: Path, pruned: Path, _: str) -> None:
    require(pruned.stat().st_size < original.stat().st_size, "it is no shorter")
    require(disk_usage(pruned) < disk_usage(original), "no disk space was saved")


def is_short_enough(_: Path, pruned: Path, __: str) -> None:
    require(pruned.stat().st_size < ROCRAND_MAX_LENGTH, f"it has {pruned.stat().st_size} bytes")


def loads(_: Path, pruned: Path, __: str) -> None:
    run(sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", pruned)


def readobj_agrees(original: Path, pruned: Path, gpu: str) -> None:
    def device_code(library: Path) -> list[tuple[str, bytes]]:
        entries = amd_tools.readobj_entries(library)
        return [(entry, span.md5()) for entry, span in entries if not entry.startswith("host-")]

    expect_same_items(device_code(pruned), (e for e in device_code(original) if gpu in e[0]))


def comgr_agrees(original: Path, pruned: Path, _: str) -> None:
    lookup = amd_tools.comgr_lookup
    for before, after in zip(amd_tools.bundles(original), amd_tools.bundles(pruned), strict=True):
        require(lookup(after, MI100) == lookup(before, MI100) != b"", "the kept code differs")
        for gpu in OTHER_GPUS:
            require(bool(lookup(before, gpu)), f"the original has nothing for {gpu}")
            require(not lookup(after, gpu), f"code for {gpu} is left")


def bundler_agrees(original: Path, pruned: Path, gpu: str) -> None:
    def device_code(library: Path) -> list[tuple[int, str, str]]:
        return [(n, target, digest(path)) for n, target, path in amd_tools.code_objects(library)]

    expect_same_items(device_code(pruned), (e for e in device_code(original) if e[1] == gpu))


def cuobjdump_agrees(original: Path, pruned: Path, gpu: str) -> None:
    kept = (image for image in nvidia_tools.images(original) if image[:2] == ("cubin", gpu))
    expect_same_items(nvidia_tools.images(pruned), kept)


CASES: list[tuple[Library, str, list[Judge]]] = [
    (corpus.ROCRAND, "gfx908", [is_smaller, is_short_enough, loads, readobj_agrees, comgr_agrees]),
    (corpus.JAX_SOLVER, "gfx942", [is_smaller, bundler_agrees]),
    (corpus.NVJPEG, "sm_86", [is_smaller, loads, cuobjdump_agrees]),
    (corpus.ROCSPARSE, "gfx908", [is_smaller, loads, readobj_agrees, comgr_agrees]),
    (corpus.XLA, "gfx942", [is_smaller, bundler_agrees]),
]


def prune(obundle: Path, source: Path, gpu: str, output: Path, status: int = 0) -> Usage:
    return capture([obundle, "prune", source, "--keep", gpu, "-o", output], statuses=(status,))[1]


def check_rocsparse_cost(obundle: Path) -> None:
    with scratch() as directory:
        pruned = directory / "pruned.so"
        usage = prune(obundle, corpus.ROCSPARSE.path, "gfx908", pruned)
        disk = disk_usage(pruned)
    print(f"     {disk // MB} MB on disk, in {usage.seconds:.2f} s and {usage.peak // MB} MB")
    require(disk <= ROCSPARSE_MAX_DISK, f"over {ROCSPARSE_MAX_DISK // MB} MB on disk")
    require(usage.seconds < ROCSPARSE_MAX_SECONDS, f"over {ROCSPARSE_MAX_SECONDS} s")
    require(usage.peak < ROCSPARSE_MAX_PEAK, f"over {ROCSPARSE_MAX_PEAK // MB} MB of memory")


def main() -> int:
    arguments = argument_parser(__doc__).parse_args()
    obundle, score = arguments.obundle, Score()
    cases = [case for case in CASES if arguments.full or not case[0].large]
    prepare(library.path for library, _, _ in cases)

    for library, gpu, judges in cases:
        with scratch() as directory:
            pruned, before = directory / library.path.name, digest(library.path)
            with score.check(f"{library} to {gpu}: input unchanged"):
                prune(obundle, library.path, gpu, pruned)
                expect_equal(digest(library.path), before)
            for judge in judges:
                with score.check(f"{library} to {gpu}: {judge.__name__.replace('_', ' ')}"):
                    judge(library.path, pruned, gpu)

    for library, gpu in (corpus.ROCRAND, "gfx1100"), (corpus.NVJPEG, "sm_70"):
        with scratch() as directory, score.check(f"{library} has nothing for {gpu}: no output"):
            prune(obundle, library.path, gpu, directory / "pruned.so", status=1)
            expect_equal(list(directory.iterdir()), [])

    if arguments.full:
        with score.check(f"{corpus.ROCSPARSE} to gfx908: size, time and memory"):
            check_rocsparse_cost(obundle)
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
