"""Files, folders and DataFrames, as one table of unparsed cells."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from hierfeat.analysis.importing.files import SUFFIXES, from_frame, read_file, stack
from hierfeat.analysis.importing.guessing import tidy_columns
from hierfeat.analysis.importing.values import parse_label
from hierfeat.analysis.tables.names import normal_name
from hierfeat.errors import InputError
from hierfeat.messages import OnNote
from hierfeat.store.labels import as_list


def read_sources(
    source: Any, wanted: Sequence[str], on_note: OnNote, name_pattern: str | None = None
) -> pd.DataFrame:
    """Return the cells under tidy names, with an index that messages can cite.

    `wanted` are the names that a header is known by. `name_pattern`, such as `run_d{d}.csv`,
    chooses among a folder's files and makes columns of their names.
    """
    if isinstance(source, pd.DataFrame):
        if name_pattern:
            raise InputError("--name-pattern is for files.\nRemove it.")
        return tidy_columns(from_frame(source))
    pattern = _compile(name_pattern) if name_pattern else None
    found = (path for item in as_list(source) for path in _files(Path(item).expanduser(), pattern))
    paths = list({path.resolve(): path for path in found}.values())

    def note_in(path: Path, note: str) -> None:
        on_note(f"{path}: {note}" if len(paths) > 1 else note)

    tables = {}
    for path in paths:
        table = tidy_columns(read_file(path, wanted, partial(note_in, path)))
        tables[str(path)] = _with_names(table, path, pattern) if pattern else table
    return stack(tables) if len(tables) > 1 else tables[str(paths[0])]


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
