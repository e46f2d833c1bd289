"""The recursive feature machine of Radhakrishnan, Beaglehole, Pandit and Belkin (2024)."""

from collections.abc import Mapping
from dataclasses import dataclass

from hierfeat.cells.options import POSITIVE, Look, setting, whole
from hierfeat.errors import TrainingError
from hierfeat.metrics import reported
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.kernels.blocks import cross_product, gram_matrix
from hierfeat.numerics.ridge import solve_ridge
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.targets.features import LinearFeatures
from hierfeat.trainers.base import Trainer

ROWS = 512  # of the kernel matrix at a time


@dataclass(frozen=True, kw_only=True)
class Rfm(Trainer):
    """The recursive feature machine: kernel ridge in a metric G that the fit's gradients set.

    Its hidden layer, for the feature metrics, is G^½·x. It always computes in float64.
    """

    look = Look("Recursive feature machine", "#332288", "p")
    metrics = reported("model", "hidden")
    ignores = ("network", "activation")
    fits_any_shape = True
    rounds: int = setting(5, whole(0), "Updates of G. 0 is the plain Laplace kernel.")
    bandwidth: float = setting(10.0, POSITIVE, "The L in exp(-|x - x'|_G / L)")
    ridge: float = setting(1e-3, POSITIVE, "The delta in (K + delta I)^-1")

    def cost(self, setup: Setup) -> Cost:
        n, d = setup.n, setup.d
        rounds = (self.rounds + 1) * (n**3 + setup.coding.outputs * n**2 * (10 * d + 400))
        return Cost(17 * n**2 + 50 * ROWS * n + 40 * d**2, rounds + self.rounds * 10 * d**3)

    def fit(self, problem: Problem, n: int) -> Fit:
        x, y = (part.double() for part in problem.training().take(n))
        root = torch.eye(problem.width, dtype=x.dtype, device=x.device)
        alpha = self.solve(x @ root, y)
        for _ in range(self.rounds):
            each = (self.gradients(x @ root, column) @ root for column in alpha.reshape(n, -1).T)
            values, vectors = torch.linalg.eigh(sum(gradients.T @ gradients for gradients in each))
            if not values.sum() > 0:
                raise TrainingError("the fit has no gradient. Raise n or trainer.bandwidth.")
            root = vectors * (values.clamp(min=0) * problem.width / values.sum()).sqrt() @ vectors.T
            alpha = self.solve(x @ root, y)
        return self.restore(problem, {"root": root, "points": x @ root, "alpha": alpha})

    def kernel(self, a: Tensor, b: Tensor) -> Tensor:
        distances = torch.cdist(a, b)
        if a is b:
            distances.fill_diagonal_(0)
        return distances.mul_(-1 / self.bandwidth).exp_()

    def solve(self, points: Tensor, y: Tensor) -> Tensor:
        return solve_ridge(gram_matrix(self.kernel, points), y, self.ridge, y.dtype)

    def gradients(self, points: Tensor, alpha: Tensor) -> Tensor:
        """The fit's gradient at each of its own points, less the term with a cusp there."""
        parts = []
        for rows in points.split(ROWS):
            distances = torch.cdist(rows, points)
            weights = (distances / -self.bandwidth).exp_().mul_(alpha).div_(distances)
            weights.masked_fill_(distances < 1e-5, 0)
            parts.append((weights @ points - weights.sum(1, keepdim=True) * rows) / self.bandwidth)
        return torch.cat(parts)

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        hidden = LinearFeatures(weights["root"].cpu().numpy())

        def model(x: Tensor) -> Tensor:
            return cross_product(
                self.kernel, hidden(x.double()), weights["points"], weights["alpha"]
            )

        return Fit(model, hidden, weights=weights)
