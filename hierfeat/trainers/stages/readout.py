"""The last layer, which every layer-wise method trains on the features that it has learned."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hierfeat.cells.options import AUTO, NON_NEGATIVE, POSITIVE, one_of, setting, whole
from hierfeat.data import Data
from hierfeat.errors import DivergenceError, InputError, TrainingError
from hierfeat.metrics import reported
from hierfeat.networks.layer import Layer
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.kernels.wide_layer import BIAS_RANGE
from hierfeat.numerics.quadratics import QuadraticMap
from hierfeat.numerics.ridge import Regression, regressions
from hierfeat.numerics.streams import BLOCK, Map, SampleStream
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.trainers.stages.cross_validation import CrossValidatedTrainer


def ridge_cost(setup: Setup, samples: float, width: float, leave_one_out: bool = False) -> Cost:
    """Ridge regression on `width` features: the float64 Gram matrix, its copies and a solve."""
    memory = 26 * width**2 + 3 * BLOCK * width * setup.itemsize
    cost = Cost(memory, 0.8 * samples * width**2 + 3 * min(samples, width) ** 3)
    if leave_one_out:  # the eigenvectors, and a second pass
        cost += Cost(16 * width * (width + BLOCK), 2 * cost.flops)
    return cost


@dataclass(frozen=True, kw_only=True)
class ReadoutTrainer(CrossValidatedTrainer):
    """A trainer that ends by fitting the last layer's weights a."""

    metrics = reported("model", "hidden")
    solver: str = setting("ridge", one_of("ridge", "gd"), "How the last layer is trained")
    lambda2: float | str = setting(
        "auto", NON_NEGATIVE | AUTO, "Its weight decay. auto chooses on the training data."
    )
    eta2: float | str = setting(
        "auto", POSITIVE | AUTO, "gd's rate. auto is 1 / the largest curvature."
    )
    T: int = setting(10000, whole(2), "gd takes T - 1 steps")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.solver != "gd" and (self.eta2 != "auto" or self.T != ReadoutTrainer.T):
            raise InputError(
                "trainer.eta2 and trainer.T have no effect on the ridge solver.\n"
                "Add trainer.solver=gd."
            )

    def cross_validates(self, setup: Setup) -> bool:
        return self.lambda2 == "auto" and not setup.network.wide

    def readout_cost(self, setup: Setup) -> Cost:
        m1 = setup.network.neurons
        descent = Cost(flops=20.0 * self.T * m1**2 if self.solver == "gd" else 0)
        return ridge_cost(setup, setup.n, m1, self.validates_exactly(setup)) + descent


def uniform_biases(problem: Problem, name: str = "biases") -> Tensor:
    draws = problem.rng(name).uniform(-BIAS_RANGE, BIAS_RANGE, problem.network.neurons)
    return problem.tensor(draws)


def mean_products(problem: Problem, *maps: Map) -> np.ndarray:
    """The mean, over inputs and neurons, of the product of each two maps' pre-activations."""
    matrices = [u.matrix[:, :-1].T for u in maps if isinstance(u, QuadraticMap)]
    if problem.data.on_sphere and len(matrices) == len(maps):
        values, count = matrices, matrices[0].shape[1]  # φ₂ is orthonormal
    else:
        x = problem.unlabelled()
        values = [u(x) for u in maps]
        count = values[0].numel()
    flat = torch.stack([value.flatten().double() for value in values])
    return (flat @ flat.T).cpu().numpy() / count


def unit_scale(problem: Problem, u: Map) -> float:
    """The factor that gives pre-activations a root mean square of 1."""
    square = mean_products(problem, u).item()
    if not math.isfinite(square):
        raise DivergenceError("the first stage's pre-activations overflowed.")
    if square == 0:
        raise TrainingError("the first stage's pre-activations vanished.")
    return 1 / math.sqrt(square)


def fit_readout(
    settings: ReadoutTrainer,
    data: Data,
    layer: Layer,
    samples: SampleStream,
    counts: Sequence[int],
    width: int = 1,
) -> Iterator[tuple[Tensor, Fit]]:
    """For each count, minimise mean((f - y)²)/2 + λ₂|a|²/2 with f = a·layer(x)/m₁. Yields a too.

    `width` is that of the layer below, where it is large.
    """
    m1 = len(layer.b)
    for regression in regressions(layer, samples, counts, width, settings.leaves_one_out(data)):
        # The regression's weights are a/m₁.
        ridge = None if settings.lambda2 == "auto" else float(settings.lambda2) * m1**2
        tuned = {"lambda2": (regression.best_ridge() if ridge is None else ridge) / m1**2}
        history: dict[str, list[float]] = {}
        if settings.solver == "ridge":
            a = regression.solve(ridge) * m1
        else:
            steps = settings.T - 1
            a, tuned["eta2"] = descend(regression, tuned["lambda2"], settings.eta2, steps, history)
        yield a, replace(layer.fit(a), tuned=tuned, history=history)


def descend(
    regression: Regression,
    lambda2: float,
    eta2: float | str,
    steps: int,
    history: dict[str, list[float]] | None = None,
) -> tuple[Tensor, float]:
    """Gradient descent from a = ±1. The loss is quadratic, so the Gram matrix replaces the data."""
    products, correlations = regression.primal()
    m1 = len(products)
    hessian = products / m1**2
    hessian.diagonal().add_(lambda2)
    curvature = torch.linalg.eigvalsh(hessian)[-1].item()
    rate = 1 / curvature if eta2 == "auto" else float(eta2)
    if rate * curvature >= 2:
        raise DivergenceError(f"gradient descent diverges at trainer.eta2={rate:g}. Lower it.")
    a = torch.ones_like(correlations)
    a[m1 // 2 :] = -1
    for step in range(1, steps + 1):
        a -= rate * (hessian @ a - correlations / m1)
        if history is not None and step % max(1, steps // 200) == 0:
            loss = regression.mean_square + (a @ (products @ a / m1 - 2 * correlations) / m1).item()
            history.setdefault("step", []).append(step)
            history.setdefault("training_mse", []).append(loss)
    return a.to(regression.dtype), rate
