"""Start each cell of a user's code from the state just after its imports.

A worker imports one set of the user's modules, and forks for each cell. Where a fork isn't safe it
runs the cell itself, and a new worker takes the next. Built-in cells need neither.
"""

import contextlib
import importlib
import sys
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

from hierfeat.cells import experiments
from hierfeat.cells.cell import Cell
from hierfeat.cells.code.modules import use_saved_modules
from hierfeat.cells.experiments.seeding import late_libraries, seeded_import
from hierfeat.store.loaded import watch
from hierfeat.store.provenance import versions
from hierfeat.store.records import Failure, Record, Store
from hierfeat.sweeps.execution import members
from hierfeat.sweeps.execution.forking import Forker
from hierfeat.sweeps.execution.members import Dialogue
from hierfeat.sweeps.execution.runner import run_curve

Outcomes = Generator[Record | Failure, None, None]


def code_of(cell: Cell) -> list[str]:
    """Cells share a worker only if this is equal, as an import may set such things as a dtype."""
    root = cell.trainer.rpartition(".")[0] if cell.method_key == "function" else ""
    return [root, *sorted(f"{name} {digest}" for name, (_, digest) in cell.modules.items())]


@dataclass
class Isolation:
    """Decides where a worker's cells run."""

    store: Store
    device: str
    enabled: bool
    spent: bool = False  # what this process has run could change another cell's result
    _code: list[str] | None = None
    _forker: Forker | None = None
    _inspected: int = 0  # the number of modules that there then were
    _libraries: Sequence[str] = ()  # those that the last fork had to import

    def admits(self, cell: Cell) -> bool:
        return not self.spent and self._code in (None, code_of(cell))

    def start(self, cells: list[Cell]) -> tuple[list[Cell], Outcomes]:
        """Return as many of a curve's cells as may share a pass, and their outcomes to come."""
        if not self._prepare(cells[0]):
            return cells, self._here(cells)
        shares = False
        with contextlib.suppress(Exception, SystemExit):  # the cell will fail, and say why
            shares = experiments.runner(cells[0].config).has_own_pass(cells[0])
        cells = cells if shares else [cells[0]]
        if obstacle := self.obstacle(cells[0]):
            print(f"The next cell gets a new process, and not a fork, as {obstacle}.")
            self.spent = True
            return cells, self._here(cells)
        return cells, self._forked(cells)

    def _prepare(self, cell: Cell) -> bool:
        """Import the cell's code, and return whether it needs a fork."""
        self._code = code_of(cell)
        use_saved_modules(self.store, cell)
        if not (self.enabled and cell.modules):
            return False
        versions()  # which every record needs
        self._forker = self._forker or Forker()
        with contextlib.suppress(Exception, SystemExit):  # the cell will fail, and say why
            experiments.runner(cell.config).import_code(cell)
        for name in self._libraries:
            with contextlib.suppress(Exception), seeded_import():
                importlib.import_module(name)
        return True

    def obstacle(self, cell: Cell) -> str | None:
        """Why a fork isn't safe, once the code has been imported."""
        if self._forker and len(sys.modules) != self._inspected:
            watch(cell, self.store.path).listing(cell)  # it hashes what the imports read, once
            if obstacle := self._forker.inspect(cell.modules):
                return obstacle
            self._inspected = len(sys.modules)
        return None

    def obstacle_to_stack(self, cell: Cell) -> str | None:
        """Why `apart` won't keep the members of this cell's stack from one another."""
        members.stacked().load_libraries()
        obstacle = self._prepare(cell) and self.obstacle(cell)
        return f"a fork isn't safe: {obstacle}" if obstacle else None

    def apart(self, dialogue: Callable[[], Dialogue]) -> Dialogue:
        return self._forker.run(dialogue) if self._forker else dialogue()

    def _here(self, cells: list[Cell]) -> Outcomes:
        for outcome in run_curve(cells, self.store, self.device):
            if self._forker:
                self._forker.flush()
            # After a CUDA error, every later call to the GPU from this process would fail too.
            if isinstance(outcome, Failure) and "CUDA error" in outcome.cause:
                self.spent = True
            yield outcome

    def _forked(self, cells: list[Cell]) -> Outcomes:
        def outcomes() -> Dialogue:
            for outcome in run_curve(cells, self.store, self.device):
                yield outcome, late_libraries

        with contextlib.closing(self.apart(outcomes)) as results:
            for outcome, self._libraries in results:
                yield outcome
