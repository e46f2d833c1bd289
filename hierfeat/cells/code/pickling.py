"""cloudpickle, with amendments where its copy would fail or compute something else."""

import contextlib
import functools
import hashlib
import importlib
import inspect
import marshal
import pkgutil
import sys
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import IO, Any

import cloudpickle

from hierfeat.cells.code import restoring
from hierfeat.cells.code.importing import is_library
from hierfeat.cells.code.references import CACHED, References, used_globals
from hierfeat.environment import hider

_DISPATCHING = restoring.make_dispatching().__code__


class Pickler(cloudpickle.Pickler):
    def __init__(self, file: IO[bytes], references: References) -> None:
        super().__init__(file)
        self.references = references
        self.sources: dict[str, str] = {}  # by the file name that the copied code is given
        self._cells: dict[int, CellType] = {}
        self._hide = hider()

    def persistent_id(self, value: Any) -> str | None:
        """Text that holds a secret is stored with a mark in its place."""
        if type(value) is str and (hidden := self._hide(value)) != value:
            return hidden
        return None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return importlib.import_module, (value.__name__,)
        if place := self.references.name_of(value):
            if is_library(place[0]) and self.references.definition(value):
                return super().reducer_override(value)
            return pkgutil.resolve_name, (":".join(place),)
        if reduced := reduce_wrapper(value, self.references):
            return reduced
        if type(value) is CodeType:  # cloudpickle drops its file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if not isinstance(value, FunctionType | type):
            return NotImplemented
        with _by_value(value.__module__):
            reduced = super().reducer_override(value)
        if reduced is NotImplemented or len(reduced) < 3:  # a built-in type
            return reduced
        if isinstance(value, type):
            return _amend_class(value, *reduced)
        return self._amend_function(value, *reduced)

    def _amend_function(
        self, function: FunctionType, make: Any, arguments: Any, state: Any, *rest: Any
    ) -> Any:
        """Closures share their variables, and a module's function keeps that module's globals."""
        code, scope, name, defaults, _ = arguments
        home = self.references.home(function)
        state[1]["__globals__"] = {} if home else used_globals(function)
        cells = [self._cells.setdefault(id(x), CellType()) for x in function.__closure__ or ()]
        if not (home and is_library(home)):
            code = self._with_source(code)
        arguments = code, _Globals(home) if home else scope, name, defaults, tuple(cells) or None
        return make, arguments, state, *rest

    def _with_source(self, code: CodeType) -> CodeType:
        """Give the code a file of its own, as a worker can't read a notebook's cells."""
        try:
            lines, first = inspect.getsourcelines(code)
        except Exception:  # the file may be gone or edited, and the text is only for people to read
            return code
        source = "".join(lines)
        filename = f"<{code.co_qualname} {hashlib.sha256(source.encode()).hexdigest()[:6]}>"
        self.sources[filename] = source
        return _moved(code, filename, first - 1)


def reduce_wrapper(value: Any, references: References) -> tuple[Any, ...] | None:
    """How to make again those of the standard library's objects that pickle can't copy rightly."""
    if (kind := type(value)) is CACHED:
        state = {key: x for key, x in vars(value).items() if key != "cache_parameters"}
        return restoring.make_cached, (value.__wrapped__, value.cache_parameters()), state
    if kind is FunctionType and value.__code__ is _DISPATCHING:  # it has a weak cache
        return restoring.make_dispatching, (), dict(value.registry), None, None, restoring.register
    if kind is functools.cached_property:  # it holds a lock
        return kind, (value.func,), {"attrname": value.attrname}
    if kind is MethodType and not inspect.isfunction(value.__func__):  # such as numpy.random.rand
        if references.name_of(value.__self__):
            return getattr, (value.__self__, value.__name__)
    elif value is sys.stdout or value is sys.stderr:
        return getattr, (sys, "stdout" if value is sys.stdout else "stderr")
    return None


def _amend_class(cls: type, make: Any, arguments: Any, state: Any, *rest: Any) -> Any:
    # With its tracking ID, loading it for planning would overwrite the caller's own class.
    *arguments, _tracking_id, extra = arguments
    # cloudpickle sorts the members, and drops those that any base has too.
    kept, slots = state
    members = {
        name: kept.get(name, value)
        for name, value in vars(cls).items()
        if name in kept
        or (name[:1] != "_" and any(vars(x).get(name, cls) is value for x in cls.__bases__))
    }
    return make, (*arguments, None, extra), (members, slots), *rest


class _Globals:
    """Is loaded as the globals of this module."""

    def __init__(self, module: str) -> None:
        self.module = module

    def __reduce__(self) -> tuple[Any, ...]:
        return vars, (sys.modules[self.module],)


def _moved(code: CodeType, filename: str, up: int) -> CodeType:
    consts = tuple(_moved(x, filename, up) if type(x) is CodeType else x for x in code.co_consts)
    line = max(code.co_firstlineno - up, 1)
    return code.replace(co_filename=filename, co_firstlineno=line, co_consts=consts)


@contextlib.contextmanager
def _by_value(name: str) -> Iterator[None]:
    """Have cloudpickle copy a definition that it would leave for an import to make."""
    registered = cloudpickle.list_registry_pickle_by_value()
    needed = name in sys.modules and not is_library(name) and name not in registered
    if needed:
        cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        yield
    finally:
        if needed:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])
