"""The d at which a group is measured."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from hierfeat.analysis.estimation.cautions import MINIMUM_D
from hierfeat.measuring.evidence import Evidence
from hierfeat.measuring.rungs import common_step, nearest
from hierfeat.measuring.terms import Interval, Question

D_IN_AN_INTERVAL = 6
MOST_D = 10  # that it will have tried, before it adds none between others
ROUNDER = (1, 2, 12)  # what d is made a multiple of, after so many have failed and none has run


def is_asked(question: Question, d: float) -> bool:
    asked = question.d
    return asked.low <= d <= asked.high if isinstance(asked, Interval) else d in asked


def spaced(interval: Interval, count: int) -> list[float]:
    return nearest(interval, np.geomspace(interval.low, interval.high, count).tolist())


def _that_run(evidence: Evidence, interval: Interval, wanted: Sequence[float]) -> list[float]:
    """Move these d to multiples or to powers of 2, if only such d have been found to work."""
    plain, dead = nearest(interval, wanted), evidence.dead_d
    if not (interval.step and dead):
        return plain
    working = [int(d) for d in evidence.working_d]
    step = common_step(working, list(map(int, dead))) if working else ROUNDER[min(len(dead), 2)]
    if step:
        moved = nearest(interval, wanted, math.lcm(step, interval.step))
    else:
        powers = {2.0 ** round(math.log2(d)) for d in wanted}
        moved = [int(d) for d in sorted(powers) if is_asked(evidence.question, d)]
        moved *= all(d.bit_count() == 1 for d in working) and not powers & set(dead)
    return moved if len(moved) >= min(MINIMUM_D, len(wanted)) else plain


def planned(evidence: Evidence) -> list[float]:
    """Evenly spaced in log d, unless they were listed."""
    if not isinstance(asked := evidence.question.d, Interval):
        return sorted(asked)
    return _that_run(
        evidence, asked, np.geomspace(asked.low, asked.high, D_IN_AN_INTERVAL).tolist()
    )


def in_between(
    evidence: Evidence, located: Sequence[float], blocked: Sequence[float]
) -> list[float]:
    """New d between those that are located, and towards the next that is out of reach."""
    if not isinstance(asked := evidence.question.d, Interval) or len(evidence.at) >= MOST_D:
        return []
    above = sorted(d for d in blocked if d > max(located))[:1]
    below = sorted(d for d in blocked if d < min(located))[-1:] if len(located) == 1 else []
    ends = sorted([*below, *located, *above])
    middles = [math.sqrt(a * b) for a, b in itertools.pairwise(ends)]
    return [d for d in _that_run(evidence, asked, middles) if d not in (*located, *blocked)]
