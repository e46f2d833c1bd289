"""Stores, files, folders and DataFrames, as one kind of raw table."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from hierfeat.analysis.importing.files import SUFFIXES, OnNote, from_frame, read_file, stack
from hierfeat.analysis.importing.names import normal_name
from hierfeat.analysis.importing.values import parse_label
from hierfeat.analysis.tables.columns import tidy_columns
from hierfeat.analysis.tables.export import tabulate_stores
from hierfeat.analysis.tables.measured import Asked
from hierfeat.errors import InputError
from hierfeat.store.records import FailedRerun, Store

Source = str | os.PathLike[str] | Store | pd.DataFrame | Sequence[str | os.PathLike[str] | Store]


def read_table(
    source: Source,
    wanted: Sequence[str],
    on_note: OnNote,
    name_pattern: str | None = None,
    asked: Asked | None = None,
) -> pd.DataFrame:
    """Return the cells unparsed, under tidy names, with an index that messages can cite.

    `wanted` are the names that a header is known by. `name_pattern`, such as `run_d{d}.csv`,
    chooses among a folder's files and makes columns of their names. `asked` chooses among a
    store's measurements.
    """
    stores = stores_of(source)
    if name_pattern and (stores or isinstance(source, pd.DataFrame)):
        raise InputError("--name-pattern is for files.\nRemove it.")
    if isinstance(source, pd.DataFrame):
        return tidy_columns(from_frame(source))
    if stores:
        return tidy_columns(_read_stores(stores, on_note, asked))
    pattern = _compile(name_pattern) if name_pattern else None
    found = (path for item in as_list(source) for path in _files(Path(item).expanduser(), pattern))
    paths = list({path.resolve(): path for path in found}.values())
    tables = {}
    for path in paths:
        where = f"{path}: " * (len(paths) > 1)
        table = tidy_columns(read_file(path, wanted, lambda note: on_note(where + note)))  # noqa: B023
        tables[str(path)] = _with_names(table, path, pattern) if pattern else table
    return stack(tables) if len(tables) > 1 else tables[str(paths[0])]


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | range) else [value]


def stores_of(source: Source) -> list[Store]:
    """Return the stores that a source names, or none if it names tables."""
    items = [] if isinstance(source, pd.DataFrame) else as_list(source)
    stores = [item if isinstance(item, Store) else Store(item) for item in items]
    if not any((store.path / "records").is_dir() for store in stores):
        return []
    return [Store.existing(store.path) for store in stores]


def _compile(name_pattern: str) -> re.Pattern[str]:
    """Each {NAME} becomes a group, and * stands for anything. Slashes reach into folders."""
    parts = re.split(r"\{(\w+)\}", name_pattern)
    parts[0::2] = [re.escape(text).replace(r"\*", "[^/]*") for text in parts[0::2]]
    parts[1::2] = [f"(?P<{name}>[^/]+?)" for name in parts[1::2]]
    try:
        return re.compile(f"(?:^|/){''.join(parts)}$")
    except re.error:
        raise InputError(
            f"--name-pattern {name_pattern} can't be used.\n"
            "Name each setting once, as in 'run_d{d}_{method}.csv'."
        ) from None


def _files(path: Path, pattern: re.Pattern[str] | None) -> list[Path]:
    if not path.is_dir():
        return [path]
    inside = path.rglob("*") if pattern else path.glob("*")
    files = [x for x in sorted(inside) if x.is_file() and not x.name.startswith((".", "~$"))]
    if pattern:
        files = [x for x in files if pattern.search(x.absolute().as_posix())]
    else:
        files = [x for x in files if x.suffix.lower() in SUFFIXES]
    if not files:
        what = "matches --name-pattern" if pattern else "is a table"
        raise InputError(
            f"{path} is not a store, and none of its files {what}.\n"
            "Give the folder that a sweep wrote to, or name the files."
        )
    return files


def _with_names(table: pd.DataFrame, path: Path, pattern: re.Pattern[str]) -> pd.DataFrame:
    if not (match := pattern.search(path.absolute().as_posix())):
        raise InputError(f"{path} doesn't match --name-pattern.\nLeave it out, or change that.")
    for field, value in match.groupdict().items():
        name = field if field in table else normal_name(field)
        if name in table and set(map(parse_label, table[name])) - {parse_label(value), None}:
            raise InputError(
                f"{path} has {field}={value} in its name, and not in its rows.\nFix one."
            )
        table = table.assign(**{name: value})
    return table


def _read_stores(stores: Sequence[Store], on_note: OnNote, asked: Asked | None) -> pd.DataFrame:
    def on_damage(error: Exception) -> None:
        on_note(str(error))

    header, rows = tabulate_stores(stores, on_damage, asked=asked)
    failures = (failure for store in stores for failure in store.failures(on_damage))
    if failed := len({x.id for x in failures if not isinstance(x, FailedRerun)}):
        on_note(f"failed cells, which have no result to fit: {failed}. `hierfeat logs` says why.")
    if not rows:
        raise InputError(f"{stores[0].path} has no finished cells.\nRun a sweep into it first.")
    index = pd.RangeIndex(1, len(rows) + 1, name="record")
    return pd.DataFrame(rows, columns=header, index=index, dtype=object)
