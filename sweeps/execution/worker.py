"""The process that runs cells. It is the only part of a sweep that may use torch."""

import faulthandler
import gc
import logging
import multiprocessing
import os
import secrets
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from multiprocessing.connection import Connection

from hierfeat.cells import experiments
from hierfeat.cells.cell import Cell
from hierfeat.cells.host.generators import seed_generators
from hierfeat.cells.host.process import extend_import_path, leave_signals_to_parent
from hierfeat.environment import hide, hide_in_output
from hierfeat.errors import StoreError
from hierfeat.messages import log
from hierfeat.store.records import Failure, Record, Store
from hierfeat.sweeps.execution.assignment import SPENT, Assignment, Message
from hierfeat.sweeps.execution.forking import ProcessDiedError
from hierfeat.sweeps.execution.isolation import Isolation, Outcomes
from hierfeat.sweeps.execution.rivals import Rival, rivals_of
from hierfeat.sweeps.execution.stacking import StackError, Stacking
from hierfeat.sweeps.planning.stacks import Task
from hierfeat.sweeps.tracking.launch import Launch

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
SPARE_MEMORY = 2e9  # by the cells' estimates. A pass that waits holds a small part of its peak.


def serve(
    connection: Connection,
    events: int,
    launch: Launch,
    tasks: Sequence[Task],
    threads: int,
    gpu: str | None,
) -> None:
    """Run the tasks that the job sends or numbers, and write a line to `events` for each step."""

    def tell(message: Message) -> None:
        line = " ".join(message).replace("\n", " ")[:1000]  # short enough for one atomic write
        os.write(events, line.encode(errors="replace") + b"\n")
        if message.cause:
            connection.send_bytes(b"")

    status = 1
    try:
        device = _set_up(launch, threads, gpu)
        log.addHandler(_Warnings(tell))
        store, rivals = launch.store, list(rivals_of(launch))
        isolation = Isolation(store, device, launch.settings.isolate)
        start = cache(lambda experiment: experiment.start_worker(threads))
        while True:
            task = connection.recv()
            task = tasks[task] if isinstance(task, int) else task
            start(experiments.runner(task.curves[0].cells[0].config))
            sys.dont_write_bytecode = True  # leave no __pycache__ beside a user's files
            for message in _run_task(task, store, rivals, isolation):
                tell(message)
            connection.send_bytes(b"")
    except StoreError as error:
        tell(Message("error", cause=str(error)))
    except _SpentError:
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)  # a plain exit would wait for every thread that a cell has left running


class _SpentError(Exception):
    """This process must run no more cells."""


class _Warnings(logging.Handler):
    def __init__(self, tell: Callable[[Message], None]) -> None:
        super().__init__(logging.WARNING)
        self.tell = tell

    def emit(self, record: logging.LogRecord) -> None:
        self.tell(Message("warning", cause=record.getMessage()))


def limit_threads(threads: int) -> None:
    """Set the threads of OpenMP and BLAS. Call it before they are imported."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))


def _set_up(launch: Launch, threads: int, gpu: str | None) -> str:
    """Make this process a worker, and return the device for its cells."""
    os.setpgid(0, 0)
    leave_signals_to_parent()
    multiprocessing.set_start_method(None, force=True)  # our own fork has fixed it
    gc.freeze()
    gc.set_threshold(700)  # Python's default, as a user's code may leave large arrays in cycles
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    hide_in_output()
    faulthandler.enable()  # a crash in C then leaves a traceback in the log
    limit_threads(threads)
    seed_generators(secrets.randbits(32))  # or the forks of one job would all draw alike
    settings = launch.settings
    if gpu is not None or settings.kind == "slurm" or settings.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu or ""
    extend_import_path(settings.config_dirs)
    # A job that has asked for a GPU must use it, or say why it can't.
    return "cuda" if gpu is not None and settings.kind == "slurm" else settings.device


def _run_task(
    task: Task, store: Store, rivals: Sequence[Rival], isolation: Isolation
) -> Iterator[Message]:
    assignments = [Assignment(curve, store) for curve in task.curves]
    if task.stack:
        try:
            yield from Stacking(assignments, task.stack, isolation, rivals).run()
        except StackError as error:
            print(text := f"a stack of up to {task.stack} cells was split, after {error}")
            yield Message("note", cause=hide(text))
            raise _SpentError from None  # unannounced, so that the pool splits it
    for assignment in assignments:
        yield from _run_alone(assignment, store, rivals, isolation)


def _run_alone(
    assignment: Assignment, store: Store, rivals: Sequence[Rival], isolation: Isolation
) -> Iterator[Message]:
    """Run the assigned cells that the curve needs, and skip the rest."""
    # Each candidate of a tuning has a pass over the data, and the cells that it has yet to give.
    passes: dict[str, tuple[list[Cell], Outcomes]] = {}
    while cell := next(assignment.needed(), None):
        for rival in rivals:
            rival.wait_for(cell.id)
        # It may be there from another sweep, or an earlier attempt.
        outcome: Record | Failure | ProcessDiedError | None = store.result(cell)
        if outcome is None:
            if cell.curve_id in passes and passes[cell.curve_id][0][0].id != cell.id:
                passes.pop(cell.curve_id)[1].close()
            if cell.curve_id not in passes and not isolation.admits(cell):
                yield Message(SPENT)
                raise _SpentError
            yield Message("running", cell.id)
            if cell.curve_id not in passes:
                if not 0 < assignment.curve.memory * len(passes) < SPARE_MEMORY:
                    passes.clear()
                later = (c for c in assignment.left.values() if c.n > cell.n)
                shared = [cell, *(c for c in later if c.curve_id == cell.curve_id and not c.spare)]
                passes[cell.curve_id] = isolation.start(shared)
            try:
                outcome = _next_outcome(passes, cell)
            except ProcessDiedError as error:
                outcome = error
        yield from assignment.settle(cell, outcome)
    for cell_id in assignment.left:
        yield Message("skipped", cell_id)


def _next_outcome(passes: dict[str, tuple[list[Cell], Outcomes]], cell: Cell) -> Record | Failure:
    """Take it from the cell's pass, which is dropped once it is through or has gone wrong."""
    shared, outcomes = passes.pop(cell.curve_id)
    entry = next(outcomes)
    if isinstance(entry, Failure):
        passes.clear()  # it may have broken the GPU for the others too
    if len(shared) > 1 and isinstance(entry, Record) and not entry.diverged:
        passes[cell.curve_id] = shared[1:], outcomes
    else:
        outcomes.close()
    return entry
