#!/usr/bin/env python3
"""Shrink real libraries and wheels, then ask the vendors' tools and pip about the results.

They must find the same images as before. No kernel is launched.
"""

import base64
import csv
import hashlib
import sys
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import amd_tools
import corpus
import nvidia_tools
from bench import require
from harness import (
    CACHE,
    CUDA,
    FIXTURES,
    LLVM,
    MB,
    Obundle,
    Score,
    argument_parser,
    digest,
    expect_equal,
    expect_same_items,
    prepare,
    run,
    scratch,
)
from runtime_view import id_once_compressed

ONNXRUNTIME = CACHE / "unpacked/onnxruntime-rocm/onnxruntime/capi/libonnxruntime_providers_rocm.so"
NCCL = CACHE / "unpacked/nccl-cu12/nvidia/nccl/lib/libnccl.so.2"

Judge = Callable[[Path, Path], None]  # takes the original and its shrunk copy


def runtime_sees_the_same(original: Path, shrunk: Path) -> None:
    run(sys.executable, Path(__file__).with_name("runtime_view.py"), original, shrunk)


def keeps_its_build_id(original: Path, shrunk: Path) -> None:
    def build_id(path: Path) -> list[str]:
        return [line for line in run("readelf", "-n", path).splitlines() if "Build ID" in line]

    expect_same_items(build_id(shrunk), build_id(original))


def loads_also_when_stripped(_: Path, shrunk: Path) -> None:
    edits: list[list[str | Path]] = [
        ["true"],
        ["strip"],
        [LLVM / "llvm-strip"],
        ["eu-strip"],
        ["patchelf", "--set-rpath", "$ORIGIN/../a/longer/path"],
    ]
    for edit in edits:
        copy = shrunk.with_name("edited.so")
        run("cp", shrunk, copy)
        run(*edit, copy)
        run(sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", copy)


def bundler_agrees(original: Path, shrunk: Path) -> None:
    def device_code(library: Path) -> list[tuple[int, str, str]]:
        return [(n, target, digest(path)) for n, target, path in amd_tools.code_objects(library)]

    expect_same_items(device_code(shrunk), device_code(original))


def readobj_agrees(original: Path, shrunk: Path) -> None:
    def ids(library: Path) -> list[str]:
        return [entry for entry, _ in amd_tools.readobj_entries(library)]

    expect_same_items(ids(shrunk), map(id_once_compressed, ids(original)))


def cuobjdump_agrees(original: Path, shrunk: Path) -> None:
    expect_same_items(nvidia_tools.images(shrunk), nvidia_tools.images(original))


def dll_agrees(original: Path, shrunk: Path) -> None:
    def images(dll: Path) -> list[tuple[str, str, str]]:
        """cuobjdump for Linux reads no PE file, so it gets the section."""
        with scratch() as directory:
            section = directory / "section.fatbin"
            run("objcopy", "-O", "binary", "--only-section=.nv_fatb", dll, section)
            as_object = "-Ibinary", "-Oelf64-x86-64", "--rename-section=.data=.nv_fatbin"
            run("objcopy", *as_object, section)
            return nvidia_tools.images(section)

    expect_same_items(images(shrunk), images(original))


def nvlink_agrees(original: Path, shrunk: Path) -> None:
    def linked(archive: Path) -> str:
        with scratch() as directory:
            run("cp", archive, directory / "libcudadevrt.a")
            inputs = FIXTURES / "nvidia/rdc.o", "--keep-system-libraries", "libcudadevrt.a"
            run(CUDA / "nvlink", "-arch=sm_90", *inputs, "-o", "out.cubin", cwd=directory)
            require(
                b"memcpy_3d_device" in (directory / "out.cubin").read_bytes(), "nothing was linked"
            )
            return digest(directory / "out.cubin")

    expect_equal(linked(shrunk), linked(original))


def pip_installs_it(original: Path, shrunk: Path) -> None:
    def headers(wheel: Path) -> list[tuple[str, int, tuple[int, ...]]]:
        with zipfile.ZipFile(wheel) as archive:
            return [(m.filename, m.external_attr, m.date_time) for m in archive.infolist()]

    expect_equal(headers(shrunk), headers(original))
    run("unzip", "-tq", shrunk)
    with zipfile.ZipFile(original) as old, zipfile.ZipFile(shrunk) as new:
        (record,) = (name for name in new.namelist() if name.endswith(".dist-info/RECORD"))
        old_rows, new_rows = (
            list(csv.reader(archive.read(record).decode().splitlines())) for archive in (old, new)
        )
        for old_row, (name, listed, size) in zip(old_rows, new_rows, strict=True):
            contents = new.read(name)
            found = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).decode()
            # Published wheels have rows without a hash, which must stay as they are.
            if name == record or contents == old.read(name):
                expect_equal([name, listed, size], old_row)
            else:
                expect_equal((listed, size), (f"sha256={found.rstrip('=')}", str(len(contents))))
    platform = shrunk.stem.rpartition("-")[2].partition(".")[0]
    foreign = "--python-version", "3.12", "--platform", platform, "--only-binary=:all:"
    pip = CACHE / "venv/bin/pip", "install", "-q", "--no-deps", "--no-index", "--no-compile"
    run(*pip, *foreign, "--target", shrunk.with_name("site"), shrunk)


