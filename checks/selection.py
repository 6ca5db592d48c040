#!/usr/bin/env python3
"""Compare `obundle check --gpu` with the vendors' own choice of image, without a GPU.

For AMD the judge is the comgr lookup that the HIP runtime calls on plain bundles. For NVIDIA it is
what nvlink accepts of cubins and ptxas of PTX. Jetson parts are left out: there the linker accepts
more than the driver is said to.
"""

import struct
import sys
from collections.abc import Callable
from functools import cache
from itertools import product
from pathlib import Path
from random import Random

import amd_tools
import corpus
from bench import HOST, MAGIC
from harness import (
    CUDA,
    FIXTURES,
    LLVM,
    Obundle,
    Score,
    argument_parser,
    capture,
    expect_same_items,
    prepare,
    run,
    scratch,
)

# Processors that Debian's comgr knows, with the features each has.
AMD_PROCESSORS = {
    "gfx803": [],
    "gfx900": ["xnack"],
    "gfx906": ["sramecc", "xnack"],
    "gfx908": ["sramecc", "xnack"],
    "gfx90a": ["sramecc", "xnack"],
    "gfx1010": ["xnack"],
    "gfx1030": [],
    "gfx1031": [],
}
NVIDIA_GPUS = [f"sm_{n}" for n in (75, 80, 86, 89, 90, 100, 103, 107, 120, 121)]

Verdicts = dict[Path, dict[str, str]]  # by file, then by GPU


def amd_targets(settings: list[str]) -> list[str]:
    """Every target ID whose features take the given settings; "" leaves the feature out."""
    return [
        processor
        + "".join(f":{name}{sign}" for name, sign in zip(names, signs, strict=True) if sign)
        for processor, names in AMD_PROCESSORS.items()
        for signs in product(settings, repeat=len(names))
    ]


def plain_bundle(entries: list[tuple[str, bytes]]) -> bytes:
    """Written here because LLVM's bundler refuses repeated and overlapping targets."""
    table, payloads = MAGIC + struct.pack("<Q", len(entries)), b""
    for entry, data in entries:
        table += struct.pack("<3Q", 4096 + len(payloads), len(data), len(entry)) + entry.encode()
        payloads += data + bytes(-len(data) % 4096)
    return table.ljust(4096, b"\0") + payloads


def amd_bundles(directory: Path, mixtures: int) -> list[Path]:
    """One bundle per target, some odd ones, and seeded mixtures."""
    targets, code = amd_targets(["", "+", "-"]), {}
    for target in targets:
        flags = ["-target", "amdgcn-amd-amdhsa", "-nogpulib", "-mcode-object-version=4", "-O2"]
        run(LLVM / "clang", *flags, f"-mcpu={target}", FIXTURES / "src/k.cl", "-o", directory / "k")
        code[target] = (directory / "k").read_bytes()

    def entry(target: str, prefix: str = "hipv4-amdgcn-amd-amdhsa--") -> tuple[str, bytes]:
        return prefix + target, code[target]

    host, good = (HOST, b""), entry("gfx908")
    contents = {target: [host, entry(target)] for target in targets} | {
        "no-host": [good],
        "repeated": [host, good, good],
        "overlapping": [host, entry("gfx908:xnack-"), good],
        "empty-then-good": [host, (good[0], b""), good],
        "kind-hip": [host, entry("gfx908", "hip-amdgcn-amd-amdhsa--")],
        "kind-openmp": [host, entry("gfx908", "openmp-amdgcn-amd-amdhsa--")],
        "environment-unknown": [host, entry("gfx908", "hipv4-amdgcn-amd-amdhsa-unknown-")],
        "environment-missing": [host, entry("gfx908", "hipv4-amdgcn-amd-amdhsa-")],
        "features-reversed": [
            host,
            (good[0] + ":xnack-:sramecc+", code["gfx908:sramecc+:xnack-"]),
        ],
    }
    rng = Random(1)
    for number in range(mixtures):
        contents[f"mixture{number}"] = [host, *map(entry, rng.sample(targets, rng.randint(2, 8)))]
    for name, entries in contents.items():
        (directory / name).write_bytes(plain_bundle(entries))
    return [directory / name for name in contents]


def comgr_verdicts(directory: Path, full: bool) -> Verdicts:
    gpus = amd_targets(["+", "-"])

    def verdicts(bundles: list[bytes]) -> dict[str, str]:
        found = {gpu: [bool(amd_tools.comgr_lookup(b, gpu)) for b in bundles] for gpu in gpus}
        return {
            gpu: "native" if all(hits) else "partial" if any(hits) else "no"
            for gpu, hits in found.items()
        }

    libraries = [FIXTURES / "amd/two.so", FIXTURES / "amd/partial.so", corpus.ROCRAND.path]
    bundles = amd_bundles(directory, mixtures=1000 if full else 100)
    return {path: verdicts([path.read_bytes()]) for path in bundles} | {
        path: verdicts(list(amd_tools.bundles(path))) for path in libraries
    }


