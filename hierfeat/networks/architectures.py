"""Three deep networks from the literature on depth separation, for targets of variance 1."""

import math

import torch
from torch import Tensor, nn

from hierfeat.networks.trainable import Trainable
from hierfeat.problems import Problem


class _Drawn(Trainable):
    def __init__(self, problem: Problem) -> None:
        super().__init__()
        rng = problem.rng("weights")
        self.normal = lambda std, *shape: problem.tensor(rng.normal(0, std, shape))
        self.offset = nn.Parameter(problem.tensor(0))


class OutputNeuronNetwork(_Drawn):
    """f = offset + gain·erf(w·h + c), over a frozen random layer h = erf(Vx + b)."""

    V: Tensor
    b: Tensor

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        m1, d = problem.network.neurons, problem.d
        self.register_buffer("V", self.normal(d**-0.5, m1, d))
        self.register_buffer("b", self.normal(1, m1))
        self.w, self.c = nn.Parameter(self.normal(0, m1)), nn.Parameter(problem.tensor(0))
        self.gain = nn.Parameter(problem.tensor(1))

    def hidden(self, x: Tensor) -> Tensor:
        return (torch.addmm(self.b, x, self.V.T).erf() @ self.w + self.c)[:, None]

    def forward(self, x: Tensor) -> Tensor:
        return self.offset + self.gain * self.hidden(x)[:, 0].erf()


class BottleneckNetwork(_Drawn):
    """f = offset + Σ a_k·relu(w_k·F + b_k), where F = √(2π)·mean_j |v_j|·relu(v_j·x).

    For many v_j spread evenly over the unit sphere, the scalar F is about |x|/√d.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        m2, m1 = map(int, problem.network.widths)
        V = self.normal(1, m2, problem.d)
        self.V = nn.Parameter(V / V.norm(dim=1, keepdim=True))
        self.w, self.b = nn.Parameter(self.normal(1, m1)), nn.Parameter(self.normal(1, m1))
        self.a = nn.Parameter(self.normal(0, m1))

    def hidden(self, x: Tensor) -> Tensor:
        scalar = (x @ self.V.T).relu() @ self.V.norm(dim=1) * (math.sqrt(2 * math.pi) / len(self.V))
        return torch.addr(self.b, scalar, self.w)

    def forward(self, x: Tensor) -> Tensor:
        return self.offset + self.hidden(x).relu() @ self.a


class ResidualNetwork(_Drawn):
    """f = first + Σ a_k·relu(w_k·first + b_k), where first = offset + c·relu(Vx + e)."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        m2, m1 = map(int, problem.network.widths)
        self.V = nn.Parameter(self.normal(problem.d**-0.5, m2, problem.d))
        self.e, self.c = nn.Parameter(self.normal(0.5, m2)), nn.Parameter(self.normal(0, m2))
        self.w, self.b = nn.Parameter(self.normal(1, m1)), nn.Parameter(self.normal(1, m1))
        self.a = nn.Parameter(self.normal(0, m1))

    def first(self, x: Tensor) -> Tensor:
        return self.offset + torch.addmm(self.e, x, self.V.T).relu() @ self.c

    def hidden(self, x: Tensor) -> Tensor:
        return torch.addr(self.b, self.first(x), self.w)

    def forward(self, x: Tensor) -> Tensor:
        first = self.first(x)
        return first + torch.addr(self.b, first, self.w).relu() @ self.a
