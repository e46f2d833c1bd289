"""Sample-complexity sweeps for hierarchical feature learning.

Names are imported on first use, so that a command loads only what it needs.
"""

from typing import TYPE_CHECKING

from hierfeat.errors import DivergenceError, InputError, TrainingError
from hierfeat.lazy import on_first_use

if TYPE_CHECKING:
    from hierfeat.analysis import fit, fit_beta, fit_laws
    from hierfeat.api.loading import load
    from hierfeat.api.measuring import interval, measure
    from hierfeat.api.sweeping import sweep
    from hierfeat.data import Gaussian, Sphere
    from hierfeat.networks import ThreeLayer, TwoLayer
    from hierfeat.networks.three_layer import ThreeLayerNetwork
    from hierfeat.problems.problem import Problem

__all__ = [
    "DivergenceError",
    "Gaussian",
    "InputError",
    "Problem",
    "Sphere",
    "ThreeLayer",
    "ThreeLayerNetwork",
    "TrainingError",
    "TwoLayer",
    "fit",
    "fit_beta",
    "fit_laws",
    "interval",
    "load",
    "measure",
    "sweep",
]

__getattr__ = on_first_use(
    __name__,
    {
        "fit": "analysis",
        "fit_beta": "analysis",
        "fit_laws": "analysis",
        "load": "api.loading",
        "interval": "api.measuring",
        "measure": "api.measuring",
        "sweep": "api.sweeping",
        "Gaussian": "data",
        "Sphere": "data",
        "Problem": "problems.problem",
        "ThreeLayer": "networks",
        "TwoLayer": "networks",
        "ThreeLayerNetwork": "networks.three_layer",
    },
)
