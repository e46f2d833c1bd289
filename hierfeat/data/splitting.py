"""Which of a file's rows are for testing, validation and training."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hierfeat.numerics.streams import random_stream
from hierfeat.store.measurements import FIRST_PILOT_SEED

TEST_SHARE = 5  # at most one row in this many is tested on
PILOT_SEEDS = range(FIRST_PILOT_SEED, 2 * FIRST_PILOT_SEED)


@lru_cache(maxsize=1)
def _shuffled(count: int) -> np.ndarray:
    """One order for every seed, so that no seed trains on a row that another is tested on."""
    return random_stream(0, "a file's rows").permutation(count)


def never_tested(count: int) -> np.ndarray:
    """The rows that are for training whatever `n_test` is."""
    return _shuffled(count)[count // TEST_SHARE :]


@dataclass(frozen=True, eq=False)
class Split:
    test: np.ndarray
    validation: np.ndarray
    training: np.ndarray

    @staticmethod
    @lru_cache(maxsize=4)
    def of(count: int, n_test: int, validation: float, seed: int) -> "Split":
        """`validation` is the share of the rows that aren't tested on."""
        size = min(n_test, count // TEST_SHARE)
        test, rest = np.split(_shuffled(count), [size])
        rest = random_stream(seed, "a file's order").permutation(rest)
        if seed in PILOT_SEEDS:  # `measure` tunes by their results, so they get other rows
            test, rest = np.split(rest, [size])
        return Split(test, *np.split(rest, [math.ceil(validation * len(rest))]))

    def order(self, stream: str) -> np.ndarray:
        """The two stages start from opposite ends, so any two counts that fit share no row."""
        stages = {"first stage": self.training, "second stage": self.training[::-1]}
        return (stages | {"test": self.test, "validation": self.validation})[stream]
