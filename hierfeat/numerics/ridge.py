"""Ridge regression from a Gram matrix, with the ridge chosen by generalised cross-validation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hierfeat.errors import DivergenceError, TrainingError
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.gram import from_strips, gram, gram_strips
from hierfeat.numerics.reductions import Banded, Tridiagonal
from hierfeat.numerics.streams import Map, SampleStream, running_means

RIDGES_PER_DECADE = 4
LEAST_DIRECTIONS = 20
BANDED_FROM = 2000  # the size of the matrix
EXACT_FIT = 1e-13  # a share of the labels' mean square


def rounding_level(matrix: Tensor, dtype: "torch.dtype") -> float:
    """The eigenvalue below which a Gram matrix that was computed in `dtype` is only rounding."""
    level = max(0.25 * torch.finfo(dtype).eps, 1e-14) * torch.linalg.matrix_norm(matrix).item()
    if not np.isfinite(level):
        raise DivergenceError("the features or labels overflowed, so there is nothing to fit.")
    if level == 0:
        raise TrainingError("the features are all zero, so there is nothing to fit.")
    return level


def solve_ridge(matrix: Tensor, rhs: Tensor, ridge: float, dtype: "torch.dtype") -> Tensor:
    """(matrix + ridge·I)⁻¹ rhs, for a float64 matrix whose entries were computed in `dtype`."""
    level = rounding_level(matrix, dtype)
    if dtype == torch.float64:
        ridge = max(ridge, level)  # as a pseudo-inverse does: ridgeless means least norm
    # Factorising in place needs column-major storage, which the symmetric copy's transpose is.
    factor = matrix.clone().T
    factor.diagonal().add_(ridge)
    info = torch.empty((), dtype=torch.int32, device=matrix.device)
    torch.linalg.cholesky_ex(factor, out=(factor, info))
    if info == 0:
        half = torch.linalg.solve_triangular(factor, rhs[:, None], upper=False)
        solution = torch.linalg.solve_triangular(factor.T, half, upper=True)[:, 0]
        # Accept it unless its Rayleigh quotient shows that it mostly amplifies rounding error.
        if ridge >= level or solution @ rhs >= level * (solution @ solution):
            return solution
    raise TrainingError(
        "the system is singular at this precision. Use dtype=float64, or a larger ridge."
    )


def choose_ridge(
    matrix: Tensor, rhs: Tensor, dtype: "torch.dtype", primal: tuple[int, float] | None = None
) -> float:
    """Minimise generalised cross-validation (Golub, Heath and Wahba 1979) over a grid.

    `matrix` and `rhs` are a kernel matrix and y. Or they are ZᵀZ/n and Zᵀy/n, and `primal` holds n
    and mean(y²).
    """
    level = rounding_level(matrix, dtype)
    return _best_ridge(_reduce(matrix, rhs, dtype), level, primal)


def _reduce(matrix: Tensor, rhs: Tensor, dtype: "torch.dtype") -> Tridiagonal | Banded:
    if not rhs.isfinite().all():
        raise DivergenceError("the labels overflowed, so there is nothing to fit.")
    banded = len(matrix) >= BANDED_FROM and not matrix.is_cuda
    return Banded(matrix, rhs, dtype) if banded else Tridiagonal(matrix, rhs)


def _best_ridge(
    system: Tridiagonal | Banded, level: float, primal: tuple[int, float] | None
) -> float:
    # From the top down, so that float32 and float64 try the same ridges.
    steps = np.arange(RIDGES_PER_DECADE * np.log10(100 * system.top / level))
    ridges = 100 * system.top * 10 ** (-steps / RIDGES_PER_DECADE)
    while not system.is_positive(ridges[-1] / 4):  # rounding can make an eigenvalue negative
        ridges = ridges[:-1]
    n = primal[0] if primal else len(system.rhs)
    spare = n - len(system.rhs)

    def score(ridge: float, solution: np.ndarray, left: float, left_squares: float) -> float:
        # Near n = m a tiny ridge leaves residuals in a few directions only, and may win by luck.
        if (spare + left) ** 2 < min(n / 2, LEAST_DIRECTIONS) * (spare + left_squares):
            return np.inf
        if primal is None:
            return float(solution @ solution * (ridge / left) ** 2)
        residual = primal[1] - system.rhs @ solution - ridge * solution @ solution
        if abs(residual) < EXACT_FIT * primal[1]:
            return -1 / ridge  # the residual is only rounding, so prefer the least ridge
        return float(max(residual, 0) / (spare + left) ** 2)

    return float(ridges[np.argmin(list(map(score, ridges, *system.try_ridges(ridges))))])


@dataclass(frozen=True)
class Regression:
    """Least squares on features Z, in whichever form has the smaller matrix.

    The primal form holds ZᵀZ/n and Zᵀy/n. The dual form holds ZZᵀ/n and y, and keeps Z.
    """

    matrix: Tensor
    rhs: Tensor
    n: int
    mean_square: float
    dtype: "torch.dtype"
    features: Tensor | None = None

    @classmethod
    def of(cls, z: Tensor, y: Tensor) -> "Regression":
        n, y = len(y), y.double()
        square = (y @ y).item() / n
        if n <= z.shape[1]:
            return cls(gram(z.T).double().div_(n), y, n, square, z.dtype, z)
        return cls(gram(z).double().div_(n), y @ z.double() / n, n, square, z.dtype)

    @cached_property
    def _choice(self) -> tuple[float, Tensor | None]:
        """The best ridge, and its solution where the search gives that for little more."""
        primal = (self.n, self.mean_square) if self.features is None else None
        level = rounding_level(self.matrix, self.dtype)
        system = _reduce(self.matrix, self.rhs, self.dtype)
        ridge = _best_ridge(system, level, primal)
        return ridge, system.solve(ridge) if isinstance(system, Banded) else None

    def best_ridge(self) -> float:
        return self._choice[0]

    def solve(self, ridge: float | None = None) -> Tensor:
        """Minimise mean((Zc - y)²) + ridge·|c|². None takes the best ridge."""
        ridge, solution = self._choice if ridge is None else (ridge, None)
        if solution is None:
            solution = solve_ridge(self.matrix, self.rhs, ridge, self.dtype)
        if self.features is not None:
            solution = solution @ self.features.double() / self.n
        return solution.to(self.dtype)

    def primal(self) -> tuple[Tensor, Tensor]:
        """ZᵀZ/n and Zᵀy/n."""
        if self.features is None:
            return self.matrix, self.rhs
        z = self.features.double()
        return gram(z) / self.n, self.rhs @ z / self.n


def regressions(
    features: Map, samples: SampleStream, counts: Sequence[int], width: int = 1
) -> Iterator[Regression]:
    """Yield the regression on the first n samples for each increasing n, from one pass."""
    probe = features(samples.block(0)[0][:1])

    def batch_sums(x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
        z = features(x)
        return y @ z, y.double().square().sum(), *gram_strips(z)

    few = [n for n in counts if n <= probe.shape[1]]
    for n in few:
        zs, ys = zip(*((features(x), y) for x, y in samples.batches(n)), strict=True)
        yield Regression.of(torch.cat(zs), torch.cat(ys))
    many = counts[len(few) :]
    means = running_means(samples, many, batch_sums, max(width, probe.shape[1]))
    for n, (rhs, square, *strips) in zip(many, means, strict=True):
        yield Regression(from_strips(strips), rhs, n, square.item(), probe.dtype)
