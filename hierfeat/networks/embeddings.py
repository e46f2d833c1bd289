"""The frozen inner layer, h(x) = σ₂(Vx)."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from hierfeat.activations import Activation
from hierfeat.data import Sphere
from hierfeat.numerics.gram import gram
from hierfeat.numerics.quadratics import QuadraticMap, quadratic_features, radial_scale
from hierfeat.numerics.streams import BLOCK
from hierfeat.problems import Problem


class RandomEmbedding(nn.Module):
    """h(x) = σ₂(Vx), as written."""

    V: Tensor

    def __init__(self, V: Tensor, activation: Activation) -> None:
        super().__init__()
        self.register_buffer("V", V)
        self.activation = activation
        self.width, d = V.shape
        self._sigma2 = activation.frozen_inner(d)

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda:
            return self._sigma2(x @ self.V.T)
        # A few neurons at a time keep the activation's temporary arrays in cache.
        return torch.cat([self._sigma2(x @ rows.T) for rows in self.V.split(256)], dim=1)

    def then(self, W: Tensor) -> Callable[[Tensor], Tensor]:
        """Return x ↦ W h(x)."""
        return lambda x: self(x) @ W.T


class QuadraticEmbedding(nn.Module):
    """h(x) = mixing · quadratic_features(x), which is what σ₂ = c·Q₂ amounts to, for any x."""

    mixing: Tensor

    def __init__(self, mixing: Tensor) -> None:
        super().__init__()
        self.register_buffer("mixing", mixing)
        self.width = len(mixing)

    def forward(self, x: Tensor) -> Tensor:
        return quadratic_features(x) @ self.mixing.T

    def then(self, W: Tensor) -> QuadraticMap:
        """Return x ↦ W h(x)."""
        return QuadraticMap(W @ self.mixing)


Embedding = RandomEmbedding | QuadraticEmbedding


def quadratic_mixing(V: Tensor, c: float) -> Tensor:
    """The matrix that takes `quadratic_features(x)` to c·Q₂(Vx), by the addition theorem."""
    d = V.shape[1]
    mixing = quadratic_features(V)
    mixing *= c / (mixing.shape[1] - 1)
    mixing[:, -1] = _radial_weight(d, c)
    return mixing


def _radial_weight(d: int, c: float) -> float:
    """Off the sphere, every Q₂(v·x) gains (|x|² - d)/(d(d-1))."""
    return c / (d * (d - 1) * radial_scale(d))


def inner_weights(problem: Problem) -> Tensor:
    """V, with rows uniform on the sphere."""
    m2 = int(problem.network.widths[0])
    return problem.tensor(Sphere().draw(problem.rng("inner weights"), m2, problem.d))


def frozen_embedding(problem: Problem) -> Embedding:
    """Return the inner layer, in the fewest coordinates that lose nothing.

    With σ₂ = c·Q₂, h(x) stays in a subspace of dimension D + 1. In an orthonormal basis of it,
    isotropic weights are isotropic and gradient steps are the same steps. So the network is
    unchanged, but W has D + 1 columns and not m2. For m2 = ∞, h is the limit of h/√m2.
    """
    c, d, m2 = problem.activation.quadratic, problem.d, problem.network.widths[0]
    size = d * (d + 1) // 2
    if not problem.setup(1).compact:
        return RandomEmbedding(inner_weights(problem), problem.activation)
    if m2 == float("inf"):
        weights = problem.tensor(c / (size - 1)).repeat(size)
        weights[-1] = _radial_weight(d, c)
        return QuadraticEmbedding(weights.diag())
    mixings = map(partial(quadratic_mixing, c=c), inner_weights(problem).split(BLOCK))
    if m2 <= 2 * size:  # little to gain, and the Gram matrix may be singular
        return QuadraticEmbedding(torch.cat(list(mixings)))
    products = sum(gram(mixing).double() for mixing in mixings)
    return QuadraticEmbedding(problem.tensor(torch.linalg.cholesky(products, upper=True)))
