"""Any module's empirical NTK, from each input's gradient in the weights."""

import threading
from collections.abc import Iterator

from hierfeat.networks.modules import predict, trained_parameters
from hierfeat.numerics.deferred import Tensor, torch


class Jacobian:
    """It holds the gradients of at most `rows` inputs at once, for each side of a kernel."""

    def __init__(self, module: "torch.nn.Module", rows: int) -> None:
        self.module, self.rows = module, rows
        self.weights = {name: w.detach() for name, w in trained_parameters(module).items()}
        self._lock = threading.Lock()  # `functional_call` swaps the module's weights for a while

    def _output(self, weights: dict[str, Tensor], row: Tensor) -> Tensor:
        return predict(lambda x: torch.func.functional_call(self.module, weights, x), row[None])[0]

    def _gradients(self, x: Tensor) -> list[Tensor]:
        """A matrix for each of the module's parameters, with a row for each input."""
        from torch.nn.attention import SDPBackend, sdpa_kernel

        each = torch.func.vmap(torch.func.grad(self._output), (None, 0))
        with self._lock, sdpa_kernel(SDPBackend.MATH):  # vmap can't batch the fused kernels
            gradients = each(self.weights, x.clone())
        return [part.reshape(len(x), -1) for part in gradients.values()]

    def _blocks(self, x: Tensor) -> Iterator[tuple[slice, list[Tensor]]]:
        for start in range(0, len(x), self.rows):
            rows = slice(start, start + self.rows)
            yield rows, self._gradients(x[rows])

    def matrix(self, x: Tensor) -> Tensor:
        """The whole Jacobian, of shape (n, parameters)."""
        whole = x.new_empty(len(x), sum(w.numel() for w in self.weights.values()))
        for rows, parts in self._blocks(x):
            whole[rows] = torch.cat(parts, dim=1)
        return whole

    def kernel(self, a: Tensor, b: Tensor) -> Tensor:
        total = a.new_zeros(len(a), len(b))
        for rows, left in self._blocks(a):
            same = a is b and len(a) <= self.rows
            for columns, right in [(rows, left)] if same else self._blocks(b):
                for p, q in zip(left, right, strict=True):
                    total[rows, columns] += p @ q.T
        return total

    def changes(self, x: Tensor, alpha: Tensor) -> dict[str, Tensor]:
        """Jᵀα: how the weights change under the fit with these dual coefficients."""
        totals = [alpha.new_zeros(w.numel()) for w in self.weights.values()]
        for rows, parts in self._blocks(x):
            for total, part in zip(totals, parts, strict=True):
                total += alpha[rows] @ part.to(alpha)
        pairs = zip(self.weights.items(), totals, strict=True)
        return {name: total.to(w).view(w.shape) for (name, w), total in pairs}

    def predict(self, changes: dict[str, Tensor], x: Tensor) -> Tensor:
        """The first-order change in the output."""
        flat = [changes[name].flatten() for name in self.weights]
        return torch.cat(
            [
                torch.stack([part @ dw for part, dw in zip(parts, flat, strict=True)]).sum(0)
                for _, parts in self._blocks(x)
            ]
        )
