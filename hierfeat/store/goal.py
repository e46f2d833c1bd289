"""A goal: a metric, a threshold, and the direction from which it is reached."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hierfeat.cells.options import catalogue

_RISING = {"acc", "accuracy", "auc", "r2", "overlap", "correlation", "alignment", "cosine"}
_RISING |= {"success", "solved"}
_FALLING = {"loss", "error", "err", "gap", "distance"}
_ELSE_FALLING = {"risk", "mse", "rmse", "mae"}
_NEGATED = {"neg", "negative", "minus"}


@dataclass(frozen=True)
class Goal:
    metric: str
    threshold: float
    rising: bool = False  # whether the metric rises to the threshold as n grows

    def reached(self, value: Any) -> Any:
        """Test a number, or each of an array. Equality counts, and divergence never does."""
        beyond = value >= self.threshold if self.rising else value <= self.threshold
        return beyond & (abs(value) < math.inf)

    @property
    def verb(self) -> str:
        return "rises" if self.rising else "falls"


def direction(
    metric: str,
    values: Any = (),
    curve: Any = (),
    *,
    start: tuple[Sequence[float], float] | None = None,
) -> bool | None:
    """Whether a metric rises with n, or None if that isn't known. This is the only such rule.

    `values` are the runs so far, sorted by their `curve` and then by n. A built-in metric has
    declared its direction. For any other, a clear trend in the runs outranks the metric's name,
    and the name outranks a faint trend.

    While a curve is being run it has no trend yet, but it should `start` short of the threshold:
    give its first values and the threshold. A start that contradicts the name leaves it unknown.
    """
    if (declared := catalogue.rises(metric)) is not None:
        return declared
    trend, is_clear = _trend(values, curve) if len(values) > 1 else (None, False)
    if is_clear:
        return trend
    named = _by_name(metric)
    if start is None:
        return trend if named is None else named
    first, threshold = start
    possible = (False, True) if named is None else (named,)
    short = [x for x in possible if not any(map(Goal(metric, threshold, x).reached, first))]
    return short[0] if len(short) == 1 else None


def _by_name(metric: str) -> bool | None:
    words = set(re.split(r"[^a-z0-9]+", metric.lower()))
    if words & _RISING and not words & _FALLING:
        return not words & _NEGATED
    return bool(words & _NEGATED) if words & (_FALLING | _ELSE_FALLING) else None


def _trend(values: Any, curve: Any) -> tuple[bool | None, bool]:
    """Return the way that most curves go, and whether there are enough runs to be sure of it."""
    import numpy as np  # which a worker doesn't need

    finite = np.isfinite(values := np.asarray(values, float))
    values, curve = values[finite], np.asarray(curve)[finite]
    if len(values) < 2:
        return None, False
    starts = np.flatnonzero(np.diff(curve, prepend=curve[0] - 1))
    lengths = np.diff(starts, append=len(values))
    if is_binary := np.isin(values, (0, 1)).all():
        # One outcome at each end says little, so every rung counts.
        place = np.arange(len(values)) - np.repeat(starts + (lengths - 1) / 2, lengths)
        changes = np.add.reduceat(place * values, starts)
    else:
        # From end to end, as a curve may have a peak; and in ranks, so no wild value decides.
        _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
        ranks = (np.cumsum(counts) - counts / 2)[index]
        changes = ranks[starts + lengths - 1] - ranks[starts]
    total = changes.sum()
    over_many_curves = abs(total) > 3 * np.sqrt(changes @ changes)
    if abs(total) <= np.abs(changes).sum() / 2 and not (is_binary and over_many_curves):
        return None, False
    steps = np.sign(np.diff(values))[np.diff(curve) == 0] * np.sign(total)
    step_by_step = steps.sum() >= 2 * np.sqrt(np.abs(steps).sum())
    return bool(total > 0), bool(over_many_curves or step_by_step)
