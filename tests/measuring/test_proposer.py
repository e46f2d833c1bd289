"""The proposer, driven by simulated curves."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from designs import DESIGNS, Design
from measure_designs import measure

from hierfeat.analysis.estimation.regression import exponent_of
from hierfeat.measuring.proposer import propose
from hierfeat.measuring.terms import Clock, Interval, Question
from hierfeat.store.measurements import FIRST_PILOT_SEED

ERROR = Question("error", 0.5, Interval(8, 64, 1))


def noise(*key):
    return np.random.default_rng([abs(hash(key))]).standard_normal()


def curves(n_star, spread=0.05):
    """An error of 0.5 at n*, which may depend on the tuned values too."""

    def run(d, n, seed, values):
        return 1 / (1 + n / n_star(d, *values) / math.exp(spread * noise(d, seed)))

    return run


def holds(fit, k):
    """Within twice the 95% interval, so that a right method fails once in thousands."""
    return abs(fit.k - k) <= fit.k_high - fit.k_low


def power_of_d(end, key=0):
    return exponent_of(list(end.chosen), [values[key] for values in end.chosen.values()]).value


def instant(d, n):
    return 1e-4


POWERS = [
    (k, c, d)
    for k, c, d in itertools.product((0.5, 2, 8), (0.01, 1, 1000), ((8, 24), (2e6, 2e7), (40, 130)))
    if c * d[0] ** k >= 10 and c * d[1] ** k <= 1e15
]


@pytest.mark.parametrize(("k", "c", "d"), POWERS)
def test_it_finds_n_star_with_no_hint(k, c, d):
    question = replace(ERROR, d=Interval(*d, 1))
    end, _, rounds = measure(question, curves(lambda d: c * d**k), instant, 1800)
    assert (end.ending.reason, end.rising) == ("precision", False)
    assert holds(end.fit, k)
    assert [p.n_star for p in end.fit.points] == pytest.approx(
        [c * p.d**k for p in end.fit.points], rel=0.15
    )
    assert [end.fit.points[0].d, end.fit.points[-1].d] == list(d)
    assert rounds < 20


@pytest.mark.parametrize("name", ["no rate", "the rate tuned", "0 or 1"])
def test_the_benchmarks_designs_reach_the_precision(name):
    design = DESIGNS[name]
    end, runs, _ = measure(design.question(), design.experiment(0, 0))
    assert end.ending.reason == "precision"
    assert end.fit.k_high - end.fit.k_low <= 0.2
    assert holds(end.fit, 3)
    assert len({run[:4] for run in runs}) == len(runs)


@pytest.mark.slow
def test_it_goes_on_from_any_part_of_its_runs_and_adds_nothing_when_done():
    design = Design(tuned="rate")
    question, experiment = design.question(), design.experiment(0, 1)
    end, runs, _ = measure(question, experiment)
    assert measure(question, experiment, runs=runs)[1] == runs
    for count in (7, 60, 150):
        resumed = measure(question, experiment, runs=runs[:count])[0]
        assert (resumed.chosen, resumed.ending.reason) == (end.chosen, "precision")
    finer, more, _ = measure(replace(question, precision=0.07), experiment, runs=runs)
    assert finer.chosen == end.chosen
    assert all(run.seed < FIRST_PILOT_SEED for run in more[len(runs) :])


@pytest.mark.parametrize("exponent", [-3, 0, 1.5])
def test_tuning_presumes_no_exponent_and_fits_no_pilot(exponent):
    def run(d, n, seed, values):
        ratio = values[0] / (0.01 * (d / 22) ** exponent)
        slower = curves(lambda d: d**2 * math.cosh(math.log(ratio)))
        return math.inf if ratio > 4 else slower(d, n, seed, ())

    end, runs, _ = measure(replace(ERROR, tuned={"lr": Interval(1e-5, 1)}), run, instant)
    assert power_of_d(end) == pytest.approx(exponent, abs=0.15)
    assert holds(end.fit, 2)
    assert not end.warnings
    assert end.fit.curves.seed.max() < FIRST_PILOT_SEED
    assert all(x.values == end.chosen[x.d] for x in runs if x.seed < FIRST_PILOT_SEED)


def test_two_keys_are_tuned_and_a_whole_one_stays_whole():
    def n_star(d, lr, batch):
        return d**2 * math.cosh(math.log(lr * d)) * math.cosh(math.log(batch / d))

    tuned = {"lr": Interval(1e-3, 1), "batch": Interval(1, 512, 1)}
    end, _, _ = measure(replace(ERROR, tuned=tuned), curves(n_star), instant)
    assert [power_of_d(end, key) for key in (0, 1)] == pytest.approx([-1, 1], abs=0.2)
    assert all(isinstance(batch, int) for _, batch in end.chosen.values())
    assert holds(end.fit, 2)


def test_a_best_rate_just_below_divergence_is_closed_in_on():
    def run(d, n, seed, values):
        return math.inf if values[0] > 1 / d else curves(lambda d: d / values[0])(d, n, seed, ())

    end, _, _ = measure(replace(ERROR, tuned={"lr": Interval(1e-4, 1)}), run, instant)
    assert all(0.75 < lr * d <= 1 for d, (lr,) in end.chosen.items())
    assert end.fit.k == pytest.approx(2, abs=0.15)


def test_the_edge_of_an_interval_is_named():
    question = replace(ERROR, tuned={"lr": Interval(0.001, 0.01)})
    end, _, _ = measure(question, curves(lambda d, lr: d / lr), instant)
    (warning,) = end.warnings
    assert "lr is at the upper edge of its interval at d=8," in warning


@pytest.mark.parametrize("trial", range(5))
@pytest.mark.slow
def test_a_rate_that_crosses_by_chance_is_not_preferred(trial):
    def run(d, n, seed, values):
        ratio = values[0] * d
        if ratio > 3:  # it wanders, and is beyond the threshold 40% of the time
            return float(np.random.default_rng([trial, d, n, seed]).uniform(0.1, 1.1))
        return curves(lambda d: 20 * d**2 * math.cosh(math.log(ratio)))(d, n, seed, ())

    end, _, _ = measure(replace(ERROR, tuned={"lr": Interval(1e-3, 10)}), run, instant)
    assert all(0.5 < lr * d < 2 for d, (lr,) in end.chosen.items())
    assert holds(end.fit, 2)


def test_a_jump_is_refined_until_the_ladder_allows_the_precision():
    def run(d, n, seed, values):
        return 1e-9 if n > 3.3 * d**2.5 else 0.9

    end, _, _ = measure(replace(ERROR, precision=0.02), run, instant)
    assert end.ending.reason == "precision"
    assert end.fit.k_low <= 2.5 <= end.fit.k_high


@pytest.mark.parametrize(("threshold", "rate"), [(0.5, None), (0.9, None), (1, 0.9)])
def test_outcomes_whose_chance_falls_or_rises(threshold, rate):
    def run(d, n, seed, values):
        return float((math.log(n / (5 * d**2)) > 0.3 * noise(d, n, seed)) == bool(rate))

    question = Question("outcome", threshold, (8, 16, 32, 64), success_rate=rate)
    end, _, _ = measure(question, run, instant)
    assert (end.ending.reason, end.rising) == ("precision", bool(rate))
    factor = math.exp(0.3 * 1.2816 * (1 if rate else -1 if threshold == 0.9 else 0))
    for point in end.fit.points:
        assert point.n_star == pytest.approx(5 * point.d**2 * factor, rel=0.25)


def test_a_success_rate_of_an_error():
    end, _, _ = measure(replace(ERROR, success_rate=0.9), curves(lambda d: d**2, 0.3), instant)
    assert end.ending.reason == "precision"
    assert holds(end.fit, 2)
    assert np.mean([p.n_star / p.d**2 for p in end.fit.points]) == pytest.approx(1.47, rel=0.15)


def test_a_bend_ends_it():
    end, _, _ = measure(ERROR, curves(lambda d: d**2 * math.exp(20 / d)), instant)
    assert end.ending.reason == "bend"
    assert "local slopes are" in end.ending.message
    assert "corrected k" in end.ending.message
    assert end.fit.k_corrected.value == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("from_d", [0, 40])
def test_a_floor_ends_it(from_d):
    def run(d, n, seed, values):
        return 0.6 * (d > from_d) + curves(lambda d: d**2)(d, n, seed, ())

    end, runs, _ = measure(ERROR, run, lambda d, n: 1e-6 * n, 1800)
    assert end.ending.reason == "floor"
    assert "stays near 0.6" in end.ending.message
    assert holds(end.fit, 2) if from_d else end.fit.k is None
    assert sum(run.seconds for run in runs) < 900


def test_a_metric_that_never_moves_ends_it():
    end, _, _ = measure(replace(ERROR, rising=False), lambda *cell: 0.9, instant)
    assert end.ending.reason == "floor"


def test_a_threshold_that_is_always_reached_ends_it():
    end, _, _ = measure(replace(ERROR, rising=False), lambda *cell: 0.1, instant)
    assert "reached from n=1 on" in end.ending.message


def test_running_out_at_some_d_keeps_the_others():
    def run(d, n, seed, values):
        return math.nan if n > 1000 else curves(lambda d: d**2)(d, n, seed, ())

    end, _, _ = measure(ERROR, run, instant)
    assert end.ending.reason == "ran_out"
    assert "it crashed" in end.ending.message
    assert holds(end.fit, 2)


def test_n_star_is_found_just_before_the_data_run_out():
    def run(d, n, seed, values):
        return math.nan if n > 240 else curves(lambda d: 40 * d**0.3)(d, n, seed, ())

    end, _, _ = measure(ERROR, run, instant)
    assert end.ending.reason == "precision"
    assert holds(end.fit, 0.3)


@pytest.mark.slow
def test_pilots_are_added_for_a_method_whose_high_rates_hover():
    def run(d, n, seed, values):
        rate = values[0] * d
        level = min(0.6, 0.3 * rate) * (1 + 0.4 * noise(d, n, seed, rate))
        return max(level, curves(lambda d: d**2 / rate, 0.6)(d, n, seed, ()))

    question = replace(ERROR, tuned={"lr": Interval(1e-4, 1)}, rising=False)
    end, runs, _ = measure(replace(question, precision=0.2), run, instant, 1800)
    assert holds(end.fit, 2)
    assert all(0.7 < values[0] * d < 1.7 for d, values in end.chosen.items())
    assert len({x.seed for x in runs if x.seed >= FIRST_PILOT_SEED}) >= 16


def test_no_fewer_pilots_are_run_than_were_asked_for():
    question = replace(ERROR, tuned={"lr": Interval(1e-2, 1)}, pilot_seeds=7)
    _, runs, _ = measure(question, curves(lambda d, lr: d * math.cosh(math.log(lr * 9))), instant)
    pilots = {(x.d, x.seed) for x in runs if x.seed >= FIRST_PILOT_SEED}
    assert len(pilots) == 7 * 6


def test_runs_that_need_some_samples_to_work_at_all():
    def run(d, n, seed, values):
        return math.nan if n <= 2 * d else curves(lambda d: d**2)(d, n, seed, ())

    assert measure(ERROR, run, instant)[0].ending.reason == "precision"


@pytest.mark.parametrize(("value", "reason"), [(math.nan, "failed"), (math.inf, "floor")])
@pytest.mark.parametrize("tuned", [{}, {"lr": Interval(0.01, 1)}])
def test_nothing_but_failure_or_divergence_ends_it(value, reason, tuned):
    end, runs, _ = measure(replace(ERROR, tuned=tuned), lambda *cell: value, instant)
    assert end.ending.reason == reason
    assert len(runs) < 100


@pytest.mark.slow
@pytest.mark.parametrize("budget", [50, 3000, 30_000])
@pytest.mark.parametrize("tuned", [{}, {"lr": Interval(0.01, 1)}])
def test_the_budget_is_kept(budget, tuned):
    question = replace(ERROR, precision=0.005, tuned=tuned)
    experiment = curves(lambda d, lr=0.1: d**3 * math.cosh(math.log(10 * lr)), 0.2)
    end, runs, _ = measure(question, experiment, lambda d, n: 1e-4 * n * d, budget)
    assert end.ending.reason == "budget"
    assert sum(run.seconds for run in runs) <= budget
    assert budget < 30_000 or holds(end.fit, 3)


def test_workers_are_kept_busy_and_slow_proposals_are_few():
    design, clock = Design(), Clock(1e5, workers=16, overhead=60)
    question, experiment = design.question(), design.experiment(0, 0)
    end, runs, rounds = measure(question, experiment, lambda d, n: 1e-5 * n * d, 1e5, clock=clock)
    assert rounds <= 10
    finer = replace(question, precision=0.49 * (end.fit.k_high - end.fit.k_low))
    assert len(propose([(finer, runs)], clock)[0].ladders) >= 16
