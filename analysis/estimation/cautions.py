"""What a reader must know before quoting a k, and what to run where there is none."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hierfeat.analysis.estimation.criteria import Criterion
from hierfeat.analysis.estimation.noise import wild_seeds
from hierfeat.analysis.estimation.points import Point
from hierfeat.analysis.estimation.regression import MISFIT_AT_LEAST, Line
from hierfeat.analysis.tables.curves import Curves
from hierfeat.cells import experiments
from hierfeat.store.candidates import chosen_on_the_fitted_metric, doubts
from hierfeat.store.limits import LENGTH, MAX_STEPS

MINIMUM_D = 3
RUN_NEXT = " Run next: "
LONG_STEP = math.log(1.3)  # in log n


def list_d(curves: Curves, values: Iterable[float]) -> str:
    return f"{curves.axis}=" + ",".join(f"{d:.10g}" for d in values)


def next_cells(curves: Curves, points: Sequence[Point]) -> list[str]:
    """Extend the cheapest censored ladders by two doublings, then add larger d."""
    needed = MINIMUM_D - sum(not point.censored for point in points)
    if needed <= 0 or np.isinf(curves.value).all():
        return []
    cells = []
    for point in [point for point in points if point.censored][:needed]:
        n = curves.n[curves.d == point.d]
        smaller = [n.min() / 4, n.min() / 2] if point.bound != "lower" else []
        larger = [n.max() * 2, n.max() * 4] if point.bound != "upper" else []
        cells.append((point.d, smaller + larger))
    last = points[-1]
    around = last.n_star if math.isfinite(last.n_star) else curves.n.max()
    d, step = last.d, experiments.dimension_step(curves.settings) if curves.axis == "d" else 1
    while len(cells) < needed:
        d = step * math.ceil(1.25 * d / step)
        doublings = math.ceil(5 * math.log2(d / last.d))  # brackets any k from 0 to 5
        cells.append((d, [2.0 ** (int(math.log2(around)) + i) for i in range(doublings + 2)]))
    return [
        f"{list_d(curves, [d])} n={','.join(map(str, sorted({max(1, round(each)) for each in n})))}"
        for d, n in cells
    ]


def list_cautions(criterion: Criterion, points: Sequence[Point], line: Line | None) -> list[str]:
    curves = criterion.curves
    if not points:
        return [f"no k: no row has a finite {curves.metric}.", *_about_failures(curves, points)]
    if (diverged := np.isinf(curves.value)).all():
        return ["no k: every run diverged."]
    usable = [point for point in points if not point.censored]
    cautions = []
    if curves.ratio:
        cautions.append(
            f"{curves.ratio} doesn't look like a count of samples. If it is a ratio such as n/d, "
            f"k is too low: give --n-column '{curves.ratio}*d', or whatever makes it n."
        )
    if (curves.starts == curves.ends).all():
        cautions.append("every seed has one n only, and a curve needs one seed at several n.")
    if line is None:
        has_beta = len(points) < MINIMUM_D and not curves.binary and len(np.unique(curves.n)) > 2
        beta = f" At one {curves.symbol}, `fit --beta` gives the exponent in n." if has_beta else ""
        cautions.append(
            f"no k: it needs {MINIMUM_D} {curves.symbol} that cross the threshold, and has "
            f"{len(usable)}.{beta}{RUN_NEXT}{'; '.join(next_cells(curves, points))}"
        )
    else:
        cautions += _about_the_line(curves, points, line)
    cautions += _about_the_steps(criterion, points)
    cautions += [*about_the_tuning(curves, _beside_a_crossing(criterion)), *about_the_runs(curves)]
    cautions += _about_failures(curves, points)
    bounded = [point for point in points if point.bound == "lower"]
    findings = {
        "n* is only a bound at {}, which k leaves out.": [
            p.d for p in points if p.censored and line
        ],
        "curves cross more than once at {} (noise, a floor or double descent).": [
            p.d for p in points if 2 * p.seeds_recrossing >= p.seeds
        ],
        "curves end nearly flat at {}: if that is a floor, no n will reach the threshold.": [
            p.d for p in bounded if not criterion.pooled and _ends_flat(criterion, p.d)
        ],
        "the success rate levels off too low at {}: no n may reach the share that was asked for.": [
            p.d for p in bounded if criterion.pooled and _levels_off(criterion, p)
        ],
        "too few seeds at {} to show so extreme a share: n* rests on the fitted curve's shape.": [
            p.d for p in usable if criterion.pooled and _too_few(criterion, p)
        ],
        "some runs diverged at {}, and count as not reaching the threshold.": np.unique(
            curves.d[diverged]
        ).tolist(),
        "every row is missing at {}.": list(curves.missing_d),
    }
    return cautions + [text.format(list_d(curves, d)) for text, d in findings.items() if d]


def list_asides(criterion: Criterion, points: Sequence[Point], line: Line | None) -> list[str]:
    """What is worth knowing of the runs, though k's interval already allows for it."""
    if not (usable := [point for point in points if not point.censored]):
        return []
    if criterion.pooled:
        jumping = {p.d for p in usable if p.chance and p.chance.jump and sum(p.ladder) > LONG_STEP}
    else:
        jumping = _jumping_d(criterion)
    wilds = zip(usable, wild_seeds(usable), strict=True) if line else ()
    findings = {
        "a wild seed at {} counts in the median but not its spread.": [
            p.d for p, marked in wilds if marked.any()
        ],
        "some seeds are censored at {}, but enough cross to give n*.": [
            p.d for p in usable if p.seeds_censored
        ],
        "curves jump the threshold in one rung at {}: refine n there to narrow k.": [
            p.d for p in usable if p.d in jumping
        ],
    }
    return [text.format(list_d(criterion.curves, d)) for text, d in findings.items() if d]


