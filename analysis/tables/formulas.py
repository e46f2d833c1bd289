"""Arithmetic in a table's columns, such as `alpha*d**2` or `c*d**k*target.r**j`."""

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from hierfeat.analysis.tables.columns import Layout, find_column
from hierfeat.analysis.tables.names import bare_name
from hierfeat.analysis.tables.values import decimal_mark, parse_numbers
from hierfeat.errors import InputError
from hierfeat.options.arithmetic import MISTAKES, Functions, evaluate_formula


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


def with_computed_n(table: pd.DataFrame, layout: Layout) -> tuple[pd.DataFrame, list[str]]:
    """If `layout.n` is arithmetic, add it as a column. Also return the columns that it uses."""
    names, used = list(table.columns), []
    if not layout.n or not re.search(r"[*/+^(-]", layout.n):
        return table, []
    if bare_name(layout.n) in map(bare_name, names):
        return table, []

    def column(name: str) -> Any:
        used.append(find_column(names, name, "--n-column"))
        mark = layout.decimal or decimal_mark(table[x] for x in names)
        return parse_numbers(table[used[-1]], mark, stated=bool(mark), count=False)

    try:
        n = evaluate_names(layout.n, column)
        # 0.1*30 is 3.0000000000000004, which must be the same n as another row's 3.
        n = np.where(np.isclose(n, np.round(n), rtol=1e-12), np.round(n), n)
    except InputError:
        raise
    except MISTAKES:
        raise InputError(
            f"--n-column {layout.n} is neither a column nor arithmetic in the columns.\n"
            "Write it as in --n-column 'alpha*d**2'."
        ) from None
    return table.assign(**{layout.n: n}), used
