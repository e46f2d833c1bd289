"""One run as plain tensors, which can go to the process that trains its stack."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from hierfeat.cells.host.generators import generator_states
from hierfeat.numerics.streams import Batch
from hierfeat.trainers.stacking.layout import CannotStackError, Layout, Named, tensors_of
from hierfeat.trainers.stacking.optimizer import Memory, only_optimizer
from hierfeat.trainers.stacking.python_state import python_state
from hierfeat.trainers.stages.objective import Objective
from hierfeat.trainers.stages.optimizers import Stepper

PREDICTED_ROWS = 4
_HOOKS = "the model has hooks on its gradients"


@dataclass
class Probe:
    """What a member's own network makes of some rows. A stack must make the same of them."""

    x: Tensor
    y: Tensor
    held_x: Tensor  # the first of those that it validates together
    loss: Tensor
    gradient: Tensor
    predictions: Tensor
    others: list[Tensor]  # after the step


@dataclass
class Member:
    layout: Layout
    weights: Tensor
    others: Named
    memory: Memory
    probe: Probe
    state: bytes  # its `python_state`

    @classmethod
    def of(
        cls,
        network: nn.Module,
        stepper: Stepper,
        objective: Objective,
        batch: Batch,
        held_x: Tensor,
    ) -> "Member":
        """Raise CannotStackError if it is known not to fit in one. The network is then spent."""
        optimizer, tensors = only_optimizer(stepper), tensors_of(network)
        stepped = {id(weight) for group in optimizer.param_groups for weight in group["params"]}
        if not stepped <= set(map(id, tensors.values())):
            raise CannotStackError("the optimizer trains tensors that are not the model's")
        start = {name: tensor.detach().clone() for name, tensor in tensors.items()}
        state, generators = python_state(network, objective.function), generator_states()
        loss, written = _written_by(network, lambda: _step(network, objective, *batch))
        predictions, validated = _written_by(network, lambda: _predict(network, objective, held_x))
        if generator_states() != generators:
            raise CannotStackError("the model draws at random, as dropout does")
        if python_state(network, objective.function) != state:
            raise CannotStackError("the model or loss changes an attribute or a global as it runs")
        # An optimizer passes over a weight that has no gradient, and doesn't even decay it.
        trained = {k: v for k, v in tensors.items() if id(v) in stepped and v.grad is not None}
        gradients = [weight.grad for weight in trained.values() if weight.grad is not None]
        if any(gradient.is_sparse for gradient in gradients):
            raise CannotStackError("the model has sparse gradients")
        layout = Layout.of(network, trained)
        if validated:
            raise CannotStackError("the model changes its tensors in evaluation mode")
        if not written <= set(layout.saved.values()) - trained.keys():
            raise CannotStackError(
                "the model changes its weights, or a buffer that it doesn't save"
            )
        x, y, held_x = (each.clone() for each in (*batch, held_x[:PREDICTED_ROWS]))
        others = [tensors[name].detach().clone() for name in layout.others]
        return cls(
            layout,
            layout.join(start[name] for name in trained),
            {name: start[name] for name in layout.others},
            Memory.of(optimizer, trained, layout),
            Probe(x, y, held_x, loss, layout.join(gradients), predictions, others),
            state,
        )


def _step(network: nn.Module, objective: Objective, x: Tensor, y: Tensor) -> Tensor:
    """A stack would pass over a hook, and one that clips may do nothing at first."""
    on_weights = (x._backward_hooks or x._post_accumulate_grad_hooks for x in network.parameters())
    on_layers = (x._backward_hooks or x._backward_pre_hooks for x in network.modules())
    if any(on_weights) or any(on_layers):
        raise CannotStackError(_HOOKS)
    network.train().zero_grad()
    with torch.enable_grad():
        with _Refusing():
            loss = objective.loss(network, x.clone(), y.clone())
        loss.backward()
    return loss.detach()


class _Refusing(TorchFunctionMode):
    """Stops at the calls that vmap gets wrong, but not on every batch."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is Tensor.register_hook:
            raise CannotStackError(_HOOKS)
        if function is nn.functional.embedding and kwargs.get("padding_idx") is not None:
            raise CannotStackError("torch.func.vmap would train the model's padding_idx")
        return function(*args, **kwargs or {})


def _predict(network: nn.Module, objective: Objective, x: Tensor) -> Tensor:
    with torch.no_grad():
        return objective.predict(network.eval(), x.clone())[:PREDICTED_ROWS].clone()


def _written_by(network: nn.Module, call: Callable[[], Tensor]) -> tuple[Tensor, set[str]]:
    """Also name the tensors that it writes to, if only the same values, as a clamp may at first."""
    before = {name: (x, x._version, x.detach().clone()) for name, x in tensors_of(network).items()}
    result, after = call(), tensors_of(network)
    if after.keys() != before.keys() or any(after[name] is not before[name][0] for name in after):
        raise CannotStackError("the model replaces one of its tensors as it runs")
    return result, {
        name
        for name, (tensor, version, copy) in before.items()
        if tensor._version != version or not torch.equal(tensor, copy)
    }
