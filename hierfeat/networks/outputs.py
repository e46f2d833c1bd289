"""A module with any inputs and several outputs, as one from rows of floats to a number.

Its NTK then treats each output of each input as one sample, which is the exact linearization.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from hierfeat.networks.jacobian import Jacobian
from hierfeat.networks.modules import fitted, predict, trained_parameters, trial_inputs
from hierfeat.problems import Problem

ROWS = 256  # whose second derivatives are held at once


def one_output(module: nn.Module, problem: Problem) -> nn.Module:
    """Return the module itself if it maps floats to one number, and otherwise a `OneOutput`."""
    x, coding = trial_inputs(problem), problem.coding
    is_plain = x.is_floating_point() and coding.outputs == 1
    if is_plain and (not coding.classes or predict(module, x, coding).dim() == 1):
        return module
    return OneOutput(module, problem)


def rows_for(module: nn.Module, x: Tensor) -> Tensor:
    """Return what a module from `one_output` takes: a row for each entry of the labels."""
    return module.rows(x) if isinstance(module, OneOutput) else x


def predict_change(jacobian: Jacobian, changes: Mapping[str, Tensor], x: Tensor) -> Tensor:
    """The first-order change in the outputs of a module from `one_output`."""
    module = jacobian.module
    if not isinstance(module, OneOutput) or module.coding.outputs == 1:
        return jacobian.predict(changes, rows_for(module, x))
    if jacobian.batched:  # a module that defeats `torch.func` may have no second derivative
        return module.predict(changes, x)
    return jacobian.predict(changes, module.rows(x)).view(len(x), -1)


class OneOutput(nn.Module):
    """A row holds an input, flattened, and then the number of the output that is wanted."""

    def __init__(self, module: nn.Module, problem: Problem) -> None:
        super().__init__()
        x = trial_inputs(problem)
        self.module, self.coding, self.dtype = module, problem.coding, getattr(torch, problem.dtype)
        self.shape, self.tokens = x.shape[1:], not x.is_floating_point()

    def _outputs(self, x: Tensor) -> Tensor:
        return fitted(predict(self.module, x, self.coding), self.coding)

    def forward(self, rows: Tensor) -> Tensor:
        x = rows[:, :-1].reshape(len(rows), *self.shape)
        outputs = self._outputs(x.long() if self.tokens else x).reshape(len(rows), -1)
        return outputs.gather(1, rows[:, -1:].long())[:, 0]

    def rows(self, x: Tensor) -> Tensor:
        """Return a row for each output of each input."""
        count = self.coding.outputs
        inputs = x.reshape(len(x), -1).to(self.dtype).repeat_interleave(count, dim=0)
        wanted = torch.arange(count, device=x.device).repeat(len(x)).to(self.dtype)
        return torch.cat([inputs, wanted[:, None]], dim=1)

    def predict(self, changes: Mapping[str, Tensor], x: Tensor) -> Tensor:
        """The first-order change in all the outputs, without a gradient for each of them.

        Jᵀu is linear in u, so its derivative in u along the changes is J times the changes.
        """
        weights, parts = trained_parameters(self), list[Tensor]()
        for block in x.split(ROWS):
            with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
                outputs = self._outputs(block.clone())
                u = torch.zeros_like(outputs, requires_grad=True)
                gradients = torch.autograd.grad(
                    outputs, list(weights.values()), u, create_graph=True, materialize_grads=True
                )
                pairs = zip(weights, gradients, strict=True)
                along = torch.stack([(g * changes[name].conj()).real.sum() for name, g in pairs])
                parts += torch.autograd.grad(along.sum(), u)
        return torch.cat(parts)
