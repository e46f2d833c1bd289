"""n* at each d: the n at which half the runs reach the threshold, or the share that was asked for.

Where each seed's curve crosses once, that is the median of the crossings. Where runs go back and
forth, a seed has no one crossing, and all the runs are pooled in one curve of their success rate.
A run that failed has not reached the threshold, and the interval allows that it might have.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from hierfeat.analysis.estimation.chances import Chance, chance_of
from hierfeat.analysis.estimation.criteria import Criterion, Threshold
from hierfeat.analysis.estimation.crossings import Crossings, find_crossings, is_noisy
from hierfeat.analysis.estimation.ladders import ladder_error
from hierfeat.analysis.tables.curves import Curves, Failures
from hierfeat.store.table import Floats, Integers, Mask

Bound = Literal["lower", "upper", "unknown"]

FEWEST_TO_POOL = 8  # seeds. With fewer, the noise of a median is much larger than its bias.
MOST_DOUBT = math.log(4)  # in log n. Where failed runs could move n* further, it is only a bound.


@dataclass(frozen=True, eq=False)
class Point:
    """n* at one d. Where `bound` is set, n* is only known to be above or below `n_star`."""

    d: float
    n_star: float  # NaN where the bound is unknown, as when most runs failed
    bound: Bound | None
    seeds: int
    seeds_censored: int
    seeds_recrossing: int  # curves that are on the wrong side at some n, as in double descent
    # The seeds that n* rests on, and their log n*. Where `side` is 1 that is only a lower bound,
    # and where it is -1 an upper one. For a success rate it is log n* plus the seed's share of
    # the error, times the number of seeds.
    seed: Integers = field(repr=False)
    log_n: Floats = field(repr=False)
    side: Integers = field(repr=False)
    n_star_low: float | None = None  # the 95% interval; None at an end that is unknown
    n_star_high: float | None = None
    # How far below and above log n* the truth may lie, as the rungs are apart.
    ladder: tuple[float, float] = field(default=(0.0, 0.0), repr=False)
    doubt: float = field(default=0.0, repr=False)  # and how far below, as some runs failed
    noisy: bool = field(default=False, repr=False)  # whether its curves go back and forth
    chance: Chance | None = field(default=None, repr=False)  # where a success rate was asked for
    # Where the runs are pooled: the variance of log n*, and the sd in log n of one run's outcome.
    variance: float | None = field(default=None, repr=False)
    spread: float = field(default=0.0, repr=False)

    @property
    def censored(self) -> bool:
        return self.bound is not None

    @property
    def slack(self) -> tuple[float, float]:
        """How far below and above log n* the truth may lie, with any number of seeds."""
        return self.ladder[0] + self.doubt, self.ladder[1]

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
    crossings = find_crossings(criterion)
    return [_point(criterion, float(d), crossings.at(d)) for d in np.unique(crossings.d)]


def _point(criterion: Criterion, d: float, crossings: Crossings) -> Point:
    curves = criterion.curves
    rows = slice(*np.searchsorted(curves.d, [d, np.nextafter(d, math.inf)]))
    seed, n, reached = curves.seed[rows], curves.n[rows], criterion.reached[rows]
    failures = curves.failures.at(d)
    point = _median(d, crossings, failures)
    if criterion.pooled or criterion.success_rate:
        point = replace(point, chance=chance_of(seed, n, reached))
    if point.chance and criterion.pooled:
        return _pooled(point, point.chance, criterion.share(d), curves.binary, failures)
    centre = np.median(crossings.log_n) if point.censored else math.log(point.n_star)
    if not is_noisy(seed, n, criterion.gaps[rows], crossings):
        return point
    point = replace(point, noisy=True)
    if len(crossings.seed) < FEWEST_TO_POOL:
        return point
    kept = _after_any_peak(n, reached, float(centre))
    if (chance := chance_of(seed[kept], n[kept], reached[kept])).jump:
        return point
    pooled = _pooled(point, chance, 0.5, curves.binary, failures)
    return replace(pooled, seeds_recrossing=point.seeds_recrossing)


def _after_any_peak(n: Floats, reached: Mask, centre: float) -> Mask:
    """Leave out the runs before a double descent's peak, if they are beyond the threshold."""
    rungs, rung, counts = np.unique(n, return_inverse=True, return_counts=True)
    rates = np.bincount(rung, reached) / counts
    peaks = np.flatnonzero((rates <= 0.1) & (counts >= 4) & (np.log(rungs) < centre))
    if peaks.size and ((rates > 0.5) & (counts >= 4))[: peaks[-1]].any():
        return rung >= peaks[-1]
    return np.ones(len(n), bool)


def _rounded(log_n: float) -> float:
    return float(f"{math.exp(log_n):.13g}")  # so that a bound of 4096 isn't 4095.999...


