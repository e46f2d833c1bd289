"""Ridge regression from a Gram matrix, with the ridge chosen by cross-validation.

Sample i's leave-one-out residual is its own residual over 1 - h_i, where h_i is its leverage.
Generalised cross-validation (Golub, Heath and Wahba 1979) puts the mean leverage for each h_i, and
so needs neither eigenvectors nor a second pass over the samples. That serves on the sphere. Off it
a few samples have h_i near 1, and only their exact residuals show that a ridge is too small.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from hierfeat.errors import DivergenceError, TrainingError
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.gram import from_strips, gram, normal_sums
from hierfeat.numerics.reductions import Banded, Tridiagonal
from hierfeat.numerics.streams import BLOCK, Map, SampleStream, running_means

RIDGES_PER_DECADE = 4
MARGIN = 3  # in steps of that grid
LEAST_DIRECTIONS = 20
BANDED_FROM = 2000  # the size of the matrix
EXACT_FIT = 1e-13  # a share of the labels' mean square

# Takes a function that sums over a batch's features and labels, and gives its mean over samples.
Mean = Callable[[Callable[[Tensor, Tensor], Tensor]], Tensor]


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
        half = torch.linalg.solve_triangular(factor, rhs.reshape(len(rhs), -1), upper=False)
        solution = torch.linalg.solve_triangular(factor.T, half, upper=True).reshape(rhs.shape)
        # Accept it unless its Rayleigh quotient shows that it mostly amplifies rounding error.
        if ridge >= level or (solution * rhs).sum() >= level * solution.square().sum():
            return solution
    raise TrainingError(
        "the system is singular at this precision. Use dtype=float64, or a larger ridge."
    )


def choose_ridge(matrix: Tensor, y: Tensor, dtype: "torch.dtype", leave_one_out: bool) -> float:
    """Cross-validate a kernel matrix's ridge, by exact leave-one-out or its generalised form."""
    level = _checked_level(matrix, y, dtype)
    if leave_one_out:
        return _leave_one_out_ridge(matrix, y, level, dtype, None)
    return _generalised_ridge(_reduce(matrix, y, dtype), level, None)


def _checked_level(matrix: Tensor, rhs: Tensor, dtype: "torch.dtype") -> float:
    level = rounding_level(matrix, dtype)
    if not rhs.isfinite().all():
        raise DivergenceError("the labels overflowed, so there is nothing to fit.")
    return level


def _candidates(top: float, level: float, is_positive: Callable[[float], bool]) -> np.ndarray:
    # From the top down, so that float32 and float64 try the same ridges.
    steps = np.arange(RIDGES_PER_DECADE * np.log10(100 * top / level))
    ridges = 100 * top * 10 ** (-steps / RIDGES_PER_DECADE)
    while not is_positive(ridges[-1] / 4):  # rounding can make an eigenvalue negative
        ridges = ridges[:-1]
    return ridges


def _leave_one_out_ridge(
    matrix: Tensor, rhs: Tensor, level: float, dtype: "torch.dtype", primal: tuple[int, Mean] | None
) -> float:
    """`matrix` and `rhs` are a kernel matrix and y, or with `primal` they are ZᵀZ/n and Zᵀy/n."""
    values, vectors = torch.linalg.eigh(matrix)
    least, top = values[0].item(), values[-1].item()
    ridges = _candidates(top, level, lambda ridge: least + ridge > 0)
    inverses = 1 / (values[:, None] + values.new_tensor(ridges))  # a column for each ridge
    solutions = (rhs.t() @ vectors)[..., None] * inverses  # for each column of labels, if several
    if primal is None:
        alphas = vectors @ solutions
        errors = (alphas / (vectors.square_() @ inverses)).square().flatten(0, -2).mean(0)
    else:
        (n, mean), rotation = primal, vectors.to(dtype)

        def squares(z: Tensor, y: Tensor) -> Tensor:
            rotated = (z @ rotation).double()
            residuals = y[:, None] - rotated @ solutions
            leverages = rotated.square_() @ inverses / n
            # The matrix's rounding can take a leverage past 1, which must count against a ridge.
            return (residuals / (1 - leverages).clamp_(min=1e-15)).square_().sum(0)

        errors = mean(squares)
    # Errors soar below some ridge, and do so sooner on inputs further out than any sample. So a
    # ridge is judged by the worst of itself and the next few below it.
    scores = errors.cpu().numpy()
    return float(ridges[np.argmin([scores[i : i + MARGIN + 1].max() for i in range(len(ridges))])])


