"""What a network's code can read, apart from its parameters and buffers.

A stack runs one module's code for all its members, so this must be alike in each, and stay so.
"""

import hashlib
import itertools
import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from operator import length_hint
from types import (
    CellType,
    CodeType,
    FunctionType,
    GeneratorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hierfeat.trainers.stacking.layout import CannotStackError, tensors_of

_LIBRARIES = {"hierfeat", "numpy", "scipy", "torch", *sys.stdlib_module_names}
_PLAIN = (type(None), int, float, complex, str, bytes, np.generic, torch.dtype, itertools.count)


def python_state(network: nn.Module, loss: object) -> bytes:
    """A digest of the layers' attributes, and of the classes, closures and globals that they use.

    Raise CannotStackError if a parameter or buffer can also be reached in another way.
    """
    places = [_place(tensor) for tensor in tensors_of(network).values() if tensor.numel()]
    if len(set(places)) < len(places):
        raise CannotStackError("two of the model's tensors share their memory")
    digest = hashlib.blake2b()
    registered = (x for layer in network.modules() for x in (layer._parameters, layer._buffers))
    for value in _reached([network, loss], {id(each): each for each in registered}):
        if isinstance(value, Tensor) and _place(value) in places:
            raise CannotStackError("the model holds a weight twice, as a recurrent layer does")
        digest.update(_content(value))
    return digest.digest()


def _place(tensor: Tensor) -> int | None:
    return tensor.untyped_storage().data_ptr() if tensor.layout is torch.strided else None


def _reached(queue: list[Any], seen: dict[int, Any]) -> Iterator[Any]:
    """`seen` holds on to its values, or a new one could get the id of one that has gone."""
    while queue:
        value = queue.pop()
        if isinstance(value, _PLAIN):
            yield value
        elif id(value) not in seen:
            seen[id(value)] = value
            yield value
            queue.extend(_parts(value))


def _content(value: Any) -> bytes:
    if isinstance(value, Tensor):
        flat = value.detach().cpu().to_dense().resolve_conj().flatten()
        return bytes(flat.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy())
    if isinstance(value, np.ndarray):
        return b"" if value.dtype.hasobject else value.tobytes()
    if isinstance(value, FunctionType | type):
        return value.__qualname__.encode()
    return (repr(value) if isinstance(value, _PLAIN) else type(value).__name__).encode()


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from itertools.chain(value, value.values())
    elif isinstance(value, list | tuple | set | frozenset | deque):
        yield from value
    elif isinstance(value, FunctionType):
        yield from _function_parts(value)
    elif isinstance(value, MethodType):
        yield from (value.__self__, value.__func__)
    elif isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, staticmethod | classmethod | property):
        yield value.fget if isinstance(value, property) else value.__func__
    elif isinstance(value, type):
        for kind in (kind for kind in value.__mro__ if _is_users(kind.__module__)):
            # Only a call can change, and `__init__` isn't called again.
            named = vars(kind).items()
            yield from (x for name, x in named if name == "__call__" or not name.startswith("__"))
    else:
        yield from _position(value)
    if isinstance(value, nn.Module | SimpleNamespace) or _is_users(type(value).__module__):
        yield type(value)
        yield from _attributes(value)


def _attributes(value: object) -> Iterator[Any]:
    slots = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
    for name, item in (slots | dict(getattr(value, "__dict__", {}))).items():
        if isinstance(item, Mapping) and "_hooks" in name:
            yield from item.values()  # torch numbers them across the whole process
        elif name != "training":
            yield item


def _function_parts(function: FunctionType) -> Iterator[Any]:
    yield from _contents(function.__closure__ or ())
    if _is_users(function.__globals__.get("__name__")):
        yield from (function.__defaults__, function.__kwdefaults__, vars(function))
        names, spaces = _names(function.__code__), [function.__globals__]
        for space in spaces:  # it grows, by the user's modules that the code names
            for value in (space[name] for name in names if name in space):
                is_module = isinstance(value, ModuleType) and _is_users(value.__name__)
                if is_module and not any(vars(value) is known for known in spaces):
                    spaces.append(vars(value))
                yield value


def _names(code: CodeType) -> list[str]:
    inner = (_names(part) for part in code.co_consts if isinstance(part, CodeType))
    return [*code.co_names, *itertools.chain(*inner)]


def _contents(cells: Iterable[CellType]) -> Iterator[Any]:
    return (cell.cell_contents for cell in cells if cell != CellType())  # which is empty


def _position(value: object) -> list[Any]:
    """How far a random generator or an iterator has got."""
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    if isinstance(value, np.random.RandomState | torch.Generator):
        return [value.get_state()]
    if type(value) is random.Random:
        return [value.getstate()]
    if isinstance(value, GeneratorType) and (frame := value.gi_frame):
        return [frame.f_lasti, dict(frame.f_locals)]
    return [length_hint(value)] if isinstance(value, Iterator) else []


def _is_users(module: str | None) -> bool:
    return (module or "").partition(".")[0] not in _LIBRARIES
