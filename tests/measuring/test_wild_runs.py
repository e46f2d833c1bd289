"""The proposer on experiments that aren't tame. Unless one says otherwise, n* = d² at 0.1."""

import math
from dataclasses import replace

import numpy as np
import pytest
from designs import DESIGNS, FLOORS, WILD
from measure_designs import full_grid, measure

from hierfeat.measuring.proposer import propose
from hierfeat.measuring.terms import Clock, Interval, Question, Run
from hierfeat.store.measurements import FIRST_PILOT_SEED

ASK = Question("value", 0.1, Interval(16, 256, 1))


def normal(*key):
    return np.random.default_rng(list(key)).standard_normal()


def uniform(*key):
    return np.random.default_rng([*key, 1]).random()


def plain(d, n, seed, values=()):
    return min(1, 0.1 * d * d * math.exp(0.1 * normal(seed, d)) / n)


def stuck(d, n):
    return 0.5 + 0.5 / (1 + n / d)


def measured(experiment, **changes):
    return measure(replace(ASK, **changes), experiment, lambda d, n: 1e-3 + 1e-8 * n * d, 1800)[:2]


def holds(fit, k):
    """Within twice the 95% interval, so that a right method fails once in thousands."""
    return abs(fit.k - k) <= fit.k_high - fit.k_low


def is_precise(end, k):
    return end.ending.reason == "precision" and len(end.fit.usable) == 6 and holds(end.fit, k)


def test_slow_seeds_that_raise_are_counted_and_allowed_for():
    def run(d, n, seed, values):
        z = normal(seed, d)
        return math.nan if z > 2 - 0.8 * math.log(d / 16) else 0.1 * d * d * math.exp(0.3 * z) / n

    end, runs = measured(run)
    assert end.fit.k_low <= 2 <= end.fit.k_high and end.ending.reason == "ran_out"
    assert "it crashed" in end.ending.message and end.fit.points[-1].censored
    assert end.fit.curves.failures.failed == sum(math.isnan(run.value) for run in runs) > 0


@pytest.mark.parametrize("fate", [stuck, lambda d, n: math.nan, lambda d, n: math.inf])
def test_a_first_seed_that_is_stuck_or_raises_or_diverges(fate):
    end, runs = measured(lambda d, n, seed, _: plain(d, n, seed) if seed % 10 else fate(d, n))
    assert is_precise(end, 2)
    assert max(run.n / run.d**2 for run in runs) <= 256


@pytest.mark.parametrize("trial", range(3))
@pytest.mark.parametrize("fate", [stuck, lambda d, n: 3 * d * d / n])
def test_three_seeds_in_ten_never_learn_or_are_slow(fate, trial):
    def run(d, n, seed, values):
        return fate(d, n) if uniform(trial, seed, d) < 0.3 else plain(d, n, seed)

    assert is_precise(measured(run)[0], 2)


def test_n_star_is_the_slow_seeds_where_they_are_the_majority():
    end, _ = measured(lambda d, n, seed, _: plain(d, n / (30 if seed % 4 else 1), seed))
    assert is_precise(end, 2)
    assert all(20 < point.n_star / point.d**2 < 40 for point in end.fit.points)


def test_a_floor_at_the_smallest_d_alone():
    end, _ = measured(lambda d, n, seed, _: max(plain(d, n, seed), 2 / d))
    assert [point.d for point in end.fit.usable] == [28, 49, 84, 147, 256] and holds(end.fit, 2)
    assert "At d=16, value has a floor" in end.ending.message
    assert "precision was reached" in end.ending.message and "threshold." not in end.ending.message


@pytest.mark.parametrize("name", FLOORS)
def test_a_true_floor_is_named_after_a_short_climb(name):
    end, runs, _ = measure(DESIGNS[name].question(), DESIGNS[name].experiment(0, 0))
    assert end.ending.reason == "floor" and end.fit.k is None
    assert "has a floor" in end.ending.message and "Choose another threshold" in end.ending.message
    assert max(run.n for run in runs) < 1e8


def growing_noise(trial):
    def run(d, n, seed, values):
        noise = 0.3 * math.sqrt(d / 256) * normal(trial, seed, d, n)
        return 0.1 * (d * d / n) ** 0.25 * math.exp(noise)

    return run


@pytest.mark.slow
def test_noise_that_grows_with_d_gives_no_bias():
    ends = [measured(growing_noise(trial), precision=0.05)[0] for trial in range(4)]
    assert all(is_precise(end, 2) for end in ends)
    assert np.mean([end.fit.k for end in ends]) == pytest.approx(2, abs=0.03)


@pytest.mark.slow
def test_nor_does_it_in_a_full_grid():
    design = DESIGNS["noise grows with d"]
    fits = [full_grid(design, design.experiment(0, trial)) for trial in range(30)]
    assert np.mean([fit.k for fit in fits]) == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("threshold", [0.004, 0.01, 0.02, 0.047, 0.11, 0.3])
