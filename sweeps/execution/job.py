"""One job of a launch, on this machine or under SLURM: it starts the workers and keeps a journal.

It does no arithmetic itself, so it answers a signal at once, however long a cell's step takes.
"""

import contextlib
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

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
from hierfeat.sweeps.execution.assignment import Message
from hierfeat.sweeps.execution.feeding import Feed
from hierfeat.sweeps.execution.isolation import code_of
from hierfeat.sweeps.execution.pool import Supply, run_pool
from hierfeat.sweeps.execution.requeue import (
    give_up_long_cells,
    long_cells_last,
    requeue,
    too_slow_in_stacks,
)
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
LATE_SECONDS = 120  # a cell that a feed gives later than this hasn't had the whole time limit


# Given the launch, the job's index and its number of workers.
Feeding = Callable[[Launch, int, int], AbstractContextManager[Feed]]


def main(feeding: Feeding | None = None) -> None:
    """The arguments are the launch's folder, the job's index, and a pid to end with, if any."""
    signals = noted_signals()
    collect_garbage_rarely()
    path, index, *parent = sys.argv[1:]
    try:
        launch = Launch.read(Path(path))
        succeeded = run_job(launch, int(index), signals, *map(int, parent), feeding=feeding)
    except (StoreError, FileNotFoundError) as error:
        sys.exit(f"error: {error}")
    sys.exit(0 if succeeded else 1)


def noted_signals() -> list[int]:
    """Return a list that gets the signals which ask a job to stop, as they come."""
    signals: list[int] = []
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, _: signals.append(number))
    return signals


def run_job(
    launch: Launch,
    index: int,
    signals: list[int],
    parent: int | None = None,
    *,
    feeding: Feeding | None = None,
) -> bool:
    os.chdir(launch.settings.directory)
    os.environ["HIERFEAT_COMMIT"] = launch.settings.commit or ""
    os.environ["HIERFEAT_CHANGES"] = launch.settings.changes or ""
    slurm_id = slurm.own_id() if launch.settings.kind == "slurm" else None
    path = launch.journal_path(index)
    append_event(path, "start", process=asdict(Process.current()), slurm_id=slurm_id)
    journal = read_journal(path)

    capacity = _capacity(launch, index)
    with feeding(launch, index, len(capacity[0])) if feeding else contextlib.nullcontext() as feed:
        try:
            running = _Running(launch, index, journal, signals, parent, feed)
            reason = launch.halted() or running.until_it_stops(*capacity)
        except StoreError as error:
            with contextlib.suppress(StoreError):
                append_event(path, "end", reason=str(error))
            raise
        is_resting = feed and feed.parting and feed.parting.comes_back
        returns = reason and slurm_id and (signals or is_resting) and not launch.halted()
        if returns and signals:  # before the feed hands its cells over to other jobs
            reason = give_up_long_cells(launch, path, journal, str(slurm_id), signals[0])
    if returns and (feed or journal.unsettled(launch.assigned(index))):
        requeue(launch, path, str(slurm_id), str(reason), resting=not signals)
    else:
        append_event(path, "end", reason=None if returns else reason)
    return not (reason or journal.failed or journal.lost)


