import numpy as np
import pytest
import torch

from hierfeat import Gaussian, InputError, Problem, Sphere, ThreeLayer
from hierfeat.activations import Pair
from hierfeat.numerics.harmonics import gegenbauer_series, times_q2
from hierfeat.numerics.kernels.blocks import gram_matrix
from hierfeat.numerics.kernels.krylov import Krylov
from hierfeat.numerics.kernels.packed import factorise, factorise_in_panels, factorise_mixed
from hierfeat.numerics.kernels.ridge_search import REACH, fit_kernel_ridge
from hierfeat.numerics.kernels.wide_layer import WideLayerKernel
from hierfeat.targets import PowerSum
from hierfeat.trainers import Layerwise, RandomFeatures, RandomFeaturesPredicted, evaluate

WIDE = ThreeLayer(m1="inf", m2="inf")


def normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape))


@pytest.fixture(scope="module")
def kernel():
    return WideLayerKernel.of(Pair().outer)


@pytest.mark.parametrize("sigma1", ["smooth_abs", "relu", "abs", "gelu", "tanh", "erf"])
@pytest.mark.slow
def test_the_kernel_is_the_gram_matrix_of_a_very_wide_layer(sigma1):
    z = normal(12, 5) * torch.logspace(-1.5, 0.3, 12)[:, None]
    z[1], z[3] = 2 * z[6] + 0.05 * z[1], -z[9]  # where Mehler's series is slowest
    outer, width = Pair(sigma1=sigma1).outer, 400_000
    biases = torch.from_numpy(np.random.default_rng(1).uniform(-3, 3, width))
    neurons = outer(z @ normal(5, width, seed=2) + biases)
    mean = neurons @ neurons.T / width
    error = ((neurons.square() @ neurons.square().T / width - mean.square()) / width).sqrt()
    kernel = WideLayerKernel.of(outer)
    assert ((gram_matrix(kernel, kernel.points(z)) - mean).abs() < 4 * error).all()


@pytest.mark.parametrize("method", [factorise, factorise_in_panels])
@pytest.mark.parametrize("n", [1, 2, 3, 600, 1027])
def test_a_factor_solves_as_the_plain_matrix_does(kernel, method, n):
    points, y = kernel.points(normal(n, 6) / 2), normal(n, seed=1)
    matrix = gram_matrix(kernel, points) + 0.1 * torch.eye(n).double()
    factor = method(kernel, points, 0.1)
    for count in {n, (2 * n + 2) // 3}:
        expected = torch.linalg.solve(matrix[:count, :count], y[:count])
        solution = factor.solve(y, count)
        torch.testing.assert_close(solution[:count], expected)
        assert not solution[count:].any()
    assert method(kernel, points, -100.0) is None


def test_one_factor_gives_the_solutions_at_nearby_ridges(kernel):
    points = kernel.points(z := normal(700, 6) / 2)
    y, matrix = z[:, 0] ** 4 + 0.1 * normal(700, seed=1), gram_matrix(kernel, points)
    factor, shifts = factorise(kernel, points, 0.01), 0.01 * (REACH - 1)
    for alpha, shift in zip(Krylov.of(factor, y, 700).solutions(shifts).T, shifts, strict=True):
        exact = torch.linalg.solve(matrix + (0.01 + shift) * torch.eye(700).double(), y)
        alone = Krylov.of(factor, y, 700, shift).solutions(np.array([shift]))[:, 0]
        assert max((alpha - exact).norm(), (alone - exact).norm()) < 2e-3 * exact.norm()
    assert len(Krylov.of(factor, y, 700, 0.0).basis) == 1


@pytest.mark.parametrize(("n", "count"), [(300, 200), (513, 513), (1700, 400), (1700, 1500)])
@pytest.mark.slow
def test_a_mixed_factor_has_more_digits_than_a_float32_one(kernel, threads, n, count):
    points, y = kernel.points(normal(n, 6) / 2), normal(n, seed=1)
    matrix = gram_matrix(kernel, points[:count]) + 0.01 * torch.eye(count).double()
    exact = torch.linalg.solve(matrix, y[:count])
    mixed, plain = (
        (method(kernel, points, 0.01, torch.float32).solve(y, count)[:count] - exact).norm()
        for method in (factorise_mixed, factorise)
    )
    assert mixed < plain / 50
    assert factorise_mixed(kernel, points, -100.0, torch.float32) is None


@pytest.mark.parametrize(("width", "again"), [(8, False), (3, True)])
def test_a_small_ridge_is_factorised_again_only_where_it_must_be(kernel, monkeypatch, width, again):
    points = kernel.points(z := normal(2000, width) / width**0.5)
    y, ridges = z[:, 0] * z[:, 1] + z[:, 2] ** 3, []

    def counted(kernel, points, ridge, dtype):
        ridges.append(ridge)
        return factorise_mixed(kernel, points, ridge, dtype)

    monkeypatch.setattr("hierfeat.numerics.kernels.ridge_search.factorise_mixed", counted)
    alpha, found = fit_kernel_ridge(kernel, points[:1500], y[:1500], None, torch.float32)
    assert found["ridge"] < REACH[0] * ridges[0] and (len(ridges) > 1) == again
    matrix = gram_matrix(kernel, points)
    square = matrix[:1500, :1500] + found["ridge"] * torch.eye(1500).double()
    ours, exact = (
        (matrix[1500:, :1500] @ weights - y[1500:]).square().mean().item()
        for weights in (alpha, torch.linalg.solve(square, y[:1500]))
    )
    assert ours == pytest.approx(exact, rel=0.01 if again else 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0, 0.3, 10])
