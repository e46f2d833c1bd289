"""A digest of what live values compute. It is the same in every process, wherever the code lies.

It follows what pickling would copy, and so it also finds what can't be copied.
"""

import contextlib
import enum
import hashlib
import io
import pickle
import random
import re
import sys
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from hierfeat.cells.code.importing import is_library
from hierfeat.cells.code.pickling import reduce_wrapper
from hierfeat.cells.code.references import (
    ATOMS,
    Place,
    References,
    all_names,
    global_names,
    used_globals,
)
from hierfeat.environment import hider
from hierfeat.errors import InputError, one_line

_CODE = ("argcount", "posonlyargcount", "kwonlyargcount", "code", "consts", "names", "varnames")
_CODE_FIELDS = [f"co_{name}" for name in (*_CODE, "freevars", "cellvars", "exceptiontable")]
_CALL_FLAGS = 0xFEF  # those of a code object that say how it is called
_HEAP_TYPE = 1 << 9  # a class without this flag is written in C
# What Python keeps in a class for itself, some of it only once the class has been used.
_BOOKKEEPING = {"__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__"}
_BOOKKEEPING |= {"__annotations__", "_abc_impl", "_value2member_map_"}
_MAKE_INSIDE = "Make it inside the function, or in a module that the function imports."
_MOVE = "Move it to a file of its own, and import it."


