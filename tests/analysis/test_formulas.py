"""Arithmetic in the columns, a law's variables, and outcomes that are 0 or 1."""

import numpy as np
import pandas as pd
import pytest

from hierfeat.analysis import Layout, read_curves
from hierfeat.analysis.tables.formulas import evaluate_names
from hierfeat.options.arithmetic import MISTAKES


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
