"""What is measured on a trained model, one kind of measurement to a file."""

import math

from hierfeat.errors import DivergenceError
from hierfeat.metrics.base import Measurement
from hierfeat.metrics.errors import ErrorRate, PredictionErrors, ValidationError
from hierfeat.metrics.features import FeatureRecovery
from hierfeat.numerics.deferred import torch
from hierfeat.problems import Fit, Problem

__all__ = ["PredictionErrors", "FeatureRecovery", "ValidationError", "ErrorRate"]  # noqa: RUF022 (as columns)

MEASUREMENTS: list[Measurement] = [globals()[name]() for name in __all__]


def reported(*parts: str) -> tuple[str, ...]:
    """Return the names of the metrics of a `Fit` that has these fields."""
    return tuple(m.name for each in MEASUREMENTS if each.needs in parts for m in each.metrics)


def left_out(problem: Problem) -> set[str]:
    """Return the names of the metrics that this problem can't give."""
    return {m.name for each in MEASUREMENTS if not each.applies(problem) for m in each.metrics}


def evaluate(problem: Problem, fit: Fit) -> dict[str, float]:
    """Return the trainer's own metrics, and those that can be measured on fresh clean samples."""
    metrics = _finite({name: float(value) for name, value in fit.metrics.items()})
    for each in MEASUREMENTS:
        if fit.model is not None and getattr(fit, each.needs) is not None and each.applies(problem):
            with torch.no_grad():
                x, y = problem.test_set(fit.function or problem.function)
                metrics |= _finite(each.measure(problem, fit, x, y))
    return metrics


def _finite(metrics: dict[str, float]) -> dict[str, float]:
    for name, value in metrics.items():
        if not math.isfinite(value):
            raise DivergenceError(f"the run diverged: {name} is {value}.")
    return metrics
