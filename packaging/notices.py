"""Prints the licences of the code that is linked into obundle: notices.py TARGET CRATE..."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

PREFIXES = ("LICENSE", "LICENCE", "COPYING", "NOTICE")
# Of the C library in zstd-sys, which is offered under this licence or the GPL.
BUNDLED = "zstd/LICENSE"
RUNTIMES = {
    "linux-gnu": "the GNU C Library (LGPL-2.1-or-later)",
    "windows-gnu": "the MinGW-w64 runtime (ZPL-2.1 and others)",
}


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], text=True)


def main(target: str, *crates: str) -> None:
    tree = cargo(
        "tree",
        *(f"--package={crate}" for crate in crates),
        "--edges=normal,no-proc-macro",
        "--prefix=none",
        "--target",
        target,
    )
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(cargo("metadata", "--format-version=1", "--filter-platform", target))

    runtime = RUNTIMES[target.split("-", 2)[2]]
    print(f"obundle contains Rust's standard library (MIT OR Apache-2.0),\n{runtime}, and:\n")
    owners = defaultdict(list)
    for package in metadata["packages"]:
        name, version = package["name"], package["version"]
        if package["source"] is None or (name, f"v{version}") not in linked:
            continue
        print(f"  {name} {version} ({package['license']})")
        directory = Path(package["manifest_path"]).parent
        files = [path for path in directory.iterdir() if path.name.upper().startswith(PREFIXES)]
        for path in filter(Path.is_file, [*sorted(files), directory / BUNDLED]):
            owners[path.read_text(encoding="utf-8").strip()].append(name)
    for text, names in owners.items():
        print(f"\n==== {', '.join(names)}\n\n{text}")


if __name__ == "__main__":
    main(*sys.argv[1:])
