#!/usr/bin/env python3
"""Takes the stacks of stacks.sh to their floor for one GPU. Real runtimes judge the results.

bench_stacks.py target/release/obundle STACKS [--only rocm] [--no-baseline]

It needs runtimes/install.sh, and 4 GB of temporary space.
"""

import base64
import csv
import json
import os
import resource
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from bench import require
from harness import MB, Obundle, Score, argument_parser, capture, digest, expect_equal, run, scratch

RUNTIMES = Path(__file__).resolve().parent / "runtimes"
MAX_PEAK = 700 * MB
MAX_TIME_RATIO = 0.75


@dataclass(frozen=True)
class Job:
    stack: str
    gpu: str
    options: str
    max_length: int
    emptied: tuple[str, ...] = ()
    """The packages whose only device code is in the files that --remove names."""


ROCM = Job("rocm", "gfx1100", "--compress --rocm 6.4", 580 * MB)
TORCH = Job(
    "torch",
    "H100",
    "--compress --drop debug,symbols,prelink --link-duplicates"
    " --remove '*.a' --remove '*_sm_{75,80,89,100}.bc'",
    3450 * MB,
    emptied=("nvidia-cuda-runtime",),
)

USE_TORCH = """
import torch, triton, triton.language as tl
from triton.backends.compiler import GPUTarget
assert (torch.ones(64, 64) @ torch.ones(64, 64)).sum() == 64**3

@triton.jit
def double(p):
    at = p + tl.arange(0, 128)
    tl.store(at, tl.load(at) * 2)

source = triton.compiler.ASTSource(fn=double, signature={"p": "*fp32"})
assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"][:4] == b"\\x7fELF"
"""


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def warm(tree: Path) -> None:
    """Reads it into the page cache."""
    run("bash", "-c", 'tar -C "$0" -c . | wc -c', tree)


def length(tree: Path) -> int:
    """Of the regular files, with hard links counted once."""
    files = (path.lstat() for path in tree.rglob("*") if path.is_file() and not path.is_symlink())
    return sum({file.st_ino: file.st_size for file in files}.values())


def verdicts(obundle: Obundle, tree: Path, gpu: str) -> dict[str, str]:
    report = obundle.json("check", "--by", "package", "--gpu", gpu, tree, statuses=(0, 1))
    return {it["name"].replace(str(tree), "."): it["verdict"] for it in report["packages"]}


def prune(obundle: Obundle, score: Score, job: Job, old: Path, new: Path, baseline: bool) -> None:
    """Makes `new`, and checks what holds for any stack."""
    arguments = ["prune", "--keep", job.gpu, *shlex.split(job.options)]
    warm(old)
    start = cpu_seconds()
    _, usage = capture([obundle.path, *arguments, old, "-o", new])
    cpu, after = cpu_seconds() - start, length(new)
    print(
        f"     {job.stack}: {length(old) / MB:.0f} to {after / MB:.1f} MB in {usage.seconds:.1f} s,"
        f" {cpu:.1f} s of CPU and {usage.peak // MB} MB"
    )
    with score.check(f"{job.stack}: size and memory"):
        require(after <= job.max_length, f"{after // MB} MB are left")
        require(usage.peak <= MAX_PEAK, f"it took {usage.peak // MB} MB")
    if baseline:
        with score.check(f"{job.stack}: time"):
            warm(old)
            start = cpu_seconds()
            pipe = 'set -o pipefail; tar -C "$0" -c . | zstd -9 -T2 | wc -c'
            _, theirs = capture(["bash", "-c", pipe, old])
            print(f"     tar | zstd: {theirs.seconds:.1f} s, {cpu_seconds() - start:.1f} s of CPU")
            ratio = usage.seconds / theirs.seconds
            require(ratio <= MAX_TIME_RATIO, f"it took {ratio:.2f} of the time of tar | zstd")
            require(cpu / usage.seconds > 1.5, "it did not use both cores")
    with score.check(f"{job.stack}: the verdicts on {job.gpu} stay"):
        expected = verdicts(obundle, old, job.gpu) | dict.fromkeys(job.emptied, "host-only")
        expect_equal(verdicts(obundle, new, job.gpu), expected)
    with score.check(f"{job.stack}: diff finds nothing lost"):
        run(obundle.path, "diff", "--gpu", job.gpu, "--exit-code", old, new)
    with score.check(f"{job.stack}: a second run changes nothing"):
        again = obundle.json(*arguments, "--in-place", new)
        expect_equal([again[key] for key in ("files", "removed", "linked")], [[], [], []])
    with score.check(f"{job.stack}: size foretells the total"):
        start = cpu_seconds()
        plan = obundle.json("size", "--gpu", job.gpu, old)
        taken = [it for it in plan["savings"] if it["option"].split()[-1] in "prune " + job.options]
        left = plan["total"] - sum(step["bytes"] for step in taken)
        steps = ", ".join(f"{it['option']} {it['bytes'] / MB:.0f}" for it in plan["savings"])
        print(f"     {steps}; leaves {left / MB:.1f} MB; {cpu_seconds() - start:.1f} s of CPU")
        require(abs(left - after) <= after / 10, f"it foretells {left // MB} MB")


