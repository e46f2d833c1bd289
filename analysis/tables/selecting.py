"""Pick rows or records by their settings, as `--where` does."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hierfeat.analysis.importing.spelling import as_text
from hierfeat.analysis.importing.values import label_order, parse_label, parse_labels
from hierfeat.analysis.tables.columns import find_column
from hierfeat.analysis.tables.export import CHANGES
from hierfeat.analysis.tables.reading import as_list
from hierfeat.cells.cell import config_columns
from hierfeat.errors import InputError
from hierfeat.store.records import Failure, Record

Entry = TypeVar("Entry", bound=Record | Failure)


def among(column: pd.Series, wanted: Sequence[Any], mark: str | None) -> NDArray[np.bool_]:
    """Mark the cells that have one of the wanted values, however it is spelled."""
    codes, values = parse_labels(column, mark)
    keys = {label_order(parse_label(value)) for value in wanted}
    return np.array([label_order(value) in keys for value in values], bool)[codes]


def select(table: pd.DataFrame, where: Mapping[str, Any], mark: str | None) -> pd.DataFrame:
    """Keep the rows that have one of the wanted values in each column."""
    for name, wanted in where.items():
        column = find_column(list(table.columns), name, "--where")
        values = parse_labels(table[column], mark)[1]
        for value in as_list(wanted) or [None]:
            if label_order(parse_label(value)) not in map(label_order, values):
                raise InputError(
                    f"no row has {column}={as_text(value)}.\n"
                    f"Give --where one of: {', '.join(map(as_text, values[:20]))}."
                )
        table = table[among(table[column], as_list(wanted) or [None], mark)]
    return table


def select_entries(entries: Sequence[Entry], where: Mapping[str, Any]) -> list[Entry]:
    """Do the same for records and failures. `id` is a column too."""
    rows = [
        {"id": entry.id}
        | (
            entry.settings() | entry.outcomes() | {CHANGES: entry.changes()}
            if isinstance(entry, Record)
            else config_columns(entry.config)
        )
        for entry in entries
    ]
    if not (rows and where):
        return list(entries)
    table = pd.DataFrame([{key: as_text(value) for key, value in row.items()} for row in rows])
    return [entries[position] for position in select(table, where, None).index]
