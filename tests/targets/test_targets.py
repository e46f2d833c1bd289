import numpy as np
import pytest
import torch

from hierfeat import Gaussian, InputError, Problem, Sphere, TrainingError
from hierfeat.cells.experiments.learning import build
from hierfeat.targets import MultiIndex, PolynomialLink, PowerSum
from hierfeat.targets.base import standardise
from hierfeat.targets.matrices import feature_matrices
from hierfeat.targets.spectrum import sampled_energies, variance_by_degree


def test_blocks_are_the_papers():
    matrices = feature_matrices("blocks", 8, 3, Sphere(), np.random.default_rng(0))
    signs = np.repeat([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]], 2, axis=1)
    np.testing.assert_allclose(
        matrices, [np.diag(s) * np.sqrt(10 / 128) for s in signs], atol=1e-14
    )


@pytest.mark.parametrize(
    "overrides",
    [
        "target.r=7",
        "target.features=random",
        "target.features=rank_one",
        "data=gaussian",
        "data=spiked target.features=random",
        "target=cubic target.r=3",
        "target=cubic target.r=2 data=gaussian",
        "target=multi_index",
        "target=ball data=spiked",
    ],
)
def test_features_are_centred_and_orthonormal(cell, overrides):
    problem, _ = build(cell(f"d=8 dtype=float64 {overrides}"))
    p = problem.function.features(problem.training().take(200_000)[0])
    np.testing.assert_allclose(p.mean(0), 0, atol=0.015)
    np.testing.assert_allclose(p.T @ p / len(p), np.eye(p.shape[1]), atol=0.04)


@pytest.mark.parametrize(
    "overrides",
    [
        "target.power=2",
        "target.power=4 target.features=random",
        "target=polynomial target.link=z1*z2*z3+(z1-1)^2-z2/3",
        "target=polynomial data=spiked",
        "target=perturbed",
        "target=multi_index",
        "target=single_index data=spiked",
        "target=cubic",
        "target=cubic data=gaussian target.link=z1+z1*z2/4",
        "target=ball",
        "target=radial_relu target.radius=1.1",
        "target=radial_relu data=spiked",
    ],
)
def test_targets_have_mean_0_and_variance_1(cell, overrides):
    problem, _ = build(cell(f"d=8 dtype=float64 {overrides}"))
    _, y = problem.training().take(400_000)
    for values, expected in ((y, 0), (y * y, 1)):
        assert abs(values.mean() - expected) < 5 * values.std() / len(y) ** 0.5 + 1e-3


def test_exact_moments_of_a_coordinate():
    function = MultiIndex(link="z1**2").function(10, Sphere(), 0)
    assert (function.mean, function.std**2) == pytest.approx((1, 3 * 10 / 12 - 1), rel=1e-13)


def test_a_target_that_is_constant_only_on_the_sphere_is_refused():
    with pytest.raises(InputError, match="constant"):
        standardise(lambda x: x.square().sum(1, keepdim=True), lambda z: z[:, 0], 4, Sphere())


def test_a_users_matrices_give_their_own_target(tmp_path):
    matrices = feature_matrices("random", 5, 2, Sphere(), np.random.default_rng(1))
    np.save(tmp_path / "a.npy", 7 * matrices + np.eye(5))
    target = PolynomialLink(link="z1*z2", features=str(tmp_path / "a.npy"))
    np.testing.assert_allclose(
        target.function(5, Sphere(), 0).features.matrices, matrices, atol=1e-12
    )


@pytest.mark.parametrize(
    "target", [PowerSum(), PowerSum(power=3, features="random"), MultiIndex(link="z1+z1*z2+z2**3")]
)
def test_exact_variance_by_degree_agrees_with_great_circles(target):
    function = target.function(8, Sphere(), 0)
    spectrum = variance_by_degree(function, 8)
    assert spectrum.exact
    np.testing.assert_allclose(spectrum.variances, sampled_energies(function, 8, 2**16), atol=0.02)


def test_at_large_d_the_degrees_are_those_of_hermite_polynomials():
    # z⁴ - 3 = He₄ + 6·He₂, with variances 24 and 72.
    variances = variance_by_degree(PowerSum().function(512, Sphere(), 0), 512).variances
    np.testing.assert_allclose(variances, [0, 0, 0, 0, 0.75, 0, 0, 0, 0.25], atol=0.01)


def test_the_first_samples_do_not_depend_on_how_many_follow_or_on_dtype():
    short = Problem(d=8, noise=0.5).training().take(5000)
    long = Problem(d=8, noise=0.5, dtype="float64").training().take(9000)
    assert all(torch.equal(a, b[:5000].float()) for a, b in zip(short, long, strict=True))


def test_one_stage_and_two_stage_methods_see_the_same_samples():
    problem = Problem(d=8)
    x, _ = problem.training().take(9001)
    assert torch.equal(x[::2], problem.first_stage().take(4501)[0])
    assert torch.equal(x[1::2], problem.second_stage().take(4500)[0])
    test, _ = problem.test_set(problem.function)
    others = torch.cat([x, test, problem.unlabelled(), Problem(d=8, seed=1).training().take(99)[0]])
    assert len(others.unique(dim=0)) == len(others)


def test_noise_is_on_training_labels_only():
    problem = Problem(d=8, noise=0.5, dtype="float64")
    x, y = problem.training().take(50_000)
    assert (y - problem.function(x)).std().item() == pytest.approx(0.5, rel=0.02)
    x, y = problem.test_set(problem.function)
    torch.testing.assert_close(y, problem.function(x))


def test_the_spike_has_the_stated_covariance():
    data = Gaussian(spike=4)
    x = data.draw(np.random.default_rng(0), 200_000, 4)
    np.testing.assert_allclose(x.T @ x / len(x), np.eye(4) + 1, atol=0.03)
    np.testing.assert_allclose(data.covariance_root(4) @ data.covariance_root(4), np.eye(4) + 1)


def test_a_product_of_high_powers_is_standardised_exactly():
    # E z⁴ = 3 and E z⁸ = 105 for each of three independent Gaussians.
    function = MultiIndex(link="z1**4*z2**4*z3**4").function(8, Gaussian(), 0)
    assert (function.mean, function.std**2) == pytest.approx((3**3, 105**3 - 3**6))


def test_tails_too_heavy_for_a_sample_are_never_a_result(run):
    with pytest.raises(InputError, match="too heavy"):
        standardise(lambda x: x[:, :1], lambda z: z[:, 0] ** 12, 4, Gaussian())
    with pytest.raises(TrainingError, match="n_test"):
        run("d=32 target=ball target.radius=0.5 n=64 network.m1=32 network.m2=64")
