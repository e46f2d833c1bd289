"""Real inputs, from a file."""

import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from hierfeat.cells.options import LINE, NULL, one_of, setting
from hierfeat.data.base import Data
from hierfeat.data.examples import Examples, read_examples
from hierfeat.data.splitting import never_tested
from hierfeat.errors import InputError
from hierfeat.messages import note

LEAST_ROWS = 20
MOST_CLASSES = 20  # a label with so few whole values may be meant as classes
MARKS = {"auto": None, "point": ".", "comma": ","}


@lru_cache(maxsize=4)
def _read(path: Path, label: str, decimal: str, version: tuple[int, int]) -> Examples:
    examples = read_examples(path, label, MARKS[decimal])
    if label != File.label and not examples.has_labels:  # or they would pass for an input
        raise InputError(str(examples.y))
    if len(examples.x) < LEAST_ROWS:
        raise InputError(f"{path} has {len(examples.x)} rows.\nGive {LEAST_ROWS} or more.")
    return examples


@lru_cache(maxsize=2)
def _inputs(examples: Examples, d: int, scaling: str) -> np.ndarray:
    """Every row, under a centre, scale and projection that no test row has any part in."""
    rows = never_tested(len(examples.x))
    x = examples.x - examples.x[rows].mean(0)
    x[:, np.ptp(examples.x[rows], axis=0) == 0] = 0
    if scaling == "columns":
        deviations = x[rows].std(0)
        x /= np.where(deviations > 0, deviations, 1)
    if d < x.shape[1]:
        directions = np.linalg.eigh(x[rows].T @ x[rows]).eigenvectors[:, ::-1][:, :d]
        x = x @ (directions * np.sign(directions[np.abs(directions).argmax(0), range(d)]))
    if not x[rows].any():
        raise InputError("all the file's inputs are the same.\nCheck data.path.")
    return x / np.sqrt(np.mean(x[rows] ** 2))


@lru_cache(maxsize=4)
def _labels(examples: Examples) -> np.ndarray:
    if isinstance(y := examples.y, InputError):
        raise InputError(str(y))
    known = y[never_tested(len(y))]
    if not np.ptp(known):
        raise InputError("all the file's training labels are the same.\nCheck data.label.")
    if 2 < (count := len(np.unique(y))) <= MOST_CLASSES and (y % 1 == 0).all():
        note(f"the labels take {count} whole values. They are fitted as numbers, not as classes.")
    return (y - known.mean()) / known.std()


@dataclass(frozen=True, kw_only=True)
class File(Data):
    """The rows of a file. At a d below its width, their top d principal components."""

    path: str | None = setting(None, LINE | NULL, "An .npz file with x and y, or a table")
    label: str = setting("y", LINE, "The column or array of the labels")
    scaling: str = setting(
        "columns", one_of("columns", "common"), "Each column to variance 1, or one scale for all"
    )
    decimal: str = setting("auto", one_of(*MARKS), "A table's decimal mark")

    @property
    def files(self) -> list[str]:
        if self.path is None:
            raise InputError("data=file needs a file.\nGive data.path=FILE.")
        return [str(self.path)]

    @cached_property
    def examples(self) -> Examples:
        path = Path(self.files[0]).expanduser()
        try:
            status = os.stat(path)
        except OSError as error:
            raise InputError(f"{path} can't be read: {error.strerror}.\nCheck data.path.") from None
        return _read(path, str(self.label), self.decimal, (status.st_ino, status.st_ctime_ns))

    def inputs(self, d: int) -> np.ndarray:
        """All the rows in dimension d. The coordinates' mean variance in training is 1."""
        self.check(d)
        return _inputs(self.examples, d, self.scaling)

    def check(self, d: int) -> None:
        if d > (width := self.examples.x.shape[1]):
            cure = f"Use d={width} or less." if width >= 3 else "Give at least 3."
            raise InputError(
                f"d={d} is more than the {width} inputs in a row of {self.path}.\n{cure}"
            )

    @property
    def labels(self) -> np.ndarray:
        """With mean 0 and variance 1 over the training rows."""
        return _labels(self.examples)

    @cached_property
    def classes(self) -> tuple[float, float] | None:
        values = np.unique(self.labels)
        return (float(values[0]), float(values[1])) if len(values) == 2 else None

    def draw(self, rng: np.random.Generator, count: int, d: int) -> np.ndarray:
        """Training rows at random, for averages over the inputs. Samples come from a `Split`."""
        return self.inputs(d)[rng.choice(never_tested(len(self.examples.x)), count)]

    def covariance_root(self, d: int) -> np.ndarray:
        x = self.inputs(d)[never_tested(len(self.examples.x))]
        values, vectors = np.linalg.eigh(x.T @ x / len(x))
        return vectors * np.sqrt(values.clip(0)) @ vectors.T
