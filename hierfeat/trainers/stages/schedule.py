"""When a descent cuts its rate, and when it ends. It sees only the validation errors."""

from dataclasses import dataclass

from hierfeat.trainers.stages.progress import Progress

RATE_CUT = 0.25
CUTS = 3  # training ends when it stalls after this many

# Errors are shares of the labels' variance.
# Times a constant's error. Between them the run may be on a plateau. Above, its rate is too high.
PLATEAU = 0.5, 4
SOLVED = 1e-3  # below which little is left to gain
EXACT = 1e-9  # and nothing
PROGRESS = 0.01  # the least fall in the error that counts, as a share of it
PLATEAU_PATIENCE = 5


@dataclass(frozen=True)
class Schedule:
    patience: int  # in steps
    length: int
    limit: int
    epoch: float  # in steps
    baseline: float  # the validation error of the training labels' mean
    noise: float  # the part of it that no model can remove

    def has_ended(self, progress: Progress) -> bool:
        return progress.step >= self.limit or progress.cuts > CUTS or progress.best_loss < EXACT

    def judge(self, progress: Progress, loss: float) -> bool:
        """Note the validation error at `progress.step`, and return whether to cut the rate."""
        if loss < progress.best_loss:
            progress.best_loss, progress.best_step = loss, progress.step
        if loss < progress.to_beat:
            progress.to_beat, progress.since = loss - self._least_gain(loss), progress.step
        if progress.step < progress.since + self._wait(progress):
            return False
        if not (progress.cuts or progress.best_loss < SOLVED):
            progress.first_stall = min(progress.first_stall, progress.step)
            if progress.step < self.length * progress.first_stall:
                return False
        progress.cuts, progress.since = progress.cuts + 1, progress.step
        return True

    def _least_gain(self, loss: float) -> float:
        return loss / 2 if loss < SOLVED else PROGRESS * max(loss - self.noise, loss / 10)

    def _wait(self, progress: Progress) -> float:
        """The steps without progress after which the run has stalled."""
        if progress.best_loss < SOLVED:
            return self.length * self.patience / (4 if progress.cuts else 2)
        if progress.cuts:
            return max(self.patience / 2, progress.since / 20, self.epoch)
        is_plateau = PLATEAU[0] * self.baseline < progress.best_loss < PLATEAU[1] * self.baseline
        least = self.patience * (PLATEAU_PATIENCE if is_plateau else 1)
        return max(least, progress.since / 2, self.epoch)
