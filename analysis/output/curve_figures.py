"""Learning curves: the metric against n at each d, and their collapse against n/d^k."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from hierfeat.analysis.estimation.criteria import Threshold
from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.output.layout import (
    add_legend,
    label_left_only,
    panels,
)
from hierfeat.analysis.output.marks import (
    GREY,
    Bundle,
    bundles,
    dimension_style,
    dimensions_of,
    draw_crossing,
    explain_crossings,
    label_plainly,
    label_samples,
    label_sparsely,
    line_look,
    on_log_axis,
    same_runs,
    symbol,
    threshold_looks,
)
from hierfeat.analysis.output.rate_figures import draw_rates, has_rates, same_outcomes
from hierfeat.analysis.output.style import (
    Style,
    metric_label,
)
from hierfeat.analysis.tables.curves import Curves
from hierfeat.store.table import Floats

MOST_PANELS = 15


def draw_learning_curve(
    axes: Axes, curves: Curves, d: float, style: Style, *, log_d: bool = False
) -> None:
    """Draw the median over seeds at one d, in a band from the best seed to the worst.

    It is for a grid, with no threshold. The x axis is n, or log_d n. Once most seeds have stopped,
    the rest are no fair sample, so they are drawn as dots and left out of the line. A run that
    diverged is a cross at the edge: it counts in the median, but not in the band.
    """
    here = curves.d == d
    if not here.any():
        return
    n, value = curves.n[here], curves.value[here]
    x = np.log(n) / math.log(d) if log_d else n
    rungs = pd.Series(value).groupby(x).agg(["median", "size"])
    finite = pd.Series(np.where(np.isinf(value), np.nan, value))
    rungs = rungs.join(finite.groupby(x).agg(["min", "max"]))
    rungs = rungs[2 * rungs["size"] > len(np.unique(curves.seed[here]))]
    look = line_look(replace(style, marker="") if curves.predicted and len(rungs) > 1 else style)
    axes.plot(rungs.index, rungs["median"], label=style.label, **look)
    axes.fill_between(rungs.index, rungs["min"], rungs["max"], color=style.colour, alpha=0.18, lw=0)
    rest = ~np.isin(x, rungs.index)
    axes.plot(x[rest], value[rest], ".", color=style.colour, markersize=3, alpha=0.6)
    draw_diverged(axes, x, value, style.colour, rising=curves.rising)
    if log_d:
        axes.set_xlabel(r"$\log_d n$")
    else:
        label_samples(axes, curves, 0)
    _label_values(axes, curves)


def _draw_runs(axes: Axes, fit: Exponent, d: float, style: Style, k: float = 0) -> None:
    """Draw each run as a dot on its seed's faint line, and the fitted curve, against n/d^k."""
    curves = fit.curves
    if not (here := curves.d == d).any():
        return
    x, value, seed = curves.n[here] / d**k, curves.value[here], curves.seed[here]
    finite, seeds = np.where(np.isinf(value), np.nan, value), len(np.unique(seed))
    if seeds == 1:  # whose curve is the fitted one
        look = line_look(replace(style, marker="") if curves.predicted and len(x) > 1 else style)
        axes.plot(x, finite, label=style.label, **look)
    else:
        faint: Any = {"color": style.colour, "alpha": float(np.clip(seeds**-0.5, 0.12, 0.45))}
        lines = np.split(np.column_stack([x, finite]), np.flatnonzero(np.diff(seed)) + 1)
        axes.add_collection(LineCollection(lines, linewidths=0.5, **faint), autolim=False)
        axes.plot(x, finite, style.marker, ms=2.5, mew=0, **faint)
        n, levels = fit.fitted_curves[d]
        axes.plot(n / d**k, levels, color=style.colour, linestyle=style.linestyle, zorder=2.5)
        axes.plot([], [], label=style.label, **line_look(style))
    draw_diverged(axes, x, value, style.colour, rising=curves.rising)
    label_samples(axes, curves, k)
    _label_values(axes, curves)


def _label_values(axes: Axes, curves: Curves) -> None:
    axes.set_ylabel(metric_label(curves.metric))
    if on_log_axis(curves):
        axes.set_yscale("log")
        label_plainly(axes.yaxis)


def draw_diverged(axes: Axes, x: Floats, value: Floats, colour: str, *, rising: bool) -> None:
    """A cross at the edge, for each x at which some run diverged."""
    if (diverged := np.unique(x[np.isinf(value)])).size:
        edge = np.full(len(diverged), 0.02 if rising else 0.98)
        axes.plot(diverged, edge, "x", color=colour, transform=axes.get_xaxis_transform())
        axes.plot([], [], "x", color=GREY, label="some runs diverged")


def _highest(curves: Curves) -> float:
    return float(curves.value.max(where=np.isfinite(curves.value), initial=0))


def _fit_values(axes: Axes, fits: Sequence[Exponent]) -> None:
    """Choose the y axis's scale and range, so that it holds every threshold."""
    lowest = min(float(fit.criterion.levels.min()) for fit in fits)
    if not all(on_log_axis(fit.curves) for fit in fits) or lowest <= 0:
        axes.set_yscale("linear")
    elif axes.get_ylim()[0] < lowest / 100 < axes.get_ylim()[1]:
        # An exact method falls to rounding error, which would flatten every other curve.
        top = max(max(fit.criterion.levels.max(), _highest(fit.curves)) for fit in fits)
        axes.set_ylim(lowest / 100, 1.5 * top)


