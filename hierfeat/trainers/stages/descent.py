"""The base of the trainers that run an optimizer, and keep the weights that validate best."""

import importlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from hierfeat.cells.cell import is_built_in
from hierfeat.cells.host.generators import seeded
from hierfeat.cells.options import AUTO, FRACTION, setting, whole
from hierfeat.errors import InputError, one_line
from hierfeat.messages import log
from hierfeat.metrics import reported
from hierfeat.networks import modules
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.streams import BLOCK
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.problems.setup import Trial
from hierfeat.trainers.base import Trainer
from hierfeat.trainers.stages.objective import LossTrainer
from hierfeat.trainers.stages.optimizers import OptimizingTrainer
from hierfeat.trainers.stages.own_model import UNSEEDED, blaming
from hierfeat.trainers.stages.training_run import TrainingRun, fit_with

STACK_FLOPS, MOST_STACKED = 8e7, 32  # in a step of a stack, beyond which a core gains nothing
TRIED_TOGETHER = 256  # rows, to see whether a model's outputs depend on their number
USUAL_STEPS = 20_000  # for estimates of the cost
# Where a run that keeps gaining ends, at length 1: the most of these steps, epochs and waits.
MOST_STEPS, MOST_EPOCHS, MOST_WAITS = 100_000, 20, 100


@dataclass(frozen=True, kw_only=True)
class DescentTrainer(LossTrainer, OptimizingTrainer):
    """Subclass this with `build` to train a network that needs the whole `Problem`."""

    metrics = reported("model", "hidden")
    validates = True
    batch_size: int = setting(128, whole(), "Samples in a step, or all if there are no more")
    max_steps: int | str = setting("auto", whole() | AUTO, "The most steps. auto follows the run.")
    length: int = setting(
        1, whole(), "Train this many times as long. `measure` raises it as needed.", formerly=1
    )
    validation: float = setting(0.1, FRACTION, "The share of n that is held out")
    validate_every: int = setting(100, whole(), "Steps between validations")
    patience: int = setting(10, whole(), "Validations without progress before the rate is cut")

    def build(self, problem: Problem) -> "torch.nn.Module":
        """Return the network at its start."""
        raise NotImplementedError

    def check(self, setup: Setup) -> None:
        setup.require_finite_widths()
        setup.require_samples(2)
        self.check_loss(setup)

    def load_libraries(self) -> None:
        importlib.import_module("torch._dynamo")  # as each of torch's optimizers does

    def try_out(self, problem: Problem) -> Trial | None:
        code = self.named_code()
        subclassed = not is_built_in(self.build.__module__)
        if not (code or subclassed or self.optimizer_args):
            return None
        name = f"trainer.model={code['trainer.model']}" if "trainer.model" in code else "the model"
        with blaming(name):
            try:
                network, trial = modules.try_out(self.build, problem)
            except Exception as error:
                if not subclassed or isinstance(error, InputError):
                    raise
                log.warning(f"the model can't be made here, so it is not checked: {error!r}")
                return Trial()  # it may need what only the jobs have
            if not trial.repeats and subclassed:
                log.warning(UNSEEDED)
            elif not trial.repeats:
                raise InputError(UNSEEDED)
        x, y = modules.trial_inputs(problem), modules.trial_labels(problem)
        with blaming(f"trainer.loss={self.loss}"), seeded(0):
            objective = self.objective(problem)
            objective.loss(network, x.clone(), y.clone())
        with blaming(f"trainer.optimizer={self.optimizer}"), seeded(0):
            stepper = self.stepper(network.train(), problem)
            stepper.set_mode("train")
            stepper.step(partial(objective.loss, network, x, y))
        return replace(trial, alone=self._obstacle(problem))

    def _obstacle(self, problem: Problem) -> str:
        """Why it can't be trained in a stack, if one seed's network can't stand for another's."""
        from hierfeat.trainers.stacking import layout, member, template  # they import torch

        x, y = modules.trial_inputs(problem), modules.trial_labels(problem)
        held_x = x[torch.arange(TRIED_TOGETHER) % len(x)]
        try:
            objective, network = self.objective(problem), self.start(replace(problem, seed=1))
            with seeded(0):
                stepper = self.stepper(network, problem)
                own = member.Member.of(network, stepper, objective, (x, y), held_x)
                template.Template(self.start(problem), objective, "cpu").check(own)
        except layout.CannotStackError as obstacle:
            return str(obstacle)
        except Exception as error:  # if it is the code's fault, a lone cell will say so
            return f"the model fails when tried for a stack ({one_line(error)[:200]})"
        return ""

    def revision(self, setup: Setup) -> int:
        """Earlier ones drew batches with replacement, and gave up on plateaus."""
        return 2

    def step_limit(self, n: int) -> int:
        if not isinstance(self.max_steps, str):
            return self.max_steps
        waits, epochs = MOST_WAITS * self.patience, MOST_EPOCHS * n // self.batch_size
        return self.length * max(MOST_STEPS, waits * self.validate_every, epochs)

    def stack_size(self, setup: Setup) -> int:
        trial, kind = setup.trial or Trial(), type(self)
        if trial.alone or (kind.fit, kind.fit_curve) != (DescentTrainer.fit, Trainer.fit_curve):
            return 0
        weights, units = self._sizes(setup)
        step = min(self.batch_size, setup.n) * (6 * weights + 50 * units)
        return min(math.ceil(STACK_FLOPS / step), MOST_STACKED)

    def _sizes(self, setup: Setup) -> tuple[float, float]:
        """The weights, and the numbers that a backward pass holds for each input."""
        trial = setup.trial or Trial()
        return trial.parameters or setup.weights, trial.units or math.fsum(setup.network.widths)

    def cost(self, setup: Setup) -> Cost:
        trial = setup.trial or Trial()
        weights, units = self._sizes(setup)
        hidden = trial.hidden if trial.parameters else setup.network.neurons
        arrays = 8 * weights + 6 * max(BLOCK, min(self.batch_size, setup.n)) * units
        memory = (arrays + 3 * setup.n * setup.d) * setup.itemsize + 24 * hidden**2
        step = min(self.batch_size, setup.n) * (4 * weights + 150 * units) + 3e7
        components = (8192 + 5 * hidden) * hidden**2  # for metrics
        steps = self.step_limit(setup.n)
        steps = steps * USUAL_STEPS // MOST_STEPS if self.max_steps == "auto" else steps
        return Cost(memory, steps * step + components, serial=steps * 3e7)

    def fit(self, problem: Problem, n: int) -> Fit:
        return TrainingRun(self, problem, n).train()

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        return fit_with(weights, self.start(problem), self.objective(problem), problem)

    def start(self, problem: Problem) -> "torch.nn.Module":
        self.import_code(problem)
        return modules.start(self.build, problem)
