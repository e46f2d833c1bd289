"""Plan a few of a group's cells, to find its faults before anything runs."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from hierfeat.cells import experiments
from hierfeat.cells.cell import Cell, config_columns
from hierfeat.cells.config.overrides import Span
from hierfeat.cells.options import POSITIVE, whole
from hierfeat.cells.options.catalogue import FUNCTIONS
from hierfeat.errors import InputError
from hierfeat.measuring.groups import Group, Planner, shared_columns
from hierfeat.measuring.ranges import spaced
from hierfeat.measuring.terms import Interval, Question
from hierfeat.store.limits import LENGTH, MAX_STEPS

Point = dict[str, Any]

_TRIED_N = (4096, 256, 16, 2**16, 2**24)  # a trainer may refuse some n


class Combination(NamedTuple):
    """One combination of the listed values, with its block's d and tuned keys."""

    point: Point
    d: Span | Sequence[Any]
    spans: Mapping[str, Span]

    @property
    def lowest(self) -> Point:
        return self.point | {key: span.low for key, span in self.spans.items()} | {"seed": 0}


def probe(combinations: Sequence[Combination], question: Question, planner: Planner) -> list[Group]:
    """Return a group for each. A key is refused only if none of them has it."""
    composer, builder = planner.composer, planner.builder
    configs = composer.unchecked([combination.lowest for combination in combinations], builder)
    probed = [_probe(*pair, question, planner) for pair in zip(combinations, configs, strict=True)]
    composer.cells([p for _, points in probed for p in points], builder)  # names what has no effect
    return [group for group, _ in probed]


def _probe(
    combination: Combination, config: Mapping[str, Any], question: Question, planner: Planner
) -> tuple[Group, list[Point]]:
    """Return the group, and all the keys of some of its cells."""
    (point, d, spans), lowest, axis = combination, combination.lowest, question.axis
    others = []
    if isinstance(d, Span):
        tried = spaced(_dimensions(d, config), 5) if axis == "d" else [d.low, d.high]
        first, sample = _first_cell(lowest, axis, tried, planner)
        with contextlib.suppress(InputError):  # a d that is refused is the proposer's to find
            others.append(_first_cell(lowest, axis, tried[::-1], planner)[1])
    else:
        checked = [(whole() if axis == "d" else POSITIVE).check(axis, each) for each in d]
        tried = sorted(set(checked if axis == "d" else d))
        (first, sample), *rest = (_first_cell(lowest, axis, [each], planner) for each in tried)
        others = [cell for _, cell in rest]
    highest = first | {key: span.high for key, span in spans.items()} | {"seed": 1}
    others.append(_first_cell(highest, axis, [first[axis]], planner, _TRIED_N[::-1])[1])

    columns = config_columns(sample.config)
    if axis not in columns:
        planner.composer.cells([first], planner.builder)  # which names a key that is misspelt
        raise InputError(f"{sample.method} has no {axis}.\nChoose another --axis, or leave it out.")
    allowed: Interval | tuple[float, ...] = tuple(tried)
    if isinstance(d, Span):
        allowed = _dimensions(d, config) if axis == "d" else _interval(d, columns[axis])
    question = replace(
        question,
        d=allowed,
        tuned={key: _interval(span, columns[key]) for key, span in spans.items() if key in columns},
        fixed_d=None if axis == "d" else sample.d,
        one_seed=experiments.ignores_its_seed(columns),
        lengthens=_has_usual_length(columns) and LENGTH not in {*lowest, axis},
    )
    group = Group(question, point, sample, planner)
    for other in others:
        _check_alike(group, other)
    # A function must be told of each axis that the measurement moves along.
    has_function = not sample.config.keys().isdisjoint(FUNCTIONS)
    moved = [{"d": c.d, "n": c.n} for c in others] if has_function else []
    return group, [first, *(first | place for place in moved)]


def _has_usual_length(columns: Mapping[str, Any]) -> bool:
    """A user's own trainer may have a key of that name, with another meaning."""
    return columns.get(LENGTH) == 1 and MAX_STEPS in columns


def _dimensions(span: Span, config: Mapping[str, Any]) -> Interval:
    """The ends are moved inwards, to values that the target allows."""
    step = 1 if config.get("function") else experiments.dimension_step(config_columns(config))
    low, high = step * math.ceil(span.low / step), step * math.floor(span.high / step)
    if low > high:
        what = f"multiple of {step}, which the target needs" if step > 1 else "whole number"
        raise InputError(f"d={span} holds no {what}.\nGive a wider interval.")
    return Interval(low, high, step)


def _first_cell(
    point: Point, axis: str, ds: Sequence[float], planner: Planner, ns: Sequence[int] = _TRIED_N
) -> tuple[Point, Cell]:
    """Return the first cell that planning accepts, or raise the first refusal."""
    refusals = []
    for tried in (point | {axis: d, "n": n} for d in ds for n in ns):
        try:
            return tried, planner.cell(tried)
        except InputError as error:
            refusals.append(error)
    raise refusals[0]


def _interval(span: Span, planned: Any) -> Interval:
    """Planning makes a float of a whole number where the key's default or type is one."""
    counts = all(type(value) is int for value in (span.low, span.high, planned))
    return Interval(span.low, span.high, 1 if counts else None)


def _check_alike(group: Group, other: Cell) -> None:
    ours, theirs = (
        group.settings,
        shared_columns(config_columns(other.config), group.question),
    )
    if key := next((key for key in ours | theirs if ours.get(key) != theirs.get(key)), None):
        raise InputError(
            f"{key} changes from cell to cell, and cells that differ in it have no k in common.\n"
            f"Give it one value, or arithmetic in d without ${{...}}, as in '{key}=2*d'."
        )
