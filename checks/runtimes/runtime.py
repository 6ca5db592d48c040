"""Finds a vendor's runtime, and starts a probe with it over the stand-in for the kernel driver."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from machine import NoVerdict, describe_amd, describe_nvidia

USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("OBUNDLE_RUNTIMES") or USER_CACHE / "obundle-runtimes").absolute()

ROCMS = ("5.2", "6.0", "6.1", "6.3", "6.4", "7.0", "7.2", "7.14")
DRIVERS = ("575", "590", "595")

# Where the libraries are in an installation, a conda prefix and a root file system.
LIBRARY_FOLDERS = (".", "lib", "lib64", "usr/lib/x86_64-linux-gnu", "usr/lib64", "opt/rocm/lib")
LOADER = "ld-linux-x86-64.so.2"


@dataclass(frozen=True)
class Runtime:
    """One libamdhip64 or libcuda, with the libraries beside it."""

    name: str
    library: Path

    @classmethod
    def find(cls, name: str) -> "Runtime":
        """Takes a name that install.sh knows, or any folder that holds a runtime."""
        root = Path(name) if Path(name).is_dir() else CACHE / name
        for folder in LIBRARY_FOLDERS:
            for pattern in ("libamdhip64.so*", "libcuda.so.1"):
                if found := sorted((root / folder).glob(pattern)):
                    return cls(name, found[0].parent.resolve() / found[0].name)
        raise NoVerdict(f"no libamdhip64 or libcuda in {root}; install.sh fetches those it knows")

    @property
    def is_amd(self) -> bool:
        return self.library.name.startswith("libamdhip64")

    @property
    def loader(self) -> Path:
        """A runtime from a newer system brings its C library, which needs its own loader."""
        own = self.library.with_name(LOADER)
        return own if own.exists() else Path("/lib64", LOADER)

    def environment(self, gpus: Sequence[str], work: Path) -> dict[str, str]:
        """Prepares `work` for a process that sees these GPUs, and returns its variables."""
        (work / "lib").mkdir()
        env = dict.fromkeys(("MOCK_DIR", "HOME", "TMPDIR"), str(work))
        env |= {"PATH": os.defpath, "LD_LIBRARY_PATH": f"{work / 'lib'}:{self.library.parent}"}
        # Debian's comgr gives all compressed bundles one key in its cache.
        if self.name == "rocm-6.4":
            env["AMD_COMGR_CACHE"] = "0"
        if self.is_amd:
            return env | describe_amd(gpus, work)
        return env | describe_nvidia(gpus, self.library, work)

    def run(
        self, program: str, arguments: Sequence[str | Path], env: dict[str, str], timeout: float
    ) -> tuple[int, str]:
        """Runs one of the programs that install.sh built, and returns its status and output."""
        mock = CACHE / "bin" / ("mock_amd.so" if self.is_amd else "mock_nvidia.so")
        if not mock.exists():
            raise NoVerdict("the stand-in drivers are not built; run install.sh --mocks")
        command = [self.loader, "--preload", mock, CACHE / "bin" / program, *arguments]
        try:
            done = subprocess.run(
                command, env=env, cwd=env["MOCK_DIR"], capture_output=True, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            raise NoVerdict(f"no answer in {timeout} seconds") from None
        return done.returncode, (done.stdout + done.stderr).decode(errors="replace")

    def probe(
        self, how: str, files: Sequence[Path], env: dict[str, str], timeout: float
    ) -> tuple[int, str]:
        program = "probe_hip" if self.is_amd else "probe_cuda"
        return self.run(program, [self.library, how, *files], env, timeout)


def runtimes_for(gpu: str) -> dict[str, Runtime]:
    """Each installed runtime of the GPU's vendor, by its version, the oldest first."""
    prefix, versions = ("rocm", ROCMS) if gpu.startswith("gfx") else ("cuda", DRIVERS)
    return {version: Runtime.find(f"{prefix}-{version}") for version in versions}
