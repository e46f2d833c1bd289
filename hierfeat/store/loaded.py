"""The user's files that a cell really reads, code and data, beyond those that its ID covers.

Planning can't see a data file, or a module that is imported by a computed name. An audit hook sees
it when the cell runs, the record lists it, and the record is stale once that file has changed.
"""

import contextlib
import hashlib
import os
import re
import site
import sys
import sysconfig
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache, wraps
from pathlib import Path
from stat import S_ISREG
from typing import Any, NamedTuple

from hierfeat.cells.cell import Cell, flatten_into
from hierfeat.errors import StoreError
from hierfeat.store.writing import write_atomically

LOADED = "loaded"  # its key in a record's provenance
UNSURE = "unsure"  # for the digest of a file that changed while a cell used it
LARGE = 2**20  # bytes. A store remembers the digests of such files.
MANY_FILES = 1000  # beyond these, a record lists folders, and their files aren't hashed
ALL = "**"  # FOLDER/**.SUFFIX stands for the names, sizes and times of the files that match
CLOCK_TICK = 0.01  # seconds by which a file's times may lag

_PACKAGE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
# Caches of Python and of compilers, and a store's copies of modules.
_GENERATED = re.compile(
    r"/torchinductor_[^/]*/|/\.triton/|/__pycache__/|\.egg-info/|/code/modules/[0-9a-f]{64}\.py$"
)
_IN_A_STORE = re.compile(
    "(records|failures|checkpoints|weights|history|versions|launches|summaries|code)/"
)
_SYSTEM = re.compile("/(proc|sys|dev|etc|usr|lib|lib64|run|var|opt|System|Library)/")


@cache
def _libraries() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(folder, "") for folder in folders)


def is_installed(path: str) -> bool:
    return path.startswith(_libraries()) or bool(re.search("/(site|dist)-packages/", path))


class _Marks(NamedTuple):
    """Any write to a file changes these."""

    size: int
    modified: int
    changed: int


def _marks(path: str) -> _Marks | None:
    with contextlib.suppress(OSError):
        if S_ISREG((stat := os.stat(path)).st_mode):
            return _Marks(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return None


def current_digest(path: str, store: Path) -> str | None:
    """Return None if the file can't be read. FOLDER/*.SUFFIX stands for the names that match."""
    outer, _THREAD.quiet = _THREAD.quiet, True
    try:
        folder, name = os.path.split(path)
        if name.startswith(ALL):
            return _folder_digest(folder, name.removeprefix(ALL))
        if name.startswith("*"):
            return _names_digest(folder, name[1:], os.stat(folder).st_ctime_ns)
        return _digest(path, marks, store) if (marks := _marks(path)) else None
    except OSError:
        return None
    finally:
        _THREAD.quiet = outer


@lru_cache(maxsize=4096)
def _digest(path: str, marks: _Marks, store: Path) -> str:
    key = hashlib.sha256(ascii((path, *marks)).encode()).hexdigest()[:24]
    note = store / "summaries" / "digests" / key
    if marks.size >= LARGE:
        with contextlib.suppress(OSError, ValueError):
            if re.fullmatch("[0-9a-f]{12}", digest := note.read_text()):
                return digest
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:12]
    if marks.size >= LARGE and _marks(path) == marks and store.is_dir():
        with contextlib.suppress(StoreError):  # the store may be read-only
            write_atomically(note, digest, sync=False)
    return digest


def _names(folder: str, suffix: str) -> list[str]:
    names = (name for name in os.listdir(folder) if os.path.splitext(name)[1] == suffix)
    return sorted(name for name in names if not name.startswith("."))


@lru_cache(maxsize=4096)
def _names_digest(folder: str, suffix: str, changed: int) -> str:
    return hashlib.sha256(ascii(_names(folder, suffix)).encode()).hexdigest()[:12]


def _folder_digest(folder: str, suffix: str) -> str:
    found = ((name, _marks(os.path.join(folder, name))) for name in _names(folder, suffix))
    files = [(name, marks.size, marks.modified) for name, marks in found if marks]
    return hashlib.sha256(ascii(files).encode()).hexdigest()[:12]


def _pattern(path: str, stem: str = "*") -> str:
    return os.path.join(os.path.dirname(path), stem + os.path.splitext(path)[1])


