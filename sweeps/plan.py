"""From a request to a plan: every cell validated, and those still to run picked out."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from hierfeat import machine
from hierfeat.cell import Cell
from hierfeat.config import Composer
from hierfeat.errors import InputError
from hierfeat.store import OnDamage, Store
from hierfeat.sweeps.cluster import Cluster, LocalCluster, SlurmCluster, read_cluster
from hierfeat.sweeps.curves import Curve, Results
from hierfeat.sweeps.display import duration, plural, table
from hierfeat.sweeps.grid import expand
from hierfeat.sweeps.jobs import read_launches, survey, survey_or_guess
from hierfeat.sweeps.launch import launch_paths
from hierfeat.sweeps.packing import GB, curve_seconds, pack
from hierfeat.sweeps.request import read_request
from hierfeat.sweeps.states import curves_of, holders, is_held, read_results


@dataclass(frozen=True)
class Sweep:
    curves: list[Curve]
    store: Store
    device: str
    cluster: Cluster
    config_dirs: list[str]

    @cached_property
    def cells(self) -> dict[str, Cell]:
        return {cell.id: cell for curve in self.curves for cell in curve.cells}


@dataclass(frozen=True)
class Plan:
    """A sweep, set against its store at one moment."""

    launches: list[Path]
    results: Results
    queued: set[str]  # the missing cells that live jobs have yet to run
    work: list[Curve]  # with the other missing cells assigned


def read_sweep(source: str | None, overrides: Sequence[str], config_dirs: Sequence[str]) -> Sweep:
    request = read_request(source, overrides)
    composer = Composer(config_dirs)
    given = request.file_launch | request.typed_launch
    for key in ("store", "device", "cluster"):
        if key in given and not (isinstance(given[key], str) and given[key]):
            raise InputError(f"{key}={given[key]!r} can't be used.\nGive one name, as text.")
    defaults = composer.launch_settings(given.get("cluster", "local"))
    cluster = read_cluster(defaults["cluster"], request.file_launch, request.typed_launch)
    store, device = ((defaults | given)[key] for key in ("store", "device"))
    if isinstance(cluster, LocalCluster) or device != "cuda":
        machine.check_device(device)
    folders = [os.path.abspath(os.path.expanduser(folder)) for folder in config_dirs]
    return Sweep(expand(request.blocks, composer), Store(store), device, cluster, folders)


def make_plan(sweep: Sweep, on_damage: OnDamage) -> Plan:
    paths = launch_paths(sweep.store)
    launches = read_launches(paths, on_damage)
    # Jobs before records: a cell that finishes in between is then seen in one or the other.
    on_slurm = isinstance(sweep.cluster, SlurmCluster)
    jobs = survey(launches) if on_slurm else survey_or_guess(launches, on_damage)
    results = read_results(sweep.store, sweep.curves, on_damage)
    live = [(job, curves_of(job, on_damage)) for job in jobs if job.active]
    # A job under another stopping rule may skip a cell that we need, so it doesn't count.
    owners = {
        rule: holders((job, [c for c in curves if c.rule in (None, rule)]) for job, curves in live)
        for rule in {curve.rule for curve in sweep.curves}
    }
    queued, work = set(), []
    for curve in sweep.curves:
        missing = {cell.id for cell in curve.missing(results)}
        held = {cell for cell in missing if is_held(cell, owners[curve.rule].get(cell))}
        queued |= held
        if assigned := frozenset(missing - held):
            work.append(replace(curve, assigned=assigned))
    _check_fit(sweep, work)
    return Plan(paths, results, queued - _assigned(work), work)


def _assigned(work: Sequence[Curve]) -> set[str]:
    return {cell_id for curve in work for cell_id in curve.assigned}


def _check_fit(sweep: Sweep, work: Sequence[Curve]) -> None:
    """Refuse a cell that is too large. A GPU's memory is known only to the worker that has it."""
    cluster = sweep.cluster
    largest = {}
    for cell in sorted((cell for curve in work for cell in curve.work), key=lambda c: c.memory):
        largest[cell.d] = cell
    for d, cell in largest.items():
        if isinstance(cluster, LocalCluster):
            if not local_gpus(sweep):
                machine.check_memory(cell, machine.available_memory())
            continue
        has_gpus = cluster.at("gpus", d) or cluster.asks_for_gpus()
        if sweep.device == "cuda" and not has_gpus:
            raise InputError(
                f"device=cuda, but jobs with d={d} ask for no GPU.\nAdd cluster.gpus=1."
            )
        mem_gb = None if cluster.mem_gb == "auto" else cluster.at("mem_gb", d)
        needed = (cell.memory + machine.BASE_MEMORY) / GB
        if mem_gb and needed > mem_gb and (sweep.device == "cpu" or not has_gpus):
            raise InputError(
                f"the cell {cell} needs about {needed:.1f} GB, and cluster.mem_gb is {mem_gb}.\n"
                "Raise it, or use cluster.mem_gb=auto."
            )


