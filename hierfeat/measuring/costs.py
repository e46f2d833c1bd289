"""What a cell will cost, from the cells that have run."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property

import numpy as np

from hierfeat.measuring.terms import Run

BOOKKEEPING = 1e-3  # seconds that any cell takes
_USUAL_D_POWER = 2.0  # of the cost at a fixed n, until two d have shown it


class Costs:
    def __init__(self, runs: Iterable[Run]) -> None:
        seen: dict[int, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
        for run in runs:
            if math.isfinite(run.value):  # a run that ends early says little
                seen[run.d][run.n].append(run.seconds + BOOKKEEPING)
        # For each d: log n, and the log of the mean seconds.
        self._known = {
            d: np.log([[n, sum(times) / len(times)] for n, times in sorted(by_n.items())]).T
            for d, by_n in sorted(seen.items())
        }

        self.expected = cache(self._expected)

    def _expected(self, d: int, n: int) -> float:
        if not self._known:
            return BOOKKEEPING
        near = min(self._known, key=lambda other: abs(math.log(other / d)))
        return math.exp(self._along_n(near, math.log(n)) + self._d_power * math.log(d / near))

    def worst(self, d: int, n: int) -> float:
        """The same if, beyond the largest n so far, the cost grows by one more power of n."""
        largest = max((x[-1] for x, _ in self._known.values()), default=0.0)
        return self.expected(d, n) * max(1.0, n / math.exp(largest))

    def _along_n(self, d: int, log_n: float) -> float:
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
