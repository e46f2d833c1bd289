"""Where each version of a user's code was run from, so that its cells can be run again."""

import contextlib
import hashlib
import itertools
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from hierfeat.cells.cell import SOURCE_KEY, Cell
from hierfeat.store.loaded import current_digest
from hierfeat.store.records import Store
from hierfeat.store.version_index import Version, code_versions
from hierfeat.store.writing import write_atomically


@dataclass(frozen=True)
class Origin:
    modules: dict[str, list[str]]  # as in `Cell`
    directory: str
    config_dirs: list[str]
    store: str  # where the store then was

    def relocated(self, store: Store) -> "Origin":
        """Update the paths, if the working folder was moved or copied with the store inside it."""
        if not Path(self.store).is_relative_to(self.directory):
            return self
        inner = Path(self.store).relative_to(self.directory).parts
        if not inner or store.path.parts[-len(inner) :] != inner:
            return self
        old, new = self.directory, store.path.parents[len(inner) - 1]

        def moved(path: str) -> str:
            there = new / Path(path).relative_to(old) if Path(path).is_relative_to(old) else None
            return str(there) if there and there.exists() else path

        modules = {name: [moved(path), sha] for name, (path, sha) in self.modules.items()}
        if modules == self.modules and os.path.isdir(old):
            return self  # the store went alone
        folders = list(map(moved, self.config_dirs))
        return replace(self, modules=modules, directory=str(new), config_dirs=folders)


def origin_key(cell: Cell) -> str:
    """Return a key that is equal for cells that run the same code, whatever its aliases."""
    versions = [(name, cell.aliases.get(name, x)) for _, (name, x) in code_versions(cell.config)]
    files = [(group, cell.config[group][SOURCE_KEY]) for group in with_files(cell.config)]
    return json.dumps(sorted(versions or files))


def with_files(config: Mapping[str, Any]) -> list[str]:
    """The groups whose part of the ID has a digest, as those that read a data file do."""
    return [group for group in ("data", "target") if SOURCE_KEY in config.get(group, {})]


def _path(store: Store, key: str) -> Path:
    return store.path / "code" / "origins" / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"


def save_origins(store: Store, cells: Iterable[Cell], config_dirs: Sequence[str]) -> None:
    by_key = {origin_key(cell): cell for cell in cells if cell.modules or cell.files}
    for key, cell in by_key.items():
        origin = Origin(cell.modules, os.getcwd(), list(config_dirs), str(store.path))
        if origin != saved_origin(store, key):
            write_atomically(_path(store, key), json.dumps(asdict(origin)))


def edited_files(store: Store, versions: Sequence[Version]) -> list[str]:
    """The files of these versions of a cell's code that are there to compare, and now differ.

    There are none if `--same-code` has made the present code an alias of them.
    """
    index, found = store.version_index, []
    choices = (
        dict.fromkeys(
            [(name, code), *((name, x.code) for x in index.of(name) if x.same_as == code)]
        )
        for name, code in versions
    )
    for choice in itertools.product(*choices):
        if origin := saved_origin(store, json.dumps(sorted(choice))):
            files = origin.relocated(store).modules.values()
            now = ((path, sha, current_digest(path, store.path)) for path, sha in files)
            found.append([path for path, sha, digest in now if digest and digest != sha[:12]])
    return min(found, key=len, default=[])


def saved_origin(store: Store, key: str) -> Origin | None:
    with contextlib.suppress(OSError, ValueError, TypeError):  # it is only bookkeeping
        return Origin(**json.loads(_path(store, key).read_bytes()))
    return None
