import re
from pathlib import Path

import pandas as pd
import pytest

from hierfeat.cli.figures import DRAWINGS
from hierfeat.cli.main import main

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.slow
def test_the_committed_results_redraw_and_give_the_results_pages_table(tmp_path):
    assert main(["figures", "--from", str(DOCS / "figures/results.csv"), "-o", str(tmp_path)]) == 0
    for name in DRAWINGS:
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    row = "| Algorithm 1 | 2 | test MSE | 0.3 | 8 to 32 | 3.55 | 3.15 to 3.94 | 4 |"
    assert row in (tmp_path / "exponents.md").read_text()
    exponents, crossings = (tmp_path / "separation.md").read_text().split("\n\n")
    assert "| Algorithm 1 | 8 to 32 | 3.17 | 2.84 to 3.49 | 4 |" in exponents
    # The page has Algorithm 1 and the predictions from `descent`.
    rows = [x for x in crossings.splitlines() if not re.search("Algorithm 1|predicted", x)]
    assert len(rows) == 8 and "\n".join(rows) in (DOCS / "results.md").read_text()


@pytest.mark.slow
def test_another_threshold_gives_the_predicted_ntk_another_exponent(tmp_path, monkeypatch):
    monkeypatch.setattr("hierfeat.cli.figures.save_figure", lambda *_: [])
    source = ["--from", str(DOCS / "figures/results.csv"), "-o", str(tmp_path)]
    assert main(["figures", "separation", "--threshold", "0.3", *source]) == 0
    table = (tmp_path / "separation.md").read_text()
    assert float(re.search(r"NTK \(predicted\) \| 8 to 32 \| ([\d.]+)", table)[1]) < 5


@pytest.mark.fresh
@pytest.mark.slow
def test_it_runs_what_is_missing_then_only_redraws_and_keeps_other_figures_rows(cli, tmp_path):
    def records():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("results/records/*/*")}

    assert cli("figures", "reconstruction", "-o", "out").returncode == 0
    before = records()
    assert cli("figures", "reconstruction", "-o", "out").returncode == 0
    assert records() == before
    small = ["d=4,8", "n=64,256", "seed=0", "network.m1=16", "n_test=256"]
    assert cli("figures", "learning_curves", *small, "-o", "out").returncode == 0
    table = pd.read_csv(tmp_path / "out/results.csv")
    assert table["figure"].value_counts().to_dict() == {"reconstruction": 9, "learning_curves": 8}
    assert table["versions"].str.contains("torch=").all()


def test_the_paper_scale_has_the_papers_widths_and_seeds(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["figures", "learning_curves", "--scale", "paper", "--dry-run", "-o", "out"]) == 0
    output = capsys.readouterr().out
    assert "270 cells" in output
    assert max(map(float, re.findall(r"([\d.]+) GB", output))) > 3 * 8 * 10_000**2 / 1e9
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["curves"], "learning_curves"),
        (["--from", "missing.csv"], "missing.csv"),
        (["--from", str(DOCS / "store.md")], "store.md"),
        (["reconstruction", "target.power=2,4"], "hierfeat sweep"),
        (["learning_curves", "trainer=single_feature"], "hierfeat sweep"),
        (["transfer", "--threshold", "0.1"], "no effect"),
        (["separation", "--threshold", "0"], "above 0"),
        (["transfer", "d=10"], "multiple of 4"),
    ],
)
def test_bad_input(tmp_path, capsys, monkeypatch, arguments, named):
    monkeypatch.chdir(tmp_path)
    assert main(["figures", *arguments, "-o", "out"]) == 2
    assert named in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_typed_keys_win_over_the_papers_scale(tmp_path, capsys):
    keys = ["seed=range(2)", f"store={tmp_path}"]
    assert main(["figures", "reconstruction", "--scale", "paper", *keys, "--dry-run"]) == 0
    assert "6 cells" in capsys.readouterr().out
