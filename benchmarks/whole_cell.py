"""An Algorithm 1 cell against its unavoidable matrix products, and a curve against that cell."""

import math

import torch
from timing import best_times, chosen_device

from hierfeat import Problem
from hierfeat.trainers import Layerwise, evaluate

D, N = 32, 2**18


def unavoidable_flops(problem: Problem) -> float:
    """Two for each multiplication, with every symmetry used."""
    m2, m1 = problem.network.widths
    size, half = problem.setup(N).quadratics, N // 2
    moments = 2 * (half + m2) * math.comb(D + 3, 4)  # of the data, and ΦᵀΦ
    preactivations = 2 * (half + problem.n_test) * size * (m1 / 2)  # pairs are opposite
    gram = half * m1 * (m1 + 1)
    return moments + preactivations + gram


def main(device: str) -> None:
    def run(ns: list[int]) -> None:
        problem = Problem(d=D, device=device)
        for fit in Layerwise().fit_curve(problem, ns):
            evaluate(problem, fit)

    square = torch.randn(4096, 4096, device=device)
    product, cell, curve = best_times(
        lambda: square @ square,
        lambda: run([N]),
        lambda: run([N >> k for k in range(8, -1, -1)]),
        repeats=7,
    )
    rate = 2 * 4096**3 / product
    least = unavoidable_flops(Problem(d=D)) / rate
    print(f"cell: {cell:.2f} s; its products at {rate / 1e9:.0f} GFLOP/s: {least:.2f} s")
    print(f"  {cell / least:.2f} times as long")
    print(f"9-point doubling curve: {curve:.2f} s\n  {curve / cell:.2f} times its largest cell")


if __name__ == "__main__":
    main(chosen_device())
