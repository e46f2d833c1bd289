"""Kernel ridge regression that chooses its ridge without factorising again for each candidate.

One factor, mostly in float32, serves other ridges too, as long as the residual on a few hundred
rows is small beside the held-out errors. Otherwise the matrix is factorised again, all in float64
if the ridge is too small for float32. Predictions with such a ridge are in float64 too.
"""

from typing import Any

import numpy as np

from hierfeat.errors import TrainingError
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.kernels.blocks import KernelFunction, cross_product, gram_matrix
from hierfeat.numerics.kernels.krylov import Krylov
from hierfeat.numerics.kernels.packed import Factor, factorise_mixed
from hierfeat.numerics.ridge import rounding_level
from hierfeat.numerics.streams import hold_out

VALIDATION_SAMPLES = 2048  # at most; and at most a fifth of n
FIRST_RIDGE = 1e-3  # times the mean of K's diagonal
REACH = np.logspace(-1.5, 1.5, 13)  # the candidates, as multiples of the factorised ridge
MOST_RANGES = 4
WORTH_FLOAT64 = 0.95  # the held-out error, over that at √10 times the ridge
WORTH_RAISING = 0.9999  # the same, over that at a smaller ridge
CORNER = 512  # the rows of K by which its rounding is judged
CHECKED_ROWS = 512
TOLERANCE = 2e-3  # of the held-out errors' root mean square


def least_ridge(corner: Tensor, n: int, dtype: "torch.dtype") -> float:
    """The δ that hides the rounding error of a kernel matrix of size n, judged by its corner."""
    return rounding_level(corner, dtype) * n / len(corner)


def held_out(n: int) -> int:
    return min(n // 5, VALIDATION_SAMPLES)


def fit_kernel_ridge(
    kernel: KernelFunction, points: Tensor, y: Tensor, ridge: float | None, dtype: "torch.dtype"
) -> tuple[Tensor, dict[str, Any]]:
    """Return α = (K + δI)⁻¹y, with δ and the precision used. A `ridge` of None is chosen.

    `points` are in float64. α is in `dtype` where δ is large enough to hide that dtype's rounding
    error, and otherwise in float64.
    """
    n, y = len(y), y.double()
    corner = gram_matrix(kernel, points[:CORNER])
    floors = {t: least_ridge(corner, n, t) for t in (dtype, torch.float64)}

    def precisions(delta: float) -> list["torch.dtype"]:
        return [precision for precision, floor in floors.items() if delta >= floor]

    def factor_at(delta: float) -> tuple[Factor, "torch.dtype"]:
        for precision in precisions(delta):
            if factor := factorise_mixed(kernel, points, delta, precision):
                return factor, precision
        raise TrainingError("the kernel matrix is singular. Raise trainer.lambda2.")

    def result(alpha: Tensor, delta: float, precision: "torch.dtype") -> tuple[Tensor, Any]:
        found = {"ridge": float(delta), "precision": str(precision).removeprefix("torch.")}
        return alpha.to(precision), found

    def candidates(centre: float, precision: "torch.dtype") -> np.ndarray:
        return centre * REACH[centre * REACH >= floors[precision]]

    if ridge is not None:
        ridge = max(ridge, floors[torch.float64])
        factor, precision = factor_at(ridge)
        return result(factor.solve(y, n), ridge, precision)

    centre = max(FIRST_RIDGE * corner.diagonal().mean().item(), 4 * floors[dtype])
    fits: HeldOutFits | None = None
    for _ in range(MOST_RANGES):
        precision = precisions(centre)[0]
        if fits is None or not fits.reach(candidates(centre, precision)):
            fits = None  # there may not be room for two factors
            factor, precision = factor_at(centre)
            fits = HeldOutFits(kernel, points, y, factor, centre)
            del factor
        ridges = candidates(centre, precision)
        errors = fits.errors(ridges)
        best = int(errors.argmin())
        # If the best is at an end of the range, search further that way. Going down may need
        # float64, so it must gain 5%. Going up happens with noisy labels, where gains are tiny.
        if best == 0 and errors[0] < WORTH_FLOAT64 * errors[2]:
            centre = max(ridges[0] * REACH[1], 4 * floors[torch.float64])
        elif best == len(ridges) - 1 and errors[-1] < WORTH_RAISING * errors[-3]:
            centre = float(ridges[-1] * REACH[-2])
        else:
            break
    assert fits is not None
    shifts = ridges[[best]] - fits.ridge
    alpha = Krylov.of(fits.factor, y, n, shifts[0]).solutions(shifts)[:, 0]
    return result(alpha, ridges[best], precision)


class HeldOutFits:
    """Fits to all but the last samples, at ridges near the factor's."""

    def __init__(
        self, kernel: KernelFunction, points: Tensor, y: Tensor, factor: Factor, ridge: float
    ) -> None:
        self.factor, self.ridge = factor, ridge
        (kept, _), (held, self.held_y) = hold_out(points, y, held_out(len(y)))
        self.krylov = Krylov.of(factor, y, len(kept))
        images = self.krylov.images.T[: len(kept)]
        self.predictions = cross_product(kernel, held, kept, images)
        checked = slice(0, len(kept), -(-len(kept) // CHECKED_ROWS))
        self.checked = (
            y[checked],
            images[checked],
            cross_product(kernel, kept[checked], kept, images),
        )

    def errors(self, ridges: np.ndarray) -> np.ndarray:
        """The mean squared error on the held-out samples, at each ridge."""
        predictions = self.predictions @ self.krylov.weights(ridges - self.ridge)
        return _mean_squares(predictions - self.held_y[:, None])

    def reach(self, ridges: np.ndarray) -> bool:
        """Whether these ridges need no factor of their own.

        That is so where K's least eigenvalue does most of a ridge's work. An inexact α is the exact
        fit to the labels (K + δI)α, so those must be near y, on the scale of the fit's own error.
        """
        y, images, products = self.checked
        weights = self.krylov.weights(ridges - self.ridge)
        labels = products @ weights + images @ weights * y.new_tensor(ridges)
        misfits = _mean_squares(labels - y[:, None])
        return bool(misfits.max() < TOLERANCE**2 * self.errors(ridges).min())


def _mean_squares(columns: Tensor) -> np.ndarray:
    return columns.square().mean(0).cpu().numpy()
