"""Tables as experiments and trackers leave them."""

import io
import json
import sys

import numpy as np
import pandas as pd
import pytest

from hierfeat.analysis import Layout, fit
from hierfeat.errors import InputError


@pytest.fixture
def table(power_law, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return power_law(noise=0.2).rename(columns={"test_mse": "loss"})


def k(source, **layout):
    (found,) = fit(source, "loss", 0.3, layout=Layout(**layout), on_note=print)
    return pytest.approx((found.k, found.k_low, found.k_high))


def same(source, table, **layout):
    return k(source, **layout).expected == k(table)


def test_n_as_a_ratio(table):
    ratios = table.assign(alpha=table.n / table.d**2).drop(columns="n")
    assert same(ratios, table, n="alpha*d**2")
    assert same(ratios.rename(columns={"alpha": "cfg.alpha"}), table, n="1.0*cfg.alpha*d**2")
    (found,) = fit(ratios, "loss", 0.3, layout=Layout(n="alpha"))
    assert "--n-column 'alpha*d'" in found.warnings[0]
    with pytest.raises(InputError, match="no column 'beta'"):
        k(ratios, n="beta*d")
    with pytest.raises(InputError, match="arithmetic"):
        k(ratios, n="exit(alpha)")


def test_a_row_for_each_epoch(table):
    rng = np.random.default_rng(0)
    runs = pd.concat([table.assign(lr=0.1), table.assign(lr=1, loss=table.loss / 2)])
    epochs = pd.concat(
        runs.assign(epoch=e, step=50 * e, loss=runs.loss + 10 - e, train=rng.random(len(runs)))
        for e in (10, 2, 9)
    )
    found = fit(epochs, "loss", 0.3, layout=Layout(last="epoch"), on_note=print)
    expected = fit(runs, "loss", 0.3)
    assert [(f.group, f.k) for f in found] == [(f.group, pytest.approx(f.k)) for f in expected]


def test_a_run_that_ends_in_nan_is_not_given_an_earlier_value(table):
    epochs = pd.concat([table.assign(epoch=1), table.assign(epoch=2)], ignore_index=True)
    epochs.loc[len(table), "loss"] = np.nan
    assert (
        fit(epochs, "loss", 0.3, layout=Layout(last="epoch"), on_note=print)[0].curves.missing == 1
    )


def independent_runs(rng, repeats=5):
    d, n = np.meshgrid([8, 12, 16, 24, 32], 2.0 ** np.arange(3, 14), np.arange(repeats))[:2]
    loss = 0.3 * np.sqrt(d**2 / n) * np.exp(0.2 * rng.standard_normal(d.shape))
    return pd.DataFrame({"d": d.ravel(), "n": n.ravel(), "loss": loss.ravel()})


@pytest.mark.slow
@pytest.mark.parametrize("seeds", ["fresh", "none"])
def test_the_interval_keeps_its_coverage_on_independent_runs(seeds):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(100):
        runs = independent_runs(rng).sample(frac=0.9, random_state=rng).sort_values("loss")
        runs = runs.assign(seed=np.arange(len(runs))) if seeds == "fresh" else runs
        (found,) = fit(runs, "loss", 0.3, on_note=lambda note: None)
        covered += found.k_low < 2 < found.k_high
        assert found.k_high - found.k_low < 3
    assert covered >= 90


def test_repeats_that_another_column_may_explain_need_a_word(table):
    runs = independent_runs(np.random.default_rng(0))
    timed = runs.assign(time=np.arange(len(runs)))
    with pytest.raises(InputError, match="--repeats"):
        k(timed)
    assert same(timed[::-1], runs, repeats=True)


def test_several_files_a_folder_and_names(table, tmp_path):
    for d, part in table.groupby("d"):
        (tmp_path / f"runs/d{d}").mkdir(parents=True)
        part.drop(columns="d").to_csv(f"runs/d{d}/out_a.csv", index=False)
        part.rename(columns=str.upper).to_csv(f"runs/{d}.tsv", sep="\t")
    (tmp_path / "runs/notes.txt").write_text("no table")
    assert same("runs", table)
    assert same("runs", table, name_pattern="d{d}/out_*.csv")
    assert same(sorted(tmp_path.glob("runs/*/*.csv")), table, name_pattern="d{d}/*")
    for source, pattern, named in [
        ("runs", "x{d}.csv", "none of its files"),
        ("runs/8.tsv", "x{d}.csv", "doesn't match"),
        ("runs", "{seed}.tsv", "not in its rows"),
    ]:
        with pytest.raises(InputError, match=named):
            k(source, name_pattern=pattern)
    (tmp_path / "runs/8.tsv").write_text("d,n,seed,loss\n8,x,0,1")
    with pytest.raises(InputError, match=r"line 2 of runs/8\.tsv"):
        k("runs")


def test_standard_input(table, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(table.to_csv().encode())))
    assert same("-", table)


def prefixed(table, settings, metrics):
    return table.rename(columns=lambda x: (metrics if x == "loss" else settings) + x)


def noise(table, *names):
    rng = np.random.default_rng(0)
    return {name: rng.integers(3, size=len(table)) for name in names}


def workbook(table):
    with pd.ExcelWriter(file := io.BytesIO(), engine="openpyxl") as writer:
        pd.DataFrame({"about": ["my runs"]}).to_excel(writer, sheet_name="notes")
        table.to_excel(writer, sheet_name="runs", startrow=2)
    return file.getvalue()


def crashed(table):
    return pd.concat([table.assign(State="finished"), table[:9].assign(State="crashed", loss=0)])


SAVINGS = {
    "W&B": lambda t: crashed(
        t.assign(Name=t.index, **noise(t, "Created", "Runtime", "Sweep"))
    ).to_csv(index=False),
    "W&B's API": lambda t: pd.DataFrame(
        {"summary": {"loss": r.pop("loss"), "_runtime": i % 3}, "config": r, "name": f"run-{i}"}
        for i, r in enumerate(t.to_dict("records"))
    ).to_csv(),
    "MLflow": lambda t: (
        prefixed(t, "params.", "metrics.")
        .assign(run_id=t.index, **noise(t, "experiment_id", "metrics.steps", "tags.mlflow.user"))
        .to_csv(index=False)
    ),
    "Ray": lambda t: (
        prefixed(t, "config/", "")
        .assign(trial_id=t.index, **noise(t, "training_iteration", "pid", "hostname"))
        .to_csv(index=False)
    ),
    "Parquet": lambda t: t.set_index(["d", "n"]).to_parquet(),
    "Excel": workbook,
    "wrapped": lambda t: json.dumps({"name": "x", "out": {"results": t.to_dict("records")}}),
    "lists": lambda t: json.dumps(t.to_dict("list") | {"widths": [1, 2]}),
} | {
    orient: lambda t, orient=orient: t.to_json(orient=orient)
    for orient in ("columns", "index", "split", "table")
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_format_gives_the_clean_tables_exponent(table, tmp_path, saving):
    content = SAVINGS[saving](table)
    (tmp_path / "t").write_bytes(content.encode() if isinstance(content, str) else content)
    assert same("t", table)


def test_a_missing_optional_library_is_named(table, tmp_path, monkeypatch):
    (tmp_path / "t.xlsx").write_bytes(workbook(table))
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match="pip install openpyxl"):
        k("t.xlsx")
