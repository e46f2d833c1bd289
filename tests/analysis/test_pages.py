"""Figures for a paper: their width, labels and style, the histories, and the report's sources."""

import html
import itertools
import json
import re
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image

from hierfeat import InputError, sweep
from hierfeat.analysis import draw_figures, draw_histories, fit, fit_beta, fit_laws
from hierfeat.analysis.output.labels import read_labels
from hierfeat.cells.cell import Cell
from hierfeat.cli import figures as figures_command
from hierfeat.store.kept import save_arrays
from hierfeat.store.records import Record, Store

ROOT = Path(__file__).parents[2]
MSE = ("--metric", "test_mse", "--threshold", 0.3)
LONG = "my_package.experiments.attention_with_a_very_long_name_indeed.run"


def shown_ticks(axis):
    low, high = sorted(axis.get_view_interval())
    ticks = [*axis.get_major_ticks(), *axis.get_minor_ticks()]
    return [x.label1 for x in ticks if x.label1.get_visible() and low <= x.get_loc() <= high]


def assert_whole(figure, width):
    """At the resolution of the files, no text or legend leaves the figure or covers another."""
    assert figure.get_figwidth() == width
    figure.set_dpi(200)
    figure.draw_without_rendering()
    texts, legends = list(figure.texts), list(figure.legends)
    for axes in figure.axes:
        texts += [axes.title, axes.xaxis.label, axes.yaxis.label]
        texts += [*shown_ticks(axes.xaxis), *shown_ticks(axes.yaxis)]
        legends += filter(None, [axes.get_legend()])
        assert axes.bbox.height > 0.6 * figure.dpi
    parts = [*legends, *(text for text in texts if text.get_text())]
    boxes = {part: part.get_window_extent().padded(-1) for part in parts}
    for part, box in boxes.items():
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), part
    assert not [(a, b) for a, b in itertools.combinations(parts, 2) if boxes[a].overlaps(boxes[b])]


def legend(figure):
    return [" ".join(text.get_text().split()) for text in figure.legends[0].texts]


@pytest.fixture
def one_figure(power_law):
    """Fits that give a single figure, as each takes a second to draw."""
    parts = (power_law(d=[8], method=name, lr=0.1 * len(name)) for name in ("a", "bb"))
    return fit_beta(pd.concat(parts), "test_mse")


@pytest.mark.slow
def test_nothing_is_clipped_in_a_column(draw, power_law):
    table = pd.concat(
        power_law(k, d=(8, 9, 16), seeds=8, noise=0.5, method=name)
        for k, name in ((3, LONG), (3.5, "$x^$ & 50% of " + "W" * 30))
    ).rename(columns={"test_mse": (metric := "excess_risk_on_the_held_out_validation_set")})
    law = "a*d**3*log(d)+b*d**2*sqrt(d)+3*d"
    fits = [*fit_laws(table, metric, 0.3, law), *fit_beta(table, metric)]
    figures = draw_figures(fits, width=3.25)
    rates = fit(table.query("d == 8"), metric, 0.3, success_rate=0.7)
    figures["success_rates"] = draw(rates, "success_rates", width=3.25)["success_rates"]
    assert len(figures) == 7
    for figure in figures.values():
        assert_whole(figure, 3.25)
    assert LONG in "".join(legend(figures["scaling"])).replace(" ", "")


@pytest.mark.slow
@pytest.mark.parametrize("width", [3.25, 7])
@pytest.mark.parametrize(("name", "count"), [("results", 6), ("atlas", 1), ("descent", 1)])
def test_nor_in_the_papers_figures(command, monkeypatch, tmp_path, name, count, width):
    drawn = []
    monkeypatch.setattr(figures_command, "save_figure", lambda x, *_: drawn.append(x) or [])
    method = "Learned link" if name == "atlas" else "Algorithm 1"
    label = [name, "--label", f"{method}=Ours"] if count == 1 else ["--label", "layerwise=Ours"]
    source = ["--from", ROOT / f"docs/figures/{name}.csv", "-o", tmp_path]
    assert command("figures", *label, *source, "--width", width)[0] == 0
    assert len(drawn) == count
    for figure in drawn:
        assert_whole(figure, width)
    texts = " ".join(x.get_text() for f in drawn for x in f.findobj(matplotlib.text.Text))
    assert "Ours" in texts and method not in texts


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("lr=rate", {"lr": "rate"}),
        ("lr=0.1=slow", {"lr=0.1": "slow"}),
        ("lr=0.1=η = 1/10", {"lr=0.1": "η = 1/10"}),
        ("a=p = 4", {"a": "p = 4"}),
    ],
)
def test_either_side_of_a_label_may_hold_an_equals_sign(word, expected):
    assert read_labels([word], ["a", "lr", "lr=0.1"]) == expected


