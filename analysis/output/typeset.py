"""Fits for people to read: rounded tables, as plain text and as LaTeX."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from hierfeat.analysis.estimation.criteria import threshold_text
from hierfeat.analysis.estimation.exponents import Exponent, TunedKey, compare
from hierfeat.analysis.estimation.laws import Law
from hierfeat.analysis.estimation.points import Point
from hierfeat.analysis.estimation.regression import Estimate
from hierfeat.analysis.output.labels import group_label
from hierfeat.analysis.output.summary import TABLES, Summary

Rows = list[list[str]]  # the first is the header

WIDTH = 100
# The tables of the answer, of which the last three may be empty. `n_stars` is a plainer `points`.
ANSWER = ("exponents", "n_stars", "differences", "laws", "predictions")
ALL = "all"
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_LATEX |= {
    letter: f"$\\{name}$"
    for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK.split(), strict=True)
}


def goal(summary: Summary) -> str:
    """Such as `test_mse falls to 0.3 or 0.1`."""
    first, levels = (
        summary.fits[0],
        dict.fromkeys(threshold_text(x.threshold) for x in summary.fits),
    )
    metric = summary.labels.get(first.curves.metric, first.curves.metric)
    return first.criterion.phrase(metric, " or ".join(levels))


def definition(summary: Summary) -> str:
    return f"n* is the n at which {goal(summary)}"


def _size(n: float) -> str:
    return f"{n:,.0f}" if 10 <= n < 1e7 else f"{n:.3g}"


def _n_star(point: Point) -> str:
    if math.isnan(point.n_star):
        return "?"
    return {"lower": ">", "upper": "<"}.get(point.bound or "", "") + _size(point.n_star)


def span(values: Sequence[float]) -> str:
    if not values:
        return "-"
    low, high = (f"{x:.10g}" if x < 1e7 else f"{x:.4g}" for x in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"


def _exponent(fit: Exponent) -> list[str]:
    if fit.k is None:
        return ["-", "-", "-"]
    used = span([point.d for point in fit.usable])
    return [f"{fit.k:.2f}", f"[{fit.k_low:.2f}, {fit.k_high:.2f}]", used]


def _remarks(fit: Exponent) -> str:
    censored = sum(point.censored for point in fit.points)
    remarks = {f"{censored} {fit.curves.symbol} censored": censored, "bad fit": fit.fits_badly}
    diverged = int(np.isinf(fit.curves.value).sum())
    remarks[f"{diverged:,} of {len(fit.curves.value):,} runs diverged"] = diverged
    failures = fit.curves.failures
    remarks[f"{failures.failed:,} failed"] = failures.failed
    remarks[f"{failures.lost:,} lost"] = failures.lost
    return ", ".join(text for text, applies in remarks.items() if applies)


def without_empty_columns(rows: Rows, first: int) -> Rows:
    """Drop those columns, from `first` on, that no row fills."""
    kept = [i for i, column in enumerate(zip(*rows[1:], strict=True)) if i < first or any(column)]
    return [[row[i] for i in kept] for row in rows] if kept else rows


def _estimate(estimate: Estimate, style: str | None = None) -> str:
    if style is None:  # three digits, or up to six if the ends look alike with fewer
        styles = (f".{digits}g" for digits in range(3, 7))
        style = next(
            (x for x in styles if format(estimate.low, x) != format(estimate.high, x)), ".3g"
        )
    return f"{estimate.value:{style}} [{estimate.low:{style}}, {estimate.high:{style}}]"


def _exponents(summary: Summary, symbol: str) -> Rows:
    rows = [["group", "k", "95% interval", symbol, "seeds", "remarks"]]
    for fit in summary.fits:
        seeds = span([point.seeds for point in fit.usable or fit.points])
        rows.append([summary.name(fit), *_exponent(fit), seeds, _remarks(fit)])
    return without_empty_columns(rows, 5)


def _corrected(summary: Summary, symbol: str) -> Rows:
    rows = [["group", f"C in n* = C {symbol}^k", "corrected k"]]
    for fit in summary.fits:
        if fit.prefactor:
            k = _estimate(fit.k_corrected, ".2f") if fit.k_corrected else ""
            rows.append([summary.name(fit), _estimate(fit.prefactor), k])
    return without_empty_columns(rows, 2)


def _collapse(summary: Summary, symbol: str) -> Rows:
    return [["group", "collapse k", "spread left, in log n"]] + [
        [summary.name(fit), f"{fit.collapse.k:.2f}", f"{fit.collapse.spread:.2g}"]
        for fit in summary.fits
        if fit.collapse
    ]


def _power_law(tuned: TunedKey, symbol: str) -> str:
    """Such as ` ~ d^-1.03 [-1.12, -0.95]`, or nothing."""
    if tuned.exponent is None:
        return ""
    return f" ~ {symbol}^{tuned.exponent:z.2f} [{tuned.low:z.2f}, {tuned.high:z.2f}]"


def _n_stars(summary: Summary, symbol: str, *, details: bool = False) -> Rows:
    """Under each group's n* are the values that `measure` chose."""
    d = sorted({point.d for fit in summary.fits for point in fit.points})
    rows = [["n* (local slope)" if details else "n*", *(f"{symbol}={each:.10g}" for each in d)]]
    for fit in summary.fits:
        slopes = {to: f" ({k:.1f})" for _, to, k in fit.local_slopes if details}
        lines = {summary.name(fit): {p.d: _n_star(p) + slopes.get(p.d, "") for p in fit.points}}
        if details and (widths := {p.d: f"x{p.width:.3g}" for p in fit.points if p.width}):
            lines["  width, 10% to 90%"] = widths
        for key, values in fit.curves.chosen.items():
            law = _power_law(fit.tuned[key], symbol) if key in fit.tuned else ""
            lines[f"  {summary.labels.get(key, key)}{law}"] = {x: f"{values[x]:g}" for x in values}
        rows += [[name, *(cells.get(each, "") for each in d)] for name, cells in lines.items()]
    return rows


