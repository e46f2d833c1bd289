"""The base of the trainers that run an optimizer, and keep the weights that validate best."""

import copy
import importlib
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from hierfeat import networks
from hierfeat.cells.cell import is_built_in
from hierfeat.cells.host.generators import seeded
from hierfeat.cells.options import FRACTION, setting, whole
from hierfeat.errors import DivergenceError, InputError
from hierfeat.messages import log
from hierfeat.metrics import reported
from hierfeat.networks import modules
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.streams import BLOCK, hold_out, in_blocks, rows_kept
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.problems.setup import Trial
from hierfeat.trainers.stages.objective import LossTrainer, Objective
from hierfeat.trainers.stages.optimizers import SHARED_KEYS, OptimizingTrainer, Stepper
from hierfeat.trainers.stages.own_model import UNSEEDED, blaming
from hierfeat.trainers.stages.progress import Progress

RATE_CUT = 0.25
CUTS = 3  # training stops when it stalls after this many
HISTORY = ("step", "training_mse", "validation_mse")
CHECKPOINT_SECONDS = 60.0


@dataclass(frozen=True, kw_only=True)
class DescentTrainer(LossTrainer, OptimizingTrainer):
    """Subclass this with `build` to train a network that needs the whole `Problem`."""

    metrics = reported("model", "hidden")
    validates = True
    batch_size: int = setting(128, whole(), "Samples in a step, or all if there are no more")
    max_steps: int = setting(20000, whole(), "The most steps")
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
                return Trial(plain=False)  # it may need what only the jobs have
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
        return trial

    def revision(self, setup: Setup) -> int:
        """Revision 0 seeded no global generator, tested in training mode and took any shape.

        Complex weights were once cast to real, and a batch that holds every row was drawn too.
        """
        trial, rows = setup.trial or Trial(), rows_kept(setup.n, self._held_out(setup.n))
        return (not trial.plain) + trial.complex + self._takes_all(rows)

    def _held_out(self, n: int) -> int:
        return round(self.validation * n)

    def _takes_all(self, rows: int) -> bool:
        """A single row is repeated, as a batch norm needs two."""
        return 1 < rows <= self.batch_size

    def cost(self, setup: Setup) -> Cost:
        trial = setup.trial or Trial()
        weights = trial.parameters or setup.weights
        units = float(trial.units) or math.fsum(setup.network.widths)
        hidden = trial.hidden if trial.parameters else setup.network.neurons
        arrays = 8 * weights + 6 * max(BLOCK, min(self.batch_size, setup.n)) * units
        memory = (arrays + 3 * setup.n * setup.d) * setup.itemsize + 24 * hidden**2
        step = min(self.batch_size, setup.n) * (4 * weights + 150 * units) + 3e7
        components = (8192 + 5 * hidden) * hidden**2  # for metrics
        return Cost(memory, self.max_steps * step + components, serial=self.max_steps * 3e7)

    def fit(self, problem: Problem, n: int) -> Fit:
        x, y = problem.training().take(n)
        training, (held_x, held_y) = hold_out(x, y, self._held_out(n))
        network, objective = self._start(problem), self.objective(problem)
        with seeded(problem.global_seed("optimizer")):
            stepper = self.stepper(network, problem)
        defaults = stepper.optimizers[0].defaults
        tuned = {key: defaults[key] for key in SHARED_KEYS if key in defaults}
        path = problem.checkpoint_path(n) if problem.checkpoint_path else None
        progress = Progress.resume(path, network, stepper) if path else Progress()
        variance = problem.coding.variance
        saved, limit = time.monotonic(), 1e6 * y.square().mean().item() / variance
        while progress.step < self.max_steps and progress.cuts <= CUTS:
            # All that is random depends only on the step, so that a resumed run is the same.
            with seeded(problem.global_seed("steps", progress.step)):
                training_loss = self._train(
                    problem, network, objective, stepper, *training, progress
                )
                with torch.no_grad():
                    predictions = in_blocks(partial(objective.predict, network), held_x.clone())
            if not (loss := (predictions - held_y).square().mean().item() / variance) <= limit:
                rate = f" at trainer.lr={tuned['lr']:g}" if tuned.get("lr") else ""
                raise DivergenceError(
                    f"training diverged{rate}. Lower {'it' if rate else 'the rate'}."
                )
            progress.history.append([progress.step, training_loss, loss])
            progress.stalled += 1
            if loss < progress.best_loss:
                progress.best_loss, progress.best_step, progress.stalled = loss, progress.step, 0
                progress.best = copy.copy(state := network.state_dict())
                progress.best.update({k: v.clone() for k, v in state.items() if torch.is_tensor(v)})
            if progress.stalled >= self.patience:
                progress.cuts, progress.stalled = progress.cuts + 1, 0
                stepper.scale_rates(RATE_CUT)
            if path and time.monotonic() - saved >= CHECKPOINT_SECONDS and stepper.resumable:
                progress.save(path, network, stepper)
                saved = time.monotonic()
        tuned |= {"steps": progress.step, "best_step": progress.best_step}
        tuned |= {"validation_mse": progress.best_loss}
        history = {name: [row[i] for row in progress.history] for i, name in enumerate(HISTORY)}
        if variance != 1 or not objective.is_squared(network, modules.trial_inputs(problem)):
            history["training_loss"] = history.pop("training_mse")
        fit = _fit(network, objective, progress.best, problem)
        return replace(fit, tuned=tuned, history=history)

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        return _fit(self._start(problem), self.objective(problem), weights, problem)

    def _start(self, problem: Problem) -> "torch.nn.Module":
        self.import_code(problem)
        return modules.start(self.build, problem)

    def _train(
        self,
        problem: Problem,
        network: "torch.nn.Module",
        objective: Objective,
        stepper: Stepper,
        x: Tensor,
        y: Tensor,
        progress: Progress,
    ) -> float:
        """Take the steps up to the next validation, and return their mean loss."""
        steps = min(self.validate_every, self.max_steps - progress.step)
        if self._takes_all(len(y)):
            batches = torch.arange(len(y), device=x.device).expand(steps, -1)
        else:
            rng = problem.rng("batches", progress.step)
            draws = rng.integers(len(y), size=(steps, self.batch_size))
            batches = torch.as_tensor(draws, device=x.device)
        total = y.new_zeros(())
        network.train()
        stepper.set_mode("train")
        for batch in batches:
            total += stepper.step(partial(objective.loss, network, x[batch], y[batch]))
        stepper.set_mode("eval")
        network.eval()
        progress.step += steps
        return total.item() / steps


def _fit(
    network: "torch.nn.Module",
    objective: Objective,
    weights: Mapping[str, Tensor],
    problem: Problem,
) -> Fit:
    network.load_state_dict(weights)
    network.eval().zero_grad()
    is_direct = isinstance(network, networks.Trainable) and not problem.coding.classes
    model = network if is_direct else partial(objective.predict, network)
    hidden = modules.hidden_layer(network, modules.trial_inputs(problem))
    return Fit(model, hidden=hidden, network=network)
