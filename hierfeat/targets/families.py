"""The built-in targets."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special
from torch import Tensor

from hierfeat.feature_matrices import feature_matrices
from hierfeat.settings import targets as settings
from hierfeat.settings.data import Data, Gaussian
from hierfeat.targets.base import Map, Target
from hierfeat.targets.features import CubicFeatures, LinearFeatures, QuadraticFeatures


class _Quadratic(settings.QuadraticSettings, Target):
    def build(self, d: int, data: Data, rng: np.random.Generator) -> tuple[Map, Map]:
        assert self.rank is not None and self.polynomial is not None
        matrices = feature_matrices(self.features, d, self.rank, data, rng)
        return QuadraticFeatures(matrices), self.polynomial


@dataclass(frozen=True, kw_only=True)
class PowerSum(settings.PowerSumSettings, _Quadratic):
    """Σ p_i^power over r quadratic features: the paper's target."""


@dataclass(frozen=True, kw_only=True)
class PolynomialLink(settings.PolynomialSettings, _Quadratic):
    """Any polynomial of quadratic features."""


@dataclass(frozen=True, kw_only=True)
class Perturbed(settings.PerturbedSettings, _Quadratic):
    """p + alpha·link(p) for one quadratic feature p, as in Allen-Zhu and Li (2019)."""


@dataclass(frozen=True, kw_only=True)
class MultiIndex(settings.IndexSettings, Target):
    """g(Ux), for r random orthonormal directions."""

    def build(self, d: int, data: Data, rng: np.random.Generator) -> tuple[Map, Map]:
        directions = np.linalg.qr(rng.standard_normal((d, self.rank))).Q.T
        return LinearFeatures(directions), self.polynomial


@dataclass(frozen=True, kw_only=True)
class Cubic(settings.CubicSettings, Target):
    """A polynomial of cubic features, such as Σ He₃(x_i)."""

    def build(self, d: int, data: Data, rng: np.random.Generator) -> tuple[Map, Map]:
        return CubicFeatures(d, self.rank, data), self.polynomial


class _Radial(settings.RadialSettings, Target):
    """A profile of s = |x|/√E|x|². Its one feature is s² - 1, scaled to variance 1."""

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
class Ball(_Radial):
    """The indicator of a ball, as in Safran and Lee (2022)."""

    def profile(self, s: Tensor) -> Tensor:
        return (s <= self.radius).to(s)

    def moments(self, d: int, data: Data) -> tuple[float, float] | None:
        return (self.inside(0, d), self.inside(0, d)) if data == Gaussian() else None


@dataclass(frozen=True, kw_only=True)
class RadialRelu(_Radial):
    """ReLU(radius - s), as in Ren et al. (2023)."""

    def profile(self, s: Tensor) -> Tensor:
        return (self.radius - s).relu()

    def moments(self, d: int, data: Data) -> tuple[float, float] | None:
        if data != Gaussian():
            return None
        zeroth, first, second = (self.inside(power, d) for power in range(3))
        mean = self.radius * zeroth - first
        return mean, self.radius * (mean - first) + second
