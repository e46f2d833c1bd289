"""The fits of β as JSON and CSV, and as rounded tables in plain text and LaTeX."""

import json
from collections.abc import Sequence
from typing import Any

from hierfeat.analysis.estimation.decays import OUTSIDE, Decay
from hierfeat.analysis.output.labels import Labels, curves_label
from hierfeat.analysis.output.summary import grouped_csv, whole
from hierfeat.analysis.output.typeset import (
    ALL,
    Rows,
    aligned,
    span,
    tabular,
    without_empty_columns,
)
from hierfeat.analysis.tables.columns import NO_AXIS
from hierfeat.analysis.tables.curves import Curves

TABLES = ("exponents", "points")


def list_warnings(decays: Sequence[Decay]) -> list[str]:
    """Each is given once for a group, with the d at which it holds."""
    places: dict[tuple[Curves, str], list[float]] = {}
    for decay in decays:
        for text in decay.warnings:
            places.setdefault((decay.curves, text), []).append(decay.d)
    return [
        f"{curves.name}{f', {curves.symbol}={_listed(d)}' if curves.has_axis else ''}: {text}"
        for (curves, text), d in places.items()
    ]


def _listed(d: Sequence[float]) -> str:
    return ",".join(f"{each:.10g}" for each in d)


def _place(decay: Decay) -> str:
    return f"{decay.d:.10g}" if decay.curves.has_axis else ""


def _entry(decay: Decay) -> dict[str, Any]:
    curves, slopes = decay.curves, {to: beta for _, to, beta in decay.local_slopes}
    x = whole(decay.d) if curves.has_axis else None
    return {
        "group": decay.group,
        "predicted": curves.predicted,
        "metric": curves.metric,
        "d": curves.fixed_d or x,
        "axis": curves.axis if curves.has_axis else None,
        "x": x,
        "beta": decay.beta,
        "beta_low": decay.beta_low,
        "beta_high": decay.beta_high,
        "prefactor": decay.prefactor,
        "n_used": [whole(n) for n in decay.n_used],
        "seeds": decay.seeds,
        "fits_badly": decay.fits_badly,
        "thirds": [{"n_from": whole(a), "n_to": whole(b), "beta": x} for a, b, x in decay.thirds],
        "points": [
            vars(rung) | {"n": whole(rung.n), "local_slope": slopes.get(rung.n)}
            for rung in decay.rungs
        ],
        "rows_diverged": decay.runs_diverged,
        "warnings": decay.warnings,
    }


def to_json(decays: Sequence[Decay]) -> str:
    return json.dumps([_entry(decay) for decay in decays], indent=2, allow_nan=False) + "\n"


def to_csv(decays: Sequence[Decay], table: str) -> str:
    columns = ["predicted", "metric", "d"]
    if decays[0].curves.axis not in ("d", NO_AXIS):
        columns += ["axis", "x"]
    columns += {
        "exponents": [
            "beta", "beta_low", "beta_high", "prefactor", "n_used", "seeds", "fits_badly",
            "rows_diverged", "warnings",
        ],
        "points": ["n", "value", "seeds", "local_slope", "left_out"],
    }[table]  # fmt: skip
    entries: list[dict[str, Any]] = [_entry(x) | {"warnings": " ".join(x.warnings)} for x in decays]
    rows = [entry | part for entry in entries for part in entry.get(table, [{}])]
    return grouped_csv(entries, rows, columns)


def _exponents(decays: Sequence[Decay], labels: Labels) -> Rows:
    header = ["group", decays[0].curves.symbol, "β", "95% interval", "n", "seeds", "β by thirds"]
    rows = [[*header, "remarks"]]
    for decay in decays:
        beta = ["-", "-"]
        if decay.beta is not None:
            beta = [decay.rounded(decay.beta), decay.interval]
        thirds = ", ".join(decay.rounded(x) for _, _, x in decay.thirds) or "-"
        left_out = sum(rung.left_out not in (None, OUTSIDE) for rung in decay.rungs)
        remarks = {
            "bad fit": decay.fits_badly,
            f"{left_out} n left out": left_out,
            f"{decay.runs_diverged:,} diverged": decay.runs_diverged,
        }
        cells = [_place(decay), *beta, span(decay.n_used), str(decay.seeds), thirds]
        rows.append(
            [
                curves_label(decay.curves, labels),
                *cells,
                ", ".join(x for x in remarks if remarks[x]),
            ]
        )
    return without_empty_columns(rows, 1)


def _points(decays: Sequence[Decay], labels: Labels) -> Rows:
    curves = decays[0].curves
    metric = labels.get(curves.metric, curves.metric)
    rows = [["group", curves.symbol, "n", metric, "seeds", "local β", "left out"]]
    for decay in decays:
        slopes = {to: decay.rounded(beta) for _, to, beta in decay.local_slopes}
        for rung in decay.rungs:
            value = f"{rung.value:.3g}" if rung.value else "-"
            cells = [f"{rung.n:.10g}", value, str(rung.seeds), slopes.get(rung.n, "")]
            rows.append(
                [curves_label(decay.curves, labels), _place(decay), *cells, rung.left_out or ""]
            )
    return without_empty_columns(rows, 1)


def rounded_table(decays: Sequence[Decay], table: str, labels: Labels) -> Rows:
    return {"exponents": _exponents, "points": _points}[table](decays, labels)


def definition(decays: Sequence[Decay]) -> str:
    return f"{decays[0].curves.metric} ~ n^(-β), for its geometric mean over seeds"


def to_text(decays: Sequence[Decay], table: str, labels: Labels) -> str:
    keys = 2 if decays[0].curves.has_axis else 1
    names = TABLES if table == ALL else [table]
    tables = (aligned(rounded_table(decays, name, labels), keys) for name in names)
    return "\n\n".join([definition(decays), *tables]) + "\n"


def to_latex(decays: Sequence[Decay], table: str, labels: Labels) -> str:
    return tabular(
        rounded_table(decays, table, labels), [definition(decays), *list_warnings(decays)]
    )
