"""One group's learning curves."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hierfeat.analysis.tables.columns import NO_AXIS
from hierfeat.store.goal import Goal
from hierfeat.store.labels import Label, as_text
from hierfeat.store.table import Floats, Integers


@dataclass(frozen=True, eq=False)
class Failures:
    """A group's runs that failed or were lost. The arrays have those that were begun."""

    d: Floats = field(default_factory=lambda: np.zeros(0))
    seed: Integers = field(default_factory=lambda: np.zeros(0, np.intp))
    n: Floats = field(default_factory=lambda: np.zeros(0))
    failed: int = 0
    lost: int = 0
    cause: str = ""  # the commonest

    @property
    def count(self) -> int:
        return self.failed + self.lost

    def at(self, d: float) -> "Failures":
        here = self.d == d
        return Failures(self.d[here], self.seed[here], self.n[here])


@dataclass(frozen=True, eq=False)
class Curves:
    """One group's measurements, sorted by d, seed and n. A curve is one seed at one d."""

    group: dict[str, Label]
    metric: str
    rising: bool
    d: Floats
    seed: Integers  # equal numbers are the same seed, in every group of one table
    n: Floats
    value: Floats  # where a run diverged, the infinity that is furthest from any goal
    predicted: bool = False
    missing: int = 0  # rows left out, for a missing metric
    missing_d: tuple[float, ...] = ()  # the d that have only such rows
    settings: dict[str, Label] = field(default_factory=dict)  # `group`, and those that all share
    axis: str = "d"  # the column that the array `d` holds
    choices: NDArray[Any] | None = None  # under tuning, the `Choice` that took each row
    tuned_by: str | None = None
    limits: NDArray[Any] | None = None  # if any run met a limit on steps, each row's `Limit`
    changes: tuple[str, ...] = ()  # the versions of hierfeat's source among its rows
    ratio: str | None = None  # the column of n, if it seems not to count samples
    fixed_d: Label = None  # the true d, where another column is the axis
    columns: tuple[str, ...] = ()  # the names of all the table's columns
    failures: Failures = field(default_factory=Failures)
    cells: Sequence[str] = ()  # the IDs of its rows, where it comes from a store
    dealt: bool = False  # whether its curves were made of independent runs, and are no true seeds
    binary: bool = False  # whether every finite value, in every group, is 0 or 1

    # For each tuned key and d, the values at which some run diverged.
    diverging: Mapping[tuple[str, float], Collection[float]] = field(default_factory=dict)
    # For each key that `measure` chose, its value at each d. And the runs that it chose them by.
    chosen: Mapping[str, dict[float, float]] = field(default_factory=dict)
    pilots: Sequence["Curves"] = ()  # for each candidate, whose values are its `group`

    def __repr__(self) -> str:
        return f"<Curves {self.name}: {len(self.starts)} curves of {self.metric}>"

    def goal(self, threshold: float) -> Goal:
        return Goal(self.metric, threshold, self.rising)

    @property
    def has_axis(self) -> bool:
        return self.axis != NO_AXIS

    @property
    def symbol(self) -> str:
        """The axis's short name, such as r for target.r."""
        return self.axis.rpartition(".")[2]

    @property
    def name(self) -> str:
        return group_name(self.group) + (" (predicted)" if self.predicted else "")

    @cached_property
    def starts(self) -> Integers:
        """The position of each curve's first row."""
        changes = (np.diff(self.d, prepend=-1) != 0) | (np.diff(self.seed, prepend=-1) != 0)
        return np.flatnonzero(changes)

    @cached_property
    def ends(self) -> Integers:
        """The position of each curve's last row."""
        return np.append(self.starts, len(self.d))[1:] - 1


def worst_if_diverged(value: Floats, rising: bool) -> Floats:
    """Give each infinity the sign that is furthest from any goal."""
    return np.where(np.isinf(value), -np.inf if rising else np.inf, value)


def group_name(group: Mapping[str, Label]) -> str:
    words = [
        as_text(value)
        if key in ("trainer", "function", "method") and value
        else f"{key}={as_text(value)}"
        for key, value in group.items()
    ]
    return " ".join(" ".join(words).split()) or "all rows"
