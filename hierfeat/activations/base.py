"""The base of every pair of activations: the outer σ₁ and the inner σ₂."""

import math
from dataclasses import dataclass

import numpy as np

from hierfeat.cells.options import Option
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.harmonics import gegenbauer_coefficients
from hierfeat.numerics.streams import Map


@dataclass(frozen=True, kw_only=True)
class Activation(Option):
    """Subclass this with `outer` and `inner` to add an activation."""

    prefix = "activation."

    @property
    def quadratic(self) -> float:
        """c where σ₂ is exactly c·Q₂, which opens the fast paths, and otherwise 0."""
        return 0.0

    @property
    def square_near_zero(self) -> bool:
        """Whether σ₁(t) = t² for |t| < 1."""
        return False

    def outer(self, t: Tensor) -> Tensor:
        """Return σ₁(t), elementwise."""
        raise NotImplementedError

    @property
    def bare_outer(self) -> Map:
        """`outer` as the built-in function that it calls, if any, which a fast path can know."""
        return self.outer

    def inner(self, z: Tensor, d: int) -> Tensor:
        """The inner activation as a trained layer uses it. z = v·x/√d has variance 1."""
        raise NotImplementedError

    def frozen_inner(self, d: int) -> Map:
        """σ₂ as a function of t = v·x, with its Q₀ and Q₁ parts removed (Assumption 4)."""
        c0, c1 = scalar_coefficients(lambda t: self.inner(t / math.sqrt(d), d), d, 1).tolist()
        return lambda t: self.inner(t / math.sqrt(d), d) - (c0 + c1 / d * t)

    def outer_slope(self, t: Tensor) -> Tensor:
        """Return σ₁′(t), elementwise."""
        with torch.enable_grad():
            t = t.detach().requires_grad_()
            values = self.outer(t)
            return torch.autograd.grad(values, t, torch.ones_like(values))[0]


def scalar_coefficients(function: Map, d: int, degree: int) -> np.ndarray:
    """The Gegenbauer coefficients of a function written for tensors."""
    return gegenbauer_coefficients(
        lambda t: function(torch.tensor([t], dtype=torch.float64)).item(), d, degree
    )
