"""The values of the tuned keys: their scales, a coarse grid, and which to try near the best."""

import itertools
import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from hierfeat.measuring.rungs import nearest
from hierfeat.measuring.terms import Interval, Values

STEP = math.log(2)  # on a key's scale, between a value and its first neighbours
GRID_POINTS = {1: 7, 2: 4}  # at most, along each of one key or two
WORTH_A_VERTEX = 0.01  # the gain in log n* for which a parabola's lowest point is tried
CLIFF = 1.3  # a slope of log n* against a key, such as divergence gives
NEAREST_TO_ONE = 1e-4

Scores = Mapping[Values, float]  # each candidate's log n*, but for a constant


@dataclass(frozen=True)
class Scale:
    """The logarithm or, for a key that stays below 1, the logarithm of its odds.

    The two agree for small values. Near 1 the odds tell a momentum of 0.99 from one of 0.999.
    """

    interval: Interval

    @property
    def _odds(self) -> bool:
        low, high = self.interval.low, self.interval.high
        return high < 1 or (high == 1 and 0.5 <= low < 1 - NEAREST_TO_ONE)

    def place(self, value: float) -> float:
        if not self._odds:
            return math.log(value)
        return math.log(value / (1 - value if value < 1 else NEAREST_TO_ONE))

    @property
    def ends(self) -> tuple[float, float]:
        return self.place(self.interval.low), self.place(self.interval.high)

    def value(self, place: float) -> float:
        """Rounded, so that a value is easy to quote and the same on every machine."""
        interval, (low, high) = self.interval, self.ends
        number = math.exp(min(max(place, low), high))
        if interval.step:
            return nearest(interval, [number])[0]
        if self._odds and number > 1:
            rounded = round(1 - float(f"{1 / (1 + number):.3g}"), 12)
        else:
            rounded = float(f"{number / (1 + number) if self._odds else number:.3g}")
        return min(max(rounded, interval.low), interval.high)

    def moved(self, value: float, distance: float) -> float:
        return self.value(self.place(value) + distance)

    def sides(self, value: float, tried: Collection[float]) -> dict[float, float]:
        """The nearest tried value on each side, or a new one if that is far, and its distance."""
        sides = {}
        for sign in (-1, 1):
            near = [x for x in tried if 0 < sign * (self.place(x) - self.place(value)) < 1.6 * STEP]
            side = min(near or [self.moved(value, sign * STEP)], key=lambda x: sign * x)
            sides[side] = self.place(side) - self.place(value)
        return {side: distance for side, distance in sides.items() if distance}

    def closer(
        self, best: float, scores: Mapping[float, float], worth: float, is_noisy: bool
    ) -> list[float]:
        """Values between the best and its neighbours that may beat it. Scores are log n*."""
        sides = {side: x for side, x in self.sides(best, scores).items() if side in scores}
        x = list(sides.values())
        slopes = [max((scores[side] - scores[best]) / abs(sides[side]), 0) for side in sides]
        halved = wide = [abs(run) > 0.6 * STEP for run in x]
        if len(x) == 2 and max(slopes) > CLIFF and not (is_noisy and any(wide)):
            # n* may fall until the cliff as it does on the other side, or have turned already.
            halved = [
                min(other, CLIFF) * abs(run) > worth if own > CLIFF else own < 0.5 and is_wide
                for run, own, other, is_wide in zip(x, slopes, slopes[::-1], wide, strict=True)
            ]
        elif len(x) == 2 and not (any(wide) and (is_noisy or sum(slopes) > 1)):
            # A parabola only describes a valley that is neither noisy nor narrow.
            vertex = (slopes[0] * x[1] + slopes[1] * x[0]) / (2 * sum(slopes) or 1)
            gain = sum(slopes) / (x[1] - x[0]) * vertex**2
            return [self.moved(best, vertex)] * (gain > WORTH_A_VERTEX and abs(vertex) > STEP / 6)
        return [self.moved(best, run / 2) for run in itertools.compress(x, halved)]


class Space:
    """With two keys, the first is tuned at each value of the second, so a valley may slant."""

    def __init__(self, intervals: Iterable[Interval]) -> None:
        self.scales = list(map(Scale, intervals))

    def __contains__(self, values: Values) -> bool:
        pairs = zip((scale.interval for scale in self.scales), values, strict=True)
        return all(x.low <= v <= x.high and not (x.step and v % x.step) for x, v in pairs)

    def grid(self) -> list[Values]:
        axes = []
        for low, high, scale in ((*scale.ends, scale) for scale in self.scales):
            count = max(math.ceil((high - low) / 2 / STEP) + 1, 3)
            places = np.linspace(low, high, min(count, GRID_POINTS[len(self.scales)]))
            axes.append(dict.fromkeys(map(scale.value, places.tolist())))
        return list(itertools.product(*axes))

    def _leaders(self, best: Values, tried: Collection[Values], scores: Scores) -> list[Values]:
        """The best, and the best at the second key's neighbouring values."""
        if len(best) == 1:
            return [best]
        order = sorted(scores, key=lambda v: (round(scores[v], 6), abs(math.log(v[0] / best[0]))))
        sides = self.scales[1].sides(best[1], {values[1] for values in tried})
        return [best, *(next((v for v in order if v[1] == x), (best[0], x)) for x in sides)]

    def around(self, best: Values, tried: Collection[Values], scores: Scores) -> list[Values]:
        """The best, and then the candidates that it must beat."""
        found = []
        for first, *rest in self._leaders(best, tried, scores):
            line = [values[0] for values in tried if list(values[1:]) == rest]
            found += [(x, *rest) for x in (first, *self.scales[0].sides(first, line))]
        return found

    def closer(self, best: Values, scores: Scores, worth: float, is_noisy: bool) -> list[Values]:
        """New candidates that may beat it, along the first key and then along the second."""
        found, leaders = [], [v for v in self._leaders(best, scores, scores) if v in scores]
        for first, *rest in leaders:
            line = {values[0]: x for values, x in scores.items() if list(values[1:]) == rest}
            found += [(x, *rest) for x in self.scales[0].closer(first, line, worth, is_noisy)]
        if (found := [values for values in found if values not in scores]) or len(best) == 1:
            return found
        line = {values[1]: scores[values] for values in leaders}
        return [(best[0], x) for x in self.scales[1].closer(best[1], line, worth, is_noisy)]
