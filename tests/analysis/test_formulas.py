"""Arithmetic in the columns, a law's variables, and outcomes that are 0 or 1."""

import numpy as np
import pandas as pd
import pytest
from toy_functions import bools

from hierfeat import InputError, sweep
from hierfeat.analysis import Layout, fit, read_curves
from hierfeat.analysis.tables.formulas import evaluate_names
from hierfeat.cells.options.arithmetic import MISTAKES


def grid(**axes):
    axes = {"d": [8, 16, 32], "n": [2**i for i in range(4, 13)], "seed": range(3)} | axes
    return pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False)


def read(table, metric, **options):
    notes = []
    return read_curves(table, metric, on_note=notes.append, **options), " ".join(notes)


def test_names_keep_their_dots():
    values = {"target.r": np.array([1.0, 10.0]), "lambda": 2, "args.in": -3.0}
    found = evaluate_names("log10(target.r)*lambda + abs(args.in) + exp(0) + 1.e1", values.get)
    assert found == pytest.approx([14, 16])
    with pytest.raises(MISTAKES):
        evaluate_names("log(2, target.r)", values.get)
    assert list(values["target.r"]) == [1, 10]


def test_a_complex_step_gives_the_derivative():
    x = np.array([-2.0, 3.0]) + 1e-20j
    assert evaluate_names("abs(x)^3", lambda name: x).imag / 1e-20 == pytest.approx([-12, 27])


def test_variables_are_settings():
    table = grid().eval("loss = d**2/n").eval("width = 4*d").eval("seconds = d")
    assert "width changes with d" in read(table, "loss")[1]
    groups, notes = read(table, "loss", variables=["width", "seconds", "c", "d"])
    assert [(x.settings["width"], x.settings["seconds"]) for x in groups] == [
        (4 * d, d) for d in (8, 16, 32)
    ]
    assert not notes
    assert groups[0].columns == tuple(table.columns)
    assert not groups[0].binary


def test_a_variable_may_be_a_factor_of_n():
    table = grid(r=[1, 2]).rename(columns={"n": "alpha"}).eval("loss = d/alpha")
    groups, _ = read(table, "loss", layout=Layout(n="alpha*r"), variables=["r"])
    assert [x.group for x in groups] == [{"r": 1}, {"r": 2}]


@pytest.mark.parametrize("seeded", [False, True])
def test_every_run_is_kept(seeded):
    table = pd.concat([grid(), grid(n=[256], seed=range(20))], ignore_index=True)
    table = table.assign(seed=table.index) if seeded else table.drop(columns="seed")
    loss = table.d**2 / table.n * np.random.default_rng(0).lognormal(size=len(table))
    assert len(read(table.assign(loss=loss), "loss")[0][0].value) < len(table)
    (curves,), _ = read(table.assign(loss=loss), "loss", every_run=True)
    assert sorted(curves.value) == sorted(loss)
    (curves,), _ = read(table.assign(ok=1.0 * (loss < 1)), "ok", rising=True)
    assert curves.binary
    assert (len(curves.value), curves.value.sum()) == (len(table), (loss < 1).sum())


def saved(table, path):
    """Write a table in the format of the path's suffix."""
    if path.suffix == ".xlsx":
        pytest.importorskip("openpyxl")
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"about": ["d", "n"]}).to_excel(book, sheet_name="notes")
            table.to_excel(book, sheet_name="runs", index=False)
    elif path.suffix == ".parquet":
        pytest.importorskip("pyarrow")
        table.to_parquet(path)
    elif path.suffix == ".json":
        table.to_json(path, orient="split")
    elif path.suffix == ".jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        table.to_csv(path, index=False)
    return path


FORMATS = ["csv", "json", "jsonl", "parquet", "xlsx"]


