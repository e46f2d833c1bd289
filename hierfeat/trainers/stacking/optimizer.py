"""torch's Adam, AdamW and SGD over a stack, with each member's own rates and count of steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hierfeat.numerics.devices import send
from hierfeat.trainers.stacking.layout import CannotStackError, Layout, Named
from hierfeat.trainers.stages.optimizers import Stepper

ADAM_MOMENTS, SGD_MOMENTS = ("exp_avg", "exp_avg_sq"), ("momentum_buffer",)
LONG_ROW = 8192  # of weights. On a CPU, it repays a call of the optimizer for each member.
_VARIANTS = ("amsgrad", "maximize", "dampening", "differentiable")


@dataclass(frozen=True)
class Rule:
    """What the members of a stack have in common."""

    betas: tuple[float, float] | None  # None is SGD
    eps: float
    decoupled: bool  # whether the decay shrinks the weights, or is part of the gradient
    momentum: float
    nesterov: bool

    @classmethod
    def of(cls, group: dict[str, Any]) -> "Rule":
        betas = group.get("betas")
        return cls(
            betas and (float(betas[0]), float(betas[1])),
            group.get("eps", 0),
            group.get("decoupled_weight_decay", False),
            group.get("momentum", 0),
            group.get("nesterov", False),
        )

    @property
    def moments(self) -> tuple[str, ...]:
        return ADAM_MOMENTS if self.betas else SGD_MOMENTS


def only_optimizer(stepper: Stepper) -> torch.optim.Optimizer:
    """Raise CannotStackError unless `StackedOptimizer` does just what it does."""
    optimizer, *others = stepper.optimizers
    if others or type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD):
        raise CannotStackError("the optimizer is not torch's Adam, AdamW or SGD")
    groups = optimizer.param_groups
    variant = next((key for key in _VARIANTS for group in groups if group.get(key)), None)
    if variant or not stepper.resumable or len(set(map(Rule.of, groups))) > 1:
        raise CannotStackError(f"the optimizer has {variant or 'hooks, or groups that differ'}")
    weights = [id(weight) for group in groups for weight in group["params"]]
    if len(set(weights)) < len(weights):
        raise CannotStackError("the optimizer has a weight twice")
    if any(map(callable, vars(optimizer).values())):
        raise CannotStackError("one of the optimizer's methods has been replaced")
    for group in groups if isinstance(optimizer, torch.optim.AdamW) else ():
        group.setdefault("decoupled_weight_decay", True)  # older versions of torch lack it
    return optimizer


@dataclass
class Memory:
    """What one member's optimizer holds."""

    rule: Rule
    groups: list[dict[str, Any]]  # as in torch's `state_dict`
    numbers: dict[str, int]  # of each trained tensor, in those groups
    moments: list[Tensor]  # rows
    step: int

    @classmethod
    def of(cls, optimizer: torch.optim.Optimizer, trained: Named, layout: Layout) -> "Memory":
        rule = Rule.of(optimizer.param_groups[0])
        order = [id(x) for group in optimizer.param_groups for x in group["params"]]
        states = [(optimizer.state.get(x, {}), torch.zeros_like(x)) for x in trained.values()]
        return cls(
            rule,
            optimizer.state_dict()["param_groups"],
            {name: order.index(id(tensor)) for name, tensor in trained.items()},
            [layout.join(state.get(key, zero) for state, zero in states) for key in rule.moments],
            int(states[0][0].get("step", 0)),
        )

    def scale_rates(self, factor: float) -> None:
        for group in self.groups:
            group["lr"] = group["lr"] * factor

    def each(self, key: str) -> list[float]:
        """The `lr` or `weight_decay` of each trained tensor."""
        values = {number: float(group[key]) for group in self.groups for number in group["params"]}
        return [values[number] for number in self.numbers.values()]

    def state_dict(self, layout: Layout) -> dict[str, Any]:
        """As torch's own optimizer would give it."""
        moments = [layout.split(row.clone()) for row in self.moments]
        state = {
            number: {key: x[name] for key, x in zip(self.rule.moments, moments, strict=True)}
            | ({"step": torch.tensor(float(self.step))} if self.rule.betas else {})
            for name, number in self.numbers.items()
        }
        return {"state": state, "param_groups": self.groups}


