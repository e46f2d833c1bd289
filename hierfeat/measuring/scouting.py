"""Look for the threshold at one d, where no run has yet shown it, and find out why none does.

Each stretch is climbed by another seed, so one that is stuck or raises can't mislead for long.
"""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from hierfeat.measuring.evidence import CURVES_FOR_A_TREND, WITNESSES, Evidence, commonest_cause
from hierfeat.measuring.rungs import FAR, Curve, last_step, rung_of, size, typical
from hierfeat.measuring.terms import Blocked, Ending, Guess, Ladder, Reason, Values
from hierfeat.store.limits import MAX_STEPS

FIRST_RUNG = 4  # n = 4
COARSE, FINE = 4, 2  # strides, in rungs: factors of 4 and 2 in n
LEVEL_OVER = 256  # the factor in n over which curves must stay level to count as a floor
LEVEL_AT_LEAST = 16  # the same, where the budget allows little more
DIVERGING_OVER = 4**7
LONGEST_PLATEAU = 2**32  # the n at which a curve that has never moved is given up
LARGE_SIZES = (2**16, 2**20)  # for an experiment that needs many samples to run at all
ROUND_SIZES = (256, 1024, 4800)  # one of which is a multiple of most batch sizes


@dataclass(frozen=True)
class Scout:
    evidence: Evidence
    d: float
    curves: Mapping[int, Curve]  # by seed. With several candidates, the best one's at each n.
    candidates: Sequence[Values]  # the best first
    guess: Guess | None
    first_seed: int = 0

    @cached_property
    def _gaps(self) -> dict[int, list[float]]:
        """At each n that works, in order."""
        found: dict[int, list[float]] = defaultdict(list)
        for curve in self.curves.values():
            for n, gap in curve.items():
                found[n] += [] if math.isnan(gap) else [gap]
        return {n: gaps for n, gaps in sorted(found.items()) if gaps}

    @cached_property
    def _short(self) -> dict[int, tuple[int, float]]:
        """The last n and gap of each seed that has yet to cross, the nearest first."""
        steps = {seed: last_step(curve) for seed, curve in self.curves.items()}
        ends = {
            s: (n, self.curves[s][n]) for s, (n, high) in steps.items() if n and high == math.inf
        }
        return dict(sorted(ends.items(), key=lambda item: item[1][1]))

    @property
    def _has_crossed(self) -> bool:
        return any(last_step(curve)[1] < math.inf for curve in self.curves.values())

    @property
    def _witnesses(self) -> int:
        return self.evidence.witnesses * (1 + 3 * self.evidence.binary)

    def _fresh(self) -> Iterator[int]:
        if self.evidence.question.one_seed:
            return iter([self.first_seed])
        return (seed for seed in itertools.count(self.first_seed) if seed not in self.curves)

    def _ladders(
        self, seeds: Iterable[int], sizes: Sequence[int], stop_near: float | None = None
    ) -> list[Ladder]:
        pairs = itertools.product(seeds, self.candidates)
        return [x for pair in pairs for x in self.evidence.ladder(self.d, *pair, sizes, stop_near)]

    def _blocked(self, reason: Reason, message: str, gap: float = 0.0) -> Blocked:
        return Blocked(Ending(reason, f"At {self.evidence.name(self.d)}, {message}"), gap)

    def climb(self) -> list[Ladder]:
        """Go on to larger n, or raise Blocked if that is of no use."""
        evidence, guess = self.evidence, self.guess
        if not self.curves:
            return self._upwards(self._fresh(), round(guess.rung) if guess else FIRST_RUNG, 1)
        if not self._gaps:
            return self._look_for_any_result()
        top = max((n for n, gaps in self._gaps.items() if max(gaps) > 0), default=max(self._gaps))
        if ladders := self._test_for_a_floor(top):
            return ladders
        # Where a minority has crossed, the others take turns.
        behind = sorted(self._short, key=lambda seed: self._short[seed][0])
        seeds = [*behind, *itertools.islice(self._fresh(), 2)]
        seeds = (
            seeds if self._has_crossed and len(self.curves) >= WITNESSES else seeds[len(behind) :]
        )
        failing = any(n > top for curve in self.curves.values() for n in curve)
        rung, ceiling = round(rung_of(top)), evidence.dead(self.d)[1]
        if ceiling < math.inf:
            sizes = [evidence.size(r) for r in range(rung + 1, round(rung_of(ceiling)))[:COARSE]]
            if ladders := self._ladders(seeds[:1], [n for n in sizes if n > top]):
                return ladders
            cause = commonest_cause(x for x in evidence.at[self.d] if x.n == ceiling)
            raise self._blocked("ran_out", f"no run works from n={ceiling:,}: {cause}.")
        fit = (seed for seed in seeds if max(self.curves.get(seed, [0])) <= top)
        if ladders := self._upwards(fit, rung, 1 + failing):
            return ladders
        raise self._blocked("floor", f"no n up to {top:.3g} reaches the threshold.")

    def _upwards(self, seeds: Iterator[int], rung: int, count: int) -> list[Ladder]:
        """A few strides, and fewer where they are dear, since this seed may be stuck."""
        evidence, budget = self.evidence, self.evidence.budget
        near = self.guess and rung < self.guess.rung + 2 * COARSE
        stride, alone = FINE if near else COARSE, len(self.candidates) == 1
        sizes: list[int] = []
        cost, room = 0.0, budget.left / 50
        room = min(room, budget.costs.spent / 2) if self.guess else room
        for i, n in enumerate(evidence.size(rung + stride * i) for i in range(5)):
            cost += budget.costs.worst(self.d, n) * len(self.candidates)
            is_dear = cost > max(room * (i < (4 if alone else 3)), budget.free)
            if i > 1 and (is_dear or sizes[-1] > evidence.readable(self.d)):
                break
            sizes.append(n if i or not self._gaps else min(self._gaps, key=lambda x: abs(x - n)))
        # In a stack, the rungs run side by side for little more than the first would cost.
        stop_near = rung + stride if alone and evidence.question.stack < 2 * len(sizes) else None
        return self._ladders(itertools.islice(seeds, count), sizes, stop_near)

    def descend(self, seed: int) -> list[Ladder]:
        """Look for where a seed crosses, when that is only known to be below some n."""
        low, high = map(rung_of, last_step(self.curves[seed]))
        strides = (2, 4, 8, 16) if high - low > 16 else (2, 4, 8, 12)
        rungs = [round(high) - stride for stride in strides if high - stride > low]
        return self._ladders([seed], list(map(self.evidence.size, rungs)))

    def show_the_direction(self) -> list[Ladder]:
        """More seeds on the smallest n, which cost little."""
        seeds = itertools.islice(self._fresh(), -(-CURVES_FOR_A_TREND // len(self.candidates)))
        first = round(rung_of(min(self._gaps)))
        return self._ladders(seeds, [self.evidence.size(first + COARSE * i) for i in range(4)])

    def _look_for_any_result(self) -> list[Ladder]:
        """Try other seeds and round n, some far below the guess."""
        evidence, sizes = self.evidence, list(ROUND_SIZES)
        if self.guess:
            rung = 2 * round(self.guess.rung / 2)
            sizes = list(map(evidence.size, (rung_of(sizes[0]), rung - 12, rung + 2)))
        tried = sum(sizes[0] in curve for curve in self.curves.values())
        seeds = itertools.islice(self._fresh(), max(3, WITNESSES - len(self.curves)))
        pairs = zip(seeds, itertools.cycle(self.candidates))
        ladders = [x for pair in pairs for x in evidence.ladder(self.d, *pair, sizes)]
        if ladders and (tried < 3 or len(self.curves) < WITNESSES):
            return ladders
        if (
            not evidence.working_d
            and (
                ladders := evidence.ladder(
                    self.d, max(self.curves), self.candidates[0], LARGE_SIZES
                )
            )
            and not any(LARGE_SIZES[0] in curve for curve in self.curves.values())
        ):
            return ladders
        raise self._blocked("failed", f"every run failed: {commonest_cause(evidence.at[self.d])}.")

    def _typical(self, n: int) -> float:
        share, gaps = self.evidence.criterion.share(self.d), self._gaps[n]
        if self.evidence.binary:
            return share - sum(gap <= 0 for gap in gaps) / len(gaps)
        return typical([gap for gap in gaps if gap > 0] or gaps, 0.5)

    def _level_from(self, top: int) -> int | None:
        """The n from which the curves seem to have a floor, if they do."""
        budget, guess, first = self.evidence.budget, self.guess, min(self._gaps)
        now = self._typical(top)
        if now > 0 and top > self.evidence.readable(self.d):
            return top
        if now >= FAR and self._typical(first) >= FAR:
            return first if top >= first * (LEVEL_AT_LEAST if guess else DIVERGING_OVER) else None
        is_dear = budget.costs.expected(self.d, 4 * top) * WITNESSES > budget.capacity
        span = LEVEL_AT_LEAST if is_dear else LEVEL_OVER
        start = max((n for n in self._gaps if n * span <= 1.01 * top), default=None)
        beyond = top / size(guess.rung) if guess else math.nan
        if start is None or beyond < span or now <= 0:
            return None
        then = self._typical(start)
        # A curve that has yet to learn is level too, so it must have come nearer first.
        progress = (
            self._typical(first) if self.evidence.binary else self.evidence.first_gap
        ) - max(then, now)
        if progress > 0.2 * now:
            # One seed's noise can hide a floor, so a rough likeness is enough to ask for more.
            is_rough = min(len(self._gaps[start]), len(self._gaps[top])) < self._witnesses
            most = min(0.2 * now, progress / 4) * (1 + 2 * is_rough)
            return start if then - now < most else None
        overdue = beyond >= LEVEL_OVER ** (1 if guess and guess.sure else 2)
        crossed = min(last_step(curve)[1] for curve in self.curves.values())
        overdue |= top >= LEVEL_OVER * crossed and not self.evidence.binary
        if not (overdue or top >= LONGEST_PLATEAU) or then - now >= 0.2 * now:
            return None
        last = max(self.curves.values(), key=lambda curve: (top in curve, len(curve)))
        gaps = list(last.values())[-4:]
        gains = [before - after for before, after in itertools.pairwise(gaps)]
        quickens = len(gains) > 1 and all(0 < a <= 1.1 * b for a, b in itertools.pairwise(gains))
        return None if quickens and not overdue else start

    def _left_behind(self, top: int) -> list[Ladder]:
        """A run for each candidate that lacks one at this n, as the floor may be the leader's."""
        present = {run.values for run in self.evidence.at[self.d] if run.n >= top}
        seed = min(self.curves, key=lambda seed: self.curves[seed].get(top, FAR))
        behind = (values for values in self.candidates if values not in present)
        return [x for values in behind for x in self.evidence.ladder(self.d, seed, values, [top])]

    def _test_for_a_floor(self, top: int) -> list[Ladder]:
        """If the curves seem level, ask for the seeds to show it, and then raise Blocked."""
        evidence = self.evidence
        if (start := self._level_from(top)) is None:
            return []
        ladders, least = [], self._witnesses * (3 if len(self.candidates) == 1 else 1)
        if not self._has_crossed and self._typical(top) < FAR:
            # So few seeds may all be stuck, or have misled the choice of a candidate.
            middle = max(n for n in self._gaps if n == start or n * LEVEL_AT_LEAST <= 1.01 * top)
            lacking = max(0, least - sum(middle in curve for curve in self.curves.values()))
            if ladders := self._ladders(itertools.islice(self._fresh(), lacking), [middle]):
                return ladders
        for n in {min(self._gaps), start, top}:
            others = [seed for seed in self._short if n not in self.curves[seed]]
            lacking = max(0, self._witnesses - len(self._gaps[n]))
            if sum(n in curve for curve in self.curves.values()) < 3 * self._witnesses:
                for seed in itertools.islice(itertools.chain(others, self._fresh()), lacking):
                    ladders += evidence.ladder(self.d, seed, self.candidates[0], [n])
        if ladders := ladders or self._left_behind(top):
            return ladders
        metric, verb = evidence.question.metric, "rise" if evidence.rising else "fall"
        if (gap := self._typical(top)) >= FAR:
            raise self._blocked("floor", f"the runs diverge, up to n={top:.3g}.", math.inf)
        runs = [x for x in evidence.at[self.d] if x.n == top and x.values == self.candidates[0]]
        average = statistics.fmean if evidence.binary else statistics.median
        runs = [x for x in runs if evidence.binary or self.curves.get(x.seed, {}).get(top, 1) > 0]
        value = average([run.value for run in runs if math.isfinite(run.value)] or [math.nan])
        if 2 * len(limited := [run for run in runs if run.limited]) > len(runs):
            raise self._blocked(
                "ran_out",
                f"training ends at {MAX_STEPS}={limited[0].steps} with {metric} near {value:.3g}, "
                f"even at n={top:,}. Raise that limit, or remove it.",
            )
        raise self._blocked(
            "floor",
            f"{metric} has a floor: it stays near {value:.3g} from n={start:.3g} to {top:.3g}, "
            f"and doesn't {verb} to {evidence.level(self.d):.3g} in enough runs.",
            gap,
        )
