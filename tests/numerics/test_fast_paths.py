"""The tuned numerics against plain ones."""

import numpy as np
import pytest
import torch

from hierfeat import Problem
from hierfeat.activations import Pair
from hierfeat.networks.layer import Layer
from hierfeat.numerics import gauss_newton, ridge
from hierfeat.numerics.gram import gram
from hierfeat.numerics.quadratics import CentredQuadratics, quadratic_features
from hierfeat.numerics.reductions import Banded, Tridiagonal
from hierfeat.numerics.ridge import Regression
from hierfeat.numerics.threads import thin_product


def normal(*shape):
    return torch.from_numpy(np.random.default_rng(0).standard_normal(shape))


@pytest.mark.parametrize("intel", [False, True])
@pytest.mark.parametrize(("threads", "large"), [(1, 2000), (2, 2000), (2, 200)])
@pytest.mark.parametrize("z", [normal(50, 300), normal(300, 50).T, normal(50, 330)[:, :257]])
def test_gram_is_the_plain_product(monkeypatch, z, threads, large, intel):
    monkeypatch.setattr("hierfeat.numerics.gram.torch_is_fastest", lambda: intel)
    monkeypatch.setattr("hierfeat.numerics.gram.LARGE", large)
    monkeypatch.setattr("hierfeat.numerics.deferred.torch.get_num_threads", lambda: threads)
    torch.testing.assert_close(gram(z), z.T @ z)


@pytest.mark.parametrize("size", [256, 257, 600])
def test_the_banded_form_gives_the_tridiagonal_ones_sums_and_the_solution(size):
    z, rhs = normal(500, size) / torch.arange(1, size + 1), normal(size)
    matrix, ridges = z.T @ z, 10 ** np.arange(4, -4, -0.25)
    fast, plain = Banded(matrix, rhs, torch.float64), Tridiagonal(matrix, rhs)
    assert fast.top == pytest.approx(plain.top)
    for found, expected in zip(*(x.try_ridges(ridges)[1:] for x in (fast, plain)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-2)
    torch.testing.assert_close(
        fast.solve(0.01), torch.linalg.solve(matrix + 0.01 * torch.eye(size).double(), rhs)
    )


@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize("n", [600, 700, 3000])
def test_a_banded_search_in_float32_finds_the_same_ridge_and_fit(monkeypatch, n, noise):
    x, y = Problem(d=8, noise=noise).training().take(n + 500)
    z = (x @ normal(8, 700).float() / 3 + normal(700).float()).abs()
    plain = Regression.of(z[:n], y[:n])
    expected = z[n:] @ plain.solve()
    monkeypatch.setattr(ridge, "BANDED_FROM", 200)
    fast = Regression.of(z[:n], y[:n])
    assert fast.best_ridge() == pytest.approx(plain.best_ridge())
    assert (z[n:] @ fast.solve() - expected).norm() < 2e-3 * expected.norm()


def test_products_with_the_centred_features_need_no_matrix():
    x, coordinates, weights = normal(2500, 6), normal(2, 21), normal(2500, 3)
    psi = quadratic_features(x) - quadratic_features(x).mean(0)
    torch.testing.assert_close(CentredQuadratics(x).times(coordinates), psi @ coordinates.T)
    torch.testing.assert_close(CentredQuadratics(x).sums(weights), weights.T @ psi)


def test_conjugate_gradients_reach_the_direct_step(monkeypatch):
    monkeypatch.setattr(gauss_newton, "CG_TOLERANCE", 1e-12)
    x, y = Problem(d=4, dtype="float64").training().take(400)
    direct, iterative = gauss_newton.DirectSteps(x), gauss_newton.IterativeSteps(x, 200)
    point = gauss_newton.Point(direct, y, normal(2, 10), 2)
    found, expected = (steps.solver(point)(1e-8).view(2, 10) for steps in (iterative, direct))
    # The steps may differ only by what a change of link undoes.
    slopes = point.link.gradient(point.z)
    whole, difference = ((direct.features(s) * slopes).sum(1) for s in (expected, found - expected))
    Q = torch.linalg.qr(point.basis).Q
    assert (difference - Q @ (difference @ Q)).norm() < 1e-5 * whole.norm()


@pytest.mark.parametrize("intel", [False, True])
def test_a_thin_product_is_the_plain_one(monkeypatch, threads, intel):
    monkeypatch.setattr("hierfeat.numerics.threads.torch_is_fastest", lambda: intel)
    few, many = normal(20, 300).tensor_split([5])
    torch.testing.assert_close(thin_product(few, many), few @ many.T)


@pytest.mark.parametrize("signs", [1, 2])
def test_the_layer_in_one_pass_is_the_plain_one_to_the_bit(signs):
    u, b = normal(300, 7).float(), normal(7 * signs).float()
    fast, plain = (Layer(lambda x: x, b, f)(u) for f in (Pair().bare_outer, Pair().outer))
    t = torch.cat([u, -u][:signs], dim=1) + b
    torch.testing.assert_close(fast, torch.where(t.abs() < 1, t * t, 2 * t.abs() - 1))
    assert torch.equal(fast, plain)


def test_a_subclass_keeps_its_own_outer_activation():
    class Cubic(Pair):
        def outer(self, t):
            return t**3

    assert Cubic().bare_outer(torch.tensor(2.0)) == 8
