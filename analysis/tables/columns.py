"""Which of a table's columns are d, n and the seed, which are settings, and which were measured."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from hierfeat.analysis.importing.names import METRIC_PREFIX, bare_name, normal_name
from hierfeat.analysis.tables.export import COSTS, LAST_SETTINGS
from hierfeat.cells.cell import TUNED_PREFIX
from hierfeat.cells.options import catalogue
from hierfeat.errors import InputError
from hierfeat.store.records import DIVERGED


@dataclass(frozen=True)
class Layout:
    """How to read a table. A column left as None is looked for under its usual name."""

    d: str | None = None
    n: str | None = None  # a column, or arithmetic in the columns
    seed: str | None = None
    decimal: str | None = None  # "." or ","; None takes it from the table's own numbers
    last: str | None = None  # where a run has several rows, the column that says which is its last
    name_pattern: str | None = None  # such as "run_d{d}.csv", for settings in the files' names
    repeats: bool = False  # rows that agree in the settings, d and n are independent runs

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"the decimal mark can't be {self.decimal!r}.\nGive . or ,")


def tidy_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Drop index columns and empty unnamed ones, and give the rest their normal names."""
    keep, names = [], []
    for position, name in enumerate(table.columns):
        if re.fullmatch(r"|unnamed:_\d+|index|level_0", normal_name(name)):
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
    return [*names[pairs.index(LAST_SETTINGS) + 2 : end], *["id"] * ("id" in names[end:])]


def is_outcome(name: str) -> bool:
    """Whether hierfeat, or a tracker, measures a column of this name."""
    if METRIC_PREFIX.match(name):
        return True
    return (
        name in catalogue.metrics() or name in (*COSTS, DIVERGED) or name.startswith(TUNED_PREFIX)
    )


def matching_columns(names: Sequence[str], name: str, *, stated: bool = True) -> list[str]:
    """The columns that a name may mean, whatever its case, and with or without a prefix."""
    if stated and name in names:
        return [name]
    matches = [other for other in names if normal_name(other) == normal_name(name)]
    return matches or [other for other in names if bare_name(other) == normal_name(name)]


def find_column(names: Sequence[str], name: str, option: str, *, stated: bool = True) -> str:
    """Find a column, ignoring case. `N` beside `n` is an error unless the user `stated` which."""
    matches = matching_columns(names, name, stated=stated)
    if len(matches) > 1:
        raise InputError(
            f"columns {' and '.join(map(repr, matches))} are ambiguous: either could be {name}.\n"
            f"Name the right one exactly, with {option}."
        )
    if not matches:
        offered = (option == "--metric" and exported_outcomes(names)) or names
        shown = ", ".join(other[:30] for other in offered[:30]) + ", .." * (len(offered) > 30)
        raise InputError(f"there is no column {name!r}.\nGive {option} one of: {shown}.")
    return matches[0]


def find_axes(names: Sequence[str], layout: Layout) -> tuple[str, str, str | None]:
    """Return the names of the d, n and seed columns. A table may have no seed column."""
    d = find_column(names, layout.d or "d", "--d-column", stated=bool(layout.d))
    n = find_column(names, layout.n or "n", "--n-column", stated=bool(layout.n))
    if not layout.seed and "seed" not in map(bare_name, names):
        return d, n, None
    return (
        d,
        n,
        find_column(names, layout.seed or "seed", "--seed-column", stated=bool(layout.seed)),
    )
