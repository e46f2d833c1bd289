"""The whole table of some stores: their records, their failures, and the cells that jobs lost."""

from collections.abc import Sequence
from dataclasses import replace

from hierfeat.store.measurements import stored_measurements
from hierfeat.store.records import FailedRerun, Failure, OnDamage, Store
from hierfeat.store.roles import Asked, with_roles
from hierfeat.store.table import (
    FAILED,
    ID,
    LOST,
    NEVER_BEGUN,
    RunTable,
    finished_runs,
    with_unfinished,
)
from hierfeat.store.tunings import stored_tunings
from hierfeat.sweeps.tracking.states import CellState, cells_of, store_jobs, store_states


def read_stores(
    stores: Sequence[Store], on_damage: OnDamage, asked: Asked | None = None
) -> RunTable:
    """`asked` chooses among several measurements of the same runs."""
    table = finished_runs(stores, on_damage)
    for store in stores:
        for state, failures in unfinished_cells(store, set(table.frame[ID]), on_damage).items():
            table = with_unfinished(table, state, failures)
    tunings = [tuning for store in stores for tuning in stored_tunings(store)]
    return replace(with_roles(table, stored_measurements(stores), asked), tunings=tunings)


def unfinished_cells(store: Store, done: set[str], on_damage: OnDamage) -> dict[str, list[Failure]]:
    """The cells in the states FAILED and LOST."""
    failed = [x for x in store.failures(on_damage) if not isinstance(x, FailedRerun)]
    return {FAILED: failed, LOST: _lost(store, done | {x.id for x in failed})}


def as_failure(item: CellState) -> Failure:
    """A lost cell, as a failure. One that a user cancelled counts as never begun."""
    cell, job = item.cell, item.job
    begun = job and (
        cell.id in job.journal.lost or (cell.id in job.journal.running and not job.halted)
    )
    cause = item.cause if begun else NEVER_BEGUN
    return Failure(cell.id, cell.config, cause, pilot=cell.pilot or None)


def _lost(store: Store, known: set[str]) -> list[Failure]:
    def ignore(_: Exception) -> None:
        """The records' damage has been reported, and `status` reports that of launches."""

    jobs = store_jobs(store, ignore)
    # Most stores have lost nothing, and the IDs of each job's cells are enough to show that.
    if all(known >= {*cells_of(job, ignore)} - job.journal.skipped for job in jobs):
        return []
    return [
        as_failure(item)
        for item in store_states(store, ignore, jobs)[0]
        # One that its job finished has a record that is damaged, stale or deleted.
        if item.state == LOST and item.job and item.cell.id not in item.job.journal.done
    ]
