#!/usr/bin/env python3
"""Compare the occupancy in `obundle kernels` with the vendors' own, on generated kernels.

For AMD the judge is clang's kernel-resource-usage remark. For NVIDIA it is cuda_occupancy.h, given
the resources that ptxas reports and the device limits in CCCL's architecture traits.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from random import Random

from harness import (
    CACHE,
    CUDA,
    LLVM,
    Obundle,
    Score,
    argument_parser,
    expect_same_items,
    prepare,
    run,
    scratch,
)

KIB = 1024
OLDER_PTXAS = CACHE / "cuda12/nvidia/cuda_nvcc/bin/ptxas"
OLDEST_PTXAS = CACHE / "cuda11/nvidia/cuda_nvcc/bin/ptxas"


@dataclass(frozen=True)
class Launch:
    block_size: int | None = None
    dynamic_shared: int = 0

    def flags(self) -> list[str]:
        size = ["--block-size", str(self.block_size)] if self.block_size else []
        return [*size, "--dynamic-shared", str(self.dynamic_shared)]


def occupancies(obundle: Obundle, file: Path, launch: Launch) -> list[tuple[str, int]]:
    report = obundle.json("kernels", *launch.flags(), file)
    return [(kernel["name"], kernel["occupancy"]) for kernel in report["kernels"]]


def output_and_remarks(*command: str | Path) -> str:
    return run("sh", "-c", '"$@" 2>&1', "sh", *command)


def skewed(random: Random, most: int) -> int:
    """Mostly small numbers, so that no one resource is always the limit."""
    return int(most * random.random() ** 3)


# AMD

AMD_KERNELS = 48
AMD_MODES = [["-mwavefrontsize64"], ["-mcumode"], ["-mwavefrontsize64", "-mcumode"]]
AMD_WITH_MODES = ["gfx1010", "gfx1030", "gfx1100", "gfx1102", "gfx1201"]
AMD_WITH_AGPRS = ("gfx908", "gfx90a", "gfx942", "gfx950", "gfx9-4")
AMD_LDS = {"gfx6": 32 * KIB, "gfx950": 160 * KIB, "gfx125": 320 * KIB}
# The blocks in which LDS is handed out: LLVM's AMDGPUUsage, and from gfx1030 Mesa's.
AMD_LDS_BLOCK = {"gfx6": 256, "gfx950": 1280, "gfx125": 2048, "gfx101": 512, "gfx10-1": 512}
AMD_LDS_BLOCK["gfx1"] = 1024


def amd_processors() -> list[str]:
    listing = output_and_remarks(LLVM / "clang", "--target=amdgcn", "--print-supported-cpus")
    return re.findall(r"^\s+(gfx\S+)$", listing, re.M)


def amd_source(processor: str, launch: Launch, built_in: bool) -> str:
    """Kernels with forced register counts, some of them padded to limit their occupancy.

    clang knows nothing of launches, so with `built_in` the launch is compiled into the kernels.
    Nor does clang 22 round LDS up to whole blocks, so it is then given the rounded amount.
    """
    random = Random(processor)
    most_lds = next((n for name, n in AMD_LDS.items() if processor.startswith(name)), 64 * KIB)
    block = next((n for name, n in AMD_LDS_BLOCK.items() if processor.startswith(name)), 512)
    kernels = []
    for index in range(AMD_KERNELS):
        clobbers = [f"v{skewed(random, 255)}", f"s{random.randrange(96)}"]
        if processor.startswith(AMD_WITH_AGPRS) and random.random() < 0.5:
            clobbers.append(f"a{random.randrange(100)}")
        size = random.choice([32, 64, 96, 128, 192, 256, 320, 512, 768, 1024])
        bound = f"amdgpu_flat_work_group_size(1, {size})"
        if random.random() < 0.3:
            bound = f"reqd_work_group_size({size}, 1, 1)"
        if launch.block_size:
            least = launch.block_size if built_in else 1
            bound = f"amdgpu_flat_work_group_size({least}, {launch.block_size})"
        if random.random() < 0.3:
            bound += f", amdgpu_waves_per_eu(1, {random.randint(1, 10)})"
        lds = skewed(random, most_lds - launch.dynamic_shared) // 4 * 4
        if built_in:
            lds += launch.dynamic_shared
            lds += -lds % block
        use_lds = f"volatile local int lds[{lds // 4}]; lds[i] = i;" if lds else ""
        quoted = ", ".join(f'"{register}"' for register in clobbers)
        kernels.append(
            f"kernel __attribute__(({bound})) void k{index}(int i)"
            f' {{ {use_lds} __asm volatile("" ::: {quoted}); }}'
        )
    return "\n".join(kernels)


def compile_amd(source: str, flags: list[str], output: Path) -> list[tuple[str, int]]:
    """Return the occupancy that clang reports for each kernel."""
    output.with_suffix(".cl").write_text(source)
    options = ["--target=amdgcn-amd-amdhsa", "-nogpulib", "-O1", "-w", "-c", *flags]
    options.append("-Rpass-analysis=kernel-resource-usage")
    remarks = output_and_remarks(LLVM / "clang", *options, output.with_suffix(".cl"), "-o", output)
    found = re.findall(r"Function Name: (k\d+) .*?Occupancy \S+ (\d+)", remarks, re.S)
    return [(name, int(waves)) for name, waves in found]


def check_amd(obundle: Obundle, score: Score, work: Path) -> None:
    cases: list[tuple[str, list[str], Launch]] = [(name, [], Launch()) for name in amd_processors()]
    cases += [(name, mode, Launch()) for name in AMD_WITH_MODES for mode in AMD_MODES]
    for name in ["gfx803", "gfx908", "gfx942", "gfx1030", "gfx1100", "gfx1250"]:
        cases += [(name, [], Launch(64, 2 * KIB)), (name, [], Launch(384, 20 * KIB))]
    for processor, mode, launch in cases:
        with score.check(" ".join([processor, *mode, *launch.flags()]), quiet=True):
            flags, file = [f"-mcpu={processor}", *mode], work / "kernels.co"
            theirs = compile_amd(amd_source(processor, launch, built_in=True), flags, file)
            compile_amd(amd_source(processor, launch, built_in=False), flags, file)
            expect_same_items(occupancies(obundle, file, launch), theirs)


# NVIDIA

NVIDIA_KERNELS = 40
NVIDIA_LAUNCHES = [Launch(), Launch(None, 30 * KIB), Launch(32), Launch(200, 5000), Launch(1024)]
NVIDIA_TOOLKITS = [
    (OLDEST_PTXAS, "7.8", [86, 90]),
    (OLDER_PTXAS, "8.8", [50, 52, 53, 60, 61, 62, 70, 90, 100]),
    (CUDA / "ptxas", "9.5", [75, 80, 86, 87, 88, 89, 90, 100, 103, 107, 110, 120, 121]),
]

CALCULATOR = r"""
#include <cuda/devices>
#include <cuda_occupancy.h>
#include <cstdio>
#include <cstdlib>

