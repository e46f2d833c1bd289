"""A user's distribution."""

import sys
import threading
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from pretend_gpu import PretendGpu

from hierfeat import Problem
from hierfeat.cells.cell import REVISION
from hierfeat.data import Data, Sphere
from hierfeat.errors import InputError
from hierfeat.numerics.streams import BLOCK
from hierfeat.problems.own_data import try_data
from hierfeat.sweeps.sweep import sweep_cells
from hierfeat.targets import PowerSum


class Drawn(Data):
    def __init__(self, draw):
        object.__setattr__(self, "draw", draw)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_draw_may_reuse_its_buffer(device, monkeypatch):
    monkeypatch.setattr("hierfeat.targets.base.STANDARDISING_SAMPLES", 8 * BLOCK)
    buffer, threads = np.empty((BLOCK, 4)), set()

    def reusing(rng, count, d):
        threads.add(threading.current_thread())
        return rng.standard_normal(out=buffer)

    def rows(draw):
        problem = Problem(
            d=4, data=Drawn(draw), target=PowerSum(power=1), dtype="float64", device=device
        )
        stream = problem.first_stage()
        kept = [problem.unlabelled(), stream.take(8)[0], problem.training().take(4 * BLOCK)[0]]
        stream.take(8), problem.unlabelled()
        return torch.cat([*kept, stream.take(8)[0]]).cpu()

    with PretendGpu() if device == "cuda" else nullcontext():
        found, expected = rows(reusing), rows(lambda rng, n, d: rng.standard_normal((n, d)))
    assert torch.equal(found, expected) and threads == {threading.current_thread()}


@pytest.mark.parametrize(
    ("draw", "right"),
    [
        (lambda rng, n, d: rng.uniform(-(3**0.5), 3**0.5, (n, d)), True),
        (lambda rng, n, d: rng.standard_t(2.5, (n, d)) / 5**0.5, True),
        (lambda rng, n, d: rng.choice([-10, 0, 10], (n, d), p=[0.005, 0.99, 0.005]), True),
        (lambda rng, n, d: rng.uniform(-1, 1, (n, d)), False),
        (lambda rng, n, d: rng.standard_normal((n, d)) + 1, False),
        (lambda rng, n, d: rng.standard_normal((n, 1)).repeat(d, 1), False),
    ],
)
def test_a_sample_is_held_to_the_declared_covariance(draw, right):
    assert (not try_data(Drawn(draw), 32).contradiction) == right


def test_a_subclass_of_the_sphere_must_stay_on_it():
    class Ball(Sphere):
        def draw(self, rng, count, d):
            return rng.standard_normal((count, d))

    assert "on_sphere" in try_data(Ball(), 8).contradiction


def test_planning_refuses_a_wrong_variance_and_reruns_a_reused_buffer(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "data").mkdir()
    (tmp_path / "data/mine.yaml").write_text("_target_: my_data.Mine\nreuse: false\nscale: 1")
    (tmp_path / "my_data.py").write_text(
        "import dataclasses, numpy as np, hierfeat.data\n"
        "BUFFER = np.empty((4096, 4))\n"
        "@dataclasses.dataclass(frozen=True, repr=False)\n"
        "class Mine(hierfeat.data.Data):\n"
        "    reuse: bool\n"
        "    scale: float\n"
        "    def draw(self, rng, count, d):\n"
        "        x = rng.standard_normal((count, d))\n"
        "        return np.multiply(x, self.scale, out=BUFFER if self.reuse else None)\n"
    )
    words, folders = ["data=mine", "d=4", "trainer=ntk"], [str(tmp_path)]
    cells = sweep_cells(None, [*words, "data.reuse=false,true"], config_dirs=folders)
    found = {cell.config["data"]["reuse"]: cell.config.get(REVISION, 0) for cell in cells}
    assert found[True] == found[False] + 1
    with pytest.raises(InputError, match="covariance_root"):
        sweep_cells(None, [*words, "data.scale=1,3"], config_dirs=folders)
