"""One column of a data file as numbers, with NaN for its gaps."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hierfeat.analysis.importing.values import is_missing, is_numeric, parse_labels, parse_numbers
from hierfeat.errors import InputError
from hierfeat.messages import OnNote
from hierfeat.store.labels import Label
from hierfeat.store.table import Integers

FEW_VALUES = 20  # a column with fewer distinct values is no identifier
MOST_CATEGORIES = 1000
_IDENTIFIER = re.compile(r"(.* )?(id|uuid|guid)( .*)?|index|idx|row ?(id|names?|number)?|serial")
_QUANTITY = re.compile(r"\W*\d|.*\d[.,]\d")  # such as $5, 5 kg, USD 5.20 or a date
_LEAVE_EMPTY = "Correct it, or leave the cell empty."


@dataclass(frozen=True)
class ColumnReader:
    mark: str | None  # the table's decimal mark
    stated: bool  # whether the user gave it
    on_note: OnNote

    def inputs(self, column: pd.Series) -> np.ndarray | None:
        """Return shape (rows, 1) for numbers, one-hot columns for text, or None to leave it out."""
        try:
            values = self._numbers(column)
        except InputError as error:
            if all(map(is_numeric, column.unique())):  # their decimal mark is in doubt
                raise
            return self._categories(column, error)
        present = values[np.isfinite(values)]
        if not present.size:
            self.on_note(f"column {column.name!r} is empty, so it is left out.")
        elif _identifies(str(column.name), present):
            self._note_identifier(column)
        else:
            return values[:, None]
        return None

    def counts_rows(self, column: pd.Series) -> bool:
        """Whether it goes up by 1 in every row, which revision 0 left out too."""
        try:
            return bool((np.diff(self._numbers(column)) == 1).all())
        except InputError:
            return False

    def labels(self, column: pd.Series) -> np.ndarray:
        """Numbers, or 0, 1 and so on for classes that are named by text."""
        cure = "Give a class or a number for each row, or name other labels with data.label."
        codes, values = self._values(column)
        classes = [x for x in values if not is_missing(x)]
        texts = [x for x in classes if isinstance(x, str) and not is_numeric(x)]
        are_words = len(texts) > 2 and all(text[:1].isalpha() for text in texts)
        if len(texts) == len(classes) and (len(texts) == 2 or are_words):
            if are_words:
                _check_classes(column, texts, cure)
            places = {text: place for place, text in enumerate(texts)}
            return np.array([places.get(str(x), np.nan) for x in values])[codes]
        try:
            return self._numbers(column)
        except InputError as error:
            raise InputError(str(error).replace(_LEAVE_EMPTY, cure)) from None

    def is_text(self, column: pd.Series) -> bool:
        return any(not (is_missing(x) or is_numeric(x)) for x in map(str, column.unique()))

    def _numbers(self, column: pd.Series) -> np.ndarray:
        return parse_numbers(column, self.mark, stated=self.stated, count=False)

    def _values(self, column: pd.Series) -> tuple[Integers, list[Label]]:
        """An accent may be part of its letter or follow it, and the value is the same."""
        composed = column.map(lambda x: unicodedata.normalize("NFC", x) if type(x) is str else x)
        return parse_labels(composed, self.mark)

    def _categories(self, column: pd.Series, no_number: InputError) -> np.ndarray | None:
        codes, values = self._values(column)
        # Among words, `none` is one more: a roof may be flat, tiled or none.
        gaps = np.array([is_missing(x) and not (x and str(x).lower() == "none") for x in values])
        count, name = int((~gaps).sum()), str(column.name)
        cure = f"Correct it, or leave the column out: data.ignore={name}."
        if count >= FEW_VALUES:
            quantities = 2 * sum(bool(_QUANTITY.match(str(x))) for x in values) > count
            if quantities and not _is_named_identifier(name):
                raise InputError(str(no_number).replace(_LEAVE_EMPTY, cure))
            if _is_named_identifier(name) or 2 * count > (~gaps[codes]).sum():
                self._note_identifier(column)
                return None
        if count > MOST_CATEGORIES:
            raise InputError(f"column {name!r} has {count} categories, too many to encode.\n{cure}")
        self.on_note(f"column {name!r} is text, so it gives {count} one-hot inputs.")
        return np.where(gaps[codes, None], np.nan, codes[:, None] == np.flatnonzero(~gaps))

    def _note_identifier(self, column: pd.Series) -> None:
        self.on_note(f"column {column.name!r} only identifies the rows, so it is left out.")


def _check_classes(column: pd.Series, names: list[str], cure: str) -> None:
    found = f"column {column.name!r} has {len(names)} classes: {', '.join(names[:5])}"
    found += ", ..." if len(names) > 5 else ""
    if len({name.casefold() for name in names}) < len(names):
        raise InputError(f"{found}. Some differ only in case.\nSpell each in one way.")
    if 2 * len(names) > len(column) or all(map(_QUANTITY.match, names)):
        raise InputError(f"{found}. Most occur once, or are amounts.\n{cure}")


def identifiers(x: np.ndarray) -> list[int]:
    """The places of an array's columns that only identify its rows."""
    differing = np.diff(np.sort(x[:FEW_VALUES], axis=0), axis=0).all(0)  # a quick first test
    return [
        int(i) for i in np.flatnonzero(differing) if _identifies("", x[np.isfinite(x[:, i]), i])
    ]


def _is_named_identifier(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name)  # PassengerId is two
    return bool(_IDENTIFIER.fullmatch(words.lower().strip()))


def _identifies(name: str, values: np.ndarray) -> bool:
    """Whether they number the rows, in order or shuffled, or are whole and named as an ID is."""
    if len(values) > 2 and (np.diff(np.sort(values)) == 1).all():
        return True
    if (values % 1).any() or len(np.unique(values)) < FEW_VALUES:
        return False
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all()) or _is_named_identifier(name)
