"""Shrinks a repaired wheel, and fails unless it runs on each GPU.

auditwheel repair dist/*.whl -w repaired
python shrink_wheel.py repaired/*.whl wheelhouse gfx90a gfx942
"""

import sys
from pathlib import Path

import obundle

RUNS = {"native", "jit", "selective"}


def main(wheel: Path, directory: Path, gpus: list[str]) -> int:
    directory.mkdir(parents=True, exist_ok=True)
    small = directory / wheel.name
    report = obundle.shrink(wheel, small)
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
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
