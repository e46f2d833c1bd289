"""`Mapped` for our own network of ReLUs under the squared error, with its products written out.

A layer's values have a row for each neuron and a column for each sample, which multiplies fastest.
"""

import torch
from torch import Tensor, nn

from hierfeat.networks.perceptron import Perceptron
from hierfeat.numerics.threads import small_products
from hierfeat.trainers.stacking.layout import Layout, Named
from hierfeat.trainers.stages.objective import Objective

_where_positive = torch.ops.aten.threshold_backward.grad_input


def applies(network: nn.Module, objective: Objective, layout: Layout) -> bool:
    if type(network) is not Perceptron or layout.others or objective.function:
        return False
    return network.is_relu and objective.coding.outputs == 1


class WrittenOut:
    def __init__(
        self, network: nn.Module, objective: Objective, layout: Layout, rows: Tensor, others: Named
    ) -> None:
        parts = list(layout.split(rows).values())
        layers = len(parts) // 2
        *self.hidden, self.last = parts[:layers]
        *self.biases, self.last_bias = (bias[:, :, None] for bias in parts[layers:])
        self.gradients = torch.empty_like(rows)
        gradients = list(layout.split(self.gradients).values())
        self.of_weights, self.of_biases = gradients[:layers], gradients[layers:]
        self.last_column = self.last.mT

    def _forward(self, x: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each layer's inputs, and the outputs."""
        inputs = [x.mT]
        for W, bias in zip(self.hidden, self.biases, strict=True):
            inputs.append(small_products(W, inputs[-1]).add_(bias).relu_())
        return inputs, torch.baddbmm(self.last_bias, self.last, inputs[-1])

    def differentiate(self, x: Tensor, y: Tensor, shares: Tensor | None) -> Tensor:
        inputs, outputs = self._forward(x)
        misses = outputs.squeeze(1).sub_(y)
        weighted = misses / y.shape[1] if shares is None else misses * shares
        losses = torch.linalg.vecdot(misses, weighted)
        torch.add(weighted, weighted, out=misses)  # `outputs` now holds the loss's slopes
        small_products(outputs, inputs[-1].mT, self.of_weights[-1])
        torch.sum(outputs, 2, out=self.of_biases[-1])

        # With one hidden layer, the last weights can scale its gradients instead of every sample.
        is_shallow = len(self.hidden) == 1
        back = _where_positive(outputs, inputs[-1], 0, grad_input=inputs[-1])
        if not is_shallow:
            back.mul_(self.last_column)
        for layer in reversed(range(len(self.hidden))):
            small_products(back, inputs[layer].mT, self.of_weights[layer])
            torch.sum(back, 2, out=self.of_biases[layer])
            if layer:
                back = small_products(self.hidden[layer].mT, back)
                _where_positive(back, inputs[layer], 0, grad_input=back)
        if is_shallow:
            self.of_weights[0].mul_(self.last_column)
            self.of_biases[0].mul_(self.last.squeeze(1))
        return losses

    def predict(self, x: Tensor) -> Tensor:
        return self._forward(x)[1][:, 0]
