"""The gradients that Algorithm 1 steps along: by the moment where that is exact, else streamed.

The loss mean((f - y)²)/2 has ∇_{w_j} = -(a_j/m₁)·mean((y - f)·σ₁′(w_j·h)·h). That mean is called
a neuron's correlation here. Neurons j and j + m₁/2 are a pair, with a = +1 and a = -1.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hierfeat import networks
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.moment import label_moments
from hierfeat.numerics.streams import SampleStream, running_means
from hierfeat.problems import Problem


@dataclass
class FirstBatch:
    """The first stage's n₁ samples, as the gradient steps see them."""

    problem: Problem
    embedding: "networks.Embedding"
    samples: SampleStream
    n: int
    initial: Tensor  # the correlations at the start, with a row for each pair
    moment: Tensor | None  # M, for as long as every step has been exact with it

    @property
    def path(self) -> str:
        return "streamed" if self.moment is None else "moment"

    def descent(self, W: Tensor) -> Tensor:
        """Return -∇L at any W of shape (m1, width), with b = 0."""
        first, second = W.chunk(2)
        # σ₁ is even near 0, so pairs that are equal or opposite keep f = 0.
        sign = next((sign for sign in (1, -1) if torch.equal(second, sign * first)), 0)
        if self.moment is not None and sign and _moment_is_exact(self.embedding, first):
            rows = _by_moment(self.embedding, first, self.moment)
            return torch.cat([rows, -sign * rows]) / len(W)
        self.moment = None
        a = paired(W.new_ones(len(first))) / len(W)
        (mean,) = _streamed(self.problem, self.embedding, W, self.samples, [self.n], a)
        return a[:, None] * mean


def first_batches(
    problem: Problem,
    embedding: "networks.Embedding",
    W: Tensor,
    samples: SampleStream,
    counts: Sequence[int],
) -> Iterator[FirstBatch]:
    """Yield the batch of each count, from one pass. W has the initial row of each pair."""
    quadratic = problem.data.on_sphere and problem.activation.square_near_zero
    if quadratic and _moment_is_exact(embedding, W):
        for n, M in zip(counts, label_moments(samples, counts, problem.d), strict=True):
            yield FirstBatch(problem, embedding, samples, n, _by_moment(embedding, W, M), M)
    else:
        for n, mean in zip(counts, _streamed(problem, embedding, W, samples, counts), strict=True):
            yield FirstBatch(problem, embedding, samples, n, mean, None)


def _moment_is_exact(embedding: "networks.Embedding", W: Tensor) -> bool:
    """|φ₂(x)|² = D, so Cauchy-Schwarz can keep every |w_j·h| below 1 without seeing the data."""
    if not isinstance(embedding, networks.QuadraticEmbedding):
        return False
    directions = W @ embedding.mixing[:, :-1]
    return bool(directions.square().sum(1).max() * directions.shape[1] < 1)


def _by_moment(embedding: "networks.Embedding", W: Tensor, M: Tensor) -> Tensor:
    assert isinstance(embedding, networks.QuadraticEmbedding)
    mixing = embedding.mixing[:, :-1]
    return (2 * (W @ mixing) @ M.to(W)) @ mixing.T


def _streamed(
    problem: Problem,
    embedding: "networks.Embedding",
    W: Tensor,
    samples: SampleStream,
    counts: Sequence[int],
    a: Tensor | None = None,
) -> Iterator[Tensor]:
    """Yield the correlations for each count. f is a·σ₁(Wh), or 0 without `a`."""

    def batch_sums(x: Tensor, y: Tensor) -> tuple[Tensor]:
        h = embedding(x)
        u = h @ W.T
        residual = y if a is None else y - problem.activation.outer(u) @ a
        return ((problem.activation.outer_slope(u) * residual[:, None]).T @ h,)

    for (mean,) in running_means(samples, counts, batch_sums, max(W.shape)):
        yield mean.to(W)


def small_epsilon(problem: Problem, embedding: "networks.Embedding") -> float:
    """An initial variance that keeps w_j·h well inside σ₁'s quadratic range."""
    size = embedding(problem.unlabelled()[:256]).double().square().sum(1).mean().item()
    # With Q₂, the bound on |w_j·h| is then near 1/4.
    return 1 / (16 * size * problem.setup(1).quadratics)


def paired(rows: Tensor) -> Tensor:
    """A row for every neuron, with the sign of its a_j."""
    return torch.cat([rows, -rows])
