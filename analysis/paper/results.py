"""The one CSV behind the paper's figures, and the table of exponents beside their theory."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.estimation.points import Point
from hierfeat.analysis.output.style import metric_label, trainer_style
from hierfeat.analysis.paper.drawings import THRESHOLD, method_curves, numbers
from hierfeat.analysis.tables.export import as_rows, write_csv
from hierfeat.errors import InputError
from hierfeat.store.records import Record
from hierfeat.store.table import table_of
from hierfeat.store.writing import write_atomically

EXTRA_COLUMNS = ("figure", "commit", "versions", "device")

# The trainer, the metric, the threshold (None is the figure's), and theory's k for degree p.
CLAIMS = (
    ("layerwise", "test_mse", None, "4"),
    ("layerwise", "subspace_overlap", 0.9, "4"),
    ("random_features", "test_mse", None, "2p"),
    ("ntk", "test_mse", None, "2p"),
    ("ntk_predicted", "test_mse", None, "2p"),
    ("ntk_predicted", "test_mse", 0.1, "2p"),
    ("end_to_end", "test_mse", None, "none"),
    ("spectral", "test_mse", None, "2"),
    ("spectral", "subspace_overlap", 0.9, "2"),
    ("refined", "test_mse", None, "2"),
    ("refined", "test_mse", 0.01, "2"),
)


def results_table(records: Mapping[str, Sequence[Record]]) -> pd.DataFrame:
    """Each figure's rows as `hierfeat export` gives them, with the figure and the provenance."""
    header, found = as_rows(table_of(_rounded(x) for each in records.values() for x in each), True)
    cells, rows = {row[-1]: row[:-1] for row in found}, []
    for figure, group in records.items():
        for record in group:
            source = record.provenance
            versions = " ".join(f"{k}={v}" for k, v in source.get("versions", {}).items())
            extra = figure, source.get("commit") or "", versions, source.get("device", "")
            rows.append([*cells[record.id], *extra])
    table = pd.DataFrame(rows, columns=[*header[:-1], *EXTRA_COLUMNS])
    return table.loc[:, (table != "").any() | table.columns.isin(EXTRA_COLUMNS)]


def _rounded(record: Record) -> Record:
    """Five digits are more than any result here has, and keep the file small."""

    def short(value: Any) -> Any:
        return float(f"{value:.5g}") if isinstance(value, float) else value

    return replace(
        record,
        metrics={name: short(value) for name, value in record.metrics.items()},
        tuned={name: short(value) for name, value in record.tuned.items()},
        seconds=round(record.seconds, 2),
        memory_mb=round(record.memory_mb),
    )


def write_results(table: pd.DataFrame, path: Path) -> None:
    text = io.StringIO()
    write_csv(list(table.columns), table.to_numpy().tolist(), text)
    write_atomically(path, text.getvalue())


def read_results(path: Path) -> pd.DataFrame:
    columns = [*EXTRA_COLUMNS, "d", "n", "seed", "trainer"]
    return read_csv(path, columns, "Give a results.csv that `hierfeat figures` wrote.")


def read_csv(path: Path, columns: Sequence[str], cure: str) -> pd.DataFrame:
    try:
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "it is not CSV"
        raise InputError(f"{path} can't be read: {reason}.\n{cure}") from None
    if missing := set(columns) - set(table.columns):
        raise InputError(f"{path} has no column {min(missing)!r}.\n{cure}")
    return table


def figure_rows(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table[table["figure"] == name].drop(columns=list(EXTRA_COLUMNS))


def exponent_table(rows: pd.DataFrame, threshold: float = THRESHOLD) -> str:
    """Markdown, with a row for each method, power and threshold."""
    header = ["Method", "p", "Metric", "Threshold", "d", "k", "95% interval", "Theory's k"]
    return markdown(header, _exponent_rows(rows, threshold))


def markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _exponent_rows(rows: pd.DataFrame, chosen: float) -> Iterator[list[str]]:
    power = numbers(rows, "target.power")
    for trainer, metric, threshold, theory in CLAIMS:
        threshold = threshold or chosen
        for p in sorted(set(power)):
            if curves := method_curves(rows[power == p], trainer, metric):
                fit = Exponent(curves, threshold)
                method = [trainer_style(trainer).label, f"{p:g}", metric_label(metric)]
                expected = f"{2 * p:g}" if theory == "2p" else theory
                yield [*method, f"{threshold:g}", *measured(fit), expected]


def measured(fit: Exponent) -> list[str]:
    """The range of d, k and its interval, as a table shows them."""
    crossed = [f"{point.d:g}" for point in fit.usable]
    if fit.k is None:
        return [f"crosses at {', '.join(crossed) or 'none'}", "none", ""]
    return [
        f"{crossed[0]} to {crossed[-1]}",
        f"{fit.k:.2f}",
        f"{fit.k_low:.2f} to {fit.k_high:.2f}",
    ]


def crossing_rows(fits: Sequence[tuple[str, Exponent]], d: Sequence[float]) -> list[list[str]]:
    """A header, and then each named fit's n* at these d."""
    rows = [["n\\*", *(f"d = {each:g}" for each in d)]]
    for name, fit in fits:
        points = {point.d: point for point in fit.points}
        rows.append([name, *(_n_star(points.get(each)) for each in d)])
    return rows


def _n_star(point: Point | None) -> str:
    if point is None:
        return ""
    sign = {"lower": "> ", "upper": "< "}.get(str(point.bound), "about ") if point.censored else ""
    return sign + three_digits(point.n_star)


def three_digits(value: float) -> str:
    value = float(f"{value:.3g}")
    return f"{value:,.0f}" if value >= 100 else f"{value:g}"
