import numpy as np
import pytest
import torch

from hierfeat import (
    Gaussian,
    InputError,
    Problem,
    Sphere,
    ThreeLayer,
    ThreeLayerNetwork,
    TrainingError,
)
from hierfeat.activations import Pair
from hierfeat.errors import DivergenceError
from hierfeat.metrics.errors import prediction_errors
from hierfeat.metrics.features import feature_recovery
from hierfeat.networks.embeddings import (
    QuadraticEmbedding,
    RandomEmbedding,
    frozen_embedding,
    inner_weights,
    quadratic_mixing,
)
from hierfeat.numerics.gram import gram
from hierfeat.numerics.quadratics import QuadraticMap, to_coordinates
from hierfeat.numerics.ridge import Regression
from hierfeat.trainers import Layerwise, RandomFeatures, SingleFeature, evaluate


def small(**options):
    network = ThreeLayer(m1=24, m2=150)
    return Problem(**{"d": 8, "dtype": "float64", "network": network, "n_test": 999} | options)


def autograd_step(problem, shared, n, eta1, lambda1):
    """One step on the module as the paper writes it, with all m2 inner neurons."""
    embedding = RandomEmbedding(inner_weights(problem), problem.activation)
    network = ThreeLayerNetwork.symmetric(embedding, problem.activation, shared)
    x, y = problem.first_stage().take(n)
    assert network(x).abs().max() < 1e-14
    ((network(x) - y).square().mean() / 2).backward()
    return network.W.detach() - eta1 * (network.W.grad + lambda1 * network.W.detach())


@pytest.mark.parametrize(
    ("path", "options", "settings"),
    [
        ("moment", {}, {}),
        ("moment", {"noise": 0.3}, {"eta1": 50.0, "lambda1": 0.003}),
        ("moment", {}, {"lambda1": 0.0}),
        ("streamed", {}, {"epsilon": 0.5}),
        ("streamed", {"data": Gaussian()}, {}),
        ("streamed", {"activation": Pair(sigma1="gelu")}, {}),
        ("streamed", {"activation": Pair(sigma1="relu", sigma2="relu")}, {}),
        ("streamed", {"activation": Pair(coefficients=(0, 0, 1, 2))}, {}),
    ],
)
def test_the_step_equals_autograd_on_the_module(path, options, settings):
    problem, trainer = small(**options), Layerwise(**settings)
    V = inner_weights(problem)
    embedding = RandomEmbedding(V, problem.activation)
    if problem.activation.quadratic:
        embedding = QuadraticEmbedding(quadratic_mixing(V, 1.0))
    W, tuned = next(trainer.learn_features(problem, embedding, [5000]))
    assert tuned["path"] == path
    shared, _ = trainer.initial_weights(problem, embedding)
    lambda1 = settings.get("lambda1", 1 / tuned["eta1"])
    expected = autograd_step(problem, shared, 5000, tuned["eta1"], lambda1)
    assert (W - expected).abs().max() < 1e-10 * min(1, expected.abs().max())


@pytest.mark.parametrize(
    ("path", "options", "settings"),
    [
        ("moment", {}, {}),
        ("streamed", {}, {"eta1": 50.0, "lambda1": 0.003}),
        ("streamed", {}, {"epsilon": 0.5}),
        ("streamed", {"data": Gaussian()}, {}),
        ("streamed", {"activation": Pair(sigma1="gelu")}, {}),
        ("streamed", {"activation": Pair(sigma1="relu", sigma2="relu")}, {}),
    ],
)
def test_several_steps_equal_autograd_on_the_module(path, options, settings):
    problem, trainer = small(**options), Layerwise(feature_steps=3, **settings)
    V = inner_weights(problem)
    plain = embedding = RandomEmbedding(V, problem.activation)
    if problem.activation.quadratic:
        embedding = QuadraticEmbedding(quadratic_mixing(V, 1.0))
    W, tuned = next(trainer.learn_features(problem, embedding, [5000]))
    assert tuned["path"] == path

    shared, _ = trainer.initial_weights(problem, embedding)
    network = ThreeLayerNetwork.symmetric(plain, problem.activation, shared)
    scale, (x, y) = network.W.detach().norm(), problem.first_stage().take(5000)
    eta1 = settings.get("eta1", tuned["eta1"])  # with lambda1=auto, only the last rate matters
    for _ in range(3):
        network.W.data *= scale / network.W.data.norm()
        (gradient,) = torch.autograd.grad((network(x) - y).square().mean() / 2, network.W)
        network.W.data -= eta1 * (gradient + settings.get("lambda1", 1 / eta1) * network.W.data)
    assert (W - network.W).abs().max() < 1e-9 * network.W.abs().max()


