"""The part that each run of a table played in a tuned measurement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hierfeat.cells.cell import REVISION, flatten_into
from hierfeat.cells.options import catalogue
from hierfeat.store.measurements import StoredMeasurement
from hierfeat.store.table import COSTS, LAST_SETTINGS, PILOT, ROLE, Mask, RunTable

# The metric, the threshold and the success rate that are being fitted.
Asked = tuple[str, float | str | None, float | None]


@dataclass(frozen=True)
class Role:
    """`pilot` runs chose the tuned values, and are never fitted. `chosen` runs have the values
    that were chosen at their d, and `other` ones those chosen earlier, or for another question.
    """

    kind: str
    keys: tuple[str, ...]  # the tuned keys

    def __str__(self) -> str:
        return " ".join([self.kind, *self.keys])


def roles_in(table: RunTable) -> dict[Role, Mask]:
    if ROLE not in table.frame:
        return {}
    codes, roles = table.frame[ROLE].factorize()
    return {role: codes == code for code, role in enumerate(roles)}


def distance_from(asked: Asked, measurement: StoredMeasurement) -> int:
    """0 if it had that goal, 1 if only its success rate differs, and 2 otherwise."""
    metric, threshold, success_rate = asked
    if measurement.is_about(metric) and measurement.threshold == threshold:
        return int((measurement.success_rate or 0.5) != (success_rate or 0.5))
    return 2


def preferred_first(
    measurements: Sequence[StoredMeasurement], asked: Asked | None
) -> list[StoredMeasurement]:
    """Put those that answer what is `asked` before the others, which keep their order."""
    return sorted(measurements, key=lambda each: distance_from(asked, each) if asked else 0)


def rows_of(table: RunTable, measurement: StoredMeasurement) -> Mask:
    """Mark the rows that have a measurement's settings, whatever their tuned values."""
    own = _later_keys(measurement.settings) | measurement.settings
    if not {*measurement.over, *(x for x in own if own[x] is not None)} <= {"d", *table.settings}:
        return np.zeros(len(table), bool)
    free = (REVISION, *LAST_SETTINGS, *measurement.over, measurement.axis)
    return table.among({x: [own.get(x)] for x in ("d", *table.settings) if x not in free})


def with_roles(
    table: RunTable, measurements: Sequence[StoredMeasurement], asked: Asked | None = None
) -> RunTable:
    """Add the column ROLE, if one of the measurements tuned any of the rows."""
    roles = np.full(len(table), None, object)
    settled, subjects = np.zeros(len(table), bool), set()
    for each in preferred_first([x for x in measurements if x.over], asked):
        rows, pilots = rows_of(table, each) & ~settled, table.frame[PILOT].to_numpy(bool)
        chosen = _with_values(table, rows, each, [(d, *x) for d, x in each.chosen.items()])
        roles[_with_values(table, rows, each, each.abandoned)] = Role("other", each.over)
        is_first = each.subject not in subjects
        subjects.add(each.subject)
        roles[chosen] = Role("chosen" if is_first else "other", each.over)
        roles[rows & pilots] = Role("pilot", each.over)
        settled |= (rows & pilots) | (chosen & is_first)
    if not any(roles):
        return table
    outcomes = [*table.outcomes[: -len(COSTS)], ROLE, *COSTS]
    return replace(table.with_columns({ROLE: roles}), outcomes=outcomes)


def _with_values(
    table: RunTable, rows: Mask, measurement: StoredMeasurement, places: Sequence[Sequence[float]]
) -> Mask:
    """Mark those of the rows that are at one of these: a d, and then the tuned values."""
    found, own = np.zeros(len(table), bool), table.take(rows)
    for place in places:
        pairs = zip((measurement.axis, *measurement.over), place, strict=True)
        found[rows] |= own.among({key: [value] for key, value in pairs})
    return found


def _later_keys(settings: dict[str, Any]) -> dict[str, Any]:
    """The columns that a release after the note's would give to the note's own cells."""
    columns: dict[str, Any] = {}
    for group in settings.keys() & catalogue.CHOICES:
        # An empty table, such as `trainer.model_args`, has no column.
        flatten_into(group, catalogue.omitted_keys(group, settings[group]), columns)
    return columns