// Arguments: SM, block size or 0, dynamic shared memory; then for each kernel its registers,
// static shared memory, barriers and launch bound. Prints each kernel's warps per SM.
int main(int argc, char **argv) {
  int sm = atoi(argv[1]), dynamic = atoi(argv[3]);
  auto traits = cuda::arch_traits_for(cuda::compute_capability{sm});
  cudaOccDeviceProp device;
  device.computeMajor = sm / 10;
  device.computeMinor = sm % 10;
  device.maxThreadsPerBlock = traits.max_threads_per_block;
  device.maxThreadsPerMultiprocessor = traits.max_threads_per_multiprocessor;
  device.regsPerBlock = traits.max_registers_per_block;
  device.regsPerMultiprocessor = traits.max_registers_per_multiprocessor;
  device.warpSize = traits.warp_size;
  device.sharedMemPerBlock = traits.max_shared_memory_per_block;
  device.sharedMemPerMultiprocessor = traits.max_shared_memory_per_multiprocessor;
  device.sharedMemPerBlockOptin = traits.max_shared_memory_per_block_optin;
  device.reservedSharedMemPerBlock = traits.reserved_shared_memory_per_block;
  device.numSms = 1;
  cudaOccDeviceState state;
  for (int i = 4; i < argc; i += 4) {
    cudaOccFuncAttributes kernel;
    kernel.numRegs = atoi(argv[i]);
    kernel.sharedSizeBytes = atoi(argv[i + 1]);
    kernel.numBlockBarriers = atoi(argv[i + 2]);
    kernel.maxThreadsPerBlock = atoi(argv[i + 3]);
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    kernel.maxDynamicSharedSizeBytes = dynamic;
    int grid, size = atoi(argv[2]);
    if (!size && cudaOccMaxPotentialOccupancyBlockSize(&grid, &size, &device, &kernel, &state,
                                                       size_t(dynamic)))
      return 1;
    // The calculator ignores the launch bound here, but the launch would fail.
    cudaOccResult result = {};
    if (size && size <= kernel.maxThreadsPerBlock &&
        cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, size, dynamic))
      return 1;
    printf("%d\n", result.activeBlocksPerMultiprocessor * ((size + 31) / 32));
  }
}
"""


@dataclass(frozen=True)
class PtxKernel:
    name: str
    live_values: int
    shared: int
    barriers: int
    max_threads: int | None

    def text(self) -> str:
        values = range(self.live_values)
        lines = [f".visible .entry {self.name}(.param .u64 p)"]
        lines += [f".maxntid {self.max_threads}"] if self.max_threads else []
        lines += ["{", f".reg .b32 %r<{len(values)}>;", ".reg .b64 %p;", "ld.param.u64 %p, [p];"]
        lines += [f"ld.volatile.global.u32 %r{i}, [%p + {4 * i}];" for i in values]
        if self.shared:
            lines += [f".shared .align 4 .b8 s[{self.shared}];", "st.volatile.shared.u32 [s], %r0;"]
        lines += [f"bar.sync {self.barriers - 1};"] if self.barriers else []
        lines += [f"st.volatile.global.u32 [%p + {4 * i}], %r{i};" for i in reversed(values)]
        return "\n".join([*lines, "ret;", "}"])


def ptx_kernels(random: Random) -> list[PtxKernel]:
    return [
        PtxKernel(
            name=f"k{index}",
            live_values=1 + skewed(random, 240),
            shared=skewed(random, 48 * KIB) // 4 * 4 * random.choice([0, 1, 1]),
            barriers=skewed(random, 17),
            max_threads=random.choice([None, None, None, 32, 64, 100, 256, 640, 1024]),
        )
        for index in range(NVIDIA_KERNELS)
    ]


def calculator_arguments(kernel: PtxKernel, ptxas_log: str) -> list[str]:
    used = re.findall(rf"entry function '{kernel.name}'.*?Used (\d+)([^\n]*)", ptxas_log, re.S)
    registers, rest = used[0]
    shared = re.findall(r"(\d+) bytes smem", rest) or ["0"]
    return [registers, shared[0], str(kernel.barriers), str(kernel.max_threads or 1024)]


def check_nvidia(obundle: Obundle, score: Score, work: Path) -> None:
    calculator = work / "calculator"
    source, ptx, cubin = work / "calculator.cpp", work / "kernels.ptx", work / "kernels.cubin"
    source.write_text(CALCULATOR)
    run(CUDA / "nvcc", "-L", CUDA.parent / "lib", source, "-o", calculator)
    for ptxas, isa, sms in NVIDIA_TOOLKITS:
        for sm in sms:
            kernels = ptx_kernels(Random(f"{isa} {sm}"))
            header = f".version {isa}\n.target sm_{sm}\n.address_size 64\n"
            ptx.write_text(header + "\n".join(kernel.text() for kernel in kernels))
            log = output_and_remarks(ptxas, "-v", f"-arch=sm_{sm}", ptx, "-o", cubin)
            resources = [word for kernel in kernels for word in calculator_arguments(kernel, log)]
            for launch in NVIDIA_LAUNCHES:
                with score.check(" ".join([f"sm_{sm} ISA {isa}", *launch.flags()]), quiet=True):
                    question = map(str, [sm, launch.block_size or 0, launch.dynamic_shared])
                    warps = map(int, run(calculator, *question, *resources).split())
                    theirs = zip((kernel.name for kernel in kernels), warps, strict=True)
                    expect_same_items(occupancies(obundle, cubin, launch), theirs)


def main() -> int:
    obundle = Obundle(argument_parser(__doc__).parse_args().obundle)
    prepare([LLVM / "clang", *(ptxas for ptxas, _, _ in NVIDIA_TOOLKITS)])
    score = Score()
    with scratch() as work:
        check_amd(obundle, score, work)
        check_nvidia(obundle, score, work)
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
