"""Write a script's function as plain source, where that gives exactly the same function.

Stored cells have the digest of this text in their IDs, so its form must not change.
"""

import ast
import contextlib
import inspect
import re
import symtable
import sys
import textwrap
from collections.abc import Collection, Iterator
from types import FunctionType, ModuleType
from typing import Any

from hierfeat.cells.code.imported import is_library, run_afresh
from hierfeat.cells.code.packing import shared_values
from hierfeat.cells.code.pickling import Description, Place
from hierfeat.cells.code.surroundings import Surroundings

# A script is compiled whole and a notebook statement by statement, and their bytecode differs.
_REBUILD = """
rebuilt = []
for parts in {ways!r}:
    scope = {{"__name__": "__main__"}}
    for part in parts:
        exec(part, scope)
    rebuilt.append(scope[{name!r}])
"""


class _Whole(Description):
    """It takes in every global that source would, and what a module has goes by name."""

    def by_name(self, place: Place) -> bool:
        return True

    def home(self, function: FunctionType) -> str | None:
        home = super().home(function)
        return home if home and is_library(home) else None


def is_importable(item: Any) -> bool:
    name = getattr(item, "__module__", None) or "__main__"
    found = getattr(sys.modules.get(name), getattr(item, "__name__", ""), None)
    return name != "__main__" and found is item


def plain_source(function: Any, around: Surroundings) -> str | None:
    """Return the function's source after that of all that it uses, if running that rebuilds it."""
    parts: dict[str, str] = {}
    with contextlib.suppress(Exception):  # whatever stands in the way, the function gets pickled
        _define(function.__name__, function, parts)
        source = "\n".join(parts.values()) + "\n"
        if not _is_complete(source, parts, around):
            return None
        digest = (original := _Whole(around.own)).of(function)
        if shared_values(around.unchanged).keys() & original.memo.keys():  # type: ignore[attr-defined]
            return None
        ways = [[source], list(parts.values())]
        fresh = run_afresh(_REBUILD.format(ways=ways, name=function.__name__), around.imports)
        if digest in (_Whole(around.own, fresh.modules).of(x) for x in fresh.scope["rebuilt"]):
            return source
    return None


def _is_complete(source: str, parts: Collection[str], around: Surroundings) -> bool:
    """Whether it needs no more than it imports, and reads no variable of the script unseen."""
    order = list(sys.modules)  # by when each import ended

    def comes_with_its_package(name: str) -> bool:
        return name not in around.own and order.index(name) < order.index(name.rpartition(".")[0])

    missing = (name for name in around.submodules if name not in parts)
    hidden = re.search(r"\bglobals\b|__main__", source)
    return not hidden and all(map(comes_with_its_package, missing))


def _define(name: str, value: Any, parts: dict[str, str]) -> None:
    """Add the lines that give `name` this value to `parts`, after the lines that those need."""
    if name in parts:
        return
    if isinstance(value, ModuleType):
        parts[name] = f"import {value.__name__} as {name}"
    elif is_importable(value):
        parts[name] = f"from {value.__module__} import {value.__name__} as {name}"
    elif callable(value):
        parts[name] = ""  # it may refer to itself
        source, scope = _source_and_scope(value)
        used = sorted(set(_global_names(symtable.symtable(source, name, "exec"))) & scope.keys())
        for other in used:
            _define(other, scope[other], parts)
            if isinstance(module := scope[other], ModuleType):  # as in `import scipy.linalg`
                for part in sorted(set(re.findall(rf"\b{other}\.(\w+)", source))):
                    if (path := f"{module.__name__}.{part}") in sys.modules:
                        parts[path] = f"__import__({path!r})"
        del parts[name]
        parts[name] = source + (f"{name} = {value.__name__}" if name != value.__name__ else "")
    elif _is_literal(value):
        parts[name] = f"{name} = {value!r}"
    else:
        raise ValueError(f"{name} has no source")


def _source_and_scope(value: Any) -> tuple[str, dict[str, Any]]:
    if value.__name__ == "<lambda>":
        raise ValueError("a lambda's source is its whole line")
    source = textwrap.dedent(inspect.getsource(value))
    if inspect.isclass(value):
        return source, vars(sys.modules[value.__module__])
    function = inspect.unwrap(value)
    return source, function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    top = table.get_type() == "module"
    yield from (
        s.get_name() for s in table.get_symbols() if s.is_referenced() and (top or s.is_global())
    )
    for child in table.get_children():
        yield from _global_names(child)


def _is_literal(value: Any) -> bool:
    try:
        return type(found := ast.literal_eval(repr(value))) is type(value) and bool(found == value)
    except (ValueError, SyntaxError):
        return False
