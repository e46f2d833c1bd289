"""CSV and its relatives, as people really save them."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from hierfeat.analysis.tables.names import bare_name
from hierfeat.analysis.tables.spelling import restore
from hierfeat.errors import InputError

HEADER_WITHIN_LINES = 100
_DELIMITERS = ("\t", ",", ";", "|", " ")
_RULE = re.compile(r"[-=:+| ]*([-=]{3}|:-|-:)[-=:+| ]*")  # as under the header of a printed table


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def _find_header(lines: list[str], wanted: Sequence[str]) -> tuple[int, str]:
    """Return the header's position and delimiter. A title may well mention d and n."""
    names = set(map(bare_name, wanted))

    def merit(candidate: tuple[int, str]) -> tuple[bool, int, bool, int]:
        position, delimiter = candidate
        cells = _split(lines[position], delimiter)
        found = len(names & set(map(bare_name, cells)))
        following = next((line for line in lines[position + 1 :] if re.search(r"\w", line)), "")
        aligned = len(cells) > 2 and len(cells) == len(_split(following, delimiter))
        if delimiter == " " and not aligned:
            found = 0
        return found > 0, found, aligned, -position

    return max(itertools.product(range(len(lines)), _DELIMITERS), key=merit)


def read_delimited(
    text: str, path: str, wanted: Sequence[str], on_note: Callable[[str], None]
) -> pd.DataFrame:
    """The header is the line that has most of the `wanted` names."""
    if not text.strip():
        raise InputError(f"{path} is empty.\nGive a table with a header and a row for each run.")
    stream = io.StringIO(text, newline=None)
    start, delimiter = _find_header(list(itertools.islice(stream, HEADER_WITHIN_LINES)), wanted)
    stream.seek(0)
    reader = csv.reader(
        itertools.islice(stream, start, None), delimiter=delimiter, skipinitialspace=True
    )
    cells: list[str] = []
    lines, short, remarks = [], [], []
    try:
        header = next(reader)
        width = len(header)
        for row in reader:
            line = start + reader.line_num
            filled = len(row) - row.count("")
            if row == header or not filled or (filled == 1 and not "".join(row).strip()):
                continue
            if row[0][:1] in "-=:+|" and _RULE.fullmatch(" ".join(row)):
                continue
            if "\n" in row[-1] and delimiter in row[-1].partition("\n")[2] and len(row) < width:
                raise csv.Error("a quotation mark is never closed")
            if filled == 1 and len(row) < width:
                remarks.append(line)
                continue
            if len(row) > width and "".join(row[width:]).strip():
                raise InputError(
                    f"{path}, line {line}, has {len(row)} cells, and the header has {width}.\n"
                    f"Name every column, and put quotes round values that contain {delimiter!r}."
                )
            if len(row) < width and "".join(header[len(row) :]).strip():
                short.append(line)
            cells.extend(row if len(row) == width else (row + [""] * width)[:width])
            lines.append(line)
    except csv.Error as error:
        raise InputError(
            f"{path} can't be read up to line {start + reader.line_num}: {error}.\n"
            "Check its quotation marks."
        ) from error
    if remarks:
        on_note(f"lines of plain text were skipped: {len(remarks)}, from line {remarks[0]}.")
    if short:
        on_note(f"rows whose last cells are absent: {len(short)}, from line {short[0]}.")
    return pd.DataFrame(
        np.array(cells, dtype=object).reshape(len(lines), width),
        columns=[restore(name) for name in header],
        index=pd.Index(lines, name="line"),
        dtype=object,
    )
