"""Draw the paper's figures, and our own of the exponents, from a table of results."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.output.curve_figures import draw_learning_curve
from hierfeat.analysis.output.layout import (
    add_legend,
    is_narrow,
    label_left_only,
    legend_below,
    new_figure,
    panels,
)
from hierfeat.analysis.output.marks import label_plainly, mark_dimensions
from hierfeat.analysis.output.scaling_figures import draw_scaling
from hierfeat.analysis.output.style import (
    MARKERS,
    nth_look,
    trainer_style,
)
from hierfeat.analysis.reading import read_curves
from hierfeat.analysis.tables.curves import Curves
from hierfeat.errors import InputError

THRESHOLD = 0.3
SPECTRUM = 10  # singular values to draw
METHODS = (
    "layerwise",
    "random_features",
    "ntk",
    "ntk_predicted",
    "end_to_end",
    "spectral",
    "refined",
)


def numbers(rows: pd.DataFrame, column: str) -> pd.Series:
    return pd.to_numeric(rows[column])


def method_curves(rows: pd.DataFrame, trainer: str, metric: str = "test_mse") -> Curves | None:
    """One trainer's curves. The rows must agree in all of its other settings."""
    rows = rows[rows["trainer"] == trainer]
    if rows.empty:
        return None
    first, *others = read_curves(rows, metric, by=["trainer"], on_note=lambda note: None)
    if others:
        keys = ", ".join(key for key in first.group if key != "trainer")
        raise InputError(f"{trainer}'s rows differ in {keys}.\nA figure takes one value of each.")
    return first


def _draw_methods(axes: Axes, rows: pd.DataFrame, d: float, *, log_d: bool = False) -> None:
    for trainer in METHODS:
        if curves := method_curves(rows, trainer):
            draw_learning_curve(axes, curves, d, trainer_style(trainer), log_d=log_d)


def _shade(colour: str, depth: float) -> str:
    """A method's colour, from light at depth 0 to dark at depth 1."""
    share = abs(depth - 0.5)
    red, green, blue = ((1 - share) * part + share * (depth < 0.5) for part in to_rgb(colour))
    return to_hex((red, green, blue))


