"""The real libraries that `install.sh` fetches, and what each is known to hold.

A kernel counts once per target. NVIDIA's figures are those of `cuobjdump -all`. The `hidden` ones
are for fatbins in data sections, which cuobjdump reads only once they are copied out.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness import CACHE


@dataclass(frozen=True)
class Library:
    vendor: Literal["amd", "nvidia"]
    package: str
    file: str  # within the package's wheel, or an absolute path if it has none
    counts: dict[str, int]
    large: bool  # installed only with --full

    def __str__(self) -> str:
        return f"{self.package} {self.path.name}"

    @property
    def path(self) -> Path:
        return CACHE / "unpacked" / self.package / self.file

    @property
    def wheel(self) -> Path | None:
        if Path(self.file).is_absolute():
            return None
        (wheel,) = (CACHE / "wheels" / self.package).glob("*.whl")
        return wheel


def amd(
    package: str, file: str, *, bundles: int, objects: int, kernels: int, large: bool = False
) -> Library:
    counts = {"bundles": bundles, "objects": objects, "kernels": kernels}
    return Library("amd", package, file, counts, large)


def nvidia(package: str, file: str, *, large: bool = False, **counts: int) -> Library:
    none_hidden = {"hidden_cubins": 0, "hidden_ptx": 0, "hidden_lto": 0, "hidden_kernels": 0}
    return Library("nvidia", package, file, none_hidden | counts, large)


DEBIAN = "/usr/lib/x86_64-linux-gnu"
CU13 = "nvidia/cu13/lib"

# fmt: off
ROCRAND = amd("librocrand1", f"{DEBIAN}/librocrand.so.1.1", bundles=1, objects=7, kernels=560)
ROCSPARSE = amd("librocsparse0", f"{DEBIAN}/librocsparse.so.0.1",
                bundles=111, objects=777, kernels=88_137, large=True)
JAX_SOLVER = amd("jax-rocm7-plugin", "jax_rocm7_plugin/_solver.so",
                 bundles=2, objects=54, kernels=351)
JAX_LINALG_6 = amd("jax-rocm60-plugin", "jax_rocm60_plugin/_linalg.so",
                   bundles=1, objects=11, kernels=33)
JAX_LINALG_7 = amd("jax-rocm7-plugin", "jax_rocm7_plugin/_linalg.so",
                   bundles=1, objects=27, kernels=189)
JAX_LINALG_10 = amd("jax-rocm10-plugin", "jax_rocm10_plugin/_linalg.so",
                    bundles=1, objects=27, kernels=189)
XLA = amd("jax-rocm7-pjrt", "jax_plugins/xla_rocm7/xla_rocm_plugin.so",
          bundles=45, objects=1_215, kernels=409_773, large=True)
NVJPEG_12 = nvidia("nvjpeg-cu12", "nvidia/nvjpeg/lib/libnvjpeg.so.12",
                   cubins=165, ptx=10, kernels=3_720)
NVJPEG = nvidia("nvjpeg", f"{CU13}/libnvjpeg.so.13", cubins=100, ptx=10, kernels=2_490)
CUSPARSE = nvidia("cusparse", f"{CU13}/libcusparse.so.12", cubins=1_085, ptx=121, kernels=50_469,
                  hidden_cubins=136, hidden_ptx=136, hidden_lto=208, hidden_kernels=432, large=True)

LIBRARIES = [
    ROCRAND, ROCSPARSE, JAX_SOLVER, JAX_LINALG_6, JAX_LINALG_7, JAX_LINALG_10, XLA,
    amd("hip-quant-windows", "hip_quant-2.2.4.post215.data/purelib/hip_quant/"
        "_C.cp312-win_amd64.pyd", bundles=32, objects=256, kernels=3_512, large=True),
    amd("cupy-rocm", "cupy/cuda/cub.cpython-312-x86_64-linux-gnu.so",
        bundles=1, objects=9, kernels=12_492, large=True),

    NVJPEG_12, NVJPEG, CUSPARSE,
    nvidia("nvjpeg-cu11", "nvidia/nvjpeg/lib/libnvjpeg.so.11", cubins=108, ptx=8, kernels=2_400),
    nvidia("nvjpeg-cu12-windows", "nvidia/nvjpeg/bin/nvjpeg64_12.dll",
           cubins=165, ptx=10, kernels=3_720),
    nvidia("cuda-runtime", f"{CU13}/libcudadevrt.a", cubins=11, ptx=1, kernels=352),
    nvidia("libnvjpeg-static",
           f"{CACHE}/conda/libnvjpeg-static/targets/x86_64-linux/lib/libnvjpeg_static.a",
           cubins=130, ptx=10, kernels=3_159, large=True),
    nvidia("curand-cu12", "nvidia/curand/lib/libcurand.so.10",
           cubins=143, ptx=10, kernels=3_848, large=True),
    nvidia("curand", f"{CU13}/libcurand.so.10", cubins=93, ptx=93, kernels=243,
           hidden_cubins=1_531, hidden_ptx=216, hidden_kernels=1_531, large=True),
    nvidia("cublas", f"{CU13}/libcublasLt.so.13", cubins=4_270, ptx=14, kernels=45_092,
           hidden_cubins=299, hidden_kernels=2_423, large=True),
    nvidia("cufft", f"{CU13}/libcufft.so.12", cubins=0, ptx=0, kernels=0, hidden_cubins=3_527,
           hidden_ptx=8_136, hidden_lto=6_573, hidden_kernels=3_554, large=True),
]
# fmt: on


def selected(libraries: list[Library], full: bool) -> list[Library]:
    return [library for library in libraries if full or not library.large]
