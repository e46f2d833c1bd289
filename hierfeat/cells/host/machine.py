"""What this machine offers: cores, memory and GPUs. Asking doesn't import torch."""

import contextlib
import math
import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

import psutil

from hierfeat.cells.cell import Cell
from hierfeat.errors import InputError

BASE_MEMORY = 0.5e9  # the interpreter, torch and the BLAS buffers
GPU_WORKER_MEMORY = 3e9  # CUDA itself and its larger batches, on the host and the device alike
SMALL_CELL, MOST_SHARING = 1e9, 4  # so many cells of at most these bytes share a GPU
DEVICES = ("auto", "cpu", "cuda")
GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")  # NVIDIA's and AMD's
MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def available_cores() -> int:
    """Return the cores that this process may use, or fewer under a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [
        *_cgroup_numbers("cpu.max"),
        *_cgroup_numbers("cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return max(1, min([cores or 1, *(time // period for time, period in quotas if time > 0)]))


def threads_within(cores: int) -> int:
    """Return the threads for a process that has these cores: fewer, if OMP_NUM_THREADS says so."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cores, int(asked) or cores) if asked.isdecimal() else cores)


def available_memory() -> float:
    """Return the bytes of RAM, or less where a container or a batch job sets a limit."""
    limits = [*_cgroup_numbers("memory.max"), *_cgroup_numbers("memory.limit_in_bytes")]
    return float(min([psutil.virtual_memory().total, *(limit for (limit,) in limits)]))


def process_memory() -> float:
    """Return the bytes that one process may have, which `ulimit` can make fewer."""
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min([available_memory(), *(x for x in limits if x != resource.RLIM_INFINITY)])


def _cgroup_numbers(*names: str) -> Iterator[list[int]]:
    """Yield the numbers in these files, for each of our cgroups and their parents that has them."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, group = line.split(":", 2)
        for folder in (Path(group), *Path(group).parents):
            paths = [CGROUPS / controllers / folder.relative_to("/") / name for name in names]
            with contextlib.suppress(OSError, ValueError):  # no limit at this level
                yield [int(word) for path in paths for word in path.read_text().split()]


def is_job_without_gpus() -> bool:
    """Whether this is a SLURM job that was given no GPU. Those of its node are other jobs'."""
    given = (*GPU_VARIABLES, "SLURM_JOB_GPUS", "SLURM_STEP_GPUS")
    return "SLURM_JOB_ID" in os.environ and not any(map(os.environ.get, given))


def visible_gpus() -> list[str]:
    """Return the GPUs that may be used, as values for CUDA_VISIBLE_DEVICES."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return _listed("CUDA_VISIBLE_DEVICES")
    if is_job_without_gpus():
        return []
    # ROCm applies its own variable first, and CUDA_VISIBLE_DEVICES then counts within that list.
    amd = _listed("ROCR_VISIBLE_DEVICES")
    if not amd and (nvidia := _ask_gpus("index")):
        return nvidia
    # Any other GPU that SLURM gave counts too, so that cells fail if torch can't use it.
    given = amd or _listed("SLURM_STEP_GPUS") or _listed("SLURM_JOB_GPUS")
    return [str(index) for index in range(len(given))]


def _listed(variable: str) -> list[str]:
    names = [name.strip() for name in os.environ.get(variable, "").split(",")]
    return [name for name in names if name not in ("", "-1", "NoDevFiles")]


def gpu_workers(cells: Collection[Cell], gpus: int, cores: int, stack: float = 0.0) -> int:
    """Return the workers for these GPUs. One small cell at a time would leave a GPU mostly idle.

    `stack` is the memory that each worker's stack takes.
    """
    if "SLURM_SHARDS_ON_NODE" in os.environ:
        return gpus  # other jobs have the rest of the card
    largest = max((cell.memory if cell.flops else math.inf for cell in cells), default=math.inf)
    if largest > SMALL_CELL or set(_ask_gpus("compute_mode")) != {"Default"}:
        return gpus  # the other modes admit one process at most
    free = min(free_gpu_memory(), default=0)
    room = min(available_memory() / gpus, free) // (max(largest, stack) + GPU_WORKER_MEMORY)
    return gpus * max(1, min(MOST_SHARING, cores // gpus, int(room)))


def free_gpu_memory() -> list[float]:
    """Return the free bytes of each visible card, or of every card where the names don't match."""
    visible = set(visible_gpus())
    cards = list(zip(*map(_ask_gpus, ("index", "uuid", "memory.free")), strict=False))
    ours = [free for index, uuid, free in cards if visible & {index, uuid}]
    return _bytes(ours or [free for _, _, free in cards])


def largest_gpu_memory() -> float | None:
    """Return the bytes of the largest card, if known. CUDA may number them in another order."""
    return max(_bytes(_ask_gpus("memory.total")), default=None)


def _bytes(answers: list[str]) -> list[float]:
    return [int(mebibytes) * 2**20 for mebibytes in answers if mebibytes.isdecimal()]


def _ask_gpus(field: str) -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    result = subprocess.run(query, capture_output=True, text=True)
    return [] if result.returncode else [line.strip() for line in result.stdout.splitlines()]


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise InputError(f"device={device} is not known.\nUse one of {', '.join(DEVICES)}.")
    if device == "cuda" and not visible_gpus():
        raise InputError("device=cuda needs a GPU, and this machine has none.\nUse device=cpu.")


def check_memory(cell: Cell, limit_bytes: float) -> None:
    if (needed := cell.memory + BASE_MEMORY) > limit_bytes:
        raise InputError(
            f"{cell} needs about {needed / 1e9:,.1f} GB of memory, and there is "
            f"{limit_bytes / 1e9:,.1f} GB.\n"
            "Lower d, n or the size of the model, or give it more memory."
        )


def peak_memory() -> float:
    """Return the most bytes that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return float(peak if sys.platform == "darwin" else peak * 1024)
