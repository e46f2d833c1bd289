"""A store's records as rows of text, and as CSV."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, TextIO

from hierfeat.analysis.importing.spelling import as_text, defuse
from hierfeat.analysis.tables.measured import ROLE, Asked, find_roles
from hierfeat.cells.cell import TUNED_PREFIX
from hierfeat.cells.options import catalogue
from hierfeat.cells.options.catalogue import CHOICES
from hierfeat.store.measurements import stored_measurements
from hierfeat.store.mixing import Unmixed
from hierfeat.store.records import OnDamage, Record, Store
from hierfeat.store.summaries import remembered

AXES = ("d", "n", "seed")
# An export's measured columns are those from just after LAST_SETTINGS to the end of COSTS. That
# is how its reader tells a user's own metric from a setting.
LAST_SETTINGS = ("predicted", "numerics")
COSTS = ("seconds", "memory_mb")
CHANGES = "local_changes"  # a column only where the rows differ in it


def tabulate(records: Iterable[Record], with_id: bool = False) -> tuple[list[str], list[list[str]]]:
    """Return a header and a row for each record, ordered by the settings, then d, n and seed."""
    settings: set[str] = set()
    outcomes: set[str] = set()
    rows = []
    for record in records:
        chosen, measured = record.settings(), record.outcomes()
        settings.update(chosen)
        outcomes.update(measured)
        rows.append({name: as_text(value) for name, value in (chosen | measured).items()})
        rows[-1] = {"id": record.id, CHANGES: record.changes()} | rows[-1]
    if len({row[CHANGES] for row in rows}) > 1:
        outcomes.add(CHANGES)
    keys = [name for name in CHOICES if name in settings]
    keys += sorted(settings - {*AXES, *CHOICES, *LAST_SETTINGS})
    keys += LAST_SETTINGS
    results = [name for name in catalogue.metrics() if name in outcomes]
    results += sorted(
        outcomes - {*results, *COSTS, *settings}, key=lambda x: (x.startswith(TUNED_PREFIX), x)
    )
    header = [*AXES, *keys, *results, *COSTS, *["id"] * with_id]
    table = [[row.get(name, "") for name in header] for row in rows]
    table.sort(key=lambda row: (row[3 : 3 + len(keys)], [float(cell) for cell in row[:3]]))
    return header, table


def tabulate_stores(
    stores: Sequence[Store], on_damage: OnDamage, with_id: bool = False, asked: Asked | None = None
) -> tuple[list[str], list[list[str]]]:
    """The same for whole stores. One large store's table is kept until its records change."""
    if len(stores) != 1:
        return with_roles(*tabulate(records_of(stores, on_damage), with_id), stores, asked)

    def summarise(on_damage: OnDamage) -> list[Any]:
        return [*tabulate(records := Unmixed(stores, on_damage), with_id), records.files]

    name = "table-with-ids" if with_id else "table"
    header, rows, files = remembered(stores[0], name, ["records", "versions"], summarise, on_damage)
    Unmixed(stores, on_damage).tell_changes(files)
    return with_roles(header, rows, stores, asked)


def with_roles(
    header: list[str], rows: list[list[str]], stores: Sequence[Store], asked: Asked | None = None
) -> tuple[list[str], list[list[str]]]:
    """Add the column ROLE, if one of the stores' measurements tuned any of these rows."""
    settings = header[: header.index(LAST_SETTINGS[0])]
    if not (roles := find_roles(settings, rows, as_text, stored_measurements(stores), asked)):
        return header, rows
    at = header.index(COSTS[0])
    rows = [[*row[:at], roles.get(position, ""), *row[at:]] for position, row in enumerate(rows)]
    return [*header[:at], ROLE, *header[at:]], rows


def records_of(stores: Sequence[Store], on_damage: OnDamage) -> Iterator[Record]:
    """Yield the records of several stores that belong in one table, and tell of stale ones."""
    yield from (records := Unmixed(stores, on_damage))
    records.tell_changes(records.files)


def write_csv(header: Sequence[str], rows: Iterable[Sequence[str]], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(defuse, header))
    defused = cache(defuse)  # most cells repeat
    writer.writerows(map(defused, row) for row in rows)
