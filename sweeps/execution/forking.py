"""Run something in a fork of this process, and tell when a fork would differ from a new process."""

import contextlib
import ctypes
import fcntl
import gc
import io
import os
import random
import signal
import sys
import traceback
from collections.abc import Callable, Generator, Iterable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import psutil
import threadpoolctl

from hierfeat.cells.host.process import STOP_SIGNALS
from hierfeat.errors import StoreError

Item = TypeVar("Item")

_STATELESS = ("/dev/null", "/dev/urandom", "/dev/tty", "/dev/pts/")
_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_OMP_PAUSE_SOFT = 1  # from omp.h


class ProcessDiedError(Exception):
    """Its argument says how."""


def cause_of_death(code: int) -> str:
    """`code` is an exit status, or minus a signal's number."""
    if code == -signal.SIGKILL:
        return "its worker was killed by SIGKILL, perhaps for lack of memory"
    if code < 0:
        return f"its worker was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"its worker exited with status {code}"


class Forker:
    """Make it before the imports that the forks are to start from, and `inspect` after them."""

    def __init__(self) -> None:
        self._threads, self._descriptors = _threads(), _descriptors()
        self._offsets: dict[int, int] = {}
        self._buffered: list[Any] = []
        gc.freeze()  # so that `inspect` sees only newer objects

    def inspect(self, modules: Iterable[str]) -> str | None:
        """Get ready to fork, or return why that isn't safe. `modules` are the user's."""
        objects = gc.get_objects()
        gc.freeze()  # or each fork's collector would copy every page that has an object
        self._buffered += [x for x in objects if issubclass(type(x), _BUFFERED)]
        self.flush()
        if sys.platform != "linux":
            return "this system's libraries don't survive a fork"
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            return "an import has started CUDA"
        for descriptor, target in _descriptors().items() - self._descriptors.items():
            if target.startswith("/") and not target.startswith("/dev/"):
                if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                    with contextlib.suppress(OSError):  # a named pipe has no position
                        self._offsets.setdefault(descriptor, os.lseek(descriptor, 0, os.SEEK_CUR))
            elif not target.startswith(_STATELESS):  # such as a GPU, a socket or shared memory
                return f"an import has left {target} open"
        if _has_unseeded_generator(objects, modules):
            return "an import has made a random generator, which each fork would repeat"
        if _threads() - self._threads:
            _stop_thread_pools()
        return "an import has started a thread" if _threads() - self._threads else None

    def flush(self) -> None:
        """Write out what the imports' files hold back, as workers and forks end abruptly."""
        for file in (sys.stdout, sys.stderr, *self._buffered):
            with contextlib.suppress(OSError, ValueError):
                file.flush()

    def run(self, items: Callable[[], Generator[Item, Any, None]]) -> Generator[Item, Any, None]:
        """Stand for a generator that runs in a fork, and computes an item only when asked."""
        handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
        ours, theirs = Pipe()
        self._descriptors[ours.fileno()] = os.readlink(f"/proc/self/fd/{ours.fileno()}")
        if not (pid := os.fork()):
            ours.close()
            self._serve(items, theirs, handlers)
        theirs.close()
        ended, has_children = 0, False
        try:
            while True:
                # The fork's own children may hold the pipe open after it has died.
                while not (ended or ours.poll(0.2)):
                    ended, status = os.waitpid(pid, os.WNOHANG)
                try:
                    if ended:
                        raise EOFError
                    item, has_children = ours.recv()
                except (EOFError, OSError):
                    if not ended:
                        ended, status = os.waitpid(pid, 0)
                    cause = cause_of_death(os.waitstatus_to_exitcode(status))
                    raise ProcessDiedError(cause) from None
                if isinstance(item, StoreError):
                    raise item
                reply = yield item
                with contextlib.suppress(OSError):  # it has died, which is noticed above
                    ours.send(reply)
        finally:
            if not ended:
                if has_children:
                    _end_children(pid)
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
            ours.close()

    def _serve(
        self,
        items: Callable[[], Generator[Any, Any, None]],
        parent: Connection,
        handlers: dict[Any, Any],
    ) -> NoReturn:
        try:
            for number, handler in handlers.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
            for descriptor, offset in self._offsets.items():  # which all forks share
                os.lseek(descriptor, offset, os.SEEK_SET)
            generator, reply = items(), None
            while True:
                item = generator.send(reply)
                self.flush()
                parent.send((item, _has_children()))
                reply = parent.recv()
        except StoreError as error:
            parent.send((error, False))
        except (EOFError, StopIteration):
            pass  # nothing more is wanted
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _end_children(pid: int) -> None:
    """Or each cell would leave its idle pool behind. A resource tracker stays to clean up."""
    for child in psutil.Process(pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            child.terminate()


def _threads() -> set[str]:
    """This process's threads, less that of pyarrow's allocator, which allows for a fork."""
    found = set()
    for path in Path("/proc/self/task").glob("*"):
        with contextlib.suppress(OSError):
            if not (path / "comm").read_bytes().startswith(b"jemalloc"):
                found.add(path.name)
    return found


def _descriptors() -> dict[int, str]:
    found = {}
    for path in Path("/proc/self/fd").glob("*"):
        with contextlib.suppress(OSError):  # that of the listing itself
            found[int(path.name)] = os.readlink(path)
    return found


def _stop_thread_pools() -> None:
    """End the idle threads of OpenMP and OpenBLAS. Both start them again when they need them."""
    for library in threadpoolctl.ThreadpoolController().select(user_api="openmp").lib_controllers:
        if pause := getattr(ctypes.CDLL(library.filepath), "omp_pause_resource_all", None):
            pause(_OMP_PAUSE_SOFT)
    if not (pid := os.fork()):  # OpenBLAS ends its own before any fork
        os._exit(0)
    os.waitpid(pid, 0)


def _has_unseeded_generator(objects: list[Any], modules: Iterable[str]) -> bool:
    """Whether one may have taken its seed from the system, as a new process's would afresh."""
    if numpy := sys.modules.get("numpy.random"):
        seeds = (x.seed_seq for x in objects if issubclass(type(x), numpy.BitGenerator))
        entropies = (getattr(seed, "entropy", None) for seed in seeds)
        if any(isinstance(x, int) and x >= 2**64 for x in entropies):
            return True
    spaces = (vars(sys.modules[name]) for name in modules if name in sys.modules)
    return any(type(x) is random.Random for space in spaces for x in space.values())
