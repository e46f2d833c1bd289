"""Run a sweep as jobs on SLURM."""

import contextlib
import hashlib
import math
import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from hierfeat.cells.cell import Cell
from hierfeat.cells.host import machine
from hierfeat.errors import InputError
from hierfeat.messages import log
from hierfeat.store.records import Store
from hierfeat.sweeps.backends.base import Backend, CancelledError, OpenWork
from hierfeat.sweeps.backends.snapshot import SWEEP_JOB, job_command
from hierfeat.sweeps.planning.cluster import SlurmCluster
from hierfeat.sweeps.planning.packing import GB, Pack, open_jobs, pack
from hierfeat.sweeps.planning.site_memory import Partition, leaves_memory_to_us, read_partitions
from hierfeat.sweeps.slurm import SlurmError, chosen_cluster, memory_settings
from hierfeat.sweeps.tracking.display import plural
from hierfeat.sweeps.tracking.launch import CANCELLED, Launch, Settings, launch_paths, publish
from hierfeat.sweeps.tracking.plan import Plan, make_plan
from hierfeat.sweeps.tracking.survey import cancel

LONGEST_WAIT_SECONDS = 60
SUBMISSION_TRIES = 3  # where sbatch gets no answer
SWEEP_JOBS, OPEN_JOBS = 500, 16  # for cluster.max_jobs=auto. The latter choose their own cells.


