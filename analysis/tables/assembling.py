"""From a table of runs to learning curves: one set for each group that shares its settings."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hierfeat.analysis.tables import grouping, runs, tuning
from hierfeat.analysis.tables.columns import Query
from hierfeat.analysis.tables.curves import Curves
from hierfeat.analysis.tables.uses import Uses, find_uses, read_rows
from hierfeat.cells.cell import REVISION
from hierfeat.cells.options import catalogue
from hierfeat.errors import InputError
from hierfeat.messages import OnNote
from hierfeat.store.goal import direction
from hierfeat.store.labels import Label, label_order
from hierfeat.store.table import (
    AXES,
    BOOKKEEPING,
    CHANGES,
    DIVERGED,
    FAILED,
    ID,
    LOST,
    STATE,
    Coded,
    RunTable,
)


def assemble(
    table: RunTable,
    query: Query,
    on_note: OnNote,
    rising: bool | None = None,
    if_unclear: Callable[[], bool | None] = lambda: None,
) -> list[Curves]:
    """Group a table's rows. `if_unclear` gives the direction where nothing else does."""
    columns = tuple(table.names)
    table = with_metric(table, query.metric)
    uses = find_uses(table.names, query, True, table.outcomes if table.declared else ())
    tunings = tuning.find_tunings(table, query, uses, on_note)
    table = _finished(tuning.as_measured(table, query, uses, on_note), on_note)
    rows = _placed(table, uses, on_note)
    ignored = [*uses.n_inputs, *uses.metric_inputs, *(each.by for each in tunings)]
    if table.declared and REVISION in table.settings and REVISION not in uses.names:
        ignored.append(REVISION)
        if (outdated := runs.outdated(_rows_of(table, rows), rows["n"])).any():
            on_note(f"rows left out as a later release corrected them: {outdated.sum()}.")
            rows = rows[~outdated].copy()
    table = _rows_of(table, rows)

    fresh, binary = runs.has_fresh_seeds(rows), runs.is_binary(rows["value"])
    tuned = tuning.place_tunings(table, tunings, query, on_note)
    untuned = tuning.without_tuned_settings(table, tuned)
    settings, labels = _group(rows, untuned, uses, ignored, fresh, on_note)
    rows, diverging = tuning.choose_rows(rows, table, tuned)
    known = {*settings, *table.outcomes, *uses.names, *BOOKKEEPING}
    unused = [x for x in table.names if x in (*uses.ignore, *ignored) or x not in known]
    unused = [x for x in unused if x not in (*uses.axes, uses.metric, *settings)]
    rows = runs.into_curves(
        rows,
        table.frame[unused],
        seeded=bool(uses.seed),
        fresh=fresh,
        repeats=query.layout.repeats,
        every_run=query.every_run or binary,
        on_note=on_note,
    )
    if rising is None:
        rising = _direction(rows, uses.metric, if_unclear)

    shared: dict[str, Any] = {
        "axis": uses.d if query.axis or (uses.d != "d" and "d" in columns) else "d",
        "diverging": diverging,
        "columns": columns,
        "binary": binary,
        "ratio": runs.ratio_column(uses.n, rows["n"], bool(uses.n_formula)),
    }
    groups = []
    for _, part in rows.groupby("group"):
        positions = part["position"].to_numpy()
        setting = {name: values[codes[positions[0]]] for name, (codes, values) in settings.items()}
        group = {x: setting[x] for x in labels if setting[x] is not None or not table.declared}
        curves = replace(_curves(part, group, setting, uses.metric, rising), **shared)
        if CHANGES in table.frame:
            changes = table.frame[CHANGES].iloc[positions].astype(str)
            curves = replace(curves, changes=tuple(sorted(set(changes))))
        if ID in table.frame:
            curves = replace(curves, cell=str(table.frame[ID].iloc[positions[0]]))
        fixed_d = setting.get(query.layout.d or "d") if query.axis else None
        groups.append(replace(curves, fixed_d=fixed_d))
    return sorted(groups, key=_order)


def with_metric(table: RunTable, metric: str) -> RunTable:
    """Give the metric an empty column, if every run diverged before it could report it."""
    states = table.frame[STATE][table.finished]
    if metric in table.frame or states.empty or not (states == DIVERGED).all():
        return table
    return table.with_columns({metric: np.nan})