def variants(gpu: str) -> list[str]:
    """The targets that name exactly this GPU."""
    number = int(gpu.removeprefix("sm_"))
    return [gpu, *[gpu + "a"] * (number >= 90), *[gpu + "f"] * (number >= 100)]


def nvidia_verdicts(directory: Path, full: bool) -> Verdicts:
    targets = [target for gpu in NVIDIA_GPUS for target in variants(gpu)]
    template = (FIXTURES / "src/k.ptx.in").read_text().replace("@VERSION@", "9.5")
    for target in targets:
        (directory / f"{target}.ptx").write_text(template.replace("@TARGET@", target))
        assemble = CUDA / "ptxas", f"-arch={target}", f"{target}.ptx"
        run(*assemble, "-o", f"{target}.cubin", cwd=directory)
        run(*assemble, "-c", "-o", f"{target}.relocatable.cubin", cwd=directory)

    @cache
    def accepts(tool: str, file: str, gpu: str) -> bool:
        def yields_kernel(arch: str) -> bool:
            command = [str(CUDA / tool), f"-arch={arch}", file, "-o", "out.cubin"]
            if capture(command, directory, statuses=(0, 1, 255))[1].status != 0:
                return False
            # nvlink may pass over an input that does not fit, and succeed.
            return b".text.k\0" in (directory / "out.cubin").read_bytes()

        return any(map(yields_kernel, variants(gpu)))

    def verdicts(cubins: list[str], ptx: list[str]) -> dict[str, str]:
        def verdict(gpu: str) -> str:
            if any(accepts("nvlink", f"{target}.relocatable.cubin", gpu) for target in cubins):
                return "native"
            return "jit" if any(accepts("ptxas", f"{target}.ptx", gpu) for target in ptx) else "no"

        return {gpu: verdict(gpu) for gpu in NVIDIA_GPUS}

    def fatbin(cubins: list[str], ptx: list[str]) -> Path:
        path = directory / f"cubin-{'-'.join(cubins)}.ptx-{'-'.join(ptx)}.fatbin"
        images = [f"--image3=kind=elf,sm={t[3:]},file={t}.cubin" for t in cubins]
        images += [f"--image3=kind=ptx,sm={t[3:]},file={t}.ptx" for t in ptx]
        run(CUDA / "fatbinary", "-64", f"--create={path}", *images, cwd=directory)
        return path

    rng = Random(1)
    mixtures: list[tuple[list[str], list[str]]] = [([target], []) for target in targets]
    mixtures += [([], [target]) for target in targets]
    for _ in range(500 if full else 50):
        mixtures.append((rng.sample(targets, rng.randint(1, 3)), rng.sample(targets, 1)))
    return (
        {directory / f"{target}.cubin": verdicts([target], []) for target in targets}
        | {directory / f"{target}.ptx": verdicts([], [target]) for target in targets}
        | {fatbin(*mixture): verdicts(*mixture) for mixture in mixtures}
    )


def check_verdicts(obundle: Obundle, expected: Verdicts, gpus: list[str]) -> None:
    theirs = [(path.name, gpu, by_gpu[gpu]) for path, by_gpu in expected.items() for gpu in gpus]
    flags = [f"--gpu={gpu}" for gpu in gpus]
    fails = any(verdict in ("partial", "no") for _, _, verdict in theirs)
    results = obundle.json("check", *expected, *flags, statuses=(int(fails),))["results"]
    expect_same_items(((Path(r["path"]).name, r["gpu"], r["verdict"]) for r in results), theirs)


def main() -> int:
    arguments = argument_parser(__doc__).parse_args()
    obundle, score = Obundle(arguments.obundle), Score()
    prepare([corpus.ROCRAND.path])
    judges: dict[str, Callable[[Path, bool], Verdicts]] = {
        "comgr": comgr_verdicts,
        "nvlink and ptxas": nvidia_verdicts,
    }
    for name, judge in judges.items():
        with scratch() as directory:
            expected = judge(directory, arguments.full)
            gpus = list(next(iter(expected.values())))
            for gpu in gpus:
                with score.check(f"{gpu}: {len(expected)} files agree with {name}"):
                    check_verdicts(obundle, expected, [gpu])
            with score.check(f"all {len(gpus)} GPUs at once agree with {name}"):
                check_verdicts(obundle, expected, gpus)
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
