"""Run the cells of one curve, and write what comes of each to the store."""

import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from hierfeat.cells import experiments
from hierfeat.cells.cell import Cell
from hierfeat.cells.experiments.seeding import seeded_cell
from hierfeat.cells.host.machine import peak_memory
from hierfeat.environment import hide
from hierfeat.errors import DivergenceError, StoreError
from hierfeat.store.loaded import Watch, watch
from hierfeat.store.measurements import FIRST_PILOT_SEED
from hierfeat.store.provenance import provenance
from hierfeat.store.records import ALIASES, DIVERGED, PILOT, STACKED, Failure, Record, Store


def run_curve(
    cells: Sequence[Cell], store: Store, device: str = "auto"
) -> Iterator[Record | Failure]:
    """Train cells that differ only in n, lazily and in increasing n. Each is stored, then yielded.

    A failure or a divergence ends the shared pass, and a new pass starts at the next cell.
    """
    remaining = sorted({cell.n: cell for cell in cells}.values(), key=lambda cell: cell.n)
    remaining = [keeping_all(cell, store) for cell in remaining]
    records = None

    def next_record(index: int, loaded: Watch) -> Record:
        nonlocal records
        cell = remaining[index]
        experiment = experiments.runner(cell.config)
        # A trainer's pass is seeded once, as it starts.
        seeds = cell.method_key == "function" or (records is None and bool(cell.modules))
        if seeds:
            experiment.import_code(cell)
        loaded.start(cell)
        records = records or experiment.run_cells(remaining[index:], store, device)
        with seeded_cell(cell) if seeds else nullcontext():
            record: Record = next(records)
        return record

    for index, cell in enumerate(remaining):
        loaded = watch(cell, store.path)
        outcome = stored_outcome(cell, store, device, loaded, partial(next_record, index, loaded))
        if isinstance(outcome, Failure) or outcome.diverged:
            records = None
        yield outcome


def stored_outcome(
    cell: Cell,
    store: Store,
    device: str,
    loaded: Watch,
    make_record: Callable[[], Record],
    in_stack: float | None = None,
) -> Record | Failure:
    """`in_stack` is the time that the cell has taken there, if it was trained in one."""
    outcome: Record | Failure
    started = time.perf_counter() - (in_stack or 0)
    stacked = in_stack is not None
    try:
        store.write(outcome := _with_marks(make_record(), cell, loaded, stacked))
    except DivergenceError as error:
        outcome = _diverged(cell, store, device, error, time.perf_counter() - started)
        store.write(outcome := _with_marks(outcome, cell, loaded, stacked))
    except StoreError:
        raise
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {' '.join(hide(str(error)).split())}"
        if isinstance(error, SystemExit):
            cause = hide(f"SystemExit: the code called exit({error.code!r})")
        trace = hide(traceback.format_exc())
        outcome = Failure(cell.id, cell.config, cause, trace, time.time(), pilot=cell.pilot)
        store.write(outcome)
    return outcome


def keeping_all(cell: Cell, store: Store) -> Cell:
    """Also keep whatever an earlier run kept, so that no stale file lies beside the new record."""
    others = [kind for kind in store.kept_kinds(cell.id) if kind not in cell.keep]
    return replace(cell, keep=[*cell.keep, *others]) if others else cell


def _with_marks(record: Record, cell: Cell, loaded: Watch, stacked: bool) -> Record:
    """Add what the cell's ID doesn't say: the code that ran, and how it was run."""
    marks: dict[str, Any] = loaded.listing(cell)
    if stacked:
        marks[STACKED] = True
    if cell.aliases:
        marks[ALIASES] = cell.aliases
    if cell.seed >= FIRST_PILOT_SEED:
        marks[PILOT] = cell.pilot
    return replace(record, provenance=record.provenance | marks) if marks else record


def _diverged(cell: Cell, store: Store, device: str, error: Exception, seconds: float) -> Record:
    from hierfeat.store.kept import keep  # it imports numpy

    keep(store, cell, weights={}, history={})
    return Record(
        id=cell.id,
        config=cell.config,
        metrics={DIVERGED: 1.0},
        tuned=cell.values,
        seconds=seconds,
        memory_mb=peak_memory() / 1e6,
        provenance=provenance(device) | {"divergence": hide(str(error))},
    )
