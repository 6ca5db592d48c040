#!/usr/bin/env python3
"""Compare package files with their unpacked files, and a SYCL library with its image table."""

import json
import sys
from pathlib import Path

from harness import (
    CACHE,
    Obundle,
    Score,
    argument_parser,
    expect_same_items,
    prepare,
    run,
    scratch,
)

DEB = CACHE / "packages/librocrand1"
CONDA = CACHE / "packages/libnvjpeg-static"
SYCL = CACHE / "wheels/onemkl-sycl"


def expect_same_kernels(obundle: Obundle, package: Path, unpacked: Path) -> None:
    """Compare every field of every kernel, but for the name of its file."""
    packed, plain = (
        [
            json.dumps({**row, "path": None, "members": None})
            for row in obundle.json("kernels", path)["kernels"]
        ]
        for path in (package, unpacked)
    )
    print(f"     {len(plain)} kernels")
    expect_same_items(packed, plain)


def deb(obundle: Obundle, work: Path) -> None:
    [package] = DEB.glob("*.deb")
    run("dpkg-deb", "--extract", package, work)
    expect_same_kernels(obundle, package, work)


def conda(obundle: Obundle, work: Path) -> None:
    [package] = CONDA.rglob("*.conda")
    run("unzip", "-q", package, "-d", work)
    [files] = work.glob("pkg-*.tar.zst")
    (work / "files").mkdir()
    run("tar", "--extract", "--file", files, "--directory", work / "files")
    expect_same_kernels(obundle, package, work / "files")


def sycl(obundle: Obundle, work: Path) -> None:
    [library] = (CACHE / "unpacked/onemkl-sycl").rglob("*.so.*")
    [wheel] = SYCL.glob("*.whl")
    run("objcopy", "-O", "binary", "--only-section=.tgtimg", library, work / "table")
    sizes = memoryview((work / "table").read_bytes()).cast("Q")[1::2]
    print(f"     {len(sizes)} images")
    expect_same_items(
        ((image["kind"], image["size"]) for image in obundle.json("list", wheel)["images"]),
        (("spirv", size) for size in sizes),
    )


def main() -> int:
    obundle, score = Obundle(argument_parser(__doc__).parse_args().obundle), Score()
    prepare([DEB, CONDA, SYCL])
    for check in deb, conda, sycl:
        with score.check(check.__name__), scratch() as work:
            check(obundle, work)
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
