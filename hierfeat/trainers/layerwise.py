"""Algorithm 1 of Fu, Wang, Nichani and Lee (ICLR 2025)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from hierfeat.embeddings import Embedding, frozen_embedding
from hierfeat.errors import TrainingError
from hierfeat.problem import Problem
from hierfeat.quadratics import quadratic_features
from hierfeat.ridge import regressions
from hierfeat.settings.frozen_trainers import LayerwiseSettings
from hierfeat.streams import SampleStream
from hierfeat.targets.base import TargetFunction, standardise
from hierfeat.trainers.base import CurveTrainer, Fit
from hierfeat.trainers.first_stage import correlations, paired, small_epsilon
from hierfeat.trainers.readout import fit_network, mean_products, unit_scale


@dataclass(frozen=True, kw_only=True)
class Layerwise(LayerwiseSettings, CurveTrainer):
    """One gradient step on W from n₁ samples, new biases, then a from n₂ fresh samples."""

    def _curve(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        embedding = frozen_embedding(problem)
        function = self._second_target(problem)
        samples = problem.second_stage(function)
        # Cells with the same n₁ share W, and so one pass of the second stage as well.
        second_counts: dict[int, list[int]] = {}
        for n1, n2 in (self.split(n, problem.d) for n in ns):
            second_counts.setdefault(n1, []).append(n2)
        steps = self.learn_features(problem, embedding, list(second_counts))
        for (W, tuned), counts in zip(steps, second_counts.values(), strict=True):
            for fit in fit_network(self, problem, embedding, W, samples, counts):
                yield replace(fit, tuned=tuned | fit.tuned, function=function)

    def initial_weights(self, problem: Problem, embedding: Embedding) -> tuple[Tensor, float]:
        """Return the w_j ~ N(0, εI) that each pair of neurons shares, and ε."""
        auto = self.epsilon == "auto"
        epsilon = small_epsilon(problem, embedding) if auto else float(self.epsilon)
        draws = problem.rng("weights").standard_normal((problem.network.m1 // 2, embedding.width))
        return problem.tensor(draws).mul_(math.sqrt(epsilon)), epsilon

    def learn_features(
        self, problem: Problem, embedding: Embedding, counts: Sequence[int]
    ) -> Iterator[tuple[Tensor, dict[str, Any]]]:
        """Yield W after the single step, for each n₁, with the hyperparameters that were used."""
        initial, epsilon = self.initial_weights(problem, embedding)
        samples = problem.first_stage()
        passes = [(samples, counts)]
        if self.remove_degree2:  # the labels then depend on n₁
            passes = [(_without_degree2(samples, n1), [n1]) for n1 in counts]
        for labelled, shared_counts in passes:
            path, means = correlations(problem, embedding, initial, labelled, shared_counts)
            for mean in means:
                W, eta1 = self._step(problem, embedding, initial, mean / problem.network.m1)
                yield W, {"epsilon": epsilon, "eta1": eta1, "path": path}

    def _step(
        self, problem: Problem, embedding: Embedding, initial: Tensor, descent: Tensor
    ) -> tuple[Tensor, float]:
        """W ← W - η₁(∇L + λ₁W), where `descent` is -∇L for the neurons with a_j = +1."""
        auto = self.eta1 == "auto"
        if self.lambda1 == "auto":
            # Weight decay of 1/η₁ cancels the initial weights, so only the gradient is left.
            eta1 = unit_scale(problem, embedding.then(descent)) if auto else float(self.eta1)
            return paired(eta1 * descent), eta1
        start = initial.repeat(2, 1)
        move = paired(descent) - float(self.lambda1) * start
        eta1 = _unit_rate(problem, embedding, start, move) if auto else float(self.eta1)
        return start + eta1 * move, eta1

    def _second_target(self, problem: Problem) -> TargetFunction:
        features = problem.function.features
        link = self.transfer(features(problem.unlabelled()[:1].double()).shape[1])
        if link is None:
            return problem.function
        return standardise(features, link, problem.d, problem.data)


def _unit_rate(problem: Problem, embedding: Embedding, start: Tensor, move: Tensor) -> float:
    """The η at which start + η·move gives pre-activations of root mean square 1."""
    (c, b), (_, a) = mean_products(problem, embedding.then(start), embedding.then(move))
    if not (c < 1 and a > 0):
        raise TrainingError("no rate gives pre-activations of size 1. Set trainer.eta1.")
    return float((math.sqrt(b * b + a * (1 - c)) - b) / a)


def _without_degree2(samples: SampleStream, n1: int) -> SampleStream:
    """Subtract the labels' ridge fit on the quadratic features, from these same samples."""
    weights = next(regressions(quadratic_features, samples, [n1])).solve()
    return samples.relabel(lambda x, y: y - quadratic_features(x) @ weights)
