"""A local job that stays for one launch after another, so that torch is imported only once.

Each line of its input names a launch, and it answers with a byte when that has ended. Its workers
are still new for each launch, and it imports none of a user's code.
"""

import contextlib
import importlib
import json
import os
import signal
import sys
from pathlib import Path

from hierfeat.cells import experiments
from hierfeat.cells.host.process import STOP_SIGNALS, collect_garbage_rarely
from hierfeat.errors import StoreError
from hierfeat.sweeps.execution.job import noted_signals, run_job
from hierfeat.sweeps.execution.worker import limit_threads
from hierfeat.sweeps.tracking.launch import Launch

LIBRARIES = ("torch", "scipy.interpolate")  # which nearly every trainer needs


def main() -> None:
    """The arguments are each worker's threads, and a pid to end with."""
    _end_on_signals()
    collect_garbage_rarely()
    threads, parent = map(int, sys.argv[1:])
    # The workers must find neither pipe where an ordinary job has its input and its log.
    requests, answers = os.fdopen(os.dup(0)), os.dup(1)
    for standard in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), standard)
    limit_threads(threads)
    for line in requests:
        signals = noted_signals()
        try:
            launch = Launch.read(Path(json.loads(line)))
            with launch.log_path(None).open("ab") as log:
                os.dup2(log.fileno(), 1)
            _load_libraries(launch)
            run_job(launch, 0, signals, parent)
        except (StoreError, OSError) as error:
            sys.exit(f"error: {error}")
        _end_on_signals()
        if signals or os.getppid() != parent:
            return
        os.write(answers, b".")


def _load_libraries(launch: Launch) -> None:
    with contextlib.suppress(Exception):  # a cell that needs one will fail, and say why
        for name in LIBRARIES:
            importlib.import_module(name)
        for cell in {curve.kind: curve.cells[0] for curve in launch.curves(0)}.values():
            experiments.runner(cell.config).load_libraries(cell)


def _end_on_signals() -> None:
    """Between launches there is nothing to save."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
