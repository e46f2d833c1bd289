"""Arithmetic in a table's columns, such as `alpha*d**2` or `c*d**k*target.r**j`."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hierfeat.analysis.tables.columns import find_column, matching_columns
from hierfeat.analysis.tables.names import bare_name
from hierfeat.cells.options.arithmetic import MISTAKES, Functions, evaluate_formula, names_in
from hierfeat.errors import InputError
from hierfeat.messages import OnNote
from hierfeat.store.table import Floats, Mask, RunTable

_ARITHMETIC = re.compile(r"[*/+^(-]")
_EXAMPLES = {"--n-column": "alpha*d**2", "--metric": "successes/trials"}


def _of_one(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(x)  # numpy would write its result into a second argument


FUNCTIONS: Functions = {
    **{f.__name__: _of_one(f) for f in (np.log, np.log2, np.log10, np.sqrt, np.exp)},
    # Not the modulus, which would lose the derivative that a complex step carries.
    "abs": lambda x: np.where(np.real(x) < 0, -x, x),
    "min": lambda *items: functools.reduce(np.minimum, items),
    "max": lambda *items: functools.reduce(np.maximum, items),
}


def evaluate_names(text: str, lookup: Callable[[str], Any]) -> Any:
    """Evaluate `text` on real or complex arrays, with `lookup(name)` for each name, dots and all.

    A bad formula raises one of MISTAKES. A bad value, such as log(0), is infinite or NaN.
    """
    with np.errstate(all="ignore"):
        return evaluate_formula(text, lookup, FUNCTIONS)


@dataclass(frozen=True)
class Formula:
    """Arithmetic whose names have all been found among a table's columns."""

    text: str  # as the user wrote it
    parsable: str
    meanings: Mapping[str, str]  # the column for each name

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(self.meanings.values()))

    def values(self, numbers: Mapping[str, Floats], decimals: int) -> Floats:
        """Evaluate it on the columns' numbers, mending a rounding error beyond `decimals`."""
        exact = evaluate_names(self.parsable, lambda name: numbers[self.meanings[name]])
        with np.errstate(all="ignore"):
            rounded = np.round(exact, decimals)
            return np.where(np.isclose(exact, rounded, rtol=1e-12, atol=0), rounded, exact)


def names_sought(text: str) -> list[str]:
    """The names that a table may have for a column or a formula. The text itself is the last."""
    return [*(names_in(text) if _ARITHMETIC.search(text) else []), text]


def find_formula(names: Sequence[str], text: str, option: str) -> Formula | None:
    """Return None where the text is a column, such as val/loss, or is no arithmetic."""
    if not _ARITHMETIC.search(text) or bare_name(text) in map(bare_name, names):
        return None
    parsable = text
    slashed: dict[str, str] = {}
    for name in sorted(names, key=len, reverse=True):  # val/acc is one name in 1-val/acc
        if re.fullmatch(r"\w+(/\w+)+", name) and not matching_columns(names, name.split("/")[0]):
            alias = name.replace("/", ".")
            parsable, found = re.subn(rf"(?i)(?<![\w.]){name}(?![\w.])", alias, parsable)
            slashed |= {alias: name} if found else {}
    meanings = {}

    def column(name: str) -> Floats:
        meanings[name] = slashed.get(name) or find_column(names, name, option)
        return np.ones(1)

    try:
        sound = np.isrealobj(evaluate_names(parsable, column)) and bool(meanings)
    except InputError as error:
        raise InputError(f"{option} {text} is not a column, and as arithmetic, {error}") from None
    except MISTAKES:
        sound = False
    if not sound:
        raise InputError(
            f"{option} {text} is neither a column nor arithmetic in the columns.\n"
            f"Name a column, or write it as in {option} '{_EXAMPLES[option]}'."
        )
    return Formula(text, parsable, meanings)


def computed_metric(table: RunTable, formula: Formula, diverged: Mask, on_note: OnNote) -> Floats:
    """It is infinite only where a column that it uses is."""
    numbers = {name: table.numbers(name) for name in formula.columns}
    values = formula.values(numbers, 6)  # so that 1-0.7 reaches a threshold of 0.3
    inputs = np.array(list(numbers.values()))
    complete = np.isfinite(inputs).all(axis=0)
    if (undefined := complete & ~np.isfinite(values) & ~diverged).any():
        first = int(np.argmax(undefined))
        cells = ", ".join(f"{name}={column[first]:g}" for name, column in numbers.items())
        on_note(
            f"rows where {formula.text} has no value, as in a division by zero, count as missing: "
            f"{undefined.sum()}, from {table.place(undefined)} ({cells})."
        )
    values[~complete | ~np.isfinite(values)] = np.nan
    values[np.isinf(inputs).any(axis=0)] = np.inf
    return values
