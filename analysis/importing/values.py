"""Cells to numbers and labels, whatever the decimal mark, and never by a silent guess."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from hierfeat.analysis.tables.spelling import marked_text, restore
from hierfeat.errors import InputError
from hierfeat.store.labels import Label, as_label, label_order
from hierfeat.store.table import Floats, Integers, Mask

_MISSING = {"", "na", "n/a", "n.a.", "<na>", "null", "none", "nan", "missing", "-", "--", "–", "—"}
_MISSING |= {"?", ".", "#n/a", "#div/0!", "#num!", "#value!", "#ref!", "#nv", "\\n"}
# The last is the largest float, which MLflow stores in place of infinity.
INFINITY = r"∞|inf(?:inity)?|1\.#inf0*|1[.,]797693134862\d*e\+?308"
_INFINITE = re.compile(rf"\+?(-?)(?:{INFINITY})", re.I)
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")  # 1,024 is 1024 or 1.024
_SPACER = re.compile(r"(?<=\d)[ \u00a0\u202f\u2009'’](?=\d{3}(?!\d))")
_OTHER = {".": ",", ",": "."}
_SPELLING = {
    mark: re.compile(
        rf"[+-]?(\d*|[1-9]\d{{0,2}}(\{other}\d{{2,3}})*\{other}\d{{3}})(\{mark}\d*)?([eE][+-]?\d+)?"
    )
    for mark, other in _OTHER.items()
}


def is_missing(label: Label) -> bool:
    return label is None or str(label).casefold() in _MISSING


def _tidy(cell: Any) -> str:
    text = str(cell).strip().replace("−", "-").removeprefix("'")
    if text.startswith('="') and text.endswith('"'):  # how spreadsheets keep digits as text
        text = text[2:-1]
    if infinite := _INFINITE.fullmatch(text):
        return infinite[1] + "inf"
    return _SPACER.sub("", text)


def is_infinite(column: pd.Series) -> Mask:
    codes, texts = _distinct(column)
    return np.isin(texts, ("inf", "-inf"))[codes]


def _marks_shown(texts: Iterable[str]) -> set[str]:
    """The decimal marks that some cell can't be read without."""
    shown = set()
    for text in texts:
        possible = [mark for mark in ".," if _SPELLING[mark].fullmatch(text.rstrip("% \u00a0"))]
        if len(possible) == 1 and text not in _MISSING:
            shown.add(possible[0])
    return shown


def _distinct(column: pd.Series) -> tuple[Integers, list[str]]:
    codes, cells = pd.factorize(column.to_numpy(), use_na_sentinel=False)
    return codes, [_tidy(cell) for cell in cells]


def decimal_mark(columns: Iterable[pd.Series]) -> str | None:
    """The table's decimal mark, if its first telling cells show one and only one."""
    shown: set[str] = set()
    for column in columns:
        if not pd.api.types.is_numeric_dtype(column):
            shown |= _marks_shown(map(_tidy, column.unique()[:10_000]))
    return shown.pop() if len(shown) == 1 else None


def _number(text: str, mark: str) -> float:
    if text.casefold() in _MISSING:
        return math.nan
    if text.endswith("%"):
        return _number(text[:-1].strip(), mark) / 100
    if "," not in text and mark == "." and text.count(".") < 2:
        return float(text)
    for decimal in (mark, _OTHER[mark]):
        if _SPELLING[decimal].fullmatch(text):
            return float(text.replace(_OTHER[decimal], "").replace(decimal, "."))
    return float(text)


def _truths_as_digits(texts: list[str]) -> list[str]:
    """True and False are 1 and 0, but not among other numbers, where False would pass for 0."""
    outcomes = {*_TRUTHS, *_MISSING, "0", "1", "0.0", "1.0", "inf", "-inf"}
    if all(text.casefold() in outcomes for text in texts):
        return [_TRUTHS.get(text.casefold(), text) for text in texts]
    return texts


def _where(column: pd.Series, codes: Integers, code: int) -> str:
    first = int(np.argmax(codes == code))
    cell = str(column.iloc[first])[:40]
    return f"{column.index.name} {column.index[first]} has {cell!r} in column {column.name!r}"