def learning_curves(rows: pd.DataFrame) -> Figure:
    """Above, a panel for each d against n. Below, a panel for each method against log_d n."""
    dimensions = sorted(set(numbers(rows, "d")))
    figure = new_figure(3.6 if is_narrow() else 5.2)
    grid = figure.add_gridspec(2, 1)
    above, below = (figure.add_subfigure(cell) for cell in (grid[0], grid[1]))
    top = above.subplots(1, len(dimensions), sharey=True, squeeze=False)[0]
    for axes, d in zip(top, dimensions, strict=True):
        _draw_methods(axes, rows, d)
        axes.set_title(f"$d$ = {d:g}")
        axes.label_outer()
    add_legend(figure)
    present = [(name, c) for name in METHODS if (c := method_curves(rows, name))]
    bottom = below.subplots(1, len(present), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (trainer, curves) in zip(bottom, present, strict=True):
        style = trainer_style(trainer)
        for index, d in enumerate(dimensions):
            shade = _shade(style.colour, index / max(len(dimensions) - 1, 1))
            marker = MARKERS[index % len(MARKERS)]
            look = replace(style, label=f"$d$ = {d:g}", colour=shade, marker=marker)
            draw_learning_curve(axes, curves, d, look, log_d=True)
        axes.set_title(style.label)
        axes.legend(loc="lower left", handlelength=1.2 if is_narrow() else None)
        axes.label_outer()
    return figure


def transfer(rows: pd.DataFrame) -> Figure:
    """A panel for each new power, against the samples that are labelled with it."""
    moved = numbers(rows, "trainer.transfer_power")
    power = moved.fillna(numbers(rows, "target.power"))
    rows = rows.assign(n=numbers(rows, "n") - numbers(rows, "trainer.n1").fillna(0))
    powers, dimensions = sorted(set(power)), sorted(set(numbers(rows, "d")))
    figure, all_axes = panels(len(powers) * len(dimensions), small=True)
    for axes, (d, p) in zip(all_axes, ((d, p) for d in dimensions for p in powers), strict=True):
        _draw_methods(axes, rows[power == p], d)
        axes.set(title=f"to $p$ = {p:g}, $d$ = {d:g}", xlabel="samples $n_2$ of the new target")
    for axes in all_axes:
        axes.label_outer()
    add_legend(figure)
    return figure


def reconstruction(rows: pd.DataFrame) -> Figure:
    """The first seed's rebuilt features against the true ones, with a panel for each n₁."""
    groups = list(rows.groupby([numbers(rows, "d"), numbers(rows, "n")]))
    figure, all_axes = panels(len(groups), small=True)
    for axes, ((d, n), seeds) in zip(all_axes, groups, strict=True):
        true, rebuilt = json.loads(seeds["tuned.points"].iloc[numbers(seeds, "seed").argmin()])
        for i, pair in enumerate(zip(true, rebuilt, strict=True)):
            colour, marker = nth_look(i)
            axes.plot(*pair, marker, color=colour, ms=2.5, mew=0, alpha=0.8, label=f"$i$ = {i + 1}")
        axes.axline((0, 0), slope=1, color="#555555", linestyle=":", lw=1)
        mean = numbers(seeds, "correlation").mean()
        power = np.log(np.float64(n)) / np.log(np.float64(d))  # type: ignore[arg-type]
        axes.set_title(f"$n_1 = d^{{{power:.3g}}}$, correlation {mean:.2f}")
        axes.set(xlim=(-4, 4), ylim=(-4, 4), xlabel="true $p_i(x)$")
        axes.set_ylabel(r"rebuilt $\hat p_i(x)$")
        axes.label_outer()
    add_legend(figure)
    return figure


def spikes(rows: pd.DataFrame) -> Figure:
    """The largest singular values of W and of the features, for each exponent of the rate."""
    rows = rows[numbers(rows, "seed") == numbers(rows, "seed").min()]
    rows = rows[numbers(rows, "n") == numbers(rows, "n").max()]
    figure, all_axes = panels(2, share_y=False)
    titles = {"weight": "weights $W$", "feature": r"centred features $\sigma(Wx)$"}
    for axes, (kind, title) in zip(all_axes, titles.items(), strict=True):
        for i, (alpha, part) in enumerate(rows.groupby(numbers(rows, "trainer.alpha"))):
            values = json.loads(part[f"tuned.{kind}_spectrum"].iloc[0])[:SPECTRUM]
            colour, marker = nth_look(i)
            ranks, label = range(1, len(values) + 1), rf"$\alpha$ = {alpha:g}"
            axes.plot(ranks, values, color=colour, marker=marker, lw=0.8, label=label)
        axes.set(title=title, xlabel="rank", ylabel="singular value", yscale="log")
        axes.set_xticks(range(1, SPECTRUM + 1))
        label_plainly(axes.yaxis)
    add_legend(figure)
    return figure


def exponents(rows: pd.DataFrame, threshold: float = THRESHOLD) -> Figure:
    """n* against d for every method, with a panel for each power."""
    groups = list(rows.groupby(numbers(rows, "target.power")))
    down, across = (len(groups), 1) if is_narrow() else (1, len(groups))
    figure = new_figure(2.4 * down if is_narrow() else 3.9)
    all_axes, heights = figure.subplots(down, across, sharey=True, squeeze=False).flat, []
    for axes, (power, part) in zip(all_axes, groups, strict=True):
        for trainer in METHODS:
            if curves := method_curves(part, trainer):
                draw_scaling(axes, Exponent(curves, threshold), trainer_style(trainer))
        dimensions = sorted(set(numbers(part, "d")))
        d = np.geomspace(dimensions[0], dimensions[-1])
        floor = numbers(part, "target.r").max() * (d + 2) * (d - 1) / 2
        axes.plot(d, floor, ":", color="#555555", label="$rD$, the number of unknowns")
        axes.plot([], [], "o", color="#555555", mfc="white", label="a bound, left out of the fit")
        mark_dimensions(axes, dimensions)
        axes.set_title(f"$p$ = {power:g}")
        heights.append(legend_below(axes, figure.get_figwidth() / across))
    label_left_only(figure.axes)
    figure.set_figheight(figure.get_figheight() + down * max(heights))
    return figure
