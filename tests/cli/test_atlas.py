import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from hierfeat.analysis.paper import atlas
from hierfeat.cells.options.formulas import mentions_d
from hierfeat.cli.main import main

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.slow
@pytest.mark.parametrize(("figure", "page"), [("atlas", "atlas.md"), ("descent", "results.md")])
def test_the_committed_results_redraw_and_give_the_manuals_table(tmp_path, figure, page):
    source = ["--from", str(DOCS / f"figures/{figure}.csv"), "-o", str(tmp_path)]
    assert main(["figures", *source]) == 0
    assert (tmp_path / f"{figure}.png").read_bytes().startswith(b"\x89PNG")
    tables = (tmp_path / f"{figure}.md").read_text()
    assert tables in (DOCS / page).read_text()
    rows = tables.split("\n\n")[0].splitlines()
    assert len(rows) == sum(entry.figure == figure for entry in atlas.entries()) + 2


@pytest.mark.slow
def test_every_entry_is_valid_anywhere_and_has_no_cap_or_formula(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["figures", "atlas", "descent", "--dry-run", f"store={tmp_path / 'store'}"]) == 0
    listed = capsys.readouterr().out
    for entry in atlas.entries():
        assert entry.name in listed
        assert not {"trainer.max_steps", "trainer.length"} & set(entry.settings)
        assert not any(mentions_d(entry.settings.get(f"trainer.{x}")) for x in ("lr", "batch_size"))
    assert not (tmp_path / "store").exists()


def test_an_entry_that_never_crossed_is_drawn_without_points(tmp_path):
    (path := tmp_path / "descent.csv").write_text(f"{','.join(atlas.COLUMNS)}\ntwo_layers,,,,,\n")
    assert main(["figures", "descent", "--from", str(path), "-o", str(tmp_path)]) == 0
    assert "| crosses at none | none |" in (tmp_path / "descent.md").read_text()


def test_a_file_of_an_earlier_release_redraws(tmp_path):
    rows = [
        f"sgd_3,{d},{n * d**2},{seed},{value},0.1,16"
        for d in (32, 64, 128)
        for seed in range(3)
        for n, value in ((1, 0.25), (2, 0.75 + seed / 20))
    ]
    (tmp_path / "old.csv").write_text("\n".join(["entry,d,n,seed,value,lr,batch_size", *rows]))
    assert main(["figures", "atlas", "--from", str(tmp_path / "old.csv"), "-o", str(tmp_path)]) == 0
    assert "| 32 to 128 | 2.00 |" in (tmp_path / "atlas.md").read_text()


@pytest.mark.parametrize(
    ("column", "given", "goal"), [(None, None, 0.3), ("0.4", None, 0.4), ("0.4", 0.25, 0.25)]
)
def test_a_file_is_read_at_the_threshold_that_it_was_run_at(column, given, goal):
    rows = [
        ["polynomial_feature", d, n * d**3, 0, 1 / n, ""] for d in (4, 8, 16) for n in (1, 2, 4, 8)
    ]
    table = pd.DataFrame(rows, columns=atlas.COLUMNS).astype(str)
    text = atlas.atlas_table(table.assign(threshold=column) if column else table, given)
    assert f"| MSE {goal} | 4 to 16 | 3.00 |" in text and f"| {16**3 / goal:,.0f} |" in text


def test_a_threshold_can_follow_d():
    rows = [
        ["random_hierarchy", d, n * d**3, 0, (1 - 1 / d) / n, ""]
        for d in (4, 8, 16)
        for n in (4, 8, 16)
    ]
    table = pd.DataFrame(rows, columns=atlas.COLUMNS).astype(str).assign(threshold="0.1*(1-1/d)")
    text = atlas.atlas_table(table)
    assert "| error 0.1·(1-1/d) | 4 to 16 | 3.00 |" in text and "| 40,960 |" in text


@pytest.mark.parametrize(
    ("low", "high", "at_most", "verdict"),
    [
        (1.75, 2.3, False, "agrees"),
        (1.6, 2.3, False, "too wide"),
        (1.4, 1.6, False, "below"),
        (1.4, 1.6, True, "under the bound"),
        (2.1, 2.3, True, "above"),
    ],
)
def test_only_a_narrow_interval_agrees(low, high, at_most, verdict):
    entry = replace(atlas.entries()[0], theory=2, at_most=at_most)
    found = SimpleNamespace(k_low=low, k_high=high, fits_badly=False)
    assert atlas._verdict(entry, found) == verdict


@pytest.mark.slow
def test_entries_that_share_a_launch_keep_their_own_rows(tmp_path, monkeypatch):
    by_name = {entry.name: entry for entry in atlas.entries()}
    keys = {"d": [64, 128, 256], "trainer.lr": "interval(0.01,0.3)"}
    tuned = replace(by_name["sgd_1"], settings=by_name["sgd_1"].settings | keys)
    keys = {"d": [8, 16, 32], "trainer.lr": 0.01}
    fixed = replace(by_name["sgd_2"], settings=by_name["sgd_2"].settings | keys)
    monkeypatch.setattr(atlas, "entries", lambda threshold=None: [fixed, tuned])
    monkeypatch.setattr(atlas, "PRECISION", 5)
    monkeypatch.chdir(tmp_path)
    assert main(["figures", "atlas"]) == 0
    rows = dict(list(pd.read_csv("figures/atlas.csv").groupby("entry")))
    assert set(rows["sgd_2"]["d"]) == {8, 16, 32}
    assert rows["sgd_2"]["lr"].isna().all()
    assert rows["sgd_1"].groupby("d")["lr"].nunique().to_dict() == {64: 1, 128: 1, 256: 1}
    assert "64 to 256" in Path("figures/atlas.md").read_text()


@pytest.mark.slow
def test_detached_parts_run_in_turn_and_are_drawn_later(tmp_path, monkeypatch):
    first = next(entry for entry in atlas.entries() if entry.name == "sgd_2")
    first = replace(first, settings=first.settings | {"d": [8, 16, 32], "trainer.lr": 0.01})
    second = replace(first, name="other", threshold=0.9 * first.threshold)
    second = replace(second, settings=second.settings | {"trainer.lr": 0.02})
    monkeypatch.setattr(atlas, "entries", lambda threshold=None: [first, second])
    monkeypatch.setattr(atlas, "PRECISION", 5)
    monkeypatch.chdir(tmp_path)
    assert main(["figures", "atlas", "--detach"]) == 0 and not Path("figures/atlas.csv").exists()
    assert main(["figures", "atlas"]) == 0
    assert set(pd.read_csv("figures/atlas.csv")["entry"]) == {"sgd_2", "other"}
    boards = sorted(Path().glob("results/launches/*/*/board/0.jsonl"))
    earlier, later = (re.findall(r'"time": ([\d.]+)', x.read_text()) for x in boards)
    assert float(earlier[-1]) < float(later[0])
