"""A goal: a metric, a threshold, and the direction from which it is reached."""

import math
import re
from dataclasses import dataclass
from typing import Any

from hierfeat.cells.options import catalogue

_RISING = {"acc", "accuracy", "auc", "r2", "overlap", "correlation", "alignment", "cosine"}
_FALLING = {"loss", "error", "err", "gap", "distance"}
_ELSE_FALLING = {"risk", "mse", "rmse", "mae"}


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


def suggested_direction(metric: str) -> bool | None:
    """Whether a metric's name says that higher is better, or None if it says nothing."""
    if (known := catalogue.rises(metric)) is not None:
        return known
    words = set(re.split(r"[^a-z0-9]+", metric.lower()))
    if words & _RISING and not words & _FALLING:
        return True
    return False if words & (_FALLING | _ELSE_FALLING) else None
