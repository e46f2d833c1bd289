"""Step and validate a fixed set of members together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hierfeat.errors import DivergenceError
from hierfeat.numerics.devices import send
from hierfeat.numerics.streams import BLOCK, Batch
from hierfeat.trainers.stacking.member import Member
from hierfeat.trainers.stacking.optimizer import StackedOptimizer
from hierfeat.trainers.stacking.template import Template
from hierfeat.trainers.stages.course import Course
from hierfeat.trainers.stages.schedule import RATE_CUT

DRAWN_STEPS = 100  # whose batches are drawn at once


@dataclass(eq=False)
class Seat:
    """A member, and its run."""

    member: Member
    course: Course
    steps: int = 0  # since its last validation
    loss: float = 0.0  # their sum
    seconds: float = 0.0  # its share of the stacks' time
    error: DivergenceError | None = None

    @property
    def has_ended(self) -> bool:
        return bool(self.error) or self.course.has_ended


class Stack:
    """The members' tensors become rows of its own, so a later stack can take them up."""

    def __init__(self, template: Template, seats: Sequence[Seat]) -> None:
        self.seats, self.device = seats, template.device
        members, courses = [seat.member for seat in seats], [seat.course for seat in seats]
        self.layout = layout = members[0].layout
        weights = torch.stack([member.weights for member in members])
        others = {key: torch.stack([each.others[key] for each in members]) for key in layout.others}
        for index, member in enumerate(members):
            member.weights = weights[index]
            member.others = {name: tensor[index] for name, tensor in others.items()}
        self.engine = template.engine(layout, weights, others)
        memories = [member.memory for member in members]
        self.optimizer = StackedOptimizer(memories, layout, weights, self.engine.gradients)

        # All the rows lie in one array. A short batch is filled up with its member's first row.
        self.x = torch.cat([course.x for course in courses])
        self.y = torch.cat([course.y for course in courses])
        self.starts = _starts([len(course.y) for course in courses])
        sizes = np.array([course.epochs.size for course in courses])
        self.width = int(sizes.max())
        self.shares = None if sizes.min() == self.width else self._shares(sizes)
        self.takes_all = all(course.epochs.takes_all for course in courses)
        self.held_x = torch.cat([course.held_x for course in courses])
        self.held_y = torch.cat([course.held_y for course in courses])
        counts = np.array([len(course.held_y) for course in courses])
        places = _starts(counts)[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
        block = max(self.width, BLOCK // len(seats))
        parts = send(places, self.device).split(block, 1), self._shares(counts).split(block, 1)
        self.held = list(zip(*parts, strict=True))

    def _shares(self, counts: np.ndarray) -> Tensor:
        shares = (np.arange(counts.max()) < counts[:, None]) / counts[:, None]
        return send(shares, self.device).to(self.y.dtype)

    def advance(self) -> None:
        """Go on to the next validation of any member."""
        steps = min(seat.course.next_steps - seat.steps for seat in self.seats)
        total = self.y.new_zeros(len(self.seats))
        for done in range(0, steps, DRAWN_STEPS):
            self._take_steps(min(DRAWN_STEPS, steps - done), total)
        losses, errors = torch.stack([total, self._squared_errors()]).tolist()
        cuts = list(map(self._judge, self.seats, losses, errors))
        if any(cuts):
            self.optimizer.read_rates()

    def _take_steps(self, steps: int, total: Tensor) -> None:
        for x, y in self._batches(steps):
            total += self.engine.differentiate(x, y, self.shares)
            self.optimizer.step()
        self.optimizer.drop_tiny_momenta()
        for seat in self.seats:
            seat.steps += steps
            seat.member.memory.step += steps

    def _batches(self, steps: int) -> Iterator[Batch]:
        drawn = 1 if self.takes_all else steps
        rows = np.zeros((drawn, len(self.seats), self.width), np.int64)
        for index, seat in enumerate(self.seats):
            epochs, step = seat.course.epochs, seat.course.progress.step + seat.steps
            rows[:, index, : epochs.size] = epochs.batches(step, drawn)
        rows += self.starts[:, None]
        batches = send(rows, self.device)
        if self.takes_all:  # each step gets a copy, as a user's code may write into it
            x, y = _taken(self.x, batches[0]), _taken(self.y, batches[0])
            return ((x.clone(), y.clone()) for _ in range(steps))
        shape = (*rows.shape[1:], *self.x.shape[1:])
        inputs = (self.x.index_select(0, batch).view(shape) for batch in batches.flatten(1))
        return zip(inputs, _taken(self.y, batches), strict=True)

    def _squared_errors(self) -> Tensor:
        total = self.y.new_zeros(len(self.seats))
        for places, shares in self.held:
            misses = self.engine.predict(_taken(self.held_x, places)) - _taken(self.held_y, places)
            total += (misses.square().reshape(*places.shape, -1).mean(2) * shares).sum(1)
        return total

    def _judge(self, seat: Seat, loss: float, error: float) -> bool:
        """Return whether its rate has been cut."""
        member, course = seat.member, seat.course
        seat.loss += loss
        if seat.steps < course.next_steps:
            return False
        try:
            cuts = course.advance(seat.loss / seat.steps, error)
        except DivergenceError as diverged:
            seat.error = diverged
            return False
        seat.steps, seat.loss = 0, 0.0
        if cuts:
            member.memory.scale_rates(RATE_CUT)
        if course.is_at_best:
            course.progress.best = self.layout.state(member.weights, member.others)
        if course.wants_checkpoint:
            state = self.layout.state(member.weights, member.others)
            course.save(state, [member.memory.state_dict(self.layout)])
        return cuts


def _starts(counts: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.cumsum(counts) - counts


def _taken(rows: Tensor, places: Tensor) -> Tensor:
    return rows.index_select(0, places.flatten()).view(*places.shape, *rows.shape[1:])
