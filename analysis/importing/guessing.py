"""Guess what a foreign table's columns and rows are: settings or results, runs or summaries."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hierfeat.analysis.importing.values import parse_labels, parse_numbers
from hierfeat.analysis.tables import grouping
from hierfeat.analysis.tables.names import METRIC_PREFIX, normal_name
from hierfeat.analysis.tables.runs import has_fresh_seeds
from hierfeat.cells.cell import TUNED_PREFIX
from hierfeat.cells.options import catalogue
from hierfeat.errors import InputError
from hierfeat.messages import OnNote
from hierfeat.store.table import COSTS, DIVERGED, ID, LAST_SETTINGS, Mask, RunTable

_SUMMARY_WORDS = ("mean", "avg", "average", "median", "std", "sd", "sem", "min", "max", "total")


def tidy_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Drop index columns and empty unnamed ones, and give the rest their normal names."""
    keep, names = [], []
    exported = exported_outcomes(list(table.columns))
    for position, name in enumerate(table.columns):
        if re.fullmatch(r"|unnamed:_\d+|index|level_0", normal_name(name)) and name not in exported:
            if table.iloc[:, position].astype(str).str.fullmatch(r"\s*\d*\s*").all():
                continue
            name = name.strip() or f"column_{position + 1}"
        keep.append(position)
        names.append(name.strip())
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two columns are named {repeated[0]!r}.\nRename or remove one.")
    if not exported_outcomes(names):
        alike = Counter(map(normal_name, names))
        names = [normal_name(x) if alike[normal_name(x)] == 1 else x for x in names]
    return table.iloc[:, keep].set_axis(names, axis=1)


def exported_outcomes(names: Sequence[str]) -> list[str]:
    """The measured columns, if the header is that of `hierfeat export`; else none."""
    pairs = list(itertools.pairwise(names))
    if LAST_SETTINGS not in pairs or COSTS not in pairs:
        return []
    end = pairs.index(COSTS) + 2
    return [*names[pairs.index(LAST_SETTINGS) + 2 : end], *(x for x in names[end:] if x == ID)]


def exported_settings(names: Sequence[str]) -> Sequence[str]:
    outcomes = exported_outcomes(names)
    return names[: names.index(outcomes[0])] if outcomes else []


def is_outcome(name: str) -> bool:
    """Whether hierfeat, or a tracker, measures a column of this name."""
    ours = name in (*catalogue.metrics(), *COSTS, DIVERGED) or name.startswith(TUNED_PREFIX)
    return ours or bool(METRIC_PREFIX.match(name))


def measured_columns(
    table: RunTable, rows: pd.DataFrame, names: Sequence[str], on_note: OnNote
) -> list[str]:
    """Pick out the columns that differ from run to run, such as a time or an id."""
    if rows.empty or not names:
        return []
    table = replace(table, frame=table.frame.loc[rows.index])
    _, curve, n = grouping.curve_codes(rows, has_fresh_seeds(rows))
    measured = []
    for name in names:
        if not grouping.breaks_curves(codes := table.coded(name)[0], curve, n):
            continue
        if 2 * grouping.count(codes) <= len(codes):
            raise InputError(
                f"column {name!r} changes along the curves, and rows that differ in a setting "
                f"are never pooled.\nGive --ignore {name} if it is no setting or is meant to "
                f"follow n, or else --by {name}."
            )
        measured.append(name)
    if measured:
        on_note(f"taken as measurements, as they differ from run to run: {', '.join(measured)}.")
    return measured


def summary_rows(table: pd.DataFrame, seed: str | None, on_note: OnNote) -> Mask:
    """Mark a closing `Total` row, and rows such as seed=mean, which would pass for a seed."""
    summaries = np.zeros(len(table), bool)
    if seed:
        words = [x for x in table[seed].unique() if normal_name(str(x)) in _SUMMARY_WORDS]
        summaries |= table[seed].isin(words).to_numpy()
    summaries[-1] |= normal_name(str(table.iloc[-1, 0])) in ("total", "grand_total")
    if summaries.all() or not summaries.any():
        return np.zeros(len(table), bool)
    first = f"{table.index.name} {table.index[summaries][0]}"
    on_note(f"rows that summarise other rows were left out: {summaries.sum()}, from {first}.")
    return summaries


def last_rows(
    table: pd.DataFrame, last: str, axes: Sequence[str], others: Sequence[str], mark: str | None
) -> tuple[Mask, list[str]]:
    """Mark each run's final row. Also return those of the `others` that change within a run."""
    time = pd.Series(parse_numbers(table[last], mark, stated=False, count=False), table.index)
    if time.isna().any():
        place = f"{table.index.name} {table.index[time.isna()][0]}"
        raise InputError(f"{place} has no {last}.\nFill it in, or remove that row.")
    codes = {name: parse_labels(table[name], mark)[0] for name in [*axes, *others]}
    run, step = grouping.combine(*(codes[name] for name in axes)), pd.factorize(time)[0]
    changing = []
    # Splitting by a setting leaves a run its steps. Splitting by a logged value leaves it one.
    for name in sorted(others, key=lambda name: codes[name].max()):
        finer = grouping.combine(run, codes[name])
        if grouping.count(finer, step) < min(2, time.nunique()) * grouping.count(finer):
            changing.append(name)
        else:
            run = finer
    return (time == time.groupby(run).transform("max")).to_numpy(), changing
