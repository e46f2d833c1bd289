"""The figure and tables of the gap between Algorithm 1 and kernels."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.output.layout import (
    add_legend,
    is_narrow,
    new_figure,
)
from hierfeat.analysis.output.marks import mark_dimensions
from hierfeat.analysis.output.scaling_figures import draw_scaling, draw_thresholds
from hierfeat.analysis.output.style import (
    Style,
    shown,
    trainer_style,
)
from hierfeat.analysis.paper.drawings import method_curves, numbers
from hierfeat.analysis.paper.results import crossing_rows, markdown, measured, three_digits

THRESHOLD = 0.1
KERNELS = ("ntk_predicted", "ntk", "random_features_predicted", "random_features")
STEP_LOOKS = (("#56B4E9", "D"), ("#882255", "v"), ("#CC79A7", "p"))
GUIDES = (2, 4, 8)


@dataclass(frozen=True)
class Method:
    name: str  # the trainer, with any steps beyond one
    fit: Exponent
    style: Style
    theory: float  # k as d grows


def _methods(rows: pd.DataFrame, threshold: float) -> list[Method]:
    """Each method that has rows, from the one that needs the most samples to the fewest."""
    power = numbers(rows, "target.power").max()
    wanted = [(name, name, rows, trainer_style(name), 2 * power) for name in KERNELS]
    steps = numbers(rows, "trainer.feature_steps")
    for index, s in enumerate(sorted(set(steps.dropna()))):
        name, style = "layerwise", trainer_style("layerwise")
        if s > 1:
            colour, marker = STEP_LOOKS[(index - 1) % len(STEP_LOOKS)]
            name, style = f"{s:g} steps", Style(shown(f"{s:g} steps"), colour, marker, "-")
        wanted.append((name, "layerwise", rows[steps == s], style, 2 + 2 / s))
    wanted.append(("refined", "refined", rows, trainer_style("refined"), 2))
    return [
        Method(name, Exponent(curves, threshold), style, theory)
        for name, trainer, part, style, theory in wanted
        if (curves := method_curves(part, trainer))
    ]


def separation(rows: pd.DataFrame, threshold: float = THRESHOLD) -> Figure:
    """On the left n* against d, and on the right k against the threshold."""
    methods = _methods(rows, threshold)
    figure = new_figure(5.0 if is_narrow() else 3.9)
    left, right = figure.subplots(2, 1) if is_narrow() else figure.subplots(1, 2)
    for method in methods:
        drawn = len(left.lines)
        label = method.style.label + (" (run)" if method.name in KERNELS[1::2] else "")
        draw_scaling(left, method.fit, replace(method.style, label=label))
        for line in left.lines[drawn:] if method.name == "layerwise" else ():
            line.set_zorder(4)
    points = [point for method in methods for point in method.fit.points]
    if any(point.censored for point in points):
        left.plot([], [], "o", color="#555555", mfc="white", label="a bound, left out of the fit")
    _draw_guides(left, methods)
    mark_dimensions(left, [point.d for point in points])
    unlabelled = [replace(method.style, label="") for method in methods]
    draw_thresholds(right, [method.fit for method in methods], unlabelled)
    # Thresholds above the target's variance, or far below the chosen one, say nothing.
    right.set_xlim(min(threshold, THRESHOLD) / 3, max(1.0, 1.5 * threshold))
    add_legend(figure)
    return figure


def _draw_guides(axes: Axes, methods: list[Method]) -> None:
    """Each guide starts beside the first method for which theory gives its slope."""
    for slope in GUIDES:
        for method in methods:
            if method.theory == slope and len(points := method.fit.points) > 1:
                d = np.array([points[0].d, points[-1].d])
                start = points[0].n_star * (0.45 if slope == 2 else 1.6)
                n = start * (d / d[0]) ** slope
                axes.plot(d, n, color="#999999", lw=0.8, linestyle="-.", zorder=1)
                axes.text(d[1] * 1.02, n[1], f"$d^{slope}$", color="#555555", va="center")
                break
    axes.set_xmargin(0.08)


def separation_tables(rows: pd.DataFrame, threshold: float = THRESHOLD) -> str:
    """Markdown: every method's k beside theory's, then n* at each d with the NTK's ratio."""
    methods = _methods(rows, threshold)
    exponents = markdown(
        ["Method", "d", "k", "95% interval", "Theory's k"],
        (
            [method.style.label, *measured(method.fit), f"{method.theory:.3g}"]
            for method in methods
            if len(method.fit.points) > 1
        ),
    )
    dimensions = sorted(set(numbers(rows, "d")))
    header, *crossings = crossing_rows([(x.style.label, x.fit) for x in methods], dimensions)
    return exponents + "\n" + markdown(header, [*crossings, _ratios(methods, dimensions)])


def _ratios(methods: list[Method], dimensions: list[float]) -> list[str]:
    points = {method.name: {point.d: point for point in method.fit.points} for method in methods}
    pairs = [
        [points.get(name, {}).get(d) for name in ("ntk_predicted", "layerwise")] for d in dimensions
    ]
    return [
        "NTK (predicted) / Algorithm 1",
        *(
            three_digits(a.n_star / b.n_star) if a and b and not (a.censored or b.censored) else ""
            for a, b in pairs
        ),
    ]
