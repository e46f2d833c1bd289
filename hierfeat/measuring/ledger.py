"""What has come of a group's cells: its records, and the runs that the proposer is shown."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hierfeat.cells.cell import NUMERICS_VERSION, REVISION, Cell, config_columns
from hierfeat.cells.options.rules import is_number
from hierfeat.errors import InputError
from hierfeat.measuring.groups import Group, shared_columns
from hierfeat.measuring.lengths import is_tried
from hierfeat.measuring.ranges import is_asked
from hierfeat.measuring.terms import Place, Run
from hierfeat.store.limits import LENGTH
from hierfeat.store.records import OnDamage, Record, Store
from hierfeat.store.table import NEVER_BEGUN
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.tracking.journal import cause_pattern
from hierfeat.sweeps.tracking.table import unfinished_cells


@dataclass
class Ledger:
    group: Group
    runs: dict[Place, Run] = field(default_factory=dict)
    records: dict[str, Record] = field(default_factory=dict)  # by ID
    # The cells that failed before this command, the smallest first, by the kind of their cause.
    earlier: dict[str, list[Place]] = field(default_factory=dict)

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """As its records are read, with any keys that later versions of its code have added."""
        index = self.group.planner.versions.store.version_index
        return shared_columns(index.complete_columns(self.group.settings), self.group.question)

    def place_of(self, columns: Mapping[str, Any]) -> Place | None:
        """Where a cell belongs, if it has this group's settings and a d that was asked for."""
        group = self.group
        if shared_columns(columns, group.question) != self._settings:
            return None
        d, values = columns.get(group.question.axis, math.nan), group.values(columns)
        if values is None or not (is_number(d) and is_asked(group.question, d)):
            return None
        if not is_tried(length := columns[LENGTH] if group.question.lengthens else 1):
            return None
        place = (d, columns["n"], columns["seed"], values, length)
        return None if _is_outdated(columns, group, place) else place

    @property
    def failures(self) -> list[Run]:
        return [run for run in self.runs.values() if run.has_failed]

    def add(self, place: Place, record: Record) -> None:
        if place not in self.runs:
            self.records[record.id] = record
            self.runs[place] = self.group.run_of(place, record)

    def check_metric(self) -> None:
        """Raise InputError if the records show that the metric is not reported."""
        if any(math.isfinite(run.value) for run in self.runs.values()):
            return
        records = list(self.records.values())
        cells = [Cell(record.config) for record in records]
        results = {cell.id: record.numbers() for cell, record in zip(cells, records, strict=True)}
        if cells and (message := Curve(cells, metrics=self.group.wanted).unreported(results)):
            raise InputError(message)


def read_ledgers(groups: Sequence[Group], store: Store, on_damage: OnDamage) -> list[Ledger]:
    """Give each group the records and failures with its settings, whichever command ran them."""
    ledgers, done = list(map(Ledger, groups)), set()
    for record in store.records(on_damage):
        done.add(record.id)
        columns = config_columns(record.config)
        for ledger in ledgers if record.numerics == NUMERICS_VERSION else ():
            place = ledger.place_of(columns)
            group = ledger.group
            if place and not group.planner.versions.store.is_stale(record, group.sample):
                ledger.add(place, record)
    failures = [x for each in unfinished_cells(store, done, on_damage).values() for x in each]
    failures.sort(key=lambda x: (x.config["d"], x.config["n"]))
    for ledger in ledgers:
        ledger.check_metric()
        for failure in failures:
            place = ledger.place_of(config_columns(failure.config))
            if place and place not in ledger.runs and failure.cause != NEVER_BEGUN:
                ledger.runs[place] = Run.without_result(place, failure.cause)
                ledger.earlier.setdefault(cause_pattern(failure.cause), []).append(place)
    return ledgers


def _is_outdated(columns: Mapping[str, Any], group: Group, place: Place) -> bool:
    if group.sample.method_key == "function":  # whose cells all have the same revision
        return bool(columns.get(REVISION, 0) < group.sample.config.get(REVISION, 0))
    try:
        return bool(columns.get(REVISION, 0) < group.cell(*place).config.get(REVISION, 0))
    except InputError:
        return False
