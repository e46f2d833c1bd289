"""The part that each of a store's rows played in a measurement, as a column of its table.

Pilots are left out of a fit, and so are rows whose values only another note chose. Rows with the
values that the note chose at their d are one group. Any others are as in any store.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from hierfeat.analysis.importing.names import normal_name
from hierfeat.cells.cell import REVISION
from hierfeat.cells.options import catalogue
from hierfeat.store.measurements import FIRST_PILOT_SEED, StoredMeasurement

# It is empty, or one of these words and then the tuned keys, such as `chosen args.lr`.
ROLE = "measure.role"
PILOT, CHOSEN, OTHER = "pilot", "chosen", "other"

Asked = tuple[str, float | str | None]  # the metric and the threshold that are being fitted


def is_about(measurement: StoredMeasurement, metric: str) -> bool:
    return normal_name(measurement.metric) == normal_name(metric)


def preferred_first(
    measurements: Sequence[StoredMeasurement], asked: Asked | None
) -> list[StoredMeasurement]:
    """Put those that answer what is `asked` before the others, which keep their order."""
    return sorted(
        measurements,
        key=lambda each: not (asked and is_about(each, asked[0]) and each.threshold == asked[1]),
    )


def find_roles(
    settings: Sequence[str],
    rows: Sequence[Sequence[str]],
    spell: Callable[[Any], str],
    measurements: Sequence[StoredMeasurement],
    asked: Asked | None,
) -> dict[int, str]:
    """Return the ROLE of each row that has one, by its position.

    A row starts with the values of the `settings`, as `spell` writes them.
    """
    roles: dict[int, str] = {}
    subjects = set()
    for each in preferred_first([x for x in measurements if x.over], asked):
        role = OTHER if each.subject in subjects else CHOSEN
        subjects.add(each.subject)
        for position, pilot in _rows_of(each, settings, rows, spell):
            if position not in roles or (role == CHOSEN and roles[position].startswith(OTHER)):
                roles[position] = " ".join([PILOT if pilot else role, *each.over])
    return roles


def _rows_of(
    measurement: StoredMeasurement,
    names: Sequence[str],
    rows: Sequence[Sequence[str]],
    spell: Callable[[Any], str],
) -> Iterator[tuple[int, bool]]:
    """Yield the position of each row that it ran, and whether that is a pilot."""
    own = measurement.settings
    if not {*measurement.over, *(name for name in own if own[name] is not None)} <= {*names}:
        return
    own, free = _later_keys(own) | own, ("d", "n", "seed", REVISION, *measurement.over)
    wanted = [(column, spell(own.get(x))) for column, x in enumerate(names) if x not in free]
    d, seed, *tuned = (names.index(name) for name in ("d", "seed", *measurement.over))
    for position, row in enumerate(rows):
        if all(row[column] == text for column, text in wanted):
            if int(row[seed]) >= FIRST_PILOT_SEED:
                yield position, True
            elif [_number(row[column]) for column in tuned] == measurement.chosen.get(int(row[d])):
                yield position, False


def _later_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The columns that a release after the note's would give to the note's own cells."""
    return {
        f"{group}.{key}": value
        for group in catalogue.CHOICES
        if group in settings
        for key, value in catalogue.omitted_keys(group, settings[group]).items()
    }


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
