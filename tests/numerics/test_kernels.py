import json
from pathlib import Path

import numpy as np
import pytest
import torch

from hierfeat import Gaussian, Problem, ThreeLayer, TrainingError, TwoLayer
from hierfeat.activations import Pair
from hierfeat.networks.tangent import Tangent
from hierfeat.numerics.harmonics import gegenbauer_coefficients
from hierfeat.numerics.kernels import regression
from hierfeat.numerics.kernels.blocks import cross_product, gram_matrix, gram_product
from hierfeat.numerics.kernels.functions import Kernel
from hierfeat.numerics.kernels.theory import KernelSpectrum
from hierfeat.targets import PowerSum
from hierfeat.trainers import Linearized, Ntk, NtkPredicted, evaluate

REFERENCE = json.loads((Path(__file__).parents[1] / "data/neural_tangents.json").read_text())
KERNELS = [
    Ntk(),
    Ntk(kernel="nngp", nonlinearity="abs", depth=2),
    Ntk(nonlinearity="erf", weight_std=1.5, bias_std=0.3, depth=4),
    Ntk(kernel="laplace", bandwidth=2),
    Ntk(kernel="polynomial"),
]


@pytest.mark.parametrize("on_sphere", [True, False])
@pytest.mark.parametrize("kind", ["ntk", "nngp"])
@pytest.mark.parametrize("case", REFERENCE["cases"])
def test_kernels_match_neural_tangents(case, kind, on_sphere):
    settings = Ntk(
        kernel=kind,
        depth=case["dense_layers"],
        nonlinearity=case["activation"].lower(),
        weight_std=case["W_std"],
        bias_std=case["b_std"],
    )
    x = torch.tensor(REFERENCE["x"], dtype=torch.float64)
    matrix = gram_matrix(Kernel(settings, on_sphere), x)
    np.testing.assert_allclose(matrix, case[kind], rtol=0, atol=1e-9)


def test_the_classical_kernels_are_their_formulas():
    x = Problem(d=8, data=Gaussian(), dtype="float64").unlabelled()[:9]
    laplace = torch.exp(-(x[:, None] - x).norm(dim=2) / (2 * 8**0.5))
    torch.testing.assert_close(Kernel(KERNELS[3], False)(x, x), laplace)
    torch.testing.assert_close(Kernel(KERNELS[4], False)(x, x), (1 + x @ x.T / 8) ** 4)


def test_blocks_give_the_whole_matrix(threads):
    x = Problem(d=8, dtype="float64").unlabelled()[:1300]
    kernel = Kernel(Ntk(), True)
    whole = kernel(x, x)
    torch.testing.assert_close(gram_matrix(kernel, x), whole)
    torch.testing.assert_close(gram_product(kernel, x, x), whole @ x)
    torch.testing.assert_close(
        cross_product(kernel, x[:600], x[600:], x[600:]), whole[:600, 600:] @ x[600:]
    )


@pytest.mark.parametrize("name", ["relu", "erf", "abs"])
def test_a_wide_networks_empirical_ntk_approaches_the_analytic_one(name):
    def distance(width):
        network, activation = ThreeLayer(m1=width, m2=width), Pair(sigma1=name, sigma2=name)
        problem = Problem(d=8, data=Gaussian(), network=network, activation=activation)
        x, tangent = problem.unlabelled()[:12], Tangent(problem, bias_std=0.3)
        analytic = Kernel(Ntk(nonlinearity=name, bias_std=0.3), False)(x, x)
        return (
            tangent.kernel(tangent.factors(x), tangent.factors(x)) - analytic
        ).norm() / analytic.norm()

    assert distance(4096) < min(0.06, distance(32) / 2)


@pytest.mark.parametrize("network", [TwoLayer(m1=20), ThreeLayer(m1=6, m2=10)])
def test_the_linearized_model_is_ridge_on_the_jacobian(network):
    problem = Problem(d=8, dtype="float64", network=network)
    tangent = Tangent(problem, bias_std=0.5)

    def jacobian(x):
        def output(*weights):
            tangent.weights = weights
            return tangent.forward(x)[1][-1][:, 0]

        parts = torch.autograd.functional.jacobian(output, tuple(tangent.weights))
        return torch.cat([part.flatten(1) for part in parts], dim=1)

    (x, y), new = problem.training().take(40), problem.unlabelled()[:5]
    J = jacobian(x)
    expected = jacobian(new) @ J.T @ torch.linalg.solve(J @ J.T + 0.125 * torch.eye(40), y)
    model = Linearized(ridge=0.125, bias_std=0.5).fit(problem, 40).model
    torch.testing.assert_close(model(new), expected)


