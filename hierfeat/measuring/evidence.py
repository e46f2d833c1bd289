"""One group's runs, arranged for the proposer: their gaps, and the n and d that can be run."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from hierfeat.analysis.estimation.criteria import Criterion
from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.estimation.points import Point, find_points
from hierfeat.analysis.tables.curves import Curves, Failures, worst_if_diverged
from hierfeat.measuring.costs import Budget, Costs
from hierfeat.measuring.lengths import Lengths
from hierfeat.measuring.rungs import TOP, Curve, common_step, size
from hierfeat.measuring.space import Space
from hierfeat.measuring.terms import Clock, Ladder, Question, Run, Values
from hierfeat.store.goal import direction
from hierfeat.store.measurements import is_pilot

CURVES_FOR_A_TREND = 16
WITNESSES = 6  # the seeds that it takes to say that a d has a floor, or that nothing runs there
FAILURES_TO_GIVE_UP = 3  # at one n, of seeds that work at another


class Evidence:
    def __init__(self, question: Question, runs: Sequence[Run], clock: Clock, share: float) -> None:
        self.question = question
        self.runs = sorted(runs, key=lambda run: (run.d, run.values, run.seed, run.n))
        finite = {run.value for run in runs if math.isfinite(run.value)}
        self.binary = bool(finite) and finite <= {0, 1}
        self.level = cache(lambda d: float(self._criterion([], False).level(d)))
        self.dead = cache(self._dead)
        self.witnesses, self._failures = (
            (1, 1) if question.one_seed else (WITNESSES, FAILURES_TO_GIVE_UP)
        )
        self.rising = self._direction()
        self.criterion = self._criterion(self.runs, bool(self.rising))
        gaps = self.criterion.gaps
        if self.binary:
            gaps = np.where(np.isfinite(gaps), np.where(gaps > 0, 1.0, -1.0), gaps)
        self._gaps = gaps
        pairs = zip(self.runs, gaps.tolist(), strict=True) if question.lengthens else ()
        self.lengths = Lengths(pairs, question.precision)
        self.length = cache(self.lengths.at)
        self.budget = Budget(Costs(runs, self.length, question.one_seed), clock, share)
        # By d, by whether the seed is a pilot, by the tuned values, and by seed.
        # Like `at`, it has only the runs of each d's length.
        self._curves: dict[tuple[float, bool], dict[Values, dict[int, dict[int, float]]]] = {}
        self.at: dict[float, list[Run]] = {}
        for run, gap in zip(self.runs, gaps.tolist(), strict=True):
            if run.length != self.length(run.d):
                continue
            seeds = self._curves.setdefault((run.d, run.is_pilot), {}).setdefault(run.values, {})
            seeds.setdefault(run.seed, {})[run.n] = gap
            self.at.setdefault(run.d, []).append(run)

    def fitted(self, d: float, values: Values) -> Mapping[int, Curve]:
        return self._curves.get((d, False), {}).get(values, {})

    def pilots(self, d: float) -> Mapping[Values, Mapping[int, Curve]]:
        return self._curves.get((d, True), {})

    @cached_property
    def first_gap(self) -> float:
        """The typical gap with the fewest samples, before anything has been learned."""
        finite = np.isfinite(self._gaps)
        n, gaps = self.criterion.curves.n[finite], self._gaps[finite]
        return float(np.median(gaps[n == n.min()])) if n.size else 0.0

    def has_values(self, d: float) -> bool:
        return any(math.isfinite(run.value) for run in self.at.get(d, ()))

    def readable(self, d: float) -> float:
        """The samples that training can read within the user's limit on steps."""
        runs = self.at.get(d, ())
        return max((run.n * run.epochs for run in runs if run.limited), default=math.inf)

    def name(self, d: float) -> str:
        return f"{self.question.axis}={d:.10g}"

    def _criterion(self, runs: Sequence[Run], rising: bool) -> Criterion:
        question = self.question
        rows = [(run.d, run.seed, run.n, run.value) for run in runs]
        d, seed, n, value = np.array(rows, float).reshape(-1, 4).T
        value = worst_if_diverged(value, rising)
        curves = Curves(
            *({}, question.metric, rising, d, seed.astype(np.intp), n, value),
            predicted=question.one_seed,
            axis=question.axis,
            fixed_d=question.fixed_d,
            binary=self.binary,
        )
        return Criterion(curves, question.threshold, question.success_rate)

    def _direction(self) -> bool | None:
        """None while the start of the curves, their trend and the metric's name disagree."""
        metric = self.question.metric
        if self.question.rising is not None:
            return self.question.rising
        if not (runs := [run for run in self.runs if math.isfinite(run.value)]):
            return None
        d, n = min(run[:2] for run in runs)
        start = [float(np.median([x.value for x in runs if x[:2] == (d, n)]))], self.level(d)
        numbers: dict[object, int] = {}
        curve = [numbers.setdefault((x.d, x.values, x.seed), len(numbers)) for x in runs]
        values = np.array([run.value for run in runs])
        found, shown = (direction(metric, values, curve, start=x) for x in (start, None))
        is_level = np.ptp(values) < np.abs(values).max() / 2  # so that a faint trend is noise
        if found is not None and (is_level or shown in (None, found)):
            return found
        if len({(x.d, x.values, x.seed) for x in self.runs}) < CURVES_FOR_A_TREND:
            return None
        return bool(shown if found is None else found)

    def fit(self, chosen: Mapping[float, Values]) -> Exponent:
        """What `fit` finds in the runs with the chosen values."""
        runs = [x for d in self.at for x in self._fitted_runs(d, chosen.get(d, ()))]
        return Exponent(self._table(runs), self.question.threshold, self.question.success_rate)

    def point(self, d: float, values: Values) -> Point | None:
        """Its n* at one d."""
        curves, question = self._table(self._fitted_runs(d, values)), self.question
        return next(iter(find_points(curves, question.threshold, question.success_rate)), None)

    def _fitted_runs(self, d: float, values: Values) -> list[Run]:
        seeds, runs = self.fitted(d, values), self.at.get(d, ())
        return [
            run for run in runs if run.values == values and run.seed in seeds and not run.refused
        ]

    def _table(self, runs: Sequence[Run]) -> Curves:
        done = self._criterion([x for x in runs if not math.isnan(x.value)], bool(self.rising))
        if not (failed := [run for run in runs if math.isnan(run.value)]):
            return done.curves
        lost = self._criterion(failed, False).curves
        failures = Failures(lost.d, lost.seed, lost.n, len(failed), 0, commonest_cause(failed))
        return replace(done.curves, failures=failures)

    @cached_property
    def working_d(self) -> list[float]:
        return [d for d, runs in self.at.items() if any(not math.isnan(x.value) for x in runs)]

    @property
    def dead_d(self) -> list[float]:
        """Those at which several seeds have been tried, and no run works."""
        others = (d for d in self.at if d not in self.working_d)
        return [d for d in others if len({run.seed for run in self.at[d]}) >= self.witnesses]

    def _failing(self, runs: Sequence[Run]) -> Counter[int]:
        """For each n at which none of these runs works, the failures that n may have caused."""
        works = {(run.d, run.values, run.seed) for run in runs if not math.isnan(run.value)}
        fine = {run.n for run in runs if not math.isnan(run.value)}
        failed = [run for run in runs if run.n not in fine]
        seeds = {(x.n, x.d, x.seed) for x in failed if (x.d, x.values, x.seed) in works}
        refused = dict.fromkeys((run.n for run in failed if run.refused), FAILURES_TO_GIVE_UP)
        return Counter(n for n, *_ in seeds) + Counter(refused)

    def _dead(self, d: float) -> tuple[set[int], float]:
        """The n that don't work at this d, and the n from which none does."""
        runs = self.at.get(d, [])
        working = [run.n for run in runs if not math.isnan(run.value)]
        if len(working) in (0, len(runs)):
            return set(), math.inf
        dead = {n for n, count in self._failing(runs).items() if count >= self._failures}
        top = max(working)
        return dead, min((n for n in dead if n > top and n % self.step == 0), default=math.inf)

    @cached_property
    def step(self) -> int:
        """What n must be a multiple of, as where only whole batches run."""
        working = {run.n for run in self.runs if not math.isnan(run.value)}
        if math.gcd(*working) < 2:
            return 1
        failing = self._failing(self.runs)
        dead = [n for n, count in failing.items() if count >= self._failures]
        if max(dead, default=0) < min(working):
            return 1
        # Failures beyond all that works may be for lack of memory, so try without them too.
        tops = (math.inf, max(working))
        suspects = ([n for n in each if n < top] for top in tops for each in (failing, dead))
        return next(filter(None, (common_step(working, each) for each in suspects)), 1)

    @cached_property
    def space(self) -> Space:
        """A whole key keeps to the multiples of some number, if only those have worked."""
        intervals = list(self.question.tuned.values())
        for i, interval in enumerate(intervals):
            if interval.step:
                working = {int(x.values[i]) for x in self.runs if not math.isnan(x.value)}
                failing = {int(x.values[i]) for x in self.runs} - working
                holes = [value for value in failing if value < max(working, default=0)]
                intervals[i] = replace(interval, step=common_step(working, holes) or 1)
        return Space(intervals)

    def size(self, rung: float) -> int:
        return self.step * max(1, round(size(rung) / self.step))

    def ladder(
        self,
        d: float,
        seed: int,
        values: Values,
        sizes: Iterable[int],
        stop_near: float | None = None,
    ) -> list[Ladder]:
        """A ladder of those n that may work and haven't been tried, if there are any.

        With `stop_near`, it stops once it has crossed, and is expected to by that rung.
        """
        pilot = bool(values) and is_pilot(seed, None)
        tried = self._curves.get((d, pilot), {}).get(values, {}).get(seed, {})
        dead, ceiling = self.dead(d)
        limit = min(ceiling, size(TOP))
        new = sorted({n for n in sizes if n < limit and n not in tried and n not in dead})
        last = math.inf if stop_near is None else max([size(stop_near), *new[:1]])
        seconds = sum(self.budget.costs.expected(d, n) for n in new if n <= last)
        rungs = None if stop_near is None or self.rising is None else 1
        ladder = Ladder(d, seed, values, tuple(new), rungs, self.level(d), seconds, self.length(d))
        return [ladder] if new else []


def commonest_cause(runs: Iterable[Run]) -> str:
    causes = Counter(run.cause for run in runs if math.isnan(run.value))
    return max(causes, key=causes.__getitem__, default="")
