"""Making float32 tensors."""

import ctypes
import platform
from functools import cache

import numpy as np
import torch
from torch import Tensor


def as_tensor(array: np.ndarray | Tensor) -> Tensor:
    """The array as float32, sharing its memory where that is possible."""
    if isinstance(array, Tensor):
        return array.float()
    return torch.from_numpy(np.require(array, np.float32, ["C", "W"]))


def empty(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """On the CPU the memory is NumPy's: it asks for huge pages, which makes filling a sinogram much quicker."""
    if device.type == "cpu":
        return torch.from_numpy(np.empty(shape, np.float32))
    return torch.empty(shape, device=device)


@cache
def keep_freed_memory() -> None:
    """From now on, have glibc reuse large blocks. A network frees and takes the same ones at every step, and fresh
    pages from the kernel can cost several times the arithmetic."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
