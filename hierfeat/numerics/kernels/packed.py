"""A Cholesky factorisation of a kernel matrix that stores only half of it."""

from dataclasses import dataclass

import numpy as np

from hierfeat.numerics.deferred import Tensor, lapack, torch
from hierfeat.numerics.devices import scipy_threads
from hierfeat.numerics.kernels.blocks import KernelFunction, cross_product, fill_lower, gram_matrix
from hierfeat.numerics.streams import BLOCK

PANEL = 256
DEVICE_PANEL = 1024  # the columns that a GPU factorises at once
HEAD = 512  # the columns that `factorise_mixed` keeps in float64


@dataclass(frozen=True)
class Factor:
    """The lower triangular L with LLᵀ = K + ridge·I.

    It is held as panels of columns, each from its diagonal down. For a single vector, solving
    with them is several times as fast as LAPACK's packed solve.
    """

    panels: list[Tensor]

    @classmethod
    def of(cls, *parts: Tensor) -> "Factor":
        """Each part is some columns of L from their diagonal down. What lies above is ignored."""
        return cls([p[i:, i : i + PANEL] for p in parts for i in range(0, p.shape[1], PANEL)])

    def solve(self, b: Tensor, count: int) -> Tensor:
        """Solve the system of the first `count` points, whose factor is a corner of L.

        b has an entry for every point. So has the solution, which is 0 from `count` on.
        """
        x = b.to(self.panels[0], copy=True)
        steps = [(*p.tensor_split([p.shape[1]]), x[len(x) - len(p) :]) for p in self.panels]
        for corner, below, tail in steps:
            here, rest = tail.tensor_split([len(corner)])
            here.copy_(_solve_triangular(corner, here, upper=False))
            rest -= below @ here.to(below)
        x[count:] = 0
        for corner, below, tail in reversed(steps):
            here, rest = tail.tensor_split([len(corner)])
            here -= below.T @ rest.to(below)
            here.copy_(_solve_triangular(corner.T, here, upper=True))
        return x.to(b)


def _solve_triangular(matrix: Tensor, b: Tensor, upper: bool) -> Tensor:
    return torch.linalg.solve_triangular(matrix, b.to(matrix)[:, None], upper=upper)[:, 0]


def factorise_mixed(
    kernel: KernelFunction, points: Tensor, ridge: float, dtype: "torch.dtype"
) -> Factor | None:
    """Factorise the first columns in the points' dtype, and the others in `dtype`.

    The first columns take away K's large eigenvalues, and rounding errors are in proportion to
    what is left. So the factor has nearly float32's cost, and a few more digits.
    """
    if dtype == points.dtype or len(points) <= HEAD:
        return factorise(kernel, points, ridge)
    head, tail = points[:HEAD], points[HEAD:]
    corner = gram_matrix(kernel, head)
    corner.diagonal().add_(ridge)
    L, failed = torch.linalg.cholesky_ex(corner)
    if failed:
        return None
    inverse = torch.linalg.solve_triangular(L, torch.eye(HEAD).to(L), upper=False)
    below = cross_product(kernel, tail, head, inverse.T)

    def remainder(a: Tensor, b: Tensor) -> Tensor:
        """The Schur complement, on points that begin with their row of `below`."""
        first = a[:, HEAD:]
        block = kernel(first, first if a is b else b[:, HEAD:])
        return block.addmm_(a[:, :HEAD], b[:, :HEAD].T, alpha=-1)

    rest = factorise(remainder, torch.cat([below, tail], dim=1), ridge, dtype)
    return rest and Factor(Factor.of(torch.cat([L, below])).panels + rest.panels)


def factorise(
    kernel: KernelFunction, points: Tensor, ridge: float, dtype: "torch.dtype | None" = None
) -> Factor | None:
    """Factorise in `dtype`, or the points'. None means that the matrix is singular to rounding."""
    if points.device.type != "cpu":
        return factorise_in_panels(kernel, points, ridge, dtype)
    # LAPACK's rectangular full packed format: the first `half` columns of the lower triangle, and
    # the rest of it turned over into the corner that they leave empty.
    n = len(points)
    half, even = (n + 1) // 2, 1 - n % 2
    array = np.zeros((n + even, half), str(dtype or points.dtype).removeprefix("torch."), order="F")
    first = torch.from_numpy(array)[even:]
    rest = torch.from_numpy(array)[: n - half, 1 - even :].T
    for part, rows in ((first, points), (rest, points[half:])):
        fill_lower(part, kernel, rows)
        part.diagonal().add_(ridge)
    pftrf = lapack.get_lapack_funcs("pftrf", (array,))
    with scipy_threads(n):
        _, failed = pftrf(n, array.ravel("F"), uplo="L", overwrite_a=1)
    return None if failed else Factor.of(first, rest)


def factorise_in_panels(
    kernel: KernelFunction, points: Tensor, ridge: float, dtype: "torch.dtype | None" = None
) -> Factor | None:
    """The same for devices that have no packed routines, a panel of columns at a time."""
    done: list[Tensor] = []
    for start in range(0, len(points), DEVICE_PANEL):
        rows = points[start:]
        width = min(DEVICE_PANEL, len(rows))
        panel = rows.new_empty(len(rows), width, dtype=dtype)
        corner, below, head = panel[:width], panel[width:], rows[:width]
        corner.copy_(kernel(head, head)).diagonal().add_(ridge)
        for part, others in zip(below.split(BLOCK), rows[width:].split(BLOCK), strict=True):
            part.copy_(kernel(others, head))
        for earlier in done:
            tail = earlier[-len(rows) :]
            panel.addmm_(tail, tail[:width].T, alpha=-1)
        L, failed = torch.linalg.cholesky_ex(corner)
        if failed:
            return None
        corner.copy_(L)
        for part in below.split(BLOCK):
            part.copy_(torch.linalg.solve_triangular(L.T, part, upper=True, left=False))
        done.append(panel)
    return Factor.of(*done)
