"""The base of the trainers that have two stages, each on samples of its own."""

from dataclasses import dataclass

from hierfeat.cells.options import AUTO, NULL, POSITIVE, TEXT, setting, whole
from hierfeat.cells.options.arithmetic import evaluate_count
from hierfeat.errors import InputError
from hierfeat.trainers.base import Trainer

COUNT = whole() | TEXT | NULL


@dataclass(frozen=True, kw_only=True)
class TwoStageTrainer(Trainer):
    n1: int | str | None = setting(
        None, COUNT, "The first stage's samples. null is the rest of n, or half."
    )
    n2: int | str | None = setting(
        None, COUNT, "The second's, such as min(n/2,16384). Given both, n is their sum."
    )

    def split(self, n: int, d: int) -> tuple[int, int]:
        """Return the two stages' numbers of samples."""
        n1, n2 = self._counts(n, d)
        if min(n1, n2) < 1:
            raise InputError(
                f"n={n} leaves no samples for one of the two stages (n1={n1}, n2={n2}).\n"
                "Raise n, or give both trainer.n1 and trainer.n2."
            )
        if n1 + n2 != n and self._counts(n1 + n2, d) != (n1, n2):
            raise InputError(
                f"trainer.n1 and trainer.n2 depend on n, and add up to {n1 + n2} at n={n}.\n"
                "Give only one of them, and the other is the rest of n."
            )
        return n1, n2

    def _counts(self, n: int, d: int) -> tuple[int, int]:
        n1 = None if self.n1 is None else evaluate_count("trainer.n1", self.n1, d, n)
        n2 = None if self.n2 is None else evaluate_count("trainer.n2", self.n2, d, n)
        if n1 is None:
            n1 = n - (n // 2 if n2 is None else n2)
        return n1, n - n1 if n2 is None else n2

    def samples(self, n: int, d: int) -> int:
        return sum(self.split(n, d))


@dataclass(frozen=True, kw_only=True)
class StepTrainer(TwoStageTrainer):
    """A trainer whose first stage is a gradient step."""

    eta1: float | str = setting(
        "auto",
        POSITIVE | AUTO,
        "The step's rate. auto gives pre-activations of root mean square 1.",
    )
