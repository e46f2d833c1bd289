"""cloudpickle, made to write the same bytes for the same function in every process.

It is also made exact where it isn't: closures share their variables, and a module's function
keeps that module's globals.
"""

import contextlib
import functools
import hashlib
import importlib
import io
import pickle
import random
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from hierfeat.cells.code import compiled, rebuilding
from hierfeat.cells.code.imported import is_library

Place = tuple[str, str]  # a module's name, and a name in it
ATOMS = (type(None), bool, int, float, str, bytes)
_CACHED: Any = type(functools.cache(len))
_DISPATCHING = rebuilding.make_dispatching().__code__
_ADDRESS = re.compile(" at 0x[0-9a-fA-F]+")
_ATTRIBUTES = ("__name__", "__defaults__", "__kwdefaults__", "__dict__")


class Pickler(pickle._Pickler):
    """The part that `Packer` and `Description` share. `own` names the user's modules."""

    def __init__(
        self, file: Any, own: Collection[str], modules: Mapping[str, Any] = sys.modules
    ) -> None:
        super().__init__(file, protocol=4)
        self.own, self.modules = own, modules
        self._cloud = cloudpickle.Pickler(io.BytesIO())
        self.dispatch_table = self._cloud.dispatch_table
        self._texts: dict[str, str] = {}
        self._members: dict[str, dict[int, str]] = {}

    def by_name(self, place: Place) -> bool:
        """Whether this function or class of the user's modules is left for an import to make."""
        raise NotImplementedError

    def reduce_function(self, function: FunctionType) -> Any:
        raise NotImplementedError

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        # Whether equal strings are one object is an accident, which pickle would record.
        obj = self._texts.setdefault(obj, obj) if type(obj) is str else obj
        super().save(obj, save_persistent_id)  # type: ignore[misc]

    def memoize(self, obj: Any) -> None:
        if type(obj) is not bytes:
            super().memoize(obj)  # type: ignore[misc]

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind in ATOMS or kind in (tuple, list, dict):
            return NotImplemented
        if kind in (set, frozenset):  # the order of anything but numbers varies between processes
            numbers = all(type(item) in (int, float) for item in obj)
            return kind, (list(obj) if numbers else sorted(obj, key=stable_repr),)
        if isinstance(obj, ModuleType):
            return importlib.import_module, (obj.__name__,)
        if isinstance(obj, type) or kind in (FunctionType, _CACHED):
            return self._reduce_definition(obj)
        if kind is TypeVar:
            make, arguments = self._cloud.dispatch_table[TypeVar](obj)
            return make, arguments if make is getattr else (*arguments[:-1], None)
        if kind is CellType:
            return rebuilding.make_cell, ()
        if kind is MethodType and self._singleton(obj.__self__):  # such as numpy.random.rand
            return getattr, (obj.__self__, obj.__name__)
        if kind is functools.cached_property:  # it holds a lock
            return kind, (obj.func,), {"attrname": obj.attrname}
        if name := self._singleton(obj):
            return rebuilding.attribute, (kind.__module__, name)
        return _reduce_storage(obj) if kind.__module__ == "torch.storage" else NotImplemented

    def _singleton(self, obj: Any) -> str | None:
        """The name of a library's one such object, such as numpy's global generator."""
        if (module := type(obj).__module__) not in self._members:
            members = (
                vars(sys.modules[module]) if module != "builtins" and is_library(module) else {}
            )
            self._members[module] = {id(members[name]): name for name in sorted(members)}
        return self._members[module].get(id(obj))

    def _reduce_definition(self, obj: Any) -> Any:
        module, name = str(getattr(obj, "__module__", "")), getattr(obj, "__qualname__", "")
        top, *inner = name.split(".")
        found = getattr(self.modules.get(module), "__dict__", {}).get(top)
        for part in inner:
            found = getattr(found, part, None)
        if is_library(module) and (found is obj or getattr(sys.modules[module], top, None) is obj):
            return self._cloud.reducer_override(obj)
        if found is obj and module in self.own and self.by_name((module, top)):
            return rebuilding.attribute, (module, name)
        if isinstance(obj, FunctionType) and obj.__code__ is _DISPATCHING:  # it has a weak cache
            return (
                rebuilding.make_dispatching,
                (),
                dict(vars(obj)["registry"]),
                None,
                None,
                rebuilding.register,
            )
        if isinstance(obj, FunctionType):
            return self.reduce_function(obj)
        if not isinstance(obj, type):
            state = {key: x for key, x in vars(obj).items() if key != "cache_parameters"}
            return rebuilding.make_cached, (obj.__wrapped__, obj.cache_parameters()), state
        return self.reduce_class(obj)

    def reduce_class(self, cls: type) -> Any:
        with _by_value(cls.__module__):
            reduced = self._cloud.reducer_override(cls)
        if len(reduced) < 3:  # a built-in type that has no name to import
            return reduced
        make, (*arguments, _random_id, extra), (kept, slots), *rest = reduced
        # cloudpickle sorts the members, and drops those that any base has too.
        members = {
            name: kept.get(name, value)
            for name, value in vars(cls).items()
            if name in kept or (name[:1] != "_" and _is_in_a_base(cls, name))
            if name not in ("__firstlineno__", "__slotnames__")  # the second is pickle's cache
            if name != "__annotations__" or value  # reading it makes an empty one
        }
        if isinstance(doc := members.get("__doc__"), str):  # a dataclass's shows its defaults
            members["__doc__"] = _ADDRESS.sub("", doc)
        return make, (*arguments, None, extra), (members, slots), *rest

    def home(self, function: FunctionType) -> str | None:
        """The importable module whose globals the function has."""
        name = str(function.__globals__.get("__name__"))
        same = getattr(self.modules.get(name), "__dict__", None) is function.__globals__
        return name if same and (name in self.own or is_library(name)) else None


