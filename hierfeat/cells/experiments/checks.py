"""What planning a cell of any kind needs."""

import importlib
import json
from collections.abc import Callable
from typing import Any, TypeVar

from hierfeat.cells.code.modules import Modules, find_modules
from hierfeat.cells.host.gpus import hidden_from_planning
from hierfeat.environment import hide
from hierfeat.errors import InputError

Result = TypeVar("Result")


class Once:
    """Makes each call once, as a sweep repeats a few options many times."""

    def __init__(self) -> None:
        self._results: dict[tuple[Any, str], Any] = {}

    def __call__(self, check: Callable[..., Result], *arguments: Any) -> Result:
        if (key := (check, repr(arguments))) not in self._results:
            with hidden_from_planning():
                self._results[key] = check(*arguments)
        result: Result = self._results[key]
        return result


def require_module(key: str, name: str) -> Modules:
    """Return the modules behind `module.attribute`, without importing them."""
    root = name.rpartition(".")[0]
    importlib.invalidate_caches()  # a notebook may have just written the file
    if root not in (modules := find_modules(root)):
        raise InputError(
            f"{key}={name} names a module that can't be found.\n"
            "Put it in the current folder or the --config-dir, or install it."
        )
    return modules


def as_json(values: Any, what: str) -> Any:
    """Return values as a cell's config holds them, which is without secrets."""
    try:
        return hide(json.loads(json.dumps(values, allow_nan=False)))
    except (TypeError, ValueError):
        raise InputError(
            f"{what} holds a value that JSON can't, such as inf or nan.\nGive it as text."
        ) from None
