"""The rule that skips a curve's larger n once its metric has passed a threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from hierfeat.cells.options import BOOLEAN, NULL, NUMBER, TEXT, Option, catalogue, setting, whole
from hierfeat.store.goal import Goal, direction

Values = Sequence[float | None]  # along n, with None where there is no result


@dataclass(frozen=True)
class StoppingRule(Goal):
    """Stop once the goal has been reached on `rungs` consecutive rungs.

    One rung isn't enough: stopping at the first lucky value would bias n* downwards.
    """

    rungs: int = 2
    refine: int = 0  # further rungs that bisect the crossing
    tune_by: str | None = None  # where a rung has several cells, the metric that picks one
    tune_rising: bool = False
    tune_over: tuple[str, ...] = ()
    guessed: bool = False  # nobody gave the direction, so each curve has to show it

    def is_beyond(self, value: float | None) -> bool:
        return value is not None and bool(self.reached(value))

    def rungs_needed(self, values: Values) -> int | None:
        """Return how many rungs the curve climbs, or None if `values` give no reason to stop.

        Only the rungs below the stop decide it, so a resumed curve stops where an undisturbed one
        does.
        """
        rule = self.directed(values)
        if rule is None:
            return None
        streak = 0
        for count, value in enumerate(values, start=1):
            streak = streak + 1 if rule.is_beyond(value) else 0
            if streak == self.rungs:
                return count
        return None

    def directed(self, values: Values) -> "StoppingRule | None":
        """Return the rule in the direction that this curve goes, or None if that isn't clear.

        A curve starts short of its goal. One 0 or 1 may be luck, so two of those must agree. A
        start that contradicts the metric's name may be a ladder that begins too high.
        """
        if not self.guessed:
            return self
        finite = (x for x in values if x is not None and math.isfinite(x))
        start = list(islice(finite, 2))
        start = start if set(start) <= {0, 1} and self.rungs > 1 else start[:1]
        rising = direction(self.metric, start=(start, self.threshold)) if start else None
        return None if rising is None else replace(self, rising=rising, guessed=False)


@dataclass(frozen=True, kw_only=True)
class StopKeys(Option):
    """Stop a curve once its metric has passed a threshold."""

    prefix = "stop."
    threshold: float | None = setting(None, NUMBER | NULL, "null runs every cell")
    metric: str | None = setting(None, TEXT | NULL, "null is test_mse, or a function's `value`")
    rising: bool | None = setting(
        None,
        BOOLEAN | NULL,
        "Whether it rises to the threshold. With null, a curve of your own metric has to show it.",
    )
    rungs: int = setting(
        StoppingRule.rungs, whole(), "Stop after this many rungs in a row have reached it"
    )
    refine: int = setting(0, whole(0, 6), "Then add this many rungs that bisect the crossing")

    def rule(self, default_metric: str) -> StoppingRule | None:
        if self.threshold is None:
            return None
        metric = self.metric or default_metric
        rising = catalogue.rises(metric) if self.rising is None else self.rising
        return StoppingRule(
            metric, self.threshold, bool(rising), self.rungs, self.refine, guessed=rising is None
        )
