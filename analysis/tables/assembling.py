"""From a table of runs to learning curves: one set for each group that shares its settings."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hierfeat.analysis.tables import grouping, runs, tuning
from hierfeat.analysis.tables.columns import NO_AXIS, Query
from hierfeat.analysis.tables.curves import Curves, Failures, worst_if_diverged
from hierfeat.analysis.tables.limits import limits_met
from hierfeat.analysis.tables.pilots import with_tuning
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
    CAUSE,
    CHANGES,
    DIVERGED,
    FAILED,
    ID,
    LOST,
    STATE,
    Coded,
    Floats,
    Integers,
    Mask,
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
    whole, table = table, tuning.as_measured(table, query, uses, on_note)
    if not table.finished.any():
        raise InputError("no row is left to fit.\nChange --where.")
    rows = read_rows(table, uses, on_note)
    unfinished, unplaced = table.take(~table.finished), rows[~table.finished]
    rows = _placed(table.take(table.finished), rows[table.finished], uses, on_note)
    ignored = [*uses.n_inputs, *uses.metric_inputs, *(each.by for each in tunings)]
    if table.declared and REVISION in table.settings and REVISION not in uses.names:
        ignored.append(REVISION)
        if (outdated := runs.outdated(_rows_of(table, rows), rows["n"])).any():
            on_note(f"rows left out as a later release corrected them: {outdated.sum()}.")
            rows = rows[~outdated].copy()
    table = _rows_of(table, rows)
    rows["limit"] = limits_met(table)

    fresh, binary = runs.has_fresh_seeds(rows), runs.is_binary(rows["value"])
    tuned = tuning.place_tunings(table, tunings, query, on_note)
    untuned = tuning.without_tuned_settings(table, tuned)
    settings, labels = _group(rows, untuned, uses, ignored, fresh, on_note)
    rows, diverging = tuning.choose_rows(rows, table, tuned)
    known = {*settings, *table.outcomes, *uses.names, *BOOKKEEPING}
    unused = [x for x in table.names if x in (*uses.ignore, *ignored) or x not in known]
    unused = [x for x in unused if x not in (*uses.axes, uses.metric, *settings)]
    seeds = rows["seed"].copy()
    rows = runs.into_curves(
        rows,
        table.frame[unused],
        seeded=bool(uses.seed),
        fresh=fresh,
        repeats=query.layout.repeats,
        every_run=query.every_run or binary,
        on_note=on_note,
    )
    paired = rows["seed"].equals(seeds.loc[rows.index])  # or else runs were dealt into curves
    if rising is None:
        rising = _direction(rows, uses.metric, if_unclear)

    is_named = query.axis or uses.d == NO_AXIS or (uses.d != "d" and "d" in columns)
    shared: dict[str, Any] = {
        "axis": uses.d if is_named else "d",
        "dealt": not paired,
        "diverging": diverging,
        "columns": columns,
        "binary": binary,
        "ratio": runs.ratio_column(uses.n, rows["n"], bool(uses.n_formula)),
    }
    groups, counted = [], np.zeros(len(unfinished), bool)
    for _, part in rows.groupby("group"):
        positions = part["position"].to_numpy()
        setting = {name: values[codes[positions[0]]] for name, (codes, values) in settings.items()}
        group = {x: setting[x] for x in labels if setting[x] is not None or not table.declared}
        curves = replace(_curves(part, group, setting, uses.metric, rising), **shared)
        if len(unfinished):
            own = unfinished.among({name: [value] for name, value in setting.items()})
            own |= _candidates_of(unfinished, setting, tuned)
            counted |= own
            curves = _with_failures(curves, unfinished.take(own), unplaced[own], paired)
        if CHANGES in table.frame:
            changes = table.frame[CHANGES].iloc[positions].astype(str)
            curves = replace(curves, changes=tuple(sorted(set(changes))))
        if ID in table.frame:
            curves = replace(curves, cells=table.frame[ID].iloc[positions].tolist())
        fixed_d = setting.get(query.layout.d or "d") if query.axis else None
        groups.append(with_tuning(replace(curves, fixed_d=fixed_d), whole, part.index, uses))
    for state in (FAILED, LOST) if table.declared else ():
        if count := (unfinished.frame[STATE][~counted] == state).sum():
            on_note(
                f"{state} cells whose settings have no result: {count}. `hierfeat logs` says why."
            )
    return sorted(groups, key=_order)


def with_metric(table: RunTable, metric: str) -> RunTable:
    """Give the metric an empty column, if every run diverged before it could report it."""
    states = table.frame[STATE][table.finished]
    if metric in table.frame or states.empty or not (states == DIVERGED).all():
        return table
    return table.with_columns({metric: np.nan})


def _rows_of(table: RunTable, rows: pd.DataFrame) -> RunTable:
    return replace(table, frame=table.frame.loc[rows.index])


def _candidates_of(
    table: RunTable, setting: Mapping[str, Label], tuned: Sequence[tuning.PlacedTuning]
) -> Mask:
    """Mark the rows that a sweep's tuning would have put in the group with this setting."""
    rows = np.zeros(len(table), bool)
    for each in (x.tuning for x in tuned if all(setting.get(k) is None for k in x.tuning.over)):
        others = {name: [value] for name, value in setting.items() if name not in each.over}
        rows |= table.among(others) & table.among(each.grid)
    return rows


def _with_failures(curves: Curves, table: RunTable, rows: pd.DataFrame, paired: bool) -> Curves:
    """Give a group its failed and lost runs. One counts for n* only if its cell has no result."""
    states = table.frame[STATE]
    causes = table.frame[CAUSE].dropna() if CAUSE in table.frame else pd.Series()
    place = ["d", "seed", "n"]
    done = pd.MultiIndex.from_arrays([curves.d, curves.seed, curves.n])
    rows = rows[table.begun].dropna(subset=place).drop_duplicates(place)
    rows = rows[~pd.MultiIndex.from_frame(rows[place]).isin(done)]
    d, seed, n = (rows[name].to_numpy() for name in place)
    if not paired:
        # Independent runs are dealt into curves, and each failure belongs to a curve that lacks it.
        seed = _curves_without(curves, d, n)
    counts = int((states == FAILED).sum()), int((states == LOST).sum())
    cause = str(causes.mode().iloc[0]) if len(causes) else ""
    return replace(curves, failures=Failures(d, seed, n, *counts, cause))


def _curves_without(curves: Curves, d: Floats, n: Floats) -> Integers:
    seeds = np.zeros(len(d), np.intp)
    for at, rung in set(zip(d, n, strict=True)):
        rows = np.flatnonzero((d == at) & (n == rung))
        here = curves.d == at
        lacking = np.setdiff1d(curves.seed[here], curves.seed[here & (curves.n == rung)])
        spare = curves.seed.max(initial=0) + 1 + np.arange(len(rows))
        seeds[rows] = np.append(lacking, spare)[: len(rows)]
    return seeds


def _placed(table: RunTable, rows: pd.DataFrame, uses: Uses, on_note: OnNote) -> pd.DataFrame:
    """Return the rows that have a d and an n."""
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


def _order(curves: Curves) -> tuple[Any, ...]:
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
    value = worst_if_diverged(value, rising)
    curves = Curves(group, metric, rising, d, seed, n, value, predicted, missing, lost, settings)
    if done["limit"].notna().any():
        curves = replace(curves, limits=done["limit"].to_numpy())
    if "choice" in done and (judges := done["tuned_by"].dropna()).size:
        return replace(curves, choices=done["choice"].to_numpy(), tuned_by=judges.iloc[0])
    return curves
