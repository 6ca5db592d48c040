#!/usr/bin/env python3
"""Writes kpack archives and package files into the directory that is given."""

import bz2
import gzip
import io
import lzma
import struct
import subprocess
import sys
import tarfile
from pathlib import Path

CODE = (Path(__file__).parent.parent / "fixtures/amd/v4.co").read_bytes()


def zstd(data: bytes) -> bytes:
    return subprocess.run(["zstd"], input=data, capture_output=True, check=True).stdout


def msgpack(value: object) -> bytes:
    if isinstance(value, dict):
        pairs = (msgpack(key) + msgpack(item) for key, item in value.items())
        return bytes([0x80 + len(value)]) + b"".join(pairs)
    if isinstance(value, list):
        return bytes([0x90 + len(value)]) + b"".join(map(msgpack, value))
    if isinstance(value, str):
        return bytes([0xA0 + len(value)]) + value.encode()
    return struct.pack(">BI", 0xCE, value)


def kpack(area: bytes, **layout: object) -> bytes:
    toc = {"lib/kpack.so#0": {"gfx906": {"ordinal": 0, "original_size": len(CODE)}}}
    contents = msgpack({"gfx_arches": ["gfx906"], "toc": toc, **layout})
    return struct.pack("<4sIQ", b"KPAK", 1, 16 + len(area)) + area + contents


def tar(dialect: int) -> bytes:
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=dialect) as archive:
        for name, contents in [("long/" * 30 + "k.co", CODE), ("notes", b"text " * 200)]:
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    return file.getvalue()


def deb(data: bytes) -> bytes:
    members = [("debian-binary", b"2.0\n"), ("data.tar.xz", data)]
    return b"!<arch>\n" + b"".join(
        f"{name:48}{len(contents):<10}`\n".encode() + contents for name, contents in members
    )


def main() -> None:
    frame, plain = zstd(CODE), tar(tarfile.GNU_FORMAT)
    frames = struct.pack("<II", 1, len(frame)) + frame
    seeds = [
        kpack(CODE, blobs=[{"offset": 16, "size": len(CODE)}]),
        kpack(frames, compression_scheme="zstd-per-kernel", zstd_offset=16, zstd_size=len(frames)),
        plain,
        gzip.compress(tar(tarfile.PAX_FORMAT), compresslevel=0),
        bz2.compress(plain),
        zstd(plain),
        deb(lzma.compress(plain, preset=0)),
        frame,
    ]
    for number, seed in enumerate(seeds):
        Path(sys.argv[1], f"seed{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
