"""Hand one local launch after another to the same job, as the rounds of `measure` do."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from multiprocessing.connection import wait
from pathlib import Path

from hierfeat.cells.cell import Cell
from hierfeat.sweeps.backends.snapshot import job_command
from hierfeat.sweeps.tracking.launch import Launch


def can_stand(cells: Iterable[Cell], gpus: list[str]) -> bool:
    """Whether workers may be forked from a job that has imported torch.

    A user's function may have to come before that import, and CUDA and macOS forbid such a fork.
    """
    return sys.platform == "linux" and not gpus and all(x.method_key == "trainer" for x in cells)


class StandingJob:
    """A long-lived job. `wait` returns when its current launch is done."""

    def __init__(self) -> None:
        self.returncode: int | None = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._script = Path()

    def begin(self, launch: Launch) -> "StandingJob":
        """Every launch must have the same store and number of threads."""
        if not self._process or self._process.poll() is not None or not self._script.exists():
            self.close()
            command = job_command(launch.store, "standing")
            self._script = Path(command[-1])  # it goes if the store is moved
            command += [str(launch.settings.threads), str(os.getpid())]
            self._process = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # it has died, which `poll` will tell
            self._process.stdin.write(json.dumps(str(launch.path)).encode() + b"\n")
        self.returncode = None
        return self

    def poll(self) -> int | None:
        if self.returncode is None and self._process and (answers := self._process.stdout):
            if wait([answers.fileno()], 0):
                self.returncode = 0 if answers.read(1) else self._process.wait()
            else:
                self.returncode = self._process.poll()  # its workers may hold the pipe open
        return self.returncode

    def wait(self) -> int:
        while (code := self.poll()) is None:
            time.sleep(0.01)
        return code

    def terminate(self) -> None:
        if self._process and self.poll() is None:
            self._process.terminate()

    def kill(self) -> None:
        if self._process:
            self._process.kill()

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.terminate()
        self._process = None
