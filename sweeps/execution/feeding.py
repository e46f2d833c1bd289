"""Curves that are chosen while a job runs, by a process of its own that may take its time."""

import contextlib
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection

from hierfeat.cells.host.process import leave_signals_to_parent
from hierfeat.environment import hide_in_output
from hierfeat.errors import InputError, StoreError
from hierfeat.sweeps.execution.assignment import UNSETTLED, Message
from hierfeat.sweeps.execution.worker import limit_threads
from hierfeat.sweeps.planning.ladder import Curve

PAUSE_SECONDS = 0.04


@dataclass(frozen=True)
class Parting:
    reason: str | None  # None where all the work is done
    comes_back: bool = False  # whether the job is to be requeued


# From the workers' messages, and the number of workers that are free, to more curves or to the end.
Exchange = Callable[[Sequence[Message], int], list[Curve] | Parting]


class Feed:
    """There is one question at a time, so neither end can block the other."""

    def __init__(self, begin: Callable[[], Exchange]) -> None:
        context = multiprocessing.get_context("fork")
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, begin))
        self._process.start()
        theirs.close()
        self.parting: Parting | None = None
        self._untold: list[Message] = []
        self._is_waiting, self._asked = False, 0.0

    def answer(self) -> list[Curve]:
        """Return the new curves, if it has answered."""
        if self.parting or not self.connection.poll():
            return []
        try:
            answer = self.connection.recv()
        except (EOFError, OSError):
            answer = Parting("the process that chose its cells has died")
        self._is_waiting = False
        if isinstance(answer, Parting):
            self.parting = answer
            return []
        return list(answer)

    def ask(self, messages: Sequence[Message], free: int) -> None:
        """Ask at once if a worker has become free, and otherwise now and then."""
        self._untold += (message for message in messages if message.event not in UNSETTLED)
        is_due = time.monotonic() - self._asked > (PAUSE_SECONDS if free else 10 * PAUSE_SECONDS)
        if (is_due or (free and self._untold)) and not (self._is_waiting or self.parting):
            with contextlib.suppress(OSError):  # it has died, which `answer` notices
                self.connection.send((self._untold, free))
            self._untold, self._is_waiting, self._asked = [], True, time.monotonic()

    def close(self) -> None:
        self._process.kill()
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid or 0, signal.SIGKILL)
        self._process.join()


def _serve(connection: Connection, begin: Callable[[], Exchange]) -> None:
    try:
        os.setpgid(0, 0)
        leave_signals_to_parent()
        os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
        hide_in_output()
        limit_threads(1)
        exchange = begin()
        while True:
            connection.send(exchange(*connection.recv()))
    except (InputError, StoreError) as error:
        connection.send(Parting(str(error)))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
