"""From a table's rows to runs: a row for each epoch, corrected rows, and runs without a seed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hierfeat.analysis.importing.files import OnNote
from hierfeat.analysis.importing.names import bare_name
from hierfeat.analysis.importing.values import parse_labels, parse_numbers
from hierfeat.analysis.tables import grouping
from hierfeat.analysis.tables.export import AXES
from hierfeat.cells.cell import REVISION
from hierfeat.errors import InputError
from hierfeat.store.records import DIVERGED

CELL = ["group", "d", "n", "seed"]
_RATIOS = {"alpha", "α", "ratio", "delta", "gamma", "kappa", "psi", "n/d", "n_over_d"}


def marked_diverged(table: pd.DataFrame) -> NDArray[np.bool_]:
    if DIVERGED not in table:
        return np.zeros(len(table), bool)
    codes, labels = parse_labels(table[DIVERGED], None)
    return np.array([label in (True, "yes", "Yes") for label in labels], bool)[codes]


def outdated(table: pd.DataFrame, settings: Sequence[str], n: pd.Series) -> NDArray[np.bool_]:
    """Mark a store's rows that a later release has corrected.

    A correction may end at some n, so a row is outdated only if the same settings have a later
    revision at its n or a larger one. That of a user's function holds at every n.
    """
    others = [name for name in settings if name not in (*AXES, REVISION)]
    codes = grouping.combine(*(parse_labels(table[name], None)[0] for name in others))
    revision = np.nan_to_num(parse_numbers(table[REVISION], None, stated=False, count=True))
    of_function = table["function"].fillna("").ne("") if "function" in settings else False
    order = np.lexsort((-revision, np.where(of_function, 0, -n.to_numpy())))
    latest = pd.Series(revision[order], order).groupby(codes[order]).cummax().sort_index()
    return revision < latest.to_numpy()


def looks_like_a_ratio(name: str, n: pd.Series, computed: bool) -> bool:
    """Whether a column that should count samples seems not to."""
    if computed:
        return bool((n < 1).any())
    # Fractions of a large n come from a ladder that wasn't rounded, but may as well be ratios.
    return bare_name(name) in _RATIOS or not np.allclose(n, n.round(), rtol=0, atol=1e-6)


def last_rows(
    table: pd.DataFrame, last: str, axes: Sequence[str], others: Sequence[str], mark: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """Keep each run's final row. Also return those of the `others` that change within a run."""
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
    return table[time == time.groupby(run).transform("max")], changing


def has_fresh_seeds(rows: pd.DataFrame) -> bool:
    """Whether no seed has more than one n, though some d has."""
    most = (rows.groupby(keys)["n"].nunique().max() for keys in (["d", "seed"], ["d"]))
    return next(most) == 1 and next(most) > 1


def is_binary(values: pd.Series) -> bool:
    """Whether there are finite values, and each is 0 or 1."""
    finite = values[np.isfinite(values)]
    return not finite.empty and bool(finite.isin((0, 1)).all())


def deal_into_curves(rows: pd.DataFrame, every_run: bool = False) -> pd.DataFrame:
    """Make curves of independent runs, by dealing out those of each n at random.

    The curves are then independent too, so the spread of their crossings measures the noise. The
    deal depends on neither the rows' order nor their values. With `every_run`, there are as many
    curves as the fullest n has runs, so that no run is merged with another.
    """
    rows = rows.sort_values(["group", "d", "n", "value"], kind="stable")
    rows = rows.iloc[np.random.default_rng(0).permutation(len(rows))]
    rows = rows.sort_values("value", key=pd.Series.isna, kind="stable")
    rung = rows.groupby(["group", "d", "n"])
    sizes = rung["value"].count().groupby(["group", "d"])
    usual = (sizes.max() if every_run else sizes.median()).clip(lower=1).astype(int)
    curves = usual.loc[pd.MultiIndex.from_frame(rows[["group", "d"]])].to_numpy()
    # Each group has seeds of its own, as its runs are not paired with another's.
    rows["seed"] = rung.cumcount() % curves + rows["group"] * int(usual.max())
    # Where one n has more runs than most, a curve takes the median of several.
    rows["value"] = rows.groupby(CELL)["value"].transform("median").where(rows["value"].notna())
    return rows[~rows.duplicated(CELL) | rows["value"].isna()]


def first_clash(rows: pd.DataFrame) -> pd.Index | None:
    """Return two rows with the same settings, d, n and seed but different results, if any."""
    if not rows.duplicated(CELL).any():
        return None
    finite = rows[rows["value"].notna() & ~rows.duplicated([*CELL, "value"])]
    if not (clashes := finite.duplicated(CELL)).any():
        return None
    return finite.index[(finite[CELL] == finite[CELL][clashes].iloc[0]).all(axis=1)][:2]


def one_row_each(
    rows: pd.DataFrame,
    unused: pd.DataFrame,
    *,
    seeded: bool,
    repeats: bool,
    every_run: bool,
    on_note: OnNote,
) -> pd.DataFrame:
    """Leave one row for each group, d, n and seed. `unused` holds the ignored columns."""
    pair = first_clash(rows)
    if pair is None:
        if not (repeats and not seeded) and rows.duplicated(CELL).any():
            if (copies := rows.duplicated([*CELL, "value"])).any():
                on_note(f"rows that repeat an earlier row were counted once: {copies.sum()}.")
            return rows[~copies]
        if not repeats or seeded:
            return rows
    else:
        spellings = unused.loc[pair].astype(str).nunique()
        differing = ", ".join(spellings.index[spellings > 1])
        # With nothing else in the table to tell them apart, they can only be repeats.
        if not repeats and (seeded or differing):
            cure = "Name the column that tells them apart with --seed-column, or remove one."
            if differing:
                cure = f"They differ in {differing}: give --by or --where for a setting."
            raise InputError(
                f"{rows.index.name}s {pair[0]} and {pair[1]} have the same settings, d, n and "
                f"seed, but different results.\n{cure} Give --last COLUMN if they are steps of one "
                "run, or --repeats if they are independent runs."
            )
    on_note("rows with the same settings, d and n are taken as independent runs.")
    return deal_into_curves(rows, every_run)
