"""Conjugate gradients give what a factorisation of the whole matrix does."""

import numpy as np
import pytest
import torch
from pretend_gpu import PretendGpu

from hierfeat import InputError, Problem, ThreeLayer
from hierfeat.activations import Pair
from hierfeat.numerics.kernels import large_ridge
from hierfeat.numerics.kernels.blocks import KeptGram, cross_product, gram_matrix
from hierfeat.numerics.kernels.large_ridge import fit_large_ridge
from hierfeat.numerics.kernels.ridge_search import fit_kernel_ridge
from hierfeat.numerics.kernels.wide_layer import WideLayerKernel
from hierfeat.trainers import Layerwise, evaluate

N = 1500


def normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape))


@pytest.fixture(scope="module")
def kernel():
    return WideLayerKernel.of(Pair().outer)


@pytest.fixture(autouse=True)
def small_factor(monkeypatch):
    monkeypatch.setattr(large_ridge, "FACTORISED", 400)


def error_of(solve, kernel, width, noise, ridge=None):
    points = kernel.points(z := normal(N + 1000, width) / width**0.5)
    clean = width * z[:, 0] * z[:, 1]
    y = clean[:N] + noise * normal(N, seed=1)
    alpha, found = solve(kernel, points[:N], y, ridge, torch.float32)
    predictions = cross_product(kernel, points[N:].to(alpha), points[:N].to(alpha), alpha)
    return (predictions - clean[N:]).square().mean().item(), found


def test_half_of_the_matrix_multiplies_as_the_whole(kernel):
    points, vector = kernel.points(normal(1100, 4) / 2), normal(1100, seed=1)
    kept, whole = KeptGram(kernel, points), gram_matrix(kernel, points)
    torch.testing.assert_close(kept @ vector, whole @ vector)
    torch.testing.assert_close(kept.diagonal, whole.diagonal())


@pytest.mark.parametrize("samples_per_pivot", [32, 3])
def test_a_given_ridge_gives_the_exact_fit_with_any_landmarks(
    kernel, monkeypatch, samples_per_pivot
):
    monkeypatch.setattr(large_ridge, "SAMPLES_PER_PIVOT", samples_per_pivot)
    ours, found = error_of(large_ridge._iterate, kernel, 30, 0, 0.01)
    assert found["ridge"] == 0.01
    assert ours == pytest.approx(error_of(fit_kernel_ridge, kernel, 30, 0, 0.01)[0], rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("width", "noise"), [(30, 0), (30, 0.5), (3, 0), (3, 0.3), (3, 10)])
def test_the_chosen_ridge_is_as_good_as_the_factorisations(kernel, width, noise):
    (ours, _), (direct, _) = (
        error_of(solve, kernel, width, noise) for solve in (fit_large_ridge, fit_kernel_ridge)
    )
    assert ours < 1.2 * direct + 1e-6


def test_a_system_that_is_not_solved_is_factorised(kernel, monkeypatch):
    monkeypatch.setattr(large_ridge, "MOST_ITERATIONS", 1)
    assert error_of(fit_large_ridge, kernel, 30, 0) == error_of(fit_kernel_ridge, kernel, 30, 0)


def test_labels_of_zero_are_fitted(kernel):
    points = kernel.points(normal(600, 3) / 2)
    assert not fit_large_ridge(kernel, points, torch.zeros(600), None, torch.float32)[0].any()


def trained(solver, device="cpu"):
    problem = Problem(d=8, network=ThreeLayer(m1="inf", m2="inf"), n_test=1024, device=device)
    return evaluate(problem, Layerwise(solver=solver).fit(problem, 2400))["test_mse"]


@pytest.mark.slow
def test_algorithm_1_has_the_same_error_with_either_solver_and_on_a_gpu():
    assert (ours := trained("cg")) == pytest.approx(trained("ridge"), rel=0.03)
    with PretendGpu():
        assert trained("cg", "cuda") == pytest.approx(ours, rel=0.01)


def test_a_finite_width_is_refused(cell):
    with pytest.raises(InputError, match=r"cg is for network\.m1=inf"):
        cell("trainer.solver=cg network.m1=64")
