"""Tune one or two keys at one d, in their logarithms, on pilot seeds.

Candidates are compared by the metric on two rungs around the best one's crossing. A search moves to
a better neighbour while there is one, shortens its step, and ends at a parabola's vertex.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hierfeat.measuring.evidence import Blocked
from hierfeat.measuring.scouting import COARSE, FINE, FIRST_RUNG, Scout, Wanted
from hierfeat.measuring.terms import Ending, Values
from hierfeat.store.table import Floats

STEP = math.log(2)  # between a value and the neighbours that the parabola goes through
SHORTEST_STEP = STEP / 4  # beside a cliff, such as divergence
WORTH_A_MOVE, CLIFF = 0.1, 1.0  # differences between candidates, in log n
MOST_STEPS = 24
GRID_POINTS = {1: 7, 2: 4}  # at most, along each of one key or two


@dataclass(frozen=True)
class Located:
    values: Values
    rung: float  # of n* with these values, roughly


@dataclass
class Search:
    scout: Scout
    lucky: set[Values] = field(default_factory=set)  # those that crossed and didn't stay across

    def __post_init__(self) -> None:
        self.intervals = list(self.scout.evidence.question.tuned.values())
        self.low, self.high = np.log([[each.low, each.high] for each in self.intervals]).T

    def values(self, x: Floats) -> Values:
        """Rounded, so that a value is easy to quote and the same on every machine."""
        numbers = np.exp(np.clip(x, self.low, self.high)).tolist()
        return tuple(
            round(number) if each.step else min(max(float(f"{number:.3g}"), each.low), each.high)
            for number, each in zip(numbers, self.intervals, strict=True)
        )

    def holds(self, values: Values, rung: int, strides: int) -> bool:
        """Whether a candidate stays across at larger n, as one that crossed by chance doesn't."""
        seeds, rungs = self.scout.seeds(3), [rung + FINE * (i + 1) for i in range(strides)]
        self.scout.need([values], seeds, rungs)
        # One slow seed at the first of several rungs is forgiven.
        gaps = [
            self.scout.gap(values, seeds[i : i + 1] if len(seeds) == 3 else seeds, r)
            for r in rungs
            for i in range(3)
        ]
        if sum(gap > 0 for gap in gaps[:3]) > 1 or max(gaps[3:], default=0) > 0:
            self.lucky.add(values)
        return values not in self.lucky

    def over_the_grid(self, rung: int) -> tuple[Floats, int, float]:
        """Return the best of a coarse grid, the rung by which it crosses, and the grid's step."""
        scout, spans = self.scout, self.high - self.low
        points = np.clip(np.ceil(spans / (2 * STEP)) + 1, 2, GRID_POINTS[len(spans)]).astype(int)
        axes = map(np.linspace, self.low, self.high, points)
        grid = list(dict.fromkeys(self.values(np.array(x)) for x in itertools.product(*axes)))
        seeds = scout.seeds(1)
        while candidates := [values for values in grid if values not in self.lucky]:
            rung = scout.walk(candidates, seeds, rung, COARSE)
            best = min(candidates, key=lambda values: scout.gap(values, seeds, rung))
            if self.holds(best, rung, 3):
                return np.log(best), rung, float(max(spans / (points - 1)))
        metric = scout.evidence.question.metric
        raise Blocked(
            Ending("floor", f"At d={scout.d}, {metric} only reaches the threshold by chance.")
        )

    def _need(self, star: Sequence[Values], x: Floats, rung: int, step: float) -> None:
        """Ask for the candidates around x and, where rounds are slow, for its next steps too."""
        try:
            self.scout.need(star, self.scout.seeds(2), [rung - FINE, rung])
        except Wanted as wanted:
            shorter = max(step / 2, STEP) if step > 1.01 * STEP else step / 2
            sizes = (-2 * step, -step, -shorter, shorter, step, 2 * step)
            moves = [size * axis for axis in np.eye(len(x)) for size in sizes]
            wider = [*star, *(self.values(x + move) for move in moves)]
            rungs = range(rung - 2 * FINE, rung + 2 * FINE, FINE)
            wanted.ladders = (
                self.scout.look_ahead(wider, self.scout.seeds(3), rungs) or wanted.ladders
            )
            raise

    def near(self, x: Floats, rung: int, step: float) -> Located | None:
        """Search from x. Return None if nothing near it crosses anywhere near the rung."""
        scout, seeds, first = self.scout, self.scout.seeds(2), rung
        for _ in range(MOST_STEPS):
            centre = self.values(x)
            sides = [
                [self.values(x + sign * step * axis) for sign in (-1, 1)] for axis in np.eye(len(x))
            ]
            star = [
                v for v in dict.fromkeys([centre, *itertools.chain(*sides)]) if v not in self.lucky
            ]
            self._need(star, x, rung, step)
            if all(scout.gap(values, seeds, rung) > 0 for values in star):
                if (rung := rung + FINE) > first + 3 * FINE:
                    return None
                continue
            rung = scout.walk(star, seeds, rung, FINE)
            gaps = {v: [scout.gap(v, seeds, r) for r in (rung - FINE, rung)] for v in star}
            best = min(star, key=lambda values: (sum(gaps[values]), gaps[values][1]))
            before, after = gaps[best]
            drop = before - after if 0 < before - after < math.inf else 1.0
            # Each candidate's distance behind the best, as the log n that would make it up.
            behind = {
                v: (sum(gaps[v]) - before - after) / 2 / drop * math.log(2) if v != best else 0.0
                for v in star
            }
            behind = {v: math.inf if math.isnan(each) else each for v, each in behind.items()}
            if behind[centre] > WORTH_A_MOVE:
                if self.holds(best, rung, 1):
                    x = np.log(best)
                continue
            worst = max(behind.get(v, math.inf) for v in itertools.chain(*sides))
            if step > 1.01 * STEP or (worst > CLIFF and step > 1.01 * SHORTEST_STEP):
                step = max(step / 2, STEP) if step > 1.01 * STEP else step / 2
                continue
            moves = [vertex(centre, pair, behind) for pair in sides]
            share = np.clip(before / drop, 0, 1) if math.isfinite(before) else 0.5
            return Located(
                self.values(x + step * np.array(moves)), rung - FINE * (1 - float(share))
            )
        return Located(self.values(x), rung - FINE / 2)


def vertex(centre: Values, pair: Sequence[Values], behind: dict[Values, float]) -> float:
    """Where the parabola through a candidate and its two neighbours is least, in steps."""
    left, right = (behind.get(values, math.inf) - behind[centre] for values in pair)
    if centre in pair or not 0 < left + right < math.inf:
        return 0.0
    return float(np.clip((left - right) / (2 * (left + right)), -0.75, 0.75))


def tune(scout: Scout, guess: float | None, trend: Floats | None, sure: bool) -> Located:
    """`guess` and `trend` are the rung and the log values that smaller d predict.

    They are `sure` where they rest on two d or more. No exponent is presumed before that.
    """
    search = Search(scout)
    rung = FIRST_RUNG + COARSE if guess is None else round(guess + FINE / 2)
    if sure and trend is not None:
        x = np.clip(trend, search.low, search.high)
        if tuned := search.near(x, max(rung, FINE), STEP):
            return tuned
    x, rung, step = search.over_the_grid(rung)
    return search.near(x, rung, max(step / 2, STEP)) or Located(search.values(x), rung - FINE)
