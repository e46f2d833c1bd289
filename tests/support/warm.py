"""Runs the tests' commands in forks of this process, which has done their slow imports.

It reads a JSON request from each line of its input, and answers each with a line. A fork is made
by `subprocess` itself, with a `preexec_fn` that does the program's work and never gets to the exec.
So a command is still a process of its own, with real pipes, signals and exit status.
"""

import gc
import importlib
import json
import logging
import os
import runpy
import subprocess
import sys
import traceback
from functools import partial

import shortcuts

from hierfeat.cells.config.composer import Composer
from hierfeat.cli.main import COMMANDS

LIBRARIES = ("torch", "scipy.linalg", "scipy.optimize", "scipy.special", "matplotlib.figure")


def forking(program):
    """Return the options that make a Popen call `program` in place of running its command."""

    def become():
        status = 1
        try:
            os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # Popen takes this for the exec
            gc.enable()  # subprocess switches it off for a preexec_fn
            program()
            status = 0
        except SystemExit as end:
            if isinstance(end.code, int | None):
                status = end.code or 0
            else:
                print(end.code, file=sys.stderr)
        except BaseException:
            traceback.print_exc()
        finally:
            try:
                sys.stdout.flush()
                sys.stderr.flush()
            finally:
                os._exit(status)

    return {"preexec_fn": become, "restore_signals": False}


class ForkingJobs(subprocess.Popen):
    """Starts a local job as a fork too, so that its workers don't each import torch."""

    def __init__(self, command, *rest, **options):
        if command[:2] == [sys.executable, "-u"] and command[2].endswith("job.py"):
            options |= forking(partial(run_job, command[2:]))
        super().__init__(command, *rest, **options)


def run_job(argv):
    """Forget the launcher's hierfeat, and run the store's copy as `python -u` would."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "hierfeat"]:
        del sys.modules[name]
    sys.meta_path[:] = [x for x in sys.meta_path if not x.__module__.startswith("hierfeat.")]
    logging.getLogger("hierfeat").handlers.clear()
    sys.stdout.reconfigure(line_buffering=True)
    sys.argv, sys.path[0] = argv, os.path.dirname(argv[0])
    runpy.run_path(argv[0], run_name="__main__")


def run_command(arguments, environment):
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:], sys.path[0] = arguments, os.getcwd()
    # A function's job is quick to start, and its workers must be seen to do without torch.
    if not any(word.startswith("function=") for word in arguments):
        subprocess.Popen = ForkingJobs
    runpy.run_module("hierfeat", run_name="__main__", alter_sys=True)


def serve():
    for name in (*LIBRARIES, *(f"hierfeat.cli.{command}" for command in COMMANDS)):
        importlib.import_module(name)
    shortcuts.compose_once()
    shortcuts.compile_once()
    Composer().cells([{}])  # it imports the options, and Hydra's plugins and parsers
    Composer().launch_settings()
    gc.freeze()
    for line in sys.stdin:
        arguments, folder, environment, timeout = json.loads(line)
        result = subprocess.run(
            ["hierfeat", *arguments],
            cwd=folder,
            timeout=timeout,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            **forking(partial(run_command, arguments, environment)),
        )
        print(json.dumps([result.returncode, result.stdout, result.stderr]), flush=True)


if __name__ == "__main__":
    serve()
