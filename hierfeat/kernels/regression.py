"""Kernel ridge regression: choose the ridge on the training data, then solve."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hierfeat.kernels.blocks import KernelFunction, cross_product, gram_matrix
from hierfeat.kernels.iterative import solve_iteratively
from hierfeat.ridge import choose_ridge, rounding_level, solve_ridge
from hierfeat.settings.kernel_trainers import GCV_LIMIT, KernelSolverSettings, without_validation


def fit_kernel(
    settings: KernelSolverSettings, kernel: KernelFunction, points: Tensor, y: Tensor
) -> tuple[Tensor, dict[str, Any]]:
    """Return α = (K + δI)⁻¹y, and how it was found."""
    if settings.ridge != "auto":
        ridge = float(settings.ridge)
    elif len(y) <= GCV_LIMIT:
        ridge = choose_ridge(gram_matrix(kernel, points, torch.float64), y.double(), points.dtype)
    else:
        ridge = _validated_ridge(settings, kernel, points, y)
    weights, tuned = _solve(settings, kernel, points, y, np.array([ridge]))
    return weights[:, 0], {"ridge": ridge} | tuned


def _solve(
    settings: KernelSolverSettings,
    kernel: KernelFunction,
    points: Tensor,
    y: Tensor,
    ridges: np.ndarray,
) -> tuple[Tensor, dict[str, Any]]:
    if settings.solves_directly(len(y)):
        matrix = gram_matrix(kernel, points, torch.float64)
        columns = [solve_ridge(matrix, y.double(), ridge, points.dtype) for ridge in ridges]
        return torch.stack(columns, dim=1), {"solver": "direct"}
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
    settings: KernelSolverSettings, kernel: KernelFunction, points: Tensor, y: Tensor
) -> float:
    """Try a ridge in each decade on held-out training samples, and interpolate around the best."""
    kept = without_validation(len(y))
    ridges = _candidates(gram_matrix(kernel, points[:512], torch.float64), len(y), points.dtype)
    weights, _ = _solve(settings, kernel, points[:kept], y[:kept], ridges)
    predictions = cross_product(kernel, points[kept:], points[:kept], weights)
    errors = (predictions - y[kept:, None]).square().mean(0).cpu().numpy()
    best = int(errors.argmin())
    if best in (0, len(ridges) - 1):
        return float(ridges[best])
    before, at, after = errors[best - 1 : best + 2]
    return float(ridges[best] * 10 ** ((before - after) / (2 * (before - 2 * at + after))))


def _candidates(corner: Tensor, n: int, dtype: torch.dtype) -> np.ndarray:
    """Ridges from as good as ridgeless up to far too large, judged by a corner of the matrix."""
    growth = n / len(corner)
    size = corner.diagonal().mean().item()
    rounding = 4 * rounding_level(corner, dtype) * growth
    smallest = torch.linalg.eigvalsh(corner)[0].item() / growth
    # A kernel whose own eigenvalues are above rounding needs no ridge to be solvable.
    least = max(smallest / 100 if smallest > rounding else rounding, 1e-6 * size)
    return least * 10 ** np.arange(np.log10(1e3 * size / least))
