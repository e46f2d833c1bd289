"""`hierfeat.load`: one finished cell, with what `keep` stored of it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from hierfeat.analysis.tables.selecting import select_entries
from hierfeat.cells import experiments
from hierfeat.cells.cell import REVISION, Cell
from hierfeat.cells.code.live import stored_modules
from hierfeat.cells.host.process import importing_from
from hierfeat.errors import InputError
from hierfeat.messages import log
from hierfeat.store.kept import Arrays, load_arrays
from hierfeat.store.mixing import sources_of, tell_changes
from hierfeat.store.origins import origin_key, saved_origin
from hierfeat.store.records import Record, Store
from hierfeat.sweeps.planning.request import flatten


@dataclass(frozen=True, repr=False)
class Run:
    """A finished cell. Call it on inputs of shape (n, d), or like its task's, for predictions."""

    store: Store
    record: Record
    config_dirs: Sequence[str] = ()

    def __repr__(self) -> str:
        metrics = ", ".join(f"{name} {value:.3g}" for name, value in self.metrics.items())
        return f"<Run {Cell(self.record.config)}: {metrics}>"

    def __call__(self, x: Any) -> Any:
        return self._restored[0](x)

    @property
    def metrics(self) -> dict[str, float]:
        """As recorded."""
        return self.record.metrics

    @cached_property
    def weights(self) -> Arrays:
        return self._kept("weights")

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row for each point of training at which something was recorded."""
        return pd.DataFrame({name: pd.Series(list(x)) for name, x in self._kept("history").items()})

    def evaluate(self) -> dict[str, float]:
        """Measure the model again, on the cell's own test set."""
        return dict(self._restored[1]())

    @cached_property
    def _restored(self) -> tuple[Callable[[Any], Any], Callable[[], dict[str, float]]]:
        origin = saved_origin(self.store, origin_key(Cell(self.record.config)))
        with (
            stored_modules(self.store, origin.modules if origin else {}) as folder,
            importing_from([folder, *self.config_dirs]),
        ):
            model, test = experiments.runner(self.record.config).restore(self.record, self.weights)
        return model, test

    def _kept(self, kind: str) -> Arrays:
        path, cell = self.store.kept_path(self.record.id, kind), Cell(self.record.config)
        if (arrays := load_arrays(path)) is None:
            cause = f"{path} is damaged" if path.exists() else f"{cell} was run without keep={kind}"
            first = "Delete it, and run" if path.exists() else "Run"
            raise InputError(f"{cause}.\n{first} its sweep again with keep={kind}.")
        if not arrays:
            raise InputError(f"{cell.method} gives no {kind}.\nIts metrics are in `.metrics`.")
        return arrays


def load(
    store: str | os.PathLike[str],
    where: Mapping[str, Any] | None = None,
    /,
    *,
    config_dirs: Sequence[str] = (),
    **settings: Any,
) -> Run:
    """Return the one cell with these settings. Give dotted keys in the dict `where`.

    Of a cell that was run again after a correction, it is the later result.
    """
    found = Store.existing(store)
    wanted = flatten(dict(where or {}) | settings)
    records = select_entries(list(found.records(log.warning)), wanted)
    if not records:
        raise InputError(f"no cell in {store} has these settings.\n`hierfeat export` lists them.")
    rows = [record.settings() for record in records]
    keys = dict.fromkeys(key for row in rows for key in row if key != REVISION)
    if varying := [key for key in keys if any(row.get(key) != rows[0].get(key) for row in rows)]:
        raise InputError(
            f"{len(records)} cells have these settings.\nAlso give {', '.join(varying)}."
        )
    record = max(records, key=lambda x: x.config.get(REVISION, 0))
    tell_changes([found], sources_of([record]), log.warning)
    return Run(found, record, config_dirs)
