"""A three-layer network that learns one feature."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hierfeat import networks
from hierfeat.cells.options import Look
from hierfeat.numerics.streams import running_means
from hierfeat.problems import Fit, Problem, Setup
from hierfeat.trainers.stages.first_stage import paired
from hierfeat.trainers.stages.frozen import FrozenTrainer
from hierfeat.trainers.stages.readout import uniform_biases, unit_scale
from hierfeat.trainers.stages.split import StepTrainer


@dataclass(frozen=True, kw_only=True)
class SingleFeature(StepTrainer, FrozenTrainer):
    """Nichani, Damian and Lee (2023): one step from W = 0, with random biases.

    Neuron j's gradient is then a_j·σ₁′(b_j) times mean(y·h), so every neuron learns the same
    feature: the labels smoothed by the inner layer's kernel.
    """

    look = Look("Single feature", "#56B4E9", ">")

    def check(self, setup: Setup) -> None:
        setup.require_finite_m1()
        super().check(setup)

    def _curve(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        embedding = networks.frozen_embedding(problem)
        m1 = problem.network.neurons
        initial_biases = uniform_biases(problem, "initial biases")[: m1 // 2]
        slopes = problem.activation.outer_slope(initial_biases)
        first, second = zip(*(self.split(n, problem.d) for n in ns), strict=True)
        means = running_means(
            problem.first_stage(), first, lambda x, y: [y @ embedding(x)], embedding.width
        )
        for (mean,), n2 in zip(means, second, strict=True):
            descent = slopes[:, None] * problem.tensor(mean) / m1
            auto = self.eta1 == "auto"
            eta1 = unit_scale(problem, embedding.then(descent)) if auto else float(self.eta1)
            W = paired(eta1 * descent)
            fit = next(self.fit_network(problem, embedding, W, problem.second_stage(), [n2]))
            yield replace(fit, tuned={"eta1": eta1} | fit.tuned)
