"""What a function uses of the user's modules and of torch, where a worker would find otherwise."""

import contextlib
import dis
import importlib.util
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

from hierfeat.cells.code.digest import Digest, is_generator
from hierfeat.cells.code.importing import fresh_copies, is_library, own_modules
from hierfeat.cells.code.modules import find_modules
from hierfeat.cells.code.references import Place, References, all_names, global_names, nested_code
from hierfeat.cells.host import torch_defaults
from hierfeat.errors import InputError
from hierfeat.messages import log

_WITHOUT_TORCH = {"", "numpy", "scipy", "pandas", "matplotlib", "cloudpickle"}
_WITHOUT_TORCH |= sys.stdlib_module_names
# Code with these names can reach what it doesn't name.
_ANY_ATTRIBUTE = {"getattr", "hasattr", "vars", "dir", "__dict__", "attrgetter", "getmembers"}
_ANY_GLOBAL = {"globals", "eval", "exec"}
_ANY_MODULE = {"import_module", "__import__", "resolve_name"}
_ABSENT = object()


@dataclass(frozen=True)
class Changes:
    own: set[str]  # all of the user's modules that are loaded
    imports: set[str]  # the modules that the function needs, where they may be the user's
    libraries: set[str]  # the other top-level modules that it reaches
    submodules: set[str]  # those that it reaches through a package, as after `import a.b.c`
    unchanged: set[Place]
    changed: dict[Place, Any]
    deleted: list[Place]
    torch: dict[str, str]


class _Reach:
    """Follows a function into the user's modules. An attribute counts if any code has its name."""

    def __init__(self, function: Any) -> None:
        self.own = own_modules()
        self.seen = Digest(References(self.own))
        self.names: set[str] = set()
        self.homes: set[str] = set()
        self.open_homes: set[str] = set()  # of code that can read any global
        self.statements: set[str] = set()
        self.submodules: set[str] = set()
        self.places: set[Place] = set()
        self.seen.of(function)
        while True:
            while self.seen.functions:
                self._read(self.seen.functions.pop())
            self._enter_packages()
            defined = {place for place in self.seen.definitions if place[0] in self.own}
            if not (new := {*self._candidates(), *defined} - self.places):
                break
            self.places |= new
            for module, name in new:
                self.seen.of(vars(sys.modules[module])[name])

    def _read(self, function: FunctionType) -> None:
        code, home = function.__code__, self.seen.references.home(function)
        if home and is_library(home):
            self.seen.named.add(home)
            return
        self.names.update(all_names(code))
        for name in _imports(code, function.__globals__.get("__package__")):
            self.statements.add(name)
            self._load(name)
        if home:
            self.homes.add(home)
            if global_names(code) & _ANY_GLOBAL:
                self.open_homes.add(home)

    def _load(self, name: str) -> None:
        """Make an import that the function would, if it leads to what the caller could change."""
        if name not in sys.modules and find_modules("", name).keys() & self.own:
            with contextlib.suppress(Exception, SystemExit):  # its cells will show the error
                importlib.import_module(name)
            self.own |= own_modules()

    @property
    def held(self) -> set[str]:
        """The modules whose attributes the code can ask for."""
        parts = [name.split(".") for name in self.statements]
        imported = {".".join(path[: end + 1]) for path in parts for end in range(len(path))}
        any_module = self.names & _ANY_MODULE or {"sys", "modules"} <= self.names
        held = self.seen.held | imported | self.submodules | (self.own if any_module else set())
        return held & sys.modules.keys()

    def _enter_packages(self) -> None:
        queue = list(self.held)
        while queue:
            package = sys.modules[name := queue.pop()]
            for part in self.names if hasattr(package, "__path__") else ():
                # Asking loads a lazy submodule, so it doesn't matter if the function has run.
                with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
                    found, path = getattr(package, part), f"{name}.{part}"
                    if found is sys.modules[path] and path not in self.submodules:
                        self.submodules.add(path)
                        queue.append(path)

    def uses(self, module: str, name: str, held: set[str]) -> bool:
        if name.startswith("__") and name.endswith("__"):
            return name == "__getattr__"
        any_name = module in held and bool(self.open_homes or self.names & _ANY_ATTRIBUTE)
        return name in self.names or module in self.open_homes or any_name

    def _candidates(self) -> Iterator[Place]:
        held = self.held
        for module in (held | self.homes) & self.own:
            names = vars(sys.modules[module])
            yield from ((module, name) for name in names if self.uses(module, name, held))

    @property
    def libraries(self) -> set[str]:
        modules = self.seen.named | self.seen.held | self.statements
        tops = {name.partition(".")[0] for name in modules - self.own}
        return tops - {name.partition(".")[0] for name in self.own} - {"__main__"}

    @property
    def may_use_torch(self) -> bool:
        return bool(self.libraries - _WITHOUT_TORCH or self.names & _ANY_MODULE)


