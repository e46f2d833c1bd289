"""The keys of a sweep that `measure` chooses for itself, and those that take an interval."""

import math
from collections.abc import Iterable, Sequence

from hierfeat.cells.config.overrides import Span
from hierfeat.cells.options.catalogue import CHOICES
from hierfeat.errors import InputError
from hierfeat.messages import note
from hierfeat.sweeps.planning.request import Block

MOST_TUNED = 2
_CURES = {
    "n": "Remove it, or use `hierfeat sweep` for a grid of your own.",
    "seed": "Remove it. --precision decides how many seeds are run.",
    "stop": "Remove it. --metric, --threshold and --direction say where a curve stops.",
    "tune": "Remove it, and give the key an interval, as in trainer.lr=interval(1e-4,1).",
}


def is_chosen(key: str) -> bool:
    return key.partition(".")[0] in _CURES


def refuse_chosen(typed: Iterable[str]) -> None:
    if key := next(filter(is_chosen, typed), None):
        raise InputError(f"`measure` chooses {key} itself.\n{_CURES[key.partition('.')[0]]}")


def without_chosen(blocks: Sequence[Block]) -> list[Block]:
    """A file that was written for `sweep` has such keys."""
    if aside := dict.fromkeys(key for block in blocks for key in block if is_chosen(key)):
        note(f"set aside, as `measure` chooses them itself: {', '.join(aside)}.")
    return [{key: values for key, values in block.items() if key not in aside} for block in blocks]


def spans_of(block: Block, axis: str) -> dict[str, Span]:
    """Return the block's intervals, checked."""
    spans = {}
    for key, values in block.items():
        for span in (value for value in values if isinstance(value, Span)):
            if len(values) > 1:
                raise InputError(f"{key} has an interval among other values.\nKeep one interval.")
            if key in (*CHOICES, "keep"):
                raise InputError(f"{key} is not a number, so it has no interval.\nList its values.")
            if not 0 < span.low < span.high < math.inf:
                raise InputError(
                    f"{key}={span} can't be searched in its logarithm.\n"
                    "Give two positive numbers, with the smaller first."
                )
            spans[key] = span
    if "d" in spans and axis != "d":
        raise InputError(f"d has an interval, but the axis is {axis}.\nGive d a value, or a list.")
    if len(tuned := sorted(spans.keys() - {axis})) > MOST_TUNED:
        raise InputError(
            f"{', '.join(tuned)} all have intervals, and at most {MOST_TUNED} keys can be tuned.\n"
            "Give the others a value."
        )
    return spans
