"""What a fit takes from `measure` where it isn't told: the metric, the threshold and the rest."""

from collections.abc import Mapping, Sequence
from typing import Any

from hierfeat.analysis.estimation.criteria import parse_threshold
from hierfeat.analysis.reading import Source, stores_of, with_rows_in
from hierfeat.analysis.tables.selecting import rows_where
from hierfeat.errors import InputError
from hierfeat.store.measurements import StoredMeasurement, stored_measurements
from hierfeat.sweeps.tracking.table import read_stores

FOR_K = ("metric", "threshold", "success_rate", "axis")
FOR_BETA = ("metric", "axis")
_NEEDED = {
    "metric": "there is no metric to fit.\nGive --metric. Only a store of `measure` knows its own.",
    "threshold": "k needs --threshold.\nGive one, or --beta for the exponent in n.",
}


def as_measure_had(
    source: Source, given: Mapping[str, Any], names: Sequence[str]
) -> dict[str, Any]:
    """Return the keywords `given`, with those of `names` that are None as `measure` had them.

    Nothing is added to a question that is whole, or where no measurement was of its metric.
    """
    question: dict[str, Any] = dict.fromkeys(names) | dict(given)
    missing = [name for name in names if question[name] is None]
    if _NEEDED.keys().isdisjoint(missing):
        return question
    stores, metric = stores_of(source), question["metric"]
    found = [x for x in stored_measurements(stores) if x.has_whole_goal]
    found = [x for x in found if metric is None or x.is_about(metric)]
    for name in (name for name in names if name not in missing):
        value = parse_threshold(question[name]) if name == "threshold" else question[name]
        found = [each for each in found if getattr(each, name) == value] or found

    def fillings(measurements: Sequence[StoredMeasurement]) -> set[tuple[Any, ...]]:
        return {tuple(getattr(each, name) for name in missing) for each in measurements}

    if len(fillings(found)) > 1:
        # A measurement leaves its note even if its metric was mistyped, or its cells are gone.
        table = read_stores(stores, lambda _: None)  # the fit itself reports any damage
        table = table.take(rows_where(table, question.get("where") or {}))
        found = [x for x in with_rows_in(table, found) if x.metric in table.frame] or found
    if len(choices := fillings(found)) > 1:
        goals = "; ".join(sorted({each.goal for each in found}))
        raise InputError(f"`measure` was given several goals here.\nChoose one of: {goals}.")
    question |= dict(zip(missing, next(iter(choices), ()), strict=False))
    return question | {"axis": None} if "axis" in missing and question["axis"] == "d" else question


def whole_question(
    source: Source, given: Mapping[str, Any], names: Sequence[str]
) -> dict[str, Any]:
    """The same, but raise InputError if the metric or the threshold is still missing."""
    question = as_measure_had(source, given, names)
    for name in names:
        if name in _NEEDED and question[name] is None:
            raise InputError(_NEEDED[name])
    return question
