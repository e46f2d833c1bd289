"""Draw curves and fits on given axes, and put together the four figures of a fit."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.output.style import (
    FORMATS,
    MARKERS,
    Style,
    add_legend,
    group_styles,
    literal,
    metric_label,
    panels,
    print_style,
    save_figure,
)
from hierfeat.analysis.tables.curves import Curves
from hierfeat.errors import InputError

MOST_GROUPS = 24
MOST_PANELS = 15


def _look(style: Style) -> dict[str, Any]:
    return {"color": style.colour, "marker": style.marker, "linestyle": style.linestyle}


class _PlainLogFormatter(ticker.LogFormatterSciNotation):
    """Label the ticks that matplotlib would, but as 0.3 rather than 3 × 10⁻¹."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        label = super().__call__(x, pos)
        return f"{x:g}" if label and 1e-3 <= x < 1e4 else label


def label_plainly(axis: Axis) -> None:
    axis.set_major_formatter(_PlainLogFormatter())
    axis.set_minor_formatter(_PlainLogFormatter(labelOnlyBase=False, minor_thresholds=(2, 0.4)))


def _symbol(curves: Curves) -> str:
    """The axis's name, as mathematics if it is one letter."""
    return (
        f"${curves.symbol}$" if re.fullmatch("[a-zA-Z]", curves.symbol) else literal(curves.symbol)
    )


def _on_log_axis(curves: Curves) -> bool:
    return not curves.rising and bool((curves.value > 0).all())


def draw_learning_curve(
    axes: Axes, curves: Curves, d: float, style: Style, *, k: float = 0, log_d: bool = False
) -> None:
    """Draw the median over seeds at one d, in a band from the best seed to the worst.

    The x axis is n/d^k, or log_d n. Once most seeds have stopped, the rest are no fair sample,
    so they are drawn as dots and left out of the line.
    """
    here = curves.d == d
    if not here.any():
        return
    n, value = curves.n[here], curves.value[here]
    x = np.log(n) / math.log(d) if log_d else n / d**k
    rungs = pd.Series(value).groupby(x).agg(["median", "min", "max", "size"])
    rungs = rungs[2 * rungs["size"] > len(np.unique(curves.seed[here]))]
    look = _look(replace(style, marker="") if curves.predicted and len(rungs) > 1 else style)
    axes.plot(rungs.index, rungs["median"], label=style.label, **look)
    axes.fill_between(rungs.index, rungs["min"], rungs["max"], color=style.colour, alpha=0.18, lw=0)
    rest = ~np.isin(x, rungs.index)
    axes.plot(x[rest], value[rest], ".", color=style.colour, markersize=3, alpha=0.6)
    if (diverged := np.unique(x[np.isinf(value)])).size:
        edge = np.full(len(diverged), 0.02 if curves.rising else 0.98)
        along = axes.get_xaxis_transform()
        axes.plot(diverged, edge, "x", color=style.colour, transform=along)
        axes.plot([], [], "x", color="#555555", label="some runs diverged")
    axes.set_xlabel(
        r"$\log_d n$" if log_d else f"$n$ / {_symbol(curves)}$^k$" if k else "samples $n$"
    )
    axes.set_ylabel(metric_label(curves.metric))
    if not log_d:
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter(
            ticker.LogFormatterSciNotation(labelOnlyBase=False, minor_thresholds=(0.9, 0))
        )
    if _on_log_axis(curves):
        axes.set_yscale("log")
        label_plainly(axes.yaxis)


