"""Pick rows or records by their settings, as `--where` does."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from hierfeat.analysis.tables.columns import find_column
from hierfeat.errors import InputError
from hierfeat.store.labels import as_list, as_text, is_meant
from hierfeat.store.measurements import TUNED
from hierfeat.store.records import Failure, Record
from hierfeat.store.roles import roles_in
from hierfeat.store.table import FAILED, ID, Mask, RunTable, table_of, with_unfinished

Entry = TypeVar("Entry", bound=Record | Failure)


def rows_where(table: RunTable, where: Mapping[str, Any]) -> Mask:
    """Mark the rows that have one of the wanted values in each column.

    `tuned` stands for the values that a measurement chose.
    """
    kept = np.ones(len(table), bool)
    for name, wanted in where.items():
        column = find_column(table.names, name, "--where")
        codes, labels = table.coded(column)
        matching = np.zeros(len(table), bool)
        for value in as_list(wanted) or [None]:
            rows = np.array([is_meant(label, value) for label in labels], bool)[codes]
            if value == TUNED:
                for role, chosen in roles_in(table).items():
                    rows |= chosen & (role.kind == "chosen" and column in role.keys)
            if not (rows & kept).any():
                offered = [as_text(labels[code]) for code in np.unique(codes[kept])[:20]]
                raise InputError(
                    f"no row has {column}={as_text(value)}.\n"
                    f"Give --where one of: {', '.join(offered)}."
                )
            matching |= rows
        kept &= matching
    return kept


def select_entries(entries: Sequence[Entry], where: Mapping[str, Any]) -> list[Entry]:
    """Do the same for records and failures."""
    if not (entries and where):
        return list(entries)
    table = table_of(entry for entry in entries if isinstance(entry, Record))
    table = with_unfinished(table, FAILED, (x for x in entries if isinstance(x, Failure)))
    wanted = set(table.frame[ID][rows_where(table, where)])
    return [entry for entry in entries if entry.id in wanted]
