"""The number and widths of a network's hidden layers."""

from dataclasses import dataclass
from typing import ClassVar

from hierfeat.cells.options import INFINITE, Option, setting, whole
from hierfeat.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Network(Option):
    prefix = "network."
    m1: int | str = setting(1024, whole(2) | INFINITE, "The last hidden layer's width. It is even.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.m1, int) and self.m1 % 2:
            raise InputError(
                f"network.m1={self.m1} is odd, and neurons start in pairs.\n"
                f"Use network.m1={self.m1 + 1}."
            )

    @property
    def wide(self) -> bool:
        """Whether m1 is infinite."""
        return self.m1 == "inf"

    @property
    def neurons(self) -> int:
        """m1, where it is finite."""
        return int(self.m1)

    @property
    def widths(self) -> tuple[float, ...]:
        """The hidden layers' widths, from the input onwards."""
        return (float(self.m1),)


@dataclass(frozen=True, kw_only=True)
class TwoLayer(Network):
    """One hidden layer, of width m1."""


@dataclass(frozen=True, kw_only=True)
class ThreeLayer(Network):
    """The paper's network: an inner layer of width m2, then one of width m1."""

    m2: int | str = setting(20000, whole() | INFINITE, "The inner layer's width. inf needs Q2.")

    @property
    def widths(self) -> tuple[float, ...]:
        return (float(self.m2), float(self.m1))


@dataclass(frozen=True, kw_only=True)
class Neuron(Network):
    """A single neuron."""

    m1: ClassVar[int] = 1  # type: ignore[misc]

    def __post_init__(self) -> None:
        """It has no keys, and needs no partner."""
