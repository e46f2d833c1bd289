"""The loop of `measure`: propose cells, run them as a launch, and go on until every group ends."""

import shutil
from collections.abc import Sequence
from contextlib import closing

from hierfeat.errors import InputError
from hierfeat.measuring.answers import Measured, Stop, answers
from hierfeat.measuring.definition import Measurement
from hierfeat.measuring.heartbeat import Heartbeat, entries
from hierfeat.measuring.launcher import Launcher
from hierfeat.measuring.ledger import Ledger, read_ledgers
from hierfeat.measuring.proposer import propose
from hierfeat.measuring.rounds import Round
from hierfeat.measuring.telling import progress_line, state_of
from hierfeat.measuring.terms import Ending, Proposal
from hierfeat.messages import log
from hierfeat.store.measurements import StoredMeasurement
from hierfeat.store.records import Store
from hierfeat.sweeps.sweep import warning_once
from hierfeat.sweeps.tracking.launch import Process, launch_paths
from hierfeat.sweeps.tracking.survey import read_launches

_RESUME = "Finished cells are kept, and the same command goes on from them."
INTERRUPTED = Stop("interrupted", f"It was interrupted. {_RESUME}")
CANCELLED = Stop("cancelled", f"It was cancelled. {_RESUME}")
OVERRAN = Ending("budget", f"The budget is spent, and the last round was stopped. {_RESUME}")
STALLED = Ending("failed", "A round gave no new result, so another would be the same.")


def run_measurement(measurement: Measurement, command: str) -> list[Measured]:
    """Ctrl-C doesn't raise: the groups that hadn't ended get the ending INTERRUPTED."""
    store = measurement.sweep.store
    is_new = not store.path.exists()
    loop = _Loop(measurement, read_ledgers(measurement.groups, store.records(warning_once())))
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
    return answers(loop.ledgers, loop.proposals, stop)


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
        self._saved: dict[int, StoredMeasurement] = {}
        self._told: dict[int, str] = {}

    def run(self, heartbeat: Heartbeat) -> Ending | Stop:
        """Return the ending of the groups to which the proposer has given none."""
        with closing(Launcher(self.measurement, heartbeat.cancelled)) as launcher:
            return self._rounds(launcher, heartbeat)

    def _rounds(self, launcher: Launcher, heartbeat: Heartbeat) -> Ending | Stop:
        progress = None
        while True:
            clock = launcher.clock()
            asked = [(x.group.question, list(x.runs.values())) for x in self.ledgers]
            self._adopt(propose(asked, clock))
            if not any(proposal.ladders for proposal in self.proposals):
                return STALLED
            if heartbeat.cancelled():
                return CANCELLED
            if launcher.overran:
                return OVERRAN
            before, progress = progress, sum(ledger.progress for ledger in self.ledgers)
            if progress == before:
                return STALLED
            self._tell(heartbeat, clock.left)
            Round(launcher).run(self.ledgers, self.proposals)

    def last_line(self, stop: Ending | Stop) -> str:
        pairs = zip(self.ledgers, self.proposals, strict=True)
        return "; ".join(f"{state_of(*pair)} ({(pair[1].ending or stop).reason})" for pair in pairs)

    def _adopt(self, proposals: Sequence[Proposal]) -> None:
        """Save what `fit` needs to read the store as the proposer does."""
        for index, (ledger, proposal) in enumerate(zip(self.ledgers, proposals, strict=True)):
            stored = ledger.group.note(proposal)
            if self._saved.get(index) != stored:
                stored.save(self.measurement.sweep.store)
                self._saved[index] = stored
        self.proposals = proposals

    def _tell(self, heartbeat: Heartbeat, left: float) -> None:
        lines = []
        for index, (ledger, proposal) in enumerate(zip(self.ledgers, self.proposals, strict=True)):
            state = state_of(ledger, proposal)
            lines.append(progress_line(state, ledger, left))
            if self._told.get(index) != state:
                log.info(lines[-1])
                self._told[index] = state
        heartbeat.say("; ".join(lines))
