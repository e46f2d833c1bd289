"""A fully symmetric tensor of order 4, in about d⁴/16 entries and very few steps.

Four indices cut a circle of d places into four gaps, and one couple of opposite gaps sums to d/2 at
most. So each entry is the product of the pairs (i, i+s) and (k, k+t), with s ≤ t ≤ d/2 - s. One
step forms all such pairs, which at a small d saves more than the further entries cost.
"""

from collections.abc import Iterator
from functools import cache

from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.devices import padded
from hierfeat.numerics.threads import thin_product


def _bands(d: int) -> Iterator[tuple[slice, slice]]:
    """Each product's left and right rows, for two s at a time. Pair (i, i+s) is row s·d + i."""
    for s in range(0, d // 4 + 1, 2):
        yield slice(s * d, min(s + 2, d // 4 + 1) * d), slice(s * d, (d // 2 - s + 1) * d)


@cache
def _round_the_circle(d: int, dtype: "torch.dtype") -> Tensor:
    """Picks the coordinates in order, one and a half times."""
    return torch.eye(d, dtype=dtype).repeat(2, 1)[: d + d // 2]


def tensor_sum(x: Tensor, y: Tensor) -> Tensor:
    """The entries of Σ y·x⊗x⊗x⊗x, as a vector."""
    n, d = x.shape
    heights = [d + d // 2, (d // 2 + 1) * d, (d // 4 + 1) * d]
    circle, pairs, weighted = padded(x, sum(heights), n).split_with_sizes(heights)
    torch.mm(_round_the_circle(d, x.dtype), x.T, out=circle)  # twice as fast as a transposing copy
    torch.mul(circle.unfold(0, d, 1).mT, circle[:d], out=pairs.unflatten(0, (-1, d)))
    torch.mul(pairs[: len(weighted)], y, out=weighted)
    products = (thin_product(weighted[left], pairs[right]) for left, right in _bands(d))
    return torch.cat([product.flatten() for product in products])


def positions(indices: list[Tensor], d: int, device: "torch.device") -> Tensor:
    """Where `tensor_sum` puts the entries with these indices, i ≤ j ≤ k ≤ l."""
    places = torch.zeros(2 * ((d // 2 + 1) * d,), dtype=torch.long)
    offset = 0
    for left, right in _bands(d):
        block = places[left, right]
        block.copy_(offset + torch.arange(block.numel()).view(block.shape))
        offset += block.numel()
    gaps = [end - start for start, end in zip(indices, [*indices[1:], indices[0] + d], strict=True)]
    rows = [gap * d + start for gap, start in zip(gaps, indices, strict=True)]
    even = gaps[0] + gaps[2] <= d // 2
    one, other = torch.where(even, rows[0], rows[1]), torch.where(even, rows[2], rows[3])
    return places[torch.minimum(one, other), torch.maximum(one, other)]
