"""Which ladders one job takes next. It reads only the board, so it runs in simulations too.

Jobs that see the same runs get the same proposals. So each ladder has an owner, which every job
works out from the ladder and from who is there. Another job takes it only after a wait that is long
enough for it to have seen the owner do so, however late the file system shows that.
"""

import bisect
import itertools
import math
import statistics
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from hierfeat.measuring.board import BEAT_SECONDS, Attempt, Board, Work
from hierfeat.measuring.proposer import Groups, propose
from hierfeat.measuring.terms import Clock, Ladder, Place, Proposal, Question

TURN_SECONDS = 0.1  # that one job waits for another, beyond the file system's lag
CHOOSING_SHARE = 0.07  # of its time, while there is other work to go on with
BATCH_SECONDS = 0.25  # of work for each worker, so that quick cells don't wait for their job
IDLE_SECONDS = 30.0  # after which a job with nothing to do gives up its allocation
GRACE_SHARE, GRACE_SECONDS = 0.25, 5.0  # by which running cells may overrun the budget

Offer = tuple[int, Work]  # with the number that decides its owner


@dataclass
class Chooser:
    board: Board
    job: int
    questions: Sequence[Question]
    budget: float
    # For each group and each kind of earlier failure, its cells, the smallest first.
    retries: Sequence[Sequence[Sequence[Place]]] = ()
    propose: Callable[[Groups, Clock], list[Proposal]] = propose
    timer: Callable[[], float] = time.perf_counter
    lag: float = 0.0
    proposals: Sequence[Proposal] = ()
    clock: Clock = field(default_factory=lambda: Clock(0))
    cost: float = 0.0  # the seconds that the last proposals took
    _wanted: list[Offer] = field(default_factory=list)
    _spare: list[Offer] = field(default_factory=list)
    _awaited: dict[tuple[int, float], list[Work]] = field(default_factory=dict)  # by group and d
    _version: int = -1
    _asked: float = -math.inf
    _offered: dict[int, float] = field(default_factory=dict)  # since when, for each number
    _free_since: float = math.inf
    _idle_since: float = math.inf

    @property
    def me(self) -> Attempt:
        return self.board.latest[self.job]

    @property
    def _turn(self) -> float:
        return TURN_SECONDS + 1.1 * self.lag

    def refresh(self, now: float) -> bool:
        """Ask the proposer again if that is worth its time, and return whether it was."""
        board, age = self.board, now - self._asked
        is_news = board.version != self._version and self._has_an_answer()
        is_old = age > max(BEAT_SECONDS, self.budget / 100)
        if not (is_news or is_old) or (board.pending and age * CHOOSING_SHARE < self.cost):
            return False
        began, workers = self.timer(), sum(attempt.slots for attempt in board.live(now))
        # While many workers wait for one run, they may as well try what could be wanted next.
        pause = statistics.fmean(board.seconds) if workers > 2 and board.seconds else 0.0
        left = max(0.0, self.budget - board.spent(now))
        first = not (board.finished or board.pending)
        self.clock = Clock(left, workers, self.cost + self._turn + pause, first)
        runs = (list(each.values()) for each in board.runs)
        self.proposals = self.propose(list(zip(self.questions, runs, strict=True)), self.clock)
        self._wanted = self._offers(self._again()) or self._offers(self._proposed("ladders"))
        self._spare = self._offers(self._proposed("spare"))
        self._awaited = {}
        for _, work in self._wanted:
            self._awaited.setdefault((work.group, work.ladder.d), []).append(work)
        numbers = (number for number, _ in (*self._wanted, *self._spare))
        self._offered = {number: self._offered.get(number, now) for number in numbers}
        self._version, self._asked, self.cost = board.version, now, self.timer() - began
        return True

    def _has_an_answer(self) -> bool:
        """Whether all that was wanted at some d has come, or there is nothing left to take."""
        for works in self._awaited.values():
            while works and self.board.has_shown(works[-1]):
                works.pop()
        can_go_on = self._wanted or (self._spare and self.board.pending)
        return not (all(self._awaited.values()) and can_go_on)

    def _proposed(self, kind: str) -> Iterator[Work]:
        """The groups take turns, and the one that has had the least time begins."""
        spent = [sum(run.seconds for run in runs.values()) for runs in self.board.runs]
        lists = [
            [Work(index, ladder, bool(proposal.rising)) for ladder in getattr(proposal, kind)]
            for index, proposal in sorted(enumerate(self.proposals), key=lambda x: spent[x[0]])
        ]
        return filter(None, itertools.chain(*itertools.zip_longest(*lists)))

    def _again(self) -> Iterator[Work]:
        """The smallest cell of each kind of earlier failure and, if it now works, the others."""
        for group, kinds in enumerate(self.retries):
            for places in kinds:
                is_cured = not math.isnan(self.board.runs[group][places[0]].value)
                for d, n, seed, values, length in places if is_cured else places[:1]:
                    yield Work(group, Ladder(d, seed, values, (n,), length=length))

    def _offers(self, works: Iterator[Work]) -> list[Offer]:
        return [(self._number(work), work) for work in works if work.key not in self.board.finished]

    def _number(self, work: Work) -> int:
        """Ladders that would share a stack have the same."""
        ladder, stack = work.ladder, self.questions[work.group].stack
        own = (ladder.seed // (stack // 2),) if stack > 1 else (ladder.seed, *ladder.values)
        numbers = (work.group, ladder.d, ladder.length, *own)
        return zlib.crc32(repr(list(map(float, numbers))).encode())

    def _is_open(self, work: Work) -> bool:
        return not (self.board.is_taken(work) or self.board.has_shown(work))

    def take(self, now: float, free: int) -> list[Work]:
        """Return ladders for this many free workers. They must go on the board at once."""
        self._free_since = min(self._free_since, now) if free else math.inf
        works = self._choose(now, free) if free else []
        self._idle_since = math.inf if works or self.me.held else min(self._idle_since, now)
        if works:
            self._free_since = math.inf
        return works

    def _choose(self, now: float, free: int) -> list[Work]:
        orphans = self._offers(claim.work for claim in self.board.orphans(now))
        for number, _ in orphans:
            self._offered.setdefault(number, now)
        self._wanted = [offer for offer in self._wanted if self._is_open(offer[1])]
        wanted = [x for x in (*orphans, *self._wanted) if self._needs(x[1]) <= self.me.reach]
        if works := self._filling(self._mine(wanted, now), free, BATCH_SECONDS):
            return works
        if any(self._turn < work.ladder.seconds / 10 for _, work in wanted):
            return []  # its turn will come soon
        self._spare = [offer for offer in self._spare if self._is_open(offer[1])]
        spare = [x for x in self._spare if self._needs(x[1]) <= self.me.reach]
        worthwhile = [x for x in spare if x[1].ladder.seconds > CHOOSING_SHARE * self.cost]
        return self._filling(self._mine(worthwhile, now), free, 0)

    def _needs(self, work: Work) -> float:
        return self.questions[work.group].fixed_d or work.ladder.d

    def _mine(self, offers: Sequence[Offer], now: float) -> list[Offer]:
        """Those that it owns or, without any, those whose turn has come to it."""
        live, rings = self.board.live(now), {}
        for d in {self._needs(work) for _, work in offers}:
            ring = [attempt for attempt in live if attempt.reach >= d or attempt is self.me]
            idle = [i for i, attempt in enumerate(ring) if attempt.held < attempt.slots]
            rings[d] = len(ring), ring.index(self.me), idle
        own, others = list[Offer](), list[Offer]()
        for offer in offers:
            count, place, _ = rings[self._needs(offer[1])]
            (own if offer[0] % count == place else others).append(offer)
        if own or now - self._free_since < self._turn:  # until others can see that it is free
            return own
        ripe = []
        for number, work in others:
            count, place, idle = rings[self._needs(work)]
            owner = number % count
            ahead = bisect.bisect_left(idle, place) - bisect.bisect_left(idle, owner)
            ahead += len(idle) * (place < owner)
            # An owner whose ladders are short will be free again before we could hear of it.
            turns = 1 + ahead + 3 * (work.ladder.seconds < 5 * self.lag)
            if now - self._offered[number] >= turns * self._turn:
                ripe.append(((place - owner) % count, (number, work)))
        return [offer for _, offer in sorted(ripe, key=lambda pair: pair[0])]

    def _filling(self, offers: Sequence[Offer], free: int, seconds: float) -> list[Work]:
        """The first that fill the free workers, or their stacks, for at least these seconds."""
        units: dict[int, list[Work]] = {}
        for number, work in offers:
            units.setdefault(number, []).append(work)
        taken: list[Work] = []
        room: dict[tuple[int, float], int] = {}  # in the stacks that have been begun
        for unit in units.values():
            group, d, stack = unit[0].group, unit[0].ladder.d, self.questions[unit[0].group].stack
            if room.get((group, d), 0) <= 0:
                if free <= 0 and seconds <= 0:
                    continue
                free, room[group, d] = free - 1, stack
            room[group, d] -= sum(1 if x.ladder.rungs else len(x.ladder.n) for x in unit)
            seconds -= sum(work.ladder.seconds for work in unit) / self.me.slots
            taken += unit
        return taken

    @property
    def has_finished(self) -> bool:
        """Nothing is wanted, and every ladder that was begun has been counted."""
        is_current = self._version == self.board.version
        return is_current and not (self.board.pending or self._wanted)

    def has_overrun(self, now: float) -> bool:
        return self.board.spent(now) > self.budget + max(GRACE_SECONDS, GRACE_SHARE * self.budget)

    def is_needless(self, now: float) -> bool:
        """Whether it has long been idle, and what is left is in other hands or beyond its reach."""
        if now - self._idle_since < IDLE_SECONDS + 5 * self._turn:
            return False
        me, recent = self.me, 3 * BEAT_SECONDS + self._turn
        # Of the idle jobs that may be needed next, the first stays.
        heard = (x for x in self.board.live(now) if now - x.heard < recent)
        others = (x for x in heard if x.held or x.job < self.job)
        claims = self.board.pending.values()
        within_reach = any(self._needs(claim.work) <= me.reach for claim in claims)
        return not within_reach or any(other.reach >= me.reach for other in others)
