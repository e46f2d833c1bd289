"""The interface that every trainer meets."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from hierfeat.errors import TrainingError
from hierfeat.metrics import feature_recovery, prediction_errors
from hierfeat.problem import Problem
from hierfeat.settings.trainers import TrainerSettings
from hierfeat.targets import TargetFunction

Map = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Fit:
    """What a trainer learned from n samples."""

    model: Map | None  # inputs (n, d) to predictions (n,); None where there is only `metrics`
    hidden: Map | None = None  # inputs to the last hidden layer's pre-activations
    network: nn.Module | None = None  # the same function as `model`, where it is a network
    tuned: dict[str, Any] = field(default_factory=dict)  # what `auto` settings came out as
    metrics: dict[str, float] = field(default_factory=dict)  # any of the trainer's own
    function: TargetFunction | None = None  # the target to test on, after transfer
    predicted: bool = False  # the metrics come from theory


class Trainer(TrainerSettings):
    """Subclass this with `fit` to add a trainer."""

    def fit(self, problem: Problem, n: int) -> Fit:
        raise NotImplementedError

    def fit_curve(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        """Yield the fit for each increasing n. Override it where they can share work."""
        for n in ns:
            self.check(problem.setup(n))
            yield self.fit(problem, n)


class CurveTrainer(Trainer):
    """A trainer that makes a whole curve in one pass. One cell is a curve of one."""

    def fit(self, problem: Problem, n: int) -> Fit:
        return next(self.fit_curve(problem, [n]))

    def fit_curve(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        for n in ns:
            self.check(problem.setup(n))
        return self._curve(problem, ns)

    def _curve(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        raise NotImplementedError


@torch.no_grad()
def evaluate(problem: Problem, fit: Fit) -> dict[str, float]:
    """Return the metrics, on fresh clean samples."""
    metrics = {name: float(value) for name, value in fit.metrics.items()}
    if fit.model is not None:
        x, y = problem.test_set(fit.function or problem.function)
        metrics["zero_mse"] = y.double().square().mean().item()
        if not 1 / 3 < metrics["zero_mse"] < 3:
            raise TrainingError(
                "the target's tails are too heavy for this test set, on which its variance is far "
                "from 1. Raise n_test."
            )
        metrics |= prediction_errors(fit.model, x, y)
        _require_finite(metrics)
        if fit.hidden is not None:
            features = problem.function.features
            metrics |= feature_recovery(fit.hidden, features, x, problem.data.on_sphere)
    _require_finite(metrics)
    return metrics


def _require_finite(metrics: dict[str, float]) -> None:
    for name, value in metrics.items():
        if not math.isfinite(value):
            raise TrainingError(f"the run diverged: {name} is {value}.")
