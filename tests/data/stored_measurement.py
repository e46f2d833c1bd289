"""The function that store_format_1_measured was measured on."""

import math


def run(d, n, seed, lr=0.1):
    return {"score": n / d**2 / math.cosh(math.log(lr * d)) * (1 + 0.02 * (seed % 3))}
