"""The losses, gradients and predictions of a whole stack, from one module's code."""

import copy
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from hierfeat.trainers.stacking.layout import Layout, Named
from hierfeat.trainers.stacking.tape import Tape
from hierfeat.trainers.stages.objective import Objective


class Mapped:
    """Inputs, labels and results have a leading axis for the members."""

    def __init__(
        self, network: nn.Module, objective: Objective, layout: Layout, rows: Tensor, others: Named
    ) -> None:
        self.network, self.objective, self.others = network, objective, others
        self.ones, self.gradients = rows.new_ones(len(rows)), torch.empty_like(rows)
        self.parts = list(layout.split(self.gradients).values())
        self.weights = {name: x.detach().requires_grad_() for name, x in layout.split(rows).items()}

    def _module(self, tensors: Named) -> Callable[[Tensor], Tensor]:
        return partial(functional_call, self.network, tensors)

    def _loss(self, tensors: Named, x: Tensor, y: Tensor, shares: Tensor | None = None) -> Tensor:
        return self.objective.loss(self._module(tensors), x, y, shares)

    def differentiate(self, x: Tensor, y: Tensor, shares: Tensor | None) -> Tensor:
        """Write the rows of `gradients`, and return the losses. `shares` weigh the samples."""
        if not self.network.training:
            self.network.train()
        batch = (x, y) if shares is None else (x, y, shares)
        with torch.enable_grad():
            losses: Tensor = vmap(self._loss)(self.weights | self.others, *batch)
            gradients = torch.autograd.grad(losses, list(self.weights.values()), self.ones)
        for part, gradient in zip(self.parts, gradients, strict=True):
            part.copy_(gradient)
        return losses.detach()

    def predict(self, x: Tensor) -> Tensor:
        def of_one(tensors: Named, x: Tensor) -> Tensor:
            return self.objective.predict(self._module(tensors), x)

        self.network.eval()
        with torch.no_grad():
            predictions: Tensor = vmap(of_one)(self.weights | self.others, x)
        return predictions


class Replayed(Mapped):
    """Only its first step runs the module's code. `shares` must stay the same tensor."""

    _tape: Tape | None = None

    def differentiate(self, x: Tensor, y: Tensor, shares: Tensor | None) -> Tensor:
        if self._tape is None:
            # A copy stands in for self, so that no cycle keeps an old stack's memory.
            plain, losses = copy.copy(self), torch.empty_like(self.ones)

            def step(x: Tensor, y: Tensor) -> None:
                losses.copy_(Mapped.differentiate(plain, x, y, shares))

            self._tape, self._losses = Tape(step), losses
        self._tape(x, y)
        return self._losses
