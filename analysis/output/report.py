"""One self-contained HTML page: the fits, their figures, the failures and the provenance."""

import base64
import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from hierfeat.analysis.estimation.decays import Decay
from hierfeat.analysis.output import decay_tables, prose
from hierfeat.analysis.output.figures import MOST_GROUPS, figures_of, make_figures
from hierfeat.analysis.output.pages import Page
from hierfeat.analysis.output.summary import Summary, to_csv, to_json
from hierfeat.analysis.output.typeset import (
    ANSWER,
    Rows,
    definition,
    footnotes,
    rounded_table,
    to_latex,
)
from hierfeat.cells.cell import Cell, config_columns
from hierfeat.environment import hider
from hierfeat.store.labels import as_text
from hierfeat.store.records import Failure, Record, Store

MOST_LISTED = 12
LONGEST_LINE = 1000
FOLDED = {
    "intervals": "Each n* with its interval",
    "points": "Local slopes",
    "corrected": "The prefactor and the corrected k",
    "collapse": "The collapse",
    "thresholds": "k at other thresholds",
}

Picture = tuple[str, int, str]  # its name, its width in pixels, and a PNG in base 64
Table = tuple[Rows, list[str]]  # with its footnotes


@dataclass(frozen=True)
class Findings:
    """What the page says of k, or of β."""

    answer: str
    lead: str  # the name of the figure that goes with the answer
    figures: list[Picture]
    groups: int
    definition: str
    tables: list[Table]
    cautions: list[str]
    folded: dict[str, Table]  # by their titles
    formats: dict[str, str]
    methods: str
    asides: Sequence[str] = ()  # the other warnings


def _picture(name: str, figure: Figure) -> Picture:
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return name, round(figure.get_figwidth() * 120), base64.b64encode(file.getvalue()).decode()


def findings_of_k(summary: Summary, records: Sequence[Record], page: Page) -> Findings:
    fits, drawn, cautions = summary.fits, summary.fits[:MOST_GROUPS], summary.cautions
    families = [family for family in summary.families if family.fits[0] in drawn]

    def table(name: str) -> Table:
        return (rows := rounded_table(summary, name)), footnotes(summary, name, rows)

    return Findings(
        answer=prose.answer_of_k(summary),
        lead="scaling",
        figures=[_picture(*named) for named in figures_of(drawn, families, page)],
        groups=len(fits),
        definition=f"n* ~ {fits[0].curves.symbol}^k, where {definition(summary)}",
        tables=list(map(table, ANSWER)),
        cautions=cautions,
        folded={title: table(name) for name, title in FOLDED.items()},
        formats={"LaTeX": to_latex(summary), "CSV": to_csv(summary), "JSON": to_json(summary)},
        methods=prose.methods_of_k(summary, records),
        asides=[warning for warning in summary.warnings if warning not in cautions],
    )


def findings_of_beta(decays: Sequence[Decay], records: Sequence[Record], page: Page) -> Findings:
    groups, labels = list(dict.fromkeys(decay.curves for decay in decays)), page.labels
    drawn = [decay for decay in decays if decay.curves in groups[:MOST_GROUPS]]
    return Findings(
        answer=prose.answer_of_beta(decays, labels),
        lead="beta",
        figures=[_picture(*named) for named in make_figures(drawn, page)],
        groups=len(groups),
        definition=decay_tables.definition(decays),
        tables=[(decay_tables.rounded_table(decays, "exponents", labels), [])],
        cautions=decay_tables.list_warnings(decays),
        folded={"Each n": (decay_tables.rounded_table(decays, "points", labels), [])},
        formats={
            "LaTeX": decay_tables.to_latex(decays, "exponents", labels),
            "CSV": decay_tables.to_csv(decays, "exponents"),
            "JSON": decay_tables.to_json(decays),
        },
        methods=prose.methods_of_beta(decays, labels, records),
    )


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
    findings: Findings | None,
    notes: Sequence[str],
    stores: Sequence[Store],
    failures: Sequence[Failure],
    records: Sequence[Record],
    *,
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
        results=findings,
        most_groups=MOST_GROUPS,
        histories=histories and _picture("histories", histories),
        failures=_failures(failures),
        provenance=stores and _provenance(records),
        commands=commands,
        sources=[(name, digest, _abridged(code)) for name, digest, code in sources],
        version=version("hierfeat"),
        command=command,
    )
