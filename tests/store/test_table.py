"""The table of runs is typed, so nothing that a user names or types is guessed at."""

from pathlib import Path

import numpy as np
import pytest
from toy_functions import capital_n, coded, fragile, rises, tuned
from unforked import measure, sweep

from hierfeat import fit, interval
from hierfeat.cells.cell import Cell
from hierfeat.cli.main import main
from hierfeat.store.goal import direction
from hierfeat.store.measurements import FIRST_PILOT_SEED
from hierfeat.store.records import Record, Store
from hierfeat.store.table import STATE, table_of
from hierfeat.sweeps.tracking.table import read_stores

GRID = {"d": [4, 8, 16], "n": "ladder(d,64*d*d,9)"}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exported(capsys):
    capsys.readouterr()
    assert main(["export", "results"]) == 0
    Path("table.csv").write_text(capsys.readouterr().out)
    return "table.csv"


def test_a_metric_may_be_named_like_an_axis(capsys):
    (found,) = measure(capital_n, d=interval(16, 256), metric="error", threshold=0.1)
    assert found.k == pytest.approx(1)
    for source in ("results", exported(capsys)):
        assert fit(source, "error", 0.1)[0].k == found.k


def test_text_settings_stay_text(capsys):
    table = sweep(coded, **GRID, args={"code": ["007", "7", "true"]})
    for source in ("results", table, exported(capsys)):
        found = {x.group["args.code"]: x.k for x in fit(source, "value", 0.1)}
        assert found == pytest.approx({"007": 1, "7": 2, "true": 1.5})
        (only,) = fit(source, "value", 0.1, where={"args.code": 7})
        assert only.k == pytest.approx(2)


@pytest.mark.slow
def test_a_users_own_large_seed_is_no_pilot(capsys):
    asked = {"d": GRID["d"], "metric": "value", "threshold": 0.1, "args": {"lr": interval(0.01, 1)}}
    (measured,) = measure(tuned, **asked)
    sweep(tuned, **GRID, seed=[20240101, FIRST_PILOT_SEED], args={"lr": 0.777})
    for source in ("results", exported(capsys)):
        found = {x.group["args.lr"]: x for x in fit(source, "value", 0.1, on_note=print)}
        assert found.keys() == {"tuned", 0.777} and found["tuned"].k == measured.k
        assert [point.seeds for point in found[0.777].points] == [2, 2, 2]


def test_each_run_has_its_state():
    sweep(fragile, d=2, n=[1, 2, 3, 4])
    frame = read_stores([Store("results")], print).frame
    assert dict(zip(frame["n"], frame[STATE], strict=True)) == dict(
        enumerate(["done", "diverged", "failed", "lost"], 1)
    )


def test_values_that_python_takes_as_equal_are_told_apart():
    values = [None, "1", True, 1, 1.0, False, 0.5]
    configs = [
        {"d": 1, "n": n, "seed": 0, "choices": {}, "x": value} for n, value in enumerate(values)
    ]
    table = table_of(Record(Cell(config).id, config, {"x": 3}) for config in configs)
    codes, labels = table.coded("x")
    assert list(map(repr, labels)) == ["0.5", "1", "False", "True", "'1'", "None"]
    assert [labels[code] for code in codes[np.argsort(table.numbers("n"))]] == values
    assert set(table.numbers("returned.x")) == {3}


@pytest.mark.parametrize(
    ("metric", "threshold"), [("spectral_gap", 0.1), ("neg_mean_squared_error", -0.1)]
)
@pytest.mark.slow
def test_measure_and_fit_go_by_the_runs_and_not_the_name(metric, threshold):
    (found,) = measure(rises, d=interval(16, 256), metric=metric, threshold=threshold)
    assert found.curves.rising and found.k == pytest.approx(1, abs=0.05)
    for note in Path("results/measurements").iterdir():
        note.unlink()
    assert fit("results", metric, threshold)[0].k == found.k


@pytest.mark.parametrize(
    ("metric", "values", "rising"),
    [
        ("loss", [1, 2, 3, 4, 5], True),
        ("loss", [1, 2], False),
        ("loss", [0.9, 0.91, 0.9, 0.89, 0.91], False),
        ("neg_loss", [], True),
        ("score", [1, 2], True),
        ("score", [1, 1], None),
        ("risk", [1, 2, 4, 8, 16, 32, 0.1], False),  # double descent
        ("test_mse", [1, 2, 3, 4, 5], False),  # which is declared
    ],
)
def test_the_direction(metric, values, rising):
    assert direction(metric, values, [0] * len(values)) is rising
