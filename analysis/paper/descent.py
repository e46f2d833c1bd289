"""The figure and tables of gradient descent against Algorithm 1 and the kernels."""

from collections import Counter
from dataclasses import replace

import pandas as pd
from matplotlib.figure import Figure

from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.output.marks import dimensions_of
from hierfeat.analysis.output.scaling_figures import scaling
from hierfeat.analysis.output.style import shown, trainer_style
from hierfeat.analysis.paper.atlas import Entry, fits_of, spelled
from hierfeat.analysis.paper.results import crossing_rows, markdown, measured

TOO_FEW = {0: ": no $n^*$", 1: ": one $d$ only"}
FURTHER_LOOKS = (("#882255", "v"), ("#E69F00", "p"))  # of one trainer's other networks


def _fits(table: pd.DataFrame, threshold: float | None) -> list[tuple[Entry, Exponent]]:
    return [(entry, fit) for entry, fit in fits_of(table, threshold) if entry.figure == "descent"]


def descent(table: pd.DataFrame, threshold: float | None = None) -> Figure:
    fits, styles, seen = _fits(table, threshold), [], Counter[str]()
    for entry, fit in fits:
        style = trainer_style(trainer := entry.settings["trainer"])
        if seen[trainer]:
            colour, marker = FURTHER_LOOKS[(seen[trainer] - 1) % len(FURTHER_LOOKS)]
            style = replace(style, colour=colour, marker=marker)
        seen[trainer] += 1
        styles.append(replace(style, label=shown(entry.method) + TOO_FEW.get(len(fit.points), "")))
    figure = scaling([fit for _, fit in fits], styles)
    if not any(fit.points for _, fit in fits):
        figure.axes[0].set(xlim=(1, 10), ylim=(1, 10))  # empty log axes have no range
    return figure


def descent_tables(table: pd.DataFrame, threshold: float | None = None) -> str:
    """Markdown: every method's k, and then its n* at each d."""
    fits = _fits(table, threshold)
    exponents = markdown(
        ["Method", "d", "k", "95% interval", "Corrected k"],
        ([entry.method, *measured(fit), spelled(fit.k_corrected)] for entry, fit in fits),
    )
    dimensions = dimensions_of([fit for _, fit in fits])
    header, *rows = crossing_rows([(entry.method, fit) for entry, fit in fits], dimensions)
    return f"{exponents}\n{markdown(header, rows)}"