def test_constant_step_sgd_crosses_at_every_d_with_a_rate_that_was_run(threshold):
    def run(d, n, seed, values):
        (lr,) = values
        miss = math.exp(-lr * n * math.exp(0.1 * normal(seed, d)))
        return math.inf if lr * d > 2 else miss + lr * d / 2

    end, runs = measured(run, threshold=threshold, tuned={"lr": Interval(1e-5, 1)})
    assert is_precise(end, 1)
    tried = {(run.d, run.values) for run in runs if run.seed >= FIRST_PILOT_SEED}
    assert set(end.chosen.items()) <= tried
    best = min(-math.log(threshold - x) / (2 * x) for x in np.linspace(0, threshold, 99)[1:-1])
    assert all(point.n_star / point.d < 1.25 * best for point in end.fit.points)


@pytest.mark.parametrize("high", [0.999, 1])
def test_momentum_is_searched_by_its_distance_from_one(high):
    def run(d, n, seed, values):
        slower = 1 + math.log(max(1 - values[0], 1e-9) * d) ** 2
        return d / n * slower * math.exp(0.05 * normal(seed, d, n))

    end, _ = measured(run, d=Interval(8, 64, 1), tuned={"beta": Interval(0.5, high)})
    assert is_precise(end, 1)
    assert all(0.7 < (1 - beta) * d < 1.4 for d, (beta,) in end.chosen.items())


@pytest.mark.parametrize("trial", range(4))
def test_the_direction_comes_from_how_the_metric_moves(trial):
    def run(d, n, seed, values):
        return np.random.default_rng([trial, seed, d, n]).chisquare(d) / n

    end, _ = measured(run, d=Interval(2, 64, 1), threshold=1, precision=0.2)
    assert end.rising is False and end.fit.k == pytest.approx(1.08, abs=0.2)


@pytest.mark.parametrize("batch", [32, 100])
def test_only_whole_batches_run(batch):
    end, runs = measured(lambda d, n, seed, _: math.nan if n % batch else plain(d, n, seed))
    assert is_precise(end, 2)
    assert sum(math.isnan(run.value) for run in runs) < 25 + 75 * (batch == 100)


@pytest.mark.parametrize(
    ("works", "low"),
    [(lambda d: d % 2 == 0, 16), (lambda d: d % 2 == 0, 21), (lambda d: d.bit_count() == 1, 16)],
)
def test_only_some_d_run(works, low):
    end, runs = measured(
        lambda d, n, seed, _: plain(d, n, seed) if works(d) else math.nan, d=Interval(low, 256, 1)
    )
    assert end.ending.reason == "precision" and len(end.fit.usable) >= 5 and holds(end.fit, 2)
    assert sum(math.isnan(run.value) for run in runs) < 100


def play(groups, budget, runs):
    """Run one command for groups of (experiment, seconds for each sample). Return its rounds."""
    rounds, question = [], replace(ASK, d=Interval(8, 64, 1), precision=0.02, rising=False)
    while True:
        proposals = propose([(question, each) for each in runs], Clock(budget, first=not rounds))
        rounds.append(proposals)
        if not any(proposal.ladders for proposal in proposals):
            return rounds
        for (run, price), proposal, done in zip(groups, proposals, runs, strict=True):
            for x in proposal.ladders:
                for n in x.n:
                    done.append(Run(x.d, n, x.seed, (), run(x.d, n, x.seed), price * n))
                    budget = max(budget - price * n, 0)
                    if x.rungs and done[-1].value <= 0.1:
                        break


def test_every_group_gets_a_k_before_any_is_polished():
    rounds = play([(plain, 1e-5), (plain, 0.02), (plain, 1e-4)], 240, [[], [], []])
    assert all(proposal.fit.k is not None for proposal in rounds[-1])
    for proposals in rounds:
        if not all(proposal.has_k for proposal in proposals):
            assert not any(proposal.has_k and proposal.ladders for proposal in proposals)


def test_the_same_command_always_advances():
    runs, counts = [[], []], []
    for _ in range(8):
        last = play([(plain, 1e-5), (plain, 0.1)], 60, runs)[-1]
        counts.append(len(runs[1]))
    assert counts == sorted(set(counts)) and last[1].fit.k is not None


@pytest.mark.slow
def test_an_ending_on_the_budget_says_how_much_more_would_do():
    design, ratios = DESIGNS["no rate"], []
    for trial in range(5):
        question, experiment = (
            replace(design.question(), precision=0.05),
            design.experiment(0, trial),
        )
        end, runs, _ = measure(question, experiment, budget=60_000)
        assert end.ending.reason == "budget" and " more would do" in end.ending.message
        more = measure(question, experiment, runs=runs)[1][len(runs) :]
        ratios.append(sum(run.seconds for run in more) / end.forecast)
    assert 0.5 < np.median(ratios) < 2


def test_one_seed_is_run_where_seeds_change_nothing():
    end, runs = measured(lambda d, n, seed, _: plain(d, n, 0), one_seed=True, precision=0.3)
    assert is_precise(end, 2) and {run.seed for run in runs} == {0}


