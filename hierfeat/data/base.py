"""The base of every input distribution. numpy draws them, so all devices get the same inputs."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hierfeat.cells.options import Option


@dataclass(frozen=True, kw_only=True)
class Data(Option):
    """Subclass this with `draw` to add a distribution. It must have mean 0.

    `on_sphere` and `gaussian` switch on closed forms that hold only for those distributions.
    """

    prefix = "data."
    on_sphere: ClassVar[bool] = False
    gaussian: ClassVar[bool] = False
    binary: ClassVar[bool] = False  # every coordinate is -1 or 1, so its square is constant

    def draw(self, rng: np.random.Generator, count: int, d: int) -> np.ndarray:
        """Return `count` independent inputs in float64, shape (count, d)."""
        raise NotImplementedError

    def covariance_root(self, d: int) -> np.ndarray:
        """The symmetric square root of E[x xᵀ], shape (d, d)."""
        return np.eye(d)


def sample_root(x: np.ndarray) -> np.ndarray:
    """The symmetric square root of these rows' second moment."""
    values, vectors = np.linalg.eigh(x.T @ x / len(x))
    return vectors * np.sqrt(values.clip(0)) @ vectors.T
