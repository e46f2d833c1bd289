"""Values from an independent prototype of the same methods, which should hold within a quarter."""

import numpy as np
import pandas as pd
import pytest

from hierfeat import Problem
from hierfeat.analysis import fit
from hierfeat.targets import PowerSum
from hierfeat.trainers import Layerwise, Ntk, NtkPredicted, Refined, Spectral, evaluate

slow = pytest.mark.slow
TRANSFER = "target.power=2 network.m2=inf trainer.n1=65536 trainer.n2=4096"


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("trainer=layerwise d=8 n=4096", 0.089),
        ("trainer=random_features d=8 n=4096", 0.167),
        pytest.param("trainer=layerwise d=16 n=32768", 0.211, marks=slow),
        pytest.param("trainer=random_features d=16 n=32768", 0.861, marks=slow),
        pytest.param("trainer=layerwise d=16 n=65536", 0.162, marks=slow),
        pytest.param("trainer=random_features d=16 n=65536", 0.848, marks=slow),
        (f"{TRANSFER} trainer.transfer_power=4", 0.17),
        pytest.param(f"{TRANSFER} trainer.transfer_power=6", 0.42, marks=slow),
        pytest.param(f"{TRANSFER} trainer.transfer_power=8", 0.59, marks=slow),
        ("trainer=ntk trainer.ridge=0 target.power=2 d=8 n=1024", 0.359),
        pytest.param("trainer=ntk trainer.ridge=0 target.power=2 d=16 n=4096", 0.802, marks=slow),
        pytest.param("trainer=ntk trainer.ridge=0 target.power=4 d=8 n=4096", 0.132, marks=slow),
    ],
)
@pytest.mark.slow
def test_mean_test_error(run, overrides, expected):
    errors = [run(f"{overrides} seed={seed}")["test_mse"] for seed in range(3)]
    assert np.mean(errors) == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize(
    ("d", "n1", "n2", "low", "high"),
    [
        (8, 512, 512, 0.23, 0.30),
        pytest.param(8, 2048, 2048, 0.023, 0.030, marks=slow),
        pytest.param(16, 8192, 8192, 0.10, 0.12, marks=slow),
        pytest.param(32, 2**18, 4096, 0.14, 0.17, marks=slow),
    ],
)
def test_median_test_error_at_infinite_width(run, d, n1, n2, low, high):
    cell = f"network.m1=inf network.m2=inf d={d} trainer.n1={n1} trainer.n2={n2} n_test=8192"
    error = np.median([run(f"{cell} seed={seed}")["test_mse"] for seed in range(3)])
    assert 0.75 * low < error < 1.25 * high


@pytest.mark.parametrize(
    ("p", "d", "n", "expected"), [(2, 8, 1024, 0.348), (2, 16, 4096, 0.778), (4, 8, 4096, 0.140)]
)
def test_predicted_error(run, p, d, n, expected):
    result = run(f"trainer=ntk_predicted trainer.ridge=0 target.power={p} d={d} n={n}")
    assert result["test_mse"] == pytest.approx(expected, rel=0.04)


def curves(trainer, power, dimensions, ladder, seeds=3, **options):
    rows = []
    for d in dimensions:
        ns = [round(n) for n in ladder(d, (d + 2) * (d - 1) // 2)]
        for seed in range(seeds):
            problem = Problem(d=d, seed=seed, target=PowerSum(power=power), **options)
            for n, trained in zip(ns, trainer.fit_curve(problem, ns), strict=True):
                rows.append({"d": d, "n": n, "seed": seed} | evaluate(problem, trained))
    return pd.DataFrame(rows)


@slow
def test_algorithm_1s_crossings_and_exponent():
    table = curves(Layerwise(), 2, [8, 12, 16, 24], lambda d, D: d**3 * 2.0 ** np.arange(-1, 5))
    (error,), (overlap,) = fit(table, "test_mse", 0.3), fit(table, "subspace_overlap", 0.9)
    assert 3 < error.k < 4
    for result, expected in ((error, [710, 7200, 29000]), (overlap, [3300, 14500, 46000])):
        assert [p.n_star for p in result.points if p.d != 12] == pytest.approx(expected, rel=0.25)


def test_the_ntks_predicted_exponent_depends_on_the_threshold():
    def ladder(d, D):
        return np.geomspace(d**3, d**8, 41)

    table = curves(NtkPredicted(ridge=0), 4, [8, 12, 16, 24, 32, 48], ladder, seeds=1)
    # The limits as d grows are 4 and 8: three quarters of the variance is in degree 4.
    assert fit(table, "test_mse", 0.3)[0].k == pytest.approx(4.3, rel=0.1)
    assert fit(table, "test_mse", 0.1)[0].k == pytest.approx(7.1, rel=0.1)


@slow
@pytest.mark.parametrize(("noise", "ridge"), [(0.0, 0), (0.5, 0.03)])
@pytest.mark.parametrize("power", [2, 4])
def test_the_prediction_is_within_a_tenth_of_the_mean_of_runs(power, noise, ridge):
    grid = power, [8, 12, 16], lambda d, D: [256, 1024, 4096]
    runs = curves(Ntk(ridge=ridge), *grid, seeds=4, noise=noise).groupby(["d", "n"])["test_mse"]
    predicted = curves(NtkPredicted(ridge=ridge), *grid, seeds=1, noise=noise)["test_mse"]
    np.testing.assert_allclose(predicted, runs.mean(), rtol=0.1)


@slow
@pytest.mark.parametrize(
    ("trainer", "multiples", "metric", "threshold"),
    [
        (Spectral(), [8, 16, 32, 64], "subspace_overlap", 0.9),
        (Refined(), [3, 4, 5, 6.5, 8], "test_mse", 0.01),
    ],
)
def test_the_spectral_methods_need_about_d_squared(trainer, multiples, metric, threshold):
    table = curves(trainer, 2, [8, 16, 24, 32], lambda d, D: D * np.array(multiples))
    (result,) = fit(table, metric, threshold)
    assert len(result.usable) == 4
    assert result.k <= 2.4


@slow
def test_three_layers_trained_whole(run):
    assert run("trainer=end_to_end d=16 n=8192")["test_mse"] <= 0.15