def project_folder(cell: Cell) -> str:
    """The folder that the cell's code is imported from. Listed paths start there."""
    path = cell.modules[name := min(cell.modules)][0]
    for _ in range(name.count(".") + 1 + path.endswith("/__init__.py")):
        path = os.path.dirname(path)
    return path


@dataclass(eq=False)
class Watch:
    """What a user's code has read in this process, or in the one that it was forked from.

    A module or a cache may serve later cells, so a cell lists all of the files so far.
    """

    known: dict[str, list[str]]  # `Cell.modules`
    store: Path
    folder: str = ""
    directory: str = ""  # the working one
    started: float = field(default_factory=time.time)  # when the import or the cell did
    read: dict[str, _Marks] = field(default_factory=dict)  # by path, as they were when first opened
    digests: dict[str, str] = field(default_factory=dict)  # of those
    writable: set[str] = field(default_factory=set)  # those that were opened for both
    written: set[str] = field(default_factory=set)  # the code's output is none of its input
    searched: set[str] = field(default_factory=set)  # the folders whose names it asked for

    def start(self, cell: Cell) -> None:
        """Count a file that a setting names as read, as compiled code may open it unheard."""
        self.started = time.time()
        settings: dict[str, Any] = {}
        if self.known:
            flatten_into("", cell.config | {"choices": None}, settings)
        for value in settings.values():
            if isinstance(value, str):
                _saw(os.path.expanduser(value), os.O_RDWR)

    def saw_read(self, path: str, is_code: bool) -> None:
        if path in self.written or not (is_code or self._is_data(path)):
            return
        if not (marks := _marks(path)):
            return
        if path in self.read:
            if self.read[path] != marks:
                self.digests[path] = UNSURE
        elif self.started - CLOCK_TICK <= marks.changed / 1e9 <= time.time():
            self.written.add(path)  # by compiled code or a child process, which the hook can't see
        else:
            self.read[path] = marks
            _hear_torch_save()

    def is_in_store(self, path: str) -> bool:
        store = os.path.join(self.store, "")
        return path.startswith(store) and bool(_IN_A_STORE.match(path, len(store)))

    def _is_data(self, path: str) -> bool:
        """The system's files aren't, and nor are hidden ones, which hold caches and tokens."""
        for root in (self.folder, self.directory):
            if path.startswith(root + os.sep):
                return "/." not in path[len(root) :]
        return not ("/." in path or _SYSTEM.match(path) or path.startswith(sys.prefix + os.sep))

    def listing(self, cell: Cell) -> dict[str, Any]:
        """Return the entry for a record's provenance, which is empty if nothing was read."""
        paths = [*(path for path, _ in self.known.values()), *cell.files]
        covered = {os.path.normpath(Path(self.directory, os.path.expanduser(x))) for x in paths}
        read = self.read.copy()
        self.written |= {x for x in self.writable & read.keys() if _marks(x) != read[x]}
        found = {}
        inputs = [path for path in read if path not in covered and path not in self.written]
        for entry, files in self._entries(inputs).items():
            if entry not in self.digests:
                now = current_digest(entry, self.store)
                unchanged = all(_marks(path) == read[path] for path in files)
                self.digests[entry] = now if now and unchanged else UNSURE
            found[entry] = self.digests[entry]
        # Where it found its files by a search, one more file would have been read too.
        patterns = {_pattern(path) for path in inputs if os.path.dirname(path) in self.searched}
        if patterns:
            patterns -= {_pattern(path) for path in list(self.written)}
        for pattern in sorted(patterns):
            if pattern not in self.digests:
                self.digests[pattern] = current_digest(pattern, self.store) or UNSURE
            found[pattern] = self.digests[pattern]
        listed = {}
        for path, digest in found.items():
            near = os.path.commonpath([path, self.folder]) != os.sep
            listed[os.path.relpath(path, self.folder) if near else path] = digest
        return {LOADED: {"folder": self.folder, "files": listed}} if listed else {}

    def _entries(self, paths: list[str]) -> dict[str, list[str]]:
        """The files that each entry of a record stands for."""
        if len(paths) <= MANY_FILES:
            return {path: [path] for path in paths}
        patterns = {path: _pattern(path, ALL) for path in paths}
        counts = Counter(patterns.values())
        outputs = {_pattern(path, ALL) for path in list(self.written)}  # each cell changes these
        entries: dict[str, list[str]] = {}
        for path, pattern in patterns.items():
            alone = counts[pattern] == 1 or pattern in outputs or path.endswith(".py")
            entries.setdefault(path if alone else pattern, []).append(path)
        return entries


