"""The caller's modules: which are the user's own, and what a worker gets by importing them."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from hierfeat.cells.code.modules import find_modules
from hierfeat.cells.experiments.function_cells import import_as_a_worker
from hierfeat.cells.host import torch_defaults
from hierfeat.cells.host.process import importing_from
from hierfeat.store.loaded import is_installed

_PROBE = "_hierfeat_probe"


def is_library(name: str) -> bool:
    """Whether this loaded module is one that workers import as it is."""
    top = name.partition(".")[0]
    if top in ("__main__", "__mp_main__") or name not in sys.modules:
        return False
    return bool(getattr(sys.modules.get(top), "__spec__", None)) and not _own_file(name)


def own_modules() -> set[str]:
    """The user's modules that a worker can import. What is in neither group counts as a script."""
    return {name for name in list(sys.modules) if _own_file(name) and _is_findable(name)}


def own_imports(name: str) -> set[str]:
    """The user's modules that importing this one would load. It runs nothing."""
    return set(find_modules("", name))


def _own_file(name: str) -> bool:
    module = sys.modules.get(name)
    path = vars(module).get("__file__") if type(module) is ModuleType else None
    if not isinstance(path, str) or name.partition(".")[0] == "hierfeat":
        return False
    return path.endswith(".py") and not is_installed(path) and os.path.isfile(path)


def _is_findable(name: str) -> bool:
    spec = sys.modules[name].__spec__
    # A module that calls `sweep` as it is imported would call it in every worker.
    if not spec or spec.name != name or name == "__main__" or vars(spec).get("_initializing"):
        return False
    return "." not in name or bool(folders([name]))


def folders(names: Collection[str]) -> list[str]:
    """The folders from which these loaded modules can be imported."""
    found = []
    for name in sorted(names):
        path = Path(getattr(sys.modules.get(name), "__file__", None) or "/")
        path = path.parent if path.name == "__init__.py" else path.parent / path.stem
        if list(path.parts[-len(parts := name.split(".")) :]) == parts:
            found.append(str(path.parents[len(parts) - 1]))
    return list(dict.fromkeys(found))


def import_statements(names: Collection[str]) -> str:
    """Lines that do nothing, but by which `records.code` finds the modules of a file."""
    return (
        "if False:\n" + "".join(f"    import {name}\n" for name in sorted(names)) if names else ""
    )


class Fresh(NamedTuple):
    scope: dict[str, Any]
    modules: dict[str, ModuleType]
    torch: dict[str, str]


def run_afresh(source: str, names: Collection[str]) -> Fresh:
    """Run source as a worker would, with new copies of these modules. The caller's stay as is."""
    what = f"{' or '.join(sorted(names))}, which the function needs,"
    with tempfile.TemporaryDirectory() as folder, keeping_modules(), torch_defaults.initial():
        lines = [import_statements(names), source, "import sys", "found = vars(), {**sys.modules}"]
        Path(folder, f"{_PROBE}.py").write_text("\n".join(lines), encoding="utf-8")
        with importing_from([folder, *folders(names)]):
            scope, modules = import_as_a_worker(f"{_PROBE}.found", what)[0]
        return Fresh(scope, modules, torch_defaults.current())


@contextlib.contextmanager
def keeping_modules() -> Iterator[None]:
    """Leave loaded the same copies of the user's modules as now, and no others."""
    modules = {name: sys.modules[name] for name in own_modules()}
    # Importing a submodule binds it in its package, and a namespace package isn't imported afresh.
    links = [(name, module) for name, module in modules.items() if _is_bound(name)]
    try:
        yield
    finally:
        for name in sorted(own_modules() - modules.keys(), reverse=True):
            if _is_bound(name):
                del _package(name)[name.rpartition(".")[2]]
            del sys.modules[name]
        sys.modules.update(modules)
        for name, module in links:
            _package(name)[name.rpartition(".")[2]] = module


def _package(name: str) -> dict[str, Any]:
    return getattr(sys.modules.get(name.rpartition(".")[0]), "__dict__", {})


def _is_bound(name: str) -> bool:
    return _package(name).get(name.rpartition(".")[2]) is sys.modules[name]
