"""What the figures of a fit share: axes, labels, and the marks for n* and for thresholds."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex

from hierfeat.analysis.estimation.criteria import Threshold, threshold_text
from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.estimation.families import without_threshold
from hierfeat.analysis.estimation.points import Point
from hierfeat.analysis.output.style import (
    MARKERS,
    Style,
    group_styles,
)
from hierfeat.analysis.output.wrapping import literal
from hierfeat.analysis.tables.curves import Curves

GREY = "#555555"
BOUND = "bound, left out of the fit"
_DASHES = (":", (0, (5, 2, 1, 2)), (0, (8, 3)), (0, (1, 4)), (0, (5, 2, 1, 2, 1, 2)))

Bundle = tuple[list[Exponent], Style]  # fits that are drawn as one, and their look


def line_look(style: Style) -> dict[str, Any]:
    return {"color": style.colour, "marker": style.marker, "linestyle": style.linestyle}


class _PlainLogFormatter(ticker.LogFormatterSciNotation):
    """Label the ticks that matplotlib would, but as 0.3 rather than 3 × 10⁻¹."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        label = super().__call__(x, pos)
        return f"{x:g}" if label and 1e-3 <= x < 1e4 else label


def label_plainly(axis: Axis) -> None:
    axis.set_major_formatter(_PlainLogFormatter())
    axis.set_minor_formatter(_PlainLogFormatter(labelOnlyBase=False, minor_thresholds=(2, 0.4)))


def label_sparsely(axis: Axis, widest: float = 400) -> None:
    """Label a log axis at round numbers, if its ends are at most a factor of `widest` apart."""
    low, high = axis.get_view_interval()
    if high / low <= widest:
        powers = ticker.LogFormatterSciNotation(minor_thresholds=(math.inf, math.inf))
        plain = low >= 1e-3 and high < 1e4
        subs = (1, 2, 5) if high / low > 4 else (1, 1.5, 2, 3, 4, 5, 7)
        axis.set_major_locator(ticker.LogLocator(subs=subs, numticks=99))
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}") if plain else powers)
        axis.set_minor_formatter(ticker.NullFormatter())


def symbol(curves: Curves) -> str:
    """The axis's name, as mathematics if it is one letter."""
    return (
        f"${curves.symbol}$" if re.fullmatch("[a-zA-Z]", curves.symbol) else literal(curves.symbol)
    )


def on_log_axis(curves: Curves) -> bool:
    return not (curves.rising or curves.binary) and bool((curves.value > 0).all())


def mark_dimensions(axes: Axes, dimensions: Sequence[float]) -> None:
    """Put the ticks of a log axis at the d that were run, leaving out any that would collide."""
    gap = math.log(max(dimensions, default=1) / min(dimensions, default=1)) / 16
    ticks: list[float] = []
    for d in sorted(set(dimensions)):
        if not ticks or math.log(d / ticks[-1]) >= gap:
            ticks.append(d)
    axes.set_xticks(ticks, [f"{d:g}" for d in ticks])
    axes.xaxis.set_minor_locator(ticker.NullLocator())


def dimensions_of(fits: Sequence[Exponent]) -> list[float]:
    return sorted({point.d for fit in fits for point in fit.points})


def label_dimensions(axes: Axes, curves: Curves) -> None:
    axes.set_xlabel("dimension $d$" if curves.axis == "d" else symbol(curves))


def label_samples(axes: Axes, curves: Curves, k: float) -> None:
    """Make the x axis n/d^k, on a log scale."""
    axes.set_xlabel(f"$n$ / {symbol(curves)}$^k$" if k else "samples $n$")
    axes.set_xscale("log")
    axes.xaxis.set_minor_formatter(
        ticker.LogFormatterSciNotation(labelOnlyBase=False, minor_thresholds=(0.9, 0))
    )


def dimension_style(style: Style, curves: Curves, d: float, dimensions: Sequence[float]) -> Style:
    """The look of one d among several, from dark for the smallest to light for the largest."""
    rank = dimensions.index(d)
    colour = to_hex(colormaps["viridis"](0.9 * rank / max(len(dimensions) - 1, 1)))
    marker = MARKERS[rank % len(MARKERS)]
    return replace(style, label=f"{symbol(curves)} = {d:g}", colour=colour, marker=marker)


