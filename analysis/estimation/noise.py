"""How uncertain each log n* is from its seeds, and how points that share seeds move together."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

from hierfeat.analysis.estimation.points import Point
from hierfeat.store.table import Floats

WILD_DEVIATIONS = 5.0
WILD_AT_LEAST = math.log(3)  # so that crossing one rung later on a doubling ladder isn't wild
BORROWED_SEEDS = 30
RATE_FREEDOM = 10  # a rate's variance comes from a model too, so few seeds don't leave it unknown


def near_the_median(distances: Sequence[Floats]) -> list[NDArray[np.bool_]]:
    """Mark the seeds that aren't wild, given their distances from the median in each sample."""
    # The middle seed of an odd number is at no distance, and says nothing about the spread.
    pooled = np.concatenate([np.sort(each)[len(each) % 2 :] for each in distances])
    typical = np.quantile(pooled, 0.5, method="lower") / special.ndtri(0.75) if pooled.size else 0
    limit = max(WILD_DEVIATIONS * typical, WILD_AT_LEAST)
    return [(each <= limit) | (len(each) < 3) for each in distances]


def wild_seeds(points: Sequence[Point]) -> list[NDArray[np.bool_]]:
    """Mark, at each d, the seeds that are too far from the median to measure its noise."""
    near = near_the_median([np.abs(point.log_n - math.log(point.n_star)) for point in points])
    return [~each & (point.variance is None) for point, each in zip(points, near, strict=True)]


def tame_seeds(points: Sequence[Point]) -> list[NDArray[np.bool_]]:
    """Mark those that do measure it: they are not wild, and they cross."""
    pairs = zip(points, wild_seeds(points), strict=True)
    return [~wild & (point.side == 0) for point, wild in pairs]


def _thinning(points: Sequence[Point], tames: Sequence[NDArray[np.bool_]]) -> Floats:
    """How much less densely the seeds lie about their median than the tame ones about theirs.

    Where others lie far to one side, the median is in the tail of the tame ones. A few seeds may
    lack such others by chance, so each d also borrows their share from the other d.
    """
    sides = [far_sides(point) * ~tame for point, tame in zip(points, tames, strict=True)]
    far = np.array([[np.sum(each < 0), np.sum(each > 0)] for each in sides], float)
    seeds = np.array(list(map(len, sides)), float)[:, None]
    borrowed = (far + BORROWED_SEEDS * far.sum(axis=0) / seeds.sum()) / (seeds + BORROWED_SEEDS)
    below, above = np.array([far / seeds, borrowed]).transpose(2, 0, 1)
    tame = np.maximum(1 - below - above, 1 / seeds.T)
    edge = np.minimum(0.5 / (tame * seeds.T), 0.5)
    place = np.clip((0.5 - below) / tame, edge, 1 - edge)
    return np.max(np.exp(special.ndtri(place) ** 2 / 2) / tame, axis=0)


def far_sides(point: Point) -> Floats:
    """1 for each seed that is slower than the median, and -1 for one that is faster."""
    return np.where(point.side, point.side, np.sign(point.log_n - math.log(point.n_star)))


def _median_variance(count: int) -> float:
    """The variance of the median of standard normal draws, to within 1%."""
    return 1 / count if count <= 2 else math.pi / (2 * count + (1 if count % 2 else 2.5))


def seed_noise(points: Sequence[Point]) -> tuple[Floats, Floats]:
    """The variance of each log n*, and its degrees of freedom. A lone seed borrows the others'."""
    tames = tame_seeds(points)
    freedom = np.array([max(tame.sum() - 1.0, 0) for tame in tames])
    samples = (point.log_n[tame] for point, tame in zip(points, tames, strict=True))
    spread = np.array([each.var(ddof=1) if len(each) > 1 else 0.0 for each in samples])
    if freedom.any() and (alone := freedom == 0).any():
        spread[alone] = spread @ freedom / freedom.sum()
        freedom[alone] = freedom.sum() / alone.sum()
    variance = (
        spread
        * _thinning(points, tames) ** 2
        * [_median_variance(len(point.seed)) for point in points]
    )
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
