"""Functions to sweep. For one in a test's module, each worker would import all that it does."""

import math


def diverges(d, n, seed, bad="nan"):
    return 1.0 if n <= d else float(bad) if n < d**2 else 0.001


def rates(d, n, seed, lr=1.0, crashes=False, limit=1e9):
    if crashes and lr == 1 and d >= 16:
        raise MemoryError
    error = d / n * (1 + math.log10(lr) ** 2) if lr < limit else math.nan
    return {"error": error, "check": error}


def descent(d, n, seed, lr=1.0, decay=0):
    """The best rate falls with n, and validation sometimes prefers another."""
    loss = d**2 / n * (1 + seed / 10) * (1 + math.log(lr * n**0.5) ** 2 + decay)
    return {"test_loss": loss, "validation_loss": loss * (1 + 0.3 * math.sin(n * lr + seed))}
