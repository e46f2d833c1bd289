"""One group's runs, arranged for the proposer, and the lattice that its n lie on."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hierfeat.analysis.estimation.criteria import Criterion
from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.tables.curves import Curves
from hierfeat.cells.options import catalogue
from hierfeat.measuring.costs import Costs
from hierfeat.measuring.terms import Clock, Ending, Question, Run, Values
from hierfeat.store.goal import direction
from hierfeat.store.measurements import is_pilot

TOP = 114  # the highest rung, at n = 1.4e17
FLAT_OVER = 256  # the factor in n over which a curve must stay level to count as a floor
FLAT_AT_LEAST = 16  # the same, where the budget allows no more
HOPELESS = 8  # failures with no result among them


def size(rung: float) -> int:
    """The n of a rung. Whole rungs are √2 apart, so that all rounds and seeds share their n."""
    return max(1, round(2 ** (rung / 2)))


def rung_of(n: float) -> float:
    return 2 * math.log2(n)


@dataclass
class Blocked(Exception):
    """n* can't be found at some d."""

    ending: Ending


class Evidence:
    def __init__(self, question: Question, runs: Sequence[Run], clock: Clock, share: float) -> None:
        self.question, self.runs, self.clock = question, runs, clock
        self.capacity = clock.left * clock.workers * share  # the seconds of work left to it
        self.free = min(clock.overhead * clock.workers * share, self.capacity / 20)
        self.costs = Costs(runs)
        self.curves: dict[tuple[int, Values, int], dict[int, float]] = defaultdict(dict)
        for run in sorted(runs):
            self.curves[run.d, run.values, run.seed][run.n] = run.value
        finite = {run.value for run in runs if math.isfinite(run.value)}
        self.binary = bool(finite) and finite <= {0, 1}
        self._levels: dict[int, float] = {}

    def curve(self, d: int, values: Values, seed: int) -> Mapping[int, float]:
        return self.curves.get((d, values, seed), {})

    def seeds(self, d: int, values: Values) -> list[int]:
        """Those that are fitted."""
        seeds = (key[2] for key in self.curves if key[:2] == (d, values))
        return sorted(seed for seed in seeds if not (values and is_pilot(seed, None)))

    def level(self, d: int) -> float:
        if d not in self._levels:
            criterion = Criterion(self._table([], False), self.question.threshold)
            self._levels[d] = float(criterion.level(d))
        return self._levels[d]

    @cached_property
    def rising(self) -> bool | None:
        """While the direction is in doubt, it climbs as if the fewest samples fell short."""
        question = self.question
        if question.rising is not None:
            return question.rising
        if not (runs := [run for run in self.runs if math.isfinite(run.value)]):
            return catalogue.rises(question.metric)
        d, n = min(run[:2] for run in runs)
        start = [float(np.median([x.value for x in runs if x[:2] == (d, n)]))], self.level(d)
        values = [value for curve in self.curves.values() for value in curve.values()]
        curve = [index for index, curve in enumerate(self.curves.values()) for _ in curve]
        rising = direction(question.metric, values, curve, start=start)
        return start[0][0] < start[1] if rising is None else rising

    def reached(self, d: int, value: float) -> bool:
        return bool(self._empty.goal(self.level(d)).reached(value))

    def gap(self, d: int, value: float) -> float:
        """How far short of the threshold a value is: as a log ratio, if it is a positive error."""
        level = self.level(d)
        if not math.isfinite(value):
            return math.inf
        if self.binary:
            return self.share(d) - self.reached(d, value)
        if not self.rising and level > 0:
            return math.log(max(value / level, 1e-3))
        return level - value if self.rising else value - level

    def share(self, d: int) -> float:
        question = self.question
        one = self._table([Run(d, 1, 0, (), 0.0)], bool(self.rising))
        return Criterion(one, question.threshold, question.success_rate).share(d)

    @cached_property
    def _empty(self) -> Curves:
        return self._table([], bool(self.rising))

    def _table(self, runs: Sequence[Run], rising: bool) -> Curves:
        rows = sorted((run.d, run.seed, run.n, run.value) for run in runs)
        d, seed, n, value = np.array(rows, float).reshape(-1, 4).T
        value = np.where(np.isinf(value), -np.inf if rising else np.inf, value)
        metric = self.question.metric
        return Curves({}, metric, rising, d, seed.astype(np.intp), n, value, binary=self.binary)

    def fit(self, chosen: Mapping[int, Values]) -> Exponent:
        """What `fit` finds in the runs with the chosen values."""
        question = self.question
        runs = [run for run in self.runs if not math.isnan(run.value)]
        if question.tuned:
            runs = [x for x in runs if not is_pilot(x.seed, None) and x.values == chosen.get(x.d)]
        curves = self._table(runs, bool(self.rising))
        return Exponent(curves, question.threshold, question.success_rate)

    def check_way_up(self, d: int, runs: Sequence[Run], *, last_chance: bool = False) -> None:
        """Raise Blocked if these runs, which fall short, show that a larger n won't help."""
        by_n: dict[int, list[Run]] = defaultdict(list)
        for run in sorted(runs):
            by_n[run.n].append(run)
        broken = [all(math.isnan(run.value) for run in rung) for rung in by_n.values()]
        if len(broken) >= HOPELESS and all(broken):
            cause = by_n[max(by_n)][0].cause
            raise Blocked(Ending("failed", f"Every run failed at d={d}: {cause}"))
        if len(broken) > 2 and all(broken[-2:]) and not all(broken):
            run = list(by_n.values())[len(broken) - broken[::-1].index(False)][0]
            raise Blocked(
                Ending("ran_out", f"At d={d}, no run works from n={run.n:,}: {run.cause}")
            )
        gaps = {n: self._best_gap(d, rung) for n, rung in by_n.items()}
        gaps = {n: gap for n, gap in gaps.items() if math.isfinite(gap[0])}
        at_top = bool(by_n) and max(by_n) >= size(TOP - 4)
        if not gaps:
            if at_top or (len(by_n) >= HOPELESS and not any(broken)):
                raise Blocked(Ending("floor", f"Every run diverged at d={d}."))
            return
        top, (gap, value) = max(gaps), gaps[max(gaps)]
        earlier = [n for n in gaps if n * (FLAT_AT_LEAST if last_chance else FLAT_OVER) <= top]
        # A curve that hasn't begun to learn is level too, so it must have come nearer first.
        began = any(self.reached(d, run.value) for run in runs if not is_pilot(run.seed, None))
        if earlier and not self.binary:
            level = max(each for n, (each, _) in gaps.items() if n >= earlier[-1])
            began |= max(gaps[n][0] for n in earlier) > 1.5 * level
        if at_top or (earlier and began and gap > 0.8 * gaps[earlier[-1]][0]):
            start = earlier[-1] if earlier else min(gaps)
            verb = "rise" if self.rising else "fall"
            raise Blocked(
                Ending(
                    "floor",
                    f"At d={d}, {self.question.metric} has a floor: it stays near {value:.3g} from "
                    f"n={start:.3g} to {top:.3g}, and doesn't {verb} to "
                    f"{self.level(d):.3g}. Choose another threshold.",
                )
            )

    def _best_gap(self, d: int, rung: Sequence[Run]) -> tuple[float, float]:
        """The typical gap and value of the best candidate at one n."""
        values: dict[Values, list[float]] = defaultdict(list)
        for run in rung:
            if not math.isnan(run.value):
                values[run.values].append(run.value)
        found = [(math.inf, math.nan)]
        for each in values.values():
            ordered = sorted(each, key=lambda value: self.gap(d, value))
            if self.binary:
                rate = sum(self.reached(d, value) for value in each) / len(each)
                found.append((self.share(d) - rate, rate if self.rising else 1 - rate))
            else:
                value = ordered[min(int(self.share(d) * len(each)), len(each) - 1)]
                found.append((self.gap(d, value), value))
        return min(found)
