"""The importer: make a table of runs from other people's files, or from a DataFrame."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hierfeat.analysis.importing import guessing, lengths, trackers
from hierfeat.analysis.importing.sources import read_sources
from hierfeat.analysis.importing.values import decimal_mark, parse_labels, parse_numbers
from hierfeat.analysis.tables import formulas, limits
from hierfeat.analysis.tables.assembling import with_metric
from hierfeat.analysis.tables.columns import NO_AXIS, Query, find_column, matching_columns
from hierfeat.analysis.tables.export import TUNINGS, TYPED, UNFINISHED
from hierfeat.analysis.tables.selecting import rows_where
from hierfeat.analysis.tables.uses import Uses, find_uses, read_rows
from hierfeat.cells.cell import TUNED_PREFIX
from hierfeat.errors import InputError
from hierfeat.messages import OnNote
from hierfeat.store.roles import Role
from hierfeat.store.table import AXES, CAUSE, DIVERGED, DONE, FAILED, LOST, ROLE, STATE, RunTable
from hierfeat.store.tunings import StoredTuning


def import_table(source: Any, query: Query, on_note: OnNote) -> RunTable:
    """Return the rows that the query wants. It also says which columns must be numbers."""
    layout = query.layout
    wanted = [query.axis or layout.d or "d", *formulas.names_sought(layout.n or "n")]
    wanted += [layout.seed or "seed", *formulas.names_sought(query.metric)]
    cells = read_sources(source, list(dict.fromkeys(wanted)), on_note, layout.name_pattern)
    cells = trackers.expand_dicts(cells)
    notes = source.attrs if isinstance(source, pd.DataFrame) else {}
    if UNFINISHED in notes:
        cells = _with_rows(cells, json.loads(notes[UNFINISHED]))
    table = with_metric(_untyped(cells, notes.get(TUNINGS, [])), query.metric)
    if not (query.needs_d or _has_d(table, query)):
        table = table.with_columns({NO_AXIS: 1})
    uses = find_uses(table.names, query, table.declared, table.outcomes if table.declared else ())
    table = table.take(~guessing.summary_rows(table.frame, uses.seed, on_note))
    numbers = [uses.d, *uses.n_inputs, *uses.metric_inputs]
    mark = layout.decimal or decimal_mark(table.frame[name] for name in numbers)
    reader = _Reader(mark, bool(layout.decimal), typed=bool(notes.get(TYPED)))

    chosen = [find_column(table.names, name, "--where") for name in query.where]
    table = table.take(rows_where(reader.labels(table, chosen), query.where))
    bookkeeping = trackers.bookkeeping(table.frame)
    states = [name for name in bookkeeping if name not in (*chosen, *uses.by)]
    unfinished = trackers.unfinished(table.frame, states, uses.metric_inputs, on_note)
    table = table.with_columns({STATE: table.frame[STATE].mask(unfinished, FAILED)})
    failed, table = table.take(~table.finished), table.take(table.finished)
    if not len(table):
        raise InputError("no row is left to fit.\nChange --where.")
    no_settings = list(bookkeeping)
    if layout.last:
        table, changing = _last_rows(table, layout.last, uses, mark)
        no_settings += changing

    judges = [tuning.by for tuning in table.tunings] + ([query.tune_by] if query.tune_by else [])
    scores = [x for by in judges for name in (by, TUNED_PREFIX + by) for x in _named(table, name)]
    over = [x for name in query.tune_over for x in _named(table, name)]
    over += [key for tuning in table.tunings for key in tuning.over]
    labels = [*table.settings, *uses.by, *uses.variables, *over, *(TUNED_PREFIX + x for x in over)]
    labels += [*AXES, *uses.axes, *limits.COLUMNS]
    numbers = list(dict.fromkeys(numbers + scores))
    labels = [x for x in labels if x not in (*numbers, *no_settings) or x in uses.by]
    table = reader.labels(reader.numbers(table, numbers, uses), {*labels} - {*numbers})

    rows = read_rows(table, uses, lambda _: None).dropna(subset=["d", "n"])
    length = trackers.length_column(table.frame)
    if length and length not in (*uses.names, *chosen) and len(rows):
        alike = [x for x in table.settings if x not in (*uses.names, *numbers, *no_settings)]
        died = lengths.died_early(rows, table, length, [*uses.by, *alike], on_note)
        rows = rows[~died]
        state = table.frame[STATE].mask(table.frame.index.isin(died.index[died]), FAILED)
        table = table.with_columns({STATE: state})
    settings = [x for x in table.settings if x not in no_settings]
    sure = {*uses.names, *uses.variables, *numbers, *guessing.exported_settings(table.names)}
    doubtful = [x for x in settings if x not in (*sure, *over)]
    measured = guessing.measured_columns(table, rows, doubtful, on_note)
    table = replace(table, settings=[x for x in settings if x not in measured])
    return _with_failed(table, failed, reader, uses, {*labels} - {*numbers})


def _named(table: RunTable, name: str) -> list[str]:
    return matching_columns(table.names, name)


def _has_d(table: RunTable, query: Query) -> bool:
    """In a table of scaling laws, D may be the tokens, which `--n-column D` takes for n."""
    others = set(_named(table, "d")) - set(_named(table, query.layout.n or "n"))
    return bool(query.axis or query.layout.d or others)


def _with_rows(cells: pd.DataFrame, columns: dict[str, list[Any]]) -> pd.DataFrame:
    """Add the failed and lost runs that a sweep's DataFrame carries, in the columns it has kept."""
    rows = pd.DataFrame(
        {x: v for x, v in columns.items() if x in (*cells, STATE, CAUSE)}, dtype=object
    )
    rows.index = pd.Index([f"{i} of the unfinished" for i in rows.index], name=cells.index.name)
    return pd.concat([cells.astype(object), rows])


