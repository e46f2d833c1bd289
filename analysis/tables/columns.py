"""What a fit asks of a table, and the columns that its names stand for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hierfeat.analysis.tables.names import bare_name, normal_name
from hierfeat.errors import InputError

NO_AXIS = "(no d)"  # the column, all 1, that stands for d in a table that has none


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


@dataclass(frozen=True)
class Query:
    """`read_curves` explains these."""

    metric: str
    by: Sequence[str] = ()
    ignore: Sequence[str] = ()
    where: Mapping[str, Any] = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout)
    axis: str | None = None
    tune_over: Sequence[str] = ()
    tune_by: str | None = None
    tune_rising: bool | None = None
    variables: Collection[str] = ()
    every_run: bool = False
    needs_d: bool = True

    def __post_init__(self) -> None:
        if bool(self.tune_over) != bool(self.tune_by):
            raise InputError("tuning needs both --tune-over and --tune-by.\nGive the other too.")


def matching_columns(names: Sequence[str], name: str, *, stated: bool = True) -> list[str]:
    """The columns that a name may mean, whatever its case, and with or without a prefix."""
    if stated and name in names:
        return [name]
    matches = [other for other in names if normal_name(other) == normal_name(name)]
    return matches or [other for other in names if bare_name(other) == normal_name(name)]


def find_column(
    names: Sequence[str],
    name: str,
    option: str,
    *,
    stated: bool = True,
    offered: Sequence[str] = (),
) -> str:
    """Find a column, ignoring case. `N` beside `n` is an error unless it is `stated` which."""
    matches = matching_columns(names, name, stated=stated)
    if len(matches) > 1:
        raise InputError(
            f"columns {' and '.join(map(repr, matches))} are ambiguous: either could be {name}.\n"
            f"Name the right one exactly, with {option}."
        )
    if not matches:
        offered = offered or [other for other in names if other != NO_AXIS]
        shown = [other[:30] for other in offered[:30]] + ([".."] if len(offered) > 30 else [])
        raise InputError(f"there is no column {name!r}.\nGive {option} one of: {', '.join(shown)}.")
    return matches[0]
