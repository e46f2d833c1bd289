"""Mean-field Langevin dynamics: noisy gradient descent, run until it forgets its start."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from hierfeat.cells.options import AUTO, POSITIVE, Look, setting
from hierfeat.errors import InputError
from hierfeat.metrics import reported
from hierfeat.networks.mean_field import MeanField
from hierfeat.numerics.deferred import Tensor
from hierfeat.numerics.streams import BLOCK, in_blocks
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.trainers.base import Trainer

CHECKS = 20


@dataclass(frozen=True, kw_only=True)
class Langevin(Trainer):
    """Mean-field Langevin training of both layers, with all n samples in every step."""

    look = Look("Mean-field Langevin", "#44AA99", "v")
    metrics = reported("model", "hidden")
    lr: float = setting(1.0, POSITIVE, "Each neuron's rate")
    weight_decay: float = setting(0.01, POSITIVE, "The weight decay")
    temperature: float | str = setting(
        "auto", POSITIVE | AUTO, "Noise has variance 2 * lr * this. auto is weight_decay / d."
    )
    duration: float = setting(
        10.0, POSITIVE, "steps * lr * weight_decay: the time, in units of the decay's own"
    )

    @property
    def steps(self) -> int:
        return math.ceil(self.duration / (self.lr * self.weight_decay))

    def check(self, setup: Setup) -> None:
        setup.require_layers(2)
        setup.require_finite_m1()
        if not 1e-9 < self.lr * self.weight_decay < 1:
            raise InputError(
                "trainer.lr times trainer.weight_decay must lie between 1e-9 and 1.\n"
                "Change one of them."
            )

    def cost(self, setup: Setup) -> Cost:
        m1 = setup.network.neurons
        memory = 16 * setup.n * setup.d + 40 * BLOCK * m1 + 24 * m1**2
        python = self.steps * 5e6
        return Cost(memory, python + self.steps * setup.n * m1 * (4 * setup.d + 60), serial=python)

    def fit(self, problem: Problem, n: int) -> Fit:
        x, y = problem.training().take(n)
        auto = self.temperature == "auto"
        temperature = self.weight_decay / problem.d if auto else float(self.temperature)
        network, rng = MeanField.start(problem), problem.rng("langevin")
        history: dict[str, list[float]] = {"step": [], "training_mse": []}
        for step in range(1, self.steps + 1):
            drift = network.velocity(x, y).sub_(network.neurons, alpha=self.weight_decay)
            noise = problem.tensor(rng.standard_normal(tuple(drift.shape), dtype="float32"))
            network = network.moved(drift, self.lr)
            network = network.moved(noise, math.sqrt(2 * self.lr * temperature))
            if (self.steps - step) % math.ceil(self.steps / CHECKS) == 0:
                network.check(self.lr)
                history["step"].append(step)
                history["training_mse"].append((in_blocks(network, x) - y).square().mean().item())
        tuned = {"temperature": temperature, "steps": self.steps}
        return replace(network.fit(), tuned=tuned, history=history)

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        return MeanField.restore(problem, weights).fit()
