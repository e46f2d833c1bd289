"""The paper's reconstruction of the features from the first stage, for its figure."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from hierfeat.assumptions import expected_hessian
from hierfeat.embeddings import QuadraticEmbedding, frozen_embedding
from hierfeat.errors import TrainingError
from hierfeat.moment import label_moments
from hierfeat.problem import Problem
from hierfeat.quadratics import quadratic_features, to_coordinates
from hierfeat.settings.frozen_trainers import ReconstructionSettings
from hierfeat.targets.features import QuadraticFeatures
from hierfeat.trainers.base import CurveTrainer, Fit


@dataclass(frozen=True, kw_only=True)
class Reconstruction(ReconstructionSettings, CurveTrainer):
    """p̂(x) ∝ H⁻¹ Σ_k p(v_k)·h¹_k(x), with h¹(x) = mean(y·⟨h(x_i), h(x)⟩·h(x_i)).

    It is given the true features, so it is a diagnostic and no method to compare with.
    """

    def _curve(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        embedding, features = frozen_embedding(problem), problem.function.features
        assert isinstance(embedding, QuadraticEmbedding) and isinstance(features, QuadraticFeatures)
        mixing = embedding.mixing[:, :-1].double()
        kernel = mixing.T @ mixing  # ΦᵀΦ, up to a factor
        true = to_coordinates(features.matrices).to(kernel)[:, :-1]
        true = true / true.norm(dim=1, keepdim=True)
        hessian = torch.from_numpy(expected_hessian(problem.function, features.r)).to(kernel)
        if torch.linalg.matrix_rank(hessian) < features.r:
            raise TrainingError("the link's expected Hessian is singular. See `hierfeat inspect`.")
        phi = quadratic_features(problem.unlabelled()[: self.points].double())[:, :-1]
        for moment in label_moments(problem.first_stage(), ns, problem.d):
            rebuilt = torch.linalg.solve(hessian, true @ kernel @ moment @ kernel)
            rebuilt = rebuilt / rebuilt.norm(dim=1, keepdim=True)
            pairs = torch.stack([true @ phi.T, rebuilt @ phi.T]).round(decimals=2).tolist()
            yield Fit(
                model=None,
                tuned={"points": json.dumps(pairs, separators=(",", ":"))},
                metrics={"correlation": (true * rebuilt).sum(1).mean().item()},
            )