@dataclass
class Slurm(Backend):
    cluster: SlurmCluster
    _withdrawn: list[Path] = field(default_factory=list)  # launches that sbatch didn't answer

    def check(self, cells: Sequence[Cell]) -> None:
        cluster, device = self.cluster, self.sweep.device
        for cell in cells:
            has_gpus = cluster.gpus_at(cell.d)
            if device == "cuda" and not has_gpus:
                raise InputError(
                    f"device=cuda, but jobs with d={cell.d} ask for no GPU.\nAdd cluster.gpus=1."
                )
            mem_gb = None if cluster.mem_gb == "auto" else cluster.at("mem_gb", cell.d)
            needed = (cell.memory + machine.BASE_MEMORY) / GB
            if mem_gb and needed > mem_gb and (device == "cpu" or not has_gpus):
                raise InputError(
                    f"the cell {cell} needs about {needed:.1f} GB, and cluster.mem_gb is "
                    f"{mem_gb}.\nRaise it, or use cluster.mem_gb=auto."
                )

    @cached_property
    def _partitions(self) -> list[Partition]:
        if not leaves_memory_to_us(self.cluster):
            return []
        return read_partitions(self.cluster, *memory_settings())

    def _max_jobs(self, auto: int) -> int:
        return auto if self.cluster.max_jobs == "auto" else int(self.cluster.max_jobs)

    def _pack(self, plan: Plan, max_jobs: int) -> list[Pack]:
        has_estimates = any(curve.memory for curve in plan.work)
        return pack(plan.work, self.cluster, max_jobs, self._partitions if has_estimates else ())

    def has_gpu(self, cell: Cell) -> bool:
        return bool(self.cluster.gpus_at(cell.d))

    def describe(self, plan: Plan) -> list[str]:
        lines, packs = [], self._pack(plan, self._max_jobs(SWEEP_JOBS))
        for resources, count in Counter(item.resources for item in packs).items():
            ds = {c.d for item in packs if item.resources == resources for c in item.curves}
            asked = "".join(f" {key}={value}" for key, value in vars(resources).items() if value)
            lines.append(f"{plural(count, 'job')}: d={','.join(map(str, sorted(ds)))}{asked}")
        return lines

    def start(self, plan: Plan, detach: bool) -> None:
        """Submit all of the work or none of it, so that nothing depends on the launcher later."""
        plans = chain([plan], iter(partial(make_plan, self.sweep, self.on_damage), None))

        def draft(room: int) -> _Draft | None:
            if not (plan := next(plans)).work:
                return None
            return _Draft(plan.launches, self.settings(plan), self._pack(plan, room))

        self._submit(draft, len(self._pack(plan, self._max_jobs(SWEEP_JOBS))), SWEEP_JOB, detach)

    def start_open(
        self, work: OpenWork, after: Sequence[Path], detach: bool
    ) -> tuple[Launch, None] | None:
        partitions = self._partitions if any(cell.memory for cell in work.samples) else ()
        settings, store = self.open_settings(work), self.sweep.store

        def draft(room: int) -> _Draft | None:
            paths = launch_paths(store)
            if {*paths} - {*after, *self._withdrawn}:
                return None
            jobs = open_jobs(work.samples, self.cluster, room, partitions)
            reaching = replace(settings, reaches=[reach for _, reach in jobs])
            packs = [Pack(resources, []) for resources, _ in jobs]
            return _Draft(paths, reaching, packs, work.files)

        launch = self._submit(draft, self._max_jobs(OPEN_JOBS), work.module, detach)
        return (launch, None) if launch else None

    def _submit(
        self, draft: Callable[[int], "_Draft | None"], wanted: int, module: str, detach: bool
    ) -> Launch | None:
        """`draft` gives the launch with at most so many jobs, or None once none is needed."""
        from hierfeat.sweeps.backends import submit

        sweep, cluster, room = self.sweep, self.cluster, wanted
        submit.check_submission(sweep.store)
        chosen_cluster()
        new_folders = [p for p in (sweep.store.path, *sweep.store.path.parents) if not p.exists()]
        sweep.prepare_store()
        command = job_command(sweep.store, module)
        pause, tries = 2, SUBMISSION_TRIES
        while drafted := draft(room):
            if not (launch := self._publish(drafted, math.ceil(wanted / room))):
                continue
            try:
                submit.submit(launch, drafted.packs, cluster, command)
                if room < wanted:
                    log.info(
                        f"To fit a submit limit, {wanted:,} jobs became {len(drafted.packs):,}."
                    )
                return launch
            except submit.SubmitLimitError as limit:
                room = limit.room or wanted
                try:
                    if not (limit.room or detach):
                        log.info(f"SLURM has no room ({limit}). Trying again in {pause} s.")
                        _wait_unless_cancelled(launch, pause)
                        pause = min(2 * pause, LONGEST_WAIT_SECONDS)
                finally:
                    _withdraw(launch)
                if detach and not limit.room:
                    _remove_unused(sweep.store, new_folders)
                    raise SlurmError(
                        f"SLURM takes no more of your jobs ({limit}), so none was submitted."
                        "\nRun this again later, or without --detach to wait for room."
                    ) from None
            except (SlurmError, KeyboardInterrupt) as error:
                # SLURM may have taken jobs without saying so. The launch stays, halted, so
                # that they run nothing and `cancel` can find them.
                launch.halt(str(error).partition(".\n")[0] or CANCELLED)
                with contextlib.suppress(SlurmError):
                    cancel([launch])
                if isinstance(error, KeyboardInterrupt) or not (tries := tries - 1):
                    raise
                self._withdrawn.append(launch.path)
                log.info(f"{launch.halted()}. Trying again.")
            except (InputError, OSError):
                _withdraw(launch)
                _remove_unused(sweep.store, new_folders)
                raise
        return None

    def _publish(self, draft: "_Draft", stretch: int) -> Launch | None:
        """Jobs that had to be made `stretch` times longer get as many more attempts."""
        cluster, store = self.cluster, self.sweep.store
        settings = replace(
            draft.settings,
            jobs=len(draft.packs),
            clusters=chosen_cluster(),
            job_name=str(cluster.options().get("job-name", _job_name(store))),
            max_requeues=(cluster.max_requeues + 1) * stretch - 1 if cluster.max_requeues else 0,
        )
        return publish(store, draft.after, settings, [x.curves for x in draft.packs], draft.files)


class _Draft(NamedTuple):
    after: Sequence[Path]
    settings: Settings
    packs: list[Pack]
    files: dict[str, str] | None = None


def _wait_unless_cancelled(launch: Launch, seconds: float) -> None:
    """The launch stays in the store meanwhile, for `status` and `cancel` to find."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if launch.halted():
            raise CancelledError("it was cancelled while it waited for room.")
        os.utime(launch.path)  # a sign of life for other machines
        time.sleep(0.5)


def _job_name(store: Store) -> str:
    return "hierfeat-" + hashlib.sha256(bytes(store.path.resolve())).hexdigest()[:8]


def _withdraw(launch: Launch) -> None:
    if launch.slurm_ids():
        cancel([launch])
    launch.remove()


def _remove_unused(store: Store, new_folders: Sequence[Path]) -> None:
    if new_folders and not launch_paths(store) and not any(store.path.glob("records/*")):
        for name in ("code", "commands", "versions", "tuning"):
            shutil.rmtree(store.path / name, ignore_errors=True)
        for folder in (store.path / "launches", store.path / "records", *new_folders):
            with contextlib.suppress(OSError):
                folder.rmdir()
