"""The kernel of an infinitely wide last hidden layer.

Neuron j computes σ₁(g_j·z(x) + b_j), with g_j ~ N(0, I) and b_j uniform. The two pre-activations
of a neuron are jointly Gaussian, so Mehler's formula gives the mean over neurons:

    k(x, x′) = Σ_j ρ^j · E_b[A_j(|z|, b)·A_j(|z′|, b)],      ρ = z·z′/(|z||z′|),

where A_j(s, b) is the j-th normalised Hermite coefficient of t ↦ σ₁(s·t + b).
"""

from dataclasses import dataclass

import numpy as np

from hierfeat.errors import TrainingError
from hierfeat.numerics.deferred import Tensor, interpolate, torch
from hierfeat.numerics.links import hermite
from hierfeat.numerics.streams import Map

BIAS_RANGE = 3.0
TERMS = 24  # of Mehler's series; an even number
RANK = 8  # each mean over b is compressed to an inner product of this length
FACTORS = TERMS * RANK + 2  # the last two stand for the series' even and odd tails
MAX_NORM = 200.0  # of z, whose root mean square is 1
_STRETCH = 3.0  # the table is evenly spaced in asinh(_STRETCH·|z|)
_TABLE_END = float(np.arcsinh(_STRETCH * MAX_NORM))


def hermite_coefficients(sigma1: Map, norms: np.ndarray, terms: int) -> tuple[np.ndarray, ...]:
    """Expand t ↦ σ₁(s·t + b) for each s in `norms`, by quadrature in t and b.

    Returns A_j(s, b)·√(weight of b), of shape (terms, norms, biases), and the mean squares of the
    function's even and odd parts, of shape (2, norms).
    """
    t = torch.linspace(-12, 12, 2401, dtype=torch.float64)
    density = torch.softmax(-t * t / 2, 0)
    projection = hermite(t, terms - 1) * density[:, None]
    # A panel for each unit of b, as the usual activations have their kinks at whole numbers.
    nodes, weights = np.polynomial.legendre.leggauss(12)
    centres = np.arange(-BIAS_RANGE, BIAS_RANGE) + 0.5
    b = torch.from_numpy((centres[:, None] + nodes / 2).reshape(-1, 1))
    roots = torch.from_numpy(np.sqrt(np.tile(weights, len(centres)) / (4 * BIAS_RANGE)))
    coefficients, squares = [], []
    for s in norms:
        values = sigma1(s * t + b) * roots[:, None]
        coefficients.append((values @ projection).T.numpy())
        parts = (values + values.flip(1)) / 2, (values - values.flip(1)) / 2
        squares.append([(part.square() @ density).sum().item() for part in parts])
    if not np.isfinite(squares).all():
        raise TrainingError("the outer activation grows too fast to have an infinite-width limit.")
    return np.stack(coefficients, axis=1), np.transpose(squares)


def _factor_table(sigma1: Map) -> np.ndarray:
    """Rows of FACTORS numbers, for evenly spaced values of asinh(_STRETCH·|z|)."""
    knots = np.linspace(0, _TABLE_END, 72)
    norms = np.sinh(knots) / _STRETCH
    coefficients, squares = hermite_coefficients(sigma1, norms, TERMS)
    # Large norms are rare, and must not use up the rank.
    importance = 1 / np.sqrt(squares.sum(0) + 1e-30) / (1 + norms**2 / 4)
    bases = np.linalg.svd(coefficients * importance[:, None], full_matrices=False).Vh[:, :RANK]
    factors = coefficients @ bases.transpose(0, 2, 1)
    kept = np.square(factors).sum(2)
    tails = np.sqrt(np.maximum(squares - [kept[0::2].sum(0), kept[1::2].sum(0)], 0))
    table = np.hstack([*factors, tails.T])
    table = interpolate.CubicSpline(knots, table)(np.linspace(0, _TABLE_END, 4096))
    return np.where(np.abs(table) > 1e-9, table, 0)  # smaller ones would make slow subnormals


@dataclass(frozen=True)
class WideLayerKernel:
    """Call it on two arrays of `points`. It is positive semi-definite and exact at ρ = ±1."""

    table: Tensor

    @classmethod
    def of(cls, sigma1: Map) -> "WideLayerKernel":
        return cls(torch.from_numpy(_factor_table(sigma1)))

    def points(self, z: Tensor) -> Tensor:
        """Map z, shape (n, width), to each row's factors followed by its direction."""
        norms = z.double().norm(dim=1, keepdim=True)
        if not norms.max() < MAX_NORM:
            raise TrainingError(f"a pre-activation is over {MAX_NORM:g} times its typical size.")
        table = self.table.to(z.device)
        position = torch.asinh(_STRETCH * norms) * ((len(table) - 1) / _TABLE_END)
        below = position[:, 0].long()
        factors = torch.lerp(table[below], table[below + 1], position - below[:, None])
        return torch.cat([factors.to(z), z / norms.clamp(min=1e-30).to(z)], dim=1)

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        rho = (a[:, FACTORS:] @ b[:, FACTORS:].T).clamp_(-1, 1)
        if a is b:
            rho.fill_diagonal_(1)
        # What the terms leave out is placed at ρ^(TERMS + 16) and the next power.
        total = torch.outer(a[:, FACTORS - 1], b[:, FACTORS - 1]).mul_(rho)
        total.addr_(a[:, FACTORS - 2], b[:, FACTORS - 2])
        total.mul_(rho.square().clamp_(min=0.1).square_().square_().square_())
        for j in reversed(range(TERMS)):  # Horner's rule
            term = slice(j * RANK, (j + 1) * RANK)
            total.mul_(rho).addmm_(a[:, term], b[:, term].T)
        return total
