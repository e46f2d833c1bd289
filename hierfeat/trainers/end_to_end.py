"""Train every layer of a network, and keep the weights that validate best."""

import copy
import math
import time
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from hierfeat.checkpoints import load_checkpoint, save_checkpoint
from hierfeat.errors import TrainingError
from hierfeat.mlp import hidden_activations, layer_shapes
from hierfeat.problem import Problem
from hierfeat.settings.kernel_trainers import EndToEndSettings
from hierfeat.streams import in_blocks
from hierfeat.trainers.base import Fit, Trainer

BASE_WIDTH = 256  # where the standard and muP scalings coincide
DEFAULTS = {"adamw": (3e-3, 0.3), "sgd": (2e-2, 5e-4)}  # the rate and the weight decay
RATE_CUT = 0.25
CUTS = 3  # training stops when it stalls after this many
CHECKPOINT_SECONDS = 60.0


class Perceptron(nn.Module):
    def __init__(self, problem: Problem, mup: bool) -> None:
        super().__init__()
        rng = problem.rng("weights")
        self.activations = hidden_activations(problem)
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for fan_out, fan_in in layer_shapes(problem):
            bound = 1 / math.sqrt(fan_in)  # torch's own default
            if mup and len(self.weights) == len(self.activations):
                bound *= math.sqrt(BASE_WIDTH / fan_in)
            self.weights.append(problem.tensor(rng.uniform(-bound, bound, (fan_out, fan_in))))
            self.biases.append(problem.tensor(rng.uniform(-bound, bound, fan_out)))

    def hidden(self, x: Tensor) -> Tensor:
        """The last hidden layer's pre-activations."""
        u = torch.addmm(self.biases[0], x, self.weights[0].T)
        for layer, activation in enumerate(self.activations[:-1], start=1):
            u = torch.addmm(self.biases[layer], activation(u), self.weights[layer].T)
        return u

    def forward(self, x: Tensor) -> Tensor:
        return self.activations[-1](self.hidden(x)) @ self.weights[-1][0] + self.biases[-1]

    def rate_factors(self, optimizer: str) -> list[tuple[Tensor, float]]:
        """muP's factor on each parameter's rate (Yang et al. 2021)."""
        factors = []
        for layer, (W, b) in enumerate(zip(self.weights, self.biases, strict=True)):
            wider_out = W.shape[0] / BASE_WIDTH if layer < len(self.activations) else 1.0
            wider_in = W.shape[1] / BASE_WIDTH if layer else 1.0
            gain = wider_out if optimizer == "sgd" else 1.0
            factors += [(W, gain / wider_in), (b, gain)]
        return factors


@dataclass
class Progress:
    step: int = 0
    best_step: int = 0
    best_loss: float = math.inf
    stalled: int = 0
    cuts: int = 0


@dataclass(frozen=True, kw_only=True)
class EndToEnd(EndToEndSettings, Trainer):
    def fit(self, problem: Problem, n: int) -> Fit:
        x, y = problem.training().take(n)
        kept = n - min(max(1, round(self.validation * n)), n - 1)
        network = Perceptron(problem, self.scaling == "mup")
        best = copy.deepcopy(network)
        optimizer = self._optimizer(network)
        path = problem.checkpoint_path(n) if problem.checkpoint_path else None
        state = load_checkpoint(path) if path else None
        progress = _restore(state, network, best, optimizer) if state else Progress()
        saved = time.monotonic()
        while progress.step < self.max_steps and progress.cuts <= CUTS:
            self._train(problem, network, optimizer, x[:kept], y[:kept], progress)
            with torch.no_grad():
                loss = (in_blocks(network, x[kept:]) - y[kept:]).square().mean().item()
            if not loss <= 1e6 * y.square().mean().item():
                raise TrainingError("training diverged. Lower trainer.lr.")
            progress.stalled += 1
            if loss < progress.best_loss:
                progress.best_loss, progress.best_step, progress.stalled = loss, progress.step, 0
                best.load_state_dict(network.state_dict())
            if progress.stalled >= self.patience:
                progress.cuts, progress.stalled = progress.cuts + 1, 0
            if path and time.monotonic() - saved >= CHECKPOINT_SECONDS:
                save_checkpoint(path, _state(network, best, optimizer, progress))
                saved = time.monotonic()
        rate, decay = self._rate_and_decay()
        tuned = {"lr": rate, "weight_decay": decay, "steps": progress.step}
        tuned |= {"best_step": progress.best_step, "validation_mse": progress.best_loss}
        return Fit(best, hidden=best.hidden, network=best, tuned=tuned)

    def _rate_and_decay(self) -> tuple[float, float]:
        rate, decay = DEFAULTS[self.optimizer]
        return (
            rate if self.lr == "auto" else float(self.lr),
            decay if self.weight_decay == "auto" else float(self.weight_decay),
        )

    def _optimizer(self, network: Perceptron) -> torch.optim.Optimizer:
        rate, decay = self._rate_and_decay()
        groups: list[dict[str, Any]] = []
        for parameter, factor in network.rate_factors(self.optimizer):
            factor = factor if self.scaling == "mup" else 1.0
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
        network: Perceptron,
        optimizer: torch.optim.Optimizer,
        x: Tensor,
        y: Tensor,
        progress: Progress,
    ) -> None:
        """Take the steps up to the next validation. Their batches depend only on the step."""
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"] * RATE_CUT**progress.cuts
        steps = min(self.validate_every, self.max_steps - progress.step)
        draws = problem.rng("batches", progress.step).integers(
            len(y), size=(steps, self.batch_size)
        )
        for batch in torch.as_tensor(draws, device=x.device):
            optimizer.zero_grad()
            nn.functional.mse_loss(network(x[batch]), y[batch]).backward()
            optimizer.step()
        progress.step += steps


def _state(
    network: Perceptron, best: Perceptron, optimizer: torch.optim.Optimizer, progress: Progress
) -> dict[str, Tensor]:
    state = nn.ModuleDict({"network": network, "best": best}).state_dict()
    for index, values in optimizer.state_dict()["state"].items():
        state |= {f"optimizer.{index}.{name}": value for name, value in values.items()}
    counters = vars(progress).items()
    return state | {f"progress.{k}": torch.tensor(v, dtype=torch.float64) for k, v in counters}


def _restore(
    state: dict[str, Tensor],
    network: Perceptron,
    best: Perceptron,
    optimizer: torch.optim.Optimizer,
) -> Progress:
    def under(prefix: str) -> dict[str, Tensor]:
        return {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}

    network.load_state_dict(under("network."))
    best.load_state_dict(under("best."))
    moments = {i: under(f"optimizer.{i}.") for i in range(len(optimizer.param_groups))}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    counters = under("progress.")
    best_loss = counters.pop("best_loss").item()
    return Progress(best_loss=best_loss, **{name: int(v) for name, v in counters.items()})