def test_the_step_in_compact_coordinates_is_the_full_networks_step():
    problem, trainer = small(), Layerwise()
    compact = frozen_embedding(problem)
    assert compact.width == 36
    basis = quadratic_mixing(inner_weights(problem), 1.0) @ compact.mixing.inverse()
    torch.testing.assert_close(basis.T @ basis, torch.eye(36).double())
    W, tuned = next(trainer.learn_features(problem, compact, [3000]))
    shared, _ = trainer.initial_weights(problem, compact)
    # A part of w outside the span of h is there in the full network, and changes nothing.
    extra = torch.randn(12, 150, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    full = shared @ basis.T + 1e-3 * (extra - extra @ basis @ basis.T)
    expected = autograd_step(problem, full, 3000, tuned["eta1"], 1 / tuned["eta1"])
    assert (W @ basis.T - expected).abs().max() < 1e-10


@pytest.mark.parametrize("data", [Sphere(), Gaussian()])
@pytest.mark.parametrize(
    "trainer", [Layerwise(), Layerwise(lambda1=0), RandomFeatures(), SingleFeature()]
)
def test_the_module_is_the_fitted_model_and_has_unit_preactivations(trainer, data):
    problem = small(data=data)
    fit = trainer.fit(problem, 2000)
    x, _ = problem.training().take(50_000)
    with torch.no_grad():
        torch.testing.assert_close(fit.network(x), fit.model(x))
        assert fit.network.preactivations(x).square().mean().item() == pytest.approx(1, rel=0.12)


@pytest.mark.parametrize("n", [30, 1000])
def test_gradient_descent_converges_to_the_ridge_solution(n):
    ridge = Layerwise(lambda2=1e-3).fit(small(), n).network
    early, late = (
        Layerwise(lambda2=1e-3, solver="gd", T=T).fit(small(), n).network for T in (20, 20_000)
    )
    assert (early.a - ridge.a).abs().max() > 0.1
    torch.testing.assert_close(late.a, ridge.a, rtol=0, atol=1e-9)


def test_one_step_of_descent_on_a_equals_autograd():
    problem = small()
    network = Layerwise(solver="gd", T=2, eta2=0.5, lambda2=0.1).fit(problem, 400).network
    stepped, start = network.a.detach().clone(), torch.tensor([1.0] * 12 + [-1.0] * 12).double()
    network.a.data = start.clone()
    x, y = problem.second_stage().take(200)
    ((network(x) - y).square().mean() / 2).backward()
    torch.testing.assert_close(stepped, start - 0.5 * (network.a.grad + 0.1 * start))


@pytest.mark.parametrize("settings", [{"solver": "gd", "eta2": 1e9, "T": 3}, {"eta1": 1e30}])
def test_divergence_is_named(settings):
    problem = small(dtype="float32")
    with pytest.raises(DivergenceError):
        evaluate(problem, Layerwise(**settings).fit(problem, 500))


@pytest.mark.parametrize(
    "trainer",
    [
        Layerwise(),
        Layerwise(n1=10),
        Layerwise(remove_degree2=True),
        RandomFeatures(),
        SingleFeature(),
    ],
)
def test_a_cell_is_the_same_alone_as_within_a_curve(trainer):
    ns = [20, 300, 8192, 9001, 20_000]
    problem = small(dtype="float32")
    together = [evaluate(problem, fit) for fit in trainer.fit_curve(problem, ns)]
    assert together == [evaluate(problem, trainer.fit(small(dtype="float32"), n)) for n in ns]


@pytest.mark.parametrize("activation", [Pair(), Pair(sigma1="gelu", sigma2="relu")])
def test_a_network_is_saved_and_loaded_without_pickle(tmp_path, activation):
    problem = small(activation=activation, dtype="float32")
    network = Layerwise().fit(problem, 500).network
    network.save(tmp_path / "network.npz")
    with np.load(tmp_path / "network.npz", allow_pickle=False) as file:
        assert file["W"].shape[0] == 24
    x = Sphere().draw(np.random.default_rng(5), 10, 8)
    assert torch.equal(ThreeLayerNetwork.load(tmp_path / "network.npz")(x), network(x))
    (tmp_path / "network.npz").write_text("not a network")
    with pytest.raises(InputError, match="not a saved network"):
        ThreeLayerNetwork.load(tmp_path / "network.npz")


@pytest.mark.parametrize("shape", [(40, 300), (700, 300)])
def test_the_ridge_is_the_minimum_of_plain_cross_validation(shape):
    generator = torch.Generator().manual_seed(0)
    z = torch.randn(*shape, dtype=torch.float64, generator=generator) / torch.arange(1, 301)
    y = z[:, :5].sum(1) + 0.5 * torch.randn(len(z), dtype=torch.float64, generator=generator)
    torch.testing.assert_close(gram(z), z.T @ z)

    def solver(ridge):
        return torch.linalg.solve(z.T @ z + len(z) * ridge * torch.eye(300).double(), z.T)

    def score(ridge):
        hat = z @ solver(ridge)
        return (y - hat @ y).square().mean() / (1 - hat.trace() / len(z)) ** 2

    regression = Regression.of(z, y)
    best = regression.best_ridge()
    assert all(score(best) <= score(best * 10 ** (k / 4)) for k in range(-12, 13))
    torch.testing.assert_close(regression.solve(), solver(best) @ y)


def test_ridgeless_is_least_norm_in_float64_and_refused_where_float32_would_be_noise():
    generator = torch.Generator().manual_seed(0)
    z = torch.randn(200, 5, dtype=torch.float64, generator=generator).repeat(1, 2)
    y = torch.randn(200, dtype=torch.float64, generator=generator)
    torch.testing.assert_close(z @ Regression.of(z, y).solve(0), z @ torch.linalg.pinv(z) @ y)
    z += 1e-5 * torch.randn(200, 10, generator=generator)
    with pytest.raises(TrainingError, match="float64"):
        Regression.of(z.float(), y.float()).solve(0)


def test_exact_feature_metrics_equal_sampled_ones():
    problem = small(n_test=8192)
    hidden, features = Layerwise().fit(problem, 2000).hidden, problem.function.features
    x, _ = problem.test_set(problem.function)
    sampled = feature_recovery(lambda x: hidden(x) + 5, features, x, True)
    assert feature_recovery(hidden, features, x, True) == pytest.approx(sampled, abs=0.02)


def test_one_feature_of_three_has_an_overlap_of_a_third():
    problem = small()
    features = problem.function.features
    hidden = QuadraticMap(to_coordinates(features.matrices)[:1].repeat(9, 1))
    metrics = feature_recovery(hidden, features, problem.unlabelled(), True)
    assert metrics == pytest.approx({"subspace_overlap": 1 / 3, "feature_energy": 1})


def test_errors_have_their_plain_values_even_for_a_column_of_predictions():
    x, y = torch.tensor([[1.0], [2.0], [5.0]]), torch.tensor([0.0, 2.0, 2.0])
    expected = {
        "test_mse": 10 / 3,
        "test_mse_se": np.std([1, 0, 9], ddof=1) / 3**0.5,
        "test_mae": 4 / 3,
    }
    assert prediction_errors(lambda x: x, x, y) == pytest.approx(expected)


@pytest.mark.parametrize("n", [59, 60, 61, 62])
def test_the_ridge_stays_clear_of_the_peak_at_n_equal_to_m(n):
    # The labels are pure noise, so |weights|² is the excess error. Ridgeless, it is unbounded.
    draws = torch.from_numpy(np.random.default_rng(0).standard_normal((100, n, 61)))
    assert max(Regression.of(a[:, 1:], a[:, 0]).solve().square().sum() for a in draws) < 3


def test_pretraining_is_a_first_stage_that_n_does_not_count(cell):
    problem, x = Problem(d=8, network=ThreeLayer(m1=64, m2=100)), torch.eye(8)[:3] * 8**0.5
    ours = Layerwise(pretraining="d**3", transfer_power=2).fit(problem, 100)
    counted = Layerwise(n1=512, transfer_power=2).fit(problem, 612)
    assert torch.equal(ours.model(x), counted.model(x))
    few, many = (cell(f"d=8 n=100 trainer.pretraining={x}") for x in ("d**3", "d**7"))
    assert few.n == many.n == 100 and many.flops > 10 * few.flops
    with pytest.raises(InputError, match=r"Remove trainer\.n1"):
        cell("trainer.pretraining=d**4 trainer.n2=100")


def test_a_file_has_no_rows_to_spare_for_pretraining(cell, tmp_path):
    x = np.random.default_rng(0).standard_normal((700, 4))
    np.savez(path := tmp_path / "rows.npz", x=x, y=x[:, 0])
    with pytest.raises(InputError, match=r"trainer\.pretraining needs"):
        cell(
            f"trainer=layerwise data=file data.path={path} n=500 n_test=100 trainer.pretraining=500"
        )
