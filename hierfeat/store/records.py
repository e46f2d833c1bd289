"""Records and failures, and the folder that holds them. docs/store.md gives the format."""

import contextlib
import json
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, cast

from hierfeat.cells.cell import (
    KEPT,
    NUMERICS_VERSION,
    TUNED_PREFIX,
    Cell,
    config_columns,
)
from hierfeat.errors import InputError, StoreError
from hierfeat.store import writing
from hierfeat.store.loaded import LOADED, current_digests, listed_files
from hierfeat.store.version_index import FILE, FOLDER, VersionEntry, VersionIndex
from hierfeat.store.writing import Draft, with_retries

FORMAT_VERSION = 1
# A metric that is 1 in a run that diverged. Its record lacks the metrics that were not finite.
DIVERGED = "diverged"
ALIASES = "same_code"  # in a record's provenance: `Cell.aliases`
STACKED = "stacked"  # in a provenance: it was trained in a stack, which rounds in its own way
FIRST_ERROR = "first_validation_mse"  # there too: from before rounding has had time to grow
PILOT = "pilot"  # there too: `Cell.pilot`, for a seed that could be a pilot's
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

    @property
    def pilot(self) -> bool | None:
        return self.provenance.get(PILOT)

    @property
    def finished(self) -> float:
        """In whole seconds since the epoch, or 0 if it doesn't say."""
        with contextlib.suppress(KeyError, TypeError, ValueError):
            return datetime.fromisoformat(self.provenance["finished"]).timestamp()
        return 0.0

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
    pilot: bool | None = None  # `Cell.pilot`


class FailedRerun(Failure):
    """That of a cell whose record was stale or lacked what it was to keep. The record stays."""


Entry = TypeVar("Entry", Record, Failure)
OnDamage = Callable[[StoreError], None]


def _delete(*paths: Path) -> None:
    for path in filter(os.path.lexists, paths):
        try:
            if path.is_dir():  # a function may make its checkpoint a folder
                shutil.rmtree(path)
            with_retries(partial(path.unlink, missing_ok=True))
        except OSError as error:
            raise StoreError(f"can't delete {path}: {error.strerror}.") from error


