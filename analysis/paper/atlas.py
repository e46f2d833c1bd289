"""The atlas: every method's measured exponent beside its theory. atlas.yaml lists the entries."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from matplotlib.figure import Figure

from hierfeat.analysis.estimation.exponents import Exponent, fit
from hierfeat.analysis.output.layout import (
    add_legend,
    label_rows,
    new_figure,
)
from hierfeat.analysis.output.style import (
    metric_label,
    shown,
    trainer_style,
)
from hierfeat.analysis.paper.results import markdown, measured, read_csv
from hierfeat.errors import InputError
from hierfeat.records.store import Record

COLUMNS = ["entry", "d", "n", "seed", "value", "lr", "batch_size"]
FIRST_PILOT_SEED = 1000
WIDEST = 2  # an interval this wide always holds two whole numbers, and so confirms neither


@dataclass(frozen=True)
class Entry:
    name: str
    method: str
    target: str
    theory: float | None  # k as d grows, up to logarithms
    metric: str
    threshold: float
    ladder: tuple[str, str, int]  # the first and last n, and the pilot's number of rungs
    settings: dict[str, Any]
    seeds: int = 5
    pilot_seeds: int = 3
    pilot_rungs: int = 3  # it stops once some candidate is beyond the threshold on so many
    grid: dict[str, list[Any]] = field(default_factory=dict)  # what the pilot chooses among
    at_most: bool = False  # theory gives only an upper bound

    def sweep(self, *, pilot: bool = False) -> dict[str, Any]:
        """The sweep's settings, less the grid's. After a pilot it has rungs between the pilot's."""
        first, last, rungs = self.ladder
        rungs = 2 * rungs - 1 if self.grid and not pilot else rungs
        seeds = range(FIRST_PILOT_SEED, FIRST_PILOT_SEED + self.pilot_seeds)
        return {
            "stop.rungs": self.pilot_rungs if pilot else 2,
            "n": f"ladder({first},{last},{rungs})",
            "seed": list(seeds if pilot else range(self.seeds)),
            "stop.metric": self.metric,
            "stop.threshold": self.threshold,
        } | self.settings


def entries(threshold: float | None = None) -> list[Entry]:
    """`threshold` takes the place of each entry's own, where that is one on the test MSE."""
    content = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())["entries"]
    found = [Entry(name, **values) for name, values in content.items()]
    return [
        replace(entry, threshold=threshold) if threshold and entry.metric == "test_mse" else entry
        for entry in found
    ]


def rows_of(entry: Entry, records: Sequence[Record]) -> pd.DataFrame:
    rows = []
    for record in records:
        settings = record.settings()
        chosen = [
            settings[k] if k in entry.grid else "" for k in ("trainer.lr", "trainer.batch_size")
        ]
        value = f"{record.metrics.get(entry.metric, math.inf):.4g}"
        rows.append([entry.name, settings["d"], settings["n"], settings["seed"], value, *chosen])
    return pd.DataFrame(sorted(rows), columns=COLUMNS).astype(str)


def read_atlas(path: Path) -> pd.DataFrame:
    table = read_csv(path, COLUMNS, "Give an atlas.csv that `hierfeat figures atlas` wrote.")
    if not set(table["entry"]) & {entry.name for entry in entries()}:
        raise InputError(f"{path} has none of the atlas's entries.\nRun it without --from.")
    return table


def _fits(table: pd.DataFrame, threshold: float | None) -> Iterator[tuple[Entry, Exponent]]:
    for entry in entries(threshold):
        rows = table.loc[table["entry"] == entry.name, ["d", "n", "seed", "value"]]
        if len(rows):
            rows = rows.rename(columns={"value": entry.metric})
            yield entry, fit(rows, entry.metric, entry.threshold, on_note=lambda note: None)[0]


def _verdict(entry: Entry, found: Exponent) -> str:
    if entry.theory is None or found.k_low is None or found.k_high is None:
        return ""
    if found.k_low > entry.theory:
        return "above"
    if found.k_high < entry.theory:
        return "agrees" if entry.at_most else "below"
    return "agrees" if found.k_high - found.k_low < WIDEST else "too wide"


def atlas_table(table: pd.DataFrame, threshold: float | None = None) -> str:
    """Markdown, with a row for each entry."""
    header = ["Method", "Target", "Goal", "d", "k", "95% interval", "Theory's k", "Verdict"]
    rows = []
    for entry, found in _fits(table, threshold):
        goal = f"{metric_label(entry.metric).split()[-1]} {entry.threshold:g}"
        theory = "none" if entry.theory is None else f"{'≤ ' * entry.at_most}{entry.theory:g}"
        last = [f"{p.n_star:,.0f} at d = {p.d:g}" for p in found.usable[-1:]] or [""]
        verdict = _verdict(entry, found)
        rows.append([entry.method, entry.target, goal, *measured(found), theory, verdict, *last])
    return markdown([*header, "n\\*"], rows)


def atlas(table: pd.DataFrame, threshold: float | None = None) -> Figure:
    """A row for each entry: the measured k with its interval, and theory's."""
    fits = list(_fits(table, threshold))
    figure = new_figure(1.0)
    axes = figure.subplots()
    labels = [f"{shown(entry.method)}: {shown(entry.target)}" for entry, _ in fits]
    rows = label_rows(axes, labels, 0.52 * figure.get_figwidth())
    for row, (entry, found) in zip(rows, fits, strict=True):
        style = trainer_style(entry.settings["trainer"])
        if entry.theory is not None:
            marker = "3" if entry.at_most else "|"
            axes.plot(entry.theory, row, marker, color="black", ms=10, mew=1.2, zorder=4)
        if found.k is None:
            axes.text(
                8.4, row, "too few d cross", color="#555555", ha="right", va="center", size="small"
            )
        else:
            axes.plot(np.array([found.k_low, found.k_high]), [row, row], color=style.colour, lw=2)
            axes.plot(found.k, row, "o", color=style.colour, ms=5)
    axes.plot([], [], "o-", color="#777777", label="measured, with its 95% interval")
    axes.plot([], [], "|", color="black", ms=10, mew=1.2, label="theory")
    axes.plot([], [], "3", color="black", ms=10, mew=1.2, label="theory's upper bound")
    axes.set(xlim=(-0.5, 8.5), xticks=range(9))
    axes.set_xlabel(r"$k$ in $n^* \sim d^k$")
    add_legend(figure)
    return figure
