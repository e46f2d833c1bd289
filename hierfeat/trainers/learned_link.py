"""Shared directions under a learned link (Bietti et al. 2022 and 2023)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hierfeat.cells.options import POSITIVE, Look, one_of, setting, whole
from hierfeat.errors import InputError
from hierfeat.metrics import reported
from hierfeat.networks.layer import Layer
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.ridge import Regression
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.targets.features import LinearFeatures
from hierfeat.trainers.base import Trainer
from hierfeat.trainers.stages.readout import uniform_biases


@dataclass(frozen=True, kw_only=True)
class LearnedLink(Trainer):
    """All neurons share r directions, which move while the last layer is solved at every step.

    f(x) = Σ a_j σ₁(s_j·Ux + b_j), where U has orthonormal rows, and the unit vectors s_j and the
    biases are random and fixed. The steps on U have a set length, which falls to 0.
    """

    look = Look("Learned link", "#117733", "s")
    metrics = reported("model", "hidden")
    r: int | str = setting("target", whole() | one_of("target"), "Directions. target is its r.")
    lr: float = setting(0.3, POSITIVE, "The length of the first step")
    steps: int = setting(100, whole(), "Steps, each on all n samples")
    ridge: float = setting(0.01, POSITIVE, "The last layer's ridge while the directions move")

    def check(self, setup: Setup) -> None:
        setup.require_layers(2)
        setup.require_finite_m1()
        if not 0 < self._rank(setup.target.rank) <= setup.d:
            raise InputError(f"trainer.r={self.r} can't be used here.\nGive a number from 1 to d.")

    def cost(self, setup: Setup) -> Cost:
        m1 = setup.network.neurons
        step = 2e7 + setup.n * (m1 * (m1 + 100) + 8 * setup.d) + m1**3
        memory = setup.n * (16 * setup.d + 32 * m1) + 32 * m1**2
        return Cost(memory, self.steps * step, serial=self.steps * 2e7)

    def fit(self, problem: Problem, n: int) -> Fit:
        x, y = problem.training().take(n)
        r = self._rank(problem.target.rank)
        U = problem.tensor(np.linalg.qr(problem.rng("weights").normal(size=(problem.d, r))).Q.T)
        link, losses = self.link(problem, r), []
        for step in range(self.steps):
            loss, descent = self.descent(problem, link, U, x, y)
            descent -= descent @ U.T @ U
            length = self.lr * (1 - step / self.steps)
            moved = torch.linalg.qr((U + length * descent / descent.norm().clamp(min=1e-30)).T)
            U = (moved.Q * moved.R.diagonal().sign()).T
            losses.append(loss)
        a = Regression.of(link(x @ U.T), y).solve()
        history = {"training_mse": torch.stack(losses).tolist()}
        return replace(self.restore(problem, {"U": U, "a": a}), history=history)

    def link(self, problem: Problem, r: int) -> Layer:
        """The fixed random features of the r projections."""
        draws = problem.rng("signs").normal(size=(r, problem.network.neurons))
        signs = problem.tensor(draws / np.linalg.norm(draws, axis=0))
        return Layer(lambda z: z @ signs, uniform_biases(problem), problem.activation.bare_outer)

    def descent(
        self, problem: Problem, link: Layer, U: Tensor, x: Tensor, y: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the training error at the best last layer, and minus half its gradient in U.

        The last layer is at its optimum, so its own change adds nothing to the gradient.
        """
        z = x @ U.T
        features = link(z)
        a = Regression.of(features, y).solve(self.ridge)
        residual = y - features @ a
        signs = link.u(torch.eye(len(U), dtype=U.dtype, device=U.device))
        slopes = problem.activation.outer_slope(link.u(z) + link.b) @ (signs * a).T
        return residual.square().mean(), (slopes * residual[:, None]).T @ x / len(y)

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        hidden = LinearFeatures(weights["U"].double().cpu().numpy())
        link = self.link(problem, hidden.r)
        return Fit(lambda x: link(hidden(x)) @ weights["a"], hidden, weights=weights)

    def _rank(self, known: int | None) -> int:
        return (known or 0) if self.r == "target" else int(self.r)
