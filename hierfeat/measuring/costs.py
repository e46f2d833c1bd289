"""What a cell will cost, from the cells that have run, and which cells the budget allows."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, cached_property
from itertools import accumulate

import numpy as np

from hierfeat.measuring.terms import Clock, Ladder, Run

BOOKKEEPING = 1e-3  # seconds that any cell takes
_USUAL_D_POWER = 2.0  # of the cost at a fixed n, until two d have shown it


class Costs:
    """A curve that is `predicted` costs the same at every n."""

    def __init__(
        self, runs: Iterable[Run], length_at: Callable[[float], int], predicted: bool = False
    ) -> None:
        self._size: Callable[[int], int] = (lambda n: 1) if predicted else int
        seen: dict[float, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
        self.spent = 0.0
        for run in runs:
            self.spent += run.seconds + BOOKKEEPING
            if math.isfinite(run.value):  # a run that ends early says little
                seen[run.d][self._size(run.n)].append(run.seconds / run.length + BOOKKEEPING)
        # For each d: log n, and the log of the mean seconds at length 1.
        self._known = {
            d: np.log([[n, sum(times) / len(times)] for n, times in sorted(by_n.items())]).T
            for d, by_n in sorted(seen.items())
        }
        self._length_at, self._plain = length_at, cache(self._at_length_1)

    def expected(self, d: float, n: int, length: int | None = None) -> float:
        return self._plain(d, self._size(n)) * (length or self._length_at(d))

    def _at_length_1(self, d: float, n: int) -> float:
        if not self._known:
            return BOOKKEEPING
        near = min(self._known, key=lambda other: abs(math.log(other / d)))
        return math.exp(self._along_n(near, math.log(n)) + self._d_power * math.log(d / near))

    def worst(self, d: float, n: int) -> float:
        """The same if, beyond the largest n so far, the cost grows by one more power of n."""
        largest = max((x[-1] for x, _ in self._known.values()), default=0.0)
        return self.expected(d, n) * max(1.0, self._size(n) / math.exp(largest))

    def _along_n(self, d: float, log_n: float) -> float:
        x, y = self._known[d]
        if log_n <= x[-1]:
            return float(np.interp(log_n, x, y))
        slope = 1.0
        if (lower := np.flatnonzero(x < x[-1] - 0.6)).size:
            slope = (y[-1] - y[lower[-1]]) / (x[-1] - x[lower[-1]])
        # A fixed part of the cost hides its growth, so a slope below 1 will steepen.
        return float(y[-1] + np.clip(max(slope, min(slope + 0.5, 1)), 0.5, 3) * (log_n - x[-1]))

    @cached_property
    def _d_power(self) -> float:
        if len(self._known) < 2:
            return _USUAL_D_POWER
        small, large = list(self._known)[-2:]
        log_n = self._known[large][0, -1]
        growth = self._along_n(large, log_n) - self._along_n(small, log_n)
        return min(max(growth / math.log(large / small), 0.0), 4.0)


class Budget:
    """A group's share of the time that is left."""

    def __init__(self, costs: Costs, clock: Clock, share: float) -> None:
        self.costs, self.left, self.workers = (
            costs,
            clock.left,
            max(1, round(clock.workers * share)),
        )
        self.capacity = clock.left * clock.workers * share  # in seconds of work
        # Work that takes less than waiting for the next proposal would.
        self.free = min(clock.overhead * clock.workers * share, self.capacity / 20)

    def affordable(self, ladders: Iterable[Ladder], share: float, used: float = 0) -> list[Ladder]:
        """Keep the cells that fit in this share of it. A proposal's first may take nearly all."""
        kept: list[Ladder] = []
        for ladder in ladders:
            times = list(
                accumulate(self.costs.expected(ladder.d, n, ladder.length) for n in ladder.n)
            )
            if count := sum(time <= min(self.left, 0.9 * self.capacity - used) for time in times):
                seconds = min(ladder.seconds, times[count - 1])
                if not used or used + seconds <= share * self.capacity:
                    kept.append(replace(ladder, n=ladder.n[:count], seconds=seconds))
                    used += seconds
        return kept
