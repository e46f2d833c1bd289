"""The learner of one degree-k feature, of Wang, Nichani and Lee (2023)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from hierfeat import networks
from hierfeat.cells.options import Look, setting, whole
from hierfeat.networks.layer import Layer
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.links import hermite
from hierfeat.numerics.ridge import regressions
from hierfeat.numerics.streams import BLOCK, Map
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.trainers.stages.readout import (
    ReadoutTrainer,
    fit_readout,
    ridge_cost,
    uniform_biases,
    unit_scale,
)
from hierfeat.trainers.stages.split import TwoStageTrainer


@dataclass(frozen=True, kw_only=True)
class PolynomialFeature(TwoStageTrainer, ReadoutTrainer):
    """Wang, Nichani and Lee (2023): ridge learns one feature, and the last layer its link.

    Ridge on random polynomials of degree ≤ k finds the labels' part of that degree, which is
    nearly a multiple of the feature.
    """

    look = Look("Polynomial feature", "#882255", "p")
    degree: int = setting(3, whole(1, 8), "The feature's degree, and the inner neurons' highest")

    def check(self, setup: Setup) -> None:
        setup.require_layers(3)
        setup.require_finite_widths()

    def cost(self, setup: Setup) -> Cost:
        m2 = setup.network.widths[0]
        recurrence = Cost(2 * (self.degree + 1) * BLOCK * m2 * setup.itemsize)
        return recurrence + ridge_cost(setup, setup.n, m2) + self.readout_cost(setup)

    def fit(self, problem: Problem, n: int) -> Fit:
        n1, n2 = self.split(n, problem.d)
        polynomials = self._polynomials(problem)
        # Only w's direction counts, and leave-one-out's larger ridges bend it.
        regression = next(regressions(polynomials, problem.first_stage(), [n1]))
        ridge = regression.best_ridge()
        w = regression.solve(ridge)
        w *= unit_scale(problem, lambda x: polynomials(x) @ w)
        layer = self._layer(problem, w, uniform_biases(problem))
        _, fit = next(fit_readout(self, problem.data, layer, problem.second_stage(), [n2]))
        return replace(fit, tuned={"lambda1": ridge} | fit.tuned, weights={**fit.weights, "w": w})

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        return self._layer(problem, weights["w"], weights["b"]).fit(weights["a"])

    def _polynomials(self, problem: Problem) -> Map:
        V = networks.inner_weights(problem) / math.sqrt(problem.d)
        # Each degree gets neurons in proportion to the number of its polynomials.
        totals = [math.comb(problem.d + k, k) for k in range(self.degree + 1)]
        cuts = [math.ceil(len(V) * total / totals[-1]) for total in totals[:-1]]
        groups = list(enumerate(V.tensor_split(cuts)))
        return lambda x: torch.cat([hermite(x @ rows.T, k)[..., k] for k, rows in groups], 1)

    def _layer(self, problem: Problem, w: Tensor, b: Tensor) -> Layer:
        polynomials = self._polynomials(problem)

        def u(x: Tensor) -> Tensor:
            return (polynomials(x) @ w)[:, None].expand(-1, len(b) // 2)

        return Layer(u, b, problem.activation.bare_outer)
