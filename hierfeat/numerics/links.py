"""Fit a polynomial link to estimated features."""

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache

from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.devices import send
from hierfeat.numerics.ridge import Regression


def hermite(z: Tensor, degree: int) -> Tensor:
    """He_k(z)/√k! for k up to `degree`, along a new last axis. They are orthonormal for N(0,1)."""
    values = [torch.ones_like(z), z]
    for k in range(1, degree):
        values.append((z * values[k] - math.sqrt(k) * values[k - 1]) / math.sqrt(k + 1))
    return torch.stack(values[: degree + 1], dim=-1)


@lru_cache(maxsize=64)
def _exponents(r: int, degree: int, device: "torch.device") -> Tensor:
    """The power of each variable, in each monomial of at most this degree."""
    choices = itertools.combinations_with_replacement(range(r + 1), degree)
    return send(torch.tensor([[choice.count(i) for i in range(r)] for choice in choices]), device)


def link_basis(z: Tensor, degree: int, derivative: int | None = None) -> Tensor:
    """Products of Hermite polynomials of z's columns, or their derivatives in one column."""
    values = hermite(z, degree)
    basis = z.new_ones(len(z), 1)
    for i, powers in enumerate(_exponents(z.shape[1], degree, z.device).T):
        if i == derivative:
            basis = basis * values[:, i, (powers - 1).clamp(min=0)] * powers.to(z).sqrt()
        else:
            basis = basis * values[:, i, powers]
    return basis


@dataclass(frozen=True)
class Link:
    degree: int
    coefficients: Tensor

    @classmethod
    def fit(cls, z: Tensor, y: Tensor, degree: int, leave_one_out: bool = False) -> "Link":
        """Ridge regression in float64, as high powers span many orders of magnitude."""
        return cls(degree, Regression.of(link_basis(z.double(), degree), y, leave_one_out).solve())

    def __call__(self, z: Tensor) -> Tensor:
        return link_basis(z.double(), self.degree) @ self.coefficients

    def gradient(self, z: Tensor) -> Tensor:
        bases = (link_basis(z.double(), self.degree, i) for i in range(z.shape[1]))
        return torch.stack([basis @ self.coefficients for basis in bases], dim=1)
