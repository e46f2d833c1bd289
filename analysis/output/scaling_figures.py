"""n* against d: with its power law, over other laws, and k against the threshold."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hierfeat.analysis.estimation.criteria import threshold_text
from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.estimation.families import Family
from hierfeat.analysis.estimation.laws import Law
from hierfeat.analysis.output.labels import group_label
from hierfeat.analysis.output.layout import (
    add_legend,
    label_left_only,
    panels,
)
from hierfeat.analysis.output.marks import (
    BOUND,
    GREY,
    bundles,
    dimensions_of,
    draw_n_star,
    label_dimensions,
    label_plainly,
    label_sparsely,
    line_look,
    mark_dimensions,
    on_log_axis,
    same_runs,
    symbol,
    threshold_looks,
)
from hierfeat.analysis.output.pages import (
    current_page,
)
from hierfeat.analysis.output.style import (
    Style,
    metric_label,
    nth_look,
)
from hierfeat.analysis.output.typeset import verdict
from hierfeat.analysis.output.wrapping import literal
from hierfeat.store.labels import Label


def _meaning(fits: Sequence[Exponent]) -> str:
    """What n* means, as far as the fits agree on it."""
    levels = {literal(threshold_text(fit.threshold)) for fit in fits}
    level = levels.pop() if len(levels) == 1 else "the threshold"
    phrases = {fit.criterion.phrase(metric_label(fit.curves.metric), level) for fit in fits}
    return f"$n^*$, where {phrases.pop()}" if len(phrases) == 1 else "$n^*$"


def draw_scaling(axes: Axes, fit: Exponent, style: Style) -> None:
    """Draw n* against d: each n* with its interval, the fitted line, and bounds as arrows."""
    label = style.label + (": no $k$" if fit.k is None and len(fit.points) > 1 else "")
    if fit.k is not None:
        label += f": $k$ = {fit.k:.2f} [{fit.k_low:.2f}, {fit.k_high:.2f}]"
        grid = [fit.usable[0].d, fit.usable[-1].d]
        line = [n.value for d in grid if (n := fit.predict(d))]
        axes.plot(grid, line, color=style.colour, linestyle=style.linestyle)
    axes.plot([], [], label=label, **line_look(style))
    for point in fit.points:
        draw_n_star(axes, point, point.d, style)
    axes.set(xscale="log", yscale="log", ymargin=0.1, ylabel=_meaning([fit]))
    label_dimensions(axes, fit.curves)


def scaling(fits: Sequence[Exponent], styles: Sequence[Style]) -> Figure:
    figure, (axes,) = panels(1)
    for fit, style in zip(fits, styles, strict=True):
        draw_scaling(axes, fit, style)
    axes.set_ylabel(_meaning(fits))
    mark_dimensions(axes, dimensions_of(fits))
    if any(point.censored for fit in fits for point in fit.points):
        axes.plot([], [], "o", color=GREY, mfc="white", label=BOUND)
    add_legend(figure)
    return figure


def _across_thresholds(
    fits: Sequence[Exponent], styles: Sequence[Style]
) -> list[tuple[list[Exponent], Style]]:
    """Each group's fits at the thresholds that are numbers, in order."""
    found = []
    for members, style in bundles(
        fits, styles, lambda a, b: same_runs(a, b) and a.success_rate == b.success_rate
    ):
        every = {other.threshold: other for fit in members for other in fit.by_threshold}
        if levels := sorted(level for level in every if not isinstance(level, str)):
            found.append(([every[level] for level in levels], style))
    return found


def draw_thresholds(axes: Axes, fits: Sequence[Exponent], styles: Sequence[Style]) -> None:
    """Draw each group's k against the threshold, in a band of its interval."""
    hollow, series = False, _across_thresholds(fits, styles)
    for others, style in series:
        level, k, low, high = np.array([(x.threshold, x.k, x.k_low, x.k_high) for x in others]).T
        axes.plot(level, k, label=style.label, **line_look(style))
        axes.fill_between(level, low, high, color=style.colour, alpha=0.15, lw=0)
        fewer = np.array([len(other.usable) < len(other.points) for other in others])
        axes.plot(level[fewer], k[fewer], style.marker, color=style.colour, mfc="white")
        hollow |= bool(fewer.any())
    curves = fits[0].curves
    if hollow:
        axes.plot([], [], "o", color=GREY, mfc="white", label=f"some {symbol(curves)} censored")
    asked = {x: look for x, look in threshold_looks(fits).items() if not isinstance(x, str)}
    for threshold, look in asked.items():
        axes.axvline(threshold, **look)
    # Limit the axis, as one very wide interval would make every line look flat.
    every_k = [other.k for others, _ in series for other in others if other.k is not None]
    bottom, top = axes.get_ylim()
    if every_k:
        axes.set_ylim(max(bottom, min(every_k) - 1.5), min(top, max(every_k) + 1.5))
    if all(on_log_axis(fit.curves) for fit in fits) and min(asked, default=0) > 0:
        axes.set_xscale("log")
        label_plainly(axes.xaxis)
    subject = "the chance of " if all(fit.criterion.is_chance for fit in fits) else ""
    axes.set_xlabel(f"threshold on {subject}{metric_label(curves.metric)}")
    axes.set_ylabel("$k$, with its 95% interval")


