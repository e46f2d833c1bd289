"""Keep a function's cell from depending on those that its process ran before.

A module runs once in a process, so what an import changes can't be put back as a cell's own changes
are: later cells would miss it. After such an import the process is spent, and a worker ends.
"""

import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from hierfeat.cells.host.generators import (
    GENERATORS,
    IMPORT_SEED,
    generator_state,
    generator_states,
    seed_generators,
)
from hierfeat.cells.host.imports import Around, ImportWatch
from hierfeat.cells.host.process_settings import ProcessSettings, torch_state

lasting_imports: list[str] = []  # those by which cells have spent this process


def seeded_import() -> ImportWatch:
    """For a function's module: whatever it draws at import is the same in every process."""
    return _Run(IMPORT_SEED, None).start()


@contextmanager
def own_settings(seed: int) -> Iterator[None]:
    """Seed the global generators, and afterwards put back the process's settings."""
    settings = ProcessSettings.now()
    # numpy takes only 32 bits, and torch on a CPU drops the others.
    run = _Run(seed if seed < 2**32 else zlib.crc32(str(seed).encode()), settings)
    try:
        with run.start():
            yield
    finally:
        settings.restore()


class _Run:
    """Follows the imports of a user's code. `settings` are those to put back, if any."""

    def __init__(self, seed: int, settings: ProcessSettings | None) -> None:
        self.seed, self.settings = seed, settings
        self.importing = False
        self.expected: dict[str, Any] = {}  # as of the last import's start, or the library's own

    def start(self) -> ImportWatch:
        seed_generators(self.seed)
        return ImportWatch(self._choose)

    def _choose(self, name: str) -> Around | None:
        if name in GENERATORS:
            return partial(self._library, name)
        if self.settings and not self.importing:
            return partial(self._late_import, name, self.settings)
        return None

    @contextmanager
    def _inside(self) -> Iterator[None]:
        """Leave alone the imports within an import, and those that asking torch may cause."""
        outer, self.importing = self.importing, True
        try:
            yield
        finally:
            self.importing = outer

    @contextmanager
    def _library(self, name: str) -> Iterator[None]:
        """Seed a library as soon as it is there."""
        with self._inside():
            yield
            GENERATORS[name].seed(sys.modules[name], self.seed)
            self.expected[name] = generator_state(name)
            if name == "torch" and self.settings:
                self.expected["defaults"] = self.settings.torch = torch_state()

    @contextmanager
    def _late_import(self, name: str, settings: ProcessSettings) -> Iterator[None]:
        with self._inside():
            before = ProcessSettings.now()
            self.expected = _fingerprint(before)
            yield
            after = ProcessSettings.now()
            if _fingerprint(after) != self.expected:
                lasting_imports.append(name)
        # Many libraries set a variable at import, so that stays, and costs no new process.
        settings.environment |= after.environment.items() - before.environment.items()
        if after.start_method != before.start_method:
            settings.start_method = after.start_method


def _fingerprint(settings: ProcessSettings) -> dict[str, Any]:
    return generator_states() | {"folder": settings.folder, "defaults": settings.torch}
