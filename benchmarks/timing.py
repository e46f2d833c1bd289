"""What the numerical benchmarks share: the device, the threads and a stopwatch."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import threadpoolctl
import torch

from hierfeat.cells.host.process import reuse_freed_memory


def chosen_device() -> str:
    """Read `device=cpu` or `device=cuda` from the command line."""
    device = sys.argv[1].removeprefix("device=") if len(sys.argv) > 1 else "cpu"
    if device not in ("cpu", "cuda") or (device == "cuda" and not torch.cuda.is_available()):
        print(f"error: device={device} is not available here. Use device=cpu.", file=sys.stderr)
        sys.exit(2)
    reuse_freed_memory()  # as a worker does
    name = torch.cuda.get_device_name() if device == "cuda" else "cpu"
    print(f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    return device


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold the libraries loaded so far to one thread, as in a worker. Torch stays so afterwards."""
    torch.set_num_threads(1)
    with threadpoolctl.threadpool_limits(1):
        yield


def best_times(*functions: Callable[[], object], repeats: int = 3) -> list[float]:
    """The least time of each. They take turns, so that a slow spell hits them alike."""
    return [
        min(times)
        for times in zip(*([_time(f) for f in functions] for _ in range(repeats)), strict=True)
    ]


def _time(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start
