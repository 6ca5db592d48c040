#!/usr/bin/env python3
"""Compares real package files with their unpacked files, and a SYCL library with its image table.

checks/package_files.py OBUNDLE
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

CACHE = Path(
    os.environ.get("OBUNDLE_CHECKS_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "obundle-checks"
)


def run(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def report(obundle: Path, command: str, path: Path) -> Any:
    return json.loads(run(obundle, command, "--json", path))


def kernels(obundle: Path, path: Path) -> list[str]:
    """Every field of every kernel, but for the name of its file."""
    rows = report(obundle, "kernels", path)["kernels"]
    return sorted(json.dumps({**row, "path": None, "members": None}) for row in rows)


def compare(obundle: Path, package: Path, unpacked: Path) -> tuple[bool, str]:
    packed, plain = kernels(obundle, package), kernels(obundle, unpacked)
    return bool(plain) and packed == plain, f"{len(packed)} kernels, {len(plain)} unpacked"


def deb(obundle: Path, work: Path) -> tuple[bool, str]:
    [package] = (CACHE / "packages/librocrand1").glob("*.deb")
    run("dpkg-deb", "--extract", package, work)
    return compare(obundle, package, work)


def conda(obundle: Path, work: Path) -> tuple[bool, str]:
    [package] = (CACHE / "packages/libnvjpeg-static").rglob("*.conda")
    run("unzip", "-q", package, "-d", work)
    [files] = work.glob("pkg-*.tar.zst")
    (work / "files").mkdir()
    run("tar", "--extract", "--file", files, "--directory", work / "files")
    return compare(obundle, package, work / "files")


def sycl(obundle: Path, work: Path) -> tuple[bool, str]:
    [library] = (CACHE / "unpacked/onemkl-sycl").rglob("*.so.*")
    [wheel] = (CACHE / "wheels/onemkl-sycl").glob("*.whl")
    run("objcopy", "-O", "binary", "--only-section=.tgtimg", library, work / "table")
    table = memoryview((work / "table").read_bytes()).cast("Q")
    expected = sorted(("spirv", size) for size in table[1::2])
    images = report(obundle, "list", wheel)["images"]
    listed = sorted((image["kind"], image["size"]) for image in images)
    return bool(
        listed
    ) and listed == expected, f"{len(listed)} images, {len(expected)} in the table"


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    failed = 0
    for check in (deb, conda, sycl):
        with tempfile.TemporaryDirectory() as work:
            passed, summary = check(Path(sys.argv[1]).resolve(), Path(work))
        print(f"{'ok  ' if passed else 'FAIL'} {check.__name__}: {summary}")
        failed += not passed
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
