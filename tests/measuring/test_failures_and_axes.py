"""Failed and lost runs, ranges and axes, through the commands."""

import json
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

import hierfeat
from hierfeat.measuring.definition import read_measurement, read_question
from hierfeat.store.measurements import StoredMeasurement, stored_measurements
from hierfeat.store.records import Store

WILD = """
import math, os, random, time

def plain(d, n, seed, length=1):
    return 0.1 * d * d * length**3 * math.exp(random.Random(f"{d} {seed}").gauss(0, 0.02)) / n

def killed(d, n, seed):
    if n * d > 4000:
        os._exit(9)
    return plain(d, n, seed)

def slow_seeds_raise(d, n, seed):
    if seed < {4: 0, 8: 0, 16: 1, 32: 5}[d]:
        raise RuntimeError("no convergence")
    return plain(d, n, seed)

def needs_a_file(d, n, seed):
    if seed == 1 and not os.path.exists(".ready"):
        raise OSError("not ready")
    while seed > 3 and not os.path.exists(".seen"):  # these are asked for once seed 1 has run
        time.sleep(0.05)
    return plain(d, n, seed)

def steepens(d, n, seed):
    return plain(d, n, seed) * max(1, 64 / d)

def tuned(d, n, seed, length=1, lr=0.1):
    return plain(d, n, seed, length) * math.cosh(math.log(lr * length))
"""
GOAL = ["--metric", "value", "--threshold", "0.1"]
QUICK = ["cluster.isolate=false", "cluster.workers=1"]


@pytest.fixture(autouse=True)
def wild(tmp_path, monkeypatch):
    (tmp_path / "wild.py").write_text(WILD)
    monkeypatch.chdir(tmp_path)


def entry(cli, *arguments):
    result = cli(*arguments, *GOAL, "--json")
    assert result.returncode == 0, result.stderr
    (found,) = json.loads(result.stdout)
    return found | {"said": result.stderr}


def same(first, second):
    keys = ("k", "k_low", "k_high", "points", "rows_failed", "rows_lost")
    return all(first[key] == second[key] for key in keys)


@pytest.mark.slow
def test_cells_lost_to_a_limit_are_counted_and_leave_only_bounds(cli):
    grid = ["function=wild.killed", "d=2,4,8,16,32", "n=2,8,32,128,512,2048", "seed=range(2)"]
    assert cli("sweep", *grid).returncode == 1
    found = entry(cli, "fit", "results")
    assert (found["rows_lost"], found["d_censored"]) == (18, [16, 32])
    assert found["k"] == pytest.approx(2, abs=0.05)
    assert any("18 were lost" in warning for warning in found["warnings"])


def test_failures_reach_a_fit_through_the_store_an_export_and_a_dataframe(cli):
    grid = {"d": [4, 8, 16, 32], "n": [8, 64, 512, 4096], "seed": list(range(7))}
    frame = hierfeat.sweep({"function": "wild.slow_seeds_raise", "cluster.isolate": False}, **grid)
    found = entry(cli, "fit", "results")
    assert (found["rows_failed"], found["d_censored"], len(frame)) == (24, [32], 88)
    assert found["k_low"] <= 2 <= found["k_high"]
    Path("runs.csv").write_text(cli("export", "results").stdout)
    assert same(entry(cli, "fit", "runs.csv"), found)
    (fit,) = hierfeat.fit(frame, "value", 0.1)
    assert (fit.k, fit.k_low, fit.curves.failures.failed) == (found["k"], found["k_low"], 24)


@pytest.mark.slow
def test_a_cause_is_shown_at_once_and_its_cells_run_again_when_it_is_gone(cli):
    words = ["measure", "function=wild.needs_a_file", "d=8,32,128", "--precision", 0.3, *QUICK]
    command = [sys.executable, "-m", "hierfeat", *map(str, words), *GOAL, "--json", "--budget=1m"]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True) as process:
        assert any("OSError: not ready" in line for line in process.stderr)
        Path(".seen").touch()
        (first,) = json.loads(process.communicate()[0])
    assert first["ending"]["reason"] != "budget" and max(x["seeds"] for x in first["points"]) > 4
    assert first["rows_failed"] > 3 and same(first, entry(cli, "fit", "results"))
    assert same(entry(cli, *words), first)
    Path(".ready").touch()
    assert entry(cli, *words)["rows_failed"] == 0


