"""One network on its way from its start to the weights that validate best."""

import copy
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from hierfeat import networks
from hierfeat.cells.host.generators import seeded
from hierfeat.errors import DivergenceError
from hierfeat.networks import modules
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.streams import hold_out, in_blocks
from hierfeat.problems import Fit, Problem
from hierfeat.trainers.stages.epochs import Epochs
from hierfeat.trainers.stages.objective import Objective
from hierfeat.trainers.stages.optimizers import SHARED_KEYS
from hierfeat.trainers.stages.progress import Progress
from hierfeat.trainers.stages.schedule import RATE_CUT, Schedule

if TYPE_CHECKING:
    from hierfeat.trainers.stages.descent import DescentTrainer

HISTORY = ("step", "training_mse", "validation_mse")
CHECKPOINT_SECONDS = 60.0
DIVERGED = 1e6  # times the labels' mean square


class TrainingRun:
    """It goes on from its checkpoint, if there is one."""

    def __init__(self, trainer: "DescentTrainer", problem: Problem, n: int) -> None:
        self.trainer, self.problem = trainer, problem
        x, y = problem.training().take(n)
        (self.x, self.y), (self.held_x, self.held_y) = hold_out(x, y, round(trainer.validation * n))
        self.network, self.objective = trainer.start(problem), trainer.objective(problem)
        with seeded(problem.global_seed("optimizer")):
            self.stepper = trainer.stepper(self.network, problem)
        defaults = self.stepper.optimizers[0].defaults
        self.rates = {key: defaults[key] for key in SHARED_KEYS if key in defaults}
        self.epochs = Epochs(len(self.y), trainer.batch_size, partial(problem.rng, "epochs"))
        self.variance = problem.coding.variance
        self._diverged = DIVERGED * y.square().mean().item() / self.variance
        self.schedule = Schedule(
            patience=trainer.patience * trainer.validate_every,
            length=trainer.length,
            limit=trainer.step_limit(n),
            epoch=self.epochs.steps,
            baseline=(self.held_y - self.y.mean(0)).square().mean().item() / self.variance,
            noise=problem.noise**2 / self.variance,
        )
        self._path = problem.checkpoint_path(n) if problem.checkpoint_path else None
        self.progress = Progress.resume(self._path, self.network, self.stepper)
        self._saved = time.monotonic()

    @property
    def has_ended(self) -> bool:
        return self.schedule.has_ended(self.progress)

    @property
    def next_steps(self) -> int:
        """How many there are until the next validation."""
        return min(self.trainer.validate_every, self.schedule.limit - self.progress.step)

    def train(self) -> Fit:
        while not self.has_ended:
            # All that is random depends only on the step, so that a resumed run is the same.
            with seeded(self.problem.global_seed("steps", self.progress.step)):
                self._validate(self._take_steps())
            if self.wants_checkpoint:
                self.save_checkpoint()
        return self.result()

    def _take_steps(self) -> float:
        """Return their mean loss."""
        network, stepper, x, y = self.network, self.stepper, self.x, self.y
        batches = self.epochs.batches(self.progress.step, self.next_steps)
        total = y.new_zeros(())
        network.train()
        stepper.set_mode("train")
        for batch in torch.as_tensor(batches, device=x.device):
            total += stepper.step(partial(self.objective.loss, network, x[batch], y[batch]))
        stepper.set_mode("eval")
        network.eval()
        return total.item() / len(batches)

    def _validate(self, training_loss: float) -> None:
        with torch.no_grad():
            predict = partial(self.objective.predict, self.network)
            error = (in_blocks(predict, self.held_x.clone()) - self.held_y).square().mean()
        if self.advance(training_loss, error.item()):
            self.stepper.scale_rates(RATE_CUT)
        if self.progress.best_step == self.progress.step:
            best = self.progress.best = copy.copy(state := self.network.state_dict())
            best.update({k: v.clone() for k, v in state.items() if torch.is_tensor(v)})

    def advance(self, training_loss: float, squared_error: float) -> bool:
        """Note a validation after `next_steps`, and return whether to cut the rate."""
        if not (loss := squared_error / self.variance) <= self._diverged:
            rate = f" at trainer.lr={self.rates['lr']:g}" if self.rates.get("lr") else ""
            raise DivergenceError(f"training diverged{rate}. Lower {'it' if rate else 'the rate'}.")
        self.progress.step += self.next_steps
        self.progress.history.append([self.progress.step, training_loss, loss])
        return self.schedule.judge(self.progress, loss)

    @property
    def wants_checkpoint(self) -> bool:
        is_due = time.monotonic() - self._saved >= CHECKPOINT_SECONDS
        return bool(self._path and is_due and self.stepper.resumable)

    def save_checkpoint(self) -> None:
        assert self._path
        self.progress.save(self._path, self.network, self.stepper)
        self._saved = time.monotonic()

    def result(self) -> Fit:
        progress, problem = self.progress, self.problem
        tuned = self.rates | {
            "steps": progress.step,
            "epochs": progress.step / self.epochs.steps,
            "best_step": progress.best_step,
            "validation_mse": progress.best_loss,
        }
        if self.trainer.max_steps == "auto":
            tuned["max_steps"] = self.schedule.limit
        history = {name: [row[i] for row in progress.history] for i, name in enumerate(HISTORY)}
        is_squared = self.objective.is_squared(self.network, modules.trial_inputs(problem))
        if self.variance != 1 or not is_squared:
            history["training_loss"] = history.pop("training_mse")
        fit = fit_with(progress.best, self.network, self.objective, problem)
        return replace(fit, tuned=tuned, history=history)


def fit_with(
    weights: Mapping[str, Tensor],
    network: "torch.nn.Module",
    objective: Objective,
    problem: Problem,
) -> Fit:
    network.load_state_dict(weights)
    network.eval().zero_grad()
    is_direct = isinstance(network, networks.Trainable) and not problem.coding.classes
    model = network if is_direct else partial(objective.predict, network)
    hidden = modules.hidden_layer(network, modules.trial_inputs(problem))
    return Fit(model, hidden=hidden, network=network)
