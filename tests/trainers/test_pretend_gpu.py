"""Every option on a pretend GPU, which refuses what CUDA refuses."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from pretend_gpu import PretendGpu
from test_devices import CASES, outcome

from hierfeat import Problem, ThreeLayer
from hierfeat.cells.config.composer import Composer
from hierfeat.cells.experiments.learning import build
from hierfeat.data import Gaussian, Sphere
from hierfeat.numerics import streams
from hierfeat.numerics.ridge import regressions
from hierfeat.problems.assumptions import inspect
from hierfeat.targets import Target
from hierfeat.trainers import Layerwise, NtkPredicted, evaluate

NARROW = "d=8 n=600 n_test=2048 network.m1=32 network.m2=64"
OTHERS = [
    f"{NARROW} {'target=single_index target.link=tanh(z1)' * (group == 'data')} {group}={name}"
    for group in ("target", "data", "activation")
    for name in Composer().options(group)
    if name not in ("auto", "file", "labels")  # test_file_data.py has those that need a file
]
OTHERS += [f"{NARROW} trainer.transfer_power=2 noise=0.1"]


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + torch.ones(3),
        lambda x: x.view(1, 3).T.numpy(),
        lambda x: np.asarray(x),
        lambda x: torch.cat([x, torch.ones(3)]),
        lambda x: torch.ones(3)[x.long()],
        lambda x: torch.ones(3).add_(x),
        lambda x: torch.nn.Parameter(x) @ torch.eye(3),
        lambda x: x.cpu() * x.new_zeros(3),
    ],
)
def test_it_catches_planted_faults(fault):
    with PretendGpu(), pytest.raises((RuntimeError, TypeError), match=r"two devices|cuda tensor"):
        fault(torch.ones(3, device="cuda"))


@pytest.mark.parametrize("overrides", CASES)
def test_every_trainer_gives_the_cpus_result(run, overrides):
    with PretendGpu() as gpu:
        found = outcome(run, overrides, "float32", "cuda")
    assert gpu.counts["operations"] or "predicted" in overrides
    assert found == pytest.approx(outcome(run, overrides, "float32", "cpu"), rel=0.01, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("overrides", OTHERS)
def test_every_other_option_gives_the_cpus_result(cell, overrides):
    def train(device):
        problem, trainer = build(cell(overrides), device=device)
        fit = trainer.fit(problem, 600)
        return evaluate(problem, fit)["test_mse"], fit.model(problem.unlabelled()).cpu()

    with PretendGpu():
        error, predictions = train("cuda")
    expected_error, expected = train("cpu")
    assert error == pytest.approx(expected_error, rel=0.01)
    # Little is learned of some targets, and then only the predictions can tell two runs apart.
    assert (predictions - expected).norm() < 0.01 * expected.norm()


@pytest.mark.parametrize("n", [2**16, 2**16 + 9000])
def test_the_gram_matrix_is_summed_in_the_cpus_blocks(n):
    def sums(device):
        samples = Problem(d=4, device=device).training()

        def features(x):
            # Whole numbers, whose sums float32 holds exactly over a block and no further.
            return torch.cat([(3 * x).round() + 55] * 40, dim=1)

        regression = next(
            regressions(features, samples.relabel(lambda x, y: features(x)[:, 0]), [n])
        )
        return regression.matrix.cpu(), regression.rhs.cpu()

    with PretendGpu():
        found = sums("cuda")
    assert all(map(torch.equal, found, sums("cpu")))


@pytest.mark.parametrize(
    "overrides", ["d=8", "d=8 data=gaussian target=multi_index target.link=tanh(z1)"]
)
def test_inspect(cell, overrides):
    with PretendGpu():
        found = inspect(build(cell(overrides), device="cuda")[0])
    assert [x.faults for x in found] == [x.faults for x in inspect(build(cell(overrides))[0])]


@pytest.mark.parametrize("trainer", [Layerwise(), NtkPredicted()])
def test_a_users_target_gets_only_the_devices_tensors(monkeypatch, trainer):
    @dataclass(frozen=True)
    class Mine(Target):
        def build(self, d, data, rng):
            weights = torch.ones(d, 1, dtype=torch.float64, device="cuda")
            return (lambda x: x @ weights), (lambda z: z[:, 0] ** 2)

    monkeypatch.setattr("hierfeat.targets.spectrum.UNKNOWN_DEGREE", 2)
    with PretendGpu():
        problem = Problem(d=4, target=Mine(), network=ThreeLayer(m1=32), device="cuda")
        assert evaluate(problem, trainer.fit(problem, 2000))["test_mse"] < 0.1


def test_the_samples_are_the_cpus_however_they_are_read():
    def read(device):
        samples = Problem(d=4, noise=0.5, device=device).training()
        pieces = samples.take(70_000), samples.block(3), *samples.batches(9000)
        return [torch.column_stack(piece).cpu() for piece in pieces]

    with PretendGpu():
        found = read("cuda")
    assert all(map(torch.equal, found, read("cpu")))


def test_a_cell_is_the_same_alone_as_within_a_curve():
    with PretendGpu():
        problem = Problem(d=4, network=ThreeLayer(m1=32), device="cuda")
        *_, last = Layerwise().fit_curve(problem, [10_000, 140_000, 150_000])
        assert torch.equal(last.weights["a"], Layerwise().fit(problem, 150_000).weights["a"])


@pytest.mark.parametrize(
    ("d", "n", "data", "most"),
    [
        (8, 2**18, Sphere(), 1000),
        (8, 2**18, Gaussian(), 1000),
        pytest.param(64, 2**20, Sphere(), 2000, marks=pytest.mark.slow),
    ],
)
def test_a_cell_takes_few_operations_and_never_waits_within_a_pass(monkeypatch, d, n, data, most):
    waits = []

    def watched(*arguments, **keywords):
        means = streams.running_means(*arguments, **keywords)
        while True:
            with gpu.counting() as counts:
                mean = next(means, None)
            waits.append(counts["synchronisations"])
            if mean is None:
                return
            yield mean

    for module in ("moment", "ridge"):
        monkeypatch.setattr(f"hierfeat.numerics.{module}.running_means", watched)
    with PretendGpu() as gpu:
        problem = Problem(
            d=d, data=data, network=ThreeLayer(m1=1024 if d > 8 else 64), device="cuda"
        )
        evaluate(problem, Layerwise().fit(problem, n))
    print(dict(gpu.counts))
    assert len(waits) >= 2 and not any(waits)
    assert gpu.counts["operations"] < most
