"""A fully connected network with every layer trainable, for the rivals of Algorithm 1."""

import math

import torch
from torch import Tensor, nn

from hierfeat.networks.trainable import Trainable
from hierfeat.problems import Problem

BASE_WIDTH = 256  # where the standard and muP scalings coincide


class Perceptron(Trainable):
    def __init__(self, problem: Problem, mup: bool) -> None:
        super().__init__()
        rng = problem.rng("weights")
        self.mup, self.activations = mup, problem.hidden_activations()
        self.is_relu = problem.has_only_relu
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for fan_out, fan_in in problem.layer_shapes(problem.coding.outputs):
            bound = 1 / math.sqrt(fan_in)  # torch's own default
            if mup and len(self.weights) == len(self.activations):
                bound *= math.sqrt(BASE_WIDTH / fan_in)
            self.weights.append(problem.tensor(rng.uniform(-bound, bound, (fan_out, fan_in))))
            self.biases.append(problem.tensor(rng.uniform(-bound, bound, fan_out)))

    def hidden(self, x: Tensor) -> Tensor:
        """The last hidden layer's pre-activations."""
        u = torch.addmm(self.biases[0], x, self.weights[0].T)
        for layer, activation in enumerate(self.activations[:-1], start=1):
            u = torch.addmm(self.biases[layer], activation(u), self.weights[layer].T)
        return u

    def forward(self, x: Tensor) -> Tensor:
        W = self.weights[-1]
        return (
            self.activations[-1](self.hidden(x)) @ (W.T if len(W) > 1 else W[0]) + self.biases[-1]
        )

    def rate_factors(self, optimizer: str) -> list[tuple[Tensor, float]]:
        """muP's factor on each parameter's rate (Yang et al. 2021)."""
        if not self.mup:
            layers = zip(self.weights, self.biases, strict=True)
            return [(parameter, 1.0) for layer in layers for parameter in layer]
        factors = []
        for layer, (W, b) in enumerate(zip(self.weights, self.biases, strict=True)):
            wider_out = W.shape[0] / BASE_WIDTH if layer < len(self.activations) else 1.0
            wider_in = W.shape[1] / BASE_WIDTH if layer else 1.0
            gain = wider_out if optimizer == "sgd" else 1.0
            factors += [(W, gain / wider_in), (b, gain)]
        return factors
