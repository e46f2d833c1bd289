"""Gauss-Newton on the features of a spectral estimate.

It first fits a quadratic link to compressed labels, which keeps a few large labels from trapping
it. Short of an exact fit it also tries the plain start, and keeps the lower training error.
"""

from dataclasses import dataclass

from hierfeat.cells.options import NULL, Look, setting, whole
from hierfeat.data import Data
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.eigenfeatures import QuadraticEstimate
from hierfeat.numerics.gauss_newton import DirectSteps, IterativeSteps, gauss_newton
from hierfeat.numerics.links import Link
from hierfeat.numerics.streams import BLOCK
from hierfeat.problems import Cost, Setup
from hierfeat.trainers.spectral import Spectral

WARM_UP_ITERATIONS = 30


@dataclass(frozen=True, kw_only=True)
class Refined(Spectral):
    """The spectral start, then least squares on the features. It is not the paper's algorithm.

    It assumes quadratic features and a polynomial link.
    """

    look = Look("Refined", "#000000", "X")
    max_iterations: int = setting(100, whole(), "The most Gauss-Newton steps")
    cg_steps: int | None = setting(
        None,
        whole() | NULL,
        "Solve each by so many conjugate gradient steps, such as 20, without the (rD)^2 matrix",
        formerly=None,
    )

    def leaves_one_out(self, data: Data) -> bool:
        """The features are fitted to every sample, so leaving one out of the link gains nothing."""
        return False

    def cost(self, setup: Setup) -> Cost:
        unknowns = self._largest(setup)[0] * setup.quadratics
        if self.cg_steps:
            products = 0.6 * self.max_iterations * (self.cg_steps + 5)
            flops = products * (setup.n * (8 * unknowns + 5e3) + 3e7)
            return super().cost(setup) + Cost(0, flops, serial=products * 3e7)
        memory = 28 * unknowns**2 + 3 * BLOCK * unknowns * setup.itemsize
        features = 3 * setup.n * setup.quadratics * setup.itemsize
        flops = 0.4 * self.max_iterations * (setup.n * unknowns**2 + unknowns**3)
        return super().cost(setup) + Cost(memory + features, flops)

    def learn(
        self, x: Tensor, y: Tensor, start: Tensor, degree: int, leave_one_out: bool = False
    ) -> tuple[QuadraticEstimate, Link]:
        steps = IterativeSteps(x, self.cg_steps) if self.cg_steps else DirectSteps(x)
        # A few huge labels dominate the loss and create local minima. So warm up on compressed
        # labels, which depend on the same features, with a quadratic link, which overfits least.
        warm = gauss_newton(steps, _tamed(y), start, min(degree, 2), WARM_UP_ITERATIONS)
        best = gauss_newton(steps, y, warm.coordinates, degree, self.max_iterations)
        if degree > 2 and not best.exact:  # the warm-up loses what only higher degrees show
            cold = gauss_newton(steps, y, start, degree, self.max_iterations)
            best = min(best, cold, key=lambda point: point.loss)
        return super().learn(x, y, best.coordinates, degree, leave_one_out)


def _tamed(y: Tensor) -> Tensor:
    centred = y - y.median()
    tamed = torch.asinh(centred / (2 * centred.abs().median() + 1e-3 * y.std()))
    return tamed / tamed.std()
