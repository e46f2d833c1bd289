"""A descent apart from its network and optimizer: its rows, its schedule and its progress."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hierfeat.errors import DivergenceError
from hierfeat.numerics.deferred import Tensor
from hierfeat.trainers.stages.epochs import Epochs
from hierfeat.trainers.stages.progress import Progress
from hierfeat.trainers.stages.schedule import Schedule

CHECKPOINT_SECONDS = 60.0


@dataclass
class Course:
    x: Tensor
    y: Tensor
    held_x: Tensor
    held_y: Tensor
    epochs: Epochs
    schedule: Schedule
    validate_every: int
    variance: float  # of the labels, which squared errors are divided by
    diverged: float  # the validation error beyond which it has
    lr: float | None  # at the start
    checkpoint: Path | None
    progress: Progress
    saved: float = field(default_factory=time.monotonic)

    @property
    def has_ended(self) -> bool:
        return self.schedule.has_ended(self.progress)

    @property
    def next_steps(self) -> int:
        """How many there are from the last validation to the next."""
        return min(self.validate_every, self.schedule.limit - self.progress.step)

    @property
    def is_at_best(self) -> bool:
        return self.progress.best_step == self.progress.step

    def advance(self, training_loss: float, squared_error: float) -> bool:
        """Note a validation after `next_steps`, and return whether to cut the rate."""
        if not (loss := squared_error / self.variance) <= self.diverged:
            rate = f" at trainer.lr={self.lr:g}" if self.lr else ""
            raise DivergenceError(f"training diverged{rate}. Lower {'it' if rate else 'the rate'}.")
        self.progress.step += self.next_steps
        self.progress.history.append([self.progress.step, training_loss, loss])
        return self.schedule.judge(self.progress, loss)

    @property
    def wants_checkpoint(self) -> bool:
        return bool(self.checkpoint) and time.monotonic() - self.saved >= CHECKPOINT_SECONDS

    def save(self, network: dict[str, Any], optimizers: Sequence[dict[str, Any]]) -> None:
        """Write a checkpoint, given their `state_dict`s."""
        assert self.checkpoint
        self.progress.save(self.checkpoint, network, optimizers)
        self.saved = time.monotonic()
