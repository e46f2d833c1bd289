"""Online SGD's steps against autograd, and what each of its options is known for."""

import math

import numpy as np
import pytest
import torch

from hierfeat import InputError
from hierfeat.cells.experiments.learning import build
from hierfeat.errors import DivergenceError
from hierfeat.networks import single_neuron
from hierfeat.networks.mean_field import MeanField
from hierfeat.numerics.neuron import smoothed_slope
from hierfeat.trainers import evaluate

NEURON = "trainer=online_sgd target=single_index data=gaussian n_test=8192"
STAIRS = "trainer=online_sgd target=staircase network=slim n_test=2048"


def gradient(loss, at):
    return torch.autograd.grad(loss(at := at.clone().requires_grad_()), at)[0]


@pytest.mark.parametrize(
    "settings",
    [
        "target.link=He1(z1)",
        "target.link=He3(z1)+z1**4",
        "target.link=tanh(z1)+abs(z1)",
        "target.link=He3(z1) activation=relu trainer.uses=2",
        "target.link=He2(z1) trainer.uses=3 trainer.lookahead=-0.05",
        "target.link=He2(z1) activation=gelu",
        "target.link=He3(z1) data=spiked trainer.normalise=covariance",
    ],
)
def test_a_neurons_steps_equal_autograds(cell, settings):
    problem, trainer = build(cell(f"{NEURON} d=6 dtype=float64 trainer.lr=0.01 {settings}"))
    sigma, root = single_neuron.activation(problem), torch.eye(6).double()
    if trainer.normalise == "covariance":
        root = torch.from_numpy(problem.data.covariance_root(6))
    w = torch.from_numpy(single_neuron.starting_point(problem, False))
    w = w / (root @ w).norm()
    inputs, labels = problem.training().take(40)
    for x, y in zip(inputs.split(8), labels.split(8), strict=True):

        def loss(v, x=x, y=y):
            return -(y * sigma(x @ v)).mean()

        g = gradient(loss, w)
        for _ in range(trainer.uses - 1):
            g = gradient(loss, w - (8 / 6 if trainer.lookahead == "auto" else -0.05) * g)
        # The chain rule through the normalisation makes the gradient tangent.
        w = w - 0.01 * gradient(lambda v, g=g: g @ v / (root @ v).norm(), w)
        w = w / (root @ w).norm()
    torch.testing.assert_close(trainer.fit(problem, 43).weights["w"], w)


def test_the_smoothed_gradient_equals_autograds_on_an_average_over_the_sphere():
    d, smoothing = 3, 1.7  # the unit vectors across w are then a circle
    activation = np.polynomial.Polynomial([0.3, 1, -2, 0.5, 0.7, 0.1])
    x, w = torch.tensor([0.9, -1.3, 0.4]).double(), torch.tensor([0.6, 0, 0.8]).double()
    angles = torch.arange(16).double()[:, None] * math.pi / 8

    def smoothed(w):
        w = w / w.norm()
        first = torch.linalg.cross(w, torch.ones(3).double())
        first = first / first.norm()
        z = angles.cos() * first + angles.sin() * torch.linalg.cross(w, first)
        u = (w + smoothing * z) @ x / math.hypot(1, smoothing)
        return sum(c * u**k for k, c in enumerate(activation.coef)).mean()

    table = smoothed_slope(activation, smoothing, d)
    slope = np.polynomial.polynomial.polyval2d(float(w @ x), float(x @ x), table)
    torch.testing.assert_close(slope * (x - (w @ x) * w), gradient(smoothed, w))


@pytest.mark.parametrize("settings", ["", "activation=gelu trainer.uses=2"])
def test_two_layers_steps_equal_autograds(cell, settings):
    problem, trainer = build(cell(f"{STAIRS} d=6 dtype=float64 network.m1=10 {settings}"))
    neurons = MeanField.start(problem).neurons
    inputs, labels = problem.training().take(24)
    for x, y in zip(inputs.split(8), labels.split(8), strict=True):

        def loss(p, x=x, y=y):
            f = (problem.activation.outer(x @ p[:, :6].T + p[:, 6]) * p[:, 7]).mean(1)
            return 10 * (f - y).square().mean() / 2

        ahead = neurons - 0.05 * gradient(loss, neurons) * (trainer.uses - 1)
        neurons = neurons - 0.05 * gradient(loss, ahead)
    torch.testing.assert_close(trainer.fit(problem, 24).weights["neurons"], neurons)


