"""Keep a stack full with the cells that some curves need next."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial

from hierfeat.cells.cell import Cell
from hierfeat.environment import hide
from hierfeat.store.records import Failure, Record
from hierfeat.sweeps.execution import members
from hierfeat.sweeps.execution.assignment import Assignment, Message
from hierfeat.sweeps.execution.forking import ProcessDiedError
from hierfeat.sweeps.execution.isolation import Isolation
from hierfeat.sweeps.execution.members import Dialogue, Parcel
from hierfeat.sweeps.execution.rivals import Rival
from hierfeat.sweeps.planning.stacks import alone_note


class StackError(Exception):
    """The whole stack has failed, as for lack of memory. No member is to blame."""


@dataclass
class Stacking:
    """Whatever it leaves of the assignments is for the worker to run alone, or to skip."""

    assignments: Sequence[Assignment]
    size: int
    isolation: Isolation
    rivals: Sequence[Rival]
    _members: dict[str, tuple[Cell, Dialogue]] = field(default_factory=dict)
    _refused: set[str] = field(default_factory=set)

    def run(self) -> Iterator[Message]:
        """Cells of one shape at a time. It stops at other code, which needs another worker."""
        while (cell := next(self._ready(), None)) and self.isolation.admits(cell):
            if obstacle := self.isolation.obstacle_to_stack(cell):
                yield _note(cell, obstacle)
                return
            with ExitStack() as stack:
                stack.callback(self._close)
                training = stack.enter_context(closing(self._begin(members.trainer, cell)))
                _answer(training, None)
                yield from self._train(training, cell.stack_id)

    def _begin(self, kind: members.Kind, cell: Cell) -> Dialogue:
        isolation = self.isolation
        return isolation.apart(partial(kind, cell, isolation.store, isolation.device))

    def _close(self) -> None:
        while self._members:
            self._members.popitem()[1][1].close()

    def _ready(self) -> Iterator[Cell]:
        for assignment in self.assignments:
            for cell in assignment.ready():
                if cell.stack and cell.id not in self._members and cell.id not in self._refused:
                    yield cell

    def _train(self, training: Dialogue, stack_id: str) -> Iterator[Message]:
        while True:
            seats: dict[str, Parcel] = {}
            while len(self._members) < self.size:
                alike = (cell for cell in self._ready() if cell.stack_id == stack_id)
                if not (cell := next(alike, None)):
                    break
                yield from self._admit(cell, seats)
            if not self._members:
                return
            for key, ended in _answer(training, seats).items():
                yield from self._finish(key, ended)

    def _admit(self, cell: Cell, seats: dict[str, Parcel]) -> Iterator[Message]:
        for rival in self.rivals:
            rival.wait_for(cell.id)
        if record := self.isolation.store.result(cell):  # from another sweep, or an earlier attempt
            yield from self._settle(cell, record)
            return
        yield Message("joined", cell.id)
        member = self._begin(members.member, cell)
        try:
            seat = next(member)
        except ProcessDiedError:
            seat = ""
        if isinstance(seat, str):
            member.close()
            yield from self._refuse(cell, seat)
        else:
            seats[cell.id], self._members[cell.id] = seat, (cell, member)

    def _finish(self, key: str, ended: Parcel | str) -> Iterator[Message]:
        cell, member = self._members.pop(key)
        with closing(member):
            try:
                outcome = ended if isinstance(ended, str) else member.send(ended)
            except ProcessDiedError:
                outcome = ""
        if isinstance(outcome, Failure) and "memory" in outcome.cause.lower():
            outcome = ""  # the others may have taken it
        if isinstance(outcome, str):
            yield from self._refuse(cell, outcome)
        else:
            yield from self._settle(cell, outcome)

    def _refuse(self, cell: Cell, reason: str) -> Iterator[Message]:
        """Without a reason it has gone wrong, and alone it will show whether that is its fault."""
        self._refused.add(cell.id)
        yield Message("waiting", cell.id)
        if reason:
            yield _note(cell, reason)

    def _settle(self, cell: Cell, outcome: Record | Failure) -> Iterator[Message]:
        for assignment in self.assignments:
            if cell.id in assignment.left:
                yield from assignment.settle(cell, outcome)


def _note(cell: Cell, reason: str) -> Message:
    return Message("note", cause=hide(alone_note(cell, reason)))


def _answer(training: Dialogue, seats: dict[str, Parcel] | None) -> dict[str, Parcel | str]:
    try:
        answer: dict[str, Parcel | str] | str = training.send(seats)
    except ProcessDiedError as error:
        answer = str(error)
    if isinstance(answer, str):
        raise StackError(answer)
    return answer
