"""The paper's reconstruction of the features from the first stage, for its figure."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hierfeat import networks
from hierfeat.cells.options import setting, whole
from hierfeat.errors import InputError, TrainingError
from hierfeat.numerics.deferred import torch
from hierfeat.numerics.moment import label_moments
from hierfeat.numerics.quadratics import quadratic_features, to_coordinates
from hierfeat.numerics.streams import BLOCK
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.problems.assumptions import expected_hessian
from hierfeat.targets.features import QuadraticFeatures
from hierfeat.targets.quadratic import QuadraticTarget
from hierfeat.trainers.base import CurveTrainer


@dataclass(frozen=True, kw_only=True)
class Reconstruction(CurveTrainer):
    """A diagnostic that rebuilds the features from n first-stage samples.

    p̂(x) ∝ H⁻¹ Σ_k p(v_k)·h¹_k(x), with h¹(x) = mean(y·⟨h(x_i), h(x)⟩·h(x_i)). It is given the
    true features, so it is no method to compare with.
    """

    metrics = ("correlation",)
    points: int = setting(150, whole(1, BLOCK), "Inputs at which both features are recorded")

    def check(self, setup: Setup) -> None:
        setup.require_layers(3)
        quadratic = isinstance(setup.target, QuadraticTarget) and setup.activation.quadratic
        if not (quadratic and setup.data.on_sphere):
            raise InputError(
                "this trainer needs quadratic features, the sphere and the inner activation Q2.\n"
                "Use target=power_sum, data=sphere and activation=paper."
            )

    def cost(self, setup: Setup) -> Cost:
        size = setup.quadratics
        return Cost(
            64 * size**2 + 16 * BLOCK * size, (setup.n + 20000) * (size**2 + 1500 * setup.d)
        )

    def _curve(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        embedding, features = networks.frozen_embedding(problem), problem.function.features
        assert isinstance(embedding, networks.QuadraticEmbedding) and isinstance(
            features, QuadraticFeatures
        )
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