class StackedOptimizer:
    """It takes over the memories' rows. `step` updates `weights` from `gradients`."""

    def __init__(
        self, memories: Sequence[Memory], layout: Layout, weights: Tensor, gradients: Tensor
    ) -> None:
        self.memories, self.layout, self.rule = memories, layout, memories[0].rule
        self.weights, self.gradients = weights, gradients
        self.moments = [
            torch.stack(rows) for rows in zip(*(x.moments for x in memories), strict=True)
        ]
        for index, memory in enumerate(memories):
            memory.moments = [moment[index] for moment in self.moments]
        self.read_rates()
        if self.rule.betas:
            self.steps = send(torch.tensor([x.step for x in memories]).float(), weights.device)
            self._one = self.steps.new_ones(())  # which is quicker to add than a number
            self.update = torch.zeros_like(weights)
            rows = [x.unbind() for x in (gradients, *self.moments)]
            self._rows = (self.update.unbind(), *rows, (), self.steps.unbind())
            own = zip(weights, *rows, self.steps, strict=True)
            self._own = [([w], [g], [m], [v], (), [step]) for w, g, m, v, step in own]

    def read_rates(self) -> None:
        rate, decay = (
            torch.tensor([memory.each(key) for memory in self.memories], dtype=torch.float64)
            for key in ("lr", "weight_decay")
        )
        self.decays = bool(decay.any())
        self.rate = self._by_weight(rate)
        self.decay = self._by_weight(1 - rate * decay if self.rule.decoupled else decay)
        is_long = not self.weights.is_cuda and self.weights.shape[1] >= LONG_ROW
        is_plain = self.rule.decoupled and self.rate.shape[1] == self.decay.shape[1] == 1
        pairs = torch.stack([rate[:, 0], decay[:, 0]], dim=1).tolist()
        self._own_rates = pairs if is_long and is_plain else None

    def _by_weight(self, values: Tensor) -> Tensor:
        """From a column for each tensor. One column will do where they are all alike."""
        if (values == values[:, :1]).all():
            values = values[:, :1]
        else:
            values = values.repeat_interleave(torch.tensor(self.layout.sizes), dim=1)
        return send(values.to(self.weights.dtype).contiguous(), self.weights.device)

    def drop_tiny_momenta(self) -> None:
        """A dead neuron's would sink to denormal numbers and stay there, where a CPU is slow."""
        momenta = self.moments[0]
        momenta.masked_fill_(momenta.abs() < 1e8 * torch.finfo(momenta.dtype).tiny, 0)

    def _adam(self, rows: Any, rate: float, decay: float) -> None:
        betas = self.rule.betas
        assert betas
        torch._fused_adamw_(
            *rows,
            lr=rate,
            weight_decay=decay,
            beta1=betas[0],
            beta2=betas[1],
            eps=self.rule.eps,
            amsgrad=False,
            maximize=False,
        )

    def step(self) -> None:
        rule, weights, gradients = self.rule, self.weights, self.gradients
        if rule.betas:
            self.steps.add_(self._one)
        if self._own_rates:
            for rows, (rate, decay) in zip(self._own, self._own_rates, strict=True):
                self._adam(rows, rate, decay)
            return
        if self.decays and rule.decoupled:
            weights.mul_(self.decay)
        elif self.decays:
            gradients.addcmul_(weights, self.decay)
        if rule.betas:
            # torch's kernel has one rate. With a rate and a decay of 1 it leaves just the update.
            self._adam(self._rows, 1.0, 1.0)
            weights.addcmul_(self.update, self.rate)
            return
        (velocity,) = self.moments
        torch.add(gradients, velocity, alpha=rule.momentum, out=velocity)
        direction = gradients.add_(velocity, alpha=rule.momentum) if rule.nesterov else velocity
        weights.addcmul_(direction, self.rate, value=-1)
