"""Everything that a trainer is given: the target, the samples and the network to use."""

import math
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from hierfeat.activations import Activation, Pair
from hierfeat.cells.cell import is_built_in
from hierfeat.data import Data, File, Sphere, Task
from hierfeat.data.coding import NUMBERS, Coding
from hierfeat.data.splitting import Split
from hierfeat.networks import Network, ThreeLayer
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.devices import ReadAhead, send
from hierfeat.numerics.streams import (
    BLOCK,
    Batch,
    Map,
    SampleStream,
    device_rows,
    interleave,
    random_stream,
)
from hierfeat.problems.setup import CellKeys, Setup
from hierfeat.targets import PowerSum, Target, TargetFunction
from hierfeat.targets.remembered import MomentNotes, remembering


def _cached(draw: Callable[[Any], Batch]) -> Callable[[Any], Batch]:
    """Remember the last samples, and hand out copies: a user's code may change them in place."""
    last = lru_cache(maxsize=1)(draw)

    def copy(key: Any) -> Batch:
        x, y = last(key)
        return x.clone(), y.clone()

    return copy


def _ours(*options: object) -> bool:
    """A user's option may keep state, such as a buffer, that threads would corrupt."""
    return all(is_built_in(type(option).__module__) for option in options)


@dataclass(frozen=True, kw_only=True)
class Problem(CellKeys):
    """A cell without its trainer and n. It has d, seed, noise, n_test and dtype too."""

    target: Target = field(default_factory=PowerSum)
    data: Data = field(default_factory=Sphere)
    activation: Activation = field(default_factory=Pair)
    network: Network = field(default_factory=ThreeLayer)
    device: str = "cpu"
    pilot: bool = False  # `Cell.pilot`
    nudge: int = 0  # a descent's first weights are moved by about so many units in their last place
    checkpoint_path: Callable[[int], Path] | None = None  # where the cell with this n keeps one
    code: Mapping[str, Any] = field(default_factory=dict)  # by MODULE.NAME, as planning found it
    moment_notes: MomentNotes | None = None  # where a sampled standardisation is remembered

    @cached_property
    def function(self) -> TargetFunction:
        """The standardised target f."""
        where = {} if self.device == "cpu" else {"device": self.device}  # an override may lack it
        with remembering(self.moment_notes):
            return self.target.function(self.d, self.data, self.seed, **where)

    def setup(self, n: int) -> Setup:
        """Return the settings of the cell with n samples."""
        return Setup(
            d=self.width,
            n=n,
            n_test=self.n_test,
            itemsize=np.dtype(self.dtype).itemsize,
            data=self.data,
            target=self.target,
            activation=self.activation,
            network=self.network,
            coding=self.coding,
        )

    def rng(self, name: str, index: int = 0) -> np.random.Generator:
        """Return a generator that depends only on the seed, `name` and `index`."""
        return random_stream(self.seed, name, index)

    def global_seed(self, name: str, index: int = 0) -> int:
        """Return a seed for the global generators, which a user's module draws from."""
        return int(self.rng(f"global {name}", index).integers(2**32))

    def imported(self, name: str) -> Any:
        """Return the class or function with this dotted name."""
        return self.code[name] if name in self.code else pkgutil.resolve_name(name)

    def tensor(self, values: np.ndarray | Tensor | float) -> Tensor:
        """Convert to the cell's dtype and device."""
        return torch.as_tensor(values, dtype=getattr(torch, self.dtype), device=self.device)

    def inputs(self, x: np.ndarray | Tensor) -> Tensor:
        """Like `tensor`, but the tokens of a user's model stay integers."""
        if self.task and self.task.tokens and not self.task.flat:
            return torch.as_tensor(x, dtype=torch.int64, device=self.device)
        return self.tensor(x)

    def layer_shapes(self, outputs: int = 1) -> list[tuple[int, int]]:
        """Return (fan_out, fan_in) of each of the network's weight matrices, from the input on."""
        sizes = [self.width, *map(int, self.network.widths), outputs]
        return [(fan_out, fan_in) for fan_in, fan_out in pairwise(sizes)]

    def hidden_activations(self) -> list[Map]:
        """Return the activation of each hidden layer, for a network that trains them all."""
        inner = partial(self.activation.inner, d=self.width)
        return [*[inner] * (len(self.network.widths) - 1), self.activation.outer]

    @property
    def has_only_relu(self) -> bool:
        """Whether all those activations are known to be the ReLU."""
        if type(pair := self.activation) is not Pair:
            return False
        return pair.sigma1 == "relu" and (pair.sigma2 == "relu" or len(self.network.widths) == 1)

    def first_stage(self) -> SampleStream:
        """Return the training samples for a first stage."""
        return self._stream("first stage", self.function, self.noise)

    def second_stage(self, function: TargetFunction | None = None) -> SampleStream:
        """Return independent ones for a second stage, labelled by `function` if it is given."""
        return self._stream("second stage", function or self.function, self.noise)

    def validation_set(self, function: TargetFunction | None = None) -> SampleStream:
        """Return further samples with noisy labels. Those that are used must count in n."""
        return self._stream("validation", function or self.function, self.noise)

    def training(self) -> SampleStream:
        """Return the two stages' samples alternately, so that all methods see the same data."""
        if self.task:
            return self._task_stream(self.task, "training")
        return interleave(self.first_stage(), self.second_stage())

    @cached_property
    def test_set(self) -> Callable[[TargetFunction], Batch]:
        """Gives n_test samples of a target with clean labels, for metrics only."""
        count = len(self.split.test) if self.split else self.n_test
        return _cached(lambda f: self._stream("test", f, 0.0).take(count))

    @cached_property
    def split(self) -> Split | None:
        """Which of a file's rows are for what, where the inputs come from one."""
        if not isinstance(self.data, File):
            return None
        share = 0.0 if self.validation == "auto" else float(self.validation)
        return Split.of(self.data.examples, self.n_test, share, self.seed, self.pilot)

    @property
    def has_features(self) -> bool:
        """False for the labels of a file or task. A user's target need not be a `Target`."""
        return getattr(self.target, "has_features", True)

    @property
    def task(self) -> Task | None:
        return self.data if isinstance(self.data, Task) else None

    @property
    def width(self) -> int:
        """The numbers in one input. It is d, unless a task gives another shape."""
        return self.task.width if self.task else self.d

    @property
    def coding(self) -> Coding:
        """What the samples' labels, and a model's predictions, stand for."""
        if isinstance(self.data, File | Task) and not self.has_features:
            return self.data.coding
        return NUMBERS

    def unlabelled(self) -> Tensor:
        """Inputs for averages over the known input distribution. They don't count towards n."""
        return self.tensor(self._inputs(self.rng("unlabelled")))

    def _inputs(self, rng: np.random.Generator) -> np.ndarray:
        x = self.data.draw(rng, BLOCK, self.d)
        return x if _ours(self.data) else np.asarray(x).copy("K")  # it may be a reused buffer

    def _stream(self, name: str, function: TargetFunction, noise: float) -> SampleStream:
        if self.task:
            return self._task_stream(self.task, name)

        # Drawn on the CPU and labelled in float64: the same data for any device and dtype.
        def draw(index: int) -> list[np.ndarray]:
            rng = self.rng(name, index)
            drawn = self._rows(name, index) if self.split else [self._inputs(rng)]
            return [*drawn, noise * rng.standard_normal(BLOCK)] if noise else drawn

        def label(arrays: list[np.ndarray]) -> Batch:
            x, *terms = (send(array, self.device) for array in arrays)
            first = function(x.clone()) if self.has_features else terms.pop(0)
            return self.tensor(x), self.tensor(sum(terms, first))

        size = len(self.split.order(name)) if self.split else math.inf

        if self.device == "cpu":  # small cells ask for the first block again and again
            blocks = _cached(lambda index: label(draw(index)))
            stateless = _ours(self.data, self.target) and function is self.function
            stateless &= not self.split  # a file is scaled on its first use
            return SampleStream(
                blocks, concurrent=_ours(self.activation), size=size, stateless=stateless
            )
        ahead = ReadAhead(draw, torch.get_num_threads() if _ours(self.data) else 0)
        return SampleStream(
            lambda index: label(ahead(range(index, index + 1))),
            lambda indices: label(ahead(indices)),
            device_rows(4 * self.d * (self.target.rank or 3)),
            size=size,
        )

    def _task_stream(self, task: Task, name: str) -> SampleStream:
        order = task.order(name)

        def block(index: int) -> Batch:
            x, y = task.samples(order[index * BLOCK : (index + 1) * BLOCK])
            return self.inputs(x), self.tensor(y)

        return SampleStream(block, size=len(order))

    def _rows(self, name: str, index: int) -> list[np.ndarray]:
        """A block of a file's inputs, and of its labels if they are the target."""
        assert self.split and isinstance(self.data, File)
        rows = self.split.order(name)[index * BLOCK : (index + 1) * BLOCK]
        arrays = [self.data.inputs(self.d)]
        arrays += [] if self.has_features else [self.data.labels]
        # Past the end there is NaN, which no trainer could take for a sample.
        ends = [(0, BLOCK - len(rows)), (0, 0)]
        return [np.pad(a[rows], ends[: a.ndim], constant_values=np.nan) for a in arrays]
