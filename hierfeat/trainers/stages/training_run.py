"""One network on its way from its start to the weights that validate best."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from hierfeat import networks
from hierfeat.cells.host.generators import seeded
from hierfeat.networks import modules
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.streams import hold_out, in_blocks
from hierfeat.problems import Fit, Problem
from hierfeat.trainers.stages.course import Course
from hierfeat.trainers.stages.epochs import Epochs
from hierfeat.trainers.stages.objective import Objective
from hierfeat.trainers.stages.optimizers import SHARED_KEYS
from hierfeat.trainers.stages.progress import Progress
from hierfeat.trainers.stages.schedule import RATE_CUT, Schedule

if TYPE_CHECKING:
    from hierfeat.trainers.stages.descent import DescentTrainer

HISTORY = ("step", "training_mse", "validation_mse")
DIVERGED = 1e6  # times the labels' mean square


class TrainingRun:
    """It goes on from its checkpoint, if there is one."""

    def __init__(self, trainer: "DescentTrainer", problem: Problem, n: int) -> None:
        self.trainer, self.problem = trainer, problem
        samples = problem.training().take(n)
        (x, y), (held_x, held_y) = hold_out(*samples, round(trainer.validation * n))
        self.network, self.objective = trainer.start(problem), trainer.objective(problem)
        if problem.nudge:
            _nudge(self.network, problem)
        with seeded(problem.global_seed("optimizer")):
            self.stepper = trainer.stepper(self.network, problem)
        defaults = self.stepper.optimizers[0].defaults
        self.rates = {key: defaults[key] for key in SHARED_KEYS if key in defaults}
        epochs, variance = Epochs(len(y), trainer.batch_size, problem.seed), problem.coding.variance
        path = problem.checkpoint_path(n) if problem.checkpoint_path else None
        self.course = Course(
            *(x, y, held_x, held_y, epochs),
            schedule=Schedule(
                patience=trainer.patience * trainer.validate_every,
                length=trainer.length,
                limit=trainer.step_limit(n),
                epoch=epochs.steps,
                baseline=(held_y - y.mean(0)).square().mean().item() / variance,
                noise=problem.noise**2 / variance,
            ),
            validate_every=trainer.validate_every,
            variance=variance,
            diverged=DIVERGED * samples[1].square().mean().item() / variance,
            lr=self.rates.get("lr"),
            checkpoint=path,
            progress=Progress.resume(path, self.network, self.stepper),
        )

    def train(self) -> Fit:
        course = self.course
        while not course.has_ended:
            # All that is random depends only on the step, so that a resumed run is the same.
            with seeded(self.problem.global_seed("steps", course.progress.step)):
                self._validate(self._take_steps())
            if course.wants_checkpoint and self.stepper.resumable:
                optimizers = [each.state_dict() for each in self.stepper.optimizers]
                course.save(self.network.state_dict(), optimizers)
        return self.result(course.progress)

    def _take_steps(self) -> float:
        """Return their mean loss."""
        network, stepper, course = self.network, self.stepper, self.course
        batches = course.epochs.batches(course.progress.step, course.next_steps)
        x, y, total = course.x, course.y, course.y.new_zeros(())
        network.train()
        stepper.set_mode("train")
        for batch in torch.as_tensor(batches, device=x.device):
            total += stepper.step(partial(self.objective.loss, network, x[batch], y[batch]))
        stepper.set_mode("eval")
        network.eval()
        return total.item() / len(batches)

    def _validate(self, training_loss: float) -> None:
        course, predict = self.course, partial(self.objective.predict, self.network)
        with torch.no_grad():
            error = (in_blocks(predict, course.held_x.clone()) - course.held_y).square().mean()
        if course.advance(training_loss, error.item()):
            self.stepper.scale_rates(RATE_CUT)
        if course.is_at_best:
            best = course.progress.best = copy.copy(state := self.network.state_dict())
            best.update({k: v.clone() for k, v in state.items() if torch.is_tensor(v)})

    def result(self, progress: Progress) -> Fit:
        """The fit at the end of its own course, or of the same course in a stack."""
        problem, course = self.problem, self.course
        tuned = self.rates | {
            "steps": progress.step,
            "epochs": progress.step / course.epochs.steps,
            "best_step": progress.best_step,
            "validation_mse": progress.best_loss,
        }
        if self.trainer.max_steps == "auto":
            tuned["max_steps"] = course.schedule.limit
        history = {name: [row[i] for row in progress.history] for i, name in enumerate(HISTORY)}
        is_squared = self.objective.is_squared(self.network, modules.trial_inputs(problem))
        if course.variance != 1 or not is_squared:
            history["training_loss"] = history.pop("training_mse")
        fit = fit_with(progress.best, self.network, self.objective, problem)
        return replace(fit, tuned=tuned, history=history)


def _nudge(network: "torch.nn.Module", problem: Problem) -> None:
    """Each weight moves in its own way, as a ReLU is blind to a common factor."""
    rng = problem.rng(f"nudge {problem.nudge}")
    for weight in modules.trained_parameters(network).values():
        size = problem.nudge * torch.finfo(weight.dtype).eps
        weight.data.mul_(problem.tensor(1 + size * rng.standard_normal(weight.shape)))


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
