"""A target that lies along the inputs' spike (Ba et al. 2023; Mousavi-Hosseini et al. 2023)."""

import math
from dataclasses import dataclass

import numpy as np

from hierfeat.cells.options import NON_NEGATIVE, Rule, setting
from hierfeat.data import Data
from hierfeat.errors import InputError
from hierfeat.numerics.streams import Map
from hierfeat.targets.features import LinearFeatures
from hierfeat.targets.links import link_setting
from hierfeat.targets.multi_index import MultiIndex

_COSINE = Rule("a number from 0 to 1", lambda v: NON_NEGATIVE.accepts(v) and v <= 1, float)


@dataclass(frozen=True, kw_only=True)
class SpikedIndex(MultiIndex):
    """A function of one projection of variance 1, at a chosen angle to the spike."""

    link: str = link_setting("He3(z1)")
    alignment: float = setting(1.0, _COSINE, "The cosine between its direction and the spike's")

    def check(self, d: int, data: Data) -> None:
        if self.rank != 1:
            raise InputError(
                f"target=spiked_index has one feature, not {self.rank}.\nUse a link in z1 alone."
            )

    def build(self, d: int, data: Data, rng: np.random.Generator) -> tuple[Map, Map]:
        across = rng.standard_normal(d)
        across -= across.mean()
        across *= math.sqrt(1 - self.alignment**2) / np.linalg.norm(across)
        direction = self.alignment / math.sqrt(d) + across
        direction /= np.linalg.norm(data.covariance_root(d) @ direction)
        return LinearFeatures(direction[None]), self.formula
