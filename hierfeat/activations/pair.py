"""The built-in activations."""

import math
from dataclasses import dataclass
from functools import lru_cache

from hierfeat.activations.base import Activation
from hierfeat.cells.options import BOOLEAN, NUMBERS, one_of, setting
from hierfeat.errors import InputError
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.harmonics import dimension, gegenbauer_series
from hierfeat.numerics.streams import Map


def smooth_abs(t: Tensor, centre: Tensor | None = None) -> Tensor:
    """t² for |t| < 1, else 2|t| - 1, about a centre. torch's Huber function is half of that."""
    t, centre = torch.broadcast_tensors(t, t.new_zeros(()) if centre is None else centre)
    return torch.nn.functional.huber_loss(t, centre, reduction="none").mul_(2)


NAMES = ("smooth_abs", "relu", "abs", "gelu", "tanh", "erf")


def _function(name: str) -> Map:
    library = torch.nn.functional if name == "gelu" else torch
    return smooth_abs if name == "smooth_abs" else getattr(library, name)


@dataclass(frozen=True, kw_only=True)
class Pair(Activation):
    """An outer activation σ₁ and an inner σ₂. The default is the paper's pair."""

    sigma1: str = setting("smooth_abs", one_of(*NAMES), "The outer activation")
    sigma2: str = setting("gegenbauer", one_of("gegenbauer", *NAMES), "The inner activation")
    coefficients: tuple[float, ...] = setting(
        (0.0, 0.0, 1.0), NUMBERS, "c0, c1, ... of the Gegenbauer series"
    )
    remove_low_degrees: bool = setting(True, BOOLEAN, "Remove Q0 and Q1 from a frozen inner layer")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sigma2 == "gegenbauer" and not any(self.series):
            raise InputError(
                f"activation.coefficients={list(self.coefficients)} leaves no inner activation.\n"
                "They start at c0, and Q0 and Q1 are removed: Q2 is [0,0,1]."
            )
        if self.sigma2 != "gegenbauer" and self.coefficients not in ((), (0, 0, 1)):
            raise InputError(
                f"activation.coefficients has no effect with activation.sigma2={self.sigma2}.\n"
                "Use activation.sigma2=gegenbauer."
            )

    @property
    def series(self) -> tuple[float, ...]:
        """The Gegenbauer coefficients that a frozen inner layer uses."""
        return (0.0, 0.0, *self.coefficients[2:]) if self.remove_low_degrees else self.coefficients

    @property
    def quadratic(self) -> float:
        degrees = [k for k, c in enumerate(self.series) if c]
        return self.series[2] if self.sigma2 == "gegenbauer" and degrees == [2] else 0.0

    @property
    def square_near_zero(self) -> bool:
        return self.sigma1 == "smooth_abs"

    def outer(self, t: Tensor) -> Tensor:
        return _function(self.sigma1)(t)

    @property
    def bare_outer(self) -> Map:
        return _function(self.sigma1) if type(self).outer is Pair.outer else self.outer

    def outer_slope(self, t: Tensor) -> Tensor:
        if self.bare_outer is torch.relu:
            return t.detach().sign().relu_()
        return super().outer_slope(t)

    def inner(self, z: Tensor, d: int) -> Tensor:
        if self.sigma2 != "gegenbauer":
            return _function(self.sigma2)(z)
        # Q_k shrinks like d^(-k/2), and a trained layer needs outputs of order one.
        size = math.sqrt(sum(c * c / dimension(d, k) for k, c in enumerate(self.coefficients)))
        return gegenbauer_series([c / size for c in self.coefficients], z * math.sqrt(d), d)

    @lru_cache(maxsize=16)  # noqa: B019 (instances are a few small frozen values)
    def frozen_inner(self, d: int) -> Map:
        if self.sigma2 == "gegenbauer":
            return lambda t: gegenbauer_series(self.series, t, d)
        if self.remove_low_degrees:
            return super().frozen_inner(d)
        return lambda t: self.inner(t / math.sqrt(d), d)
