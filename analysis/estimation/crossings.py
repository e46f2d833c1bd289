"""Where each seed's curve crosses the threshold, and whether curves are too noisy to say."""

import math
from dataclasses import dataclass

import numpy as np

from hierfeat.analysis.estimation.criteria import Criterion
from hierfeat.analysis.estimation.ladders import describe_steps
from hierfeat.store.table import Floats, Integers, Mask

NEAR = math.log(2.1)  # in log n: the steps this close to a crossing show its noise
NOISY = 0.04  # a share of those steps that go the wrong way


@dataclass(frozen=True, eq=False)
class Crossings:
    """An entry for each curve."""

    d: Floats
    seed: Integers
    log_n: Floats  # of its crossing, or of its last or first rung if it has none
    side: Integers  # 1 where it never crosses, and -1 where it starts beyond the threshold
    recrosses: Mask
    steps: Floats  # `describe_steps` of the step across the threshold

    def at(self, d: float) -> "Crossings":
        here = self.d == d
        return Crossings(*(column[here] for column in vars(self).values()))


def is_noisy(seed: Integers, n: Floats, gaps: Floats, crossings: Crossings) -> bool:
    """Whether one d's curves go back and forth near their crossings.

    A step counts as wrong if it loses a quarter of what a step across the threshold gains. Where
    nearly all seeds take the same wrong step, that is the curve's shape, and not noise.
    """
    gaps, curve = gaps.clip(-1e6, 1e6), np.searchsorted(crossings.seed, seed)
    x = np.log(n) - crossings.log_n[curve]
    # A seed that is stuck goes back and forth too, but nowhere near the threshold.
    within, steps = (np.diff(seed) == 0) & np.isin(seed, seed[gaps <= 0])[1:], np.diff(gaps)
    across = within & (gaps[:-1] > 0) & (gaps[1:] <= 0)
    near = within & (x[1:] > -NEAR) & (x[:-1] < NEAR)
    if not across.any():
        return False
    wrong = near & (steps > np.median(np.abs(steps[across])) / 4)
    for rung in np.unique(n[1:][wrong]):
        alike = near & (n[1:] == rung)
        if alike.sum() >= 4 and wrong[alike].mean() > 0.9:
            wrong &= ~alike
    return bool(wrong.sum() > NOISY * near.sum())


def find_crossings(criterion: Criterion) -> Crossings:
    """Cut each curve between its runs that fall short and those beyond the threshold.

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
    return Crossings(curves.d[starts], curves.seed[starts], log_n, side, recrosses, crossings)
