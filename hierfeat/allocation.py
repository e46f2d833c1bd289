"""Avoid page faults. Touching a fresh array can cost as much as computing its entries."""

import ctypes
import platform
from functools import cache

import numpy as np
import torch
from torch import Tensor

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


@cache
def reuse_freed_memory() -> None:
    """By default glibc hands each block's temporary arrays back to the kernel, only to fault them
    in again for the next block. Let this process keep up to 256 MB of them."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)


def large_empty(like: Tensor, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
    """`like.new_empty(shape)`, but through numpy, which asks Linux for huge pages."""
    dtype = dtype or like.dtype
    if like.device.type != "cpu":
        return like.new_empty(shape, dtype=dtype)
    return torch.from_numpy(np.empty(shape, dtype=str(dtype).removeprefix("torch.")))
