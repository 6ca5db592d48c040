#!/usr/bin/env python3
"""Runs a tree's own rocBLAS or hipBLASLt on Debian's ROCm 6.4, over the stand-in driver.

    rocblas.py STACKS/rocm gfx1100 [--hipblaslt] [AMD_COMGR_CACHE=0]

stacks.sh makes the tree. comgr's cache is on unless it is turned off here, as it is for users.
Exits with 0 if every call found its kernel.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from runtime import Runtime


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tree", type=Path)
    parser.add_argument("gpu")
    parser.add_argument("settings", nargs="*", metavar="NAME=VALUE")
    parser.add_argument("--hipblaslt", action="store_true")
    args = parser.parse_intermixed_args()
    probe, library = ("probe_rocblas", "librocblas.so.4")
    if args.hipblaslt:
        probe, library = ("probe_hipblaslt", "libhipblaslt.so.1")

    runtime = Runtime.find("rocm-6.4")
    libraries = (args.tree / "usr/lib/x86_64-linux-gnu").absolute()
    with tempfile.TemporaryDirectory() as work:
        env = runtime.environment([args.gpu], Path(work))
        del env["AMD_COMGR_CACHE"]
        env["LD_LIBRARY_PATH"] += f":{libraries}"
        env |= dict(setting.split("=", 1) for setting in args.settings)
        status, output = runtime.run(probe, [libraries / library], env, 300)
    print(output, end="")
    return int(status != 0)


if __name__ == "__main__":
    sys.exit(main())
