"""What a worker calls to make a function again from the module that `interactive.py` wrote.

Stores hold such modules, so these names and signatures must stay.
"""

import base64
import functools
import importlib
import linecache
import pickle
import pkgutil
from collections.abc import Callable, Mapping
from types import CellType, CodeType, FunctionType
from typing import Any

from hierfeat.cells.host import torch_defaults


def restore(payload: str, sources: Mapping[str, str], defaults: Mapping[str, str]) -> Any:
    """Return the function, with the user's modules and torch set as the caller had them."""
    for filename, source in sources.items():  # for tracebacks
        linecache.cache[filename] = len(source), None, source.splitlines(True), filename
    function, changed, deleted, _ = pickle.loads(base64.b64decode(payload))
    for module, name, value in changed:
        vars(module)[name] = value
    for module, name in deleted:
        vars(module).pop(name, None)
    torch_defaults.apply(defaults)
    return function


def attribute(module: str, name: str) -> Any:
    return pkgutil.resolve_name(f"{module}:{name}")


def make_code(fields: dict[str, Any]) -> CodeType:
    return (lambda: None).__code__.replace(**fields)


def make_cell() -> CellType:
    return CellType()


def make_function(
    code: CodeType, home: str | dict[str, Any], cells: tuple[CellType, ...]
) -> FunctionType:
    """`home` is the name of its module, or the globals that it shares with a script's others."""
    scope = vars(importlib.import_module(home)) if isinstance(home, str) else home
    return FunctionType(code, scope, closure=cells)


def fill_function(function: FunctionType, state: tuple[dict[str, Any], ...]) -> None:
    """This is apart from making it, as what it uses may refer back to it."""
    attributes, used, enclosed = state
    for name, value in attributes.items():
        setattr(function, name, value)
    function.__globals__.update(used)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name in enclosed:
            cell.cell_contents = enclosed[name]


def make_cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def make_dispatching() -> Any:
    return functools.singledispatch(lambda _: None)


def register(dispatching: Any, functions: Mapping[type, Callable[..., Any]]) -> None:
    for kind, function in functions.items():
        dispatching.register(kind, function)


def make_storage(content: bytes, device: str) -> Any:
    import torch

    if not content:
        return torch.UntypedStorage(device=device)
    return torch.frombuffer(bytearray(content), dtype=torch.uint8).to(device).untyped_storage()


def type_storage(storage: Any, dtype: Any) -> Any:
    import torch

    return torch.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)
