"""Write seeds for the layouts that no fixture has: old fatbins, and new offload binaries.

unusual_seeds.py fatbin|offload_binary DIRECTORY
"""

import struct
import sys
import zlib
from pathlib import Path

PTX = b".version 3.1\n.target sm_20\n.entry k { exit; }\n\0"


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


def fatbin(version: int, tail: bytes, payload: bytes) -> bytes:
    start = struct.pack("<HHI", 1, version, 40 + len(tail))
    entry = start + words(len(payload), 0, 20 << 32, 0) + tail + payload
    return words(0x10_0001_BA55_ED50, len(entry)) + entry


def offload_binaries() -> list[bytes]:
    body = words(4 << 16 | 1, 80, 1, 120, 8, 104, 109, 6) + b"arch\0gfx906\0\0\0\0\0codecode"
    zstd = b"\x28\xb5\x2f\xfd\x20" + struct.pack("<BHx", len(body), len(body) << 3 | 1) + body
    forms = [(body, 0), (zlib.compress(body), 40 + len(body)), (zstd, 40 + len(body))]
    return [words(0x3_AD10_FF10, 40 + len(rest), 40, 1, size) + rest for rest, size in forms]


SEEDS = {
    "fatbin": [
        fatbin(0x100, words(0x15), PTX),
        fatbin(0x101, words(0x1015, 0, len(PTX)), zlib.compress(PTX)),
    ],
    "offload_binary": offload_binaries(),
}

for index, seed in enumerate(SEEDS[sys.argv[1]]):
    Path(sys.argv[2], f"unusual{index}").write_bytes(seed)
