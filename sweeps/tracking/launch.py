"""A launch: what a sweep or a measurement handed to its jobs, as kept in the store.

launches/0001/TOKEN/launch.json       the Settings
                    jobs/K.json       the curves of job K
                    jobs/K.jsonl      in a measurement, those that it has chosen since
                    jobs/K.cells      the IDs of the cells that it is to run, for quick reading
                    journals/K.jsonl  what job K has done
                    logs/             what the jobs printed, and submitit's files
                    slurm.json        SLURM's id for each job that has been submitted
                    order.json        in a measurement, what its jobs are to find out
                    ended.json        in a measurement, there once a job has found that it is over
                    halted            why no more cells should start

The random TOKEN tells a launch from that of any other store, even at the same path. The first
release's launches have none.
"""

import contextlib
import errno
import json
import os
import shutil
import socket
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from hierfeat.cells.cell import NUMERICS_VERSION
from hierfeat.errors import InputError, StoreError
from hierfeat.store.records import Store
from hierfeat.store.writing import append_lines, with_retries, write_atomically
from hierfeat.sweeps.planning.ladder import Curve

FORMAT_VERSION = 1
CANCELLED = "cancelled"
ORDER, ENDED = "order.json", "ended.json"


@dataclass(frozen=True)
class Process:
    """Identifies a process. Its start time tells it from a later one with the same pid."""

    host: str
    pid: int
    started: float

    @classmethod
    def current(cls) -> "Process":
        return cls(socket.gethostname(), os.getpid(), psutil.Process().create_time())

    def is_alive(self) -> bool | None:
        """None if it is on another machine."""
        if self.host != socket.gethostname():
            return None
        try:
            process = psutil.Process(self.pid)
            # Start times move a little when the clock is set.
            same = abs(process.create_time() - self.started) < 5
            return same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False


@dataclass(frozen=True)
class Settings:
    kind: str  # local or slurm
    store: str  # where the store was, so that a copy doesn't claim the original's jobs
    directory: str
    config_dirs: list[str]
    device: str
    commit: str | None
    launcher: Process
    jobs: int
    easiest: list[str]  # each trainer at its smallest d. A sweep gives up only if all these fail.
    job_name: str = ""
    max_requeues: int = 0
    workers: int = 0  # with threads, 0 where the job takes them from its allocation
    threads: int = 0
    isolate: bool = True  # each cell of a user's code gets a process of its own
    stack: int | str = 1  # `cluster.stack`
    changes: str | None = None  # the user's edits to hierfeat
    clusters: str = ""  # the SLURM cluster, where it is not the default one
    # Earlier jobs that may run some of the same cells: a path within launches/, and an index.
    rivals: list[tuple[str, int]] = field(default_factory=list)
    # Where jobs choose their cells, the largest d that each has the resources for. None is any.
    reaches: list[int | None] = field(default_factory=list)
    numerics: int = NUMERICS_VERSION
    format: int = FORMAT_VERSION


