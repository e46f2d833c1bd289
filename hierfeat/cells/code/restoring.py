"""What a worker calls to load the module that `live.py` wrote.

Stores hold such modules, so these names and signatures must stay.
"""

import base64
import functools
import importlib
import io
import linecache
import pickle
import sys
from collections.abc import Callable, Mapping
from typing import Any

from hierfeat.cells.host import torch_defaults
from hierfeat.environment import reveal

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, hidden: str) -> Any:
        return reveal(hidden)


def restore(payload: str, sources: Mapping[str, str], torch: Mapping[str, str], python: str) -> Any:
    """Return the function, with the user's modules and torch set as the caller had them."""
    if python != PYTHON:  # another version's bytecode could do anything
        raise ImportError(f"the function was pickled by Python {python}, and this is {PYTHON}")
    for filename, source in sources.items():  # for tracebacks
        linecache.cache[filename] = len(source), None, source.splitlines(True), filename
    data = base64.b64decode(payload)
    function, changed, deleted, submodules = _Unpickler(io.BytesIO(data)).load()
    for name in submodules:
        importlib.import_module(name)
    for (module, name), value in changed.items():
        vars(importlib.import_module(module))[name] = value
    for module, name in deleted:
        vars(importlib.import_module(module)).pop(name, None)
    torch_defaults.apply(torch)
    return function


def make_cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def make_dispatching() -> Any:
    return functools.singledispatch(lambda _: None)


def register(dispatching: Any, functions: Mapping[type, Callable[..., Any]]) -> None:
    for kind, function in functions.items():
        dispatching.register(kind, function)


def is_in_a_former_format(module: bytes) -> bool:
    """Whether this stored module has the pickle of an earlier release, which only that can load."""
    return b"\nimport hierfeat.api.rebuilding\n" in module[:200]
