"""The losses, gradients and predictions of a whole stack, from one module's code."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from hierfeat.trainers.stacking.layout import Layout, Named
from hierfeat.trainers.stages.objective import Objective


class Mapped:
    """Inputs, labels and results have a leading axis for the members."""

    def __init__(
        self, network: nn.Module, objective: Objective, layout: Layout, rows: Tensor, others: Named
    ) -> None:
        self.network, self.objective, self.others = network, objective, others
        self.weights = {name: x.detach().requires_grad_() for name, x in layout.split(rows).items()}

    def _module(self, tensors: Named) -> Callable[[Tensor], Tensor]:
        return partial(functional_call, self.network, tensors)

    def _loss(self, tensors: Named, x: Tensor, y: Tensor, shares: Tensor | None = None) -> Tensor:
        return self.objective.loss(self._module(tensors), x, y, shares)

    def differentiate(self, x: Tensor, y: Tensor, shares: Tensor | None, out: Tensor) -> Tensor:
        """Write the gradients' rows, and return the losses. `shares` weigh the samples."""
        if not self.network.training:
            self.network.train()
        batch = (x, y) if shares is None else (x, y, shares)
        with torch.enable_grad():
            losses: Tensor = vmap(self._loss)(self.weights | self.others, *batch)
            gradients = torch.autograd.grad(losses.sum(), list(self.weights.values()))
        torch.cat([each.reshape(len(out), -1) for each in gradients], dim=1, out=out)
        return losses.detach()

    def predict(self, x: Tensor) -> Tensor:
        def of_one(tensors: Named, x: Tensor) -> Tensor:
            return self.objective.predict(self._module(tensors), x)

        self.network.eval()
        with torch.no_grad():
            predictions: Tensor = vmap(of_one)(self.weights | self.others, x)
        return predictions