@pytest.mark.parametrize("batch", [7, 5000])
def test_one_run_gives_the_whole_curve(cell, batch):
    problem, trainer = build(cell(f"{NEURON} d=8 trainer.batch_size={batch}"))
    ns = [3, 100, 4100, 11000]
    for n, fit in zip(ns, trainer.fit_curve(problem, ns), strict=True):
        assert torch.equal(fit.weights["w"], trainer.fit(problem, n).weights["w"])
    stacks = [y for part in problem.training().minibatches(batch, ns) for _, y in part]
    used = torch.cat([y.flatten() for y in stacks])
    assert torch.equal(used, problem.training().take(11000 // batch * batch)[1])


def test_the_typical_start_has_a_squared_overlap_of_one_over_d(run):
    assert run(f"{NEURON} d=50 n=1 trainer.start=typical")["subspace_overlap"] == pytest.approx(
        0.02
    )


def n_star(cell, settings, seeds, metric="subspace_overlap", threshold=0.5, last=2**21):
    """The median over seeds of the n at which the threshold is first crossed."""
    ns = sorted({round(2 ** (k / 6)) for k in range(30, 6 * int(math.log2(last)))})
    found = []
    for seed in range(seeds):
        problem, trainer = build(cell(f"{settings} seed={seed}"))
        values = (evaluate(problem, fit)[metric] for fit in trainer.fit_curve(problem, ns))
        beyond = (v < threshold if metric == "test_mse" else v > threshold for v in values)
        found.append(next((n for n, now in zip(ns, beyond, strict=True) if now), math.inf))
    return np.median(found) / 2 ** (1 / 12)  # halfway back to the rung before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("target.link=He1(z1) trainer.batch_size=d/2", 510),
        ("target.link=He2(z1) trainer.batch_size=d/2", 860),
        ("target.link=He3(z1) trainer.batch_size=d**1.5/2", 15_000),
        ("target.link=He4(z1) trainer.batch_size=d**2/2", 320_000),
        ("target.link=He3(z1) trainer.batch_size=d**1.25/2 trainer.smoothing=d**0.25", 2600),
        ("target.link=He4(z1) trainer.batch_size=d**1.5/2 trainer.smoothing=d**0.25", 10_000),
    ],
)
def test_a_neuron_agrees_with_an_independent_prototype(cell, settings, expected):
    seeds = 75 if expected > 1e5 else 25  # there, medians of 25 seeds differ by over a tenth
    found = n_star(cell, f"{NEURON} d=64 trainer.start=typical {settings}", seeds)
    assert found == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize(
    ("link", "expected"), [("z1+z1*z2+z1*z2*z3", 1250), ("z1*z2", 610), ("z1*z2*z3", 3800)]
)
def test_staircases_agree_with_an_independent_prototype(cell, link, expected):
    settings = f"{STAIRS} d=32 trainer.batch_size=d trainer.lr=0.5 target.link={link}"
    assert n_star(cell, settings, 3, "test_mse", 0.3) == pytest.approx(expected, rel=0.25)


@pytest.mark.slow
def test_a_second_use_learns_from_a_multiple_of_d_samples_what_fresh_ones_do_not(cell):
    relu = f"{NEURON} target.link=He3(z1) activation=relu trainer.batch_size=1 trainer.lr=0.05/d"
    settings = f"{relu} trainer.start=typical d=128"
    twice = n_star(cell, f"{settings} trainer.uses=2", 15, threshold=0.1)
    assert twice == pytest.approx(150 * 128, rel=0.25)
    assert n_star(cell, settings, 3, threshold=0.1, last=2**16) == math.inf


def test_a_spike_along_the_target_lowers_n_star(cell):
    spiked = "trainer=online_sgd target=spiked_index d=32 trainer.start=typical"
    settings = f"{spiked} trainer.normalise=covariance trainer.batch_size=128 trainer.lr=0.03"
    with_spike, without = (n_star(cell, f"{settings} data.spike={s}", 5) for s in (8, 0))
    assert with_spike < without / 3


@pytest.mark.parametrize(
    ("settings", "rate"),
    [(f"{STAIRS} trainer.lr=50", "50"), (f"{NEURON} trainer.lr=1e200", "1e\\+200")],
)
def test_a_diverging_run_names_its_rate(run, settings, rate):
    with pytest.raises(DivergenceError, match=f"diverged at trainer.lr={rate}"):
        run(settings)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ("trainer=online_sgd", "one direction"),
        (f"{NEURON} network=three_layer", "two-layer"),
        (f"{STAIRS} trainer.smoothing=1", "for one neuron"),
        (f"{NEURON} target.link=relu(z1) trainer.smoothing=1", "polynomial link"),
        (f"{NEURON} trainer.lookahead=1", "no effect"),
        ("trainer=two_layer_step network=neuron", "two-layer"),
    ],
)
def test_bad_settings_are_refused_while_planning(cell, settings, named):
    with pytest.raises(InputError, match=named):
        cell(settings)