def used_globals(function: FunctionType) -> dict[str, Any]:
    names = compiled.global_names(function.__code__)
    if names & {"eval", "exec"}:
        names.update(re.findall(r"\w+", " ".join(compiled.texts(function.__code__))))
    return {
        name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())
    }


def function_state(function: FunctionType, used: dict[str, Any]) -> tuple[dict[str, Any], ...]:
    """What `rebuilding.fill_function` takes."""
    enclosed = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it has no value yet
            enclosed[name] = cell.cell_contents
    attributes = {name: getattr(function, name) for name in _ATTRIBUTES}
    attributes["__defaults__"] = function.__defaults__ and (*function.__defaults__,)
    return attributes, used, enclosed


def stable_repr(value: Any) -> str:
    return _ADDRESS.sub("", repr(value))


def is_generator(value: Any) -> bool:
    kinds = [random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator]
    kinds += [sys.modules["torch"].Generator] if "torch" in sys.modules else []
    return issubclass(type(value), tuple(kinds))


def _is_in_a_base(cls: type, name: str) -> bool:
    return any(vars(base).get(name, cls) is vars(cls)[name] for base in cls.__bases__)


@contextlib.contextmanager
def _by_value(name: str) -> Iterator[None]:
    registered = cloudpickle.list_registry_pickle_by_value()
    needed = name in sys.modules and not is_library(name) and name not in registered
    if needed:
        cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        yield
    finally:
        if needed:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])


def _reduce_storage(storage: Any) -> Any:
    """torch's own pickle of a tensor's memory holds its address."""
    torch = sys.modules["torch"]
    if isinstance(storage, torch.TypedStorage):
        return rebuilding.type_storage, (storage._untyped_storage, storage.dtype)
    content = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
    return rebuilding.make_storage, (content.cpu().numpy().tobytes(), str(storage.device))


class Description(Pickler):
    """A digest of what values do, by which to compare them. It notes what they refer to.

    It looks into the functions and classes of the user's modules, but not at their globals.
    """

    def __init__(self, own: Collection[str], modules: Mapping[str, Any] = sys.modules) -> None:
        self._hash = hashlib.sha256()
        super().__init__(SimpleNamespace(write=self._hash.update), own, modules)
        self.functions: list[FunctionType] = []
        self.places: set[Place] = set()
        self.held: set[str] = set()  # the modules that are themselves among the values
        self.named: set[str] = set()  # the modules that functions and classes are taken from

    def of(self, value: Any) -> bytes:
        self.dump(value)
        return self._hash.digest()

    def by_name(self, place: Place) -> bool:
        self.places.add(place)
        return False

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        try:
            super().save(obj, save_persistent_id)
        except (RecursionError, MemoryError):
            raise
        except Exception:  # such as a lock or an open file
            self.save(f"{type(obj).__qualname__} {stable_repr(obj)}")

    def save_global(self, obj: Any, name: str | None = None) -> None:
        module = getattr(obj, "__module__", None) or ""
        if obj is not importlib.import_module and module != rebuilding.__name__:
            self.named.add(module)
        self.save(f"{module} {name or obj.__qualname__}")

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ModuleType):
            self.held.add(obj.__name__)
        if type(obj) is TypeVar:
            return TypeVar, (obj.__name__,)
        if type(obj) is CodeType:
            return rebuilding.make_code, (compiled.behaviour(obj),)
        return super().reducer_override(obj)

    def reduce_function(self, function: FunctionType) -> Any:
        self.functions.append(function)
        home = self.home(function)
        state = function_state(function, {} if home else used_globals(function))
        return rebuilding.make_function, (function.__code__, home, function.__closure__), state
