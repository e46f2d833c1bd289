"""An infinite-width cell against one float64 Cholesky factorisation of its size, in torch."""

import torch
from timing import best_times, chosen_device

from hierfeat import Problem, ThreeLayer
from hierfeat.cells.host.machine import peak_memory
from hierfeat.trainers import Layerwise, evaluate

N2 = 16_384


def main(device: str) -> None:
    def cell() -> None:
        problem = Problem(d=16, network=ThreeLayer(m1=float("inf")), device=device)
        evaluate(problem, Layerwise().fit(problem, 2 * N2))

    (ours,) = best_times(cell, repeats=1)
    memory = peak_memory()  # before the plain matrix is made
    z = torch.randn(N2, 64, dtype=torch.float64, device=device)
    matrix = z @ z.T
    matrix.diagonal().add_(1)
    (plain,) = best_times(lambda: torch.linalg.cholesky(matrix), repeats=1)
    print(f"infinite-width cell: {ours:.1f} s in {memory / 1e9:.1f} GB; Cholesky: {plain:.1f} s")
    print(f"  {ours / plain:.2f} times as long")


if __name__ == "__main__":
    main(chosen_device())
