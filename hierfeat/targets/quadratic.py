"""The base of the targets whose features are quadratic forms."""

from dataclasses import dataclass

import numpy as np

from hierfeat.cells.options import TEXT, setting
from hierfeat.data import Data
from hierfeat.errors import InputError
from hierfeat.numerics.streams import Map
from hierfeat.targets.base import Target
from hierfeat.targets.features import QuadraticFeatures
from hierfeat.targets.matrices import block_count, check_features, feature_matrices


@dataclass(frozen=True, kw_only=True)
class QuadraticTarget(Target):
    features: str = setting(
        "blocks", TEXT, "blocks, random, rank_one, or a .npy file of shape (r, d, d)"
    )

    @property
    def files(self) -> list[str]:
        return [self.features] if self.features.endswith(".npy") else []

    @property
    def dimension_step(self) -> int:
        return block_count(self.rank or 1) if self.features == "blocks" else 1

    def check(self, d: int, data: Data) -> None:
        assert self.rank is not None
        check_features(self.features, d, self.rank)
        if data.binary and self.features in ("blocks", "rank_one"):
            raise InputError(
                f"target.features={self.features} are constant on data=hypercube.\n"
                "Use target.features=random, or target=staircase."
            )

    def build(self, d: int, data: Data, rng: np.random.Generator) -> tuple[Map, Map]:
        assert self.rank is not None and self.formula is not None
        matrices = feature_matrices(self.features, d, self.rank, data, rng)
        return QuadraticFeatures(matrices), self.formula
