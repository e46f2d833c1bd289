"""Inputs whose length doesn't concentrate as d grows, which depth separations need."""

from dataclasses import dataclass

import numpy as np

from hierfeat.cells.options import setting, whole
from hierfeat.data.base import Data


@dataclass(frozen=True, kw_only=True)
class HeavyTailed(Data):
    """A multivariate Student's t with covariance I: a Gaussian with a random scale."""

    freedom: int = setting(4, whole(3, 1000), "Its degrees of freedom. Fewer give heavier tails.")

    def draw(self, rng: np.random.Generator, count: int, d: int) -> np.ndarray:
        scale = np.sqrt((self.freedom - 2) / rng.chisquare(self.freedom, (count, 1)))
        return scale * rng.standard_normal((count, d))
