"""Run something before and after each module that is imported, without importing any."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Around = Callable[[], AbstractContextManager[None]]


@dataclass(eq=False)
class ImportWatch:
    """While it is entered, a module runs inside the context that `choose` gives for its name."""

    choose: Callable[[str], Around | None]
    _finding: set[str] = field(default_factory=set)  # another finder may ask us back

    def __enter__(self) -> None:
        sys.meta_path.insert(0, self)

    def __exit__(self, *_: object) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, *rest: Any, **options: Any) -> ModuleSpec | None:
        if name in self._finding or not (around := self.choose(name)):
            return None
        self._finding.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (f.find_spec(name, *rest, **options) for f in finders)), None)
        finally:
            self._finding.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec, around)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a spec's loader until the module runs, which then sees only its own."""

    def __init__(self, spec: ModuleSpec, around: Around) -> None:
        self._spec, self._around = spec, around
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        with self._around():
            self._loader.exec_module(module)