def changes_for(function: Any) -> Changes:
    reach = _Reach(function)
    held = reach.held
    _refuse_patches(reach, held)
    needed = {module for module, _ in reach.places} | (reach.homes | reach.seen.held) & reach.own
    fresh, fresh_torch = fresh_copies(needed)
    changed = _differing(reach.places, reach.own, sys.modules, fresh)
    changed -= _unseeded(changed, reach.own, fresh, needed)
    deleted = [
        (module, name)
        for module in sorted(needed)
        for name, value in vars(fresh[module]).items()
        if name not in vars(sys.modules[module]) and reach.uses(module, name, held)
        if not isinstance(value, ModuleType)
    ]
    torch = torch_defaults.differences(torch_defaults.current(), fresh_torch)
    statements = {name for name in reach.statements if not name.endswith("*")}
    return Changes(
        own=reach.own,
        imports=needed | statements,
        libraries=reach.libraries - {""},
        submodules=reach.submodules,
        unchanged=reach.places - changed,
        changed={place: _value(place, sys.modules) for place in sorted(changed)},
        deleted=deleted,
        torch=torch if reach.may_use_torch else {},
    )


def _imports(code: CodeType, package: str | None) -> Iterator[str]:
    """What its import statements name. After `from a import b`, a.b may not be a module."""
    for part in nested_code(code):
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for level, items, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                with contextlib.suppress(ImportError):
                    name = importlib.util.resolve_name("." * level.argval + step.argval, package)
                    yield from (name, *(f"{name}.{item}" for item in items.argval or ()))


def _value(place: Place, modules: Any) -> Any:
    return vars(modules[place[0]]).get(place[1], _ABSENT)


def _differing(places: set[Place], own: set[str], one: Any, other: Any) -> set[Place]:
    """The places whose values differ between two sets of modules."""

    def digest(place: Place, modules: Any) -> str | None:
        value = _value(place, modules)
        return None if value is _ABSENT else Digest(References(own, (), modules)).of(value)

    return {place for place in places if digest(place, one) != digest(place, other)}


def _unseeded(changed: set[Place], own: set[str], fresh: Any, needed: set[str]) -> set[Place]:
    """The generators that every import makes differently. Each worker should make its own."""
    places = {p for p in changed if all(is_generator(_value(p, x)) for x in (sys.modules, fresh))}
    if places:
        places = _differing(places, own, fresh, fresh_copies(needed)[0])
    for module, name in sorted(places):
        log.warning(f"{module}.{name} has no seed in its file, so cells can't be reproduced.")
    return places


def _refuse_patches(reach: _Reach, held: set[str]) -> None:
    """A library can't be imported twice to compare, but the script's own functions in it show."""
    for module in sorted(filter(is_library, held)):
        for name in sorted(reach.names & vars(sys.modules[module]).keys()):
            value = vars(sys.modules[module])[name]
            if isinstance(value, FunctionType) and value.__globals__.get("__name__") == "__main__":
                raise InputError(
                    f"{module}.{name} was replaced here, and workers would use the library's.\n"
                    "Call the replacement by a name of its own."
                )
