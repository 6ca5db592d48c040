#!/usr/bin/env python3
"""Shrink and prune libraries and programs from each linker, and use what comes out.

Each result must be shorter and hand a stub runtime the right bundles, also after the tools that
packagers run. The bundles are read by LLVM's bundler. Nothing here runs on a GPU.
"""

import os
import random
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench import require
from harness import LLVM, Score, argument_parser, digest, expect_equal, prepare, run, scratch

HERE = Path(__file__).resolve().parent
SOURCES = HERE / "links"
X86, ARM, WINDOWS = "x86_64-linux-gnu", "aarch64-linux-gnu", "x86_64-w64-windows-gnu"
QEMU = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")
MINGW = "x86_64-w64-mingw32-gcc"
TOOLS = ("ld.gold", "mold", "patchelf", "eu-strip", QEMU[0], f"{ARM}-strip")
KIB, MIB = 1 << 10, 1 << 20
KEPT = "hipv4-amdgcn-amd-amdhsa--gfx908"
RUNTIME = "libamdhip64.so.6"
# Where the section goes among the others; each is inserted into the linker's own script.
PLACES = {
    "first": "SECTIONS { .hip_fatbin : { *(.hip_fatbin) } } INSERT BEFORE .rodata",
    "last": "SECTIONS { .hip_fatbin : { *(.hip_fatbin) } } INSERT AFTER .gcc_except_table",
    "end": "SECTIONS { .hip_fatbin : { *(.hip_fatbin) } } INSERT AFTER .bss",
}


@dataclass(frozen=True)
class Case:
    linker: str
    flags: str = "-shared"
    target: str = X86
    page: int = 4 * KIB
    before: str = ""  # the tool that the file goes through first

    def __str__(self) -> str:
        machine = self.target.partition("-")[0]
        return f"{machine} {self.linker} {self.flags} {self.page // KIB}K {self.before}"


LINKERS = ("bfd", "gold", "lld", "mold")
CASES = [
    *(Case(linker, flags) for linker in LINKERS for flags in ("-shared", "-pie", "-no-pie")),
    *(Case(linker, "-shared -Wl,-z,pack-relative-relocs") for linker in ("bfd", "lld")),
    *(Case(linker, "-shared -Wl,--emit-relocs") for linker in ("bfd", "lld")),
    *(Case("bfd", f"-shared -Wl,-T,../{place}.ld") for place in PLACES),
    *(Case("bfd", before=tool) for tool in ("strip", "patchelf")),
    *(Case(linker, target=ARM, page=64 * KIB) for linker in ("bfd", "lld")),
    Case("lld", "-no-pie", ARM, 64 * KIB),
    Case("bfd", "-pie", before="patchelf"),
    Case("lld", before="patchelf"),
    Case("bfd", "-static"),
    Case("bfd", "-static-pie"),
    Case("lld", "-static"),
    Case("gold", page=64 * KIB),
    Case("bfd", "-shared -Wl,-z,noseparate-code", page=2 * MIB),
]


def output(*command: str | Path, cwd: Path | None = None) -> tuple[int, str]:
    """The exit status, and all that the command printed."""
    done = subprocess.run(
        command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=120
    )
    return done.returncode, done.stdout.decode(errors="replace")


def succeed(*command: str | Path, cwd: Path | None = None) -> str:
    status, said = output(*command, cwd=cwd)
    require(status == 0, f"{' '.join(map(str, command))} exited with {status}: {said[-400:]}")
    return said


def compiler(target: str) -> list[str | Path]:
    return [MINGW] if target == WINDOWS else [LLVM / "clang", f"--target={target}"]


@cache
def support(work: Path, target: str) -> Path:
    """A directory with the stub runtime, and a program that opens a library."""
    directory = work / target
    directory.mkdir()
    cc = [*compiler(target), "-O1", *([] if target == WINDOWS else ["-fPIC"])]
    run(*cc, "-c", SOURCES / "runtime.c", SOURCES / "main.c", cwd=directory)
    run(*cc, "-DOPEN", SOURCES / "main.c", "-o", "open.exe", cwd=directory)
    if target != WINDOWS:
        run(*cc, "-shared", "runtime.o", f"-Wl,-soname,{RUNTIME}", "-o", RUNTIME, cwd=directory)
        (directory / "libamdhip64-renamed.so").symlink_to(RUNTIME)
    return directory


@cache
def units(work: Path, target: str, page: int) -> list[Path]:
    directory = work / f"{target}-{page}"
    directory.mkdir()
    (directory / "noise").write_bytes(random.Random(1).randbytes(page + 4 * KIB))
    hip = ["-x", "hip", "-O1", "-w", "-nogpuinc", "-nogpulib", "--offload-arch=gfx906,gfx908"]
    flags = [f"--target={target}", "-fPIC", f"-DPAGE={page}", "--embed-dir=.", "-c"]
    for unit in (1, 2):
        source = [f"-DUNIT={unit}", SOURCES / "unit.hip", "-o", f"{unit}.o"]
        run(LLVM / "clang", *hip, *flags, *map(str, source), cwd=directory)
    return [directory / "1.o", directory / "2.o"]


