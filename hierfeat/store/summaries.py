"""Remember what was worked out from a large store, for as long as none of its files changes."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hierfeat.errors import StoreError
from hierfeat.store.records import OnDamage, Store
from hierfeat.store.writing import write_atomically

LEAST_FILES = 2000  # a smaller store is quick to read
PACKAGE = Path(__file__).parents[1]


def remembered(
    store: Store,
    name: str,
    folders: Sequence[str],
    summarise: Callable[[OnDamage], Any],
    on_damage: OnDamage,
) -> Any:
    """Return the JSON that `summarise` gives. It may depend only on these folders."""
    files = sorted(line for folder in folders for line in _files(store.path / folder))
    if len(files) < LEAST_FILES:
        return summarise(on_damage)
    code = sorted(_files(PACKAGE))
    key = hashlib.sha256(os.fsencode("\n".join(files + code))).digest()
    path = store.path / "summaries" / name
    with contextlib.suppress(OSError):
        seal, _, text = path.read_bytes().partition(b"\n")
        if seal == _seal(key, text):
            return json.loads(text)
    damage: list[StoreError] = []
    summary = summarise(damage.append)
    for error in damage:
        on_damage(error)
    if not damage:  # which must be reported each time
        text = json.dumps(summary, separators=(",", ":")).encode()
        with contextlib.suppress(StoreError):  # the store may be read-only
            write_atomically(path, _seal(key, text) + b"\n" + text, sync=False)
    return summary


def _seal(key: bytes, text: bytes) -> bytes:
    return hashlib.sha256(key + text).hexdigest().encode()


def _files(folder: Path | str) -> Iterator[str]:
    """A line for each file below, which any write to it changes."""
    with contextlib.suppress(OSError):  # reading the store will report it
        for entry in list(os.scandir(folder)):
            if not entry.is_dir():
                with contextlib.suppress(OSError):
                    stat = entry.stat()
                    yield f"{entry.path} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
            elif entry.name != "__pycache__":
                yield from _files(entry.path)
