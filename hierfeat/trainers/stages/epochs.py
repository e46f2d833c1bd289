"""The rows that each step of a descent takes."""

import numpy as np

from hierfeat.numerics.streams import random_stream

DRAWN_AT_ONCE = 2**15  # rows, so that a small training set needs no generator for each epoch


class Epochs:
    """Passes over the rows, each in a new order. A batch may hold the end of one and the start of
    the next, so all have one size. They depend only on the step, so a resumed run is the same.
    """

    def __init__(self, rows: int, batch_size: int, seed: int) -> None:
        self.rows, self.batch_size, self._seed = rows, batch_size, seed
        self.takes_all = 1 < rows <= batch_size  # a single row is repeated, for a batch norm
        self.size = rows if self.takes_all else batch_size
        self._together = -(-DRAWN_AT_ONCE // rows)
        self._last: dict[int, np.ndarray] = {}

    @property
    def steps(self) -> float:
        """The steps in one epoch."""
        return self.rows / self.size

    def _order(self, index: int) -> np.ndarray:
        if index not in self._last:
            epochs = np.tile(np.arange(self.rows), (self._together, 1))
            random_stream(self._seed, "epochs", index).permuted(epochs, axis=1, out=epochs)
            self._last = {index: epochs.ravel()}
        return self._last[index]

    def batches(self, step: int, steps: int) -> np.ndarray:
        """Return a row of indices for each of the steps after this one."""
        if self.takes_all:
            return np.tile(np.arange(self.rows), (steps, 1))
        start, stop = step * self.size, (step + steps) * self.size
        length = self._together * self.rows
        parts = [
            self._order(i)[max(start - i * length, 0) : stop - i * length]
            for i in range(start // length, -(-stop // length))
        ]
        return np.concatenate(parts).reshape(steps, self.size)
