"""Read a measurement's rows as it did: without its pilots, and with its choices as one group."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hierfeat.analysis.importing.files import OnNote
from hierfeat.analysis.tables.columns import matching_columns
from hierfeat.analysis.tables.measured import (
    CHOSEN,
    OTHER,
    PILOT,
    ROLE,
    Asked,
    is_about,
    preferred_first,
)
from hierfeat.analysis.tables.reading import Source, as_list, stores_of
from hierfeat.analysis.tables.selecting import among
from hierfeat.errors import InputError
from hierfeat.store.measurements import TUNED, stored_measurements


def as_measured(
    table: pd.DataFrame, named: Collection[str], where: Mapping[str, Any], on_note: OnNote
) -> pd.DataFrame:
    """Act on the column ROLE. The keys that the user has `named` keep their values."""
    if ROLE not in table:
        return table
    names = list(table.columns)
    named = [*named, *(name for name, values in where.items() if TUNED not in as_list(values))]
    apart = {column for name in named for column in matching_columns(names, name)}
    roles = table[ROLE].fillna("").astype(str)
    left_out = {role: np.zeros(len(table), bool) for role in (PILOT, OTHER)}
    merged: dict[str, None] = {}
    for text in filter(str.strip, roles.unique()):
        (role, *keys), rows = text.split(), (roles == text).to_numpy()
        if role == PILOT or (role == OTHER and apart.isdisjoint(keys)):
            left_out[role] |= rows
        elif role == CHOSEN:
            for key in (key for key in keys if key in names and key not in apart):
                table = table.assign(**{key: table[key].astype(object).mask(rows, TUNED)})
                merged[key] = None
    if (dropped := left_out[PILOT] | left_out[OTHER]).all():
        raise InputError(
            "there are only a measurement's pilot runs, which are never fitted.\n"
            "Run its `hierfeat measure` again, and it goes on from them."
        )
    _describe(list(merged), left_out[PILOT].sum(), left_out[OTHER].sum(), on_note)
    return table[~dropped]


def _describe(keys: Sequence[str], pilots: int, others: int, on_note: OnNote) -> None:
    counts = {"pilot runs": pilots, "runs tuned for another metric or threshold": others}
    parts = [f"{what} left out: {count}" for what, count in counts.items() if count]
    if keys:
        labels = " ".join(f"{key}={TUNED}" for key in keys)
        parts.insert(0, f"{labels} stands for what `measure` chose at each d")
    if parts:
        on_note("; ".join(parts) + ".")


def measured_direction(source: Source, table: pd.DataFrame, asked: Asked) -> bool | None:
    """Whether the metric rises, if a measurement of these rows has found or been told that."""
    for each in preferred_first(stored_measurements(stores_of(source)), asked):
        if each.rising is not None and is_about(each, asked[0]):
            settings = ((x, value) for x, value in each.settings.items() if x in table)
            if np.all([among(table[x], [value], None) for x, value in settings], axis=0).any():
                return each.rising
    return None
