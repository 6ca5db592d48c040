#!/usr/bin/env python3
"""Launch kernels from a shrunk and from a pruned cuRAND, on this machine's NVIDIA GPU.

Each library generates numbers with several generators, in a process of its own. They must equal
those of the original bit for bit. It needs the driver and a libcurand, and no toolkit.
"""

import argparse
import ctypes
import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

COUNT, SEED = 1 << 20, 1234
GENERATORS = {"xorwow": 101, "mrg32k3a": 121, "mtgp32": 141, "mt19937": 142, "philox": 161}
COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR = 75, 76


def call(library: ctypes.CDLL, name: str, *arguments: object) -> None:
    if status := getattr(library, name)(*arguments):
        raise OSError(f"{name} failed with status {status}")


def start_driver() -> tuple[ctypes.CDLL, str]:
    """The driver, with a context on the first GPU, and that GPU's target."""
    driver = ctypes.CDLL("libcuda.so.1")
    device, context = ctypes.c_int(), ctypes.c_void_p()
    call(driver, "cuInit", 0)
    call(driver, "cuDeviceGet", ctypes.byref(device), 0)
    call(driver, "cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call(driver, "cuCtxSetCurrent", context)
    major, minor = ctypes.c_int(), ctypes.c_int()
    call(driver, "cuDeviceGetAttribute", ctypes.byref(major), COMPUTE_CAPABILITY_MAJOR, device)
    call(driver, "cuDeviceGetAttribute", ctypes.byref(minor), COMPUTE_CAPABILITY_MINOR, device)
    return driver, f"sm_{major.value}{minor.value}"


def generate(path: Path) -> Iterator[str]:
    """A line with the hash of the numbers, for each generator and distribution."""
    driver, _ = start_driver()
    curand = ctypes.CDLL(str(path))
    count, size = ctypes.c_size_t(COUNT), ctypes.c_size_t(4 * COUNT)
    on_device, on_host = ctypes.c_uint64(), ctypes.create_string_buffer(4 * COUNT)
    call(driver, "cuMemAlloc_v2", ctypes.byref(on_device), size)
    normal = [ctypes.c_float(0), ctypes.c_float(1)]
    for name, kind in GENERATORS.items():
        generator = ctypes.c_void_p()
        call(curand, "curandCreateGenerator", ctypes.byref(generator), kind)
        call(curand, "curandSetPseudoRandomGeneratorSeed", generator, ctypes.c_uint64(SEED))
        for distribution, parameters in (("Uniform", []), ("Normal", normal)):
            call(driver, "cuMemsetD8_v2", on_device, 0, size)
            call(curand, f"curandGenerate{distribution}", generator, on_device, count, *parameters)
            call(driver, "cuCtxSynchronize")
            call(driver, "cuMemcpyDtoH_v2", on_host, on_device, size)
            if not any(on_host.raw):
                raise OSError(f"{name} generated only zeros")
            yield f"{name} {distribution} {hashlib.sha256(on_host.raw).hexdigest()}"
        call(curand, "curandDestroyGenerator", generator)


def numbers_from(library: Path) -> str:
    command = [sys.executable, __file__, "--generate", str(library)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    return done.stdout if done.returncode == 0 else ""


def main() -> int:
    if sys.argv[1:2] == ["--generate"]:
        print(*generate(Path(sys.argv[2])), sep="\n")
        return 0
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("obundle", type=Path, help="the program to check")
    parser.add_argument(
        "curand", type=Path, nargs="?", help="libcurand.so.10 [default: from install.sh --full]"
    )
    arguments = parser.parse_args()
    try:
        _, gpu = start_driver()
    except OSError as error:
        print(f"this check needs an NVIDIA GPU and its driver: {error}", file=sys.stderr)
        return 2
    from harness import CACHE

    original = arguments.curand or CACHE / "unpacked/curand-cu12/nvidia/curand/lib/libcurand.so.10"
    if not (expected := numbers_from(original.absolute())):
        print(f"the original {original} does not run on this {gpu}", file=sys.stderr)
        return 2

    jobs = {
        "shrunk": ["shrink"],
        "pruned": ["prune", "--keep", gpu],
        "pruned-and-shrunk": ["prune", "--keep", gpu, "--compress"],
    }
    failed = 0
    with tempfile.TemporaryDirectory() as directory:
        for name, job in jobs.items():
            output = Path(directory, f"{name}.so")
            subprocess.run([arguments.obundle, *job, original, "-o", output], check=True)
            is_right = output.stat().st_size < original.stat().st_size
            is_right = is_right and numbers_from(output) == expected
            print(f"{'ok  ' if is_right else 'FAIL'} {name} on {gpu}", flush=True)
            failed += not is_right
    print(f"{len(jobs) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
