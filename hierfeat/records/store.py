"""Records and failures, and the folder that holds them. docs/store.md gives the format."""

import contextlib
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from hierfeat.errors import InputError, StoreError
from hierfeat.records.cell import (
    KEPT,
    NUMERICS_VERSION,
    TUNED_PREFIX,
    Cell,
    config_columns,
)

FORMAT_VERSION = 1
# A metric that is 1 in a run that diverged. Its record lacks the metrics that were not finite.
DIVERGED = "diverged"
WORTH_SYNCING = 0.1  # seconds. A quicker cell is cheaper to run again after a power cut.


@dataclass(frozen=True)
class Record:
    """The result of one finished cell."""

    id: str
    config: dict[str, Any]
    metrics: dict[str, float]
    tuned: dict[str, Any] = field(default_factory=dict)  # what `auto` settings came out as
    predicted: bool = False  # from theory, with no training
    seconds: float = 0.0
    memory_mb: float = 0.0
    provenance: dict[str, Any] = field(default_factory=dict)
    numerics: int = NUMERICS_VERSION
    format: int = FORMAT_VERSION

    @property
    def diverged(self) -> bool:
        return bool(self.metrics.get(DIVERGED))

    def settings(self) -> dict[str, Any]:
        """The columns that say which experiment this was."""
        marks = {"predicted": self.predicted, "numerics": self.numerics}
        return config_columns(self.config) | marks

    def changes(self) -> str:
        """The user's edits to hierfeat that it was run with. Old records hold no digest."""
        edited = str(self.provenance.get("commit")).endswith("-dirty")
        return str(self.provenance.get("changes", edited and "unrecorded") or "none")

    def numbers(self) -> dict[str, float]:
        """The metrics, and the tuned values that are numbers."""
        tuned = self.tuned.items()
        return {TUNED_PREFIX + k: v for k, v in tuned if type(v) in (int, float)} | self.metrics

    def outcomes(self) -> dict[str, Any]:
        """The columns that say what came out."""
        tuned = {TUNED_PREFIX + key: value for key, value in self.tuned.items()}
        return self.metrics | tuned | {"seconds": self.seconds, "memory_mb": self.memory_mb}


@dataclass(frozen=True)
class Failure:
    """Why a cell has no record. It is ignored once the cell has one."""

    id: str
    config: dict[str, Any]
    cause: str  # one line: the exception's type and message
    traceback: str = ""
    time: float = 0.0  # seconds since the epoch
    format: int = FORMAT_VERSION


Entry = TypeVar("Entry", Record, Failure)
OnDamage = Callable[[StoreError], None]


def write_atomically(path: Path, content: str | bytes, *, sync: bool = True) -> None:
    """Write under a unique name and move into place, which is safe on NFS without locks."""
    folder = os.path.dirname(path) or os.curdir
    temporary = os.path.join(folder, f".{os.urandom(16).hex()}.tmp")
    try:
        if not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)
        with open(temporary, "wb", buffering=2**16) as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError):
            raise StoreError(f"can't write {path}: {error.strerror}.") from error
        raise


def _delete(*paths: Path) -> None:
    for path in filter(os.path.lexists, paths):
        try:
            if path.is_dir():  # a function may make its checkpoint a folder
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
        except OSError as error:
            raise StoreError(f"can't delete {path}: {error.strerror}.") from error


