#!/usr/bin/env python3
"""Time iterating over the XLA plugin's kernels from Python, beside `obundle kernels --json`.

It takes the program of an environment in which the wheel is installed, and wants two idle cores.
"""

import sys

import corpus
from bench import require
from bench_wheels import HEADINGS, ROW, race
from harness import Command, Score, argument_parser, prepare

MAX_MB = 400
SCRIPT = """
import sys, obundle
count = sum(1 for kernel in obundle.kernels(sys.argv[1]) if kernel.name and kernel.registers != -1)
assert count == 409_773, count
"""


def main() -> int:
    obundle, score = argument_parser(__doc__).parse_args().obundle, Score()
    path = corpus.XLA.path
    prepare([path])
    print(ROW.format(*HEADINGS))
    with score.check("kernels from Python", quiet=True):
        own: Command = [obundle.with_name("python"), "-c", SCRIPT, path]
        peak = race("kernels from Python", path, own, [obundle, "kernels", "--json", path], 7, 0.5)
        require(peak < MAX_MB, "too much memory")
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