def local_gpus(sweep: Sweep) -> list[str]:
    return [] if sweep.device == "cpu" else machine.visible_gpus()


def pool_size(sweep: Sweep, cluster: LocalCluster) -> tuple[int, int]:
    """Workers, and threads for each.

    They follow from the whole sweep and not from what is left of it, since the number of threads
    changes the rounding, and a resumed sweep should give the same digits.
    """
    cores = machine.available_cores()
    if isinstance(cluster.workers, int):
        workers = cluster.workers
    else:
        threads = cluster.threads if isinstance(cluster.threads, int) else 1
        largest = max(cell.memory for cell in sweep.cells.values())
        fitting = int(machine.available_memory() // (largest + machine.BASE_MEMORY))
        workers = len(local_gpus(sweep)) or max(1, min(cores // threads, fitting))
    workers = min(workers, len(sweep.curves))
    if isinstance(cluster.threads, int):
        return workers, cluster.threads
    return workers, max(1, cores // workers)


def describe(sweep: Sweep, plan: Plan) -> str:
    """What `--dry-run` prints."""
    assigned = _assigned(plan.work)
    counts: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    groups = defaultdict(list)
    for cell in sweep.cells.values():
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
    lines = [table(rows), "", headline(sweep, plan)]
    if plan.work:
        lines += _describe_jobs(sweep, plan)
    return "\n".join(lines)


def headline(sweep: Sweep, plan: Plan) -> str:
    total = len(sweep.cells)
    to_run = len(_assigned(plan.work))
    skipped = total - len(plan.results) - len(plan.queued) - to_run
    bound = "up to " if any(curve.rule for curve in plan.work) else ""
    parts = [f"{len(plan.results):,} done"]
    parts += [f"{skipped:,} skipped past the threshold"] * bool(skipped)
    parts += [f"{len(plan.queued):,} already queued or running"] * bool(plan.queued)
    return f"{plural(total, 'cell')}: {', '.join(parts)}, {bound}{to_run:,} to run."


def _describe_jobs(sweep: Sweep, plan: Plan) -> list[str]:
    lines = []
    if isinstance(sweep.cluster, LocalCluster):
        workers, threads = pool_size(sweep, sweep.cluster)
        lines.append(f"1 local job: {plural(workers, 'worker')} of {plural(threads, 'thread')}.")
    else:
        packs = pack(plan.work, sweep.cluster, sweep.cluster.max_jobs)
        for resources, count in Counter(item.resources for item in packs).items():
            ds = {c.d for item in packs if item.resources == resources for c in item.curves}
            asked = "".join(f" {key}={value}" for key, value in vars(resources).items() if value)
            lines.append(f"{plural(count, 'job')}: d={','.join(map(str, sorted(ds)))}{asked}")
    if all(curve.cells[0].metrics for curve in plan.work):
        lines.append(
            f"Roughly {duration(sum(map(curve_seconds, plan.work)))} of work for one core."
        )
    return lines
