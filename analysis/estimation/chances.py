"""The chance of success along n at one d, fitted to every seed's outcomes.

The chance is an S-shaped curve in log n, which may be skewed, start above 0 and end below 1. One
seed's outcomes are a Markov chain with that chance at each rung. Its `persistence` is 0 where each
n has fresh samples, 1 where a success is never lost, and grows along n where some seeds are
trapped. The likelihood of a chain doesn't depend on why it has the rungs that it has, so stopping
early or refining a crossing adds no bias.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from hierfeat.store.table import Floats, Integers

# The parameters: the centre in log n, the log of the scale, the lower and the upper tail, the
# floor, the gap between the ceiling and 1, and the persistence at the floor and at the ceiling.
_LOWEST = np.array([-np.inf, -12.0, -1.0, -1.0, 0.0, 0.0, 0.0, 0.0])
_HIGHEST = np.array([np.inf, 4.0, 2.0, 2.0, 0.99, 0.99, 1.0, 1.0])
# Weak priors keep the fit finite where few rungs are mixed. A tail of 0 is the logistic curve's,
# and one of 0.165 is the normal's. The floor and the gap each cost this much log-likelihood per
# unit, so they stay 0 unless the runs ask for them.
_SCALE_SPREAD, _TAIL, _TAIL_SPREAD, _PLATEAU_COST = 2.0, 0.08, 0.3, 10.0
_PRECISION = np.array(
    [1e-6, _SCALE_SPREAD**-2, *[_TAIL_SPREAD**-2] * 2, *[_PLATEAU_COST**2] * 2, 12, 12]
)
_TINY, _STEP = 1e-12, 1e-6


def _stretch(z: Any, lower: Any, upper: Any) -> Any:
    """Lighten each tail as Stukel (1988) does. The opposite tails undo it."""
    tail = np.where(z < 0, lower, upper)
    size = np.maximum(np.abs(tail), _TINY)
    u = size * np.abs(z)
    return np.copysign(np.where(tail > 0, np.expm1(np.minimum(u, 50)), np.log1p(u)) / size, z)


def _rise(theta: Floats, x: Floats) -> tuple[Any, Any]:
    """How far the curve has risen at each x = log n, and its chance, for each row of parameters."""
    centre, log_scale, lower, upper, floor, gap = (theta[..., i, None] for i in range(6))
    rise = special.expit(_stretch((x - centre) * np.exp(-log_scale), lower, upper))
    return rise, floor + (1 - floor) * (1 - gap) * rise


def _place(theta: Floats, chance: float) -> Any:
    """The log n with this chance, which is infinite beyond the floor or the ceiling."""
    centre, log_scale, lower, upper, floor, gap = theta.T[:6]
    rise = np.clip((chance - floor) / ((1 - floor) * (1 - gap)), 0, 1)
    z = np.where(rise % 1 == 0, special.logit(rise), _stretch(special.logit(rise), -lower, -upper))
    return centre + np.exp(log_scale) * z


def _next_chance(theta: Floats, x: Floats, rung: Integers, before: Integers, last: Any) -> Any:
    """The chance at a rung, given the `last` outcome, at the rung `before`. It is -1 if none."""
    rise, chances = _rise(theta, x)
    now, then = chances[..., rung], chances[..., before]
    early, late = theta[..., 6:7], theta[..., 7:8]
    persistence = (early + (late - early) * rise[..., rung]) * (last >= 0)
    nested = np.where(last > 0, 1.0, (now - then) / np.maximum(1 - then, _TINY))
    return (now + persistence * (nested - now)).clip(_TINY, 1 - _TINY)


def _neighbours(theta: Floats) -> Floats:
    return theta + np.vstack([np.zeros(len(theta)), _STEP * np.eye(len(theta))])


@dataclass(frozen=True, eq=False)
class Chance:
    """The runs at one d, sorted by seed and n, and the curve through their success rates."""

    seed: Integers
    n: Floats
    success: NDArray[np.bool_]

    @cached_property
    def rungs(self) -> Floats:
        return np.unique(self.n)

    @cached_property
    def seeds(self) -> Integers:
        return np.unique(self.seed)

    @cached_property
    def counts(self) -> tuple[Any, Any]:
        """The successes and the runs at each rung."""
        rung = np.searchsorted(self.rungs, self.n)
        return np.bincount(rung, self.success), np.bincount(rung)

    @cached_property
    def jump(self) -> tuple[float, float] | None:
        """If all runs fail up to one rung and succeed from the next, those two in log n."""
        last = self.n[~self.success].max(initial=0)
        first = self.n[self.success].min(initial=math.inf)
        if last >= first:
            return None
        return math.log(last) if last else -math.inf, math.log(first)

    @property
    def runs_at_jump(self) -> int:
        """The runs on the thinner side of its jump. Too few can't show that the chance jumps."""
        won, runs = self.counts
        first = int(np.argmax(won > 0))
        return int(runs[first - 1 : first + 1].min())

    @cached_property
    def _steps(self) -> tuple[Integers, Integers, Integers]:
        """The distinct (rung, rung before, outcome before, outcome), each row's, and counts."""
        rung, size = np.searchsorted(self.rungs, self.n), len(self.rungs)
        first = np.diff(self.seed, prepend=-1) != 0
        before = np.where(first, 0, np.roll(rung, 1))
        last = np.where(first, 0, np.roll(self.success, 1) + 1)
        code = np.ravel_multi_index((rung, before, last, self.success), (size, size, 3, 2))
        _, row, step, count = np.unique(
            code, return_index=True, return_inverse=True, return_counts=True
        )
        return np.array([rung, before, last - 1, self.success])[:, row], step, count

    @cached_property
    def _spacing(self) -> float:
        return float(np.median(np.diff(np.log(self.rungs)))) if len(self.rungs) > 1 else 1.0

    def _chances(self, theta: Floats) -> Any:
        """The chance of success at each distinct step."""
        return _next_chance(theta, np.log(self.rungs), *self._steps[0][:3])

    def _cost(self, theta: Floats) -> Any:
        (*_, success), _, count = self._steps
        chance, usual = self._chances(theta), [math.log(self._spacing / 2), _TAIL, _TAIL]
        prior = (theta[:, 1:4] - usual) ** 2 @ _PRECISION[1:4] / 2
        prior += _PLATEAU_COST * (theta[:, 4] + theta[:, 5])
        prior -= theta[:, 1]  # as in REML: fitting the centre would otherwise shrink the scale
        return prior - np.log(np.where(success, chance, 1 - chance)) @ count

    @cached_property
    def _theta(self) -> Floats:
        from scipy import optimize

        x, (won, runs) = np.log(self.rungs), self.counts
        starts = [
            [centre, math.log(self._spacing * scale), _TAIL, _TAIL, 0, gap, 0.5, 0.5]
            for centre in np.linspace(x[0], x[-1], min(2 * len(x) - 1, 41))
            for scale in (0.25, 1, 4)
            for gap in (0, min(1 - (won[-3:].sum() / runs[-3:].sum()), 0.9))
        ]
        start = np.array(starts[int(np.argmin(self._cost(np.array(starts))))])
        units = np.array([math.exp(start[1]), 0.5, 0.5, 0.5, 0.05, 0.05, 0.5, 0.5])

        def cost_and_slope(scaled: Floats) -> tuple[float, Floats]:
            cost = self._cost(_neighbours(scaled * units))
            return cost[0], (cost[1:] - cost[0]) / _STEP * units

        # Just inside the upper bounds, as the slope is taken by a step upwards.
        bounds = optimize.Bounds(_LOWEST / units, (_HIGHEST - 2 * _STEP) / units)
        found = optimize.minimize(cost_and_slope, start / units, jac=True, bounds=bounds, tol=1e-7)
        return found.x * units

    def at(self, n: Floats) -> Floats:
        """The fitted chance at each n."""
        return _rise(self._theta, np.log(n))[1]

    def log_n(self, chance: float) -> float:
        return float(_place(self._theta, chance))

    @property
    def ceiling(self) -> float:
        return float(1 - (1 - self._theta[4]) * self._theta[5])

    @property
    def width(self) -> float | None:
        """The factor in n from a chance of 0.1 to 0.9, or None for a jump.

        Where the floor or the ceiling is in the way, it is a tenth of the rise from that end.
        """
        if self.jump:
            return None
        floor, ceiling = self._theta[4], self.ceiling
        low = 0.1 if floor < 0.07 else floor + (ceiling - floor) / 10
        high = 0.9 if ceiling > 0.93 else ceiling - (ceiling - floor) / 10
        return math.exp(min(abs(self.log_n(high) - self.log_n(low)), 700))

    def noise(self, chance: float) -> tuple[float, Floats]:
        """The variance of `log_n(chance)`, and each seed's share of its error.

        It is the larger of the model's variance and that of the seeds' shares, which needs no
        model of how one seed's rungs depend on each other.
        """
        theta, ((*_, success), step, count) = self._theta, self._steps
        free = (theta > _LOWEST + 1e-4) & (theta < _HIGHEST - 1e-4)
        free[:4] = True
        chances = self._chances(_neighbours(theta))
        p, slopes = chances[0], (chances[1:] - chances[0])[free] / _STEP
        information = (slopes * count / (p * (1 - p))) @ slopes.T + np.diag(_PRECISION[free])
        places = _place(_neighbours(theta), chance)
        gradient = np.clip((places[1:] - places[0])[free] / _STEP, -1e6, 1e6)
        weights = np.linalg.lstsq(information, gradient, rcond=1e-15)[0]
        each_step = weights @ slopes * (success - p) / (p * (1 - p))
        shares = np.bincount(np.searchsorted(self.seeds, self.seed), each_step[step])
        robust = len(shares) * shares.var(ddof=1) if len(shares) > 1 else 0.0
        return max(float(weights @ gradient), robust), shares.astype(float)

    @cached_property
    def rates(self) -> Floats:
        """The success rate at each rung. A seed that skipped it counts as the fit expects."""
        shape = len(self.seeds), len(self.rungs)
        outcome = np.full(shape, -1.0)
        seed, rung = np.searchsorted(self.seeds, self.seed), np.searchsorted(self.rungs, self.n)
        outcome[seed, rung] = self.success
        seen = np.maximum.accumulate(np.where(outcome >= 0, np.arange(shape[1]), 0), axis=1)
        last = np.take_along_axis(outcome, seen, 1)
        expected = _next_chance(self._theta, np.log(self.rungs), np.arange(shape[1]), seen, last)
        return np.where(outcome >= 0, outcome, expected).mean(axis=0)


def chance_of(seed: Integers, n: Floats, success: NDArray[np.bool_]) -> Chance:
    """`measure` fits every d after each round, so the fit of runs that haven't changed is kept."""
    return _remembered(np.array([seed, n, success], float).tobytes())


@lru_cache(maxsize=64)
def _remembered(content: bytes) -> Chance:
    seed, n, success = np.frombuffer(content).reshape(3, -1)
    return Chance(seed.astype(np.intp), n, success.astype(bool))
