"""Settings of the trainers that estimate the quadratic features directly."""

import math
from dataclasses import dataclass

from hierfeat.cell import METRICS
from hierfeat.errors import InputError
from hierfeat.settings.fields import one_of, setting, whole
from hierfeat.settings.setup import BLOCK, Cost, Setup
from hierfeat.settings.trainers import TrainerSettings, require_samples

DENSE_LIMIT = 600  # above this D, the moment is never formed
MAX_AUTO_RANK = 6
MAX_AUTO_DEGREE = 6
MAX_LINK_TERMS = 2000


@dataclass(frozen=True, kw_only=True)
class SpectralSettings(TrainerSettings):
    """`target` is told the target's number, and `auto` chooses it from the training data."""

    ignores = ("network", "activation")
    metrics = METRICS
    r: int | str = setting("target", whole() | one_of("target", "auto"))
    degree: int | str = setting("target", whole(1, 32) | one_of("target", "auto"))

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
        require_samples(setup, 10)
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
        return data + Cost(8 * 400 * r * size + 64 * r * BLOCK * setup.d, 500 * r * n * size)


@dataclass(frozen=True, kw_only=True)
class RefinedSettings(SpectralSettings):
    max_iterations: int = setting(100, whole())

    def cost(self, setup: Setup) -> Cost:
        unknowns = self._largest(setup)[0] * setup.quadratics
        memory = 28 * unknowns**2 + 3 * BLOCK * unknowns * setup.itemsize
        features = 3 * setup.n * setup.quadratics * setup.itemsize
        flops = 0.4 * self.max_iterations * (setup.n * unknowns**2 + unknowns**3)
        return super().cost(setup) + Cost(memory + features, flops)
