"""Shrinks a repaired wheel, and fails unless it runs on each GPU.

auditwheel repair dist/*.whl -w repaired
python shrink_wheel.py repaired/*.whl wheelhouse gfx90a gfx942 --rocm 6.2
"""

import argparse
import sys
from pathlib import Path

import obundle

RUNS = {"native", "jit", "selective"}


def main(
    wheel: Path, directory: Path, gpus: list[str], rocm: str | None, driver: str | None
) -> int:
    directory.mkdir(parents=True, exist_ok=True)
    small = directory / wheel.name
    report = obundle.shrink(wheel, small, rocm=rocm, driver=driver)
    print("{:,} -> {:,} bytes; needs {}".format(*report["length"], report["needs"]))
    for untouched in report["untouched"]:
        print(f"left alone: {untouched['size']:,} bytes {untouched['reason']}")

    packages = obundle.check(small, gpus, by="package")["packages"]
    for package in packages:
        print(f"{package['gpu']}: {package['verdict']}: {package['reason']}")
    if all(package["verdict"] in RUNS for package in packages):
        return 0
    small.unlink()
    return 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("gpus", nargs="+")
    parser.add_argument("--rocm", help="the oldest ROCm that has to load the wheel")
    parser.add_argument("--driver", help="the oldest NVIDIA driver that has to load it")
    sys.exit(main(**vars(parser.parse_args())))
