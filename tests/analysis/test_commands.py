import csv
import io
import json
import subprocess
import sys
from html.parser import HTMLParser

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hierfeat.analysis import fit
from hierfeat.analysis.output.summary import TABLES
from hierfeat.analysis.tables.spelling import defuse, restore
from hierfeat.store.records import Failure, Store

MSE = ("--metric", "test_mse", "--threshold", 0.3)
LABELS = ["<b>", "=1+1", "$x_1", "$x^$", "_a_b%"]
FAILURE = Failure("ab", {"d": 8, "n": 4, "seed": 0, "choices": {}}, "ValueError: <script>")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_store_and_its_export_give_one_answer(store, command, tmp_path):
    exported = command("export", store.path)[1]
    rows = list(csv.DictReader(io.StringIO(exported)))
    assert len(rows) == 189
    cells = [[int(x[key]) for key in ("d", "n", "seed")] for x in rows if x["stable_rank"]]
    assert len(cells) == 81
    assert cells == sorted(cells)
    assert rows[0]["target.link"] == "'-z1**2 + z2**2"
    (tmp_path / "t.csv").write_text(exported)
    answer = command("fit", store.path, *MSE, "--json")
    assert answer == command("fit", tmp_path / "t.csv", *MSE, "--json")
    entries = json.loads(answer[1])
    assert [(x["group"], x["predicted"]) for x in entries] == [
        ({"trainer": "layerwise"}, False),
        ({"trainer": "random_features"}, False),
        ({"trainer": "ntk_predicted"}, True),
    ]
    assert [x["k"] for x in entries] == pytest.approx([3, 4, 4.5], abs=0.3)
    assert entries[1]["differences"][0]["difference"] == pytest.approx(1)


@given(st.text("'=+-@\t\r 1e.a"))
def test_defused_text_comes_back(text):
    assert restore(defuse(text)) == text
    assert not defuse(text).startswith(("=", "+", "@", "\t", "\r"))


def test_damaged_and_failed_cells_are_named_and_the_rest_load(store, command):
    damaged = next(store.path.glob("records/*/*.json"))
    damaged.write_text("{")
    store.write(FAILURE)
    status, out, messages = command("export", store.path)
    assert (status, len(out.splitlines())) == (0, 189)
    assert damaged.name in messages
    status, _, messages = command("fit", store.path, *MSE)
    assert status == 0
    assert damaged.name in messages
    assert "failed cells" in messages


def test_a_trainer_without_the_metric_has_a_null_k(store, command):
    out = command("fit", store.path, "--metric", "stable_rank", "--threshold", 0.5, "--json")[1]
    assert [(x["k"], x["rows_missing"]) for x in json.loads(out)[1:]] == [(None, 81), (None, 27)]


def test_where_and_baseline(store, command):
    options = "--where trainer=layerwise,random_features --baseline trainer=random_features --json"
    first, second = json.loads(command("fit", store.path, *MSE, *options.split())[1])
    assert first["differences"][0]["difference"] == pytest.approx(-1)
    assert second["differences"] == []


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.slow
def test_every_table_marks_predictions(store, command, table):
    arguments = (
        "fit",
        store.path,
        *MSE,
        "--table",
        table,
        "--predict",
        64,
        "--law",
        "c*d**k",
        "--format",
    )
    rows = pd.read_csv(io.StringIO(command(*arguments, "csv")[1]))
    assert set(rows.trainer[rows.predicted]) == {"ntk_predicted"}
    assert "ntk_predicted (predicted)" in command(*arguments, "text")[1]
    assert r"ntk\_predicted (predicted) &" in command(*arguments, "latex")[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--metric mse", "one of: test_mse, stable_rank"),
        ("--threshold nan", "finite"),
        ("--threshold abc", "--threshold"),
        ("--where trainer=x", "no row has trainer=x"),
        ("--where trainer", "COLUMN=VALUE"),
        ("--by n", "two roles"),
        ("--baseline trainer=x", "matches 0 groups"),
        ("--predict 0", "positive"),
        ("--ignore predicted", "never pooled"),
        (
            "--ignore trainer network network.m2 trainer.ridge trainer.feature_steps",
            "They differ in trainer",
        ),
        ("--decimal x", "decimal mark"),
        ("--table all --format csv", "holds one table"),
    ],
)
def test_bad_options(store, command, options, message):
    status, out, error = command("fit", store.path, *MSE, *options.split())
    assert (status, out, len(error.splitlines())) == (2, "", 2)
    assert message in error


