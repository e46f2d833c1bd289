"""The members that a worker has in hand. They come and go, and those that fit together train."""

import math
import time
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from hierfeat.errors import DivergenceError
from hierfeat.numerics.devices import send
from hierfeat.numerics.streams import BLOCK
from hierfeat.trainers.stacking.stack import Seat, Stack
from hierfeat.trainers.stacking.template import Template
from hierfeat.trainers.stages.progress import Progress


@dataclass(frozen=True)
class Trained:
    """How a member's training ended."""

    progress: Progress
    error: DivergenceError | None
    seconds: float


@dataclass
class Company:
    template: Template
    _seats: dict[str, tuple[Hashable, Seat]] = field(default_factory=dict)  # each with its kind
    _tried_replay: bool = False

    def add(self, key: str, seat: Seat) -> None:
        """Raise CannotStackError if it must be trained alone."""
        member, course, device = seat.member, seat.course, self.template.device
        self.template.check(member)
        if not self._tried_replay:
            self.template, self._tried_replay = self.template.replaying(member), True
        size, full = course.epochs.size, course.epochs.batch_size
        size = full if size < full and self.template.can_pad(member, full) else size
        # Every member is validated on as many rows as any, so keep the longest apart.
        held = math.ceil(math.log(max(len(course.held_y), BLOCK) / BLOCK, 4))
        shapes = course.x.shape[1:], course.y.shape[1:], size
        self._seats[key] = (repr(member.layout), member.memory.rule, shapes, held), seat
        if device != "cpu":
            member.weights = send(member.weights, device)
            member.others = {name: send(tensor, device) for name, tensor in member.others.items()}
            member.memory.moments = [send(row, device) for row in member.memory.moments]
            for name in ("x", "y", "held_x", "held_y"):
                setattr(course, name, send(getattr(course, name), device))

    def train(self) -> dict[str, Trained]:
        """Go on until some have ended, and hand those back."""
        kind = next(iter(self._seats.values()))[0]
        seats = {key: seat for key, (its, seat) in self._seats.items() if its == kind}
        started = time.perf_counter()
        if not any(seat.has_ended for seat in seats.values()):
            stack = Stack(self.template, list(seats.values()))
            while not any(seat.has_ended for seat in stack.seats):
                stack.advance()
        share = (time.perf_counter() - started) / len(seats)
        for seat in seats.values():
            seat.seconds += share
        return {key: _trained(self._seats.pop(key)[1]) for key in seats if seats[key].has_ended}


def _trained(seat: Seat) -> Trained:
    best = {key: tensor.cpu() for key, tensor in seat.course.progress.best.items()}
    return Trained(replace(seat.course.progress, best=best), seat.error, seat.seconds)
