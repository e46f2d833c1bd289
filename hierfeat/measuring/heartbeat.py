"""A running measurement's entry in its store, through which `status` and `cancel` know it.

measuring/TOKEN.json    its process, its command and its latest line
          TOKEN.cancel  there once it has been told to stop
          TOKEN.log     what it printed, if it is detached
"""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
import uuid
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from types import TracebackType

from hierfeat.environment import hide
from hierfeat.errors import InputError, StoreError
from hierfeat.messages import log
from hierfeat.store.records import OnDamage, Store
from hierfeat.store.writing import write_atomically
from hierfeat.sweeps.tracking.display import command_for
from hierfeat.sweeps.tracking.launch import Process
from hierfeat.sweeps.tracking.survey import is_alive, reporting_damage

FOLDER = "measuring"
FORMAT_VERSION = 1
HEARTBEAT_SECONDS = 5
_TOKEN_VARIABLE = "HIERFEAT_DETACHED"  # gives a detached measurement the name of its log


@dataclass(frozen=True)
class Entry:
    path: Path
    process: Process
    command: str
    detached: bool
    line: str = "starting"
    ended: bool = False  # by itself. One that was killed never says so.

    @classmethod
    def read(cls, path: Path) -> "Entry":
        content = dict(json.loads(path.read_bytes()))
        if content.pop("format") > FORMAT_VERSION:
            raise InputError(f"{path} is from a newer hierfeat.\nUpgrade to read it.")
        original = content.pop("path")
        entry = cls(path, Process(**content.pop("process")), **content)
        is_copy = os.path.exists(original) and not path.samefile(original)
        # A copy of a store doesn't claim the original's measurement.
        return replace(entry, ended=True, detached=False) if is_copy and entry.alive else entry

    def write(self) -> None:
        content = asdict(self) | {"path": str(self.path), "format": FORMAT_VERSION}
        write_atomically(self.path, json.dumps(hide(content)), sync=False)

    @property
    def alive(self) -> bool:
        if self.ended:  # a detached one may still be writing the answer to its log
            return self.detached and bool(self.process.is_alive())
        return is_alive(self.process.is_alive(), self.path)

    @property
    def name(self) -> str:
        return f"pid {self.process.pid} on {self.process.host}"

    @property
    def log_path(self) -> Path:
        return self.path.with_suffix(".log")

    @property
    def cancel_path(self) -> Path:
        return self.path.with_suffix(".cancel")

    def cancel(self) -> None:
        write_atomically(self.cancel_path, "", sync=False)


def entries(store: Store, on_damage: OnDamage) -> list[Entry]:
    """Oldest first."""
    found = []
    for path in store.path.glob(f"{FOLDER}/[!.]*.json"):
        with reporting_damage(path, on_damage):
            found.append(Entry.read(path))
    return sorted(found, key=lambda entry: entry.process.started)


class Heartbeat:
    """Announces a measurement for as long as its `with` block runs."""

    def __init__(self, store: Store, command: str) -> None:
        token = os.environ.pop(_TOKEN_VARIABLE, None)  # which its jobs mustn't inherit
        self._store, self._leaving = store, threading.Event()
        self._entry = Entry(_path(store, token), Process.current(), hide(command), bool(token))

    def __enter__(self) -> "Heartbeat":
        self._store.create()
        for earlier in entries(self._store, lambda _: None):
            if earlier.command == self._entry.command and not earlier.alive:
                _remove(earlier.path, earlier.cancel_path)  # this one takes its place in `status`
        self._entry.write()
        threading.Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._leaving.set()
        entry = self._entry
        if entry.detached:
            self._update(replace(entry, ended=True, line=_why(error) if error else entry.line))
        else:
            _remove(entry.path)
        _remove(entry.cancel_path)

    def say(self, text: str) -> None:
        """Set the line that `hierfeat status` shows."""
        if text != self._entry.line:
            self._update(replace(self._entry, line=text))

    def cancelled(self) -> bool:
        return os.path.exists(self._entry.cancel_path)

    def _update(self, entry: Entry) -> None:
        self._entry = entry
        with contextlib.suppress(OSError):  # it is only bookkeeping
            if entry.path.exists():  # or else the store was moved, and must not be made anew
                entry.write()

    def _beat(self) -> None:
        while not self._leaving.wait(HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):
                os.utime(self._entry.path)  # a sign of life for other machines
                os.listdir(self._entry.path.parent)  # which refreshes NFS's cache for `cancelled`


def _path(store: Store, token: str | None = None) -> Path:
    return store.path / FOLDER / f"{token or uuid.uuid4().hex[:12]}.json"


def _remove(*paths: Path) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            path.unlink()


def _why(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    return "error: " + (str(error).partition("\n")[0] or type(error).__name__)


def detach(store: Store, argv: list[str], command: str = "measure") -> None:
    """Run `hierfeat COMMAND ARGV` in a session of its own. Return once it has announced itself."""
    if _TOKEN_VARIABLE in os.environ:
        raise InputError("a detached measurement can't detach again.\nSpell --detach in full.")
    store.create()
    path = _path(store)
    write_atomically(log_path := path.with_suffix(".log"), "", sync=False)
    with log_path.open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "hierfeat", command, *(x for x in argv if x != "--detach")],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | {_TOKEN_VARIABLE: path.stem},
            start_new_session=True,
        )
    try:
        while process.poll() is None and not path.exists():
            time.sleep(0.02)
    except BaseException:
        process.kill()
        process.wait()
        raise
    if not path.exists():
        last = log_path.read_text(encoding="utf-8", errors="replace").splitlines()[-5:]
        cause = f"the measurement ended as it started, with status {process.returncode}."
        error = InputError if process.returncode == 2 else StoreError
        raise error("\n".join([cause, *last, f"Its log is {log_path}."]))
    log.info(
        f"Measuring in the background, as pid {process.pid}. {command_for('status', store)} "
        f"follows it, and {command_for('cancel', store)} stops it.\n"
        f"The answer will be at the end of {log_path}."
    )
