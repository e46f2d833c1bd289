"""Networks and optimizers as users write them."""

import math

import numpy as np
import torch
from torch import nn

from hierfeat import Problem, TwoLayer
from hierfeat.trainers.stages.descent import DescentTrainer


class Net(nn.Module):
    def __init__(self, d, width=32, dropout=0.1, norm=False):
        super().__init__()
        self.hidden = nn.Linear(d, width)
        self.rest = nn.Sequential(
            *[nn.BatchNorm1d(width)] * norm, nn.ReLU(True), nn.Dropout(dropout), nn.Linear(width, 1)
        )
        self.register_buffer("shift", torch.tensor(np.random.normal(0, 0.01)).float())

    def forward(self, x):
        return self.rest(self.hidden(x)) + self.shift


def lazy(d):
    return nn.Sequential(nn.LazyLinear(32), nn.Tanh(), nn.LazyLinear(1))


class Ours(nn.Module):
    """The two-layer network of `linearized`, with the weights that it has for the seed 0."""

    def __init__(self, d, width):
        super().__init__()
        rng = Problem(d=d, network=TwoLayer(m1=width)).rng("weights")
        self.first = nn.Parameter(torch.tensor(rng.standard_normal((width, d + 1))[:, :-1]))
        self.second = nn.Parameter(torch.tensor(rng.standard_normal(width + 1)[:-1]))

    def forward(self, x):
        h = (x @ self.first.T / math.sqrt(x.shape[1])).relu()
        return (h @ self.second / math.sqrt(len(self.second))).squeeze()


def wide_output(d):
    return nn.Linear(d, 2)


class Pair(nn.Linear):
    def __init__(self, d):
        super().__init__(d, 1)

    def forward(self, x):
        return super().forward(x), None


def fixed_width(d):
    return nn.Linear(5, 1)


def empty(d):
    return nn.AdaptiveAvgPool1d(1)


class Branching(Pair):
    def forward(self, x):
        return super().forward(x if x.sum().item() > -1e9 else -x)[0]


class Mixing(Pair):
    def forward(self, x):
        return super().forward(x - x.mean(0))[0]


class Dropping(Pair):
    def forward(self, x):
        return super().forward(nn.functional.dropout(x))[0]


made = nn.Linear(8, 1)


class Deaf(torch.optim.Optimizer):
    """It takes a closure, and never calls it."""

    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    def step(self, closure=None):
        for group in self.param_groups:
            for p in group["params"]:
                p.data -= group["lr"] * p.grad


class LookAhead(Deaf):
    """It needs the gradient both before its closure and from it."""

    def step(self, closure=None):
        weights = self.param_groups[0]["params"]
        before = [p.data.clone() for p in weights]
        super().step()
        closure()
        for p, old in zip(weights, before, strict=True):
            p.data.copy_(old)
        super().step()


class Counting(Deaf):
    """It remembers something that `state_dict` doesn't hold."""

    def step(self):
        self.steps = getattr(self, "steps", 0) + 1
        if self.steps % 7:
            super().step()


def muon(model, lr=0.02):
    matrices = [p for p in model.parameters() if p.dim() == 2]
    others = [p for p in model.parameters() if p.dim() != 2]
    return [torch.optim.Muon(matrices, lr), torch.optim.AdamW(others, lr)]


def no_rate(model):
    return torch.optim.Adam(model.parameters(), 0.01)


class Subclass(DescentTrainer):
    def build(self, problem):
        return Net(problem.d, dropout=0.5)


class Faultless(DescentTrainer):
    def build(self, problem):
        from hierfeat.networks import Perceptron

        return Perceptron(problem, False)


class Unseeded(Pair):
    def __init__(self, d):
        super().__init__(d)
        self.bias.data += np.random.default_rng().normal()

    def forward(self, x):
        return super().forward(x)[0]


def scheduled(model):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 120)
    optimizer.register_step_post_hook(lambda *_: schedule.step())
    return optimizer


class Boilerplate(Deaf):
    def step(self, closure=None):
        if closure:
            closure()
        super().step()


def in_two(model, lr):
    first, *rest = model.parameters()
    return [Deaf([first], lr), Boilerplate(rest, lr)]
