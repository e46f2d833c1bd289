"""The one module whose code runs for a whole stack, and whether it does for a member."""

from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from hierfeat.errors import one_line
from hierfeat.numerics.devices import send
from hierfeat.trainers.stacking import written_out
from hierfeat.trainers.stacking.gradients import Mapped, Replayed
from hierfeat.trainers.stacking.layout import CannotStackError, Layout, Named
from hierfeat.trainers.stacking.member import Member
from hierfeat.trainers.stacking.written_out import WrittenOut
from hierfeat.trainers.stages.objective import Objective

Engine = Mapped | WrittenOut
TOLERANCE = {torch.float64: 1e-9}  # as a share of a result's norm
FLOAT32_TOLERANCE = 1e-3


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

    def check(self, member: Member) -> None:
        """Raise CannotStackError unless it gives what the member's own network does."""
        try:
            agrees = self._agrees(member, padded=False)
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            reason = one_line(error).partition(". ")[0].rstrip(".")[:200]
            raise CannotStackError(f"torch.func.vmap can't run the model ({reason})") from None
        if not agrees:
            raise CannotStackError("the model depends on more than its parameters and buffers")

    def can_pad(self, member: Member) -> bool:
        """Whether a batch may be filled up with rows that have no share in the loss."""
        return self.objective.can_weigh and self._agrees(member, padded=True)

    def replaying(self, member: Member) -> "Template":
        """One that replays its steps, if a record made with other numbers gives the probe's."""
        with suppress(Exception):  # the module's own code will do
            if (template := replace(self, replays=True))._agrees(member, padded=False, twice=True):
                return template
        return self

    def _agrees(self, member: Member, *, padded: bool, twice: bool = False) -> bool:
        x, y, shares = member.probe.x, member.probe.y, None
        count = len(y)
        if padded:
            x, y = (torch.cat([each, each[:1].expand_as(each)]) for each in (x, y))
            shares = self._stacked((torch.arange(2 * count) < count).to(y.dtype) / count)
        rows = self._stacked(member.weights)
        others = {name: self._stacked(tensor) for name, tensor in member.others.items()}
        engine, gradients = self.engine(member.layout, rows, others), torch.empty_like(rows)
        if twice:
            rows.add_(0.01)
            other_x, other_y = (self._stacked(each.roll(1, 0)) for each in (x, y))
            engine.differentiate(other_x, other_y, shares, gradients)
            for name, tensor in member.others.items():
                others[name].copy_(self._stacked(tensor))
            rows.copy_(self._stacked(member.weights))
        loss = engine.differentiate(self._stacked(x), self._stacked(y), shares, gradients)
        predictions = engine.predict(self._stacked(x))[:, :count]
        found = [each.cpu()[0] for each in (loss, gradients, predictions, *others.values())]
        tolerance = TOLERANCE.get(rows.dtype, FLOAT32_TOLERANCE)
        return all(
            ours.shape == own.shape and _is_near(ours.double(), own.double(), tolerance)
            for ours, own in zip(found, member.probe.results, strict=True)
        )

    def _stacked(self, tensor: Tensor) -> Tensor:
        return send(tensor[None].clone(), self.device)


def _is_near(ours: Tensor, own: Tensor, tolerance: float) -> bool:
    """A mask may hold infinities."""
    return torch.equal(ours, own) or bool((ours - own).norm() <= tolerance * own.norm())
