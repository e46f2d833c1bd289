"""Fits as data: the JSON list, and tidy rows for CSV."""

import io
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from typing import Any

import numpy as np

from hierfeat.analysis.estimation.exponents import Exponent, compare
from hierfeat.analysis.estimation.families import Family
from hierfeat.analysis.estimation.laws import Law
from hierfeat.analysis.estimation.points import Point
from hierfeat.analysis.estimation.regression import Estimate
from hierfeat.analysis.output.labels import Labels, curves_label
from hierfeat.analysis.tables.curves import group_name
from hierfeat.analysis.tables.export import write_csv
from hierfeat.cells.cell import TUNED_PREFIX
from hierfeat.store.labels import as_text

TABLES = (
    *("exponents", "corrected", "collapse", "points", "intervals"),
    *("thresholds", "differences", "predictions", "laws"),
)
_HELD_BY = {"intervals": "points", "corrected": "exponents", "collapse": "exponents"}  # in CSV


@dataclass(frozen=True)
class Summary:
    """Fits at one metric, the one to compare with, the d to predict n* at, and the fits' laws."""

    fits: Sequence[Exponent]
    baseline: Exponent | None = None
    predict: Sequence[float] = ()
    families: Sequence[Family] = ()  # which hold the same fits
    labels: Labels = field(default_factory=dict)  # for the tables that people read

    def name(self, each: Exponent | Family) -> str:
        if isinstance(each, Exponent):
            return curves_label(each.curves, self.labels)
        return curves_label(replace(each.fits[0].curves, group=each.group), self.labels)

    @property
    def warnings(self) -> list[str]:
        return self._named([(fit.curves.name, fit.warnings) for fit in self.fits])

    @property
    def cautions(self) -> list[str]:
        """Those of the warnings that a reader must know before quoting k."""
        return self._named([(fit.curves.name, fit.cautions) for fit in self.fits])

    def _named(self, named: list[tuple[str, list[str]]]) -> list[str]:
        """Add the laws' warnings, and lead each by its group's name."""
        named = named + [(family.name, family.warnings) for family in self.families]
        return [f"{name}: {text}" for name, texts in named for text in texts]

    def entries(self) -> list[dict[str, Any]]:
        """One for each group."""
        families = self.families or [Family(fit.group, [fit]) for fit in self.fits]
        return [self._group(family) for family in families]

    def _group(self, family: Family) -> dict[str, Any]:
        parts = [self.entry(fit) for fit in family.fits]
        entry = parts[0] if len(parts) == 1 else _joined(family, parts)
        laws = [self._law(family, law) for law in family.laws]
        return entry | {"warnings": entry["warnings"] + family.warnings, "laws": laws}

    def _law(self, family: Family, law: Law) -> dict[str, Any]:
        return {
            "formula": law.formula,
            "parameters": {name: asdict(value) for name, value in law.parameters.items()},
            "p_value": law.p_value,
            "rejected": law.rejected,
            "predictions": [
                labels | {"d": whole(d), **_ends("n_star", n)}
                for d in self.predict
                for labels, n in family.predictions(law, d)
            ],
        }

    def entry(self, fit: Exponent) -> dict[str, Any]:
        curves, collapse = fit.curves, fit.collapse
        return {
            "group": fit.group,
            **_exponent(fit),
            **_ends("prefactor", fit.prefactor),
            **_ends("k_corrected", fit.k_corrected),
            "points": [_point(fit, point) for point in fit.points],
            "tuned": {key: asdict(tuned) for key, tuned in fit.tuned.items()},
            "predicted": curves.predicted,
            "axis": curves.axis,
            "metric": curves.metric,
            "threshold": fit.threshold,
            "success_rate": fit.success_rate,
            "direction": "rising" if curves.rising else "falling",
            "fits_badly": fit.fits_badly,
            "local_slopes": [
                {"d_from": whole(a), "d_to": whole(b), "k": k} for a, b, k in fit.local_slopes
            ],
            "k_collapse": collapse.k if collapse else None,
            "collapse_spread": collapse.spread if collapse else None,
            "thresholds": [{"threshold": f.threshold, **_exponent(f)} for f in fit.by_threshold],
            "differences": self._differences(fit),
            "predictions": [
                {"d": whole(d), **_ends("n_star", n)} for d in self.predict if (n := fit.predict(d))
            ],
            "rows": len(curves.n),
            "rows_missing": curves.missing,
            "rows_diverged": int(np.isinf(curves.value).sum()),
            "rows_failed": curves.failures.failed,
            "rows_lost": curves.failures.lost,
            "warnings": fit.warnings,
            "next_cells": fit.next_cells,
        }

    def _differences(self, fit: Exponent) -> list[dict[str, Any]]:
        if self.baseline is None or fit is self.baseline:
            return []
        difference = compare(fit, self.baseline)
        return [
            {
                "baseline": self.baseline.group,
                "baseline_predicted": self.baseline.curves.predicted,
                **_ends("difference", difference.k),
                **_ends("difference_corrected", difference.k_corrected),
                "separation": difference.is_separation,
                "d_used": [whole(d) for d in difference.d],
            }
        ]


