"""A table of runs as CSV, and as a DataFrame."""

import csv
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import TextIO

import numpy as np
import pandas as pd

from hierfeat.analysis.tables.grouping import combine
from hierfeat.analysis.tables.spelling import defuse, spell
from hierfeat.cells.cell import REVISION
from hierfeat.environment import hider
from hierfeat.store.roles import roles_in
from hierfeat.store.table import AXES, CAUSE, COSTS, ID, STATE, RunTable

# Keys of a DataFrame's `attrs`: that its text is text, and its sweep's tunings and failed runs.
TYPED, TUNINGS, UNFINISHED = "typed", "tuning", "unfinished"


def header_of(table: RunTable) -> list[str]:
    return [*AXES, *table.settings, *table.outcomes]


def for_export(table: RunTable) -> RunTable:
    """The finished runs, and the failed and lost ones that a fit of those must allow for."""
    if table.finished.all():
        return table
    chosen = {key for role in roles_in(table) for key in role.keys}
    chosen |= {key for tuning in table.tunings for key in tuning.over}
    settings = (table.coded(x)[0] for x in table.settings if x not in (*chosen, REVISION))
    group = combine(*settings)
    table = table.take(table.finished | (table.begun & np.isin(group, group[table.finished])))
    if table.finished.all():
        return table.compact()
    outcomes = [*table.outcomes[: -len(COSTS)], STATE, *COSTS]
    return replace(table, outcomes=outcomes).compact()


def as_rows(table: RunTable, with_id: bool = False) -> tuple[list[str], list[list[str]]]:
    """Return a header and the rows, as text."""
    header = header_of(table) + ([ID] if with_id else [])
    columns = ([spell(value) for value in table.frame[name]] for name in header)
    return header, [list(row) for row in zip(*columns, strict=True)]


def as_frame(table: RunTable) -> pd.DataFrame:
    """Return a row for each finished run, with numbers as numbers."""
    done, others = table.take(table.finished).compact(), table.take(~table.finished)
    frame = pd.DataFrame({name: done.frame[name].tolist() for name in header_of(done)})
    frame.attrs = {TYPED: True, TUNINGS: [vars(tuning) for tuning in table.tunings]}
    if len(others):  # as text, since pandas copies `attrs` at every step
        names = [*AXES, *done.settings, STATE, CAUSE]
        frame.attrs[UNFINISHED] = json.dumps(others.frame[names].to_dict("list"))
    return frame


def write_csv(header: Sequence[str], rows: Iterable[Sequence[str]], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(defuse, header))
    hidden = hider()  # an earlier release may have stored a secret
    defused = cache(lambda text: defuse(hidden(text)))  # most cells repeat
    writer.writerows(map(defused, row) for row in rows)
