"""The baseline without feature learning."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hierfeat import networks
from hierfeat.cells.options import Look
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.quadratics import QuadraticMap
from hierfeat.problems import Fit, Problem
from hierfeat.trainers.stages.frozen import FrozenTrainer
from hierfeat.trainers.stages.readout import unit_scale


@dataclass(frozen=True, kw_only=True)
class RandomFeatures(FrozenTrainer):
    """Algorithm 1's network with W untrained, and all n samples for the last layer."""

    look = Look("Random features", "#D55E00", "s")

    def _curve(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        embedding = networks.frozen_embedding(problem)
        if problem.network.wide:
            inner = _unit_length(problem, embedding)
            yield from self.fit_wide_layer(problem, embedding, inner, problem.training(), ns)
            return
        shape = problem.network.neurons, embedding.width
        W = problem.tensor(problem.rng("weights").standard_normal(shape))
        W *= unit_scale(problem, embedding.then(W))
        yield from self.fit_network(problem, embedding, W, problem.training(), ns)


def _unit_length(problem: Problem, embedding: "networks.Embedding") -> dict[str, Tensor]:
    """Describe h, scaled so that E|h|² = 1."""
    root = math.sqrt(embedding.width)
    if isinstance(embedding, networks.QuadraticEmbedding):
        h = QuadraticMap(embedding.mixing)
        return {"matrix": h.matrix * (unit_scale(problem, h) / root)}
    return {"scale": torch.tensor(unit_scale(problem, embedding) / root, dtype=torch.float64)}
