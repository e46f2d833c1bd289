"""Compare a sweep with its store, to find the cells that are still to run."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from hierfeat.cells.cell import Cell
from hierfeat.cells.host import machine
from hierfeat.errors import InputError
from hierfeat.store.records import OnDamage
from hierfeat.sweeps.planning.cluster import SlurmCluster
from hierfeat.sweeps.planning.definition import Sweep
from hierfeat.sweeps.planning.ladder import Curve, Results
from hierfeat.sweeps.planning.packing import GB, task_seconds
from hierfeat.sweeps.planning.stacks import stack_size, stacks_of
from hierfeat.sweeps.tracking.display import duration, method_header, plural, table
from hierfeat.sweeps.tracking.launch import launch_paths
from hierfeat.sweeps.tracking.states import (
    assigned_cells,
    curves_of,
    holders,
    is_held,
    read_results,
)
from hierfeat.sweeps.tracking.survey import read_launches, survey, survey_or_guess


@dataclass(frozen=True)
class Plan:
    """What is done, queued and left to run, at one moment."""

    launches: list[Path]
    results: Results
    queued: set[str]  # the missing cells that live jobs have yet to run
    work: list[Curve]  # with the other missing cells assigned
    rivals: list[tuple[str, int]]  # live jobs under other rules, which may run some of those

    def largest_cells(self) -> list[Cell]:
        """At each d, the cell to run that needs the most memory."""
        cells = sorted((c for curve in self.work for c in curve.work), key=lambda c: c.memory)
        return list({cell.d: cell for cell in cells}.values())


def make_plan(sweep: Sweep, on_damage: OnDamage) -> Plan:
    """Find what is done, queued and left to run."""
    paths = launch_paths(sweep.store)
    launches = read_launches(paths, on_damage)
    # Read the jobs first and the records second, so that a cell that finishes meanwhile is seen.
    on_slurm = isinstance(sweep.cluster, SlurmCluster)
    jobs = survey(launches) if on_slurm else survey_or_guess(launches, on_damage)
    results = read_results(sweep.store, sweep.curves, on_damage)
    live = [(job, curves_of(job, on_damage)) for job in jobs if job.active]
    # A job under another stopping rule may skip a cell that we need, so it doesn't count.
    owners = {
        rule: holders(
            (job, assigned_cells(c for c in curves if c.rule in (None, rule)))
            for job, curves in live
        )
        for rule in {curve.rule for curve in sweep.curves}
    }
    queued, work = set(), []
    for curve in sweep.curves:
        if message := curve.unreported(results):
            raise InputError(message)
        missing = {cell.id for cell in curve.missing(results)}
        held = {cell for cell in missing if is_held(cell, owners[curve.rule].get(cell))}
        queued |= held
        if assigned := frozenset(missing - held):
            work.append(replace(curve, assigned=assigned))
    ours = assigned_cells(work)
    rivals = [(job.launch.name, job.index) for job, curves in live if assigned_cells(curves) & ours]
    return Plan(paths, results, queued - ours, work, rivals)


def _counted(sweep: Sweep, plan: Plan) -> list[Cell]:
    """Most spare rungs are never run, so they count only once they are done."""
    return [cell for cell in sweep.cells.values() if not cell.spare or cell.id in plan.results]


def describe(sweep: Sweep, plan: Plan, jobs: Sequence[str]) -> str:
    """Return what `--dry-run` prints. `jobs` are the backend's lines about its jobs."""
    assigned = assigned_cells(plan.work)
    counts: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    groups = defaultdict(list)
    for cell in _counted(sweep, plan):
        groups[cell.trainer, cell.d].append(cell)
        sets = {"done": plan.results, "queued": plan.queued, "to run": assigned}
        state = next((name for name, ids in sets.items() if cell.id in ids), "skipped")
        counts[cell.trainer, cell.d][state] += 1
    states = ("done", "skipped", "queued", "to run")
    rows = [
        {"trainer": trainer, "d": d, "n": f"{min(c.n for c in cells)}..{max(c.n for c in cells)}"}
        | {"cells": len(cells)}
        | {state: counts[trainer, d][state] for state in states}
        | {"memory": f"{(max(c.memory for c in cells) + machine.BASE_MEMORY) / GB:.1f} GB"}
        for (trainer, d), cells in sorted(groups.items())
    ]
    lines = [table(rows, method_header(sweep.cells.values())), "", headline(sweep, plan), *jobs]
    if plan.work and all(curve.cells[0].flops for curve in plan.work):
        size = partial(
            stack_size, most=sweep.cluster.stack, on_gpu=False, isolate=sweep.cluster.isolate
        )
        seconds = sum(map(task_seconds, stacks_of(plan.work, size)))
        lines.append(f"Roughly {duration(seconds)} of work for one core.")
    return "\n".join(lines)


def headline(sweep: Sweep, plan: Plan) -> str:
    counted = {cell.id for cell in _counted(sweep, plan)}
    total, queued = len(counted), len(plan.queued & counted)
    to_run = len(assigned_cells(plan.work) & counted)
    skipped = total - len(plan.results) - queued - to_run
    bound = "up to " if any(curve.rule for curve in plan.work) else ""
    parts = [f"{len(plan.results):,} done"]
    if skipped:
        parts.append(f"{skipped:,} skipped past the threshold")
    if queued:
        parts.append(f"{queued:,} already queued or running")
    more = " More will refine the crossings." if assigned_cells(plan.work) - counted else ""
    return f"{plural(total, 'cell')}: {', '.join(parts)}, {bound}{to_run:,} to run.{more}"
