"""Inspect and shrink the AMD and NVIDIA GPU code inside libraries, archives and wheels."""

from ._native import Error, Image, Kernel, __version__, check, images, kernels, prune, shrink

__all__ = [
    "Error",
    "Image",
    "Kernel",
    "__version__",
    "check",
    "images",
    "kernels",
    "prune",
    "shrink",
]
