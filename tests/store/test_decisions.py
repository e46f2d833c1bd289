"""A sweep and a fit agree on what has crossed, on what diverged, and on which run is best."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from toy_functions import diverges, other, partly, rates, recovered, saturates, tied, unchecked
from unforked import sweep

from hierfeat import InputError, fit, load
from hierfeat.analysis.output.figures import make_figures
from hierfeat.sweeps.planning.stopping import StopKeys

LADDER = {"d": [8, 16, 32, 64], "n": "ladder(d,d**3,21)", "seed": [0, 1]}
TUNE = {"over": "args.lr", "by": "check", "rising": False}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fitted(source, metric, threshold):
    return fit(source, metric, threshold, on_note=print)


def test_a_metric_of_unknown_direction_runs_until_it_crosses(capsys):
    table = sweep(recovered, **LADDER, stop={"metric": "recovered", "threshold": 0.5})
    assert set(table.groupby(["d", "seed"])["recovered"].sum()) == {2}
    assert "8 curves stopped where recovered rises to 0.5" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("metric", "values", "rungs"),
    [
        ("value", [0.9, 0.4, 0.3, 0.2], 3),
        ("value", [0.1, 0.2, 0.6, 0.7, 0.8], 4),
        ("value", [0.1, 0.05, 0.02], None),
        ("success", [0, 0, 1, 0, 0, 1, 1, 1], 7),
        ("success", [1, 0, 0, 0, 1, 1], None),  # a lucky start shows no direction
        ("outcome", [1, 1, 0, 1, 1, 0, 0, 0], 7),
        ("success", [1, 1, 0, 1, 1, 0, 0, 0], None),  # nor does one that belies the name
        ("risk", [0.1, 0.2, 0.9, 3.0, 0.2, 0.1], None),  # the peak of a double descent
        ("risk", [math.nan, 0.9, math.nan, 0.2, 0.1, 0.1], 5),
        ("test_mse", [0.1, 0.1, 0.1], 2),
    ],
)
def test_a_guess_never_stops_a_curve_early(metric, values, rungs):
    assert StopKeys(threshold=0.5).rule(metric).rungs_needed(values) == rungs


def test_equality_counts_as_reached():
    table = sweep(saturates, **LADDER, stop={"metric": "accuracy", "threshold": 1})
    full = table[table["accuracy"] == 1].groupby(["d", "seed"])["n"]
    assert set(full.size()) == {2}
    (found,) = fitted(table, "accuracy", 1)
    assert [p.n_star for p in found.points] == pytest.approx(list(full.min()[:, 0]))


@pytest.mark.parametrize("bad", ["nan", pytest.param("inf", marks=pytest.mark.slow)])
def test_divergence_is_a_result(cli, capsys, bad):
    table = sweep(diverges, **LADDER, args={"bad": bad}, keep="history")
    assert "72 cells diverged" in capsys.readouterr().err
    sweep(diverges, **LADDER, args={"bad": bad}, keep="history")
    assert "168 done, 0 to run" in capsys.readouterr().err
    Path("table.csv").write_text(cli("export", "results").stdout)
    for source in (table, "results", "table.csv"):
        (found,) = fitted(source, "value", 0.1)
        assert found.k == pytest.approx(2, abs=0.06)
        assert "some runs diverged at d=8,16,32,64" in " ".join(found.warnings)
    assert next(make_figures([found]))[0] == "learning_curves"
    # Without the mark, an empty cell is a result that is missing.
    (found,) = fitted(table.drop(columns="diverged"), "value", 0.1)
    assert found.curves.missing == 72


def test_a_metric_that_stays_finite_is_kept():
    (found,) = fitted(sweep(partly, **LADDER), "error", 0.5)
    assert found.k == pytest.approx(1)


@pytest.mark.slow
def test_a_trainers_verdict_is_a_result_and_its_group_is_named(cli):
    words = "trainer=end_to_end trainer.optimizer=sgd trainer.max_steps=50 d=4 n=64,128 n_test=512"
    assert cli("sweep", *words.split(), "trainer.lr=1e9").returncode == 0
    assert load("results", n=64).metrics == {"diverged": 1}
    assert "every run diverged" in fitted("results", "test_mse", 0.5)[0].warnings[0]
    assert cli("sweep", *words.split(), "trainer.lr=0.01").returncode == 0
    result = cli("fit", "results", "--metric=test_mse", "--threshold=0.5")
    assert "2 of 2 runs diverged" in result.stdout
    assert "trainer.lr=1000000000: no k: every run diverged" in result.stderr


def test_a_candidate_that_crashed_is_named(capsys):
    table = sweep(rates, **LADDER, args={"lr": [0.01, 1, 100], "crashes": True}, tune=TUNE)
    texts = [" ".join(fitted(source, "error", 0.1)[0].warnings) for source in ("results", table)]
    for text in (capsys.readouterr().err, *texts):
        assert "args.lr=1, the best at d=8, is missing at d=16,32,64" in text
        assert "Widen" not in text


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.slow
def test_nobody_is_told_to_widen_into_rates_that_diverge(capsys, apart):
    if apart:
        sweep(rates, **LADDER, args={"lr": 0.5, "limit": 0.2})
    sweep(rates, **LADDER, args={"lr": [0.01, 0.1] + [0.5] * (not apart), "limit": 0.2}, tune=TUNE)
    (found,) = (each for each in fitted("results", "error", 0.1) if "args.lr" not in each.group)
    assert found.k == pytest.approx(1)
    assert "Widen" not in capsys.readouterr().err + " ".join(found.warnings)


def test_a_tuning_never_guesses_which_way_is_best():
    with pytest.raises(InputError, match=r"tune\.rising"):
        sweep(rates, **LADDER, args={"lr": [0.1, 1]}, tune={"over": "args.lr", "by": "check"})
    table = pd.DataFrame(
        {"d": d, "n": n, "seed": 0, "lr": k, "error": d**k / n, "reward": -(d**k) / n}
        for k in (1, 2)
        for d in (4, 8, 16)
        for n in 2 ** np.arange(12)
    )
    asked = {"tune_over": ["lr"], "tune_by": "reward", "on_note": print}
    with pytest.raises(InputError, match="--tune-direction"):
        fit(table, "error", 0.5, **asked)
    assert fit(table, "error", 0.5, tune_rising=True, **asked)[0].k == pytest.approx(1)


def test_a_tie_is_broken_alike_in_the_sweep_and_the_fit():
    stop = {"metric": "error", "threshold": 0.5}
    table = sweep(tied, **LADDER, args={"lr": [1, 2, 3]}, tune=TUNE, stop=stop)
    (found,) = fitted("results", "error", 0.5)
    assert [p.n_star for p in found.points] == pytest.approx([16, 32, 64, 128])
    assert np.sum(found.curves.value <= 0.5) == 2 * 8
    assert len(table) == 3 * len(found.curves.value)


@pytest.mark.slow
@pytest.mark.parametrize("old_format", [False, True])
def test_a_tuning_applies_only_to_its_own_sweep(old_format):
    sweep(rates, **LADDER, args={"lr": [0.1, 1, 10]}, tune=TUNE)
    for function in (other, unchecked):
        sweep(function, **LADDER, args={"lr": [0.1, 1]})
    if old_format:
        (path,) = Path("results/tuning").iterdir()
        path.write_text(json.dumps({"over": ["args.lr"], "by": "check", "rising": False}))
    else:
        sweep(rates, **LADDER | {"d": [128]}, args={"lr": 10})
    found = {re.sub(r"^\S*\.", "", x.curves.name): x.k for x in fitted("results", "error", 0.5)}
    expected = {f"{name} args.lr={lr}": 2 for name in ("other", "unchecked") for lr in (0.1, 1)}
    expected |= {"rates": 1} if old_format else {"rates": 1, "rates args.lr=10": None}
    assert found == pytest.approx(expected)


def test_infinity_in_a_table_is_divergence():
    rows = [(d, 2**i, diverges(d, 2**i, 0, "inf")) for d in (8, 16, 32) for i in range(3, 12)]
    (found,) = fitted(pd.DataFrame(rows, columns=["d", "n", "loss"]), "loss", 0.1)
    assert found.k == pytest.approx(2)


@pytest.mark.slow
def test_sweeping_and_fitting_a_function_loads_no_science():
    Path("mine.py").write_text(
        """
import sys
SCIENCE = "trainers models metrics problems kernels targets activations networks data numerics"

def loaded():
    return [name for name in SCIENCE.split() if f"hierfeat.{name}" in sys.modules]

def run(d, n):
    return {"error": d / n, "loaded": len(loaded())}
"""
    )
    script = """
import hierfeat, mine
from hierfeat.analysis import draw_figures
table = hierfeat.sweep(mine.run, d=[2, 4], n=[1, 100], stop={"metric": "error", "threshold": 0.5})
for source in (table, "results"):
    (found,) = hierfeat.fit(source, "error", 0.5)
    assert found.next_cells and draw_figures([found])
print(table["loaded"].max(), mine.loaded())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "0.0 []\n", result.stderr
