"""Users' modules, losses and optimizers: those that fit in a stack, and those that must not."""

import itertools
from functools import cache
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn


class Plain(nn.Module):
    def __init__(self, d):
        super().__init__()
        self.a, self.b = nn.Linear(d, 8), nn.Linear(8, 1)

    def forward(self, x):
        return self.b(self.hidden(x))

    def hidden(self, x):
        return self.a(x).tanh()


def between(d, *layers):
    return nn.Sequential(nn.Linear(d, 8, bias=False), *layers, nn.Tanh(), nn.Linear(8, 1))


def batch_norm(d):
    return between(d, nn.BatchNorm1d(8))


def layer_norm(d):
    return between(d, nn.LayerNorm(8))


def tied(d):
    model = between(d, nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))
    model[3].weight = model[1].weight
    return model


def frozen(d):
    model = Plain(d)
    model.a.requires_grad_(False)
    model.unused = nn.Linear(2, 2)
    return model


def convolution(d):
    layers = nn.Conv1d(1, 3, 3, padding=1), nn.GELU(), nn.Flatten(), nn.Linear(3 * d, 1)
    return nn.Sequential(nn.Unflatten(1, (1, d)), *layers)


def transformer(d):
    layer = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, activation="gelu", batch_first=True)
    layers = nn.Linear(1, 4), layer, nn.Flatten(), nn.Linear(4 * d, 1)
    return nn.Sequential(nn.Unflatten(1, (d, 1)), *layers)


with torch.random.fork_rng():
    torch.manual_seed(0)
    BACKBONE = nn.Sequential(nn.Linear(4, 8), nn.Tanh())


def fine_tuned(d):
    return nn.Sequential(BACKBONE, nn.Linear(8, 1))


class WarmedByBuffer(Plain):
    def __init__(self, d):
        super().__init__(d)
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, x):
        if self.training:
            self.steps += 1
        return super().forward(x) * torch.where(self.steps > 50, 2, 1)


class DoubledInTraining(Plain):
    def forward(self, x):
        return super().forward(x) * (2 if self.training else 1)


class ScaledInLargeSteps(Plain):
    def forward(self, x):
        return super().forward(x) * (2 if self.training and len(x) > 60 else 1)


class RandomInLargeSteps(Plain):
    def forward(self, x):
        return super().forward(nn.functional.dropout(x, 0.1, self.training and len(x) > 60))


def embedding(d, padding_idx=None, max_norm=None):
    table = nn.Embedding(d, 4, padding_idx, max_norm)
    return nn.Sequential(table, nn.Flatten(), nn.Tanh(), nn.Linear(12, 3))


def tokens(d, n, seed):
    x = torch.randint(d, (n, 3))
    return x, (x[:, 0] + seed) % 3


@cache
def teacher(d):
    return torch.randn(d, 2, dtype=torch.float64)


def vectors(d, n, seed):
    x = torch.randn(n, d, dtype=torch.float64)
    return x, (x @ teacher(d)).tanh()


def huber(predictions, labels):
    return nn.functional.smooth_l1_loss(predictions, labels)


def two_groups(model, lr=0.01):
    first = {"params": model.a.parameters(), "lr": lr / 3, "weight_decay": 0.5}
    return torch.optim.AdamW([first, {"params": model.b.parameters()}], lr)


# The rest must be trained alone. Most behave as a plain module does for their first steps.


def dropout(d):
    return between(d, nn.Dropout(0.1))


def batch_statistics(d):
    return between(d, nn.BatchNorm1d(8, track_running_stats=False))


def spectral(d):
    return between(d, nn.utils.spectral_norm(nn.Linear(8, 8)))


class Gru(nn.Module):
    def __init__(self, d):
        super().__init__()
        self.cell, self.out = nn.GRU(1, 4, batch_first=True), nn.Linear(4, 1)

    def forward(self, x):
        return self.out(self.cell(x[..., None])[0][:, -1])


class ScaledInLargeBatches(Plain):
    def forward(self, x):
        return super().forward(x) * (2 if len(x) > 100 else 1)


class RareGain(Plain):
    def __init__(self, d):
        super().__init__(d)
        self.gain = torch.rand(()) + 1

    def forward(self, x):
        return super().forward(torch.where(x.abs() > 3.5, x * self.gain, x))


class OwnGenerator(Plain):
    def __init__(self, d):
        super().__init__(d)
        self.rng = np.random.default_rng(0)

    def forward(self, x):
        return super().forward(x) * (0.5 if self.training and self.rng.random() < 0.01 else 1)


STEPS = 0


class Counting(Plain):
    in_class = 0

    def __init__(self, d, where):
        super().__init__(d)
        self.where, self.number, self.tensor = where, 0, torch.zeros(())
        self.table, self.space, self.count = {"n": 0}, SimpleNamespace(n=0), itertools.count()
        self.register_buffer("buffer", torch.zeros(()))

    def steps(self):
        global STEPS
        if self.where == "attribute":
            self.number += 1
        elif self.where == "tensor":
            self.tensor = self.tensor + 1
        elif self.where == "dict":
            self.table["n"] += 1
        elif self.where == "object":
            self.space.n += 1
        elif self.where == "class":
            Counting.in_class += 1
        elif self.where == "global":
            STEPS += 1
        else:
            return next(self.count)
        mine = self.number + self.tensor + self.table["n"] + self.space.n
        return mine + self.in_class + STEPS

    def forward(self, x):
        return super().forward(x) * (2 if self.training and self.steps() > 1000 else 1)


class CountingCalls(WarmedByBuffer):
    def forward(self, x):
        self.steps += 1
        return Plain.forward(self, x) * torch.where(self.steps > 50, 2, 1)


def clipped(gradient):
    return gradient.clamp(-100, 100)


def hook_on_weight(d):
    model = Plain(d)
    model.a.weight.register_hook(clipped)
    return model


def hook_on_layer(d):
    model = Plain(d)
    model.b.register_full_backward_pre_hook(lambda _, outputs: tuple(map(clipped, outputs)))
    return model


class HookInForward(Plain):
    def forward(self, x):
        if (hidden := self.hidden(x)).requires_grad:
            hidden.register_hook(clipped)
        return self.b(hidden)


class Clamped(Plain):
    def forward(self, x):
        with torch.no_grad():
            if self.training:
                self.b.weight.clamp_(-1, 1)
        return super().forward(x)


def sharing_memory(d):
    model = between(d, nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))
    model[3].weight = nn.Parameter(model[1].weight.T)
    return model


def annealed(predictions, labels):
    annealed.calls = getattr(annealed, "calls", 0) + 1
    return (predictions - labels).square().mean() * (2 if annealed.calls > 1000 else 1)


def clipping(model):
    optimizer = torch.optim.AdamW(model.parameters())
    step = optimizer.step

    def clipped_step():
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        step()

    optimizer.step = clipped_step
    return optimizer
