"""How uncertain each log n* is from its seeds, and how points that share seeds move together."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

from hierfeat.analysis.estimation.crossings import Point
from hierfeat.store.table import Floats

WILD_DEVIATIONS = 5.0
WILD_AT_LEAST = math.log(3)  # so that crossing one rung later on a doubling ladder isn't wild
RATE_FREEDOM = 10  # a rate's variance comes from a model too, so few seeds don't leave it unknown


def near_the_median(distances: Sequence[Floats]) -> list[NDArray[np.bool_]]:
    """Mark the seeds that aren't wild, given their distances from the median in each sample."""
    # The middle seed of an odd number is at no distance, and says nothing about the spread.
    pooled = np.concatenate([np.sort(each)[len(each) % 2 :] for each in distances])
    typical = np.quantile(pooled, 0.5, method="lower") / special.ndtri(0.75) if pooled.size else 0
    limit = max(WILD_DEVIATIONS * typical, WILD_AT_LEAST)
    return [(each <= limit) | (len(each) < 3) for each in distances]


def tame_seeds(points: Sequence[Point]) -> list[NDArray[np.bool_]]:
    """Mark, at each d, the seeds that are near enough to the median to measure its noise."""
    near = near_the_median([np.abs(point.log_n - math.log(point.n_star)) for point in points])
    return [each | (point.variance is not None) for point, each in zip(points, near, strict=True)]


def _median_variance(count: int) -> float:
    """The variance of the median of standard normal draws, to within 1%."""
    return 1 / count if count <= 2 else math.pi / (2 * count + (1 if count % 2 else 2.5))


def seed_noise(points: Sequence[Point]) -> tuple[Floats, Floats]:
    """The variance of each log n*, and its degrees of freedom. A lone seed borrows the others'."""
    samples = [p.log_n[tame] for p, tame in zip(points, tame_seeds(points), strict=True)]
    freedom = np.array([max(len(sample) - 1.0, 0) for sample in samples])
    spread = np.array([sample.var(ddof=1) if len(sample) > 1 else 0.0 for sample in samples])
    if freedom.any() and (alone := freedom == 0).any():
        spread[alone] = spread @ freedom / freedom.sum()
        freedom[alone] = freedom.sum() / alone.sum()
    variance = spread * [_median_variance(max(len(sample), 1)) for sample in samples]
    for i, point in enumerate(points):
        if point.variance is not None:
            variance[i], freedom[i] = point.variance, max(point.seeds - 1, RATE_FREEDOM)
    return variance, freedom


def of_medians(correlation: Floats) -> Floats:
    """Medians are less correlated than the draws: this is the limit for many normal draws."""
    return 2 / math.pi * np.arcsin(np.clip(correlation, -1, 1))


def correlations(points: Sequence[Point]) -> Floats:
    """The correlation of each pair of log n*. Points at one d share the seeds of one number."""
    seeds = np.unique(np.concatenate([point.seed for point in points]))
    moves = np.zeros((len(points), len(seeds)))
    for row, point, tame in zip(moves, points, tame_seeds(points), strict=True):
        if tame.any() and np.ptp(log_n := point.log_n[tame]) > 1e-12:
            row[np.searchsorted(seeds, point.seed[tame])] = log_n - log_n.mean()
            row /= np.linalg.norm(row)
    d = np.array([point.d for point in points])
    correlation = moves @ moves.T * (d == d[:, None])
    if all(point.variance is None for point in points):
        correlation = of_medians(correlation)
    np.fill_diagonal(correlation, 1)
    return correlation
