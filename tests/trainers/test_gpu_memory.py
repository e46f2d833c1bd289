"""What a cell holds on the pretend GPU, against its estimate."""

import weakref

import pytest
import torch
from pretend_gpu import PretendGpu, on_gpu, tensors

from hierfeat.cells.experiments.learning import build
from hierfeat.numerics.kernels.packed import factorise
from hierfeat.trainers import evaluate


class Weighing(PretendGpu):
    """`peak` is the most bytes that its tensors have held at once."""

    def __init__(self):
        super().__init__()
        self.sizes, self.peak = weakref.WeakKeyDictionary(), 0

    def __torch_function__(self, *arguments, **keywords):
        result = super().__torch_function__(*arguments, **keywords)
        for storage in (x.untyped_storage() for x in tensors(result) if on_gpu(x)):
            self.sizes[storage] = storage.nbytes()
        self.peak = max(self.peak, sum(self.sizes.values()))
        return result


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.slow
def test_an_infinite_width_cell_stays_within_its_estimate(cell, dtype):
    chosen = cell(f"network.m1=inf network.m2=inf d=8 n=2100 n_test=4096 dtype={dtype}")
    with Weighing() as gpu:
        problem, trainer = build(chosen, device="cuda")
        evaluate(problem, trainer.fit(problem, chosen.n))
    assert chosen.memory / 4 < gpu.peak < chosen.memory


@pytest.mark.slow
def test_a_gpu_holds_little_more_than_half_of_a_factor():
    n = 6000
    with Weighing() as gpu:
        points = torch.eye(n, 4, dtype=torch.float64, device="cuda") + 1
        factor = factorise(lambda a, b: a @ b.T, points, 2.0)
        y = points[:, 0]
        alpha = factor.solve(y, n)
        assert (points @ (points.T @ alpha) + 2 * alpha - y).abs().max() < 1e-9
    assert 4 * n**2 < gpu.peak < 6 * n**2
