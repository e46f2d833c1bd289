"""The fitted runs at one d: finishing the curves that are there, and the ladder of a new seed."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hierfeat.analysis.estimation.crossings import Point
from hierfeat.measuring.evidence import HOPELESS, TOP, Blocked, Evidence, rung_of, size
from hierfeat.measuring.terms import Ending, Ladder, Values

FEWEST_SEEDS, FEWEST_FOR_A_RATE = 4, 8
NOISY = 0.04  # a share of steps that go the wrong way, from which one rung beyond isn't trusted
REACH = 8  # a curve that hasn't crossed this many rungs from n* is left as a slow or fast seed
WIDEST = 2.2  # the longest step across the threshold, in rungs


@dataclass
class Dimension:
    """One d whose n* is roughly known."""

    evidence: Evidence
    d: int
    values: Values
    scouted: float  # the rung of n*
    point: Point | None
    pooled: bool

    @cached_property
    def seeds(self) -> list[int]:
        return self.evidence.seeds(self.d, self.values)

    @cached_property
    def curves(self) -> dict[int, Mapping[int, float]]:
        return {seed: self.evidence.curve(self.d, self.values, seed) for seed in self.seeds}

    @property
    def fewest(self) -> int:
        if not self.pooled:
            return FEWEST_SEEDS
        share = self.evidence.share(self.d)
        return max(FEWEST_FOR_A_RATE, math.ceil(2 / min(share, 1 - share) - 1e-9))

    @property
    def usable(self) -> bool:
        return self.point is not None and not self.point.censored

    @cached_property
    def centre(self) -> float:
        """The rung of n*."""
        known = self.point and self.usable and (len(self.seeds) > 1 or not self.pooled)
        return rung_of(self.point.n_star) if self.point and known else self.scouted

    @cached_property
    def noisy(self) -> bool:
        """Whether curves go back and forth near n*, so that a first crossing comes too early."""
        if self.pooled or not self.usable:
            return False
        near, crossing = [], []
        for curve in self.curves.values():
            gaps = [(n, self.evidence.gap(self.d, v)) for n, v in curve.items() if math.isfinite(v)]
            for (n, before), (_, after) in itertools.pairwise(gaps):
                near += [after - before] * (abs(rung_of(n) - self.centre) < 4)
                crossing += [before - after] * (before > 0 >= after)
        return bool(near and crossing and np.mean(np.array(near) > np.median(crossing) / 4) > NOISY)

    @cached_property
    def exhausted(self) -> bool:
        """Whether new seeds keep failing."""
        failed = sum(all(map(math.isnan, curve.values())) for curve in self.curves.values())
        return failed >= HOPELESS and 2 * failed > len(self.curves)

    @cached_property
    def _new_rungs(self) -> list[float]:
        if not self.pooled:
            below = math.floor(self.centre - 0.5)
            if self.noisy:
                return list(range(below - below % 2 - 2, below + REACH + 2, 2))
            return list(range(below - (len(self.seeds) < FEWEST_SEEDS), below + REACH))
        if len(self.seeds) < self.fewest or not (self.point and self.point.width):
            return [round(self.centre) + i for i in (-2, -1, 0, 1)]
        # About a standard deviation of the transition, and a power of 2 so that rounds share n.
        step = 2.0 ** np.clip(math.floor(math.log2(rung_of(self.point.width) / 2 + 1e-9)), -6, 2)
        return [(round(self.centre / step) + i) * step for i in (-1, 0, 1)]

    @cached_property
    def seed_cost(self) -> float:
        """The seconds that one more seed is expected to take."""
        return self.cost(self._ladder(-1, self._new_rungs))

    def cost(self, ladder: Ladder) -> float:
        """It is expected to stop soon after n*."""
        last = size(self.centre + (4 if self.noisy else 1.3)) if ladder.rungs else math.inf
        sizes = [n for i, n in enumerate(ladder.n) if n <= last or not i]
        return sum(self.evidence.costs.expected(self.d, n) for n in sizes)

    def new_seeds(self, count: int) -> list[Ladder]:
        unused = (seed for seed in itertools.count() if seed not in self.curves)
        return [self._ladder(seed, self._new_rungs) for seed in itertools.islice(unused, count)]

    def _ladder(self, seed: int, rungs: Iterable[float], beyond: int | None = None) -> Ladder:
        """The rungs that this seed lacks. By default it stops as this d's curves do."""
        sizes = {size(rung) for rung in rungs if rung <= TOP}.difference(self.curves.get(seed, ()))
        beyond = (1 + self.noisy) * (not self.pooled) if beyond is None else beyond
        level = self.evidence.level(self.d)
        return Ladder(self.d, seed, self.values, tuple(sorted(sizes)), beyond or None, level)

    def unfinished(self) -> list[Ladder]:
        """What it needs before its n* can be used. Raise Blocked if that will never be."""
        lacking = 0 if self.exhausted else max(0, self.fewest - len(self.seeds))
        if not lacking and not self.usable and not (self.point and self.point.bound == "upper"):
            self.check_way_up()
        ladders = self.new_seeds(lacking)
        if self.pooled:
            ladders = ladders or self._widened()
        else:
            ladders += [self._continued(seed) for seed in self.seeds] + self._filled(self._longest)
        if not (ladders := [ladder for ladder in ladders if ladder.n]) and not self.usable:
            least = min((min(curve) for curve in self.curves.values()), default=1)
            where = (
                f"is reached from n={least} on"
                if self.point and self.point.bound == "upper"
                else "isn't crossed by enough seeds"
            )
            raise Blocked(Ending("floor", f"At d={self.d} the threshold {where}. Choose another."))
        return ladders

    def check_way_up(self, *, last_chance: bool = False) -> None:
        runs = [x for x in self.evidence.runs if x.d == self.d and x.values == self.values]
        runs = [run for run in runs if run.seed in self.curves]
        self.evidence.check_way_up(self.d, runs, last_chance=last_chance)

    def _widened(self) -> list[Ladder]:
        """Extend the rungs of a success rate whose n* lies beyond them."""
        if self.usable or self.point is None:
            return []
        sizes = [n for curve in self.curves.values() for n in curve]
        sign = -1 if self.point.bound == "upper" else 1
        end = round(rung_of(min(sizes) if sign < 0 else max(sizes)))
        stride = 1 if abs(end - self.scouted) < 4 else 2
        rungs = [end + sign * stride * i for i in (1, 2)]
        return [self._ladder(seed, rungs) for seed in self.seeds[: 4 * self.fewest]]

    def _sides(self, seed: int) -> list[tuple[int, bool]]:
        curve = self.curves[seed].items()
        return [(n, self.evidence.reached(self.d, v)) for n, v in curve if not math.isnan(v)]

    def _continued(self, seed: int) -> Ladder:
        """Take a curve down until it starts short of the threshold, or up until it has crossed."""
        sides, tried = [side for _, side in self._sides(seed)], self.curves[seed]
        lowest, highest = (round(rung_of(n)) for n in (min(tried), max(tried)))
        stride = 1 + (self.noisy or not self.usable)
        broken = [math.isnan(value) for value in tried.values()]
        near = not self.usable or lowest > self.centre - REACH
        if sides[:1] == [True] and near and not (len(broken) > 1 and all(broken[:2])):
            below = (r for r in range(lowest - stride, -2, -stride) if size(r) < min(tried))
            return self._ladder(seed, itertools.islice(below, stride), 0)
        beyond = 1 + self.noisy
        if sides[-beyond:] != [True] * beyond and sides and not all(broken[-2:]):
            top = self.centre + REACH if self.usable else highest + 3 * stride
            rungs = range(highest + stride, math.ceil(top), stride)
            return self._ladder(seed, rungs, 1 if sides[-1] else beyond)
        return self._ladder(seed, [])

    @cached_property
    def _steps(self) -> dict[int, tuple[float, float]]:
        """The two rungs around each seed's last crossing."""
        return {
            seed: (rung_of(low), rung_of(high))
            for seed in self.seeds
            for (low, was), (high, now) in itertools.pairwise(self._sides(seed))
            if now and not was
        }

    @cached_property
    def _usual_step(self) -> float:
        return float(np.median([b - a for a, b in self._steps.values()] or [1]))

    @property
    def _longest(self) -> float:
        """Once most seeds have been refined, the others follow."""
        return 1.5 * self._usual_step if self._usual_step < 0.7 else WIDEST

    def _filled(self, longest: float) -> list[Ladder]:
        """Divide each step across the threshold that is longer than this."""
        ladders = []
        for seed, (low, high) in self._steps.items():
            if high - low > longest:
                step = 2.0 ** math.floor(math.log2(max(longest, (high - low) / 6)))
                rungs = np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step
                inside = [r for r in rungs.tolist() if size(low) < size(r) < size(high)]
                ladders.append(self._ladder(seed, inside, 0))  # stopping would lean low
        return [ladder for ladder in ladders if ladder.n]

    def refined(self) -> list[Ladder]:
        """The ladders that would shrink this n*'s ladder error."""
        return self._filled(0.6 * self._usual_step)
