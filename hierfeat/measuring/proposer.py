"""From the runs so far to those that are wanted next, or to the reason that there are none.

It is a pure function, so every decision is made again from all the runs, and can be reversed.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hierfeat.analysis.estimation.cautions import MINIMUM_D
from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.estimation.regression import MISFIT_SIGNIFICANCE
from hierfeat.measuring import endings
from hierfeat.measuring.allocation import Allocation
from hierfeat.measuring.evidence import Evidence
from hierfeat.measuring.lengthening import (
    check_crossing,
    check_floor,
    cost_of_check,
    is_check,
    training_of,
    unchecked,
)
from hierfeat.measuring.ranges import in_between, planned
from hierfeat.measuring.rungs import size
from hierfeat.measuring.seeding import Dimension
from hierfeat.measuring.space import STEP, Scale
from hierfeat.measuring.terms import Blocked, Clock, Ending, Guess, Ladder, Proposal, Question, Run
from hierfeat.measuring.tuning import Tuner

RUNS_TO_OPEN = 14  # about what a d's first seeds cost, in runs at n*; and as much for tuning
EARLY_SEEDS = 8  # times the fewest, which idle workers may run at a d before there is a k
MOST_DEAD = 3  # the d in a row at which nothing runs, before it gives up

Groups = Sequence[tuple[Question, Sequence[Run]]]


def propose(groups: Groups, clock: Clock) -> list[Proposal]:
    """One proposal for each group. Those without a k get all the time, if they can use it."""

    def of(index: int, clock: Clock, share: float) -> Proposal:
        question, runs = groups[index]
        return _Decision(Evidence(question, runs, clock, share)).proposal()

    alone = [of(index, clock, 1) for index in range(len(groups))]
    busy = [index for index, proposal in enumerate(alone) if proposal.ladders]
    active = [index for index in busy if not alone[index].has_k] or busy
    shared = {i: of(i, clock, 1 / len(active)) if len(active) > 1 else alone[i] for i in active}
    working = {index: proposal for index, proposal in shared.items() if proposal.ladders}
    if active and not working:
        cheapest = min(active, key=lambda index: alone[index].seconds)
        working = {cheapest: alone[cheapest]}
    if clock.first and not active:
        # Costs are only estimates, so a command that is given again always tries one more cell.
        for index in sorted(range(len(groups)), key=lambda index: alone[index].has_k):
            if ladders := of(index, replace(clock, left=1e30, overhead=0), 1).ladders:
                ladder = min(ladders, key=lambda ladder: ladder.n[0])
                cell = replace(ladder, n=ladder.n[:1])
                working = {index: replace(alone[index], ladders=[cell], ending=None)}
                break
    return [
        working.get(i) or replace(proposal, ladders=(), spare=())
        for i, proposal in enumerate(alone)
    ]


@dataclass
class _Decision:
    evidence: Evidence
    located: dict[float, Guess] = field(default_factory=dict)  # the d whose n* is roughly known
    chosen: dict[float, Guess] = field(default_factory=dict)
    dimensions: dict[float, Dimension] = field(default_factory=dict)  # with some seed to come
    blocked: dict[float, Blocked] = field(default_factory=dict)
    ladders: list[Ladder] = field(default_factory=list)
    searching: bool = False  # whether some d is waiting for the runs that will locate it
    closed: bool = False  # whether larger d are not to be begun

    def proposal(self) -> Proposal:
        evidence, question = self.evidence, self.evidence.question
        begun = {run.d for run in evidence.runs}
        if question.tuned:
            begun = {d for d in begun if evidence.pilots(d) or d in evidence.lengths.shorter}
        wanted = planned(evidence)
        for d in sorted({*wanted, *begun}):
            self._visit(d)
        for _ in range(2):  # if too few d are within reach, add others between them
            if self.blocked and 0 < len(self.located) <= MINIMUM_D and not self.ladders:
                self.closed = False
                for d in in_between(evidence, list(self.located), list(self.blocked)):
                    self._visit(d)
        chosen = (evidence.lengths.shorter if question.tuned else {}) | self.chosen
        values = {d: each.values for d, each in sorted(chosen.items())}
        fit = evidence.fit(values)
        training = training_of(evidence, fit, values)
        usable = [x for _, x in sorted(self.dimensions.items()) if x.usable]
        ladders, ending, forecast = self.ladders, None, None
        if fit.k is not None:
            later = [d for d in wanted if d not in self.dimensions and self._may_open(d)]
            ahead = [*self.dimensions.values(), *(self._unopened(d) for d in later)]
            forecast = Allocation(evidence, fit, ahead).forecast()
            forecast += sum(self._cost_to_open(d) / 2 for d in later if question.tuned)
            holding = {d for d, each in training.items() if each.holds}
            forecast += sum(cost_of_check(x) for x in ahead if x.d not in holding)
        if not ladders:
            obstacles = {d: x.ending for d, x in self.blocked.items() if d in wanted or x.gap}
            ladders, ending = self._narrow(fit, usable)
            ending = ending and endings.with_obstacles(ending, obstacles, fit, evidence, forecast)
        return Proposal(
            ladders,
            ending,
            evidence.rising,
            values,
            [*self._edges(), *unchecked(evidence, training)],
            fit,
            sum(len(x.curves) >= x.fewest for x in usable) >= MINIMUM_D,
            forecast,
            training,
            self._spare(fit, usable, ladders),
        )

    def _visit(self, d: float) -> None:
        """Add what this d needs, if the smaller ones have got far enough for it to be begun."""
        evidence, budget = self.evidence, self.evidence.budget
        guess = evidence.lengths.shorter.get(d) or self._guess(d)
        try:
            if not evidence.at.get(d):
                cost, sure = self._cost_to_open(d), guess and guess.sure
                if self.closed or (self.searching and not (sure and cost < 4 * budget.free)):
                    return
                if cost > budget.capacity and len(self.located) >= MINIMUM_D:
                    raise Blocked(endings.too_dear(evidence, d, is_located=False))
            wanted = self._checked(d, guess)
            if self.closed and not (d in self.dimensions and self.dimensions[d].usable):
                return
            self.searching |= d not in self.located or is_check(evidence, wanted)
            ladders = budget.affordable(wanted, 0.7, sum(x.seconds for x in self.ladders))
            self.ladders += ladders
            if wanted and not ladders:
                raise Blocked(endings.too_dear(evidence, d, is_located=d in self.located))
        except Blocked as blocked:
            if blocked.ending.reason != "budget":
                self.located.pop(d, None)
                self.dimensions.pop(d, None)
            self.closed |= not self._may_be_local(d, blocked)
            self.blocked[d] = blocked

    def _checked(self, d: float, guess: Guess | None) -> list[Ladder]:
        """Neither an n* nor a floor is believed until longer training has been tried on it."""
        try:
            return self._wanted(d, guess) or check_crossing(self.dimensions.get(d))
        except Blocked as blocked:
            if blocked.ending.reason == "floor" and (ladders := check_floor(self.evidence, d)):
                return ladders
            raise

    def _wanted(self, d: float, guess: Guess | None) -> list[Ladder]:
        evidence = self.evidence
        if evidence.question.tuned:
            if isinstance(found := Tuner(evidence, d, guess).tune(), list):
                return found
            guess = self.chosen[d] = self.located[d] = found
        values = guess.values if guess else ()
        dimension = Dimension(evidence, d, values, guess, evidence.point(d, values))
        if dimension.centre is not None:
            self.dimensions[d] = dimension
            if dimension.curves:
                self.located[d] = replace(self.chosen.get(d, Guess(0)), rung=dimension.centre)
        return dimension.wanted()

    def _may_be_local(self, d: float, blocked: Blocked) -> bool:
        """Whether larger d are worth trying after this one.

        A floor at small d is often an effect of finite size, which shows as it sinks with d.
        """
        reason = blocked.ending.reason
        last = [x for other, x in self.blocked.items() if max(self.located, default=0) < other < d]
        if reason == "failed":
            return len(last) < MOST_DEAD - 1
        if reason != "floor" or self.located or blocked.gap == math.inf:
            return False
        return not (last and 0 < 0.9 * last[-1].gap < blocked.gap)

    def _may_open(self, d: float) -> bool:
        """Whether only time stands in the way of this d."""
        walls = [x for x, each in self.blocked.items() if each.ending.reason != "budget"]
        top = max(self.located, default=math.inf)
        return d > top and not any(x == d or top < x < d for x in walls)

    def _unopened(self, d: float) -> Dimension:
        guess = self._guess(d)
        return Dimension(self.evidence, d, (), guess and replace(guess, sure=True))

    def _cost_to_open(self, d: float) -> float:
        if (guess := self._guess(d)) is None:
            return 0.0
        runs = RUNS_TO_OPEN * (2 if self.evidence.question.tuned else 1)
        return runs * self.evidence.budget.costs.expected(d, size(guess.rung))

    def _guess(self, d: float) -> Guess | None:
        """From the three nearest d."""
        near = sorted(self.located, key=lambda other: abs(math.log(other / d)))[:3]
        if not near:
            return None
        scales, known = self.evidence.space.scales, [self.located[other] for other in near]
        rows = np.array([[x.rung, *map(Scale.place, scales, x.values)] for x in known])
        x = np.log(np.array(near) / d)
        if len(near) > 1:
            rows = rows - np.outer(x, (x - x.mean()) @ rows / (len(x) * x.var()))
        rung, *places = rows.mean(axis=0).tolist()
        values = tuple(map(Scale.value, scales, places))
        return Guess(
            min(max(rung, 0), 120), values, len(near) > 1, max(x.pilots for x in known[:2])
        )

    def _spare(
        self, fit: Exponent, usable: Sequence[Dimension], wanted: Sequence[Ladder]
    ) -> list[Ladder]:
        """The seeds that the precision is likely to take, at the d whose training is settled."""
        evidence, budget = self.evidence, self.evidence.budget
        if budget.workers < 2 or not wanted or evidence.question.one_seed:
            return []
        unsettled = {x.d for x in wanted if is_check(evidence, [x])}
        if fit.k is None:
            seeds = [x.new_seeds(EARLY_SEEDS * x.fewest - len(x.curves)) for x in usable]
            spare = [x for turn in itertools.zip_longest(*seeds) for x in turn if x]
        else:
            spare = Allocation(evidence, fit, usable).seeds_to_come()
        asked = {(x.d, x.seed) for x in wanted}
        spare = [x for x in spare if x.d not in unsettled and (x.d, x.seed) not in asked]
        return budget.affordable(spare, 0.7 if fit.k else 0.1, sum(x.seconds for x in wanted))

    def _narrow(
        self, fit: Exponent, usable: Sequence[Dimension]
    ) -> tuple[list[Ladder], Ending | None]:
        """Every d has its n*, or never will."""
        evidence, budget = self.evidence, self.evidence.budget
        if fit.k is None:
            return [], endings.NO_K
        allocation = Allocation(evidence, fit, usable)
        half, precision = allocation.half_width, evidence.question.precision
        if half <= precision:
            return [], endings.reached(half)
        wanted, chance = allocation.refinements(), allocation.line.p_value
        if evidence.question.tuned and chance is not None and chance < MISFIT_SIGNIFICANCE:
            wanted = wanted or self._tuned_with_care()
        if not wanted:
            if allocation.is_all_slack:
                return [], endings.slack(fit, half, precision)
            if bends := allocation.bends:
                wanted = allocation.doubts_about_a_bend()
            else:
                wanted = allocation.more_seeds(budget.workers)
            if not wanted and (bends or allocation.line.variance.max() < 1e-12):
                return [], endings.bend(fit, half, precision)
        ladders = budget.affordable(wanted, 0.6)
        return ladders, None if ladders else endings.spent(half, precision)

    def _tuned_with_care(self) -> list[Ladder]:
        """A tuning that is a little worse at some d than at others looks like a bend."""
        found = [
            Tuner(self.evidence, d, guess, careful=True).tune() for d, guess in self.chosen.items()
        ]
        return [ladder for each in found if isinstance(each, list) for ladder in each]

    def _edges(self) -> Iterator[str]:
        question = self.evidence.question
        for i, (key, scale) in enumerate(
            zip(question.tuned, self.evidence.space.scales, strict=True)
        ):
            for end, edge in zip(("lower", "upper"), scale.ends, strict=True):
                places = {d: scale.place(x.values[i]) for d, x in sorted(self.chosen.items())}
                near = [f"{d:.10g}" for d, x in places.items() if abs(x - edge) < STEP / 4]
                if near and not (scale.interval.step and edge == 0):
                    yield (
                        f"the best {key} is at the {end} edge of its interval at "
                        f"{question.axis}={','.join(near)}, which may bend k. Widen the interval."
                    )