def test_the_chosen_ridge_is_nearly_the_best_of_all(kernel, noise):
    points = kernel.points(z := normal(3500, 3) / 2)
    clean, (train, test) = z.square().sum(1) - 0.75, points.split([1500, 2000])
    y = clean[:1500] + noise * normal(1500, seed=1)

    def error(ridge):
        alpha, _ = fit_kernel_ridge(kernel, train, y, ridge, torch.float32)
        return (kernel(test, train) @ alpha.double() - clean[1500:]).square().mean().item()

    assert error(None) < 1e-4 + 2 * min(map(error, np.logspace(-7, 5, 13)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trainer", "options"),
    [
        (Layerwise, {}),
        (Layerwise, {"data": Gaussian(), "target": PowerSum(power=2), "m2": 200}),
        (lambda **keys: Layerwise(feature_steps=2, transfer_power=2, **keys), {}),
        (RandomFeatures, {"activation": Pair(sigma1="relu", sigma2="relu"), "m2": 100}),
        (RandomFeatures, {}),
    ],
)
def test_finite_widths_approach_the_limits_predictions(trainer, options):
    options = dict(options)
    m2, x = options.pop("m2", "inf"), Sphere().draw(np.random.default_rng(0), 500, 8)

    def result(m1, lambda2):
        problem = Problem(d=8, network=ThreeLayer(m1=m1, m2=m2), n_test=1024, **options)
        fit = trainer(lambda2=lambda2).fit(problem, 600)
        return fit.model(problem.tensor(x)), evaluate(problem, fit)["test_mse"]

    limit, limit_error = result("inf", 1e-3)
    (narrow, _), (wide, wide_error) = (result(m1, 1e-3 / m1) for m1 in (128, 16384))
    assert (wide - limit).norm() < 0.3 * (narrow - limit).norm()
    assert wide_error == pytest.approx(limit_error, rel=0.05)


def test_a_wide_cell_is_the_same_alone_as_within_a_capped_curve():
    trainer, ns = Layerwise(n2="min(n/2,100)", feature_steps=2), [40, 200, 5000]
    problem = Problem(d=4, network=WIDE, n_test=512)
    assert [trainer.split(n, 4) for n in ns] == [(20, 20), (100, 100), (4900, 100)]
    together = [evaluate(problem, fit) for fit in trainer.fit_curve(problem, ns)]
    assert together == [evaluate(problem, trainer.fit(problem, n)) for n in ns]


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ("activation=relu_q2", "linear in the initial weights"),
        ("trainer.epsilon=0.5", "trainer.epsilon=auto"),
        ("trainer.eta1=3", "no fixed rate has a limit"),
        ("trainer.lambda1=0", "trainer.lambda1=auto"),
        ("trainer.solver=gd", "kernel ridge"),
        ("trainer=single_feature", "only for layerwise and random_features"),
        ("trainer=end_to_end", "only for layerwise and random_features"),
        ("trainer=linearized", "only for layerwise and random_features"),
        ("trainer=two_layer_step", "only for layerwise and random_features"),
        ("trainer=polynomial_feature", "only for layerwise and random_features"),
        ("trainer.n1=n/2 trainer.n2=n/4", "depend on n"),
    ],
)
def test_what_has_no_limit_is_refused_with_the_reason(cell, overrides, reason):
    with pytest.raises(InputError, match=reason):
        cell(f"network.m1=inf {overrides}")


def test_planning_knows_the_memory_of_the_second_stage(cell):
    capped = cell("network.m1=inf d=32 n=d**4 trainer.n2=min(n/2,32768)")
    assert capped.n == 32**4
    assert 4 * 32768**2 < capped.memory < 7e9
    assert cell("network.m1=inf d=32 n=d**4").memory > 1e12


def test_multiplying_by_q2_in_the_gegenbauer_basis():
    t, c = torch.linspace(-7, 7, 9).double(), np.array([1.0, -2, 0.5, 3, 0, 0])
    product = gegenbauer_series([0, 0, 1], t, 7) * gegenbauer_series(c, t, 7)
    torch.testing.assert_close(gegenbauer_series(times_q2(c, 7), t, 7), product)


@pytest.mark.slow
@pytest.mark.parametrize(("sigma1", "ridge"), [("smooth_abs", 0.0), ("relu", 0.01)])
def test_random_features_predicted_error_is_that_of_runs(sigma1, ridge):
    def mean_error(trainer, seeds):
        options = {"d": 8, "network": WIDE, "activation": Pair(sigma1=sigma1), "n_test": 4096}
        problems = [Problem(seed=seed, **options) for seed in range(seeds)]
        return np.mean([evaluate(p, trainer.fit(p, 900))["test_mse"] for p in problems])

    runs = mean_error(RandomFeatures(lambda2=ridge / 900), 3)
    assert mean_error(RandomFeaturesPredicted(ridge=ridge), 1) == pytest.approx(runs, rel=0.1)
