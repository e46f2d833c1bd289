"""Which of a file's rows are for testing, validation and training.

Rows with equal inputs stay on one side, or a method that memorises would seem to have learned.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hierfeat.data.examples import Examples
from hierfeat.numerics.streams import random_stream

TEST_SHARE = 5  # at most one distinct input in this many is tested on


def _shuffled(examples: Examples) -> np.ndarray:
    """One order of the distinct inputs for all seeds, so none trains on another's test rows."""
    return random_stream(0, "a file's rows").permutation(examples.distinct)


def _rows(examples: Examples, inputs: np.ndarray) -> np.ndarray:
    """All the rows that have these distinct inputs, in their order."""
    places = np.full(examples.distinct, -1)
    places[inputs] = np.arange(len(inputs))
    rows = np.flatnonzero(places[examples.groups] >= 0)
    return rows[np.argsort(places[examples.groups[rows]], kind="stable")]


@lru_cache(maxsize=2)
def never_tested(examples: Examples) -> np.ndarray:
    """The rows that are for training whatever `n_test` is."""
    return _rows(examples, _shuffled(examples)[examples.distinct // TEST_SHARE :])


@dataclass(frozen=True, eq=False)
class Split:
    test: np.ndarray
    validation: np.ndarray
    training: np.ndarray

    @staticmethod
    @lru_cache(maxsize=4)
    def of(examples: Examples, n_test: int, validation: float, seed: int, pilot: bool) -> "Split":
        """`validation` is the share of the distinct inputs that aren't tested on."""
        inputs = _shuffled(examples)
        filling = int(np.searchsorted(np.bincount(examples.groups)[inputs].cumsum(), n_test)) + 1
        size = min(filling, examples.distinct // TEST_SHARE)
        test, rest = np.split(inputs, [size])
        rest = random_stream(seed, "a file's order").permutation(rest)
        if pilot:  # `measure` tunes by their results, so they get other rows
            test, rest = np.split(rest, [size])
        parts = [_rows(examples, x) for x in np.split(rest, [math.ceil(validation * len(rest))])]
        if examples.has_copies:  # they are side by side, and the first n rows must be a fair sample
            parts = [random_stream(seed, "a file's copies").permutation(rows) for rows in parts]
        return Split(_rows(examples, test)[:n_test], *parts)

    def order(self, stream: str) -> np.ndarray:
        """The two stages start from opposite ends, so any two counts that fit share no row."""
        stages = {"first stage": self.training, "second stage": self.training[::-1]}
        return (stages | {"test": self.test, "validation": self.validation})[stream]
