"""Fits as data: the JSON list, and tidy rows for CSV."""

import io
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hierfeat.analysis.estimation.crossings import Point
from hierfeat.analysis.estimation.exponents import Exponent, compare
from hierfeat.analysis.tables.export import as_text, write_csv

TABLES = ("exponents", "points", "thresholds", "differences", "predictions")


@dataclass(frozen=True)
class Summary:
    """Fits at one metric and threshold, the one to compare with, and the d to predict n* at."""

    fits: Sequence[Exponent]
    baseline: Exponent | None = None
    predict: Sequence[float] = ()

    def entries(self) -> list[dict[str, Any]]:
        return [self._entry(fit) for fit in self.fits]

    def _entry(self, fit: Exponent) -> dict[str, Any]:
        curves, collapse = fit.curves, fit.collapse
        return {
            "group": fit.group,
            **_exponent(fit),
            "points": [_point(fit, point) for point in fit.points],
            "predicted": curves.predicted,
            "axis": curves.axis,
            "metric": curves.metric,
            "threshold": fit.threshold,
            "direction": "rising" if curves.rising else "falling",
            "fits_badly": fit.fits_badly,
            "local_slopes": [
                {"d_from": _whole(a), "d_to": _whole(b), "k": k} for a, b, k in fit.local_slopes
            ],
            "k_collapse": collapse.k if collapse else None,
            "collapse_spread": collapse.spread if collapse else None,
            "thresholds": [{"threshold": f.threshold, **_exponent(f)} for f in fit.by_threshold],
            "differences": self._differences(fit),
            "predictions": [
                {"d": _whole(d), "n_star": n.value, "n_star_low": n.low, "n_star_high": n.high}
                for d in self.predict
                if (n := fit.predict(d))
            ],
            "rows": len(curves.n),
            "rows_missing": curves.missing,
            "rows_diverged": int(np.isinf(curves.value).sum()),
            "warnings": fit.warnings,
            "next_cells": fit.next_cells,
        }

    def _differences(self, fit: Exponent) -> list[dict[str, Any]]:
        if self.baseline is None or fit is self.baseline:
            return []
        difference = compare(fit, self.baseline)
        k = difference.k
        return [
            {
                "baseline": self.baseline.group,
                "baseline_predicted": self.baseline.curves.predicted,
                "difference": k.value if k else None,
                "difference_low": k.low if k else None,
                "difference_high": k.high if k else None,
                "d_used": [_whole(d) for d in difference.d],
            }
        ]


def _whole(number: float) -> float:
    return int(number) if float(number).is_integer() else number


def _exponent(fit: Exponent) -> dict[str, Any]:
    return {
        "k": fit.k,
        "k_low": fit.k_low,
        "k_high": fit.k_high,
        "d_used": [_whole(point.d) for point in fit.usable],
        "d_censored": [_whole(point.d) for point in fit.points if point.censored],
    }


def _point(fit: Exponent, point: Point) -> dict[str, Any]:
    return {
        "d": fit.curves.fixed_d or _whole(point.d),
        "x": _whole(point.d),
        "n_star": None if math.isnan(point.n_star) else point.n_star,
        "censored": point.censored,
        "bound": point.bound,
        "seeds": point.seeds,
        "seeds_censored": point.seeds_censored,
    }


def to_json(summary: Summary) -> str:
    return json.dumps(summary.entries(), indent=2, allow_nan=False) + "\n"


def to_csv(summary: Summary, table: str = "exponents") -> str:
    """One of TABLES, with each row led by its group's settings."""
    common = ["predicted", "metric", "threshold"]
    exponent = ["k", "k_low", "k_high", "d_used", "d_censored"]
    columns = common + {
        "exponents": [*exponent, "k_collapse", "fits_badly", "rows", "rows_missing", "warnings"],
        "points": ["d", "n_star", "censored", "bound", "seeds", "seeds_censored", "local_slope"],
        "thresholds": exponent,
        "differences": [
            *("baseline", "baseline_predicted", "difference", "difference_low", "difference_high"),
            "d_used",
        ],
        "predictions": ["d", "n_star", "n_star_low", "n_star_high"],
    }[table]  # fmt: skip
    if table == "points" and summary.fits[0].curves.axis != "d":
        columns += ["axis", "x"]
    labels = [*dict.fromkeys(x for fit in summary.fits for x in fit.group if x != "predicted")]
    rows = []
    for entry in summary.entries():
        slopes = {slope["d_to"]: slope["k"] for slope in entry["local_slopes"]}
        entry["warnings"] = " ".join(entry["warnings"])
        for part in entry.get(table, [{}]):
            row = entry | part | {"local_slope": slopes.get(part.get("x"))}
            rows.append([entry["group"].get(x) for x in labels] + [row[x] for x in columns])
    header = [f"group.{x}" if x in columns else x for x in labels] + columns
    file = io.StringIO()
    write_csv(header, ([as_text(cell) for cell in row] for row in rows), file)
    return file.getvalue()
