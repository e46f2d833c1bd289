"""The random hierarchy model, and a network with one layer for each of its levels.

The model is from Cagnetta, Petrini, Tomasini, Favero and Wyart (2024), "How deep neural networks
learn compositional data: the random hierarchy model". Here d is their v: the number of classes,
of symbols at each level, and of pairs for each symbol. Their law is then n* ~ d^(depth + 1).
"""

import torch
from torch import nn


def hierarchy(d: int, n: int, seed: int, depth: int = 2) -> tuple[torch.Tensor, torch.Tensor]:
    """Expand each label `depth` times, each symbol into one of its pairs, to 2^depth tokens."""
    torch.manual_seed(seed)
    # At each level, the d² pairs are dealt to the d symbols above, d to each.
    rules = [torch.randperm(d * d).view(d, d) for _ in range(depth)]
    y = torch.randint(d, (n,))
    x = y[:, None]
    for pairs_of in rules:
        pair = pairs_of[x, torch.randint(d, x.shape)]
        x = torch.stack([pair // d, pair % d], dim=2).flatten(1)
    return x, y


class Hierarchical(nn.Module):
    """Each layer joins neighbours two by two, with the same weights for every pair."""

    def __init__(self, d: int, depth: int = 2, width: int = 128) -> None:
        super().__init__()
        self.d = d
        inputs = [d] + [width] * (depth - 1)
        self.joins = nn.ModuleList(nn.Linear(2 * each, width) for each in inputs)
        self.out = nn.Linear(width, d)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        one_hot = x[:, :, None] == torch.arange(self.d, device=x.device)
        h = (one_hot.to(self.out.weight.dtype) - 1 / self.d) * self.d**0.5
        for join in self.joins:
            h = join(h.reshape(len(h), -1, join.in_features)).relu()
        return self.out(h[:, 0])
