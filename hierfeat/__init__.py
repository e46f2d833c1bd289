"""Sample-complexity sweeps for hierarchical feature learning.

Names that need torch are imported on first use, so that planning and analysis never load it.
"""

import importlib
from typing import TYPE_CHECKING, Any

from hierfeat.errors import InputError, TrainingError

if TYPE_CHECKING:
    from hierfeat.network import ThreeLayerNetwork
    from hierfeat.problem import Problem
    from hierfeat.settings.data import Gaussian, Sphere
    from hierfeat.settings.networks import ThreeLayer, TwoLayer

__all__ = [
    "Gaussian",
    "InputError",
    "Problem",
    "Sphere",
    "ThreeLayer",
    "ThreeLayerNetwork",
    "TrainingError",
    "TwoLayer",
]

_MODULES = {
    "Gaussian": "settings.data",
    "Problem": "problem",
    "Sphere": "settings.data",
    "ThreeLayer": "settings.networks",
    "ThreeLayerNetwork": "network",
    "TwoLayer": "settings.networks",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"hierfeat.{_MODULES[name]}"), name)
    if name in ("activations", "harmonics", "targets", "trainers"):
        return importlib.import_module(f"hierfeat.{name}")
    raise AttributeError(f"module 'hierfeat' has no attribute {name!r}")
