"""Solutions at many ridges from one factorisation.

With B = (K + δI)⁻¹, the solution at another ridge δ + s is B(I + sB)⁻¹y. A few Lanczos steps on B
give that for every nearby s, and each step costs only two triangular solves.
"""

from dataclasses import dataclass

import numpy as np

from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.kernels.packed import Factor

STEPS = 24  # at 30 times the factor's ridge, or a thirtieth, each cuts the error to 0.7 or less
SOLVED = 1e-6  # the relative residual


@dataclass(frozen=True)
class Krylov:
    """An orthonormal basis of y, By, B²y and so on, as rows, and B times each."""

    y: Tensor
    basis: Tensor
    images: Tensor

    @classmethod
    def of(cls, factor: Factor, y: Tensor, count: int, shift: float | None = None) -> "Krylov":
        """For the system of the first `count` points. Solutions are 0 from there on.

        If only one `shift` is wanted, this stops as soon as that is solved.
        """
        y = torch.cat([y[:count], y.new_zeros(len(y) - count)])
        basis, images = y.new_empty(0, len(y)), y.new_empty(0, len(y))
        vector = y
        for _ in range(min(STEPS, count)):
            size = vector.norm()
            for _ in range(2):  # once leaves too much rounding error
                vector = vector - (basis @ vector) @ basis
            if not vector.norm() > 1e-12 * size:
                break
            basis = torch.cat([basis, vector[None] / vector.norm()])
            vector = factor.solve(basis[-1], count)
            images = torch.cat([images, vector[None]])
            if shift is not None:
                weights = cls(y, basis, images).weights(np.array([shift]))[:, 0]
                if (weights @ (basis + shift * images) - y).norm() < SOLVED * y.norm():
                    break
        return cls(y, basis, images)

    def weights(self, shifts: np.ndarray) -> Tensor:
        """Each shift's solution as a sum of the images. Shape (steps, shifts)."""
        identity, projected = torch.eye(len(self.basis)).to(self.y), self.basis @ self.images.T
        systems = identity + self.y.new_tensor(shifts)[:, None, None] * projected
        return torch.linalg.solve(systems, (self.basis @ self.y)[None, :, None])[..., 0].T

    def solutions(self, shifts: np.ndarray) -> Tensor:
        """Solve with each shift added to the ridge. Shape (n, shifts)."""
        return self.images.T @ self.weights(shifts)
