"""Run each round's curves as an ordinary launch, quietly, and keep the budget's clock."""

import math
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from hierfeat.cells.cell import Cell
from hierfeat.errors import InputError
from hierfeat.measuring.definition import Measurement
from hierfeat.measuring.terms import Clock
from hierfeat.messages import log
from hierfeat.store.records import Record
from hierfeat.sweeps import sweep as sweeps
from hierfeat.sweeps.backends.base import Backend
from hierfeat.sweeps.backends.local import Local
from hierfeat.sweeps.backends.standing import StandingJob, can_stand
from hierfeat.sweeps.planning.cluster import SlurmCluster
from hierfeat.sweeps.planning.definition import Sweep
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.tracking.display import job_names
from hierfeat.sweeps.tracking.findings import noting_once, report_notes
from hierfeat.sweeps.tracking.follow import Attached, ends_within
from hierfeat.sweeps.tracking.launch import Process, launch_paths
from hierfeat.sweeps.tracking.plan import make_plan
from hierfeat.sweeps.tracking.states import read_records
from hierfeat.sweeps.tracking.survey import Job, cancel, has_ended, read_launches

SLURM_WORKERS = 16  # unless cluster.max_jobs is given
SLURM_OVERHEAD = 60.0  # seconds, at the least
SHORTEST_JOB = 15.0  # seconds of work that are worth a job of their own
FIRST_OVERHEAD = {"function": 0.5, "trainer": 3.0}  # until one has been measured
GRACE_SHARE, GRACE_SECONDS = 0.25, 5.0  # by which a round may overrun the budget


class Launcher:
    def __init__(self, measurement: Measurement, cancelled: Callable[[], bool]) -> None:
        self.sweep, self.budget, self.cancelled = measurement.sweep, measurement.budget, cancelled
        self.on_damage, self._cache = sweeps.warning_once(), sweeps.queue_cache()
        self._note = noting_once()
        self._began, self._queued = time.monotonic(), 0.0
        self._overheads: list[float] = []
        self._round_began = 0.0
        self._ended: set[Path] = set()  # launches, which would slow each round more than the last
        self._standing: StandingJob | None = None
        self.busy: list[float] = []  # the seconds that each curve of the last round took
        samples = [group.sample for group in measurement.groups]
        self._first_overhead = max(FIRST_OVERHEAD[cell.method_key] for cell in samples)
        if isinstance(cluster := self.sweep.cluster, SlurmCluster):
            given = cluster.max_jobs != SlurmCluster.max_jobs
            self.workers = cluster.max_jobs if given else SLURM_WORKERS
        else:
            # The number of threads changes the rounding, so it mustn't follow a round's size.
            local = Local(self.sweep, self.on_damage, cluster)
            self.workers, threads = local.pool_for(samples, sys.maxsize)
            self.sweep = replace(self.sweep, cluster=replace(cluster, threads=threads))
            self._standing = StandingJob() if can_stand(samples, local.gpus(samples)) else None
        self._check = self._backend(self.sweep).check

    def close(self) -> None:
        if self._standing:
            self._standing.close()

    def _backend(self, sweep: Sweep) -> Backend:
        backend = replace(sweeps.backend_for(sweep, self.on_damage), note=self._note)
        return replace(backend, standing=self._standing) if isinstance(backend, Local) else backend

    @property
    def spent(self) -> float:
        return time.monotonic() - self._began - self._queued

    @property
    def overran(self) -> bool:
        return self.spent > self.budget + max(GRACE_SECONDS, GRACE_SHARE * self.budget)

    def clock(self) -> Clock:
        """Call it once between rounds. Whatever time the last one's cells leave is overhead."""
        if self.busy:
            working = max(*self.busy, sum(self.busy) / self.workers)
            self._overheads.append(max(0.0, self.spent - self._round_began - working))
        self.busy, self._round_began = [], self.spent
        # The lower, as uneven shares of the work only ever add to it.
        overhead = statistics.median_low(self._overheads[-5:] or [self._first_overhead])
        least = SLURM_OVERHEAD if isinstance(self.sweep.cluster, SlurmCluster) else 0.0
        left = max(0.0, self.budget - self.spent - overhead)
        return Clock(left, self.workers, max(least, overhead))

    def refusals(self, cells: Sequence[Cell]) -> dict[str, str]:
        """Say why each of the cells that can't run here can't, by ID."""
        if not (cells and (self.sweep.cluster.kind != "local" or any(c.memory for c in cells))):
            return {}
        try:
            self._check(cells)
        except InputError as error:
            if len(cells) == 1:
                return {cells[0].id: str(error)}
            return self.refusals(cells[:1]) | self.refusals(cells[1:])
        return {}

    def records(self, curves: Sequence[Curve]) -> dict[str, Record]:
        cells = [cell for curve in curves for cell in curve.cells]
        return read_records(self.sweep.store, cells, self.on_damage)

    def run(self, curves: list[Curve], seconds: float) -> dict[str, Job]:
        """Return each cell's job, or nothing if the round was cancelled or overran the budget."""
        sweep = self._sweep_of(curves, seconds)
        launches = read_launches(launch_paths(sweep.store), self.on_damage, self._ended)
        self._ended.update(x.path for x in launches if has_ended(x))
        plan = make_plan(sweep, self.on_damage, self._ended)
        attached = None
        try:
            if plan.work:
                attached = self._backend(sweep).start(plan, False)
            return self._wait(sweep, attached)
        except KeyboardInterrupt:
            sweeps.stop_process(attached)
            if sweeps.held_cells(jobs := self._jobs(sweep)):
                log.info(sweeps.what_runs(sweep, jobs))
            raise
        finally:
            sweeps.stop_process(attached)

    def _sweep_of(self, curves: list[Curve], seconds: float) -> Sweep:
        cluster = self.sweep.cluster
        if isinstance(cluster, SlurmCluster):  # measured times say more than a sweep's estimates
            jobs = min(self.workers, math.ceil(seconds / SHORTEST_JOB) or self.workers)
            cluster = replace(cluster, pack_min=0, max_jobs=jobs)
        return replace(self.sweep, curves=curves, cluster=cluster)

    def _jobs(self, sweep: Sweep) -> dict[str, Job]:
        return sweeps.jobs_of(sweep, self.on_damage, self._cache, self._ended)

    def _wait(self, sweep: Sweep, attached: Attached | None) -> dict[str, Job]:
        while attached and attached.poll() is None:
            if not ends_within(0.25, attached) and (self.cancelled() or self.overran):
                return {}
        began, named = time.monotonic(), False
        while held := sweeps.held_cells(jobs := self._jobs(sweep)):
            if self.cancelled() or self.overran:
                ours = (job.launch for job in held.values())
                ours = (x for x in ours if x.settings.launcher == Process.current())
                cancel(list({launch.path: launch for launch in ours}.values()))
                return {}
            if not named and (named := any(job.slurm_id for job in held.values())):
                log.info(f"Jobs: {job_names(held.values())}")
            now = time.monotonic()
            time.sleep(min(10.0, 0.5 + (now - began) / 20))
            if all(job.slurm_id and job.state == "pending" for job in held.values()):
                self._queued += time.monotonic() - now
        sweeps.cancel_halted(jobs)
        report_notes(jobs.values(), self._note)
        return {} if self.cancelled() else jobs
