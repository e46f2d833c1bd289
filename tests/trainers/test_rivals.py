import numpy as np
import pytest
import torch

from hierfeat import Gaussian, Problem, Sphere, ThreeLayer, TwoLayer
from hierfeat.activations import Pair
from hierfeat.errors import DivergenceError
from hierfeat.networks.perceptron import Perceptron
from hierfeat.numerics.eigenfeatures import dense_eigenvectors, iterative_eigenvectors
from hierfeat.numerics.links import Link
from hierfeat.targets import MultiIndex, PowerSum
from hierfeat.trainers import EndToEnd, TwoLayerStep, evaluate
from hierfeat.trainers.stages import course, training_run
from hierfeat.trainers.two_layer_step import _descent

RELU = Pair(sigma1="relu", sigma2="relu")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trainer", "setting"),
    [
        ("single_feature", "target=single_quadratic d=16 n=8192"),
        ("polynomial_feature network.m2=512", "target=cubic data=gaussian d=8 n=4096"),
        ("two_layer_step", "target=single_index d=32 n=4096"),
    ],
)
def test_each_earlier_method_beats_the_ntk_on_its_own_kind_of_target(run, trainer, setting):
    # The cubic's tails are heavy, and on a smaller test set one point decides its error.
    own, ntk = (run(f"trainer={t} {setting} n_test=65536")["test_mse"] for t in (trainer, "ntk"))
    assert own < min(0.5, ntk)


def test_single_feature_fails_on_the_papers_target_where_algorithm_1_succeeds(run):
    setting = "d=8 n=8192 target.power=2 network.m1=256"
    assert run(f"trainer=single_feature {setting}")["test_mse"] > 0.8
    assert run(f"trainer=layerwise {setting}")["test_mse"] < 0.1


@pytest.mark.parametrize("target", ["ball", "radial_relu", "perturbed"])
def test_single_feature_learns_the_other_one_feature_targets(run, target):
    result = run(f"trainer=single_feature target={target} d=16 n=8192 network.m1=256")
    assert result["test_mse"] < 0.15
    assert result["subspace_overlap"] > 0.9


def test_algorithm_1_learns_a_cubic_feature_through_q3_and_not_through_q2(run):
    setting = "target=cubic target.link=z1**2 d=8 n=32768 network.m1=64 network.m2=1024"
    assert run(f"activation=cubic {setting}")["subspace_overlap"] > 0.7
    assert run(f"activation=paper {setting}")["subspace_overlap"] < 0.05


def test_removing_degree_2_recovers_random_features_better(run):
    setting = "d=16 n=65536 target.power=2 target.features=random network.m1=128"
    plain, removed = (run(f"{setting} trainer.remove_degree2={x}") for x in ("false", "true"))
    assert removed["subspace_overlap"] > plain["subspace_overlap"] + 0.1


def test_the_two_layer_gradient_equals_autograd():
    problem = Problem(d=6, dtype="float64", activation=RELU, target=MultiIndex())
    x, y = problem.training().take(5000)
    W = problem.unlabelled()[:4].clone().requires_grad_()
    f = (x @ W.T).relu() @ torch.tensor([1.0, 1, -1, -1]).double() / 4
    ((f - y).square().mean() / 2).backward()
    torch.testing.assert_close(_descent(problem, W.detach(), x, y), -4 * W.grad)


def test_more_steps_lower_the_training_loss_and_langevin_noise_has_its_variance():
    problem = Problem(d=8, activation=RELU, target=MultiIndex(), network=TwoLayer(m1=512))
    x, y = problem.first_stage().take(1000)

    def weights(**settings):
        return TwoLayerStep(**settings).learn_features(problem, x, y)[0]

    def loss(W):
        plus, minus = (x @ W.T).relu().chunk(2, dim=1)
        return ((plus - minus).mean(1) / 2 - y).square().mean()

    assert loss(weights(steps=20)) < loss(weights(steps=2)) < loss(weights())
    noise = weights(temperature=0.5, rate=0.1) - weights()
    assert noise.var().item() == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize("data", [Sphere(), Gaussian(spike=2)])
def test_the_matrix_free_eigenvectors_are_the_dense_ones(data):
    problem = Problem(d=12, data=data, dtype="float64", target=PowerSum(power=2))
    x, y = problem.training().take(5000)
    arguments = x, y.tanh() - y.tanh().mean(), 3, 78 - data.on_sphere
    dense, free = (
        torch.linalg.qr(f(*arguments)).Q for f in (dense_eigenvectors, iterative_eigenvectors)
    )
    assert torch.linalg.svdvals(dense.T @ free).min() > 0.999


@pytest.mark.parametrize("seed", range(10))
def test_a_link_recovers_a_polynomial_and_its_gradient(seed):
    z = torch.from_numpy(np.random.default_rng(seed).standard_normal((500, 2)))
    a, b = z.T
    link = Link.fit(z, a**3 * b - 2 * b, 4)
    expected = torch.stack([3 * a**2 * b, a**3 - 2], dim=1)
    torch.testing.assert_close(link.gradient(z), expected, rtol=1e-9, atol=1e-9)


