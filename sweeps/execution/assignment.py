"""What a worker has left to do of one curve, and what it tells its job as it goes."""

from collections.abc import Iterator
from typing import NamedTuple

from hierfeat.cells.cell import Cell
from hierfeat.store.records import DIVERGED, Failure, Record, Store
from hierfeat.sweeps.execution.forking import ProcessDiedError
from hierfeat.sweeps.planning.ladder import Curve

SPENT = "spent"  # a worker sends this before it exits, so that a new one takes over
UNSETTLED = ("running", "joined", "waiting")  # alone, in a stack, and out of it again


class Message(NamedTuple):
    event: str  # a journal's, SPENT, or `warning`, `halt` or `error` for the job itself
    cell: str = ""
    cause: str = ""


class Assignment:
    def __init__(self, curve: Curve, store: Store) -> None:
        self.curve, self.left = curve, {cell.id: cell for cell in curve.work}
        others = (store.result(cell) for cell in curve.cells if cell.id not in self.left)
        self.results = {record.id: record.numbers() for record in others if record}

    def needed(self) -> Iterator[Cell]:
        return (cell for cell in self.curve.needed(self.results) if cell.id in self.left)

    def ready(self) -> list[Cell]:
        """Those that are needed whatever the others give."""
        cells = list(self.needed()) if self.left else []
        return [cell for cell in cells if cell.n == cells[0].n] if self.curve.rule else cells

    def settle(self, cell: Cell, outcome: Record | Failure | ProcessDiedError) -> Iterator[Message]:
        del self.left[cell.id]
        if isinstance(outcome, Record):
            self.results[cell.id] = outcome.numbers()
            yield Message("diverged" if self.results[cell.id].get(DIVERGED) else "done", cell.id)
        elif isinstance(outcome, Failure):
            print(f"{cell} failed with {outcome.cause}")
            yield Message("failed", cell.id, outcome.cause)
        else:
            yield Message("lost", cell.id, str(outcome))
        if message := self.curve.unreported(self.results):
            yield Message("halt", cause=message)
