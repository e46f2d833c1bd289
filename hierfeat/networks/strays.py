"""Refuse a module whose output depends on weights that torch doesn't count as its parameters."""

from collections.abc import Iterator
from typing import Any

from hierfeat.errors import InputError, one_line
from hierfeat.numerics.deferred import Tensor, torch

MOST_NAMES = 4


def refuse_strays(module: "torch.nn.Module", x: Tensor) -> None:
    """No optimizer would get such weights, so they would stay as they started."""
    with torch.enable_grad():
        output = module(x)
    own, seen = set(map(id, module.parameters())), set[int]()
    leaves = [leaf for leaf in _leaves(output) if id(leaf) not in own]
    if not leaves:
        return
    places = {id(value): place for place, value in _held(module, "self", seen)}
    # Any other leaf is one that `forward` makes for itself, as to differentiate in its input.
    strays = [w for w in leaves if id(w) in places or isinstance(w, torch.nn.Parameter)]
    if strays:
        raise _untrained({places.get(id(w), "weights from outside it") for w in strays})


def refuse_unmoved(module: "torch.nn.Module", like: Tensor, error: Exception) -> None:
    """Explain an error in a module that `to` has moved only in part to the place of `like`."""
    moved = set(map(id, (*module.parameters(), *module.buffers())))
    left = [
        (place, value)
        for place, value in _held(module, "self", set())
        if id(value) not in moved and value.is_leaf and value.is_floating_point()
        if (value.dtype, value.device) != (like.dtype, like.device)
    ]
    if trainable := {place for place, value in left if value.requires_grad}:
        raise _untrained(trainable)
    if left:
        raise InputError(
            f"the model has layers or tensors that weren't moved to {like.dtype} on {like.device}, "
            f"as torch doesn't see them: {_listed({place for place, _ in left})}. It fails with: "
            f"{one_line(error)[:300].rstrip('.')}.\nHold them in nn.ModuleList, or register_buffer."
        )


def _untrained(places: set[str]) -> InputError:
    return InputError(
        f"the model has layers or weights that would not be trained, as torch doesn't see them: "
        f"{_listed(places)}.\nHold them in nn.ModuleList, nn.ModuleDict or nn.Parameter, or freeze "
        "them with requires_grad_(False)."
    )


def _listed(places: set[str]) -> str:
    more = f" and {len(places) - MOST_NAMES} more" if len(places) > MOST_NAMES else ""
    return ", ".join(sorted(places)[:MOST_NAMES]) + more


def _leaves(output: Tensor) -> Iterator[Tensor]:
    """The tensors that a backward pass would give a gradient."""
    nodes: list[Any] = [output.grad_fn]
    seen = {None}
    while nodes:
        if (node := nodes.pop()) not in seen:
            seen.add(node)
            nodes += [following for following, _ in node.next_functions]
            if node.name().endswith("AccumulateGrad"):
                yield node.variable


def _held(value: Any, place: str, seen: set[int]) -> Iterator[tuple[str, Tensor]]:
    """The tensors within a module, list or dict, each with the name of it or of its layer."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if torch.is_tensor(value):
        yield place, value
    elif isinstance(value, torch.nn.Module):
        yield from ((place, weight) for weight in value.parameters(recurse=False))
        for name, item in (vars(value) | dict(value.named_children())).items():
            if name not in ("_parameters", "_modules"):
                yield from _held(item, f"{place}.{name}", seen)
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _held(item, f"{place}[{key!r}]", seen)
