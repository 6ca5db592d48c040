#!/usr/bin/env python3
"""Compare obundle with LLVM 22's llvm-offload-binary on seeded command lines.

Each round packs random images with both programs. Each program then extracts from what the other
one packed: bare, or in an ELF object, a COFF object or an archive. Exit statuses and all files
must agree. Records are compared field by field, since LLVM orders their strings by a hash.
"""

from __future__ import annotations

import argparse
import random
import shlex
import struct
import subprocess
import sys
from collections import Counter
from pathlib import Path

from bench import executable, require
from harness import FIXTURES, LLVM, Score, scratch

NAME = "llvm-offload-binary"
STRINGS = {
    "triple": ["amdgcn-amd-amdhsa", "nvptx64-nvidia-cuda", "amdgpu9.0a-amd-amdhsa", ""],
    "arch": ["gfx906", "gfx90a:xnack+", "sm_80", "generic", ""],
    "kind": ["hip", "hip", "cuda", "openmp", "sycl", "none", "HIP"],
    "feature": ["+ptx80", "-xnack", "a=b"],
    "note": ["two words", "é", "x" * 300],
}
FILES = ["k.o", "k.bc", "k.cubin", "k.fatbin", "k.s", "k.spv", "k", "k.x.o", ".o", "lto.o", "co.o"]
ODD_WORDS = ["--bogus", "-x", "-", "extra", "--archive=2", "--image=arch=1", "--image=file=gone"]
HOSTS = ["bare", "bare", "elf", "renamed", "coff", "archive"]

Files = dict[str, bytes]
Image = tuple[int, int, int, dict[bytes, bytes], bytes]


def records(data: bytes) -> list[Image]:
    """The kinds, flags, strings and payload of each record."""
    found: list[Image] = []
    while data:
        magic, version, size, entry, entry_size = struct.unpack_from("<4sI3Q", data)
        require((magic, version, entry_size) == (b"\x10\xff\x10\xad", 1, 40), "wrong header")
        kind, language, flags, strings, count, at, length = struct.unpack_from(
            "<HHI4Q", data, entry
        )
        require(size % 8 == at % 8 == 0, "a record or an image is not aligned")
        offsets = struct.unpack_from(f"<{2 * count}Q", data, strings)
        texts = [data[offset : data.index(0, offset)] for offset in offsets]
        pairs = dict(zip(texts[::2], texts[1::2], strict=True))
        found.append((kind, language, flags, pairs, data[at : at + length]))
        data = data[size:]
    return found


def host_object(packed: bytes, kind: str) -> bytes:
    """An object whose one section holds `packed`."""
    if kind == "coff":
        names = b".llvm.offloading\0"
        header = struct.pack("<HHIIIHH", 0x8664, 1, 0, 64 + len(packed), 0, 0, 0)
        section = struct.pack("<8s6IHHI", b"/4", 0, 0, len(packed), 64, 0, 0, 0, 0, 0x400800)
        return header + section + bytes(4) + packed + struct.pack("<I", 4 + len(names)) + names
    name = b".other" if kind == "renamed" else b".llvm.offloading"
    names = (b"\0.shstrtab\0" + name).ljust(32, b"\0")
    fields = (1, 62, 1, 0, 0, 96 + len(packed), 0, 64, 0, 0, 64, 3, 1)
    header = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\x02\x01\x01", *fields)
    table = struct.pack("<64xII4QII2Q", 1, 3, 0, 0, 64, 32, 0, 0, 1, 0)
    table += struct.pack("<II4QII2Q", 11, 0x6FFF4C0B, 1 << 31, 0, 96, len(packed), 0, 0, 8, 0)
    return header + names + packed + table


def hosted(packed: bytes, kind: str) -> bytes:
    if kind == "bare":
        return packed
    if kind != "archive":
        return host_object(packed, kind)
    members = {"a.o": host_object(packed, "elf"), "notes": b"text", "b.bin": packed}
    return b"!<arch>\n" + b"".join(
        f"{name + '/':<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n".encode() + data
        for name, data in members.items()
    )


