"""Tasks, and models and losses for them, as a user would write them."""

import numpy as np
import torch
from torch import nn


def line(d, n, seed, scale=1.0, shift=0.0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, d))
    return x, shift + scale * x @ rng.standard_normal(d)  # the teacher depends on n too


def halves(d, n, seed):
    x, y = line(d, n, seed)
    return x, y > 0


def images(d, n, seed):
    """Inputs of shape (2, d) with vector labels, from torch's global generator."""
    x = torch.randn(n, 2, d)
    return 100 + 20 * x, 5 + x.flatten(1) @ torch.randn(2 * d, 3)


def lookup(d, n, seed, classes=3):
    """The rows come one class after another."""
    rng = np.random.default_rng(seed)
    x = rng.integers(d, size=(n, 2))
    y = (rng.permutation(d) % classes)[x[:, 0]]
    return x[np.argsort(y)], np.sort(y)


def coins(d, n, seed):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, d)), rng.integers(4, size=n)


def skewed(d, n, seed):
    """The labels' median is 1 + log 2, and their mean is 2."""
    rng = np.random.default_rng(seed)
    return np.zeros((n, d)), 1 + rng.exponential(size=n)


def mistaken(d, n, seed, how: str):
    x, y = line(d, n, seed)
    return {
        "alone": lambda: x,
        "raises": lambda: 1 / 0,
        "transposed": lambda: (x.T, y),
        "short": lambda: (x, y[:-1]),
        "gaps": lambda: (x, np.where(y > 0, y, np.nan)),
        "signs": lambda: (x, np.sign(y).astype(int)),
        "text": lambda: (x, y.astype(str)),
        "constant": lambda: (x, np.ones(n)),
        "ragged": lambda: ([[0] * (1 + i % 2) for i in range(n)], y),
        "sequences": lambda: (x, (x > 0).astype(int)),
    }[how]()


def linear(d, outputs=1):
    return nn.Linear(d, outputs)


class Embedded(nn.Module):
    def __init__(self, d, outputs=3):
        super().__init__()
        self.embed, self.out = nn.Embedding(d, 4), nn.Linear(8, outputs)

    def forward(self, x):
        return self.out(self.embed(x).flatten(1).tanh())


class Recurrent(Embedded):
    def __init__(self, d):
        super().__init__(d)
        self.gru = nn.GRU(4, 8, batch_first=True)

    def forward(self, x):
        return self.out(self.gru(self.embed(x))[0][:, -1])


class Flat(nn.Module):
    def __init__(self, d):
        super().__init__()
        self.layer = nn.Linear(2 * d, 3)

    def forward(self, x):
        return self.layer((x - 100).flatten(1) / 20)


def absolute(predictions, labels):
    return (predictions - labels).abs().mean()


def for_each_row(predictions, labels):
    return (predictions - labels).abs()
