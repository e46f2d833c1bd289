"""The chance of success along n at one d, fitted to every seed's outcomes.

The chance is an S-shaped curve in log n, which may be skewed, start above 0 and end below 1. One
seed's outcomes are a Markov chain with that chance at each rung. Its `persistence` is 0 where each
n has fresh samples, and 1 where a success is never lost. The likelihood of a chain doesn't depend
on why it has the rungs that it has, so stopping early or refining a crossing adds no bias.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from hierfeat.analysis.tables.values import Floats, Integers

# The parameters: the centre in log n, the log of the scale, the skew, the floor, the gap between
# the ceiling and 1, and the persistence.
_LOWEST = np.array([-np.inf, -12.0, -0.9, 0.0, 0.0, 0.0])
_HIGHEST = np.array([np.inf, 4.0, 0.9, 0.99, 0.99, 1.0])
# Weak priors keep the fit finite where few rungs are mixed. The floor and the gap each cost this
# much log-likelihood per unit, so they stay 0 unless the runs ask for them.
_SCALE_SPREAD, _SKEW_SPREAD, _PLATEAU_COST = 2.0, 0.3, 10.0
_TINY, _STEP = 1e-12, 1e-6


def _chance(theta: Floats, x: Any) -> Any:
    """The chance at each x = log n, for one row of parameters or for each of several."""
    centre, log_scale, skew, floor, gap = np.moveaxis(theta[..., :5, None], -2, 0)
    z = (x - centre) * np.exp(-log_scale)
    rise = special.expit(z + skew * (np.sqrt(4 + z * z) - 2))
    return floor + (1 - floor) * (1 - gap) * rise


def _place(theta: Floats, chance: float) -> float:
    """The log n with this chance, which is infinite beyond the floor or the ceiling."""
    centre, log_scale, skew, floor, gap = theta[:5]
    rise = (chance - floor) / ((1 - floor) * (1 - gap))
    if not 0 < rise < 1:
        return math.copysign(math.inf, rise - 0.5)
    u, rest = special.logit(rise) + 2 * skew, 1 - skew**2
    return float(centre + math.exp(log_scale) * (u - skew * math.sqrt(u * u + 4 * rest)) / rest)


def _next_chance(theta: Floats, x: Floats, before: Floats, last: Floats) -> Any:
    """The chance at x, given the `last` outcome at x = `before`. It is -1 if there is none."""
    now, then, persistence = _chance(theta, x), _chance(theta, before), theta[..., 5:]
    nested = np.where(last > 0, 1.0, (now - then) / np.maximum(1 - then, _TINY))
    chance = np.where(last < 0, now, persistence * nested + (1 - persistence) * now)
    return np.clip(chance, _TINY, 1 - _TINY)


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

    @cached_property
    def _steps(self) -> tuple[Floats, Integers, Integers]:
        """The distinct (x, x before, outcome before, outcome), each row's, and their counts."""
        rung, size = np.searchsorted(self.rungs, self.n), len(self.rungs)
        first = np.diff(self.seed, prepend=-1) != 0
        before = np.where(first, 0, np.roll(rung, 1))
        last = np.where(first, 0, np.roll(self.success, 1) + 1)
        code = np.ravel_multi_index((rung, before, last, self.success), (size, size, 3, 2))
        _, row, step, count = np.unique(
            code, return_index=True, return_inverse=True, return_counts=True
        )
        x = np.log(self.rungs)
        return (
            np.array([x[rung[row]], x[before[row]], last[row] - 1, self.success[row]]),
            step,
            count,
        )

    @cached_property
    def _spacing(self) -> float:
        return float(np.median(np.diff(np.log(self.rungs)))) if len(self.rungs) > 1 else 1.0

    def _cost(self, theta: Floats) -> Any:
        (x, before, last, success), _, count = self._steps
        chance = _next_chance(theta, x, before, last)
        _, log_scale, skew, floor, gap, _ = theta.T
        scale = (log_scale - math.log(self._spacing / 2)) / _SCALE_SPREAD
        prior = (scale**2 + (skew / _SKEW_SPREAD) ** 2) / 2 + _PLATEAU_COST * (floor + gap)
        return prior - np.log(np.where(success > 0, chance, 1 - chance)) @ count

    @cached_property
    def _theta(self) -> Floats:
        from scipy import optimize

        x, (won, runs) = np.log(self.rungs), self.counts
        starts = [
            [centre, math.log(self._spacing * scale), 0, 0, gap, 0.5]
            for centre in np.linspace(x[0], x[-1], min(2 * len(x) - 1, 41))
            for scale in (0.25, 1, 4)
            for gap in (0, min(1 - (won[-3:].sum() / runs[-3:].sum()), 0.9))
        ]
        start = np.array(starts[int(np.argmin(self._cost(np.array(starts))))])
        units = np.array([math.exp(start[1]), 1, 0.5, 0.1, 0.1, 0.5])

        def cost_and_slope(scaled: Floats) -> tuple[float, Floats]:
            cost = self._cost(_neighbours(scaled * units))
            return cost[0], (cost[1:] - cost[0]) / _STEP * units

        # Just inside the upper bounds, as the slope is taken by a step upwards.
        bounds = optimize.Bounds(_LOWEST / units, (_HIGHEST - 2 * _STEP) / units)
        found = optimize.minimize(cost_and_slope, start / units, jac=True, bounds=bounds)
        return found.x * units

    def at(self, n: Floats) -> Floats:
        """The fitted chance at each n."""
        return _chance(self._theta, np.log(n))

    def log_n(self, chance: float) -> float:
        return _place(self._theta, chance)

    @property
    def ceiling(self) -> float:
        return float(1 - (1 - self._theta[3]) * self._theta[4])

    @property
    def width(self) -> float | None:
        """The factor in n from a tenth of the rise to nine tenths, or None for a jump."""
        if self.jump:
            return None
        rise = self._theta * [1, 1, 1, 0, 0, 1]
        return math.exp(min(_place(rise, 0.9) - _place(rise, 0.1), 700))

    def noise(self, chance: float) -> tuple[float, Floats]:
        """The variance of `log_n(chance)`, and each seed's share of its error.

        It is the larger of the model's variance and that of the seeds' shares, which needs no
        model of how one seed's rungs depend on each other.
        """
        theta, ((x, before, last, success), step, count) = self._theta, self._steps
        free = (theta > _LOWEST + 1e-4) & (theta < _HIGHEST - 1e-4)
        free[:3] = True
        chances = _next_chance(_neighbours(theta), x, before, last)
        p, slopes = chances[0], (chances[1:] - chances[0])[free] / _STEP
        prior = np.array([1e-6, _SCALE_SPREAD**-2, _SKEW_SPREAD**-2, 0, 0, 12])
        prior[3:5] = _PLATEAU_COST**2
        information = (slopes * count / (p * (1 - p))) @ slopes.T + np.diag(prior[free])
        places = np.array([_place(each, chance) for each in _neighbours(theta)])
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
        x = np.log(self.rungs)
        expected = _next_chance(self._theta, x, x[seen], np.take_along_axis(outcome, seen, 1))
        return np.where(outcome >= 0, outcome, expected).mean(axis=0)
