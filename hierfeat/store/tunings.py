"""The tunings that a store's sweeps were run with, so that `fit` makes the same choices."""

import contextlib
import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from hierfeat.cells.cell import REVISION, Cell, config_columns
from hierfeat.store.records import Store
from hierfeat.store.writing import write_atomically


@dataclass(frozen=True)
class StoredTuning:
    over: Sequence[str]
    by: str
    rising: bool
    # The cells that it applies to, as the values that they have in each column. Without it, a
    # tuning applies to every method that has the tuned keys and reports `by`.
    grid: dict[str, list[Any]] = field(default_factory=dict)

    def save(self, store: Store) -> None:
        content = json.dumps(vars(self))
        path = store.path / "tuning" / f"{hashlib.sha256(content.encode()).hexdigest()[:16]}.json"
        if not path.exists():
            write_atomically(path, content)


def grid_of(cells: Iterable[Cell]) -> dict[str, list[Any]]:
    grid: dict[str, dict[Any, None]] = {}
    for cell in cells:
        for name, value in config_columns(cell.config).items():
            grid.setdefault(name, {})[value] = None
    return {name: list(values) for name, values in grid.items() if name != REVISION}


def stored_tunings(store: Store) -> list[StoredTuning]:
    tunings = []
    for entry in store.notes("tuning", {"over", "by", "rising"}, optional={"grid"}):
        grids = [entry.pop("grid")] if "grid" in entry else _launched(store, entry["by"]) or [{}]
        tunings += [StoredTuning(**entry, grid=grid) for grid in grids]
    return tunings


def _launched(store: Store, by: str) -> list[dict[str, list[Any]]]:
    """A tuning of format 1 names no cells, but the store's launches may still name its methods."""
    methods = set()
    for path in store.path.glob("launches/*/*/jobs/*.json"):
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):  # only bookkeeping
            for curve in json.loads(path.read_bytes()):
                if curve["metrics"].get("tune.by") == by:
                    cell = Cell(curve["cells"][0]["config"])
                    methods.add((cell.method_key, cell.trainer))
    return [{key: [name]} for key, name in sorted(methods)]
