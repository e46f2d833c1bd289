"""Seeded streams of labelled samples, and running means over them."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hierfeat.errors import TrainingError
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.devices import LARGE
from hierfeat.numerics.threads import in_turn, side_by_side

BLOCK = 4096  # samples are drawn this many at a time, and a CPU processes them so
DEVICE_ENTRIES = 2**27  # a GPU takes as many blocks at once as keep an array within this
MOST_BLOCKS = 16
SIDE_BY_SIDE_WIDTH = 2**13  # of all the blocks that a CPU holds at once: 130 MB an array

Batch = tuple[Tensor, Tensor]  # inputs (n, d) and labels (n,)
Map = Callable[[Tensor], Tensor]


def random_stream(seed: int, name: str, index: int = 0) -> np.random.Generator:
    """An independent generator for each purpose, so that no draw shifts another."""
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(name.encode()), index))
    return np.random.Generator(np.random.SFC64(sequence))


def device_rows(width: int) -> int:
    """The samples that a GPU takes at once, where it holds `width` numbers for each."""
    return BLOCK * max(1, min(MOST_BLOCKS, DEVICE_ENTRIES // (BLOCK * width)))


@dataclass(frozen=True)
class SampleStream:
    """A sequence of samples. The first n don't depend on how many follow."""

    block: Callable[[int], Batch]  # the BLOCK samples with this index
    joined: Callable[[range], Batch] | None = None  # several blocks in one go, for a GPU
    most: int = BLOCK  # the samples to ask of `joined` at once
    concurrent: bool = False  # whether a pass may work on several of its blocks at once
    size: float = math.inf  # only the samples of a file or a task end
    stateless: bool = False  # whether each thread of such a pass may draw its own blocks

    def require(self, n: int) -> None:
        if n > self.size:
            raise TrainingError(f"the trainer asks for {n} samples, and the data have {self.size}.")

    def rows(self, start: int, stop: int) -> Batch:
        """Return these samples. Without `joined`, they must lie in one block."""
        indices = range(start // BLOCK, -(-stop // BLOCK))
        x, y = self.joined(indices) if self.joined else self.block(*indices)
        part = slice(start % BLOCK, stop - indices.start * BLOCK)
        return x[part], y[part]

    def promise(self, start: int, stop: int) -> Callable[[], Batch]:
        """Return a function that gives these samples, on any thread."""
        if self.stateless:
            return partial(self.rows, start, stop)
        batch = self.rows(start, stop)
        return lambda: batch

    def batches(self, n: int) -> Iterator[Batch]:
        self.require(n)
        for start in range(0, n, BLOCK):
            yield self.rows(start, min(n, start + BLOCK))

    def take(self, n: int) -> Batch:
        self.require(n)
        parts = (self.rows(start, min(n, start + self.most)) for start in range(0, n, self.most))
        xs, ys = zip(*parts, strict=True)
        return torch.cat(xs), torch.cat(ys)

    def minibatches(self, size: int, stops: Sequence[int]) -> Iterator[Iterator[Batch]]:
        """For each increasing stop, yield the whole batches up to it that haven't been given.

        They come in stacks: inputs (steps, size, d) and labels (steps, size).
        """
        x, y = self.block(0)
        blocks, used = 1, 0

        def stacks(stop: int) -> Iterator[Batch]:
            nonlocal x, y, blocks, used
            while wanted := (stop - used) // size:
                if len(y) < size:
                    count = -((len(y) - size) // BLOCK)
                    parts = [(x, y), *map(self.block, range(blocks, blocks + count))]
                    x, y = (torch.cat(part) for part in zip(*parts, strict=True))
                    blocks += count
                taken = min(wanted, len(y) // size) * size
                yield x[:taken].unflatten(0, (-1, size)), y[:taken].view(-1, size)
                x, y, used = x[taken:], y[taken:], used + taken

        return map(stacks, stops)

    def relabel(self, labels: Callable[[Tensor, Tensor], Tensor]) -> "SampleStream":
        def rows(start: int, stop: int) -> Batch:
            x, y = self.rows(start, stop)
            return x, labels(x, y)

        return self.derive(rows)

    def derive(self, rows: Callable[[int, int], Batch]) -> "SampleStream":
        """Return the stream with these rows, which is read in pieces of the same size."""

        def joined(indices: range) -> Batch:
            return rows(indices.start * BLOCK, indices.stop * BLOCK)

        def block(index: int) -> Batch:
            return joined(range(index, index + 1))

        return replace(self, block=block, joined=self.joined and joined, stateless=False)


def interleave(even: SampleStream, odd: SampleStream) -> SampleStream:
    def rows(start: int, stop: int) -> Batch:
        halves = (stream.rows(start // 2, stop // 2) for stream in (even, odd))
        x, y = (torch.stack(pair, dim=1).flatten(0, 1) for pair in zip(*halves, strict=True))
        return x, y

    return even.derive(rows)


def running_means(
    samples: SampleStream,
    counts: Sequence[int],
    batch_sums: Callable[[Tensor, Tensor], Sequence[Tensor]],
    width: int = 1,
    brief: bool = False,
) -> Iterator[list[Tensor]]:
    """Yield the float64 means of a statistic over the first n samples, for each n in `counts`.

    `width` is how many numbers `batch_sums` holds for each sample. `brief` says that it returns
    too soon to repay a thread of its own. A batch that a count cuts is never added to the running
    totals. So the order of additions, and with it every bit of a mean, is the same whichever
    other counts were asked for.
    """
    totals: list[Tensor] = []
    used, size = 0, min(samples.most, device_rows(width))
    narrow = width < LARGE and width * torch.get_num_threads() <= SIDE_BY_SIDE_WIDTH
    each = side_by_side if samples.concurrent and narrow and not brief else in_turn
    for n in counts:
        if n < used:
            totals, used = [], 0  # a smaller count starts the pass again
        if starts := range(used, n - size + 1, size):
            batches = (samples.promise(start, start + size) for start in starts)
            each(lambda batch: batch_sums(*batch()), batches, partial(_add_into, totals))
            used = starts[-1] + size
        means = [total.clone() for total in totals]
        if n > used:
            _add_into(means, batch_sums(*samples.rows(used, n)))
        yield [mean.div_(n) for mean in means]


def _add_into(totals: list[Tensor], sums: Sequence[Tensor]) -> None:
    if not totals:
        totals.extend(part.double().contiguous() for part in sums)
        return
    for total, part in zip(totals, sums, strict=True):
        total.add_(part)


def in_blocks(function: Map, x: Tensor) -> Tensor:
    """Apply a function of rows without holding its intermediate values for all of them."""
    return torch.cat([function(block) for block in x.split(BLOCK)])


def hold_out(x: Tensor, y: Tensor, count: int) -> tuple[Batch, Batch]:
    """Split off the last `count` samples for validation, leaving at least one in each part."""
    kept = len(y) - min(max(1, count), len(y) - 1)
    return (x[:kept], y[:kept]), (x[kept:], y[kept:])
