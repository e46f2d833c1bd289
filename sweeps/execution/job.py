"""One job of a launch, on this machine or under SLURM: it starts the workers and keeps a journal.

It does no arithmetic itself, so it answers a signal at once, however long a cell's step takes.
"""

import contextlib
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from hierfeat.cells.host.machine import (
    BASE_MEMORY,
    GPU_WORKER_MEMORY,
    available_cores,
    available_memory,
    free_gpu_memory,
    gpu_workers,
    visible_gpus,
)
from hierfeat.cells.host.process import STOP_SIGNALS, collect_garbage_rarely
from hierfeat.errors import StoreError
from hierfeat.sweeps import slurm
from hierfeat.sweeps.execution.isolation import code_of
from hierfeat.sweeps.execution.pool import run_pool
from hierfeat.sweeps.execution.requeue import long_cells_last, requeue, too_slow_in_stacks
from hierfeat.sweeps.execution.rivals import rivals_of
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.planning.stacks import Size, Task, stack_memory, stack_size, tasks_of
from hierfeat.sweeps.tracking.journal import (
    Journal,
    append_event,
    append_events,
    cause_pattern,
    read_journal,
)
from hierfeat.sweeps.tracking.launch import Launch, Process

EARLY_FAILURES = 10
PER_CURVE = 4  # of them, as one unlucky seed can fail at every n


def main() -> None:
    """The arguments are the launch's folder, the job's index, and a pid to end with, if any."""
    signals = noted_signals()
    collect_garbage_rarely()
    path, index, *parent = sys.argv[1:]
    try:
        succeeded = run_job(Launch.read(Path(path)), int(index), signals, *map(int, parent))
    except (StoreError, FileNotFoundError) as error:
        sys.exit(f"error: {error}")
    sys.exit(0 if succeeded else 1)


def noted_signals() -> list[int]:
    """Return a list that gets the signals which ask a job to stop, as they come."""
    signals: list[int] = []
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, _: signals.append(number))
    return signals


def run_job(launch: Launch, index: int, signals: list[int], parent: int | None = None) -> bool:
    os.chdir(launch.settings.directory)
    os.environ["HIERFEAT_COMMIT"] = launch.settings.commit or ""
    os.environ["HIERFEAT_CHANGES"] = launch.settings.changes or ""
    slurm_id = slurm.own_id() if launch.settings.kind == "slurm" else None
    path = launch.journal_path(index)
    append_event(path, "start", process=asdict(Process.current()), slurm_id=slurm_id)
    journal = read_journal(path)

    try:
        reason = launch.halted() or _run_cells(launch, index, journal, signals, parent)
    except StoreError as error:
        with contextlib.suppress(StoreError):
            append_event(path, "end", reason=str(error))
        raise
    if reason and signals and slurm_id and not launch.halted():
        requeue(launch, path, journal, slurm_id, signals[0])
    else:
        append_event(path, "end", reason=reason)
    return not (reason or journal.failed or journal.lost)


