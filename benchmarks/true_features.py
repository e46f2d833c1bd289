"""The samples that Algorithm 1's last layer needs for Σ p⁴, if it is given the true features.

    hierfeat measure function=benchmarks.true_features.run d=8,12,16,24,32 \
      --metric value --threshold 0.3 --precision 0.2

No first stage can do better, so this is the control for transfer.
"""

import torch

from hierfeat import Problem
from hierfeat.activations import Pair
from hierfeat.numerics.kernels.blocks import cross_product
from hierfeat.numerics.kernels.ridge_search import fit_kernel_ridge
from hierfeat.numerics.kernels.wide_layer import WideLayerKernel
from hierfeat.targets import PowerSum

N_TEST = 8192


def run(d: int, n: int, seed: int) -> float:
    problem = Problem(d=d, seed=seed, target=PowerSum(power=4), dtype="float64")
    x, y = problem.second_stage(problem.function).take(N_TEST + n)
    z, kernel = problem.function.features(x), WideLayerKernel.of(Pair().outer)
    points = kernel.points(z / z.square().sum(1).mean().sqrt())
    test, train = points.split([N_TEST, n])
    alpha, _ = fit_kernel_ridge(kernel, train, y[N_TEST:], None, torch.float64)
    misses = cross_product(kernel, test, train, alpha) - y[:N_TEST]
    return (misses.square().mean() / y[:N_TEST].var()).item()