def _joined(family: Family, parts: list[dict[str, Any]]) -> dict[str, Any]:
    """The entry of a group that holds several thresholds or several values of a variable."""
    first, labels = parts[0], [family.labels(fit) for fit in family.fits]
    entry: dict[str, Any] = {x: [] if isinstance(v, list) else None for x, v in first.items()}
    for key in ("predicted", "axis", "metric", "threshold", "success_rate", "direction"):
        entry[key] = first[key] if all(part[key] == first[key] for part in parts) else None
    entry["tuned"] = first["tuned"] if all(x["tuned"] == first["tuned"] for x in parts) else {}
    for key in ("d_used", "d_censored"):
        entry[key] = sorted({d for part in parts for d in part[key]})
    once = [part for part in parts if part["threshold"] == first["threshold"]]
    for key in ("rows", "rows_missing", "rows_diverged", "rows_failed", "rows_lost"):
        entry[key] = sum(part[key] for part in once)
    for own, part in zip(labels, parts, strict=True):
        entry["points"] += [point | own for point in part["points"]]
        entry["warnings"] += [f"{group_name(own)}: {text}" for text in part["warnings"]]
    return entry | {"group": family.group, "parts": parts}


def _ends(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    numbers = astuple(estimate) if estimate else (None, None, None)
    return dict(zip((name, f"{name}_low", f"{name}_high"), numbers, strict=True))


def whole(number: float) -> float:
    return int(number) if float(number).is_integer() else number


def _exponent(fit: Exponent) -> dict[str, Any]:
    return {
        "k": fit.k,
        "k_low": fit.k_low,
        "k_high": fit.k_high,
        "d_used": [whole(point.d) for point in fit.usable],
        "d_censored": [whole(point.d) for point in fit.points if point.censored],
    }


def _point(fit: Exponent, point: Point) -> dict[str, Any]:
    return {
        "d": fit.curves.fixed_d or whole(point.d),
        "x": whole(point.d),
        "n_star": None if math.isnan(point.n_star) else point.n_star,
        "n_star_low": point.n_star_low,
        "n_star_high": point.n_star_high,
        "width": point.width,
        "censored": point.censored,
        "bound": point.bound,
        "seeds": point.seeds,
        "seeds_censored": point.seeds_censored,
    }


def to_json(summary: Summary) -> str:
    return json.dumps(summary.entries(), indent=2, allow_nan=False) + "\n"


def _law_rows(entry: dict[str, Any]) -> list[dict[str, Any]]:
    blank = {"": dict.fromkeys(("value", "low", "high"))}
    return [
        law | {"parameter": name} | estimate
        for law in entry["laws"]
        for name, estimate in (law["parameters"] or blank).items()
    ]


def _law_predictions(summary: Summary) -> Iterator[dict[str, Any]]:
    for family, entry in zip(summary.families, summary.entries(), strict=False):
        for law, d in itertools.product(family.laws, summary.predict):
            for labels, n in family.predictions(law, d):
                yield entry | {
                    "group": family.group | labels,
                    "formula": law.formula,
                    "predictions": [{"d": whole(d), **_ends("n_star", n)}],
                }


def to_csv(summary: Summary, table: str = "exponents") -> str:
    """One of TABLES, with each row led by its group's settings."""
    table = _HELD_BY.get(table, table)
    chosen = list(dict.fromkeys(key for fit in summary.fits for key in fit.tuned))
    with_laws = any(family.formulas for family in summary.families)
    common = ["predicted", "metric", "threshold"]
    exponent = ["k", "k_low", "k_high", "d_used", "d_censored"]
    columns = common + {
        "exponents": [
            *exponent, "k_collapse", "fits_badly", "rows", "rows_missing", "warnings",
            *_ends("prefactor", None), *_ends("k_corrected", None), "rows_failed", "rows_lost",
            "collapse_spread",
        ],
        "points": [
            "d", "n_star", "censored", "bound", "seeds", "seeds_censored", "local_slope",
            *(["axis", "x"] if summary.fits[0].curves.axis != "d" else []),
            "n_star_low", "n_star_high", "width", *(TUNED_PREFIX + key for key in chosen),
        ],
        "thresholds": exponent,
        "differences": [
            "baseline", "baseline_predicted", *_ends("difference", None), "d_used",
            *_ends("difference_corrected", None), "separation",
        ],
        "predictions": ["d", *_ends("n_star", None), *(["formula"] if with_laws else [])],
        "laws": ["formula", "parameter", "value", "low", "high", "p_value", "rejected"],
    }[table]  # fmt: skip
    if summary.fits[0].success_rate:
        columns.append("success_rate")
    entries = summary.entries() if table == "laws" else list(map(summary.entry, summary.fits))
    if table == "predictions":
        entries = [entry | {"formula": None} for entry in entries] + list(_law_predictions(summary))
    rows = []
    for entry in entries:
        slopes = {slope["d_to"]: slope["k"] for slope in entry["local_slopes"]}
        entry["warnings"] = " ".join(entry["warnings"])
        for part in _law_rows(entry) if table == "laws" else entry.get(table, [{}]):
            x, tuned = part.get("x"), entry["tuned"]
            values = {TUNED_PREFIX + k: tuned.get(k, {}).get("values", {}).get(x) for k in chosen}
            rows.append(entry | part | values | {"local_slope": slopes.get(x)})
    return grouped_csv(entries, rows, columns)


def grouped_csv(
    entries: Sequence[dict[str, Any]], rows: Sequence[dict[str, Any]], columns: list[str]
) -> str:
    """Write these columns of the rows, after one for each setting in the entries' `group`."""
    labels = [*dict.fromkeys(x for entry in entries for x in entry["group"] if x != "predicted")]
    header = [f"group.{x}" if x in columns else x for x in labels] + columns
    cells = ([*map(row["group"].get, labels), *(row[x] for x in columns)] for row in rows)
    file = io.StringIO()
    write_csv(header, ([as_text(cell) for cell in row] for row in cells), file)
    return file.getvalue()
