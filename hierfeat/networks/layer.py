"""The last hidden layer of the layer-wise methods, over whatever they have learned below it."""

from dataclasses import dataclass

import numpy as np

from hierfeat.activations.pair import smooth_abs
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.devices import Constant, padded
from hierfeat.numerics.streams import Map
from hierfeat.problems import Fit

CACHE_ENTRIES = 2**17
_SIGNS = Constant(np.array([[1.0], [-1.0]]))


@dataclass(frozen=True)
class Layer:
    """σ₁(u(x) + b). With twice as many biases as u has outputs, the other half is σ₁(-u + b)."""

    u: Map
    b: Tensor
    sigma1: Map

    def __call__(self, x: Tensor) -> Tensor:
        u = self.u(x)
        signs = _SIGNS.like(u)[: len(self.b) // u.shape[1]]
        b = self.b.view(len(signs), -1)
        if self.sigma1 is smooth_abs:  # it is even, and takes the biases in its one pass
            return smooth_abs(u[:, None], -signs * b).flatten(1)
        z = padded(u, len(u), len(self.b))
        # A few rows at a time keep the activation's temporary arrays in a CPU's cache.
        step = len(u) if u.is_cuda else max(1, CACHE_ENTRIES // len(self.b))
        for rows, part in zip(z.split(step), u.split(step), strict=True):
            rows.copy_(self.sigma1(torch.addcmul(b, part[:, None], signs).flatten(1)))
        return z

    def fit(self, a: Tensor) -> Fit:
        """Return the model a·layer(x)/m₁."""
        weights = a / len(self.b)
        return Fit(lambda x: self(x) @ weights, self.u, weights={"b": self.b, "a": a})
