"""The lattice that n lies on, and what seeds' curves along it say before they are fitted."""

import math
from collections.abc import Collection, Iterable, Mapping

from scipy import special

from hierfeat.measuring.terms import Interval

# One seed's gap at each n: how far it falls short of the threshold, or 0 or less where it has
# reached it. It is infinite where the run diverged, and NaN where it failed. The n are in order.
Curve = Mapping[int, float]

RUNG = math.log(2) / 2  # in log n
TOP = 114  # the highest rung, at n = 1.4e17
FAR = 1e9  # the gap of a run with no finite result, where gaps are averaged


def size(rung: float) -> int:
    """The n of a rung. Whole rungs are √2 apart, so that all seeds share their n."""
    return max(1, round(2 ** (rung / 2)))


def rung_of(n: float) -> float:
    return 2 * math.log2(n) if n else -math.inf


def last_step(curve: Curve) -> tuple[int, float]:
    """The last n that falls short, or 0, and the next n that has reached it, or infinity."""
    high = math.inf
    for n in reversed(list(curve)):
        if curve[n] > 0:
            return n, high
        if curve[n] <= 0:
            high = n
    return 0, high


def between(low: int, high: int, before: float, after: float) -> float:
    """The rung at which the gap passes 0, given its values at two n."""
    share = before / (before - after) if after <= 0 < before < FAR else 0.5
    return rung_of(low) + share * (rung_of(high) - rung_of(low))


def typical(gaps: Iterable[float], share: float) -> float:
    """The gap that this share of the runs are within."""
    ordered = sorted(gap if gap < FAR else FAR for gap in gaps)
    place, part = divmod(share * (len(ordered) - 1), 1)
    low, high = ordered[int(place)], ordered[min(int(place) + 1, len(ordered) - 1)]
    return low + part * (high - low)


def chance_of_so_few(count: int, total: int, share: float) -> float:
    """The chance of at most `count` successes in `total` runs, were each to have this chance."""
    return float(special.bdtr(count, total, share)) if total else 1.0


def common_step(working: Collection[int], failing: Collection[int]) -> int | None:
    """The least number that divides all the values that work, and none of those that fail."""
    common = math.gcd(*working)
    steps = (step for step in range(1, min(common, 2**16) + 1) if common % step == 0)
    return next((step for step in steps if all(each % step for each in failing)), None)


def nearest(interval: Interval, wanted: Iterable[float], step: int | None = None) -> list[float]:
    """The nearest values that the interval allows, in order."""
    if not (step := step or interval.step):
        return sorted({min(max(float(f"{d:.3g}"), interval.low), interval.high) for d in wanted})
    low, high = math.ceil(interval.low / step), math.floor(interval.high / step)
    return sorted({step * min(max(round(d / step), low), high) for d in wanted if low <= high})
