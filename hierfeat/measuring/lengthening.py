"""The runs that a check of the length of training waits for, and what is reported of it."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence

from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.measuring.evidence import Evidence
from hierfeat.measuring.lengths import LONGER, SEEDS, Kind, Verdict
from hierfeat.measuring.rungs import size, typical
from hierfeat.measuring.seeding import Dimension
from hierfeat.measuring.terms import Ladder, Training, Values
from hierfeat.store.limits import MAX_STEPS

WIDEST_CHECKED = 1.2  # a checked seed's step across the threshold, in rungs


def check_crossing(dimension: Dimension | None) -> list[Ladder]:
    if dimension is None or not _can_be_longer(dimension.evidence, dimension.d):
        return []
    evidence, d, values = dimension.evidence, dimension.d, dimension.values
    check = evidence.lengths.check(d, values)
    verdict = check.verdict
    # A longer run far below a seed's crossing would fall short whether or not n* holds.
    seeds = sorted({*check.long, *(seed for seed, _ in verdict.cells)} & dimension.curves.keys())
    if ladders := [x for seed in seeds for x in dimension.divided(seed, WIDEST_CHECKED)]:
        return ladders
    # Seeds that never fall short are of no use to it, so don't ask for them without end.
    is_worthwhile = len(dimension.curves) < 4 * LONGER**2
    return _longer(evidence, d, values, verdict) or dimension.new_seeds(
        verdict.seeds * is_worthwhile
    )


def cost_of_check(dimension: Dimension) -> float:
    """The seconds that it is expected to take still: at least one longer run of a few seeds."""
    evidence, d = dimension.evidence, dimension.d
    if dimension.centre is None or not _can_be_longer(evidence, d):
        return 0.0
    check = evidence.lengths.check(d, dimension.values)
    runs = max(len(check.verdict.cells), SEEDS[0] - len(check.long))
    length = LONGER * evidence.length(d)
    return runs * evidence.budget.costs.expected(d, size(dimension.centre), length)


def check_floor(evidence: Evidence, d: float) -> list[Ladder]:
    """On the fitted seeds or, before values are chosen, on the pilots that come nearest."""
    runs = [run for run in evidence.at.get(d, ()) if math.isfinite(run.value)]
    if not runs or not _can_be_longer(evidence, d):
        return []
    top = max(run.n for run in runs)

    def gap(kind: Kind) -> tuple[int, float]:
        seeds = evidence.pilots(d)[kind[0]] if kind[1] else evidence.fitted(d, kind[0])
        gaps = [curve[top] for curve in seeds.values() if top in curve]
        return -len(gaps), typical(gaps, 0.5)

    kind = min(sorted({(run.values, run.is_pilot) for run in runs if run.n == top}), key=gap)
    return _longer(evidence, d, kind[0], evidence.lengths.check(d, *kind).verdict)


def _can_be_longer(evidence: Evidence, d: float) -> bool:
    """Not where nearly every run ends at the user's limit, which `fit` then names."""
    limited = [run.limited for run in evidence.at.get(d, ()) if run.steps]
    return evidence.question.lengthens and sum(limited) <= 0.9 * len(limited)


def _is_cut_short(evidence: Evidence, d: float) -> bool:
    """Whether the user's limit ended most of the check's runs, which then were not so long."""
    length = LONGER * evidence.length(d)
    limited = [x.limited for x in evidence.runs if (x.d, x.length) == (d, length) and x.steps]
    return 2 * sum(limited) > len(limited)


def _longer(evidence: Evidence, d: float, values: Values, verdict: Verdict) -> list[Ladder]:
    length, costs = LONGER * evidence.length(d), evidence.budget.costs
    return [
        Ladder(d, seed, values, (n,), seconds=costs.expected(d, n, length), length=length)
        for seed, n in verdict.cells
    ]


def is_check(evidence: Evidence, ladders: Sequence[Ladder]) -> bool:
    return any(ladder.length > evidence.length(ladder.d) for ladder in ladders)


def training_of(
    evidence: Evidence, fit: Exponent, chosen: Mapping[float, Values]
) -> dict[float, Training]:
    n_star = {point.d: point.n_star for point in fit.points if not point.censored}
    found = {}
    for d, runs in evidence.at.items():
        values, centre = chosen.get(d, ()), n_star.get(d, math.nan)
        near = [x for x in runs if x.values == values and centre / 2 <= x.n <= 2 * centre]
        steps = [run.steps for run in near if run.steps and not run.is_pilot]
        holds = bool(steps) and _can_be_longer(evidence, d) and not _is_cut_short(evidence, d)
        holds = holds and evidence.lengths.check(d, values).verdict.answer == "holds"
        if steps or evidence.question.lengthens:
            found[d] = Training(
                evidence.length(d), statistics.median_low(steps or [0]) or None, holds
            )
    return found


def unchecked(evidence: Evidence, training: Mapping[float, Training]) -> Iterator[str]:
    """The warnings for the d whose n* may yet depend on the length of training."""
    known = {d: x for d, x in training.items() if _can_be_longer(evidence, d) and not x.holds}
    axis = evidence.question.axis
    doubted = {d: _is_cut_short(evidence, d) for d, each in known.items() if each.steps}
    for is_cut, why in ((False, ""), (True, f", as {MAX_STEPS} ends the longer runs")):
        if ds := ",".join(f"{d:.10g}" for d in doubted if doubted[d] == is_cut):
            claim = f"has not been shown to hold with {LONGER} times the training"
            yield f"n* at {axis}={ds} {claim}{why}."
    lengthened = (
        d for d, each in known.items() if not each.steps and d in evidence.lengths.shorter
    )
    if ds := ",".join(f"{d:.10g}" for d in lengthened):
        yield f"at {axis}={ds} longer training does better, and has no n* yet."
