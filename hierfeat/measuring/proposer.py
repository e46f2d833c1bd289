"""From the runs so far to the next round's, or to the reason that there are none."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace

import numpy as np

from hierfeat.analysis.estimation.cautions import MINIMUM_D
from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.estimation.regression import exponent_of
from hierfeat.measuring.allocation import bends, more_seeds, refinements
from hierfeat.measuring.evidence import Blocked, Evidence, rung_of, size
from hierfeat.measuring.polishing import tune_on_many_seeds
from hierfeat.measuring.scouting import Scout, Wanted, locate
from hierfeat.measuring.seeding import Dimension
from hierfeat.measuring.terms import Clock, Ending, Interval, Ladder, Proposal, Question, Run
from hierfeat.measuring.tuning import STEP, Located, tune

D_IN_AN_INTERVAL = 6
RUNS_TO_OPEN = 14  # about what a d's first seeds cost, in runs at n*; and as much for tuning
NOISY_TUNING = " Tuning a noisy method can look like this: try --pilot-seeds 24."


def propose(groups: Sequence[tuple[Question, Sequence[Run]]], clock: Clock) -> list[Proposal]:
    """One proposal for each group. Those that still need the budget share it equally."""
    proposals = [_Round(Evidence(*group, clock, 1 / len(groups))).proposal() for group in groups]
    needy = [bool(p.ladders or (p.ending and p.ending.reason == "budget")) for p in proposals]
    if all(needy):
        return proposals
    return [
        _Round(Evidence(*group, clock, 1 / sum(needy))).proposal() if again else proposal
        for group, proposal, again in zip(groups, proposals, needy, strict=True)
    ]


def _allowed(interval: Interval, wanted: Sequence[float]) -> list[int]:
    step = interval.step or 1
    low, high = math.ceil(interval.low / step), math.floor(interval.high / step)
    return sorted({step * min(max(round(d / step), low), high) for d in wanted})


@dataclass
class _Round:
    evidence: Evidence
    located: dict[int, Located] = field(default_factory=dict)
    blocked: dict[int, Ending] = field(default_factory=dict)
    scouting: list[Ladder] = field(default_factory=list)

    def proposal(self) -> Proposal:
        evidence, question = self.evidence, self.evidence.question
        # Without tuning, the runs that are there may have found n* already.
        fit = evidence.fit({})
        self._scout({p.d: rung_of(p.n_star) for p in fit.usable if p.seeds >= 2})
        chosen = {d: tuned.values for d, tuned in sorted(self.located.items())}
        fit = evidence.fit(chosen) if question.tuned else fit
        dimensions, ladders = self._dimensions(fit)
        ladders, ending = self.scouting + ladders, None
        if not ladders:
            ladders, ending = self._narrow(dimensions, fit)
        elif fit.k is not None and (idle := self._idle(ladders)) > 0:
            ladders += self._fillers(dimensions, fit, ladders, idle)
        return Proposal(
            ladders,
            ending,
            evidence.rising,
            chosen if question.tuned else {},
            self._exponents(),
            list(self._edges()),
            fit,
            sum(self._cost(ladder, dimensions) for ladder in ladders),
        )

    def _idle(self, ladders: Sequence[Ladder]) -> int:
        clock = self.evidence.clock
        return round(self.evidence.capacity / max(clock.left, 1e-9)) - len(ladders)

    def _cost(self, ladder: Ladder, dimensions: Sequence[Dimension]) -> float:
        if dimension := next(
            (dimension for dimension in dimensions if dimension.d == ladder.d), None
        ):
            return dimension.cost(ladder)
        return sum(
            self.evidence.costs.expected(ladder.d, n) for n in ladder.n[: ladder.rungs and 2]
        )

    def _fillers(
        self, dimensions: Sequence[Dimension], fit: Exponent, ladders: Sequence[Ladder], idle: int
    ) -> list[Ladder]:
        """Seeds for idle workers, at the d where they take no longer than the round will."""
        longest = max(self._cost(ladder, dimensions) for ladder in ladders)
        busy = {ladder.d for ladder in ladders}
        quick = [
            dimension
            for dimension in dimensions
            if dimension.d not in busy and dimension.seed_cost <= longest
        ]
        return self._affordable(more_seeds(self.evidence, quick, fit, idle)[:idle], dimensions)

    def _scout(self, known: dict[float, float]) -> None:
        """Go up through d, and if the larger ones are out of reach, add others below them."""
        wanted = self.evidence.question.d
        if not isinstance(wanted, Interval):
            self._scout_each(sorted(wanted), known)
            return
        spaced = np.geomspace(wanted.low, wanted.high, D_IN_AN_INTERVAL).tolist()
        self._scout_each(_allowed(wanted, spaced), known)
        for _ in range(2):
            if (
                self.located
                and self.blocked
                and not self.scouting
                and len(self.located) <= MINIMUM_D
            ):
                ends = sorted([*self.located, min(self.blocked)])
                between = [math.sqrt(a * b) for a, b in itertools.pairwise(ends)]
                self._scout_each([d for d in _allowed(wanted, between) if d not in ends], known)

    def _scout_each(self, dimensions: Sequence[int], known: dict[float, float]) -> None:
        evidence = self.evidence
        for d in dimensions:
            if d in known:
                self.located[d] = Located((), known[d])
                continue
            guess, sure = self._predicted(d), len(self.located) > 1
            cost = evidence.costs.expected(d, size(guess[0])) if guess is not None else 0.0
            cost *= RUNS_TO_OPEN * (2 if evidence.question.tuned else 1)
            # Going on from a prediction saves rounds, but a tuning must not depend on the timing.
            if self.scouting and (evidence.question.tuned or not sure or cost > 4 * evidence.free):
                return
            scout = Scout(evidence, d)
            try:
                if cost > evidence.capacity and not any(run.d == d for run in evidence.runs):
                    raise Blocked(Ending("budget", f"The budget doesn't reach d={d}."))
                rung, trend = (None, None) if guess is None else (guess[0], np.array(guess[1:]))
                if evidence.question.tuned:
                    search = tune_on_many_seeds if evidence.question.pilot_seeds else tune
                    self.located[d] = search(scout, rung, trend, sure)
                else:
                    self.located[d] = Located((), locate(scout, rung))
            except Wanted as wanted:
                self.scouting += wanted.ladders
            except Blocked as blocked:
                self.blocked[d] = blocked.ending
                return

    def _predicted(self, d: int) -> list[float] | None:
        """The rung of n* and the log of each tuned value, from the three nearest d."""
        near = sorted(self.located, key=lambda other: abs(math.log(other / d)))[:3]
        if not near:
            return None
        rows = np.array([[t.rung, *np.log(t.values)] for t in map(self.located.__getitem__, near)])
        if len(near) == 1:
            return list(rows[0].tolist())
        return list(np.polyfit(np.log(np.array(near) / d), rows, 1)[1].tolist())

    def _dimensions(self, fit: Exponent) -> tuple[list[Dimension], list[Ladder]]:
        """The d whose n* is roughly known, and what they need before it can be used."""
        points, dimensions, ladders = {point.d: point for point in fit.points}, [], []
        pooled = fit.criterion.pooled
        for d, tuned in sorted(self.located.items()):
            dimension = Dimension(self.evidence, d, tuned.values, tuned.rung, points.get(d), pooled)
            try:
                wanted = dimension.unfinished()
                ladders += (
                    possible := self._affordable(wanted, [dimension], 1 / len(self.located))
                )
                if wanted and not possible:
                    if not dimension.usable:
                        dimension.check_way_up(last_chance=True)
                    self.blocked[d] = Ending("budget", f"The budget doesn't finish d={d}.")
                dimensions.append(dimension)
            except Blocked as blocked:
                self.blocked[d] = blocked.ending
        return dimensions, ladders

    def _affordable(
        self, ladders: Sequence[Ladder], dimensions: Sequence[Dimension], share: float = 0.5
    ) -> list[Ladder]:
        """Leave out the cells that are expected to break the budget."""
        evidence, total = self.evidence, 0.0
        kept: list[Ladder] = []
        for ladder in ladders:
            times = np.cumsum([evidence.costs.expected(ladder.d, n) for n in ladder.n])
            ladder = replace(ladder, n=ladder.n[: int(np.sum(times <= evidence.clock.left))])
            total += self._cost(ladder, dimensions)
            if ladder.n and total <= evidence.capacity * (share if kept else 0.8):
                kept.append(ladder)
        return kept

    def _narrow(
        self, dimensions: Sequence[Dimension], fit: Exponent
    ) -> tuple[list[Ladder], Ending | None]:
        """Every d has its n*, or never will."""
        precision = self.evidence.question.precision
        obstacle = self.blocked[min(self.blocked)] if self.blocked else None
        if fit.k_low is None or fit.k_high is None:
            return [], obstacle or Ending(
                "floor", f"k needs {MINIMUM_D} d that cross the threshold."
            )
        half = (fit.k_high - fit.k_low) / 2
        ending = Ending("precision", f"The precision was reached: k is known to ±{half:.2g}.")
        if half > precision:
            wanted = refinements(dimensions, fit, precision)
            short = f"k is known to ±{half:.2g}, and not ±{precision:g}."
            ending = Ending("budget", f"The budget is spent: {short}")
            if not wanted and bends(dimensions, fit, precision):
                question = self.evidence.question
                advice = NOISY_TUNING if question.tuned and not question.pilot_seeds else ""
                ending = Ending("bend", f"{_bend(fit)} So {short}{advice}")
            else:
                wanted = wanted or more_seeds(self.evidence, dimensions, fit, self._idle([]))
                if ladders := self._affordable(wanted, dimensions):
                    return ladders, None
                if not wanted and all(
                    np.ptp(p.log_n) < 1e-6 and not p.variance for p in fit.usable
                ):
                    ending = Ending(
                        "bend", f"Every seed gives the same n*, so {short} {_bend(fit)}"
                    )
        if obstacle:
            span = f"Over d = {fit.usable[0].d:g} to {fit.usable[-1].d:g}: "
            message = ending.message[0].lower() + ending.message[1:]
            ending = Ending(obstacle.reason, f"{obstacle.message.rstrip('.')}. {span}{message}")
        if ending.reason == "budget":
            ending = Ending("budget", f"{ending.message} Run it again to go on.")
        return [], ending

    def _exponents(self) -> dict[str, tuple[float, float, float]]:
        if len(self.located) < MINIMUM_D:
            return {}
        columns = np.array([tuned.values for tuned in self.located.values()]).T
        keys = zip(self.evidence.question.tuned, columns, strict=True)
        return {key: astuple(exponent_of(list(self.located), y)) for key, y in keys}

    def _edges(self) -> Iterator[str]:
        for i, (key, interval) in enumerate(self.evidence.question.tuned.items()):
            for end, edge in (("lower", interval.low), ("upper", interval.high)):
                near = [
                    str(d)
                    for d, tuned in sorted(self.located.items())
                    if abs(math.log(tuned.values[i] / edge)) < STEP / 4
                ]
                if near and not (interval.step and edge == 1):
                    yield (
                        f"the best {key} is at the {end} edge of its interval at "
                        f"d={','.join(near)}, which may bend k. Widen the interval."
                    )


def _bend(fit: Exponent) -> str:
    slopes = ", ".join(f"{k:.2f}" for _, _, k in fit.local_slopes)
    more = ""
    if k := fit.k_corrected:
        more = f", and the corrected k is {k.value:.2f} [{k.low:.2f}, {k.high:.2f}]"
    return f"n* bends, and more seeds can't help. Its local slopes are {slopes}{more}."
