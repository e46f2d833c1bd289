"""Run a sweep from Python, as `hierfeat sweep` does."""

import functools
import os
from collections.abc import Callable, Sequence

from hierfeat.cells.cell import Cell
from hierfeat.errors import InputError
from hierfeat.messages import log, showing_messages
from hierfeat.store.records import OnDamage
from hierfeat.sweeps.backends.base import Backend
from hierfeat.sweeps.backends.local import Local
from hierfeat.sweeps.backends.slurm import Slurm
from hierfeat.sweeps.planning.definition import Sweep, read_sweep
from hierfeat.sweeps.tracking import display
from hierfeat.sweeps.tracking.display import command_for, plural
from hierfeat.sweeps.tracking.findings import report_findings, report_notes
from hierfeat.sweeps.tracking.follow import Attached, follow
from hierfeat.sweeps.tracking.launch import launch_paths
from hierfeat.sweeps.tracking.plan import describe, headline, make_plan
from hierfeat.sweeps.tracking.states import (
    assigned_cells,
    cell_states,
    cells_of,
    holders,
    is_held,
    read_results,
)
from hierfeat.sweeps.tracking.survey import Job, QueueCache, cancel, read_launches, survey_or_guess

SQUEUE_SECONDS = 60  # between a waiting launcher's questions to SLURM
BACKENDS: dict[str, Callable[..., Backend]] = {"local": Local, "slurm": Slurm}


def sweep_cells(
    source: str | None = None, overrides: Sequence[str] = (), *, config_dirs: Sequence[str] = ()
) -> list[Cell]:
    """Return a sweep's cells, with those that a stopping rule may skip, and run nothing."""
    return list(read_sweep(source, overrides, config_dirs).cells.values())


@showing_messages()
def run_sweep(
    source: str | None = None,
    overrides: Sequence[str] = (),
    *,
    config_dirs: Sequence[str] = (),
    dry_run: bool = False,
    detach: bool = False,
    same_code: bool = False,
) -> int:
    """Run the cells that the store lacks. Return 0, or 1 where cells failed or were lost.

    `source` is a named sweep or a YAML file, and `overrides` are the command line's KEY=VALUE.
    Raises InputError, having written nothing, where any cell or setting can't be used.
    `same_code` says that the edits to your code since it was last swept change nothing.
    """
    return launch(read_sweep(source, overrides, config_dirs, same_code), dry_run, detach)


def launch(sweep: Sweep, dry_run: bool = False, detach: bool = False) -> int:
    """Run a sweep that has been read and checked, and return the exit status."""
    on_damage = warning_once()
    backend = backend_for(sweep, on_damage)
    plan = make_plan(sweep, on_damage)
    backend.check(plan.largest_cells())
    if dry_run:
        print(describe(sweep, plan, backend.describe(plan) if plan.work else []))
        return 0
    cache = queue_cache()
    attached = None  # the local job, which ends with this call
    try:
        if plan.work:
            attached = backend.start(plan, detach)
        elif os.access(sweep.store.path, os.W_OK):
            sweep.prepare_store()
        log.info(headline(sweep, plan))
        jobs = jobs_of(sweep, on_damage, cache)
        if detach:
            log.info(what_runs(sweep, jobs))
            return 0
        while held := held_cells(jobs):
            if attached is None and any(job.slurm_id for job in held.values()):
                log.info(f"Jobs: {display.job_names(held.values())}")
            follow([sweep.cells[cell_id] for cell_id in held], held, attached, cache)
            jobs = jobs_of(sweep, on_damage, cache)
        if attached:
            attached.wait()
    except KeyboardInterrupt:
        stop_process(attached)
        log.info(what_runs(sweep, jobs_of(sweep, on_damage, cache)))
        log.info("Finished cells are kept, and the same command goes on from them.")
        raise
    finally:
        stop_process(attached)
    ours = assigned_cells(plan.work)
    report_notes((job for key, job in jobs.items() if key in ours), backend.note)
    return _conclude(sweep, jobs, ours, on_damage)


def warning_once() -> OnDamage:
    warn = functools.cache(log.warning)
    return lambda error: warn(str(error))


def backend_for(sweep: Sweep, on_damage: OnDamage) -> Backend:
    return BACKENDS[sweep.cluster.kind](sweep, on_damage, sweep.cluster)


def queue_cache() -> QueueCache:
    return QueueCache(float(os.environ.get("HIERFEAT_SQUEUE_SECONDS") or SQUEUE_SECONDS))


def stop_process(process: Attached | None) -> None:
    if process:
        process.terminate()
        process.wait()


def jobs_of(sweep: Sweep, on_damage: OnDamage, cache: QueueCache) -> dict[str, Job]:
    """The job of each of the sweep's cells that has had one."""
    jobs = survey_or_guess(read_launches(launch_paths(sweep.store), on_damage), on_damage, cache)
    owners = holders((job, cells_of(job, on_damage)) for job in jobs)
    return {cell_id: owners[cell_id] for cell_id in sweep.cells if cell_id in owners}


def held_cells(jobs: dict[str, Job]) -> dict[str, Job]:
    return {cell_id: job for cell_id, job in jobs.items() if is_held(cell_id, job)}


def what_runs(sweep: Sweep, jobs: dict[str, Job]) -> str:
    if not (held := held_cells(jobs)):
        return "Nothing is running."
    return (
        f"Running or queued: {plural(len(held), 'cell')}, in {display.job_names(held.values())}.\n"
        f"Follow them with {command_for('status', sweep.store)}, "
        f"or stop them with {command_for('cancel', sweep.store)}."
    )


def cancel_halted(jobs: dict[str, Job]) -> None:
    """A halted launch's queued jobs would only start and exit."""
    stopping = (job for job in jobs.values() if job.alive and job.halted and job.slurm_id)
    cancel(list({job.launch.path: job.launch for job in stopping}.values()))


def _conclude(sweep: Sweep, jobs: dict[str, Job], ours: set[str], on_damage: OnDamage) -> int:
    store = sweep.store
    cancel_halted(jobs)
    fresh = [key for key in ours if key in jobs and key in jobs[key].journal.done]
    fresh = [key for key in fresh if key not in jobs[key].journal.diverged]
    results = read_results(store, sweep.curves, on_damage, fresh)
    for curve in sweep.curves:
        if message := curve.unreported(results):
            raise InputError(message)
    states = cell_states(sweep.curves, results, store.failures(on_damage), jobs).values()
    print(display.state_table(states), flush=True)
    for group in (groups := display.by_cause(states)):
        log.info(display.cause_summary(group))
    if groups:
        log.info(
            f"{command_for('logs', store)} says more. The same command tries these cells again."
        )
    report_findings(sweep, results)
    return 0 if all(item.state in ("done", "skipped") for item in states) else 1
