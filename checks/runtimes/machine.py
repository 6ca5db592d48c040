"""Describes a machine's GPUs to the stand-ins for the kernel drivers."""

import re
from collections.abc import Sequence
from pathlib import Path

WITH_SRAMECC = {"gfx906", "gfx908", "gfx90a", "gfx940", "gfx941", "gfx942", "gfx950"}
FIRST_GPU_ID = 1000


class NoVerdict(Exception):
    """The harness failed, which says nothing about the file."""


def write_properties(path: Path, **properties: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{name} {value}\n" for name, value in properties.items()))


def write_node(node: Path, gpu_id: int, heap: int, links: Sequence[int], **more: int) -> None:
    counts = {"mem_banks_count": 1, "caches_count": int(gpu_id != 0), "io_links_count": len(links)}
    write_properties(node / "properties", **counts, **more)
    (node / "gpu_id").write_text(f"{gpu_id}\n")
    write_properties(node / "mem_banks/0/properties", heap_type=heap, size_in_bytes=16 << 30)
    write_properties(node / "caches/0/properties", level=1, size=16, cache_line_size=64, type=9)
    for index, to in enumerate(links):
        link = {"type": 2, "node_from": int(node.name), "node_to": to, "weight": 20, "flags": 1}
        write_properties(node / f"io_links/{index}/properties", **link)


def describe_amd(gpus: Sequence[str], work: Path) -> dict[str, str]:
    """Writes the driver's description of a CPU and these GPUs, and returns the mock's settings."""
    root = work / "topology"
    write_properties(root / "system_properties", platform_oem=0, platform_id=0, platform_rev=0)
    (root / "generation_id").write_text("1\n")
    write_node(root / "nodes/0", 0, 0, range(1, len(gpus) + 1), cpu_cores_count=1, simd_count=0)
    for index, gpu in enumerate(gpus):
        match = re.fullmatch(r"(gfx(\d+)(\d)([0-9a-f]))(:(sramecc|xnack)[+-])*", gpu)
        if not match:
            raise NoVerdict(f"{gpu} is not a target such as gfx90a:xnack-")
        major, minor, step = int(match[2]), int(match[3]), int(match[4], 16)
        sramecc = match[1] in WITH_SRAMECC and "sramecc-" not in gpu
        write_node(
            root / f"nodes/{index + 1}",
            FIRST_GPU_ID + index,
            1,  # Video memory that the CPU can reach.
            [0],
            gfx_target_version=major * 10000 + minor * 100 + step,
            capability=2 << 12 | sramecc << 26,  # Bits 12 and 13 are the kind of doorbell.
            wave_front_size=64 if major < 10 else 32,
            drm_render_minor=128 + index,
            location_id=(index + 1) << 8,
            vendor_id=0x1002,
            device_id=0xFFF0,
            cpu_cores_count=0,
            simd_count=16,
            simd_per_cu=4,
            array_count=1,
            simd_arrays_per_engine=1,
            cu_per_simd_array=4,
            max_waves_per_simd=8,
            max_slots_scratch_cu=32,
            lds_size_in_kb=160 if match[1] == "gfx950" else 64,
            max_engine_clk_fcompute=1000,
            fw_version=1000,
            num_cp_queues=24,
            num_xcc=1,
        )
    xnack = str(int(any("xnack+" in gpu for gpu in gpus)))
    return {"MOCK_GPUS": str(len(gpus)), "MOCK_XNACK": xnack, "HSA_ENABLE_SDMA": "0"}


def describe_nvidia(gpus: Sequence[str], libcuda: Path, work: Path) -> dict[str, str]:
    match = re.fullmatch(r"sm_(\d+)", gpus[0])
    if not match or len(gpus) > 1:
        raise NoVerdict("name one GPU, such as sm_86")
    version = libcuda.resolve().name.removeprefix("libcuda.so.")
    return {
        "MOCK_SM": match[1],
        "MOCK_VERSION": version,
        "CUDA_CACHE_DISABLE": "1",
        "CUDA_MPS_PIPE_DIRECTORY": str(work),
    }
