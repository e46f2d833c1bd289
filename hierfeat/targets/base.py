"""What a target is, and how it is standardised."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from hierfeat.cells.options import Option
from hierfeat.data import Data
from hierfeat.errors import InputError
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.devices import send
from hierfeat.numerics.polynomials import Polynomial
from hierfeat.numerics.streams import BLOCK, Map, random_stream
from hierfeat.targets.exact import exact_moments, spiked_cubic_moments
from hierfeat.targets.remembered import Moments, remembered

STANDARDISING_SAMPLES = 2**20
MAX_VARIANCE_ERROR = 0.03  # the relative standard error of a sampled variance


@dataclass(frozen=True, eq=False)
class TargetFunction:
    """f = (link(features(x)) - mean)/std, for float64 inputs of shape (n, d)."""

    features: Map
    link: Map
    mean: float
    std: float
    device: str = "cpu"  # where a user's functions expect their inputs

    def __call__(self, x: Tensor) -> Tensor:
        return (self.link(self.features(x)).reshape(len(x)) - self.mean) / self.std

    def at(self, x: np.ndarray) -> Tensor:
        """Return f at the host's points, on the host."""
        return self(send(x, self.device)).cpu()


@dataclass(frozen=True, kw_only=True)
class Target(Option):
    """Subclass this with `build` to add a target."""

    prefix = "target."
    linear: ClassVar[bool] = False  # whether its features are `LinearFeatures`
    has_features: ClassVar[bool] = True  # a file's labels have none that are known

    @property
    def rank(self) -> int | None:
        """The number of features, where it is known without building them."""
        return None

    @property
    def polynomial(self) -> Polynomial | None:
        """The link, where it is a polynomial."""
        return None

    @property
    def formula(self) -> Map | None:
        """The link, where it is known without building the target."""
        return self.polynomial

    @property
    def files(self) -> list[str]:
        """The user's files that it reads. Their content is part of a cell's identity."""
        return []

    @property
    def dimension_step(self) -> int:
        """The number that d must be a multiple of."""
        return 1

    def check(self, d: int, data: Data) -> None:
        """Raise InputError if the target doesn't exist for these inputs."""

    def build(self, d: int, data: Data, rng: np.random.Generator) -> tuple[Map, Map]:
        """Return the features, from (n, d) to (n, r), and the link, from (n, r) to (n,).

        Both get float64 tensors on the cell's device. `rng` depends on the run's seed alone.
        """
        raise NotImplementedError

    def moments(self, d: int, data: Data) -> tuple[float, float] | None:
        """Return the mean and mean square of link(features(x)), if you know them."""
        return None

    def function(self, d: int, data: Data, seed: int, device: str = "cpu") -> TargetFunction:
        """Return this seed's target in dimension d, with mean 0 and variance 1."""
        self.check(d, data)
        rng = random_stream(seed, "target")
        unused = repr(rng.bit_generator.state)
        features, link = self.build(d, data, rng)
        its_seed = None if repr(rng.bit_generator.state) == unused else seed

        def sampled(raw: TargetFunction, d: int, data: Data) -> Moments:
            sample = partial(_sampled, raw, d, data)
            return remembered(sample, lambda: next(_values(raw, d, data)), rng, its_seed)

        return standardise(features, link, d, data, self.moments(d, data), device, sampled)


def standardise(
    features: Map,
    link: Map,
    d: int,
    data: Data,
    moments: tuple[float, float] | None = None,
    device: str = "cpu",
    sampled: Callable[[TargetFunction, int, Data], Moments] | None = None,
) -> TargetFunction:
    """Give f mean 0 and variance 1: exactly if possible, else on one fixed large sample."""
    raw = TargetFunction(features, link, 0.0, 1.0, device)
    known = moments or exact_moments(features, link, d, data)
    mean, square = known or (sampled or _sampled)(raw, d, data)
    if not square - mean**2 > 1e-12 * square:
        raise InputError(
            "the target is constant on these inputs, or overflows.\n"
            "Change target.link, the target's other keys, or data."
        )
    return TargetFunction(features, link, mean, math.sqrt(square - mean**2), device)


def _values(function: TargetFunction, d: int, data: Data) -> Iterator[Tensor]:
    rng = random_stream(0, "standardising")
    for _ in range(STANDARDISING_SAMPLES // BLOCK):
        yield function.at(data.draw(rng, BLOCK, d))


def _sampled(function: TargetFunction, d: int, data: Data) -> Moments:
    values = torch.cat(list(_values(function, d, data)))
    squares = (values - values.mean()).square()
    if squares.std() > MAX_VARIANCE_ERROR * squares.mean() * math.sqrt(len(values)):
        # This comes second, so that cells which a sample served keep their results.
        if exact := spiked_cubic_moments(function.features, function.link, d, data):
            return exact
        raise InputError(
            "the target has no closed form, and its tails are too heavy to standardise on a "
            "sample.\nUse a link of lower degree."
        )
    return values.mean().item(), values.square().mean().item()
