"""`hierfeat.sweep`: a function or settings in, and a DataFrame out."""

import contextlib
import io
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hierfeat.analysis.tables.export import as_frame
from hierfeat.cells.code.importing import keeping_modules
from hierfeat.cells.code.live import name_for_workers
from hierfeat.messages import log, showing_messages
from hierfeat.store.table import ID, table_of, with_unfinished
from hierfeat.sweeps.planning.definition import read_sweep
from hierfeat.sweeps.planning.request import load_sweep
from hierfeat.sweeps.sweep import launch
from hierfeat.sweeps.tracking.table import unfinished_cells

Experiment = Callable[..., Any] | Mapping[str, Any] | str | None


@showing_messages()
def sweep(
    experiment: Experiment = None,
    /,
    *,
    config_dirs: Sequence[str] = (),
    same_code: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Run the cells that the store lacks, and return a row for each of the sweep's finished cells.

    `experiment` is a function, a dict with the content of a sweep file, or a sweep's name or file.
    `settings` are further keys, such as `d=[8, 16]` or `args={"lr": [0.1, 0.3]}`.
    """
    with as_sweep_file(experiment, settings, config_dirs) as (content, folders):
        defined = read_sweep(content, [], folders, same_code)
        with contextlib.redirect_stdout(io.StringIO()):  # the table of counts
            launch(defined)
    table = table_of(filter(None, map(defined.store.current, defined.cells.values())))
    for state, found in unfinished_cells(defined.store, set(table.frame[ID]), log.debug).items():
        table = with_unfinished(table, state, (x for x in found if x.id in defined.cells))
    tunings = [tuning.stored(cells) for tuning, cells in defined.tunings]
    return as_frame(replace(table, tunings=tunings))


@contextlib.contextmanager
def as_sweep_file(
    experiment: Experiment, settings: Mapping[str, Any], config_dirs: Sequence[str]
) -> Iterator[tuple[dict[str, Any], list[str]]]:
    """Yield what a sweep file would hold, and the folders that have its options and function."""
    if isinstance(experiment, str | os.PathLike):
        experiment = load_sweep(os.fspath(experiment))
    content = {"function": experiment} if callable(experiment) else dict(experiment or {})
    content = _plain(content | dict(settings))
    with tempfile.TemporaryDirectory() as folder, keeping_modules():
        folders = list(map(str, config_dirs))
        if callable(function := content.get("function")):
            content["function"], needed = name_for_workers(function, Path(folder))
            folders += needed
        yield content, folders


def _plain(value: Any) -> Any:
    """Turn ranges, tuples, arrays and paths into what a sweep file would hold."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
