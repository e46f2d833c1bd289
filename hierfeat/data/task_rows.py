"""Check what a task returns, and say what is wrong in the task's own terms."""

from typing import Any

import numpy as np

from hierfeat.errors import InputError

MOST_CLASSES = 2**16


def read_rows(returned: Any, n: int, call: str) -> tuple[np.ndarray, np.ndarray]:
    """Return inputs and labels with n rows. Tokens and classes are int64, and the rest floats.

    `call` names the task and its arguments.
    """
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        size = f" of {len(returned)}" if isinstance(returned, tuple | list) else ""
        raise InputError(
            f"{call} returns a {type(returned).__name__}{size}.\n"
            "Return a pair (x, y) of arrays or tensors."
        )
    x, y = (_array(part, name, n, call) for part, name in zip(returned, "xy", strict=True))
    if x.dtype.kind != "f":
        x = x.astype(np.int64 if x.dtype.kind != "b" and x.min() >= 0 else np.float64)
    y = y.reshape(n) if y.size == n else y
    if (y == y[0]).all():
        raise InputError(f"{call} gives every row the same label.\nCorrect it.")
    return x, y if y.dtype.kind == "f" else _classes(y, call)


def _array(value: Any, name: str, n: int, call: str) -> np.ndarray:
    if hasattr(value, "detach"):  # a tensor, which may be on a GPU or in a type that numpy lacks
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"{call} returns an {name} that is no array.\nGive all its rows one shape."
        ) from None
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{call} returns {name} of type {array.dtype}.\nUse floats, integers or booleans."
        )
    if array.shape[:1] != (n,) or not array.size:
        raise InputError(
            f"{call} returns {name} of shape {array.shape}.\nReturn n rows, along the first axis."
        )
    if not np.isfinite(array).all():
        raise InputError(f"{call} returns NaN or inf in {name}.\nCorrect it.")
    return array


def _classes(y: np.ndarray, call: str) -> np.ndarray:
    cure = "Give each row one class, numbered from 0, or return floats to fit them as numbers."
    if y.ndim > 1:
        raise InputError(f"{call} returns whole labels of shape {y.shape}.\n{cure}")
    if y.min() < 0 or int(y.max()) >= MOST_CLASSES:
        raise InputError(f"{call} returns whole labels from {y.min()} to {y.max()}.\n{cure}")
    return y.astype(np.int64)
