"""The length of training doesn't decide k. In the simulations, n* = d² at 0.1 given the time."""

import json
import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from measure_designs import measure
from pretend_jobs import pretend_jobs

import hierfeat
from hierfeat.measuring.proposer import propose
from hierfeat.measuring.terms import Clock, Interval, Question, Run
from hierfeat.store.records import Record

ASK = Question("value", 0.1, (16, 32, 64, 128), lengthens=True)


def normal(*key):
    return np.random.default_rng(list(key)).standard_normal()


def smooth(ratio):
    return min(1, 0.1 / ratio)


def cliff(ratio):
    return 1e-4 if ratio > 1 else 1.1


def hurried(d, n, seed, values, length, shape=smooth):
    """Short training adds a factor of up to 5, and so 1 to the slope."""
    slowdown = max(1, d / 24 / length) * (math.cosh(math.log(values[0] * d)) if values else 1)
    return shape(n / (d * d * slowdown * math.exp(0.15 * normal(seed, d))))


def measured(experiment, budget=1e5, **changes):
    return measure(replace(ASK, **changes), experiment, lambda d, n: 0.01, budget)[:2]


def lengths(end):
    return [each.length for each in end.training.values()]


@pytest.mark.parametrize("shape", [smooth, cliff])
def test_training_is_lengthened_until_n_star_holds(shape):
    end, _ = measured(lambda *place: hurried(*place, shape))
    assert abs(end.fit.k - 2) < 0.15 and end.ending.reason == "precision"
    assert lengths(end) == [1, 4, 4, 16] and not end.warnings
    assert all(x.holds and x.steps == 1000 * x.length for x in end.training.values())


def test_without_the_check_the_same_curves_give_another_k():
    end, _ = measured(lambda *place: hurried(*place, 1), lengthens=False, precision=0.4)
    assert end.fit.k > 2.6


def test_a_rate_is_tuned_again_at_the_new_length():
    end, runs = measured(hurried, tuned={"lr": Interval(1e-4, 1)}, precision=0.15)
    assert abs(end.fit.k - 2) < 0.2 and lengths(end)[-1] == 16
    assert any(run.is_pilot and (run.d, run.length) == (128, 16) for run in runs)


def test_a_run_that_is_only_luckier_lengthens_nothing():
    def chaotic(d, n, seed, values, length):
        return 0.1 * d * d / n * math.exp(0.15 * normal(seed, d, n, length))

    end, runs = measured(chaotic)
    assert lengths(end) == [1] * 4
    assert all(x.holds for x in end.training.values()) and max(x.length for x in runs) == 4


def test_a_plateau_that_ends_by_chance_is_trained_for_longer():
    """As on the 3-parity, four times the steps give n* 15% less, but here only once."""

    def lucky(trial, d, n, seed, values, length):
        rate = (n / d**2) ** 3.7 * min(length, 4) ** 0.43
        return cliff(rate / np.random.default_rng([trial, d, n, seed]).exponential())

    ends = [measured(partial(lucky, trial), precision=0.5)[0] for trial in range(5)]
    assert sum(lengths(end)[0] == 4 for end in ends) >= 4
    assert all(lengths(end)[-1] == 4 for end in ends)


def test_a_floor_that_more_training_removes_is_no_floor():
    def floored(d, n, seed, values, length):
        return max(hurried(d, n, seed, values, 64), 0.3 / length)

    end, _ = measured(floored)
    assert abs(end.fit.k - 2) < 0.15 and lengths(end) == [4] * 4


def test_a_true_floor_is_tried_at_four_times_the_length_and_named():
    end, runs = measured(lambda *place: max(hurried(*place), 0.3))
    assert end.ending.reason == "floor" and max(run.length for run in runs) == 4


