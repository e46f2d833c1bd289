"""An Algorithm 1 cell against its unavoidable matrix products, and a curve against that cell."""

import math
from collections.abc import Callable

import torch
from timing import best_times, chosen_device, one_thread

from hierfeat import Problem
from hierfeat.trainers import Layerwise, evaluate

D, N, SIZE = 32, 2**18, 3072


def unavoidable_flops(problem: Problem) -> float:
    """Two for each multiplication, with every symmetry used."""
    m2, m1 = problem.network.widths
    size, half = problem.setup(N).quadratics, N // 2
    moments = 2 * (half + m2) * math.comb(D + 3, 4)  # of the data, and ΦᵀΦ
    preactivations = 2 * (half + problem.n_test) * size * (m1 / 2)  # pairs are opposite
    gram = half * m1 * (m1 + 1)
    return moments + preactivations + gram


def product_rates(device: str) -> dict[str, float]:
    """Operations a second in a large float32 product, for each library at hand."""
    square = torch.randn(SIZE, SIZE, device=device)
    products: dict[str, tuple[Callable[[], object], int]] = {"torch": (lambda: square @ square, 2)}
    if device == "cpu":
        array = square.numpy()
        products |= {"numpy": (lambda: array @ array, 2), "syrk": (lambda: array.T @ array, 1)}
    # Each by itself, as one library's threads spin on for a while after it has returned.
    return {name: k * SIZE**3 / best_times(f, repeats=2)[0] for name, (f, k) in products.items()}


def main(device: str) -> None:
    def run(ns: list[int]) -> None:
        problem = Problem(d=D, device=device)
        for fit in Layerwise().fit_curve(problem, ns):
            evaluate(problem, fit)

    # In turns, so that a slow spell of the machine hits both alike.
    turns = [(product_rates(device), best_times(lambda: run([N]), repeats=2)) for _ in range(3)]
    rates = {name: max(found[name] for found, _ in turns) for name in turns[0][0]}
    cell = min(seconds for _, (seconds,) in turns)
    least = unavoidable_flops(Problem(d=D)) / max(rates.values())
    print(", ".join(f"{name}: {rate / 1e9:.0f} GFLOP/s" for name, rate in rates.items()))
    print(f"cell: {cell:.2f} s; its products at the best rate: {least:.2f} s")
    print(f"  {cell / least:.2f} times as long")
    (curve,) = best_times(lambda: run([N >> k for k in range(8, -1, -1)]), repeats=1)
    print(f"9-point doubling curve: {curve:.2f} s\n  {curve / cell:.2f} times its largest cell")


if __name__ == "__main__":
    main(device := chosen_device())
    if device == "cpu":
        print("One thread, as each of a sweep's workers has:")
        with one_thread():
            main(device)
