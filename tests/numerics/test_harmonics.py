import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from hierfeat import Gaussian, Problem, Sphere
from hierfeat.activations import Pair
from hierfeat.activations.pair import NAMES, smooth_abs
from hierfeat.networks.embeddings import RandomEmbedding, frozen_embedding, inner_weights
from hierfeat.networks.widths import ThreeLayer
from hierfeat.numerics.harmonics import (
    dimension,
    gegenbauer,
    gegenbauer_coefficients,
    power_weights,
)
from hierfeat.numerics.moment import label_moments
from hierfeat.numerics.quadratics import (
    quadratic_features,
    quadratic_forms,
    to_coordinates,
    to_matrices,
)
from hierfeat.targets import MultiIndex


def draw(n, d, data=None, seed=0):
    return torch.from_numpy((data or Sphere()).draw(np.random.default_rng(seed), n, d))


@given(d=st.integers(3, 200), k=st.integers(0, 12), cosine=st.floats(-1, 1))
def test_gegenbauer_is_scipys_normalised_at_d(d, k, cosine):
    expected = special.eval_gegenbauer(k, d / 2 - 1, [cosine, 1.0])
    assert gegenbauer(k, cosine * d, d) == pytest.approx(expected[0] / expected[1], abs=1e-10)


def test_dimensions():
    assert [dimension(3, k) for k in range(5)] == [1, 3, 5, 7, 9]
    assert [dimension(16, k) for k in range(3)] == [1, 16, 135]


@pytest.mark.parametrize("d", [3, 8, 64])
def test_quadrature_and_the_closed_form_expand_a_power_alike(d):
    expected = [power_weights(d, k, np.array([4]))[0] for k in range(6)]
    assert sum(expected) == pytest.approx(1)
    coefficients = gegenbauer_coefficients(lambda t: (t / d) ** 4, d, 5)
    np.testing.assert_allclose(coefficients, expected, atol=1e-9)


def test_quadratic_features_are_orthonormal_and_obey_the_addition_theorem():
    x = draw(200_000, 6)
    phi = quadratic_features(x)
    assert phi[:, -1].abs().max() < 1e-12
    phi = phi[:, :-1]
    np.testing.assert_allclose(phi.T @ phi / len(x), np.eye(20), atol=0.02)
    np.testing.assert_allclose(
        phi[:9] @ phi[:9].T / 20, gegenbauer(2, x[:9] @ x[:9].T, 6), atol=1e-12
    )


def test_coordinates_and_matrices_describe_the_same_functions():
    x, coordinates = draw(7, 5, Gaussian()), draw(3, 15)
    matrices = to_matrices(coordinates, 5)
    values = quadratic_forms(x, matrices) - matrices.diagonal(dim1=1, dim2=2).sum(1)
    torch.testing.assert_close(values, quadratic_features(x) @ coordinates.T)
    outer = x[:, :, None] * x[:, None] - torch.eye(5)
    torch.testing.assert_close(to_coordinates(outer), quadratic_features(x))


@pytest.mark.parametrize("d", [3, 5, 8, 13, 14, 20, 21, 24])
def test_the_symmetric_moment_is_the_plain_one(d, threads):
    samples = Problem(d=d, dtype="float64", target=MultiIndex()).first_stage()
    counts = [100, 4096, 9000]
    for n, moment in zip(counts, label_moments(samples, counts, d), strict=True):
        x, y = samples.take(n)
        phi = quadratic_features(x)[:, :-1]
        torch.testing.assert_close(moment, phi.T @ (phi * y[:, None]) / n, rtol=0, atol=1e-12)


def test_the_papers_outer_activation():
    t = torch.tensor([-3.0, -0.5, 0.0, 0.25, 1.0, 2.0])
    assert smooth_abs(t).tolist() == [5, 0.25, 0, 0.0625, 1, 3]
    assert Pair().outer_slope(t).tolist() == [-2, -1, 0, 0.5, 2, 2]


@pytest.mark.parametrize("name", NAMES)
def test_an_inner_activation_loses_its_constant_and_linear_parts_and_nothing_else(name):
    d = 6
    t = draw(400_000, d)[:, 0] * math.sqrt(d)
    raw, basis = Pair(sigma1=name).outer(t / math.sqrt(d)), torch.stack([t**0, t], dim=1)
    expected = raw - basis @ torch.linalg.lstsq(basis, raw).solution
    assert (Pair(sigma2=name).frozen_inner(d)(t) - expected).abs().max() < 0.01


@pytest.mark.parametrize("m2", [10, 500])
def test_the_compact_embedding_has_the_full_ones_inner_products_even_off_the_sphere(m2):
    activation = Pair(coefficients=(0, 0, -2.5))
    problem = Problem(d=8, dtype="float64", network=ThreeLayer(m2=m2), activation=activation)
    x = draw(50, 8, Gaussian())
    full = RandomEmbedding(inner_weights(problem), activation)(x)
    compact = frozen_embedding(problem)(x)
    torch.testing.assert_close(compact @ compact.T, full @ full.T, rtol=0, atol=1e-10)


def test_infinite_width_is_the_limit():
    x = draw(20, 4, Gaussian())
    wide, limit = (
        frozen_embedding(Problem(d=4, dtype="float64", network=ThreeLayer(m2=m2)))(x)
        for m2 in (400_000, "inf")
    )
    torch.testing.assert_close(wide @ wide.T / 400_000, limit @ limit.T, rtol=0.01, atol=0.003)