def draw_scaling(axes: Axes, fit: Exponent, style: Style) -> None:
    """Draw n* against d: medians, the range of the seeds, the fitted line, and bounds as arrows."""
    label = style.label + (": no $k$" if fit.k is None and len(fit.points) > 1 else "")
    if fit.k is not None:
        label += f": $k$ = {fit.k:.2f} [{fit.k_low:.2f}, {fit.k_high:.2f}]"
        grid = [fit.usable[0].d, fit.usable[-1].d]
        line = [n.value for d in grid if (n := fit.predict(d))]
        axes.plot(grid, line, color=style.colour, linestyle=style.linestyle)
    axes.plot([], [], label=label, **_look(style))
    for point in fit.points:
        face = "white" if point.censored else style.colour
        axes.plot(point.d, point.n_star, style.marker, color=style.colour, mfc=face, ms=5, zorder=3)
        if not point.censored:
            fewest, most = np.exp([point.log_n.min(), point.log_n.max()])
            axes.vlines(point.d, fewest, most, style.colour, lw=1)
        elif point.bound != "unknown":
            axes.annotate(
                "",
                (point.d, point.n_star),
                xytext=(0, 15 if point.bound == "lower" else -15),
                textcoords="offset points",
                arrowprops={"arrowstyle": "<-", "color": style.colour, "shrinkA": 0, "shrinkB": 2},
            )
    axes.set(xscale="log", yscale="log", ymargin=0.1)
    axes.set_xlabel("dimension $d$" if fit.curves.axis == "d" else _symbol(fit.curves))
    axes.set_ylabel(
        f"$n^*$, where {metric_label(fit.curves.metric)} {fit.goal.verb} to {fit.threshold:g}"
    )


def mark_dimensions(axes: Axes, dimensions: Sequence[float]) -> None:
    """Put the ticks of a log axis at the d that were run, leaving out any that would collide."""
    gap = math.log(max(dimensions) / min(dimensions)) / 16
    ticks: list[float] = []
    for d in sorted(set(dimensions)):
        if not ticks or math.log(d / ticks[-1]) >= gap:
            ticks.append(d)
    axes.set_xticks(ticks, [f"{d:g}" for d in ticks])
    axes.xaxis.set_minor_locator(ticker.NullLocator())


def _dimensions(fits: Sequence[Exponent]) -> list[float]:
    return sorted({point.d for fit in fits for point in fit.points})


def _highest(curves: Curves) -> float:
    return float(curves.value.max(where=np.isfinite(curves.value), initial=0))


def _mark_threshold(axes: Axes, fits: Sequence[Exponent]) -> None:
    if not all(_on_log_axis(fit.curves) for fit in fits) or fits[0].threshold <= 0:
        axes.set_yscale("linear")
    elif axes.get_ylim()[0] < fits[0].threshold / 100 < axes.get_ylim()[1]:
        # An exact method falls to rounding error, which would flatten every other curve.
        top = max(fits[0].threshold, *(_highest(fit.curves) for fit in fits))
        axes.set_ylim(fits[0].threshold / 100, 1.5 * top)
    axes.axhline(fits[0].threshold, color="#555555", linestyle=":", lw=1, label="threshold")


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


def _learning_curves(fits: Sequence[Exponent], styles: Sequence[Style]) -> Figure:
    dimensions = _dimensions(fits)
    shown = np.linspace(0, len(dimensions) - 1, min(len(dimensions), MOST_PANELS)).round()
    figure, all_axes = panels(len(shown))
    if len(shown) < len(dimensions):
        figure.suptitle(
            f"{len(shown)} of the {len(dimensions)} values of {_symbol(fits[0].curves)}"
        )
    for axes, index in zip(all_axes, shown, strict=True):
        d = dimensions[int(index)]
        for fit, style in zip(fits, styles, strict=True):
            draw_learning_curve(axes, fit.curves, d, style)
        _crop_predictions(axes, fits, d)
        axes.set_title(f"{_symbol(fits[0].curves)} = {d:g}")
    for axes in all_axes:
        _mark_threshold(axes, fits)
    add_legend(figure)
    return figure


def _scaling(fits: Sequence[Exponent], styles: Sequence[Style]) -> Figure:
    figure, (axes,) = panels(1)
    for fit, style in zip(fits, styles, strict=True):
        draw_scaling(axes, fit, style)
    mark_dimensions(axes, _dimensions(fits))
    if any(point.censored for fit in fits for point in fit.points):
        axes.plot([], [], "o", color="#555555", mfc="white", label="bound, left out of the fit")
    add_legend(figure)
    return figure