def _reduce(matrix: Tensor, rhs: Tensor, dtype: "torch.dtype") -> Tridiagonal | Banded:
    banded = len(matrix) >= BANDED_FROM and not matrix.is_cuda
    return Banded(matrix, rhs, dtype) if banded else Tridiagonal(matrix, rhs)


def _generalised_ridge(
    system: Tridiagonal | Banded, level: float, primal: tuple[int, float] | None
) -> float:
    """`primal` holds n and mean(y²), where the system is ZᵀZ/n and Zᵀy/n."""
    ridges = _candidates(system.top, level, system.is_positive)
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
    With `leave_one_out` the best ridge is by exact cross-validation, and else by generalised.
    """

    matrix: Tensor
    rhs: Tensor
    n: int
    mean_square: float
    dtype: "torch.dtype"
    leave_one_out: bool
    mean: Mean  # a further pass over the samples
    features: Tensor | None = None

    @classmethod
    def of(cls, z: Tensor, y: Tensor, leave_one_out: bool = False) -> "Regression":
        n, y = len(y), y.double()
        square = (y @ y).item() / n

        def mean(sums: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
            return torch.stack(list(map(sums, z.split(BLOCK), y.split(BLOCK)))).sum(0) / n

        common = n, square, z.dtype, leave_one_out, mean
        if n <= z.shape[1]:
            return cls(gram(z.T).double().div_(n), y, *common, z)
        return cls(gram(z).double().div_(n), y @ z.double() / n, *common)

    @cached_property
    def _choice(self) -> tuple[float, Tensor | None]:
        """The best ridge, and its solution where the search gives that for little more."""
        dual, level = self.features is not None, _checked_level(self.matrix, self.rhs, self.dtype)
        if self.leave_one_out:
            primal = None if dual else (self.n, self.mean)
            return _leave_one_out_ridge(self.matrix, self.rhs, level, self.dtype, primal), None
        system = _reduce(self.matrix, self.rhs, self.dtype)
        ridge = _generalised_ridge(system, level, None if dual else (self.n, self.mean_square))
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
    features: Map,
    samples: SampleStream,
    counts: Sequence[int],
    width: int = 1,
    leave_one_out: bool = False,
) -> Iterator[Regression]:
    """Yield the regression on the first n samples for each increasing n, from one pass.

    Choosing a ridge by `leave_one_out` takes another pass over those n.
    """
    probe = features(samples.block(0)[0][:1])
    width = max(width, probe.shape[1])

    def batch_sums(x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
        rhs, *strips = normal_sums(features(x), y)
        return rhs, y.double().square().sum(), *strips

    def mean(n: int, sums: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        return next(running_means(samples, [n], lambda x, y: [sums(features(x), y)], width))[0]

    few = [n for n in counts if n <= probe.shape[1]]
    for n in few:
        zs, ys = zip(*((features(x), y) for x, y in samples.batches(n)), strict=True)
        yield Regression.of(torch.cat(zs), torch.cat(ys), leave_one_out)
    many = counts[len(few) :]
    means = running_means(samples, many, batch_sums, width)
    for n, (rhs, square, *strips) in zip(many, means, strict=True):
        common = n, square.item(), probe.dtype, leave_one_out, partial(mean, n)
        yield Regression(from_strips(strips), rhs, *common)
