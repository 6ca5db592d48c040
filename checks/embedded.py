#!/usr/bin/env python3
"""Extract every image that obundle finds in a data section, and give it to the vendor's tools."""

import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from bench import Failure, require
from harness import (
    CACHE,
    CUDA,
    LLVM,
    Command,
    Json,
    Obundle,
    Score,
    argument_parser,
    capture,
    prepare,
    scratch,
)

CONTAINER_SECTIONS = re.compile(r"\.hip_fat|\.nv_fatb|__nv_rel|\.llvm\.of|__CLANG_OFFLOAD_BUNDLE__")
ASSEMBLERS = [CUDA / "ptxas", *(CACHE / f"cuda{n}/nvidia/cuda_nvcc/bin/ptxas" for n in (12, 11))]


def is_embedded(image: Json) -> bool:
    section = image["section"]
    return section is not None and not CONTAINER_SECTIONS.match(section) and image["size"] > 0


def readers(image: Json, file: Path) -> list[Command]:
    """Commands of which one must succeed. Each ptxas knows only some of the targets."""
    if image["kind"] == "amdgpu":
        return [[LLVM / "llvm-readelf", "--sections", "--symbols", "--notes", file]]
    if image["kind"] == "cubin":
        return [[CUDA / "cuobjdump", "-elf", file]]
    if image["kind"] == "ptx":
        flags = ["-c", "-O0", f"-arch={image['target']}", "-o", f"{file}.cubin"]
        return [[ptxas, *flags, file] for ptxas in ASSEMBLERS]
    return [[LLVM / "llvm-bcanalyzer", file]]


def check_file(obundle: Obundle, path: str, counts: Counter[str]) -> None:
    with scratch() as directory:
        images = obundle.json("unbundle", path, "-o", directory)["images"]
        for image in filter(is_embedded, images):
            commands = readers(image, directory / image["file"])
            runs = (subprocess.run(command, capture_output=True) for command in commands)
            accepted = next((run for run in runs if run.returncode == 0), None)
            if accepted is None:
                raise Failure(f"no tool accepts {image['file']}")
            print(accepted.stderr.decode(errors="replace"), end="")
            counts[image["kind"] + " with a warning" * bool(accepted.stderr)] += 1


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("roots", nargs="+", type=Path, help="directories to search, such as /usr")
    arguments = parser.parse_args()
    obundle, score = Obundle(arguments.obundle), Score()
    prepare(ASSEMBLERS)

    # A whole system has files that are damaged on purpose, such as other projects' tests.
    text, _ = capture([obundle.path, "list", "--json", *arguments.roots], statuses=(0, 2))
    listing = json.loads(text)
    for error in listing["errors"]:
        print(f"unread {error['path']}: {error['message']}")
    found = Counter(image["path"] for image in listing["images"] if is_embedded(image))
    counts: Counter[str] = Counter()
    for path, count in found.items():
        with score.check(f"{path}: {count} embedded images"):
            check_file(obundle, path, counts)
    with score.check(f"accepted by the vendors' tools: {dict(counts)}"):
        require(counts.total() > 0, "nothing was found to check")
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
