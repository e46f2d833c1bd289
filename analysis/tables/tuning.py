"""Read tuned runs as one group: those that `measure` chose, and a sweep's best on each rung."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hierfeat.analysis.tables.columns import Query, find_column, matching_columns
from hierfeat.analysis.tables.grouping import combine
from hierfeat.analysis.tables.runs import CELL
from hierfeat.analysis.tables.uses import Uses
from hierfeat.cells.cell import TUNED_PREFIX
from hierfeat.cells.options.rules import is_number
from hierfeat.errors import InputError
from hierfeat.messages import OnNote
from hierfeat.store.candidates import Candidate, candidate_name, choose, prefers_higher
from hierfeat.store.labels import as_label, as_list
from hierfeat.store.limits import LENGTH
from hierfeat.store.measurements import TUNED
from hierfeat.store.roles import roles_in
from hierfeat.store.table import Floats, Mask, RunTable
from hierfeat.store.tunings import StoredTuning


@dataclass(frozen=True, eq=False)
class PlacedTuning:
    """A sweep's tuning, in the table's names, and the rows that it applies to."""

    tuning: StoredTuning
    rows: Mask


def _merged(table: RunTable, name: str, rows: Mask, label: str | None) -> RunTable:
    """Give a tuned key one value in these rows, so that they fall in one group."""
    column = np.where(rows, np.array(label, object), table.frame[name].to_numpy(object))
    return table.with_columns({name: pd.Series(column, table.frame.index, object)})


def as_measured(table: RunTable, query: Query, uses: Uses, on_note: OnNote) -> RunTable:
    """Leave out a measurement's pilots, and merge its choices. Keys in the query stay apart."""
    named = [*uses.axes, *uses.by, *uses.metric_inputs, *uses.variables, *query.tune_over]
    named += [name for name, values in query.where.items() if TUNED not in as_list(values)]
    apart = {column for name in named for column in matching_columns(table.names, name)}
    pilots, others = np.zeros((2, len(table)), bool)
    merged: dict[str, None] = {}
    for role, rows in roles_in(table).items():
        if role.kind == "pilot":
            pilots |= rows
        elif role.kind == "other" and apart.isdisjoint(role.keys):
            others |= rows
        elif role.kind == "chosen":
            for key in (key for key in role.keys if key in table.frame and key not in apart):
                if key != LENGTH or (table.numbers(key)[rows] != 1).any():  # else as in a sweep
                    table, merged[key] = _merged(table, key, rows, TUNED), None
    if (pilots | others).all():
        raise InputError(
            "there are only a measurement's pilot runs, which are never fitted.\n"
            "Run its `hierfeat measure` again, and it goes on from them."
        )
    counts = {"pilot runs": pilots, "runs with values that were not chosen": others}
    parts = [f"{what} left out: {rows.sum()}" for what, rows in counts.items() if rows.any()]
    if merged:
        labels = " ".join(f"{key}={TUNED}" for key in merged)
        parts.insert(0, f"{labels} stands for what `measure` chose at each d")
    if parts:
        on_note("; ".join(parts) + ".")
    return table.take(~(pilots | others))


def find_tunings(table: RunTable, query: Query, uses: Uses, on_note: OnNote) -> list[StoredTuning]:
    """Return the tuning that the user asks for, or else those of the table's sweeps."""
    names, kept_apart = table.names, {*uses.axes, uses.metric, *uses.by}
    if by := query.tune_by:
        by = by if TUNED_PREFIX + by in names else find_column(names, by, "--tune-by")
        if (rising := query.tune_rising) is None:
            rising = prefers_higher(by, "Give --tune-direction rising or --tune-direction falling.")
            on_note(f"the run with the {'highest' if rising else 'lowest'} {by} is taken.")
        over = [find_column(names, name, "--tune-over") for name in query.tune_over]
        if both := kept_apart.intersection(over):
            raise InputError(f"column {min(both)!r} has two roles.\nTune over another column.")
        return [StoredTuning(over, by, rising)]
    found = [replace(each, over=[x for x in each.over if x in names]) for each in table.tunings]
    return [
        each
        for each in found
        if each.over and kept_apart.isdisjoint(each.over) and _score_columns(table, each)
    ]


def _score_columns(table: RunTable, tuning: StoredTuning) -> list[str]:
    return [name for name in (tuning.by, TUNED_PREFIX + tuning.by) if name in table.frame]


def _scores(table: RunTable, tuning: StoredTuning) -> Floats:
    numbers = map(table.numbers, _score_columns(table, tuning))
    return functools.reduce(lambda first, other: np.where(np.isnan(first), other, first), numbers)


def place_tunings(
    table: RunTable, tunings: Sequence[StoredTuning], query: Query, on_note: OnNote
) -> list[PlacedTuning]:
    """Find each tuning's rows. Those that sweeps have tuned by several metrics are left apart."""
    placed = [PlacedTuning(tuning, _rows_of(table, tuning)) for tuning in tunings]
    judges: dict[tuple[str, bool], Any] = {}
    for each in placed:
        judge = each.tuning.by, each.tuning.rising
        judges[judge] = judges.get(judge, False) | each.rows
    if (contested := np.sum(list(judges.values()), axis=0) > 1).any():
        on_note("the sweeps were tuned by several metrics. Choose with --tune-over and --tune-by.")
    placed = [PlacedTuning(x.tuning, rows) for x in placed if (rows := x.rows & ~contested).any()]
    if query.tune_by and not placed:
        raise InputError(f"no row has a finite {query.tune_by}.\nChoose another --tune-by.")
    if not query.tune_by:
        for note in dict.fromkeys(_describe(each.tuning) for each in placed):
            on_note(note)
    return placed


