"""Where more runs narrow k's interval most for their cost, and when none can."""

import math
from collections.abc import Sequence

import numpy as np

from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.estimation.regression import Line, line_through
from hierfeat.measuring.evidence import Evidence
from hierfeat.measuring.seeding import Dimension
from hierfeat.measuring.terms import Ladder
from hierfeat.store.table import Floats

LADDER_SHARE = 0.4  # of the precision, that the rungs' spacing may take
MISFIT_SHARE = 0.3  # of the scatter that noise alone gives, which the interval counts as misfit
BORROWED = 8  # degrees of freedom that a d's variance takes from the others
LEAST_GROWTH, MOST_GROWTH = 0.1, 0.7  # of a round, as a share of what the fitted runs have cost
MOST_LADDERS = 4000
BEND_SIGNIFICANCE = 0.001  # strict, as it is tested after every round
BEND_SEEDS = 8


def refinements(dimensions: Sequence[Dimension], fit: Exponent, precision: float) -> list[Ladder]:
    """Finer rungs at the d whose ladders take too much of the precision."""
    line = line_through(fit.usable)
    errors = np.abs(line.slope_weights) * line.ladder.sum(axis=1) / 2
    if errors.sum() <= LADDER_SHARE * precision:
        return []
    coarse = {
        p.d
        for p, e in zip(fit.usable, errors, strict=True)
        if e * len(errors) > LADDER_SHARE * precision
    }
    return [
        ladder
        for dimension in dimensions
        if dimension.d in coarse
        for ladder in dimension.refined()
    ]


def bends(dimensions: Sequence[Dimension], fit: Exponent, precision: float) -> bool:
    """Whether the misfit is real, and would keep the interval too wide with any number of seeds."""
    line = line_through(fit.usable)
    if line.p_value is None or line.p_value >= BEND_SIGNIFICANCE:
        return False
    if line.variance.max() > 1e-12 and any(
        len(dimension.seeds) < BEND_SEEDS for dimension in dimensions
    ):
        return False
    alone = Line(line.x, line.y, 0 * line.variance, 0 * line.freedom).slope()
    return alone.high - alone.value > precision


def more_seeds(
    evidence: Evidence, dimensions: Sequence[Dimension], fit: Exponent, idle: int
) -> list[Ladder]:
    """Add seeds, the most useful first, until the precision is in sight and no worker is idle."""
    line = line_through(fit.usable)
    usable = [point.d for point in fit.usable]
    dimensions = [
        dimension for dimension in dimensions if dimension.usable and not dimension.exhausted
    ]
    if not dimensions:
        return []
    need = _needs(line, np.array([point.seeds for point in fit.usable]))
    need = need[[usable.index(dimension.d) for dimension in dimensions]]
    if not need.any():
        return []
    seeds = np.array([len(dimension.seeds) for dimension in dimensions], float)
    costs = np.array([dimension.seed_cost for dimension in dimensions])
    spent, added = float(costs @ seeds), np.zeros(len(dimensions), int)
    least = min(LEAST_GROWTH * spent, evidence.capacity / 2)
    most = min(max(MOST_GROWTH * spent, 4 * evidence.free), evidence.capacity / 2)
    target = (evidence.question.precision / 2.1) ** 2
    while added.sum() < MOST_LADDERS:
        now, cost = seeds + added, float(costs @ added)
        enough = cost >= most or (cost >= least and np.sum(need / now) <= target)
        if enough and added.sum() >= max(idle, 1):
            break
        affordable = (cost + costs <= evidence.capacity / 2) & (costs <= evidence.clock.left / 2)
        gains = need / (now * (now + 1)) / costs * affordable
        if not gains.any():
            break
        best = int(np.argmax(gains))
        added[best] += min(math.ceil(now[best] / 30), max(1, int((most - cost) / costs[best])))
    return [
        x
        for dimension, count in zip(dimensions, added, strict=True)
        for x in dimension.new_seeds(count)
    ]


def _needs(line: Line, seeds: Floats) -> Floats:
    """Each d's part of k's variance, times its seeds.

    A d's variance leans on the others', or one that was low by chance would never be tried again.
    """
    each = line.variance * seeds
    pooled = each @ line.freedom / max(line.freedom.sum(), 1)
    each = (line.freedom * each + BORROWED * pooled) / (line.freedom + BORROWED)
    weights = line.slope_weights
    unexplained = 1 - np.sum(line.design.T * line.weights, axis=0)
    share = weights**2 + MISFIT_SHARE * (weights @ weights) * unexplained / line.spare
    return np.where(each > 1e-12, share * each, 0.0)
