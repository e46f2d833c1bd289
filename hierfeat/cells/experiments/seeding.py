"""Seed the global generators for a user's code, whenever their libraries are imported.

It also notes the libraries that a cell imports as it runs, so that a worker can load them before it
forks the next cell. That must change no result, so it stops at the first import where it could.
"""

import sys
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from hierfeat.cells.cell import Cell, is_built_in
from hierfeat.cells.host import torch_defaults
from hierfeat.cells.host.generators import (
    GENERATORS,
    IMPORT_SEED,
    generator_state,
    generator_states,
    seed_generators,
)
from hierfeat.cells.host.imports import Around, ImportWatch
from hierfeat.cells.host.process_settings import environment
from hierfeat.store.loaded import is_installed

late_libraries: list[str] = []  # those that this process's cells imported, and could have had


def seeded_import() -> ImportWatch:
    """For a user's modules: whatever they draw at import is the same in every process."""
    seed_generators(IMPORT_SEED)
    return ImportWatch(_Imports(IMPORT_SEED, (), noting=False).choose)


def seeded_cell(cell: Cell) -> ImportWatch:
    # numpy takes only 32 bits, and torch on a CPU drops the others.
    seed = cell.seed if cell.seed < 2**32 else zlib.crc32(str(cell.seed).encode())
    seed_generators(seed)
    return ImportWatch(_Imports(seed, cell.modules, noting=True).choose)


class _Imports:
    def __init__(self, seed: int, own: Collection[str], noting: bool) -> None:
        self.seed, self.noting = seed, noting
        self.packages = {name.partition(".")[0] for name in own}
        self.in_library = False
        self.surroundings = _surroundings()
        self.generators: dict[str, Any] = {}  # as a library's import should leave them

    def choose(self, name: str) -> Around | None:
        if name in GENERATORS or (self.noting and not self.in_library):
            return partial(self._around, name)
        return None

    @contextmanager
    def _around(self, name: str) -> Iterator[None]:
        if self.noting and not self.in_library and self._is_library(name):
            with self._noted(name), self._seeded(name):
                yield
        else:
            with self._seeded(name):
                yield

    def _is_library(self, name: str) -> bool:
        path = getattr(sys.modules.get(name), "__file__", None) or ""
        is_own = name.partition(".")[0] in self.packages
        return not is_own and (is_installed(path) or is_built_in(name))

    @contextmanager
    def _seeded(self, name: str) -> Iterator[None]:
        yield
        if name in GENERATORS:
            GENERATORS[name].seed(sys.modules[name], self.seed)
            self.generators[name] = generator_state(name)

    @contextmanager
    def _noted(self, name: str) -> Iterator[None]:
        self.in_library = True  # asking torch for its state may import more
        try:
            # A library may read a variable that the cell has just set.
            self.noting = _surroundings() == self.surroundings
            # torch can't be asked while it is half imported, and changes no default itself.
            current = dict if name.partition(".")[0] == "torch" else torch_defaults.current
            self.generators, defaults = generator_states(), current()
            yield
            if generator_states() != self.generators or current() != defaults:
                self.noting = False
            if self.noting:
                late_libraries.append(name)
            self.surroundings = _surroundings()
        finally:
            self.in_library = False


def _surroundings() -> tuple[dict[bytes, bytes], list[str]]:
    return environment(), sys.path[:]
