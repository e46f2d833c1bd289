"""M = mean(y·φ₂(x)φ₂(x)ᵀ), through the fully symmetric tensor mean(y·x⊗x⊗x⊗x).

That tensor has about d⁴/24 distinct entries, and M has d⁴/4.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import ModuleType

from hierfeat.numerics import moment_bands, moment_cycles
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.devices import send
from hierfeat.numerics.quadratics import contrasts, product_scale
from hierfeat.numerics.streams import SampleStream, running_means

BRIEF_D = 20  # up to here, a block takes a millisecond or two


def label_moments(samples: SampleStream, counts: Sequence[int], d: int) -> Iterator[Tensor]:
    """Yield M, of shape (D, D) in float64, for each increasing count, from one pass."""

    def batch_sums(x: Tensor, y: Tensor) -> tuple[Tensor]:
        return (_layout(d, x.device).tensor_sum(x, y),)

    for (entries,) in running_means(samples, counts, batch_sums, d * (d + 1) // 2, d <= BRIEF_D):
        yield _to_harmonics(entries, d)


def _layout(d: int, device: "torch.device") -> ModuleType:
    return moment_cycles if d <= BRIEF_D and device.type == "cpu" else moment_bands


@lru_cache(maxsize=2)
def _positions(d: int, device: "torch.device") -> Tensor:
    """Where the product of each two monomials is among the entries, squares last."""
    low, high = (torch.cat([part, torch.arange(d)]) for part in torch.triu_indices(d, d, 1))
    low, high = low.int(), high.int()
    one, other = torch.maximum(low[:, None], low), torch.minimum(high[:, None], high)
    middle = torch.minimum(one, other), torch.maximum(one, other)
    indices = [torch.minimum(low[:, None], low), *middle, torch.maximum(high[:, None], high)]
    return send(_layout(d, device).positions(indices, d, device), device)


def _to_harmonics(entries: Tensor, d: int) -> Tensor:
    moment = entries.take(_positions(d, entries.device))
    mix = contrasts(d, moment.dtype, moment.device) / product_scale(d)
    moment[-d:] = mix @ moment[-d:]
    moment[:, -d:] = moment[:, -d:] @ mix.T
    return moment[:-1, :-1].mul_(product_scale(d) ** 2)
