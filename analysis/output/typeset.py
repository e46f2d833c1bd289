"""Fits for people to read: rounded tables, as plain text and as LaTeX."""

import math
import re
from collections.abc import Sequence

import numpy as np

from hierfeat.analysis.estimation.crossings import Point
from hierfeat.analysis.estimation.exponents import Exponent, compare
from hierfeat.analysis.output.summary import Summary

Rows = list[list[str]]  # the first is the header

WIDTH = 100
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
}


def definition(fit: Exponent) -> str:
    return f"n* is the n at which {fit.curves.metric} {fit.goal.verb} to {fit.threshold:g}"


def _size(n: float) -> str:
    return f"{n:,.0f}" if 10 <= n < 1e7 else f"{n:.3g}"


def _n_star(point: Point) -> str:
    if math.isnan(point.n_star):
        return "?"
    return {"lower": ">", "upper": "<"}.get(point.bound or "", "") + _size(point.n_star)


def _span(values: Sequence[float]) -> str:
    if not values:
        return "-"
    low, high = min(values), max(values)
    return f"{low:.10g}" if low == high else f"{low:.10g} to {high:.10g}"


def _exponent(fit: Exponent) -> list[str]:
    if fit.k is None:
        return ["-", "-", "-"]
    used = _span([point.d for point in fit.usable])
    return [f"{fit.k:.2f}", f"[{fit.k_low:.2f}, {fit.k_high:.2f}]", used]


def _remarks(fit: Exponent) -> str:
    censored = sum(point.censored for point in fit.points)
    remarks = {f"{censored} {fit.curves.symbol} censored": censored, "bad fit": fit.fits_badly}
    diverged = int(np.isinf(fit.curves.value).sum())
    remarks[f"{diverged:,} of {len(fit.curves.value):,} runs diverged"] = diverged
    return ", ".join(text for text, applies in remarks.items() if applies)


def rounded_table(summary: Summary, table: str) -> Rows:
    """One of TABLES."""
    fits, baseline, symbol = summary.fits, summary.baseline, summary.fits[0].curves.symbol
    if table == "exponents":
        rows = [["group", "k", "95% interval", symbol, "seeds", "collapse k", "remarks"]]
        for fit in fits:
            seeds = _span([point.seeds for point in fit.usable or fit.points])
            collapse = f"{fit.collapse.k:.2f}" if fit.collapse else "-"
            rows.append([fit.curves.name, *_exponent(fit), seeds, collapse, _remarks(fit)])
        return rows if any(row[-1] for row in rows[1:]) else [row[:-1] for row in rows]
    if table == "points":
        d = sorted({point.d for fit in fits for point in fit.points})
        rows = [["n* (local slope)", *(f"{symbol}={each:.10g}" for each in d)]]
        for fit in fits:
            slopes = {to: f" ({k:.1f})" for _, to, k in fit.local_slopes}
            cells = {point.d: _n_star(point) + slopes.get(point.d, "") for point in fit.points}
            rows.append([fit.curves.name, *(cells.get(each, "") for each in d)])
        return rows
    if table == "thresholds":
        return [["group", "threshold", "k", "95% interval", symbol]] + [
            [fit.curves.name, f"{other.threshold:g}", *_exponent(other)]
            for fit in fits
            for other in fit.by_threshold
        ]
    if table == "differences":
        against = baseline.curves.name if baseline else "the baseline"
        rows = [[f"k minus that of {against}", "difference", "95% interval", symbol]]
        for fit in fits:
            if baseline and fit is not baseline and fit.k is not None:
                difference = compare(fit, baseline)
                cells_ = ["-", "-", "too few shared"]
                if k := difference.k:
                    cells_ = [
                        f"{k.value:+.2f}",
                        f"[{k.low:.2f}, {k.high:.2f}]",
                        _span(difference.d),
                    ]
                rows.append([fit.curves.name, *cells_])
        return rows
    return [["extrapolated", symbol, "n*", "95% interval"]] + [
        [fit.curves.name, f"{d:.10g}", f"{n.value:.3g}", f"[{n.low:.3g}, {n.high:.3g}]"]
        for fit in fits
        for d in summary.predict
        if (n := fit.predict(d))
    ]


def _aligned(rows: Rows) -> str:
    """Line the columns up, and carry those that don't fit over into another block."""
    rows = [["".join(x if x.isprintable() else " " for x in cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    blocks = [[0]]
    for column in range(1, len(widths)):
        if len(blocks[-1]) > 3 and sum(widths[i] for i in [*blocks[-1], column]) > WIDTH + 2:
            blocks.append([0])
        blocks[-1].append(column)
    return "\n\n".join(
        "\n".join(
            "".join(row[i].ljust(widths[i]) for i in block).rstrip()
            for row in rows
            if any(row[i] for i in block[1:])
        )
        for block in blocks
    )


def to_text(summary: Summary, table: str | None = None) -> str:
    names = [table] if table else ["exponents", "points", "differences", "predictions"]
    tables = [rounded_table(summary, name) for name in names]
    parts = [_aligned(rows) for rows in tables if len(rows) > 1 or table]
    title = f"n* ~ {summary.fits[0].curves.symbol}^k, where {definition(summary.fits[0])}"
    return "\n\n".join([title, *parts]) + "\n"


def _latex(text: str) -> str:
    text = "".join(_LATEX.get(x, x) if x.isprintable() else " " for x in text)
    return re.sub(r"-(?=-)", "-{}", text)


def to_latex(summary: Summary, table: str = "exponents") -> str:
    """A `tabular` that needs no package, with the warnings as comments."""
    header, *rows = rounded_table(summary, table)
    comments = [definition(summary.fits[0])]
    comments += [f"{fit.curves.name}: {text}" for fit in summary.fits for text in fit.warnings]

    def line(row: list[str]) -> str:
        numbers = (re.sub(r"(?<![\we])-(?=\d)", "$-$", _latex(cell)) for cell in row[1:])
        # The \\ that ends the row above would take a leading [ or * as its option.
        guard = "{}" if row[0].startswith(("[", "*")) else ""
        return " & ".join([guard + _latex(row[0]), *numbers]) + r" \\"

    lines = [f"% {_latex(comment)}" for comment in comments]
    lines += [r"\begin{tabular}{l" + "r" * (len(header) - 1) + "}", r"\hline", line(header)]
    return "\n".join([*lines, r"\hline", *map(line, rows), r"\hline", r"\end{tabular}"]) + "\n"
