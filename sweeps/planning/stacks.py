"""Which curves a worker takes together, so that it can train their cells as one stack."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hierfeat.cells.cell import Cell
from hierfeat.sweeps.planning.ladder import Curve

GPU_GAIN, MOST_ON_A_GPU = 16, 256  # a GPU's stack is so many times a core's
FORK_MEMORY = 6e7  # of the process in which a member with a user's code waits
STACKS_IN_A_TASK = 8  # at most, so that workers end at about the same time


@dataclass(frozen=True)
class Task:
    curves: Sequence[Curve]
    stack: int = 0  # the most cells to train at once. With 0 there is one curve, and no stack.

    @property
    def assigned(self) -> set[str]:
        return {cell for curve in self.curves for cell in curve.assigned}

    @property
    def memory(self) -> float:
        if not self.stack:
            return self.curves[0].memory
        sizes = sorted(member_memory(cell) for curve in self.curves for cell in curve.work)
        return sum(sizes[-self.stack :])

    def only(self, cells: set[str]) -> "Task":
        curves = (replace(curve, assigned=curve.assigned & cells) for curve in self.curves)
        return replace(self, curves=[curve for curve in curves if curve.assigned])

    def halved(self) -> list["Task"]:
        """What to try after its stack has failed: half the size, or at last no stack."""
        if (size := min(self.stack, sum(map(lanes, self.curves))) // 2) > 1:
            return [replace(self, stack=size)]
        return [Task([curve]) for curve in self.curves]


def member_memory(cell: Cell) -> float:
    return cell.memory + FORK_MEMORY * bool(cell.modules)


def stack_size(cell: Cell, most: int | str, *, on_gpu: bool, isolate: bool = True) -> int:
    """0 for no stack. `most` is `cluster.stack`. Only a fork keeps a user's members apart."""
    if not cell.stack or most == 1 or (cell.modules and not isolate):
        return 0
    if isinstance(most, int):
        return most
    return min(GPU_GAIN * cell.stack, MOST_ON_A_GPU) if on_gpu else cell.stack


def lanes(curve: Curve) -> int:
    """How many of its cells can run at once. A stopping rule takes one rung at a time."""
    work = curve.work
    return sum(cell.n == work[0].n for cell in work) if curve.rule else len(work)


def tasks_of(
    curves: Sequence[Curve], sizes: Sequence[int], workers: int, memory: float
) -> list[Task]:
    """Keep the curves' order. `sizes` are their stacks', and `memory` is one worker's."""
    alike: dict[object, list[Curve]] = {}
    most: dict[object, int] = {}
    for index, (curve, size) in enumerate(zip(curves, sizes, strict=True)):
        # A tuning of the width, say, has several shapes in one curve.
        key: object = frozenset(cell.stack_id for cell in curve.work) if size else index
        alike.setdefault(key, []).append(curve)
        most[key] = min(most.get(key, size), size)
    total = sum(len(curve.assigned) for curve in curves)
    tasks = []
    for key, members in alike.items():
        if not most[key]:
            tasks.append(Task(members))
            continue
        width, cells = sum(map(lanes, members)), sum(len(curve.assigned) for curve in members)
        # Half a stack is nearly as quick for each member, so share it with an idle worker.
        shared = min(math.ceil(workers * cells / total), width // max(most[key] // 2, 1))
        count = min(max(shared, math.ceil(width / most[key] / STACKS_IN_A_TASK)), len(members))
        for part in (members[i::count] for i in range(count)):
            tasks += _fitting(Task(part, most[key]), memory)
    return tasks


def _fitting(task: Task, memory: float) -> list[Task]:
    while task.stack > 1 and task.memory > memory:
        task = replace(task, stack=task.stack * 3 // 4)
    # Our own network gains even in a stack of one, but a user's doesn't.
    if task.curves[0].cells[0].modules and min(task.stack, sum(map(lanes, task.curves))) < 2:
        return [Task([curve]) for curve in task.curves]
    return [task]
