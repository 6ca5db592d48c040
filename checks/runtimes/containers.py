"""Builds a bundle or a fatbin from a line of text, with no help from obundle.

A bundle is its form and then its entries:

    zstd2 host gfx906:xnack-=V5 hip-amdgcn-amd-amdhsa-gfx908=V4@gfx90a pad80 gfx900=empty spirv

The form is `plain`, the method and the header's version, or `bare` for a code object alone. An
entry is `ID=CONTENT`, and a target stands for the ID that clang gives it. The content is `empty`,
`spirv`, or a code object version, which may be `,stripped` or call an `,undefined` function. `@`
names the code's own target if that is not the ID's. `padN` is N entries for another vendor.

A fatbin is `fatbin` and then its entries:

    fatbin sm_80=12.9,zstd sm_86=12.9@sm_80 compute_80=8.0,lz4

A cubin has the release of its ptxas, and PTX its ISA version. The code of the n-th entry of a line
holds `MARKER + n`, by which loads.py tells which entry was loaded.
"""

import hashlib
import os
import re
import struct
import subprocess
import tempfile
import zlib
from functools import cache
from pathlib import Path

from loads import MARKER
from runtime import USER_CACHE

TOOLS = Path(os.environ.get("OBUNDLE_CHECKS_CACHE") or USER_CACHE / "obundle-checks")
PTXAS = {
    "11.8": (TOOLS / "cuda11/nvidia/cuda_nvcc/bin/ptxas", "7.8"),
    "12.9": (TOOLS / "cuda12/nvidia/cuda_nvcc/bin/ptxas", "8.8"),
    "13.5": (TOOLS / "cuda13/nvidia/cu13/bin/ptxas", "9.0"),
}
SHORT_FORMS = {
    "host": "host-x86_64-unknown-linux-gnu-=empty",
    "spirv": "hip-spirv64-amd-amdhsa--amdgcnspirv=spirv",
}
FATBIN_FLAGS = {"zstd": 0x8000, "lz4": 0x2000, "a": 0x10_0000, "f": 0x20_0000}
# NVIDIA's tools set this on each cubin for sm_100 and later.
SECOND_FORM = 0x100_0000


def compile_source(command: list[str | Path], name: str, source: str) -> bytes:
    with tempfile.TemporaryDirectory() as work:
        Path(work, name).write_text(source)
        subprocess.run([*command, name, "-o", "out"], cwd=work, check=True)
        return Path(work, "out").read_bytes()


def zstd(data: bytes) -> bytes:
    command = ["zstd", "-qc", "--no-check", f"--stream-size={len(data)}"]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def lz4(data: bytes) -> bytes:
    """A block of literals alone."""
    full, rest = divmod(len(data) - 15, 255)
    return b"\xf0" + b"\xff" * full + bytes([rest]) + data


@cache
def amd_code(target: str, content: str) -> bytes:
    if content == "empty":
        return b""
    if content == "spirv":
        source = f'extern "C" __attribute__((global)) void k(int *p) {{ *p = {MARKER}; }}'
        hip = "clang-22 -O2 -nogpuinc -nogpulib -c --offload-device-only --no-gpu-bundle-output"
        spirv = ["--offload-arch=amdgcnspirv", "-use-spirv-backend"]
        return compile_source([*hip.split(), *spirv], "k.hip", source)
    version, _, defect = content.partition(",")
    clang = "clang-15" if version == "V3" else "clang-22"
    options = ["-target", "amdgcn-amd-amdhsa", "-nogpulib", "-O2", f"-mcpu={target}"]
    options += [f"-mcode-object-version={version[1]}"]
    source = f"kernel void k(global int *p) {{ *p = {MARKER}; }}"
    if defect == "stripped":
        options += ["-Wl,--strip-all"]
    elif defect == "undefined":
        source += '__attribute__((visibility("default"))) void f(void); kernel void l() { f(); }'
        options += ["-Wl,-z,undefs"]
    return compile_source([clang, *options], "k.cl", source)


