"""Where a network's tensors lie in a stack."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

Named = dict[str, Tensor]


class CannotStackError(Exception):
    """Its argument ends the sentence "cells are trained one at a time, as"."""


def tensors_of(network: nn.Module) -> Named:
    return dict(network.named_parameters()) | dict(network.named_buffers())


@dataclass(frozen=True)
class Layout:
    """A network's trained weights are one flat row. Its other tensors stay as they are."""

    shapes: dict[str, tuple[int, ...]]  # of the trained ones
    others: dict[str, tuple[int, ...]]
    saved: dict[str, str]  # each key of the `state_dict`, and its tensor's name

    @classmethod
    def of(cls, network: nn.Module, trained: Collection[str]) -> "Layout":
        tensors = tensors_of(network)
        names = {id(tensor): name for name, tensor in tensors.items()}
        state = network.state_dict(keep_vars=True)
        if not all(id(value) in names for value in state.values()):
            raise CannotStackError("the model saves more than its parameters and buffers")
        kinds = {tensors[name].dtype for name in trained}
        if len(kinds) != 1 or not kinds.pop().is_floating_point:
            raise CannotStackError("the model's weights are complex, or of several types")
        shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
        return cls(
            {name: shape for name, shape in shapes.items() if name in trained},
            {name: shape for name, shape in shapes.items() if name not in trained},
            {key: names[id(value)] for key, value in state.items()},
        )

    @property
    def sizes(self) -> list[int]:
        return [torch.Size(shape).numel() for shape in self.shapes.values()]

    def join(self, parts: Iterable[Tensor]) -> Tensor:
        return torch.cat([part.detach().reshape(-1) for part in parts])

    def split(self, rows: Tensor) -> Named:
        """Views of one row, or of a stack of them."""
        pairs = zip(self.shapes.items(), rows.split(self.sizes, dim=-1), strict=True)
        return {name: part.view((*rows.shape[:-1], *shape)) for (name, shape), part in pairs}

    def state(self, row: Tensor, others: Mapping[str, Tensor]) -> Named:
        """A copy of the network's `state_dict`."""
        named = self.split(row.clone()) | {name: x.clone() for name, x in others.items()}
        return {key: named[name] for key, name in self.saved.items()}