@dataclass(frozen=True)
class Launch:
    path: Path
    settings: Settings

    @classmethod
    def read(cls, path: Path) -> "Launch":
        content = json.loads(with_retries((path / "launch.json").read_bytes))
        if content["format"] > FORMAT_VERSION:
            raise InputError(f"{path} is from a newer hierfeat.\nUpgrade to read it.")
        return cls(path, Settings(**content | {"launcher": Process(**content["launcher"])}))

    @property
    def token(self) -> str:
        return "" if self.path.parent.name == "launches" else self.path.name

    @property
    def name(self) -> str:
        """Its path within launches/."""
        return f"{self.path.parent.name}/{self.token}" if self.token else self.path.name

    @property
    def store(self) -> Store:
        """The store that it is in. Writing to it fails once it has been moved."""
        return Store(self.path.parents[2 if self.token else 1], anchor=self.path)

    def is_copy(self) -> bool:
        original = Path(self.settings.store, "launches", self.name)
        return os.path.exists(original) and not original.samefile(self.path)

    def curves(self, job: int) -> list[Curve]:
        content = json.loads(with_retries((self.path / "jobs" / f"{job}.json").read_bytes))
        with contextlib.suppress(FileNotFoundError):
            for line in (self.path / "jobs" / f"{job}.jsonl").read_bytes().splitlines():
                with contextlib.suppress(ValueError):  # it is being written, or was cut short
                    content.append(json.loads(line))
        return [Curve.from_json(curve) for curve in content]

    def add_curves(self, job: int, curves: Sequence[Curve]) -> None:
        """Only that job may call this."""
        ids = [cell_id for curve in curves for cell_id in curve.assigned]
        append_lines(self.path / "jobs" / f"{job}.jsonl", [json.dumps(x.to_json()) for x in curves])
        append_lines(self.path / "jobs" / f"{job}.cells", ids)

    def assigned(self, job: int) -> list[str]:
        if (path := self.path / "jobs" / f"{job}.cells").exists():
            return path.read_text(encoding="ascii").split()
        return [cell_id for curve in self.curves(job) for cell_id in curve.assigned]

    def journal_path(self, job: int) -> Path:
        return self.path / "journals" / f"{job}.jsonl"

    def log_path(self, slurm_id: str | None) -> Path:
        return self.path / "logs" / (f"{slurm_id}_0_log.out" if slurm_id else "local.out")

    def slurm_ids(self) -> list[str]:
        """Those that are saved. Without them, the jobs are still found by the token."""
        try:
            return [str(job) for job in json.loads((self.path / "slurm.json").read_bytes())]
        except (FileNotFoundError, ValueError, TypeError):
            return []

    def save_slurm_ids(self, ids: Sequence[str]) -> None:
        self.store.check_anchor()
        write_atomically(self.path / "slurm.json", json.dumps(ids))

    def is_concluded(self) -> bool:
        return (self.path / ENDED).exists()

    def halted(self) -> str | None:
        path = self.path / "halted"
        return with_retries(lambda: path.read_text(encoding="utf-8") if path.exists() else None)

    def halt(self, reason: str) -> None:
        self.store.check_anchor()
        write_atomically(self.path / "halted", reason)

    def remove(self) -> None:
        hidden = self.store.path / "launches" / f".{uuid.uuid4().hex}.tmp"
        self.path.rename(hidden)
        shutil.rmtree(hidden, ignore_errors=True)
        with contextlib.suppress(OSError):
            self.path.parent.rmdir()


def launch_paths(store: Store) -> list[Path]:
    """Oldest first."""
    files = (
        f for inner in ("", "*/") for f in store.path.glob(f"launches/[0-9]*/{inner}launch.json")
    )
    return sorted((file.parent for file in files), key=lambda path: (_number(path), path))


def _number(path: Path) -> int:
    name = path.name if path.parent.name == "launches" else path.parent.name
    return int(name) if name.isdecimal() else 0


def publish(
    store: Store,
    after: Sequence[Path],
    settings: Settings,
    jobs: Sequence[Sequence[Curve]],
    files: Mapping[str, str] | None = None,
) -> Launch | None:
    """Add the launch that follows those `after`, or return None if another launcher just did.

    A folder can't be renamed onto one that has files, so only one launcher gets each number.
    """
    number = _number(after[-1]) + 1 if after else 1
    while _is_taken_by_other_files(folder := store.path / "launches" / f"{number:04}"):
        number += 1
    path, hidden = (
        folder / f"x{uuid.uuid4().hex[:11]}",
        folder.with_name(f".{uuid.uuid4().hex}.tmp"),
    )
    temporary = hidden / path.name
    try:
        write_atomically(temporary / "launch.json", json.dumps(asdict(settings)))
        for index, curves in enumerate(jobs):
            content = json.dumps([curve.to_json() for curve in curves])
            write_atomically(temporary / "jobs" / f"{index}.json", content)
            ids = "\n".join(cell_id for curve in curves for cell_id in curve.assigned)
            write_atomically(temporary / "jobs" / f"{index}.cells", ids)
        for name, text in (files or {}).items():
            write_atomically(temporary / name, text)
        for name in ("journals", "logs"):
            (temporary / name).mkdir()
        hidden.rename(folder)
    except StoreError:
        raise
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
            return None
        raise StoreError(f"can't write {path}: {error.strerror}.") from error
    finally:
        shutil.rmtree(hidden, ignore_errors=True)
    return Launch(path, settings)


def _is_taken_by_other_files(folder: Path) -> bool:
    """Whether this number is taken by something that is no launch."""
    return folder.exists() and not any(folder.rglob("launch.json"))
