"""What a function refers to, and which of that a worker gets by name and not as a copy."""

import dis
import functools
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

from hierfeat.cells.code.importing import is_library

Place = tuple[str, str]  # a module's name, and a name in it
ATOMS = (type(None), bool, int, float, complex, str, bytes)
CACHED: Any = type(functools.cache(len))


class References:
    """`own` names the user's modules, and `unchanged` their values that an import gives."""

    def __init__(
        self,
        own: Collection[str],
        unchanged: Collection[Place] = (),
        modules: Mapping[str, Any] = sys.modules,
    ) -> None:
        self.own, self.unchanged, self.modules = own, unchanged, modules
        values = {place: vars(modules[place[0]])[place[1]] for place in sorted(unchanged)}
        self._shared = {
            id(value): place
            for place, value in values.items()
            if type(value) not in (*ATOMS, tuple) and not isinstance(value, ModuleType)
        }
        self._members: dict[str, dict[int, str]] = {}

    def name_of(self, value: Any) -> Place | None:
        """Where a worker finds this very value, if it does."""
        if place := self.definition(value):
            module, name = place
            if is_library(module) or (module, name.partition(".")[0]) in self.unchanged:
                return place
        return self._shared.get(id(value)) or self._singleton(value)

    def definition(self, value: Any) -> Place | None:
        """The place that a function or a class says it has, if it is there."""
        if not (isinstance(value, type) or type(value) in (FunctionType, CACHED)):
            return None
        module, name = str(value.__module__), getattr(value, "__qualname__", "")
        found = self.modules.get(module)
        for part in name.split("."):
            found = getattr(found, part, None)
        return (module, name) if found is value else None

    def _singleton(self, value: Any) -> Place | None:
        """An object that lives beside its class in a library, as numpy's global generator does."""
        if (module := type(value).__module__) not in self._members:
            found = vars(sys.modules[module]) if module != "builtins" and is_library(module) else {}
            self._members[module] = {id(found[name]): name for name in sorted(found)}
        name = self._members[module].get(id(value))
        return (module, name) if name else None

    def can_import(self, module: str) -> bool:
        return module in self.own or is_library(module)

    def home(self, function: FunctionType) -> str | None:
        """The importable module whose globals the function has. A script's function has none."""
        name = str(function.__globals__.get("__name__"))
        same = getattr(self.modules.get(name), "__dict__", None) is function.__globals__
        return name if same and self.can_import(name) else None


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def all_names(code: CodeType) -> set[str]:
    """Those of the globals, attributes and modules that it mentions."""
    return {name for part in nested_code(code) for name in part.co_names}


def global_names(code: CodeType) -> set[str]:
    """LOAD_NAME is how the body of a class reads a global."""
    steps = (step for part in nested_code(code) for step in dis.get_instructions(part))
    return {s.argval for s in steps if s.opname.endswith(("_GLOBAL", "_GLOBALS", "LOAD_NAME"))}


def used_globals(function: FunctionType) -> dict[str, Any]:
    """Also those in text: in its annotations, and in what it may pass to eval."""
    code, scope = function.__code__, function.__globals__
    names, texts = global_names(code), list(function.__annotations__.values())
    if names & {"eval", "exec"}:
        texts += [constant for part in nested_code(code) for constant in part.co_consts]
    names.update(re.findall(r"\w+", " ".join(text for text in texts if isinstance(text, str))))
    return {name: scope[name] for name in sorted(names & scope.keys())}
