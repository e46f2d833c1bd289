"""How labels of any kind become the numbers that trainers fit and models predict."""

import math
from dataclasses import dataclass

import numpy as np

from hierfeat.numerics.deferred import Tensor


@dataclass(frozen=True)
class Coding:
    """Numbers and two classes have shape (n,). Vectors and more classes have (n, outputs)."""

    shape: tuple[int, ...] = ()  # of one label, where that is several numbers
    classes: int = 0
    low: float = -1.0  # the code for "not this class", or for the first of two
    high: float = 1.0
    variance: float = 1.0  # of the coded labels, which squared errors are divided by

    @classmethod
    def of_classes(cls, labels: np.ndarray) -> "Coding":
        """For labels from 0 up. Equally common classes get codes of mean 0 and variance 1."""
        shares = np.bincount(labels, minlength=2) / len(labels)
        high = math.sqrt(len(shares) - 1)
        variance = (high + 1 / high) ** 2 * np.mean(shares * (1 - shares))
        return cls(classes=len(shares), low=-1 / high, high=high, variance=float(variance))

    @property
    def outputs(self) -> int:
        return self.classes if self.classes > 2 else math.prod(self.shape)

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """Return the codes of these classes."""
        chosen = labels[:, None] == np.arange(self.classes) if self.classes > 2 else labels == 1
        return np.where(chosen, self.high, self.low)

    def decode(self, codes: Tensor) -> Tensor:
        """Return the nearest class to each row."""
        if self.classes > 2:
            return codes.argmax(1)
        return (codes.flatten() > (self.low + self.high) / 2).long()

    def expected(self, probabilities: Tensor) -> Tensor:
        """Return the mean code under each row's probabilities, of shape (n, classes)."""
        chosen = probabilities if self.classes > 2 else probabilities[:, 1]
        return self.low + (self.high - self.low) * chosen

    def __str__(self) -> str:
        if self.classes:
            return f"{self.classes} classes"
        return f"vectors of shape {self.shape}" if self.shape else "numbers"


NUMBERS = Coding()
