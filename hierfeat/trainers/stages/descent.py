"""The base of the trainers that run an optimizer, and keep the weights that validate best."""

import copy
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hierfeat import models
from hierfeat.errors import DivergenceError
from hierfeat.metrics import reported
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.streams import BLOCK, hold_out, in_blocks
from hierfeat.options import AUTO, FRACTION, NON_NEGATIVE, POSITIVE, one_of, setting, whole
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.records.kept import Arrays, as_arrays, load_arrays, save_arrays
from hierfeat.trainers.base import Trainer

DEFAULTS = {"adamw": (3e-3, 0.3), "sgd": (2e-2, 5e-4)}  # the rate and the weight decay
RATE_CUT = 0.25
CUTS = 3  # training stops when it stalls after this many
HISTORY = ("step", "training_mse", "validation_mse")
CHECKPOINT_SECONDS = 60.0


@dataclass
class Progress:
    step: int = 0
    best_step: int = 0
    best_loss: float = math.inf
    stalled: int = 0
    cuts: int = 0
    history: list[list[float]] = field(default_factory=list)  # rows of HISTORY


@dataclass(frozen=True, kw_only=True)
class DescentTrainer(Trainer):
    """Subclass this with `build` to train a network of your own."""

    metrics = reported("model", "hidden")
    validates = True
    optimizer: str = setting("adamw", one_of("adamw", "sgd"), "sgd has momentum 0.9")
    lr: float | str = setting("auto", POSITIVE | AUTO, "The rate. auto depends on the optimizer.")
    weight_decay: float | str = setting("auto", NON_NEGATIVE | AUTO, "Likewise")
    batch_size: int = setting(128, whole(), "Samples in a step")
    max_steps: int = setting(20000, whole(), "The most steps")
    validation: float = setting(0.1, FRACTION, "The share of n that is held out")
    validate_every: int = setting(100, whole(), "Steps between validations")
    patience: int = setting(10, whole(), "Validations without progress before the rate is cut")

    def build(self, problem: Problem) -> "models.Trainable":
        """Return the network at its start."""
        raise NotImplementedError

    def check(self, setup: Setup) -> None:
        setup.require_finite_widths()
        setup.require_samples(2)

    def cost(self, setup: Setup) -> Cost:
        units = sum(setup.network.widths)
        arrays = 8 * setup.weights + 6 * max(BLOCK, self.batch_size) * units
        memory = (arrays + 3 * setup.n * setup.d) * setup.itemsize + 24 * setup.network.neurons**2
        step = self.batch_size * (4 * setup.weights + 150 * units) + 3e7
        components = (8192 + 5 * setup.network.neurons) * setup.network.neurons**2  # for metrics
        return Cost(memory, self.max_steps * step + components)

    def fit(self, problem: Problem, n: int) -> Fit:
        x, y = problem.training().take(n)
        training, (held_x, held_y) = hold_out(x, y, round(self.validation * n))
        network = self.build(problem)
        best = copy.deepcopy(network)
        optimizer = self._optimizer(network)
        path = problem.checkpoint_path(n) if problem.checkpoint_path else None
        state = load_arrays(path) if path else None
        progress = _resume(state, network, best, optimizer) if state else Progress()
        saved, (rate, decay) = time.monotonic(), self._rate_and_decay()
        while progress.step < self.max_steps and progress.cuts <= CUTS:
            training_loss = self._train(problem, network, optimizer, *training, progress)
            with torch.no_grad():
                loss = (in_blocks(network, held_x) - held_y).square().mean().item()
            if not loss <= 1e6 * y.square().mean().item():
                raise DivergenceError(f"training diverged at trainer.lr={rate:g}. Lower it.")
            progress.history.append([progress.step, training_loss, loss])
            progress.stalled += 1
            if loss < progress.best_loss:
                progress.best_loss, progress.best_step, progress.stalled = loss, progress.step, 0
                best.load_state_dict(network.state_dict())
            if progress.stalled >= self.patience:
                progress.cuts, progress.stalled = progress.cuts + 1, 0
            if path and time.monotonic() - saved >= CHECKPOINT_SECONDS:
                save_arrays(path, as_arrays(_state(network, best, optimizer, progress), "state"))
                saved = time.monotonic()
        tuned = {"lr": rate, "weight_decay": decay, "steps": progress.step}
        tuned |= {"best_step": progress.best_step, "validation_mse": progress.best_loss}
        history = {name: [row[i] for row in progress.history] for i, name in enumerate(HISTORY)}
        return Fit(best, hidden=best.hidden, network=best, tuned=tuned, history=history)

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        network = self.build(problem)
        network.load_state_dict(weights)
        return Fit(network, hidden=network.hidden, network=network)

    def _rate_and_decay(self) -> tuple[float, float]:
        rate, decay = DEFAULTS[self.optimizer]
        return (
            rate if self.lr == "auto" else float(self.lr),
            decay if self.weight_decay == "auto" else float(self.weight_decay),
        )

    def _optimizer(self, network: "models.Trainable") -> "torch.optim.Optimizer":
        rate, decay = self._rate_and_decay()
        groups: list[dict[str, Any]] = []
        for parameter, factor in network.rate_factors(self.optimizer):
            # torch multiplies the decay by the rate, and muP keeps their product fixed.
            groups.append(
                {"params": [parameter], "initial_lr": rate * factor, "weight_decay": decay / factor}
            )
        if self.optimizer == "sgd":
            return torch.optim.SGD(groups, momentum=0.9)
        return torch.optim.AdamW(groups, fused=True)

    def _train(
        self,
        problem: Problem,
        network: "models.Trainable",
        optimizer: "torch.optim.Optimizer",
        x: Tensor,
        y: Tensor,
        progress: Progress,
    ) -> float:
        """Take the steps up to the next validation, and return their mean loss.

        The batches depend only on the step, so that a resumed run is the same.
        """
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"] * RATE_CUT**progress.cuts
        steps = min(self.validate_every, self.max_steps - progress.step)
        draws = problem.rng("batches", progress.step).integers(
            len(y), size=(steps, self.batch_size)
        )
        total = x.new_zeros(())
        for batch in torch.as_tensor(draws, device=x.device):
            optimizer.zero_grad()
            loss = torch.nn.functional.mse_loss(network(x[batch]), y[batch])
            loss.backward()
            optimizer.step()
            total += loss.detach()
        progress.step += steps
        return total.item() / steps


