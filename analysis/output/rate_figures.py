"""Success rates against n, with their fitted curves and the n* that they give."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hierfeat.analysis.estimation.chances import Chance
from hierfeat.analysis.estimation.criteria import threshold_text
from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.estimation.points import Point
from hierfeat.analysis.output.layout import (
    add_legend,
    label_left_only,
    panels,
)
from hierfeat.analysis.output.marks import (
    GREY,
    bundles,
    dimension_style,
    dimensions_of,
    draw_crossing,
    explain_crossings,
    label_samples,
    label_sparsely,
    same_runs,
)
from hierfeat.analysis.output.style import (
    Style,
    metric_label,
)
from hierfeat.analysis.output.wrapping import literal

FLAT_RUNGS = 3  # shown on each side of a transition


def has_rates(fit: Exponent) -> bool:
    return fit.curves.binary or any(point.chance for point in fit.points)


def _flipped(fit: Exponent) -> bool:
    """Whether the user asked about the chance of a 1, where to reach the threshold is a 0."""
    return fit.criterion.is_chance and not fit.curves.rising


def same_outcomes(a: Exponent, b: Exponent) -> bool:
    """Whether two fits have the same rates, as two chances of one outcome do."""
    if not same_runs(a, b) or a.criterion.is_chance != b.criterion.is_chance:
        return False
    return a.criterion.is_chance or a.threshold == b.threshold


def _chance(fit: Exponent, point: Point) -> Chance:
    """A point's own. At a threshold of 1 it has none, as n* is the seeds' median crossing."""
    rows = fit.curves.d == point.d
    return point.chance or Chance(
        fit.curves.seed[rows], fit.curves.n[rows], fit.criterion.reached[rows]
    )


def _draw_curve(axes: Axes, fit: Exponent, point: Point, style: Style, unit: float) -> None:
    chance = _chance(fit, point)
    # In a jump, a seed that skipped a rung would have done there as the others did.
    rates = (chance.counts[0] > 0).astype(float) if chance.jump else chance.rates
    # Points are joined where there is no fitted curve, so that each d can be followed.
    smooth = point.chance is not None and not chance.jump
    axes.plot(
        chance.rungs / unit,
        1 - rates if _flipped(fit) else rates,
        color=style.colour,
        marker=style.marker,
        ms=3,
        linestyle="none" if smooth else (0, (1, 1.5)),
        lw=0.8,
        label=style.label,
    )
    if smooth:
        n = np.geomspace(chance.rungs[0], chance.rungs[-1], 300)
        curve = 1 - chance.at(n) if _flipped(fit) else chance.at(n)
        axes.plot(n / unit, curve, color=style.colour, linestyle=style.linestyle, lw=1.1)


def _rate_label(fit: Exponent) -> str:
    metric = metric_label(fit.curves.metric)
    if fit.criterion.is_chance:
        return f"chance of {metric}"
    level = literal(threshold_text(fit.threshold))
    return f"share of runs with\n{metric} {'≥' if fit.curves.rising else '≤'} {level}"


def _transition(fit: Exponent, point: Point) -> list[float]:
    """The n worth showing: n*'s interval, and the rungs but for long runs of all 0 or all 1."""
    chance = _chance(fit, point)
    (won, runs), last = chance.counts, len(chance.rungs) - 1
    start = np.flatnonzero(won > 0).min(initial=last) - FLAT_RUNGS
    end = np.flatnonzero(won < runs).max(initial=0) + FLAT_RUNGS
    ends = [point.n_star_low, point.n_star_high]
    rungs = chance.rungs[np.clip([start, end], 0, last)]
    return [*rungs, *np.clip([n for n in ends if n], chance.rungs[0] / 2, 2 * chance.rungs[-1])]


def draw_rates(
    axes: Axes, fits: Sequence[Exponent], style: Style, dimensions: Sequence[float], *, k: float = 0
) -> None:
    """Draw each d's rates against n/d^k, and each fit's n*. The fits have the same outcomes."""
    first, shares = fits[0], set()
    for point in first.points:
        look = dimension_style(style, first.curves, point.d, dimensions)
        _draw_curve(axes, first, point, look, point.d**k)
    for fit in fits:
        varies = fit.criterion.is_chance and isinstance(fit.threshold, str)
        for point in fit.points:
            share = fit.criterion.share(point.d)
            share = 1 - share if _flipped(fit) else share
            colour = dimension_style(style, fit.curves, point.d, dimensions).colour
            draw_crossing(axes, point, share, colour, point.d**k)
            if point.chance:
                shares.add((share, colour if varies else GREY))
    for share, colour in sorted(shares):
        axes.axhline(share, color=colour, linestyle=":", lw=1, zorder=1.8)
    if shares:
        axes.plot([], [], ":", color=GREY, lw=1, label="share asked for")
    explain_crossings(axes, fits)
    label_samples(axes, first.curves, k)
    seen = [n / p.d**k for fit in fits for p in fit.points for n in _transition(fit, p)]
    margin = max((max(seen) / min(seen)) ** 0.1, 1.05)  # room for a bound's arrow
    axes.set_xlim(min(seen) / margin, max(seen) * margin)
    axes.set(ylim=(-0.04, 1.04), ylabel=_rate_label(first))
    label_sparsely(axes.xaxis, widest=40)


def success_rates(fits: Sequence[Exponent], styles: Sequence[Style]) -> Figure | None:
    """A panel for each group, with a colour for each d."""
    drawn = [x for x in bundles(fits, styles, same_outcomes) if any(map(has_rates, x[0]))]
    if not drawn:
        return None
    dimensions = dimensions_of([members[0] for members, _ in drawn])
    figure, all_axes = panels(len(drawn))
    for axes, (members, style) in zip(all_axes, drawn, strict=True):
        # One with fitted curves goes first, as the rates are drawn from the first.
        members = sorted(members, key=lambda fit: fit.points[0].chance is None)
        draw_rates(axes, members, style, dimensions)
        axes.set_title(style.label)
    label_left_only(all_axes)
    add_legend(figure)
    return figure
