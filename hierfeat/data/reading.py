"""Read inputs and labels from an .npz file or a table, and refuse what would be a guess."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hierfeat.analysis.importing.files import read_file
from hierfeat.analysis.importing.guessing import summary_rows
from hierfeat.analysis.importing.values import decimal_mark, is_numeric
from hierfeat.analysis.tables.names import normal_name
from hierfeat.data.columns import ColumnReader, identifiers
from hierfeat.data.examples import Examples
from hierfeat.errors import InputError
from hierfeat.messages import OnNote, note

LABEL_NAMES = ("class", "labels", "label", "target", "y")


def read_examples(path: Path, label: str, decimal: str | None, ignore: Sequence[str]) -> Examples:
    def on_note(text: str) -> None:
        note(f"{path}: {text}")

    if path.suffix.lower() == ".npz":
        if ignore:
            raise InputError(f"the columns of {path} have no names.\nRemove data.ignore.")
        return _read_arrays(path, label, on_note)
    try:
        return _read_table(path, label, decimal, ignore, on_note)
    except InputError as error:
        raise _about(path, error) from None


def _about(path: Path, error: InputError) -> InputError:
    """Put an error of the importer in terms of a data file."""
    text = str(error).replace("--decimal . or --decimal ,", "data.decimal=point or comma")
    text = text.replace("Give a store, or a", "Give an .npz file, or a")
    return InputError(text if str(path) in text else f"{path}: {text}")


def _read_arrays(path: Path, label: str, on_note: OnNote) -> Examples:
    cure = "Save it with numpy.savez(path, x=inputs, y=labels)."
    try:
        with path.open("rb") as raw, np.load(raw, allow_pickle=False) as file:
            names = list(file)
            # Other arrays are no inputs, so y needn't be told from them.
            label, place = _find_label(
                path, names, "y" if label == "auto" and "y" in names else label
            )
            x, y = file.get("x"), None if place is None else file[names[place]]
    except InputError:
        raise
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or holds Python objects"
        raise InputError(f"{path} can't be read: {reason}.\n{cure}") from None
    if x is None:
        raise InputError(f"{path} has no array x, only {', '.join(names) or 'none'}.\n{cure}")
    if x.ndim < 2 or not x.size or x.dtype.kind not in "biuf":
        raise InputError(
            f"x in {path} has shape {x.shape} and type {x.dtype}.\n"
            "Give a row of numbers for each input."
        )
    rows = pd.RangeIndex(len(x), name="row")
    labels: np.ndarray | InputError
    named = False
    if y is None:
        labels = _no_labels(path, label, names)
    elif y.shape not in ((len(x),), (len(x), 1)):
        problem = f"{label} in {path} has shape {y.shape}, and x has {len(x)} rows"
        labels = InputError(f"{problem}.\nGive one label for each row.")
    else:
        column = pd.Series(y.ravel().astype(float if y.dtype.kind in "biuf" else str), rows)
        reader = ColumnReader(".", True, on_note)
        labels, named = _labels(path, column.rename(label), reader), reader.is_text(column)
    x = x.reshape(len(x), -1).astype(float)
    if places := identifiers(x):
        on_note(f"x[:, {places}] only identifies the rows, so it is left out.")
        x = np.delete(x, places, axis=1)
    examples = _complete_rows(rows, [("x", x)], labels, label, bool(places), on_note)
    return replace(examples, named=named)


def _read_table(
    path: Path, label: str, decimal: str | None, ignore: Sequence[str], on_note: OnNote
) -> Examples:
    table = read_file(path, LABEL_NAMES if label == "auto" else [label], on_note)
    if table.empty:
        raise InputError(f"{path} has no rows.\nGive a row for each input.")
    totals = summary_rows(table, None, on_note)
    table = table[~totals]
    columns = [
        x.rename(str(x.name).strip()) for _, x in table.items() if not _is_margin(x, on_note)
    ]
    if _is_first_row(columns):
        raise InputError(
            f"{path} has no header, or none that names the labels.\n"
            "Name the columns in its first line, and the labels with data.label=NAME."
        )
    columns = _without(columns, ignore)
    names = [str(column.name) for column in columns]
    guessed, (label, place) = label == "auto", _find_label(path, names, label)
    if guessed and label == "y" and place is not None and _places(names, "x"):
        raise InputError(
            f"{path} has columns x and y, so y may be a coordinate.\n"
            "Name the labels: data.label=NAME."
        )
    if guessed and label != "y":
        on_note(f"the labels are column {label!r}.")
    reader = ColumnReader(decimal or decimal_mark(columns), bool(decimal), on_note)
    named = place is not None and reader.is_text(columns[place])
    labels = (
        _no_labels(path, label, names)
        if place is None
        else _labels(path, columns.pop(place), reader)
    )
    inputs, revised = [], bool(totals.any())
    for column in columns:
        if (values := reader.inputs(column)) is None:
            revised |= not reader.counts_rows(column)
        else:
            inputs.append((str(column.name), values))
    if not inputs:
        raise InputError(f"{path} has no column of inputs.\nGive at least 3.")
    examples = _complete_rows(table.index, inputs, labels, label, revised, on_note)
    return replace(examples, named=named)


def _is_margin(column: pd.Series, on_note: OnNote) -> bool:
    """Whether it is the index that a program wrote, or an empty column at the edge."""
    name = str(column.name).strip()
    unnamed = not name or name.startswith("Unnamed: ")
    if unnamed and any(str(cell).strip() for cell in column):
        on_note("a column with no name is taken for the rows' index, and left out.")
    return unnamed


def _is_first_row(columns: Sequence[pd.Series]) -> bool:
    """Whether the names are data: numbers, or words that occur again below."""
    names = [str(column.name) for column in columns]
    if names == [str(i) for i in range(len(names))]:  # pandas's own
        return False
    like_data = [
        is_numeric(x) or x in set(column) for x, column in zip(names, columns, strict=True)
    ]
    # A row with the value y may have been taken for the header.
    named = [
        like for x, like in zip(names, like_data, strict=True) if normal_name(x) in LABEL_NAMES
    ]
    return all(like_data) or (any(named) and 2 * sum(like_data) > len(names))


def _places(names: Sequence[str], name: str) -> list[int]:
    exact = [i for i, x in enumerate(names) if x == name]
    return exact or [i for i, x in enumerate(names) if normal_name(x) == normal_name(name)]


def _shown(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= 8 else [*names[:4], "...", *names[-4:]])


def _without(columns: Sequence[pd.Series], ignore: Sequence[str]) -> list[pd.Series]:
    names, ignored = [str(column.name) for column in columns], set()
    for name in ignore:
        if not (places := _places(names, name)):
            raise InputError(
                f"there is no column {name}, only {_shown(names)}.\nCheck data.ignore."
            )
        ignored.update(places)
    return [column for i, column in enumerate(columns) if i not in ignored]


def _find_label(path: Path, names: Sequence[str], label: str) -> tuple[str, int | None]:
    """Return what `data.label` comes to, and its place. A file with no labels has y, and none."""
    evident = [name for name in LABEL_NAMES if _places(names, name)]
    if label == "auto":
        if len(evident) > 1:
            raise InputError(
                f"the labels in {path} could be {' or '.join(evident)}.\n"
                "Name them with data.label=NAME, and any column that is no input with data.ignore."
            )
        label = evident[0] if evident else "y"
    places = _places(names, label)
    if len(places) > 1:
        raise InputError(f"{path} has {len(places)} columns named {label}.\nKeep one.")
    if not places and (evident or label != "y"):  # the real labels would pass for an input
        raise _no_labels(path, label, names)
    return label, places[0] if places else None


def _no_labels(path: Path, label: str, names: Sequence[str]) -> InputError:
    return InputError(
        f"{path} has no labels named {label}, only {_shown(names)}.\nName them: data.label=NAME."
    )


def _labels(path: Path, column: pd.Series, reader: ColumnReader) -> np.ndarray | InputError:
    try:
        labels = reader.labels(column)
    except InputError as error:
        return _about(path, error)
    if 2 * np.isfinite(labels).sum() < len(labels):
        return InputError(f"most rows of {path} have no {column.name}.\nRemove those rows.")
    return labels


def _complete_rows(
    rows: pd.Index,
    inputs: Sequence[tuple[str, np.ndarray]],
    y: np.ndarray | InputError,
    label: str,
    revised: bool,
    on_note: OnNote,
) -> Examples:
    """Join the named inputs, and leave out the rows that lack a finite input or label."""
    gaps = [(name, ~np.isfinite(values).all(1)) for name, values in inputs]
    if isinstance(y, np.ndarray):
        gaps.append((label, ~np.isfinite(y)))
    lost = np.any([missing for _, missing in gaps], axis=0)
    x = np.vstack([values.T for _, values in inputs]).T if len(inputs) > 1 else inputs[0][1]
    if not lost.any():
        return Examples(x, y, label, revised)
    worst, _ = max(gaps, key=lambda gap: gap[1].sum())
    found = f"{lost.sum()} of {len(rows)}, from {rows.name} {rows[lost][0]}, most in {worst!r}"
    if 2 * lost.sum() > len(rows):
        raise InputError(
            f"most rows have a gap: {found}.\nFill them in, or leave columns out with data.ignore."
        )
    on_note(f"rows with a gap were left out: {found}.")
    return Examples(x[~lost], y[~lost] if isinstance(y, np.ndarray) else y, label, True)
