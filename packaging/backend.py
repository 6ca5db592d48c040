"""The build backend for pip: maturin, with the program added to the wheel beside the module."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin  # type: ignore  # it has no type information

# `data` in pyproject.toml. pip installs what is in its `scripts` into the environment's `bin`.
DATA = Path("target/wheel-data")


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    shutil.rmtree(DATA, ignore_errors=True)
    install = ["install", "--locked", "--no-track", "--path", ".", "--root", str(DATA)]
    subprocess.run(["cargo", *install], check=True)
    (DATA / "bin").rename(DATA / "scripts")
    return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))
