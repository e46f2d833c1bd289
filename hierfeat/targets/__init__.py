"""The options of `target`. Each is f(x) = g(p(x)): a link g of r features p."""

from hierfeat.targets.base import Target, TargetFunction
from hierfeat.targets.cubic import Cubic
from hierfeat.targets.labels import Labels
from hierfeat.targets.multi_index import MultiIndex
from hierfeat.targets.perturbed import Perturbed
from hierfeat.targets.polynomial import PolynomialLink
from hierfeat.targets.power_sum import PowerSum
from hierfeat.targets.radial import Ball, RadialRelu
from hierfeat.targets.spiked_index import SpikedIndex
from hierfeat.targets.staircase import Staircase

__all__ = [
    "Ball",
    "Cubic",
    "Labels",
    "MultiIndex",
    "Perturbed",
    "PolynomialLink",
    "PowerSum",
    "RadialRelu",
    "SpikedIndex",
    "Staircase",
    "Target",
    "TargetFunction",
]
