"""The methods for linear features, and the other deep architectures."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import special

from hierfeat.cells.experiments.learning import build
from hierfeat.errors import DivergenceError
from hierfeat.networks.mean_field import MeanField

PRODUCT = "target=multi_index target.link=z1*z2 data=gaussian d=32 n=512"
TINY = "target=multi_index data=gaussian d=5 dtype=float64"
CUBIC = "target=single_index target.link=He3(z1) data=gaussian d=32"
SHORT = "trainer.max_steps=1000 trainer.validate_every=50 trainer.lr=0.005"


def gradient(function, at):
    return torch.autograd.grad(function(at := at.clone().requires_grad_()), at)[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "method"),
    [
        (PRODUCT, "trainer=learned_link"),
        (PRODUCT, "trainer=langevin"),
        (PRODUCT, "trainer=rfm"),
        (
            f"{CUBIC} n=4000",
            "trainer=online_sgd trainer.start=typical trainer.smoothing=1 trainer.batch_size=128"
            " trainer.lr=0.1",
        ),
        (
            "target=staircase d=64 n=3000",
            "trainer=online_sgd network=slim trainer.lr=0.5 trainer.batch_size=32",
        ),
        ("target=ball data=heavy_tailed n=2048", f"trainer=output_neuron network.m1=512 {SHORT}"),
        ("target=radial_relu data=heavy_tailed n=512", f"trainer=bottleneck {SHORT}"),
        ("target=perturbed target.alpha=0.3 d=8 n=1024", f"trainer=residual {SHORT}"),
    ],
)
def test_it_learns_its_own_kind_of_target_where_a_kernel_does_not(run, problem, method):
    ours, kernel = (run(f"{problem} n_test=4096 {x}")["test_mse"] for x in (method, "trainer=ntk"))
    assert ours < min(0.4, kernel / 2)


@pytest.mark.parametrize(
    ("problem", "method"),
    [
        ("target.link=He2(z1) d=128", "trainer.lr=0.03 trainer.batch_size=16"),
        ("d=128", "trainer.lr=0.01 trainer.batch_size=2 trainer.uses=2 activation=relu"),
    ],
)
def test_a_neuron_finds_the_direction_where_a_kernel_learns_little(run, problem, method):
    problem = f"{CUBIC} n=3000 n_test=4096 {problem}"
    found = run(f"{problem} trainer=online_sgd trainer.start=typical {method}")
    assert found["subspace_overlap"] > 25 / 128
    assert run(f"{problem} trainer=ntk trainer.ridge=0.1")["test_mse"] > 0.7


@pytest.mark.slow
def test_a_giant_step_beats_every_linear_model_where_a_kernel_does_not(run):
    problem = "target=single_index target.link=relu(z1) data=gaussian d=512 n=8000 n_test=4096"
    ours = run(f"{problem} trainer=giant_step network=slim trainer.n2=1500")
    best_linear = 1 - 0.25 / (0.5 - 0.5 / math.pi)
    assert ours["test_mse"] < best_linear < run(f"{problem} trainer=ntk")["test_mse"]


def test_the_learned_links_step_follows_the_gradient_of_the_solved_loss(cell):
    problem, trainer = build(cell(f"trainer=learned_link network.m1=12 {TINY}"))
    x, y = problem.training().take(50)
    link, U = trainer.link(problem, 2), torch.linalg.qr(x[:2].T).Q.T

    def loss(U):
        z = (link.u(x @ U.T) + link.b).relu()
        a = torch.linalg.solve(z.T @ z / 50 + trainer.ridge * torch.eye(12), z.T @ y / 50)
        return ((z @ a - y).square().mean() + trainer.ridge * a @ a) / 2

    found = trainer.descent(problem, link, U, x, y)[1]
    torch.testing.assert_close(found, -gradient(loss, U), rtol=1e-5, atol=1e-7)


def test_the_giant_step_equals_autograds(cell):
    problem, trainer = build(cell(f"trainer=giant_step network.m1=12 trainer.alpha=0.4 {TINY}"))
    (W, a), (x, y) = trainer.start(problem), problem.first_stage().take(5000)
    step = gradient(lambda W: ((x @ W.T).relu() @ a - y).square().mean() / 2, W)
    torch.testing.assert_close(trainer.fit(problem, 10000).weights["W"], W - 5000**0.4 * step)


def test_a_giant_step_gives_the_weights_one_spike_and_the_features_more(run):
    settings = "trainer=giant_step trainer.spectra=true network.m1=128 data=gaussian d=64 n=8192"
    small, giant = (
        run(f"{settings} target=single_index target.link=z1 trainer.alpha={a}") for a in (0, 0.5)
    )
    weights, features = "weight_spectrum", "feature_spectrum"
    assert giant[weights][0] > 3 * max(small[weights][0], giant[weights][1])
    assert giant[features][1] > 2 * small[features][0]


def test_langevins_step_is_autograds_plus_noise_of_the_stated_variance(cell):
    keys = "trainer.lr=0.5 trainer.weight_decay=0.2 trainer.duration=0.1 trainer.temperature=1e-6"
    problem, trainer = build(cell(f"trainer=langevin network.m1=2000 {keys} {TINY}"))
    start, (x, y) = MeanField.start(problem).neurons, problem.training().take(5000)

    def loss(p):
        f = ((x @ p[:, :5].T + p[:, 5]).relu() * p[:, 6]).mean(1)
        return 2000 * (f - y).square().mean() / 2 + 0.2 * p.square().sum() / 2

    noise = trainer.fit(problem, 5000).weights["neurons"] - (start - 0.5 * gradient(loss, start))
    assert noise.square().mean().item() == pytest.approx(2 * 0.5 * 1e-6, rel=0.05)


@pytest.mark.slow
def test_langevin_forgets_its_start_and_reaches_the_stationary_variance(cell):
    problem, trainer = build(cell(f"trainer=langevin {PRODUCT} "))
    W = trainer.fit(problem, 512).weights["neurons"][:, :-2].double()
    across = torch.linalg.svd(torch.from_numpy(problem.function.features.directions)).Vh[2:].T
    start, end = MeanField.start(problem).neurons[:, :-2].double() @ across, W @ across
    assert abs(torch.cosine_similarity(start.flatten(), end.flatten(), dim=0)) < 0.1
    longer = replace(trainer, duration=20).fit(problem, 512).weights["neurons"][:, :-2].double()
    assert (longer @ across).var().item() == pytest.approx(end.var().item(), rel=0.15)


def test_the_feature_machines_metric_is_the_mean_outer_product_of_autograds_gradients(cell):
    problem, trainer = build(cell(f"trainer=rfm trainer.rounds=1 {TINY}"))
    x, y = problem.training().take(40)
    kernel = (-(x[:, None] - x).norm(dim=2) / 10).exp()
    alpha, others = torch.linalg.solve(kernel + 1e-3 * torch.eye(40), y), ~torch.eye(40).bool()
    rows = [
        gradient(lambda v, keep=keep: (-(v - x[keep]).norm(dim=1) / 10).exp() @ alpha[keep], point)
        for point, keep in zip(x, others, strict=True)
    ]
    G, root = torch.stack(rows).T @ torch.stack(rows), trainer.fit(problem, 40).weights["root"]
    torch.testing.assert_close(root @ root, 5 * G / G.trace(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("rounds", "expected"), [(0, 0.75), (1, 0.2), (5, 0.11)])
def test_the_feature_machine_agrees_with_an_independent_prototype(run, rounds, expected):
    found = run(f"trainer=rfm trainer.rounds={rounds} {PRODUCT}")["test_mse"]
    assert found == pytest.approx(expected, rel=0.25)


def relu(t):
    return np.maximum(t, 0)


def output_neuron(p, x):
    return p["offset"] + p["gain"] * special.erf(
        special.erf(x @ p["V"].T + p["b"]) @ p["w"] + p["c"]
    )


def bottleneck(p, x):
    F = math.sqrt(2 * math.pi) * np.mean(relu(x @ p["V"].T) * np.linalg.norm(p["V"], axis=1), 1)
    return p["offset"] + relu(np.outer(F, p["w"]) + p["b"]) @ p["a"]


def residual(p, x):
    first = p["offset"] + relu(x @ p["V"].T + p["e"]) @ p["c"]
    return first + relu(np.outer(first, p["w"]) + p["b"]) @ p["a"]


@pytest.mark.parametrize("formula", [output_neuron, bottleneck, residual])
def test_an_architectures_step_is_the_gradient_of_its_formula(cell, formula):
    keys = "trainer.optimizer=sgd trainer.weight_decay=0 trainer.max_steps=1 trainer.lr=0.1"
    problem, trainer = build(cell(f"trainer={formula.__name__} {keys} {TINY}"))
    network = trainer.build(problem)
    start = {name: value.numpy() for name, value in network.state_dict().items()}
    end = trainer.fit(problem, 2).state()  # one sample trains, and one validates
    x, y = (part.numpy() for part in problem.training().take(1))
    rng, trained = np.random.default_rng(0), dict(network.named_parameters())
    for name, value in start.items():
        direction = rng.standard_normal(value.shape)
        up, down = (formula(start | {name: value + h * direction}, x) for h in (1e-7, -1e-7))
        slope = ((up - y) ** 2 - (down - y) ** 2).item() / 2e-7 * (name in trained)
        moved = np.sum((end[name].numpy() - value) * direction)
        assert moved == pytest.approx(-0.1 * slope, rel=1e-4, abs=1e-8)
    moved = {name: value.numpy() for name, value in end.items()}
    network.load_state_dict(end)
    assert network(torch.from_numpy(x)).item() == pytest.approx(formula(moved, x).item())


@pytest.mark.parametrize(
    "settings",
    [
        "trainer=langevin trainer.lr=90",
        "trainer=giant_step trainer.lr=1e+30",
        "trainer=residual trainer.optimizer=sgd trainer.lr=90",
    ],
)
def test_a_diverging_run_names_its_rate(run, settings):
    with pytest.raises(DivergenceError) as caught:
        run(f"{settings} {PRODUCT}")
    assert f"diverged at {settings.split()[-1]}" in str(caught.value)
