"""The gradient that Algorithm 1 steps along, by the moment where that is exact, else streamed.

f = 0 at the start, so the loss mean((f - y)²)/2 has ∇_{w_j} = -(a_j/m₁)·mean(y·σ₁′(w_j·h)·h).
Each function here yields that mean, with a row for each pair of neurons, for each count.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from hierfeat.activations import Activation
from hierfeat.embeddings import Embedding, QuadraticEmbedding
from hierfeat.moment import label_moments
from hierfeat.problem import Problem
from hierfeat.streams import SampleStream, running_means


def correlations(
    problem: Problem, embedding: Embedding, W: Tensor, samples: SampleStream, counts: Sequence[int]
) -> tuple[str, Iterator[Tensor]]:
    """Return the name of the path that is valid here, and its results."""
    quadratic = problem.data.on_sphere and problem.activation.square_near_zero
    if quadratic and isinstance(embedding, QuadraticEmbedding):
        mixing = embedding.mixing[:, :-1]
        directions = W @ mixing
        # |φ₂(x)|² = D, so Cauchy-Schwarz keeps every |w_j·h| below 1 without seeing the data.
        if directions.square().sum(1).max() * mixing.shape[1] < 1:
            moments = label_moments(samples, counts, problem.d)
            return "moment", ((2 * directions @ M.to(W)) @ mixing.T for M in moments)
    return "streamed", streamed(embedding, problem.activation, W, samples, counts)


def streamed(
    embedding: Embedding,
    activation: Activation,
    W: Tensor,
    samples: SampleStream,
    counts: Sequence[int],
) -> Iterator[Tensor]:
    def batch_sums(x: Tensor, y: Tensor) -> tuple[Tensor]:
        h = embedding(x)
        return ((activation.outer_slope(h @ W.T) * y[:, None]).T @ h,)

    for (mean,) in running_means(samples, counts, batch_sums):
        yield mean.to(W)


def small_epsilon(problem: Problem, embedding: Embedding) -> float:
    """An initial variance that keeps w_j·h well inside σ₁'s quadratic range."""
    size = embedding(problem.unlabelled()[:256]).double().square().sum(1).mean().item()
    # With Q₂, the bound on |w_j·h| is then near 1/4.
    return 1 / (16 * size * problem.setup(1).quadratics)


def paired(rows: Tensor) -> Tensor:
    """A row for every neuron, with the sign of its a_j."""
    return torch.cat([rows, -rows])
