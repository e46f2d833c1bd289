"""One self-contained HTML page: the fits, their figures, the failures and the provenance."""

import base64
import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from hierfeat.analysis.output.figures import MOST_GROUPS, figures_of
from hierfeat.analysis.output.pages import (
    Page,
)
from hierfeat.analysis.output.summary import TABLES, Summary, to_csv, to_json
from hierfeat.analysis.output.typeset import (
    Rows,
    assumption,
    definition,
    rounded_table,
    separations,
    to_latex,
)
from hierfeat.cells.cell import Cell, config_columns
from hierfeat.environment import hider
from hierfeat.store.labels import as_text
from hierfeat.store.records import Failure, Record, Store

MOST_LISTED = 12
LONGEST_LINE = 1000


def _picture(name: str, figure: Figure) -> tuple[str, int, str]:
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return name, round(figure.get_figwidth() * 120), base64.b64encode(file.getvalue()).decode()


def _results(summary: Summary, page: Page) -> dict[str, Any]:
    fits, drawn = summary.fits, summary.fits[:MOST_GROUPS]
    families = [family for family in summary.families if family.fits[0] in drawn]
    return {
        "symbol": fits[0].curves.symbol,
        "definition": definition(fits[0], summary),
        "assumption": assumption(fits[0].curves.symbol),
        "separations": separations(summary),
        "tables": {table: rounded_table(summary, table) for table in TABLES},
        "warnings": summary.warnings,
        "formats": {"LaTeX": to_latex(summary), "CSV": to_csv(summary), "JSON": to_json(summary)},
        "groups": len(fits),
        "figures": [_picture(*named) for named in figures_of(drawn, families, page)],
    }


def _failures(failures: Iterable[Failure]) -> Iterator[tuple[str, Rows, str]]:
    """Yield a title, the cells and one traceback for each cause."""
    by_cause = defaultdict(list)
    for failure in failures:
        by_cause[failure.cause].append(failure)
    for cause, alike in sorted(by_cause.items(), key=lambda item: (-len(item[1]), item[0])):
        cells = [config_columns(failure.config) for failure in alike]
        keys = [Cell(alike[0].config).method_key, "d", "n", "seed"]
        rows = sorted(
            [*(cell.get(key, "") for key in keys), failure.id]
            for cell, failure in zip(cells, alike, strict=True)
        )
        listed = [[*keys, "id"], *([as_text(value) for value in row] for row in rows)]
        title = f"{len(alike)} {'cell' if len(alike) == 1 else 'cells'}: {cause}"
        yield title, listed, alike[0].traceback


def _provenance(records: Iterable[Record]) -> dict[str, Any]:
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
    period = f", from {times[0]} to {times[-1]}" if times else ""
    origins = [
        [key, _some([f"{value} ({count:,})" for value, count in counts.most_common()])]
        for key, counts in sorted(made_with.items())
    ]
    values = [
        [key, _some([as_text(x) for x in sorted(found, key=lambda x: (isinstance(x, str), x))])]
        for key, found in settings.items()
    ]
    return {
        "total": f"The store has {cells:,} finished cells, which took {seconds:,.0f} s{period}.",
        "origins": [["made with", "value (cells)"], *origins],
        "settings": [["setting", "values"], *values],
    }


def _some(values: list[str]) -> str:
    more = f", and {len(values) - MOST_LISTED:,} more" if len(values) > MOST_LISTED else ""
    return ", ".join(values[:MOST_LISTED]) + more


def _abridged(code: str) -> str:
    """A notebook's function is stored with its values, in one line of up to many megabytes."""
    lines = code.split("\n")
    return "\n".join(x[:LONGEST_LINE] + " [cut]" if len(x) > LONGEST_LINE else x for x in lines)


def render_report(
    title: str,
    command: str,
    summary: Summary | None,
    notes: Sequence[str],
    stores: Sequence[Store],
    failures: Sequence[Failure],
    records: Sequence[Record],
    *,
    page: Page,
    histories: Figure | None,
    commands: Sequence[str],
    sources: Sequence[tuple[str, str, str]],
) -> str:
    """Return the page. A table has no stores, failures, records, commands or sources."""
    text = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    hidden = hider()  # an earlier release may have stored a secret

    def finalize(value: Any) -> Any:
        return hidden(value) if type(value) is str else value

    return jinja2.Template(text, autoescape=True, trim_blocks=True, finalize=finalize).render(
        title=title,
        notes=notes,
        results=summary and _results(summary, page),
        most_groups=MOST_GROUPS,
        histories=histories and _picture("histories", histories),
        failures=_failures(failures),
        provenance=stores and _provenance(records),
        commands=commands,
        sources=[(name, digest, _abridged(code)) for name, digest, code in sources],
        version=version("hierfeat"),
        command=command,
    )
