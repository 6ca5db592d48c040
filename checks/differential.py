#!/usr/bin/env python3
"""Compare a clang-offload-bundler replacement with LLVM's on seeded random invocations.

Exit status, stdout and the set of files written must agree. Contents are compared byte for
byte, except where the bytes belong to llvm-objcopy, zstd or a hash table: those are compared
by meaning, and each tool must also unbundle what the other wrote. After a failure only the
exit status and the presence of a diagnostic count.

By default every case is judged by LLVM 22. --tolerant runs the cases LLVM 22 gets wrong
instead (duplicate targets, legacy spellings), judged as docs/bundler.md describes.
Needs /usr/lib/llvm-22 (bundler, clang, llvm-objcopy), libzstd, and for --tolerant the
bundlers of LLVM 15 and 19.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import resource
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

LLVM_BIN = "/usr/lib/llvm-22/bin"
V15, V19, V22 = (f"/usr/lib/llvm-{n}/bin/clang-offload-bundler" for n in (15, 19, 22))
TIMEOUT_S = 20
MAX_FILE_BYTES = 64 << 20  # a tool stuck in a printing loop must not fill the disk
BASE_ENV = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("OFFLOAD_BUNDLER_", "COMPRESSED_BUNDLE_"))
} | {"PATH": f"{LLVM_BIN}:{os.environ.get('PATH', os.defpath)}"}

TEXT_TYPES = ["i", "ii", "cui", "hipi", "d", "ll", "s"]
BINARY_TYPES = ["bc", "gch", "ast", "o", "o", "o"]
HOSTS = [
    "host-x86_64-unknown-linux-gnu",
    "host-x86_64-pc-linux-gnu",
    "host-x86_64-pc-linux-gnu-",
    "host-x86_64-unknown-linux-",
    "host-x86_64-unknown-linux--",
    "host-x86_64-pc-windows-msvc",
    "host-aarch64-unknown-linux-gnu",
    "host-powerpc64le-ibm-linux-gnu",
]
FEATURE_GPUS = ["gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx9-4-generic"]
PLAIN_GPUS = ["gfx803", "gfx1030", "gfx1100", "gfx1201", "gfx10-3-generic", "gfx11-generic"]
FEATURES = ["", "", ":xnack+", ":xnack-", ":sramecc+:xnack-", ":xnack+:sramecc-"]
OTHER_DEVICES = [
    "openmp-nvptx64-nvidia-cuda--sm_70",
    "openmp-nvptx64-nvidia-cuda-unknown-sm_90a",
    "openmp-x86_64-pc-linux-gnu",
    "openmp-powerpc64le-ibm-linux-gnu",
    "hip-spirv64-amd-amdhsa--amdgcnspirv",
    "hip-spirv64----generic",
]
ABSENT = "hip-amdgcn-amd-amdhsa--gfx1010"  # never bundled
LEGACY_GPUS = ["gfx803", "gfx900", "gfx906", "gfx908:xnack-", "gfx90a:xnack+", "gfx940", "gfx1030"]
FIXTURE_SOURCE = b"""
extern int external(int);
int counter = 1;
static const char greeting[] = "hello";
template <class T> T twice(T x) { return x + x; }
int entry(int i) { return twice(counter) + external(greeting[i]); }
"""


# ---------------------------------------------------------------- running a tool


@dataclass
class Case:
    args: list[str]
    files: dict[str, bytes] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    stdin: str | None = None  # a key of `files`
    reference: str = V22
    reference_args: list[str] | None = None  # when the judge needs another command line
    by_meaning: frozenset[str] = frozenset()  # outputs ("-" is stdout) with a free layout
    unordered_stdout: bool = False
    read_back: Case | None = None  # unbundles the file "bundle"


@dataclass
class Result:
    status: int | str
    stderr: bytes
    outputs: dict[str, bytes]  # "-" is stdout


def run(tool: str, case: Case, folder: Path) -> Result:
    folder.mkdir(parents=True)
    for name, data in case.files.items():
        (folder / name).write_bytes(data)
    status: int | str
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            status = subprocess.run(
                [tool, *case.args],
                cwd=folder,
                env=BASE_ENV | case.env,
                timeout=TIMEOUT_S,
                input=case.files[case.stdin] if case.stdin else b"",
                stdout=out,
                stderr=err,
            ).returncode
        except subprocess.TimeoutExpired:
            status = "timeout"
        out.seek(0)
        err.seek(0)
        found = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
        written = {name: data for name, data in found.items() if case.files.get(name) != data}
        return Result(status, err.read(), written | {"-": out.read()})


def command_line(tool: str, case: Case, folder: Path) -> str:
    words = [f"{name}={value}" for name, value in case.env.items()] + [tool, *case.args]
    redirect = f" < {shlex.quote(case.stdin)}" if case.stdin else ""
    return f"(cd {shlex.quote(str(folder))} && {shlex.join(words)}{redirect})"


# ---------------------------------------------------------------- comparing by meaning


def c_string(table: bytes, offset: int) -> bytes:
    return table[offset : table.index(b"\0", offset)]


def compressed_meaning(data: bytes) -> object:
    version, method = struct.unpack_from("<HH", data, 4)
    sizes = struct.Struct("<II8s" if version == 2 else "<QQ8s")
    total, plain_size, digest = sizes.unpack_from(data, 8)
    if plain_size > MAX_FILE_BYTES:
        raise ValueError("absurd uncompressed size")
    frame, plain = data[8 + sizes.size :], ctypes.create_string_buffer(plain_size)
    decompress = ctypes.CDLL("libzstd.so.1").ZSTD_decompress
    decompress.restype = ctypes.c_size_t
    got = decompress(plain, ctypes.c_size_t(plain_size), frame, ctypes.c_size_t(len(frame)))
    return version, method, total == len(data), digest, got, plain.raw


def elf_meaning(data: bytes) -> object:
    """Everything but file offsets and the arrangement of the string tables."""
    strtab, symtab, nobits = 3, 2, 8
    wide, order = data[4] == 2, "<>"[data[5] == 2]
    header = struct.unpack_from(order + ("HHIQQQIHHHHHH" if wide else "HHIIIIIHHHHHH"), data, 16)
    table_at, entry_size, count, names_index = header[5], *header[10:]
    layout = order + ("IIQQQQIIQQ" if wide else "10I")
    sections = [struct.unpack_from(layout, data, table_at + i * entry_size) for i in range(count)]
    bodies = [b"" if s[1] == nobits else data[s[4] : s[4] + s[5]] for s in sections]
    names = [c_string(bodies[names_index], s[0]) for s in sections]
    meaning: list[object] = [data[:16], header[:4], header[6]]
    for name, body, section in zip(names[1:], bodies[1:], sections[1:], strict=False):
        _, kind, flags, address, _, size, link, info, align, item_size = section
        if kind == symtab:
            symbols = struct.iter_unpack(f"{order}I{item_size - 4}s", body)
            meaning.append((info, [(c_string(bodies[link], at), rest) for at, rest in symbols]))
        elif kind != strtab:
            meaning.append(
                (name, kind, flags, address, size, names[link], info, align, item_size, body)
            )
    return meaning


def archive_meaning(data: bytes) -> object:
    """Members in order, each ELF member with its symbols from the index."""
    members: list[object] = []
    long_names = b""
    index: dict[int, list[bytes]] = {}
    at = 8
    while at < len(data):
        name, size = data[at : at + 16].rstrip(), int(data[at + 48 : at + 58])
        body = data[at + 60 : at + 60 + size]
        if name == b"/":
            count = int.from_bytes(body[:4], "big")
            offsets = struct.unpack_from(f">{count}I", body, 4)
            for offset, symbol in zip(offsets, body[4 + 4 * count :].split(b"\0"), strict=False):
                index.setdefault(offset, []).append(symbol)
        elif name == b"//":
            long_names = body
        else:
            if name.startswith(b"/"):
                name = long_names[int(name[1:]) :].split(b"\n")[0]
            content = (elf_meaning(body), index.get(at)) if body.startswith(b"\x7fELF") else body
            members.append((name, data[at + 16 : at + 48], content))
        at += 60 + size + size % 2
    return members


def meaning_of(data: bytes) -> object:
    readers = {b"CCOB": compressed_meaning, b"\x7fELF": elf_meaning, b"!<ar": archive_meaning}
    try:
        return readers[data[:4]](data)
    except (KeyError, IndexError, ValueError, struct.error):
        return data


def difference(case: Case, want: Result, got: Result) -> str | None:
    if want.status != got.status:
        said = (got.stderr if got.status else want.stderr).decode(errors="replace").strip()
        return f"exit status {got.status}, expected {want.status}: {said[-200:]}"
    if want.status != 0:
        return None if got.stderr else "failed without a diagnostic"
    if want.outputs.keys() != got.outputs.keys():
        return f"wrote {sorted(got.outputs)}, expected {sorted(want.outputs)}"
    for name, expected in want.outputs.items():
        actual = got.outputs[name]
        if name == "-" and case.unordered_stdout:
            same = sorted(actual.split(b"\n")) == sorted(expected.split(b"\n"))
        elif name in case.by_meaning:
            same = meaning_of(actual) == meaning_of(expected)
        else:
            same = actual == expected
        if not same:
            label = "stdout" if name == "-" else name
            return f"{label} differs ({len(actual)} bytes, expected {len(expected)})"
    return None


def judge(candidate: str, case: Case, folder: Path) -> str | None:
    """Return a report if the candidate fails the case."""
    reference_case = replace(case, args=case.reference_args or case.args)
    want = run(case.reference, reference_case, folder / "reference")
    if want.status not in (0, 1):
        raise RuntimeError(
            "reference crashed: "
            + command_line(case.reference, reference_case, folder / "reference")
        )
    got = run(candidate, case, folder / "candidate")
    if problem := difference(case, want, got):
        return "\n  ".join(
            [
                problem,
                command_line(candidate, case, folder / "candidate"),
                command_line(case.reference, reference_case, folder / "reference"),
            ]
        )
    if case.read_back and want.status == 0:
        theirs, ours = (
            replace(case.read_back, files={"bundle": r.outputs.get("bundle", r.outputs["-"])})
            for r in (want, got)
        )
        baseline = run(case.reference, theirs, folder / "baseline")
        for tool, reading, name in (
            (candidate, theirs, "candidate-reads"),
            (case.reference, ours, "reference-reads"),
        ):
            if problem := difference(reading, baseline, run(tool, reading, folder / name)):
                return f"{name}: {problem}\n  {command_line(tool, reading, folder / name)}"
    return None


# ---------------------------------------------------------------- generating cases


@dataclass
class Fixtures:
    host_objects: list[bytes]
    device_code: list[bytes]  # bitcode and an AMDGPU ELF


def compile_fixtures(folder: Path) -> Fixtures:
    def compile_with(flags: str) -> bytes:
        output = folder / "fixture"
        subprocess.run(
            [f"{LLVM_BIN}/clang", "-x", "c++", "-c", "-", "-o", output, *flags.split()],
            input=FIXTURE_SOURCE,
            check=True,
        )
        return output.read_bytes()

    gpu = "--target=amdgcn-amd-amdhsa -mcpu=gfx906 -nogpulib -O1"
    hosts = [
        "x86_64-linux-gnu",
        "x86_64-linux-gnu -g -fdebug-compilation-dir=. -ffunction-sections",
        "aarch64-linux-gnu -O2",
        "i386-linux-gnu",
        "powerpc64-linux-gnu",
    ]
    return Fixtures(
        [compile_with(f"--target={host}") for host in hosts],
        [compile_with(gpu), compile_with(f"{gpu} -emit-llvm")],
    )


def make_archive(members: dict[str, bytes]) -> bytes:
    def member(name: str, body: bytes) -> bytes:
        header = f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(body):<10}`\n"
        return header.encode() + body + b"\n" * (len(body) % 2)

    long_names, bodies = "", b""
    for name, body in members.items():
        if len(name) < 16:
            bodies += member(f"{name}/", body)
        else:
            bodies += member(f"/{len(long_names)}", body)
            long_names += f"{name}/\n"
    return b"!<arch>\n" + (member("//", long_names.encode()) if long_names else b"") + bodies


@dataclass
class Plan:
    """One bundle: what goes in and how it is packed."""

    file_type: str
    entries: dict[str, bytes]  # target -> payload
    in_sections: bool = False
    options: list[str] = field(default_factory=list)  # "name" or "name=value"
    env: dict[str, str] = field(default_factory=dict)
    compressed: bool = False

    def rewritten(self, target: str) -> bool:
        return self.in_sections and target.startswith("host-")


class Generator:
    def __init__(self, rng: Random, fixtures: Fixtures, folder: Path) -> None:
        self.rng, self.fixtures = rng, fixtures
        self.folders: Iterator[Path] = (folder / f"setup{n}" for n in range(100))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def some(self, items: list[str], most: int = 99) -> list[str]:
        return self.rng.sample(items, self.rng.randint(1, min(most, len(items))))

    def payload(self, file_type: str) -> bytes:
        rng = self.rng
        if file_type in TEXT_TYPES:
            lines = [
                b"int x;\n",
                b"\n",
                b'# 1 "a.hip"\n',
                b"// note\r\n",
                b"; \xc3\xa9\xff\n",
                b"no newline",
            ]
            return b"".join(rng.choices(lines, k=rng.choice([0, 1, 5, 300])))
        if self.chance(0.3):
            return rng.choice(self.fixtures.device_code)
        return (
            b""
            if self.chance(0.05)
            else b"data" + rng.randbytes(rng.randint(0, 700)) * rng.choice([1, 1, 9, 400])
        )

    def amd_targets(self, kinds: list[str]) -> list[str]:
        """Targets that neither conflict nor match each other."""
        targets = []
        for gpu in self.some(FEATURE_GPUS + PLAIN_GPUS, self.rng.choice([2, 4, 12])):
            kind, environment = self.rng.choice(kinds), self.rng.choice(["", "", "unknown"])
            stem = f"{kind}-amdgcn-amd-amdhsa-{environment}-{gpu}"
            if gpu in PLAIN_GPUS:
                targets.append(stem)
            elif self.chance(0.15):
                targets += [f"{stem}:xnack+", f"{stem}:xnack-"]
            else:
                targets.append(stem + self.rng.choice(FEATURES))
        return targets

    def plan(self, file_type: str | None = None, targets: list[str] | None = None) -> Plan:
        rng = self.rng
        file_type = file_type or rng.choice(TEXT_TYPES if self.chance(0.3) else BINARY_TYPES)
        if targets is None and self.chance(0.15):
            targets = self.amd_targets(["hip", "hipv4"])
        elif targets is None:
            targets = self.amd_targets(["hip", "hipv4", "openmp"]) + rng.sample(
                OTHER_DEVICES, rng.choice([0, 0, 2])
            )
            targets.insert(rng.choice([0, 0, 1, len(targets)]), rng.choice(HOSTS))
        plan = Plan(file_type, {target: self.payload(file_type) for target in targets})
        host = next((target for target in targets if target.startswith("host-")), None)
        if file_type == "o" and host and self.chance(0.55):
            plan.entries[host], plan.in_sections = rng.choice(self.fixtures.host_objects), True
        elif file_type == "o":  # an ELF in this position would select the section format
            plan.entries[host or targets[0]] = b"" if host else b"not an object"
        if self.chance(0.4):
            plan.options.append(
                f"bundle-align={rng.choice(['1', '3', '8', '4096', '4096', '0x100', '010'])}"
            )
        return plan

    def maybe_compressed(self, plan: Plan) -> Plan:
        if self.chance(0.3):
            plan.compressed = True
            if self.chance(0.8):
                plan.options.append("compress")
            else:
                plan.env["OFFLOAD_BUNDLER_COMPRESS"] = "1"
            if self.chance(0.4):
                plan.options.append(f"compression-level={self.rng.choice([-1, 0, 1, 9, 19])}")
            if self.chance(0.4):
                plan.env["COMPRESSED_BUNDLE_FORMAT_VERSION"] = self.rng.choice("22314")
        elif self.chance(0.1):
            plan.env["OFFLOAD_BUNDLER_COMPRESS"] = "1"
            if self.chance(0.5):
                plan.options.append(f"compress={self.rng.choice(['0', 'false', 'FALSE'])}")
            else:
                plan.env["OFFLOAD_BUNDLER_IGNORE_ENV_VAR"] = "1"
        return plan

    def spell(
        self, options: list[str], targets: list[str], inputs: list[str], outputs: list[str]
    ) -> list[str]:
        """One of the many equivalent command lines."""
        rng = self.rng

        def words(option: str) -> list[str]:
            dashes = rng.choice(["-", "--"])
            if "=" not in option:
                return [dashes + option + rng.choice(["", "", "", "=1", "=true"])]
            if self.chance(0.2) and not option.startswith("compress="):
                return (dashes + option).split("=", 1)
            return [dashes + option]

        groups = [[option] for option in options]
        for repeated, joined, values, join_chance in (
            ("targets", "targets", targets, 0.8),
            ("input", "inputs", inputs, 0.3),
            ("output", "outputs", outputs, 0.3),
        ):
            if values and self.chance(join_chance):
                groups.append([f"{joined}={','.join(values)}"])
            else:
                groups.append([f"{repeated}={value}" for value in values])
        rng.shuffle(groups)
        return [word for group in groups for option in group for word in words(option)]

    def maybe_response_file(self, case: Case) -> Case:
        if self.chance(0.12):
            split = self.rng.randrange(len(case.args))
            styles: list[Callable[[str], str]] = [
                lambda w: f'"{w}"',
                lambda w: f"'{w}'",
                lambda w: w.replace(" ", "\\ "),
            ]
            quoted = [self.rng.choice(styles)(word) for word in case.args[split:]]
            case.files["args.rsp"] = self.rng.choice([" ", "\n", "\r\n"]).join(quoted).encode()
            case.args = [*case.args[:split], "@args.rsp"]
        return case

    def bundling(self, plan: Plan, stdio: bool = False) -> Case:
        files = {
            f"in {n}" if n == 2 else f"in{n}": data for n, data in enumerate(plan.entries.values())
        }
        inputs = [
            "/dev/null" if not data and self.chance(0.7) else name for name, data in files.items()
        ]
        stdin, output = None, "bundle"
        if stdio and not plan.in_sections and self.chance(0.5):
            position = self.rng.randrange(len(inputs))
            stdin, inputs[position] = list(files)[position], "-"
        elif stdio:
            output = "-"
        args = self.spell(
            [f"type={plan.file_type}", *plan.options], list(plan.entries), inputs, [output]
        )
        case = Case(args, files, plan.env, stdin)
        if plan.in_sections or plan.compressed:
            case.by_meaning = frozenset([output])
            case.read_back = self.unbundling(plan, b"", list(plan.entries), [])
        return case

    def unbundling(
        self, plan: Plan, bundle: bytes, targets: list[str], options: list[str], stdio: bool = False
    ) -> Case:
        outputs = [f"out{n}" for n in range(len(targets))]
        stdin = "bundle" if stdio and not plan.in_sections and self.chance(0.5) else None
        if stdio and not stdin:
            outputs[0] = "-"
        args = self.spell(
            [f"type={plan.file_type}", "unbundle", *options],
            targets,
            ["-" if stdin else "bundle"],
            outputs,
        )
        rewritten = frozenset(
            name for name, target in zip(outputs, targets, strict=False) if plan.rewritten(target)
        )
        return Case(args, {"bundle": bundle}, stdin=stdin, by_meaning=rewritten)

    def bundled(self, plan: Plan, tool: str = V22) -> bytes:
        result = run(tool, self.bundling(plan), next(self.folders))
        if result.status != 0:
            raise RuntimeError(f"cannot prepare a bundle: {result.stderr!r}")
        return result.outputs["bundle"]

    def near_miss(self, target: str) -> str:
        """A related request, which may or may not match the stored target."""
        kind, rest = target.split("-", 1)
        if "amdgcn-" not in rest:
            return target
        if self.chance(0.4) or target.endswith(tuple(PLAIN_GPUS)):
            return f"{self.rng.choice(['hip', 'hipv4', 'openmp'])}-{rest}"
        return f"{kind}-{rest.split(':')[0]}{self.rng.choice(FEATURES)}"

    def requests(self, stored: list[str]) -> list[str]:
        """At most one request per processor, so that no result depends on search order."""
        wanted = {
            t.split(":")[0]: self.near_miss(t) if self.chance(0.3) else t
            for t in self.some(stored, 4)
        }
        return [*wanted.values(), *[ABSENT] * self.chance(0.2)]

    def lookup_options(self) -> list[str]:
        return [
            name for name in ("allow-missing-bundles", "hip-openmp-compatible") if self.chance(0.45)
        ]

    def bundle_case(self) -> Case:
        return self.maybe_response_file(
            self.bundling(self.maybe_compressed(self.plan()), self.chance(0.2))
        )

    def unbundle_case(self) -> Case:
        plan = self.maybe_compressed(self.plan())
        case = self.unbundling(
            plan,
            self.bundled(plan),
            self.requests(list(plan.entries)),
            self.lookup_options(),
            self.chance(0.2),
        )
        if self.chance(0.2):
            case.files["out0"] = b"stale contents, to be replaced\n" * 50
        return self.maybe_response_file(case)

    def not_a_bundle_case(self) -> Case:
        plan = self.plan()
        data = (
            self.rng.choice(self.fixtures.host_objects)
            if plan.in_sections
            else self.payload(plan.file_type)
        )
        if self.chance(0.25):
            return Case(
                self.spell([f"type={plan.file_type}", "list"], [], ["plain"], []), {"plain": data}
            )
        options = ["allow-missing-bundles"] * self.chance(0.8)
        return replace(
            self.unbundling(plan, data, list(plan.entries), options), by_meaning=frozenset()
        )

    def list_case(self) -> Case:
        plan = self.maybe_compressed(self.plan())
        stdin = "bundle" if self.chance(0.15) else None
        args = self.spell([f"type={plan.file_type}", "list"], [], ["-" if stdin else "bundle"], [])
        return Case(
            args,
            {"bundle": self.bundled(plan)},
            stdin=stdin,
            unordered_stdout=plan.file_type not in TEXT_TYPES and not plan.in_sections,
        )

    def archive_case(self) -> Case:
        host = self.rng.choice(HOSTS)
        devices = self.amd_targets(["hip", "hipv4", "openmp"])[:4] + self.rng.sample(
            OTHER_DEVICES, 1
        )
        members: dict[str, bytes] = {}
        stored: dict[tuple[str, str], bytes] = {}  # (member, target) -> payload
        for name in self.some(
            ["a.o", "kernels.hip.o", "noextension", "a_rather_long_member_name.obj"], 3
        ):
            plan = self.maybe_compressed(
                self.plan(self.rng.choice(["o", "o", "bc"]), [host, *self.some(devices)])
            )
            members[name] = self.bundled(plan)
            stored |= {(name, target): data for target, data in plan.entries.items()}
        if self.chance(0.4):
            members |= {"plain.o": self.rng.choice(self.fixtures.host_objects), "README": b"odd"}
        targets = self.requests([target for _, target in stored])
        options = self.lookup_options() + ["check-input-archive"] * self.chance(0.2)
        case = self.unbundling(Plan("a", {}), make_archive(members), targets, options)
        if any(data.startswith((b"\x7fELF", b"BC\xc0\xde")) for data in stored.values()):
            case.by_meaning = frozenset(f"out{n}" for n in range(len(targets)))
        return case

    def error_case(self) -> Case:
        host, gpu = "host-x86_64-unknown-linux-gnu", "hip-amdgcn-amd-amdhsa--gfx906"
        io = "-input=a -input=b -output=out"
        good = f"-type=bc -targets={host},{gpu} {io}"
        line = self.rng.choice(
            [
                "",
                f"-targets={host},{gpu} {io}",
                f"-type=bc {io}",
                f"-type=bc -targets={host} -input=a",
                f"{good} -type=zip",
                f"{good} -type=a",
                f"{good} -input=a",
                f"{good} -output=more",
                f"{good} -inputs=a",
                f"{good} -outputs=more",
                f"{good} -unbundle",
                f"{good} -list",
                f"{good} -bogus",
                f"{good} stray",
                f"{good} @absent.rsp",
                f"{good} -bundle-align=4k",
                f"{good} -bundle-align=-1",
                f"{good} -compress=yes",
                f"{good} -compression-level=x",
                f"{good} -check-input-archive",
                f"{good} -bundle-align",
                f"{good}/in/absent/folder",
                f"-type=bc -targets={host},{gpu} -input=a -input=absent -output=out",
                f"-type=bc -targets={host},cuda-nvptx64-nvidia-cuda--sm_70 {io}",
                f"-type=bc -targets={host},hip-amdgnc-amd-amdhsa--gfx906 {io}",
                f"-type=bc -targets={host},host-x86_64-pc-linux-gnu {io}",
                f"-type=bc -targets={gpu},openmp-x86_64-pc-linux-gnu {io}",
                f"-type=bc -targets={gpu},{gpu}:xnack+ {io}",
                f"-type=bc -targets={host}, {io}",
                "-type=bc -list",
                "-type=bc -list -input=absent",
                "-type=bc -list -unbundle -input=a",
                "-type=bc -list -input=a -output=out",
                f"-type=bc -list -input=a -targets={gpu}",
                "-type=bc -list -input=damaged",
                f"-type=o -unbundle -input=damaged -targets={gpu} -output=out",
                f"-type=bc -unbundle -input=a -targets={host},{gpu} -output=out",
                f"-type=a -unbundle -input=a -targets={gpu} -output=out -allow-missing-bundles",
                f"-type=bc -unbundle -input=a -targets={gpu} -output=out -allow-missing-bundles"
                " -check-input-archive",
            ]
        )
        damaged = b"CCOB" + struct.pack("<HHQQQ", 3, 1, 48, 100, 0) + b"not a zstd frame"
        return Case(line.split(), {"a": b"first\n", "b": b"second\n", "damaged": damaged})

    def legacy_plan(self, allow_sections: bool = False) -> Plan:
        """The target lists of TensorFlow and of clang 14 to 19.

        No single LLVM version can judge writing these as sections; real_builds.sh does that.
        """
        host, prefix = self.rng.choice(
            [
                ("host-x86_64-unknown-linux", "hip-amdgcn-amd-amdhsa-"),
                ("host-x86_64-unknown-linux", "hipv4-amdgcn-amd-amdhsa--"),
                ("host-x86_64-pc-linux-gnu", "hip-amdgcn-amd-amdhsa-"),
            ]
        )
        targets = [prefix + gpu for gpu in self.some(LEGACY_GPUS, 4)]
        targets.insert(self.rng.choice([0, len(targets)]), host)
        plan = self.plan(self.rng.choice(["o", "o", "o", "bc", "cui", "s"]), targets)
        if plan.in_sections and not allow_sections:
            plan.entries[host], plan.in_sections = b"", False
        if self.chance(0.25):
            plan.options.append("compress")
            plan.compressed = True
        return plan

    def legacy_bundle_case(self) -> Case:
        return replace(self.bundling(self.legacy_plan()), reference=V19, read_back=None)

    def legacy_unbundle_case(self) -> Case:
        plan = self.legacy_plan(allow_sections=True)
        ends_empty = not list(plan.entries.values())[-1]  # LLVM 15 would leave out the padding
        bundle = self.bundled(
            plan, V19 if plan.compressed or ends_empty else self.rng.choice([V15, V19])
        )
        targets = self.some([target for target in plan.entries if not target.startswith("host-")])
        if self.chance(0.4):  # a current toolchain reading an old library
            targets = [target.replace("amdhsa-gfx", "amdhsa--gfx") for target in targets]
        return replace(self.unbundling(plan, bundle, targets, self.lookup_options()), reference=V19)

    def duplicate_case(self) -> Case:
        """Repeating a target with the same bytes must equal naming it once."""
        legacy = self.chance(0.5)
        plan = self.legacy_plan() if legacy else self.maybe_compressed(self.plan())
        case = self.bundling(plan)
        targets, inputs = list(plan.entries), list(case.files)
        for target in self.some(
            [target for target in targets if not target.startswith("host-")], 2
        ):
            position = self.rng.randint(targets.index(target) + 1, len(targets))
            name = f"copy{len(inputs)}"
            case.files[name] = plan.entries[target]
            targets.insert(position, target)
            inputs.insert(position, name)
        args = self.spell([f"type={plan.file_type}", *plan.options], targets, inputs, ["bundle"])
        return replace(
            case,
            args=args,
            reference_args=case.args,
            reference=V19 if legacy else V22,
            read_back=None,
        )


Recipe = Callable[[Generator], Case]
STRICT: dict[Recipe, int] = {
    Generator.bundle_case: 30,
    Generator.unbundle_case: 25,
    Generator.list_case: 8,
    Generator.archive_case: 12,
    Generator.not_a_bundle_case: 7,
    Generator.error_case: 18,
}
TOLERANT: dict[Recipe, int] = {
    Generator.legacy_bundle_case: 1,
    Generator.legacy_unbundle_case: 1,
    Generator.duplicate_case: 1,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "candidate", help="an executable that takes clang-offload-bundler's arguments"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument(
        "--show", type=int, default=10, help="how many failures to print and keep on disk"
    )
    parser.add_argument(
        "--tolerant", action="store_true", help="run the duplicate and legacy cases instead"
    )
    options = parser.parse_args()
    candidate = os.path.abspath(
        shutil.which(options.candidate) or parser.error("candidate is not executable")
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    root = Path(tempfile.mkdtemp(prefix="differential-"))
    fixtures = compile_fixtures(root)
    recipes = TOLERANT if options.tolerant else STRICT

    def attempt(number: int) -> str | None:
        rng, folder = Random(f"{options.seed}/{number}"), root / str(number)
        recipe = rng.choices(list(recipes), list(recipes.values()))[0]
        report = judge(candidate, recipe(Generator(rng, fixtures, folder)), folder)
        return report and f"FAIL {number} ({recipe.__name__}): {report}"

    failed = 0
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        for number, report in enumerate(pool.map(attempt, range(options.cases))):
            failed += report is not None
            if report and failed <= options.show:
                print(report, flush=True)
            else:
                shutil.rmtree(root / str(number))
    if not (failed and options.show):
        shutil.rmtree(root)
    print(f"{options.cases - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