def _rows_of(table: RunTable, rows: pd.DataFrame) -> RunTable:
    return replace(table, frame=table.frame.loc[rows.index])


def _finished(table: RunTable, on_note: OnNote) -> RunTable:
    for state in (FAILED, LOST):
        if table.declared and (count := (table.frame[STATE] == state).sum()):
            on_note(
                f"{state} cells, which have no result to fit: {count}. `hierfeat logs` says why."
            )
    if not table.finished.any():
        raise InputError("no row is left to fit.\nChange --where.")
    return table.take(table.finished)


def _placed(table: RunTable, uses: Uses, on_note: OnNote) -> pd.DataFrame:
    """Return the rows that have a d and an n."""
    rows = read_rows(table, uses, on_note)
    placed = rows["d"].notna() & rows["n"].notna()
    missing = {f"{uses.d} or {uses.n}": ~placed, uses.metric: placed & rows["value"].isna()}
    for what, lost in missing.items():
        if lost.any():
            on_note(
                f"rows left out for a missing {what}: {lost.sum()} of {len(rows)}, "
                f"from {table.place(lost)}."
            )
    if rows["value"][placed].isna().all():
        raise InputError(
            f"no row has a finite {uses.d}, {uses.n} and {uses.metric}.\nChoose another --metric."
        )
    return rows[placed].copy()


def _group(
    rows: pd.DataFrame,
    table: RunTable,
    uses: Uses,
    ignored: Collection[str],
    fresh_seeds: bool,
    on_note: OnNote,
) -> tuple[dict[str, Coded], list[str]]:
    """Number each row's group. Return the settings, and those of them that label the groups."""
    # An axis whose place another column has taken is one more setting.
    candidates = [*(AXES if table.declared else ()), *table.settings]
    others = [x for x in candidates if x in table.frame and x not in (*uses.names, *ignored)]
    variables = [x for x in uses.variables if x in table.frame and x not in uses.names]
    settings = {name: table.coded(name) for name in [*uses.by, *others, *variables]}
    labels = grouping.label_columns(settings, uses.by, len(rows))
    splits = ((x, settings[x][0]) for x in labels if x not in variables)
    grouping.note_splits(splits, *grouping.curve_codes(rows, fresh_seeds), on_note)
    rows["group"] = grouping.combine(
        np.zeros(len(rows), np.intp), *(settings[x][0] for x in labels)
    )
    rows["position"] = np.arange(len(rows))
    return settings, labels


def _direction(rows: pd.DataFrame, metric: str, if_unclear: Callable[[], bool | None]) -> bool:
    curve = grouping.combine(*(pd.factorize(rows[x])[0] for x in ("group", "d", "seed")))
    rising = direction(metric, rows["value"].to_numpy(), curve)
    if rising is None:
        rising = if_unclear()
    if rising is None and np.isfinite(rows["value"]).any():
        raise InputError(
            f"the curves don't show whether {metric} rises or falls with n.\n"
            "Give --direction rising or --direction falling."
        )
    return bool(rising)


def _order(curves: Curves) -> Sequence[Any]:
    first = getattr(catalogue.look(str(curves.group.get("trainer"))), "baseline", False)
    return not first, curves.predicted, [label_order(value) for value in curves.group.values()]


def _curves(
    rows: pd.DataFrame,
    group: dict[str, Label],
    settings: dict[str, Label],
    metric: str,
    rising: bool,
) -> Curves:
    done = rows[rows["value"].notna()]
    d, seed, n, value = (done[name].to_numpy() for name in ("d", "seed", "n", "value"))
    lost = tuple(np.setdiff1d(rows["d"].unique(), done["d"].unique()).tolist())
    predicted, missing = settings.get("predicted") in (True, "yes", "Yes"), len(rows) - len(d)
    value = np.where(np.isinf(value), -np.inf if rising else np.inf, value)
    curves = Curves(group, metric, rising, d, seed, n, value, predicted, missing, lost, settings)
    if "choice" in done and (judges := done["tuned_by"].dropna()).size:
        return replace(curves, choices=done["choice"].to_numpy(), tuned_by=judges.iloc[0])
    return curves