@dataclass(frozen=True)
class Case:
    path: Path
    judges: list[Judge]
    options: tuple[str, ...] = ()
    max_mb: int | None = None


def wheel(package: str) -> Path:
    return next((CACHE / "wheels" / package).glob("*.whl"), CACHE / "wheels" / package / "missing")


def cases(full: bool) -> list[Case]:
    linked: list[Judge] = [runtime_sees_the_same, keeps_its_build_id]
    loadable = [*linked, loads_also_when_stripped]
    unpacked, rocm_6 = CACHE / "unpacked", ("--rocm", "6.2")
    driver_550 = ("--driver", "550")
    small = [
        Case(corpus.ROCRAND.path, [*loadable, bundler_agrees, readobj_agrees], rocm_6),
        Case(corpus.JAX_LINALG_6.path, [*linked, bundler_agrees], rocm_6),
        Case(corpus.NVJPEG_12.path, [*loadable, cuobjdump_agrees], driver_550),
        Case(
            unpacked / "nvjpeg-cu12-windows/nvidia/nvjpeg/bin/nvjpeg64_12.dll",
            [dll_agrees],
            driver_550,
        ),
        Case(wheel("nvjpeg-cu12"), [pip_installs_it], driver_550),
    ]
    large = [
        Case(ONNXRUNTIME, [*linked, readobj_agrees], rocm_6, max_mb=37),
        Case(wheel("onnxruntime-rocm"), [pip_installs_it], rocm_6, max_mb=35),
        Case(corpus.ROCSPARSE.path, [*loadable, readobj_agrees], rocm_6, max_mb=135),
        Case(NCCL, [*loadable, cuobjdump_agrees], driver_550, max_mb=290),
    ]
    return small + large if full else small


def check_size(obundle: Obundle, case: Case, shrunk: Path) -> None:
    obundle.json("shrink", case.path, *case.options, "-o", shrunk)
    before, after = case.path.stat().st_size, shrunk.stat().st_size
    estimate = obundle.json("size", case.path)["waste"]["compression_estimate"]
    print(f"     {before / MB:.1f} -> {after / MB:.1f} MB; `size` promised {estimate / MB:.1f} MB")
    require(after < before and after <= (case.max_mb or before) * MB, "it is too large")
    # With 2 MiB pages, part of the saving is a hole.
    saving = 512 * (case.path.stat().st_blocks - shrunk.stat().st_blocks)
    require(abs(estimate - saving) <= saving / 5, "the estimate is 20% off")


def check_linking(obundle: Obundle) -> None:
    archive = CACHE / f"unpacked/cuda-runtime/{corpus.CU13}/libcudadevrt.a"
    with scratch() as directory:
        output = directory / "out.a"
        for job in ["shrink", "--level", "19"], ["prune", "--keep", "sm_90", "--compress"]:
            obundle.json(*job, archive, "-o", output)
            require(digest(output) != digest(archive), "nothing was rewritten")
            nvlink_agrees(archive, output)


def main() -> int:
    arguments = argument_parser(__doc__).parse_args()
    obundle, score, selected = Obundle(arguments.obundle), Score(), cases(arguments.full)
    prepare(case.path for case in selected)
    for case in selected:
        with scratch() as directory:
            name, shrunk = case.path.name, directory / case.path.name
            with score.check(f"{name}: size and estimate"):
                check_size(obundle, case, shrunk)
            with score.check(f"{name}: shrinking twice changes nothing"):
                obundle.json("shrink", shrunk, *case.options, "-o", directory / "again")
                expect_equal(digest(directory / "again"), digest(shrunk))
            for judge in case.judges:
                with score.check(f"{name}: {judge.__name__.replace('_', ' ')}"):
                    judge(case.path, shrunk)
    with score.check("libcudadevrt.a: nvlink links the same cubin"):
        check_linking(obundle)
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
