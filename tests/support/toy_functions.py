"""Functions to sweep. For one in a test's module, each worker would import all that it does."""

import math
import os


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


def capital_n(d, n, seed):
    return {"error": d / n, "N": 4 * d, "D": 1, "Seed": 7, "index": 3}


def coded(d, n, code: str):
    return d ** {"007": 1, "7": 2, "true": 1.5}[code] / n


def tuned(d, n, seed, lr: float = 0.1):
    return d / n * math.cosh(math.log(lr * 10))


def fragile(d, n):
    if n == 4:
        os._exit(9)
    return {1: 0.5, 2: math.nan}[n]


def rises(d, n, seed):
    return {"neg_mean_squared_error": -d / n, "spectral_gap": min(1, n / (100 * d))}


def recovered(d, n):
    return {"recovered": n >= 4 * d}


def saturates(d, n):
    return {"accuracy": min(1.0, n / (8 * d))}


def partly(d, n):
    return {"error": d / n, "condition": math.inf}


def tied(d, n, lr):
    return {"error": d / n * {1: 50, 2: 1, 3: 20}[lr], "check": 0.0}


def other(d, n, lr):
    return {"error": d**2 / n * lr, "check": lr}


def unchecked(d, n, lr):
    return {"error": d**2 / n * lr}


def cliff(d, n):
    return 0.01 if n >= 700 else 1.0


def sparse(d, n, seed, s=1):
    return s / n


def bools(d, n, seed):
    import numpy

    return {"plain": n >= d**2, "ok": numpy.bool_(n >= d**2), "error": d**2 / n, "zero": 2}