class Store:
    """A results folder. Its records are the only truth about what is done."""

    def __init__(self, path: str | os.PathLike[str], anchor: Path | None = None) -> None:
        self.path = Path(path).expanduser().absolute()
        self.anchor = anchor  # a path in it that shows that it is still the same store

        self.folders: dict[str, str | None] = {}  # for `current_digests`
        self._staged: dict[str, list[Draft]] = {}

    def check_anchor(self) -> None:
        if not self.anchor or os.access(self.anchor, os.F_OK):
            return
        # That answer hides the reason, and a network file system may even deny a file for a moment.
        for pause in writing.PAUSES[:2]:
            time.sleep(pause)
            try:
                with_retries(partial(os.stat, self.anchor))
                return
            except (FileNotFoundError, NotADirectoryError):
                problem = "was moved or deleted while its sweep ran"
            except OSError as error:
                problem = f"can't be reached: {error.strerror}"
        raise StoreError(f"{self.path} {problem}.")

    @cached_property
    def version_index(self) -> VersionIndex:
        """Its notes on versions of the user's code, as they were when first asked for."""
        notes = self.notes(FOLDER, {"name", "code", "same_as"}, ("swept", "claimed", "added"))
        return VersionIndex(VersionEntry(**entry) for entry in notes)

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
        """Return the cell's record, unless it is stale or lacks something that it was to keep."""
        kept = all(self.kept_path(cell.id, kind).exists() for kind in cell.keep)
        return self.current(cell, on_damage) if kept else None

    def listed(self, cell_ids: Collection[str]) -> set[str]:
        """Those of the cells that have a record's file."""
        # Listing is quicker than trying every name, and makes NFS forget which files were absent.
        folders = {self.record_path(start).parent for start in {key[:2] for key in cell_ids}}
        names = {name for folder in folders if folder.is_dir() for name in os.listdir(folder)}
        return {key for key in cell_ids if f"{key}.json" in names}

    def current(self, cell: Cell, on_damage: OnDamage | None = None) -> Record | None:
        """Return the cell's record, unless it is stale."""
        record = self.record(cell.id, on_damage)
        return None if record is None or self.is_stale(record, cell, on_damage) else record

    def is_stale(self, record: Record, cell: Cell, on_damage: OnDamage | None = None) -> bool:
        """Whether a file that it loaded has changed. `cell` is any that has the same code."""
        if LOADED not in record.provenance:
            return False
        then = listed_files(record.provenance)
        now = dict(current_digests(record.provenance, cell, self.path, self.folders))
        same_as = self.version_index.same_as
        self.version_index.seen |= now
        changed = [x for x in now if same_as(FILE + x, now[x]) != same_as(FILE + x, then[x])]
        if changed and on_damage:
            on_damage(
                StoreError(f"{changed[0]} has changed, so the cells that loaded it are stale.")
            )
        return bool(changed)

    def notes(
        self, folder: str, keys: set[str], optional: Collection[str] = ()
    ) -> list[dict[str, Any]]:
        """Read the small JSON files in a folder of the store. Each must have these keys."""
        entries = []
        for path in sorted(self.path.glob(f"{folder}/[!.]*.json")):
            try:
                content = json.loads(with_retries(path.read_bytes, writing.PAUSES[:2]))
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

    def remove_versions(self, entries: Collection[VersionEntry]) -> None:
        _delete(*(self.path / entry.path for entry in entries))

    def kept_kinds(self, cell_id: str) -> list[str]:
        """Those of KEPT that it holds of a cell."""
        ending = f"{cell_id[:2]}/{cell_id}.npz"
        return [kind for kind in KEPT if os.access(f"{self.path}/{kind}/{ending}", os.F_OK)]

    def stage(self, cell_id: str, kind: str, content: bytes) -> None:
        """Write what a run keeps. It appears only together with that run's record."""
        draft = Draft(self.kept_path(cell_id, kind), content, check=self.check_anchor)
        self._staged.setdefault(cell_id, []).append(draft)

    def write(self, entry: Record | Failure) -> None:
        drafts = self._staged.pop(entry.id, [])
        try:
            if isinstance(entry, Failure):
                marks = {"rerun": True} if self.record_path(entry.id).exists() else {}
                text = json.dumps(vars(entry) | marks, allow_nan=False)
                Draft(self.failure_path(entry.id), text, check=self.check_anchor).publish()
            else:
                self._write_record(entry, drafts)
        finally:
            for draft in drafts:
                draft.discard()

    def _write_record(self, record: Record, drafts: list[Draft]) -> None:
        text, path = json.dumps(vars(record), allow_nan=False), self.record_path(record.id)
        sync = bool(drafts) or record.seconds > WORTH_SYNCING
        drafts.append(Draft(path, text, sync, self.check_anchor))
        if len(drafts) > 1:  # so that a kill can't leave an earlier run's record beside them
            _delete(path, *(self.kept_path(record.id, kind) for kind in KEPT))
        while drafts:
            drafts.pop(0).publish()
        for folder, place in (
            ("failures", self.failure_path),
            ("checkpoints", self.checkpoint_path),
        ):
            if os.access(f"{self.path}/{folder}", os.F_OK):  # most stores have neither
                _delete(place(record.id))

    def record(self, cell_id: str, on_damage: OnDamage | None = None) -> Record | None:
        """Return the cell's record, or None if it is missing or damaged and so must be run."""
        record = self.as_written(cell_id, on_damage)
        return record and self._completed(record)

    def as_written(self, cell_id: str, on_damage: OnDamage | None = None) -> Record | None:
        """The same, without the keys that were constants when it ran."""
        return _read(Record, self.record_path(cell_id), on_damage)

    def records(self, on_damage: OnDamage) -> Iterator[Record]:
        """Yield every readable record, and pass an error that names each of the others."""
        for path in sorted(self.path.glob("records/*/[!.]*.json"), key=str):
            if record := _read(Record, path, on_damage):
                yield self._completed(record)

    def failures(self, on_damage: OnDamage) -> Iterator[Failure]:
        """Yield the latest failure of each cell that has no record, or has failed since."""
        for path in sorted(self.path.glob("failures/[!.]*.json"), key=str):
            failure = _read(Failure, path, on_damage)
            if failure and (isinstance(failure, FailedRerun) or not self.record(failure.id)):
                yield self._completed(failure)

    def _completed(self, entry: Entry) -> Entry:
        config = self.version_index.complete(entry.config)
        return entry if config is entry.config else replace(entry, config=config)


def _read(kind: type[Entry], path: Path, on_damage: OnDamage | None) -> Entry | None:
    try:
        content = with_retries(partial(_load, path), writing.PAUSES[:2])
        version = int(content["format"])
        if version <= FORMAT_VERSION:
            rerun = kind is Failure and content.pop("rerun", False)
            entry = cast(Entry, (FailedRerun if rerun else kind)(**content))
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
    if isinstance(entry, Record) and LOADED in entry.provenance:
        listing = entry.provenance[LOADED]
        if not (isinstance(listing["folder"], str) and isinstance(listing["files"], dict)):
            raise ValueError("its list of loaded files can't be read")
