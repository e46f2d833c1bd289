"""Least squares through log n*, with intervals that count seed noise, misfit and the ladder.

Seed noise and misfit are variances, with Student's t at Satterthwaite's degrees of freedom. The
ladder's part is added in quadrature.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hierfeat.analysis.estimation.noise import of_medians, seed_noise, tame_seeds
from hierfeat.analysis.estimation.points import Point
from hierfeat.store.table import Floats, Integers

LEVEL = 0.95
MISFIT_SIGNIFICANCE = 0.01
MISFIT_AT_LEAST = 0.05  # in log n*: a smaller miss isn't worth a warning
_ROUNDING = 1e-7  # in log n*


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    def exp(self) -> "Estimate":
        return Estimate(*(math.exp(min(x, 700)) for x in (self.value, self.low, self.high)))


def with_interval(value: float, variance: float, freedom: float, ladder: Floats) -> Estimate:
    """Add in quadrature Student's interval and the ladder's error (below, above)."""
    half = special.stdtrit(freedom, (1 + LEVEL) / 2) * math.sqrt(variance) if variance else 0.0
    return Estimate(value, value - math.hypot(half, ladder[0]), value + math.hypot(half, ladder[1]))


@dataclass(frozen=True, eq=False)
class Regression:
    """Least squares of y on the columns of x, where seeds give each y a `variance`.

    Scatter about the fit beyond what the seeds and the ladder explain is a random effect, as in a
    meta-analysis. With no `freedom` anywhere (one seed), the scatter is all there is.
    """

    x: Floats
    y: Floats
    variance: Floats
    freedom: Floats  # of each variance
    ladder: Floats = field(default_factory=lambda: np.zeros((1, 2)))  # each y's; see `Point`
    correlation: Floats | None = None
    batch: Integers | None = None  # numbers the sets of y that are correlated
    curve: Integers | None = None  # numbers the sets of y from the same runs, which share a misfit
    trusted: bool = False  # whether scatter counts as misfit only where the seeds make it unlikely

    @property
    def design(self) -> Floats:
        return self.x

    @cached_property
    def weights(self) -> Floats:
        """A row for each coefficient, which is that combination of the y."""
        scale = np.linalg.norm(self.design, axis=0)
        return np.linalg.pinv(self.design / scale) / scale[:, None]

    @cached_property
    def residuals(self) -> Floats:
        return self.y - self.design @ (self.weights @ self.y)

    @property
    def spare(self) -> int:
        """How many more points there are than coefficients."""
        return len(self.y) - self.design.shape[1]

    @cached_property
    def scatter(self) -> float:
        return float(self.residuals @ self.residuals) / self.spare

    def _times_covariance(self, rows: Floats) -> Floats:
        if self.correlation is None:
            return rows * self.variance
        deviation = np.sqrt(self.variance)
        return (rows * deviation) @ self.correlation * deviation

    def _by_batch(self, parts: Floats) -> tuple[Floats, Floats]:
        """Add up the parts of a variance within each batch. Return them, and their freedom."""
        if self.batch is None:
            return parts, self.freedom
        sizes = np.bincount(self.batch)
        return np.bincount(self.batch, parts).clip(0), np.bincount(self.batch, self.freedom) / sizes

    @cached_property
    def seed_scatter(self) -> Floats:
        """Each point's share of the scatter that seed noise alone would give."""
        fitted = np.sum(self.design.T * self._times_covariance(self.weights), axis=0)
        return (self.variance - fitted) / self.spare

    @cached_property
    def _ladder_scatter(self) -> float:
        """The scatter that the ladder would give, were its errors uniform and independent."""
        unexplained = 1 - np.sum(self.design.T * self.weights, axis=0)
        return float(np.sum(unexplained * self.ladder.sum(axis=1) ** 2 / 12)) / self.spare

    @cached_property
    def p_value(self) -> float | None:
        """The chance of so much scatter if the model is right. It needs seeds to measure noise."""
        if not self.freedom.any():
            return None
        if np.abs(self.residuals).max() < _ROUNDING:
            return 1.0
        parts, freedom = self._by_batch(self.seed_scatter)
        parts, freedom = np.append(parts, self._ladder_scatter), np.append(freedom, math.inf)
        if (expected := parts.sum()) < _ROUNDING**2:
            return 0.0
        ratio = self.scatter / expected
        return float(special.fdtrc(self.scatter_freedom(), _satterthwaite(parts, freedom), ratio))

    def scatter_freedom(self) -> float:
        """It is below `spare` where the points' noise is unequal or shared."""
        if self._ladder_scatter > self.seed_scatter.sum():
            return self.spare
        spread = self._times_covariance(self.weights)
        if self.correlation is None:
            whole = self.variance @ self.variance
        else:
            whole = self.variance @ self.correlation**2 @ self.variance
        inner = spread @ self.design
        squares = whole - 2 * np.sum(self._times_covariance(spread) * self.design.T)
        squares += np.sum(inner * inner.T)
        total = self.spare * self.seed_scatter.sum()
        return float(np.clip(total**2 / max(squares, 1e-300), 1, self.spare))

    def fits_badly(self) -> bool:
        if np.abs(self.residuals).max() < MISFIT_AT_LEAST:
            return False
        return self.p_value is None or self.p_value < MISFIT_SIGNIFICANCE

    def coefficient(self, index: int) -> Estimate:
        return self._combination(self.weights[index], new_point=False)

    def predict(self, row: Floats) -> Estimate:
        """The y of a new row of the design, which has a random effect of its own."""
        return self._combination(row @ self.weights, new_point=True)

    def _misfit(self, weights: Floats, new_point: bool) -> tuple[float, float]:
        """The variance that the random effect adds to a combination of the y, and its freedom."""
        if self.trusted and (self.p_value or 0) >= MISFIT_SIGNIFICANCE:
            return 0.0, self.spare
        explained = self.seed_scatter.sum() + self._ladder_scatter * self.freedom.any()
        apart = (
            float(weights @ weights + new_point) * max(0.0, self.scatter - explained),
            self.spare,
        )
        if self.curve is None or self.curve.max() + 1 == len(self.y):
            return apart
        member = (self.curve == np.arange(self.curve.max() + 1)[:, None]).astype(float)
        left = member - member @ self.design @ self.weights  # gives each set's sum of residuals
        if (scale := np.sum((overlap := left @ member.T) ** 2)) < _ROUNDING:
            return apart
        excess = np.sum((left @ self.y) ** 2) - np.sum(left * self._times_covariance(left))
        shared = (np.sum((member @ weights) ** 2) + new_point) * excess / scale
        return max(apart, (float(shared), np.trace(overlap) ** 2 / scale))

    def _combination(self, weights: Floats, *, new_point: bool) -> Estimate:
        parts, freedom = self._by_batch(weights * self._times_covariance(weights))
        misfit, misfit_freedom = self._misfit(weights, new_point)
        parts = np.append(parts, misfit)
        # The ladder's errors aren't random, and a power law drifts through them in step: take
        # the most that they can move the value each way.
        ladder = np.broadcast_to(self.ladder, (len(weights), 2))
        most = weights.clip(0) @ ladder - weights.clip(None, 0) @ ladder[:, ::-1]
        total = _satterthwaite(parts, np.append(freedom, misfit_freedom))
        return with_interval(float(weights @ self.y), parts.sum(), total, most)


