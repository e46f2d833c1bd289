"""The part of a measurement's job that chooses its cells, and tells the other jobs of them."""

import contextlib
import math
import time
from collections.abc import Sequence
from dataclasses import asdict, astuple

from hierfeat.cells.cell import Cell
from hierfeat.cells.host import gpus
from hierfeat.measuring.board import BEAT_SECONDS, Board, Work
from hierfeat.measuring.board_files import BoardFiles
from hierfeat.measuring.bulletin import Bulletin
from hierfeat.measuring.choosing import Chooser
from hierfeat.measuring.concluding import OVERRAN, STALLED, Notes, leave_answer
from hierfeat.measuring.errands import Errand
from hierfeat.measuring.order import Order
from hierfeat.measuring.telling import Overheard, failure_lines, progress_line, state_of
from hierfeat.messages import log
from hierfeat.sweeps import slurm
from hierfeat.sweeps.backends.local import Local
from hierfeat.sweeps.execution.assignment import UNSETTLED, Message
from hierfeat.sweeps.execution.feeding import Parting
from hierfeat.sweeps.execution.requeue import TOO_LONG
from hierfeat.sweeps.planning.cluster import LocalCluster
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.sweep import backend_for
from hierfeat.sweeps.tracking.journal import read_journal
from hierfeat.sweeps.tracking.launch import Launch, Process
from hierfeat.sweeps.tracking.survey import survey

READING_SHARE = 0.02  # of its time, that an idle job spends on the others' files
SPENT = "the budget was spent"


