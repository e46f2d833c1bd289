"""Changes to the whole process. Only commands and workers make those that last."""

import ctypes
import gc
import os
import platform
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2)  # those that ask a job to stop
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def reuse_freed_memory() -> None:
    """Let this process keep up to 256 MB of freed memory.

    By default glibc hands each block's temporary arrays back to the kernel, and faulting them in
    again for the next block can cost as much as computing their entries.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)


def collect_garbage_rarely() -> None:
    """Run the collector less often: plans and records are many small objects without cycles."""
    gc.set_threshold(100_000)


def leave_signals_to_parent() -> None:
    """Ignore the signals that SLURM sends to a job's every process, and end with the parent.

    This process's own children get the usual behaviour, so that it can terminate them.
    """
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # unlike SIG_IGN, this doesn't outlast an exec

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def restore() -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        unblock()

    def watch(parent: int) -> None:
        while os.getppid() == parent != 1:
            time.sleep(0.2)
        os.killpg(0, signal.SIGKILL)

    # Blocking keeps a signal that is sent just after the fork until the child is ready for it.
    block = partial(signal.pthread_sigmask, signal.SIG_BLOCK, STOP_SIGNALS)
    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=restore)
    threading.Thread(target=watch, args=[os.getppid()], daemon=True).start()


def exit_soon(status: int, seconds: float = 5) -> None:
    """Don't let threads that a user's code has left running keep the process from ending."""
    if any(not t.daemon for t in threading.enumerate() if t is not threading.main_thread()):
        timer = threading.Timer(seconds, os._exit, [status])
        timer.daemon = True
        timer.start()


def extend_import_path(config_dirs: Sequence[str]) -> None:
    """Let `_target_` name a module in a config folder or the current one.

    They go last, so that a user's file never shadows an installed package.
    """
    for folder in map(os.path.abspath, [*config_dirs, os.curdir]):
        if folder not in sys.path:
            sys.path.append(folder)


@contextmanager
def importing_from(config_dirs: Sequence[str]) -> Iterator[None]:
    """Extend the import path for a while, and leave no __pycache__ beside a user's files."""
    path, no_bytecode = sys.path[:], sys.dont_write_bytecode
    extend_import_path(config_dirs)
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.path[:], sys.dont_write_bytecode = path, no_bytecode
