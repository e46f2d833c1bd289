"""The commands that have run cells into a store, for its report."""

import contextlib
import hashlib
import json
import os
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

from hierfeat.environment import hide
from hierfeat.errors import StoreError
from hierfeat.store.records import OnDamage, Store
from hierfeat.store.writing import write_atomically

FOLDER = "commands"
_TYPED: ContextVar[str | None] = ContextVar("command", default=None)


@contextlib.contextmanager
def running(words: Sequence[str]) -> Iterator[None]:
    """Say what the user typed, for as long as it runs."""
    token = _TYPED.set(shlex.join(map(hide, words)))
    try:
        yield
    finally:
        _TYPED.reset(token)


def _from_python() -> str:
    """A script's arguments are left out, as they may hold what its report should not."""
    if not (script := getattr(sys.modules.get("__main__"), "__file__", None)):
        return "# from a notebook or Python's prompt"
    return f"# from Python, in {os.path.basename(script)!r}"


def save_command(store: Store) -> None:
    """Note the running command, unless it has been run before."""
    command = hide(_TYPED.get()) or _from_python()
    digest = hashlib.sha256(json.dumps(command).encode()).hexdigest()[:16]
    if not (path := store.path / FOLDER / f"{digest}.json").exists():
        with contextlib.suppress(StoreError):  # no sweep should fail for want of it
            write_atomically(
                path, json.dumps({"command": command, "time": time.time()}), sync=False
            )


def stored_commands(stores: Sequence[Store], on_damage: OnDamage) -> list[str]:
    """In the order in which each was first run."""
    found = []
    for path in (path for store in stores for path in store.path.glob(f"{FOLDER}/[!.]*.json")):
        try:
            content = json.loads(path.read_bytes())
            found.append((float(content["time"]), str(content["command"])))
        except (OSError, ValueError, TypeError, KeyError):
            on_damage(StoreError(f"{path} is damaged, so its command is left out."))
    return list(dict.fromkeys(command for _, command in sorted(found)))