def _state(
    network: "models.Trainable",
    best: "models.Trainable",
    optimizer: "torch.optim.Optimizer",
    progress: Progress,
) -> dict[str, Tensor]:
    state = torch.nn.ModuleDict({"network": network, "best": best}).state_dict()
    for index, values in optimizer.state_dict()["state"].items():
        state |= {f"optimizer.{index}.{name}": value for name, value in values.items()}
    counters = vars(progress).items()
    return state | {f"progress.{k}": torch.tensor(v, dtype=torch.float64) for k, v in counters}


def _resume(
    state: Arrays,
    network: "models.Trainable",
    best: "models.Trainable",
    optimizer: "torch.optim.Optimizer",
) -> Progress:
    def under(prefix: str) -> dict[str, Tensor]:
        names = [name for name in state if name.startswith(prefix)]
        return {name.removeprefix(prefix): torch.from_numpy(state[name]) for name in names}

    network.load_state_dict(under("network."))
    best.load_state_dict(under("best."))
    moments = {i: under(f"optimizer.{i}.") for i in range(len(optimizer.param_groups))}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    counters = under("progress.")
    best_loss = counters.pop("best_loss").item()
    history = counters.pop("history").tolist() if "history" in counters else []
    return Progress(
        best_loss=best_loss, history=history, **{k: int(v) for k, v in counters.items()}
    )
