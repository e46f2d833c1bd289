"""A fully connected network with every layer trainable, for the rivals of Algorithm 1."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

from torch import Tensor

from hierfeat.problem import Problem


def layer_shapes(problem: Problem) -> list[tuple[int, int]]:
    """(fan_out, fan_in) of each weight matrix, from the input onwards."""
    sizes = [problem.d, *map(int, problem.network.widths), 1]
    return [(fan_out, fan_in) for fan_in, fan_out in pairwise(sizes)]


def hidden_activations(problem: Problem) -> list[Callable[[Tensor], Tensor]]:
    inner = partial(problem.activation.inner, d=problem.d)
    return [*[inner] * (len(problem.network.widths) - 1), problem.activation.outer]
