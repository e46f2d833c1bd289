"""A whole cell's settings, as a trainer's checks and estimates see them."""

from dataclasses import dataclass

from hierfeat.settings.data import Data
from hierfeat.settings.fields import NON_NEGATIVE, Settings, one_of, setting, whole
from hierfeat.settings.networks import ActivationSettings, Network
from hierfeat.settings.targets import TargetSettings

BLOCK = 4096  # samples are drawn, and mostly processed, this many at a time


@dataclass(frozen=True, kw_only=True)
class CellSettings(Settings):
    """The top-level keys, apart from n, which may depend on d."""

    d: int = setting(16, whole(3, 4096))
    seed: int = setting(0, whole(0, 2**63 - 1))
    noise: float = setting(0.0, NON_NEGATIVE)
    n_test: int = setting(16384, whole(16))
    dtype: str = setting("float32", one_of("float32", "float64"))


@dataclass(frozen=True)
class Setup:
    d: int
    n: int
    n_test: int
    itemsize: int  # bytes in a number of the cell's dtype
    data: Data
    target: TargetSettings
    activation: ActivationSettings
    network: Network

    @property
    def quadratics(self) -> int:
        """D, the number of degree-2 harmonics."""
        return (self.d + 2) * (self.d - 1) // 2


@dataclass(frozen=True)
class Cost:
    """A rough estimate, for refusing what can't fit and for balancing jobs."""

    memory: float = 0.0  # peak bytes
    flops: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.memory + other.memory, self.flops + other.flops)
