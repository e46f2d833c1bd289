"""The user's files that a cell really loads, beyond those that its ID covers.

Planning can't see a module that is imported by a computed name or by its path. An audit hook sees
it when the cell runs, the record lists it, and the record is stale once that file has changed.
"""

import contextlib
import os
import re
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from stat import S_ISREG
from types import ModuleType
from typing import Any, ClassVar

from hierfeat.cells.cell import Cell, file_digest

LOADED = "loaded"  # its key in a record's provenance
UNSURE = "unsure"  # for the digest of a file of which one process loaded two versions

_PACKAGE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
# Compilers' caches, and a store's copies of modules.
_GENERATED = re.compile(r"/torchinductor_[^/]*/|/\.triton/|/code/modules/[0-9a-f]{64}\.py$")


@cache
def _libraries() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(folder, "") for folder in folders)


def is_installed(path: str) -> bool:
    return path.startswith(_libraries()) or bool(re.search("/(site|dist)-packages/", path))


def current_digest(path: str) -> str | None:
    """Return None if the file can't be read."""
    try:
        stat = os.stat(path)
        marks = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        return _digest(path, *marks) if S_ISREG(stat.st_mode) else None
    except OSError:
        return None


@lru_cache(maxsize=4096)
def _digest(path: str, *_: int) -> str:
    _WATCHER.quiet = True
    try:
        return file_digest(path)[:12]
    finally:
        _WATCHER.quiet = False


def project_folder(cell: Cell) -> str:
    """The folder that the cell's code is imported from. Listed paths start there."""
    path = cell.modules[name := min(cell.modules)][0]
    for _ in range(name.count(".") + 1 + path.endswith("/__init__.py")):
        path = os.path.dirname(path)
    return path


@dataclass(eq=False)
class Watch:
    """What one version of a user's code has loaded in this process.

    A module is run once and then serves every later cell, so a cell lists all of them so far.
    """

    known: dict[str, list[str]]  # `Cell.modules`
    folder: str = ""
    files: dict[str, str] = field(default_factory=dict)  # by path from `folder`, to the digest
    paths: set[str] = field(default_factory=set)  # of those, and of the known ones
    unloaded: dict[str, ModuleType] = field(default_factory=dict)  # while other code runs

    def add(self, path: str) -> None:
        self.paths.add(path)
        covered = (os.path.abspath(known) for known, _ in self.known.values())
        if self.folder and path not in covered and (digest := current_digest(path)):
            near = os.path.commonpath([path, self.folder]) != os.sep
            name = os.path.relpath(path, self.folder) if near else path
            self.files[name] = digest if self.files.get(name, digest) == digest else UNSURE

    def listing(self) -> dict[str, Any]:
        """Return the entry for a record's provenance, which is empty if nothing was loaded."""
        return {LOADED: {"folder": self.folder, "files": dict(self.files)}} if self.files else {}

    def unload_modules(self) -> None:
        """Take its modules out of sys.modules, so that other code must load those that it needs."""
        spaces = {name: getattr(m, "__dict__", {}) for name, m in list(sys.modules.items())}
        files = {name: space.get("__file__") for name, space in spaces.items()}
        own = {k for k, x in files.items() if type(x) is str and os.path.abspath(x) in self.paths}
        # A package with no file of its own holds its modules as attributes.
        parents = {name.rsplit(".", up)[0] for name in own for up in range(name.count(".") + 1)}
        own |= {name for name in parents if name in files and not files[name]}
        self.unloaded = {name: sys.modules.pop(name) for name in own - {"__main__"}}


class _Watcher(threading.local):
    """Only `quiet` differs between threads."""

    quiet = False  # while we read a file ourselves
    watches: ClassVar[list[Watch]] = [Watch({})]  # the last is that of the running code
    written: ClassVar[set[str]] = set()  # a file that a cell has made is no source of the user's

    def saw(self, path: str, writing: bool = False) -> None:
        if self.quiet or path.startswith(("<", _PACKAGE)) or is_installed(path):
            return
        with contextlib.suppress(OSError, ValueError):  # raising would stop the user's own call
            path = os.path.abspath(path)
            if writing:
                self.written.add(path)
            elif path not in self.written and not _GENERATED.search(path):
                self.watches[-1].add(path)


_WATCHER = _Watcher()


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":  # as in exec(open(path).read()), whose code has no file's name
        path, _, flags = arguments
        if isinstance(path, str | os.PathLike) and (name := os.fsdecode(path)).endswith(".py"):
            caller = sys._getframe().f_back
            # tokenize reads the lines that a warning or a traceback quotes.
            if not (caller and caller.f_globals.get("__name__") == "tokenize"):
                _WATCHER.saw(name, bool(flags & (os.O_WRONLY | os.O_RDWR)))
    elif event == "exec":
        _WATCHER.saw(getattr(arguments[0], "co_filename", "<>"))
    elif event == "import" and isinstance(arguments[1], str):  # a compiled module
        _WATCHER.saw(arguments[1])


@cache
def listen() -> None:
    """Start to see what is loaded. A process that both plans and runs a cell calls this first."""
    _libraries()
    sys.addaudithook(_hook)


def running_modules() -> dict[str, list[str]]:
    """Return the modules of the cell that was last watched."""
    return _WATCHER.watches[-1].known


def watch(cell: Cell) -> Watch:
    """Count whatever is loaded from now on as loaded by this cell's code."""
    if not cell.modules:
        return Watch({})
    watches = _WATCHER.watches
    if cell.modules != running_modules():
        listen()
        watches[-1].unload_modules()
        watches.sort(key=lambda each: each.known == cell.modules)
        if cell.modules != running_modules():
            watches.append(Watch(cell.modules, project_folder(cell)))
        sys.modules.update(watches[-1].unloaded)
    return watches[-1]


def listed_files(provenance: Mapping[str, Any]) -> dict[str, str]:
    """A record's files, each with the digest that it had."""
    files: dict[str, str] = provenance[LOADED]["files"] if LOADED in provenance else {}
    return files


def current_digests(provenance: Mapping[str, Any], cell: Cell | None) -> Iterator[tuple[str, str]]:
    """Yield the name and the current digest of each of a record's files that can be checked.

    The project may have been moved or copied, so a file is first sought beside the cell's code.
    """
    folder = project_folder(cell) if cell and cell.modules else None
    for name in listed_files(provenance):
        places = [os.path.join(x, name) for x in (folder, provenance[LOADED]["folder"]) if x]
        if digest := next(filter(None, map(current_digest, map(os.path.normpath, places))), None):
            yield name, digest
        elif folder and not name.startswith((os.pardir, os.sep)):
            yield name, "deleted"  # one outside the project may just be on another machine
