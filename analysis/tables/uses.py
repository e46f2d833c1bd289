"""The use that a query makes of each column, and each row's d, n, seed and value."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hierfeat.analysis.tables.columns import NO_AXIS, Query, find_column, matching_columns
from hierfeat.analysis.tables.formulas import Formula, computed_metric, find_formula
from hierfeat.analysis.tables.names import bare_name
from hierfeat.errors import InputError
from hierfeat.messages import OnNote
from hierfeat.store.table import DIVERGED, STATE, RunTable


@dataclass(frozen=True)
class Uses:
    """A query in the table's own names. `n` and `metric` may be the text of a formula."""

    d: str
    n: str
    seed: str | None
    metric: str
    by: list[str]
    ignore: list[str]
    variables: list[str]  # of a law. They are settings, unless they have one of the uses above.
    n_formula: Formula | None
    metric_formula: Formula | None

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

    @property
    def n_inputs(self) -> list[str]:
        return self.n_formula.columns if self.n_formula else [self.n]

    @property
    def metric_inputs(self) -> list[str]:
        return self.metric_formula.columns if self.metric_formula else [self.metric]


def find_uses(names: Sequence[str], query: Query, exact: bool, metrics: Sequence[str] = ()) -> Uses:
    """Where the names are `exact`, as a store's are, `n` is n even beside a column `N`."""
    layout = query.layout

    def axis(name: str, given: str | None) -> str:
        return find_column(names, given or name, f"--{name}-column", stated=exact or bool(given))

    n_formula = find_formula(names, layout.n or "n", "--n-column")
    formula = find_formula(names, query.metric, "--metric")
    d = NO_AXIS if NO_AXIS in names else layout.d
    return Uses(
        find_column(names, query.axis, "--axis") if query.axis else axis("d", d),
        n_formula.text if n_formula else axis("n", layout.n),
        axis("seed", layout.seed) if layout.seed or "seed" in map(bare_name, names) else None,
        query.metric if formula else find_column(names, query.metric, "--metric", offered=metrics),
        [find_column(names, name, "--by") for name in query.by],
        [find_column(names, name, "--ignore") for name in query.ignore],
        [column for name in query.variables for column in matching_columns(names, name)],
        n_formula,
        formula,
    )


def read_rows(table: RunTable, uses: Uses, on_note: OnNote) -> pd.DataFrame:
    """Return d, n, seed and value for each row, with NaN for what it lacks.

    The value of a run that diverged is infinite.
    """
    rows = pd.DataFrame(index=table.frame.index)
    if formula := uses.n_formula:
        # 0.1*30 is 3.0000000000000004, which must be the same n as another row's 3.
        n = formula.values({name: table.numbers(name) for name in formula.columns}, 0)
    else:
        n = table.numbers(uses.n)
    for axis, name, numbers in (("d", uses.d, table.numbers(uses.d)), ("n", uses.n, n)):
        rows[axis] = np.where(np.isinf(numbers), np.nan, numbers)
        if (wrong := rows[axis].to_numpy() <= 0).any():
            raise InputError(
                f"{table.place(wrong)} has {name}={numbers[wrong][0]:g}, which has no logarithm.\n"
                "Remove the rows where it isn't positive."
            )
    diverged = (table.frame[STATE] == DIVERGED).to_numpy()
    if uses.metric_formula:
        value = computed_metric(table, uses.metric_formula, diverged, on_note)
    else:
        value = table.numbers(uses.metric)
    rows["value"] = np.where(np.isinf(value) | (diverged & np.isnan(value)), np.inf, value)
    rows["diverged"] = diverged | np.isinf(value)
    rows["seed"] = table.coded(uses.seed)[0] if uses.seed else 0
    return rows
