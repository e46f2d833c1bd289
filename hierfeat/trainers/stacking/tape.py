"""Record the kernels that a function calls, and call them again without its Python.

The record is made beneath vmap and autograd, which take most of a small network's step. torch's
`make_fx` does the same, but takes as long as hundreds of steps, and a stack often changes its size.
"""

from collections.abc import Callable
from operator import getitem
from typing import Any

import torch
from torch import Tensor, fx
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_MOVES_MEMORY = (aten.resize_, aten.resize_as_, aten.set_)
_ARITHMETIC = (aten.mul.Scalar, aten.div.Scalar, aten.mul.Tensor, aten.div.Tensor, aten.add.Tensor)


class Tape:
    """Stands for a function that writes its results into tensors that it holds.

    Every call must give tensors of the same shapes. Any other tensor that the function uses is
    read afresh, but its Python values stay as they were in the first call.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._call: Callable[..., None] = self._record

    def __call__(self, *inputs: Tensor) -> None:
        self._call(*map(_at_start, inputs))

    def _record(self, *inputs: Tensor) -> None:
        with _Recorder(inputs) as recorder:
            self._function(*inputs)
        self._call = recorder.replay() if recorder.is_whole else self._function


class _Recorder(TorchDispatchMode):
    """Views are left out. A tensor is found again by its place in the memory that a kernel made."""

    def __init__(self, inputs: tuple[Tensor, ...]) -> None:
        super().__init__()
        self.graph, self.is_whole = fx.Graph(), True
        self.held: list[Tensor] = []  # those from outside the function
        self.held_node = self.graph.placeholder("held")
        self.made: dict[StorageWeakRef, tuple[fx.Node, torch.dtype]] = {}
        self.views: dict[tuple[fx.Node, Any], fx.Node] = {}
        for index, tensor in enumerate(inputs):
            self._note(tensor, self.graph.placeholder(f"input_{index}"))

    def replay(self) -> Callable[..., None]:
        self.graph.output(None)
        kernels, held = fx.GraphModule({}, self.graph).forward, self.held

        def call(*inputs: Tensor) -> None:
            with torch._C.DisableTorchFunction(), torch.inference_mode():
                kernels(held, *inputs)

        return call

    def __torch_dispatch__(
        self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        with torch._C.DisableTorchFunction():
            if (
                kernel is aten.lift_fresh.default
            ):  # as from torch.tensor(0.0), which may be added to
                return self._run(aten.clone.default, *args)
            if kernel is aten.bmm.default:
                return self._product(*args)
            if kernel in _ARITHMETIC and _is_float(args[0]) and type(args[1]) in (int, float):
                # Or the kernel would make this tensor in every step.
                number = torch.tensor(args[1], dtype=args[0].dtype, device="cpu")
                kernel, args = kernel.overloadpacket.Tensor, (args[0], number)
            return self._run(kernel, *args, **kwargs or {})

    def _product(self, a: Tensor, b: Tensor) -> Any:
        """BLAS is ten times too slow for a column, or an outer product, as a last layer has."""
        if a.shape[2] == 1:
            outer = self._run(aten.mul.Tensor, a, b)
            if outer.is_contiguous():
                return outer
            return self._run(aten.clone.default, outer, memory_format=torch.contiguous_format)
        if b.shape[2] == 1:
            return self._run(aten.bmm.default, b.mT, a.mT).view(len(a), -1, 1)
        return self._run(aten.bmm.default, a, b)

    def _run(self, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        result = kernel(*args, **kwargs)
        inputs, outputs = _tensors((args, kwargs)), _tensors(result)
        self.is_whole &= _can_repeat(kernel, inputs) and all(map(_is_plain, (*inputs, *outputs)))
        if not self.is_whole:
            return result
        given = set(map(_memory, inputs))
        writes = kernel._schema.is_mutable and torch.Tag.inplace_view not in kernel.tags
        if outputs and not writes and given.issuperset(map(_memory, outputs)):
            return result
        node = self.graph.call_function(kernel, *tree_map_only(Tensor, self._node, (args, kwargs)))
        self._note_all(result, node, given)
        return result

    def _note_all(self, result: Any, node: fx.Node, given: set[StorageWeakRef]) -> None:
        if isinstance(result, tuple | list):
            for index, part in enumerate(result):
                self._note_all(part, self.graph.call_function(getitem, (node, index)), given)
        elif isinstance(result, Tensor) and _memory(result) not in given:
            self._note(result, node)

    def _note(self, tensor: Tensor, node: fx.Node) -> None:
        self.made[_memory(tensor)] = node, tensor.dtype
        self.views[node, _place(tensor)] = node

    def _node(self, tensor: Tensor) -> fx.Node:
        if _memory(tensor) not in self.made:
            self.held.append(tensor.detach())
            return self.graph.call_function(getitem, (self.held_node, len(self.held) - 1))
        (base, dtype), place = self.made[_memory(tensor)], _place(tensor)
        self.is_whole &= dtype == tensor.dtype
        if (base, place) not in self.views:
            self.views[base, place] = self.graph.call_method("as_strided", (base, *place))
        return self.views[base, place]


def _tensors(values: Any) -> list[Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


def _can_repeat(kernel: Any, inputs: list[Tensor]) -> bool:
    """Not if the values in its tensors can reach Python, as a number or a shape."""
    if kernel is aten.index.Tensor:
        return not any(index.dtype in (torch.bool, torch.uint8) for index in inputs[1:])
    return _READS_VALUES.isdisjoint(kernel.tags) and kernel.overloadpacket not in _MOVES_MEMORY


def _is_float(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype in (torch.float32, torch.float64)


def _is_plain(tensor: Tensor) -> bool:
    """Whether its memory and its place there say all about it."""
    is_dense = type(tensor) in (Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return is_dense and not (tensor.is_nested or tensor.is_complex() or tensor._is_zerotensor())


def _memory(tensor: Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())


def _place(tensor: Tensor) -> tuple[Any, ...]:
    return tuple(tensor.shape), tensor.stride(), tensor.storage_offset()


def _at_start(tensor: Tensor) -> Tensor:
    """So that it has the same place in its memory in every call."""
    if tensor.is_contiguous() and not tensor.storage_offset():
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)
