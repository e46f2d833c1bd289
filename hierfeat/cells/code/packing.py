"""Pickle a function for the workers, or say which of its values they can't be given."""

import enum
import hashlib
import io
import re
import sys
from collections.abc import Collection, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

from hierfeat.cells.code import compiled, rebuilding
from hierfeat.cells.code.imported import is_library
from hierfeat.cells.code.pickling import (
    ATOMS,
    Pickler,
    Place,
    function_state,
    is_generator,
    used_globals,
)
from hierfeat.errors import InputError

MAX_BYTES = 200e6
_MAKE_INSIDE = "Make it inside the function, or in a module that the function imports."
_MOVE = "Move it to a file of its own, and import it."


class _RefusalError(Exception):
    def __init__(self, what: str, cure: str) -> None:
        self.what, self.cure = what, cure
        self.name = ""  # of the nearest variable that holds it


class Packer(Pickler):
    """What is `unchanged` in the user's modules goes by name, and their other values are copied."""

    def __init__(self, own: Collection[str], unchanged: Collection[Place]) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file, own)
        self.unchanged = unchanged
        self.sources: dict[str, str] = {}  # by the file name that their code is given
        self.labels: dict[int, str] = {}  # the names of values, by their ids
        self._shared = shared_values(unchanged)
        self._scopes: dict[int, dict[str, Any]] = {}
        self._files: dict[int, tuple[str, int]] = {}

    def pack(self, value: Any) -> bytes:
        try:
            self.dump(value)
        except _RefusalError as refusal:
            named = f"{refusal.name}, which is or holds " if refusal.name else ""
            raise InputError(f"the function uses {named}{refusal.what}.\n{refusal.cure}") from None
        if (size := self._file.tell()) > MAX_BYTES:
            raise InputError(
                f"the function uses {size / 1e6:.0f} MB of values, too much to store with it.\n"
                "Save them to a file, and load that inside the function."
            )
        return self._file.getvalue()

    def by_name(self, place: Place) -> bool:
        return place in self.unchanged

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        try:
            try:
                super().save(obj, save_persistent_id)
            except (_RefusalError, RecursionError):
                raise
            except Exception as error:
                reason = " ".join(str(error).split()).rstrip(".")
                what = f"a {type(obj).__name__} that a worker can't be given ({reason})"
                raise _RefusalError(what, _MAKE_INSIDE) from None
        except _RefusalError as refusal:
            refusal.name = refusal.name or self.labels.get(id(obj), "")
            raise

    def save_global(self, obj: Any, name: str | None = None) -> None:
        module = getattr(obj, "__module__", None)
        if module and not (module in self.own or is_library(module)) and module in sys.modules:
            raise _RefusalError(f"a {type(obj).__name__} that only an import can make", _MOVE)
        super().save_global(obj, name)  # type: ignore[misc]

    def reducer_override(self, obj: Any) -> Any:
        if id(obj) in self._shared:
            return rebuilding.attribute, self._shared[id(obj)]
        if type(obj) is CodeType:
            filename, first_line = self._files.get(id(obj), ("<unknown>", obj.co_firstlineno))
            fields = compiled.behaviour(obj) | compiled.place(obj, filename, first_line)
            return rebuilding.make_code, (fields,)
        if isinstance(obj, ModuleType) and not self._can_import(obj):
            raise _RefusalError(
                f"the module {obj.__name__}, which a worker can't import by that name",
                "Load it inside the function, or with an import statement.",
            )
        if isinstance(obj, io.IOBase) and not isinstance(obj, io.BytesIO | io.StringIO):
            if obj is sys.stdout or obj is sys.stderr:
                return getattr, (sys, "stdout" if obj is sys.stdout else "stderr")
            raise _RefusalError("a file object", "Open it inside the function.")
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented and is_generator(obj):
            raise _RefusalError(
                "a random generator, whose draws every worker would repeat",
                "Make it inside the function, from `seed`.",
            )
        return reduced

    def _can_import(self, module: ModuleType) -> bool:
        name = module.__name__
        return sys.modules.get(name) is module and (name in self.own or is_library(name))

    def reduce_class(self, cls: type) -> Any:
        # Copying a class makes it again, with no members yet. The user's hooks would see that.
        hooks = [base for base in cls.__mro__[1:] if "__init_subclass__" in vars(base)]
        hooks += [kind for kind in type.mro(type(cls)) if {"__new__", "__init__"} & {*vars(kind)}]
        if issubclass(cls, enum.Enum):
            hooks += [
                base for base in cls.__mro__ if {"__init__", "__new_member__"} & {*vars(base)}
            ]
        if any(not is_library(hook.__module__) for hook in hooks):
            what = f"the class {cls.__name__}, whose metaclass or __init_subclass__ runs your code"
            raise _RefusalError(what, _MOVE)
        return super().reduce_class(cls)

    def reduce_function(self, function: FunctionType) -> Any:
        code, scope, home = function.__code__, function.__globals__, self.home(function)
        names = {name for part in compiled.nested(code) for name in part.co_names}
        if "__main__" in names or (not home and "globals" in compiled.global_names(code)):
            raise _RefusalError(
                f"{'__main__' if '__main__' in names else 'globals()'} in {function.__name__}, "
                "which hides the variables that it needs",
                "Name them in the function, or put them in a dict.",
            )
        annotations = dict(function.__annotations__)
        used = {} if home else _in_annotations(annotations, scope) | used_globals(function)
        attributes, _, enclosed = state = function_state(function, used)
        attributes["__annotations__"] = annotations
        for name in ("__qualname__", "__module__", "__doc__"):
            attributes[name] = getattr(function, name)
        self.labels |= {id(value): name for name, value in (used | enclosed).items()}
        self._file_source(code, shown=not (home and is_library(home)))
        shared = self._scopes.setdefault(id(scope), {"__name__": scope.get("__name__", "")})
        arguments = code, home or shared, function.__closure__ or ()
        return rebuilding.make_function, arguments, state, None, None, rebuilding.fill_function

    def _file_source(self, code: CodeType, shown: bool) -> None:
        """Give the code a file of its own, so that moving it or its script changes nothing."""
        source = compiled.source_of(code) if shown else ""
        filename = f"<{code.co_qualname} {hashlib.sha256(source.encode()).hexdigest()[:6]}>"
        if source:
            self.sources[filename] = source
        for part in compiled.nested(code):
            self._files.setdefault(id(part), (filename, code.co_firstlineno))


def shared_values(places: Collection[Place]) -> dict[int, Place]:
    """The places by the ids of their values, for those values of which a copy would not do."""
    values = {place: vars(sys.modules[place[0]])[place[1]] for place in sorted(places)}
    return {
        id(value): place
        for place, value in values.items()
        if type(value) not in (*ATOMS, tuple, FunctionType)
        if not isinstance(value, type | ModuleType) and not _is_a_librarys(value)
    }


def _is_a_librarys(value: Any) -> bool:
    """As after `from numpy import tanh`."""
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    found = getattr(sys.modules.get(str(module)), str(name), None)
    return found is value and is_library(str(module))


def _in_annotations(annotations: Mapping[str, Any], scope: Mapping[str, Any]) -> dict[str, Any]:
    """The globals that planning needs, to read types that are written as text."""
    text = " ".join(value for value in annotations.values() if isinstance(value, str))
    names = sorted(scope.keys() & re.findall(r"(?<![.\w'\"])\w+", text))
    return {name: scope[name] for name in names}
