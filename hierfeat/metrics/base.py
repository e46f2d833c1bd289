"""The base of everything that is measured on a trained model."""

from typing import ClassVar

from hierfeat.cells.options import Metric
from hierfeat.numerics.deferred import Tensor
from hierfeat.problems import Fit, Problem


class Measurement:
    """Subclass this, and list it in the package's `__all__`, to add metrics."""

    metrics: ClassVar[tuple[Metric, ...]]
    needs: ClassVar[str] = "model"  # the field of a `Fit` without which it is left out

    def applies(self, problem: Problem) -> bool:
        """Whether the problem has what it needs."""
        return True

    def measure(self, problem: Problem, fit: Fit, x: Tensor, y: Tensor) -> dict[str, float]:
        """Return a value for each metric, given test inputs (n, d) and clean labels (n,)."""
        raise NotImplementedError