class Store:
    """A results folder. Its records are the only truth about what is done."""

    def __init__(self, path: str | os.PathLike[str], anchor: Path | None = None) -> None:
        self.path = Path(path).expanduser().absolute()
        self.anchor = anchor  # a path in it that shows that it is still the same store

    def check_anchor(self) -> None:
        if self.anchor and not os.access(self.anchor, os.F_OK):
            raise StoreError(f"{self.path} was moved or deleted while its sweep ran.")

    @classmethod
    def existing(cls, path: str | os.PathLike[str]) -> "Store":
        store = cls(path)
        if not (store.path / "records").is_dir():
            raise InputError(f"{path} is not a store.\nGive the folder that a sweep wrote to.")
        return store

    def create(self) -> None:
        try:
            (self.path / "records").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"store={self.path} can't be made: {error.strerror}.\nGive a writable folder."
            ) from error
        if not os.access(self.path / "records", os.W_OK):
            raise InputError(f"store={self.path} is read-only.\nGive a writable folder.")

    def record_path(self, cell_id: str) -> Path:
        # Two hex digits keep folders small, which network file systems need.
        return self.path.joinpath(f"records/{cell_id[:2]}/{cell_id}.json")

    def failure_path(self, cell_id: str) -> Path:
        return self.path / "failures" / f"{cell_id}.json"

    def checkpoint_path(self, cell_id: str) -> Path:
        return self.path / "checkpoints" / f"{cell_id}.npz"

    def kept_path(self, cell_id: str, kind: str) -> Path:
        return self.path / kind / cell_id[:2] / f"{cell_id}.npz"

    def module_path(self, digest: str) -> Path:
        return self.path / "code" / "modules" / f"{digest}.py"

    def result(self, cell: Cell, on_damage: OnDamage | None = None) -> Record | None:
        """Return the cell's record, unless something that it was to keep is missing."""
        kept = all(self.kept_path(cell.id, kind).exists() for kind in cell.keep)
        return self.record(cell.id, on_damage) if kept else None

    def notes(
        self, folder: str, keys: set[str], optional: Collection[str] = ()
    ) -> list[dict[str, Any]]:
        """Read the small JSON files in a folder of the store. Each must have these keys."""
        entries = []
        for path in sorted(self.path.glob(f"{folder}/[!.]*.json")):
            try:
                content = json.loads(path.read_bytes())
                present = (key for key in optional if key in content)
                entries.append({key: content[key] for key in (*keys, *present)})
            except (OSError, ValueError, TypeError, KeyError) as error:
                raise InputError(f"{path} is damaged ({error!r}).\nDelete it.") from None
        return entries

    def remove(self, cell_id: str) -> None:
        """Delete everything that the store holds of a cell."""
        kept = (self.kept_path(cell_id, kind) for kind in KEPT)
        _delete(
            self.record_path(cell_id),
            self.failure_path(cell_id),
            self.checkpoint_path(cell_id),
            *kept,
        )

    def write(self, entry: Record | Failure) -> None:
        self.check_anchor()
        text = json.dumps(vars(entry), allow_nan=False)
        if isinstance(entry, Failure):
            write_atomically(self.failure_path(entry.id), text)
            return
        write_atomically(self.record_path(entry.id), text, sync=entry.seconds > WORTH_SYNCING)
        for folder, path in (
            ("failures", self.failure_path),
            ("checkpoints", self.checkpoint_path),
        ):
            if os.access(f"{self.path}/{folder}", os.F_OK):  # most stores have neither
                _delete(path(entry.id))

    def record(self, cell_id: str, on_damage: OnDamage | None = None) -> Record | None:
        """Return the cell's record, or None if it is missing or damaged and so must be run."""
        return _read(Record, self.record_path(cell_id), on_damage)

    def records(self, on_damage: OnDamage) -> Iterator[Record]:
        """Yield every readable record, and pass an error that names each of the others."""
        for path in sorted(self.path.glob("records/*/[!.]*.json"), key=str):
            if record := _read(Record, path, on_damage):
                yield record

    def failures(self, on_damage: OnDamage) -> Iterator[Failure]:
        """Yield the latest failure of each cell that has no record."""
        for path in sorted(self.path.glob("failures/[!.]*.json"), key=str):
            if (failure := _read(Failure, path, on_damage)) and not self.record(failure.id):
                yield failure


def _read(kind: type[Entry], path: Path, on_damage: OnDamage | None) -> Entry | None:
    try:
        content = _load(path)
        version = int(content["format"])
        if version <= FORMAT_VERSION:
            entry = kind(**content)
            _check_shape(entry, path.stem)
            return entry
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, TypeError, KeyError) as error:
        if on_damage:
            on_damage(StoreError(f"{path} is damaged ({error}). Its sweep will run it again."))
        return None
    # Not damage: running the cell again would overwrite a newer release's result.
    raise InputError(f"{path} has format {version}, from a newer hierfeat.\nUpgrade to read it.")


def _load(path: Path) -> Any:
    with open(path, "rb", buffering=0) as file:
        return json.loads(file.read())


def _check_shape(entry: Record | Failure, cell_id: str) -> None:
    if entry.id != cell_id:
        raise ValueError("its name isn't its id, so it is a stray copy")
    if not {"d", "n", "seed"} <= set(entry.config) or not isinstance(entry.config["choices"], dict):
        raise ValueError("its config is incomplete")
    if isinstance(entry, Record) and not isinstance(entry.metrics, dict):
        raise ValueError("it has no metrics")
