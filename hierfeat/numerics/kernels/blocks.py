"""Kernel matrices, a cache-sized block at a time."""

from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np

from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.threads import in_turn, side_by_side

KernelFunction = Callable[[Tensor, Tensor], Tensor]
Terms = list[tuple[Tensor, Tensor]]  # each a sum, and what to add to it

LEAST_BLOCKS = 4  # that repay starting threads


def _spans(points: Tensor) -> list[slice]:
    # A CPU wants a block's few temporary arrays in cache. A GPU wants few, large launches.
    side = 4096 if points.is_cuda else 512
    return [slice(start, start + side) for start in range(0, len(points), side)]


def _for_blocks(
    kernel: KernelFunction,
    a: Tensor,
    b: Tensor,
    places: list[tuple[slice, slice]],
    use: Callable[[slice, slice, Tensor], Terms | None],
) -> None:
    """Call `use(rows, columns, block)` with each of these blocks of K(a, b), on several threads.

    It may write to its block's own place. Sums that blocks share are added up here, in order.
    """

    def work(place: tuple[slice, slice]) -> Terms | None:
        rows, columns = place
        left = a[rows]
        return use(rows, columns, kernel(left, left if a is b and rows == columns else b[columns]))

    def collect(terms: Terms | None) -> None:
        for total, term in terms or ():
            total.add_(term)

    each = in_turn if a.is_cuda or len(places) < LEAST_BLOCKS else side_by_side
    each(work, places, collect)


def _upper(points: Tensor) -> list[tuple[slice, slice]]:
    return list(combinations_with_replacement(_spans(points), 2))


def gram_matrix(
    kernel: KernelFunction, points: Tensor, dtype: "torch.dtype | None" = None
) -> Tensor:
    """K(points, points), computing each pair once."""
    shape, dtype = (len(points), len(points)), dtype or points.dtype
    if points.device.type == "cpu":  # numpy asks Linux for huge pages, which fault far less often
        matrix = torch.from_numpy(np.empty(shape, dtype=str(dtype).removeprefix("torch.")))
    else:
        matrix = points.new_empty(shape, dtype=dtype)

    def store(rows: slice, columns: slice, block: Tensor) -> None:
        matrix[rows, columns] = block
        if rows != columns:
            matrix[columns, rows] = block.T

    _for_blocks(kernel, points, points, _upper(points), store)
    return matrix


def fill_lower(matrix: Tensor, kernel: KernelFunction, points: Tensor) -> None:
    """Add the lower triangle of K(points, points) to `matrix`, which may have fewer columns."""

    def add(rows: slice, columns: slice, block: Tensor) -> None:
        part = matrix.T[rows, columns]
        part += (block.triu_() if rows == columns else block)[: len(part)]

    places = [place for place in _upper(points) if place[0].start < matrix.shape[1]]
    _for_blocks(kernel, points, points, places, add)


def gram_product(kernel: KernelFunction, points: Tensor, vectors: Tensor) -> Tensor:
    """K(points, points) @ vectors, without storing K."""
    product, rounded = torch.zeros_like(vectors), vectors.to(points)

    def multiply(rows: slice, columns: slice, block: Tensor) -> Terms:
        terms = [(product[rows], block @ rounded[columns])]
        return terms if rows == columns else [*terms, (product[columns], block.T @ rounded[rows])]

    _for_blocks(kernel, points, points, _upper(points), multiply)
    return product


class KeptGram:
    """K(points, points), of which half is kept in memory."""

    def __init__(self, kernel: KernelFunction, points: Tensor) -> None:
        self._blocks: dict[tuple[int, int], Tensor] = {}

        def keep(rows: slice, columns: slice, block: Tensor) -> None:
            self._blocks[rows.start, columns.start] = block

        self._places = _upper(points)
        _for_blocks(kernel, points, points, self._places, keep)
        corners = (self._blocks[span.start, span.start] for span in _spans(points))
        self.diagonal = torch.cat([corner.diagonal() for corner in corners])

    def __matmul__(self, vector: Tensor) -> Tensor:
        product, rounded = torch.zeros_like(vector), vector.to(self.diagonal)
        for rows, columns in self._places:
            block = self._blocks[rows.start, columns.start]
            product[rows].add_(block @ rounded[columns])
            if rows != columns:
                product[columns].add_(rounded[rows] @ block)
        return product


def cross_product(kernel: KernelFunction, a: Tensor, b: Tensor, vectors: Tensor) -> Tensor:
    """K(a, b) @ vectors, without storing K."""
    product = vectors.new_zeros(len(a), *vectors.shape[1:])

    def multiply(rows: slice, columns: slice, block: Tensor) -> Terms:
        return [(product[rows], block @ vectors[columns].to(block))]

    places = [(rows, columns) for rows in _spans(a) for columns in _spans(b)]
    _for_blocks(kernel, a, b, places, multiply)
    return product
