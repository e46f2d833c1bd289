"""A network's first-order expansion in its weights, less its output at the start."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from hierfeat.kernels.regression import fit_kernel
from hierfeat.models.tangent import Tangent
from hierfeat.numerics.deferred import Tensor
from hierfeat.numerics.streams import BLOCK, in_blocks
from hierfeat.options import NON_NEGATIVE, Look, setting
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.trainers.stages.kernel_ridge import KernelTrainer


@dataclass(frozen=True, kw_only=True)
class Linearized(KernelTrainer):
    """Kernel ridge regression with one finite network's empirical NTK."""

    look = Look("Linearized network", "#999933", "<")
    bias_std: float = setting(0.0, NON_NEGATIVE, "The scale of the network's biases")

    def check(self, setup: Setup) -> None:
        super().check(setup)
        setup.require_finite_widths()

    def cost(self, setup: Setup) -> Cost:
        units = sum(setup.network.widths)
        arrays = 5 * (setup.n + BLOCK) * units + 3 * setup.weights
        passes = Cost(arrays * setup.itemsize, 4 * (setup.n + setup.n_test) * setup.weights)
        return passes + self.solver_cost(setup, 4 * units)

    def fit(self, problem: Problem, n: int) -> Fit:
        tangent = Tangent(problem, self.bias_std)
        inputs, y = problem.training().take(n)
        points = in_blocks(tangent.factors, inputs)
        alpha, tuned = fit_kernel(
            self, tangent.kernel, points, y, self.leaves_one_out(problem.data)
        )
        changes = [(slope.T * alpha.to(h)) @ h for slope, h in tangent.layers(points)]
        weights = {f"change{layer}": change for layer, change in enumerate(changes)}
        return Fit(partial(tangent.predict, changes), tuned=tuned, weights=weights)

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        return Fit(partial(Tangent(problem, self.bias_std).predict, list(weights.values())))
