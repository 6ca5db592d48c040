"""Inspect and shrink the AMD and NVIDIA GPU code inside libraries, archives and wheels."""

from ._native import (
    Error,
    Image,
    Kernel,
    __version__,
    check,
    diff,
    images,
    kernels,
    prune,
    shrink,
    size,
    verify,
)

__all__ = [
    "Error",
    "Image",
    "Kernel",
    "__version__",
    "check",
    "diff",
    "images",
    "kernels",
    "prune",
    "shrink",
    "size",
    "verify",
]
