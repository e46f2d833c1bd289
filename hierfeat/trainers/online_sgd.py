"""One pass over fresh samples, for one neuron or a two-layer network."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hierfeat.activations import Matched
from hierfeat.cells.options import (
    AUTO,
    NON_NEGATIVE,
    NUMBER,
    POSITIVE,
    Look,
    one_of,
    setting,
    whole,
)
from hierfeat.errors import DivergenceError, InputError
from hierfeat.metrics import reported
from hierfeat.networks import Neuron, single_neuron
from hierfeat.networks.mean_field import MeanField
from hierfeat.numerics.chain import Chain, compiled_steps
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.devices import scipy_threads
from hierfeat.numerics.neuron import neuron_steps
from hierfeat.numerics.streams import BLOCK
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.trainers.base import CurveTrainer
from hierfeat.trainers.stages import overlap_chain

_FOR_A_NEURON = ("smoothing", "start", "normalise", "simulate")


@dataclass(frozen=True, kw_only=True)
class OnlineSgd(CurveTrainer):
    """One pass over fresh samples, for one neuron or a two-layer network.

    A neuron follows the tangent gradient of -y·σ(w·x) on the sphere (Ben Arous, Gheissari and
    Jagannath 2021). Two layers follow the squared error's gradient, in mean-field scaling (Abbe
    et al. 2023).
    """

    look = Look("Online SGD", "#AA4499", "o")
    metrics = reported("model", "hidden")
    lr: float = setting(0.05, POSITIVE, "The rate, on a batch's mean gradient")
    batch_size: int = setting(8, whole(), "Fresh samples in a step")
    smoothing: float = setting(0.0, NON_NEGATIVE, "The lambda of Damian et al., such as d**0.25")
    uses: int = setting(1, whole(1, 100), "Gradients on each batch. All but the last look ahead.")
    lookahead: float | str = setting(
        "auto", NUMBER | AUTO, "Their rate. auto is batch_size / d for a neuron, and else lr."
    )
    start: str = setting(
        "random", one_of("random", "typical"), "typical has an overlap of exactly 1 / sqrt(d)"
    )
    normalise: str = setting(
        "sphere", one_of("sphere", "covariance"), "covariance gives w.x a variance of 1"
    )
    simulate: str = setting(
        "full",
        one_of("full", "chain"),
        "chain follows only the overlap: exact in law on Gaussian inputs, and as fast at any d",
        formerly="full",
    )

    def reports(self) -> tuple[str, ...]:
        return overlap_chain.METRICS if self.simulate == "chain" else self.metrics

    def check(self, setup: Setup) -> None:
        if self.uses == 1 and self.lookahead != "auto":
            raise InputError("trainer.lookahead has no effect on one use.\nAdd trainer.uses=2.")
        if not isinstance(setup.network, Neuron):
            setup.require_layers(2)
            setup.require_finite_m1()
            if given := [k for k in _FOR_A_NEURON if getattr(self, k) != getattr(OnlineSgd, k)]:
                raise InputError(f"trainer.{given[0]} is for one neuron.\nUse network=neuron.")
            return
        matched = isinstance(setup.activation, Matched)
        if (matched and setup.target.rank != 1) or not setup.target.linear:
            raise InputError(
                "one neuron learns a function of one direction.\n"
                "Use target=single_index, or network=two_layer."
            )
        if self.smoothing and not (matched and setup.target.polynomial):
            raise InputError(
                "trainer.smoothing has a closed form only for a polynomial link.\n"
                "Use one such as He3(z1), with activation=auto."
            )
        if self.smoothing and (self.uses > 1 or self.normalise != "sphere"):
            raise InputError(
                "trainer.smoothing needs w on the sphere, which trainer.uses and "
                "trainer.normalise leave.\nUse one of the three."
            )
        if self.simulate == "chain":
            overlap_chain.check_chain(setup, self.uses == 1 or self.batch_size == 1)

    def cost(self, setup: Setup) -> Cost:
        if self.simulate == "chain":
            flops = 3e3 * self.uses * setup.n
            return Cost(2e8, flops, serial=flops)
        m1, steps = setup.network.neurons, self.uses * setup.n / self.batch_size
        memory = 40 * max(BLOCK, self.batch_size) * (setup.d + m1) + 24 * m1**2
        flops = setup.n * setup.d * (600 + 4 * m1) + steps * (3e5 if m1 == 1 else 3e6)
        # A neuron steps in numpy, and a network's small steps wait for Python.
        return Cost(memory, flops, serial=flops - setup.n * setup.d * 4 * (m1 - 1))

    def load_libraries(self) -> None:
        if self.simulate == "chain":
            compiled_steps()

    def _curve(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        if self.simulate == "chain":
            return overlap_chain.run_chain(
                problem, self._chain(problem), self.start == "typical", ns
            )
        return (self._neuron if isinstance(problem.network, Neuron) else self._layers)(problem, ns)

    def _chain(self, problem: Problem) -> Chain:
        small = replace(problem, d=3)  # a Gaussian's projection has one law at every d
        slope = single_neuron.slope(small, self.smoothing, problem.d)
        lookaheads = self._lookaheads(self.batch_size / problem.d)
        return Chain(
            problem.d,
            self.batch_size,
            self.lr,
            single_neuron.link_coefficients(small.function),
            slope if isinstance(slope, np.ndarray) else None,
            problem.noise,
            max(lookaheads, default=0.0),
            len(lookaheads),
        )

    def _neuron(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        w = single_neuron.starting_point(problem, self.start == "typical")
        slope, covariance = single_neuron.slope(problem, self.smoothing), None
        if self.normalise == "covariance":
            covariance = np.linalg.matrix_power(problem.data.covariance_root(problem.d), 2)
            w /= np.sqrt(w @ covariance @ w)
        lookaheads = self._lookaheads(self.batch_size / problem.d)
        for stacks in problem.training().minibatches(self.batch_size, ns):
            for stack in stacks:
                x, y = (part.cpu().numpy().astype(np.float64) for part in stack)
                with np.errstate(all="ignore"), scipy_threads(0):
                    w = neuron_steps(w, x, y, slope, self.lr, lookaheads, covariance)
                if not 0 < w @ w < np.inf:
                    raise DivergenceError(f"training diverged at trainer.lr={self.lr:g}. Lower it.")
            yield single_neuron.neuron_fit(problem, torch.from_numpy(w))

    def _layers(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        network, lookaheads = MeanField.start(problem), self._lookaheads(self.lr)
        for stacks in problem.training().minibatches(self.batch_size, ns):
            for stack in stacks:
                for x, y in zip(*stack, strict=True):
                    velocity = network.velocity(x, y)
                    for rate in lookaheads:
                        velocity = network.moved(velocity, rate).velocity(x, y)
                    network = network.moved(velocity, self.lr)
                network.check(self.lr)
            yield network.fit()

    def _lookaheads(self, default: float) -> list[float]:
        return [default if self.lookahead == "auto" else float(self.lookahead)] * (self.uses - 1)

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        if "w" in weights:
            return single_neuron.neuron_fit(problem, weights["w"])
        return MeanField.restore(problem, weights).fit()
