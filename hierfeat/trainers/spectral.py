"""Spectral features, then a polynomial link."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from hierfeat.eigenfeatures import QuadraticEstimate, top_eigenfeatures
from hierfeat.links import Link
from hierfeat.polynomials import Polynomial
from hierfeat.problem import Problem
from hierfeat.settings.setup import BLOCK
from hierfeat.settings.spectral_trainers import (
    MAX_AUTO_DEGREE,
    MAX_AUTO_RANK,
    MAX_LINK_TERMS,
    SpectralSettings,
)
from hierfeat.trainers.base import Fit, Trainer

VALIDATION_SHARE = 0.1
CLEARLY_BETTER = 0.9  # a larger model must cut the validation error to this share


@dataclass(frozen=True, kw_only=True)
class Spectral(SpectralSettings, Trainer):
    """The top r eigenvectors of the label-weighted moment, and a link from the same samples."""

    def fit(self, problem: Problem, n: int) -> Fit:
        x, y = problem.training().take(n)
        # Two numbers are all that is ever read from the target, and only if the settings ask.
        true = problem.function
        true_degree = true.link.degree if isinstance(true.link, Polynomial) else None
        r, degree = self.sizes(true.features(x[:1].double()).shape[1], true_degree)
        if r is None or degree is None:
            r, degree = self._choose_sizes(x, y, r, degree, problem.data.on_sphere)
        start = top_eigenfeatures(x, y, r, problem.data.on_sphere)
        features, link = self.learn(x, y, start, degree)
        # White features have no principal components, so each is scaled by how much it is used.
        _, sizes, directions = torch.linalg.svd(link.gradient(features(x[:BLOCK])), False)
        used = (directions.T * sizes).to(x)
        tuned = {"r": r, "degree": degree}
        return Fit(lambda x: link(features(x)), lambda x: features(x) @ used, tuned=tuned)

    def learn(
        self, x: Tensor, y: Tensor, start: Tensor, degree: int
    ) -> tuple[QuadraticEstimate, Link]:
        """Return the features and the link, given the spectral estimate's coordinates."""
        features = QuadraticEstimate.centred(start, x)
        return features, Link.fit(features(x), y, degree)

    def _choose_sizes(
        self, x: Tensor, y: Tensor, r: int | None, degree: int | None, on_sphere: bool
    ) -> tuple[int, int]:
        """Try models from the smallest up, on held-out training samples."""
        kept = len(y) - math.ceil(VALIDATION_SHARE * len(y))
        most = min(MAX_AUTO_RANK, x.shape[1] * (x.shape[1] + 1) // 2 - 1)
        ranks = [r] if r else range(1, most + 1)
        degrees = [degree] if degree else range(1, MAX_AUTO_DEGREE + 1)
        candidates = sorted((math.comb(k + p, k), k, p) for k in ranks for p in degrees)
        start = top_eigenfeatures(x[:kept], y[:kept], max(ranks), on_sphere)
        best, least = candidates[0][1:], math.inf
        for terms, k, p in candidates:
            if terms > min(kept / 4, MAX_LINK_TERMS) or least < 1e-8:  # or nothing left to gain
                break
            features, link = self.learn(x[:kept], y[:kept], start[:k], p)
            error = (link(features(x[kept:])) - y[kept:]).square().mean().item()
            if error < CLEARLY_BETTER * least:
                best, least = (k, p), error
        return best
