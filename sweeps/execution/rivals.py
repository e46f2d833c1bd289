"""Leave a cell to an earlier sweep that is running, and may yet run it or skip it."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from hierfeat.sweeps.tracking.journal import Journal, read_journal
from hierfeat.sweeps.tracking.launch import Launch
from hierfeat.sweeps.tracking.survey import is_alive


@dataclass
class Rival:
    launch: Launch
    index: int
    cells: frozenset[str]
    journal: Journal = field(default_factory=Journal)

    def wait_for(self, cell_id: str) -> None:
        """A job that is only queued is not waited for: it will find the cell's record."""
        path = self.launch.journal_path(self.index)
        while cell_id in self.cells and not self.journal.has_settled(cell_id):
            journal = self.journal = read_journal(path)
            stopped = journal.ended or journal.reason or self.launch.halted()
            if stopped or not journal.process or not is_alive(journal.process.is_alive(), path):
                return
            if not journal.has_settled(cell_id):
                time.sleep(0.3)


def rivals_of(launch: Launch) -> Iterator[Rival]:
    for name, index in launch.settings.rivals:
        with contextlib.suppress(OSError, ValueError):  # it has been withdrawn
            other = Launch.read(launch.store.path / "launches" / name)
            yield Rival(other, index, frozenset(other.assigned(index)))