@pytest.mark.slow
def test_it_answers_for_the_d_that_were_asked(cli):
    words = ["measure", "function=wild.steepens", *QUICK]
    assert entry(cli, *words, "d=interval(4,64)")["k"] == pytest.approx(1, abs=0.05)
    found = entry(cli, *words, "d=interval(64,512)")
    assert found["k"] == pytest.approx(2, abs=0.05) and found["d_used"][0] == 64


@pytest.mark.parametrize("values", ["interval(1,16)", "0.5,1.5,4", "interval(0.5,4.0)"])
@pytest.mark.slow
def test_any_key_can_be_the_axis(cli, values):
    words = ["function=wild.plain", "d=32", f"args.length={values}", "--axis", "args.length"]
    found = entry(cli, "measure", *words, *QUICK)
    assert found["k"] == pytest.approx(3, abs=0.1) and found["ending"]["reason"] == "precision"
    assert same(entry(cli, "fit", "results", "--axis", "args.length"), found)


@pytest.mark.slow
def test_a_key_is_tuned_along_another_axis_for_each_listed_d(cli):
    settings = {"args.length": [1, 2, 4, 8], "args.lr": hierfeat.interval(0.01, 4), "d": [8, 16]}
    goal = {"metric": "value", "threshold": 0.1, "axis": "args.length"}
    found = hierfeat.measure({"function": "wild.tuned"} | settings, **goal)
    assert [each.k for each in found] == pytest.approx([3, 3], abs=0.1)
    assert [x.tuned["args.lr"].exponent for x in found] == pytest.approx([-1, -1], abs=0.2)
    assert [each.k for each in hierfeat.fit("results", **goal)] == [each.k for each in found]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("d=8 --axis args.length", "there is no args.length"),
        ("d=8 args.length=1,2 --axis args.length", "k needs 3 values of args.length"),
        ("d=8 args.length=0,1,2 --axis args.length", "args.length"),
        ("d=8 args.lenght=1,2,3 --axis args.lenght", "Did you mean args.length?"),
        ("d=interval(8,32) args.length=1,2,3 --axis args.length", "d has an interval"),
        ("d=8,16,32 --axis seed", "can't be the axis"),
    ],
)
def test_a_bad_axis_is_refused(cli, words, message):
    result = cli("measure", "function=wild.plain", *GOAL, *words.split())
    assert result.returncode == 2 and message in result.stderr and not Path("results").exists()


def test_a_predicted_curve_gets_one_seed_unless_its_target_is_random():
    question = read_question("test_mse", 0.3, None, None, 0.1)
    words = ["trainer=ntk_predicted,ntk", "target.features=blocks,random", "d=8,12,16"]
    groups = read_measurement(None, words, question).groups
    assert [group.question.one_seed for group in groups] == [True, False, False, False]


@pytest.mark.slow
def test_a_predicted_curve_is_not_too_dear_for_its_large_n(tmp_path):
    settings = {"trainer": "random_features_predicted", "store": str(tmp_path)}
    goal = {"metric": "test_mse", "threshold": 0.1}
    (found,) = hierfeat.measure(settings, d=[8, 16, 32], budget="5m", **goal)
    assert [point.d for point in found.usable] == [8, 16, 32] and found.usable[-1].n_star > 1e7


def test_values_that_a_measurement_gave_up_are_not_fitted(cli):
    rates = ["args.lr=0.5,1", "d=4,8,16", "n=8,512", "seed=0"]
    assert cli("sweep", "function=wild.tuned", *rates, *QUICK).returncode == 0
    question = read_question("value", 0.1, False, None, 0.1)
    words = ["function=wild.tuned", "d=4,8,16", "args.lr=interval(0.1,2)"]
    (group,), store = read_measurement(None, words, question).groups, Store("results")
    for chosen in ({4: [0.5], 8: [0.5], 16: [0.5]}, {4: [1], 8: [1]}):
        note = StoredMeasurement(group.settings, ("args.lr",), chosen, "value", 0.1, False)
        note.following(stored_measurements([store])).save(store)
    tuned, rest = sorted(hierfeat.fit("results", "value", 0.1), key=lambda fit: fit.k is None)
    assert [len(fit.curves.n) for fit in (tuned, rest)] == [6, 2]
    assert tuned.points[2].n_star > 1.2 * 16**2 > 1.1 * 16 * tuned.points[0].n_star
