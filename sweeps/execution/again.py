"""Run a stored cell again, alone in a new interpreter, and write nothing to its store."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from hierfeat.cells import experiments
from hierfeat.cells.cell import Cell
from hierfeat.cells.code.modules import use_saved_modules
from hierfeat.cells.host.machine import available_cores, threads_within
from hierfeat.cells.host.process import extend_import_path
from hierfeat.store.origins import Origin
from hierfeat.store.records import Failure, Record, Store
from hierfeat.sweeps.execution.runner import run_curve
from hierfeat.sweeps.execution.worker import THREAD_VARIABLES

# It finds this very hierfeat, and then leaves the import path as a job has it.
_PROGRAM = (
    f"import sys; sys.path.insert(0, {str(Path(experiments.__file__).parents[3])!r}); "
    f"import hierfeat; del sys.path[0]; from {__name__} import main; main()"
)


def run_again(cell: Cell, record: Record, store: Store, origin: Origin) -> Record | Failure:
    """Use the record's number of threads and kind of device, as both affect the rounding."""
    threads = record.provenance.get("threads") or threads_within(available_cores())
    device = "cpu" if record.provenance.get("device") == "cpu" else "auto"
    with tempfile.TemporaryDirectory(prefix="hierfeat-verify-") as folder:
        scratch, task = Store(folder), Path(folder, "task.json")
        task.write_text(
            json.dumps([asdict(cell), str(store.path), origin.config_dirs, device, threads])
        )
        with Path(folder, "log").open("w+", errors="replace") as log:
            status = subprocess.call(
                [sys.executable, "-B", "-P", "-u", "-c", _PROGRAM, str(task)],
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


def main() -> None:
    task = Path(sys.argv.pop())
    fields, store, config_dirs, device, threads = json.loads(task.read_bytes())
    cell = Cell(**fields)
    extend_import_path(config_dirs)
    experiments.runner(cell.config).start_worker(threads)
    use_saved_modules(Store(store), cell)
    next(run_curve([cell], Store(task.parent), device))
    os._exit(0)  # a plain exit would wait for every thread that the cell has left running
