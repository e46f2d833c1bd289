"""One round: the proposed ladders become curves, and what comes of them goes into the ledgers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from hierfeat.cells.cell import Cell
from hierfeat.errors import InputError
from hierfeat.measuring.launcher import Launcher
from hierfeat.measuring.ledger import Ledger, Place
from hierfeat.measuring.terms import Ladder, Proposal
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.planning.stopping import StoppingRule
from hierfeat.sweeps.tracking.states import cell_states
from hierfeat.sweeps.tracking.survey import Job


@dataclass
class Round:
    launcher: Launcher
    curves: list[Curve] = field(default_factory=list)
    asked: dict[tuple[int, Place], tuple[Ledger, Cell]] = field(default_factory=dict)

    def run(self, ledgers: Sequence[Ledger], proposals: Sequence[Proposal]) -> None:
        """Even where it is interrupted, the ledgers get the cells that were finished."""
        for ledger, proposal in zip(ledgers, proposals, strict=True):
            for ladder in proposal.ladders:
                self._add(ledger, ladder, bool(proposal.rising))
        if not self.curves:
            return
        jobs: dict[str, Job] = {}
        try:
            jobs = self.launcher.run(self.curves, sum(each.seconds for each in proposals))
        finally:
            self._collect(jobs)
        for ledger in ledgers:
            ledger.check_metric()

    def _add(self, ledger: Ledger, ladder: Ladder, rising: bool) -> None:
        cells: dict[Place, Cell] = {}
        for n in sorted(ladder.n):
            place = (ladder.d, n, ladder.seed, ladder.values, ladder.length)
            if place in ledger.runs and math.isnan(ledger.runs[place].value):
                continue
            try:
                cells[place] = ledger.group.cell(*place)
            except InputError as error:
                ledger.give_up(place, str(error), refused=True)
        new = {place: cell for place, cell in cells.items() if place not in ledger.runs}
        refusals = self.launcher.refusals(list(new.values()))
        for place, cell in new.items():
            if cell.id in refusals:
                ledger.give_up(place, refusals[cell.id], refused=True)
            else:
                self.asked[id(ledger), place] = ledger, cell
        distinct = {cell.id: cell for cell in cells.values() if cell.id not in refusals}
        if any(cell.id in distinct for cell in new.values()):
            metric, rungs = ledger.group.question.metric, ladder.rungs
            rule = StoppingRule(metric, float(ladder.threshold), rising, rungs) if rungs else None
            ordered = sorted(distinct.values(), key=lambda cell: cell.n)
            self.curves.append(Curve(ordered, rule, metrics=ledger.wanted))

    def _collect(self, jobs: dict[str, Job]) -> None:
        """`jobs` is empty for a round that was stopped, whose other cells are not to blame."""
        store, on_damage = self.launcher.sweep.store, self.launcher.on_damage
        records = self.launcher.records(self.curves)
        results = {key: record.numbers() for key, record in records.items()}
        fresh = {cell.id for ledger, cell in self.asked.values() if cell.id not in ledger.records}
        seconds = {key: record.seconds for key, record in records.items() if key in fresh}
        self.launcher.busy = [sum(seconds.get(c.id, 0) for c in x.cells) for x in self.curves]
        states = cell_states(self.curves, results, store.failures(on_damage), jobs) if jobs else {}
        # Where several n give one cell, the n that the trainer really takes gets its result.
        for (_, place), (ledger, cell) in sorted(
            self.asked.items(), key=lambda item: item[0][1][1] != item[1][1].n
        ):
            if cell.id in records:
                ledger.add(place, records[cell.id])
            elif (state := states.get(cell.id)) and state.state == "failed":
                ledger.give_up(place, state.cause)
            elif state and state.state == "lost":
                ledger.lose(place, state.cause)
