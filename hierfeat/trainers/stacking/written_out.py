"""`Mapped` for our own network of ReLUs under the squared error, with its products written out."""

import torch
from torch import Tensor, nn

from hierfeat.networks.perceptron import Perceptron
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
        *self.biases, self.last_bias = (bias[:, None] for bias in parts[layers:])
        self.transposed = [W.mT for W in self.hidden]
        # A batched product is quick only into a contiguous array.
        gradients = [rows.new_empty(part.shape) for part in parts]
        self.of_weights, self.of_biases = gradients[:layers], gradients[layers:]
        self.flat = [gradient.flatten(1) for gradient in gradients]
        self.last_column = self.last.mT

    def _forward(self, x: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each layer's inputs, and the outputs as rows, which is the quick way to multiply."""
        inputs = [x]
        for W, bias in zip(self.transposed, self.biases, strict=True):
            inputs.append(torch.baddbmm(bias, inputs[-1], W).relu_())
        return inputs, torch.baddbmm(self.last_bias, self.last, inputs[-1].mT)

    def differentiate(self, x: Tensor, y: Tensor, shares: Tensor | None, out: Tensor) -> Tensor:
        inputs, outputs = self._forward(x)
        misses = outputs.squeeze(1).sub_(y)
        weighted = misses / y.shape[1] if shares is None else misses * shares
        losses = torch.linalg.vecdot(misses, weighted)
        torch.add(weighted, weighted, out=misses)  # `outputs` now holds the loss's slopes
        torch.bmm(outputs, inputs[-1], out=self.of_weights[-1])
        torch.sum(outputs, 2, out=self.of_biases[-1])

        # With one hidden layer, the last weights can scale its gradients instead of every sample.
        is_shallow = len(self.hidden) == 1
        back = _where_positive(outputs.mT, inputs[-1], 0, grad_input=inputs[-1])
        if not is_shallow:
            back.mul_(self.last)
        for layer in reversed(range(len(self.hidden))):
            torch.bmm(back.mT, inputs[layer], out=self.of_weights[layer])
            torch.sum(back, 1, out=self.of_biases[layer])
            if layer:
                back = torch.bmm(back, self.hidden[layer])
                _where_positive(back, inputs[layer], 0, grad_input=back)
        if is_shallow:
            self.of_weights[0].mul_(self.last_column)
            self.of_biases[0].mul_(self.last.squeeze(1))
        torch.cat(self.flat, dim=1, out=out)
        return losses

    def predict(self, x: Tensor) -> Tensor:
        return self._forward(x)[1][:, 0]
