"""Write files whole or not at all, on a file system that may fail for a moment."""

import contextlib
import errno
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from hierfeat.errors import StoreError

Result = TypeVar("Result")

# What a network file system answers while its server is away or is being replaced.
TRANSIENT = {
    errno.ESTALE,
    errno.EIO,
    errno.ETIMEDOUT,
    errno.EAGAIN,
    errno.ENOTCONN,
    errno.EHOSTDOWN,
}
# In seconds. Their sum is well within SLURM's warning of a time limit.
PAUSES = (0.05, 0.25, 1.5, 4, 9)


def with_retries(action: Callable[[], Result], pauses: Sequence[float] | None = None) -> Result:
    """Call `action`, and retry after each of the pauses if it fails with a transient error."""
    for pause in PAUSES if pauses is None else pauses:
        try:
            return action()
        except OSError as error:
            if error.errno not in TRANSIENT:
                raise
        time.sleep(pause)
    return action()


class Draft:
    """A file's content under a unique name beside it. Moving it into place needs no lock on NFS.

    `check` is called before each attempt to write, as that would make a missing folder anew.
    """

    def __init__(
        self,
        path: Path,
        content: str | bytes,
        sync: bool = True,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        folder = os.path.dirname(path) or os.curdir
        self.path, self._temporary = path, os.path.join(folder, f".{os.urandom(16).hex()}.tmp")

        def write() -> None:
            check()
            if not os.path.isdir(folder):
                os.makedirs(folder, exist_ok=True)
            with open(self._temporary, "wb", buffering=2**16) as file:
                file.write(content.encode() if isinstance(content, str) else content)
                if sync:
                    file.flush()
                    os.fsync(file.fileno())

        self._attempt(write)

    def publish(self) -> None:
        attempts = 0

        def move() -> None:
            nonlocal attempts
            attempts += 1
            try:
                os.replace(self._temporary, self.path)
            except FileNotFoundError:
                # The server may have carried out an attempt whose answer was lost.
                if attempts == 1 or not os.path.exists(self.path):
                    raise

        self._attempt(move)

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._temporary)

    def _attempt(self, action: Callable[[], None]) -> None:
        try:
            with_retries(action)
        except BaseException as error:
            self.discard()
            if isinstance(error, OSError) and not isinstance(error, StoreError):
                raise StoreError(f"can't write {self.path}: {error.strerror}.") from error
            raise


def write_atomically(path: Path, content: str | bytes, *, sync: bool = True) -> None:
    Draft(path, content, sync).publish()


def append_lines(path: Path, lines: Sequence[str]) -> None:
    """For a file that one process writes, and others read as it grows."""
    # The newline comes first, so that a line cut short by a kill doesn't spoil the next.
    text = "".join(f"\n{line}" for line in lines)

    def append() -> None:
        with path.open("a", encoding="utf-8") as file:
            file.write(text)

    try:
        with_retries(append)
    except OSError as error:
        raise StoreError(f"can't write {path}: {error.strerror}.") from error
