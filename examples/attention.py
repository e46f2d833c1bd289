"""A small attention network. Each coordinate of the input is a token."""

import torch
from torch import nn


class Attention(nn.Module):
    def __init__(self, d: int, width: int = 16) -> None:
        super().__init__()
        self.direction, self.position = (nn.Parameter(torch.randn(d, width)) for _ in range(2))
        self.query = nn.Parameter(torch.randn(1, 4, width))
        self.attend = nn.MultiheadAttention(width, num_heads=2, batch_first=True)
        self.hidden = nn.Linear(4 * width, 32)  # this name gives the feature metrics
        self.out = nn.Linear(32, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        tokens = x[:, :, None] * self.direction + self.position
        pooled, _ = self.attend(self.query.expand(len(x), -1, -1), tokens, tokens)
        return self.out(self.hidden(pooled.flatten(1)).relu())
