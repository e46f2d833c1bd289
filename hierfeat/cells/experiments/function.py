"""The simplest kind of experiment: a user's function of d, n and a seed that returns numbers."""

import contextlib
import importlib
import math
import reprlib
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hierfeat.cells.cell import KEPT, Cell
from hierfeat.cells.code.command_line import no_command_line
from hierfeat.cells.experiments.calling import Caller
from hierfeat.cells.experiments.seeding import seeded_import
from hierfeat.cells.host.gpus import device_for_function
from hierfeat.cells.host.machine import peak_memory
from hierfeat.errors import InputError, TrainingError
from hierfeat.store.provenance import provenance
from hierfeat.store.records import DIVERGED, Record, Store

_TAKEN = {"seconds", "memory_mb", "predicted", "numerics", "id", "function", "d", "n", "seed"}


def start_worker(threads: int) -> None:
    """The environment already limits the threads of whatever the function imports."""


def import_code(cell: Cell) -> None:
    load(cell.trainer)


def has_own_pass(cell: Cell) -> bool:
    return False


def run_cells(cells: Sequence[Cell], store: Store, device: str) -> Iterator[Record]:
    """Call the function for each cell in turn, and yield its record."""
    caller = load(cells[0].trainer)
    device = device_for_function(device, not cells[0].cpu_only, "device" in caller.supplied)
    for cell in cells:
        supplied: dict[str, Any] = {"d": cell.d, "n": cell.n, "seed": cell.seed, "device": device}
        if "checkpoint_path" in caller.supplied:
            supplied["checkpoint_path"] = store.checkpoint_path(cell.id)
            supplied["checkpoint_path"].parent.mkdir(exist_ok=True)
        call = caller.bind(cell.evaluated()["args"], supplied)
        started = time.perf_counter()
        returned = call()
        seconds = time.perf_counter() - started
        produced_by = provenance(device)
        parts = dict(returned) if isinstance(returned, Mapping) else {"value": returned}
        kept: dict[str, Any] = {
            kind: parts.pop(kind) if isinstance(parts.get(kind), Mapping) else {} for kind in KEPT
        }
        metrics = _metrics(parts, cell)
        if cell.keep:
            from hierfeat.store.kept import keep  # it imports numpy

            keep(store, cell, **kept)
        yield Record(
            id=cell.id,
            config=cell.config,
            metrics=metrics,
            tuned=cell.values,
            seconds=seconds,
            memory_mb=peak_memory() / 1e6,
            provenance=produced_by,
        )


def load(name: str) -> Caller:
    module, _, attribute = name.rpartition(".")
    if module not in sys.modules:
        with no_command_line(), seeded_import():
            importlib.import_module(module)
    return Caller(getattr(sys.modules[module], attribute))


def _number(value: Any) -> float | None:
    if not isinstance(value, str | bytes):
        with contextlib.suppress(TypeError, ValueError, RuntimeError, OverflowError):
            number = float(value.item() if hasattr(value, "item") else value)
            masking = sys.modules.get("numpy.ma")  # item() gives what lies under a mask
            return math.nan if masking and masking.is_masked(value) else number
    return None


def _metrics(returned: Mapping[Any, Any], cell: Cell) -> dict[str, float]:
    metrics, diverged = {}, False
    for name, value in returned.items():
        if (number := _number(value) if isinstance(name, str) else None) is None:
            what = reprlib.repr(value) + ("" if name == "value" else f" as {name!r}")
            raise TrainingError(
                f"{cell.trainer} returned {what}. A result is a number, or a dict of them."
            )
        if not math.isfinite(number):
            diverged = True
        elif name not in _TAKEN and not name.startswith(("args.", "function.")):
            metrics[name] = number
        elif number != cell.config.get(name):  # it must not pass for one of our columns
            metrics[f"returned.{name}"] = number
    if diverged:
        metrics[DIVERGED] = 1.0
    if not metrics:
        raise TrainingError(
            f"{cell.trainer} returned no metric. Return a number, or a dict of them."
        )
    return metrics


def restore(record: Record, weights: Mapping[str, Any]) -> Any:
    raise InputError(
        f"only {Cell(record.config).trainer} knows what its weights mean.\nUse `.weights`."
    )