def _median(d: float, crossings: Crossings, failures: Failures) -> Point:
    """Take the median over seeds. It is only a bound if the censored seeds could change it."""
    seed, log_n, side = crossings.seed, crossings.log_n, crossings.side
    # A seed that failed where it had yet to cross, or that has no result at all.
    failed = np.zeros(len(seed), bool)
    if failures.seed.size:
        beyond = side[:, None] * (np.log(failures.n) - log_n[:, None]) > 0
        failed = (beyond & (seed[:, None] == failures.seed)).any(axis=1)
        absent = np.setdiff1d(failures.seed, seed)
        seed, side = np.append(seed, absent), np.append(side, np.ones(len(absent), np.intp))
        log_n = np.append(log_n, np.full(len(absent), -math.inf))
        failed = np.append(failed, np.ones(len(absent), bool))
    seeds, censored = len(seed), int(np.count_nonzero(side))
    if 0 < censored < seeds:
        # A curve that was ended before the others cross says nothing about which side it is on.
        telling = failed | (side * (log_n - np.median(log_n[side == 0])) >= 0)
        seed, log_n, side, failed = seed[telling], log_n[telling], side[telling], failed[telling]

    lowest = _middle(np.where(side < 0, -math.inf, log_n))
    # Counted as short of the threshold, a failed seed is the slowest, or crosses where it works.
    low = _middle(np.select([failed & (side > 0), ~failed & (side < 0)], [np.inf, -np.inf], log_n))
    high = _middle(np.where(side > 0, math.inf, log_n))
    doubt = high - _middle(np.where(failed & (side < 0), -math.inf, log_n)) if failed.any() else 0
    bound: Bound | None
    if low == high and math.isfinite(high) and doubt <= MOST_DOUBT:
        bound, centre = None, high
    elif math.isfinite(lowest) and (side.sum() >= 0 or not math.isfinite(high)):
        bound, centre = "lower", lowest
    elif math.isfinite(high):
        bound, centre = "upper", high
    else:
        bound, centre = "unknown", math.nan
    return Point(
        *(d, _rounded(centre), bound, seeds, censored, int(crossings.recrosses.sum())),
        *(seed, np.where(np.isfinite(log_n), log_n, np.nan_to_num(centre)), side),
        ladder=ladder_error(crossings.steps[crossings.side == 0]),
        doubt=0.0 if bound else doubt,
    )


def _middle(values: Floats) -> float:
    """The median, which is NaN between the two infinities."""
    ordered = sorted(values.tolist())
    return float((ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2)


def _pooled(median: Point, chance: Chance, share: float, binary: bool, failures: Failures) -> Point:
    """Move a point from the median crossing to where `share` of all the runs have succeeded."""
    point = _at_share(median, chance, share, binary)
    # The share of the runs that failed, on the rungs around n* at which any run works.
    near = chance.rungs[np.argsort(np.abs(np.log(chance.rungs / point.n_star)))[:3]]
    failed, done = np.isin(failures.n, near).sum(), np.isin(chance.n, near).sum()
    if not failed:
        return point
    lost = failed / (failed + done)
    if lost >= min(share, 1 - share):
        return replace(point, n_star=math.nan, bound="unknown")
    point = _at_share(median, chance, share / (1 - lost), binary)
    hopeful = _at_share(median, chance, (share - lost) / (1 - lost), binary)
    doubt = math.log(point.n_star / hopeful.n_star)
    if point.censored or hopeful.censored or doubt > MOST_DOUBT:
        if hopeful.bound == "upper":
            return (
                point
                if point.bound == "upper"
                else replace(point, n_star=math.nan, bound="unknown")
            )
        return replace(hopeful, bound="lower")
    # How many runs fail is itself uncertain.
    variance = (point.variance or 0) + (doubt / 2) ** 2 * (1 - lost) / failed
    return replace(point, doubt=doubt, variance=variance)


def _at_share(median: Point, chance: Chance, share: float, binary: bool) -> Point:
    seeds, jump = chance.seeds, chance.jump
    lowest, highest = np.log(chance.rungs[[0, -1]])
    point = replace(median, seeds_censored=0, seeds_recrossing=0, ladder=(0.0, 0.0), doubt=0.0)
    pooled = replace(point, bound=None, seed=seeds, side=np.zeros(len(seeds), np.intp))
    if jump and not math.isfinite(jump[1] - jump[0]):  # all runs fail, or all succeed
        centre = sum(jump)
    elif jump and chance.runs_at_jump * min(share, 1 - share) >= 1 - 1e-9:
        # The outcomes place n* only between two rungs, but a metric's values may do better.
        centre = sum(jump) / 2 if binary else float(np.quantile(median.log_n, share).clip(*jump))
        if not binary and not median.log_n.std() > 1e-9 and not median.censored:
            return replace(point, ladder=median.ladder)
        pooled = replace(pooled, ladder=(centre - jump[0], jump[1] - centre), variance=0.0)
        return replace(pooled, n_star=_rounded(centre), log_n=np.full(len(seeds), centre))
    else:
        centre = chance.log_n(share)
    if centre > highest:
        return replace(point, n_star=_rounded(highest), bound="lower")
    if centre < lowest:
        return replace(point, n_star=_rounded(lowest), bound="upper")
    variance, shares = chance.noise(share)
    spread = math.log(chance.width or 1) / 2.56  # the middle 80% of a normal distribution
    pooled = replace(pooled, n_star=_rounded(centre), variance=variance, spread=spread)
    return replace(pooled, log_n=centre + len(seeds) * (shares - shares.mean()))
