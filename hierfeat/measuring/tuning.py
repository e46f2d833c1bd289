"""Tune one or two keys at one d, on pilot seeds.

Nothing is remembered: each call looks at all the pilots' runs, and asks for what is most in
doubt. Candidates run the same seeds on the same few n, around the first n at which any of them
reaches the threshold. The best is compared with its neighbours along each key, on more seeds while
noise could have reversed their order, and on closer values while those could gain much. Only a
candidate that was run, and crossed, is ever chosen.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from hierfeat.measuring.evidence import Evidence
from hierfeat.measuring.rungs import (
    FAR,
    RUNG,
    between,
    chance_of_so_few,
    last_step,
    rung_of,
    typical,
)
from hierfeat.measuring.scouting import COARSE, FINE, Scout
from hierfeat.measuring.seeding import Dimension
from hierfeat.measuring.space import STEP
from hierfeat.measuring.terms import Guess, Ladder, Values
from hierfeat.store.measurements import FIRST_PILOT_SEED
from hierfeat.store.table import Floats

MOST_CANDIDATES, MOST_PILOTS = 80, 256
MANY_PILOTS = 64  # beyond which they are added only if they cost little, or the tuning is careful
ON_A_GRID = 4  # pilots, as a coarse grid holds values that cross by chance
NOISY_FROM = 8  # pilots, with which candidates are compared on a third n too, as on a grid
# In log n*: the gain that is worth a step towards a cliff, and the expected loss from noise that is
# worth more pilots.
WORTH_HALVING, WORTH_PILOTS = 0.09, 0.04
BEYOND = 3  # rungs. A curve that doesn't cross on the compared n is placed at most so far outside.
NEAR = 1.5  # rungs. With many pilots, those further from n* count by their side alone.


@dataclass
class Tuner:
    evidence: Evidence
    d: float
    guess: Guess | None
    careful: bool = False  # whether a much smaller doubt or gain is worth more runs

    def __post_init__(self) -> None:
        self.space = self.evidence.space
        self.share = self.evidence.criterion.share(self.d)
        self.curves = {v: x for v, x in self.evidence.pilots(self.d).items() if v in self.space}
        self.gaps: dict[Values, dict[int, list[float]]] = {}
        for values, curves in self.curves.items():
            gaps = defaultdict(list)
            for curve in curves.values():
                for n, gap in curve.items():
                    gaps[n].append(gap)
            self.gaps[values] = dict(sorted(gaps.items()))

    def tune(self) -> Guess | list[Ladder]:
        """Return the chosen values and their n*, or what to run first. It may raise Blocked."""
        evidence = self.evidence
        if evidence.rising is None and evidence.has_values(self.d):
            return self._scout(self.curves).show_the_direction()
        found = [(n, self._gap(v, n), v) for v in self.gaps if (n := self._first_crossing(v))]
        if not found:
            return self._search()
        n, _, first = min(found)
        if ladders := self._descend(first, n):
            return ladders
        lower = evidence.size(round(rung_of(n)) - FINE)
        present = [v for v, gaps in self.gaps.items() if n in gaps or v == first]
        pilots = max(self._fewest, *map(self._pilots_of, present))
        sizes = self._window(lower, n, pilots)
        if ladders := self._ask([first], pilots, sizes):
            return self._ask(self._around(first), pilots, sizes) if self.guess else ladders
        complete = [v for v in present if not self._ask([v], pilots, sizes)]
        places = {v: self._places(v, pilots, sizes) for v in complete}
        scores = _robust(places, first, self.share)
        crossing = [v for v in places if (self._first_crossing(v) or math.inf) <= sizes[-1]]
        best = min(crossing, key=lambda v: (round(scores[v].mean(), 9), self._gap(v, n), v))
        means = {v: float(each.mean()) * RUNG for v, each in places.items()}
        near, has_room = self.space.around(best, self.gaps, means), len(self.gaps) < MOST_CANDIDATES
        if has_room and (ladders := self._ask(near, pilots, sizes)):
            return ladders
        near = [v for v in near[1:] if v in places]
        behind = np.array([scores[v] - scores[best] for v in near]).reshape(-1, pilots) * RUNG
        is_lucky = self._may_be_lucky(best, places[best], sizes[-1])
        if 1 < pilots < MOST_PILOTS and (is_lucky or self._may_be_reversed(behind)):
            more = min(2 * pilots, MOST_PILOTS)
            ladders = self._ask([first, best, *near], more, self._window(lower, n, more))
            share = 1 / 6 if more <= MANY_PILOTS or self.careful else 1 / 100
            if sum(ladder.seconds for ladder in ladders) < share * evidence.budget.capacity:
                return ladders
        noise = behind.std(axis=1).max(initial=0) / math.sqrt(pilots)
        worth = max(WORTH_HALVING / (1 + 3 * self.careful), 2 * noise)
        is_noisy = pilots > NOISY_FROM and noise > WORTH_PILOTS
        closer = self.space.closer(best, means, worth, is_noisy)
        if has_room and (ladders := self._ask(closer, pilots, sizes)):
            return ladders
        high = self._first_crossing(best) or n
        low = max((each for each in self.gaps[best] if each < high), default=high)
        rung = between(low, high, self._gap(best, low), self._gap(best, high))
        return Guess(rung, best, pilots=pilots)

    # The runs so far

    def _gap(self, values: Values, n: int) -> float:
        return typical(self.gaps[values].get(n, [FAR]), self.share)

    def _first_crossing(self, values: Values) -> int | None:
        """The least n at which enough runs reach the threshold, unless larger n belie it."""
        first, later = None, list[float]()
        for n, gaps in reversed(self.gaps[values].items()):
            holds = len(later) < ON_A_GRID or typical(later, self.share) <= 0
            if holds and typical(gaps, self.share) <= 0:
                first = n
            later += [] if all(map(math.isnan, gaps)) else gaps
        return first

    def _pilots_of(self, values: Values) -> int:
        return max(self.curves[values]) - FIRST_PILOT_SEED + 1

    @cached_property
    def _fewest(self) -> int:
        """Outcomes of 0 or 1 need more pilots to say as much."""
        question = self.evidence.question
        fewest = (2 if self.guess else ON_A_GRID) * (1 + 3 * self.evidence.binary)
        return 1 if question.one_seed else max(fewest, question.pilot_seeds or 0)

    @property
    def _usual(self) -> int:
        """Half the pilots that the nearest d took. Fewer may agree by chance, and hide noise."""
        return min(self.guess.pilots, MANY_PILOTS) // 2 if self.guess else 0

    def _window(self, low: int, high: int, pilots: int) -> list[int]:
        above = self.evidence.size(round(rung_of(high)) + FINE)
        is_short = pilots < NOISY_FROM and self.guess and low < high
        sizes = {low, high} if is_short else {low, high, above}
        dead, ceiling = self.evidence.dead(self.d)
        return sorted(n for n in sizes if n < ceiling and n not in dead)

    def _places(self, values: Values, pilots: int, sizes: Sequence[int]) -> Floats:
        """Each pilot's rung of crossing: the first n's, plus the length over which it is short."""
        seeds, x = range(FIRST_PILOT_SEED, FIRST_PILOT_SEED + pilots), list(map(rung_of, sizes))
        gaps = np.array([[self.curves[values][seed][n] for n in sizes] for seed in seeds])
        gaps = np.where(gaps < FAR, gaps, FAR)
        if len(sizes) == 1:
            return x[0] + np.sign(gaps[:, 0])
        before, after = gaps[:, :-1], gaps[:, 1:]
        short = (before.clip(0) + after.clip(0)) / (abs(before) + abs(after) + 1e-300)
        rates = np.maximum((before - after) / np.diff(x), 1e-200)
        late = np.minimum(gaps[:, -1].clip(0) / rates[:, -1], BEYOND)
        early = np.minimum((-gaps[:, 0]).clip(0) / rates[:, 0], BEYOND)
        return x[0] + short @ np.diff(x) + late - early

    def _may_be_lucky(self, best: Values, places: Floats, top: int) -> bool:
        """Whether its pilots are few or disagree widely, or its fitted seeds cross much later."""
        if len(places) < self._usual:
            return True
        fitted = Dimension(self.evidence, self.d, best, None)
        if any(max(x) > 2 * top for x in fitted.curves.values()) and fitted.short_until > 2 * top:
            return True
        if len(places) < NOISY_FROM:
            return bool(places.std(ddof=min(1, len(places) - 1)) > 1)
        misses = sum(not gap <= 0 for gap in self.gaps[best].get(top, ()))
        return misses > 0 and chance_of_so_few(misses, len(places), 1 - self.share) > 0.07

    def _may_be_reversed(self, behind: Floats) -> bool:
        """Whether noise could have put it before a neighbour. Each has a row, of its pilots."""
        if not len(behind):
            return False
        means = behind.mean(axis=1).clip(0)
        errors = behind.std(axis=1, ddof=1) / math.sqrt(behind.shape[1])
        errors = errors.clip(max(errors.mean(), 1e-9))  # as a few pilots may agree by chance
        z = means / errors
        if self.careful:
            return bool(np.any((errors > 0.7 * WORTH_PILOTS) & (z < 3)))
        loss = errors * np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) - means * special.ndtr(-z)
        return bool(loss.max() > WORTH_PILOTS / (1 + (behind.shape[1] >= NOISY_FROM)))

    def _around(self, values: Values) -> list[Values]:
        return self.space.around(values, self.gaps, {})

    # Asking for runs

    def _ask(self, candidates: Iterable[Values], pilots: int, sizes: Sequence[int]) -> list[Ladder]:
        seeds = range(FIRST_PILOT_SEED, FIRST_PILOT_SEED + pilots)
        pairs = itertools.product(seeds, dict.fromkeys(candidates))
        return [x for seed, v in pairs for x in self.evidence.ladder(self.d, seed, v, sizes)]

    def _scout(self, candidates: Iterable[Values]) -> Scout:
        """One that sees the best candidate's gap at each seed and n."""
        curves: dict[int, dict[int, float]] = defaultdict(dict)
        top = max((n for gaps in self.gaps.values() for n in gaps), default=0)
        ordered = sorted(candidates, key=lambda v: self._gap(v, top) if v in self.gaps else FAR)
        sizes = sorted({n for gaps in self.gaps.values() for n in gaps})
        for n in sizes:
            present = [v for v in self.gaps if n in self.gaps[v]]
            works = [v for v in present if not all(map(math.isnan, self.gaps[v][n]))]
            leaders = [min(works, key=lambda v: self._gap(v, n))] if works else present
            for seed, curve in (pair for v in leaders for pair in self.curves[v].items()):
                if n in curve:
                    curves[seed][n] = curve[n]
        return Scout(self.evidence, self.d, dict(curves), ordered, self.guess, FIRST_PILOT_SEED)

    def _descend(self, values: Values, n: int) -> list[Ladder]:
        """Follow one pilot down, if this candidate has no run a little below its crossing."""
        if any(n / 5 < each < n for each in self.gaps[values]):
            return []
        curves = self.curves[values]
        seed = min(curves, key=lambda seed: last_step(curves[seed])[1])
        scout = Scout(self.evidence, self.d, curves, [values], None, FIRST_PILOT_SEED)
        return scout.descend(seed) if last_step(curves[seed])[1] < math.inf else []

    def _search(self) -> list[Ladder]:
        """No candidate crosses. Start near the guess, and fall back on the whole interval."""
        evidence, guess, budget = self.evidence, self.guess, self.evidence.budget
        top = max((n for gaps in self.gaps.values() for n in gaps), default=0)
        if guess is None or rung_of(top) > guess.rung + (COARSE - 1) * (2 - guess.sure):
            return self._lucky() or self._scout(self.space.grid()).climb()
        if self.gaps:
            if not any(gap < FAR for x in self.gaps.values() for gap in x.get(top, ())):
                return self._scout(self.space.grid()).climb()
            nearest = min(self.gaps, key=lambda v: self._gap(v, top))
            earlier = (gap for n, gaps in self.gaps[nearest].items() if n < top for gap in gaps)
            if any(gap <= 0 for gap in earlier) and (ladders := self._lucky()):
                return ladders
            higher = [evidence.size(round(rung_of(top)) + FINE)]
            ladders = self._ask(self._around(nearest), self._pilots_of(nearest), higher)
            return ladders or self._scout(self.space.grid()).climb()
        pilots, rung = max(self._fewest, self._usual * guess.sure), round(guess.rung)
        low, high = evidence.size(rung - FINE / 2), evidence.size(rung + FINE / 2)
        star, runs = self._around(guess.values), 5 * budget.costs.expected(self.d, high)
        while pilots // 2 >= self._fewest and runs * len(star) * pilots > budget.capacity / 2:
            pilots //= 2
        sizes = self._window(low, high, pilots)
        # Where workers would wait, what may be wanted next is run at once.
        first, *rest = guess.values
        moved = (self.space.scales[0].moved(first, STEP * steps) for steps in (-2, -0.5, 0.5, 2))
        wide = [*star, *((value, *rest) for value in moved)]
        ahead = self._ask(wide, pilots, [*sizes, *(evidence.size(rung + i) for i in (-3, 3))])
        cheap = sum(ladder.seconds for ladder in ahead) < budget.free
        return ahead if cheap else self._ask(star, pilots, sizes)

    def _lucky(self) -> list[Ladder]:
        """More pilots where only some have crossed, as the others may be stuck."""
        ladders = []
        for values, gaps in self.gaps.items():
            n = max(gaps)
            wins, runs = sum(gap <= 0 for gap in gaps[n]), len(gaps[n])
            if wins and runs < MANY_PILOTS and chance_of_so_few(wins, runs, self.share) > 0.1:
                ladders += self._ask([values], 2 * self._pilots_of(values), [n])
        return ladders


def _robust(places: dict[Values, Floats], first: Values, share: float) -> dict[Values, Floats]:
    """Scores whose means differ as the candidates' n* do, whatever their furthest pilots do."""
    if len(places[first]) < NOISY_FROM:
        return places
    centre = np.quantile(places[first], share)
    inside = max(float(np.mean(np.abs(places[first] - centre) < NEAR)), 0.3)
    return {v: each.clip(centre - NEAR, centre + NEAR) / inside for v, each in places.items()}
