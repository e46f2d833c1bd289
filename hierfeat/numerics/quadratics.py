"""Coordinates for quadratic functions of x.

The first D are φ₂(x), an orthonormal basis of the degree-2 harmonics: the products x_i x_j with
i < j, then d-1 contrasts of the squares. One more, a multiple of |x|² - d, is zero on the sphere.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hierfeat.numerics.deferred import Tensor, linalg, torch
from hierfeat.numerics.devices import padded, send
from hierfeat.numerics.threads import large_product


def product_scale(d: int) -> float:
    """1/√E[x_i² x_j²] on the sphere."""
    return math.sqrt((d + 2) / d)


def radial_scale(d: int) -> float:
    """The last coordinate is this times |x|² - d."""
    return product_scale(d) / math.sqrt(2 * d)


@lru_cache(maxsize=8)
def contrasts(d: int, dtype: "torch.dtype", device: "torch.device") -> Tensor:
    """Maps the d squares to the last d coordinates."""
    rows = np.roll(linalg.helmert(d, full=True), -1, axis=0) * product_scale(d) / math.sqrt(2)
    return send(rows, device).to(dtype)


def quadratic_features(x: Tensor) -> Tensor:
    """Return shape (n, D + 1)."""
    d = x.shape[1]
    columns = x.T.contiguous()  # with samples last, every product is contiguous
    scaled = columns * product_scale(d)
    squares = contrasts(d, x.dtype, x.device) @ (columns * columns - 1)
    if x.is_cuda or x.requires_grad:  # in a few operations, at the cost of more memory
        i, j = torch.triu_indices(d, d, 1, device=x.device)
        return torch.cat([scaled[i] * columns[j], squares]).T
    features = padded(x, d * (d + 1) // 2, len(x))
    *products, last = features.split([*range(d - 1, 0, -1), d])
    for i, rows in enumerate(products):
        torch.mul(scaled[i], columns[i + 1 :], out=rows)
    last.copy_(squares)
    return features.T


def to_coordinates(matrices: Tensor) -> Tensor:
    """The linear map that takes xxᵀ - I to `quadratic_features(x)`, on shape (..., d, d)."""
    d = matrices.shape[-1]
    i, j = torch.triu_indices(d, d, 1, device=matrices.device)
    squares = matrices.diagonal(dim1=-2, dim2=-1) @ contrasts(d, matrices.dtype, matrices.device).T
    return torch.cat([matrices[..., i, j] * product_scale(d), squares], dim=-1)


def to_matrices(coordinates: Tensor, d: int) -> Tensor:
    """Its adjoint: symmetric A with xᵀAx - tr A = coordinates · `quadratic_features(x)`."""
    i, j = torch.triu_indices(d, d, 1, device=coordinates.device)
    squares = coordinates[..., -d:] @ contrasts(d, coordinates.dtype, coordinates.device)
    matrices = torch.diag_embed(squares)
    matrices[..., i, j] = matrices[..., j, i] = coordinates[..., :-d] * (product_scale(d) / 2)
    return matrices


def quadratic_forms(x: Tensor, matrices: Tensor) -> Tensor:
    """xᵀA_i x for symmetric matrices of shape (r, d, d). Returns shape (n, r)."""
    r, d, _ = matrices.shape
    return ((x @ matrices.reshape(r * d, d).T).view(-1, r, d).mul_(x[:, None])).sum(-1)


@dataclass(frozen=True)
class QuadraticMap:
    """u(x) = matrix · quadratic_features(x). On the sphere, its statistics have closed forms."""

    matrix: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return large_product(quadratic_features(x), self.matrix.T)


class CentredQuadratics:
    """ψ, the samples' quadratic features less their mean, as a matrix that is never formed.

    A product with it costs one n×d×d product for each column.
    """

    def __init__(self, x: Tensor) -> None:
        self.x, self.second = x, x.T @ x / len(x)
        self.rows = 2**16 if x.is_cuda else 1024  # at a time

    def times(self, coordinates: Tensor) -> Tensor:
        """ψ·coordinatesᵀ, from shape (r, D + 1) to (n, r)."""
        matrices = to_matrices(coordinates.to(self.x), self.x.shape[1])
        forms = [quadratic_forms(block, matrices) for block in self.x.split(self.rows)]
        return torch.cat(forms) - (matrices * self.second).sum((1, 2))

    def sums(self, weights: Tensor) -> Tensor:
        """weightsᵀ·ψ in float64, from shape (n, r) to (r, D + 1)."""
        sums = -weights.double().sum(0)[:, None, None] * self.second
        blocks = zip(self.x.split(self.rows), weights.to(self.x).split(self.rows), strict=True)
        for block, part in blocks:
            sums += ((part[:, :, None] * block[:, None]).flatten(1).T @ block).view_as(sums)
        return to_coordinates(sums)
