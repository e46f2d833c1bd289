"""The loop of `measure`: propose cells, run them as a launch, and go on until every group ends."""

import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from hierfeat.errors import InputError
from hierfeat.measuring.answers import Measured, Stop, answers
from hierfeat.measuring.definition import Measurement
from hierfeat.measuring.heartbeat import Heartbeat, entries
from hierfeat.measuring.launcher import Launcher
from hierfeat.measuring.ledger import Ledger, read_ledgers
from hierfeat.measuring.proposer import propose
from hierfeat.measuring.rounds import Round
from hierfeat.measuring.telling import failure_line, progress_line, state_of
from hierfeat.measuring.terms import Clock, Ending, Proposal
from hierfeat.messages import log
from hierfeat.store.measurements import StoredMeasurement, stored_measurements
from hierfeat.store.records import Store
from hierfeat.sweeps.sweep import warning_once
from hierfeat.sweeps.tracking.journal import cause_pattern
from hierfeat.sweeps.tracking.launch import Process, launch_paths
from hierfeat.sweeps.tracking.survey import read_launches

MOST_CAUSES = 3  # of failures, that are shown for each group
_RESUME = "Finished cells are kept, and the same command goes on from them."
INTERRUPTED = Stop("interrupted", f"It was interrupted. {_RESUME}")
CANCELLED = Stop("cancelled", f"It was cancelled. {_RESUME}")
OVERRAN = Ending("budget", f"The budget is spent, and the last round was stopped. {_RESUME}")
STALLED = Ending("failed", "A round gave no new result, so another would be the same.")


def run_measurement(measurement: Measurement, command: str) -> list[Measured]:
    """Ctrl-C doesn't raise: the groups that hadn't ended get the ending INTERRUPTED."""
    store = measurement.sweep.store
    is_new = not store.path.exists()
    loop = _Loop(measurement, read_ledgers(measurement.groups, store, warning_once()))
    measurement.prepare_store()
    try:
        with Heartbeat(store, command) as heartbeat:
            stop = loop.run(heartbeat)
            heartbeat.say(loop.last_line(stop))
    except KeyboardInterrupt:
        stop = INTERRUPTED
    except InputError:
        if is_new and not any(ledger.has_results for ledger in loop.ledgers):
            _remove_own(store, loop.ledgers)
        raise
    return answers(store, loop.ledgers, loop.proposals, loop.notes, stop)


def _remove_own(store: Store, ledgers: Sequence[Ledger]) -> None:
    """Bad input leaves nothing behind, even where only a first round could show it."""
    on_damage = warning_once()
    users = [launch.settings.launcher for launch in read_launches(launch_paths(store), on_damage)]
    users += [entry.process for entry in entries(store, on_damage)]
    ours = {key for ledger in ledgers for key in ledger.records}
    if set(users) <= {Process.current()} and all(x.id in ours for x in store.records(on_damage)):
        shutil.rmtree(store.path, ignore_errors=True)


class _Loop:
    def __init__(self, measurement: Measurement, ledgers: list[Ledger]) -> None:
        self.measurement, self.ledgers = measurement, ledgers
        self.proposals: Sequence[Proposal] = [Proposal() for _ in ledgers]
        earlier = stored_measurements([measurement.sweep.store])
        self.notes = [x.group.note(Proposal()).following(earlier) for x in ledgers]
        self._saved: dict[int, StoredMeasurement] = {}
        self._told: dict[int, str] = {}
        self._causes: set[tuple[int, str]] = set()

    def run(self, heartbeat: Heartbeat) -> Ending | Stop:
        """Return the ending of the groups to which the proposer has given none."""
        with closing(Launcher(self.measurement, heartbeat.cancelled)) as launcher:
            return self._rounds(launcher, heartbeat)

    def _rounds(self, launcher: Launcher, heartbeat: Heartbeat) -> Ending | Stop:
        self._try_failures_again(launcher)
        progress = None
        while True:
            clock = replace(launcher.clock(), first=progress is None)
            asked = [(x.group.question, list(x.runs.values())) for x in self.ledgers]
            self._adopt(propose(asked, clock))
            self._tell_causes()
            if not any(proposal.ladders for proposal in self.proposals):
                return STALLED
            if heartbeat.cancelled():
                return CANCELLED
            if launcher.overran:
                return OVERRAN
            before, progress = progress, sum(ledger.progress for ledger in self.ledgers)
            if progress == before:
                return STALLED
            self._tell(heartbeat, clock)
            Round(launcher).run(self.ledgers, self.proposals)

    def _try_failures_again(self, launcher: Launcher) -> None:
        """Run the smallest cell of each kind of failure. If it now works, run the others too."""
        ledgers = self.ledgers
        first = [Proposal(x.try_again([each[0] for each in x.earlier.values()])) for x in ledgers]
        Round(launcher).run(ledgers, first)
        others = []
        for ledger in ledgers:
            works = {place for place, _ in ledger.records.values()}
            cured = [x for each in ledger.earlier.values() if each[0] in works for x in each[1:]]
            others.append(Proposal(ledger.try_again(cured)))
        Round(launcher).run(ledgers, others)

    def last_line(self, stop: Ending | Stop) -> str:
        pairs = zip(self.ledgers, self.proposals, strict=True)
        return "; ".join(f"{state_of(*pair)} ({(pair[1].ending or stop).reason})" for pair in pairs)

    def _adopt(self, proposals: Sequence[Proposal]) -> None:
        """Save what `fit` needs to read the store as the proposer does."""
        for index, (ledger, proposal) in enumerate(zip(self.ledgers, proposals, strict=True)):
            note = ledger.group.note(proposal, ledger.runs.values())
            stored = self.notes[index] = note.following([self.notes[index]])
            if self._saved.get(index) != stored:
                stored.save(self.measurement.sweep.store)
                self._saved[index] = stored
        self.proposals = proposals

    def _tell_causes(self) -> None:
        """Show each new kind of failure as soon as it is seen."""
        for index, ledger in enumerate(self.ledgers):
            for run in ledger.failures:
                if (kind := (index, cause_pattern(run.cause))) not in self._causes:
                    self._causes.add(kind)
                    if len(self._causes) <= MOST_CAUSES * len(self.ledgers):
                        log.info(failure_line(ledger, run))

    def _tell(self, heartbeat: Heartbeat, clock: Clock) -> None:
        lines = []
        for index, (ledger, proposal) in enumerate(zip(self.ledgers, self.proposals, strict=True)):
            state = state_of(ledger, proposal)
            lines.append(progress_line(state, ledger, proposal, clock))
            if self._told.get(index) != state:
                log.info(lines[-1])
                self._told[index] = state
        heartbeat.say("; ".join(lines))
