"""The rule that ends a curve's climb up its n ladder."""

from collections.abc import Sequence
from dataclasses import dataclass

__all__ = ["StoppingRule"]


@dataclass(frozen=True)
class StoppingRule:
    """Stop once `metric` has been beyond `threshold` on `rungs` consecutive rungs.

    One rung isn't enough: stopping at the first lucky value would bias n* downwards.
    """

    metric: str
    threshold: float
    rising: bool = False  # whether the metric improves upwards
    rungs: int = 2

    def is_beyond(self, value: float | None) -> bool:
        if value is None:
            return False
        return value > self.threshold if self.rising else value < self.threshold

    def rungs_needed(self, values: Sequence[float | None]) -> int | None:
        """Return how many rungs the curve climbs, or None if `values` give no reason to stop.

        `values` holds the metric in increasing n, with None where there is no result. Only the
        rungs below the stop decide it, so a resumed curve stops where an undisturbed one does.
        """
        streak = 0
        for count, value in enumerate(values, start=1):
            streak = streak + 1 if self.is_beyond(value) else 0
            if streak == self.rungs:
                return count
        return None
