"""Run a sweep from Python, as `hierfeat sweep` does."""

import functools
import subprocess
from collections.abc import Sequence

from hierfeat.cell import Cell
from hierfeat.errors import StoreError
from hierfeat.store import OnDamage
from hierfeat.sweeps import display
from hierfeat.sweeps.cluster import LocalCluster
from hierfeat.sweeps.display import command_for, plural, say
from hierfeat.sweeps.follow import follow
from hierfeat.sweeps.jobs import Job, cancel, read_launches, survey_or_guess
from hierfeat.sweeps.launch import launch_paths
from hierfeat.sweeps.plan import Sweep, describe, headline, make_plan, read_sweep
from hierfeat.sweeps.request import named_sweeps
from hierfeat.sweeps.start import start_local, start_slurm
from hierfeat.sweeps.states import cell_states, curves_of, holders, is_held, read_results

__all__ = ["named_sweeps", "run_sweep", "sweep_cells"]


def sweep_cells(
    source: str | None = None, overrides: Sequence[str] = (), *, config_dirs: Sequence[str] = ()
) -> list[Cell]:
    """Return a sweep's cells, with those that a stopping rule may skip, and run nothing."""
    return list(read_sweep(source, overrides, config_dirs).cells.values())


def run_sweep(
    source: str | None = None,
    overrides: Sequence[str] = (),
    *,
    config_dirs: Sequence[str] = (),
    dry_run: bool = False,
    detach: bool = False,
) -> int:
    """Run the cells that the store lacks. Return 0, or 1 where cells failed or were lost.

    `source` is a named sweep or a YAML file, and `overrides` are the command line's KEY=VALUE.
    Raises InputError, having written nothing, where any cell or setting can't be used.
    """
    warn_once = functools.cache(display.warn)

    def on_damage(error: StoreError) -> None:
        warn_once(str(error))

    sweep = read_sweep(source, overrides, config_dirs)
    plan = make_plan(sweep, on_damage)
    if dry_run:
        print(describe(sweep, plan))
        return 0
    attached = None  # the local job, which ends with this call
    try:
        if isinstance(sweep.cluster, LocalCluster):
            attached = start_local(sweep, sweep.cluster, plan, detach, on_damage)
        else:
            start_slurm(sweep, sweep.cluster, plan, detach, on_damage)
        say(headline(sweep, plan))
        jobs = _jobs(sweep, on_damage)
        if detach:
            say(_what_runs(sweep, jobs))
            return 0
        while held := _held(jobs):
            if any(job.slurm_id for job in held.values()):
                say(f"Jobs: {display.job_names(held.values())}")
            follow([sweep.cells[cell_id] for cell_id in held], held)
            jobs = _jobs(sweep, on_damage)
        if attached:
            attached.wait()
    except KeyboardInterrupt:
        _stop(attached)
        say(_what_runs(sweep, _jobs(sweep, on_damage)))
        say("Finished cells are kept, and the same command goes on from them.")
        raise
    finally:
        _stop(attached)
    return _conclude(sweep, jobs, on_damage)


def _stop(process: subprocess.Popen[bytes] | None) -> None:
    if process:
        process.terminate()
        process.wait()


def _jobs(sweep: Sweep, on_damage: OnDamage) -> dict[str, Job]:
    """The job of each of the sweep's cells that has had one."""
    jobs = survey_or_guess(read_launches(launch_paths(sweep.store), on_damage), on_damage)
    owners = holders((job, curves_of(job, on_damage)) for job in jobs)
    return {cell_id: owners[cell_id] for cell_id in sweep.cells if cell_id in owners}


def _held(jobs: dict[str, Job]) -> dict[str, Job]:
    return {cell_id: job for cell_id, job in jobs.items() if is_held(cell_id, job)}


def _what_runs(sweep: Sweep, jobs: dict[str, Job]) -> str:
    if not (held := _held(jobs)):
        return "Nothing is running."
    return (
        f"Running or queued: {plural(len(held), 'cell')}, in {display.job_names(held.values())}.\n"
        f"Follow them with {command_for('status', sweep.store)}, "
        f"or stop them with {command_for('cancel', sweep.store)}."
    )


def _conclude(sweep: Sweep, jobs: dict[str, Job], on_damage: OnDamage) -> int:
    store = sweep.store
    # A halted launch's queued jobs would only start and exit.
    stopping = (job for job in jobs.values() if job.alive and job.halted and job.slurm_id)
    cancel(list({job.launch.path: job.launch for job in stopping}.values()))
    results = read_results(store, sweep.curves, on_damage)
    states = cell_states(sweep.curves, results, store.failures(on_damage), jobs).values()
    print(display.state_table(states), flush=True)
    for group in (groups := display.by_cause(states)):
        say(display.cause_summary(group))
    if groups:
        say(f"{command_for('logs', store)} says more. The same command tries these cells again.")
    capped = sum(
        curve.rule is not None and curve.stop(results) is None and not curve.missing(results)
        for curve in sweep.curves
    )
    if capped:
        say(f"{plural(capped, 'curve')} reached the top of the ladder before clearly crossing.")
    return 0 if all(item.state in ("done", "skipped") for item in states) else 1
