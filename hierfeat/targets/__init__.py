"""Targets f(x) = g(p(x)): a link g of r features p."""

from hierfeat.targets.base import Target, TargetFunction
from hierfeat.targets.families import (
    Ball,
    Cubic,
    MultiIndex,
    Perturbed,
    PolynomialLink,
    PowerSum,
    RadialRelu,
)

__all__ = [
    "Ball",
    "Cubic",
    "MultiIndex",
    "Perturbed",
    "PolynomialLink",
    "PowerSum",
    "RadialRelu",
    "Target",
    "TargetFunction",
]
