"""Share curves among SLURM jobs, so that start-up doesn't dominate and jobs end together."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from hierfeat.cells.cell import Cell
from hierfeat.cells.host.machine import BASE_MEMORY, GPU_WORKER_MEMORY
from hierfeat.sweeps.planning.cluster import SlurmCluster
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.planning.site_memory import Partition
from hierfeat.sweeps.planning.stacks import Task, stack_size, stacks_of

GB = 2**30
CORE_FLOPS = 5e10
GPU_FLOPS = 2e12
CELL_SECONDS = 0.05  # building a cell's problem, and writing its record
STACK_STEP = 2  # the Python in a stack's step, as a multiple of that in a lone cell's


@dataclass(frozen=True)
class Resources:
    """What one job asks for. None leaves it to the site."""

    timeout_min: int | None
    mem_gb: int | None
    cpus: int | None
    gpus: int | None


@dataclass(frozen=True)
class Pack:
    """The curves of one job."""

    resources: Resources
    curves: list[Curve]


def seconds(cell: Cell, speed: float = CORE_FLOPS) -> float:
    return CELL_SECONDS + cell.serial / CORE_FLOPS + (cell.flops - cell.serial) / speed


def curve_seconds(curve: Curve, speed: float = CORE_FLOPS) -> float:
    return sum(seconds(cell, speed) for cell in curve.work)


def task_seconds(task: Task, speed: float = CORE_FLOPS) -> float:
    """A stack's members share the part of their time that is Python's."""
    alone = sum(curve_seconds(curve, speed) for curve in task.curves)
    if (members := task.members if task.stack else 0) <= STACK_STEP:
        return alone
    serial = sum(cell.serial for curve in task.curves for cell in curve.work) / CORE_FLOPS
    return alone - serial * (1 - STACK_STEP / members)


def running_order(curves: Sequence[Curve]) -> list[Curve]:
    """Put each trainer's smallest d first, so that a fault shows early, then the costliest."""
    by_cost = sorted(curves, key=curve_seconds, reverse=True)
    easiest = {curve.trainer: curve for curve in sorted(by_cost, key=lambda curve: -curve.d)}
    return [*easiest.values(), *(c for c in by_cost if c is not easiest[c.trainer])]


def resources_for(
    curve: Curve, cluster: SlurmCluster, partitions: Sequence[Partition] = (), stack: float = 0.0
) -> Resources:
    """With `partitions`, a job asks for memory where their default is known to be too little.

    `stack` is the memory of the curve's stack. Its members wait on the host, even beside a GPU.
    """
    memory = max(curve.memory, stack)
    timeout_min, cpus, gpus = (cluster.at(key, curve.d) for key in ("timeout_min", "cpus", "gpus"))
    cards = cluster.gpus_at(curve.d)  # each has a worker
    if partitions:
        per_gpu = int(cluster.options().get("cpus-per-gpu", 0))
        needed = (GPU_WORKER_MEMORY + stack) * cards or memory + BASE_MEMORY  # a GPU has the rest
        cores = cpus or per_gpu * cards
        mem_gb = _beyond_default(needed, partitions, cores, cards) if memory else None
    elif cluster.mem_gb != "auto":
        mem_gb = cluster.at("mem_gb", curve.d)
    elif cluster.memory_options():
        mem_gb = None
    else:
        mem_gb = _rounded((memory + GPU_WORKER_MEMORY) * cards or memory + BASE_MEMORY)
    return Resources(timeout_min, mem_gb, cpus, gpus)


def _rounded(needed: float) -> int:
    """GB with a margin. It is a power of two, so that curves of about one size can share a job."""
    return 1 << max(1, math.ceil(math.log2(1.25 * needed / GB)))


