"""The table of runs, which `measure`, `fit`, `report` and `export` all read.

Its values are typed, and it says which columns are settings, so that no reader has to guess. A
store gives it directly, and `analysis/importing` makes it from other people's files.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hierfeat.cells.cell import NUMERICS_VERSION, TUNED_PREFIX, config_columns
from hierfeat.cells.options import catalogue
from hierfeat.errors import InputError
from hierfeat.store.labels import Label, as_label, as_text, label_order
from hierfeat.store.measurements import is_pilot
from hierfeat.store.mixing import Unmixed, tell_changes
from hierfeat.store.records import Failure, OnDamage, Record, Store
from hierfeat.store.summaries import remembered
from hierfeat.store.tunings import StoredTuning

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Mask = NDArray[np.bool_]
Coded = tuple[Integers, list[Label]]  # each row's position in the distinct values, and those values

AXES = ("d", "n", "seed")
# The outcomes are the columns from just after LAST_SETTINGS to the end of COSTS. That is how the
# importer tells a user's own metric from a setting in an export.
LAST_SETTINGS = ("predicted", "numerics")
COSTS = ("seconds", "memory_mb")
CHANGES = "local_changes"  # the user's edits to hierfeat
ID = "id"
STATE = "run.state"
CAUSE = "run.cause"  # why a run failed or was lost
NEVER_BEGUN = "it was never begun"  # the cause of a cell that was lost with its job
PILOT = "run.pilot"  # whether its seed was one of those that `measure` tunes on
ROLE = "measure.role"  # a `Role`, or None for a run that no measurement tuned
DONE, DIVERGED, FAILED, LOST = "done", "diverged", "failed", "lost"
BOOKKEEPING = (ID, STATE, CAUSE, PILOT, CHANGES)


@dataclass(frozen=True)
class RunTable:
    """A row for each run. The frame's index names a row in messages, as in `line 7`."""

    frame: pd.DataFrame
    settings: Sequence[str]  # the columns that say which experiment a row is, but for its axes
    outcomes: Sequence[str]  # those that are known to say what came of it
    declared: bool = True  # False where the importer had to guess which columns are settings
    tunings: Sequence[StoredTuning] = ()  # of the sweeps that ran it

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def names(self) -> list[str]:
        """The columns that a user may name."""
        return [name for name in self.frame.columns if name not in (STATE, CAUSE, PILOT)]

    @property
    def finished(self) -> Mask:
        return self.frame[STATE].isin((DONE, DIVERGED)).to_numpy()

    @property
    def begun(self) -> Mask:
        """A cell that its job never reached says nothing about how it would have ended."""
        causes = self.frame[CAUSE] if CAUSE in self.frame else pd.Series("", self.frame.index)
        return (causes != NEVER_BEGUN).to_numpy()

    def take(self, rows: Any) -> "RunTable":
        return replace(self, frame=self.frame[rows])

    def compact(self) -> "RunTable":
        """Leave out the settings and outcomes that none of its rows has."""
        used = {*self.frame.columns[self.frame.notna().any()], *LAST_SETTINGS, *COSTS}
        settings, outcomes = ([x for x in xs if x in used] for xs in (self.settings, self.outcomes))
        return replace(self, settings=settings, outcomes=outcomes)

    def with_columns(self, columns: Mapping[str, Any]) -> "RunTable":
        return replace(self, frame=self.frame.assign(**columns))

    def place(self, rows: Any) -> str:
        """Name the first of these rows."""
        return f"{self.frame.index.name} {self.frame.index[rows][0]}"

    def numbers(self, name: str) -> Floats:
        """A column, with NaN where it is empty."""
        try:
            return self.frame[name].to_numpy(dtype=float, na_value=np.nan)
        except (ValueError, TypeError):
            text = next(x for x in self.frame[name] if not isinstance(x, int | float | None))
            raise InputError(
                f"column {name!r} has {str(text)[:40]!r}, which isn't a number.\n"
                "Choose another column, or leave those rows out with --where."
            ) from None

    def coded(self, name: str) -> Coded:
        """A column's distinct values are in the order of `label_order`."""
        values = self.frame[name].to_numpy(dtype=object)
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        labels = [as_label(value) for value in distinct]
        for code in [code for code, label in enumerate(labels) if label in (0, 1)]:
            # Python takes True for 1, and a setting doesn't.
            rows = np.flatnonzero(codes == code)
            truths = np.array([value is True or value is False for value in values[rows]])
            codes[rows[truths]] = len(labels)
            labels[code] = int(labels[code] or 0)
            labels.append(bool(labels[code]))
        used = np.flatnonzero(np.bincount(codes, minlength=len(labels)))
        ordered = dict(sorted({label_order(labels[i]): labels[i] for i in used}.items()))
        position = {key: i for i, key in enumerate(ordered)}
        positions = np.array([position.get(label_order(x), 0) for x in labels], np.intp)
        return positions[codes], list(ordered.values())

    def among(self, grid: Mapping[str, Sequence[Any]]) -> Mask:
        """Mark the rows that have one of the grid's values in each of its columns."""
        rows = np.ones(len(self), bool)
        for name in grid.keys() & set(self.frame.columns):
            codes, labels = self.coded(name)
            wanted = {label_order(as_label(value)) for value in grid[name]}
            rows &= np.array([label_order(label) in wanted for label in labels], bool)[codes]
        return rows