def _run_cells(
    launch: Launch, index: int, journal: Journal, signals: list[int], parent: int | None
) -> str | None:
    """Run what earlier attempts left. Return the reason if it stops before the end."""
    path = launch.journal_path(index)
    curves = [replace(c, assigned=journal.unsettled(c.assigned)) for c in launch.curves(index)]
    contested = {cell for rival in rivals_of(launch) for cell in rival.cells}
    curves.sort(key=lambda curve: code_of(curve.cells[0]))  # each takes new workers
    curves.sort(key=lambda curve: not contested.isdisjoint(curve.assigned))
    curves = long_cells_last([curve for curve in curves if curve.assigned], launch.store)
    kinds = {cell: curve.kind for curve in curves for cell in curve.assigned}
    curve_of = {cell: number for number, curve in enumerate(curves) for cell in curve.assigned}
    failures: Counter[int] = Counter()
    warned: set[str] = set()
    claims = Counter(cell for curve in curves for cell in curve.assigned)
    # Cells that failed in an earlier launch don't count towards giving up on this one.
    retried = {failure.stem for failure in launch.store.path.glob("failures/*.json")}
    # SLURM's jobs look for the halt file less often, as scancel stops them anyway.
    check_seconds, next_check = (0.5 if launch.settings.kind == "local" else 5), 0.0
    gpus, threads, memory = _capacity(launch, index)
    tasks = _tasks(launch, curves, gpus, memory)
    with contextlib.closing(run_pool(launch, tasks, gpus, threads, memory)) as batches:
        for messages in batches:
            entries = []
            for event, cell, cause in messages:
                entry = {"event": event, "time": time.time(), "cell": cell}
                if event in ("failed", "lost") and signals:
                    continue  # the signal reached the cell's own processes, and it will run again
                if event in ("failed", "lost"):
                    entries.append(entry | {"cause": cause, "kind": kinds[cell]})
                    entries[-1]["retry"] = cell in retried or failures[curve_of[cell]] >= PER_CURVE
                    failures[curve_of[cell]] += 1
                elif event == "skipped" and claims[cell] > 1:
                    claims[cell] -= 1  # a curve under another rule may still need it
                elif event == "note" and cause not in journal.notes:
                    entries.append(entry | {"text": cause})
                elif cell:
                    entries.append(entry)
            launch.store.check_anchor()
            if entries:
                append_events(path, entries)
            for entry in entries:
                journal.apply(entry)
            for event, _, cause in messages:
                if event == "warning" and cause not in warned:
                    warned.add(cause)
                    print(f"warning: {cause}", file=sys.stderr)
                if event == "error":
                    raise StoreError(cause)
                if event == "halt":
                    launch.halt(cause)
                    return cause
            failing = any("cause" in entry for entry in entries)
            if failing and not journal.done and _halt_if_hopeless(launch):
                next_check = 0.0
            if signals or parent not in (None, os.getppid()):
                return "its job was interrupted"
            if time.monotonic() > next_check:
                if reason := launch.halted():
                    return reason
                with contextlib.suppress(OSError):  # the next will do as well
                    path.touch()  # a sign of life for other machines
                next_check = time.monotonic() + check_seconds
    return None


def _tasks(
    launch: Launch, curves: Sequence[Curve], gpus: Sequence[str | None], memory: float
) -> list[Task]:
    size, slow = _size(launch, gpus[0] is not None), too_slow_in_stacks(curves, launch.store)
    # Beside a GPU, members still wait on the host.
    each = min(memory, available_memory()) / len(gpus)
    each -= BASE_MEMORY if gpus[0] is None else GPU_WORKER_MEMORY
    return tasks_of(curves, lambda x: 0 if x.stack_id in slow else size(x), len(gpus), each)


def _size(launch: Launch, on_gpu: bool) -> Size:
    settings = launch.settings
    return partial(stack_size, most=settings.stack, on_gpu=on_gpu, isolate=settings.isolate)


def _capacity(launch: Launch, index: int) -> tuple[list[str | None], int, float]:
    """Each worker's GPU, the threads of each, and the memory that they share."""
    settings = launch.settings
    gpus = [] if settings.device == "cpu" else visible_gpus()
    cores, workers = min(available_cores(), slurm.own_cpus()), settings.workers or 1
    if gpus and not settings.workers:
        curves = launch.curves(index)
        cells = [cell for curve in curves for cell in curve.cells]
        workers = gpu_workers(cells, len(gpus), cores, stack_memory(cells, _size(launch, True)))
        workers = max(len(gpus), min(workers, len(curves)))
    threads = settings.threads or max(1, cores // workers)
    if not gpus:
        return [None] * workers, threads, available_memory()
    memory = sum(free_gpu_memory()) or available_memory()
    return [gpus[slot % len(gpus)] for slot in range(workers)], threads, memory


def _halt_if_hopeless(launch: Launch) -> bool:
    """Halt the launch if no job has finished a cell, and even the easiest keep failing alike."""
    causes: Counter[str] = Counter()
    untried = set(launch.settings.easiest)
    for path in launch.path.glob("journals/*.jsonl"):
        journal = read_journal(path)
        if journal.done:
            return False
        causes.update(map(cause_pattern, journal.new_causes))
        untried -= journal.failing_kinds
    if untried or max(causes.values(), default=0) < EARLY_FAILURES:
        return False
    launch.halt("the sweep stopped early, because its first cells all failed alike")
    return True
