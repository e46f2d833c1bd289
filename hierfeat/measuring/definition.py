"""A measurement as the user defined it: its checked groups, its budget, and where it is to run."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hierfeat.analysis.estimation.cautions import MINIMUM_D
from hierfeat.analysis.estimation.criteria import Criterion, Threshold, parse_threshold
from hierfeat.cells.config.composer import Composer
from hierfeat.cells.options.catalogue import CHOICES
from hierfeat.cells.options.rules import NULL, is_number, whole
from hierfeat.errors import InputError
from hierfeat.measuring.answers import no_curves
from hierfeat.measuring.groups import Group, Planner
from hierfeat.measuring.keys import is_chosen, refuse_chosen, spans_of, without_chosen
from hierfeat.measuring.probing import Combination, probe
from hierfeat.measuring.ranges import spaced
from hierfeat.measuring.terms import Interval, Question
from hierfeat.sweeps.planning.definition import Sweep, empty_sweep
from hierfeat.sweeps.planning.grid import check_reported, with_needs
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.planning.request import Block, read_request
from hierfeat.sweeps.sweep import backend_for, warning_once

DEFAULT_BUDGET = "30m"
MOST_GROUPS = 200
_UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


@dataclass(frozen=True)
class Measurement:
    groups: list[Group]
    sweep: Sweep  # with no curves, as its jobs choose them
    budget: float  # in seconds

    def prepare_store(self) -> None:
        """Save the user's code as it was read, before any later edit."""
        curves = [Curve([group.sample]) for group in self.groups]
        replace(self.sweep, curves=curves).prepare_store()


def read_budget(budget: str | float) -> float:
    """Return the seconds. From Python, a number is seconds already."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]+)\s*", str(budget))
    seconds = float(match[1]) * _UNITS.get(match[2], 0) if match else budget
    if isinstance(seconds, str) or not is_number(seconds) or seconds <= 0:
        raise InputError(
            f"--budget {budget} is not a length of time.\nGive one as 90s, 30m or 12h."
        )
    return float(seconds)


def read_question(
    metric: str,
    threshold: Threshold,
    rising: bool | None,
    success_rate: float | None,
    precision: float,
    pilot_seeds: int | None = None,
    axis: str = "d",
) -> Question:
    """Return what all the groups ask. It has no d yet."""
    if not (is_number(precision) and 0 < precision < math.inf):
        raise InputError(
            f"--precision {precision} can't be reached.\n"
            "Give the half-width that k's interval should have, such as 0.1."
        )
    if not (isinstance(threshold, str) or is_number(threshold)):
        raise InputError(f"the threshold {threshold} is not a finite number.\nGive one number.")
    if is_chosen(axis) or axis in CHOICES:
        raise InputError(
            f"{axis} can't be the axis.\nName a key that takes a number, such as target.r."
        )
    seeds = (whole(2, 1000) | NULL).check("--pilot-seeds", pilot_seeds)
    return Question(
        metric, parse_threshold(threshold), (), {}, rising, success_rate, precision, seeds, axis
    )


def read_measurement(
    source: str | Mapping[str, Any] | None,
    overrides: Sequence[str],
    question: Question,
    budget: str | float = DEFAULT_BUDGET,
    config_dirs: Sequence[str] = (),
    same_code: bool = False,
) -> Measurement:
    """Check everything that can be checked without running a cell, and write nothing."""
    seconds = read_budget(budget)
    refuse_chosen(word.lstrip("+").partition("=")[0] for word in overrides)
    composer = Composer(config_dirs)
    request = read_request(source, overrides, composer)
    sweep = empty_sweep(request, config_dirs, composer, same_code)
    planner = Planner(composer, sweep.versions)
    blocks = [with_needs(block, question.metric) for block in without_chosen(request.blocks)]
    combinations = [each for block in blocks for each in _combinations(block, question.axis)]
    groups = _labelled(_merged(probe(combinations, question, planner)))
    for group in groups:
        _check(group)
    # How much memory a cell needs is a matter for the job that takes it.
    backend = backend_for(sweep, warning_once())
    backend.check([replace(group.sample, memory=0) for group in groups])
    for index, group in enumerate(groups):
        question = replace(group.question, stack=backend.stack_size(group.sample) or 1)
        groups[index] = replace(group, question=question)
    return Measurement(groups, sweep, seconds)


def _combinations(block: Block, axis: str) -> Iterator[Combination]:
    if axis not in block:
        example = "'d=interval(16,256)'" if axis == "d" else f"{axis}=1,2,4,8"
        raise InputError(f"there is no {axis} to measure over.\nGive one, as in {example}.")
    spans = spans_of(block, axis)
    axes = {key: values for key, values in block.items() if key != axis and key not in spans}
    if (count := math.prod(map(len, axes.values()))) > MOST_GROUPS:
        raise InputError(
            f"the lists give {count:,} groups, and a measurement may have {MOST_GROUPS}.\n"
            "Give fewer values, or an interval to a key that is to be tuned."
        )
    tuned = {key: spans[key] for key in sorted(spans) if key != axis}
    for values in itertools.product(*axes.values()):
        yield Combination(
            dict(zip(axes, values, strict=True)), spans.get(axis) or block[axis], tuned
        )


def _merged(groups: Sequence[Group]) -> list[Group]:
    """Blocks may list further d for a group, and a trainer may lack a key that has a list."""
    merged: dict[str, Group] = {}
    for group in groups:
        first = merged.setdefault(key := repr(sorted(group.settings.items())), group)
        ours, theirs = group.question, first.question
        if isinstance(ours.d, tuple) and isinstance(theirs.d, tuple):
            d = tuple(sorted({*ours.d, *theirs.d}))
            ours, theirs = replace(ours, d=d), replace(theirs, d=d)
        if ours != theirs:
            raise InputError(
                f"two blocks give {group.sample.method} the same settings and different "
                "intervals.\nKeep one of them."
            )
        merged[key] = replace(first, question=theirs)
    return list(merged.values())


def _labelled(groups: Sequence[Group]) -> list[Group]:
    labelled = []
    for group in groups:
        own, method = group.settings, group.sample.method_key
        others = [other.settings for other in groups]
        differing = [
            k for k in group.point if any(x.get(k, own.get(k)) != own.get(k) for x in others)
        ]
        labels = {key: own[key] for key in (method, *differing) if key in own}
        labelled.append(replace(group, labels=labels))
    return labelled


def _check(group: Group) -> None:
    question = group.question
    if isinstance(d := question.d, Interval):
        d = tuple(spaced(d, 4 * MINIMUM_D))
    if len(d) < MINIMUM_D:
        axis = question.axis
        raise InputError(
            f"k needs {MINIMUM_D} values of {axis}, and {group.sample.method} has only "
            f"{axis}={','.join(map(str, d))}.\n"
            f"Give more, or a range as in '{axis}=interval(16,256)'."
        )
    Criterion(no_curves(group, d), question.threshold, question.success_rate)
    if group.sample.metrics:
        check_reported(group.sample, {"--metric": question.metric})
