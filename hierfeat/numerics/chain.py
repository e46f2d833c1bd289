"""Online SGD for one neuron on Gaussian inputs, as a Markov chain in the overlap m = w·θ.

A sample matters only through its coordinate u along w, its coordinate v along the rest of θ, and
what is left in the other d - 2 directions. So a step costs the same at any d.

With q = √(1 - m²) and c = (rate/batch)·g(mu + qv)·σ′(u) for each sample, a plain step is
m ← (m + q·Σcv) / √(1 + (Σcv)² + χ²·Σc²).
"""

import importlib.util
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Chain:
    d: int
    batch: int
    rate: float
    link: np.ndarray  # the target's coefficients, from the constant up
    slope: np.ndarray | None  # σ′ as a table from `smoothed_slope`, or None for a ReLU
    noise: float = 0.0
    lookahead: float = 0.0
    lookaheads: int = 0  # any need a batch of 1

    def draws(self, rng: np.random.Generator, steps: int) -> list[np.ndarray]:
        """Return u, v, the labels' noise, and the rest of x, each with a row for each step.

        The rest is one χ² for a step. Where each sample's length matters, it is instead that
        sample's coordinate along the step so far, and a χ² for the d - 3 directions beyond.
        """
        shape = steps, self.batch
        each = bool(self.lookaheads) or (self.slope is not None and self.slope.shape[1] > 1)
        u, v = rng.standard_normal((2, *shape))
        errors = self.noise * rng.standard_normal(shape) if self.noise else np.zeros(shape)
        along = rng.standard_normal(shape) if each else np.zeros((steps, 0))
        rest = 2 * rng.standard_gamma((self.d - 2 - each) / 2, shape if each else (steps, 1))
        return [u, v, errors, along, rest]

    def advance(self, m: float, draws: list[np.ndarray], compiled: bool = True) -> float:
        """Return the overlap after these steps. numba, if it is there, gives the same bits."""
        slope = np.zeros((0, 0)) if self.slope is None else np.ascontiguousarray(self.slope)
        arrays: list[Any] = [*draws, self.link, slope]
        steps: Any = compiled_steps() if compiled else None
        if steps is None:  # Python is several times faster on lists
            steps, arrays = _steps, [array.tolist() for array in arrays]
        keys = self.rate / self.batch, self.lookahead / self.rate, self.lookaheads
        return float(steps(m, *arrays, *keys))


@cache
def compiled_steps() -> Callable[..., float] | None:
    """None without numba. Loading it takes as long as hundreds of small cells."""
    if not importlib.util.find_spec("numba"):
        return None
    table = "f8[:, ::1]"
    signature = f"(f8, {', '.join([table] * 5)}, f8[::1], {table}, f8, f8, i8)"
    numba = importlib.import_module("numba")
    kernel: Callable[..., float] = numba.njit(signature, cache=True)(_steps)
    return kernel


def _steps(
    m: float,
    us: Any,
    vs: Any,
    errors: Any,
    alongs: Any,
    rests: Any,
    link: Any,
    slope: Any,
    rate: float,
    ahead: float,
    lookaheads: int,
) -> float:
    for step in range(len(us)):
        q = math.sqrt(max(0.0, 1 - m * m))
        each = len(alongs[step]) > 0
        towards, across = 0.0, 0.0  # the step along the rest of θ, and its square off the plane
        for i in range(len(us[step])):
            u, v = us[step][i], vs[step][i]
            along, rest = (alongs[step][i], rests[step][i]) if each else (0.0, 0.0)
            square = u * u + v * v + along * along + rest
            z, y = m * u + q * v, 0.0
            for power in range(len(link) - 1, -1, -1):
                y = y * z + link[power]
            c = 0.0
            for _ in range(lookaheads + 1):
                at = u + ahead * c * square
                pull = 1.0 if len(slope) == 0 and at > 0 else 0.0
                for power in range(len(slope) - 1, -1, -1):
                    term = 0.0
                    for j in range(len(slope[power]) - 1, -1, -1):
                        term = term * square + slope[power][j]
                    pull = pull * at + term
                c = rate * (y + errors[step][i]) * pull
            towards += c * v
            if each:
                length = math.sqrt(across) + c * along
                across = length * length + c * c * rest
            else:
                across += c * c * rests[step][0]
        size = 1 + towards * towards + across
        if not size < math.inf:
            return math.nan
        m = (m + q * towards) / math.sqrt(size)
    return m
