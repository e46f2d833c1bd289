"""Kernel ridge regression on more samples than can be factorised, by conjugate gradients.

It solves the whole system. A low-rank part of K only speeds it up: as a model by itself, Nyström's
approximation is hardly better than a fit to its landmarks alone, where labels have no noise.
"""

from typing import Any

import numpy as np

from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.gram import gram
from hierfeat.numerics.kernels.blocks import KeptGram, KernelFunction, gram_matrix
from hierfeat.numerics.kernels.iterative import conjugate_gradients
from hierfeat.numerics.kernels.ridge_search import (
    CORNER,
    WORTH_FLOAT64,
    WORTH_RAISING,
    fit_kernel_ridge,
    held_out,
    least_ridge,
)
from hierfeat.numerics.streams import BLOCK, Map

FACTORISED = 4096  # samples, which give the first ridge
STEP, LEAST_GAIN = 10**0.5, 0.995  # the ridge falls by steps, while the held-out error so falls
TOLERANCE = 0.02  # the residual's root mean square, over the held-out errors'
PIVOTS, SAMPLES_PER_PIVOT = 256, 32  # landmarks are chosen 256 at a time
MOST_ITERATIONS = 500


def landmarks_for(n: int) -> int:
    return PIVOTS * -(-n // (PIVOTS * SAMPLES_PER_PIVOT))


def fit_large_ridge(
    kernel: KernelFunction, points: Tensor, y: Tensor, ridge: float | None, dtype: "torch.dtype"
) -> tuple[Tensor, dict[str, Any]]:
    """As `fit_kernel_ridge`, in time that grows as n² and not n³.

    A nearly exact fit needs a ridge too small for this, and is left to `fit_kernel_ridge`.
    """
    found = _iterate(kernel, points, y, ridge, dtype) if len(y) > FACTORISED else None
    return found or fit_kernel_ridge(kernel, points, y, ridge, dtype)


def _iterate(
    kernel: KernelFunction, points: Tensor, y: Tensor, ridge: float | None, dtype: "torch.dtype"
) -> tuple[Tensor, dict[str, Any]] | None:
    start, found = fit_kernel_ridge(kernel, points[:FACTORISED], y[:FACTORISED], ridge, dtype)
    if start.dtype != dtype:
        return None
    floor = least_ridge(gram_matrix(kernel, points[:CORNER]), FACTORISED, dtype)
    system = System(kernel, points.to(dtype), y.double(), found["ridge"], start)
    if system.move(system.ridge) == np.inf or (ridge is None and not system.walk(floor)):
        return None
    alpha = system.solve(system.ridge, len(y), system.inverse(len(y)), system.error)
    return None if alpha is None else (alpha.to(dtype), found | {"ridge": float(system.ridge)})


class System:
    """K, and the best fit so far to all but the last samples. It starts from a fit to the first."""

    def __init__(
        self, kernel: KernelFunction, points: Tensor, y: Tensor, ridge: float, start: Tensor
    ) -> None:
        self.y, self.ridge, self.kept = y, ridge, len(y) - held_out(len(y))
        self.matrix = KeptGram(kernel, points)
        self.factor = _pivoted_factor(kernel, points, self.matrix.diagonal, ridge)
        self.alpha, self.error = _padded(start.to(y), len(y)), np.inf
        self._inverse = self.inverse(self.kept)

    def inverse(self, count: int) -> Map:
        """(FFᵀ + D)⁻¹ on the first samples. D is the ridge, and what F misses of K's diagonal."""
        factor = self.factor[:count].to(self.y, copy=True)
        missed = (self.matrix.diagonal[:count] - factor.norm(dim=1).square()).clamp_(min=0)
        scale = (missed + self.ridge).rsqrt()
        inner = gram(factor.mul_(scale[:, None]))
        inner.diagonal().add_(1)
        root = torch.linalg.cholesky(inner)

        def apply(residual: Tensor) -> Tensor:
            scaled = scale * residual
            parts = torch.cholesky_solve((scaled @ factor)[:, None], root)[:, 0]
            return scale * (scaled - factor @ parts)

        return apply

    def solve(self, ridge: float, count: int, inverse: Map, error: float) -> Tensor | None:
        """α for the first samples, and 0 for the rest, as exact as this held-out error needs."""
        n = len(self.y)

        def multiply(vector: Tensor) -> Tensor:
            return (self.matrix @ _padded(vector, n))[:count] + ridge * vector

        goal = self.y.new_tensor(TOLERANCE * (count * error) ** 0.5)
        system = multiply, inverse, self.y[:count], self.alpha[:count]
        found = conjugate_gradients(*system, goal, MOST_ITERATIONS)
        return _padded(found[0], n) if found else None

    def _error_of(self, alpha: Tensor) -> float:
        return ((self.matrix @ alpha) - self.y)[self.kept :].square().mean().item()

    def move(self, ridge: float) -> float:
        """Take this ridge if it is better. Return its held-out error over the best so far."""
        before = self.error
        error = before if before < np.inf else self._error_of(self.alpha)
        while True:  # the tolerance follows the error, which is known only afterwards
            alpha = self.solve(ridge, self.kept, self._inverse, assumed := error)
            if alpha is None:
                return np.inf
            if (error := self._error_of(alpha)) >= assumed / 4:
                break
        if error < before:
            self.ridge, self.alpha, self.error = ridge, alpha, error
        return error / before if before else 1.0

    def walk(self, floor: float) -> bool:
        """Move to the best ridge. Return False if one that is too small promises to be better."""
        first, down = self.ridge, 0.0
        while down < LEAST_GAIN and self.ridge / STEP >= floor:
            down = self.move(self.ridge / STEP)
        if self.ridge == first:  # as with noisy labels, where gains are tiny and solving is quick
            while self.move(self.ridge * STEP**0.5) < WORTH_RAISING:
                pass
        return self.ridge > first or WORTH_FLOAT64 <= down < np.inf


def _padded(vector: Tensor, n: int) -> Tensor:
    return torch.cat([vector, vector.new_zeros(n - len(vector))])


def _pivoted_factor(
    kernel: KernelFunction, points: Tensor, diagonal: Tensor, ridge: float
) -> Tensor:
    """F with FFᵀ near K. Landmarks are drawn in proportion to what F still misses of each point.

    This is the randomly pivoted Cholesky factorisation of Chen, Epperly, Tropp and Webber.
    """
    n, rng = len(points), np.random.default_rng(0)
    factor, missed = points.new_empty(landmarks_for(n), n), diagonal.clone()
    for done in range(0, len(factor), PIVOTS):
        chosen = (missed / missed.new_tensor(rng.exponential(size=n))).topk(PIVOTS).indices
        rows = torch.cat([kernel(points[chosen], block) for block in points.split(BLOCK)], dim=1)
        rows -= factor[:done, chosen].T @ factor[:done]
        corner = rows[:, chosen].double()
        corner.diagonal().add_(ridge + 100 * torch.finfo(points.dtype).eps * diagonal[chosen])
        root = torch.linalg.cholesky(corner).to(rows)
        factor[done : done + PIVOTS] = new = torch.linalg.solve_triangular(root, rows, upper=False)
        missed -= new.square().sum(0)
    return factor.T
