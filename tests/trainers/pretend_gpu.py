"""A pretend GPU: tensors are computed on the CPU, and are held to the rules of CUDA."""

import re
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
# These make the host wait for the device: they read a value, or check one for an error.
WAITS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "equal", "nonzero"}
WAITS |= {f"linalg_{x}" for x in ("cholesky", "eigh", "eigvalsh", "inv", "solve", "svd", "svdvals")}
TRANSFERS = {"to", "cpu", "cuda", "copy_", "as_tensor", "tensor", "new_tensor"}
MOVING_A_MODULE = {"_parse_to", "_has_compatible_shallow_copy_type", "__set__"}


def storage(tensor):
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):  # inside vmap or grad
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.untyped_storage()


def on_gpu(tensor):
    return getattr(storage(tensor), "on_gpu", False)


def tensors(values):
    return [x for x in tree_leaves(values) if isinstance(x, torch.Tensor)]


def is_device(value):
    return isinstance(value, torch.device) or (type(value) is str and value in ("cpu", "cuda"))


class PretendGpu(TorchFunctionMode):
    """`counts` has the operations on the device, and the transfers and synchronisations."""

    def __init__(self, free=2e9):
        super().__init__()
        self.counts = Counter()
        self.card = mock.patch("torch.cuda.mem_get_info", lambda device=None: (free, free))

    def __enter__(self):
        self.card.start()
        return super().__enter__()

    def __exit__(self, *error):
        self.card.stop()
        return super().__exit__(*error)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name == "__get__":
            return self._attribute(function, args[0])
        if function is torch.device or name in MOVING_A_MODULE:
            return function(*args, **kwargs)
        inputs = tensors((args, kwargs))
        placed = any(map(on_gpu, inputs))
        if name == "pin_memory":
            return args[0].clone()
        if placed and name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to numpy")
        named = [torch.device(x) for x in tree_leaves((args, kwargs)) if is_device(x)]
        if name in ("cpu", "cuda"):
            named, function = [torch.device(name)], torch.Tensor.cpu
        elif name in ("to", "copy_", "new_tensor") and not named:
            named = [CUDA if on_gpu(inputs[-1 if name == "to" else 0]) else CPU]
        goal = named[0].type == "cuda" if named else placed
        source = inputs[1:2] if name in ("copy_", "new_tensor") else inputs[:1]
        moves = name in TRANSFERS and goal != any(map(on_gpu, source))
        strays = [x for x in inputs if placed and not on_gpu(x) and x.dim()]
        if name in ("__getitem__", "__setitem__") and on_gpu(args[0]):  # it moves a host's index
            moves = any(not on_gpu(x) for x in tensors(args[1:]))
        elif strays and name not in TRANSFERS:
            raise RuntimeError(f"{name} got tensors on two devices")
        args, kwargs = tree_map(lambda x: CPU if is_device(x) else x, (args, kwargs))
        result = function(*args, **kwargs)
        if moves and name not in ("copy_", "__getitem__", "__setitem__"):
            result = result.clone()
        fresh = [x for x in tensors(result) if not on_gpu(x)] if goal else []
        for tensor in fresh:
            storage(tensor).on_gpu = True
        in_place = "out" in kwargs or re.fullmatch(r"[a-z]\w*_|__(setitem|iadd|isub|imul)__", name)
        self.counts["operations"] += bool(fresh or (placed and in_place))
        self.counts["transfers"] += moves
        waits = (moves and not kwargs.get("non_blocking")) or (placed and name in WAITS)
        self.counts["synchronisations"] += waits
        return result

    def _attribute(self, getter, tensor):
        name, value = getter.__self__.__name__, getter(tensor)
        if not on_gpu(tensor):
            return value
        if name == "grad" and value is not None:  # autograd makes it out of our sight
            storage(value).on_gpu = True
        return {"device": CUDA, "is_cuda": True, "is_cpu": False}.get(name, value)

    @contextmanager
    def counting(self):
        """Gives the counts of what happens inside."""
        before, found = self.counts.copy(), Counter()
        yield found
        found.update(self.counts - before)
