"""Any module's empirical NTK, from each input's gradient in the weights."""

import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from hierfeat.errors import InputError
from hierfeat.networks.modules import predict, trained_parameters
from hierfeat.numerics.deferred import Tensor, torch

AGREEMENT = 1e-2  # the relative difference between two gradients that rounding may explain
COLUMNS = 4096  # of the gradients, that are copied to a finer dtype at once


class Jacobian:
    """It holds the gradients of at most `rows` inputs at once, for each side of a kernel.

    A complex weight counts as two real ones. Gradients come from `torch.func`, a block at a time,
    if that agrees with plain autograd on the inputs `probe`. Otherwise they come one by one.
    """

    def __init__(self, module: "torch.nn.Module", rows: int, probe: Tensor) -> None:
        self.module, self.rows = module, rows
        self.weights = trained_parameters(module)
        self.sizes = [_real(w).numel() for w in self.weights.values()]
        self._lock = threading.Lock()  # both ways change the module for a while
        expected = self._one_by_one(probe)
        if not _agree(self._one_by_one(probe), expected):
            raise InputError(
                "the model is random in evaluation mode, so it has no NTK.\n"
                "For dropout, use nn.Dropout, or pass training=self.training."
            )
        self.batched = self.misleads = False
        try:
            with warnings.catch_warnings(action="ignore"):
                self.batched = _agree(self._together(probe), expected)
        except Exception:  # as for a GRU, a checkpoint, a custom function or TorchScript
            return
        # `torch.func` misses a weight that the module reaches by another way than its name.
        self.misleads = not self.batched

    def _output(self, weights: dict[str, Tensor], row: Tensor) -> Tensor:
        return predict(lambda x: torch.func.functional_call(self.module, weights, x), row[None])[0]

    def _together(self, x: Tensor) -> list[Tensor]:
        from torch.nn.attention import SDPBackend, sdpa_kernel

        each = torch.func.vmap(torch.func.grad(self._output), (None, 0))
        with sdpa_kernel(SDPBackend.MATH):  # vmap can't batch the fused kernels
            gradients = each({name: w.detach() for name, w in self.weights.items()}, x.clone())
        return [_real(part).reshape(len(x), -1) for part in gradients.values()]

    def _one_by_one(self, x: Tensor) -> list[Tensor]:
        weights = self.weights.values()
        with torch.inference_mode(False), torch.enable_grad(), _without_cudnn():
            parts = [_real(w.new_zeros(len(x), *w.shape)).reshape(len(x), -1) for w in weights]
            for index, row in enumerate(x):
                self.module.zero_grad()
                # A reentrant checkpoint refuses `autograd.grad`.
                predict(self.module, row[None].clone())[0].backward()
                for part, w in zip(parts, weights, strict=True):
                    if w.grad is not None:
                        part[index] = _real(w.grad.to_dense()).flatten()
        return parts

    def _gradients(self, x: Tensor) -> list[Tensor]:
        """A matrix for each of the module's parameters, with a row for each input."""
        with self._lock:
            return self._together(x) if self.batched else self._one_by_one(x)

    def _blocks(self, x: Tensor, size: int) -> Iterator[tuple[slice, list[Tensor]]]:
        for start in range(0, len(x), size):
            rows = slice(start, start + size)
            yield rows, self._gradients(x[rows])

    def _zeros(self, *shape: int) -> Tensor:
        return _real(next(iter(self.weights.values())).detach()).new_zeros(shape)

    def matrix(self, x: Tensor, rows: int | None = None) -> Tensor:
        """The whole Jacobian, of shape (n, parameters), from blocks of this many rows."""
        whole = self._zeros(len(x), sum(self.sizes))
        for block, parts in self._blocks(x, rows or self.rows):
            whole[block] = torch.cat(parts, dim=1)
        return whole

    def kernel(self, a: Tensor, b: Tensor, dtype: "torch.dtype | None" = None) -> Tensor:
        total = self._zeros(len(a), len(b)).to(dtype=dtype)
        for rows, left in self._blocks(a, self.rows):
            same = a is b and len(a) <= self.rows
            for columns, right in [(rows, left)] if same else self._blocks(b, self.rows):
                for p, q in zip(left, right, strict=True):
                    total[rows, columns] += products(p, q, total.dtype)
        return total

    def by_weight(self, change: Tensor) -> dict[str, Tensor]:
        """Split a vector with an entry for each column into tensors like the weights."""
        found = {}
        for (name, w), part in zip(self.weights.items(), change.split(self.sizes), strict=True):
            part = torch.complex(part[::2], part[1::2]) if w.is_complex() else part
            found[name] = part.to(w.dtype).view(w.shape)
        return found

    def predict(self, changes: Mapping[str, Tensor], x: Tensor) -> Tensor:
        """The first-order change in the output."""
        flat = [_real(changes[name].to(w.dtype)).flatten() for name, w in self.weights.items()]
        return torch.cat(
            [
                torch.stack([part @ dw for part, dw in zip(parts, flat, strict=True)]).sum(0)
                for _, parts in self._blocks(x, self.rows)
            ]
        )


def products(a: Tensor, b: Tensor, dtype: "torch.dtype") -> Tensor:
    """The inner products of two blocks of gradients, summed in this dtype."""
    if a.dtype == dtype:
        return a @ b.T
    total = a.new_zeros(len(a), len(b), dtype=dtype)
    for left, right in zip(a.split(COLUMNS, dim=1), b.split(COLUMNS, dim=1), strict=True):
        total.addmm_(left.to(dtype), right.to(dtype).T)
    return total


def _real(values: Tensor) -> Tensor:
    return torch.view_as_real(values.resolve_conj()) if values.is_complex() else values


def _agree(found: list[Tensor], expected: list[Tensor]) -> bool:
    """Gradients that aren't finite pass, as the fit then reports a divergence."""
    a, b = torch.cat(found, dim=1), torch.cat(expected, dim=1)
    return not (a - b).norm() > AGREEMENT * b.norm()


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """cuDNN won't differentiate a recurrent layer in evaluation mode."""
    before, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = before
