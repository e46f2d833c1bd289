"""One neuron's Markov chain, against the run in d dimensions."""

import importlib.util
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from hierfeat import InputError
from hierfeat.cells.experiments.learning import build
from hierfeat.errors import DivergenceError
from hierfeat.networks import single_neuron
from hierfeat.numerics.neuron import neuron_steps
from hierfeat.trainers import evaluate

NEURON = "trainer=online_sgd target=single_index data=gaussian d=6 dtype=float64"
CHAIN = f"{NEURON} trainer.simulate=chain"
CASES = [
    "target.link=He3(z1) trainer.lr=0.03 trainer.batch_size=4",
    "target.link=z1+z1**2 trainer.lr=0.1 trainer.batch_size=2 noise=1.5",
    "target.link=He4(z1) trainer.lr=0.03 trainer.batch_size=4 trainer.smoothing=d**0.25",
    "target.link=He3(z1) trainer.lr=0.05 trainer.batch_size=1 trainer.uses=2 activation=relu",
    "target.link=He2(z1) trainer.lr=0.03 trainer.batch_size=1 trainer.uses=3 d=3",
]
RUNS, STEPS = 3000, 10


def built(cell, keys):
    words = dict(word.split("=", 1) for word in keys.split())
    return build(cell(" ".join(map("=".join, words.items()))))


def full_overlaps(problem, trainer, start):
    """By the steps of the full run, with θ along the first axis."""
    rng, d = np.random.default_rng(0), problem.d
    x = rng.standard_normal((RUNS, STEPS, trainer.batch_size, d))
    link = np.polynomial.Polynomial(single_neuron.link_coefficients(problem.function))
    y = link(x[..., 0]) + problem.noise * rng.standard_normal(x.shape[:-1])
    w = np.array([start, (1 - start**2) ** 0.5, *[0] * (d - 2)])
    keys = single_neuron.slope(problem, trainer.smoothing), trainer.lr
    lookaheads = trainer._lookaheads(trainer.batch_size / d)
    return [neuron_steps(w, *run, *keys, lookaheads)[0] for run in zip(x, y, strict=True)]


def chain_overlaps(chain, start):
    rng = np.random.default_rng(1)
    return [chain.advance(start, chain.draws(rng, STEPS)) for _ in range(RUNS)]


@pytest.mark.slow
@pytest.mark.parametrize("keys", CASES)
def test_the_overlap_has_the_full_runs_law(cell, keys):
    problem, trainer = built(cell, f"{CHAIN} {keys}")
    chain, full = trainer._chain(problem), full_overlaps(problem, trainer, 0.5)
    assert stats.ks_2samp(chain_overlaps(chain, 0.5), full).pvalue > 1e-3
    # The comparison is sharp enough to see a chain in another dimension.
    wrong = replace(chain, d=3 * chain.d)
    assert stats.ks_2samp(chain_overlaps(wrong, 0.5), full).pvalue < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("keys", [f"{CASES[1]} trainer.start=typical", CASES[3]])
def test_a_cells_metrics_have_the_full_runs_law(cell, keys):
    def metrics(simulate, seeds):
        problem, trainer = built(cell, f"{NEURON} {keys} trainer.simulate={simulate} n_test=4096")
        problems = [replace(problem, seed=seed) for seed in range(seeds)]
        return [evaluate(each, trainer.fit(each, 20)) for each in problems]

    chain, full = metrics("chain", 400), metrics("full", 150)
    # The chain's test error is exact, and the full run's has a test set's noise.
    errors = [[x["test_mse"] for x in runs] for runs in (chain, full)]
    assert abs(np.mean(errors[0]) - np.mean(errors[1])) < 4 * stats.sem(errors[1])
    for name in ("subspace_overlap", "feature_energy"):
        assert stats.ks_2samp([x[name] for x in chain], [x[name] for x in full]).pvalue > 1e-3


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ("target.link=He3(z1)", lambda m: 2 - 2 * m**3),
        ("target.link=z1**2 activation=relu", lambda m: 1.5 - m**2 / np.pi**0.5),
    ],
)
def test_the_test_error_is_the_exact_one(cell, keys, error):
    problem, trainer = built(cell, f"{CHAIN} {keys} trainer.start=typical")
    assert trainer.fit(problem, 1).metrics["test_mse"] == pytest.approx(error(6**-0.5), abs=1e-4)


@pytest.mark.skipif(not importlib.util.find_spec("numba"), reason="needs numba")
@pytest.mark.parametrize("keys", CASES)
def test_numba_gives_pythons_bits(cell, keys):
    problem, trainer = built(cell, f"{CHAIN} {keys}")
    chain = trainer._chain(problem)
    draws = chain.draws(np.random.default_rng(0), 500)
    assert chain.advance(0.3, draws) == chain.advance(0.3, draws, compiled=False) != 0.3


def test_a_cell_is_the_same_alone_and_on_a_curve(cell):
    problem, trainer = built(cell, f"{CHAIN} {CASES[0]} trainer.batch_size=3 d=4096")
    ns = [2, 100, 8190, 8192, 20000]
    alone = [trainer.fit(problem, n).metrics for n in ns]
    assert [fit.metrics for fit in trainer.fit_curve(problem, ns)] == alone
    with pytest.raises(DivergenceError):
        replace(trainer, lr=1e300).fit(problem, 100)


@pytest.mark.parametrize(
    ("keys", "need"),
    [
        ("data=sphere", "data=gaussian"),
        ("data=spiked", "no spike"),
        ("target.link=tanh(z1)", "polynomial link"),
        ("activation=gelu", "activation=auto or relu"),
        ("trainer.uses=2", "batch_size=1"),
        ("validation=0.1", "no model to validate"),
        ("network=slim", "for one neuron"),
    ],
)
def test_it_is_refused_where_it_would_not_be_exact(cell, keys, need):
    with pytest.raises(InputError, match=need):
        built(cell, f"{CHAIN} {keys}")


def test_the_record_shows_the_choice_and_other_cells_keep_their_ids(cell):
    assert cell(CHAIN).config["trainer"]["simulate"] == "chain"
    assert "simulate" not in cell(NEURON).config["trainer"]
