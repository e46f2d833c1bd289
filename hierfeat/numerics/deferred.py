"""torch and scipy, imported on first use.

Planning a sweep imports every option, often on a login node where torch takes many seconds to
load. So modules take these names from here. Only `hierfeat.networks` imports torch itself.
"""

import importlib
from typing import TYPE_CHECKING, Any


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = getattr(importlib.import_module(self._module), name)
        return vars(self)[name]


if TYPE_CHECKING:
    import torch as torch
    from torch import Tensor as Tensor
else:
    torch, Tensor = _Deferred("torch"), Any

blas, fft, integrate, interpolate, linalg, lapack, optimize, special = (
    _Deferred(f"scipy.{name}")
    for name in (
        "linalg.blas",
        "fft",
        "integrate",
        "interpolate",
        "linalg",
        "linalg.lapack",
        "optimize",
        "special",
    )
)
