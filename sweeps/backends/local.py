"""Run a sweep as one job on this machine."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

from hierfeat.cells.cell import Cell
from hierfeat.cells.host import machine
from hierfeat.cells.host.gpus import torch_has_gpu_support
from hierfeat.errors import StoreError
from hierfeat.messages import log
from hierfeat.sweeps.backends.base import Backend, OpenWork
from hierfeat.sweeps.backends.snapshot import job_command
from hierfeat.sweeps.planning.cluster import LocalCluster
from hierfeat.sweeps.planning.packing import running_order
from hierfeat.sweeps.planning.stacks import stack_memory
from hierfeat.sweeps.tracking.display import plural
from hierfeat.sweeps.tracking.follow import Attached
from hierfeat.sweeps.tracking.journal import read_journal
from hierfeat.sweeps.tracking.launch import Launch, Settings, publish
from hierfeat.sweeps.tracking.plan import Plan, make_plan

_warn_once = cache(log.warning)


@dataclass
class Local(Backend):
    cluster: LocalCluster

    def device(self, cells: Iterable[Cell]) -> str:
        """The sweep's device, where `auto` is the CPU unless some of the cells can use a GPU."""
        needless = self.sweep.device == "auto" and all(cell.cpu_only for cell in cells)
        return "cpu" if needless else self.sweep.device

    def gpus(self, cells: Iterable[Cell]) -> list[str]:
        return [] if self.device(cells) == "cpu" else self._visible

    def has_gpu(self, cell: Cell) -> bool:
        return bool(self.gpus([cell]))

    @cached_property
    def _visible(self) -> list[str]:
        return machine.visible_gpus()

    def check(self, cells: Sequence[Cell]) -> None:
        for cell in cells:
            on_gpu = self.gpus([cell])
            machine.check_memory(cell, self._gpu_memory if on_gpu else self._memory)
            passed_over = self.sweep.device == "auto" and self._visible and not on_gpu
            if passed_over and cell.method_key == "trainer" and not torch_has_gpu_support():
                _warn_once("this build of torch can't use a GPU, so cells run on the CPU.")

    @cached_property
    def _memory(self) -> float:
        return machine.process_memory()

    @cached_property
    def _gpu_memory(self) -> float:
        return machine.largest_gpu_memory() or self._memory

    def settings(self, plan: Plan) -> Settings:
        return replace(super().settings(plan), device=self.device(self.sweep.cells.values()))

    def pool_size(self) -> tuple[int, int]:
        """Return the number of workers, and of threads in each.

        They depend on the whole sweep, and not on what is left of it. The number of threads
        changes the rounding, and a resumed sweep should give the same digits.
        """
        return self.pool_for(self.sweep.cells.values(), len(self.sweep.curves))

    def pool_for(self, cells: Collection[Cell], curves: int) -> tuple[int, int]:
        cores, workers = machine.available_cores(), self.cluster.workers
        threads = self.cluster.threads if isinstance(self.cluster.threads, int) else None
        if not isinstance(workers, int):
            largest = max(cell.memory for cell in cells)
            fitting = int(machine.available_memory() // (largest + machine.BASE_MEMORY))
            workers = max(1, min(cores // (threads or 1), fitting))
            if gpus := len(self.gpus(cells)):
                stack = stack_memory((cell for cell in cells if cell.stack), self.stack_size)
                workers = machine.gpu_workers(cells, gpus, cores // (threads or 1), stack)
        workers = min(workers, curves)
        return workers, threads or machine.threads_within(cores // workers)

    def describe(self, plan: Plan) -> list[str]:
        workers, threads = self.pool_size()
        return [f"1 local job: {plural(workers, 'worker')} of {plural(threads, 'thread')}."]

    def start(self, plan: Plan, detach: bool) -> Attached | None:
        store = self.sweep.store
        self.sweep.prepare_store()
        spawn = partial(_spawn, job_command(store), detach)
        workers, threads = self.pool_size()
        while plan.work:
            settings = replace(self.settings(plan), workers=workers, threads=threads)
            if launch := publish(store, plan.launches, settings, [running_order(plan.work)]):
                process = _started(launch, spawn)
                return None if detach else process
            plan = make_plan(self.sweep, self.on_damage)  # another launcher was first
        return None

    def start_open(
        self, work: OpenWork, after: Sequence[Path], detach: bool
    ) -> tuple[Launch, Attached | None] | None:
        store, (workers, threads) = self.sweep.store, self.pool_for(work.samples, sys.maxsize)
        device = self.device(work.samples)
        settings = replace(
            self.open_settings(work), workers=workers, threads=threads, device=device
        )
        command = job_command(store, work.module)
        if not (launch := publish(store, after, settings, [[]], work.files)):
            return None
        process = _started(launch, partial(_spawn, command, detach))
        return launch, None if detach else process


def _spawn(command: Sequence[str], detach: bool, launch: Launch) -> Attached:
    with launch.log_path(None).open("ab") as output:
        return subprocess.Popen(
            [*command, str(launch.path), "0", *([] if detach else [str(os.getpid())])],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output if detach else None,  # on a full disk, only this can carry the news
            start_new_session=detach,
        )


def _started(launch: Launch, spawn: Callable[[Launch], Attached]) -> Attached:
    process = None
    try:
        process = spawn(launch)
        # Until its journal names it, the job counts as alive only while its launcher is.
        while True:
            ended = process.poll() is not None
            if read_journal(launch.journal_path(0)).process:
                return process
            if ended:
                raise StoreError(f"the job of {launch.path} ended as it started.")
            time.sleep(0.01)
    except BaseException:
        if process:
            process.kill()
            process.wait()
        launch.remove()
        raise
