#!/usr/bin/env python3
"""Compare `obundle disasm` and `diff --code` with llvm-objdump and nvdisasm run on whole files.

With --full, also time one kernel of librocsparse.
"""

import os
import re
import sys
from pathlib import Path

from bench import require
from corpus import ROCSPARSE
from harness import (
    CUDA,
    FIXTURES,
    LLVM,
    Obundle,
    Score,
    argument_parser,
    capture,
    expect_equal,
    prepare,
    run,
    scratch,
)

# The kernels around `scale` call a function and read a table, so their code changes when it grows.
SOURCE = """
#ifdef __HIP__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
#endif
__device__ int table[4] = {2, 3, 5, 7};
__device__ __attribute__((noinline)) int square(int x) { return x * x; }
__global__ void before(int *p) { *p = square(table[*p & 3]); }
__global__ void scale(REAL *p, int n) { for (int i = 0; i < n; i++) p[i] = p[i] / p[n] + 1; }
__global__ void after(int *p) { *p = square(table[*p & 1]) + 1; }
"""
COMPILERS: dict[str, list[str | Path]] = {
    "AMD": [
        *(LLVM / "clang++", "-x", "hip", "-O2", "-nogpuinc", "-nogpulib", "-no-hip-rt", "-fPIC"),
        *("-shared", "--offload-arch=gfx90a,gfx1100,gfx1200", "--offload-compress"),
    ],
    "NVIDIA": [CUDA / "nvcc", "-arch=sm_80", "-shared", "-cudart=none", "-Xcompiler=-fPIC"],
}
WIDE = {"AMD": r"^\+v_\w+_f64", "NVIDIA": r"^\+.*\b(DFMA|DADD|DMUL)\b"}


def float_to_double(obundle: Obundle, vendor: str) -> None:
    with scratch() as work:
        (work / "k.cu").write_text(SOURCE)
        for real in ("float", "double"):
            run(*COMPILERS[vendor], f"-DREAL={real}", "k.cu", "-o", real, cwd=work)
        text = run(obundle.path, "diff", "--code", work / "float", work / "double")
    expect_equal(set(re.findall(r"^\+\+\+ new \S+ (.*)", text, re.M)), {"scale(double*, int)"})
    require("before" not in text and "after" not in text, "another kernel is shown")
    require(bool(re.search(WIDE[vendor], text, re.M)), "there are no 64-bit instructions")


def listed(obundle: Obundle, *arguments: str | Path) -> list[str]:
    text = run(obundle.path, "disasm", *arguments)
    return re.findall(r"^  [0-9a-f]{4,}  (.*?)(?:  // to \w+)?$", text, re.M)


def same_as_objdump(obundle: Obundle, path: Path) -> None:
    for kernel in obundle.json("kernels", path)["kernels"]:
        name = kernel["name"]
        dump = run(LLVM / "llvm-objdump", f"--disassemble-symbols={name}", path)
        lines = re.findall(r"^\t(.*?) *// (\w+):", dump, re.M)
        end = int(lines[0][1], 16) + kernel["code_size"]
        theirs = [text for text, address in lines if int(address, 16) < end]
        expect_equal(listed(obundle, path, "--name", f"^{name}$"), theirs)


def same_as_nvdisasm(obundle: Obundle, path: Path) -> None:
    def plain(text: str) -> str:
        return re.sub(r"\.L_x_\d+", "", " ".join(text.split()))

    theirs = re.findall(r"/\*\w{4}\*/(.*);", run(CUDA / "nvdisasm", "-c", path))
    require(bool(theirs), "nvdisasm printed nothing")
    expect_equal(list(map(plain, listed(obundle, path))), list(map(plain, theirs)))


def time_one_kernel(obundle: Obundle) -> float:
    where: list[str | Path] = [ROCSPARSE.path, "-t", "gfx90a:xnack-"]
    (largest,) = obundle.json("kernels", *where, "--top", "1")["kernels"]
    command = [obundle.path, "disasm", *where, "--name", f"^{re.escape(largest['name'])}$"]
    runs = [capture(command) for _ in range(5)]
    require("s_endpgm" in runs[0][0], "the kernel is not listed to its end")
    return sorted(usage.seconds for _, usage in runs)[2]


def main() -> int:
    options = argument_parser(__doc__).parse_args()
    obundle, score = Obundle(options.obundle), Score()
    prepare([CUDA / "nvdisasm", *([ROCSPARSE.path] if options.full else [])])
    os.environ["PATH"] = os.pathsep.join([str(LLVM), str(CUDA), os.environ["PATH"]])
    for name in ("k906.co", "k908.co", "k1100.co"):
        with score.check(f"{name} as llvm-objdump has it"):
            same_as_objdump(obundle, FIXTURES / "amd" / name)
    for name in ("k80.cubin", "v13_sm_120.cubin"):
        with score.check(f"{name} as nvdisasm has it"):
            same_as_nvdisasm(obundle, FIXTURES / "nvidia" / name)
    for vendor in COMPILERS:
        with score.check(f"{vendor}: float to double shows that kernel alone"):
            float_to_double(obundle, vendor)
    if options.full:
        with score.check("the largest kernel of librocsparse takes under a second"):
            seconds = time_one_kernel(obundle)
            print(f"     {seconds:.2f} s, the median of 5")
            require(seconds < 1, f"it took {seconds:.2f} s")
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