def test_no_budget_leaves_an_unchecked_n_star_without_a_warning():
    unchecked = 0
    for budget in (0.5, 1, 2, 3, 5, 8):
        end, _ = measured(hurried, budget)
        for point in (point for point in end.fit.usable if not end.training[point.d].holds):
            unchecked += 1
            assert any(f"{point.d:g}" in x and "4 times the training" in x for x in end.warnings)
    assert unchecked


def test_the_forecast_counts_the_checks_to_come():
    question = replace(ASK, precision=1)
    runs = [
        Run(d, n, seed, (), hurried(d, n, seed, (), 64), seconds=1, steps=1000)
        for d in ASK.d
        for seed in range(4)
        for n in (d * d // 2, d * d, d * d * 2)
    ]
    with_checks, without = (
        propose([(replace(question, lengthens=x), runs)], Clock(1e5))[0] for x in (True, False)
    )
    assert with_checks.forecast - without.forecast == pytest.approx(4 * 4 * 4, rel=0.3)


def test_it_does_not_climb_to_samples_that_a_limit_leaves_unread():
    runs = []
    while (end := propose([(ASK, runs)], Clock(1e5))[0]).ladders:
        for x in end.ladders:
            facts = {"length": x.length, "steps": 300, "limited": True}
            runs += [
                Run(x.d, n, x.seed, (), 0.2 + 1 / n**0.2, epochs=300 * 128 / n, **facts)
                for n in x.n
            ]
    assert "trainer.max_steps=300" in end.ending.message and end.ending.reason == "ran_out"
    assert "another threshold" not in end.ending.message
    assert max(run.n for run in runs) <= 4 * 300 * 128 and {run.length for run in runs} == {1}


LINEAR = [
    "trainer=end_to_end",
    "network=two_layer",
    "network.m1=8",
    "n_test=256",
    "d=4,8,16",
    "store=out",
]
HASTY = """
from hierfeat.trainers import EndToEnd, Fit

class Hasty(EndToEnd):
    def fit(self, problem, n):
        error = 0.1 * problem.d**2 * max(1, problem.d / 20 / self.length) / n
        tuned = {"steps": 1000 * self.length, "epochs": 100, "max_steps": 10**6}
        return Fit(model=lambda x: x[:, 0], metrics={"error": error}, tuned=tuned)
"""
GOAL = ["--metric", "test_mse", "--precision", "3", "--budget", "1m", "--json"]


@pytest.mark.slow
def test_measure_names_a_limit_that_keeps_every_run_from_the_threshold(cli):
    words = ["target=single_index", "target.link=z1**2", "trainer.max_steps=10"]
    (group,) = json.loads(cli("measure", *LINEAR, *words, *GOAL, "--threshold", "0.1").stdout)
    assert "trainer.max_steps=10" in group["ending"]["message"]


@pytest.mark.slow
def test_real_jobs_lengthen_training_that_is_too_short(cli, tmp_path):
    (tmp_path / "trainer").mkdir()
    (tmp_path / "trainer/hasty.yaml").write_text(
        "_target_: hasty.Hasty\nlength: 1\nmax_steps: auto"
    )
    (tmp_path / "hasty.py").write_text(HASTY)
    words = [
        "trainer=hasty",
        "d=16,32,64",
        "n_test=64",
        "--config-dir",
        ".",
        "cluster.isolate=false",
    ]
    goal = ["--metric", "error", "--threshold", "0.1", "--json"]
    result = cli("measure", *words, *goal, "--precision", "0.5")
    assert result.returncode == 0, result.stderr
    (found,), (fitted,) = map(json.loads, (result.stdout, cli("fit", "results", *goal).stdout))
    assert [each["length"] for each in found["training"].values()] == [1, 4, 4]
    assert found["k"] == fitted["k"] == pytest.approx(2, abs=0.1)


@dataclass
class Pretence:
    """Stands in for the workers of a measurement, and gives what `hurried` does."""

    store: Path
    steps: int = 1000  # that a run wants at length 1
    limit: int = 100_000  # what `auto` stands for there
    interrupts: bool = False  # at the third longer run
    longer: int = 0

    def record(self, cell):
        self.longer += "length" in cell.config["trainer"]
        if self.interrupts and self.longer == 3:
            raise KeyboardInterrupt
        length, given = cell.config["trainer"].get("length", 1), cell.config["trainer"]["max_steps"]
        limit = self.limit * length if given == "auto" else given
        tuned = {"steps": min(self.steps * length, limit), "epochs": 100, "max_steps": limit}
        error = hurried(cell.d, cell.n, cell.seed, (), tuned["steps"] / self.steps)
        return Record(cell.id, cell.config, {"test_mse": error}, tuned, seconds=0.01)

    def measure(self, **settings):
        goal = {"metric": "test_mse", "threshold": 0.1, "precision": 0.5}
        (found,) = hierfeat.measure(
            settings, trainer="end_to_end", d=[16, 32, 64], store=str(self.store), **goal
        )
        return found

    def fit(self):
        (found,) = hierfeat.fit(self.store, "test_mse", 0.1, on_note=print)
        return found


@pytest.fixture
def pretence(monkeypatch, tmp_path):
    jobs = Pretence(tmp_path / "out")
    pretend_jobs(monkeypatch, jobs.record)
    return jobs


def test_fit_reads_the_lengths_as_measure_chose_them(pretence, capsys):
    found, fitted = pretence.measure(), pretence.fit()
    assert lengths(found) == [1, 4, 4]
    assert "n* holds with 4 times as many" in capsys.readouterr().err
    assert (fitted.k, fitted.k_low) == (found.k, found.k_low) and abs(found.k - 2) < 0.1
    curves = fitted.curves
    rows = zip(curves.d.astype(int), curves.n, curves.value, strict=True)
    for d, n, value in rows:  # none is of a shorter run
        assert any(value == hurried(d, n, seed, (), 4) for seed in range(32))


def test_the_longer_runs_of_an_interrupted_check_are_no_group_of_their_own(pretence):
    pretence.interrupts = True
    with pytest.raises(KeyboardInterrupt):
        pretence.measure()
    assert "trainer.length" not in pretence.fit().group


def test_a_limit_that_cuts_only_the_check_short_is_named(pretence):
    found = pretence.measure(**{"trainer.max_steps": 1010})
    assert found.k > 2.5 and not any(each.holds for each in found.training.values())
    (doubt,) = found.doubts
    assert "d=16,32,64" in doubt and "trainer.max_steps ends the longer runs" in doubt


def test_an_automatic_limit_is_not_named_where_n_star_holds(pretence):
    pretence.limit = pretence.steps
    found = pretence.measure()
    assert all(each.holds for each in found.training.values())
    assert not any("max_steps" in x for x in found.warnings)
    assert any("trainer.max_steps=auto" in x for x in pretence.fit().warnings)


def test_curves_that_jump_are_checked_on_more_seeds():
    for shape, seeds in ((smooth, 4), (cliff, 16)):
        _, runs = measured(lambda *place, shape=shape: hurried(*place[:4], 64, shape), precision=1)
        assert len({run.seed for run in runs if run.length > 1 and run.d == 64}) == seeds


def test_a_seed_is_checked_just_below_its_crossing():
    sizes = {16: (128, 512), 32: (512, 2048), 64: (2048, 8192), 128: (8192, 32768)}
    coarse = [
        Run(d, n, seed, (), hurried(d, n, seed, (), 64, cliff), 0.01, steps=1000)
        for d in sizes
        for seed in range(8)
        for n in sizes[d]
    ]
    question = replace(ASK, precision=1)
    _, runs, _ = measure(question, lambda *x: hurried(*x[:4], 64, cliff), runs=coarse)
    longer = [run for run in runs if run.length > 1]
    crossings = [run.d**2 * math.exp(0.15 * normal(run.seed, int(run.d))) for run in longer]
    assert longer and all(run.n > n / 1.42 for run, n in zip(longer, crossings, strict=True))