def _rows_of(table: RunTable, tuning: StoredTuning) -> Mask:
    rows = table.among(tuning.grid)
    if "d" not in tuning.grid:  # it names no cells, so it takes the methods that it can judge
        columns = (table.coded(x)[0] for x in ("trainer", "function") if x in table.frame)
        method = combine(np.zeros(len(table), np.intp), *columns)
        rows &= np.isin(method, method[np.isfinite(_scores(table, tuning))])
    return rows


def _describe(tuning: StoredTuning) -> str:
    best = "highest" if tuning.rising else "lowest"
    return (
        f"as in the sweep, {' and '.join(tuning.over)} is chosen by the {best} {tuning.by}. "
        f"--by {tuning.over[0]} fits each value apart."
    )


def without_tuned_settings(table: RunTable, tuned: Sequence[PlacedTuning]) -> RunTable:
    """Empty the tuned keys in the tuned rows, so that a rung's candidates fall in one group."""
    for name in table.frame.columns:
        rows = [x.rows for x in tuned if any(f"{name}.".startswith(f"{k}.") for k in x.tuning.over)]
        if rows and (emptied := np.any(rows, axis=0)).all():
            table = replace(table, frame=table.frame.drop(columns=name))
        elif rows:
            table = _merged(table, name, emptied, None)
    return table


def _labels(table: RunTable, name: str) -> list[Any]:
    return list(map(as_label, table.frame[name])) if name in table.frame else [None] * len(table)


def _candidates(
    rows: pd.DataFrame, table: RunTable, tuned: Sequence[PlacedTuning]
) -> list[Candidate]:
    """Each row as a candidate. One that no tuning applies to has no values."""
    scores = np.full(len(rows), np.nan)
    settings: list[dict[str, Any]] = [{} for _ in range(len(rows))]
    values: list[dict[str, Any]] = [{} for _ in range(len(rows))]
    for each in tuned:
        scores[each.rows] = _scores(table, each.tuning)[each.rows]
    for key in {key for each in tuned for key in each.tuning.over}:
        given, evaluated = _labels(table, key), _labels(table, TUNED_PREFIX + key)
        for i in np.flatnonzero(np.any([x.rows for x in tuned if key in x.tuning.over], axis=0)):
            if given[i] is not None:
                settings[i][key] = given[i]
                formula = isinstance(given[i], str) and evaluated[i] is not None
                values[i][key] = evaluated[i] if formula else given[i]
    name = functools.cache(lambda items: candidate_name(dict(items)))
    judged = ~np.isnan(scores) | rows["diverged"].to_numpy()
    scores[np.isinf(scores)] = np.nan
    return [
        Candidate(name(tuple(chosen.items())), value, score if known else None)
        for chosen, value, score, known in zip(
            settings, values, scores.tolist(), judged, strict=True
        )
    ]


def _planned(tuning: StoredTuning) -> set[str]:
    """The names of the candidates that a sweep meant to run."""
    axes = {key: map(as_label, tuning.grid[key]) for key in tuning.over if key in tuning.grid}
    points = (dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values()))
    return {candidate_name({k: v for k, v in x.items() if v is not None}) for x in points}


def choose_rows(
    rows: pd.DataFrame, table: RunTable, tuned: Sequence[PlacedTuning]
) -> tuple[pd.DataFrame, dict[tuple[str, float], set[float]]]:
    """Return the best of `rows` at each group, d, n and seed, with its `choice` and `tuned_by`.

    Also return, for each tuned key and d, the values at which some run diverged.
    """
    if not tuned:
        return rows, {}
    candidates = _candidates(rows, table, tuned)
    applying = np.array([each.rows for each in tuned])
    plans = [_planned(each.tuning) if "d" in each.tuning.grid else None for each in tuned]
    group = rows["group"].to_numpy()
    seen: dict[int, set[str]] = {}
    for position in np.flatnonzero(applying.any(axis=0)):
        seen.setdefault(group[position], set()).add(candidates[position].name)
    keep = np.asarray(~applying.any(axis=0))
    choices, judges = np.full((2, len(rows)), None)
    for rung in rows.groupby(CELL).indices.values():
        if not (active := np.flatnonzero(applying[:, rung].any(axis=1))).size:
            continue
        present = [candidates[position] for position in rung]
        # A table doesn't say what was planned, so a candidate of any d is expected at all.
        expected = set().union(*(plans[index] or seen[group[rung[0]]] for index in active))
        absent = sorted(expected.difference(each.name for each in present))
        tuning = tuned[active[0]].tuning
        choice = choose(present + [Candidate(name, {}, None) for name in absent], tuning.rising)
        # Rows that repeat the best candidate are kept, so that a clash between them is still found.
        for row, each in zip(np.asarray(rung), present, strict=True):
            if choice.best is not None and each.name == choice.name:
                keep[row], choices[row], judges[row] = True, choice, tuning.by
    if not keep.any():
        raise InputError(f"no row has a finite {tuned[0].tuning.by}.\nChoose another --tune-by.")
    diverging: dict[tuple[str, float], set[float]] = {}
    for key in (
        {key for each in tuned for key in each.tuning.over} if rows["diverged"].any() else ()
    ):
        given, evaluated = _labels(table, key), _labels(table, TUNED_PREFIX + key)
        for i in np.flatnonzero(rows["diverged"]):
            if is_number(value := given[i] if is_number(given[i]) else evaluated[i]):
                diverging.setdefault((key, rows["d"].iloc[i]), set()).add(value)
    return rows.assign(choice=choices, tuned_by=judges).loc[keep], diverging