class Steward:
    def __init__(self, launch: Launch, index: int, slots: int, process: Process) -> None:
        self.launch, self.index, self.bulletin = launch, index, Bulletin(launch)
        gpus.only_plans.set(launch.settings.device != "cuda")
        self._overheard = Overheard()
        log.addHandler(self._overheard)
        self.order = order = Order.read(launch)
        self.groups, sweep = order.measurement.groups, order.measurement.sweep
        self.board = Board(order.runs)
        self.files = BoardFiles(launch, self.board)
        questions = [group.question for group in self.groups]
        self.chooser = Chooser(
            self.board, index, questions, order.measurement.budget, order.retries
        )
        self.notes = Notes(self.groups, launch.store)
        self._backends = backend_for(sweep, log.debug), Local(sweep, log.debug, LocalCluster())
        self._errands: dict[str, list[Errand]] = {}  # by the IDs of the cells that they wait for
        self._next_poll, self._progress, self._is_over = 0.0, dict[str, object](), False
        self._first: dict[int, set[object]] = {}  # the ladders that each group wanted first
        self._unreported: dict[int, str] = {}  # the error, where some cells lack the metric
        self._wait_for(order.after)
        self.files.poll()
        reach = launch.settings.reaches[index] if launch.settings.reaches else None
        joining = {"event": "join", "slots": slots, "reach": reach, "process": asdict(process)}
        self.files.tell(index, joining)

    def _wait_for(self, name: str) -> None:
        with contextlib.suppress(OSError):  # it has been withdrawn
            while name and survey([Launch.read(self.launch.path.parents[1] / name)])[0].alive:
                time.sleep(1)

    def exchange(self, messages: Sequence[Message], free: int) -> list[Curve] | Parting:
        """Given what the workers have done, return curves for those that are free."""
        chooser, curves = self.chooser, self._settle(messages)
        if time.time() - chooser.me.last > BEAT_SECONDS:
            self.files.tell(self.index, {"event": "beat"})
            self._poll()
        if self._is_over:  # another job has found that, which this one's own clock might not
            if self.bulletin.ended.get("overran"):
                return Parting(SPENT)
            return curves if self._is_awaited() else Parting(None)
        if free and (messages or time.time() >= self._next_poll):
            self._poll()
            if chooser.refresh(time.time()):
                if error := self._lacking_metric():
                    self.launch.halt(error)
                    return Parting(error)
                self._report()
                self._poll()  # so that a ladder is taken just after it was seen to be open
            if self._is_over:
                return curves
            curves += self._take(chooser.take(time.time(), free))
            if chooser.has_finished:
                return self._conclude(overran=False)
            if chooser.is_needless(time.time()):
                return Parting("its job had nothing to do", comes_back=True)
        return self._conclude(overran=True) if chooser.has_overrun(time.time()) else curves

    def _is_awaited(self) -> bool:
        """Whether it has a ladder that no job has finished."""
        errands = (errand for each in self._errands.values() for errand in each)
        return any(errand.work.key in self.board.pending for errand in errands)

    def _poll(self) -> None:
        began = time.time()
        self.files.poll()
        self._is_over = self.launch.is_concluded()
        self.chooser.lag = self.files.lag
        self._next_poll = began + max((time.time() - began) / READING_SHARE, self.files.lag / 10)

    def _check(self, cell: Cell) -> None:
        for backend in self._backends:  # the keys, and then the machine that the job has got
            backend.check([cell])

    def _take(self, works: Sequence[Work]) -> list[Curve]:
        if not works:
            return []
        claims = (self.board.pending.get(work.key) for work in works)
        gone = {attempt.job for claim in claims if claim for attempt in claim.holders}
        lost = (read_journal(self.launch.journal_path(job)).lost for job in gone)
        hopeless = {key: cause for each in lost for key, cause in each.items() if cause == TOO_LONG}
        self.files.tell(self.index, {"event": "take", "ladders": [x.to_json() for x in works]})
        errands = [Errand(work, self.groups[work.group], self._check, hopeless) for work in works]
        self.launch.add_curves(self.index, [errand.curve for errand in errands if errand.left])
        self._finish([errand for errand in errands if not errand.left])
        return [self._await(errand, errand.curve) for errand in errands if errand.left]

    def _await(self, errand: Errand, curve: Curve) -> Curve:
        for key in errand.left:
            self._errands.setdefault(key, []).append(errand)
        return curve

    def _settle(self, messages: Sequence[Message]) -> list[Curve]:
        """Return the curves that are to be tried again."""
        finished, again = [], []
        for event, key, cause in (x for x in messages if x.cell and x.event not in UNSETTLED):
            for errand in self._errands.pop(key, []):
                errand.settle(event, key, cause, self.launch.store)
                if key in errand.left:
                    self._errands.setdefault(key, []).append(errand)
                elif not errand.left and (curve := errand.second_try()):
                    again.append(self._await(errand, curve))
                elif not errand.left:
                    finished.append(errand)
        self._finish(finished)
        return again

    def _finish(self, errands: Sequence[Errand]) -> None:
        events = [{"event": "done", "ladder": x.work.to_json(), "runs": x.runs} for x in errands]
        if events:
            self.files.tell(self.index, *events)
            self._next_poll = 0.0
        for errand in errands:
            if message := errand.unreported():
                self._unreported[errand.work.group] = message

    def _lacking_metric(self) -> str | None:
        """The error, if a group's first request is answered, and no run has given the metric."""
        for group, proposal in enumerate(self.chooser.proposals):
            wanted: set[object] = {Work(group, ladder).key for ladder in proposal.ladders}
            first, runs = self._first.setdefault(group, wanted), self.board.runs[group].values()
            is_lacking = group in self._unreported and first.isdisjoint(wanted)
            if is_lacking and not any(math.isfinite(run.value) for run in runs):
                return self._unreported[group]
        return None

    def _report(self) -> None:
        chooser, runs = self.chooser, [list(each.values()) for each in self.board.runs]
        self.notes.follow(chooser.proposals, runs)
        facts = list(zip(self.groups, chooser.proposals, runs, strict=True))
        progress: dict[str, object] = {
            "states": [state_of(*each[:2]) for each in facts],
            "lines": [progress_line(*each, chooser.clock) for each in facts],
            "causes": failure_lines(self.groups, runs),
            "notes": [[level, text] for text, level in self._overheard.levels.items()],
        }
        if progress != self._progress:
            self._progress = progress
            self.bulletin.tell_progress(progress)

    def _conclude(self, *, overran: bool) -> Parting:
        stop, chooser = OVERRAN if overran else STALLED, self.chooser
        pairs = zip(self.groups, chooser.proposals, strict=False)
        line = "; ".join(f"{state_of(*pair)} ({(pair[1].ending or stop).reason})" for pair in pairs)
        is_first = not self.bulletin.ended
        self.bulletin.tell_end(astuple(chooser.clock), overran, line)
        if self.launch.settings.kind == "slurm":
            with contextlib.suppress(slurm.SlurmError):  # if not, they end as soon as they start
                slurm.withdraw(self.launch.slurm_ids())
        if is_first and self.bulletin.heading.get("detached"):
            leave_answer(self.order, self.bulletin)
        return Parting(SPENT if overran else None)