def _mark_runs_below(axes: Axes, curves: Curves, d: float, colour: str) -> None:
    """A triangle at the edge, for each n with a run that `_fit_values` has put out of view."""
    below = (curves.d == d) & np.isfinite(curves.value) & (curves.value < axes.get_ylim()[0])
    if (n := np.unique(curves.n[below])).size:
        edge = np.full(len(n), 0.02)
        axes.plot(n, edge, "v", color=colour, ms=3, transform=axes.get_xaxis_transform())
        axes.plot([], [], "v", color=GREY, label="runs below the axis")


def _mark_thresholds(
    axes: Axes, fits: Sequence[Exponent], d: float, looks: Mapping[Threshold, dict[str, Any]]
) -> None:
    present = [fit for fit in fits if d in fit.curves.d]
    for threshold, level in dict.fromkeys((f.threshold, f.criterion.level(d)) for f in present):
        axes.axhline(level, **looks[threshold])


def _crop_predictions(axes: Axes, fits: Sequence[Exponent], d: float) -> None:
    """End the axis early, as predicted curves reach n far beyond any run."""
    present = [(f.curves, p) for f in fits for p in f.points if p.d == d]
    ladders = [curves.n[curves.d == d] for curves, _ in present]
    reach = max(
        30 * point.n_star if curves.predicted and not point.censored else ladder.max()
        for (curves, point), ladder in zip(present, ladders, strict=True)
    )
    if reach < max(map(max, ladders)):
        axes.set_xlim(min(map(min, ladders)) / 1.5, 1.5 * reach)


def panels_by_d(
    curves: Curves, dimensions: Sequence[float]
) -> tuple[Figure, list[tuple[Axes, float]]]:
    """A titled panel for each d, or for as many as a page can hold."""
    chosen = np.linspace(0, len(dimensions) - 1, min(len(dimensions), MOST_PANELS)).round()
    figure, all_axes = panels(len(chosen))
    if len(chosen) < len(dimensions):
        figure.suptitle(f"{len(chosen)} of the {len(dimensions)} values of {symbol(curves)}")
    placed = [(axes, dimensions[int(i)]) for axes, i in zip(all_axes, chosen, strict=True)]
    for axes, d in placed if curves.has_axis else ():
        axes.set_title(f"{symbol(curves)} = {d:g}")
    return figure, placed


def learning_curves(fits: Sequence[Exponent], styles: Sequence[Style]) -> Figure | None:
    """A panel for each d. A metric that is 0 or 1 has its success rates instead."""
    drawn = [x for x in bundles(fits, styles, same_runs) if not x[0][0].curves.binary]
    if not (fits := [fit for members, _ in drawn for fit in members]):
        return None
    figure, placed = panels_by_d(fits[0].curves, dimensions_of(fits))
    for axes, d in placed:
        axes.set_xmargin(0.1)  # room for a bound's arrow
        for members, style in drawn:
            _draw_runs(axes, members[0], d, style)
            for fit, point in ((x, p) for x in members for p in x.points if p.d == d):
                draw_crossing(axes, point, fit.criterion.level(d), style.colour)
        _crop_predictions(axes, fits, d)
        label_sparsely(axes.xaxis, widest=40)
    _fit_values(placed[0][0], fits)
    label_left_only(figure.axes)
    looks = threshold_looks(fits)
    for axes, d in placed:
        _mark_thresholds(axes, fits, d, looks)
        for (fit, *_), style in drawn:
            _mark_runs_below(axes, fit.curves, d, style.colour)
    explain_crossings(placed[-1][0], fits)
    add_legend(figure)
    return figure


def _by_rates(fit: Exponent) -> bool:
    return fit.curves.binary or (has_rates(fit) and not fit.collapse)


def _same_collapse(a: Exponent, b: Exponent) -> bool:
    if _by_rates(a) != _by_rates(b):
        return False
    return same_outcomes(a, b) if _by_rates(a) else same_runs(a, b)


def _rescaling(fits: Sequence[Exponent]) -> tuple[str, float] | None:
    """The k to collapse by, with its name. Success rates may have only the fitted one."""
    found = [("collapse $k$", fit.collapse.k) for fit in fits if fit.collapse]
    found += [("$k$", fit.k) for fit in fits if fit.k is not None and _by_rates(fit)]
    return found[0] if found else None


def collapse(fits: Sequence[Exponent], styles: Sequence[Style]) -> Figure | None:
    """A panel for each group, with every d's curve or success rates against n/d^k."""
    every: list[Bundle] = bundles(fits, styles, _same_collapse)
    drawn = [(members, style, by) for members, style in every if (by := _rescaling(members))]
    if not drawn:
        return None
    dimensions = dimensions_of([members[0] for members, _, _ in drawn])
    looks = threshold_looks(fits)
    figure, all_axes = panels(len(drawn), share_y=False)
    for axes, (members, style, (name, k)) in zip(all_axes, drawn, strict=True):
        fit = members[0]
        if _by_rates(fit):
            draw_rates(axes, members, style, dimensions, k=k)
        else:
            for point in fit.points:
                look = dimension_style(style, fit.curves, point.d, dimensions)
                _draw_runs(axes, fit, point.d, look, k)
            numbers = [each for each in members if not isinstance(each.threshold, str)]
            _fit_values(axes, numbers)
            label_sparsely(axes.xaxis, widest=40)
            _mark_thresholds(axes, numbers, fit.points[0].d, looks)
        axes.set_title(f"{style.label}\n{name} = {k:.2f}")
    add_legend(figure)
    return figure
