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
from hierfeat.errors import InputError
from hierfeat.messages import log, showing_messages
from hierfeat.store.table import ID, table_of, with_unfinished
from hierfeat.sweeps.planning.definition import read_sweep
from hierfeat.sweeps.planning.request import load_sweep
from hierfeat.sweeps.sweep import launch
from hierfeat.sweeps.tracking.table import unfinished_cells

Experiment = Callable[..., Any] | Mapping[str, Any] | str | None
TRAINER_KEYWORDS = ("model", "model_args", "optimizer", "loss", "lr")  # each stands for trainer.*
CODE_KEYS = (
    "task",
    "trainer.model",
    "trainer.optimizer",
    "trainer.loss",
)  # these take live objects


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
    `settings` are further keys, such as `d=[8, 16]` or `args={"lr": [0.1, 0.3]}`. `model`,
    `model_args`, `optimizer`, `loss` and `lr` stand for those of `trainer`. `task`, `model`,
    `optimizer` and `loss` take the functions and classes themselves, or lists of them.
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
    if not (content | dict(settings)).get("function"):
        settings = _with_trainer_keys(settings)
    content = _plain(content | dict(settings))
    with tempfile.TemporaryDirectory() as folder, keeping_modules():
        folders = list(map(str, config_dirs))
        if callable(function := content.get("function")):
            content["function"], needed = name_for_workers(function, Path(folder))
            folders += needed
        names: dict[int, str] = {}

        def name(code: Any) -> str:
            if id(code) not in names:
                names[id(code)], needed = name_for_workers(code, Path(folder), alone=False)
                folders.extend(each for each in needed if each not in folders)
            return names[id(code)]

        yield _with_names(content, name), folders


def _with_trainer_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    for key in TRAINER_KEYWORDS:
        if key in settings and f"trainer.{key}" in settings:
            raise InputError(f"{key} stands for trainer.{key}, and both are given.\nKeep one.")
    return {f"trainer.{k}" if k in TRAINER_KEYWORDS else k: x for k, x in settings.items()}


def _with_names(value: Any, name: Callable[[Any], str], key: str = "") -> Any:
    """Put MODULE.NAME in the place of each live object."""
    if isinstance(value, dict):
        prefix = "" if key in ("", "blocks") else f"{key}."
        return {k: _with_names(item, name, f"{prefix}{k}") for k, item in value.items()}
    if isinstance(value, list):
        return [_with_names(item, name, key) for item in value]
    return name(value) if key in CODE_KEYS and callable(value) else value


def _plain(value: Any) -> Any:
    """Turn ranges, tuples, arrays and paths into what a sweep file would hold."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
