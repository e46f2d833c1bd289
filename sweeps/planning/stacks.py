"""Which curves a worker takes together, so that it can train their cells as one stack."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from hierfeat.cells.cell import Cell
from hierfeat.sweeps.planning.ladder import Curve

GPU_GAIN, MOST_ON_A_GPU = 16, 256  # a GPU's stack is so many times a core's
FORK_MEMORY = 6e7  # of the process in which a member with a user's code waits
MOST_MEMORY = 5e9  # that is asked for, or set aside, for one stack
STACKS_IN_A_TASK = 8  # at most, so that workers end at about the same time

Size = Callable[[Cell], int]  # `stack_size`, under some settings


@dataclass(frozen=True)
class Task:
    curves: Sequence[Curve]
    stack: int = 0  # the most cells to train at once. With 0 there is one curve, and no stack.

    @property
    def assigned(self) -> set[str]:
        return {cell for curve in self.curves for cell in curve.assigned}

    @property
    def members(self) -> int:
        """How many cells it can train at once."""
        return min(self.stack, sum(map(lanes, self.curves)))

    @cached_property
    def memory(self) -> float:
        if not self.stack:
            return self.curves[0].memory
        sizes = sorted(member_memory(cell) for curve in self.curves for cell in curve.work)
        return sum(sizes[-self.members :])

    def only(self, cells: set[str]) -> "Task":
        curves = (replace(curve, assigned=curve.assigned & cells) for curve in self.curves)
        return replace(self, curves=[curve for curve in curves if curve.assigned])

    def halved(self) -> list["Task"]:
        """What to try after its stack has failed: half the size, or at last no stack."""
        if (size := self.members // 2) > 1:
            return [replace(self, stack=size)]
        return [Task([curve]) for curve in self.curves]


def member_memory(cell: Cell) -> float:
    """A fork's samples are copied on their way to the stack."""
    return 2 * cell.memory + FORK_MEMORY if cell.modules else cell.memory


def stack_memory(cells: Iterable[Cell], size: Size) -> float:
    """What to set aside for a worker's stack of such cells."""
    return min(max((size(cell) * member_memory(cell) for cell in cells), default=0), MOST_MEMORY)


def alone_note(cell: Cell, reason: str) -> str:
    model = cell.config["trainer"].get("model")
    name = f"trainer.model={model}" if model else cell.method
    return f"cells of {name} are trained one at a time, as {reason}."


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


def _alike(curves: Sequence[Curve], size: Size) -> Iterator[Task]:
    """The curves that could share a stack, in their order."""
    alike: dict[object, list[Curve]] = {}
    most: dict[object, int] = {}
    for index, curve in enumerate(curves):
        stack = min(map(size, curve.work)) if curve.cells[0].stack else 0
        # A tuning of the width, say, has several shapes in one curve.
        key: object = frozenset(cell.stack_id for cell in curve.work) if stack else index
        alike.setdefault(key, []).append(curve)
        most[key] = min(most.get(key, stack), stack)
    return (Task(members, most[key]) for key, members in alike.items())


def tasks_of(curves: Sequence[Curve], size: Size, workers: int, memory: float) -> list[Task]:
    """A job's work, for its workers to take in turn. `memory` is one worker's."""
    total = sum(len(curve.assigned) for curve in curves)
    tasks = []
    for task in _alike(curves, size):
        if not task.stack:
            tasks.append(task)
            continue
        width, cells = sum(map(lanes, task.curves)), len(task.assigned)
        # Half a stack is nearly as quick for each member, so share it with an idle worker.
        shared = min(math.ceil(workers * cells / total), width // max(task.stack // 2, 1))
        tasks += _parts(task, max(shared, math.ceil(width / task.stack / STACKS_IN_A_TASK)), memory)
    return tasks


def stacks_of(curves: Sequence[Curve], size: Size) -> list[Task]:
    """The least parts of the work that jobs may share: about a stack each, or one lone curve."""
    tasks = []
    for task in _alike(curves, size):
        if task.stack:
            count = max(1, round(sum(map(lanes, task.curves)) / task.stack))
            tasks += _parts(task, count, MOST_MEMORY)
        else:
            tasks.append(task)
    return tasks


def _parts(task: Task, count: int, memory: float) -> list[Task]:
    parts = (task.curves[i::count] for i in range(min(count, len(task.curves))))
    return [each for part in parts for each in _fitting(Task(part, task.stack), memory)]


def _fitting(task: Task, memory: float) -> list[Task]:
    while task.stack > 1 and task.memory > memory:
        task = replace(task, stack=task.stack * 3 // 4)
    # Our own network gains even in a stack of one, but a user's doesn't.
    if task.curves[0].cells[0].modules and task.members < 2:
        return [Task([curve]) for curve in task.curves]
    return [task]
