"""`hierfeat.measure`: a function or settings in, and each group's exponent out."""

from collections.abc import Sequence
from typing import Any

from hierfeat.analysis.estimation.criteria import Threshold
from hierfeat.api.sweeping import Experiment, as_sweep_file
from hierfeat.cells.config.overrides import Span
from hierfeat.errors import InputError
from hierfeat.measuring.answers import Measured, as_tables
from hierfeat.measuring.definition import DEFAULT_BUDGET, read_measurement, read_question
from hierfeat.measuring.following import INTERRUPTED, run_measurement
from hierfeat.measuring.keys import refuse_chosen
from hierfeat.measuring.telling import tell_endings, without_repeats
from hierfeat.measuring.terms import Question
from hierfeat.messages import log, showing_messages


def interval(low: float, high: float) -> str:
    """For `measure`: the range in which it chooses d, or tunes another key."""
    return str(Span(low, high))


@showing_messages()
@without_repeats()
def measure(
    experiment: Experiment = None,
    /,
    *,
    metric: str,
    threshold: Threshold,
    direction: str | None = None,
    rising: bool | None = None,
    success_rate: float | None = None,
    precision: float = Question.precision,
    pilot_seeds: int | None = None,
    axis: str = "d",
    budget: str | float = DEFAULT_BUDGET,
    config_dirs: Sequence[str] = (),
    same_code: bool = False,
    **settings: Any,
) -> list[Measured]:
    """Run cells until each group's k is known to `precision`, and return what `fit` would.

    `experiment` and `settings` are as for `sweep`, without n and seeds, and with intervals such as
    `d=interval(16, 256)`. `budget` is seconds, or text such as "30m". Each exponent also has its
    `ending`, and in `tuned` each tuned key's values by d and their exponent. Ctrl-C shows the
    answer so far, and raises KeyboardInterrupt.
    """
    refuse_chosen(settings)
    question = read_question(
        metric, threshold, _rises(direction, rising), success_rate, precision, pilot_seeds, axis
    )
    with as_sweep_file(experiment, settings, config_dirs) as (content, folders):
        measurement = read_measurement(content, [], question, budget, folders, same_code)
        measured = run_measurement(measurement, f"hierfeat.measure(metric={metric!r}, ...)")
    if interrupted := any(each.ending == INTERRUPTED for each in measured):
        log.info(as_tables(measured))
    tell_endings(measured)
    if interrupted:
        raise KeyboardInterrupt
    return measured


def _rises(direction: str | None, rising: bool | None) -> bool | None:
    if direction is None:
        return rising
    if direction not in ("falling", "rising") or rising not in (None, direction == "rising"):
        raise InputError(
            f"direction={direction!r} can't be used.\n"
            "Give 'falling' or 'rising', and leave out `rising`."
        )
    return direction == "rising"
