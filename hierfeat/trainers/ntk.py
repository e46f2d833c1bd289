"""Kernel ridge regression with an infinite-width kernel."""

from dataclasses import dataclass

from hierfeat.kernels.blocks import cross_product
from hierfeat.kernels.functions import Kernel
from hierfeat.kernels.regression import fit_kernel
from hierfeat.problem import Problem
from hierfeat.settings.kernel_trainers import NtkSettings
from hierfeat.trainers.base import Fit, Trainer


@dataclass(frozen=True, kw_only=True)
class Ntk(NtkSettings, Trainer):
    def fit(self, problem: Problem, n: int) -> Fit:
        kernel = Kernel(self, problem.data.on_sphere)
        points, y = problem.training().take(n)
        weights, tuned = fit_kernel(self, kernel, points, y)
        return Fit(lambda x: cross_product(kernel, x, points, weights), tuned=tuned)
