"""From a table to learning curves: one set for each group of rows that share their settings."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hierfeat.analysis.importing.files import OnNote
from hierfeat.analysis.importing.names import normal_name
from hierfeat.analysis.importing.values import (
    Label,
    decimal_mark,
    label_order,
    parse_labels,
    parse_numbers,
)
from hierfeat.analysis.tables import formulas, grouping, lengths, runs, trackers
from hierfeat.analysis.tables.chosen import as_measured, measured_direction
from hierfeat.analysis.tables.columns import (
    Layout,
    exported_outcomes,
    find_axes,
    find_column,
    is_outcome,
    matching_columns,
)
from hierfeat.analysis.tables.curves import Curves
from hierfeat.analysis.tables.export import CHANGES
from hierfeat.analysis.tables.reading import Source, as_list, read_table
from hierfeat.analysis.tables.selecting import select
from hierfeat.analysis.tables.tuning import (
    choose_rows,
    describe_tunings,
    find_tunings,
    place_tunings,
    without_tuned_settings,
)
from hierfeat.cells.cell import REVISION
from hierfeat.cells.options import catalogue
from hierfeat.errors import InputError
from hierfeat.store.goal import suggested_direction
from hierfeat.store.records import DIVERGED

_SUMMARY_WORDS = ("mean", "avg", "average", "median", "std", "sd", "sem", "min", "max", "total")


@dataclass(frozen=True)
class Roles:
    """The columns of a table that are more than plain settings, by their names in it."""

    d: str
    n: str
    seed: str | None
    metric: str
    by: list[str]
    ignore: list[str]
    variables: list[str]  # of a law. They are settings, unless they have one of the roles above.

    def __post_init__(self) -> None:
        if twice := [name for name in self.names if self.names.count(name) > 1]:
            raise InputError(
                f"column {twice[0]!r} has two roles.\n"
                "d, n, the seed, --metric, --by and --ignore each need columns of their own."
            )
        if "predicted" in self.ignore:
            raise InputError("predictions are never pooled with runs.\nRemove --ignore predicted.")

    @property
    def axes(self) -> list[str]:
        return [self.d, self.n, *([self.seed] if self.seed else [])]

    @property
    def names(self) -> list[str]:
        return [*self.axes, self.metric, *dict.fromkeys(self.by), *dict.fromkeys(self.ignore)]

    def ignoring(self, names: Sequence[str]) -> "Roles":
        """Also ignore those of these columns that have no role."""
        kept = {*self.names, *self.variables}
        return replace(self, ignore=[*self.ignore, *(x for x in names if x not in kept)])


def warn(note: str) -> None:
    warnings.warn(note, stacklevel=2)


def read_curves(
    source: Source,
    metric: str,
    *,
    by: Sequence[str] = (),
    ignore: Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    rising: bool | None = None,
    layout: Layout | None = None,
    on_note: OnNote = warn,
    axis: str | None = None,
    tune_over: Sequence[str] = (),
    tune_by: str | None = None,
    tune_rising: bool | None = None,
    variables: Collection[str] = (),
    every_run: bool = False,
    threshold: float | str | None = None,
) -> list[Curves]:
    """Read a store, a file or a DataFrame, and group its rows by every setting that differs.

    `metric` is a column, or arithmetic in the columns.
    `by` names columns that must label the groups, and `ignore` ones that may differ within a
    group. `where` maps a column to the value, or the list of values, to keep. `rising` says
    whether the metric improves upwards; None takes it from the metric's name or the data.
    `axis` names a column to take the place of d, which then is one more setting. Among the values
    of the columns `tune_over`, the run with the best `tune_by` is taken at each d, n and seed.
    Those of the `variables` that are columns are always settings, for a law to use. `every_run`
    keeps independent runs from being merged into a median, as a metric of 0 and 1 does too.
    Where `measure` has tuned the same runs for several thresholds, `threshold` says which to read.
    """
    layout = layout or Layout()
    wanted = [axis or layout.d or "d", *formulas.names_sought(layout.n or "n")]
    wanted = [*dict.fromkeys([*wanted, layout.seed or "seed", *formulas.names_sought(metric)])]
    table = read_table(source, wanted, on_note, layout.name_pattern, (metric, threshold))
    table = trackers.expand_dicts(table)
    if DIVERGED in table and metric not in table and runs.marked_diverged(table).all():
        table = table.assign(**{metric: np.nan})  # no run got far enough to report it
    columns = tuple(table.columns)
    table, factors = formulas.with_computed_n(table, layout)
    names = list(table.columns)
    formula = formulas.find_formula(names, metric, "--metric")
    axis = axis and find_column(names, axis, "--axis")
    roles = Roles(
        *find_axes(names, replace(layout, d=axis or layout.d)),
        metric if formula else find_column(names, metric, "--metric"),
        [find_column(names, name, "--by") for name in as_list(by)],
        [find_column(names, name, "--ignore") for name in as_list(ignore)],
        [column for name in variables for column in matching_columns(names, name)],
    )
    asked = [*roles.axes, roles.metric, *roles.by]
    tunings = find_tunings(source, names, tune_over, tune_by, tune_rising, asked, on_note)
    inputs = formula.columns if formula else [roles.metric]
    named = [*asked, *inputs, *roles.variables, *as_list(tune_over)]
    table = as_measured(table, named, where or {}, on_note)
    length = trackers.length_column(table)
    if length in (*roles.names, *(x for key in where or () for x in matching_columns(names, key))):
        length = None  # the user has said what to make of it
    bookkeeping = trackers.bookkeeping(table)
    table, mark = _select_runs(table, roles, inputs, bookkeeping, layout, where or {}, on_note)
    if layout.last:
        last = find_column(names, layout.last, "--last")
        others = [x for x in names if x not in (*roles.axes, *inputs, last)]
        table, changing = runs.last_rows(table, last, roles.axes, others, mark)
        roles = roles.ignoring([last, *changing])
    if formula:
        table = formulas.with_computed_metric(table, formula, mark, bool(layout.decimal), on_note)
    roles = roles.ignoring([*factors, *inputs, *bookkeeping])
    roles = roles.ignoring([tuning.by for tuning in tunings if tuning.by in names])
    rows = _parse_rows(table, roles, mark, bool(layout.decimal), on_note)
    if length:
        alike = [x for x in names if x in roles.by or not (x in roles.names or is_outcome(x))]
        rows = lengths.drop_short(rows, table, length, alike, on_note)
    known = _known_settings(names)
    if REVISION in known and REVISION not in roles.names:
        roles = roles.ignoring([REVISION])
        if (outdated := runs.outdated(table.loc[rows.index], known, rows["n"])).any():
            on_note(f"rows left out as a later release corrected them: {outdated.sum()}.")
            rows = rows[~outdated].copy()
    table = table.loc[rows.index]

    fresh, binary = runs.has_fresh_seeds(rows), runs.is_binary(rows["value"])
    tuned = place_tunings(table, tunings, mark, on_note)
    if tune_by and not tuned:
        raise InputError(f"no row has a finite {tune_by}.\nChoose another --tune-by.")
    describe_tunings([] if tune_by else tuned, on_note)
    untuned = without_tuned_settings(table, tuned)
    settings, labels, measured = _group(rows, untuned, roles, mark, fresh, on_note)
    diverging: dict[tuple[str, float], set[float]] = {}
    if tuned:
        rows, diverging = choose_rows(rows, table, tuned, mark)
    unused = table[[*dict.fromkeys(roles.ignore), *measured]]
    seeded, every_run = bool(roles.seed), every_run or binary
    # Outcomes of 0 and 1 repeat by their nature, so where no two disagree they still aren't copies.
    repeated = binary and not seeded and rows.duplicated(runs.CELL).any()
    repeats = layout.repeats or bool(repeated and runs.first_clash(rows) is None)
    rows = runs.one_row_each(
        rows, unused, seeded=seeded, repeats=repeats, every_run=every_run, on_note=on_note
    )
    if fresh and runs.has_fresh_seeds(rows):
        on_note("every run has a seed of its own, so the runs of each n are dealt into curves.")
        rows = runs.deal_into_curves(rows, every_run)
    elif not seeded and rows["seed"].nunique() == 1:
        on_note("there is no seed column, so all rows are one seed. --seed-column names one.")
    rows = rows.sort_values(["group", "d", "seed", "n"])
    if rising is None:
        rising = measured_direction(source, table, (roles.metric, threshold))
    if rising is None:
        rising = catalogue.rises(roles.metric)
    if rising is None:
        rising = _rises(rows, roles.metric, binary)

    shared: dict[str, Any] = {
        "axis": roles.d if axis or (roles.d != "d" and "d" in names) else "d",
        "diverging": diverging,
        "columns": columns,
        "binary": binary,
        "ratio": roles.n if runs.looks_like_a_ratio(roles.n, rows["n"], bool(factors)) else None,
    }
    groups = []
    for _, part in rows.groupby("group"):
        first = part["position"].iloc[0]
        setting = {name: values[codes[first]] for name, (codes, values) in settings.items()}
        group = {x: setting[x] for x in labels if setting[x] is not None or x not in known}
        curves = replace(_curves(part, group, setting, roles.metric, rising), **shared)
        if CHANGES in table:
            changes = table[CHANGES].iloc[part["position"]].astype(str)
            curves = replace(curves, changes=tuple(sorted(set(changes))))
        groups.append(replace(curves, fixed_d=setting.get(layout.d or "d") if axis else None))
    return sorted(groups, key=_order)


def _select_runs(
    table: pd.DataFrame,
    roles: Roles,
    inputs: Sequence[str],
    bookkeeping: Sequence[str],
    layout: Layout,
    where: Mapping[str, Any],
    on_note: OnNote,
) -> tuple[pd.DataFrame, str | None]:
    """Return the rows that are wanted and are finished runs, and the table's decimal mark."""
    table = _drop_summaries(table, roles.seed, on_note)
    mark = layout.decimal or decimal_mark(table[name] for name in (roles.d, roles.n, *inputs))
    chosen = {*map(normal_name, where), *roles.by}
    states = [name for name in bookkeeping if name not in chosen]
    table = trackers.drop_unfinished(select(table, where, mark), states, on_note)
    if table.empty:
        raise InputError("no row is left to fit.\nChange --where.")
    return table, mark


