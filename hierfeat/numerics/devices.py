"""Keeping a device busy: copies that don't wait, samples drawn ahead, and a CPU's two pools."""

import importlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

import numpy as np
from threadpoolctl import ThreadpoolController

from hierfeat.numerics.deferred import Tensor, torch

LARGE = 2000  # the size of a matrix whose products repay scipy's threads


@cache
def scipy_pool() -> ThreadpoolController:
    importlib.import_module("scipy.linalg")  # the controller sees only what is loaded
    return ThreadpoolController().select(internal_api="openblas")


def scipy_threads(size: int) -> AbstractContextManager[object]:
    """scipy's threads spin after a call, taking cores from torch's. Small jobs don't repay that."""
    return scipy_pool().limit(limits=1 if size < LARGE else None)


@cache
def torch_is_fastest() -> bool:
    """Whether torch's products on this CPU beat numpy's. Its MKL is tuned for Intel's alone.

    A race between them would choose differently from run to run, and so change the rounding.
    """
    info = Path("/proc/cpuinfo")
    return torch.backends.mkl.is_available() and info.exists() and "Intel" in info.read_text()


def free_memory(device: str) -> int:
    """The bytes that this process could still take on a GPU, with those that torch has cached."""
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def padded(like: Tensor, rows: int, columns: int) -> Tensor:
    """An empty matrix. Rows a power of two apart would compete for the same cache lines."""
    return like.new_empty(rows, columns + 16)[:, :columns]


def send(values: np.ndarray | Tensor, device: "torch.device | str") -> Tensor:
    """Move the host's values to a device, behind the work that is queued there."""
    tensor = torch.as_tensor(values)
    if torch.device(device).type == "cpu":
        return tensor
    return tensor.contiguous().pin_memory().to(device, non_blocking=True)


class Constant:
    """An array that is sent to each device, in each dtype, only once."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self._copies: dict[tuple[torch.dtype, torch.device], Tensor] = {}

    def like(self, x: Tensor) -> Tensor:
        if (key := (x.dtype, x.device)) not in self._copies:
            self._copies[key] = send(self.values, x.device).to(x.dtype)
        return self._copies[key]


class ReadAhead:
    """Calls `draw(index)` on several threads, for the indices asked for and those that follow.

    With no threads, it draws just those asked for, on the calling thread.
    """

    def __init__(self, draw: Callable[[int], Sequence[np.ndarray]], threads: int) -> None:
        self.draw, self.threads = draw, threads
        self._pool = ThreadPoolExecutor(threads or 1)  # its threads end when it is collected
        self._drawn: dict[int, Future[Sequence[np.ndarray]]] = {}

    def __call__(self, indices: range) -> list[np.ndarray]:
        """Return each of `draw`'s arrays, joined over the indices."""
        blocks = self._ahead(indices) if self.threads else map(self.draw, indices)
        return [np.concatenate(part) for part in zip(*blocks, strict=True)]

    def _ahead(self, indices: range) -> list[Sequence[np.ndarray]]:
        # Most cells want one block, and no more.
        ahead = max(len(indices), self.threads) if indices.stop > 1 else 0
        self._drawn = {
            index: self._drawn.get(index) or self._pool.submit(self.draw, index)
            for index in range(indices.start, indices.stop + ahead)
        }
        return [self._drawn[index].result() for index in indices]
