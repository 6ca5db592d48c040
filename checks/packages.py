#!/usr/bin/env python3
"""Run `check --by package` on a site-packages of real wheels, as a support engineer would.

The wheels are linked into one directory. Needs `install.sh --full`.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from bench import require
from harness import CACHE, Json, Obundle, Score, argument_parser, capture, expect_equal, prepare

# Of two packages that install the same files, only one can be in a site-packages.
NVIDIA = ["cublas", "cufft", "curand", "curand-cu12", "cusparse", "nccl-cu12", "nvjpeg"]
AMD = ["amd-aiter", "cupy-rocm-4-3", "jax-rocm7-pjrt", "jax-rocm7-plugin", "onnxruntime-rocm"]
WHEELS = [CACHE / "unpacked" / name for name in (*NVIDIA, *AMD, "hip-quant-windows")]

PASSING = {"native", "jit", "selective"}
MAX_LINES = 25


def install(wheel: Path, site: Path) -> None:
    ignore = shutil.ignore_patterns(".installed")
    shutil.copytree(wheel, site, copy_function=os.link, ignore=ignore, dirs_exist_ok=True)


def packages(obundle: Obundle, site: Path, gpu: str) -> dict[str, Json]:
    """The packages by name, the worst first. The text must fit a screen and start with that one."""
    arguments: list[str | Path] = ["check", "--by", "package", "--gpu", gpu, site]
    found = obundle.json(*arguments, statuses=(0, 1))["packages"]
    text, _ = capture([obundle.path, *arguments], statuses=(0, 1))
    print(text)
    lines = text.splitlines()
    require(len(lines) <= MAX_LINES, f"the report has {len(lines)} lines")
    require(f"{found[0]['name']} {found[0]['version']}" in lines[1], "another package is first")
    expect_equal(len(found), len(WHEELS))
    return {package["name"].replace("_", "-"): package for package in found}


def check_nvidia(obundle: Obundle, site: Path, gpu: str) -> None:
    verdicts = {name: found["verdict"] for name, found in packages(obundle, site, gpu).items()}
    own = {name: verdict for name, verdict in verdicts.items() if name.startswith("nvidia-")}
    expect_equal(len(own), len(NVIDIA))
    expect_equal({name: verdict for name, verdict in own.items() if verdict not in PASSING}, {})
    expect_equal(verdicts["amd-aiter"], "other-vendor")


def main() -> int:
    obundle = Obundle(argument_parser(__doc__).parse_args().obundle)
    prepare(WHEELS)
    score = Score()
    # Hard links need the cache's own file system.
    with tempfile.TemporaryDirectory(dir=CACHE) as directory:
        site = Path(directory)
        for wheel in WHEELS:
            install(wheel, site)
        for gpu in "H100", "RTX 5090":
            with score.check(f"{gpu}: no NVIDIA package is blamed"):
                check_nvidia(obundle, site, gpu)
        with score.check("gfx950: amd-aiter passes"):
            expect_equal(packages(obundle, site, "gfx950")["amd-aiter"]["verdict"], "native")
        with score.check("MI300X: cupy-rocm-4-3 is blamed, and comes first"):
            name, worst = next(iter(packages(obundle, site, "MI300X").items()))
            expect_equal((name, worst["verdict"], len(worst["files"])), ("cupy-rocm-4-3", "no", 3))
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
