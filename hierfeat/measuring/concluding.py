"""From a launch's board and the store's records to the answer."""

import json
import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hierfeat.environment import hide
from hierfeat.measuring.answers import Measured, Stop, answers, as_json, as_tables
from hierfeat.measuring.board import Board
from hierfeat.measuring.board_files import BoardFiles
from hierfeat.measuring.bulletin import Bulletin
from hierfeat.measuring.definition import Measurement
from hierfeat.measuring.groups import Group
from hierfeat.measuring.ledger import Ledger, read_ledgers
from hierfeat.measuring.order import Order, earlier_runs
from hierfeat.measuring.proposer import propose
from hierfeat.measuring.telling import closing_lines
from hierfeat.measuring.terms import Clock, Ending, Proposal, Run
from hierfeat.store.measurements import stored_measurements
from hierfeat.store.records import Store
from hierfeat.store.writing import write_atomically
from hierfeat.sweeps.sweep import warning_once
from hierfeat.sweeps.tracking.launch import ORDER, Launch

RESUME = "Finished cells are kept, and the same command goes on from them."
OVERRAN = Ending("budget", f"The budget is spent, and the last cells were stopped. {RESUME}")
STALLED = Ending("failed", "The last cells gave no new result, so more would be the same.")
UNDONE = Ending("failed", f"Some of its records have since gone stale, or missing. {RESUME}")
LATE_SECONDS = 90  # that it waits for records which a network file system has yet to show


class Notes:
    """Saves what `fit` needs to read the store as the proposer does."""

    def __init__(self, groups: Sequence[Group], store: Store) -> None:
        self.groups, self.store, earlier = groups, store, stored_measurements([store])
        self.notes = [group.note(Proposal()).following(earlier) for group in groups]
        self._saved = list(earlier)

    def follow(self, proposals: Sequence[Proposal], runs: Sequence[Iterable[Run]]) -> None:
        for index, group in enumerate(self.groups):
            note = group.note(proposals[index], runs[index]).following([self.notes[index]])
            if note != self.notes[index] or note not in self._saved:
                note.save(self.store)
                self._saved.append(note)
            self.notes[index] = note


def answer_from(
    measurement: Measurement,
    ledgers: Sequence[Ledger],
    proposals: Sequence[Proposal],
    stop: Ending | Stop,
) -> list[Measured]:
    """`stop` is the ending of the groups to which the proposer has given none."""
    notes = Notes(measurement.groups, store := measurement.sweep.store)
    notes.follow(proposals, [ledger.runs.values() for ledger in ledgers])
    return answers(store, ledgers, proposals, notes.notes, stop)


def read_board(launch: Launch) -> Board:
    launch.store.check_anchor()
    board = Board(earlier_runs(json.loads((launch.path / ORDER).read_bytes())))
    BoardFiles(launch, board).poll()
    return board


def _record_ids(board: Board) -> set[str]:
    return {run.id for runs in board.runs for run in runs.values() if run.id}


def still_counts(board: Board, ledgers: Sequence[Ledger]) -> bool:
    """Whether none of the records behind its runs has gone stale or missing."""
    return _record_ids(board) <= {key for ledger in ledgers for key in ledger.records}


def conclude(measurement: Measurement, bulletin: Bulletin, stop: Ending | Stop) -> list[Measured]:
    """`stop` is for a launch that has not come to its own end."""
    launch, ended = bulletin.launch, bulletin.ended
    board, store, on_damage = read_board(launch), measurement.sweep.store, warning_once()
    known = _record_ids(board)
    deadline = time.monotonic() + LATE_SECONDS * (launch.settings.kind == "slurm")
    while known - store.listed(known) and time.monotonic() < deadline:
        time.sleep(1)
    ledgers = read_ledgers(measurement.groups, store, on_damage)
    if not still_counts(board, ledgers):
        return answer_from(measurement, ledgers, [Proposal() for _ in ledgers], UNDONE)
    for ledger, runs in zip(ledgers, board.runs, strict=True):
        ledger.runs = runs  # which have the n as they were asked for, and the refusals
    clock = Clock(measurement.budget)
    if ended:
        clock, stop = replace(Clock(*ended["clock"]), first=False), STALLED
    if ended.get("overran"):
        clock, stop = replace(clock, left=0), OVERRAN
    asked = [(ledger.group.question, list(ledger.runs.values())) for ledger in ledgers]
    return answer_from(measurement, ledgers, propose(asked, clock), stop)


def leave_answer(order: Order, bulletin: Bulletin) -> None:
    """Write what the command would have printed, for a user who has detached it."""
    measured = conclude(order.measurement, bulletin, STALLED)
    lines = [
        ("warning: " if level == logging.WARNING else "") + line
        for level, line in closing_lines(measured)
    ]
    text = as_json(measured) if order.as_json else as_tables(measured)
    write_atomically(bulletin.log_path, hide("".join(f"{line}\n" for line in lines) + text))
