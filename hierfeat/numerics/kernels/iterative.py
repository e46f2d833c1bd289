"""Preconditioned conjugate gradients for (K + δI)α = y, with K never stored."""

from hierfeat.errors import TrainingError
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.gram import gram
from hierfeat.numerics.kernels.blocks import (
    KernelFunction,
    cross_product,
    gram_matrix,
    gram_product,
)
from hierfeat.numerics.ridge import rounding_level
from hierfeat.numerics.streams import BLOCK, Map


def solve_iteratively(
    kernel: KernelFunction,
    points: Tensor,
    y: Tensor,
    ridges: Tensor,
    landmarks: int,
    tolerance: float,
    max_iterations: int,
) -> tuple[Tensor, int]:
    """Return a column of α for each ridge and each of y's columns, and the iterations taken.

    Evaluating K is the cost of an iteration, so several ridges take about as long as one.
    """

    def multiply(vectors: Tensor) -> Tensor:
        return gram_product(kernel, points, vectors) + ridges * vectors

    targets = y.double().reshape(len(y), -1).repeat(1, len(ridges))
    ridges = ridges.repeat_interleave(y[0].numel())
    precondition = _nystrom_inverse(kernel, points, ridges, landmarks)
    goal, start = tolerance * targets.norm(dim=0), torch.zeros_like(targets)
    if found := conjugate_gradients(multiply, precondition, targets, start, goal, max_iterations):
        return found
    raise TrainingError(
        "conjugate gradients did not converge. Use dtype=float64, or raise trainer.ridge, "
        "trainer.max_iterations or trainer.memory_gb."
    )


def conjugate_gradients(
    multiply: Map, precondition: Map, targets: Tensor, start: Tensor, goal: Tensor, most: int
) -> tuple[Tensor, int] | None:
    """The solution whose residual's norm is within `goal` in each column, and its iterations."""
    solution = start.clone()
    residual = targets - multiply(start) if start.any() else targets.clone()
    direction, previous = torch.zeros_like(targets), torch.ones_like(goal)
    for iteration in range(most + 1):
        active = ~(residual.norm(dim=0) <= goal / 2)
        if not active.any():
            # The updated residual drifts from the true one, and the true one decides.
            if ((targets - multiply(solution)).norm(dim=0) <= goal).all():
                return solution, iteration
            break
        preconditioned = precondition(residual)
        current = (residual * preconditioned).sum(0)
        direction = torch.where(active, preconditioned + current / previous * direction, 0)
        image = multiply(direction)
        step = torch.where(active, current / (direction * image).sum(0), 0)
        if not (step >= 0).all():
            break
        solution += step * direction
        residual -= step * image
        previous = current
    return None


def _nystrom_inverse(kernel: KernelFunction, points: Tensor, ridges: Tensor, landmarks: int) -> Map:
    """(FFᵀ + μI)⁻¹, where FFᵀ is K's Nyström approximation and μ adds what that misses.

    The samples are independent, so the first ones serve as random landmarks.
    """
    anchors, rest = points[:landmarks], points[landmarks:]
    corner = gram_matrix(kernel, anchors, torch.float64)
    level = 4 * rounding_level(corner, points.dtype)
    values, vectors = torch.linalg.eigh(corner)
    vectors, roots = vectors[:, values > level], values[values > level].sqrt()
    factor = corner.new_empty(len(points), len(roots))
    factor[:landmarks] = vectors * roots
    whitening = vectors / roots
    for rows, block in zip(factor[landmarks:].split(BLOCK), rest.split(BLOCK), strict=True):
        rows.copy_(cross_product(kernel, block, anchors, whitening))
    sample = rest[:512]
    missed = kernel(sample, sample).diagonal() - factor[landmarks:][:512].square().sum(1)
    shifts = ridges + missed.mean().clamp(min=level)
    energies, rotation = torch.linalg.eigh(gram(factor))

    def inverse(residual: Tensor) -> Tensor:
        parts = rotation.T @ (factor.T @ residual) / (energies[:, None] + shifts)
        return (residual - factor @ (rotation @ parts)) / shifts

    return inverse
