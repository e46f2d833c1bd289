"""A file's inputs and labels, as numbers."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hierfeat.errors import InputError


@dataclass(frozen=True, eq=False)
class Examples:
    x: np.ndarray  # (rows, columns) in float64
    y: np.ndarray | InputError  # or why there are no labels, which a built-in target doesn't need
    label: str  # the value of `data.label` that gives these
    revised: bool = False  # whether revision 0 used a row or a column that is now left out
    named: bool = False  # whether the labels were text, and y numbers those classes

    @cached_property
    def groups(self) -> np.ndarray:
        """For each row, the number of its input among the distinct ones."""
        numbers: dict[bytes, int] = {}
        keys = (hashlib.sha256((row + 0.0).tobytes()).digest() for row in self.x)  # -0.0 is 0.0
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)

    @cached_property
    def distinct(self) -> int:
        return int(self.groups.max(initial=-1)) + 1

    @property
    def has_copies(self) -> bool:
        return self.distinct < len(self.x)