class Round:
    """One packing command line, and one that extracts from its result."""

    def __init__(self, seed: int, programs: list[Path]) -> None:
        self.random, self.programs = random.Random(seed), programs
        self.used: list[str] = []
        self.line = ""

    def option(self, name: str, value: str) -> list[str]:
        spelled = self.random.choice(["-", "--"]) + name
        return self.random.choice([[f"{spelled}={value}"], [spelled, value]])

    def item(self) -> str:
        key = self.random.choice(list(STRINGS))
        return f"{key}={self.random.choice(STRINGS[key])}"

    def image(self, items: list[str]) -> list[str]:
        self.random.shuffle(items)
        odd = self.random.choice([""] * 20 + [",", ",,", ",flag", ",=x"])
        return self.option("image", ",".join(items) + odd)

    def compare(self, options: list[list[str]], inputs: list[Files]) -> list[Files]:
        """Run both programs, each on its inputs, and return the files that each has written."""
        if self.random.random() < 0.08:
            options.append([self.random.choice(ODD_WORDS)])
        self.random.shuffle(options)
        words = [word for option in options for word in option]
        self.line = shlex.join(words)
        extra: Files = {}
        if self.random.random() < 0.2 and all(words):
            words, extra = ["@words"], {"words": self.line.encode()}
        statuses, outputs = [], []
        for program, files in zip(self.programs, inputs, strict=True):
            with scratch() as directory:
                for name, data in (files | extra).items():
                    (directory / name).write_bytes(data)
                done = subprocess.run(
                    [program, *words], cwd=directory, input=b"", capture_output=True, timeout=60
                )
                statuses.append(done.returncode)
                new = (path for path in directory.iterdir() if path.name not in files | extra)
                outputs.append({path.name: path.read_bytes() for path in new})
        require(statuses[0] == statuses[1], f"statuses {statuses}: {self.line}")
        if statuses[0]:
            # LLVM keeps what it wrote before the error.
            require(not outputs[1], f"a failure left files behind: {self.line}")
            return [{}, {}]
        return outputs

    def pack(self) -> list[bytes]:
        files = {name: self.random.randbytes(self.random.randrange(200)) for name in FILES}
        files["lto.o"] = b"BC\xc0\xde" + files["lto.o"]
        files["co.o"] = (FIXTURES / "amd/k906.co").read_bytes()
        options = [self.option("o", "out")]
        for _ in range(self.random.randint(1, 4)):
            items = [self.item() for _ in range(self.random.randrange(6))]
            self.used += items
            chosen = self.random.choices(FILES, k=self.random.choice([1, 1, 1, 2]))
            options.append(self.image(items + [f"file={name}" for name in chosen]))
        packed = [side.get("out", b"") for side in self.compare(options, [files, files])]
        require(records(packed[0]) == records(packed[1]), f"the records differ: {self.line}")
        return packed

    def extract(self, packed: list[bytes]) -> bool:
        """Returns whether anything was extracted."""
        name = self.random.choice(["in", "in.bin", "a.long.name.of.the.input.o"])
        options = [[name]]
        # LLVM reads bitcode for an archive's index, and this bitcode is only a magic number.
        has_bitcode = any(image[4].startswith(b"BC\xc0\xde") for image in records(packed[0]))
        if as_archive := self.random.random() < 0.4 and not has_bitcode:
            options.append(["--archive"])
        # Without any --image, LLVM 22 extracts nothing, while later ones and obundle extract all.
        for index in range(self.random.choice([1, 1, 1, 1, 2, 2, 3])):
            choices = [*self.used, self.item()]
            items = self.random.choices(choices, k=self.random.choice([0, 1, 1, 1, 2]))
            if self.random.random() < (0.95 if as_archive else 0.5):
                items.append(f"file=out{index}")
            options.append(self.image(items))
        host = self.random.choice(HOSTS)
        theirs, ours = self.compare(options, [{name: hosted(p, host)} for p in reversed(packed)])
        require(theirs == ours, f"{host}: {list(ours)} differ from {list(theirs)}: {self.line}")
        return bool(ours)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("obundle", type=executable)
    parser.add_argument("--count", type=int, default=1000, help="command lines to compare")
    parser.add_argument("--seed", type=int, default=0, help="that of the first round")
    arguments = parser.parse_args()
    score, tally = Score(), Counter[str]()
    with scratch() as directory:
        (directory / NAME).symlink_to(arguments.obundle)
        seed = arguments.seed
        while score.passed + score.failed < arguments.count:
            current, packed = Round(seed, [LLVM / NAME, directory / NAME]), [b"", b""]
            with score.check(f"packing, seed {seed}", quiet=True):
                packed = current.pack()
            tally["packed" if packed[0] else "wrote nothing"] += 1
            if packed[0]:
                with score.check(f"extracting, seed {seed}", quiet=True):
                    tally["extracted" if current.extract(packed) else "wrote nothing"] += 1
            seed += 1
    print(", ".join(f"{count} {what}" for what, count in tally.items()))
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
