"""One run as plain tensors, which can go to the process that trains its stack."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from hierfeat.cells.host.generators import generator_states
from hierfeat.trainers.stacking.layout import CannotStackError, Layout, Named, tensors_of
from hierfeat.trainers.stacking.optimizer import Memory, only_optimizer
from hierfeat.trainers.stages.objective import Objective
from hierfeat.trainers.stages.optimizers import Stepper

PROBE_ROWS = 16


@dataclass
class Probe:
    """What a member's own network makes of a few rows. A stack must make the same of them."""

    x: Tensor
    y: Tensor
    results: list[Tensor]  # the loss, its gradient, the predictions, and then the other tensors


@dataclass
class Member:
    layout: Layout
    weights: Tensor
    others: Named
    memory: Memory
    probe: Probe

    @classmethod
    def of(
        cls, network: nn.Module, stepper: Stepper, objective: Objective, x: Tensor, y: Tensor
    ) -> "Member":
        """Raise CannotStackError if it is known not to fit in one. The network is then spent."""
        optimizer, tensors = only_optimizer(stepper), tensors_of(network)
        start = {name: tensor.detach().clone() for name, tensor in tensors.items()}
        rows = torch.arange(PROBE_ROWS) % len(y)
        loss, predictions = _tried(network, objective, x[rows], y[rows])
        stepped = {id(weight) for group in optimizer.param_groups for weight in group["params"]}
        if not stepped <= set(map(id, tensors.values())):
            raise CannotStackError("the optimizer trains tensors that are not the model's")
        # An optimizer passes over a weight that has no gradient, and doesn't even decay it.
        trained = {k: v for k, v in tensors.items() if id(v) in stepped and v.grad is not None}
        gradients = [weight.grad for weight in trained.values() if weight.grad is not None]
        if any(gradient.is_sparse for gradient in gradients):
            raise CannotStackError("the model has sparse gradients")
        layout, after = Layout.of(network, trained), tensors_of(network)
        fixed = {*trained, *layout.others.keys() - layout.saved.values()}
        if not all(torch.equal(after[name], start[name]) for name in fixed):
            raise CannotStackError(
                "the model changes its weights, or a buffer that it doesn't save"
            )
        results = [loss, layout.join(gradients), predictions]
        results += [after[name].detach().clone() for name in layout.others]
        return cls(
            layout,
            layout.join(start[name] for name in trained),
            {name: start[name] for name in layout.others},
            Memory.of(optimizer, trained, layout),
            Probe(x[rows], y[rows], results),
        )


def _tried(network: nn.Module, objective: Objective, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Take a gradient and then predictions, as a step and a validation do."""
    generators, attributes = generator_states(), _attributes(network)
    network.train().zero_grad()
    with torch.enable_grad():
        loss = objective.loss(network, x.clone(), y.clone())
        loss.backward()
    with torch.no_grad():
        predictions = objective.predict(network.eval(), x.clone())
    if generator_states() != generators:
        raise CannotStackError("the model draws at random, as dropout does")
    if _attributes(network) != attributes:
        raise CannotStackError("the model changes its own attributes as it runs")
    return loss.detach(), predictions


def _attributes(network: nn.Module) -> list[Any]:
    """What the layers hold beside their tensors. A stack has only one copy of it."""

    def described(value: object) -> Any:
        if isinstance(value, torch.Generator):
            return value.get_state().numpy().tobytes()
        if isinstance(value, Tensor):
            return value.shape, value._version
        if isinstance(value, list | dict):
            return len(value), [described(x) for x in value if isinstance(x, int | float)]
        return value if isinstance(value, int | float | str) else None

    return [
        [(name, described(x)) for name, x in vars(layer).items() if name != "training"]
        for layer in network.modules()
    ]