@pytest.mark.parametrize(
    ("dtype", "settings", "atol"),
    [("float64", {"ridge": 0.01, "tolerance": 1e-9}, 1e-7), ("float32", {"ridge": 0}, 5e-3)],
)
def test_the_iterative_solver_agrees_with_the_direct_one(dtype, settings, atol):
    problem = Problem(d=8, dtype=dtype)
    direct, iterative = (Ntk(memory_gb=gb, **settings).fit(problem, 1200) for gb in (1, 0.01))
    assert (direct.tuned["solver"], iterative.tuned["solver"]) == ("direct", "iterative")
    x = problem.unlabelled()[:200]
    torch.testing.assert_close(iterative.model(x), direct.model(x), rtol=0, atol=atol)


def test_a_solve_that_did_not_converge_is_a_failure():
    with pytest.raises(TrainingError, match="did not converge"):
        Ntk(ridge=0, memory_gb=0.001, max_iterations=2).fit(Problem(d=8), 600)


@pytest.mark.parametrize("memory_gb", [1, 0.01])
@pytest.mark.slow
def test_a_validated_ridge_is_about_as_good_as_cross_validations(monkeypatch, memory_gb):
    problem = Problem(d=8, noise=3.0, n_test=2000, target=PowerSum(power=2))
    errors = [evaluate(problem, Ntk(ridge=r).fit(problem, 1500))["test_mse"] for r in ("auto", 0)]
    monkeypatch.setattr(regression, "GCV_LIMIT", 100)
    validated = evaluate(problem, Ntk(memory_gb=memory_gb).fit(problem, 1500))["test_mse"]
    assert validated < 1.15 * errors[0] < errors[1]


@pytest.mark.parametrize("settings", KERNELS)
def test_the_spectrum_matches_quadrature_where_that_is_accurate(settings):
    kernel = Kernel(settings, True)
    spectrum = KernelSpectrum.of(kernel, 10)
    traces = gegenbauer_coefficients(
        lambda t: kernel.of_products(
            torch.tensor([[t / 10]], dtype=torch.float64), 1.0, 1.0
        ).item(),
        10,
        6,
    )
    np.testing.assert_allclose((spectrum.eigenvalues * spectrum.dimensions)[:7], traces, atol=1e-9)


def test_the_spectrum_keeps_its_digits_at_large_d():
    spectrum = KernelSpectrum.of(Kernel(Ntk(kernel="polynomial", degree=8), True), 512)
    top = np.prod([(j + 1) / (512 + 2 * j) for j in range(8)])
    assert spectrum.eigenvalues[8] == pytest.approx(top, rel=1e-9, abs=0)
    assert (spectrum.eigenvalues[9:] == 0).all()


@pytest.mark.parametrize("settings", KERNELS)
@pytest.mark.slow
def test_predictions_fall_with_n_up_to_1e15_at_d_512(settings):
    keys = {k: v for k, v in vars(settings).items() if k in NtkPredicted.__dataclass_fields__}
    fits = NtkPredicted(**keys).fit_curve(
        Problem(d=512, noise=0.1), [10**k for k in (3, 9, 12, 15)]
    )
    errors = [fit.metrics["test_mse"] for fit in fits]
    assert errors == sorted(errors, reverse=True)
    assert errors[0] == pytest.approx(1, abs=0.01)
    assert errors[-1] == pytest.approx(0.244, abs=0.005)  # degree 4 is learned, and degree 8 not


def test_the_prediction_for_least_squares_is_the_textbook_one():
    spectrum = KernelSpectrum(np.array([0.0, 1.0]), np.array([1.0, 20.0]), 0.0)
    assert spectrum.test_error(np.array([0, 1.0]), 100, 0, 0.5) == pytest.approx(0.25 * 20 / 80)


def test_float32_does_not_force_a_large_ridge_on_the_ntk():
    corner = gram_matrix(Kernel(Ntk(), True), Problem(d=16).unlabelled()[:512], torch.float64)
    ridges = regression.candidates(corner, 32768, torch.float32)
    assert ridges[0] < 1e-4 < 10 < ridges[-1]
