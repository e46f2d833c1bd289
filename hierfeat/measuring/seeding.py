"""The fitted runs at one d: where n* seems to be, and the cells that would make sure of it."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hierfeat.analysis.estimation.noise import far_sides, tame_seeds
from hierfeat.analysis.estimation.points import FEWEST_TO_POOL, Point
from hierfeat.measuring.evidence import Evidence, commonest_cause
from hierfeat.measuring.rungs import Curve, between, chance_of_so_few, last_step, rung_of
from hierfeat.measuring.scouting import COARSE, Scout
from hierfeat.measuring.terms import Blocked, Ending, Guess, Ladder, Values

FEWEST_SEEDS = 4
PATIENCE = 64  # times the fewest seeds, after which a share that is in doubt is taken as it is
SURE = 0.02  # the chance of being wrong at which a decision is taken, until more runs reverse it
NO_RESULT = (0, math.inf)  # the step of a seed whose runs have all failed
WIDEST = 2.2  # the longest step across the threshold, in rungs


@dataclass
class Dimension:
    evidence: Evidence
    d: float
    values: Values
    guess: Guess | None
    point: Point | None = None  # the estimator's

    @cached_property
    def curves(self) -> Mapping[int, Curve]:
        return self.evidence.fitted(self.d, self.values)

    @cached_property
    def _steps(self) -> dict[int, tuple[int, float]]:
        return {seed: last_step(curve) for seed, curve in self.curves.items()}

    @cached_property
    def pooled(self) -> bool:
        """Whether n* comes from the success rate of all the runs, and not from each crossing."""
        point = self.point
        if self.evidence.criterion.pooled or not (point and point.noisy):
            return self.evidence.criterion.pooled
        return point.variance is not None or len(self.curves) < FEWEST_TO_POOL or point.censored

    @property
    def fewest(self) -> int:
        if self.evidence.question.one_seed:
            return 1
        if not self.pooled:
            return FEWEST_SEEDS
        share = self.evidence.criterion.share(self.d)
        return max(FEWEST_TO_POOL, math.ceil(2 / min(share, 1 - share) - 1e-9))

    @property
    def usable(self) -> bool:
        enough = len(self.curves) >= min(self.fewest, FEWEST_SEEDS + 4 * self.evidence.binary)
        return enough and self.point is not None and not self.point.censored

    @cached_property
    def _broken(self) -> int:
        """The seeds that have only ever failed."""
        return sum(step == NO_RESULT for step in self._steps.values())

    def _is_too_few(self, wins: int, total: int) -> bool:
        """Whether the share that reaches the threshold is surely less than the one asked for."""
        is_last = total >= PATIENCE * self.fewest or self.evidence.question.one_seed
        chance = chance_of_so_few(wins, total, self.evidence.criterion.share(self.d))
        # While none has crossed, new seeds go on climbing, and so soon put a mistake right.
        sure = SURE / 10 if wins and 4 * total < PATIENCE * self.fewest else SURE
        return chance <= (0.5 if is_last else sure)

    @cached_property
    def short_until(self) -> int:
        """The largest n at which too few runs reach the threshold, or else 0."""
        for n in sorted({low for low, _ in self._steps.values() if low}, reverse=True):
            # A seed that wasn't run at this n may still be known to be on one side of it.
            gaps = [
                self.curves[seed].get(n, -1 if n >= high else 1)
                for seed, (low, high) in self._steps.items()
                if n in self.curves[seed] or not low < n < high or (low, high) == NO_RESULT
            ]
            if self._is_too_few(sum(gap <= 0 for gap in gaps), len(gaps)):
                return n
        return 0

    @cached_property
    def _across(self) -> dict[int, tuple[int, float]]:
        """The steps of the seeds that cross where n* may yet be."""
        return {s: step for s, step in self._steps.items() if self.short_until < step[1] < math.inf}

    @cached_property
    def centre(self) -> float | None:
        """The rung of n*, if the runs or a sure guess show roughly where that is."""
        if self.point and self.usable:
            return rung_of(self.point.n_star)
        if not self.curves:
            return self.guess.rung if self.guess and self.guess.sure else None
        places = []
        for seed, (low, high) in self._across.items():
            if low and rung_of(high) - rung_of(low) < COARSE + 0.5:
                curve = self.curves[seed]
                places.append(between(low, int(high), curve[low], curve[int(high)]))
            elif not self._scout.descend(seed):
                places.append(rung_of(high))
        if not places:
            return None
        centre, point = float(np.median(places)), self.point
        if self.pooled and point and len(self.curves) >= self.fewest:
            # A share other than a half lies to one side of the crossings.
            beyond = rung_of(point.n_star) + (1 if point.bound == "lower" else -1)
            return beyond if beyond < centre + self._reach else centre
        return centre

    @cached_property
    def _scout(self) -> Scout:
        return Scout(self.evidence, self.d, self.curves, [self.values], self.guess)

    def wanted(self) -> list[Ladder]:
        """What it needs before its n* can be trusted. Raise Blocked if that will never be."""
        evidence, count = self.evidence, len(self.curves)
        if evidence.rising is None and evidence.has_values(self.d):
            return self._scout.show_the_direction()
        if self.centre is None and self._across:
            return self._scout.descend(min(self._across, key=lambda seed: self._across[seed][1]))
        if self.centre is not None:
            ladders = self.new_seeds(self.fewest - count)
            followed = list(self.curves)[: 4 * self.fewest if self.pooled else None]
            ladders += [
                x for seed in followed if seed not in self._done for x in self._completed(seed)
            ]
            if ladders or (self.usable and self.is_settled(2 * SURE)):
                return ladders
        # Scouts that fail may have met a wrong n, and so say nothing of the seeds.
        is_known = self.centre is not None or self.short_until
        if is_known and not self.usable and self._is_too_few(count - self._broken, count):
            raise self._too_many_failures()
        if self.centre is None:
            return self._scout.climb()
        bound, share = self.point and self.point.bound, evidence.criterion.share(self.d)
        short = sum(low > 0 for low, _ in self._steps.values())
        too_low = bound == "upper" and chance_of_so_few(short, count, 1 - share) < SURE
        patience = 2 if self.pooled and bound == "unknown" else PATIENCE
        if count < patience * self.fewest and not (too_low or evidence.question.one_seed):
            return self.new_seeds(max(count // 2, min(count, 8)))
        if self.usable:
            return []
        if bound != "upper" and (self._broken or bound == "unknown"):
            raise self._too_many_failures()
        least = min(n for curve in self.curves.values() for n in curve if curve[n] <= 0)
        what = f"reached from n={least} on" if bound == "upper" else "crossed by too few seeds"
        raise Blocked(Ending("floor", f"At {evidence.name(self.d)}, the threshold is {what}."))

    def _too_many_failures(self) -> Blocked:
        gaps = [gap for curve in self.curves.values() for gap in curve.values()]
        cause, where = commonest_cause(self.evidence.at[self.d]), self.evidence.name(self.d)
        count = f"{sum(map(math.isnan, gaps)):,} of {len(gaps):,}"
        return Blocked(
            Ending("ran_out", f"At {where}, {count} runs fail, too many to place n*: {cause}.")
        )

    @cached_property
    def _far(self) -> int:
        """The most seeds that lie far to one side of n*, being stuck, slow or fast."""
        if self.point is None or self.pooled:
            return 0
        sides = far_sides(self.point)[~tame_seeds([self.point])[0]]
        return int(max(np.sum(sides > 0), np.sum(sides < 0)))

    def is_settled(self, chance: float) -> bool:
        """Whether such seeds are a minority, but for this chance."""
        count = len(self.curves)
        is_plain = not self._far and chance > SURE
        return is_plain or chance_of_so_few(self._far, count, 0.5) < chance

    @cached_property
    def _spread(self) -> float:
        """The standard deviation, in rungs, of a seed's crossing or of a run's outcome."""
        if (point := self.point) is None or not self.usable:
            return 0.0
        if self.pooled:
            return rung_of(math.exp(min(point.spread, 9)))
        distances = np.abs(point.log_n - math.log(point.n_star))
        return rung_of(math.exp(1.48 * float(np.quantile(distances, 0.5, method="lower"))))

    @property
    def _reach(self) -> float:
        """How many rungs from n* a seed is followed. Beyond that, only its side counts."""
        return min(max(3.0, 2.5 * self._spread), 8.0)

    @property
    def _stride(self) -> int:
        return 1 + (self._spread > 1.5)

    def _sizes(self, rungs: Iterable[float]) -> list[int]:
        return list(map(self.evidence.size, rungs))

    @cached_property
    def _window(self) -> list[int]:
        """The n of a seed that runs them all. Their spacing is a power of 2, so windows share n."""
        centre = self.centre or 0.0
        if not self.pooled:
            return self._sizes(math.floor(centre) + i for i in (-1, 0, 1))
        if len(self.curves) < self.fewest or not self._spread:
            return self._sizes(round(centre) + i for i in (-2, -1, 0, 1))
        finest = -6 if self.evidence.criterion.pooled else 0  # or any curve would look noisy
        step = 2.0 ** np.clip(math.floor(math.log2(1.28 * self._spread)), finest, 1)
        return self._sizes((round(centre / step) + i) * step for i in (-1, 0, 1))

    def _climb(self, seed: int, above: int = 0) -> list[Ladder]:
        """Go from just below n* until this seed crosses, or is out of reach."""
        centre, stride = self.centre or 0.0, self._stride
        start = stride * math.floor((centre - stride / 2) / stride)
        sizes = self._sizes(range(start, math.ceil(centre + self._reach) + stride, stride))
        expected = centre + 1.3 * stride
        return self.evidence.ladder(
            self.d, seed, self.values, (n for n in sizes if n > above), expected
        )

    def new_seeds(self, count: int) -> list[Ladder]:
        """The first ones run whole ladders, which show how noisy the curves are."""
        unused = (seed for seed in itertools.count() if seed not in self.curves)
        if count > 0 and self._new_seed and (stack := self.evidence.question.stack) > 1:
            # The first half of a stack costs little more than one member does.
            ladder = self._new_seed[0]
            count = max(count, math.ceil(stack / 2 / (1 if ladder.rungs else len(ladder.n))))
        seeds = itertools.islice(unused, max(count, 0))
        return [replace(ladder, seed=seed) for seed in seeds for ladder in self._new_seed]

    @cached_property
    def _new_seed(self) -> list[Ladder]:
        if self.pooled or len(self.curves) < self.fewest:
            return self.evidence.ladder(self.d, -1, self.values, self._window)
        return self._climb(-1)

    @property
    def seed_cost(self) -> float:
        """The seconds that one more seed is expected to take, which is infinite if none can run."""
        return self._new_seed[0].seconds if self._new_seed else math.inf

    @cached_property
    def _done(self) -> set[int]:
        """The seeds whose step across the threshold is short enough."""
        ratio = 2 ** (self._longest / 2) * (not self.pooled)
        return {seed for seed, (low, high) in self._steps.items() if high <= low * ratio}

    def _completed(self, seed: int) -> list[Ladder]:
        """Find a seed's crossing, or show that it is out of reach."""
        evidence, curve, centre = self.evidence, self.curves[seed], self.centre or 0.0
        if self.pooled:
            is_near = self.usable and max(curve) >= self._window[0] / 2
            return [] if is_near else evidence.ladder(self.d, seed, self.values, self._window)
        (low, high), reach = self._steps[seed], self._reach
        first, last = max(rung_of(low), centre - reach), min(rung_of(high), centre + reach)
        failures = sum(
            math.isnan(gap) and first - 1 < rung_of(n) < last + 1 and not n % evidence.step
            for n, gap in curve.items()
        )
        if not (low or self.usable) and rung_of(high) < centre - 1.5 and failures < 2:
            return self._scout.descend(seed)  # which costs little
        if (last - first < 0.5 and not 0 < rung_of(high) - rung_of(low) < WIDEST) or failures > 1:
            return []
        if high == math.inf:
            return self._climb(seed, low)
        if low and rung_of(high / low) < 2 * COARSE + 1:
            return self.divided(seed, self._longest)
        rungs = range(round(last), math.floor(first) - 1, -self._stride)
        sizes = [n for n in self._sizes(rungs) if low < n < high and n not in curve]
        return evidence.ladder(self.d, seed, self.values, sizes[: 2 if last < centre + 1 else None])

    @cached_property
    def _usual_step(self) -> float:
        steps = [
            rung_of(high / low) for low, high in self._steps.values() if low and high < math.inf
        ]
        return float(np.median(steps or [1]))

    @property
    def _longest(self) -> float:
        """Once most seeds have been refined, the others follow."""
        return 1.5 * self._usual_step if self._usual_step < 0.7 else WIDEST

    def divided(self, seed: int, longest: float) -> list[Ladder]:
        """Divide a seed's step across the threshold. Stopping part-way would lean low."""
        low, high = self._steps[seed]
        if not (low and high < math.inf and rung_of(high / low) > longest):
            return []
        step = 2.0 ** math.floor(math.log2(max(min(longest, 1), rung_of(high / low) / 6)))
        rungs = np.arange(math.floor(rung_of(low) / step), math.ceil(rung_of(high) / step)) * step
        sizes = [n for n in self._sizes(rungs.tolist()) if low < n < high]
        return self.evidence.ladder(self.d, seed, self.values, sizes)

    def refined(self) -> list[Ladder]:
        """The ladders that would shrink this n*'s ladder error."""
        return [x for seed in self.curves for x in self.divided(seed, 0.6 * self._usual_step)]
