"""Simulated experiments with a known n*, tame and wild, for `measure_designs.py` and the tests."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from hierfeat.measuring.terms import Interval, Question, Values

D = (8, 12, 16, 24, 32)
THRESHOLD, PRECISION = 0.3, 0.1

# Of d, n, the seed, the tuned values and, where it is to be chosen, the length of training.
Experiment = Callable[..., float]


@dataclass(frozen=True)
class Design:
    """At its best rate, the error falls to the threshold near n = 2d³."""

    tuned: str = ""  # the kind of key: "rate", "constant step" or "momentum"
    binary: bool = False
    spread: float = 0.15  # of the seeds, in log n*
    noise: float = 0.08  # of each run, in the log of its error
    noise_power: float = 0.0  # of d, that the noise and the spread go as
    shallow: bool = False  # whether the error falls only as the fourth root of n
    heavy_tails: bool = False  # Student's t with 3 degrees of freedom
    bend: float = 0.0  # the a of a factor exp(a/d) in n*
    stuck: float = 0.0  # the share of seeds that never learn
    slow: float = 0.0  # and that need 30 times the samples
    first_seed: str = ""  # what seed 0 does instead: "stuck" or "raises"
    slowest_raise: float = 0.0  # the share of seeds that raise at the largest d, and fewer below
    crashes: float = 0.0  # the share of runs that fail at random
    batch: int = 1  # n must be a multiple of it
    floor_below: float = 0  # smaller d than this never reach the threshold
    # With it, n* at d = 32 is 1 + this/length times as large. It is less at smaller d.
    hurry: float | None = None

    def scale(self, d: float) -> float:
        return 2 * d**3 * math.exp(self.bend / d)

    def slope(self, dimensions: list[float]) -> float:
        n_star = list(map(self.scale, dimensions))
        return float(np.polyfit(np.log(dimensions), np.log(n_star), 1)[0])

    def question(self) -> Question:
        interval = Interval(0.5, 0.9999) if self.tuned == "momentum" else Interval(1e-4, 1)
        threshold = 0.5 if self.binary else THRESHOLD
        tuned, lengthens = {"lr": interval} if self.tuned else {}, self.hurry is not None
        return Question("m", threshold, D, tuned, precision=PRECISION, lengthens=lengthens)

    def _slowdown(self, d: float, value: float) -> float:
        if self.tuned == "momentum":
            return 1 + math.log((1 - value) * d**1.5) ** 2
        ratio = value / (5 * d**-1.5)
        return math.cosh(math.log(ratio)) if ratio <= 4 else math.inf

    def _error(self, d: float, n: float, values: Values) -> float:
        """At n times the typical n*."""
        if self.tuned == "constant step":  # whose floor is proportional to the rate
            rate = values[0] * d**1.5 / 5
            return math.exp(-3 * rate * n) + 0.25 * rate if rate < 8 else math.inf
        n /= self._slowdown(d, values[0]) if values else 1
        if not n:
            return math.inf
        return THRESHOLD / n**0.25 if self.shallow else 0.02 + 0.98 / (1 + 2.5 * n**1.3)

    def experiment(self, *trial: int) -> Experiment:
        def draw(d: float, *key: int) -> tuple[float, float]:
            rng = np.random.default_rng([*trial, int(d), *key])
            return rng.standard_t(3) if self.heavy_tails else rng.standard_normal(), rng.random()

        of_seed = lru_cache(maxsize=4096)(draw)

        def run(d: float, n: int, seed: int, values: Values, length: int = 1) -> float:
            (speed, fate), size = of_seed(d, 0, seed), (d / 24) ** self.noise_power
            z, luck = draw(d, length, seed, n, *(round(1e9 * value) for value in values))
            fails = NormalDist().cdf(-speed) < self.slowest_raise * (d / D[-1]) ** 2
            fails |= self.first_seed == "raises" and not seed
            if fails or luck < self.crashes or n % self.batch:
                return math.nan
            x = n / self.scale(d) / math.exp(self.spread * speed * size)
            x /= 1 + (self.hurry or 0) * (d / D[-1]) ** 2 / length
            x /= 30 if fate > 1 - self.slow else 1
            stuck = fate < self.stuck or (self.first_seed == "stuck" and not seed)
            if self.binary:
                return float(math.log(x) > 0.3 * z and not stuck)
            error = 0.6 + 0.4 / (1 + n / d) if stuck else self._error(d, x, values)
            return max(error, 0.5 * (d < self.floor_below)) * math.exp(self.noise * z * size)

        return run


TAME = {
    "no rate": Design(),
    "the rate tuned": Design(tuned="rate"),
    "0 or 1": Design(binary=True),
    "noisier at small d": Design(noise_power=-1),
    "5 times the noise": Design(noise=0.4),
    "heavy tails": Design(heavy_tails=True),
    "bending": Design(bend=12),
    "bending a little": Design(bend=4),
}
WILD = {
    "slow seeds raise": Design(slowest_raise=0.6, spread=0.3),
    "runs crash": Design(crashes=0.15),
    "seed 0 is stuck": Design(first_seed="stuck"),
    "seed 0 raises": Design(first_seed="raises"),
    "30% never learn": Design(stuck=0.3),
    "30% are slow": Design(slow=0.3),
    "a floor at d = 8": Design(floor_below=10),
    "noise grows with d": Design(shallow=True, spread=0, noise=0.2, noise_power=1),
    "whole batches": Design(batch=32),
    "constant step, tuned": Design(tuned="constant step", noise=0.02),
    "noisy, tuned": Design(tuned="rate", spread=0.5, noise=0.15),
    "momentum, tuned": Design(tuned="momentum"),
    "stuck, 0 or 1": Design(stuck=0.2, binary=True),
    "stuck and noisy": Design(stuck=0.2, noise=0.4),
    "stuck, slow, crashing": Design(stuck=0.15, slow=0.15, crashes=0.05),
    "stuck, tuned": Design(stuck=0.3, tuned="rate"),
    "floor, batches, tuned": Design(floor_below=10, batch=32, tuned="rate"),
    "trained long enough": Design(hurry=0),
    "trained too briefly": Design(hurry=3),
    "too briefly, tuned": Design(hurry=3, tuned="rate"),
}
FLOORS = {
    "a floor at every d": Design(floor_below=99),
    "70% never learn": Design(stuck=0.7),
}
DESIGNS = TAME | WILD | FLOORS
