"""Read stores, files or a DataFrame as a table of runs, and group that into learning curves."""

import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from hierfeat.analysis.importing.table import import_table
from hierfeat.analysis.tables.assembling import assemble
from hierfeat.analysis.tables.columns import Layout, Query
from hierfeat.analysis.tables.curves import Curves
from hierfeat.analysis.tables.selecting import rows_where
from hierfeat.errors import InputError
from hierfeat.messages import OnNote
from hierfeat.store.labels import as_list
from hierfeat.store.limits import LENGTH
from hierfeat.store.measurements import StoredMeasurement, stored_measurements
from hierfeat.store.records import Store
from hierfeat.store.roles import Asked, distance_from, preferred_first
from hierfeat.store.table import RunTable
from hierfeat.sweeps.tracking.table import read_stores

Source = str | os.PathLike[str] | Store | pd.DataFrame | Sequence[str | os.PathLike[str] | Store]


def stores_of(source: Source) -> list[Store]:
    """Return the stores that a source names, or none if it names tables."""
    items = [] if isinstance(source, pd.DataFrame) else as_list(source)
    stores = [item if isinstance(item, Store) else Store(item) for item in items]
    if not any((store.path / "records").is_dir() for store in stores):
        return []
    return [Store.existing(store.path) for store in stores]


def _warn(note: str) -> None:
    warnings.warn(note, stacklevel=2)


def with_rows_in(
    table: RunTable, measurements: Sequence[StoredMeasurement]
) -> list[StoredMeasurement]:
    return [
        each
        for each in measurements
        if table.among({name: [value] for name, value in each.settings.items()}).any()
    ]


def _note_other_goals(
    measurements: Sequence[StoredMeasurement], asked: Asked, on_note: OnNote
) -> None:
    """Say so where the tuned values that are read were chosen for another goal."""
    followed = {each.subject: each for each in reversed(measurements)}.values()
    tuned = (x for x in followed if x.has_whole_goal and set(x.over) - {LENGTH})
    others = (x for x in tuned if distance_from(asked, x))
    for goal in dict.fromkeys(each.goal for each in others):
        on_note(f"`measure` tuned for {goal}, so other values may be better for this goal.")


def read_curves(
    source: Source,
    metric: str,
    *,
    by: Sequence[str] = (),
    ignore: Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    rising: bool | None = None,
    layout: Layout | None = None,
    on_note: OnNote = _warn,
    axis: str | None = None,
    tune_over: Sequence[str] = (),
    tune_by: str | None = None,
    tune_rising: bool | None = None,
    variables: Collection[str] = (),
    every_run: bool = False,
    threshold: float | str | None = None,
    success_rate: float | None = None,
    needs_d: bool = True,
) -> list[Curves]:
    """Read a store, a file or a DataFrame, and group its rows by every setting that differs.

    `metric` is a column, or arithmetic in the columns.
    `by` names columns that must label the groups, and `ignore` ones that may differ within a
    group. `where` maps a column to the value, or the list of values, to keep. `rising` says
    whether the metric improves upwards; None takes it from the runs, or else the metric's name.
    `axis` names a column to take the place of d, which then is one more setting. Among the values
    of the columns `tune_over`, the run with the best `tune_by` is taken at each d, n and seed.
    Those of the `variables` that are columns are always settings, for a law to use. `every_run`
    keeps independent runs from being merged into a median, as a metric of 0 and 1 does too.
    Where `measure` has tuned the same runs for several goals, `threshold` and `success_rate` say
    which to read. Without `needs_d`, a table may lack a column d.
    """
    query = Query(
        metric,
        as_list(by),
        as_list(ignore),
        where or {},
        layout or Layout(),
        axis,
        as_list(tune_over),
        tune_by,
        tune_rising,
        variables,
        every_run,
        needs_d,
    )
    if not (stores := stores_of(source)):
        return assemble(import_table(source, query, on_note), query, on_note, rising)
    for option in ("name_pattern", "last"):
        if getattr(query.layout, option):
            raise InputError(f"--{option.replace('_', '-')} is for files.\nRemove it.")
    asked = metric, threshold, success_rate
    table = read_stores(stores, lambda error: on_note(str(error)), asked)
    if not table.finished.any():
        raise InputError(f"{stores[0].path} has no finished cells.\nRun a sweep into it first.")
    table = table.take(rows_where(table, query.where))
    present = with_rows_in(table, preferred_first(stored_measurements(stores), asked))
    if threshold is not None:
        _note_other_goals(present, asked, on_note)
    measured = [each for each in present if each.is_about(metric)]
    if rising is None:
        rising = next((each.rising for each in measured if each.stated), None)
    return assemble(table, query, on_note, rising, lambda: measured[0].rising if measured else None)