def _unclamped(numbers: Floats) -> Floats:
    return np.where(np.abs(numbers) >= 1.797693134862e308, np.copysign(np.inf, numbers), numbers)


def is_numeric(cell: Any) -> bool:
    """Whether a cell is a number or a missing one, under either decimal mark."""
    try:
        _number(_tidy(cell), ".")
    except ValueError:
        return False
    return True


def parse_numbers(column: pd.Series, mark: str | None, *, stated: bool, count: bool) -> Floats:
    """Parse a column, with NaN for missing cells.

    `mark` is the table's decimal mark, which the user has `stated` or other cells have shown.
    A `count`, such as n, is expected to be whole, and may have thousands separators. Any other
    column may be one of True and False.
    """
    if pd.api.types.is_numeric_dtype(column):
        return _unclamped(column.to_numpy(dtype=float, na_value=math.nan))
    if mark == "." and not count:  # the usual metric, whose cells all differ, in one fast pass
        cells = column.to_numpy(dtype=object, na_value="")
        with contextlib.suppress(ValueError, TypeError):
            return _unclamped(np.where(cells == "", "nan", cells).astype(float))
    codes, texts = _distinct(column)
    texts = texts if count else _truths_as_digits(texts)
    doubtful = {
        i: found[1] for i, text in enumerate(texts) if (found := _AMBIGUOUS.fullmatch(text))
    }
    if doubtful and not stated:
        own = _marks_shown(texts)
        mark = next(iter(own)) if len(own) == 1 else None if own else mark
        all_padded = all(text[-3:] == "000" for text in texts) and len(doubtful) == len(texts)
        for code, separator in doubtful.items():
            # A count with a fraction, or an error in the thousands, is more likely a misreading.
            if separator == mark:
                believable = not count or bool(own) or all_padded
            else:
                believable = count and mark is not None
            if not believable:
                raise InputError(
                    f"{_where(column, codes, code)}, which is ambiguous: {separator!r} may mark "
                    "decimals or thousands.\nGive the decimal mark: --decimal . or --decimal ,"
                )
    numbers = np.empty(len(texts))
    for code, text in enumerate(texts):
        try:
            numbers[code] = _number(text, mark or ".")
        except ValueError:
            raise InputError(
                f"{_where(column, codes, code)}, which isn't a number.\n"
                "Correct it, or leave the cell empty."
            ) from None
    return numbers[codes]


def parse_label(cell: Any, mark: str | None = None) -> Label:
    """Give one value to a setting however it is spelled: 20000, 2e4 and 20000.0 are the same."""
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return None
    if (marked := marked_text(str(cell).strip())) is not None:
        return marked
    text = " ".join(restore(str(cell).strip()).replace("\0", "").split())
    if text.casefold() in ("true", "false"):
        return text.casefold() == "true"
    digits = _SPACER.sub("", unicodedata.normalize("NFKC", text) if text[:1].isdecimal() else text)
    if re.fullmatch(r"-?\d{1,30}", digits):
        return int(digits)
    if re.fullmatch(r"-?[\d.,]*\d([eE][+-]?\d+)?", digits) and _SPELLING[mark or "."].fullmatch(
        digits
    ):
        number = _number(digits, mark or ".")
        if math.isfinite(number):
            return as_label(number)
    return text or None


def parse_labels(column: pd.Series, mark: str | None) -> tuple[Integers, list[Label]]:
    """Return each row's position in the column's distinct values, and those values in order."""
    codes, cells = pd.factorize(column.astype(str).where(column.notna(), "").to_numpy())
    labels = [parse_label(cell, mark) for cell in cells]
    keys = [label_order(label) for label in labels]
    ordered = sorted(dict(zip(keys, labels, strict=True)).items(), key=lambda pair: pair[0])
    position = {key: i for i, (key, _) in enumerate(ordered)}
    return np.array([position[key] for key in keys], np.intp)[codes], [x for _, x in ordered]