def thresholds(fits: Sequence[Exponent], styles: Sequence[Style]) -> Figure | None:
    if not any(len(others) > 1 for others, _ in _across_thresholds(fits, styles)):
        return None
    figure, (axes,) = panels(1)
    draw_thresholds(axes, fits, styles)
    if axes.get_xscale() == "log":
        label_sparsely(axes.xaxis)
    add_legend(figure)
    return figure


def _label(group: Mapping[str, Label]) -> str:
    return literal(group_label(group, current_page().labels))


def _series_name(family: Family, fit: Exponent) -> str:
    labels = family.labels(fit)
    return _label(labels) if labels else "$n^*$, with its 95% interval"


def _draw_law(axes: Axes, family: Family, law: Law, names: Sequence[str]) -> None:
    """Draw n* over the law. The series stand a little apart, or their intervals would overlap."""
    dimensions, count = dimensions_of(family.fits), len(family.fits)
    step = math.log(dimensions[-1] / dimensions[0]) * min(0.015, 0.08 / count)
    for index, fit in enumerate(family.fits):
        rank = names.index(name := _series_name(family, fit))
        colour, marker = nth_look(rank)
        style = Style(name, colour, marker, "--" if fit.curves.predicted else "-")
        shift, x, y = math.exp(step * (index - (count - 1) / 2)), [], []
        for point in fit.points:
            if n_star := law.predict(family.values(fit, point.d)):
                draw_n_star(axes, point, point.d * shift, style, n_star.value)
                if not point.censored:
                    x.append(point.d * shift)
                    y.append(point.n_star / n_star.value)
        axes.plot(x, y, lw=0.8, label=name, **line_look(style))
    axes.axhline(1, color=GREY, linestyle=":", lw=1)
    axes.set(xscale="log", yscale="log", ymargin=0.15, ylabel="$n^*$ / law")
    label_dimensions(axes, family.fits[0].curves)
    mark_dimensions(axes, dimensions)


def _label_ratios(axes: Axes) -> None:
    """Centre the y axis on 1, with round ratios on both sides of it."""
    bottom, top = axes.get_ylim()
    reach = max(top, 1 / bottom, 1.02)  # or an exact law's rounding errors would fill the panel
    axes.set_ylim(1 / reach, reach)
    label_plainly(axes.yaxis)
    if reach <= 2:
        axes.yaxis.set_major_locator(ticker.MaxNLocator(7, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axes.yaxis.set_minor_locator(ticker.NullLocator())
    else:
        label_sparsely(axes.yaxis)


def laws(families: Sequence[Family]) -> Figure | None:
    """A panel for each family and law, on one scale. A right law is flat, at 1."""
    families = [family for family in families if any(not law.problem for law in family.laws)]
    drawn = [(family, law) for family in families for law in family.laws]
    if not drawn:
        return None
    names = list(dict.fromkeys(_series_name(x, fit) for x in families for fit in x.fits))
    across = len(families[0].laws)
    figure, all_axes = panels(len(drawn), columns=across if across in (2, 3) else None)
    for axes, (family, law) in zip(all_axes, drawn, strict=True):
        _draw_law(axes, family, law, names)
        lines = [literal(law.formula), verdict(law)]
        if family.group:
            suffix = " (predicted)" if family.fits[0].curves.predicted else ""
            lines.insert(0, _label(family.group) + suffix)
        axes.set_title("\n".join(lines))
    label_left_only(all_axes)
    _label_ratios(all_axes[0])
    if any(point.censored for x in families for fit in x.fits for point in fit.points):
        all_axes[-1].plot([], [], "o", color=GREY, mfc="white", label=BOUND)
    add_legend(figure)
    return figure
