"""A table of runs as CSV, and as a DataFrame."""

import csv
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TextIO

import pandas as pd

from hierfeat.analysis.tables.spelling import defuse, spell
from hierfeat.environment import hider
from hierfeat.store.table import AXES, ID, RunTable

# Keys of a DataFrame's `attrs`: that its text is text, and the tunings of its sweep.
TYPED, TUNINGS = "typed", "tuning"


def header_of(table: RunTable) -> list[str]:
    return [*AXES, *table.settings, *table.outcomes]


def as_rows(table: RunTable, with_id: bool = False) -> tuple[list[str], list[list[str]]]:
    """Return a header and the rows, as text."""
    header = header_of(table) + ([ID] if with_id else [])
    columns = ([spell(value) for value in table.frame[name]] for name in header)
    return header, [list(row) for row in zip(*columns, strict=True)]


def as_frame(table: RunTable) -> pd.DataFrame:
    """Return the same rows and columns, with numbers as numbers."""
    frame = pd.DataFrame({name: table.frame[name].tolist() for name in header_of(table)})
    frame.attrs = {TYPED: True, TUNINGS: [vars(tuning) for tuning in table.tunings]}
    return frame


def write_csv(header: Sequence[str], rows: Iterable[Sequence[str]], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(defuse, header))
    hidden = hider()  # an earlier release may have stored a secret
    defused = cache(lambda text: defuse(hidden(text)))  # most cells repeat
    writer.writerows(map(defused, row) for row in rows)
