"""Run a sweep as jobs on SLURM."""

import contextlib
import hashlib
import math
import shutil
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from hierfeat.cells.cell import Cell
from hierfeat.cells.host import machine
from hierfeat.errors import InputError
from hierfeat.messages import log
from hierfeat.store.records import Store
from hierfeat.sweeps.backends.base import Backend
from hierfeat.sweeps.backends.snapshot import job_command
from hierfeat.sweeps.planning.cluster import SlurmCluster
from hierfeat.sweeps.planning.packing import GB, Pack, pack
from hierfeat.sweeps.planning.site_memory import Partition, leaves_memory_to_us, read_partitions
from hierfeat.sweeps.slurm import SlurmError, chosen_cluster, memory_settings
from hierfeat.sweeps.tracking.display import plural
from hierfeat.sweeps.tracking.launch import CANCELLED, Launch, launch_paths, publish
from hierfeat.sweeps.tracking.plan import Plan, make_plan
from hierfeat.sweeps.tracking.survey import cancel

LONGEST_WAIT_SECONDS = 60


@dataclass
class Slurm(Backend):
    cluster: SlurmCluster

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

    def _pack(self, plan: Plan, max_jobs: int) -> list[Pack]:
        has_estimates = any(curve.memory for curve in plan.work)
        return pack(plan.work, self.cluster, max_jobs, self._partitions if has_estimates else ())

    def has_gpu(self, cell: Cell) -> bool:
        return bool(self.cluster.gpus_at(cell.d))

    def describe(self, plan: Plan) -> list[str]:
        lines, packs = [], self._pack(plan, self.cluster.max_jobs)
        for resources, count in Counter(item.resources for item in packs).items():
            ds = {c.d for item in packs if item.resources == resources for c in item.curves}
            asked = "".join(f" {key}={value}" for key, value in vars(resources).items() if value)
            lines.append(f"{plural(count, 'job')}: d={','.join(map(str, sorted(ds)))}{asked}")
        return lines

    def start(self, plan: Plan, detach: bool) -> None:
        """Submit all of the work or none of it, so that nothing depends on the launcher later."""
        from hierfeat.sweeps.backends.submit import SubmitLimitError, check_submission, submit

        sweep, cluster = self.sweep, self.cluster
        wanted = room = len(self._pack(plan, cluster.max_jobs))
        check_submission(sweep.store)
        chosen_cluster()
        new_folders = [p for p in (sweep.store.path, *sweep.store.path.parents) if not p.exists()]
        sweep.prepare_store()
        command = job_command(sweep.store)
        pause = 2
        while plan.work:
            packs = self._pack(plan, room)
            # Jobs that had to be made longer get as many more attempts.
            attempts = (cluster.max_requeues + 1) * math.ceil(wanted / room)
            settings = replace(
                self.settings(plan),
                jobs=len(packs),
                clusters=chosen_cluster(),
                job_name=str(cluster.options().get("job-name", _job_name(sweep.store))),
                max_requeues=attempts - 1 if cluster.max_requeues else 0,
            )
            if launch := publish(sweep.store, plan.launches, settings, [p.curves for p in packs]):
                try:
                    submit(launch, packs, cluster, command)
                    if room < wanted:
                        log.info(f"To fit a submit limit, {wanted:,} jobs became {len(packs):,}.")
                    return
                except SubmitLimitError as limit:
                    _withdraw(launch)
                    room = limit.room or wanted
                    if not limit.room and detach:
                        _remove_unused(sweep.store, new_folders)
                        raise SlurmError(
                            f"SLURM takes no more of your jobs ({limit}), so none was submitted."
                            "\nRun this again later, or without --detach to wait for room."
                        ) from None
                    if not limit.room:
                        log.info(f"SLURM has no room ({limit}). Trying again in {pause} s.")
                        time.sleep(pause)
                        pause = min(2 * pause, LONGEST_WAIT_SECONDS)
                except (SlurmError, KeyboardInterrupt) as error:
                    # SLURM may have taken jobs without saying so. The launch stays, halted, so
                    # that they run nothing and `cancel` can find them.
                    launch.halt(str(error).partition(".\n")[0] or CANCELLED)
                    with contextlib.suppress(SlurmError):
                        cancel([launch])
                    raise
                except (InputError, OSError):
                    _withdraw(launch)
                    _remove_unused(sweep.store, new_folders)
                    raise
            plan = make_plan(sweep, self.on_damage)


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
