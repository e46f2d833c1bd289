"""Where each seed's curve crosses a threshold, and the median of those crossings at each d."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hierfeat.analysis.tables.curves import Curves
from hierfeat.analysis.tables.values import Floats, Integers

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
    # The seeds that the median is taken over, and their log n*, or its bound if censored.
    seed: Integers = field(repr=False)
    log_n: Floats = field(repr=False)

    @property
    def censored(self) -> bool:
        return self.bound is not None


def find_points(curves: Curves, threshold: float) -> list[Point]:
    if not curves.d.size:
        return []
    log_n, side, recrosses = _cross(curves, threshold)
    d, seed = curves.d[curves.starts], curves.seed[curves.starts]
    edges = [0, *(np.flatnonzero(np.diff(d)) + 1), len(d)]
    return [
        _median(float(d[a]), seed[a:b], log_n[a:b], side[a:b], int(recrosses[a:b].sum()))
        for a, b in itertools.pairwise(edges)
    ]


def _cross(curves: Curves, threshold: float) -> tuple[Floats, Integers, NDArray[np.bool_]]:
    """Return each curve's log n*, its side (1: n* is larger; -1: smaller), and if it recrosses.

    A curve is cut where the fewest of its points are on the wrong side, and at the last such
    place. That is where its isotonic regression in absolute error crosses, so the height of a
    spike doesn't matter. Rungs after the first two in a row that are beyond the threshold move
    the cut only if the curve comes back for as long as it was beyond, so stopping there is safe.
    """
    starts, ends, value = curves.starts, curves.ends, curves.value
    lengths = ends - starts + 1
    beyond = curves.goal(threshold).reached(value)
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
    left = before[side == 0]
    levels = np.array([value[left], np.full(len(left), threshold), value[left + 1]])
    if not curves.rising:  # an error is nearer to a power law in n than to a line
        positive = levels[2] > 0
        levels[:, positive] = np.log(levels[:, positive])
    gap = levels[2] - levels[0]
    # A run that diverged doesn't say how far short it was, so that crossing is put halfway.
    share = np.where(np.isinf(gap), 0.5, 1.0)
    np.divide(levels[1] - levels[0], gap, out=share, where=np.isfinite(gap) & (gap != 0))
    log_n[side == 0] = np.log(curves.n[left]) + share * np.log(curves.n[left + 1] / curves.n[left])
    return log_n, side, recrosses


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
    n_star = float(f"{math.exp(centre):.13g}")  # so that a bound of 4096 isn't 4095.999...
    return Point(d, n_star, bound, seeds, censored, recrossing, seed, log_n)
