"""Bring a new module's buffers to where training mode takes them, without changing a weight.

`spectral_norm` estimates a norm by one power iteration in each training pass. Until then it divides
by a random number.
"""

import re

from hierfeat.numerics.deferred import Tensor, torch

PASSES = 100
ROWS = 128
# A batch norm's statistics, and the vectors that `parametrizations.spectral_norm` settles itself.
_LEFT_ALONE = re.compile(
    r"(running_mean|running_var|num_batches_tracked|parametrizations\..+\._[uv])$"
)


def settle(module: "torch.nn.Module", x: Tensor) -> dict[str, Tensor]:
    """Run it on these inputs in training mode, and return the buffers that this has changed."""
    before = {name: b.clone() for name, b in module.named_buffers() if b.layout == torch.strided}
    alone = {name: before.pop(name) for name in list(before) if _LEFT_ALONE.search(name)}

    def changed() -> dict[str, Tensor]:
        now = (pair for pair in module.named_buffers() if pair[0] in before)
        return {name: value for name, value in now if not _same(value, before[name])}

    if before:
        with torch.no_grad():
            module.train()(x[:ROWS].clone())
            for _ in range(PASSES - 1 if changed() else 0):
                module(x[:ROWS].clone())
        load_buffers(module.eval(), alone)
    return changed()


def _same(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool(((a == b) | (a.isnan() & b.isnan())).all())


def load_buffers(module: "torch.nn.Module", values: dict[str, Tensor]) -> None:
    """Set each buffer that `values` names."""
    for name, buffer in module.named_buffers():
        if name in values:
            buffer.data = values[name].to(buffer)