def _about_the_steps(criterion: Criterion, points: Sequence[Point]) -> list[str]:
    curves = criterion.curves
    if curves.limits is None:
        return []
    short = {point.d: curves.limits[_just_short(criterion, point)] for point in points}
    if not (bound := {d: limits for d, limits in short.items() if mostly_met(limits)}):
        return []
    runs = f"the runs that fall short near n* at {list_d(curves, bound)}"
    return [limit_binds(runs, np.concatenate(list(bound.values())), "n* and k")]


def _just_short(criterion: Criterion, point: Point) -> NDArray[np.intp]:
    """Each seed's last row that falls short below n*, or at all where n* is beyond the ladder."""
    curves = criterion.curves
    most = {None: point.n_star * (1 + 1e-9), "upper": 0}.get(point.bound, math.inf)
    rows = np.flatnonzero((curves.d == point.d) & ~criterion.reached & (curves.n <= most))
    last = rows[np.diff(curves.seed[rows], append=-1) != 0]
    # A seed whose ladder ends far below the others' says nothing about training near n*.
    return last[2 * curves.n[last] > curves.n[last].max(initial=0)]


def mostly_met(limits: NDArray[Any]) -> bool:
    """`limits` is some rows of `Curves.limits`."""
    return 2 * sum(map(bool, limits)) > len(limits)


def limit_binds(runs: str, limits: NDArray[Any], results: str) -> str:
    """The warning that these runs mostly met their limit on steps."""
    met = list(filter(None, limits))
    settings = ",".join(dict.fromkeys(limit.setting for limit in met))
    least, most = min(limit.steps for limit in met), max(limit.steps for limit in met)
    steps = f"{least:,}" if least == most else f"{least:,} to {most:,}"
    cure = f"Raise {LENGTH}" if settings == "auto" else f"Raise or remove {MAX_STEPS}"
    return (
        f"most of {runs} took all the {steps} steps of {MAX_STEPS}={settings}, so the length of "
        f"training may decide {results}. {cure}."
    )


def _about_failures(curves: Curves, points: Sequence[Point]) -> list[str]:
    failures = curves.failures
    if not failures.count:
        return []
    counts = {"failed": failures.failed, "were lost": failures.lost}
    what = " and ".join(f"{count:,} {verb}" for verb, count in counts.items() if count)
    cause = f" ({failures.cause.rstrip('.')})" if failures.cause else ""
    text = f"of {len(curves.n) + failures.count:,} runs, {what}{cause}."
    if dead := sorted(set(failures.d.tolist()) - {point.d for point in points}):
        text += f" No run works at {list_d(curves, dead)}."
    if doubtful := [point.d for point in points if point.doubt > 0]:
        text += (
            f" At {list_d(curves, doubtful)} they count as not reaching the threshold, and the "
            "interval allows that they might have."
        )
    return [text]


def _levels_off(criterion: Criterion, point: Point) -> bool:
    chance = point.chance
    return bool(chance and not chance.jump and chance.ceiling <= criterion.share(point.d))


def _too_few(criterion: Criterion, point: Point) -> bool:
    """Whether under two seeds are expected on the rarer side of n*."""
    share = criterion.share(point.d)
    return share != 0.5 and point.seeds * min(share, 1 - share) < 2 - 1e-9


