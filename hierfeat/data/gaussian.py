"""Gaussian inputs, with an optional spike."""

import math
from dataclasses import dataclass

import numpy as np

from hierfeat.cells.options import NON_NEGATIVE, setting
from hierfeat.data.base import Data


@dataclass(frozen=True, kw_only=True)
class Gaussian(Data):
    """N(0, I + spike·uuᵀ), with u = (1, ..., 1)/√d."""

    gaussian = True
    spike: float = setting(0.0, NON_NEGATIVE, "The extra variance along u")

    def draw(self, rng: np.random.Generator, count: int, d: int) -> np.ndarray:
        x = rng.standard_normal((count, d))
        if not self.spike:
            return x
        return x + (math.sqrt(1 + self.spike) - 1) * x.mean(axis=1, keepdims=True)

    def covariance_root(self, d: int) -> np.ndarray:
        return np.eye(d) + (math.sqrt(1 + self.spike) - 1) / d
