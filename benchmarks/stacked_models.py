"""The users' modules of `stacks.py`."""

import torch
from torch import nn


def layers(d: int, *widths: int) -> nn.Module:
    hidden = zip((d, *widths), widths, strict=False)
    parts = [part for shape in hidden for part in (nn.Linear(*shape), nn.ReLU())]
    return nn.Sequential(*parts, nn.Linear(widths[-1], 1))


def two_layers(d: int) -> nn.Module:
    return layers(d, 64)


class SelfAttention(nn.Module):
    """One head over four tokens, each a quarter of the input, and a readout of their mean."""

    def __init__(self, d: int, tokens: int = 4, width: int = 16) -> None:
        super().__init__()
        self.embed = nn.Linear(d // tokens, width)
        self.position = nn.Parameter(torch.randn(tokens, width))
        self.attend = nn.MultiheadAttention(width, num_heads=1, batch_first=True)
        self.out = nn.Linear(width, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        tokens = self.embed(x.unflatten(1, (len(self.position), -1))) + self.position
        return self.out(self.attend(tokens, tokens, tokens)[0].mean(1))