def check_rocm(obundle: Obundle, score: Score, old: Path, new: Path) -> None:
    def probe(gpu: str, *settings: str) -> None:
        run(RUNTIMES / "rocblas.py", new, gpu, *settings)
        # Debian's hipBLASLt has no files for gfx1030, and ships compressed bundles, which its
        # comgr's cache mixes up.
        if settings and gpu != "gfx1030":
            run(RUNTIMES / "rocblas.py", new, gpu, "--hipblaslt", *settings)

    with score.check(f"rocm: rocBLAS and hipBLASLt find their kernels on {ROCM.gpu}"):
        probe(ROCM.gpu, "AMD_COMGR_CACHE=0")
    for gpu, has_version in (("gfx90a", True), ("gfx1030", True), (ROCM.gpu, False)):
        options = shlex.split(ROCM.options) if has_version else ["--compress"]
        with score.check(f"rocm: so they do after --keep {gpu} {shlex.join(options)}"):
            shutil.rmtree(new)
            run(obundle.path, "prune", "--keep", gpu, *options, old, "-o", new)
            print(f"     {length(new) / MB:.1f} MB")
            probe(gpu, *["AMD_COMGR_CACHE=0"] * has_version)


def check_records(site: Path) -> None:
    listed = set()
    for record in site.glob("*.dist-info/RECORD"):
        for name, recorded, _ in csv.reader(record.read_text().splitlines()):
            # pip --target moves scripts and data files, and does not say so in RECORD.
            path = site / name.removeprefix("../../")
            listed.add(path)
            if recorded:
                actual = base64.urlsafe_b64encode(bytes.fromhex(digest(path))).decode()
                expect_equal(f"{name} sha256={actual.rstrip('=')}", f"{name} {recorded}")
    expect_equal({path for path in site.rglob("*") if path.is_file()} - listed, set())


def check_torch(obundle: Obundle, score: Score, old: Path, new: Path) -> None:
    with score.check("torch: check takes at most three times as long as kernels, and 500 MB"):
        commands = ("kernels --json -t sm_90", "check --by package --gpu H100")
        warm(old)
        kernels, check = (capture([obundle.path, *it.split(), old])[1] for it in commands)
        print(f"     {check.seconds:.1f} s and {check.peak // MB} MB, to {kernels.seconds:.1f} s")
        require(check.seconds <= 3 * kernels.seconds and check.peak < 500 * MB, "it takes more")
    with score.check("torch: every hash in RECORD holds"):
        check_records(new)
    with score.check("torch: it multiplies, Triton compiles for sm_90, and pip is content"):
        python = ["env", f"PYTHONPATH={new}", f"TRITON_HOME={new.parent}", sys.executable, "-B"]
        (new.parent / "use.py").write_text(USE_TORCH)
        run(*python, new.parent / "use.py")
        run(sys.executable, "-m", "venv", new.parent / "venv")
        run(*python[:3], new.parent / "venv/bin/python", "-B", "-m", "pip", "check")
    for name in ("libtorch_cuda.so", "libcublas.so.13", "libcusparse.so.12", "libnccl.so.2"):
        with score.check(f"torch: the driver loads the same images from {name}"):
            loads: list[str | Path] = [RUNTIMES / "loads.py", "--runtime", "cuda-595"]
            images = []
            for tree in (old, new):
                library = next(tree.rglob(name))
                # It does not start without the real libc10.
                beside = ["--libraries", str(library.parent)] * (name == "libtorch_cuda.so")
                text, _ = capture([*loads, "--gpu", "sm_90", *beside, library], statuses=(0, 1))
                images.append(
                    [(it["image"], it["resolved"]) for it in json.loads(text)["containers"]]
                )
            require(any(resolved for _, resolved in images[0]), "the original loads nothing")
            require(images[0] == images[1], "other images are loaded")
    for gpu in ("A100", "B200"):
        with score.check(f"torch: the result fails on {gpu}"):
            found = verdicts(obundle, new, gpu)
            for name in ("torch", "nvidia-cublas", "nvidia-cudnn-cu13", "nvidia-nccl-cu13"):
                require(found[name] in ("no", "partial"), f"{name} is {found[name]}")


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("stacks", type=Path)
    parser.add_argument("--only", choices=["rocm", "torch"])
    parser.add_argument("--no-baseline", action="store_true", help="do not time tar | zstd")
    args = parser.parse_args()
    obundle, score = Obundle(args.obundle), Score()
    os.environ["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
    for job, check in ((ROCM, check_rocm), (TORCH, check_torch)):
        if args.only in (None, job.stack):
            with scratch() as work:
                old, new = (args.stacks / job.stack).resolve(), work / job.stack
                prune(obundle, score, job, old, new, not args.no_baseline)
                check(obundle, score, old, new)
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
