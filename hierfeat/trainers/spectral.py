"""Spectral features, then a polynomial link.

The feature metrics take the learned features, scaled by the size of the link's gradient. `auto`
tries r and degrees up to 6 on a held-out tenth, and takes a larger model only if it cuts the error
by a tenth.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from hierfeat.cells.options import Look, one_of, setting, whole
from hierfeat.data import Data
from hierfeat.errors import InputError
from hierfeat.metrics import reported
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.eigenfeatures import DENSE_LIMIT, QuadraticEstimate, top_eigenfeatures
from hierfeat.numerics.links import Link
from hierfeat.numerics.polynomials import Polynomial
from hierfeat.numerics.streams import BLOCK, hold_out
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.trainers.stages.cross_validation import CrossValidatedTrainer

MAX_AUTO_RANK = 6
MAX_AUTO_DEGREE = 6
MAX_LINK_TERMS = 2000
VALIDATION_SHARE = 0.1
CLEARLY_BETTER = 0.9  # a larger model must cut the validation error to this share


@dataclass(frozen=True, kw_only=True)
class Spectral(CrossValidatedTrainer):
    """The top r eigenvectors of the label-weighted moment, and a link from the same samples."""

    look = Look("Spectral", "#E69F00", "P")
    ignores = ("network", "activation")
    metrics = reported("model", "hidden")
    r: int | str = setting(
        "target",
        whole() | one_of("target", "auto"),
        "Features to find. target is told the truth, and auto chooses on the training data.",
    )
    degree: int | str = setting(
        "target", whole(1, 32) | one_of("target", "auto"), "The fitted link's degree, likewise"
    )

    def sizes(self, rank: int | None, degree: int | None) -> tuple[int | None, int | None]:
        """Return r and the link's degree, given the target's. None is left to the data."""

        def resolve(key: str, value: int | str, true: int | None) -> int | None:
            if value == "target" and true is None:
                raise InputError(
                    f"trainer.{key}=target needs a target with a known polynomial link.\n"
                    f"Give trainer.{key} a number, or auto."
                )
            return true if value == "target" else None if value == "auto" else int(value)

        return resolve("r", self.r, rank), resolve("degree", self.degree, degree)

    def _largest(self, setup: Setup) -> tuple[int, int]:
        link = setup.target.polynomial
        if setup.target.rank is None:  # a user's target, which shows its sizes once it is built
            r, degree = self.sizes(3, 4)
        else:
            r, degree = self.sizes(setup.target.rank, link.degree if link else None)
        return r or min(MAX_AUTO_RANK, setup.quadratics), degree or 1

    def check(self, setup: Setup) -> None:
        setup.require_samples(10)
        for key in (key for key in ("r", "degree") if getattr(self, key) == "target"):
            setup.require_features(
                f"trainer.{key}=target", f"Give trainer.{key} a number, or auto."
            )
        r, degree = self._largest(setup)
        if r > setup.quadratics or math.comb(r + degree, r) > MAX_LINK_TERMS:
            raise InputError(
                f"a link of degree {degree} in {r} features is too large at d={setup.d}.\n"
                "Lower trainer.r or trainer.degree."
            )

    def cost(self, setup: Setup) -> Cost:
        n, size = setup.n, setup.quadratics
        r, degree = self._largest(setup)
        terms = math.comb(r + max(degree, MAX_AUTO_DEGREE * (self.degree == "auto")), r)
        data = Cost(8 * n * (2 * setup.d + 6 * min(terms, MAX_LINK_TERMS)))
        if size <= DENSE_LIMIT:
            return data + Cost(64 * size**2 + 16 * BLOCK * size, 3 * n * size**2 + 20 * size**3)
        return data + Cost(8 * 400 * r * size + 64 * r * BLOCK * setup.d, 250 * r * n * size)

    def fit(self, problem: Problem, n: int) -> Fit:
        x, y = problem.training().take(n)
        # Two numbers are all that is ever read from the target, and only if the settings ask.
        true = problem.function
        true_degree = true.link.degree if isinstance(true.link, Polynomial) else None
        rank = true.features(x[:1].double()).shape[1] if problem.has_features else None
        r, degree = self.sizes(rank, true_degree)
        if r is None or degree is None:
            r, degree = self._choose_sizes(x, y, r, degree, problem.data)
        start = top_eigenfeatures(x, y, r, problem.data.on_sphere)
        features, link = self.learn(x, y, start, degree, self.leaves_one_out(problem.data))
        # The feature metrics look at principal components, and whitened features have none. So
        # each direction is scaled by how strongly the link depends on it.
        _, sizes, directions = torch.linalg.svd(link.gradient(features(x[:BLOCK])), False)
        used = (directions.T * sizes).to(x)
        weights = {**vars(features), "link": link.coefficients, "used": used}
        fit = self.restore(problem, weights | {"degree": torch.tensor(degree)})
        return replace(fit, tuned={"r": r, "degree": degree})

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        features = QuadraticEstimate(weights["matrices"], weights["offsets"])
        link, used = Link(int(weights["degree"]), weights["link"]), weights["used"]
        return Fit(lambda x: link(features(x)), lambda x: features(x) @ used, weights=weights)

    def learn(
        self, x: Tensor, y: Tensor, start: Tensor, degree: int, leave_one_out: bool = False
    ) -> tuple[QuadraticEstimate, Link]:
        """Return the features and the link, given the spectral estimate's coordinates."""
        features = QuadraticEstimate.centred(start, x)
        return features, Link.fit(features(x), y, degree, leave_one_out)

    def _choose_sizes(
        self, x: Tensor, y: Tensor, r: int | None, degree: int | None, data: Data
    ) -> tuple[int, int]:
        """Try models from the smallest up, on held-out training samples."""
        (x, y), (held_x, held_y) = hold_out(x, y, math.ceil(VALIDATION_SHARE * len(y)))
        most = min(MAX_AUTO_RANK, x.shape[1] * (x.shape[1] + 1) // 2 - 1)
        ranks = [r] if r else range(1, most + 1)
        degrees = [degree] if degree else range(1, MAX_AUTO_DEGREE + 1)
        candidates = sorted((math.comb(k + p, k), k, p) for k in ranks for p in degrees)
        start = top_eigenfeatures(x, y, max(ranks), data.on_sphere)
        best, least = candidates[0][1:], math.inf
        for terms, k, p in candidates:
            if terms > min(len(y) / 4, MAX_LINK_TERMS) or least < 1e-8:  # or nothing left to gain
                break
            features, link = self.learn(x, y, start[:k], p, self.leaves_one_out(data))
            error = (link(features(held_x)) - held_y).square().mean().item()
            if error < CLEARLY_BETTER * least:
                best, least = (k, p), error
        return best
