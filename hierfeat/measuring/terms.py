"""What the proposer is given and gives back. Nothing here knows of stores, cells or clusters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hierfeat.analysis.estimation.criteria import Threshold
from hierfeat.analysis.estimation.exponents import Exponent

Values = tuple[float, ...]  # of the tuned keys, in the order of `Question.tuned`
Reason = Literal["precision", "budget", "bend", "floor", "ran_out", "failed"]


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    step: int | None = None  # where it is set, the values are its multiples


@dataclass(frozen=True)
class Question:
    """One group's k."""

    metric: str
    threshold: Threshold
    d: Interval | tuple[int, ...]
    tuned: Mapping[str, Interval] = field(default_factory=dict)
    rising: bool | None = None  # None leaves it to the runs
    success_rate: float | None = None
    precision: float = 0.1
    pilot_seeds: int | None = None  # for a noisy method. None tunes on two or three.


class Run(NamedTuple):
    d: int
    n: int  # as it was asked for
    seed: int
    values: Values
    value: float  # of the metric: infinite where it diverged, and NaN where it has no result
    seconds: float = 0.0
    cause: str = ""  # why it has no result: it failed, was lost, or was refused


@dataclass(frozen=True)
class Ladder:
    """One seed's cells. They run upwards, until `rungs` in a row have reached `threshold`."""

    d: int
    seed: int
    values: Values
    n: tuple[int, ...]  # which may hold n that have been run, as those count towards `rungs`
    rungs: int | None = None  # None runs them all
    threshold: float = 0.0


@dataclass(frozen=True)
class Clock:
    left: float  # seconds of the budget
    workers: int = 1
    overhead: float = 0.0  # the seconds that a round takes to start, which makes rounds larger


@dataclass(frozen=True)
class Ending:
    reason: Reason
    message: str  # a sentence or two for the user


@dataclass(frozen=True)
class Proposal:
    """The next round's ladders, or else why there are none. And what is known so far."""

    ladders: Sequence[Ladder] = ()
    ending: Ending | None = None
    rising: bool | None = None  # None only while no ladder has `rungs`
    chosen: Mapping[int, Values] = field(default_factory=dict)  # at each d whose tuning has ended
    exponents: Mapping[str, tuple[float, float, float]] = field(default_factory=dict)  # of each key
    warnings: Sequence[str] = ()
    fit: Exponent | None = None
    seconds: float = 0.0  # that the ladders are expected to take, added up
