"""The atlas: every method's measured exponent beside its theory.

atlas.yaml lists the entries, with those of the figure `descent`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from matplotlib.figure import Figure

from hierfeat.analysis.estimation.cautions import MINIMUM_D
from hierfeat.analysis.estimation.criteria import Threshold, parse_threshold, threshold_text
from hierfeat.analysis.estimation.exponents import Exponent, fit
from hierfeat.analysis.estimation.regression import Estimate, exponent_of
from hierfeat.analysis.output.layout import (
    add_legend,
    label_rows,
    new_figure,
)
from hierfeat.analysis.output.style import shown, trainer_style
from hierfeat.analysis.paper.results import markdown, measured, read_csv
from hierfeat.analysis.tables.curves import Curves
from hierfeat.errors import InputError

COLUMNS = ["entry", "d", "n", "seed", "value", "lr"]
THRESHOLD = "threshold"  # a further column, which older files lack
RATE = "trainer.lr"
GOALS = {"test_mse": "MSE", "subspace_overlap": "overlap", "error_rate": "error"}
PRECISION = 0.1
TASKS = Path(__file__).with_name("tasks")  # links to examples, which entries run as a user's code
WIDEST = 0.3  # the half-width up to which an interval that holds theory's k agrees with it


@dataclass(frozen=True)
class Entry:
    name: str
    method: str
    target: str
    theory: float | None  # k as d grows, up to logarithms
    metric: str
    threshold: Threshold
    settings: dict[str, Any]  # for `measure`
    part: str  # entries with the same part and goal share their rounds, and pool their budgets
    seconds: float  # the budget, on the clock
    figure: str = "atlas"  # which runs it
    precision: float | None = None  # if it isn't PRECISION
    at_most: bool = False  # theory gives only an upper bound
    former_threshold: float | None = None  # that of a file which doesn't give its own


def entries(threshold: float | None = None) -> list[Entry]:
    """`threshold` takes the place of each entry's own, where that is one on the test MSE."""
    content = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())["entries"]
    found = [Entry(name, **values) for name, values in content.items()]
    return [_at(entry, threshold) for entry in found]


def _at(entry: Entry, threshold: float | None) -> Entry:
    return (
        replace(entry, threshold=threshold) if threshold and entry.metric == "test_mse" else entry
    )


def rows_of(entry: Entry, curves: Curves, rates: Mapping[float, float]) -> pd.DataFrame:
    """The runs that were fitted, with the rate that was chosen at their d."""
    rows = [
        [entry.name, int(d), int(n), seed, f"{value:.4g}", f"{rates[d]:.3g}" if d in rates else ""]
        for d, n, seed, value in zip(curves.d, curves.n, curves.seed, curves.value, strict=True)
    ]
    # Where no rate could be chosen, a row without a run shows that the entry was tried.
    table = pd.DataFrame(rows or [[entry.name, *[""] * (len(COLUMNS) - 1)]], columns=COLUMNS)
    return table.assign(**{THRESHOLD: entry.threshold}).astype(str)


def read_atlas(path: Path, figure: str = "atlas") -> pd.DataFrame:
    table = read_csv(path, COLUMNS, f"Give the CSV file that `hierfeat figures {figure}` wrote.")
    if figure not in figures_in(table):
        raise InputError(f"{path} has no entry of the figure {figure}.\nRun it without --from.")
    return table


def figures_in(table: pd.DataFrame) -> set[str]:
    return {entry.figure for entry in entries() if (table["entry"] == entry.name).any()}


def fits_of(table: pd.DataFrame, threshold: float | None) -> Iterator[tuple[Entry, Exponent]]:
    for entry in entries():
        if (rows := table[table["entry"] == entry.name]).empty:
            continue
        ran_at = rows[THRESHOLD].iloc[0] if THRESHOLD in rows else entry.former_threshold
        entry = _at(replace(entry, threshold=parse_threshold(ran_at or entry.threshold)), threshold)
        rows = rows[["d", "n", "seed", "value"]]
        if (rows["d"] == "").all():
            none = np.zeros(0)
            curves = Curves({}, entry.metric, False, none, none.astype(np.intp), none, none)
            yield entry, Exponent(curves, entry.threshold)
        else:
            rows = rows.rename(columns={"value": entry.metric})
            yield entry, fit(rows, entry.metric, entry.threshold, on_note=lambda note: None)[0]


