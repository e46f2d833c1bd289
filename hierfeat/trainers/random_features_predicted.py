"""The paper's own baseline at sizes that can't be run."""

from dataclasses import dataclass

import numpy as np

from hierfeat.cells.options import Look
from hierfeat.errors import InputError
from hierfeat.numerics.harmonics import times_q2
from hierfeat.numerics.kernels.theory import KernelSpectrum
from hierfeat.numerics.kernels.wide_layer import hermite_coefficients
from hierfeat.problems import Problem, Setup
from hierfeat.trainers.stages.kernel_ridge import PredictedTrainer

POWERS = 128


@dataclass(frozen=True, kw_only=True)
class RandomFeaturesPredicted(PredictedTrainer):
    """The test error of random features at m1 = m2 = inf, predicted from their kernel's spectrum.

    On the sphere |z| = 1 and ρ = Q₂(x·x′), so the wide layer's kernel is Σ c_j·Q₂(x·x′)^j.
    """

    look = Look("Random features", "#D55E00", "x", predicted=True)
    ignores = ("network",)

    def check(self, setup: Setup) -> None:
        super().check(setup)
        if not setup.activation.quadratic:
            raise InputError(
                "this trainer needs the inner activation Q2.\n"
                "Use activation=paper, and choose the outer one with activation.sigma1."
            )

    def spectrum(self, problem: Problem) -> KernelSpectrum:
        coefficients, squares = hermite_coefficients(problem.activation.outer, np.ones(1), POWERS)
        traces = np.zeros(2 * POWERS)
        for c in np.square(coefficients).sum((1, 2))[::-1]:  # Horner's rule
            traces = times_q2(traces, problem.d)
            traces[0] += c
        return KernelSpectrum.from_traces(traces, squares.sum(), problem.d)
