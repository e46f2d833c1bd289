"""Where more runs narrow k's interval most for their cost, and when none can."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.estimation.regression import Line, line_through
from hierfeat.measuring.evidence import Evidence
from hierfeat.measuring.seeding import Dimension
from hierfeat.measuring.terms import Ladder
from hierfeat.store.table import Floats, Mask

LADDER_SHARE = 0.4  # of the precision, that the rungs' spacing may take
MISFIT_SHARE = 0.3  # of the scatter that noise alone gives, which the interval counts as misfit
BORROWED = 8  # degrees of freedom that a d's variance takes from the others
LEAST_GROWTH, MOST_GROWTH = 0.1, 0.7  # of a request, as a share of what the fitted runs have cost
MOST_LADDERS = 4000
POOLED_FOR_A_BEND = 96  # seeds, with fewer of which a fitted success rate has rare large errors
BEND_SIGNIFICANCE = 2e-4  # strict, as it is tested again and again


@dataclass
class Allocation:
    evidence: Evidence
    fit: Exponent  # which has a k
    dimensions: Sequence[Dimension]  # those that are to have a part in it

    @cached_property
    def line(self) -> Line:
        return line_through(self.fit.usable)

    @cached_property
    def half_width(self) -> float:
        slope = self.line.slope()
        return (slope.high - slope.low) / 2

    @cached_property
    def slack(self) -> float:
        """The half-width that the rungs' spacing and the failed runs leave, with any seeds."""
        return float(np.abs(self.line.slope_weights) @ self.line.ladder.sum(axis=1)) / 2

    @property
    def is_all_slack(self) -> bool:
        return self.slack > max(0.95 * self.evidence.question.precision, 0.75 * self.half_width)

    @property
    def bends(self) -> bool:
        """Whether the misfit is real, and keeps the interval too wide with any number of seeds."""
        line = self.line
        if line.p_value is None or line.p_value >= BEND_SIGNIFICANCE:
            return False
        alone = replace(line, variance=0 * line.x, freedom=0 * line.x, ladder=0 * line.ladder)
        return alone.slope().high - alone.slope().value > self.evidence.question.precision

    def doubts_about_a_bend(self) -> list[Ladder]:
        """Seeds for each d whose n* could still be that of a slow or a fast minority."""
        if self.line.variance.max() <= 1e-12:
            return []
        doubtful = [
            x
            for x in self.dimensions
            if not x.is_settled(5 * BEND_SIGNIFICANCE)
            or len(x.curves) < POOLED_FOR_A_BEND * x.pooled
        ]
        return [ladder for x in doubtful for ladder in x.new_seeds(max(6, len(x.curves) // 2))]

    def refinements(self) -> list[Ladder]:
        """Finer rungs at the d whose ladders take too much of the precision."""
        points, allowed = self.fit.usable, LADDER_SHARE * self.evidence.question.precision
        errors = np.abs(self.line.slope_weights) * [sum(point.ladder) / 2 for point in points]
        coarse = {p.d for p, e in zip(points, errors, strict=True) if e * len(errors) > allowed}
        chosen = [x for x in self.dimensions if x.d in coarse and errors.sum() > allowed]
        return [ladder for dimension in chosen for ladder in dimension.refined()]

    @cached_property
    def _needs(self) -> Floats:
        """Each d's part of k's variance, times its seeds.

        A d's variance leans on the others', or one that was low by chance would stay so.
        """
        line, points = self.line, self.fit.usable
        each = line.variance * [point.seeds for point in points]
        pooled = each @ line.freedom / max(line.freedom.sum(), 1)
        each = (line.freedom * each + BORROWED * pooled) / (line.freedom + BORROWED)
        variance = {x.d: pooled for x in self.dimensions}
        variance |= {point.d: own for point, own in zip(points, each, strict=True)}
        x = np.log(list(variance))
        planned = Line(x, x, x, x)
        weights = planned.slope_weights
        unexplained = 1 - np.sum(planned.design.T * planned.weights, axis=0)
        share = weights**2 + MISFIT_SHARE * (weights @ weights) * unexplained / planned.spare
        needs = share * np.array(list(variance.values()))
        return np.where(needs > 1e-14, needs, 0.0)[: len(self.dimensions)]

    @cached_property
    def _plans(self) -> tuple[Floats, Floats, Mask]:
        """Ever larger plans: each one's new seeds at each d, its cost, and whether it will do.

        The variance is least for the cost where seeds go as the root of need over cost.
        """
        seeds = np.array([len(x.curves) for x in self.dimensions], float)
        costs = np.array([x.seed_cost for x in self.dimensions])
        ratios = np.sqrt(self._needs / costs)
        costs[~np.isfinite(costs)] = 0
        scales = 1.02 ** np.arange(1200) / (ratios.max(initial=0) or 1)
        least = np.where(seeds > 0, seeds, [x.fewest for x in self.dimensions])
        totals = np.maximum(np.round(scales[:, None] * ratios), least)
        precision = self.evidence.question.precision
        target = (
            max(
                precision**2 - self.slack**2,
                (self.slack * 0.7) ** 2 * (self.slack > 0.95 * precision),
            )
            / 2.1**2
        )
        return (
            totals - seeds,
            (totals - seeds) @ costs,
            (self._needs / totals).sum(axis=1) <= target,
        )

    @property
    def _spent(self) -> float:
        return sum(len(x.curves) * x.seed_cost for x in self.dimensions if x.seed_cost < math.inf)

    def forecast(self) -> float:
        """The seconds of work that the precision is expected to take still."""
        _, costs, enough = self._plans
        more = LEAST_GROWTH * self._spent * (self.half_width > self.evidence.question.precision)
        return max(float(costs[np.argmax(enough) if enough.any() else -1]), more)

    def more_seeds(self, idle: int) -> list[Ladder]:
        """Add seeds until the precision is in sight, and no worker is idle."""
        budget, (added, costs, enough) = self.evidence.budget, self._plans
        most = min(max(MOST_GROWTH * self._spent, 4 * budget.free), budget.capacity / 2)
        full = (costs >= most) | (enough & (costs >= LEAST_GROWTH * self._spent))
        full = (full & (added.sum(axis=1) >= max(idle, 1))) | (added.sum(axis=1) >= MOST_LADDERS)
        return self._in_turns(added[np.argmax(full) if full.any() else -1])

    def seeds_to_come(self) -> list[Ladder]:
        """All that the precision is expected to take, and some for each worker."""
        if self.half_width <= self.evidence.question.precision:
            return []
        added, _, enough = self._plans
        count = added.sum(axis=1)
        full = (enough & (count >= 2 * self.evidence.budget.workers)) | (count >= MOST_LADDERS)
        return self._in_turns(added[np.argmax(full) if full.any() else -1])

    def _in_turns(self, counts: Floats) -> list[Ladder]:
        """So that any first part of them is still in proportion."""
        lists = [x.new_seeds(int(count)) for x, count in zip(self.dimensions, counts, strict=True)]
        turns = [((i + 0.5) / len(each), x) for each in lists for i, x in enumerate(each)]
        return [ladder for _, ladder in sorted(turns, key=lambda turn: turn[0])]
