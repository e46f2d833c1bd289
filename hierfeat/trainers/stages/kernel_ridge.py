"""The bases of the trainers that run kernel ridge regression, or predict its error."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hierfeat.cells.options import AUTO, NON_NEGATIVE, setting
from hierfeat.data import Data
from hierfeat.errors import InputError
from hierfeat.metrics import reported
from hierfeat.numerics.kernels.regression import GCV_LIMIT, SolverKeys, held_out
from hierfeat.numerics.kernels.theory import KernelSpectrum
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.targets.spectrum import variance_by_degree
from hierfeat.trainers.base import CurveTrainer
from hierfeat.trainers.stages.cross_validation import CrossValidatedTrainer


@dataclass(frozen=True, kw_only=True)
class KernelTrainer(SolverKeys, CrossValidatedTrainer):
    metrics = reported("model")
    fits_any_shape = True

    def check(self, setup: Setup) -> None:
        setup.require_samples(2)

    def cross_validates(self, setup: Setup) -> bool:
        return self.ridge == "auto" and setup.n <= GCV_LIMIT

    def leaves_one_out(self, data: Data) -> bool:
        """Inputs of one length all look alike to a kernel."""
        return not (data.on_sphere or data.binary)

    def solver_cost(self, setup: Setup, per_entry: float) -> Cost:
        """The cost of fitting, where one entry of the kernel takes `per_entry` operations."""
        n = setup.n
        test = Cost(16 * (n + setup.n_test) * setup.d, per_entry * n * setup.n_test)
        tunes_directly = n <= GCV_LIMIT or self.solves_directly(n - held_out(n))
        if self.solves_directly(n) or (self.ridge == "auto" and tunes_directly):
            solves = 3 if self.ridge == "auto" else 1
            if self.validates_exactly(setup):
                test += Cost(8 * n**2, 6 * n**3)  # the eigenvectors
            return test + Cost(25 * n**2, per_entry * n**2 + solves * n**3)
        rank = self.landmarks(n)
        return test + Cost(24 * n * rank + 600 * n, 30 * per_entry * n**2 + 8 * n * rank**2)


@dataclass(frozen=True, kw_only=True)
class PredictedTrainer(CurveTrainer):
    metrics = ("test_mse",)
    ridge: float | str = setting(
        "auto", NON_NEGATIVE | AUTO, "The delta in (K + delta I)^-1. auto is the best one."
    )

    def check(self, setup: Setup) -> None:
        if not setup.data.on_sphere:
            raise InputError(
                "this trainer uses spherical harmonics, which need data=sphere.\n"
                "Use data=sphere, or run the kernel with trainer=ntk or network.m1=inf."
            )

    def cost(self, setup: Setup) -> Cost:
        return Cost(3e8 + 4000 * setup.d**2, 6e9, serial=6e9)

    def spectrum(self, problem: Problem) -> KernelSpectrum:
        """Return the kernel's eigenvalues on the problem's sphere."""
        raise NotImplementedError

    def _curve(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        kernel, target = self.spectrum(problem), variance_by_degree(problem.function, problem.d)
        for n in ns:
            if self.ridge == "auto":
                delta = kernel.best_ridge(target.variances, n, problem.noise)
            else:
                delta = float(self.ridge)
            error = kernel.test_error(target.variances, n, delta, problem.noise)
            tuned = {"ridge": delta, "spectrum": "exact" if target.exact else "sampled"}
            yield Fit(model=None, tuned=tuned, metrics={"test_mse": error}, predicted=True)