def editors(case: Case) -> dict[str, list[str | Path]]:
    tools: dict[str, list[str | Path]] = {
        "strip": [f"{case.target}-strip"],
        "llvm-strip": [LLVM / "llvm-strip"],
        "eu-strip": ["eu-strip"],
    }
    if "-static" not in case.flags:
        tools["patchelf"] = ["patchelf", "--set-rpath", "$ORIGIN/" + "long/" * 40]
        tools["patchelf --replace-needed"] = [
            *("patchelf", "--replace-needed", RUNTIME, "libamdhip64-renamed.so")
        ]
    if "-shared" in case.flags:
        tools["patchelf --set-soname"] = ["patchelf", "--set-soname", "libunits-0123abcd.so.1"]
    return tools


def link(work: Path, case: Case, file: Path) -> None:
    tools = support(work, case.target)
    inputs = [*units(work, case.target, case.page)]
    inputs += [] if "-shared" in case.flags else [tools / "main.o"]
    inputs += [tools / ("runtime.o" if "-static" in case.flags else RUNTIME)]
    flags = [f"-fuse-ld={case.linker}", f"-Wl,--build-id,-z,max-page-size={case.page}"]
    run(*compiler(case.target), *flags, *case.flags.split(), *inputs, "-o", file, cwd=file.parent)
    if case.before:
        succeed(*editors(case)[case.before], file)


def handed(directory: Path, *command: str | Path) -> list[Path]:
    """Run a program, and return the bundles that the stub runtime was given."""
    for old in directory.glob("*.bundle"):
        old.unlink()
    succeed(*command, cwd=directory)
    bundles = sorted(directory.glob("*.bundle"))
    expect_equal(len(bundles), 2)
    return bundles


def load(work: Path, case: Case, file: Path, opens: bool = True) -> list[Path]:
    tools = support(work, case.target)
    launcher: list[str | Path] = ["env", f"LD_LIBRARY_PATH={tools}"]
    launcher += QEMU if case.target == ARM else []
    launcher += [tools / "open.exe"] if opens and "-shared" in case.flags else []
    return handed(file.parent, *launcher, file)


def code_objects(bundles: list[Path], target: str = KEPT) -> list[str]:
    digests = []
    for bundle in bundles:
        code = bundle.with_suffix(".co")
        files = [f"--input={bundle}", f"--output={code}", f"--targets={target}"]
        succeed(LLVM / "clang-offload-bundler", "--unbundle", "--type=o", *files)
        digests.append(digest(code))
    return digests


def messages(text: str, file: Path) -> set[str]:
    """What a tool said, without the names and numbers that differ between two files."""
    text = re.sub(r"\S*" + re.escape(str(file.parent)) + r"\S*", "", text)
    return {re.sub(r"\[ ?\d+\]|0x[0-9a-f]+|\d+", "", line) for line in text.splitlines()}


def complaints(file: Path) -> set[str]:
    readelf = subprocess.run(["readelf", "-aW", file], capture_output=True, text=True).stderr
    return messages(readelf + output("eu-elflint", "-q", "--gnu-ld", file)[1], file)


def build_id(file: Path) -> list[str]:
    """As the section gives it, and as PT_NOTE does."""
    bare = file.with_name("bare")
    data = bytearray(file.read_bytes())
    data[0x28:0x30], data[0x3C:0x40] = bytes(8), bytes(4)
    bare.write_bytes(data)
    notes = output("readelf", "-n", file)[1] + output("readelf", "-n", bare)[1]
    return re.findall(r"Build ID: (\w+)", notes)


def segment_count(file: Path) -> int:
    with file.open("rb") as opened:
        return int.from_bytes(opened.read(0x3A)[0x38:], "little")


def rewrite(obundle: Path, original: Path) -> tuple[Path, Path]:
    shrunk, pruned = (original.with_stem(name) for name in ("shrunk", "pruned"))
    succeed(obundle, "shrink", original, "-o", shrunk, "--rocm", "6.2")
    succeed(obundle, "prune", shrunk, "-o", pruned, "--keep", "gfx908")
    sizes = [file.stat().st_size for file in (original, shrunk, pruned)]
    require(sizes[0] > sizes[1] > sizes[2], f"the sizes are {sizes}")
    return shrunk, pruned


def edited(tool: list[str | Path], file: Path) -> tuple[Path, int, set[str]]:
    copy = file.with_name("edited")
    shutil.copy(file, copy)
    status, said = output(*tool, copy)
    return copy, status, messages(said, copy)