def _crossings(criterion: Criterion) -> NDArray[np.bool_]:
    """Mark the rows after which a curve changes sides."""
    crosses = np.append(np.diff(criterion.reached), False)
    crosses[criterion.curves.ends] = False
    return crosses


def _beside_a_crossing(criterion: Criterion) -> NDArray[np.bool_]:
    """Mark the rungs on either side of a crossing, and the last of a curve without one."""
    curves, crosses = criterion.curves, _crossings(criterion)
    beside = crosses | np.roll(crosses, 1)
    beside[curves.ends[~np.logical_or.reduceat(crosses, curves.starts)]] = True
    return beside


def about_the_runs(curves: Curves) -> Iterator[str]:
    if len(curves.changes) > 1:
        yield (
            f"its rows were run with different edits to hierfeat's own source "
            f"({', '.join(curves.changes)}). --by local_changes fits each apart."
        )


def about_the_tuning(curves: Curves, matters: NDArray[np.bool_]) -> Iterator[str]:
    """`matters` marks the rows at which the choice among candidates moves the result."""
    if curves.tuned_by == curves.metric:
        yield chosen_on_the_fitted_metric(curves.metric)
    if curves.choices is None:
        return
    choices = {
        d: list(filter(None, curves.choices[matters & (curves.d == d)]))
        for d in np.unique(curves.d)
    }
    yield from doubts(choices, lambda key, d: curves.diverging.get((key, d), ()), curves.axis)


def _ends_flat(criterion: Criterion, d: float) -> bool:
    """Whether most seeds, at the pace of their last rung, need over 1,000 times the n."""
    curves = criterion.curves
    here = (curves.d[curves.starts] == d) & (curves.ends - curves.starts >= 1)
    ends = curves.ends[here]
    last = ends[np.isfinite(curves.value[ends]) & np.isfinite(curves.value[ends - 1])]
    gain = curves.value[last] - curves.value[last - 1]
    reach = curves.value[last] + gain * math.log(1000) / np.log(curves.n[last] / curves.n[last - 1])
    return bool(2 * np.sum(~curves.goal(criterion.level(d)).reached(reach)) > len(ends))


def _jumping_d(criterion: Criterion) -> set[float]:
    """The d where most seeds make nearly their whole descent in one long step, at the crossing."""
    curves = criterion.curves
    starts, diverged = curves.starts, np.isinf(curves.value)
    value = np.where(diverged, np.nan, curves.value)
    crosses = _crossings(criterion)[:-1] & (np.diff(np.log(curves.n)) > LONG_STEP)
    steps = np.append(np.where(crosses, np.nan_to_num(np.abs(np.diff(value)), nan=np.inf), 0), 0)
    extent = np.fmax.reduceat(value, starts) - np.fmin.reduceat(value, starts)
    jumps = np.maximum.reduceat(steps, starts) > 0.9 * extent
    d = curves.d[starts]
    # A curve of two rungs makes its whole descent in one step, so longer ones speak for it.
    longer = curves.ends - starts > 1
    telling = longer | ~np.isin(d, d[longer])
    return {float(x) for x in np.unique(d[jumps]) if jumps[(d == x) & telling].mean() > 0.5}


def _about_the_line(curves: Curves, points: Sequence[Point], line: Line) -> list[str]:
    cautions = []
    if line.fits_badly():
        slopes = np.diff(line.y) / np.diff(line.x)
        cautions.append(
            f"one power law fits badly (local slopes {slopes.min():.2f} to {slopes.max():.2f}), "
            f"so k is an average over these {curves.symbol}."
        )
    if contradicting := [point.d for point in points if _contradicts(point, line)]:
        cautions.append(
            f"the bound at {list_d(curves, contradicting)} contradicts the line: "
            "k doesn't hold there."
        )
    if curves.predicted:
        cautions.append("from theory, not runs: the interval shows only the misfit of a power law.")
    elif not line.freedom.any():
        cautions.append("one seed: the interval rests only on the scatter about the line.")
    return cautions


def _contradicts(point: Point, line: Line) -> bool:
    if point.bound not in ("lower", "upper"):
        return False
    expected = line.at(math.log(point.d))
    miss = (math.log(point.n_star) - expected.value) * (1 if point.bound == "lower" else -1)
    # A miss by a factor of 2 always counts, even where a bad fit makes the interval wider.
    return miss > min(max(expected.high - expected.value, MISFIT_AT_LEAST), math.log(2))
