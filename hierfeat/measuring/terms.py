"""What the proposer is given and gives back. Nothing here knows of stores, cells or clusters."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from hierfeat.analysis.estimation.criteria import Threshold
from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.store.limits import LENGTH
from hierfeat.store.measurements import is_pilot

Values = tuple[float, ...]  # of the tuned keys, in the order of `Question.tuned`
# d, n as it was asked for, the seed, the tuned values and the length of training
Place = tuple[float, int, int, Values, int]
Reason = Literal["precision", "budget", "bend", "floor", "ran_out", "failed"]


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    step: int | None = None  # where it is set, the values are its multiples


@dataclass(frozen=True)
class Question:
    """One group's k. Throughout the proposer, d stands for the value of `axis`."""

    metric: str
    threshold: Threshold
    d: Interval | tuple[float, ...]
    tuned: Mapping[str, Interval] = field(default_factory=dict)
    rising: bool | None = None  # None leaves it to the runs
    success_rate: float | None = None
    precision: float = 0.1
    pilot_seeds: int | None = None  # the fewest to tune on
    axis: str = "d"
    fixed_d: int | None = None  # the true d, where another key is the axis
    one_seed: bool = False  # whether every seed gives the same curve
    lengthens: bool = False  # whether the length of training is the proposer's to choose
    stack: int = 1  # the cells of one d that a worker trains together

    @property
    def chosen_keys(self) -> tuple[str, ...]:
        return (*self.tuned, *[LENGTH] * self.lengthens)


class Run(NamedTuple):
    d: float
    n: int  # as it was asked for
    seed: int
    values: Values
    value: float  # of the metric: infinite where it diverged, and NaN where it has no result
    seconds: float = 0.0
    cause: str = ""  # why it has no result
    refused: bool = False  # whether that is because it can't be started, with any seed
    length: int = 1  # the factor on the length of its training
    steps: int = 0  # that it took, if it is of gradient training
    epochs: float = math.inf
    limited: bool = False  # whether it ended at a limit on steps that the user set
    id: str = ""  # of its record

    @classmethod
    def without_result(cls, place: Place, cause: str, *, refused: bool = False) -> "Run":
        cause = cause.partition("\n")[0].rstrip(".")
        return cls(*place[:4], math.nan, cause=cause, refused=refused, length=place[4])

    @classmethod
    def from_json(cls, content: Sequence[Any]) -> "Run":
        d, n, seed, values, *others = content
        return cls(d, n, seed, tuple(values), *others)

    @property
    def place(self) -> Place:
        return self.d, self.n, self.seed, self.values, self.length

    @property
    def has_failed(self) -> bool:
        return bool(self.cause) and not self.refused

    @property
    def is_pilot(self) -> bool:
        return bool(self.values) and is_pilot(self.seed, None)


@dataclass(frozen=True)
class Ladder:
    """One seed's cells. They run upwards, until `rungs` in a row have reached `threshold`."""

    d: float
    seed: int
    values: Values
    n: tuple[int, ...]
    rungs: int | None = None  # None runs them all
    threshold: float = 0.0
    seconds: float = 0.0  # that it is expected to take
    length: int = 1


@dataclass(frozen=True)
class Guess:
    """Where n* is expected at some d, and with which tuned values."""

    rung: float
    values: Values = ()
    sure: bool = True  # False where it rests on one other d, and so on no exponent
    pilots: int = 0  # the seeds that it took to choose the values


@dataclass(frozen=True)
class Clock:
    left: float  # seconds of the budget
    workers: int = 1
    overhead: float = 0.0  # the seconds between one proposal and the next, which make them larger
    first: bool = False  # whether this command has yet to run anything


@dataclass(frozen=True)
class Ending:
    reason: Reason
    message: str  # a sentence or two for the user


@dataclass
class Blocked(Exception):
    """n* can't be found at some d."""

    ending: Ending
    gap: float = 0.0  # for a floor, how far short of the threshold it lies


@dataclass(frozen=True)
class Training:
    """How long the runs at one d are trained."""

    length: int
    steps: int | None = None  # the median near n*
    holds: bool = False  # whether n* has been shown to hold with four times the length


@dataclass(frozen=True)
class Proposal:
    """The ladders that are wanted next, or else why there are none. And what is known so far."""

    ladders: Sequence[Ladder] = ()
    ending: Ending | None = None
    rising: bool | None = None  # None only while no ladder has `rungs`
    chosen: Mapping[float, Values] = field(default_factory=dict)  # at each d that is tuned
    warnings: Sequence[str] = ()
    fit: Exponent | None = None
    has_k: bool = False  # whether enough d have their first seeds
    forecast: float | None = None  # the seconds of work that the precision will still take
    training: Mapping[float, Training] = field(default_factory=dict)  # at each d, if it has steps
    spare: Sequence[Ladder] = ()  # likely to be wanted later, for workers that would be idle

    @property
    def seconds(self) -> float:
        return sum(ladder.seconds for ladder in self.ladders)