def _beyond_default(
    needed: float, partitions: Sequence[Partition], cpus: int, cards: int
) -> int | None:
    defaults = [partition.allowance(cpus, cards) for partition in partitions]
    if needed <= min(defaults):
        return None
    wanted = max(
        [_rounded(needed) * GB, *(GB * math.ceil(x / GB) for x in defaults if x < math.inf)]
    )
    # sbatch refuses more than a node has, and a curve may stop before its largest cell.
    mem_gb = int(min(wanted, max(partition.largest for partition in partitions)) // GB)
    return mem_gb if mem_gb * GB > min(defaults) else None


def pack(
    curves: Sequence[Curve],
    cluster: SlurmCluster,
    max_jobs: int,
    partitions: Sequence[Partition] = (),
) -> list[Pack]:
    """Return at most `max_jobs` packs. Those with the same resources are adjacent."""

    def size(cell: Cell) -> int:
        on_gpu = bool(cluster.gpus_at(cell.d))
        return stack_size(cell, cluster.stack, on_gpu=on_gpu, isolate=cluster.isolate)

    classes: dict[Resources, list[Task]] = {}
    for task in stacks_of(sorted(curves, key=lambda curve: curve.d), size):
        resources = resources_for(task.curves[0], cluster, partitions, task.stack and task.memory)
        classes.setdefault(resources, []).append(task)
    while len(classes) > max_jobs:
        first, second = list(classes)[:2]
        both = classes.pop(first) + classes.pop(second)
        larger = _larger(first, second)
        classes = {larger: both + classes.pop(larger, []), **classes}

    costs = {key: _costs(members, key, cluster) for key, members in classes.items()}
    wanted = {key: _jobs_wanted(costs[key], key, cluster) for key in classes}
    counts = dict.fromkeys(classes, 1)
    for _ in range(min(max_jobs, sum(wanted.values())) - len(classes)):
        counts[min(classes, key=lambda key: counts[key] / wanted[key])] += 1
    return [
        Pack(key, running_order(share))
        for key, members in classes.items()
        for share in _balance(members, costs[key], counts[key])
    ]


def open_jobs(
    samples: Sequence[Cell], cluster: SlurmCluster, count: int, partitions: Sequence[Partition] = ()
) -> list[tuple[Resources, int | None]]:
    """Jobs that will choose cells such as these, each with the largest d that it can take.

    A job can take any smaller d too. Half of them can take every d, which has the most work.
    """
    reaches: dict[Resources, int | None] = {}
    needed = Resources(None, None, None, None)
    for d, cells in groupby(sorted(samples, key=lambda cell: cell.d), lambda cell: cell.d):
        for cell in cells:
            curve = Curve([cell], assigned=frozenset([cell.id]))
            needed = _larger(needed, resources_for(curve, cluster, partitions))
        reaches[needed] = d
    *smaller, _ = reaches.items()
    modest = sorted((smaller[::-1] * count)[: count // 2], key=lambda job: job[1] or 0)
    return [(needed, None)] * (count - len(modest)) + modest


def _larger(first: Resources, second: Resources) -> Resources:
    pairs = zip(vars(first).values(), vars(second).values(), strict=True)
    return Resources(*(max(one or 0, other or 0) or None for one, other in pairs))


def _job_seconds(resources: Resources, cluster: SlurmCluster) -> float:
    # Estimates are rough, so they fill only a third of the time limit.
    return 60 * min(cluster.pack_min, (resources.timeout_min or math.inf) / 3)


def _costs(tasks: Sequence[Task], resources: Resources, cluster: SlurmCluster) -> list[float]:
    """Each task's share of a job's time. A job has a worker for each GPU, or else just one."""
    gpus = resources.gpus or cluster.gpus_in_options()
    speed = GPU_FLOPS if gpus else CORE_FLOPS * (resources.cpus or 1)
    # A curve with no estimate may well need a job of its own.
    unknown = max(_job_seconds(resources, cluster), CELL_SECONDS)
    return [
        task_seconds(x, speed) / (gpus or 1) if x.curves[0].cells[0].flops else unknown
        for x in tasks
    ]


def _jobs_wanted(costs: Sequence[float], resources: Resources, cluster: SlurmCluster) -> int:
    length = _job_seconds(resources, cluster)
    return math.ceil(sum(min(1, cost / length) for cost in costs)) if length else len(costs)


def _balance(tasks: Sequence[Task], costs: Sequence[float], count: int) -> list[list[Curve]]:
    """Give the costliest task that is left to the job with the least work."""
    shares: list[list[Curve]] = [[] for _ in range(count)]
    loads = [(0.0, index) for index in range(count)]
    for cost, task in sorted(zip(costs, tasks, strict=True), key=lambda pair: -pair[0]):
        load, index = loads[0]
        shares[index] += task.curves
        heapq.heapreplace(loads, (load + cost, index))
    return sorted(shares, key=lambda share: min(curve.d for curve in share))
