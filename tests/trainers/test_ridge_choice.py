"""The automatic ridge off the sphere, and the cells that its correction gives new IDs."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from hierfeat import Problem
from hierfeat.analysis.reading import read_curves
from hierfeat.cells.cell import Cell
from hierfeat.cells.experiments.learning import build
from hierfeat.errors import DivergenceError, TrainingError
from hierfeat.metrics.errors import prediction_errors
from hierfeat.numerics import ridge
from hierfeat.numerics.ridge import Regression, regressions
from hierfeat.numerics.streams import BLOCK, SampleStream
from hierfeat.problems import Fit
from hierfeat.store.records import Record, Store
from hierfeat.trainers import evaluate

QUADRATIC = "target.power=2 target.features=random"
LINEAR = "target=single_index target.link=tanh(z1)"
LAMBDAS = "lambda2", np.logspace(-6, -2, 9)


def error(problem, trainer, n):
    model = trainer.fit(problem, n).model
    return prediction_errors(model, *problem.test_set(problem.function))["test_mse"]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("overrides", "key", "values"),
    [
        (f"network=medium {QUADRATIC} data=gaussian", *LAMBDAS),
        (f"network=medium {QUADRATIC} data=spiked", *LAMBDAS),
        (f"trainer=random_features network=medium {QUADRATIC} data=gaussian", *LAMBDAS),
        (
            "trainer=two_layer_step network.m1=256 target=staircase",
            "lambda2",
            np.logspace(-9, -5, 5),
        ),
        (
            f"trainer=ntk trainer.kernel=polynomial {LINEAR} data=spiked n=256",
            "ridge",
            np.logspace(-1, 3, 9),
        ),
    ],
)
def test_it_is_nearly_as_good_as_the_best_fixed_ridge(cell, overrides, key, values, dtype):
    errors, n = [], "" if " n=" in overrides else "n=512"
    for seed in range(5):
        chosen = cell(f"d=8 {n} noise=0.1 n_test=4096 {overrides} dtype={dtype} seed={seed}")
        problem, trainer = build(chosen)
        trainers = trainer, *(replace(trainer, **{key: float(value)}) for value in values)
        errors.append([error(problem, each, chosen.n) for each in trainers])
    automatic, *fixed = np.median(errors, axis=0)
    assert automatic < 1.25 * min(fixed)


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        "trainer=spectral target.power=4 target.features=random data=spiked n=256",
        "trainer=polynomial_feature network.m2=256 target=cubic data=gaussian n=512",
        "trainer=linearized network.m1=64 network.m2=64 target=ball data=heavy_tailed n=384",
        "trainer=ntk target=ball data=heavy_tailed n=384",
    ],
)
def test_it_does_no_worse_than_predicting_zero(run, overrides):
    results = [run(f"d=8 noise=0.1 n_test=4096 {overrides} seed={seed}") for seed in range(5)]
    assert np.median([result["test_mse"] / result["zero_mse"] for result in results]) < 1.05


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("shape", [(30, 50), (60, 20)])
def test_leave_one_out_equals_fitting_without_each_sample(monkeypatch, shape, streamed):
    monkeypatch.setattr(ridge, "MARGIN", 0)
    (n, m), rng = shape, np.random.default_rng(0)
    z = torch.from_numpy(rng.standard_t(3, (BLOCK, m)) / np.arange(1, m + 1))
    y = z[:, :3].sum(1) + torch.from_numpy(rng.standard_normal(BLOCK))

    def score(value):
        residuals = []
        for i in range(n):
            rest = torch.arange(BLOCK) < n
            rest[i] = False
            matrix = z[rest].T @ z[rest] + n * value * torch.eye(m).double()
            residuals.append(y[i] - z[i] @ torch.linalg.solve(matrix, y[rest] @ z[rest]))
        return torch.stack(residuals).square().mean()

    regression = Regression.of(z[:n], y[:n], leave_one_out=True)
    if streamed:
        samples = SampleStream(lambda index: (z, y))
        (regression,) = regressions(lambda x: x, samples, [n], leave_one_out=True)
    best = regression.best_ridge()
    assert all(score(best) <= score(best * 10 ** (k / 4)) for k in range(-12, 13))


def test_a_cell_off_the_sphere_is_the_same_alone_as_within_a_curve(cell):
    problem, trainer = build(cell("d=4 network.m1=24 data=spiked"))
    ns = [20, 300, 20_000]
    for n, fit in zip(ns, trainer.fit_curve(problem, ns), strict=True):
        assert torch.equal(fit.weights["a"], trainer.fit(problem, n).weights["a"])


REVISED = {
    "layerwise": "gaussian spiked heavy_tailed hypercube",
    "random_features": "gaussian spiked heavy_tailed hypercube",
    "single_feature": "gaussian spiked heavy_tailed hypercube",
    "polynomial_feature": "gaussian spiked heavy_tailed hypercube",
    "two_layer_step": "gaussian spiked heavy_tailed hypercube",
    "spectral": "gaussian spiked heavy_tailed hypercube",
    "ntk": "gaussian spiked heavy_tailed",
    "linearized": "gaussian spiked heavy_tailed",
    "giant_step": "heavy_tailed",
    "refined trainer.max_iterations=2": "",
    "learned_link trainer.steps=2": "",
    "rfm": "",
}
REVISIONS = [
    (f"trainer={trainer} data={data}", int(data in revised.split()))
    for trainer, revised in REVISED.items()
    for data in ("sphere", "gaussian", "spiked", "heavy_tailed", "hypercube")
]
REVISIONS += [
    ("data=gaussian trainer.lambda2=0.001 trainer.remove_degree2=true", 0),
    ("data=gaussian network.m1=inf", 0),
    ("data=gaussian trainer.solver=gd trainer.T=5", 1),
    ("data=gaussian trainer=two_layer_step trainer.lambda2=0.001", 0),
    ("data=gaussian trainer=polynomial_feature trainer.lambda2=0.001", 0),
    ("data=gaussian trainer=ntk trainer.ridge=0.1", 0),
]


@pytest.mark.parametrize(("overrides", "expected"), REVISIONS)
@pytest.mark.slow
def test_just_the_cells_that_leave_one_out_are_revised(cell, monkeypatch, overrides, expected):
    calls, choose = [], ridge._leave_one_out_ridge
    monkeypatch.setattr(ridge, "_leave_one_out_ridge", lambda *a: calls.append(1) or choose(*a))
    problem, trainer = build(cell(f"d=4 n=64 target=single_index target.link=z1 {overrides}"))
    trainer.fit(problem, 64)
    assert trainer.revision(problem.setup(64)) == expected == bool(calls)


def test_a_kernel_that_holds_samples_out_is_not_revised(cell):
    problem, trainer = build(cell("trainer=ntk data=gaussian"))
    assert [trainer.revision(problem.setup(n)) for n in (4096, 4097)] == [1, 0]


@pytest.mark.parametrize("leave_one_out", [False, True])
def test_an_overflow_is_a_divergence_and_features_of_zero_are_not(leave_one_out):
    z, y = torch.ones(9, 3), torch.ones(9)
    for features, labels in ((1e30 * z, y), (z, math.inf * y)):
        with pytest.raises(DivergenceError):
            Regression.of(features, labels, leave_one_out).solve()
    with pytest.raises(TrainingError) as caught:
        Regression.of(0 * z, y, leave_one_out).solve()
    assert caught.type is TrainingError


def test_a_metric_that_is_not_finite_is_a_divergence():
    with pytest.raises(DivergenceError, match="test_mse is nan"):
        evaluate(Problem(d=8), Fit(lambda x: math.nan * x[:, 0]))


def test_a_curve_that_is_revised_in_part_stays_one_curve(cell, tmp_path):
    cells = [cell(f"trainer=ntk data=gaussian d=8 n={n}") for n in (2048, 4096, 8192)]
    assert len({each.curve_id for each in cells}) == 1
    store = Store(tmp_path)
    for each in cells:
        store.write(Record(each.id, each.config, {"test_mse": 1 / each.n}))
    for each in cells[:2]:  # as an earlier release stored them
        old = Cell({key: value for key, value in each.config.items() if key != "revision"})
        store.write(Record(old.id, old.config, {"test_mse": 9.0}))
    notes = []
    (curves,) = read_curves(tmp_path, "test_mse", on_note=notes.append)
    assert curves.value.tolist() == [1 / 2048, 1 / 4096, 1 / 8192]
    assert notes == ["rows left out as a later release corrected them: 2."]
    assert len(read_curves(tmp_path, "test_mse", by=["revision"], on_note=notes.append)) == 2
