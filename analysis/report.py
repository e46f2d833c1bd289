"""One self-contained HTML page: the fits, their figures, the failures and the provenance."""

import base64
import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from html import escape
from importlib.metadata import version
from typing import Any

from hierfeat.analysis.exponents import Fit
from hierfeat.analysis.export import as_text
from hierfeat.analysis.figures import MOST_GROUPS, make_figures
from hierfeat.analysis.style import print_style
from hierfeat.analysis.tables import Summary, to_csv, to_json
from hierfeat.analysis.typeset import Rows, definition, rounded_table, to_latex
from hierfeat.cell import config_columns
from hierfeat.store import Failure, Record

MOST_LISTED = 12
_CAPTIONS = {
    "learning_curves": "Learning curves: the median over seeds, in a band from best to worst.",
    "scaling": "n* against d, with the fitted line and the seeds' range. Arrows are bounds.",
    "collapse": "The curves against n/d^k. Under one power law they lie on one another.",
    "thresholds": "How k depends on the threshold.",
}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 56rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccc; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 1rem 0; }
th, td { text-align: left; vertical-align: top; padding: .2rem 1.2rem .2rem 0; }
th { border-bottom: 1px solid #888; }
.scroll, pre { overflow-x: auto; }
pre { background: #f5f5f5; padding: .6rem; font-size: 13px; }
figure { margin: 1.5rem 0; } img { max-width: 100%; } figcaption { color: #555; }
summary { cursor: pointer; }
"""


def _table(rows: Rows) -> str:
    def line(tag: str, row: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"

    body = "\n".join([line("th", rows[0]), *(line("td", row) for row in rows[1:])])
    return f'<div class="scroll"><table>{body}</table></div>' if len(rows) > 1 else ""


def _list(items: Iterable[str]) -> str:
    body = "".join(f"<li>{escape(item)}</li>" for item in items)
    return f"<ul>{body}</ul>" if body else ""


def _folded(title: str, html: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{html}</details>" if html else ""


def _code(text: str) -> str:
    return f"<pre>{escape(text)}</pre>" if text else ""


def _figures(fits: Sequence[Fit]) -> list[str]:
    parts = ["<h2>Figures</h2>"]
    if len(fits) > MOST_GROUPS:
        parts.append(
            f"<p>The first {MOST_GROUPS} of {len(fits)} groups. --where chooses others.</p>"
        )
    for name, figure in make_figures(fits[:MOST_GROUPS]):
        file = io.BytesIO()
        with print_style():
            figure.savefig(file, format="png")
        data, caption = base64.b64encode(file.getvalue()).decode(), escape(_CAPTIONS[name])
        parts.append(
            f'<figure><img alt="{caption}" width="{figure.get_figwidth() * 120:.0f}" '
            f'src="data:image/png;base64,{data}"><figcaption>{caption}</figcaption></figure>'
        )
    return parts


def _results(summary: Summary) -> list[str]:
    fits = summary.fits
    tables = ("exponents", "points", "differences", "predictions")
    return [
        "<h2>Exponents</h2>",
        f"<p>n* ~ d<sup>k</sup>, where {escape(definition(fits[0]))}.</p>",
        *(_table(rounded_table(summary, table)) for table in tables),
        _list(f"{fit.curves.name}: {text}" for fit in fits for text in fit.warnings),
        _folded("k at other thresholds", _table(rounded_table(summary, "thresholds"))),
        _folded("As LaTeX", _code(to_latex(summary))),
        _folded("As CSV", _code(to_csv(summary))),
        _folded("As JSON", _code(to_json(summary))),
        *_figures(fits),
    ]


def _failures(failures: Iterable[Failure]) -> list[str]:
    by_cause = defaultdict(list)
    for failure in failures:
        by_cause[failure.cause].append(failure)
    parts = ["<h2>Failures</h2>"]
    if not by_cause:
        parts.append("<p>No cell has failed.</p>")
    for cause, alike in sorted(by_cause.items(), key=lambda item: (-len(item[1]), item[0])):
        cells = [config_columns(failure.config) for failure in alike]
        keys = ["trainer", "d", "n", "seed"]
        rows = sorted(
            [*(cell.get(key, "") for key in keys), failure.id]
            for cell, failure in zip(cells, alike, strict=True)
        )
        listed = _table([[*keys, "id"], *([as_text(value) for value in row] for row in rows)])
        title = f"{len(alike)} {'cell' if len(alike) == 1 else 'cells'}: {cause}"
        parts.append(_folded(title, listed + _code(alike[0].traceback)))
    return parts


def _provenance(records: Iterable[Record]) -> list[str]:
    made_with: defaultdict[str, Counter[str]] = defaultdict(Counter)
    settings: defaultdict[str, set[Any]] = defaultdict(set)
    cells, seconds = 0, 0.0
    for record in records:
        cells, seconds = cells + 1, seconds + record.seconds
        for key, value in record.provenance.items():
            for name, item in value.items() if isinstance(value, dict) else [(key, value)]:
                made_with[name][as_text(item)] += 1
        for key, value in record.settings().items():
            settings[key].add(value if type(value) in (int, float) else as_text(value))
    times = sorted(made_with.pop("finished", ()))
    period = escape(f", from {times[0]} to {times[-1]}") if times else ""
    origins = [
        [key, _some([f"{value} ({count:,})" for value, count in counts.most_common()])]
        for key, counts in sorted(made_with.items())
    ]
    values = [
        [key, _some([as_text(x) for x in sorted(found, key=lambda x: (isinstance(x, str), x))])]
        for key, found in settings.items()
    ]
    return [
        "<h2>Provenance</h2>",
        f"<p>The store has {cells:,} finished cells, which took {seconds:,.0f} s{period}.</p>",
        _table([["made with", "value (cells)"], *origins]),
        _folded("Every setting in the store", _table([["setting", "values"], *values])),
    ]


def _some(values: list[str]) -> str:
    more = f", and {len(values) - MOST_LISTED:,} more" if len(values) > MOST_LISTED else ""
    return ", ".join(values[:MOST_LISTED]) + more


def render_report(
    title: str,
    command: str,
    summary: Summary | None,
    notes: Sequence[str],
    entries: tuple[Iterable[Failure], Iterable[Record]] | None,
) -> str:
    """Return the page. `entries` are a store's failures and records; a table has none."""
    parts = [f"<h1>{escape(title)}</h1>", _list(notes)]
    parts += _results(summary) if summary else ["<p>No cell has finished.</p>"]
    if entries:
        parts += _failures(entries[0]) + _provenance(entries[1])
    parts += [f"<p>Written by hierfeat {escape(version('hierfeat'))}:</p>", _code(command)]
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n"
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head><body>\n"
        + "\n".join(filter(None, parts))
        + "\n</body></html>\n"
    )
