"""A whole cell's settings, as a trainer's checks and estimates see them."""

from dataclasses import dataclass
from itertools import pairwise

from hierfeat.activations import Activation
from hierfeat.cells.options import (
    AUTO,
    FRACTION,
    NON_NEGATIVE,
    Option,
    Rule,
    one_of,
    setting,
    whole,
)
from hierfeat.data import Data
from hierfeat.data.coding import NUMBERS, Coding
from hierfeat.errors import InputError
from hierfeat.networks import Network
from hierfeat.targets.base import Target

LARGEST_COMPACT = 20_000  # D, which d = 200 exceeds
SHARE = Rule("a number from 0 up to 1", lambda value: value == 0 or FRACTION.accepts(value), float)


@dataclass(frozen=True, kw_only=True)
class CellKeys(Option):
    """The top-level keys, apart from n, which may depend on d."""

    d: int = setting(16, whole(3, 4096), "The dimension of the inputs")
    seed: int = setting(0, whole(0, 2**63 - 1), "Decides the target, the samples and the weights")
    noise: float = setting(
        0.0, NON_NEGATIVE, "The standard deviation of the training labels' noise"
    )
    n_test: int = setting(16384, whole(16), "The number of test samples")
    dtype: str = setting("float32", one_of("float32", "float64"), "The precision of training")
    validation: float | str = setting(
        0.0,
        SHARE | AUTO,
        "The share of n to hold out for validation_mse. auto is 0.1, or the trainer's own.",
        formerly=0.0,
    )


@dataclass(frozen=True)
class Trial:
    """What a brief run of a network showed. A size is 0 where it is unknown."""

    parameters: int = 0
    units: int = 0  # the numbers that a backward pass holds for each input
    hidden: int = 0  # the width of the layer that it names
    repeats: bool = True  # one seed gives it the same weights twice
    complex: bool = False  # it has complex parameters or buffers
    settles: bool = False  # training mode changes buffers that its NTK depends on
    alone: str = ""  # why it can't be trained in a stack
    misleads: bool = False  # `torch.func` gives it a wrong gradient


@dataclass(frozen=True)
class Setup:
    """What `Trainer.check` and `Trainer.cost` are given. It holds no arrays."""

    d: int  # the numbers in one input, which for a task may differ from the cell's d
    n: int
    n_test: int
    itemsize: int  # bytes in a number of the cell's dtype
    data: Data
    target: Target
    activation: Activation
    network: Network
    trial: Trial | None = None
    coding: Coding = NUMBERS

    @property
    def quadratics(self) -> int:
        """D, the number of degree-2 harmonics."""
        return (self.d + 2) * (self.d - 1) // 2

    @property
    def compact(self) -> bool:
        """Whether a frozen inner layer is held in the D coordinates of the quadratics.

        That takes D² memory, so a layer that is narrower than a large D is computed as written.
        """
        narrow = self.network.widths[0] < self.quadratics and self.quadratics > LARGEST_COMPACT
        return bool(self.activation.quadratic) and not narrow

    @property
    def weights(self) -> float:
        """The number of weights in the network."""
        return sum(a * b for a, b in pairwise((self.d, *self.network.widths, 1)))

    def require_layers(self, layers: int) -> None:
        if len(self.network.widths) + 1 != layers or self.network.widths == (1,):
            name = {2: "two", 3: "three"}[layers]
            raise InputError(
                f"this trainer needs a {name}-layer network.\nUse network={name}_layer."
            )

    def require_finite_m1(self) -> None:
        if self.network.wide:
            raise InputError(
                "network.m1=inf is only for layerwise and random_features, and this trainer needs "
                "the last layer's weights.\nGive network.m1 a number."
            )

    def require_finite_widths(self) -> None:
        self.require_finite_m1()
        if float("inf") in self.network.widths:
            raise InputError(
                "network.m2=inf is only for a frozen inner layer, and this trainer needs its "
                "weights.\nGive network.m2 a number."
            )

    def require_features(self, key: str, cure: str = "Use a built-in target.") -> None:
        if not self.target.has_features:
            raise InputError(
                f"{key} needs the target's features, and those of a file or task aren't known."
                f"\n{cure}"
            )

    def require_samples(self, least: int) -> None:
        if self.n < least:
            raise InputError(f"n={self.n} is too few for this trainer.\nUse n={least} or more.")


@dataclass(frozen=True)
class Cost:
    """A rough estimate, for refusing what can't fit and for balancing jobs."""

    memory: float = 0.0  # peak bytes
    flops: float = 0.0
    serial: float = 0.0  # the part of `flops` that stays on one core of the host, as Python's does

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.memory + other.memory, self.flops + other.flops, self.serial + other.serial
        )