def _known_settings(names: list[str]) -> list[str]:
    """The settings of a store or its export. Any other table's have to be guessed."""
    exported = exported_outcomes(names)
    return names[: names.index(exported[0])] if exported else []


def _group(
    rows: pd.DataFrame,
    table: pd.DataFrame,
    roles: Roles,
    mark: str | None,
    fresh_seeds: bool,
    on_note: OnNote,
) -> tuple[dict[str, grouping.Coded], list[str], list[str]]:
    """Number each row's group. Return the settings, the groups' labels and the measured columns."""
    names = list(table.columns)
    taken, known = {*roles.names, *exported_outcomes(names)}, _known_settings(names)
    others = [x for x in names if x not in taken and not is_outcome(x)]
    variables = [x for x in roles.variables if x in names and x not in roles.names]
    settings = {name: parse_labels(table[name], mark) for name in [*roles.by, *others, *variables]}
    d_codes, n_codes = (pd.factorize(rows[axis])[0] for axis in ("d", "n"))
    curve = d_codes if fresh_seeds else grouping.combine(d_codes, rows["seed"].to_numpy())
    unknown = {name: settings[name][0] for name in others if name not in (*known, *variables)}
    measured = grouping.measured_columns(unknown, curve, n_codes, on_note)
    settings = {name: coded for name, coded in settings.items() if name not in measured}
    labels = grouping.label_columns(settings, roles.by, len(rows))
    splits = ((x, settings[x][0]) for x in labels if x not in variables)
    grouping.note_splits(splits, d_codes, curve, n_codes, on_note)
    rows["group"] = grouping.combine(
        np.zeros(len(rows), np.intp), *(settings[x][0] for x in labels)
    )
    rows["position"] = np.arange(len(rows))
    return settings, labels, measured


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
    value = np.where(np.isinf(value), -np.inf if rising else np.inf, value)
    curves = Curves(group, metric, rising, d, seed, n, value, predicted, missing, lost, settings)
    if "choice" in done and (judges := done["tuned_by"].dropna()).size:
        return replace(curves, choices=done["choice"].to_numpy(), tuned_by=judges.iloc[0])
    return curves