def threshold_looks(fits: Sequence[Exponent]) -> dict[Threshold, dict[str, Any]]:
    """A line's look for each threshold. It names the threshold unless that is one number."""
    thresholds = list(dict.fromkeys(fit.threshold for fit in fits))
    named = len(thresholds) > 1 or isinstance(thresholds[0], str)
    return {
        threshold: {
            "color": GREY,
            "lw": 1,
            "linestyle": _DASHES[index % len(_DASHES)],
            "label": literal(f"threshold {threshold_text(threshold)}") if named else "threshold",
        }
        for index, threshold in enumerate(thresholds)
    }


def draw_bound(axes: Axes, point: Point, at: tuple[float, float], colour: str, *, up: bool) -> None:
    """An arrow from a censored point to the side where n* is, along y if `up`, and else x."""
    if point.bound in ("lower", "upper"):
        length = 15 if point.bound == "lower" else -15
        axes.annotate(
            "",
            at,
            xytext=(0, length) if up else (length, 0),
            textcoords="offset points",
            arrowprops={"arrowstyle": "<-", "color": colour, "shrinkA": 0, "shrinkB": 2},
        )


def draw_n_star(axes: Axes, point: Point, x: float, style: Style, unit: float = 1.0) -> None:
    """Draw n*/unit at x with its interval or, if it is only a bound, hollow with an arrow."""
    face, y = "white" if point.censored else style.colour, point.n_star / unit
    axes.plot(x, y, style.marker, color=style.colour, mfc=face, ms=5, zorder=3)
    draw_bound(axes, point, (x, y), style.colour, up=True)
    if point.n_star_low and point.n_star_high:
        axes.vlines(x, point.n_star_low / unit, point.n_star_high / unit, style.colour, lw=1)


def draw_crossing(axes: Axes, point: Point, y: float, colour: str, unit: float = 1.0) -> None:
    """The same where n is the x axis, at the height of the threshold."""
    x, face = point.n_star / unit, "white" if point.censored else colour
    edge = colour if point.censored else "black"
    axes.plot(x, y, "D", mec=edge, mfc=face, mew=0.8, ms=4, zorder=4)
    draw_bound(axes, point, (x, y), colour, up=False)
    if point.n_star_low and point.n_star_high:
        ends = [point.n_star_low / unit, point.n_star_high / unit]
        axes.plot(ends, [y, y], "|-", color=colour, lw=1.2, ms=7, zorder=3)


def explain_crossings(axes: Axes, fits: Sequence[Exponent]) -> None:
    """Add the marks of `draw_crossing` to the legend."""
    axes.plot([], [], "D-", color=GREY, mec="black", lw=1, label="$n^*$, with its 95% interval")
    if any(point.censored for fit in fits for point in fit.points):
        axes.plot([], [], "D", color=GREY, mfc="white", label=BOUND)


def same_runs(a: Exponent, b: Exponent) -> bool:
    first, second = without_threshold(a), without_threshold(b)
    return (first.name, first.metric, first.rising) == (
        second.name,
        second.metric,
        second.rising,
    ) and all(np.array_equal(getattr(first, x), getattr(second, x)) for x in ("d", "n", "value"))


def bundles(
    fits: Sequence[Exponent], styles: Sequence[Style], alike: Callable[[Exponent, Exponent], bool]
) -> list[Bundle]:
    """Gather the fits that would draw the same thing, as several thresholds on one curve do."""
    found: list[Bundle] = []
    for fit, style in zip(fits, styles, strict=True):
        for index, (members, first) in enumerate(found):
            if alike(members[0], fit):
                label = group_styles([without_threshold(fit)])[0].label
                found[index] = [*members, fit], replace(first, label=label)
                break
        else:
            found.append(([fit], style))
    return found


def fit_styles(fits: Sequence[Exponent]) -> list[Style]:
    """A look for each fit. Fits that share a name are told apart by what their n* means."""
    named = []
    for fit in fits:
        namesakes = [other for other in fits if other.curves.name == fit.curves.name]
        labels = {
            name: getattr(fit, name)
            for name in ("threshold", "success_rate")
            if getattr(fit, name) is not None and len({getattr(x, name) for x in namesakes}) > 1
        }
        named.append(replace(fit.curves, group=fit.group | labels))
    return group_styles(named)
