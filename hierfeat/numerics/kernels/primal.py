"""Kernel ridge regression in the space of the features, where they are fewer than the samples.

With K = ZZᵀ, the fit Zᵀ(K + δI)⁻¹y equals (ZᵀZ + δI)⁻¹Zᵀy. The ridge is chosen by the rules of
`fit_kernel`, so the two differ only by rounding.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.gram import gram
from hierfeat.numerics.kernels.regression import (
    CORNER,
    GCV_LIMIT,
    SolverKeys,
    best_candidate,
    candidates,
    held_out,
)
from hierfeat.numerics.ridge import Regression, solve_ridge
from hierfeat.numerics.streams import Batch, Map, hold_out


@dataclass(frozen=True)
class Design:
    """Labels y and the matrix Z = features(points), which is formed `rows` rows at a time."""

    features: Map
    points: Tensor
    y: Tensor
    rows: int

    def blocks(self) -> Iterator[Batch]:
        for points, y in zip(self.points.split(self.rows), self.y.split(self.rows), strict=True):
            yield self.features(points), y.double()

    def total(self, sums: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        terms = (sums(z, y) for z, y in self.blocks())
        total = next(terms)
        for term in terms:
            total += term
        return total

    def normal_equations(self) -> Tensor:
        """The Gram matrix of Z with y as a last column, in float64."""
        return self.total(lambda z, y: gram(torch.cat([z.double(), y[:, None]], dim=1)))


def fit_primal(
    settings: SolverKeys, design: Design, leave_one_out: bool
) -> tuple[Tensor, dict[str, Any]]:
    """Return the features' coefficients, and how they were found."""
    n, dtype = len(design.y), design.features(design.points[:1]).dtype
    if settings.ridge != "auto":
        sums, ridge = design.normal_equations(), float(settings.ridge)
    elif n <= GCV_LIMIT:
        sums = design.normal_equations()
        means = sums[:-1, :-1] / n, sums[:-1, -1] / n, n, sums[-1, -1].item() / n
        regression = Regression(*means, dtype, leave_one_out, lambda f: design.total(f) / n)
        ridge = n * regression.best_ridge()
    else:
        sums, ridge = _validated(design, dtype)
    return _solve(sums, ridge, dtype), {"ridge": ridge, "solver": "direct"}


def _solve(sums: Tensor, ridge: float, dtype: "torch.dtype") -> Tensor:
    return solve_ridge(sums[:-1, :-1], sums[:-1, -1], ridge, dtype)


def _validated(design: Design, dtype: "torch.dtype") -> tuple[Tensor, float]:
    """The normal equations of all the samples, and the ridge that is best on the last of them."""
    n = len(design.y)
    parts = hold_out(design.points, design.y, held_out(n))
    training, held = (replace(design, points=points, y=y) for points, y in parts)
    first = design.features(design.points[:CORNER]).double()
    ridges, sums = candidates(first @ first.T, n, dtype), training.normal_equations()
    fits = torch.stack([_solve(sums, ridge, dtype) for ridge in ridges], dim=1)
    errors = held.total(lambda z, y: (z.double() @ fits - y[:, None]).square().sum(0))
    return sums + held.normal_equations(), best_candidate(ridges, errors.cpu().numpy())
