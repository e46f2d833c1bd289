"""Tune a noisy method, by each candidate's n* over many pilot seeds.

Two seeds can't tell a good rate from a lucky one where seeds differ severalfold in n*, or where a
high rate leaves the metric hovering about the threshold.
"""

import numpy as np

from hierfeat.measuring.evidence import size
from hierfeat.measuring.scouting import FINE, Scout
from hierfeat.measuring.terms import Values
from hierfeat.measuring.tuning import STEP, Located, Search, tune, vertex
from hierfeat.store.table import Floats

SPACING = STEP / 2
SIDES = (-2, -1, 0, 1, 2)  # the candidates along each key
MOST_MOVES = 12


def tune_on_many_seeds(
    scout: Scout, guess: float | None, trend: Floats | None, sure: bool
) -> Located:
    """It takes `tune`'s arguments, and uses it for a start until the smaller d give one."""
    search, seeds = Search(scout), scout.seeds(scout.evidence.question.pilot_seeds or 1)
    if not (sure and guess is not None and trend is not None):
        start = tune(scout, guess, trend, sure)
        guess, trend = start.rung, np.log(start.values)
    x, rung = np.clip(trend, search.low, search.high), round(guess)
    for _ in range(MOST_MOVES):
        lines = [[search.values(x + i * SPACING * axis) for i in SIDES] for axis in np.eye(len(x))]
        candidates = list(dict.fromkeys(values for line in lines for values in line))
        rungs = range(rung - 2 * FINE, rung + 3 * FINE, FINE)
        scout.need(candidates, seeds, rungs)
        crossing = {values: _crossing(scout, values, seeds, rungs) for values in candidates}
        centre = search.values(x)
        best = min(candidates, key=lambda values: (crossing[values], values != centre))
        line = next(line for line in lines if best in line)
        inner = best in line[1:-1] and (len(x) == 1 or best == centre)
        if crossing[best] > rung + FINE:
            scout.check_way_up(candidates)
            rung += FINE
        elif crossing[best] < rung - FINE and size(rungs[0]) > 1:
            rung -= FINE
        elif inner:
            break
        if not inner:
            x = x + SIDES[line.index(best)] * SPACING * np.eye(len(x))[lines.index(line)]
    places = [(line, line.index(best, 1)) for line in lines if best in line[1:-1]]
    moves = [vertex(best, [line[i - 1], line[i + 1]], crossing) for line, i in places]
    move = np.array(moves) if len(moves) == len(x) else 0.0
    return Located(search.values(np.log(best) + SPACING * move), crossing[best])


def _crossing(scout: Scout, values: Values, seeds: range, rungs: range) -> float:
    """The rung from which a curve stays across, as the mean over the middle half of the seeds.

    This is stricter than `fit`, whose rule would favour a rate that only hovers on these few rungs.
    """
    found = []
    for seed in seeds:
        gaps = [scout.gap(values, range(seed, seed + 1), rung) for rung in rungs]
        last = max((i for i, gap in enumerate(gaps) if gap > 0), default=-1)
        inside = 0 <= last < len(gaps) - 1 and np.isfinite(gaps[last])
        share = gaps[last] / (gaps[last] - gaps[last + 1]) if inside else 0.5
        found.append(rungs[0] + FINE * (last + share))
    quarter = len(found) // 4
    return float(np.mean(sorted(found)[quarter : len(found) - quarter]))
