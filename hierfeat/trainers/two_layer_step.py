"""The two-layer method of Damian, Lee and Soltanolkotabi (2022)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from hierfeat.cells.options import NON_NEGATIVE, POSITIVE, Look, setting, whole
from hierfeat.data import Sphere
from hierfeat.errors import DivergenceError, InputError
from hierfeat.networks.layer import Layer
from hierfeat.networks.mean_field import correlations
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.ridge import Regression
from hierfeat.numerics.streams import BLOCK
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.trainers.stages.first_stage import paired
from hierfeat.trainers.stages.readout import (
    ReadoutTrainer,
    fit_readout,
    uniform_biases,
    unit_scale,
)
from hierfeat.trainers.stages.split import StepTrainer

MAX_GROWTH = 100  # of W over the later steps


@dataclass(frozen=True, kw_only=True)
class TwoLayerStep(StepTrainer, ReadoutTrainer):
    """Damian, Lee and Soltanolkotabi (2022): one step on a two-layer network, then the last layer.

    The labels' constant and linear parts are removed first, and the biases are drawn anew.
    """

    look = Look("Two layers, one step", "#332288", "h")
    steps: int = setting(1, whole(), "Gradient steps, all on the same batch")
    rate: float = setting(0.2, POSITIVE, "Each neuron's rate in the steps after the first")
    weight_decay: float = setting(0.0, NON_NEGATIVE, "The weight decay in those steps")
    temperature: float = setting(
        0.0, NON_NEGATIVE, "Adds Langevin noise of variance 2 * rate * temperature to each step"
    )

    def check(self, setup: Setup) -> None:
        setup.require_layers(2)
        setup.require_finite_m1()
        if self.rate * self.weight_decay >= 2:
            raise InputError(
                "trainer.rate times trainer.weight_decay is 2 or more, which diverges.\n"
                "Lower one of them."
            )

    def cost(self, setup: Setup) -> Cost:
        steps = Cost(8 * setup.n * setup.d, 60.0 * self.steps * setup.n * setup.network.neurons)
        return steps + self.readout_cost(setup)

    def fit(self, problem: Problem, n: int) -> Fit:
        n1, n2 = self.split(n, problem.d)
        inputs, labels = problem.first_stage().take(n1)
        plane = Regression.of(torch.nn.functional.pad(inputs, (0, 1), value=1), labels).solve()
        W, eta1 = self.learn_features(problem, inputs, labels - _affine(plane, inputs))
        layer = Layer(lambda x: x @ W.T, uniform_biases(problem), problem.activation.bare_outer)
        samples = problem.second_stage().relabel(lambda x, y: y - _affine(plane, x))
        _, fit = next(fit_readout(self, problem.data, layer, samples, [n2]))
        restored = self.restore(problem, {**fit.weights, "W": W, "plane": plane})
        return replace(restored, tuned={"eta1": eta1} | fit.tuned, history=fit.history)

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        layer = Layer(lambda x: x @ weights["W"].T, weights["b"], problem.activation.bare_outer)
        a = weights["a"] / len(layer.b)
        return Fit(lambda x: _affine(weights["plane"], x) + layer(x) @ a, layer.u, weights=weights)

    def learn_features(self, problem: Problem, x: Tensor, y: Tensor) -> tuple[Tensor, float]:
        """Return W, shape (m1, d), and the first step's rate."""
        m1, d = problem.network.neurons, problem.d
        shared = problem.tensor(Sphere().draw(problem.rng("weights"), m1 // 2, d) / math.sqrt(d))
        # As in Algorithm 1, the first step's weight decay cancels the initial weights.
        first = _descent(problem, shared.repeat(2, 1), x, y) / m1
        eta1 = unit_scale(problem, lambda x: x @ first.T) if self.eta1 == "auto" else self.eta1
        W = float(eta1) * first
        limit = MAX_GROWTH * (W.norm() + math.sqrt(self.temperature * self.steps * W.numel()))
        for step in range(self.steps):
            if step:
                W = W + self.rate * (_descent(problem, W, x, y) - self.weight_decay * W)
            if self.temperature:
                noise = problem.tensor(problem.rng("langevin", step).standard_normal((m1, d)))
                W = W + math.sqrt(2 * self.rate * self.temperature) * noise
            if not W.norm() < limit:
                raise DivergenceError("the steps diverged. Lower trainer.rate.")
        return W, float(eta1)


def _affine(plane: Tensor, x: Tensor) -> Tensor:
    return x @ plane[:-1] + plane[-1]


def _descent(problem: Problem, W: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """-m₁ times the gradient of mean((f - y)²)/2, for f = (1/m₁) Σ a_j σ₁(w_j·x) with a_j = ±1."""
    signs = paired(W.new_ones(len(W) // 2))
    total = torch.zeros_like(W)
    for block, labels in zip(x.split(BLOCK), y.split(BLOCK), strict=True):
        u = block @ W.T
        residual = labels - problem.activation.outer(u) @ signs / len(W)
        total += correlations(problem.activation, u, block, residual)
    return signs[:, None] * total / len(y)
