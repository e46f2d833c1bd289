"""The values of the tuned keys: their scales, a coarse grid, and which to try near the best."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from hierfeat.measuring.terms import Interval, Values

STEP = math.log(2)  # on a key's scale, between a value and its first neighbours
GRID_POINTS = {1: 7, 2: 4}  # at most, along each of one key or two
WORTH_A_VERTEX = 0.01  # the gain in log n* for which a parabola's lowest point is tried
CLIFF = 1.3  # a slope of log n* against a key, such as divergence gives
NEAREST_TO_ONE = 1e-4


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
            return round(number)
        if self._odds and number > 1:
            rounded = round(1 - float(f"{1 / (1 + number):.3g}"), 12)
        else:
            rounded = float(f"{number / (1 + number) if self._odds else number:.3g}")
        return min(max(rounded, interval.low), interval.high)


class Space:
    """Candidates are moved along one key at a time."""

    def __init__(self, intervals: Iterable[Interval]) -> None:
        self.scales = list(map(Scale, intervals))

    def __contains__(self, values: Values) -> bool:
        pairs = zip(self.scales, values, strict=True)
        return all(x.interval.low <= value <= x.interval.high for x, value in pairs)

    def places(self, values: Values) -> list[float]:
        return list(map(Scale.place, self.scales, values))

    def moved(self, values: Values, key: int, distance: float) -> Values:
        value = self.scales[key].value(self.places(values)[key] + distance)
        return (*values[:key], value, *values[key + 1 :])

    def grid(self) -> list[Values]:
        axes = []
        for scale in self.scales:
            low, high = scale.ends
            count = np.clip(
                math.ceil((high - low) / 2 / STEP) + 1, 3, GRID_POINTS[len(self.scales)]
            )
            axes.append(dict.fromkeys(map(scale.value, np.linspace(low, high, count).tolist())))
        return list(itertools.product(*axes))

    def _sides(self, values: Values, key: int, tried: Collection[Values]) -> dict[Values, float]:
        """The nearest candidate on each side along a key, or else a new one, and its distance."""
        line = [v for v in tried if v[:key] + v[key + 1 :] == values[:key] + values[key + 1 :]]
        place, sides = self.scales[key].place, {}
        for sign in (-1, 1):
            near = [v for v in line if 0 < sign * (place(v[key]) - place(values[key])) < 1.6 * STEP]
            side = min(near or [self.moved(values, key, sign * STEP)], key=lambda v: sign * v[key])
            sides[side] = place(side[key]) - place(values[key])
        return {side: distance for side, distance in sides.items() if distance}

    def around(self, values: Values, tried: Collection[Values]) -> list[Values]:
        return [values, *(v for key in range(len(values)) for v in self._sides(values, key, tried))]

    def closer(
        self, best: Values, behind: Mapping[Values, float], worth: float, *, is_noisy: bool
    ) -> Iterator[Values]:
        """Values that may beat the best, given how far its neighbours are behind it in log n*."""
        for key in range(len(best)):
            sides = {v: x for v, x in self._sides(best, key, behind).items() if v in behind}
            x, slopes = list(sides.values()), [max(behind[v] / abs(sides[v]), 0) for v in sides]
            wide = [abs(run) > 0.6 * STEP for run in x]
            if len(x) < 2 or (
                any(wide) and (is_noisy or (sum(slopes) > 1 and max(slopes) <= CLIFF))
            ):
                halved = wide  # as a parabola says little about a valley that is noisy or narrow
            elif max(slopes) > CLIFF:
                # n* may fall until the cliff as it does on the other side, or have turned already.
                halved = [
                    min(other, CLIFF) * abs(run) > worth if own > CLIFF else own < 0.5 and is_wide
                    for run, own, other, is_wide in zip(x, slopes, slopes[::-1], wide, strict=True)
                ]
            else:
                halved, total = [], sum(slopes)
                vertex = (slopes[0] * x[1] + slopes[1] * x[0]) / (2 * total or 1)
                if total / (x[1] - x[0]) * vertex**2 > WORTH_A_VERTEX and abs(vertex) > STEP / 6:
                    yield self.moved(best, key, vertex)
            yield from (self.moved(best, key, run / 2) for run in itertools.compress(x, halved))
