"""The two-layer network in mean-field scaling, with its gradient written out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hierfeat.activations import Activation
from hierfeat.errors import DivergenceError
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.streams import BLOCK
from hierfeat.problems import Fit, Problem
from hierfeat.targets.features import LinearFeatures

LARGEST_WEIGHT = 1e4


def correlations(activation: Activation, u: Tensor, x: Tensor, residual: Tensor) -> Tensor:
    """Σ residual·σ₁′(u_j)·x over the samples, with a row for each neuron j.

    For f = Σ a_j·σ₁(u_j) with u_j = w_j·x, a_j times row j is minus the gradient in w_j of
    Σ (y - f)²/2. Every two-layer trainer steps along it, in its own scaling.
    """
    return activation.outer_slope(u).T @ (x * residual[:, None])


@dataclass(frozen=True)
class MeanField:
    """f(x) = the mean of a_j·σ₁(w_j·x + b_j). Row j of `neurons` is w_j, b_j and a_j."""

    neurons: Tensor
    activation: Activation

    @classmethod
    def start(cls, problem: Problem) -> "MeanField":
        """w ~ N(0, I/d), b uniform on [-1, 1], and a = ±1."""
        rng, m1, d = problem.rng("weights"), problem.network.neurons, problem.d
        W = rng.standard_normal((m1, d)) / math.sqrt(d)
        rows = np.column_stack([W, rng.uniform(-1, 1, m1), (-1.0) ** np.arange(m1)])
        return cls(problem.tensor(rows), problem.activation)

    @classmethod
    def restore(cls, problem: Problem, weights: Mapping[str, Tensor]) -> "MeanField":
        return cls(weights["neurons"], problem.activation)

    def __call__(self, x: Tensor) -> Tensor:
        W, b, a = self.neurons[:, :-2], self.neurons[:, -2], self.neurons[:, -1]
        return self.activation.outer(torch.addmm(b, x, W.T)) @ a / len(a)

    def velocity(self, x: Tensor, y: Tensor) -> Tensor:
        """-m₁ times the gradient of mean((f - y)²)/2, in the shape of `neurons`."""
        if len(y) > BLOCK:
            parts = zip(x.split(BLOCK), y.split(BLOCK), strict=True)
            return torch.stack([self.velocity(*p) * (len(p[1]) / len(y)) for p in parts]).sum(0)
        W, b, a = self.neurons[:, :-2], self.neurons[:, -2], self.neurons[:, -1]
        u = torch.addmm(b, x, W.T)
        h = self.activation.outer(u)
        residual = torch.addmv(y, h, a, beta=1 / len(y), alpha=-1 / (len(a) * len(y)))
        inputs = torch.nn.functional.pad(x, (0, 1), value=1)  # a bias is the weight of a 1
        inner = correlations(self.activation, u, inputs, residual).mul_(a[:, None])
        return torch.cat([inner, (residual @ h)[:, None]], dim=1)

    def moved(self, velocity: Tensor, rate: float) -> "MeanField":
        return MeanField(torch.add(self.neurons, velocity, alpha=rate), self.activation)

    def check(self, rate: float) -> None:
        if not self.neurons.abs().max() < LARGEST_WEIGHT:
            raise DivergenceError(f"training diverged at trainer.lr={rate:g}. Lower it.")

    def fit(self) -> Fit:
        hidden = LinearFeatures(self.neurons[:, :-2].double().cpu().numpy())
        return Fit(self, hidden, weights={"neurons": self.neurons})
