"""What LLVM's tools and AMD's comgr library say about a file."""

import ctypes
import re
import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bench import MAGIC, Span, elf_sections, require, unbundle_flags
from harness import LLVM, run, scratch

# obundle's name for a figure -> its key in the metadata note
NOTE_KEYS = {
    "registers": "vgpr_count",
    "sgprs": "sgpr_count",
    "agprs": "agpr_count",
    "vgpr_spills": "vgpr_spill_count",
    "sgpr_spills": "sgpr_spill_count",
    "scratch": "private_segment_fixed_size",
    "shared": "group_segment_fixed_size",
    "args_size": "kernarg_segment_size",
    "max_threads": "max_flat_workgroup_size",
    "wave_size": "wavefront_size",
}


class Kernel(NamedTuple):
    container: int
    target: str
    name: str
    figures: dict[str, int | None]


def bundle_length(data: bytes, start: int) -> int:
    if data.startswith(b"CCOB", start):
        return int(struct.unpack_from("<I" if data[start + 4] == 2 else "<Q", data, start + 8)[0])
    require(data.startswith(MAGIC, start), f"no bundle at byte {start} of .hip_fatbin")
    cursor, length = start + 32, 0
    for _ in range(struct.unpack_from("<Q", data, start + 24)[0]):
        offset, size, id_size = struct.unpack_from("<3Q", data, cursor)
        cursor += 24 + id_size
        length = max(length, offset + size, cursor - start)
    return length


def bundles(library: Path) -> Iterator[bytes]:
    """Cut `.hip_fatbin` apart, since no tool of LLVM's gets past a compressed bundle."""
    (section,) = (span for name, _, _, span in elf_sections(library) if name == ".hip_fatbin")
    data, end = section.read(), 0
    while found := re.compile(rb"[^\0]").search(data, end):
        end = found.start() + bundle_length(data, found.start())
        yield data[found.start() : end]


def target_of(entry_id: str) -> str:
    return entry_id.partition("amdhsa--")[2]


def code_objects(library: Path) -> Iterator[tuple[int, str, Path]]:
    """Yield the bundle's number, the target and a short-lived file from LLVM's bundler."""
    for container, data in enumerate(bundles(library)):
        # 22 rejects the host ID in Debian's libraries, and 19 cannot read version 3 headers.
        version = 22 if data.startswith(b"CCOB\3") else 19
        bundler = f"/usr/lib/llvm-{version}/bin/clang-offload-bundler"
        with scratch() as directory:
            bundle = directory / "bundle"
            bundle.write_bytes(data)
            listed = run(bundler, "-list", "-type=o", f"-input={bundle}").split()
            entries = [entry for entry in listed if not entry.startswith("host-")]
            run(bundler, *unbundle_flags("o", bundle, entries), cwd=directory)
            for index, entry in enumerate(entries):
                yield container, target_of(entry), directory / f"out{index}"


def kernels(library: Path) -> Iterator[Kernel]:
    """Every kernel according to llvm-readelf, with its symbol's size as `code_size`."""
    for container, target, path in code_objects(library):
        text = run(LLVM / "llvm-readelf", "--notes", "--dyn-symbols", "--wide", path)
        symbols = re.findall(r"^ *\d+: \w+ +(\d+) FUNC .* (\S+)$", text, re.M)
        sizes = {name: int(size) for size, name in symbols}
        for item in re.split(r"^  -(?= \.)", text, flags=re.M)[1:]:
            note = dict(re.findall(r"^    \.(\w+): +(\S+)$", "   " + item, re.M))
            figures = {
                figure: int(note[key]) if key in note else None for figure, key in NOTE_KEYS.items()
            }
            name = note["name"].strip("'")
            yield Kernel(container, target, name, figures | {"code_size": sizes[name]})


def readobj_entries(library: Path) -> list[tuple[str, Span]]:
    """The entry IDs that llvm-readobj lists. Its byte ranges are right only in plain bundles."""
    text = run(LLVM / "llvm-readobj", "--offloading", library)
    return [
        (entry, Span(library, int(offset), int(size)))
        for entry, offset, size in re.findall(r"^(\S+)\t.*#offset=(\d+)&size=(\d+)$", text, re.M)
    ]


class Lookup(ctypes.Structure):
    _fields_ = (("isa", ctypes.c_char_p), ("size", ctypes.c_size_t), ("offset", ctypes.c_uint64))


@cache
def comgr() -> ctypes.CDLL:
    return ctypes.CDLL("libamd_comgr.so.2")


def comgr_lookup(bundle: bytes, gpu: str) -> bytes:
    """The code object that the HIP runtime would take from a plain bundle; empty if none."""
    library, handle, fatbin_kind = comgr(), ctypes.c_uint64(), 0x10
    # ROCm 7 also asks for SPIR-V, which makes the lookup read the whole table.
    names = (f"amdgcn-amd-amdhsa--{gpu}", "spirv64-amd-amdhsa--amdgcnspirv")
    queries = (Lookup * len(names))(*(Lookup(name.encode()) for name in names))
    require(library.amd_comgr_create_data(fatbin_kind, ctypes.byref(handle)) == 0, "comgr failed")
    try:
        status = library.amd_comgr_set_data(handle, ctypes.c_size_t(len(bundle)), bundle)
        status = status or library.amd_comgr_lookup_code_object(
            handle, queries, ctypes.c_size_t(len(names))
        )
    finally:
        library.amd_comgr_release_data(handle)
    require(status == 0, f"comgr's lookup of {gpu} failed with status {status}")
    found = queries[0]
    return bundle[found.offset : found.offset + found.size]