class Line(Regression):
    """The straight line through (x, y)."""

    @cached_property
    def design(self) -> Floats:
        return np.column_stack([np.ones(len(self.x)), self.x])

    @property
    def slope_weights(self) -> Floats:
        return self.weights[1]

    def slope(self) -> Estimate:
        return self.coefficient(1)

    def at(self, x: float) -> Estimate:
        return self.predict(np.array([1, x]))


def _satterthwaite(parts: Floats, freedom: Floats) -> float:
    """The degrees of freedom of a sum of independent variance estimates."""
    present = parts > 0
    inverse = np.sum((parts[present] / parts[present].sum()) ** 2 / freedom[present])
    return float(1 / max(inverse, 1e-6))


def line_through(points: Sequence[Point]) -> Line:
    x, y = np.log([[point.d for point in points], [point.n_star for point in points]])
    return Line(x, y, *seed_noise(points), np.array([point.slack for point in points]))


def exponent_of(d: ArrayLike, values: ArrayLike) -> Estimate:
    """The power of d that some values follow, such as tuned rates, from their scatter alone."""
    x = np.log(d)
    return Line(x, np.log(values), np.zeros(len(x)), np.zeros(len(x))).slope()


def corrected(line: Line) -> Estimate:
    """The k of log n* = c + k log d + a/d, which leaves too few points to measure a misfit by."""
    design = np.column_stack([line.design, np.exp(-line.x)])
    return Regression(
        design, line.y, line.variance, line.freedom, line.ladder, trusted=True
    ).coefficient(1)


def curvature(line: Line) -> Estimate:
    """The coefficient of x² in the parabola through a line's points. It needs four."""
    design = np.column_stack([line.design, (line.x - line.x.mean()) ** 2])
    noise = line.variance, line.freedom, line.ladder, line.correlation, line.batch
    return Regression(design, line.y, *noise, trusted=True).coefficient(2)


def line_of_ratios(first: Sequence[Point], second: Sequence[Point]) -> Line:
    """The line through log(first n* / second n*), for two methods at the same d.

    Methods with one seed see the same data, so their noise is correlated and partly cancels.
    """
    a, b = line_through(first), line_through(second)
    pairs = []
    shared = np.zeros(len(first))
    tames = zip(tame_seeds(first), tame_seeds(second), strict=True)
    for i, (p, q, (tame_p, tame_q)) in enumerate(zip(first, second, tames, strict=True)):
        _, in_p, in_q = np.intersect1d(p.seed[tame_p], q.seed[tame_q], return_indices=True)
        shared[i] = len(in_p) / math.sqrt(p.seeds * q.seeds)
        if len(in_p) > 1:
            pair = np.array([p.log_n[tame_p][in_p], q.log_n[tame_q][in_q]])
            pairs.append(pair - pair.mean(axis=1, keepdims=True))
    correlation = 0.0
    if pairs and (u := np.hstack(pairs)).any(axis=1).all():
        correlation = float(of_medians(u[0] @ u[1] / math.sqrt((u[0] @ u[0]) * (u[1] @ u[1]))))
    covariance = correlation * shared * np.sqrt(a.variance * b.variance)
    variance = np.maximum(a.variance + b.variance - 2 * covariance, 0)
    both = np.minimum(a.freedom, b.freedom)
    freedom = np.where(both > 0, both, a.freedom + b.freedom)
    return Line(a.x, a.y - b.y, variance, freedom, a.ladder + b.ladder[:, ::-1])
