"""`Mapped` for our own network of ReLUs under the squared error, with its products written out."""

import torch
from torch import Tensor, nn

from hierfeat.networks.perceptron import Perceptron
from hierfeat.trainers.stacking.layout import Layout, Named
from hierfeat.trainers.stages.objective import Objective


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

    def _forward(self, x: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each layer's inputs, and the outputs as rows, which is the quick way to multiply."""
        inputs = [x]
        for W, bias in zip(self.transposed, self.biases, strict=True):
            inputs.append(torch.baddbmm(bias, inputs[-1], W).relu_())
        return inputs, torch.baddbmm(self.last_bias, self.last, inputs[-1].mT)

    def differentiate(self, x: Tensor, y: Tensor, shares: Tensor | None, out: Tensor) -> Tensor:
        inputs, outputs = self._forward(x)
        misses = outputs.sub_(y[:, None])
        slopes = misses * (2 / y.shape[1] if shares is None else 2 * shares[:, None])
        weights, biases = [torch.bmm(slopes, inputs[-1])], [slopes.sum(2)]
        back = slopes.mT * self.last
        for layer in reversed(range(len(self.hidden))):
            torch.ops.aten.threshold_backward.grad_input(
                back, inputs[layer + 1], 0, grad_input=back
            )
            weights.append(torch.bmm(back.mT, inputs[layer]))
            biases.append(back.sum(1))
            if layer:
                back = torch.bmm(back, self.hidden[layer])
        torch.cat([each.flatten(1) for each in (*weights[::-1], *biases[::-1])], dim=1, out=out)
        return misses.mul_(slopes).sum((1, 2)).div_(2)

    def predict(self, x: Tensor) -> Tensor:
        return self._forward(x)[1][:, 0]