@pytest.mark.parametrize("kind", ["bool", "boolean", "object", "TRUE FALSE", "Yes no", *FORMATS])
def test_true_and_false(kind, tmp_path):
    table = grid().eval("ok = n >= d**2")
    ok = table.ok.astype("boolean").mask(table.index == 0)
    if kind in FORMATS:
        source = saved(table.assign(ok=ok), tmp_path / f"runs.{kind}")
    elif " " in kind:
        source = table.assign(ok=ok.map(dict(zip((True, False), kind.split(), strict=True))))
    else:
        source = table if kind == "bool" else table.assign(ok=ok.astype(kind))
    (curves,), _ = read(source, "ok")
    assert curves.binary and curves.rising
    assert curves.missing == (kind != "bool")
    assert list(curves.value) == list(curves.n >= curves.d**2)
    (failures,), _ = read(source, "1-ok")
    assert failures.binary and not failures.rising


def test_false_among_losses_is_refused():
    table = grid().eval("loss = d/n").astype(str)
    table.loc[4, "loss"] = "False"
    with pytest.raises(InputError, match="row 4 has 'False'"):
        read(table, "loss")


def test_outcomes_without_a_seed_are_not_copies():
    table = grid().eval("ok = n >= d**2").drop(columns="seed")
    assert len(read(table, "ok")[0][0].value) == len(table)


def test_a_function_may_return_a_bool(tmp_path):
    store = tmp_path / "store"
    frame = sweep(bools, d=[4, 8, 16], n="ladder(4,1024,9)", store=store, cluster={"workers": 1})
    for source in (store, frame):
        for metric, threshold in (("plain", 1), ("ok", 1), ("error/zero", 0.5)):
            assert fit(source, metric, threshold, on_note=print)[0].k == pytest.approx(2)


@pytest.mark.parametrize("rising", [True, False])
@pytest.mark.parametrize("stopped", [True, False])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (0, 0.3), (0.5, 0.8)])
def test_the_direction_of_a_chance(rising, stopped, low, high):
    table = grid(seed=range(40))
    chance = low + (high - low) / (1 + (table.d**2 / table.n) ** 2)
    table["ok"] = np.random.default_rng(0).random(len(table)) < chance
    if stopped:
        curve = [table.d, table.seed]
        twice = table.ok & table.ok.groupby(curve).shift(fill_value=False)
        table = table[twice.groupby(curve).cumsum() - twice == 0]
    assert read(table.assign(ok=table.ok == rising), "ok")[0][0].rising == rising


def test_a_constant_chance_has_no_direction():
    table = grid(seed=range(40))
    with pytest.raises(InputError, match="--direction"):
        read(table.assign(ok=np.random.default_rng(0).random(len(table)) < 0.5), "ok")


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_metric_is_arithmetic(suffix, tmp_path):
    table = grid().eval("trials = 100 + seed + d").eval("wrong = trials * d**2 / n")
    (curves,), notes = read(saved(table, tmp_path / f"runs.{suffix}"), "wrong/trials")
    assert (curves.metric, curves.group, notes) == ("wrong/trials", {}, "")
    assert curves.value == pytest.approx(curves.d**2 / curves.n)


def test_a_column_wins_over_arithmetic():
    table = grid().assign(**{"val/acc": lambda x: np.where(x.n > x.d**2, 0.7, 0.1)})
    assert set(read(table, "1-Val/Acc")[0][0].value) == {0.3, 0.9}
    assert set(read(table.assign(val=1, acc=2), "val/acc")[0][0].value) == {0.1, 0.7}


def test_a_division_by_zero_is_no_divergence():
    table = grid(seed=[0]).eval("a = d**2/n").assign(b=1.0, diverged=0)
    table.loc[0, ["a", "diverged"]] = np.nan, 1
    table.loc[1, "b"] = np.inf
    table.loc[2, "b"] = 0
    table.loc[3, "a"] = np.nan
    (curves,), notes = read(table, "a/b")
    assert list(curves.n[np.isinf(curves.value)]) == [16, 32]
    assert curves.missing == 2
    assert "division by zero, count as missing: 1, from row 2 (a=1, b=0)" in notes
    assert "division" not in read(table, "a/b", where={"d": 16})[1]


@pytest.mark.parametrize(
    ("metric", "message"),
    [("1-los", "no column 'los'"), ("loss/", "neither"), ("1+1", "neither"), ("f(d)", "neither")],
)
def test_a_bad_metric(metric, message):
    with pytest.raises(InputError, match=message):
        read(grid().eval("loss = d/n"), metric)
