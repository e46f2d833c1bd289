"""The text of a law: which of its names are variables and which are parameters, and its value."""

import difflib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hierfeat.analysis.tables.columns import matching_columns
from hierfeat.analysis.tables.curves import Curves
from hierfeat.analysis.tables.formulas import FUNCTIONS, evaluate_names
from hierfeat.cells.options.arithmetic import MISTAKES, names_in
from hierfeat.errors import InputError
from hierfeat.store.table import Floats

THRESHOLD = "threshold"
_STEP = 1e-30  # imaginary, so the derivative is exact


def _check(text: str) -> None:
    try:
        evaluate_names(text, lambda name: np.full(2, 2 + 0j))
    except MISTAKES as error:
        cause = getattr(error, "msg", error)
        if isinstance(error, TypeError):
            cause = (
                "// has no slope"
                if "//" in text
                else "a function has too few or too many arguments"
            )
        raise InputError(
            f"--law {text} can't be read: {cause}.\nWrite it as in 'c*d**k' "
            f"or 'a*d*log(d)+b*d', with + - * / ** and {', '.join(FUNCTIONS)}."
        ) from None


@dataclass(frozen=True)
class LawFormula:
    text: str
    parameters: tuple[str, ...]
    spellings: Mapping[str, str]  # the variable that each of its other names stands for

    @classmethod
    def read(cls, text: str, curves: Curves) -> "LawFormula":
        """Sort a law's names by the columns of the table that these curves come from."""
        _check(text)
        found = {x: _variable(text, x, curves) for x in names_in(text) if x != "pi"}
        parameters = tuple(name for name, variable in found.items() if variable is None)
        return cls(text, parameters, {name: x for name, x in found.items() if x is not None})

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(self.spellings.values()))

    def _value(self, theta: Any, columns: Mapping[str, Floats], size: int) -> Any:
        values: dict[str, Any] = {
            name: columns[variable] for name, variable in self.spellings.items()
        }
        values |= dict(zip(self.parameters, theta, strict=True)) | {"pi": math.pi}
        return np.broadcast_to(evaluate_names(self.text, values.__getitem__), size)

    def log(self, theta: Floats, columns: Mapping[str, Floats], size: int) -> Floats:
        """Its logarithm at each of `size` points."""
        with np.errstate(all="ignore"):
            return np.log(
                np.where(np.isreal(value := self._value(theta, columns, size)), value.real, np.nan)
            )

    def jacobian(self, theta: Floats, columns: Mapping[str, Floats], size: int) -> Floats:
        """The derivative of `log` at each point, in each parameter."""
        slopes = np.empty((size, len(theta)))
        with np.errstate(all="ignore"):
            for i, moved in enumerate(theta + 1j * _STEP * np.eye(len(theta))):
                value = self._value(moved, columns, size)
                slopes[:, i] = value.imag / _STEP / value.real
        return slopes


def _variable(text: str, name: str, curves: Curves) -> str | None:
    """The variable that a name stands for, or None if it is a parameter."""
    usable = [curves.axis, THRESHOLD, *curves.settings]
    if name in usable:
        return name
    start = f"--law {text} has {name}, which"
    longer = [x for x in (*usable, *curves.columns) if re.split(r"[./]", x)[-1] == name]
    if longer and name not in longer:
        raise InputError(
            f"{start} is only the last part of the column {longer[0]}.\n"
            f"Write {longer[0]} for the column, or another letter for a parameter."
        )
    if name == "D" and curves.axis == "d":
        raise InputError(f"{start} could be d or a parameter.\nWrite d, or use another letter.")
    if len(matches := matching_columns(usable, name)) == 1:
        return matches[0]
    if matching_columns(curves.columns, name):
        raise InputError(
            f"{start} is a column but no setting: it is n, the seed, measured or ignored.\n"
            "Use d, threshold and settings as variables, and other letters as parameters."
        )
    if len(name) == 1:
        return None
    close = difflib.get_close_matches(name, [x for x in usable if len(x) > 1], 1)
    raise InputError(
        f"{start} is no column, and a parameter is a single letter.\n"
        + (f"Did you mean {close[0]}?" if close else "Put * between the factors of a product.")
    )
