"""zᵀz, in about half the operations of a plain product, by its symmetry."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from hierfeat.numerics.deferred import Tensor, blas, torch
from hierfeat.numerics.devices import LARGE, padded, scipy_threads, torch_is_fastest
from hierfeat.numerics.streams import BLOCK

LEAST_STRIP = 128


def gram(z: Tensor) -> Tensor:
    """For z of shape (n, m), return shape (m, m)."""
    return z.T @ z if z.shape[1] <= LEAST_STRIP else from_strips(gram_strips(z))


def gram_strips(z: Tensor) -> list[Tensor]:
    """Return strips of its rows, each from its diagonal on. What lies below is undefined."""
    m, step = z.shape[1], _strip_height(z)
    # BLAS's symmetric product loses its gain where its threads must take turns with torch's.
    turns = m < LARGE and torch.get_num_threads() > 1
    if z.is_cuda or m <= LEAST_STRIP or turns or torch_is_fastest():
        return [z[:, i : i + step].T @ z[:, i:] for i in range(0, m, step)]
    with scipy_threads(m):
        upper = torch.from_numpy(_syrk(z.detach().numpy()))
    return [upper[i : i + step, i:] for i in range(0, m, step)]


def normal_sums(z: Tensor, y: Tensor) -> list[Tensor]:
    """Return zᵀy and then the strips of zᵀz, with no more than BLOCK rows summed in z's dtype.

    A CPU brings one block at a time. A GPU brings many, and one float32 product over them all
    would have more rounding error than the least ridge allows for.
    """
    if len(z) <= BLOCK:
        return [y @ z, *gram_strips(z)]
    m, step = z.shape[1], _strip_height(z)
    if missing := -len(z) % BLOCK:
        z, y = torch.cat([z, z.new_zeros(missing, m)]), torch.cat([y, y.new_zeros(missing)])
    z, y = z.unflatten(0, (-1, BLOCK)), y.reshape(-1, 1, BLOCK)
    strips = (z[:, :, i : i + step].mT @ z[:, :, i:] for i in range(0, m, step))
    return [part.sum(0, dtype=torch.float64) for part in chain([(y @ z)[:, 0]], strips)]


def _strip_height(z: Tensor) -> int:
    """Thinner strips repeat less of the diagonal, while the products keep their speed."""
    if not z.is_cuda and z.shape[1] > LEAST_STRIP and torch_is_fastest():
        return 64 * -(-z.shape[1] // 1536)
    return max(LEAST_STRIP, -(-z.shape[1] // (4 if z.is_cuda else 12)))


def _syrk(z: np.ndarray) -> np.ndarray:
    """numpy's reads z in place, but then fills in the other triangle, which is slow if large."""
    if z.shape[1] < LARGE:
        product = padded(torch.from_numpy(z), z.shape[1], z.shape[1]).numpy()
        return np.matmul(z.T, z, out=product)
    by_rows = z.strides[1] == z.itemsize
    columns = np.asfortranarray(z.T if by_rows else z)
    return blas.get_blas_funcs("syrk", (z,))(1, columns, trans=not by_rows, lower=1).T


def from_strips(strips: Sequence[Tensor]) -> Tensor:
    """Return the whole symmetric matrix."""
    m = strips[0].shape[1]
    matrix = strips[0].new_empty(m, m)
    for strip in strips:
        corner, beside = strip.tensor_split([len(strip)], dim=1)
        start, stop = m - strip.shape[1], m - beside.shape[1]
        matrix[start:stop, start:stop] = corner.triu() + corner.triu(1).T
        matrix[start:stop, stop:] = beside
        matrix[stop:, start:stop] = beside.T
    return matrix