def _columns(records: Iterable[Record]) -> dict[str, Any]:
    """The table as JSON, with its rows ordered by the settings, then d, n and seed."""
    found: set[str] = set()
    measured: set[str] = set()
    pairs = [(record, record.settings()) for record in records]
    for _, settings in pairs:
        found.update(settings)
    taken, rows = {*found, *BOOKKEEPING, ROLE}, []
    for record, settings in pairs:
        outcomes = {f"returned.{x}" if x in taken else x: v for x, v in record.outcomes().items()}
        measured.update(outcomes)
        facts = {
            ID: record.id,
            STATE: DIVERGED if record.diverged else DONE,
            PILOT: is_pilot(settings["seed"], record.pilot),
            CHANGES: record.changes(),
        }
        rows.append(settings | outcomes | facts)
    keys = [name for name in catalogue.CHOICES if name in found]
    keys += [*sorted(found - {*AXES, *catalogue.CHOICES, *LAST_SETTINGS}), *LAST_SETTINGS]
    if len({row[CHANGES] for row in rows}) > 1:
        measured.add(CHANGES)
    results = [name for name in catalogue.metrics() if name in measured]
    results += sorted(measured - {*results, *COSTS}, key=lambda x: (x.startswith(TUNED_PREFIX), x))
    results += COSTS
    rows.sort(key=lambda row: ([as_text(row.get(x)) for x in keys], [row[x] for x in AXES]))
    columns = {x: [row.get(x) for row in rows] for x in (*AXES, *keys, *results, *BOOKKEEPING)}
    return {"columns": columns, "settings": keys, "outcomes": results}


def _table(columns: Mapping[str, list[Any]], settings: list[str], outcomes: list[str]) -> RunTable:
    index = pd.RangeIndex(1, len(columns[ID]) + 1, name="record")
    return RunTable(pd.DataFrame(dict(columns), index, dtype=object), settings, outcomes)


def table_of(records: Iterable[Record]) -> RunTable:
    return _table(**_columns(records))


def finished_runs(stores: Sequence[Store], on_damage: OnDamage) -> RunTable:
    """The table of whole stores' records. One large store's is kept until its records change."""
    if len(stores) != 1:
        return table_of(Unmixed(stores, on_damage).all())

    def summarise(on_damage: OnDamage) -> list[Any]:
        return [_columns(records := Unmixed(stores, on_damage)), records.sources.to_json()]

    content, used = remembered(stores[0], "table", ["records", "versions"], summarise, on_damage)
    tell_changes(stores, used, on_damage)
    return _table(**content)


def with_unfinished(table: RunTable, state: str, failures: Iterable[Failure]) -> RunTable:
    """Add a row for each of these cells that the table lacks, in the state FAILED or LOST."""
    known = set(table.frame[ID])
    rows: dict[str, dict[str, Any]] = {}
    for failure in (failure for failure in failures if failure.id not in known):
        row = config_columns(failure.config)
        look = catalogue.look(str(row.get("trainer")))
        row |= {"predicted": bool(look and look.predicted), "numerics": NUMERICS_VERSION}
        rows[failure.id] = row
        row |= {ID: failure.id, STATE: state, CAUSE: failure.cause}
        row[PILOT] = is_pilot(row["seed"], failure.pilot)
    if not rows:
        return table
    added = sorted({name for row in rows.values() for name in row} - {*table.frame.columns})
    columns = {x: table.frame[x].tolist() for x in table.frame.columns}
    columns |= {name: [None] * len(table) for name in added}
    columns = {x: old + [row.get(x) for row in rows.values()] for x, old in columns.items()}
    settings = [*table.settings[: -len(LAST_SETTINGS)], *added, *LAST_SETTINGS]
    return _table(columns, settings, list(table.outcomes))
