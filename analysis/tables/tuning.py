"""Keep, of the runs that differ only in some tuned settings, the one that validates best."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hierfeat.analysis.importing.files import OnNote
from hierfeat.analysis.importing.values import Floats, parse_label, parse_labels, parse_numbers
from hierfeat.analysis.tables.columns import find_column
from hierfeat.analysis.tables.grouping import combine
from hierfeat.analysis.tables.reading import as_list, stores_of
from hierfeat.analysis.tables.runs import CELL
from hierfeat.analysis.tables.selecting import among
from hierfeat.cells.cell import TUNED_PREFIX
from hierfeat.cells.options.rules import is_number
from hierfeat.errors import InputError
from hierfeat.store.candidates import Candidate, candidate_name, choose
from hierfeat.store.goal import suggested_direction
from hierfeat.store.tunings import StoredTuning, stored_tunings


@dataclass(frozen=True, eq=False)
class Tuned:
    """A tuning, in the table's names, and the rows that it applies to."""

    tuning: StoredTuning
    rows: NDArray[np.bool_]


def find_tunings(
    source: Any,
    names: Sequence[str],
    over: Sequence[str],
    by: str | None,
    rising: bool | None,
    kept_apart: Sequence[str],
    on_note: OnNote,
) -> list[StoredTuning]:
    """Return the tuning that the user asks for, or else those of the source's sweeps."""
    if bool(over) != bool(by):
        raise InputError("tuning needs both --tune-over and --tune-by.\nGive the other too.")
    if by:
        by = by if TUNED_PREFIX + by in names else find_column(names, by, "--tune-by")
        if rising is None:
            rising = bool(suggested_direction(by))
            on_note(f"the run with the {'highest' if rising else 'lowest'} {by} is taken.")
        over = [find_column(names, name, "--tune-over") for name in as_list(over)]
        for name in {*over} & {*kept_apart}:
            raise InputError(f"column {name!r} has two roles.\nTune over another column.")
        return [StoredTuning(over, by, rising)]
    entries = source.attrs.get("tuning", []) if isinstance(source, pd.DataFrame) else []
    found = [StoredTuning(**entry) for entry in entries]
    found += [tuning for store in stores_of(source) for tuning in stored_tunings(store)]
    found = [replace(each, over=[x for x in each.over if x in names]) for each in found]
    return [
        each
        for each in found
        if each.over and not {*each.over} & {*kept_apart} and _score_columns(each, names)
    ]


def _score_columns(tuning: StoredTuning, names: Any) -> list[str]:
    return [name for name in (tuning.by, TUNED_PREFIX + tuning.by) if name in names]


def _scores(table: pd.DataFrame, tuning: StoredTuning, mark: str | None) -> Floats:
    columns = _score_columns(tuning, table.columns)
    numbers = [parse_numbers(table[x], mark, stated=False, count=False) for x in columns]
    return functools.reduce(lambda first, other: np.where(np.isnan(first), other, first), numbers)


def place_tunings(
    table: pd.DataFrame, tunings: Sequence[StoredTuning], mark: str | None, on_note: OnNote
) -> list[Tuned]:
    """Find each tuning's rows. Those that sweeps have tuned by several metrics are left apart."""
    placed = [Tuned(tuning, _rows_of(table, tuning, mark)) for tuning in tunings]
    judges: dict[tuple[str, bool], Any] = {}
    for each in placed:
        judge = each.tuning.by, each.tuning.rising
        judges[judge] = judges.get(judge, False) | each.rows
    if (contested := np.sum(list(judges.values()), axis=0) > 1).any():
        on_note("the sweeps were tuned by several metrics. Choose with --tune-over and --tune-by.")
    return [Tuned(x.tuning, rows) for x in placed if (rows := x.rows & ~contested).any()]


def _rows_of(table: pd.DataFrame, tuning: StoredTuning, mark: str | None) -> NDArray[np.bool_]:
    rows = np.ones(len(table), bool)
    for name in tuning.grid.keys() & set(table.columns):
        rows &= among(table[name], tuning.grid[name], mark)
    if "d" not in tuning.grid:  # it names no cells, so it takes the methods that it can judge
        columns = (parse_labels(table[x], mark)[0] for x in ("trainer", "function") if x in table)
        method = combine(np.zeros(len(table), np.intp), *columns)
        rows &= np.isin(method, method[np.isfinite(_scores(table, tuning, mark))])
    return rows


def describe_tunings(tuned: Sequence[Tuned], on_note: OnNote) -> None:
    for over, by, rising in dict.fromkeys(
        (tuple(x.tuning.over), x.tuning.by, x.tuning.rising) for x in tuned
    ):
        on_note(
            f"as in the sweep, {' and '.join(over)} is chosen by the "
            f"{'highest' if rising else 'lowest'} {by}. --by {over[0]} fits each value apart."
        )


def without_tuned_settings(table: pd.DataFrame, tuned: Sequence[Tuned]) -> pd.DataFrame:
    """Empty the tuned keys in the tuned rows, so that a rung's candidates fall in one group."""
    for name in table.columns:
        rows = [x.rows for x in tuned if any(f"{name}.".startswith(f"{k}.") for k in x.tuning.over)]
        if rows and (emptied := np.any(rows, axis=0)).all():
            table = table.drop(columns=name)
        elif rows:
            table = table.assign(**{name: table[name].astype(object).mask(emptied, "")})
    return table


def _labels(table: pd.DataFrame, name: str, mark: str | None) -> list[Any]:
    if name not in table:
        return [None] * len(table)
    codes, labels = parse_labels(table[name], mark)
    return [labels[code] for code in codes]


def _candidates(
    rows: pd.DataFrame, table: pd.DataFrame, tuned: Sequence[Tuned], mark: str | None
) -> list[Candidate]:
    """Each row as a candidate. One that no tuning applies to has no values."""
    scores = np.full(len(rows), np.nan)
    settings: list[dict[str, Any]] = [{} for _ in range(len(rows))]
    values: list[dict[str, Any]] = [{} for _ in range(len(rows))]
    for each in tuned:
        scores[each.rows] = _scores(table, each.tuning, mark)[each.rows]
    for key in {key for each in tuned for key in each.tuning.over}:
        given, evaluated = _labels(table, key, mark), _labels(table, TUNED_PREFIX + key, mark)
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
    axes = {key: map(parse_label, tuning.grid[key]) for key in tuning.over if key in tuning.grid}
    points = (dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values()))
    return {candidate_name({k: v for k, v in x.items() if v is not None}) for x in points}


def choose_rows(
    rows: pd.DataFrame, table: pd.DataFrame, tuned: Sequence[Tuned], mark: str | None
) -> tuple[pd.DataFrame, dict[tuple[str, float], set[float]]]:
    """Return the best of `rows` at each group, d, n and seed, with its `choice` and `tuned_by`.

    Also return, for each tuned key and d, the values at which some run diverged.
    """
    candidates = _candidates(rows, table, tuned, mark)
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
        given, evaluated = _labels(table, key, mark), _labels(table, TUNED_PREFIX + key, mark)
        for i in np.flatnonzero(rows["diverged"]):
            if is_number(value := given[i] if is_number(given[i]) else evaluated[i]):
                diverging.setdefault((key, rows["d"].iloc[i]), set()).add(value)
    return rows.assign(choice=choices, tuned_by=judges).loc[keep], diverging
