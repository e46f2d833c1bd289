"""Run the cells of one curve, and write what comes of each to the store."""

import time
import traceback
from collections.abc import Iterator, Sequence

from hierfeat import experiments
from hierfeat.errors import DivergenceError, StoreError
from hierfeat.host.machine import peak_memory
from hierfeat.records.cell import Cell
from hierfeat.records.provenance import provenance
from hierfeat.records.store import DIVERGED, Failure, Record, Store


def run_curve(
    cells: Sequence[Cell], store: Store, device: str = "auto"
) -> Iterator[Record | Failure]:
    """Train cells that differ only in n, lazily and in increasing n. Each is stored, then yielded.

    A failure or a divergence ends the shared pass, and a new pass starts at the next cell.
    """
    remaining = sorted({cell.n: cell for cell in cells}.values(), key=lambda cell: cell.n)
    records = None
    for index, cell in enumerate(remaining):
        outcome: Record | Failure
        try:
            experiment = experiments.runner(cell.config)
            records = records or experiment.run_cells(remaining[index:], store, device)
            started = time.perf_counter()
            outcome = next(records)
            store.write(outcome)
        except DivergenceError as error:
            records = None
            outcome = _diverged(cell, store, device, error, time.perf_counter() - started)
            store.write(outcome)
        except StoreError:
            raise
        except (Exception, SystemExit) as error:
            records = None
            cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
            if isinstance(error, SystemExit):
                cause = f"SystemExit: the code called exit({error.code!r})"
            outcome = Failure(cell.id, cell.config, cause, traceback.format_exc(), time.time())
            store.write(outcome)
        yield outcome


def _diverged(cell: Cell, store: Store, device: str, error: Exception, seconds: float) -> Record:
    from hierfeat.records.kept import keep  # it imports numpy

    keep(store, cell, weights={}, history={})
    return Record(
        id=cell.id,
        config=cell.config,
        metrics={DIVERGED: 1.0},
        tuned=cell.values,
        seconds=seconds,
        memory_mb=peak_memory() / 1e6,
        provenance=provenance(device) | {"divergence": str(error)},
    )