class _Running:
    """Runs what earlier attempts left, or what the feed gives, and keeps the journal."""

    def __init__(
        self,
        launch: Launch,
        index: int,
        journal: Journal,
        signals: list[int],
        parent: int | None,
        feed: Feed | None,
    ) -> None:
        self.launch, self.index, self.journal, self.feed = launch, index, journal, feed
        self.signals, self.parent, self.path = signals, parent, launch.journal_path(index)
        self.curve_of: dict[str, tuple[int, str]] = {}  # each cell's, as its number and its kind
        self.claims: Counter[str] = Counter()
        self.failures: Counter[int] = Counter()
        self.warned: set[str] = set()
        # Cells that failed in an earlier launch don't count towards giving up on this one.
        self.retried = {failure.stem for failure in launch.store.path.glob("failures/*.json")}

    def _own_curves(self) -> list[Curve]:
        launch, unsettled = self.launch, self.journal.unsettled
        curves = [replace(c, assigned=unsettled(c.assigned)) for c in launch.curves(self.index)]
        contested = {cell for rival in rivals_of(launch) for cell in rival.cells}
        curves.sort(key=lambda curve: code_of(curve.cells[0]))  # each takes new workers
        curves.sort(key=lambda curve: not contested.isdisjoint(curve.assigned))
        return long_cells_last([curve for curve in curves if curve.assigned], launch.store)

    def until_it_stops(self, gpus: list[str | None], threads: int, memory: float) -> str | None:
        """Return the reason if that is before the end."""
        launch, feed, late = self.launch, self.feed, time.monotonic() + LATE_SECONDS

        def tasks(curves: list[Curve]) -> list[Task]:
            self.journal.progressed |= bool(feed) and time.monotonic() > late
            for curve in curves:
                self.curve_of |= dict.fromkeys(curve.assigned, (len(self.curve_of), curve.kind))
                self.claims.update(curve.assigned)
            return _tasks(launch, curves, gpus, memory) if curves else []

        supply = Supply(lambda: tasks(feed.answer()), feed.ask, feed.connection) if feed else None
        pool = run_pool(
            launch, tasks([] if feed else self._own_curves()), gpus, threads, memory, supply
        )
        # SLURM's jobs look for the halt file less often, as scancel stops them anyway.
        check_seconds, next_check = (0.5 if launch.settings.kind == "local" else 5), 0.0
        with contextlib.closing(pool):
            for messages in pool:
                entries = self._note(messages)
                if reason := self._heed(messages):
                    return reason
                failing = not feed and any("cause" in entry for entry in entries)
                if failing and not self.journal.done and _halt_if_hopeless(launch):
                    next_check = 0.0
                if self.signals or self.parent not in (None, os.getppid()):
                    return "its job was interrupted"
                if feed and feed.parting:
                    return feed.parting.reason
                if time.monotonic() > next_check:
                    if reason := launch.halted():
                        return reason
                    with contextlib.suppress(OSError):  # the next will do as well
                        self.path.touch()  # a sign of life for other machines
                    next_check = time.monotonic() + check_seconds
        return None

    def _note(self, messages: Sequence[Message]) -> list[dict[str, Any]]:
        entries: list[dict[str, Any]] = []
        for event, cell, cause in messages:
            entry = {"event": event, "time": time.time(), "cell": cell}
            if event in ("failed", "lost") and self.signals:
                continue  # the signal reached the cell's own processes, and it will run again
            if event in ("failed", "lost"):
                number, kind = self.curve_of[cell]
                retry = cell in self.retried or self.failures[number] >= PER_CURVE
                entries.append(entry | {"cause": cause, "kind": kind, "retry": retry})
                self.failures[number] += 1
            elif event == "skipped" and self.claims[cell] > 1:
                self.claims[cell] -= 1  # a curve under another rule may still need it
            elif event == "note" and cause not in self.journal.notes:
                entries.append(entry | {"text": cause})
            elif cell:
                entries.append(entry)
                self.claims[cell] -= event == "skipped"
        self.launch.store.check_anchor()
        if entries:
            append_events(self.path, entries)
        for entry in entries:
            self.journal.apply(entry)
        return entries

    def _heed(self, messages: Sequence[Message]) -> str | None:
        """Act on those that are for the job itself. Return the reason if one halts the launch."""
        for event, _, cause in messages:
            if event == "warning" and cause not in self.warned:
                self.warned.add(cause)
                print(f"warning: {cause}", file=sys.stderr)
            if event == "error":
                raise StoreError(cause)
            if event == "halt":
                self.launch.halt(cause)
                return cause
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
    if gpus and settings.reaches:
        workers = len(gpus)
    elif gpus and not settings.workers:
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