@pytest.mark.slow
def test_figures_are_written_without_torch_or_hydra(store, tmp_path):
    script = (
        "import sys; from hierfeat.cli.main import main; import hierfeat.cli.report;"
        "sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules or 'hydra' in sys.modules)"
    )
    arguments = map(str, ["fit", store.path, *MSE, "--figures", tmp_path / "out"])
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    assert done.returncode == 0
    assert max(map(len, done.stdout.splitlines())) <= 100
    for name in ("learning_curves", "scaling", "collapse", "thresholds"):
        assert (tmp_path / "out" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (tmp_path / "out" / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_predictions_are_dashed(draw, store):
    for name, figure in draw(fit(store, "test_mse", 0.3)).items():
        lines = [x for a in figure.axes for x in a.lines if "pred" in x.get_label() + a.get_title()]
        assert {line.get_linestyle() for line in lines} - {"None", ":"} == {"--"}, name


def test_the_answer_comes_alone_and_the_rest_on_request(power_law, command, tmp_path):
    table = power_law(seeds=5, noise=0.1)
    table = table[(table.seed > 0) | (table.n < 300)]  # a censored seed, which k allows for
    table.assign(n=table.n * (1 + (table.d == 24))).to_csv(path := tmp_path / "t.csv", index=False)
    _, answer, warnings = command("fit", path, *MSE)
    _, everything, all_warnings = command("fit", path, *MSE, "--table", "all")
    assert [block.split()[0] for block in answer.split("\n\n")] == ["n*", "group", "n*"]
    for part in ("collapse k", "corrected k", "C in n*", "local slope"):
        assert part in everything and part not in answer
    assert "fits badly" in warnings and "some seeds are censored" not in warnings
    (entry,) = json.loads(command("fit", path, *MSE, "--json")[1])
    assert len(entry["warnings"]) == 2 and all(x in all_warnings for x in entry["warnings"])
    assert f"{entry['k_collapse']:.2f}" in command("fit", path, *MSE, "--table", "collapse")[1]


@pytest.fixture
def labelled(power_law, tmp_path):
    table = pd.concat([power_law(d=(8, 12, 16), seeds=1, method=label) for label in LABELS])
    table.to_csv(tmp_path / "t.csv")
    return table


@pytest.mark.usefixtures("report_without_figures")
def test_labels_stay_text(labelled, draw, command, tmp_path):
    path = tmp_path / "t.csv"
    assert "\n'=1+1," in command("fit", path, *MSE, "--format", "csv")[1]
    latex = command("fit", path, *MSE, "--format", "latex")[1]
    for escaped in (r"\textless{}b\textgreater{} &", r"\$x\_1 &", r"\_a\_b\% &"):
        assert escaped in latex
    figure = draw(fit(labelled, "test_mse", 0.3))["learning_curves"]
    shown = [text.get_text().replace(r"\$", "$").strip() for text in figure.legends[0].texts]
    assert set(shown) == {*LABELS, "$n^*$, with its 95% interval", "threshold"}
    assert command("report", path, "-o", tmp_path / "r.html")[0] == 0
    page = Page(tmp_path / "r.html")
    assert "b" not in page.tags
    assert all(label in page.text for label in LABELS)


@pytest.mark.slow
def test_every_figure_can_show_those_labels(labelled, command, tmp_path):
    assert command("report", tmp_path / "t.csv", "-o", tmp_path / "r.html")[0] == 0
    assert Page(tmp_path / "r.html").links


@pytest.mark.slow
def test_the_report_is_whole_and_self_contained(store, command, tmp_path):
    store.write(FAILURE)
    assert command("report", store.path, "-o", tmp_path / "r.html")[0] == 0
    page = Page(tmp_path / "r.html")
    assert [link[:14] for link in page.links] == ["data:image/png"] * 4
    assert "script" not in page.tags
    for text in ("falls to 0.3", "1 cell: ValueError: <script>", "cpu (189)", "extrapolated"):
        assert text in page.text


def test_a_store_with_only_failures_has_a_report(command, tmp_path):
    store = Store(tmp_path / "store")
    store.create()
    store.write(FAILURE)
    assert command("fit", store.path, *MSE)[0] == 2
    assert command("report", store.path, "-o", tmp_path / "r.html")[0] == 0
    assert "ValueError" in Page(tmp_path / "r.html").text