class Digest:
    """Hashes values, and notes what they refer to. A `strict` one refuses what can't be copied."""

    def __init__(self, references: References, strict: bool = False) -> None:
        self.references, self.strict = references, strict
        self.functions: list[FunctionType] = []  # those that it has looked into
        self.definitions: set[Place] = set()  # of such functions and classes
        self.held: set[str] = set()  # the modules that are themselves among the values
        self.named: set[str] = set()  # the modules that values are taken from by name
        self._hash, self._hide = hashlib.sha256(), hider()
        self._seen: dict[int, tuple[int, Any]] = {}  # it holds the value, so that its id stays
        self._variable = ""  # the nearest one that holds the present value

    def of(self, value: Any) -> str:
        self._add(value)
        return self._hash.hexdigest()

    def _add(self, value: Any) -> None:
        if (kind := type(value)) in ATOMS:
            value = self._hide(value) if kind is str else value
            data = value if kind is bytes else (hex if kind is int else ascii)(value).encode()
            self._hash.update(f"{kind.__name__} {len(data)} ".encode())
            self._hash.update(data)
            return
        self._hash.update(b"(")
        for part in self._parts(value):
            self._add(part)
        self._hash.update(b")")

    def _parts(self, value: Any) -> Iterator[Any]:
        """Yield a word for its kind, and then all that it consists of."""
        if (kind := type(value)) is tuple:
            yield from ("tuple", *value)
        elif kind is CodeType:
            yield from ("code", value.co_flags & _CALL_FLAGS)
            yield from (getattr(value, field) for field in _CODE_FIELDS)
        elif isinstance(value, ModuleType):
            self.held.add(name := value.__name__)
            if not (sys.modules.get(name) is value and self.references.can_import(name)):
                what = f"the module {name}, which a worker can't import by that name"
                self._refuse(what, "Load it inside the function, or with an import statement.")
            yield from ("module", name)
        elif place := self.references.name_of(value):
            self.named.add(place[0])
            yield from ("name", *place)
        elif id(value) in self._seen:
            yield from ("again", self._seen[id(value)][0])
        else:
            if kind is not frozenset:  # whether equal constants are one object is an accident
                self._seen[id(value)] = len(self._seen), value
            if place := self.references.definition(value):
                self.definitions.add((place[0], place[1].partition(".")[0]))
            yield from self._copied_parts(value)

    def _copied_parts(self, value: Any) -> Iterator[Any]:
        if (kind := type(value)) in (list, dict):
            yield from (kind.__name__, *(value.items() if kind is dict else value))
        elif kind in (set, frozenset):  # the order of anything but numbers varies between processes
            numbers = all(type(item) in (int, float) for item in value)
            yield from (kind.__name__, *(value if numbers else sorted(value, key=_stable_repr)))
        elif reduced := reduce_wrapper(value, self.references):
            yield from ("wrapper", reduced[0].__name__, *reduced[1:3])
        elif kind is FunctionType:
            yield from self._function_parts(value)
        elif kind is CellType:
            yield "cell"
            with contextlib.suppress(ValueError):  # it has no value yet
                yield value.cell_contents
        elif kind is TypeVar or (isinstance(value, type) and not value.__flags__ & _HEAP_TYPE):
            yield from ("type", value.__module__, value.__name__)
        elif isinstance(value, type):
            yield from self._class_parts(value)
        elif isinstance(value, enum.Enum):
            yield from ("member", kind, value.name, value.value)
            yield from (item for item in vars(value).items() if not item[0].startswith("_"))
        elif kind.__module__ == "torch.storage":  # its pickle holds its address
            torch, raw = sys.modules["torch"], getattr(value, "_untyped_storage", value)
            content = torch.empty(0, dtype=torch.uint8, device=raw.device).set_(raw).cpu().numpy()
            yield from ("storage", str(raw.device), getattr(value, "dtype", ""), content.tobytes())
        else:
            yield from ("object", *self._reduced(value))

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        self.functions.append(function)
        code, home = function.__code__, self.references.home(function)
        cure = "Name them in the function, or put them in a dict."
        hides = f"in {function.__name__}, which hides the variables that it needs"
        if "__main__" in all_names(code):
            self._refuse(f"__main__ {hides}", cure)
        if not home and "globals" in global_names(code):
            self._refuse(f"globals() {hides}", cure)
        yield from ("function", function.__name__, code, home, function.__annotations__)
        yield from (function.__defaults__, function.__kwdefaults__, vars(function))
        variables = [*zip(code.co_freevars, function.__closure__ or (), strict=True)]
        outer = self._variable
        for name, value in variables + ([] if home else [*used_globals(function).items()]):
            self._variable = name
            yield from (name, value)
        self._variable = outer

    def _class_parts(self, cls: type) -> Iterator[Any]:
        # Copying a class makes it again, with no members yet. The user's hooks would see that.
        hooks = [base for base in cls.__mro__[1:] if "__init_subclass__" in vars(base)]
        hooks += [kind for kind in type.mro(type(cls)) if {"__new__", "__init__"} & {*vars(kind)}]
        if issubclass(cls, enum.Enum):
            hooks += [x for x in cls.__mro__ if {"__init__", "__new_member__"} & {*vars(x)}]
        if not all(is_library(hook.__module__) for hook in hooks):
            what = f"the class {cls.__name__}, whose metaclass or __init_subclass__ runs your code"
            self._refuse(what, _MOVE)
        yield from ("class", cls.__qualname__, type(cls), cls.__bases__)
        yield tuple(vars(cls).get("__annotations__", {}).items())
        yield from (item for item in list(vars(cls).items()) if item[0] not in _BOOKKEEPING)

    def _reduced(self, value: Any) -> tuple[Any, ...]:
        """What pickle would make it from."""
        kind = type(value)
        if isinstance(value, io.IOBase) and not isinstance(value, io.BytesIO | io.StringIO):
            self._refuse("a file object", "Open it inside the function.")
            return (_stable_repr(value),)
        if is_generator(value):
            what = "a random generator, whose draws every worker would repeat"
            self._refuse(what, "Make it inside the function, from `seed`.")
        try:
            reducer = cloudpickle.Pickler.dispatch_table.get(kind)
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except (RecursionError, MemoryError):
            raise
        except Exception as error:  # such as a lock
            what = f"a {kind.__name__} that a worker can't be given ({one_line(error)})"
            self._refuse(what, _MAKE_INSIDE)
            return kind.__qualname__, _stable_repr(value)
        if not isinstance(reduced, str):
            return (*reduced[:3], *(tuple(items or ()) for items in reduced[3:5]))
        module = pickle.whichmodule(value, reduced)  # type: ignore[attr-defined]
        self.named.add(module)
        if not self.references.can_import(module):
            self._refuse(f"a {kind.__name__} that only an import can make", _MOVE)
        return module, reduced

    def _refuse(self, what: str, cure: str) -> None:
        if self.strict:
            holder = f"{self._variable}, which is or holds " if self._variable else ""
            raise InputError(f"the function uses {holder}{what}.\n{cure}")

    def add_variable(self, name: str, value: Any) -> None:
        """Add a value that a refusal should call by this name."""
        self._variable = name
        self._add((name, value))
        self._variable = ""


def is_generator(value: Any) -> bool:
    kinds = [random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator]
    kinds += [sys.modules["torch"].Generator] if "torch" in sys.modules else []
    return issubclass(type(value), tuple(kinds))


def _stable_repr(value: Any) -> str:
    return re.sub(" at 0x[0-9a-fA-F]+", "", repr(value))
