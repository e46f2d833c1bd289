"""Learning curves with the power laws in n that were fitted to them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hierfeat.analysis.estimation.decays import Decay
from hierfeat.analysis.output.curve_figures import draw_diverged, panels_by_d
from hierfeat.analysis.output.layout import (
    add_legend,
    label_left_only,
)
from hierfeat.analysis.output.marks import GREY, label_plainly, label_samples, line_look
from hierfeat.analysis.output.style import (
    Style,
    group_styles,
    metric_label,
)


def _draw_decay(axes: Axes, decay: Decay, style: Style) -> None:
    curves, here = decay.curves, decay.curves.d == decay.d
    for fitted in (True, False):
        rungs = [x for x in decay.rungs if x.value and (x.n in decay.n_used) == fitted]
        n, values = [x.n for x in rungs], np.array([x.value for x in rungs])
        face = style.colour if fitted else "white"
        axes.plot(n, values, style.marker, color=style.colour, mfc=face, mew=0.6, ms=4.5)
        if rungs and not fitted:
            axes.plot([], [], "o", color=GREY, mfc="none", label="left out of the fit")
    n, finite = [x.n for x in decay.rungs if x.value], here & np.isfinite(curves.value)
    runs = [curves.value[finite & (curves.n == each)] for each in n]
    low, high = [x.min() for x in runs], [x.max() for x in runs]
    axes.fill_between(n, low, high, color=style.colour, alpha=0.18, lw=0)
    axes.plot(decay.n_used, decay.fitted, color=style.colour, linestyle=style.linestyle, lw=1.1)
    draw_diverged(axes, curves.n[here], curves.value[here], style.colour, rising=False)
    axes.set(yscale="log", ylabel=metric_label(curves.metric))
    label_plainly(axes.yaxis)
    label_samples(axes, curves, 0)


def _result(decay: Decay) -> str:
    if decay.beta is None:
        return r"no $\beta$"
    beta = f"{decay.rounded(decay.beta)} {decay.interval}"
    return rf"$\beta$ = {beta}" + (", bad fit" if decay.fits_badly else "")


def decay_curves(decays: Sequence[Decay]) -> Figure | None:
    """A panel for each d, in the colours that the groups have in every other figure."""
    if not (decays := [decay for decay in decays if any(rung.value for rung in decay.rungs)]):
        return None
    groups = list(dict.fromkeys(decay.curves for decay in decays))
    styles = dict(zip(groups, group_styles(groups), strict=True))
    figure, placed = panels_by_d(groups[0], sorted({decay.d for decay in decays}))
    for axes, d in placed:
        for decay in (decay for decay in decays if decay.d == d):
            style = styles[decay.curves]
            _draw_decay(axes, decay, style)
            if len(groups) == 1 and len(placed) > 1:
                axes.plot([], [], label=style.label, **line_look(style))
                axes.set_title(f"{axes.get_title()}\n{_result(decay)}")
            else:
                place = f", {axes.get_title()}" if len(placed) > 1 else ""
                axes.plot(
                    [], [], label=f"{style.label}{place}: {_result(decay)}", **line_look(style)
                )
    label_left_only(figure.axes)
    add_legend(figure)
    return figure
