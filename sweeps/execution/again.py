"""Run a cell alone in a new interpreter: a stored one again, or one of a multirun."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hierfeat.cells import experiments
from hierfeat.cells.cell import Cell
from hierfeat.cells.code.modules import use_saved_modules
from hierfeat.cells.host.machine import available_cores, threads_within
from hierfeat.cells.host.process import extend_import_path
from hierfeat.errors import StoreError
from hierfeat.store.origins import Origin
from hierfeat.store.records import Failure, Record, Store
from hierfeat.sweeps.execution.forking import cause_of_death
from hierfeat.sweeps.execution.runner import run_curve
from hierfeat.sweeps.execution.worker import THREAD_VARIABLES

# It finds this very hierfeat, and then leaves the import path as a job has it.
_PROGRAM = (
    f"import sys; sys.path.insert(0, {str(Path(experiments.__file__).parents[3])!r}); "
    f"import hierfeat; del sys.path[0]; from {__name__} import main; main()"
)


def run_again(cell: Cell, record: Record, store: Store, origin: Origin) -> Record | Failure:
    """Use the record's number of threads and kind of device, as both affect the rounding.

    Nothing is written to the store.
    """
    threads = record.provenance.get("threads") or threads_within(available_cores())
    device = "cpu" if record.provenance.get("device") == "cpu" else "auto"
    with tempfile.TemporaryDirectory(prefix="hierfeat-verify-") as folder:
        scratch = Store(folder)
        with Path(folder, "log").open("w+", errors="replace") as log:
            status = _call(
                [asdict(cell), str(store.path), folder, origin.config_dirs, device, threads],
                cwd=origin.directory if os.path.isdir(origin.directory) else None,
                env=os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            if outcome := scratch.record(cell.id) or next(scratch.failures(print), None):
                return outcome
            log.seek(0)
            last = log.read().strip().rpartition("\n")[2]
    cause = f"its process ended with status {status}"
    if last:
        cause += f" after printing: {last}"
    return Failure(cell.id, cell.config, cause, time=time.time())


def run_alone(
    cell: Cell, store: Store, config_dirs: Sequence[str], device: str, threads: int
) -> Record | Failure:
    """Run a cell into its store. What it prints goes to standard error."""
    started, path = time.time(), str(store.path)
    status = _call([asdict(cell), path, path, list(config_dirs), device, threads], stdout=2)
    if status:
        return Failure(cell.id, cell.config, cause_of_death(status))
    failures = (x for x in store.failures(lambda _: None) if x.id == cell.id and x.time >= started)
    outcome = next(failures, None) or store.record(cell.id)
    return outcome or Failure(cell.id, cell.config, cause_of_death(status))


def _call(task: list[Any], **options: Any) -> int:
    with tempfile.NamedTemporaryFile("w", prefix="hierfeat-", suffix=".json") as file:
        json.dump(task, file)
        file.flush()
        command = [sys.executable, "-B", "-P", "-u", "-c", _PROGRAM, file.name]
        return subprocess.call(command, **options)


def main() -> None:
    task = json.loads(Path(sys.argv.pop()).read_bytes())
    fields, store, destination, config_dirs, device, threads = task
    cell = Cell(**fields)
    extend_import_path(config_dirs)
    experiments.runner(cell.config).start_worker(threads)
    use_saved_modules(Store(store), cell)
    try:
        next(run_curve([cell], Store(destination), device))
    except StoreError as error:
        print(f"error: {error}", file=sys.stderr)
        os._exit(1)
    os._exit(0)  # a plain exit would wait for every thread that the cell has left running