def test_spectral_finds_the_features_beyond_the_dense_limit(run):
    assert run("trainer=spectral d=36 n=32*D target.power=2")["subspace_overlap"] > 0.9


@pytest.mark.parametrize("d", [8, *(pytest.param(d, marks=pytest.mark.slow) for d in (16, 24))])
def test_refined_is_exact_from_4rd_samples_in_nine_runs_of_ten(run, d):
    errors = [
        run(f"trainer=refined d={d} n=12*D target.power={p} target.features={f} seed={seed}")[
            "test_mse"
        ]
        for p in (2, 4)
        for f in ("blocks", "random")
        for seed in range(3)
    ]
    assert np.mean(np.array(errors) < 1e-6) >= 0.9


@pytest.mark.parametrize("power", [2, 4])
def test_refined_with_noise(run, power):
    assert run(f"trainer=refined d=12 n=48*D noise=0.1 target.power={power}")["test_mse"] < 0.01


def test_refined_chooses_r_and_the_degree_from_its_training_data(run):
    result = run("trainer=refined trainer.r=auto trainer.degree=auto d=8 n=30*D target.r=2")
    assert (result["r"], result["degree"]) == (2, 4)
    assert result["test_mse"] < 1e-6


def test_the_reconstruction_sharpens_with_n(run):
    few, many = (run(f"trainer=reconstruction target.power=2 n=d**{k}") for k in (2, 4))
    assert few["correlation"] < 0.7 < 0.95 < many["correlation"]


def tiny(**options):
    network = ThreeLayer(m1=32, m2=48)
    target = PowerSum(power=2, r=1)
    return Problem(**{"d": 4, "activation": RELU, "network": network, "target": target} | options)


@pytest.mark.parametrize("scaling", ["standard", "mup"])
@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
@pytest.mark.slow
def test_end_to_end_learns(optimizer, scaling):
    fit = EndToEnd(optimizer=optimizer, scaling=scaling, max_steps=600).fit(tiny(), 2000)
    assert evaluate(tiny(), fit)["test_mse"] < 0.2


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_under_mup_features_move_alike_at_every_width(optimizer):
    def movement(width, scaling):
        # A linear target gives a gradient well above the noise of the initial output.
        problem = tiny(network=ThreeLayer(m1=width, m2=width), target=MultiIndex(link="z1"))
        start = Perceptron(problem, scaling == "mup")
        fit = EndToEnd(optimizer=optimizer, scaling=scaling, max_steps=3, lr=1e-3).fit(problem, 500)
        x = problem.unlabelled()[:200]
        return (fit.hidden(x) - start.hidden(x)).square().mean().sqrt().item()

    mup, standard = (abs(np.log(movement(2048, s) / movement(128, s))) for s in ("mup", "standard"))
    assert mup < min(np.log(2), standard)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_run_goes_on_from_its_checkpoint_to_the_same_result(monkeypatch, tmp_path, optimizer):
    trainer = EndToEnd(optimizer=optimizer, max_steps=200, validate_every=20, patience=2)
    undisturbed = evaluate(tiny(), trainer.fit(tiny(), 300))
    problem = tiny(checkpoint_path=lambda n: tmp_path / f"{n}.npz")
    train, starts = training_run.TrainingRun._take_steps, []

    def interrupted_once(run):
        starts.append(run.course.progress.step)
        if len(starts) == 4:
            raise KeyboardInterrupt
        return train(run)

    monkeypatch.setattr(course, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training_run.TrainingRun, "_take_steps", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(problem, 300)
    assert evaluate(problem, trainer.fit(problem, 300)) == undisturbed
    assert starts[:5] == [0, 20, 40, 60, 60]


def test_end_to_end_stops_early_and_fails_when_it_diverges():
    fit = EndToEnd(patience=1, validate_every=20).fit(tiny(noise=2.0), 50)
    assert fit.tuned["best_step"] < fit.tuned["steps"] < 1000
    with pytest.raises(DivergenceError, match="diverged"):
        EndToEnd(optimizer="sgd", lr=100).fit(tiny(), 200)


def test_two_layer_steps_that_diverge_are_a_failure(run):
    with pytest.raises(DivergenceError, match="diverged"):
        run(
            "trainer=two_layer_step target=single_index d=8 n=512 trainer.steps=12 trainer.rate=100"
        )


def test_spare_features_do_not_lower_the_overlap(run):
    result = run("trainer=refined trainer.r=5 d=8 target.power=2 n=1680")
    assert result["subspace_overlap"] > 0.999


def test_a_trained_inner_layer_keeps_its_low_degrees():
    z = torch.tensor([0.0, 2.0])
    size = (1 + 1 / 4 + 1 / 9) ** 0.5  # N(4,k) is 1, 4 and 9
    expected = torch.tensor([1 - 1 / 3, 3]) / size
    torch.testing.assert_close(Pair(coefficients=(1, 1, 1)).inner(z, 4), expected)


@pytest.mark.parametrize("target", ["single_quadratic", "perturbed", "ball", "radial_relu"])
def test_the_feature_metrics_of_a_wide_layer_of_rank_one(run, target):
    result = run(f"trainer=single_feature target={target} d=8 n=600")
    assert result["subspace_overlap"] == pytest.approx(result["feature_energy"], abs=1e-4)
