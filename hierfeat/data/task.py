"""Inputs and labels from one call of a user's function."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hierfeat.data.base import Data, sample_root
from hierfeat.data.coding import Coding
from hierfeat.data.task_rows import read_rows
from hierfeat.errors import InputError, one_line
from hierfeat.numerics.deferred import Tensor
from hierfeat.numerics.streams import random_stream


@dataclass(frozen=True, kw_only=True)
class Task(Data):
    """One cell's rows. They all come from one call, so that they share a teacher.

    A user's model gets them as they are. Our own methods get them `flat`: each input as a row of
    numbers, with tokens one-hot, and inputs and labels centred and scaled by the training rows.
    """

    name: str
    args: dict[str, Any]
    call: Callable[[int], Any] = field(repr=False)  # gives so many rows
    d: int
    seed: int
    n: int  # training rows
    held: int  # validation rows
    n_test: int
    flat: bool

    @cached_property
    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Shuffled, as a task may return one class after another."""
        count = self.n + self.held + self.n_test
        call = f"task={self.name}, called with d={self.d}, n={count} and seed={self.seed},"
        try:
            returned = self.call(count)
        except (Exception, SystemExit) as error:
            reason = one_line(error)[:300].rstrip(".")
            raise InputError(f"{call} fails: {reason}.\nCorrect it.") from error
        x, y = read_rows(returned, count, call)
        order = random_stream(self.seed, "a task's order").permutation(count)
        return x[order], y[order]

    def order(self, stream: str) -> np.ndarray:
        """The two stages start from opposite ends, so any two counts that fit share no row."""
        rows = np.arange(self.n + self.held + self.n_test)
        training, validation, test = np.split(rows, [self.n, self.n + self.held])
        stages = {"training": training, "first stage": training, "second stage": training[::-1]}
        return (stages | {"validation": validation, "test": test})[stream]

    def samples(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the inputs and the coded labels of these rows."""
        x, y = (part[rows] for part in self._rows)
        if self.coding.classes:
            return self.inputs(x), self.coding.encode(y)
        mean, deviation = self._label_scale
        codes = (y - mean) / deviation
        return self.inputs(x), codes.reshape(len(y), self.coding.outputs) if y.ndim > 1 else codes

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one input, as the task gives it."""
        return tuple(self._rows[0].shape[1:])

    @cached_property
    def tokens(self) -> int:
        """How many different tokens there may be, or 0 where the inputs are numbers."""
        x = self._rows[0]
        return 0 if x.dtype.kind == "f" else int(x.max()) + 1

    @property
    def width(self) -> int:
        """The numbers in one input, as the trainer gets it."""
        return math.prod(self.shape) * (self.tokens if self.flat and self.tokens else 1)

    def inputs(self, x: np.ndarray) -> np.ndarray:
        """Turn inputs such as the task gives into those that the trainer gets."""
        if not self.flat:
            return x
        if self.tokens:
            high = math.sqrt(max(1, self.tokens - 1))
            chosen = x[..., None] == np.arange(self.tokens)
            return np.where(chosen, high, -1 / high).reshape(len(x), self.width)
        mean, deviation = self._input_scale
        return (x.reshape(len(x), self.width).astype(np.float64) - mean) / deviation

    @cached_property
    def _input_scale(self) -> tuple[float, float]:
        """One for all the coordinates, which keeps the inputs' geometry."""
        x = self._rows[0][: self.n]
        return float(x.mean(dtype=np.float64)), float(x.std(dtype=np.float64)) or 1.0

    @cached_property
    def _label_scale(self) -> tuple[np.ndarray, float]:
        y = self._rows[1][: self.n].astype(np.float64)
        if not self.flat:  # the model may have no way to follow a shift, as a teacher's twin hasn't
            return np.zeros(y.shape[1:]), 1.0
        return y.mean(0), math.sqrt(y.var(0).mean()) or 1.0

    @cached_property
    def coding(self) -> Coding:
        y = self._rows[1]
        if y.dtype.kind != "f":
            return Coding.of_classes(y)
        variance = y.var(0, dtype=np.float64).mean() / self._label_scale[1] ** 2
        return Coding(shape=y.shape[1:], variance=float(variance))

    def labels(self, codes: Tensor) -> Tensor:
        """Turn a model's predictions into labels such as the task gives."""
        if self.coding.classes:
            return self.coding.decode(codes)
        mean, deviation = self._label_scale
        return codes.reshape(len(codes), *self.coding.shape) * deviation + codes.new_tensor(mean)

    def draw(self, rng: np.random.Generator, count: int, d: int) -> np.ndarray:
        """Training rows at random, for averages over the inputs."""
        return self.inputs(self._rows[0][rng.integers(self.n, size=count)])

    def covariance_root(self, d: int) -> np.ndarray:
        return sample_root(self.inputs(self._rows[0][: self.n]))