def test_labels_rename_a_group_or_its_parts_and_stay_text(one_figure):
    labels = {"a lr=0.1": "$5 & $6", "bb": "_Deep", "lr": "η", "test_mse": "risk $^$"}
    figure = draw_figures(one_figure, labels=labels)["beta"]
    assert [x.partition(":")[0] for x in legend(figure)] == [r"\$5 & \$6", "_Deep η=0.2"]
    assert figure.axes[0].get_ylabel() == r"risk \$^\$"
    with pytest.raises(InputError, match="no 'c' to label"):
        draw_figures(one_figure, labels={"c": "x"})


def test_labels_reach_the_tables_that_people_read(store, command):
    words = ["--label", "layerwise=Ours & 5% $β$", "--label", "ntk_predicted=NTK"]
    latex = command("fit", store.path, *MSE, *words, "--format", "latex")[1]
    assert "\n" + r"Ours \& 5\% \$$\beta$\$ & " in latex and "\nNTK (predicted) & " in latex
    assert "k minus that of Ours & 5%" in command("fit", store.path, *MSE, *words)[1]
    assert "\nOurs" in command("fit", store.path, "--metric", "test_mse", "--beta", *words)[1]
    entries = json.loads(command("fit", store.path, *MSE, *words, "--json")[1])
    assert entries[0]["group"] == {"trainer": "layerwise"}


def test_the_callers_rcparams_are_kept_and_a_style_comes_first(one_figure):
    own = {"font.size": 12, "font.family": "serif", "figure.figsize": (4, 3), "lines.linewidth": 3}
    own["axes.prop_cycle"] = matplotlib.cycler(color=["#111111", "#222222"])
    with matplotlib.rc_context(own):
        before = matplotlib.rcParams.copy()
        figure = draw_figures(one_figure, style={"lines.linewidth": 2})["beta"]
        assert dict.items(matplotlib.rcParams) == dict.items(before)
    label, handles = figure.axes[0].xaxis.label, figure.legends[0].legend_handles
    assert (label.get_fontsize(), label.get_family(), figure.get_figwidth()) == (12, ["serif"], 4)
    assert [(x.get_color(), x.get_lw()) for x in handles] == [("#111111", 2), ("#222222", 2)]
    assert not figure.axes[0].spines["top"].get_visible()  # ours, where they have no wish


def test_a_command_takes_a_style_file_and_not_the_matplotlibrc(power_law, command, tmp_path):
    power_law(d=[8]).to_csv(table := tmp_path / "t.csv", index=False)
    (style := tmp_path / "s.mplstyle").write_text("savefig.dpi: 100\nsavefig.bbox: tight\n")
    options = ["--metric", "test_mse", "--beta", "--figures", tmp_path, "--width", 3.25]
    with matplotlib.rc_context({"figure.facecolor": "red"}):
        assert command("fit", table, *options, "--style", style)[0] == 0
    with Image.open(tmp_path / "beta.png") as image:
        assert (image.width, image.getpixel((0, 0))) == (325, (255, 255, 255, 255))
    assert b"/MediaBox [ 0 0 234 " in (tmp_path / "beta.pdf").read_bytes()


def test_usetex_without_latex_still_draws(one_figure, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with matplotlib.rc_context({"text.usetex": True}):
        figure = draw_figures(one_figure)["beta"]
    assert not figure.axes[0].xaxis.label.get_usetex()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("dvipng"), reason="needs LaTeX and dvipng")
