"""Choosing among a key's values, refining a crossing, formulas in d, and other axes."""

import json

import pandas as pd
import pytest
import unforked
from toy_functions import cliff, descent

from hierfeat import InputError, fit, sweep
from hierfeat.sweeps.sweep import sweep_cells

GRID = {"d": [4, 8, 16], "n": "ladder(d,d**4,10)", "seed": [0, 1, 2]}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_tuning_with_stopping_gives_the_n_star_of_the_full_grid():
    settings = GRID | {"args": {"lr": [0.003, 0.01, 0.03, 0.1, 0.3, 1], "decay": [0, 1]}}
    full = unforked.sweep(descent, **settings, store="full")
    tune = {"over": ["args.lr", "args.decay"], "by": "validation_loss"}
    stop = {"metric": "test_loss", "threshold": 0.5}
    stopped = unforked.sweep(descent, **settings, tune=tune, stop=stop)
    assert len(stopped) < len(full)

    chosen = full.loc[full.groupby(["d", "n", "seed"])["validation_loss"].idxmin()]
    (by_hand,) = fit(chosen[["d", "n", "seed", "test_loss"]], "test_loss", 0.5)
    asked = {"tune_over": tune["over"], "tune_by": tune["by"]}
    for source, options in (("results", {}), (stopped, {}), ("full", asked), (full, asked)):
        (found,) = fit(source, "test_loss", 0.5, on_note=print, **options)
        assert [p.n_star for p in found.points] == [p.n_star for p in by_hand.points]
    assert by_hand.k is not None


@pytest.mark.slow
def test_it_warns_of_the_grids_edge_and_of_choosing_on_the_fitted_metric(capsys):
    tune = {"over": "args.lr", "by": "test_loss"}
    stop = {"metric": "test_loss", "threshold": 0.5}
    table = sweep(descent, **GRID, args={"lr": [2, 4, 8]}, tune=tune, stop=stop)
    (found,) = fit(table, "test_loss", 0.5, on_note=print)
    for text in (capsys.readouterr().err, " ".join(found.warnings)):
        assert "the very metric that is fitted" in text
        assert "grid's edge, its smallest value" in text


@pytest.mark.slow
def test_a_built_in_trainer_is_tuned_on_samples_that_count_in_n(cell):
    tune = {"over": "trainer.ridge", "by": "validation_mse"}
    small = {"trainer": "ntk", "d": 4, "n_test": 512, "target.power": 2}
    table = sweep(small, n=200, **{"trainer.ridge": [1e-3, 1e3]}, tune=tune)
    assert list(table["n"]) == [200, 200]
    assert list(table["tuned.validation_samples"]) == [20, 20]
    alone = sweep(small, n=180, **{"trainer.ridge": 1e-3}, store="alone")
    (found,) = fit("results", "test_mse", 0.1, on_note=print)
    assert list(found.curves.value) == list(alone["test_mse"])


def test_refining_bisects_a_sharp_transition():
    table = sweep(cliff, n=[16, 256, 4096, 65536, 2**20], stop={"threshold": 0.1, "refine": 2})
    assert list(table["n"]) == [16, 256, 512, 1024, 4096, 65536]


@pytest.mark.slow
def test_a_formula_is_one_setting_at_every_d():
    cells = sweep_cells(None, ["d=4,8", "network.m1=4*d", "noise=0.8/d"])
    assert [cell.values for cell in cells] == [
        {"network.m1": 16, "noise": 0.2},
        {"network.m1": 32, "noise": 0.1},
    ]
    table = sweep({"network.m1": "4*d"}, d=[4, 8], n=[32, 64], n_test=512)
    assert list(table["tuned.network.m1"]) == [16, 16, 32, 32]
    assert len(fit(table, "test_mse", 0.5)) == 1


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("tune.over=trainer.T", "needs both"),
        ("tune.over=network.m1 tune.by=validation_mse", "not swept"),
        ("tune.over=seed tune.by=validation_mse seed=0,1", "luckiest"),
        ("tune.over=network.m1 tune.by=loss network.m1=2,4", "not reported"),
        ("network.m1=d+1", "odd"),
        ("noise=1/(d-16)", "no value at d=16"),
        ("stop.refine=2", "needs a threshold"),
    ],
)
def test_bad_input(arguments, named):
    with pytest.raises(InputError, match=named):
        sweep_cells(None, arguments.split())


def test_another_axis_is_named_in_the_table_and_the_advice(cli):
    rows = [(16, r, n, r**3 / n) for r in (1, 2, 4) for n in (1, 10, 100, 1000)]
    table = pd.DataFrame(rows, columns=["d", "target.r", "n", "loss"])
    table.to_csv("table.csv", index=False)
    command = ["fit", "table.csv", "--metric=loss", "--threshold=0.5", "--axis=target.r"]
    (found,) = json.loads(cli(*command, "--json").stdout)
    assert found["k"] == pytest.approx(3)
    assert [(point["d"], point["x"]) for point in found["points"]] == [(16, 1), (16, 2), (16, 4)]
    result = cli(*command, "--where", "target.r=1,2")
    assert "n* ~ r^k" in result.stdout
    assert "Run next: target.r=3" in result.stderr