def check_elf(obundle: Path, work: Path, case: Case, directory: Path) -> None:
    original = directory / "original"
    link(work, case, original)
    expected = code_objects(load(work, case, original))
    shrunk, pruned = rewrite(obundle, original)
    succeed(sys.executable, HERE / "runtime_view.py", original, shrunk)
    expect_equal(segment_count(pruned), segment_count(shrunk))
    identity, known = build_id(original), complaints(original)
    expect_equal(len(identity), 2)
    for file in (pruned, shrunk):
        expect_equal(build_id(file), identity)
        expect_equal(complaints(file) - known, set())
        bundles = load(work, case, file)
        stored = [digest(bundle) for bundle in bundles]
        expect_equal(code_objects(bundles), expected)

    for name, tool in editors(case).items():
        _, old_status, old_messages = edited(tool, original)
        copy, status, said = edited(tool, shrunk)
        require((status, said - old_messages) == (old_status, set()), f"{name} said {said}")
        require([digest(bundle) for bundle in load(work, case, copy)] == stored, f"after {name}")
        if name in ("strip", "patchelf"):
            again = directory / "again"
            succeed(obundle, "prune", copy, "-o", again, "--keep", "gfx908")
            require(again.stat().st_size < copy.stat().st_size, f"no shorter after {name}")
            expect_equal(code_objects(load(work, case, again)), expected)
    if "-shared" in case.flags:
        tools, program = support(work, case.target), directory / "program"
        flags = [f"-fuse-ld={case.linker}", tools / "main.o", pruned, tools / RUNTIME]
        expect_equal(succeed(*compiler(case.target), *map(str, flags), "-o", program), "")
        expect_equal(code_objects(load(work, case, program, opens=False)), expected)


def check_archive(obundle: Path, work: Path, directory: Path) -> None:
    """An archive of one object from `ld -r`, whose wrappers differ only in their addends."""
    tools, original = support(work, X86), directory / "original.a"
    run("ld", "-r", *units(work, X86, 4 * KIB), "-o", "both.o", cwd=directory)
    run("ar", "rcs", original, "both.o", tools / "runtime.o", cwd=directory)
    found, sizes = [], []
    for archive in (original, *rewrite(obundle, original)):
        program = directory / "program"
        run(*compiler(X86), tools / "main.o", archive, "-o", program)
        found.append(code_objects(handed(directory, program)))
        sizes.append(program.stat().st_size)
    expect_equal(found, [found[0]] * 3)
    require(sizes[0] > sizes[1] > sizes[2], f"the programs' sizes are {sizes}")


def windows_files(obundle: Path, work: Path, directory: Path) -> Iterator[Path]:
    """A DLL, then its shrunk and pruned forms, then DLLs linked from rewritten COFF objects."""
    inputs = [*units(work, WINDOWS, 4 * KIB), support(work, WINDOWS) / "runtime.o"]
    original, joined = directory / "original.dll", directory / "original.a"
    run(MINGW, "-shared", "-Wl,--build-id", *inputs, "-o", original)
    yield from (original, *rewrite(obundle, original))
    run(LLVM / "llvm-ar", "rcs", "--format=coff", joined, *inputs)
    for archive in rewrite(obundle, joined):
        whole = ["-Wl,--whole-archive", str(archive), "-Wl,--no-whole-archive"]
        run(MINGW, "-shared", *whole, "-o", directory / "linked.dll")
        yield directory / "linked.dll"


def check_windows(obundle: Path, work: Path, directory: Path) -> None:
    os.environ.update(WINEPREFIX=str(work / "wine"), WINEDEBUG="-all", DISPLAY="")
    os.environ["WINEDLLOVERRIDES"] = "mscoree,mshtml="
    opener = support(work, WINDOWS) / "open.exe"
    try:
        run("wine", "wineboot", "--init")
        found = [
            code_objects(handed(directory, "wine", opener, f".\\{file.name}"))
            for file in windows_files(obundle, work, directory)
        ]
    finally:
        output("wineserver", "--kill")
        output("wineserver", "--wait")
    expect_equal(found, [found[0]] * 5)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--windows", action="store_true", help="load DLLs under Wine as well")
    arguments = parser.parse_args()
    tools = (*TOOLS, MINGW, "wine") if arguments.windows else TOOLS
    prepare(Path(shutil.which(tool) or f"/usr/bin/{tool}") for tool in tools)
    score = Score()
    with scratch() as work:
        for place, script in PLACES.items():
            (work / f"{place}.ld").write_text(script)
        directories = (work / str(number) for number in range(len(CASES) + 2))

        def fresh() -> Path:
            directory = next(directories)
            directory.mkdir()
            return directory

        for case in CASES:
            with score.check(str(case).strip()):
                check_elf(arguments.obundle, work, case, fresh())
        with score.check("a program linked from an archive"):
            check_archive(arguments.obundle, work, fresh())
        if arguments.windows:
            with score.check("DLLs under Wine"):
                check_windows(arguments.obundle, work, fresh())
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
