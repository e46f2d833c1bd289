"""Targets that depend on |x| alone."""

import math
from dataclasses import dataclass

import numpy as np

from hierfeat.cells.options import POSITIVE, setting
from hierfeat.data import Data, Gaussian
from hierfeat.errors import InputError
from hierfeat.numerics.deferred import Tensor, special
from hierfeat.numerics.streams import Map
from hierfeat.targets.base import Target


@dataclass(frozen=True, kw_only=True)
class RadialTarget(Target):
    """A profile of s = |x|/√E|x|². Its one feature is s² - 1, scaled to variance 1."""

    radius: float = setting(1.0, POSITIVE, "In units of the typical |x|")

    @property
    def rank(self) -> int:
        return 1

    def check(self, d: int, data: Data) -> None:
        if data.on_sphere or data.binary:
            raise InputError(
                "this target depends on |x| alone, so it is constant on the sphere and the cube.\n"
                "Use data=gaussian."
            )

    def profile(self, s: Tensor) -> Tensor:
        raise NotImplementedError

    def build(self, d: int, data: Data, rng: np.random.Generator) -> tuple[Map, Map]:
        covariance = np.linalg.matrix_power(data.covariance_root(d), 2)
        mean, std = float(covariance.trace()), math.sqrt(2 * np.sum(covariance**2))
        return (
            lambda x: (x.square().sum(1, keepdim=True) - mean) / std,
            lambda z: self.profile((1 + z[:, 0] * std / mean).clamp(min=0).sqrt()),
        )

    def inside(self, power: int, d: int) -> float:
        """E[s^power; s ≤ radius] for standard Gaussian x."""
        ratio = math.exp(math.lgamma((d + power) / 2) - math.lgamma(d / 2)) * (2 / d) ** (power / 2)
        return ratio * float(special.chdtr(d + power, d * self.radius**2))


@dataclass(frozen=True, kw_only=True)
class Ball(RadialTarget):
    """The indicator of a ball, as in Safran and Lee (2022)."""

    def profile(self, s: Tensor) -> Tensor:
        return (s <= self.radius).to(s)

    def moments(self, d: int, data: Data) -> tuple[float, float] | None:
        return (self.inside(0, d), self.inside(0, d)) if data == Gaussian() else None


@dataclass(frozen=True, kw_only=True)
class RadialRelu(RadialTarget):
    """ReLU(radius - |x|), as in Ren et al. (2023)."""

    def profile(self, s: Tensor) -> Tensor:
        return (self.radius - s).relu()

    def moments(self, d: int, data: Data) -> tuple[float, float] | None:
        if data != Gaussian():
            return None
        zeroth, first, second = (self.inside(power, d) for power in range(3))
        mean = self.radius * zeroth - first
        return mean, self.radius * (mean - first) + second
