"""The kernel baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from hierfeat.cells.options import Look
from hierfeat.numerics.deferred import Tensor
from hierfeat.numerics.kernels.blocks import cross_product
from hierfeat.numerics.kernels.functions import Kernel, KernelKeys
from hierfeat.numerics.kernels.regression import fit_kernel
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.trainers.stages.kernel_ridge import KernelTrainer


@dataclass(frozen=True, kw_only=True)
class Ntk(KernelKeys, KernelTrainer):
    """Kernel ridge regression with an infinite-width kernel."""

    look = Look("NTK", "#009E73", "^")
    ignores = ("network", "activation")

    def cost(self, setup: Setup) -> Cost:
        return self.solver_cost(setup, 2 * setup.d + 100 * self.depth)

    def fit(self, problem: Problem, n: int) -> Fit:
        points, y = problem.training().take(n)
        kernel = Kernel(self, problem.data.on_sphere)
        alpha, tuned = fit_kernel(self, kernel, points, y, self.leaves_one_out(problem.data))
        return replace(self.restore(problem, {"points": points, "alpha": alpha}), tuned=tuned)

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        kernel, points = Kernel(self, problem.data.on_sphere), weights["points"]
        return Fit(lambda x: cross_product(kernel, x, points, weights["alpha"]), weights=weights)
