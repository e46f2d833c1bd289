"""What has come of a group's cells: its records, and the runs that the proposer is shown."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from hierfeat.cells.cell import NUMERICS_VERSION, REVISION, Cell, config_columns
from hierfeat.errors import InputError
from hierfeat.measuring.groups import Group, shared_columns
from hierfeat.measuring.terms import Run, Values
from hierfeat.store.records import Record
from hierfeat.sweeps.planning.ladder import Curve

Place = tuple[int, int, int, Values]  # d, n as it was asked for, the seed and the tuned values

MOST_LOSSES = 2


@dataclass
class Ledger:
    group: Group
    runs: dict[Place, Run] = field(default_factory=dict)
    records: dict[str, tuple[Place, Record]] = field(default_factory=dict)  # by ID
    losses: Counter[Place] = field(default_factory=Counter)

    @property
    def progress(self) -> int:
        """It grows whenever something is learned."""
        return len(self.runs) + self.losses.total()

    @property
    def has_results(self) -> bool:
        return any(math.isfinite(run.value) for run in self.runs.values())

    @property
    def wanted(self) -> dict[str, str]:
        """The metric that its curves must report, by the option that asks for it."""
        return {"--metric": self.group.question.metric}

    def add(self, place: Place, record: Record) -> None:
        if place in self.runs:
            return
        if record.id in self.records:  # counted twice, one run would pass for two that agree
            self.give_up(place, f"the trainer takes n={place[1]} as n={record.config['n']}")
            return
        metric = self.group.question.metric
        value = record.numbers().get(metric, math.inf if record.diverged else math.nan)
        cause = f"it reported no {metric}" if math.isnan(value) else ""
        self.records[record.id] = place, record
        self.runs[place] = Run(*place, value, record.seconds, cause)

    def give_up(self, place: Place, cause: str) -> None:
        self.runs.setdefault(
            place, Run(*place, math.nan, cause=cause.partition("\n")[0].rstrip("."))
        )

    def lose(self, place: Place, cause: str) -> None:
        self.losses[place] += 1
        if self.losses[place] >= MOST_LOSSES:
            self.give_up(place, cause)

    def check_metric(self) -> None:
        """Raise InputError if the records show that the metric is not reported."""
        if self.has_results:
            return
        records = [record for _, record in self.records.values()]
        cells = [Cell(record.config) for record in records]
        results = {cell.id: record.numbers() for cell, record in zip(cells, records, strict=True)}
        if cells and (message := Curve(cells, metrics=self.wanted).unreported(results)):
            raise InputError(message)


def read_ledgers(groups: Sequence[Group], records: Iterable[Record]) -> list[Ledger]:
    """Give each group the records that have its settings, whichever command ran them."""
    ledgers = [(Ledger(group), _settings(group)) for group in groups]
    for record in (record for record in records if record.numerics == NUMERICS_VERSION):
        columns = config_columns(record.config)
        for ledger, settings in ledgers:
            group = ledger.group
            alike = shared_columns(columns, group.question.tuned) == settings
            if alike and (values := group.values(columns)) is not None:
                place = (columns["d"], columns["n"], columns["seed"], values)
                stale = group.planner.versions.store.is_stale(record, group.sample)
                if not (stale or _is_outdated(record, group, place)):
                    ledger.add(place, record)
    for ledger, _ in ledgers:
        ledger.check_metric()
    return [ledger for ledger, _ in ledgers]


def _settings(group: Group) -> dict[str, Any]:
    """As its records are read, with any keys that later versions of its code have added."""
    columns = group.planner.versions.store.version_index.complete_columns(group.settings)
    return shared_columns(columns, group.question.tuned)


def _is_outdated(record: Record, group: Group, place: Place) -> bool:
    if group.sample.method_key == "function":  # whose cells all have the same revision
        return bool(record.config.get(REVISION, 0) < group.sample.config.get(REVISION, 0))
    try:
        return bool(record.config.get(REVISION, 0) < group.cell(*place).config.get(REVISION, 0))
    except InputError:
        return False
