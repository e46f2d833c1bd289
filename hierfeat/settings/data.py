"""Distributions of the inputs. They are drawn with numpy, so every device sees the same ones."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hierfeat.settings.fields import NON_NEGATIVE, Settings, setting


@dataclass(frozen=True, kw_only=True)
class Data(Settings):
    """Centred inputs. Shortcuts are taken only where `on_sphere` or `gaussian` allows them."""

    prefix = "data."
    on_sphere: ClassVar[bool] = False
    gaussian: ClassVar[bool] = False

    def draw(self, rng: np.random.Generator, count: int, d: int) -> np.ndarray:
        raise NotImplementedError

    def covariance_root(self, d: int) -> np.ndarray:
        """The symmetric square root of E[x xᵀ]."""
        return np.eye(d)


@dataclass(frozen=True, kw_only=True)
class Sphere(Data):
    """Uniform on the sphere of radius √d."""

    on_sphere = True

    def draw(self, rng: np.random.Generator, count: int, d: int) -> np.ndarray:
        x = rng.standard_normal((count, d))
        x *= np.sqrt(d / np.einsum("ij,ij->i", x, x))[:, None]
        return x


@dataclass(frozen=True, kw_only=True)
class Gaussian(Data):
    """N(0, I + spike·uuᵀ), with u = (1, ..., 1)/√d."""

    gaussian = True
    spike: float = setting(0.0, NON_NEGATIVE)

    def draw(self, rng: np.random.Generator, count: int, d: int) -> np.ndarray:
        x = rng.standard_normal((count, d))
        return x + (math.sqrt(1 + self.spike) - 1) * x.mean(axis=1, keepdims=True)

    def covariance_root(self, d: int) -> np.ndarray:
        return np.eye(d) + (math.sqrt(1 + self.spike) - 1) / d
