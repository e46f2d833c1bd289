"""Spherical harmonics and Gegenbauer polynomials on the sphere of radius √d."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hierfeat.numerics.deferred import integrate, special


def dimension(d: int, k: int) -> int:
    """N(d,k), the dimension of the spherical harmonics of degree k."""
    return math.comb(k + d - 1, d - 1) - math.comb(k + d - 3, d - 1)


def gegenbauer_series(coefficients: Sequence[float], t: Any, d: int) -> Any:
    """Σ c_k Q_k(t) for an array or tensor of inner products t, with Q_k(d) = 1."""
    cosine = t / d
    previous, current = 1.0, cosine
    total = coefficients[0] + 0 * cosine
    for k, coefficient in enumerate(coefficients[1:], start=1):
        if coefficient:
            total = total + coefficient * current
        if k + 1 < len(coefficients):
            following = ((2 * k + d - 2) * cosine * current - k * previous) / (k + d - 2)
            previous, current = current, following
    return total


def gegenbauer(k: int, t: Any, d: int) -> Any:
    """Q_k(t). By the addition theorem, Q_k(x·v) = φ_k(x)·φ_k(v)/N(d,k)."""
    return gegenbauer_series([0.0] * k + [1.0], t, d)


def sphere_average(function: Callable[[float], Any], d: int) -> Any:
    """E function(x·v) for independent x and v on the sphere."""
    # The density is smooth in the angle. The breaks are activations' kinks and the bulk's edge.
    breaks = [z / math.sqrt(d) for z in (-8, -1, 0, 1, 8) if z * z < d]
    integral, _ = integrate.quad_vec(
        lambda angle: function(d * math.sin(angle)) * math.cos(angle) ** (d - 2),
        -math.pi / 2,
        math.pi / 2,
        points=np.arcsin(breaks),
        epsabs=1e-14,
        epsrel=1e-12,
    )
    return integral / special.beta(0.5, (d - 1) / 2)


def gegenbauer_coefficients(function: Callable[[float], float], d: int, degree: int) -> np.ndarray:
    """c_0, ..., c_degree of function(t) = Σ c_k Q_k(t), by quadrature. For low degrees."""
    roots = np.sqrt([float(dimension(d, k)) for k in range(degree + 1)])

    def projections(t: float) -> np.ndarray:
        return function(t) * roots * [gegenbauer(k, t, d) for k in range(degree + 1)]

    return roots * sphere_average(projections, d)


def power_weights(d: int, k: int, powers: np.ndarray) -> np.ndarray:
    """The coefficient of Q_k in (t/d)^j, for each j in `powers`.

    The closed form has no cancellation, so it is accurate at any d, and never negative.
    """
    present = (powers >= k) & ((powers - k) % 2 == 0)
    j = powers[present]
    logs = special.gammaln(j + 1) - j * math.log(2) - special.gammaln((j - k) / 2 + 1)
    logs += special.gammaln(d / 2) - special.gammaln((d + j + k) / 2) + math.log(dimension(d, k))
    weights = np.zeros(len(powers))
    weights[present] = np.exp(logs)
    return weights


def times_q2(coefficients: np.ndarray, d: int) -> np.ndarray:
    """Return the Gegenbauer coefficients of Q₂·Σ c_k Q_k, cut to the same length."""
    k = np.arange(len(coefficients) + 2)
    product = np.append(coefficients, [0, 0])
    for _ in range(2):  # (t/d)·Q_k = ((k + d - 2)·Q_{k+1} + k·Q_{k-1})/(2k + d - 2)
        share = product / (2 * k + d - 2)
        product = np.roll(share * (k + d - 2), 1) + np.roll(share * k, -1)
    return (d * product[:-2] - coefficients) / (d - 1)
