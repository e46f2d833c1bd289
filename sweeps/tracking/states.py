"""The state of each cell, from the records, the failures and the jobs."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from hierfeat.cells.cell import NUMERICS_VERSION, Cell
from hierfeat.store.records import Failure, OnDamage, Store
from hierfeat.sweeps.planning.ladder import Curve, Results
from hierfeat.sweeps.tracking.launch import launch_paths
from hierfeat.sweeps.tracking.survey import Job, read_launches, reporting_damage, survey_or_guess

STATES = ("done", "running", "pending", "failed", "lost", "skipped")


@dataclass(frozen=True)
class CellState:
    cell: Cell
    state: str
    cause: str = ""  # of a failed or lost cell
    failure: Failure | None = None
    job: Job | None = None  # the last that was given it


def read_results(
    store: Store, curves: Sequence[Curve], on_damage: OnDamage, fresh: Collection[str] = ()
) -> Results:
    """The records of `fresh` cells were just written, and are read only if a curve goes by them."""
    ids = {cell.id: cell for curve in curves for cell in curve.cells}
    unread = set(fresh).difference(c.id for curve in curves if curve.metrics for c in curve.cells)
    present = store.listed(ids)
    listed = [cell for key, cell in ids.items() if key in present]
    records = (store.result(cell, on_damage) for cell in listed if cell.id not in unread)
    results: dict[str, dict[str, float]] = {cell.id: {} for cell in listed if cell.id in unread}
    return results | {record.id: record.numbers() for record in records if record}


def curves_of(job: Job, on_damage: OnDamage) -> list[Curve]:
    # A launch from another version of the numerics has other IDs, so it has none of our cells.
    if job.launch.settings.numerics == NUMERICS_VERSION:
        with reporting_damage(job.launch.path / "jobs" / f"{job.index}.json", on_damage):
            return job.launch.curves(job.index)
    return []


def cells_of(job: Job, on_damage: OnDamage) -> list[str]:
    """The IDs of the cells that the job was given."""
    with reporting_damage(job.launch.path / "jobs" / f"{job.index}.json", on_damage):
        return job.launch.assigned(job.index)
    return []


def assigned_cells(curves: Iterable[Curve]) -> set[str]:
    return {cell_id for curve in curves for cell_id in curve.assigned}


def holders(jobs: Iterable[tuple[Job, Collection[str]]]) -> dict[str, Job]:
    """Map each cell to the job that will still run it, or else to the last that was given it."""
    last, live = {}, {}
    for job, ids in jobs:
        last.update(dict.fromkeys(ids, job))
        if job.active:
            live.update(dict.fromkeys(job.journal.unsettled(ids), job))
    return last | live


def is_held(cell_id: str, job: Job | None) -> bool:
    """Whether the job has yet to run the cell."""
    return job is not None and job.active and not job.journal.has_settled(cell_id)


def cell_states(
    curves: Sequence[Curve], results: Results, failures: Iterable[Failure], jobs: dict[str, Job]
) -> dict[str, CellState]:
    failed = {failure.id: failure for failure in failures}
    needed = {cell.id for curve in curves for cell in curve.needed(results)}
    states = {}
    for cell in (cell for curve in curves for cell in curve.cells):
        job, failure = jobs.get(cell.id), failed.get(cell.id)
        if cell.id in results:
            state = CellState(cell, "done")
        elif cell.id not in needed:
            if cell.spare:
                continue
            state = CellState(cell, "skipped")
        elif job and is_held(cell.id, job):
            running = job.state == "running" and cell.id in job.journal.running
            state = CellState(cell, "running" if running else "pending", job=job)
        elif failure and not (job and cell.id in job.journal.lost):
            state = CellState(cell, "failed", failure.cause, failure, job)
        else:
            cause = job.why_lost(cell.id) if job else "its record is damaged, stale or deleted"
            state = CellState(cell, "lost", cause, job=job)
        states[cell.id] = state
    return states


def store_jobs(store: Store, on_damage: OnDamage) -> list[Job]:
    return survey_or_guess(read_launches(launch_paths(store), on_damage), on_damage)


def store_states(
    store: Store, on_damage: OnDamage, jobs: list[Job] | None = None
) -> tuple[list[CellState], list[Job]]:
    """Every cell that the store knows of, and every job."""
    jobs = store_jobs(store, on_damage) if jobs is None else jobs
    assigned = [(job, curves_of(job, on_damage)) for job in jobs]
    states, results = {}, {}
    for record in store.records(on_damage):
        states[record.id] = CellState(Cell(record.config), "done")
        results[record.id] = record.numbers()
    failures = list(store.failures(on_damage))
    for failure in failures:
        states[failure.id] = CellState(Cell(failure.config), "failed", failure.cause, failure)
        results.pop(failure.id, None)  # it had to run again, and that failed
    curves = [curve for _, curves in assigned for curve in curves]
    owners = holders((job, assigned_cells(curves)) for job, curves in assigned)
    states |= cell_states(curves, results, failures, owners)
    forgotten = {
        cell_id for entry in store.notes("launches/forgotten", {"ids"}) for cell_id in entry["ids"]
    }
    gone = {key for key, item in states.items() if item.state == "lost" and key in forgotten}
    return [item for key, item in states.items() if key not in gone], jobs