def _drop_summaries(table: pd.DataFrame, seed: str | None, on_note: OnNote) -> pd.DataFrame:
    """Leave out a closing `Total` row, and rows such as seed=mean, which would pass for a seed."""
    if table.empty:
        raise InputError("the table has a header and no rows.\nGive it a row for each run.")
    summaries = np.zeros(len(table), bool)
    if seed:
        words = [x for x in table[seed].unique() if normal_name(str(x)) in _SUMMARY_WORDS]
        summaries |= table[seed].isin(words).to_numpy()
    summaries[-1] |= normal_name(str(table.iloc[-1, 0])) in ("total", "grand_total")
    if summaries.all() or not summaries.any():
        return table
    first = f"{table.index.name} {table.index[summaries][0]}"
    on_note(f"rows that summarise other rows were left out: {summaries.sum()}, from {first}.")
    return table[~summaries]


def _parse_rows(
    table: pd.DataFrame,
    roles: Roles,
    mark: str | None,
    stated: bool,
    on_note: OnNote,
) -> pd.DataFrame:
    """Return d, n, seed and value for the rows that have a d and an n. Divergence is infinity."""
    d, n, seed, metric = roles.d, roles.n, roles.seed, roles.metric
    rows = pd.DataFrame(index=table.index)
    for role, name in (("d", d), ("n", n), ("value", metric)):
        numbers = parse_numbers(table[name], mark, stated=stated, count=role != "value")
        rows[role] = np.where(np.isinf(numbers), np.inf if role == "value" else np.nan, numbers)
        if role != "value" and (wrong := rows.index[rows[role] <= 0]).size:
            raise InputError(
                f"{rows.index.name} {wrong[0]} has {name}={rows[role][wrong[0]]:g}, which has no "
                "logarithm.\nRemove the rows where it isn't positive."
            )
    rows["diverged"] = runs.marked_diverged(table)
    rows.loc[rows["diverged"] & rows["value"].isna(), "value"] = np.inf
    rows["diverged"] |= np.isinf(rows["value"])
    rows["seed"] = parse_labels(table[seed], mark)[0] if seed else 0
    placed = rows["d"].notna() & rows["n"].notna()
    for what, lost in ((f"{d} or {n}", ~placed), (metric, placed & rows["value"].isna())):
        if lost.any():
            on_note(
                f"rows left out for a missing {what}: {lost.sum()} of {len(rows)}, "
                f"from {rows.index.name} {rows.index[lost][0]}."
            )
    if rows["value"][placed].isna().all():
        raise InputError(f"no row has a finite {d}, {n} and {metric}.\nChoose another --metric.")
    return rows[placed]


def _rises(rows: pd.DataFrame, metric: str, binary: bool) -> bool:
    if (rows := rows[np.isfinite(rows["value"])]).empty:  # every run diverged
        return bool(suggested_direction(metric))
    curve = [rows["group"], rows["d"], rows["seed"]]
    if binary:  # one outcome at each end says little, so every rung counts
        place = rows["n"].groupby(curve).rank()
        place -= place.groupby(curve).transform("mean")
        changes = (place * rows["value"]).groupby(curve).sum()
    else:  # in ranks, so that neither one wild value nor many flat curves decide
        ranks = rows["value"].rank().groupby(curve)
        changes = (ranks.last() - ranks.first()).dropna()
    needed = changes.abs().sum() / 2
    if binary:  # a modest rise in the chance shows only over many curves: three standard errors
        needed = min(needed, 3 * np.sqrt((changes**2).sum()))
    if abs(changes.sum()) <= needed:
        raise InputError(
            f"the curves don't show whether {metric} rises or falls with n.\n"
            "Give --direction rising or --direction falling."
        )
    return bool(changes.sum() > 0)
