"""A random network's first-order expansion in its weights."""

import math
from collections.abc import Sequence

from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.problems import Problem


class Tangent:
    """A random network in NTK scaling. Each layer is W·(h/√fan_in, bias_std), with W ~ N(0,1).

    A layer's gradient is the outer product of its input and the gradient at its output. Those
    two factors stand in for the Jacobian, which a kernel doesn't need.
    """

    def __init__(self, problem: Problem, bias_std: float) -> None:
        rng = problem.rng("weights")
        shapes = [(fan_out, fan_in + 1) for fan_out, fan_in in problem.layer_shapes()]
        self.weights = [problem.tensor(rng.standard_normal(shape)) for shape in shapes]
        self.activations = [lambda x: x, *problem.hidden_activations()]
        self.bias_std = bias_std
        self.sizes = [size for shape in shapes for size in shape]

    def forward(self, x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Each layer's input and output."""
        inputs, outputs = [], [x]
        for W, activation in zip(self.weights, self.activations, strict=True):
            h = activation(outputs[-1]) / math.sqrt(W.shape[1] - 1)
            inputs.append(torch.nn.functional.pad(h, (0, 1), value=self.bias_std))
            outputs.append(inputs[-1] @ W.T)
        return inputs, outputs[1:]

    def factors(self, x: Tensor) -> Tensor:
        """Both factors of every layer, side by side."""
        with torch.enable_grad():
            inputs, outputs = self.forward(x.detach().requires_grad_())
            slopes = torch.autograd.grad(outputs[-1].sum(), outputs)
        pairs = zip(slopes, inputs, strict=True)
        return torch.cat([factor.detach() for pair in pairs for factor in pair], dim=1)

    def layers(self, factors: Tensor) -> list[tuple[Tensor, Tensor]]:
        parts = factors.split(self.sizes, dim=1)
        return list(zip(parts[::2], parts[1::2], strict=True))

    def gradients(self, factors: Tensor) -> Tensor:
        """The Jacobian itself, for a network with fewer weights than samples."""
        products = (slope[:, :, None] * h[:, None] for slope, h in self.layers(factors))
        return torch.cat([product.flatten(1) for product in products], dim=1)

    def by_layer(self, change: Tensor) -> list[Tensor]:
        """Split a vector with an entry for each of its columns into tensors like the weights."""
        parts = change.split([W.numel() for W in self.weights])
        return [part.to(W).view(W.shape) for part, W in zip(parts, self.weights, strict=True)]

    def changes(self, factors: Tensor, alpha: Tensor) -> list[Tensor]:
        """Each layer's change under these dual coefficients. Each column has its own network."""
        if alpha.dim() == 2:
            each = (self.changes(factors, column) for column in alpha.T)
            return [torch.stack(layer) for layer in zip(*each, strict=True)]
        return [(slope.T * alpha.to(h)) @ h for slope, h in self.layers(factors)]

    def predict(self, changes: Sequence[Tensor], x: Tensor) -> Tensor:
        """The first-order change in the output, when each layer's weights change by these."""
        factors = self.factors(x)
        if changes[0].dim() == 3:
            columns = [self._change(each, factors) for each in zip(*changes, strict=True)]
            return torch.stack(columns, dim=1)
        return self._change(changes, factors)

    def _change(self, changes: Sequence[Tensor], factors: Tensor) -> Tensor:
        layers = zip(self.layers(factors), changes, strict=True)
        return torch.stack([(slope @ dW * h).sum(1) for (slope, h), dW in layers]).sum(0)

    def kernel(self, a: Tensor, b: Tensor) -> Tensor:
        total = a.new_zeros(len(a), len(b))
        for (slope_a, h_a), (slope_b, h_b) in zip(self.layers(a), self.layers(b), strict=True):
            total.addcmul_(slope_a @ slope_b.T, h_a @ h_b.T)
        return total