class _Thread(threading.local):
    quiet = False  # while we read a file ourselves


_THREAD = _Thread()
_watches: list[Watch] = []  # that of the running code, if there is any


def _saw(file: Any, flags: int = os.O_RDONLY, is_code: bool = False) -> None:
    if _THREAD.quiet or not _watches or not isinstance(file, str | bytes | os.PathLike):
        return
    with contextlib.suppress(OSError, ValueError):  # raising would stop the user's own call
        path, current = os.path.abspath(os.fsdecode(file)), _watches[0]
        if path.startswith(_PACKAGE) or is_installed(path) or _GENERATED.search(path):
            return
        if current.is_in_store(path):
            return
        if flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            current.written.add(path)
        else:
            current.saw_read(path, is_code or path.endswith(".py"))
            if flags & os.O_RDWR:  # as numpy.memmap opens a file by default
                current.writable.add(path)


def _saw_search(folder: Any) -> None:
    if _watches and not _THREAD.quiet and not isinstance(folder, int):
        with contextlib.suppress(OSError, ValueError):
            _watches[0].searched.add(os.path.abspath(os.fsdecode(folder or os.curdir)))


def _caller() -> str:
    """The module whose call the hook has heard."""
    frame = sys._getframe(1).f_back
    return str(frame.f_globals.get("__name__")) if frame else ""


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        if _caller() != "tokenize":  # which reads the lines that a warning or a traceback quotes
            _saw(arguments[0], arguments[2])
    elif event in ("os.listdir", "os.scandir"):
        if not re.search("importlib|pkgutil|pkg_resources", _caller()):  # these seek modules
            _saw_search(arguments[0])
    elif event == "exec":
        _saw(getattr(arguments[0], "co_filename", None), is_code=True)
    elif event == "import":  # a compiled module has a path
        _saw(arguments[1], is_code=True)
    elif event == "sqlite3.connect":
        _saw(arguments[0], os.O_RDWR)
    elif event in ("os.rename", "os.remove"):
        for path in arguments[:2]:
            _saw(path, os.O_WRONLY)


def _hear_torch_save() -> None:
    """torch.save opens its file in C++. Unheard, a checkpoint would pass for a changed input."""
    module: Any = sys.modules.get("torch.serialization")
    opener = getattr(module, "_open_zipfile_writer", None)
    if opener and not hasattr(opener, "__wrapped__"):

        @wraps(opener)
        def heard(file: Any, *rest: Any, **options: Any) -> Any:
            _saw(file, os.O_WRONLY)
            return opener(file, *rest, **options)

        module._open_zipfile_writer = heard


@cache
def _listen() -> None:
    _libraries()
    sys.addaudithook(_hook)


def watch(cell: Cell, store: Path) -> Watch:
    """Count whatever is read from now on as read by this cell's code."""
    if not cell.modules:
        return Watch({}, store)
    if not _watches or _watches[0].known != cell.modules:
        _listen()
        _watches[:] = [Watch(cell.modules, store, project_folder(cell), os.getcwd())]
    return _watches[0]


def listed_files(provenance: Mapping[str, Any]) -> dict[str, str]:
    """A record's files, each with the digest that it had."""
    files: dict[str, str] = provenance[LOADED]["files"] if LOADED in provenance else {}
    return files


def current_digests(
    provenance: Mapping[str, Any], cell: Cell | None, store: Path, folders: dict[str, str | None]
) -> Iterator[tuple[str, str]]:
    """Yield the name and the current digest of each of a record's files that can be checked.

    The project may have been moved or copied, so a file is first sought beside the cell's code.
    `folders` keeps the digests of whole folders, which take too long to find for every record.
    """

    def digest_at(path: str, listed: str) -> str | None:
        if not os.path.basename(path).startswith(ALL):
            return current_digest(path, store)
        if folders.get(path) != listed:
            folders[path] = current_digest(path, store)
        return folders[path]

    folder = project_folder(cell) if cell and cell.modules else None
    for name, listed in listed_files(provenance).items():
        places = [os.path.join(x, name) for x in (folder, provenance[LOADED]["folder"]) if x]
        digests = (digest_at(os.path.normpath(place), listed) for place in places)
        if digest := next(filter(None, digests), None):
            yield name, digest
        elif folder and not name.startswith((os.pardir, os.sep)):
            yield name, "deleted"  # one outside the project may just be on another machine
