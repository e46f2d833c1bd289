"""However a table spells infinity, the run diverged."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

from hierfeat.analysis import fit
from hierfeat.analysis.importing.table import import_table
from hierfeat.analysis.tables.columns import Query

RUNS = pd.DataFrame({"d": 8, "n": [4, 8, 16], "seed": 0})
SPELLINGS = ["inf", "-inf", "Infinity", "-Infinity", "+INF", "∞", "-∞", "−∞", sys.float_info.max]


def in_dicts(runs, losses):
    summaries = [f"{{'note': 'a: inf', 'ok': true, 'loss': {loss}}}" for loss in losses]
    return pd.DataFrame({"config": map(str, runs.to_dict("records")), "summary": summaries})


def losses(source):
    return import_table(source, Query("loss"), print).frame.filter(regex="loss$").squeeze()


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet", "xlsx"])
def test_in_a_file(tmp_path, suffix):
    cells = ["0.5", *map(str, SPELLINGS)]
    table = pd.DataFrame({"d": 8, "n": range(1, len(cells) + 1), "loss": cells})
    path = tmp_path / f"runs.{suffix}"
    if suffix in ("parquet", "xlsx"):
        pytest.importorskip({"parquet": "pyarrow", "xlsx": "openpyxl"}[suffix])
    getattr(table, f"to_{suffix.replace('xlsx', 'excel')}")(path)
    assert list(losses(path).abs()) == [0.5] + [np.inf] * len(SPELLINGS)


@pytest.mark.parametrize("value", [np.inf, -np.inf, sys.float_info.max])
def test_as_a_number(tmp_path, value):
    table = RUNS.assign(loss=[0.5, value, 0.1])
    (path := tmp_path / "runs.json").write_text(json.dumps(table.to_dict("records")))
    for source in (table, path):
        assert list(losses(source).abs()) == [0.5, np.inf, 0.1]


@pytest.mark.parametrize("text", [*SPELLINGS[:7], "'Infinity'", "np.float64(inf)"])
def test_in_a_trackers_dicts(text):
    found = losses(in_dicts(RUNS, [0.5, text, "nan"])).abs()
    assert np.array_equal(found, [0.5, np.inf, np.nan], equal_nan=True)


def test_among_successes_and_failures():
    assert list(losses(RUNS.assign(loss=["True", "Infinity", "False"]))) == [1, np.inf, 0]


@pytest.mark.parametrize("state", ["finished", "crashed"])
def test_runs_that_diverge_below_d_squared_give_a_k_of_two(state):
    grid = [(d, 2**i, seed) for d in (8, 16, 32, 64) for i in range(2, 16) for seed in range(3)]
    runs = pd.DataFrame(grid, columns=["d", "n", "seed"])
    loss = np.select([runs.n <= runs.d, runs.n < runs.d**2], [runs.d / runs.n, np.inf], 0.01)
    states = np.where(np.isinf(loss), state, "finished")
    table = in_dicts(runs, loss).assign(name="run", state=states, created="May")
    (found,) = fit(table, "loss", 0.1)
    assert np.isinf(found.curves.value).sum() == np.isinf(loss).sum()
    assert found.k == pytest.approx(2, abs=0.05)
