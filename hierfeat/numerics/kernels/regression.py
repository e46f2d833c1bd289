"""Kernel ridge regression: choose the ridge on the training data, then solve."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hierfeat.cells.options import AUTO, FRACTION, NON_NEGATIVE, POSITIVE, Option, setting, whole
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.kernels.blocks import KernelFunction, cross_product, gram_matrix
from hierfeat.numerics.kernels.iterative import solve_iteratively
from hierfeat.numerics.ridge import choose_ridge, rounding_level, solve_ridge
from hierfeat.numerics.streams import hold_out

GCV_LIMIT = 4096  # above this n, a validation split chooses the ridge
VALIDATION_SAMPLES = 2048  # at most; and at most a tenth of n
CORNER = 512  # the samples whose kernel matrix sets the ridges that it tries


def held_out(n: int) -> int:
    return min(n // 10, VALIDATION_SAMPLES)


@dataclass(frozen=True, kw_only=True)
class SolverKeys(Option):
    """The keys that say how the kernel's linear system is solved."""

    prefix = "trainer."
    ridge: float | str = setting(
        "auto",
        NON_NEGATIVE | AUTO,
        "The delta in (K + delta I)^-1. auto chooses on the training data.",
    )
    memory_gb: float = setting(
        2.0, POSITIVE, "Solve directly within this, and by conjugate gradients beyond it"
    )
    tolerance: float = setting(1e-3, FRACTION, "Their relative residual")
    max_iterations: int = setting(500, whole(), "Their most iterations")

    def solves_directly(self, n: int) -> bool:
        """A direct solve holds the Gram matrix and its factor, in float64."""
        return 17 * n**2 <= self.memory_gb * 1e9

    def landmarks(self, n: int) -> int:
        """The rank of the iterative solver's preconditioner."""
        return max(1, min(n // 4, int(self.memory_gb * 1e9 / (24 * n))))


def fit_kernel(
    settings: SolverKeys,
    kernel: KernelFunction,
    points: Tensor,
    y: Tensor,
    leave_one_out: bool,
    dtype: "torch.dtype | None" = None,
) -> tuple[Tensor, dict[str, Any]]:
    """Return α = (K + δI)⁻¹y, and how it was found. Several columns of y share one ridge.

    `dtype` is that of the kernel's entries, if a direct solve gets finer ones than the points'.
    """
    dtype = dtype or points.dtype
    if settings.ridge != "auto":
        ridge = float(settings.ridge)
    elif len(y) <= GCV_LIMIT:
        ridge = choose_ridge(
            gram_matrix(kernel, points, torch.float64), y.double(), dtype, leave_one_out
        )
    else:
        ridge = _validated_ridge(settings, kernel, points, y, dtype)
    weights, tuned = _solve(settings, kernel, points, y, np.array([ridge]), dtype)
    return weights.reshape(y.shape), {"ridge": ridge} | tuned


def _solve(
    settings: SolverKeys,
    kernel: KernelFunction,
    points: Tensor,
    y: Tensor,
    ridges: np.ndarray,
    dtype: "torch.dtype",
) -> tuple[Tensor, dict[str, Any]]:
    if settings.solves_directly(len(y)):
        matrix = gram_matrix(kernel, points, torch.float64)
        columns = [solve_ridge(matrix, y.double(), ridge, dtype) for ridge in ridges]
        return torch.stack(columns, dim=1).flatten(1), {"solver": "direct"}
    weights, iterations = solve_iteratively(
        kernel,
        points,
        y,
        torch.as_tensor(ridges, device=y.device),
        settings.landmarks(len(y)),
        settings.tolerance,
        settings.max_iterations,
    )
    return weights, {"solver": "iterative", "iterations": iterations}


def _validated_ridge(
    settings: SolverKeys, kernel: KernelFunction, points: Tensor, y: Tensor, dtype: "torch.dtype"
) -> float:
    """Try a ridge in each decade on held-out training samples."""
    training, (held_points, held_y) = hold_out(points, y, held_out(len(y)))
    ridges = candidates(gram_matrix(kernel, points[:CORNER], torch.float64), len(y), dtype)
    weights, _ = _solve(settings, kernel, *training, ridges, dtype)
    predictions = cross_product(kernel, held_points, training[0], weights)
    misses = predictions.view(len(held_y), len(ridges), -1) - held_y.reshape(len(held_y), 1, -1)
    return best_candidate(ridges, misses.square().mean(2).mean(0).cpu().numpy())


def best_candidate(ridges: np.ndarray, errors: np.ndarray) -> float:
    """Interpolate around the ridge with the least error."""
    best = int(errors.argmin())
    if best in (0, len(ridges) - 1):
        return float(ridges[best])
    before, at, after = errors[best - 1 : best + 2]
    return float(ridges[best] * 10 ** ((before - after) / (2 * (before - 2 * at + after))))


def candidates(corner: Tensor, n: int, dtype: "torch.dtype") -> np.ndarray:
    """Ridges from as good as ridgeless up to far too large, judged by a corner of the matrix."""
    growth = n / len(corner)
    size = corner.diagonal().mean().item()
    rounding = 4 * rounding_level(corner, dtype) * growth
    smallest = torch.linalg.eigvalsh(corner)[0].item() / growth
    # A kernel whose own eigenvalues are above rounding needs no ridge to be solvable.
    least = max(smallest / 100 if smallest > rounding else rounding, 1e-6 * size)
    return least * 10 ** np.arange(np.log10(1e3 * size / least))
