"""The baseline without feature learning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hierfeat.embeddings import frozen_embedding
from hierfeat.problem import Problem
from hierfeat.settings.frozen_trainers import RandomFeaturesSettings
from hierfeat.trainers.base import CurveTrainer, Fit
from hierfeat.trainers.readout import fit_network, unit_scale


@dataclass(frozen=True, kw_only=True)
class RandomFeatures(RandomFeaturesSettings, CurveTrainer):
    """Algorithm 1's network with independent untrained rows of W, and all n samples for a."""

    def _curve(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        embedding = frozen_embedding(problem)
        shape = problem.network.m1, embedding.width
        W = problem.tensor(problem.rng("weights").standard_normal(shape))
        W *= unit_scale(problem, embedding.then(W))
        yield from fit_network(self, problem, embedding, W, problem.training(), ns)
