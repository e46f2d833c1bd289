"""Runs that died early, in an export that gives each run's length and not its state.

A run is left out if it is shorter than those with its settings and no larger d or n, provided that
over two thirds of that setting's runs keep to a set length. Ray's `done` marks a run as finished.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from hierfeat.analysis.importing.values import parse_labels
from hierfeat.analysis.tables import grouping
from hierfeat.messages import OnNote
from hierfeat.store.table import RunTable

USUAL = 2 / 3  # of a setting's runs. Where fewer end at a shared step, they have no set length.


def died_early(
    rows: pd.DataFrame, whole: RunTable, length: str, settings: Collection[str], on_note: OnNote
) -> pd.Series:
    """Mark the `rows` whose `length` in the table falls short of that of runs like them."""
    table = whole.frame.loc[rows.index]
    codes = [parse_labels(table[name], None)[0] for name in settings]
    shared = [x for x in codes if 2 * grouping.count(x) <= len(x)]  # not a run's name or folder
    runs = rows[["d", "n"]].assign(
        group=grouping.combine(np.zeros(len(rows), np.intp), *shared),
        steps=pd.to_numeric(table[length], errors="coerce").astype(float),
        done=table["done"].astype(str).str.strip().str.lower().eq("true")
        if "done" in table
        else False,
    )
    died = pd.concat(_died(part) for _, part in runs.groupby("group")).loc[rows.index]
    died &= np.isfinite(rows["value"]) & ~rows["diverged"]  # those say how they ended
    if died.any():
        on_note(
            f"runs that didn't finish were left out: {died.sum()}, from {rows.index.name} "
            f"{rows.index[died][0]}. Their {length} is below that of runs like them. "
            f"If they stopped on purpose, give --ignore {length}."
        )
    elif not runs["done"].all():
        on_note(
            f"the export has no state column, and {length} shows no run that died early. "
            "If some did, add a column `state`."
        )
    return died


def _died(runs: pd.DataFrame) -> pd.Series:
    """Mark them among runs that have the same settings."""
    steps, done = runs["steps"], runs["done"]
    # Ray's `done` stays false for a function that just returns, so it isn't enough by itself.
    died = (steps < steps.max()) & (done.mean() > USUAL)
    longest = runs.groupby(["d", "n"])["steps"].max()
    # Training is seldom planned to shrink as d or n grows. If it is, only the seeds compare.
    growing = longest.unstack().fillna(0).cummax().cummax(axis=1).stack()
    for plan in (growing, longest):
        planned = plan.reindex(pd.MultiIndex.from_frame(runs[["d", "n"]])).to_numpy()
        if ((steps == planned) & steps.duplicated(keep=False)).sum() > USUAL * steps.count():
            died |= steps < planned
            break
    return died & ~done
