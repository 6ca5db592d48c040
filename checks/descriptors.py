#!/usr/bin/env python3
"""Compare `obundle kernels` on amd-aiter with its kernel descriptors, as llvm-objdump decodes them.

Most of these kernels are hand-written, with symbols that have no size. The rest come from Triton,
which pads their registers. The occupancy is worked out here from LLVM's published rules.
"""

import json
import re
import sys
from dataclasses import dataclass
from math import ceil
from pathlib import Path

from harness import CACHE, LLVM, Obundle, Score, argument_parser, expect_same_items, prepare, run

PACKAGE = CACHE / "unpacked/amd-aiter"
# The size of LDS, and of the blocks in which it is handed out.
LDS = {"gfx942": (64 * 1024, 512), "gfx950": (160 * 1024, 1280)}
MAX_WAVES, SIMDS, BARRIERS, VGPRS, WAVE_SIZE = 8, 4, 16, 512, 64
FILES_PER_RUN = 200


@dataclass(frozen=True)
class Kernel:
    path: str
    name: str
    code_size: int
    occupancy: int


def triton_launch(path: str) -> tuple[int, int] | None:
    """The block size and the shared memory that Triton has recorded beside a code object."""
    beside = Path(path).with_suffix(".json")
    if not (path.endswith(".hsaco") and beside.exists()):
        return None
    metadata = json.loads(beside.read_text())
    return metadata["num_warps"] * metadata["target"]["warp_size"], metadata["shared"]


def occupancy(descriptor: str, note: str, processor: str, launch: tuple[int, int] | None) -> int:
    field = {key: int(value) for key, value in re.findall(r"\.amdhsa_(\w+) (\d+)", descriptor)}
    stated = {key: int(value) for key, value in re.findall(r"\.(\w+): +(\d+)", note)}
    lds_bytes, block = LDS[processor]
    lds = field["group_segment_fixed_size"] + (launch[1] if launch else 0)
    lds += -lds % block

    def by_size(size: int) -> int:
        waves = ceil(size / WAVE_SIZE)
        groups = MAX_WAVES * SIMDS if waves == 1 else min(MAX_WAVES * SIMDS // waves, BARRIERS)
        return ceil(waves * min(groups, lds_bytes // max(lds, 1)) / SIMDS)

    required = re.search(r"\.reqd_workgroup_size:\s+- (\d+)\s+- (\d+)\s+- (\d+)", note)
    sizes = [1, stated["max_flat_workgroup_size"]]
    if required:
        sizes = [int(required[1]) * int(required[2]) * int(required[3])]
    if launch:
        sizes = [launch[0]]
    # The descriptor counts SGPRs in eights, and the step to 7 waves lies at 101.
    is_over = field["next_free_sgpr"] > 100 and stated["sgpr_count"] not in range(97, 101)
    return min(MAX_WAVES - is_over, VGPRS // field["next_free_vgpr"], max(map(by_size, sizes)))


def by_file(text: str, heading: str) -> dict[str, str]:
    parts = re.split(heading, text, flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def kernels(files: list[Path]) -> list[Kernel]:
    """The kernels of several files: given only one, llvm-readelf does not name it."""
    listings = by_file(run(LLVM / "llvm-readelf", "-hSsnW", *files), r"^File: (.*)$")
    dump = run(LLVM / "llvm-objdump", "-D", "-j", ".rodata", *files)
    found = []
    for path, rodata in by_file(dump, r"^(.*):\tfile format .*$").items():
        listing = listings[path]
        (processor,) = re.findall(r"Flags: .*(gfx\w+)", listing)
        ((start, length),) = re.findall(r" \.text +PROGBITS +(\w+) \w+ (\w+)", listing)
        functions = re.findall(r"^ *\d+: (\w+) +(\d+) FUNC .* (\S+)$", listing, re.M)
        ends = [int(address, 16) for address, _, _ in functions] + [
            int(start, 16) + int(length, 16)
        ]
        sizes = {
            name: int(size) or min(end - int(at, 16) for end in ends if end > int(at, 16))
            for at, size, name in functions
        }
        notes = re.split(r"^  -(?= \.)", listing, flags=re.M)[1:]
        for name, descriptor in re.findall(r"\.amdhsa_kernel (\S+)(.*?)\.end_", rodata, re.S):
            (note,) = (it for it in notes if re.search(rf"symbol: +'?{re.escape(name)}\.kd", it))
            (stated_name,) = re.findall(r"^    \.name: +'?([^'\s]+)", note, re.M)
            waves = occupancy(descriptor, note, processor, triton_launch(path))
            found.append(Kernel(path, stated_name, sizes[name], waves))
    return found


def main() -> int:
    obundle, score = Obundle(argument_parser(__doc__).parse_args().obundle), Score()
    prepare([PACKAGE])
    files = sorted(path for path in PACKAGE.rglob("*") if path.suffix in (".co", ".hsaco"))
    runs = ceil(len(files) / FILES_PER_RUN)
    theirs = [kernel for first in range(runs) for kernel in kernels(files[first::runs])]
    ours = obundle.json("kernels", PACKAGE)["kernels"]
    for figure in ("code_size", "occupancy"):
        with score.check(f"{figure} of {len(theirs)} kernels"):
            expect_same_items(
                ((kernel["path"], kernel["name"], kernel[figure]) for kernel in ours),
                ((kernel.path, kernel.name, getattr(kernel, figure)) for kernel in theirs),
            )
    launches = {str(file): launch for file in files if (launch := triton_launch(str(file)))}
    with score.check(f"block size and shared memory of {len(launches)} Triton kernels"):
        of_triton = (kernel for kernel in ours if kernel["path"] in launches)
        expect_same_items(
            ((kernel["path"], (kernel["max_threads"], kernel["shared"])) for kernel in of_triton),
            launches.items(),
        )
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
