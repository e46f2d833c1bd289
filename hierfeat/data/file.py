"""Real inputs, from a file."""

import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from hierfeat.cells.options import AUTO, BOOLEAN, LINE, NULL, Rule, one_of, setting
from hierfeat.data.base import Data, sample_root
from hierfeat.data.coding import NUMBERS, Coding
from hierfeat.data.examples import Examples
from hierfeat.data.splitting import never_tested
from hierfeat.errors import InputError
from hierfeat.messages import note
from hierfeat.store.labels import as_list
from hierfeat.store.measurements import was_split_as_pilot

LEAST_ROWS = 20
MOST_CLASSES = 20  # a label with so few whole values may be classes as well as numbers
MARKS = {"auto": None, "point": ".", "comma": ","}
NAMES = Rule(
    "a column's name, or a list of names",
    lambda value: all(map(LINE.accepts, as_list(value))),
    lambda value: tuple(sorted(set(map(str, as_list(value))))) or None,
)


@lru_cache(maxsize=4)
def _readings(*file_and_keys: object) -> dict[str, Examples]:
    """What has been read from one version of a file, by `data.label`."""
    return {}


def _read(path: Path, label: str, decimal: str, ignore: tuple[str, ...]) -> Examples:
    from hierfeat.data.reading import read_examples  # which imports pandas

    examples = read_examples(path, label, MARKS[decimal], ignore)
    if examples.distinct < LEAST_ROWS:
        kind = "distinct inputs" if examples.has_copies else "rows"
        raise InputError(f"{path} has {examples.distinct} {kind}.\nGive {LEAST_ROWS} or more.")
    return examples


@lru_cache(maxsize=2)
def _inputs(examples: Examples, d: int, scaling: str) -> np.ndarray:
    """Every row, under a centre, scale and projection that no test row has any part in."""
    rows = never_tested(examples)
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


def _count_from_zero(values: np.ndarray) -> bool:
    """Whether these distinct labels are a few classes, numbered as a task's are."""
    return len(values) <= MOST_CLASSES and np.array_equal(values, np.arange(len(values)))


@lru_cache(maxsize=4)
def _labels(examples: Examples, classes: bool | str) -> tuple[np.ndarray, Coding]:
    if isinstance(y := examples.y, InputError):
        raise InputError(str(y))
    known = y[never_tested(examples)]
    if not np.ptp(known):
        raise InputError("all the file's training labels are the same.\nCheck data.label.")
    values, places = np.unique(y, return_inverse=True)
    if len(values) <= 2:
        low, high = (values - known.mean()) / known.std()
        return (y - known.mean()) / known.std(), Coding(classes=2, low=float(low), high=float(high))
    whole = bool((values % 1 == 0).all())
    if classes == "auto":
        classes = examples.named or _count_from_zero(values)
    if classes and not whole:
        raise InputError(f"{examples.label} holds fractions, and no classes.\nRemove data.classes.")
    if examples.named and not classes:
        raise InputError(f"{examples.label} holds text, and no numbers.\nRemove data.classes.")
    if not classes:
        return (y - known.mean()) / known.std(), NUMBERS
    coding = Coding.of_classes(places)
    return coding.encode(places), coding


@lru_cache(maxsize=4)  # so that a sweep's cells say it once
def _note_classes(examples: Examples, path: str, count: int) -> None:
    note(
        f"{path}: {examples.label} holds 0 to {count - 1}, which are taken for {count} classes. "
        "Give data.classes=false to fit them as numbers."
    )


@dataclass(frozen=True, kw_only=True)
class File(Data):
    """The rows of a file. The target and d are its own, unless you give them."""

    path: str | None = setting(None, LINE | NULL, "An .npz file with x and y, or a table")
    label: str = setting(
        "auto", LINE, "The labels' column or array. auto finds y, target, label or class."
    )
    classes: bool | str = setting(
        "auto",
        BOOLEAN | AUTO,
        "Whether whole labels are classes. auto takes 0, 1, ... up to 19 for classes.",
        formerly=False,
    )
    ignore: tuple[str, ...] | None = setting(
        None, NAMES | NULL, "Columns that are not inputs, such as [name,date]", formerly=None
    )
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
        label, keys = str(self.label), (self.decimal, self.ignore or ())
        readings = _readings(path, status.st_ino, status.st_ctime_ns, keys)
        if label not in readings:
            examples = _read(path, label, *keys)
            readings[label] = readings.setdefault(examples.label, examples)
        return readings[label]

    @property
    def width(self) -> int:
        """The number of inputs in a row."""
        return int(self.examples.x.shape[1])

    def revision(self, seed: int) -> int:
        """Revision 0 split copies, kept identifiers, and took more seeds for `measure`'s pilots."""
        return int(self.examples.revised or self.examples.has_copies or was_split_as_pilot(seed))

    def inputs(self, d: int) -> np.ndarray:
        """All the rows in dimension d. The coordinates' mean variance in training is 1."""
        self.check(d)
        return _inputs(self.examples, d, self.scaling)

    def check(self, d: int) -> None:
        if d > (width := self.width):
            cure = f"Use d={width} or less." if width >= 3 else "Give at least 3."
            raise InputError(
                f"d={d} is more than the {width} inputs in a row of {self.path}.\n{cure}"
            )

    @property
    def labels(self) -> np.ndarray:
        """Coded. Numbers and two classes have mean 0 and variance 1 over the training rows."""
        return _labels(self.examples, self.classes)[0]

    @property
    def coding(self) -> Coding:
        return _labels(self.examples, self.classes)[1]

    def refuse_unclear_labels(self) -> None:
        """Classes and ratings look alike, and a wrong guess would give a plausible error."""
        if self.classes != "auto" or self.coding.classes == 2 or self.examples.named:
            return
        values = np.unique(np.asarray(self.examples.y))
        if self.coding.classes:
            _note_classes(self.examples, str(self.path), len(values))
        elif len(values) <= MOST_CLASSES and (values % 1 == 0).all():
            raise InputError(
                f"{self.examples.label} has {len(values)} whole values, which may be classes or "
                "numbers.\nGive data.classes=true for classes, or "
                "data.classes=false for numbers such as ratings."
            )

    def draw(self, rng: np.random.Generator, count: int, d: int) -> np.ndarray:
        """Training rows at random, for averages over the inputs. Samples come from a `Split`."""
        return self.inputs(d)[rng.choice(never_tested(self.examples), count)]

    def covariance_root(self, d: int) -> np.ndarray:
        return sample_root(self.inputs(d)[never_tested(self.examples)])
