"""Read inputs and labels from an .npz file or a table, and refuse what would be a guess."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hierfeat.errors import InputError
from hierfeat.messages import note

if TYPE_CHECKING:
    import pandas as pd

FILL_IN = "Fill it in, or remove the row."


@dataclass(frozen=True, eq=False)
class Examples:
    x: np.ndarray  # (rows, columns) in float64
    y: np.ndarray | InputError  # or why there are no labels, which a built-in target doesn't need
    has_labels: bool = True  # even bad ones


def read_examples(path: Path, label: str, decimal: str | None) -> Examples:
    if path.suffix.lower() == ".npz":
        return _read_arrays(path, label)
    try:
        return _read_table(path, label, decimal)
    except InputError as error:
        text = str(error).replace("--decimal . or --decimal ,", "data.decimal=point or comma")
        text = text.replace("Give a store, or a", "Give an .npz file, or a")
        text = text.replace("Correct it, or leave the cell empty.", "Use numbers for all inputs.")
        raise InputError(text if str(path) in text else f"{path}: {text}") from None


def _read_arrays(path: Path, label: str) -> Examples:
    cure = "Save it with numpy.savez(path, x=inputs, y=labels)."
    try:
        with path.open("rb") as raw, np.load(raw, allow_pickle=False) as file:
            names = list(file)
            x, y = (file.get(name) for name in ("x", label))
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
    x = x.reshape(len(x), -1).astype(float)
    if not (finite := np.isfinite(x).all(1)).all():
        row = finite.argmin()
        raise InputError(f"x[{row}] in {path} has a value that is missing or infinite.\n{FILL_IN}")
    if y is None:
        return Examples(x, _no_labels(path, label, names), False)
    if y.shape not in ((len(x),), (len(x), 1)):
        problem = f"{label} in {path} has shape {y.shape}, and x has {len(x)} rows"
        return Examples(x, InputError(f"{problem}.\nGive one label for each row."))
    import pandas as pd

    column = pd.Series(y.ravel().astype(str if y.dtype.kind not in "biuf" else float), name=label)
    return Examples(x, _labels(path, column.rename_axis("row"), ".", True))


def _no_labels(path: Path, label: str, names: list[str]) -> InputError:
    shown = ", ".join(names if len(names) <= 8 else [*names[:4], "...", *names[-4:]])
    return InputError(
        f"{path} has no labels named {label}, only {shown}.\nName them: data.label=NAME."
    )


def _read_table(path: Path, label: str, decimal: str | None) -> Examples:
    from hierfeat.analysis.importing.files import read_file
    from hierfeat.analysis.importing.values import decimal_mark, parse_label
    from hierfeat.analysis.tables.names import normal_name

    table = read_file(path, [label], lambda text: note(f"{path}: {text}"))
    columns = [column for _, column in table.items() if not _is_margin(column)]
    names = [str(column.name).strip() for column in columns]
    numbers = [parse_label(name, ".") for name in names]
    if not any(isinstance(x, str) and any(map(str.isalpha, x)) for x in numbers) and numbers != [
        *range(len(names))
    ]:
        raise InputError(f"{path} has no header.\nName the columns in its first line.")
    if table.empty:
        raise InputError(f"{path} has no rows.\nGive a row for each input.")
    places = [i for i, name in enumerate(names) if name == label]
    places = places or [i for i, x in enumerate(names) if normal_name(x) == normal_name(label)]
    if len(places) > 1:
        raise InputError(f"{path} has {len(places)} columns named {label}.\nKeep one.")
    mark = decimal or decimal_mark(columns)
    labels = [columns.pop(place) for place in places]
    inputs = []
    for column in columns:
        values = _numbers(column, mark, bool(decimal))
        if len(values) > 2 and (np.diff(values) == 1).all():
            note(f"{path}: column {column.name!r} only counts the rows, so it is left out.")
        else:
            inputs.append(values)
    x = np.array(inputs).reshape(len(inputs), len(table)).T
    if not labels:
        return Examples(x, _no_labels(path, label, names), False)
    return Examples(x, _labels(path, labels[0], mark, bool(decimal)))


def _is_margin(column: "pd.Series") -> bool:
    """Whether it is the index that a program wrote, or an empty column at the edge."""
    name = str(column.name).strip()
    unnamed = not name or name.startswith("Unnamed: ")
    if unnamed and any(str(cell).strip() for cell in column):
        note("a column with no name is taken for the rows' index, and left out.")
    return unnamed


def _numbers(column: "pd.Series", mark: str | None, stated: bool) -> np.ndarray:
    from hierfeat.analysis.importing.values import parse_numbers

    values = parse_numbers(column, mark, stated=stated, count=False)
    _require(column, np.isfinite(values))
    return values


def _require(column: "pd.Series", present: np.ndarray) -> None:
    if not present.all():
        place = f"{column.index.name} {column.index[~present][0]}"
        raise InputError(f"{place} has no finite value in column {column.name!r}.\n{FILL_IN}")


def _labels(
    path: Path, column: "pd.Series", mark: str | None, stated: bool
) -> np.ndarray | InputError:
    """Numbers, or 0 and 1 for two classes that are named by text."""
    from hierfeat.analysis.importing.values import is_missing, parse_labels

    try:
        codes, classes = parse_labels(column, mark)
        _require(column, ~np.array([is_missing(x) for x in classes])[codes])
        texts = [x for x in classes if isinstance(x, str)]
        if len(texts) == len(classes) == 2:
            return codes.astype(float)
        if len(texts) == len(classes) and all(text[:1].isalpha() for text in texts):
            shown = ", ".join(texts[:5]) + (", ..." if len(texts) > 5 else "")
            raise InputError(
                f"column {column.name!r} has {len(texts)} classes: {shown}.\n"
                "Give two classes, or a number for each row."
            )
        return _numbers(column, mark, stated)
    except InputError as error:
        cure = "Give two classes, or a number for each row."
        text = str(error).replace("Correct it, or leave the cell empty.", cure)
        return InputError(f"{path}: {text}")
