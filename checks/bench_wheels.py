#!/usr/bin/env python3
"""Time `shrink` beside zstd, and `list` on wheels beside unzip. It wants two idle cores.

Each pair runs alternately on a warm page cache. `checks/shrink.py --full` checks the results.
"""

import sys
from pathlib import Path
from statistics import median

from bench import require
from bench_inspect import sample
from harness import MB, Command, Score, argument_parser, prepare
from shrink import ONNXRUNTIME, wheel

ROW = "{:<28}{:<26}{:>9}{:>9}{:>10}{:>8}{:>9}{:>8}"
HEADINGS = "work", "peer", "peer ms", "own ms", "speed-up", "target", "peer MB", "own MB"
MAX_SHRINK_MB = 1000


def race(
    name: str, path: Path, own: Command, peer: Command, pairs: int, target: float | None
) -> int:
    """Returns obundle's peak memory in megabytes."""
    sample(["md5sum", path])  # warms the page cache
    runs = [(sample(peer), sample(own)) for _ in range(pairs)]
    speedup = median(theirs.seconds / ours.seconds for theirs, ours in runs)
    sides = list(zip(*runs, strict=True))
    times = [f"{median(usage.seconds for usage in side) * 1000:.0f}" for side in sides]
    peaks = [max(usage.peak for usage in side) // MB for side in sides]
    peer_name = " ".join(word for word in peer if isinstance(word, str) and word[0] != "/")
    ratios = f"{speedup:.2f}x", f"{target:.2g}x" if target else "-"
    print(ROW.format(name, peer_name[:24], *times, *ratios, *peaks), flush=True)
    require(speedup >= (target or 0), "too slow")
    return int(peaks[1])


def main() -> int:
    arguments = argument_parser(__doc__).parse_args()
    obundle, score = arguments.obundle, Score()
    wheels = {package: wheel(package) for package in ("amd-aiter", "cupy-rocm")}
    prepare([ONNXRUNTIME, *wheels.values()])
    print(ROW.format(*HEADINGS))
    for package, path in wheels.items():
        with score.check(f"list {package}", quiet=True):
            race(f"list {package}", path, [obundle, "list", path], ["unzip", "-tq", path], 7, 3.3)
    levels = [(9, 5, 1 / 1.3), (19, 1, None)] if arguments.full else [(9, 5, 1 / 1.3)]
    for level, pairs, target in levels:
        name = f"shrink --level {level}"
        with score.check(name, quiet=True):
            options = ["--rocm", "6.2", "--level", str(level), "-o", "out"]
            own: Command = [obundle, "shrink", ONNXRUNTIME, *options]
            peer: Command = ["zstd", f"-{level}", "--long=27", "-T2", "-q", ONNXRUNTIME, "-o", "z"]
            peak = race(name, ONNXRUNTIME, own, peer, pairs, target)
            require(peak < MAX_SHRINK_MB, "too much memory")
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
