"""A teacher and a student that are quadratic networks, with a width in proportion to d.

The setting is from Maillard, Troiani, Martin, Krzakala and Zdeborová (2024), "Bayes-optimal
learning of an extensive-width neural network from quadratically many samples". At a width of
kappa·d with kappa up to 1, the teacher can be recovered from n = (kappa - kappa²/2)·d² samples.
"""

import torch
from torch import nn


class Quadratic(nn.Module):
    """The sum of (w·x)² over kappa·d neurons, less its mean on Gaussian inputs."""

    def __init__(self, d: int, kappa: float = 0.5) -> None:
        super().__init__()
        width = max(1, round(kappa * d))
        self.w = nn.Parameter(torch.randn(d, width))
        self.scale = d * width**0.5

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return ((x @ self.w).square().sum(1) - self.w.square().sum()) / self.scale


def quadratic(d: int, n: int, seed: int, kappa: float = 0.5) -> tuple[torch.Tensor, torch.Tensor]:
    """Gaussian inputs, labelled by a random teacher. Their variance is near 2·(1 + kappa)."""
    torch.manual_seed(seed)
    teacher = Quadratic(d, kappa).requires_grad_(False)
    x = torch.randn(n, d)
    return x, teacher(x)
