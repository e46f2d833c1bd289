"""One very large gradient step (Ba et al. 2022; Moniri et al., Cui et al., Dandi et al. 2024)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from hierfeat.cells.options import BOOLEAN, NON_NEGATIVE, POSITIVE, Look, setting
from hierfeat.data import Data, Sphere
from hierfeat.errors import DivergenceError
from hierfeat.networks.layer import Layer
from hierfeat.networks.mean_field import correlations
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.streams import BLOCK
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.targets.features import LinearFeatures
from hierfeat.trainers.stages.first_stage import paired
from hierfeat.trainers.stages.readout import ReadoutTrainer, fit_readout
from hierfeat.trainers.stages.split import TwoStageTrainer


@dataclass(frozen=True, kw_only=True)
class GiantStep(TwoStageTrainer, ReadoutTrainer):
    """One step of rate lr * n1^alpha on f = a.sigma1(Wx), then the last layer on new samples.

    W starts with unit rows and a ~ N(0, I/m1), in opposite pairs so that f = 0. Unlike
    `two_layer_step`, it keeps the initial weights and the labels' linear part, and has no biases.
    """

    look = Look("One giant step", "#999933", "P")
    lr: float = setting(1.0, POSITIVE, "The rate's constant factor")
    alpha: float = setting(0.5, NON_NEGATIVE, "The rate's exponent")
    spectra: bool = setting(False, BOOLEAN, "Record the singular values of W and of the features")

    def check(self, setup: Setup) -> None:
        setup.require_layers(2)
        setup.require_finite_m1()

    def leaves_one_out(self, data: Data) -> bool:
        """On Gaussian and binary inputs, the generalised form does as well for these features."""
        return not (data.on_sphere or data.gaussian or data.binary)

    def cost(self, setup: Setup) -> Cost:
        step = Cost(16 * setup.n * setup.d, 8.0 * setup.n * setup.network.neurons * setup.d)
        return step + self.readout_cost(setup)

    def fit(self, problem: Problem, n: int) -> Fit:
        n1, n2 = self.split(n, problem.d)
        W, a = self.start(problem)
        rate = self.lr * float(n1) ** min(self.alpha, 10)
        batches = problem.first_stage().batches(n1)
        total = sum(correlations(problem.activation, x @ W.T, x, y) for x, y in batches)
        W = W + rate / n1 * a[:, None] * total
        if not W.abs().max() < 1e12:
            raise DivergenceError(f"the step diverged at trainer.lr={self.lr:g}. Lower it.")
        layer = self._layer(problem, W)
        _, fit = next(fit_readout(self, problem.data, layer, problem.second_stage(), [n2]))
        tuned = {"eta1": rate} | fit.tuned
        if self.spectra:
            features = layer(problem.unlabelled())
            features = (features - features.mean(0)) / math.sqrt(BLOCK)
            tuned |= {"weight_spectrum": _spectrum(W), "feature_spectrum": _spectrum(features)}
        return replace(fit, weights={**fit.weights, "W": W}, tuned=tuned)

    def start(self, problem: Problem) -> tuple[Tensor, Tensor]:
        """Return the initial W, shape (m1, d), and a, shape (m1,)."""
        rng, m1, d = problem.rng("weights"), problem.network.neurons, problem.d
        W = Sphere().draw(rng, m1 // 2, d) / math.sqrt(d)
        a = rng.standard_normal(m1 // 2) / math.sqrt(m1)
        return problem.tensor(W).repeat(2, 1), paired(problem.tensor(a))

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        return self._layer(problem, weights["W"]).fit(weights["a"])

    def _layer(self, problem: Problem, W: Tensor) -> Layer:
        hidden = LinearFeatures(W.double().cpu().numpy())
        return Layer(hidden, W.new_zeros(len(W)), problem.activation.bare_outer)


def _spectrum(matrix: Tensor) -> list[float]:
    return [float(f"{value:.4g}") for value in torch.linalg.svdvals(matrix).tolist()]
