"""What n* means: where a typical seed reaches a threshold, or where a share of the runs do."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hierfeat.analysis.tables.curves import Curves
from hierfeat.analysis.tables.formulas import evaluate_names
from hierfeat.cells.options.arithmetic import MISTAKES
from hierfeat.errors import InputError
from hierfeat.store.table import Floats

Threshold = float | str  # a number, or arithmetic in d


def parse_threshold(text: Threshold) -> Threshold:
    """Return a number if the text is one, or is arithmetic without a variable."""
    if not isinstance(text, str):
        return text
    try:
        return float(evaluate_names(text, {"inf": math.inf, "nan": math.nan}.__getitem__))
    except (*MISTAKES, KeyError):
        return text.strip()


def threshold_text(threshold: Threshold) -> str:
    return threshold if isinstance(threshold, str) else f"{threshold:g}"


def at_axis(formula: Threshold, curves: Curves, x: Any) -> Any:
    """A number, or arithmetic in d, at values of the axis. It raises MISTAKES or KeyError."""
    if not isinstance(formula, str):
        return formula
    names = {"d": curves.fixed_d, curves.axis: np.asarray(x, float)}
    return np.asarray(evaluate_names(formula, names.__getitem__), float)[()]


@dataclass(frozen=True, eq=False)
class Criterion:
    curves: Curves
    threshold: Threshold
    success_rate: float | None = None

    def __post_init__(self) -> None:
        if self.success_rate is not None and not 0 < self.success_rate < 1:
            raise InputError(
                f"the success rate is {self.success_rate:g}.\nGive a share between 0 and 1, "
                "such as 0.9."
            )
        if not np.isfinite(self.level(self.curves.d)).all():
            raise InputError(
                f"the threshold {threshold_text(self.threshold)} isn't finite.\n"
                "Give a finite number."
            )

    def level(self, x: Any) -> Any:
        """The threshold at a value of the axis, or at each of an array."""
        try:
            return at_axis(self.threshold, self.curves, x)
        except (*MISTAKES, KeyError):
            raise InputError(
                f"the threshold {self.threshold} is neither a number nor arithmetic in d.\n"
                "Write it as in --threshold 0.3 or --threshold '1/sqrt(d)'."
            ) from None

    @cached_property
    def levels(self) -> Floats:
        """The threshold for each row."""
        return np.broadcast_to(self.level(self.curves.d), self.curves.d.shape)

    @cached_property
    def reached(self) -> NDArray[np.bool_]:
        return self.curves.goal(self.level(self.curves.d)).reached(self.curves.value)

    @cached_property
    def gaps(self) -> Floats:
        """How far each run falls short: as a log ratio, where the metric is a positive error."""
        value, levels = self.curves.value, self.levels
        if self.curves.rising:
            return levels - value
        with np.errstate(all="ignore"):
            ratios = np.log(np.maximum(value / levels, 1e-3))
        return np.where((levels > 0) & (not self.curves.binary), ratios, value - levels)

    @cached_property
    def is_chance(self) -> bool:
        """Whether the threshold is itself a chance, as the metric is only ever 0 or 1."""
        if not self.curves.binary or self.success_rate is not None:
            return False
        return bool(((self.levels > 0) & (self.levels < 1)).all())

    @property
    def pooled(self) -> bool:
        """Whether n* comes from a success rate. A half is the median, where there are values."""
        if self.success_rate is None:
            return self.is_chance
        return self.success_rate != 0.5 or self.curves.binary

    def share(self, x: float) -> float:
        """The share of the runs that have reached the threshold at n*."""
        if not self.is_chance:
            return self.success_rate or 0.5
        return float(self.level(x) if self.curves.rising else 1 - self.level(x))

    def __str__(self) -> str:
        """Such as `test_mse falls to 0.3`."""
        return self.phrase(self.curves.metric)

    def phrase(self, metric: str, threshold: str | None = None) -> str:
        subject = f"the chance of {metric}" if self.is_chance else metric
        share = f" in {100 * self.success_rate:g}% of runs" if self.success_rate else ""
        level = threshold or threshold_text(self.threshold)
        return f"{subject} {self.curves.goal(0).verb} to {level}{share}"
