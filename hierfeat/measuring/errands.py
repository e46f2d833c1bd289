"""A ladder that a job has taken: its curve for the workers, and the runs that come of it."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from hierfeat.cells.cell import Cell
from hierfeat.errors import InputError
from hierfeat.measuring.board import Work
from hierfeat.measuring.groups import Group
from hierfeat.measuring.terms import Place, Run
from hierfeat.store.records import Record, Store
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.planning.stopping import StoppingRule


class Errand:
    def __init__(
        self, work: Work, group: Group, check: Callable[[Cell], None], hopeless: Mapping[str, str]
    ) -> None:
        """`check` refuses a cell that can't run here. `hopeless` says why some IDs can't finish."""
        self.work, self.group = work, group
        self.runs: list[Run] = []
        self.records: dict[str, Record] = {}
        self._places: dict[str, list[Place]] = {}
        self._lost: set[str] = set()  # once, and so to be tried again
        cells: dict[str, Cell] = {}
        for place in sorted(work.places):
            try:
                check(cell := group.cell(*place))
            except InputError as error:
                self.runs.append(Run.without_result(place, str(error), refused=True))
                continue
            if cell.id in hopeless:
                self.runs.append(Run.without_result(place, hopeless[cell.id]))
                continue
            cells[cell.id], places = cell, self._places.setdefault(cell.id, [])
            # Where several n give one cell, the n that the trainer really takes gets its result.
            places.insert(0 if place[1] == cell.n else len(places), place)
        ladder, metric = work.ladder, group.question.metric
        rule = None
        if ladder.rungs:
            rule = StoppingRule(metric, float(ladder.threshold), work.rising, ladder.rungs)
        self.curve = Curve(sorted(cells.values(), key=lambda cell: cell.n), rule, frozenset(cells))
        self.left = set(cells)

    def _results(self) -> dict[str, dict[str, float]]:
        return {key: record.numbers() for key, record in self.records.items()}

    def settle(self, event: str, cell_id: str, cause: str, store: Store) -> None:
        """Take in a worker's message about one of the cells that are left."""
        places = self._places[cell_id]
        if event == "skipped" and cell_id in {x.id for x in self.curve.needed(self._results())}:
            return  # another ladder has skipped it
        self.left.remove(cell_id)
        if event in ("done", "diverged") and (record := store.record(cell_id)):
            self.records[cell_id] = record
            self.runs += [self.group.run_of(place, record) for place in places]
        elif event == "failed" or (event != "skipped" and cell_id in self._lost):
            self.runs += [Run.without_result(x, cause or "its record is gone") for x in places]
        elif event != "skipped":
            self._lost.add(cell_id)

    def second_try(self) -> Curve | None:
        """Once nothing is left: the curve again, if a worker died with one of its cells."""
        self.left = {key for key in self._lost if self._places[key][0] not in self._settled}
        self.left &= {cell.id for cell in self.curve.needed(self._results())}
        return replace(self.curve, assigned=frozenset(self.left)) if self.left else None

    @property
    def _settled(self) -> set[Place]:
        return {run.place for run in self.runs}

    def unreported(self) -> str | None:
        """The error, if its cells don't report the metric."""
        curve = replace(self.curve, metrics=self.group.wanted)
        return curve.unreported(self._results()) if self.records else None
