"""A kernel's learning curve on the sphere, from its spectrum.

The formula is that of Canatar, Bordelon and Pehlevan (2021) and Simon et al. (2023).

An eigenvalue is a sum of positive terms of the kernel's power series, because quadrature cancels
at large d.
"""

from dataclasses import dataclass

import numpy as np

from hierfeat.errors import TrainingError
from hierfeat.numerics.deferred import optimize, torch
from hierfeat.numerics.harmonics import dimension, power_weights
from hierfeat.numerics.kernels.functions import Kernel

POWERS = 2**14
MAX_DEGREE = 256
MAX_DIMENSION = 1e60  # degrees with more harmonics than this act only as a ridge


def power_series(kernel: Kernel) -> np.ndarray:
    """The a_j ≥ 0 in K = Σ a_j (x·x′/d)^j, by Cauchy's formula just inside the unit circle."""
    points = 16 * POWERS
    radius = 1e-16 ** (1 / points)  # aliasing is then below rounding
    circle = radius * np.exp(2j * np.pi * np.arange(points // 2 + 1) / points)
    values = kernel.of_products(torch.from_numpy(circle), 1.0, 1.0).numpy()
    series = np.fft.irfft(values.conj())[:POWERS]
    series[series < 1e-15 * np.abs(values).max()] = 0  # so that absent degrees are exactly absent
    return np.asarray(series / radius ** np.arange(POWERS))


def _degrees(d: int) -> list[int]:
    return [k for k in range(MAX_DEGREE) if dimension(d, k) < MAX_DIMENSION]


@dataclass(frozen=True)
class KernelSpectrum:
    eigenvalues: np.ndarray  # λ_k
    dimensions: np.ndarray  # N(d,k)
    remainder: float  # the trace of the higher degrees

    @classmethod
    def of(cls, kernel: Kernel, d: int) -> "KernelSpectrum":
        """Every λ_k is a sum of positive terms, so it stays accurate where quadrature cancels."""
        series = power_series(kernel)
        powers = np.arange(POWERS)
        traces = np.array([series @ power_weights(d, k, powers) for k in _degrees(d)])
        one = torch.ones(1, 1, dtype=torch.float64)
        return cls.from_traces(traces, kernel.of_products(one, 1.0, 1.0, same=True).item(), d)

    @classmethod
    def from_traces(cls, traces: np.ndarray, total: float, d: int) -> "KernelSpectrum":
        """`traces` are the kernel's first Gegenbauer coefficients, and `total` is K(x, x)."""
        dimensions = np.array([float(dimension(d, k)) for k in _degrees(d)])
        traces = traces[: len(dimensions)]
        remainder = total - traces.sum() if total - traces.sum() > 1e-12 * total else 0.0
        return cls(traces / dimensions, dimensions, float(remainder))

    @property
    def trace(self) -> float:
        return float(self.eigenvalues @ self.dimensions) + self.remainder

    def test_error(self, variances: np.ndarray, n: int, ridge: float, noise: float) -> float:
        """The expected MSE on clean labels, for a target with these variances by degree."""
        values, counts = self.eigenvalues, self.dimensions
        ridge = max(ridge + self.remainder, 1e-30 * self.trace)

        def excess(log_kappa: float) -> float:
            kappa = np.exp(log_kappa)
            return float(counts @ (values / (values + kappa)) + ridge / kappa - n)

        bracket = np.log([ridge / n / 2, 2 * (ridge + self.trace) / n])
        kappa = np.exp(optimize.brentq(excess, *bracket, xtol=1e-13))
        learned, missed = values / (values + kappa), kappa / (values + kappa)
        if noise and self.remainder and learned[-2:].max() > 0.1:
            raise TrainingError(
                f"n is so large that degrees above {len(values) - 1} fit the noise."
            )
        # n - Σ N·L², rewritten with the equation for κ so that nothing cancels.
        slack = counts @ (learned * missed) + ridge / kappa
        shared = min(len(variances), len(values))
        bias = missed[:shared] ** 2 @ variances[:shared] + variances[shared:].sum()
        return float((n * bias + noise**2 * (counts @ learned**2)) / slack)

    def best_ridge(self, variances: np.ndarray, n: int, noise: float) -> float:
        """The ridge of least expected error, which is what cross-validation estimates."""

        def error(ridge: float) -> float:
            try:
                return self.test_error(variances, n, ridge, noise)
            except TrainingError:  # a ridge small enough to fit the noise is never the best
                return np.inf

        exponents = np.arange(-12, np.log10(n) + 2, 0.125)
        return float(min([0.0, *self.trace * 10**exponents], key=error))
