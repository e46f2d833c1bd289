"""Algorithm 1's first stage at the paper's size against batched autograd, and memory against n."""

import json
import subprocess
import sys
import tempfile

import torch
from timing import best_times, chosen_device

from hierfeat import Problem, ThreeLayer, ThreeLayerNetwork
from hierfeat.networks.embeddings import RandomEmbedding, frozen_embedding, inner_weights
from hierfeat.trainers import Layerwise

N1, BATCH = 2**16, 2048


def paper_problem(device: str) -> Problem:
    return Problem(d=16, network=ThreeLayer(m1=10_000, m2=20_000), device=device)


def compare_with_autograd(device: str) -> None:
    def ours() -> None:
        problem = paper_problem(device)
        next(Layerwise().learn_features(problem, frozen_embedding(problem), [N1]))

    problem = paper_problem(device)
    embedding = RandomEmbedding(inner_weights(problem), problem.activation)
    shared = 1e-3 * torch.randn(5000, 20_000, device=device)
    network = ThreeLayerNetwork.symmetric(embedding, problem.activation, shared)
    x, y = problem.first_stage().take(BATCH)
    fast, batch = best_times(ours, lambda: (network(x) - y).square().sum().backward(), repeats=2)
    slow = batch * N1 / BATCH
    print(f"first stage: {fast:.2f} s; autograd, scaled from {BATCH} samples: {slow:.0f} s")
    print(f"  {slow / fast:.0f} times faster")


def peak_memory(n: int, device: str) -> float:
    with tempfile.TemporaryDirectory() as store:
        command = [sys.executable, "-m", "hierfeat", "run", f"n={n}", f"device={device}"]
        output = subprocess.run([*command, f"store={store}"], capture_output=True, check=True)
    return float(json.loads(output.stdout)["memory_mb"])


if __name__ == "__main__":
    device = chosen_device()
    # First, as a child inherits its parent's peak.
    small, large = (peak_memory(n, device) for n in (2**17, 10 * 2**17))
    print(f"peak memory of a cell: {small:.0f} MB at n = 2^17, {large:.0f} MB at ten times that")
    print(f"  grows by {large / small - 1:.1%}")
    compare_with_autograd(device)
