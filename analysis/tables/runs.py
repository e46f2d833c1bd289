"""From a table's rows to curves: corrected rows, repeated runs, and runs without a seed."""

import numpy as np
import pandas as pd

from hierfeat.analysis.tables import grouping
from hierfeat.analysis.tables.names import bare_name
from hierfeat.cells.cell import REVISION
from hierfeat.errors import InputError
from hierfeat.messages import OnNote
from hierfeat.store.measurements import was_split_as_pilot
from hierfeat.store.table import Mask, RunTable

BATCH = "trainer.batch_size"
CELL = ["group", "d", "n", "seed"]
_RATIOS = {"alpha", "α", "ratio", "delta", "gamma", "kappa", "psi", "n/d", "n_over_d"}


def outdated(table: RunTable, n: pd.Series) -> Mask:
    """Mark a store's rows that a later release has corrected.

    A correction may end at some n, so a row is outdated only if the same settings have a later
    revision at its n or a larger one. That of a user's function holds at every n.
    """
    codes = grouping.combine(*(table.coded(x)[0] for x in table.settings if x != REVISION))
    if "data.path" in table.settings:  # one correction was to some seeds alone
        corrected = table.frame["seed"].map(was_split_as_pilot) & table.frame["data.path"].notna()
        codes = grouping.combine(codes, np.asarray(corrected, np.intp))
    if BATCH in table.settings:  # one ends at n = batch_size, which may be a formula in d
        varies = [isinstance(value, str) for value in table.frame[BATCH]]
        codes = grouping.combine(codes, np.where(varies, table.coded("d")[0] + 1, 0))
    revision = np.nan_to_num(table.numbers(REVISION))
    of_function = table.frame["function"].notna() if "function" in table.settings else False
    order = np.lexsort((-revision, np.where(of_function, 0, -n.to_numpy())))
    latest = pd.Series(revision[order], order).groupby(codes[order]).cummax().sort_index()
    return revision < latest.to_numpy()


def ratio_column(name: str, n: pd.Series, computed: bool) -> str | None:
    """Return the name of the column that should count samples, if it seems not to."""
    if computed:
        return name if (n < 1).any() else None
    # Fractions of a large n come from a ladder that wasn't rounded, but may as well be ratios.
    whole = np.allclose(n, n.round(), rtol=0, atol=1e-6)
    return name if bare_name(name) in _RATIOS or not whole else None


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


def into_curves(
    rows: pd.DataFrame,
    unused: pd.DataFrame,
    *,
    seeded: bool,
    fresh: bool,
    repeats: bool,
    every_run: bool,
    on_note: OnNote,
) -> pd.DataFrame:
    """Give each group, d and seed one row at each n, in order. `unused` has the ignored columns."""
    # Outcomes of 0 and 1 repeat by their nature, so where no two disagree they still aren't copies.
    repeated = not seeded and is_binary(rows["value"]) and rows.duplicated(CELL).any()
    repeats = repeats or bool(repeated and first_clash(rows) is None)
    rows = _one_row_each(
        rows, unused, seeded=seeded, repeats=repeats, every_run=every_run, on_note=on_note
    )
    if fresh and has_fresh_seeds(rows):
        on_note("every run has a seed of its own, so the runs of each n are dealt into curves.")
        rows = deal_into_curves(rows, every_run)
    elif not seeded and rows["seed"].nunique() == 1:
        on_note("there is no seed column, so all rows are one seed. --seed-column names one.")
    return rows.sort_values(["group", "d", "seed", "n"])


def _one_row_each(
    rows: pd.DataFrame,
    unused: pd.DataFrame,
    *,
    seeded: bool,
    repeats: bool,
    every_run: bool,
    on_note: OnNote,
) -> pd.DataFrame:
    pair = first_clash(rows)
    if pair is None:
        if not (repeats and not seeded) and rows.duplicated(CELL).any():
            if (copies := rows.duplicated([*CELL, "value"])).any():
                on_note(f"rows that repeat an earlier row were counted once: {copies.sum()}.")
            return rows[~copies]
        if not repeats or seeded:
            return rows
    else:
        spellings = unused.loc[pair].map(str).nunique()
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