def _collapse(fits: Sequence[Exponent], styles: Sequence[Style]) -> Figure | None:
    drawn = [(f, s, f.collapse.k) for f, s in zip(fits, styles, strict=True) if f.collapse]
    if not drawn:
        return None
    dimensions = _dimensions([fit for fit, _, _ in drawn])
    figure, all_axes = panels(len(drawn), share_y=False)
    for axes, (fit, style, k) in zip(all_axes, drawn, strict=True):
        for point in fit.points:
            rank = dimensions.index(point.d)
            colour = to_hex(colormaps["viridis"](0.9 * rank / (len(dimensions) - 1)))
            marker = MARKERS[rank % len(MARKERS)]
            look = replace(
                style, label=f"{_symbol(fit.curves)} = {point.d:g}", colour=colour, marker=marker
            )
            draw_learning_curve(axes, fit.curves, point.d, look, k=k)
        _mark_threshold(axes, [fit])
        axes.set_title(f"{style.label}\ncollapse $k$ = {k:.2f}", wrap=True)
    add_legend(figure)
    return figure


def _thresholds(fits: Sequence[Exponent], styles: Sequence[Style]) -> Figure | None:
    if not any(fit.by_threshold for fit in fits):
        return None
    figure, (axes,) = panels(1)
    draw_thresholds(axes, fits, styles)
    add_legend(figure)
    return figure


def draw_thresholds(axes: Axes, fits: Sequence[Exponent], styles: Sequence[Style]) -> None:
    """Draw each fit's k against the threshold, in a band of its interval."""
    hollow = False
    for fit, style in zip(fits, styles, strict=True):
        if not fit.by_threshold:
            continue
        level, k, low, high = np.array(
            [(other.threshold, other.k, other.k_low, other.k_high) for other in fit.by_threshold]
        ).T
        axes.plot(level, k, label=style.label, **_look(style))
        axes.fill_between(level, low, high, color=style.colour, alpha=0.15, lw=0)
        fewer = np.array([len(other.usable) < len(other.points) for other in fit.by_threshold])
        axes.plot(level[fewer], k[fewer], style.marker, color=style.colour, mfc="white")
        hollow |= bool(fewer.any())
    if hollow:
        axes.plot(
            [],
            [],
            "o",
            color="#555555",
            mfc="white",
            label=f"some {_symbol(fits[0].curves)} censored",
        )
    axes.axvline(fits[0].threshold, color="#555555", linestyle=":", lw=1, label="threshold")
    # Limit the axis, as one very wide interval would make every line look flat.
    every_k = [other.k for fit in fits for other in fit.by_threshold if other.k is not None]
    bottom, top = axes.get_ylim()
    if every_k:
        axes.set_ylim(max(bottom, min(every_k) - 1.5), min(top, max(every_k) + 1.5))
    if all(_on_log_axis(fit.curves) for fit in fits) and fits[0].threshold > 0:
        axes.set_xscale("log")
        label_plainly(axes.xaxis)
    axes.set_xlabel(f"threshold on {metric_label(fits[0].curves.metric)}")
    axes.set_ylabel("$k$, with its 95% interval")


def make_figures(fits: Sequence[Exponent]) -> Iterator[tuple[str, Figure]]:
    """Yield each figure that the data can support, with its name."""
    fits = [fit for fit in fits if fit.points]
    if len(fits) > MOST_GROUPS:
        raise InputError(
            f"{len(fits)} groups are too many to draw.\nChoose up to {MOST_GROUPS} with --where."
        )
    styles = group_styles([fit.curves for fit in fits])
    makers = {
        "learning_curves": _learning_curves,
        "scaling": _scaling,
        "collapse": _collapse,
        "thresholds": _thresholds,
    }
    for name, make in makers.items():
        with print_style():
            figure = make(fits, styles) if fits else None
        if figure:
            yield name, figure


def draw_figures(fits: Sequence[Exponent]) -> dict[str, Figure]:
    """Return learning_curves, scaling, collapse and thresholds, as matplotlib figures."""
    return dict(make_figures(fits))


def save_figures(
    fits: Sequence[Exponent], folder: str | Path, formats: Sequence[str] = FORMATS[:2]
) -> list[Path]:
    """Write those figures in each of the formats: any of pdf, png and svg."""
    figures = make_figures(fits)
    return [path for name, f in figures for path in save_figure(f, Path(folder), name, formats)]
