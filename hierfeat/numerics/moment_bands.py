"""A fully symmetric tensor of order 4, in little more than its d⁴/24 distinct entries.

Entry (i ≤ j ≤ k ≤ l) is the product of the pair (i,j) with the pair (k,l). With left pairs ordered
by j and right pairs by k, the entries of a few consecutive j form one matrix product of two
contiguous slices.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.devices import padded
from hierfeat.numerics.threads import thin_product


def _left_start(j: int) -> int:
    return j * (j + 1) // 2


def _right_start(k: int, d: int) -> int:
    return k * d - k * (k - 1) // 2


def _bands(d: int, device: "torch.device") -> Iterator[tuple[int, int]]:
    """One j at a time does the fewest operations, but in products too thin to run at full speed."""
    least_rows = max(32, min(48, d)) if device.type == "cpu" else 4 * d
    first = 0
    for last in range(1, d + 1):
        if last == d or _left_start(last) - _left_start(first) >= least_rows:
            yield first, last
            first = last


def tensor_sum(x: Tensor, y: Tensor) -> Tensor:
    """The entries of Σ y·x⊗x⊗x⊗x, as a vector."""
    bands = list(_bands(x.shape[1], x.device))
    return (_gathered_products if x.is_cuda else _cached_products)(x, y, bands)


def _gathered_products(x: Tensor, y: Tensor, bands: list[tuple[int, int]]) -> Tensor:
    """Multiply each band's left and right pairs, in the few operations that a GPU wants."""
    d, columns = x.shape[1], x.T.contiguous()
    j, i = torch.tril_indices(d, d, device=x.device)
    left = (columns * y)[j].mul_(columns[i])
    k, m = torch.triu_indices(d, d, device=x.device)
    right = columns[k].mul_(columns[m])
    products = [
        left[_left_start(first) : _left_start(last)] @ right[_right_start(first, d) :].T
        for first, last in bands
    ]
    return torch.cat([product.flatten() for product in products])


def _cached_products(x: Tensor, y: Tensor, bands: list[tuple[int, int]]) -> Tensor:
    """The same, with each band's left pairs made in a CPU's cache, over the last band's."""
    n, d = x.shape
    # numpy's many small steps cost less than torch's, but only torch's can use more threads.
    library: Any = np if torch.get_num_threads() == 1 else torch
    heights = [_left_start(last) - _left_start(first) for first, last in bands]
    space = library.asarray(padded(x, 2 * d + _left_start(d) + max(heights), n))
    columns, weighted = space[:d], space[d : 2 * d]
    right, left = space[2 * d : -max(heights)], space[-max(heights) :]
    columns[:] = library.asarray(x.T.contiguous())  # torch transposes five times faster
    library.multiply(columns, library.asarray(y), out=weighted)
    for k in range(d):
        start = _right_start(k, d)
        library.multiply(columns[k], columns[k:], out=right[start : start + d - k])
    products = []
    for (first, last), height in zip(bands, heights, strict=True):
        for j in range(first, last):
            start = _left_start(j) - _left_start(first)
            library.multiply(weighted[j], columns[: j + 1], out=left[start : start + j + 1])
        pairs = torch.as_tensor(left[:height]), torch.as_tensor(right[_right_start(first, d) :])
        products.append(thin_product(*pairs).flatten())  # thin products are faster in torch
    return torch.cat(products)


def positions(indices: list[Tensor], d: int, device: "torch.device") -> Tensor:
    """Where `tensor_sum` puts the entries with these indices, i ≤ j ≤ k ≤ l."""
    index = torch.arange(d)
    starts = torch.zeros(d, d, dtype=torch.long)
    offset = 0
    for first, last in _bands(d, device):
        width = _left_start(d) - _right_start(first, d)
        for j in range(first, last):
            starts[: j + 1, j] = offset + index[: j + 1] * width - _right_start(first, d)
            offset += (j + 1) * width
    right = torch.tensor([_right_start(k, d) - k for k in range(d)])[:, None] + index
    return starts[indices[0], indices[1]].add_(right[indices[2], indices[3]])