def _verdict(entry: Entry, found: Exponent) -> str:
    bends = ["bends"] if found.fits_badly else []
    if entry.theory is None or found.k_low is None or found.k_high is None:
        return "".join(bends)
    if found.k_low > entry.theory:
        verdict = "above"
    elif found.k_high < entry.theory:
        verdict = "under the bound" if entry.at_most else "below"
    else:
        verdict = "agrees" if found.k_high - found.k_low <= 2 * WIDEST else "too wide"
    return ", ".join([verdict, *bends])


def _rates_exponent(rows: pd.DataFrame) -> Estimate | None:
    chosen = rows.loc[rows["lr"] != "", ["d", "lr"]].astype(float).drop_duplicates()
    if len(chosen) < MINIMUM_D:
        return None
    return exponent_of(chosen["d"].to_numpy(), chosen["lr"].to_numpy())


def spelled(x: Estimate | None) -> str:
    return f"{x.value:z.2f} [{x.low:z.2f}, {x.high:z.2f}]" if x else ""


def atlas_table(table: pd.DataFrame, threshold: float | None = None) -> str:
    """Markdown, with a row for each entry."""
    header = ["Method", "Target", "Goal", "d", "k", "95% interval", "Theory's k", "Verdict"]
    rows = []
    for entry, found in fits_of(table, threshold):
        goal = f"{GOALS[entry.metric]} {threshold_text(entry.threshold).replace('*', '·')}"
        theory = (
            "none" if entry.theory is None else f"{'≤ ' if entry.at_most else ''}{entry.theory:g}"
        )
        row = [entry.method, entry.target, goal, *measured(found), theory, _verdict(entry, found)]
        slope = "".join(f"{slope:z.2f}" for *_, slope in found.local_slopes[-1:])
        rate = spelled(_rates_exponent(table[table["entry"] == entry.name]))
        last = "".join(f"{p.n_star:,.0f}" for p in found.usable[-1:])
        rows.append([*row, spelled(found.k_corrected), slope, rate, last])
    more = ["Corrected k", "Last slope", "Rate's exponent", "Last n\\*"]
    return markdown([*header, *more], rows)


def atlas(table: pd.DataFrame, threshold: float | None = None) -> Figure:
    """A row for each entry: the measured k with its interval, and theory's."""
    fits = list(fits_of(table, threshold))
    figure = new_figure(1.0)
    axes = figure.subplots()
    labels = [f"{shown(entry.method)}: {shown(entry.target)}" for entry, _ in fits]
    rows = label_rows(axes, labels, 0.52 * figure.get_figwidth())
    right = 0.5 + max(np.ceil(x or 1) for entry, found in fits for x in (entry.theory, found.k))
    for row, (entry, found) in zip(rows, fits, strict=True):
        style = trainer_style(entry.settings["trainer"])
        if entry.theory is not None:
            marker = "3" if entry.at_most else "|"
            axes.plot(entry.theory, row, marker, color="black", ms=10, mew=1.2, zorder=4)
        if found.k is None:
            axes.text(
                right - 0.05, row, "no k", color="#555555", ha="right", va="center", size="small"
            )
        else:
            axes.plot(np.array([found.k_low, found.k_high]), [row, row], color=style.colour, lw=2)
            axes.plot(found.k, row, "o", color=style.colour, ms=5)
    axes.plot([], [], "o-", color="#777777", label="measured, with its 95% interval")
    axes.plot([], [], "|", color="black", ms=10, mew=1.2, label="theory")
    axes.plot([], [], "3", color="black", ms=10, mew=1.2, label="theory's upper bound")
    axes.set(xlim=(0, right), xticks=np.arange(right))
    axes.set_xlabel(r"$k$ in $n^* \sim d^k$")
    add_legend(figure)
    return figure
