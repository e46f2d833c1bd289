"""Whether a run ended because it had taken all the steps that it was allowed."""

from collections.abc import Mapping
from typing import Any

MAX_STEPS = "trainer.max_steps"  # a number, or `auto`
LENGTH = "trainer.length"  # multiplies the limit that `auto` stands for
AUTO_LIMIT = "tuned.max_steps"  # what `auto` came out as
STEPS = "tuned.steps"


def _count(value: object) -> int | None:
    """A table's empty cell is None or NaN."""
    return int(value) if isinstance(value, int | float) and 0 <= value < float("inf") else None


def set_limit(run: Mapping[str, Any]) -> int | None:
    """The number that the run's settings give as its limit, or None under `auto`.

    `run` is a row of the table of runs, or `record.settings() | record.outcomes()`.
    """
    return _count(run.get(MAX_STEPS))


def step_limit(run: Mapping[str, Any]) -> int | None:
    """The most steps that the run could take, or None if its trainer has no such limit."""
    limit = set_limit(run)
    return _count(run.get(AUTO_LIMIT)) if limit is None else limit


def met_limit(run: Mapping[str, Any]) -> bool:
    steps, limit = _count(run.get(STEPS)), step_limit(run)
    return steps is not None and limit is not None and steps >= limit