def bundle_entries(items: list[str]) -> list[tuple[bytes, bytes]]:
    entries = []
    for number, item in enumerate(items):
        if item.startswith("pad"):
            count = int(item.removeprefix("pad"))
            entries += [
                (b"openmp-nvptx64-nvidia-cuda--sm_%d" % (100 + n), b"") for n in range(count)
            ]
            continue
        name, content = SHORT_FORMS.get(item, item).split("=")
        content, _, own = content.partition("@")
        if name.startswith("gfx"):
            name = f"hipv4-amdgcn-amd-amdhsa--{name}"
        code = amd_code(own or name[name.find("gfx") :], content)
        code = code.replace(struct.pack("<I", MARKER), struct.pack("<I", MARKER + number))
        entries.append((name.encode(), code))
    return entries


def bundle(form: str, items: list[str]) -> bytes:
    entries = bundle_entries(items)
    if form == "bare":
        return entries[0][1]
    table = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries))
    table_end = len(table) + sum(24 + len(name) for name, _ in entries)
    body = b""
    for name, code in entries:
        body += bytes(-(table_end + len(body)) % 4096)
        table += struct.pack("<3Q", table_end + len(body), len(code), len(name)) + name
        body += code
    plain = table + body
    if form == "plain":
        return plain

    is_zstd, version = form.startswith("zstd"), int(form[-1])
    stream = zstd(plain) if is_zstd else zlib.compress(plain)
    sizes = {
        1: struct.pack("<I", len(plain)),
        2: struct.pack("<2I", 24 + len(stream), len(plain)),
        3: struct.pack("<2Q", 32 + len(stream), len(plain)),
    }
    checksum = hashlib.md5(plain).digest()[:8]
    return b"CCOB" + struct.pack("<2H", version, is_zstd) + sizes[version] + checksum + stream


def ptx(target: str, isa: str, number: int) -> str:
    return f""".version {isa}
.target {target.replace("compute_", "sm_")}
.address_size 64
.visible .entry k(.param .u64 p)
{{
  .reg .b64 a; .reg .b32 v;
  ld.param.u64 a, [p];
  mov.u32 v, {MARKER + number};
  st.u32 [a], v;
  ret;
}}
"""


@cache
def cubin(target: str, release: str, number: int) -> bytes:
    ptxas, isa = PTXAS[release]
    return compile_source([ptxas, "-w", f"-arch={target}"], "k.ptx", ptx(target, isa, number))


@cache
def compatibility(code: bytes) -> bytes:
    """From sm_100 on, the driver reads in an entry's header which GPUs its cubin suits."""
    with tempfile.TemporaryDirectory() as work:
        Path(work, "in").write_bytes(code)
        command = ["llvm-objcopy-22", "--dump-section=.nv.compat=section", "in", "out"]
        subprocess.run(command, cwd=work, check=True)
        return Path(work, "section").read_bytes()


def fatbin_entry(number: int, item: str) -> bytes:
    match = re.fullmatch(r"((sm|compute)_(\d+)([af]?))=([\d.]+)(?:,(\w+))?(?:@(\w+))?", item)
    if not match:
        raise ValueError(f"{item} is not an entry of a fatbin")
    label, prefix, sm, suffix, version, method, own = match.groups()
    flags = 0x11 | FATBIN_FLAGS.get(suffix, 0) | FATBIN_FLAGS.get(method, 0)
    extras = b""
    if prefix == "sm":
        kind, major, minor, code = 2, 1, 7, cubin(own or label, version, number)
        if int(re.sub(r"\D", "", own or sm)) >= 100:
            flags, extras = flags | SECOND_FORM, compatibility(code)
    else:
        kind, code = 1, ptx(own or label, version, number).encode() + b"\0"
        major, minor = map(int, version.split("."))
    code += bytes(-len(code) % 8)
    stream = {"zstd": zstd, "lz4": lz4}[method](code) if method else code
    stored = stream + bytes(-len(stream) % 8)
    tail = struct.pack("<2I", 72, len(extras)) + b"\0" + extras
    tail += bytes(-len(tail) % 8)
    sizes = (64 + len(tail), len(stored), len(stream) if method else 0)
    rest = (64, minor, major, int(sm), 0, flags, 0, len(code) if method else 0)
    return struct.pack("<2HIQ2I2HI4Q", kind, 0x101, *sizes, *rest) + tail + stored


def build(line: str) -> bytes:
    form, *items = line.split()
    if form != "fatbin":
        return bundle(form, items)
    entries = b"".join(fatbin_entry(number, item) for number, item in enumerate(items))
    return struct.pack("<I2HQ", 0xBA55ED50, 1, 16, len(entries)) + entries
