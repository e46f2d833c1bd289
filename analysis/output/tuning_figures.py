"""How `measure` tuned a key: the pilots' n* against its values, and its choice against d."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.estimation.points import Point, find_points
from hierfeat.analysis.output.layout import add_legend, panels
from hierfeat.analysis.output.marks import (
    GREY,
    bundles,
    dimension_style,
    dimensions_of,
    label_dimensions,
    label_plainly,
    label_sparsely,
    mark_dimensions,
    same_runs,
    symbol,
)
from hierfeat.analysis.output.style import Style, shown

_CHOSEN: dict[str, Any] = {
    "marker": "o",
    "mec": "black",
    "mfc": "none",
    "ms": 8,
    "mew": 0.9,
    "ls": "none",
}
_BOUNDS = {"lower": ("^", "$n^*$ is higher"), "upper": ("v", "$n^*$ is lower")}
_REACH = 5  # beyond this factor from all that cross, a coarse grid's values would fill the panel


def _profile(fit: Exponent, key: str) -> dict[float, dict[float, Point]]:
    """The pilots' n* by d and by the key's value, at the best value of any other tuned key."""
    found: dict[float, dict[float, list[Point]]] = {}
    for pilots in fit.curves.pilots:
        for point in find_points(pilots, fit.threshold, fit.success_rate):
            if math.isfinite(point.n_star):
                value = float(pilots.group[key] or 0)
                found.setdefault(point.d, {}).setdefault(value, []).append(point)

    def rank(point: Point) -> tuple[bool, float]:
        # Of several that are only known to be higher, the one that was followed furthest.
        return (True, -point.n_star) if point.bound == "lower" else (False, point.n_star)

    return {d: {x: min(row[x], key=rank) for x in sorted(row)} for d, row in found.items()}


def _draw_pilots(
    axes: Axes, fit: Exponent, key: str, style: Style, dimensions: Sequence[float]
) -> None:
    chosen, profile, bounds = fit.tuned[key].values, _profile(fit, key), set()
    crossed = [x for row in profile.values() for x in row if not row[x].censored]
    crossed += chosen.values()
    for d in (d for d in chosen if d in profile):
        look, row = dimension_style(style, fit.curves, d, dimensions), profile[d]
        known = {x: point.n_star for x, point in row.items() if not point.censored}
        axes.plot([*known], [*known.values()], ".-", color=look.colour, lw=1, label=look.label)
        for x, point in row.items():
            if point.bound in _BOUNDS and min(crossed) / _REACH <= x <= max(crossed) * _REACH:
                bounds.add(point.bound)
                marker = _BOUNDS[point.bound][0]
                axes.plot(x, point.n_star, marker, color=look.colour, mfc="white", mew=0.7, ms=3.5)
        if best := row.get(chosen[d]):
            axes.plot(chosen[d], best.n_star, **_CHOSEN)
    axes.plot([], [], label="chosen", **_CHOSEN)
    for marker, meaning in (_BOUNDS[bound] for bound in sorted(bounds)):
        axes.plot([], [], marker, color=GREY, mfc="white", label=meaning)
    axes.set(xscale="log", yscale="log", xlabel=shown(key), ylabel="$n^*$ of the pilots")
    axes.set_title(style.label)
    label_plainly(axes.xaxis)
    label_sparsely(axes.yaxis, widest=100)


def _draw_choices(
    axes: Axes, fit: Exponent, key: str, style: Style, dimensions: Sequence[float]
) -> None:
    tuned, title = fit.tuned[key], "the choice"
    for d, value in tuned.values.items():
        colour = dimension_style(style, fit.curves, d, dimensions).colour
        axes.plot(d, value, "o", mec="black", mfc=colour, mew=0.9, ms=5.5)
    if tuned.exponent is not None:
        ends = [min(tuned.values), max(tuned.values)]
        logs = [math.log(value / d**tuned.exponent) for d, value in tuned.values.items()]
        line = [math.exp(sum(logs) / len(logs)) * d**tuned.exponent for d in ends]
        axes.plot(ends, line, color=GREY, lw=1, zorder=1.8)
        title += f" goes as {symbol(fit.curves)}$^{{{tuned.exponent:z.2f}}}$"
        title += f" [{tuned.low:z.2f}, {tuned.high:z.2f}]".replace("-", "−")
    axes.set(xscale="log", yscale="log", ylabel=shown(key), title=title)
    label_dimensions(axes, fit.curves)
    mark_dimensions(axes, list(tuned.values))
    label_sparsely(axes.yaxis)


def tuning(fits: Sequence[Exponent], styles: Sequence[Style]) -> Figure | None:
    """A pair of panels for each group and tuned key."""
    groups = [(members[0], style) for members, style in bundles(fits, styles, same_runs)]
    if not (drawn := [(fit, key, style) for fit, style in groups for key in fit.tuned]):
        return None
    dimensions = dimensions_of([fit for fit, _, _ in drawn])
    figure, all_axes = panels(2 * len(drawn), share_y=False, columns=2)
    for left, right, each in zip(all_axes[::2], all_axes[1::2], drawn, strict=True):
        _draw_pilots(left, *each, dimensions)
        _draw_choices(right, *each, dimensions)
    add_legend(figure)
    return figure