def _intervals(summary: Summary, symbol: str) -> Rows:
    rows = [["group", symbol, "n*", "95% interval", "seeds"]]
    for fit in summary.fits:
        for point in fit.points:
            low, high = point.n_star_low, point.n_star_high
            interval = f"{_size(low)} to {_size(high)}" if low and high else "-"
            rows.append(
                [summary.name(fit), f"{point.d:.10g}", _n_star(point), interval, str(point.seeds)]
            )
    return rows


def _thresholds(summary: Summary, symbol: str) -> Rows:
    return [["group", "threshold", "k", "95% interval", symbol]] + [
        [summary.name(fit), threshold_text(other.threshold), *_exponent(other)]
        for fit in summary.fits
        for other in fit.by_threshold
    ]


def _differences(summary: Summary, symbol: str) -> Rows:
    baseline = summary.baseline
    against = summary.name(baseline) if baseline else "the baseline"
    rows = [[f"k minus that of {against}", "difference", "95% interval", symbol, "corrected"]]
    for fit in summary.fits:
        if baseline and fit is not baseline and fit.k is not None:
            difference = compare(fit, baseline)
            cells = ["-", "-", "too few shared"]
            if k := difference.k:
                cells = [f"{k.value:+.2f}", f"[{k.low:.2f}, {k.high:.2f}]", span(difference.d)]
            corrected = _estimate(difference.k_corrected, "+.2f") if difference.k_corrected else "-"
            rows.append([summary.name(fit), *cells, corrected])
    return rows


def _separations(summary: Summary) -> list[str]:
    """Say in words, for each group that has a difference, whether it is one as d grows."""
    if (baseline := summary.baseline) is None:
        return []
    differences = ((fit, compare(fit, baseline)) for fit in summary.fits if fit is not baseline)
    return [f"{summary.name(fit)}: {each.verdict}." for fit, each in differences if each.k]


def _predictions(summary: Summary, symbol: str) -> Rows:
    named = [
        (summary.name(fit), d, fit.predict(d)) for fit in summary.fits for d in summary.predict
    ]
    named += [
        (
            f"{group_label(family.group | labels, summary.labels)}, by {law.formula}"
            + (" (rejected)" if law.rejected else ""),
            d,
            n,
        )
        for family in summary.families
        for law in family.laws
        for d in summary.predict
        for labels, n in family.predictions(law, d)
    ]
    return [["extrapolated", symbol, "n*", "95% interval"]] + [
        [name, f"{d:.10g}", f"{n.value:.3g}", f"[{n.low:.3g}, {n.high:.3g}]"]
        for name, d, n in named
        if n
    ]


