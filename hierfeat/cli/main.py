"""Dispatch to a command, and turn errors into messages and exit statuses."""

import importlib
import os
import sys
from collections.abc import Sequence

from hierfeat.cells.host.gpus import only_plans
from hierfeat.cells.host.process import exit_soon
from hierfeat.errors import InputError, StoreError
from hierfeat.messages import log, showing_messages
from hierfeat.store.commands import running

# Each is a module of this package with `main(argv: list[str]) -> int`.
COMMANDS = {
    "measure": "find the k in n ~ d^k to a precision, choosing the cells",
    "run": "train one cell (a Hydra app)",
    "sweep": "run a grid of cells, here or on SLURM",
    "status": "count a store's cells by state",
    "logs": "show why cells failed",
    "cancel": "stop a store's jobs",
    "export": "print a store's results as CSV",
    "forget": "remove some cells from a store",
    "verify": "run some of a store's cells again, and compare",
    "fit": "fit the k in n ~ d^k",
    "report": "write one HTML page about a store",
    "figures": "run and draw the paper's figures",
    "inspect": "check a target against the paper's assumptions",
    "completion": "print the shell's set-up for Tab completion",
}


def usage() -> str:
    commands = "\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items())
    return f"usage: hierfeat COMMAND ...\n\n{commands}\n\n`hierfeat COMMAND --help` says more."


@showing_messages()
def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 on success, 1 where cells failed and 2 on bad input."""
    command, *arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help"):
        print(usage())
        return 0
    if command == "--version":
        from importlib.metadata import version

        print(version("hierfeat"))
        return 0
    if command not in COMMANDS:
        log.error(f"there is no command {command!r}.\nUse one of {', '.join(COMMANDS)}.")
        return 2
    before = only_plans.set(command in ("sweep", "measure"))
    try:
        with running(["hierfeat", command, *arguments]):
            status: int = importlib.import_module(f"hierfeat.cli.{command}").main(arguments)
        sys.stdout.flush()
        return status
    except InputError as error:
        log.error(error)
        return 2
    except StoreError as error:
        log.error(error)
        return 1
    except BrokenPipeError:
        # `hierfeat export | head` is no error, but Python's last flush would report one.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        log.info("interrupted")
        return 130
    finally:
        only_plans.reset(before)


def console() -> None:
    """The `hierfeat` program."""
    exit_soon(status := main())
    sys.exit(status)
