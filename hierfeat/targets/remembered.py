"""Remember the moments that took a large sample, in files that outlive a cell's process."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hierfeat.cells.host.generators import seeded
from hierfeat.errors import StoreError
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.store.writing import write_atomically

Moments = tuple[float, float]  # a mean and a mean square


@dataclass(frozen=True)
class MomentNotes:
    folder: Path
    identity: str  # of the target and the data, with their code


# A user's `Target.function` may override ours, so the notes can't be its argument.
_notes = ContextVar[MomentNotes | None]("notes", default=None)


@contextlib.contextmanager
def remembering(notes: MomentNotes | None) -> Iterator[None]:
    token = _notes.set(notes)
    try:
        yield
    finally:
        _notes.reset(token)


def remembered(
    sample: Callable[[], Moments],
    first_values: Callable[[], Tensor],
    rng: np.random.Generator,
    seed: int | None,
) -> Moments:
    """Return what `sample` does, from a note if there is one.

    A note is also known by the sample's first values, which show what no config does, such as a
    file that the target reads. `seed` is None if the target drew nothing from its generator `rng`.
    """
    if (notes := _notes.get()) is None:
        return sample()
    state = rng.bit_generator.state
    with seeded(0):
        values, again = first_values(), first_values()
    rng.bit_generator.state = state
    if not torch.equal(values, again):
        return sample()  # it draws at random, so a note would shift its later draws
    key = json.dumps([notes.identity, seed, torch.get_num_threads()]).encode()
    digest = hashlib.sha256(key + values.detach().double().numpy().tobytes()).hexdigest()
    path = notes.folder / digest[:24]
    with contextlib.suppress(OSError, ValueError, TypeError):
        mean, square = map(float, json.loads(path.read_bytes()))
        return mean, square
    moments = sample()
    with contextlib.suppress(StoreError):  # it is only a cache
        write_atomically(path, json.dumps(moments), sync=False)
    return moments
