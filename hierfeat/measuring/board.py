"""What a measurement's jobs have told one another: who is there, and who has taken which ladder.

A finished ladder is kept from the proposer until every ladder that was taken before it, at its d,
has finished too. Otherwise quick runs would count sooner than slow ones, and a run's time often
depends on its outcome.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from typing import Any, NamedTuple

from hierfeat.measuring.terms import Ladder, Place, Run
from hierfeat.sweeps.tracking.survey import SILENCE_SECONDS

BEAT_SECONDS = 5.0  # between a job's signs of life

Event = Mapping[str, Any]


class Work(NamedTuple):
    group: int
    ladder: Ladder
    rising: bool = False

    @property
    def key(self) -> tuple[Any, ...]:
        ladder = self.ladder
        return self.group, ladder.d, ladder.seed, ladder.values, ladder.length, ladder.n

    @property
    def places(self) -> list[Place]:
        ladder = self.ladder
        return [(ladder.d, n, ladder.seed, ladder.values, ladder.length) for n in ladder.n]

    def to_json(self) -> list[Any]:
        return [self.group, astuple(self.ladder), self.rising]

    @classmethod
    def from_json(cls, content: Sequence[Any]) -> "Work":
        group, (d, seed, values, n, *others), rising = content
        return cls(group, Ladder(d, seed, tuple(values), tuple(n), *others), rising)


@dataclass
class Attempt:
    """A job, from a start until it leaves."""

    job: int
    slots: int  # its workers
    reach: float  # the largest d that it has the resources for
    joined: float  # by its own clock, as is `last`
    last: float
    heard: float  # by the reader's clock
    process: Mapping[str, Any] | None = None
    has_left: bool = False
    held: int = 0  # the ladders that it has yet to finish
    has_worked: bool = False


@dataclass
class Claim:
    work: Work
    time: float
    holders: list[Attempt] = field(default_factory=list)


class Board:
    """Each job's events come in order, but one job's may come before earlier ones of another."""

    def __init__(self, earlier: Sequence[Iterable[Run]]) -> None:
        self.runs = [{run.place: run for run in runs} for runs in earlier]  # by group
        self._owners = [{run.id: run.place for run in runs.values()} for runs in self.runs]
        self.attempts: list[Attempt] = []
        self.latest: dict[int, Attempt] = {}
        self.pending: dict[tuple[Any, ...], Claim] = {}
        self.finished: set[tuple[Any, ...]] = set()
        self.taken: set[tuple[int, Place]] = set()  # the cells of pending and hidden ladders
        self.seconds: deque[float] = deque(maxlen=64)  # of the last runs
        self.version = 0  # it grows whenever `runs` changes
        self._hidden: dict[tuple[int, float], list[tuple[Claim, list[Run]]]] = defaultdict(list)

    def apply(self, job: int, event: Event, now: float) -> None:
        kind, time = event["event"], event["time"]
        if kind == "join":
            if job in self.latest:
                self.latest[job].has_left = True
            facts = (
                event["slots"],
                event["reach"] or math.inf,
                time,
                time,
                now,
                event.get("process"),
            )
            self.attempts.append(Attempt(job, *facts))
            self.latest[job] = self.attempts[-1]
        if not (attempt := self.latest.get(job)):
            return  # it was stopped before it had joined
        attempt.last, attempt.heard = time, now
        if kind == "leave":
            attempt.has_left = True
        elif kind == "take":
            for work in map(Work.from_json, event["ladders"]):
                self._take(attempt, work, time)
        elif kind == "done":
            attempt.held -= 1
            self._finish(Work.from_json(event["ladder"]), list(map(Run.from_json, event["runs"])))

    def _take(self, attempt: Attempt, work: Work, time: float) -> None:
        attempt.held, attempt.has_worked = attempt.held + 1, True
        if work.key not in self.finished:
            claim = self.pending.setdefault(work.key, Claim(work, time))
            claim.time = min(claim.time, time)
            claim.holders.append(attempt)
            self.taken.update((work.group, place) for place in work.places)

    def _finish(self, work: Work, runs: list[Run]) -> None:
        if claim := self.pending.pop(work.key, None):
            self.finished.add(work.key)
            self._hidden[work.group, work.ladder.d].append((claim, runs))
            self.seconds.extend(run.seconds for run in runs)

    def reveal(self) -> None:
        """Add to `runs` those that wait for no earlier ladder."""
        first: dict[tuple[int, float], float] = {}
        for claim in self.pending.values() if self._hidden else ():
            where = claim.work.group, claim.work.ladder.d
            first[where] = min(first.get(where, math.inf), claim.time)
        for where in list(self._hidden):
            waiting = []
            for claim, runs in self._hidden.pop(where):
                if claim.time < first.get(where, math.inf):
                    self._add(claim.work, runs)
                else:
                    waiting.append((claim, runs))
            if waiting:
                self._hidden[where] = waiting

    def _add(self, work: Work, runs: Sequence[Run]) -> None:
        self.version += 1
        self.taken.difference_update((work.group, place) for place in work.places)
        known, owners = self.runs[work.group], self._owners[work.group]
        for run in runs:
            # Counted twice, one run would pass for two that agree.
            if run.id and (owner := owners.setdefault(run.id, run.place)) != run.place:
                cause = f"the trainer takes n={run.n} as it does n={owner[1]}"
                known.setdefault(run.place, Run.without_result(run.place, cause, refused=True))
            elif run.place not in known or math.isnan(known[run.place].value):
                known[run.place] = run

    def is_taken(self, work: Work) -> bool:
        """Whether some of its cells are in a ladder whose runs are still to be shown."""
        return any((work.group, place) in self.taken for place in work.places)

    def has_shown(self, work: Work) -> bool:
        """Whether `runs` has what came of it, or of a ladder that overlaps it."""
        known = self.runs[work.group]
        has_result = any(place in known and not known[place].cause for place in work.places)
        return (has_result or work.key in self.finished) and not self.is_taken(work)

    def is_live(self, attempt: Attempt, now: float) -> bool:
        return not attempt.has_left and now - attempt.heard < SILENCE_SECONDS

    def live(self, now: float) -> list[Attempt]:
        return [x for _, x in sorted(self.latest.items()) if self.is_live(x, now)]

    def orphans(self, now: float) -> list[Claim]:
        """The ladders whose jobs have gone. Slow ones are the likeliest, so they must be run."""
        claims = self.pending.values()
        return [x for x in claims if not any(self.is_live(each, now) for each in x.holders)]

    def spent(self, now: float) -> float:
        """The seconds in which some job has been running, but for those that found no work."""
        total, end = 0.0, -math.inf
        working = (attempt for attempt in self.attempts if attempt.has_worked)
        for attempt in sorted(working, key=lambda attempt: attempt.joined):
            is_recent = not attempt.has_left and now - attempt.heard < 2 * BEAT_SECONDS
            last = max(attempt.last, now) if is_recent else attempt.last
            total += max(0.0, last - max(attempt.joined, end))
            end = max(end, last)
        return total
