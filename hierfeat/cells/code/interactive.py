"""Give workers the very function that was passed, as a module that they can import.

A cell's ID has that module's digest, so its text depends on what the function uses, and no more.
"""

import base64
import functools
import keyword
import sys
from pathlib import Path
from typing import Any

from hierfeat.cells.code.imported import folders, import_statements, is_library
from hierfeat.cells.code.packing import Packer
from hierfeat.cells.code.plain import is_importable, plain_source
from hierfeat.cells.code.surroundings import Surroundings, surroundings_of
from hierfeat.errors import InputError
from hierfeat.messages import log, note

MODULE = "interactive"


def name_for_workers(function: Any, scratch: Path) -> tuple[str, list[str]]:
    """Return MODULE.NAME for a function, and the folders in which workers will find it."""
    try:
        around = surroundings_of(function)
        home = function.__module__ if is_importable(function) else ""
        if around.are_as_imported and (home in around.own or is_library(home)):
            return f"{home}.{function.__name__}", folders([home])
        source = plain_source(function, around) if around.are_as_imported else None
        source = source or _pickled_source(function, around)
    except RecursionError:
        raise InputError(
            "the function uses values that are nested too deeply to copy.\n"
            "Make them inside the function."
        ) from None
    _tell(around)
    (scratch / f"{MODULE}.py").write_text(source, encoding="utf-8")
    return f"{MODULE}.{_name(function)}", [str(scratch), *folders(around.imports & around.own)]


def _name(function: Any) -> str:
    if isinstance(function, functools.partial):
        return _name(function.func)
    name = str(getattr(function, "__name__", type(function).__name__))
    return name if name.isidentifier() and not keyword.iskeyword(name) else "function"


def _pickled_source(function: Any, around: Surroundings) -> str:
    packer, modules = Packer(around.own, around.unchanged), sys.modules
    changed = [(modules[key], name, vars(modules[key])[name]) for key, name in around.changed]
    packer.labels |= {id(value): f"{module.__name__}.{name}" for module, name, value in changed}
    deleted = [(modules[key], name) for key, name in around.deleted]
    payload = packer.pack(
        (function, changed, deleted, [modules[x] for x in sorted(around.submodules)])
    )
    sources = "".join(
        f"    {filename!r}: (\n"
        + "".join(f"        {line!r}\n" for line in source.splitlines(True))
        + "    ),\n"
        for filename, source in packer.sources.items()
    )
    return (
        '"""A function and its values, as they were passed to hierfeat. The source is to read."""\n'
        "import hierfeat.cells.code.rebuilding\n"
        f"{import_statements(around.imports)}"
        f"SOURCES = {{\n{sources}}}\n"
        f"TORCH = {dict(sorted(around.torch.items()))!r}\n"
        f"PICKLE = {base64.b64encode(payload).decode()!r}\n"
        f"{_name(function)} = hierfeat.cells.code.rebuilding.restore(PICKLE, SOURCES, TORCH)\n"
    )


def _tell(around: Surroundings) -> None:
    if names := [".".join(place) for place in (*around.changed, *around.deleted)]:
        log.warning(
            f"cells use {', '.join(names)} as in this process, which is not what an import gives. "
            "If you have edited the file, reload it."
        )
    if around.torch:
        settings = ", ".join(f"{name}={value}" for name, value in around.torch.items())
        note(f"cells use this process's settings of torch: {settings}.")
