"""One neuron σ(w·x), as online SGD trains it."""

import math
from functools import lru_cache

import numpy as np

from hierfeat.activations import Matched
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.neuron import Slope, smoothed_slope
from hierfeat.numerics.polynomials import Polynomial
from hierfeat.numerics.streams import Map
from hierfeat.problems import Fit, Problem
from hierfeat.targets.base import TargetFunction
from hierfeat.targets.expansion import link_exponents
from hierfeat.targets.features import LinearFeatures


def activation(problem: Problem) -> Map:
    """Return σ, elementwise: the standardised link, unless another activation was chosen."""
    if not isinstance(problem.activation, Matched):
        return problem.activation.outer
    f = problem.function
    return lambda t: (f.link(t[:, None]) - f.mean) / f.std


def link_coefficients(function: TargetFunction) -> np.ndarray:
    """Those of a standardised polynomial link of one variable, from the constant up."""
    assert isinstance(function.link, Polynomial)
    coefficients = np.zeros(function.link.degree + 1)
    for monomial, coefficient in function.link.terms:
        coefficients[len(monomial)] = coefficient
    coefficients[0] -= function.mean
    return coefficients / function.std


def slope(problem: Problem, smoothing: float, d: int | None = None) -> Slope | np.ndarray:
    """Return σ′ in the fastest form that `neuron_steps` takes. `d` replaces the problem's."""
    link, sigma = problem.function.link, activation(problem)
    if isinstance(problem.activation, Matched) and isinstance(link, Polynomial):
        return _table(link, tuple(link_coefficients(problem.function)), smoothing, d or problem.d)
    if getattr(problem.activation, "sigma1", None) == "relu":
        return lambda u: u > 0

    def by_autograd(u: np.ndarray) -> np.ndarray:
        t = torch.from_numpy(u).requires_grad_()
        with torch.enable_grad():
            return torch.autograd.grad(sigma(t).sum(), t)[0].numpy()

    return by_autograd


@lru_cache(64)  # it takes longer than a small cell
def _table(
    link: Polynomial, standardised: tuple[float, ...], smoothing: float, d: int
) -> np.ndarray:
    table = smoothed_slope(np.polynomial.Polynomial(standardised), smoothing, d)
    # Smoothing shrinks the signal by this factor, so that one rate suits every λ.
    exponents = link_exponents(link, 1)
    return table * (1 + smoothing**2) ** (exponents.information / 2 if exponents else 0)


def starting_point(problem: Problem, typical: bool) -> np.ndarray:
    """A random unit vector. If `typical`, its overlap with the target's is exactly d^(-1/2)."""
    w = problem.rng("weights").standard_normal(problem.d)
    if typical:
        assert isinstance(problem.function.features, LinearFeatures)
        truth = problem.function.features.directions[0]
        truth = truth / np.linalg.norm(truth)
        w -= (w @ truth) * truth
        w = truth + math.sqrt(problem.d - 1) * w / np.linalg.norm(w)
    return w / np.linalg.norm(w)


def neuron_fit(problem: Problem, w: Tensor) -> Fit:
    hidden, sigma = LinearFeatures(w.cpu().numpy()[None]), activation(problem)
    return Fit(lambda x: sigma(hidden(x)[:, 0]), hidden, weights={"w": w})
