"""Fails when a kernel spills registers.

KERNELS=build/libkernels.so pytest test_no_spills.py

KERNELS may also be a wheel or a directory, such as Triton's cache.
"""

import os

import obundle


def test_no_kernel_spills() -> None:
    kernels = list(obundle.kernels(os.environ["KERNELS"]))
    assert kernels, "there is no machine code to judge"
    # None means that the file does not say, which is no pass.
    assert [kernel for kernel in kernels if kernel.spills is not False] == []