@pytest.mark.slow
@pytest.mark.parametrize("name", WILD)
def test_the_benchmarks_wild_designs(name):
    end, runs, _ = measure(WILD[name].question(), WILD[name].experiment(0, 0))
    assert holds(end.fit, 3)
    assert len({run.place for run in runs}) == len(runs)


@pytest.mark.slow
@pytest.mark.parametrize("slant", [1, 0.5])
def test_two_keys_whose_valley_slants(slant):
    def run(d, n, seed, values):
        batch, lr = values
        across, along = math.log(lr * d / batch**slant), math.log(batch / d)
        return plain(d, n / (1 + 3 * across**2) / math.cosh(along / 2), seed)

    end, _ = measured(run, tuned={"batch": Interval(1, 1024, 1), "lr": Interval(1e-4, 10)})
    assert is_precise(end, 2)
    assert all(point.n_star < 1.25 * point.d**2 for point in end.fit.points)


def test_a_whole_key_that_must_be_a_multiple_of_four():
    def run(d, n, seed, values):
        (width,) = values
        return math.nan if width % 4 else plain(d, n / math.cosh(math.log(width / d)), seed)

    end, _ = measured(run, tuned={"width": Interval(4, 1024, 1)})
    assert is_precise(end, 2)
    assert all(point.n_star < 1.2 * point.d**2 for point in end.fit.points)


def test_a_smallest_d_that_is_past_the_threshold_at_the_least_n_that_runs():
    end, _ = measured(lambda d, n, seed, _: math.nan if n % 32 else plain(d, 10 * n, seed))
    assert end.fit.usable[-1].d == 256 and holds(end.fit, 2)
    assert "At d=16, the threshold is reached from n=32 on" in end.ending.message


def test_a_majority_that_never_moves_is_a_floor():
    end, runs = measured(lambda d, n, seed, _: 0.9 if uniform(seed, d) < 0.7 else plain(d, n, seed))
    assert end.ending.reason == "floor" and max(run.n for run in runs) < 1e7


def test_a_success_rate_that_failures_rule_out_names_them():
    def run(d, n, seed, values):
        return math.nan if uniform(seed, d, n) < 0.15 else plain(d, n, seed)

    end, _ = measured(run, success_rate=0.9)
    assert end.ending.reason == "ran_out" and "it crashed" in end.ending.message


def test_a_lone_seed_that_runs_out_of_memory():
    end, _ = measured(lambda d, n, *_: math.nan if n > 1e4 else plain(d, n, 0), one_seed=True)
    assert "At d=147, no run works from" in end.ending.message and holds(end.fit, 2)


def test_an_experiment_that_needs_many_samples_to_run_at_all():
    def run(d, n, seed, values):
        return math.nan if n < d * d else plain(d, n / 9, seed)

    assert is_precise(measured(run, d=Interval(80, 400, 1))[0], 2)


def test_a_floor_is_not_believed_before_every_rate_has_had_its_samples():
    """A high rate led, and was followed far. It only wanders, and a lower one would get there."""

    def run(d, n, seed, values):
        return max(plain(d, n * min(1, 100 * values[0]) / 100, seed), 0.2 * (values[0] > 0.02))

    tuned, seeds = {"lr": Interval(1e-4, 1)}, range(FIRST_PILOT_SEED, FIRST_PILOT_SEED + 8)
    places = [(16, 4**i, seeds[0], (10.0**-j,)) for i in range(1, 5) for j in range(5)]
    places += [(16, 4**i, seed, (0.1,)) for i in range(1, 13) for seed in seeds]
    earlier = [Run(*place, run(*place), 1e-3) for place in dict.fromkeys(places)]
    end = measure(replace(ASK, tuned=tuned), run, lambda d, n: 1e-3, 1800, earlier)[0]
    assert is_precise(end, 2) and end.fit.usable[0].d == 16


def test_two_pilots_that_agree_by_luck_do_not_settle_a_rate_where_other_d_took_many():
    seeds = (FIRST_PILOT_SEED, FIRST_PILOT_SEED + 1)

    def run(d, n, seed, values):
        (rate,) = values
        if d == 32 and seed in seeds:  # they favour a fifth of the best rate
            return 0.3 * d * d / n * math.cosh(math.log(5 * rate * d))
        noise = math.exp(0.7 * normal(seed, d, round(1e9 * rate)))
        return 0.1 * d * d / n * math.cosh(math.log(rate * d)) * noise

    question = replace(ASK, d=(4, 8, 16), tuned={"lr": Interval(1e-4, 1)}, precision=0.5)
    earlier = measure(question, run, lambda d, n: 1e-3, 1800)[1]
    rates = [2 ** (i / 2) / 160 for i in range(-2, 3)]
    places = [(32, 2**i, seed, (x,)) for i in range(8, 14) for seed in seeds for x in rates]
    earlier += [Run(*place, run(*place), 1e-3) for place in places]
    end = measure(replace(question, d=(4, 8, 16, 32)), run, lambda d, n: 1e-3, 1800, earlier)[0]
    assert 0.4 < 32 * end.chosen[32][0] < 2.5
