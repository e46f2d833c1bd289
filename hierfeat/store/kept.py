"""The weights and training history that `keep` stores beside a record, as plain arrays."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hierfeat.cells.cell import Cell
from hierfeat.errors import TrainingError
from hierfeat.store.records import Store
from hierfeat.store.writing import write_atomically

Arrays = dict[str, np.ndarray]


def as_arrays(values: Mapping[str, Any], kind: str) -> Arrays:
    """Convert tensors, arrays and lists of numbers. `kind` names them in the error message."""
    arrays = {}
    for name, value in values.items():
        if hasattr(value, "detach"):
            value = value.detach().cpu()
            value = value.float() if "bfloat" in str(value.dtype) else value
        arrays[str(name)] = np.asarray(_masked_as_nan(value))
        if arrays[str(name)].dtype.kind not in "biufc":
            raise TrainingError(f"{name!r} in the {kind} is not an array of numbers.")
        if kind == "history" and not arrays[str(name)].ndim:
            raise TrainingError(
                f"{name!r} in the history is one number. Give a list, or return it as a metric."
            )
    return arrays


def _masked_as_nan(value: Any) -> Any:
    return np.where(value.mask, np.nan, value.data) if np.ma.is_masked(value) else value


def save_arrays(path: Path, arrays: Arrays) -> None:
    write_atomically(path, _packed(arrays))


def _packed(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:  # as numpy.savez does, but for any names
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
    return buffer.getvalue()


def load_arrays(path: Path) -> Arrays | None:
    """Return None if the file is missing or damaged."""
    try:
        with path.open("rb") as raw, np.load(raw, allow_pickle=False) as file:
            return dict(file)
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile):
        return None


def keep(store: Store, cell: Cell, **parts: Mapping[str, Any]) -> None:
    """Store those of `weights` and `history` that the cell asks for, even if they are empty.

    They take the place of an earlier run's when the record is written.
    """
    for kind in cell.keep:
        store.stage(cell.id, kind, _packed(as_arrays(parts[kind], kind)))
