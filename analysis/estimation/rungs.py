"""One d's learning curve in logarithms: its mean over seeds, and how its rungs move together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hierfeat.analysis.estimation.regression import Line
from hierfeat.store.table import Floats

_STILL = 1e-9  # seeds that differ by less, in log error, are one curve


@dataclass(frozen=True, eq=False)
class Rungs:
    n: Floats
    log_value: Floats  # a row for each seed and a column for each n; NaN where there is no run

    @cached_property
    def _ran(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.log_value)

    @cached_property
    def _inverse(self) -> Floats:
        """Solves least squares for log value = the rung's term + the seed's, given the seeds'."""
        shares = self._ran / self._ran.sum(axis=1, keepdims=True)
        normal = np.diag(self._ran.sum(axis=0)) - shares.T @ self._ran
        return np.linalg.inv(normal + 1)  # the 1 makes the rungs' terms add up to 0

    def _within_seeds(self, values: Floats) -> Floats:
        return np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True))

    @cached_property
    def mean(self) -> Floats:
        """The mean over seeds. Each has an offset of its own, so one that stops leaves no step."""
        shape = self._inverse @ self._within_seeds(self.log_value).sum(axis=0)
        return shape + np.nanmean(self.log_value - shape, axis=1).mean()

    @cached_property
    def _moves(self) -> Floats:
        """How far each seed moves the mean curve, apart from lifting all of it."""
        return self._within_seeds(self.log_value - self.mean) @ self._inverse

    @property
    def has_seed_noise(self) -> bool:
        return bool(np.abs(self._moves).max() > _STILL)

    def line(self) -> Line:
        """The line through the mean. Its noise is the seeds' covariance, whatever that is."""
        seeds, size = self.log_value.shape
        x, nothing = np.log(self.n), np.zeros(size)
        if not self.has_seed_noise:
            return Line(x, self.mean, nothing, nothing)
        covariance = self._moves.T @ self._moves * seeds / (seeds - 1)
        variance = np.maximum(np.diag(covariance), _STILL**4)
        return Line(
            x,
            self.mean,
            variance,
            nothing + seeds - 1,
            correlation=covariance / np.sqrt(np.outer(variance, variance)),
            batch=np.zeros(size, np.intp),
        )

    def line_of_one_seed(self) -> Line:
        """The same with the scatter for noise, correlated as if larger n held the smaller's data.

        For an efficient estimator, the squared errors at n < m then have the correlation n/m.
        """
        x, ones = np.log(self.n), np.ones(len(self.n))
        correlation, batch = np.exp(-np.abs(x - x[:, None])), np.zeros(len(x), np.intp)
        unit = Line(x, self.mean, ones, ones, correlation=correlation, batch=batch)
        variance, freedom = unit.scatter / unit.seed_scatter.sum(), unit.scatter_freedom()
        return Line(
            x, self.mean, variance * ones, freedom * ones, correlation=correlation, batch=batch
        )
