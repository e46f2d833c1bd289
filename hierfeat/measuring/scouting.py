"""The first, rough n* at each d, and the tuned values there.

This is written as if each run gave its result at once. Where the evidence lacks one, `Wanted` is
raised, and the next round goes through the same steps again and gets further.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hierfeat.measuring.evidence import TOP, Blocked, Evidence, rung_of, size
from hierfeat.measuring.terms import Ending, Ladder, Run, Values
from hierfeat.store.measurements import FIRST_PILOT_SEED

FIRST_RUNG = 4  # n = 4
COARSE, FINE = 4, 2  # strides, in rungs: factors of 4 and 2 in n


@dataclass
class Wanted(Exception):
    ladders: list[Ladder]


@dataclass(frozen=True)
class Scout:
    """Pilot runs that locate the crossing at one d."""

    evidence: Evidence
    d: int

    def seeds(self, count: int) -> range:
        """Pilot seeds. Outcomes of 0 or 1 need more of them to say as much."""
        if not self.evidence.question.tuned:
            return range(1)
        return range(
            FIRST_PILOT_SEED, FIRST_PILOT_SEED + count * (6 if self.evidence.binary else 1)
        )

    def need(
        self,
        candidates: Sequence[Values],
        seeds: range,
        rungs: Sequence[int],
        further: Sequence[int] = (),
    ) -> None:
        """Ask for these cells if any is missing, and for as many `further` rungs as are cheap."""
        evidence, d = self.evidence, self.d
        curves = list(itertools.product(candidates, seeds))
        sizes = list(dict.fromkeys(map(size, rungs)))
        missing = [n for c in curves for n in sizes if n not in evidence.curve(d, *c)]
        if not missing:
            return
        costs = [evidence.costs.expected(d, n) for n in missing]
        if sum(costs) > evidence.capacity / 2 or max(costs) > evidence.clock.left / 4:
            self.check_way_up(candidates, last_chance=True)
            message = f"The budget doesn't reach d={d}, which needs runs at n={max(missing):,}."
            raise Blocked(Ending("budget", message))
        # A lone curve stops by itself once it has crossed, so it wastes nothing by going on.
        stops = len(curves) == 1 and evidence.rising is not None
        room = evidence.clock.left / 20 if stops else evidence.free / len(curves)
        for n in map(size, further[: 12 if evidence.runs else 2]):
            if (room := room - evidence.costs.worst(d, n)) < 0:
                break
            sizes.append(n)
        ladders = []
        for values, seed in curves:
            if new := tuple(n for n in sizes if n not in evidence.curve(d, values, seed)):
                rule = 1 if stops and further else None
                ladders.append(Ladder(d, seed, values, new, rule, evidence.level(d)))
        raise Wanted(ladders)

    def look_ahead(
        self, candidates: Sequence[Values], seeds: range, rungs: Sequence[int]
    ) -> list[Ladder]:
        """The ladders for cells that may be wanted next, if they cost less than another round."""
        evidence, d, sizes = self.evidence, self.d, sorted(set(map(size, rungs)))
        ladders = [
            Ladder(d, seed, values, new)
            for values, seed in itertools.product(dict.fromkeys(candidates), seeds)
            if (new := tuple(n for n in sizes if n not in evidence.curve(d, values, seed)))
        ]
        cost = sum(evidence.costs.worst(d, n) for ladder in ladders for n in ladder.n)
        return ladders if cost < evidence.free else []

    def gap(self, values: Values, seeds: range, rung: int) -> float:
        """The worst seed's distance from the threshold, so that luck doesn't count."""
        evidence = self.evidence
        gaps = [evidence.gap(self.d, evidence.curve(self.d, values, s)[size(rung)]) for s in seeds]
        if not evidence.binary:
            return max(gaps)
        share = evidence.share(self.d)
        return float(np.mean(np.minimum(gaps, share))) - max(0.0, share - 0.75)

    def check_way_up(self, candidates: Sequence[Values], *, last_chance: bool = False) -> None:
        runs: list[Run] = [
            x for x in self.evidence.runs if x.d == self.d and x.values in candidates
        ]
        self.evidence.check_way_up(self.d, runs, last_chance=last_chance)

    def walk(self, candidates: Sequence[Values], seeds: range, start: int, stride: int) -> int:
        """Return the rung at which some candidate has crossed, and none has one stride lower.

        `start` is a guess at that rung.
        """

        def crossed(rung: int) -> bool:
            return any(self.gap(values, seeds, rung) <= 0 for values in candidates)

        rung = max(start, stride)
        self.need(candidates, seeds, [rung - stride, rung], range(rung + stride, TOP, stride))
        while not crossed(rung):
            rung += stride
            further = range(rung + stride, TOP, stride)
            try:
                if rung >= TOP:
                    raise Wanted([])
                self.need(candidates, seeds, [rung], further)
            except Wanted:
                self.check_way_up(candidates)
                raise
        while rung > stride and crossed(rung - stride):
            rung -= stride
            self.need(candidates, seeds, [rung - stride])
        return rung


def locate(scout: Scout, guess: float | None) -> float:
    """The rung of n* where nothing is tuned."""
    evidence, seeds = scout.evidence, scout.seeds(1)
    stride = COARSE if guess is None else FINE
    rung = FIRST_RUNG + COARSE if guess is None else math.ceil(guess / FINE) * FINE
    # A lone curve may have stopped below the guess, so start from where it did.
    curve = evidence.curve(scout.d, (), 0)
    lower = (
        r for r in (rung - stride, rung) if evidence.reached(scout.d, curve.get(size(r), math.nan))
    )
    try:
        return scout.walk([()], seeds, next(lower, rung), stride) - stride / 2
    except Blocked as blocked:
        if blocked.ending.reason != "ran_out":
            raise
        # A long stride may have passed both n* and the end of the data or the memory.
        short = (n for n, value in curve.items() if 0 < evidence.gap(scout.d, value) < math.inf)
        last = round(rung_of(max(short, default=1)))
        scout.need([()], seeds, between := range(last + 1, last + stride))
        if across := [r for r in between if scout.gap((), seeds, r) <= 0]:
            return across[0] - 0.5
        raise
