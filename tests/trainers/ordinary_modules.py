"""Modules that a plain torch loop trains without a thought."""

import warnings

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


class Small(nn.Module):
    def __init__(self, d, width=16):
        super().__init__()
        self.inner, self.outer = nn.Linear(d, width), nn.Linear(width, 1)

    def activations(self, x):
        return torch.tanh(self.inner(x))

    def forward(self, x):
        return self.outer(self.activations(x))


class Recomputed(Small):
    def __init__(self, d, reentrant=False):
        super().__init__(d)
        self.reentrant = reentrant

    def forward(self, x):
        return checkpoint(self.outer, self.activations(x), use_reentrant=self.reentrant)


class Tanh(torch.autograd.Function):
    @staticmethod
    def forward(context, z):
        context.save_for_backward(output := z.tanh())
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context, gradient):
        return gradient * (1 - context.saved_tensors[0] ** 2)


class OwnFunction(Small):
    def activations(self, x):
        return Tanh.apply(self.inner(x))


class Branching(Small):
    def activations(self, x):
        return super().activations(x if x.sum().item() > -1e9 else -x)


class Aliased(Small):
    """Its weights are registered, but it reads them from a list."""

    def __init__(self, d):
        super().__init__(d)
        self.shortcuts = [self.inner.weight, self.inner.bias]

    def activations(self, x):
        return nn.functional.linear(x, *self.shortcuts).tanh()


def scripted(d):
    with warnings.catch_warnings(action="ignore"):  # torch has deprecated it
        return torch.jit.script(Small(d))


class Recurrent(nn.Module):
    def __init__(self, d, kind="GRU"):
        super().__init__()
        self.layer, self.head = getattr(nn, kind)(1, 6, batch_first=True), nn.Linear(6, 1)

    def forward(self, x):
        return self.head(self.layer(x.unsqueeze(2))[0][:, -1])


class Filter(nn.Module):
    """Complex gains on the input's frequencies, after a fixed turn of their phases."""

    def __init__(self, d):
        super().__init__()
        self.gains = nn.Parameter(torch.randn(d, dtype=torch.cfloat) / d)
        self.scale = nn.Parameter(torch.ones(()))
        self.register_buffer("turn", torch.exp(1j * torch.arange(d)))

    def forward(self, x):
        return self.scale * ((torch.fft.fft(x, norm="ortho") * self.turn) @ self.gains).real


class ComplexOutput(Filter):
    def forward(self, x):
        return torch.fft.fft(x) @ self.gains


def normalised(d, kind="hook"):
    module = Small(d)
    if kind == "hook":
        nn.utils.spectral_norm(module.inner)
    elif kind == "parametrization":
        nn.utils.parametrizations.spectral_norm(module.inner)
    if kind != "none":
        module.outer = nn.Sequential(nn.BatchNorm1d(16), module.outer)
    return module


class Unlisted(Small):
    def __init__(self, d, holder="list"):
        super().__init__(d)
        layers = [nn.Linear(16, 16), nn.Linear(16, 16)]
        self.extra = dict(zip("ab", layers, strict=True)) if holder == "dict" else layers
        if holder == "frozen":
            nn.ModuleList(layers).requires_grad_(False)
        if holder == "registered":
            self.registered = nn.ModuleList(layers)

    def activations(self, x):
        first, second = self.extra.values() if isinstance(self.extra, dict) else self.extra
        return second(first(super().activations(x)))


class BareTensor(Small):
    def __init__(self, d):
        super().__init__(d)
        self.gain = torch.ones(16, requires_grad=True)

    def activations(self, x):
        return self.gain * super().activations(x)


class MadeInForward(Small):
    def activations(self, x):
        return nn.LayerNorm(16)(super().activations(x))


class Slope(Small):
    """The derivative of a potential, as in a physics-informed network."""

    def forward(self, x):
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            return torch.autograd.grad(super().forward(x).sum(), x, create_graph=True)[0][:, 0]
