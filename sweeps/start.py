"""Start the jobs that a plan calls for, on this machine or on SLURM."""

import contextlib
import hashlib
import math
import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hierfeat.errors import InputError, StoreError
from hierfeat.provenance import git_commit
from hierfeat.store import OnDamage, Store
from hierfeat.sweeps.cluster import LocalCluster, SlurmCluster
from hierfeat.sweeps.display import say, warn
from hierfeat.sweeps.jobs import cancel
from hierfeat.sweeps.journal import read_journal
from hierfeat.sweeps.launch import Launch, Process, Settings, launch_paths, publish
from hierfeat.sweeps.packing import GB, pack, running_order
from hierfeat.sweeps.plan import Plan, Sweep, make_plan, pool_size
from hierfeat.sweeps.slurm import SlurmError
from hierfeat.sweeps.snapshot import job_command

LONGEST_WAIT_SECONDS = 60
MODEST_MEMORY = 2 * GB  # what a job can expect without asking


def start_local(
    sweep: Sweep, cluster: LocalCluster, plan: Plan, detach: bool, on_damage: OnDamage
) -> subprocess.Popen[bytes] | None:
    """Return the job's process, unless it is detached or there is no work left for it."""
    if not plan.work:
        return None
    sweep.store.create()
    command = job_command(sweep.store)
    workers, threads = pool_size(sweep, cluster)
    while plan.work:
        settings = replace(_settings(sweep, plan, "local"), workers=workers, threads=threads)
        if launch := publish(sweep.store, plan.launches, settings, [running_order(plan.work)]):
            process = _spawn(launch, command, detach)
            return None if detach else process
        plan = make_plan(sweep, on_damage)
    return None


def _spawn(launch: Launch, command: Sequence[str], detach: bool) -> subprocess.Popen[bytes]:
    process = None
    try:
        with launch.log_path(None).open("ab") as log:
            process = subprocess.Popen(
                [*command, str(launch.path), "0", *([] if detach else [str(os.getpid())])],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log if detach else None,  # on a full disk, only this can carry the news
                start_new_session=detach,
            )
        # Until its journal names it, the job counts as alive only while its launcher is.
        while True:
            ended = process.poll() is not None
            if read_journal(launch.journal_path(0)).process:
                return process
            if ended:
                raise StoreError(f"the job of {launch.path} ended as it started.")
            time.sleep(0.02)
    except BaseException:
        if process:
            process.kill()
            process.wait()
        launch.remove()
        raise


def start_slurm(
    sweep: Sweep, cluster: SlurmCluster, plan: Plan, detach: bool, on_damage: OnDamage
) -> None:
    """Submit all of the work or none of it, so that nothing depends on the launcher later."""
    from hierfeat.sweeps.submit import SubmitLimitError, check_submission, submit  # slow to load

    if not plan.work:
        return
    wanted = room = len(pack(plan.work, cluster, cluster.max_jobs))
    check_submission(sweep.store)
    _warn_of_memory(plan, cluster)
    new_folders = [p for p in (sweep.store.path, *sweep.store.path.parents) if not p.exists()]
    sweep.store.create()
    command = job_command(sweep.store)
    pause = 2
    while plan.work:
        packs = pack(plan.work, cluster, room)
        # Jobs that had to be made longer get as many more attempts.
        attempts = (cluster.max_requeues + 1) * math.ceil(wanted / room)
        settings = replace(
            _settings(sweep, plan, "slurm"),
            jobs=len(packs),
            job_name=str(cluster.options().get("job-name", _job_name(sweep.store))),
            max_requeues=attempts - 1 if cluster.max_requeues else 0,
        )
        if launch := publish(sweep.store, plan.launches, settings, [p.curves for p in packs]):
            try:
                submit(launch, packs, cluster, command)
                if room < wanted:
                    say(f"To fit a submit limit, {wanted:,} jobs were packed into {len(packs):,}.")
                return
            except SubmitLimitError as limit:
                _withdraw(launch)
                room = limit.room or wanted
                if not limit.room and detach:
                    _remove_unused(sweep.store, new_folders)
                    raise SlurmError(
                        f"SLURM takes no more of your jobs ({limit}), so none was submitted.\n"
                        "Run this again later, or without --detach to wait for room."
                    ) from None
                if not limit.room:
                    say(f"SLURM takes no more of your jobs ({limit}). Trying again in {pause} s.")
                    time.sleep(pause)
                    pause = min(2 * pause, LONGEST_WAIT_SECONDS)
            except (InputError, OSError, KeyboardInterrupt):
                _withdraw(launch)
                _remove_unused(sweep.store, new_folders)
                raise
        plan = make_plan(sweep, on_damage)


def _settings(sweep: Sweep, plan: Plan, kind: str) -> Settings:
    easiest = {curve.trainer: curve for curve in sorted(plan.work, key=lambda curve: -curve.d)}
    return Settings(
        kind=kind,
        store=str(sweep.store.path),
        directory=os.getcwd(),
        config_dirs=sweep.config_dirs,
        device=sweep.device,
        commit=git_commit(),
        launcher=Process.current(),
        jobs=1,
        easiest=sorted(curve.kind for curve in easiest.values()),
    )


def _job_name(store: Store) -> str:
    return "hierfeat-" + hashlib.sha256(bytes(store.path.resolve())).hexdigest()[:8]


def _warn_of_memory(plan: Plan, cluster: SlurmCluster) -> None:
    largest = max(curve.memory for curve in plan.work)
    if largest > MODEST_MEMORY and cluster.mem_gb is None and not cluster.memory_options():
        warn(
            f"some cells need about {largest / GB:.0f} GB, and the jobs ask for no memory. "
            "If the site's default is less, add cluster.mem_gb=auto."
        )


def _withdraw(launch: Launch) -> None:
    if launch.slurm_ids():
        cancel([launch])
    launch.remove()


def _remove_unused(store: Store, new_folders: Sequence[Path]) -> None:
    if new_folders and not launch_paths(store) and not any(store.path.glob("records/*")):
        shutil.rmtree(store.path / "code", ignore_errors=True)
        for folder in (store.path / "launches", store.path / "records", *new_folders):
            with contextlib.suppress(OSError):
                folder.rmdir()