def verdict(law: Law) -> str:
    if law.p_value is None:
        return "not fitted" if law.problem else "not tested"
    chance = f"p = {law.p_value:.2g}" if law.p_value >= 1e-4 else "p < 0.0001"
    return f"{'rejected' if law.rejected else 'not rejected'} ({chance})"


def _laws(summary: Summary, symbol: str) -> Rows:
    rows = [["group", "law", "verdict", "parameters, with 95% intervals"]]
    for family in summary.families:
        for law in family.laws:
            lead = [summary.name(family), law.formula, verdict(law)]
            values = [f"{x} = {_estimate(value)}" for x, value in law.parameters.items()]
            rows += [[*(["", "", ""] if i else lead), x] for i, x in enumerate(values or [""])]
    return rows


_TABLES: dict[str, Callable[[Summary, str], Rows]] = {
    "exponents": _exponents,
    "corrected": _corrected,
    "collapse": _collapse,
    "n_stars": _n_stars,
    "points": partial(_n_stars, details=True),
    "intervals": _intervals,
    "thresholds": _thresholds,
    "differences": _differences,
    "predictions": _predictions,
    "laws": _laws,
}


def rounded_table(summary: Summary, table: str) -> Rows:
    """One of TABLES or ANSWER."""
    return _TABLES[table](summary, summary.fits[0].curves.symbol)


def footnotes(summary: Summary, table: str, rows: Rows) -> list[str]:
    """The sentences that go under one of the rounded tables."""
    if table == "differences":
        return _separations(summary)
    if "corrected k" not in rows[0]:
        return []
    symbol = summary.fits[0].curves.symbol
    return [
        f"The corrected k assumes log n* = c + k log {symbol} + a/{symbol}. "
        f"A factor such as log {symbol} defeats it."
    ]


def aligned(rows: Rows, keys: int = 1) -> str:
    """Line the columns up, and carry those that don't fit over into another block.

    Every block starts with the first `keys` columns.
    """
    rows = [["".join(x if x.isprintable() else " " for x in cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    blocks = [list(range(keys))]
    for column in range(keys, len(widths)):
        if len(blocks[-1]) > 3 and sum(widths[i] for i in [*blocks[-1], column]) > WIDTH + 2:
            blocks.append(list(range(keys)))
        blocks[-1].append(column)
    return "\n\n".join(
        "\n".join(
            "".join(row[i].ljust(widths[i]) for i in block).rstrip()
            for row in rows
            if any(row[i] for i in block[keys:])
        )
        for block in blocks
    )


def to_text(summary: Summary, table: str | None = None) -> str:
    """The answer, or one of TABLES, or ALL of them."""
    symbol = summary.fits[0].curves.symbol
    parts = [f"n* ~ {symbol}^k, where {definition(summary)}"]
    for name in ANSWER if table is None else TABLES if table == ALL else [table]:
        if len(rows := rounded_table(summary, name)) > 1 or name == table:
            parts.append("\n".join([aligned(rows), *footnotes(summary, name, rows)]))
    return "\n\n".join(parts) + "\n"


def escape_latex(text: str) -> str:
    text = "".join(_LATEX.get(x, x) if x.isprintable() else " " for x in text)
    return re.sub(r"-(?=-)", "-{}", text)


def to_latex(summary: Summary, table: str = "exponents") -> str:
    comments = [definition(summary), *summary.warnings]
    return tabular(rounded_table(summary, table), comments)


def tabular(table: Rows, comments: Sequence[str]) -> str:
    """LaTeX that needs no package."""
    header, *rows = table

    def line(row: list[str]) -> str:
        numbers = (re.sub(r"(?<![\we])-(?=\d)", "$-$", escape_latex(cell)) for cell in row[1:])
        # The \\ that ends the row above would take a leading [ or * as its option.
        guard = "{}" if row[0].startswith(("[", "*")) else ""
        return " & ".join([guard + escape_latex(row[0]), *numbers]) + r" \\"

    lines = [f"% {escape_latex(comment)}" for comment in comments]
    lines += [r"\begin{tabular}{l" + "r" * (len(header) - 1) + "}", r"\hline", line(header)]
    return "\n".join([*lines, r"\hline", *map(line, rows), r"\hline", r"\end{tabular}"]) + "\n"
