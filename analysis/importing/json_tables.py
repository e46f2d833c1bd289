"""Tables in JSON: an object for each row, pandas's layouts, and lists inside an object."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from hierfeat.analysis.tables.names import bare_name
from hierfeat.errors import InputError
from hierfeat.store.labels import as_text

Row = dict[str, Any]
_JSON_GAP = re.compile(r"(?:[\s,\[\]]|(?:#|//|```).*)*+")  # between objects, comments included


def _skip_json_gap(text: str, position: int) -> int:
    gap = _JSON_GAP.match(text, position)
    return gap.end() if gap else position


def is_json(text: str) -> bool:
    return text.startswith("{", _skip_json_gap(text, 0))


def read_json(text: str, path: str, wanted: Sequence[str]) -> pd.DataFrame:
    """Read an object for each row, or one object that holds the table."""
    objects = list(_objects(text, path))
    if len(objects) == 1:
        ((line, content),) = objects
        objects = [(line, row) for row in _rows_within(content, set(map(bare_name, wanted)))]
    index: pd.Index = pd.Index([line for line, _ in objects], name="line")
    if not index.is_unique:  # an array may be all on one line
        index = pd.RangeIndex(1, len(objects) + 1, name="object")
    rows = [{name: as_text(value) for name, value in flatten(row)} for _, row in objects]
    return pd.DataFrame(rows, index=index, dtype=object).fillna("")


def _rows_within(content: Row, wanted: set[str]) -> list[Row]:
    """Return the rows of any layout that pandas writes, or of lists inside an object."""
    parts = list(content.values())
    if isinstance(names := content.get("columns"), list) and _is_list_of(list, content.get("data")):
        return [dict(zip(map(str, names), row, strict=False)) for row in content["data"]]
    if "schema" in content and _is_list_of(dict, content.get("data")):
        return list(content["data"])
    if (
        len(parts) > 1
        and _is_list_of(dict, parts)
        and all(p.keys() == parts[0].keys() for p in parts)
    ):
        if wanted & set(map(bare_name, content)):
            return [{name: part[key] for name, part in content.items()} for key in parts[0]]
        return parts
    flat = dict(flatten(content))
    shared = {key: value for key, value in flat.items() if not isinstance(value, list)}
    tables = {
        key: value
        for key, value in flat.items()
        if _is_list_of(dict, value) and wanted & {bare_name(x) for x, _ in flatten(value[0])}
    }
    if tables:  # several lists are told apart by a column
        label = len(tables) > 1
        return [
            shared | ({"list": key} if label else {}) | r for key in tables for r in tables[key]
        ]
    lists = {key: value for key, value in flat.items() if isinstance(value, list)}
    if len(lengths := {len(lists[key]) for key in lists if bare_name(key) in wanted}) == 1:
        (length,) = lengths
        columns = {key: value for key, value in lists.items() if len(value) == length}
        return [flat | {key: value[i] for key, value in columns.items()} for i in range(length)]
    return [content]


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(x, kind) for x in value)


def _objects(text: str, path: str) -> Iterator[tuple[int, Row]]:
    """Yield each top-level object with its line."""
    decoder = json.JSONDecoder()
    position, counted, line = 0, 0, 1
    while (position := _skip_json_gap(text, position)) < len(text):
        line += text.count("\n", counted, position)
        counted = position
        row, detail = None, ""
        try:
            row, position = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            detail = f" ({error.msg}: line {error.lineno}, column {error.colno})"
        except ValueError as error:
            detail = f" ({error})"
        if not isinstance(row, dict):
            raise InputError(
                f"{path}, line {line}, isn't a whole JSON object{detail}.\nRepair or remove it."
            )
        yield line, row


def flatten(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
