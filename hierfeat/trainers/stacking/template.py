"""The one module whose code runs for a whole stack, and whether it does for a member."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor, nn

from hierfeat.errors import one_line
from hierfeat.numerics.devices import send
from hierfeat.numerics.streams import BLOCK
from hierfeat.trainers.stacking import written_out
from hierfeat.trainers.stacking.gradients import Mapped, Replayed
from hierfeat.trainers.stacking.layout import CannotStackError, Layout, Named
from hierfeat.trainers.stacking.member import Member
from hierfeat.trainers.stacking.python_state import python_state
from hierfeat.trainers.stacking.written_out import WrittenOut
from hierfeat.trainers.stages.objective import Objective

Engine = Mapped | WrittenOut
# For values and for gradients, as shares of their norms. Rounding may flip a ReLU's slope.
TOLERANCES = {torch.float64: (1e-9, 1e-9), torch.float32: (1e-3, 5e-2)}


@dataclass(frozen=True)
class Template:
    network: nn.Module
    objective: Objective
    device: str
    replays: bool = False  # whether a record of one step may stand for the module's code

    def engine(self, layout: Layout, rows: Tensor, others: Named) -> Engine:
        kind: type[Engine] = Replayed if self.replays else Mapped
        if written_out.applies(self.network, self.objective, layout):
            kind = WrittenOut
        return kind(self.network, self.objective, layout, rows, others)

    @cached_property
    def _state(self) -> bytes:
        return python_state(self.network, self.objective.function)

    def check(self, member: Member) -> None:
        """Raise CannotStackError unless it gives what the member's own network does."""
        if member.state != self._state:
            raise CannotStackError(
                "the model has a value that depends on the seed, and is not a parameter or buffer"
            )
        try:
            steps, predicts = self._steps_alike(member), self._predicts_alike(member)
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            reason = re.split(r"\. | \(see ", one_line(error))[0].rstrip(".")[:200]
            raise CannotStackError(f"torch.func.vmap can't run the model ({reason})") from None
        if not steps:
            raise CannotStackError("torch.func.vmap gives the model another loss or gradient")
        if not predicts:
            raise CannotStackError("the model's output for one input depends on its batch")

    def can_pad(self, member: Member, size: int) -> bool:
        """Whether its batch may be filled up to this size with rows that have no share."""
        count = len(member.probe.y)
        padding = max(min(size, BLOCK) - count, min(size - count, count))
        with suppress(Exception):  # it may not even run on a larger batch
            return self.objective.can_weigh and self._steps_alike(member, padding)
        return False

    def replaying(self, member: Member) -> "Template":
        """One that replays its steps, if a record made with other numbers gives every bit."""
        template = replace(self, replays=True)
        with suppress(Exception):  # the module's own code will do
            if all(map(torch.equal, template._step(member), template._step(member, twice=True))):
                return template
        return self

    def _engine_of(self, member: Member) -> tuple[Engine, Tensor, Named]:
        rows = self._stacked(member.weights)
        others = {name: self._stacked(tensor) for name, tensor in member.others.items()}
        return self.engine(member.layout, rows, others), rows, others

    def _step(self, member: Member, padding: int = 0, *, twice: bool = False) -> list[Tensor]:
        """The probe's gradient, loss and other tensors. `twice` first takes an unlike step."""
        probe, (engine, rows, others) = member.probe, self._engine_of(member)
        x, y = (self._stacked(_padded(each, padding)) for each in (probe.x, probe.y))
        shares, count = None, len(probe.y)
        if padding:
            shares = self._stacked((torch.arange(count + padding) < count).to(y.dtype) / count)
        if twice:
            rows.add_(0.01)
            engine.differentiate(x.roll(1, 1), y.roll(1, 1), shares)
            for name, tensor in member.others.items():
                others[name].copy_(self._stacked(tensor))
            rows.copy_(self._stacked(member.weights))
        return [engine.gradients, engine.differentiate(x, y, shares), *others.values()]

    def _steps_alike(self, member: Member, padding: int = 0) -> bool:
        plain, probe = replace(self, replays=False), member.probe  # one step repays no record
        gradients, *found = plain._step(member, padding)
        values, slopes = TOLERANCES[gradients.dtype]
        pairs = zip(found, (probe.loss, *probe.others), strict=True)
        if not all(_is_near(ours, own, values) for ours, own in pairs):
            return False
        return _is_near(gradients, probe.gradient, slopes)

    def _predicts_alike(self, member: Member) -> bool:
        """A stack validates in other blocks, and fills them up."""
        probe, (engine, rows, others) = member.probe, self._engine_of(member)
        for tensor, stepped in zip(others.values(), probe.others, strict=True):
            tensor.copy_(self._stacked(stepped))
        found = engine.predict(self._stacked(_padded(probe.held_x, 3)))[:, : len(probe.held_x)]
        # Outputs may cancel, so their rounding is on the scale of the labels.
        least = probe.y.abs().mean().item()
        return _is_near(found, probe.predictions, TOLERANCES[rows.dtype][0], least)

    def _stacked(self, tensor: Tensor) -> Tensor:
        """Twice, as vmap may be right only for the first member. The second is compared."""
        return send(torch.stack([tensor, tensor]), self.device)


def _padded(rows: Tensor, count: int) -> Tensor:
    return torch.cat([rows, rows[:1].expand(count, *rows.shape[1:])])


def _is_near(stacked: Tensor, own: Tensor, tolerance: float, least: float = 0.0) -> bool:
    """A mask may hold infinities."""
    ours = stacked.cpu()[-1]
    if ours.shape != own.shape:
        return False
    miss = (ours.double() - own.double()).norm()
    return torch.equal(ours, own) or bool(miss <= tolerance * (own.double().norm() + least))
