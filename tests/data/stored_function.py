"""The function of store_format_1_tuned. Its cells' IDs hash this file, so never edit it."""

import math


def run(d, n, seed, lr=0.1):
    """The test loss is lowest at lr=0.1, where it is d² (1 + seed / 10) / n."""
    loss = d**2 / n * (1 + seed / 10) * (1 + math.log10(lr / 0.1) ** 2)
    return {
        "test_loss": loss,
        "validation_loss": 1.25 * loss,
        "weights": {"w": [lr] * d},
        "history": {"step": [0, 1, 2], "training_loss": [4 * loss, 2 * loss, loss]},
    }
