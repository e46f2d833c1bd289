"""Give workers the very function that was passed, as a module that they can import.

The module holds a pickle, whose bytes may differ from one process to the next. So its first line
gives the function's digest, which cells' IDs and the store take in place of the file's.
"""

import base64
import contextlib
import functools
import io
import itertools
import keyword
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hierfeat.cells.code import restoring
from hierfeat.cells.code.changes import Changes, changes_for
from hierfeat.cells.code.digest import Digest
from hierfeat.cells.code.importing import folders
from hierfeat.cells.code.modules import IDENTITY, Modules, find_modules, written_code
from hierfeat.cells.code.pickling import Pickler
from hierfeat.cells.code.references import References, nested_code
from hierfeat.environment import hide, secret_variable, settings_read_by
from hierfeat.errors import InputError, one_line
from hierfeat.messages import log, note
from hierfeat.store.records import Store

MODULE = "interactive"
MAX_BYTES = 200e6


def name_for_workers(function: Any, scratch: Path, alone: bool = True) -> tuple[str, list[str]]:
    """Return MODULE.NAME for a function, and the folders in which workers will find it.

    One that isn't `alone` gets a module of its own, so that an edit to another reruns none of its
    cells.
    """
    try:
        changes = changes_for(function)
        references = References(changes.own, changes.unchanged)
        home, name = str(getattr(function, "__module__", "")), getattr(function, "__name__", "")
        is_there = references.can_import(home) and getattr(sys.modules[home], name, 0) is function
        if is_there and not (changes.changed or changes.deleted or changes.torch):
            return f"{home}.{name}", folders([home] if alone or home in changes.own else [])
        source = _module_source(function, changes, references)
    except RecursionError:
        raise InputError(
            "the function uses values that are nested too deeply to copy.\n"
            "Make them inside the function."
        ) from None
    _tell(changes)
    module = MODULE if alone else _unused_module(f"{MODULE}_{_name(function).lower()}", scratch)
    (scratch / f"{module}.py").write_text(source, encoding="utf-8")
    return f"{module}.{_name(function)}", [str(scratch), *folders(changes.imports & changes.own)]


@contextlib.contextmanager
def stored_modules(store: Store, modules: Modules) -> Iterator[str]:
    """Yield a folder with those of a cell's modules that hold live objects, from the store."""
    copies = {name: store.module_path(digest) for name, (_, digest) in modules.items()}
    sources = {name: path.read_bytes() for name, path in copies.items() if path.exists()}
    live = [name for name, source in sources.items() if source.startswith(IDENTITY)]
    with tempfile.TemporaryDirectory() as folder:
        for name in live:
            Path(folder, f"{name}.py").write_bytes(sources[name])
        try:
            yield folder
        finally:
            for name in live:  # the next run may have another version by this name
                sys.modules.pop(name, None)


def _unused_module(name: str, folder: Path) -> str:
    names = itertools.chain([name], (f"{name}_{count}" for count in itertools.count(2)))
    return next(each for each in names if not (folder / f"{each}.py").exists())


def _name(function: Any) -> str:
    if isinstance(function, functools.partial):
        return _name(function.func)
    name = str(getattr(function, "__name__", type(function).__name__))
    return name if name.isidentifier() and not keyword.iskeyword(name) else "function"


def _identity(function: Any, changes: Changes, references: References) -> str:
    digest = Digest(references, strict=True)
    for place, value in changes.changed.items():
        digest.add_variable(".".join(place), value)
    torch = sorted(changes.torch.items())
    identity = digest.of((restoring.PYTHON, _name(function), function, changes.deleted, torch))
    copied = (part for each in digest.functions for part in nested_code(each.__code__))
    code = [f"{' '.join(part.co_names)} {part.co_consts!r}" for part in copied]
    code += written_code(find_modules("", *changes.imports))
    return digest.of(settings) if (settings := settings_read_by(code)) else identity


def _pickle(function: Any, changes: Changes, references: References) -> tuple[str, dict[str, str]]:
    """Return the pickle as text, and the source of the functions in it."""
    pickler = Pickler(file := io.BytesIO(), references)
    try:
        pickler.dump((function, changes.changed, changes.deleted, sorted(changes.submodules)))
    except Exception as error:
        raise InputError(
            f"the function uses a value that can't be pickled: {one_line(error)}.\n"
            "Make it inside the function."
        ) from None
    if file.tell() > MAX_BYTES:
        raise InputError(
            f"the function uses {file.tell() / 1e6:.0f} MB of values, too much to store with it.\n"
            "Save them to a file, and load that inside the function."
        )
    if name := secret_variable(file.getvalue()):  # such as in bytes, or in the code itself
        raise InputError(
            f"the function holds the secret in {name}, which would be stored with it.\n"
            f"Read os.environ[{name!r}] inside the function."
        )
    return base64.b64encode(file.getvalue()).decode(), hide(pickler.sources)


def _module_source(function: Any, changes: Changes, references: References) -> str:
    identity = _identity(function, changes, references)
    payload, sources = _pickle(function, changes, references)
    lines = [
        f"{IDENTITY.decode()}{identity}",
        '"""A function and its values, as they were passed to hierfeat. The source is to read."""',
        f"from {restoring.__name__} import restore",
        "if False:  # by these, hierfeat finds the modules whose files count in a cell's ID",
        *(f"    import {name}" for name in ["hierfeat", *sorted(changes.imports)]),
        f"# To choose a device: the pickle will import {', '.join(sorted(changes.libraries))}",
        "SOURCES = {",
    ]
    for filename, source in sources.items():
        lines += [f"    {filename!r}: (", *(f"        {x!r}" for x in source.splitlines(True))]
        lines += ["    ),"]
    lines += ["}", f"TORCH = {changes.torch!r}", f"PICKLE = {payload!r}"]
    lines += [f"{_name(function)} = restore(PICKLE, SOURCES, TORCH, {restoring.PYTHON!r})", ""]
    return "\n".join(lines)


def _tell(changes: Changes) -> None:
    if names := [".".join(place) for place in (*changes.changed, *changes.deleted)]:
        log.warning(
            f"cells use {', '.join(names)} as in this process, which is not what an import gives. "
            "If you have edited the file, reload it."
        )
    if changes.torch:
        settings = ", ".join(f"{name}={value}" for name, value in changes.torch.items())
        note(f"cells use this process's settings of torch: {settings}.")
