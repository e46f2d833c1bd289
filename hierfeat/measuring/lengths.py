"""How long to train at each d, so that the length of training doesn't decide n*.

A few seeds run again, four times as long, on the two n between which they cross. If that lowers
their crossings, the longer runs take the place of the others, and are checked in their turn. The
shorter ones then stay as they are, so the decision can be made again from the runs.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from hierfeat.measuring.rungs import FAR, RUNG, Curve, last_step, rung_of
from hierfeat.measuring.terms import Guess, Run, Values

LONGER = 4
TOLERANCE = 0.03, 0.1  # the fall in log n* that matters is the precision, within these
SEEDS = (4, 8, 16)  # that are checked, while the verdict is in doubt
REAL = 1.5  # standard errors, beyond which the most seeds' fall is not luck
JUMP = 2.0  # the fall of the gap over one step, beyond which a curve counts as jumping
ONE_IN = 6  # and at least this share of a d's seeds, as far as those go

Seeds = Mapping[int, Curve]
Kind = tuple[Values, bool]  # the tuned values, and whether the seeds are pilots


def is_tried(length: int) -> bool:
    """A sweep in the same store may have other lengths."""
    return bool(length == LONGER ** round(math.log(length, LONGER)))


@dataclass(frozen=True)
class Verdict:
    answer: Literal["holds", "falls", "unknown"]
    cells: Sequence[tuple[int, int]] = ()  # the seed and n of the longer runs that it waits for
    seeds: int = 0  # or how many more shorter seeds


@dataclass(frozen=True)
class Check:
    short: Seeds
    long: Seeds
    tolerance: float

    @cached_property
    def steps(self) -> dict[int, tuple[int, float]]:
        """Of the seeds that fall short somewhere, but for scouts that were left far behind."""
        steps = {seed: x for seed in sorted(self.short) if (x := last_step(self.short[seed]))[0]}
        usual = statistics.median_low([low for low, _ in steps.values()] or [0])
        return {seed: x for seed, x in steps.items() if x[1] < math.inf or x[0] >= usual}

    @cached_property
    def verdict(self) -> Verdict:
        verdict = Verdict("holds")
        for count in SEEDS:
            seeds = list(self.steps)[:count]
            if verdict.answer == "holds" and count > max(SEEDS[0], len(self.steps) / ONE_IN):
                break
            if len(seeds) < count and verdict.answer == "unknown":
                return Verdict("unknown", seeds=count - len(seeds))
            verdict = self._from(seeds, is_last=count == SEEDS[-1])
            if verdict.answer == "falls" or verdict.cells:
                break
            if count < SEEDS[-1] and self._jumps(seeds):
                verdict = Verdict("unknown")
        return verdict

    def _jumps(self, seeds: Sequence[int]) -> bool:
        """Then a longer run crosses or it doesn't, and a few that don't say little."""
        ends = ((self.short[seed], *self.steps[seed]) for seed in seeds)
        drops = [curve[low] - curve[int(high)] for curve, low, high in ends if high < math.inf]
        return statistics.median(drops or [0]) > JUMP

    def _from(self, seeds: Sequence[int], is_last: bool) -> Verdict:
        """The lower n alone can show that n* holds. It can't show a fall, as its run was picked
        for falling short, and another would be luckier.
        """
        # Where runs jump by luck, the two n that were picked show about half of a fall in n*.
        tolerance = self.tolerance / (2 if self._jumps(seeds) else 1)
        for sides in (1, 2):
            pairs = [(s, int(n)) for s in seeds for n in self.steps[s][:sides] if n < math.inf]
            if cells := [(seed, n) for seed, n in pairs if n not in self.long.get(seed, {})]:
                return Verdict("unknown", cells)
            falls = [x for seed in seeds if not math.isnan(x := self._fall(seed, sides))]
            if len(falls) < len(seeds) / 2:
                return Verdict("unknown")
            mean = statistics.fmean(falls or [0])
            error = statistics.stdev(falls) / len(falls) ** 0.5 if len(falls) > 1 else 0
            if mean + error <= tolerance:
                return Verdict("holds")
        if is_last:  # A fall that may be too large is acted on, unless it may be mere luck.
            return Verdict("falls" if mean > min(tolerance, REAL * error) else "holds")
        return Verdict("falls" if mean - error > tolerance else "unknown")

    def _fall(self, seed: int, sides: int) -> float:
        """In the log of its crossing. Without one, closing all its gap counts as a rung."""
        (low, high), short, long = self.steps[seed], self.short[seed], self.long[seed]
        ends = [n for n in (low, high) if n < math.inf]
        before = [min(max(short[int(n)], -FAR), FAR) for n in ends]
        after = [min(max(long[int(n)], -FAR), FAR) for n in ends[:sides]]
        if any(math.isnan(long[int(n)]) for n in ends[:sides]):
            return math.nan
        if high == math.inf:
            return RUNG * min(max(1 - after[0] / before[0], -1), 1)
        drop, width = before[0] - before[1], RUNG * min(rung_of(high / low), 2)
        if sides == 1:
            after.append(after[0] - drop)
        return width * (before[0] / drop - _crossing(after[0], after[1], drop))


def _crossing(first: float, second: float, drop: float) -> float:
    """Where a gap passes 0, with these two at 0 and 1. Beyond them it falls by `drop`."""
    if first > 0:
        return first / (first - second) if second <= 0 else 1 + min(second / drop, 1)
    return max(first / drop, -1) if second <= 0 else 0.5


class Lengths:
    """A d starts at the length of the d below it."""

    def __init__(self, gaps: Iterable[tuple[Run, float]], precision: float) -> None:
        self._tolerance = min(max(precision, TOLERANCE[0]), TOLERANCE[1])
        # By d and length, by kind, and by seed.
        self._curves: dict[tuple[float, int], dict[Kind, dict[int, dict[int, float]]]]
        self._curves = defaultdict(dict)
        for run, gap in gaps:
            seeds = self._curves[run.d, run.length].setdefault((run.values, run.is_pilot), {})
            seeds.setdefault(run.seed, {})[run.n] = gap
        self.chosen: dict[float, int] = {}
        self.shorter: dict[float, Guess] = {}  # what the last length showed, where it was raised
        for d, length in sorted(self._curves):
            if d not in self.chosen:
                while guess := self._falling(d, length):
                    length, self.shorter[d] = length * LONGER, guess
                self.chosen[d] = length

    def at(self, d: float) -> int:
        return self.chosen.get(max((x for x in self.chosen if x <= d), default=math.nan), 1)

    def check(self, d: float, values: Values, pilots: bool = False) -> Check:
        return self._check(d, self.at(d), (values, pilots))

    def _check(self, d: float, length: int, kind: Kind) -> Check:
        short, long = (
            self._curves.get((d, x), {}).get(kind, {}) for x in (length, length * LONGER)
        )
        return Check(short, long, self._tolerance)

    def _falling(self, d: float, length: int) -> Guess | None:
        for kind in self._curves.get((d, length * LONGER), ()):
            if (check := self._check(d, length, kind)).verdict.answer == "falls":
                rung = rung_of(statistics.median(low for low, _ in check.steps.values()))
                crosses = any(high < math.inf for _, high in check.steps.values())
                return Guess(rung, kind[0], sure=crosses)
        return None
