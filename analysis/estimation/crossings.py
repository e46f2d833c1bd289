"""n* at each d: the median of the seeds' crossings, or where their success rate gets to a share."""

import itertools
import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hierfeat.analysis.estimation.chances import Chance
from hierfeat.analysis.estimation.criteria import Criterion, Threshold
from hierfeat.analysis.estimation.ladders import describe_steps, ladder_error
from hierfeat.analysis.tables.curves import Curves
from hierfeat.store.table import Floats, Integers

Bound = Literal["lower", "upper", "unknown"]


@dataclass(frozen=True, eq=False)
class Point:
    """n* at one d. Where `bound` is set, n* is only known to be above or below `n_star`."""

    d: float
    n_star: float  # NaN where the bound is unknown: as many seeds never cross as start beyond
    bound: Bound | None
    seeds: int
    seeds_censored: int
    seeds_recrossing: int  # curves that are on the wrong side at some n, as in double descent
    # The seeds that n* rests on, and their log n*, or its bound if censored. For a success rate
    # it is log n* plus the seed's share of the error, times the number of seeds.
    seed: Integers = field(repr=False)
    log_n: Floats = field(repr=False)
    n_star_low: float | None = None  # the 95% interval; None at an end that is unknown
    n_star_high: float | None = None
    # How far below and above log n* the truth may lie, as the rungs are apart.
    ladder: tuple[float, float] = field(default=(0.0, 0.0), repr=False)
    chance: Chance | None = field(default=None, repr=False)  # where a success rate was asked for
    variance: float | None = field(default=None, repr=False)  # of log n*, from that rate's fit

    @property
    def censored(self) -> bool:
        return self.bound is not None

    @property
    def width(self) -> float | None:
        """The factor in n over which the success rate makes the middle 80% of its rise."""
        return self.chance.width if self.chance and not self.censored else None


def find_points(
    curves: Curves, threshold: Threshold, success_rate: float | None = None
) -> list[Point]:
    if not curves.d.size:
        return []
    criterion = Criterion(curves, threshold, success_rate)
    log_n, side, recrosses, steps = _cross(criterion)
    d, seed = curves.d[curves.starts], curves.seed[curves.starts]
    points = []
    for a, b in itertools.pairwise([0, *(np.flatnonzero(np.diff(d)) + 1), len(d)]):
        rows, here = slice(curves.starts[a], curves.ends[b - 1] + 1), float(d[a])
        chance = None
        if criterion.pooled or success_rate:
            chance = Chance(curves.seed[rows], curves.n[rows], criterion.reached[rows])
        point = _median(here, seed[a:b], log_n[a:b], side[a:b], int(recrosses[a:b].sum()))
        point = replace(point, ladder=ladder_error(steps[a:b][side[a:b] == 0]), chance=chance)
        if chance and criterion.pooled:
            point = _at_share(point, chance, criterion.share(here), curves.binary)
        points.append(point)
    return points


def _rounded(log_n: float) -> float:
    return float(f"{math.exp(log_n):.13g}")  # so that a bound of 4096 isn't 4095.999...


def _at_share(median: Point, chance: Chance, share: float, binary: bool) -> Point:
    """Move a point from the median crossing to where the success rate is `share`."""
    seeds, jump = chance.seeds, chance.jump
    lowest, highest = np.log(chance.rungs[[0, -1]])
    point = replace(median, seeds_censored=0, seeds_recrossing=0, ladder=(0.0, 0.0))
    if jump and not math.isfinite(jump[1] - jump[0]):  # all runs fail, or all succeed
        centre = sum(jump)
    elif jump and chance.runs_at_jump * min(share, 1 - share) >= 1 - 1e-9:
        # The outcomes place n* only between two rungs, but a metric's values may do better.
        centre = sum(jump) / 2 if binary else float(np.quantile(median.log_n, share).clip(*jump))
        ladder = centre - jump[0], jump[1] - centre
        if not binary and not median.log_n.std() > 1e-9 and not median.censored:
            return replace(point, ladder=median.ladder)
        point = replace(point, n_star=_rounded(centre), bound=None, ladder=ladder, variance=0.0)
        return replace(point, seed=seeds, log_n=np.full(len(seeds), centre))
    else:
        centre = chance.log_n(share)
    if centre > highest:
        return replace(point, n_star=_rounded(highest), bound="lower")
    if centre < lowest:
        return replace(point, n_star=_rounded(lowest), bound="upper")
    variance, shares = chance.noise(share)
    point = replace(point, n_star=_rounded(centre), bound=None, variance=variance)
    return replace(point, seed=seeds, log_n=centre + len(seeds) * (shares - shares.mean()))


def _cross(criterion: Criterion) -> tuple[Floats, Integers, NDArray[np.bool_], Floats]:
    """Return each curve's log n*, its side (1: n* is larger; -1: smaller), if it recrosses,
    and its step across the threshold.

    A curve is cut where the fewest of its points are on the wrong side, and at the last such
    place. That is where its isotonic regression in absolute error crosses, so the height of a
    spike doesn't matter. Rungs after the first two in a row that are beyond the threshold move
    the cut only if the curve comes back for as long as it was beyond, so stopping there is safe.
    """
    curves, beyond = criterion.curves, criterion.reached
    starts, ends, value = curves.starts, curves.ends, curves.value
    lengths = ends - starts + 1
    # Cutting after a row rather than before it adds one error if it is beyond, and else saves one.
    steps = np.where(beyond, 1, -1)
    errors = np.cumsum(steps)
    errors -= np.repeat((errors - steps)[starts], lengths)
    fewest = np.minimum(np.minimum.reduceat(errors, starts), 0)
    best = np.where(errors == np.repeat(fewest, lengths), np.arange(len(value)), -1)
    before = np.maximum.reduceat(best, starts)  # the last row before the cut, or -1
    side = np.select([before == ends, before < 0], [1, -1], 0)
    recrosses = fewest + np.add.reduceat((~beyond).astype(np.intp), starts) > 0

    log_n = np.log(curves.n[np.where(side > 0, ends, starts)])
    crossed = side == 0
    left, crossings = before[crossed], np.full((len(starts), 4), np.nan)
    crossings[crossed] = describe_steps(curves, left, criterion.levels[left])
    log_n[crossed] = np.log(curves.n[left]) + crossings[crossed, 0]
    return log_n, side, recrosses, crossings


def _median(d: float, seed: Integers, log_n: Floats, side: Integers, recrossing: int) -> Point:
    """Take the median over seeds. It is only a bound if the censored seeds could change it."""
    seeds, censored = len(seed), int(np.count_nonzero(side))
    if 0 < censored < seeds:
        # A curve that ends before the others cross says nothing about which side it is on.
        telling = side * (log_n - np.median(log_n[side == 0])) >= 0
        seed, log_n, side = seed[telling], log_n[telling], side[telling]
    low = float(np.median(np.where(side < 0, -np.inf, log_n)))
    high = float(np.median(np.where(side > 0, np.inf, log_n))) if censored else low
    bound: Bound | None
    if low == high:
        bound, centre = None, low
    elif math.isfinite(low) and (side.sum() >= 0 or not math.isfinite(high)):
        bound, centre = "lower", low
    elif math.isfinite(high):
        bound, centre = "upper", high
    else:
        bound, centre = "unknown", math.nan
    return Point(d, _rounded(centre), bound, seeds, censored, recrossing, seed, log_n)