def test_text_stays_text_for_tex(one_figure, tmp_path):
    labels = {"a": r"5% $x_1 \input{η}", "bb": "√ #"}
    figure = draw_figures(one_figure, labels=labels, style={"text.usetex": True})["beta"]
    first, second = figure.legends[0].texts
    assert first.get_text().startswith(r"5\% \$x\_1 \textbackslash{}input\{$\eta$\}")
    assert (first.get_usetex(), second.get_usetex()) == (True, False)
    figure.savefig(tmp_path / "f.png")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--width 3", "--figures DIR"),
        ("--figures out --width 0", "inches"),
        ("--figures out --width nan", "inches"),
        ("--figures out --style missing.mplstyle", "No such file"),
        ("--figures out --colour-by d", "keep=history"),
        ("--label nothing=x", "'layerwise'"),
        ("--label layerwise", "OLD=NEW"),
    ],
)
def test_bad_options(store, command, options, message, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    status, out, error = command("fit", store.path, *MSE, *options.split())
    assert (status, out, len(error.splitlines())) == (2, "", 2)
    assert message in error and not Path("out").exists()


@pytest.fixture
def histories(tmp_path):
    """The loss is lr + n + seed/10. Only one of the rates was run at the largest n."""
    store = Store(tmp_path / "kept")
    store.create()
    for lr, n, seed in itertools.product((0.25, 0.5, 0.75), (16, 32, 64), (0, 1)):
        if n < 64 or lr == 0.5:
            config = {"d": 4, "n": n, "seed": seed, "args": {"lr": lr}, "function": {}}
            cell = Cell(config | {"choices": {"function": "mine.run"}})
            store.write(Record(cell.id, cell.config, {"error": 1 / n}))
            arrays = {"step": np.array([0, 9]), "loss": np.full(2, lr + n + seed / 10)}
            save_arrays(store.kept_path(cell.id, "history"), arrays)
    return store.path


def losses(figure: Figure):
    """The loss of the line that has each legend entry's colour, in the first panel."""
    lines = [line for line in figure.axes[0].lines if len(line.get_ydata())]
    drawn = {to_hex(line.get_color()): line.get_ydata()[0] for line in lines}
    handles = figure.legends[0].legend_handles
    return {x: drawn[to_hex(y.get_color())] for x, y in zip(legend(figure), handles, strict=True)}


def test_histories_are_coloured_by_the_key_that_was_swept(histories):
    figure = draw_histories(histories, width=3.25, labels={"args.lr": "η"})
    assert losses(figure) == {"η=0.25": 32.25, "η=0.5": 32.5, "η=0.75": 32.75}
    assert figure.axes[0].get_title() == "mine.run d=4 n=32"
    assert_whole(figure, 3.25)
    figure = draw_histories(histories, where={"args.lr": 0.5})
    assert losses(figure) == {"n=16": 16.5, "n=32": 32.5, "n=64": 64.5}
    figure = draw_histories(histories, "seed", where={"n": 16})
    assert losses(figure) == pytest.approx({"seed=0": 16.25, "seed=1": 16.35})
    assert len(figure.axes) == 3
    with pytest.raises(InputError, match="no column 'rate'"):
        draw_histories(histories, "rate")


@pytest.mark.slow
def test_histories_are_saved_as_files(histories, command, tmp_path):
    options = [
        "--metric",
        "error",
        "--beta",
        "--figures",
        tmp_path,
        "--label",
        "loss=training loss",
    ]
    assert "wrote: beta, histories" in command("fit", histories, *options)[2]
    assert (tmp_path / "histories.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.usefixtures("report_without_figures")
def test_the_report_has_the_commands_and_each_version_of_the_code(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lab").mkdir()
    Path("lab/__init__.py").write_text("")
    Path("lab/parts.py").write_text("SCALE = 1  # </pre><script>")
    source = "from lab.parts import SCALE\ndef run(d, n):\n    return SCALE * d / n  # {}"
    Path("reported.py").write_text(source.format("first"))
    typed = ["sweep", "function=reported.run", "d=4", "n=ladder(8,32,2)", "cluster.workers=1"]
    assert command(*typed)[0] == command(*typed)[0] == command(*typed, "--dry-run")[0] == 0
    Path("reported.py").write_text(source.format("second"))
    sweep(function="reported.run", d=4, n=8)
    Path("reported.py").write_text("never run")
    Path("results/commands/damaged.json").write_text("{")
    assert command("report", "results", "--threshold", 0.3, "-o", "r.html")[0] == 0
    page = Path("r.html").read_text()
    assert len(re.findall(r"<p>reported.py, version \w{12}</p>", page)) == 2 and "SCALE" not in page
    assert command("report", "results", "--threshold", 0.3, "--code", "-o", "r.html")[0] == 0
    page = Path("r.html").read_text()
    assert "<script>" not in page and "never run" not in page and "damaged.json is" in page
    first, second = re.search(r"<pre>(hierfeat sweep.*?)</pre>", page, re.S)[1].splitlines()
    line = "hierfeat sweep function=reported.run d=4 'n=ladder(8,32,2)' cluster.workers=1"
    assert html.unescape(first) == line and second.startswith("# from")
    files = re.findall(r"<summary>(\S+), version \w{12}</summary><pre>(.*?)</pre>", page, re.S)
    assert sorted((name, html.unescape(text)) for name, text in files) == [
        ("lab/parts.py", "SCALE = 1  # </pre><script>"),
        ("reported.py", source.format("first")),
        ("reported.py", source.format("second")),
    ]
