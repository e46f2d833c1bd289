"""One file of any format as a raw table. The format is told from the content."""

import io
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import ftfy
import pandas as pd

from hierfeat.analysis.importing.delimited import read_delimited
from hierfeat.analysis.importing.json_tables import is_json, read_json
from hierfeat.analysis.tables.names import bare_name
from hierfeat.errors import InputError
from hierfeat.messages import OnNote

STANDARD_INPUT = "-"
SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")
_OTHER_BINARY = (b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"\x93NUMPY", b"%PDF", b"\x80\x04", b"\x80\x05")
_EDITORS_MARKS = re.compile("[\ufeff\0\x1a]")  # byte-order marks, padding, and DOS's end of file
_CURE = "Give a store, or a CSV, TSV, JSON, Parquet or .xlsx file."


def read_file(path: Path, wanted: Sequence[str], on_note: OnNote) -> pd.DataFrame:
    """Return the cells unparsed, with an index for messages. `wanted` ends with the metric."""
    piped = str(path) == STANDARD_INPUT
    name = "standard input" if piped else str(path)
    try:
        content = sys.stdin.buffer.read() if piped else path.read_bytes()
    except OSError as error:
        raise InputError(f"{name} can't be read: {error.strerror}.\n{_CURE}") from error
    if content.startswith(b"PAR1"):
        with _optional_format(name, "parquet", "pyarrow"):
            return from_frame(pd.read_parquet(io.BytesIO(content)))
    if content.startswith(b"PK\x03\x04"):
        return _read_workbook(content, name, wanted, on_note)
    if content.startswith(_OTHER_BINARY):
        raise InputError(f"{name} isn't text.\n{_CURE}")
    try:
        text = _EDITORS_MARKS.sub("", ftfy.guess_bytes(content)[0])
        return (
            read_json(text, name, wanted)
            if is_json(text)
            else read_delimited(text, name, wanted, on_note)
        )
    except UnicodeDecodeError:
        raise InputError(f"{name} isn't text.\n{_CURE}") from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply.\n{_CURE}") from None


def from_frame(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.reset_index([x for x in frame.index.names if x is not None and x not in frame])
    frame = frame.set_axis([str(name) for name in frame.columns], axis=1)
    return frame.set_axis(pd.RangeIndex(len(frame), name="row"))


def _read_workbook(
    content: bytes, name: str, wanted: Sequence[str], on_note: OnNote
) -> pd.DataFrame:
    """Read the sheets that have the metric, or its last column. A column `sheet` tells which."""
    with _optional_format(name, "excel", "openpyxl"):
        sheets = pd.read_excel(
            io.BytesIO(content), None, header=None, dtype=object, engine="openpyxl"
        )
    filled = {title: sheet for title, sheet in sheets.items() if not sheet.empty}
    words = {
        title: {bare_name(str(x)) for x in sheet.head(100).to_numpy().flat}
        for title, sheet in filled.items()
    }
    present = [x for x in map(bare_name, wanted) if any(x in each for each in words.values())]
    useful = {title: filled[title] for title in filled if present and present[-1] in words[title]}
    tables = {
        title: read_delimited(sheet.to_csv(header=False, index=False), name, wanted, on_note)
        for title, sheet in (useful or dict([next(iter((filled or sheets).items()))])).items()
    }
    if len(tables) == 1:
        return next(iter(tables.values()))
    return stack({title: table.assign(sheet=title) for title, table in tables.items()})


def stack(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Join named tables. A message then cites a row as `line 7 of a.csv`."""
    for name, table in tables.items():
        if not table.columns.is_unique:
            raise InputError(f"two columns of {name} have the same name.\nRename or remove one.")
    joined = pd.concat([table.astype(object) for table in tables.values()], ignore_index=True)
    places = [f"{place} of {name}" for name, table in tables.items() for place in table.index]
    return joined.fillna("").set_axis(pd.Index(places, name=next(iter(tables.values())).index.name))


@contextmanager
def _optional_format(name: str, extra: str, package: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InputError(
            f"{name} needs {package}, which hierfeat's extra `{extra}` brings.\n"
            f"Run `pip install {package}`, or save it as CSV."
        ) from None
    except Exception as error:  # each library has errors of its own for a damaged file
        reason = " ".join(str(error).split())[:200]
        raise InputError(
            f"{name} isn't text, nor a whole {extra} file: {reason}.\n{_CURE}"
        ) from None
