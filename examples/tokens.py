"""A task on tokens, and a one-layer attention network for it."""

import torch
from torch import nn

CLASSES = 3


def tokens(d: int, n: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Each input is four of d tokens. Its label is the class that the seed gave to the first."""
    torch.manual_seed(seed)
    class_of = torch.randperm(d) % CLASSES
    x = torch.randint(d, (n, 4))
    return x, class_of[x[:, 0]]


class Attention(nn.Module):
    def __init__(self, d: int, width: int = 8) -> None:
        super().__init__()
        self.embed, self.position = nn.Embedding(d, width), nn.Parameter(torch.randn(4, width))
        self.attend = nn.MultiheadAttention(width, num_heads=1, batch_first=True)
        self.out = nn.Linear(width, CLASSES)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        h = self.embed(x) + self.position
        return self.out(h[:, 0] + self.attend(h[:, :1], h, h)[0][:, 0])
