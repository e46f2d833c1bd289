"""The whole table of some stores: their records, their failures, and the cells that jobs lost."""

from collections.abc import Sequence
from dataclasses import replace

from hierfeat.store.measurements import stored_measurements
from hierfeat.store.records import FailedRerun, Failure, OnDamage, Store
from hierfeat.store.roles import Asked, with_roles
from hierfeat.store.table import FAILED, ID, LOST, RunTable, finished_runs, with_unfinished
from hierfeat.store.tunings import stored_tunings
from hierfeat.sweeps.tracking.states import cells_of, store_jobs, store_states


def read_stores(
    stores: Sequence[Store], on_damage: OnDamage, asked: Asked | None = None
) -> RunTable:
    """`asked` chooses among several measurements of the same runs."""
    table = finished_runs(stores, on_damage)
    failures = (failure for store in stores for failure in store.failures(on_damage))
    table = with_unfinished(table, FAILED, (x for x in failures if not isinstance(x, FailedRerun)))
    for store in stores:
        table = with_unfinished(table, LOST, _lost(store, set(table.frame[ID])))
    tunings = [tuning for store in stores for tuning in stored_tunings(store)]
    return replace(with_roles(table, stored_measurements(stores), asked), tunings=tunings)


def _lost(store: Store, known: set[str]) -> list[Failure]:
    def ignore(_: Exception) -> None:
        """The records' damage has been reported, and `status` reports that of launches."""

    jobs = store_jobs(store, ignore)
    # Most stores have lost nothing, and the IDs of each job's cells are enough to show that.
    if all(known >= {*cells_of(job, ignore)} - job.journal.skipped for job in jobs):
        return []
    return [
        Failure(item.cell.id, item.cell.config, item.cause, pilot=item.cell.pilot or None)
        for item in store_states(store, ignore, jobs)[0]
        # One that its job finished has a record that is damaged, stale or deleted.
        if item.state == LOST and item.job and item.cell.id not in item.job.journal.done
    ]