def _untyped(cells: pd.DataFrame, tunings: Sequence[Any]) -> RunTable:
    """The table with each row's state and role, and its other cells as they were written."""
    if cells.empty:
        raise InputError("the table has a header and no rows.\nGive it a row for each run.")
    names = [name for name in cells.columns if name not in (STATE, CAUSE)]
    exported = guessing.exported_outcomes(names)
    outcomes = exported or list(filter(guessing.is_outcome, names))
    settings = [x for x in names if x not in outcomes and not guessing.is_outcome(x)]
    if exported:
        settings = [name for name in settings if name not in AXES]
    facts: dict[str, Any] = {STATE: np.full(len(cells), DONE, object)}
    if DIVERGED in cells:
        codes, labels = parse_labels(cells[DIVERGED], None)
        facts[STATE][np.array([x in (True, "yes", "Yes") for x in labels], bool)[codes]] = DIVERGED
    if STATE in cells:
        stated = cells[STATE].isin((DIVERGED, FAILED, LOST)).to_numpy()
        facts[STATE][stated] = cells[STATE][stated]
    if ROLE in cells:
        words = cells[ROLE].fillna("").astype(str).str.split()
        facts[ROLE] = np.array([Role(x[0], tuple(x[1:])) if x else None for x in words], object)
        settings = [name for name in settings if name != ROLE]
    stored = [StoredTuning(**entry) for entry in tunings]
    return RunTable(cells.assign(**facts), settings, outcomes, bool(exported), stored)


class _Reader:
    """Turns columns of cells into values, by the table's decimal mark."""

    def __init__(self, mark: str | None, stated: bool, typed: bool) -> None:
        self.mark, self.stated = mark, stated
        self.typed = typed  # whether it is one of our own DataFrames, whose text is text

    def labels(self, table: RunTable, names: Collection[str]) -> RunTable:
        columns = {}
        for name in (x for x in names if x in table.frame and x != ROLE and not self.typed):
            codes, labels = parse_labels(table.frame[name], self.mark)
            columns[name] = pd.Series(np.array(labels, object)[codes], table.frame.index, object)
        return table.with_columns(columns)

    def numbers(self, table: RunTable, names: Sequence[str], uses: Uses) -> RunTable:
        columns = {}
        for name in names:
            # A factor of n, such as 1.500, is no count, and goes by the table's decimal mark.
            stated = self.stated or bool(self.mark and uses.n_formula and name in uses.n_inputs)
            count = name in (uses.d, uses.n)
            columns[name] = parse_numbers(table.frame[name], self.mark, stated=stated, count=count)
        return table.with_columns(columns)


def _last_rows(
    table: RunTable, last: str, uses: Uses, mark: str | None
) -> tuple[RunTable, list[str]]:
    """Keep each run's final row. Also return the columns that change within a run."""
    last = find_column(table.names, last, "--last")
    axes = list(dict.fromkeys([uses.d, *uses.n_inputs, *uses.axes[2:]]))
    others = [x for x in table.names if x not in (*axes, *uses.metric_inputs, last)]
    final, changing = guessing.last_rows(table.frame, last, axes, others, mark)
    return table.take(final), [last, *changing]


def _with_failed(
    table: RunTable, failed: RunTable, reader: _Reader, uses: Uses, labels: Collection[str]
) -> RunTable:
    """Add the runs that didn't finish. The last value of each is no result."""
    if not len(failed):
        return table
    failed = reader.labels(reader.numbers(failed, [uses.d, *uses.n_inputs], uses), labels)
    results = [name for name in uses.metric_inputs if name not in (uses.d, *uses.n_inputs)]
    failed = failed.with_columns(dict.fromkeys(results, np.nan))
    return replace(table, frame=pd.concat([table.frame, failed.frame]))
