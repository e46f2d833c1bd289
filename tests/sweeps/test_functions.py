"""A user's plain function as the experiment."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from hierfeat import InputError, fit, load, sweep
from hierfeat.analysis import draw_figures, save_figures
from hierfeat.cells.cell import Cell
from hierfeat.store.records import Record, Store
from hierfeat.sweeps.sweep import sweep_cells

EXAMPLES = Path(__file__).parents[2] / "examples"


def values(lab):
    return sorted(record.metrics["value"] for record in lab.records())


@pytest.mark.slow
def test_least_squares_has_an_exponent_of_one(lab):
    shutil.copytree(EXAMPLES, lab.path / "examples")
    grid = ["d=16,32,64", "n=ladder(2*d,16*d,7)", "seed=range(10)"]
    lab.run("sweep", "function=examples.least_squares.run", *grid)
    (found,) = json.loads(
        lab.run("fit", "results", "--metric=value", "--threshold=0.1", "--json").stdout
    )
    assert found["k_low"] < 1 < found["k_high"] < 1.5
    header = lab.run("export", "results").stdout.splitlines()[0]
    assert "args.noise" in header
    assert not any(word in header for word in ("target", "network", "trainer", "n_test"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "metric", "grid", "exact"),
    [
        ("coupons", "complete", ["d=32", "n=ladder(2*d,8*d,6)"], 123),
        ("separable", "separable", ["d=8", "n=ladder(d,4*d,6)"], 16),
    ],
)
def test_the_examples_that_succeed_or_fail_do_so_where_they_should(lab, name, metric, grid, exact):
    shutil.copytree(EXAMPLES, lab.path / "examples")
    lab.run("sweep", f"function=examples.{name}.run", *grid, "seed=range(30)")
    ((point,),) = (each.points for each in fit(lab.path / "results", metric, 0.5))
    interval = point.n_star_high - point.n_star_low
    assert abs(point.n_star - exact) < interval < exact / 2


@pytest.mark.slow
def test_the_torch_example_tunes_its_rate_and_keeps_its_weights(lab):
    shutil.copytree(EXAMPLES, lab.path / "examples")
    tuning = ["args.lr=0.001,0.05,2", "tune.over=args.lr", "tune.by=validation_loss"]
    grid = ["d=8", "n=16,256", "keep=[weights,history]"]
    lab.run("sweep", "function=examples.phase_retrieval.run", *grid, *tuning)
    (found,) = fit(lab.path / "results", "test_loss", 0.1, on_note=print)
    run = load(lab.path / "results", {"args.lr": 0.05}, n=256)
    assert found.curves.value[-1] == run.metrics["test_loss"] < 1e-3
    assert run.weights["w"].shape == (8,)
    assert len(run.history["training_loss"]) == 200
    lab.run("report", "results", "--metric=test_loss", "--threshold=0.1", "-o", "page.html")
    assert "Training histories" in (lab.path / "page.html").read_text()


def test_it_is_passed_what_it_names_and_its_worker_has_no_torch(lab, write):
    write(
        "mine.py",
        """
        import sys
        def run(n, device, checkpoint_path, d=1, width=2, rate=0.5):
            checkpoint_path.write_text("state")
            print("a line of the user's")
            return {"torch": "torch" in sys.modules, "cpu": device == "cpu", "sum": width + rate}
        """,
    )
    result = lab.run("sweep", "function=mine.run", "n=3", "+args.width=4*d", "args.rate=0.1/d")
    (record,) = lab.records()
    assert record.metrics == {"torch": 0, "cpu": 1, "sum": 4.1}
    assert record.tuned == {"args.width": 4, "args.rate": 0.1}
    assert record.config["d"] == 1
    assert "a line of the user's" not in result.stdout
    assert not list(lab.path.glob("results/checkpoints/*"))


def test_run_takes_a_function_too(lab, write):
    write("mine.py", "def run(d, n, lr=1.0): return d * lr / n")
    result = lab.run("run", "function=mine.run", "d=10", "n=4", "args.lr=2")
    assert json.loads(result.stdout)["value"] == 5


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("function=absent.run", "can't be found"),
        ("function=mine.absent", "no attribute 'absent'"),
        ("function=mine", "MODULE.NAME"),
        ("function=mine.NUMBER", "not a function"),
        ("function=broken.run", "SyntaxError"),
        ("function=exits.run", "SystemExit"),
        ("function=mine.run args.rat=1", "Did you mean args.rate"),
        ("function=mine.run args.steps=0.5", "whole number"),
        ("function=mine.needy", "args.rate has no default"),
        ("function=mine.run args.seed=1", "without `args.`"),
        ("function=mine.run target=ball", "no effect on a function"),
        ("args.rate=1", "without a function"),
    ],
)
def test_bad_input_is_refused_while_planning(write, arguments, named):
    write("mine.py", "NUMBER = 1\ndef run(d, rate=1.0, steps: int = 2): ...\ndef needy(rate): ...")
    write("broken.py", "def run(:")
    write("exits.py", "raise SystemExit(3)")
    with pytest.raises(InputError, match=named):
        sweep_cells(None, arguments.split())


def test_a_bad_result_fails_its_own_cell_and_no_other(lab, write):
    write(
        "mine.py",
        """
        import os, sys
        def run(n):
            if n == 6: sys.exit(0)
            if n == 7: os._exit(0)
            return {2: "0.5", 3: float("nan"), 4: None, 5: [1, 2], 8: {}}.get(n, 1 / n)
        """,
    )
    result = lab.run("sweep", "function=mine.run", "n=range(1,11)", status=1)
    assert lab.counts() == {"done": 4, "failed": 5, "lost": 1}
    for cause in ("returned '0.5'", "1 cell diverged", "returned None", "exit(0)", "no metric"):
        assert cause in result.stderr


def test_a_stop_metric_that_is_never_reported_is_an_error(lab, write):
    write("mine.py", "def run(n): return {'loss': 1 / n}")
    grid = ["function=mine.run", "n=range(1,9)", "stop.threshold=0.3"]
    assert "Use one of loss" in lab.run("sweep", *grid, "stop.metric=los", status=2).stderr


def test_an_edit_to_a_helper_reruns_the_cells_and_an_unrelated_one_does_not(lab, write):
    write("mine.py", "def run(n):\n    from parts.helper import SCALE\n    return SCALE / n")
    write("parts/helper.py", "SCALE = 1")
    command = ["sweep", "function=mine.run", "n=1,2"]
    lab.run(*command)
    write("parts/unrelated.py", "SCALE = 5")
    assert "2 done, 0 to run" in lab.run(*command).stderr
    write("parts/helper.py", "SCALE = 8")
    lab.run(*command)
    assert values(lab) == [0.5, 1, 4, 8]
    groups = fit("results", "value", 1, rising=False, on_note=print)
    assert sorted(list(group.curves.value) for group in groups) == [[1, 0.5], [8, 4]]

    write("parts/helper.py", "SCALE = 8  # only a comment")
    assert "2 done, 0 to run" in lab.run(*command, "--same-code").stderr
    assert "2 done, 1 to run" in lab.run(*command[:2], "n=1,2,4").stderr
    assert len(fit("results", "value", 1, rising=False, on_note=print)) == 2


def test_jobs_run_the_code_as_it_was_at_launch(lab, write):
    write(
        "mine.py",
        """
        import os, time
        def run(n):
            while not os.path.exists("gate"):
                time.sleep(0.02)
            import helper
            return helper.VALUE
        """,
    )
    write("helper.py", "VALUE = 1")
    lab.run("sweep", "function=mine.run", "n=1,2", "--detach")
    write("helper.py", "VALUE = 2")
    write("gate", "")
    lab.wait_for(lambda: lab.counts() == {"done": 2})
    assert values(lab) == [1, 1]


def test_a_reexported_class_is_hashed_and_records_without_that_digest_are_reused(lab, write):
    write("conf/trainer/mine.yaml", "_target_: facade.Mine")
    write("facade.py", "from real import Mine")
    source = """
        from hierfeat.trainers import Fit, Trainer
        class Mine(Trainer):
            def fit(self, problem, n):
                return Fit(None, metrics={"value": %d})
        """
    write("real.py", source % 1)
    command = ["sweep", "--config-dir", "conf", "trainer=mine", "d=4", "n=4"]
    (cell,) = sweep_cells(None, command[3:], config_dirs=["conf"])
    cell.config["trainer"]["sha256"] = cell.config["trainer"]["sha256"].partition("-")[0]
    Store("results").write(Record(Cell(cell.config).id, cell.config, {"value": 1}))
    result = lab.run(*command)
    assert "1 done, 0 to run" in result.stderr
    assert "hold no digest" in result.stderr
    write("real.py", source % 2)
    lab.run(*command)
    assert values(lab) == [1, 2]


@pytest.mark.slow
def test_from_python_with_a_function_that_has_no_module(write):
    scale = 3

    def error(d, n, power=1):
        return scale * d**power / n

    table = sweep(error, d=[4, 8, 16], n="ladder(d,d**4,7)", args={"power": [1, 2]})
    assert len(table) == 42
    assert list(table["value"]) == list(3 * table["d"] ** table["args.power"] / table["n"])
    fits = fit(table, "value", 0.5)
    assert [each.k for each in fits] == pytest.approx([1, 2])
    assert repr(fits[1]).startswith("<interactive.error args.power=2: k = 2.00")

    assert draw_figures(fits)["scaling"].axes[0].get_xscale() == "log"
    assert "<svg" in save_figures(fits, "out", ["svg"])[0].read_text()


def test_forget_export_and_several_stores(lab, write):
    write("mine.py", "def run(d, n): return d / n")
    grid = ["function=mine.run", "n=1,8,64"]
    lab.run("sweep", *grid, "d=2,4")
    lab.run("sweep", *grid, "d=4,8", "store=more")
    (found,) = fit(["results", "more"], "value", 0.5)
    assert found.k == pytest.approx(1)
    text = lab.run("export", "results", "more", "--where", "d=4,8", "n=8", "--id").stdout
    rows = list(csv.DictReader(text.splitlines()))
    assert [row["d"] for row in rows] == ["4", "8"]
    assert rows[0]["id"] in lab.results()

    assert "would remove 3" in lab.run("forget", "results", "d=2").stderr
    assert lab.counts() == {"done": 6}
    lab.run("forget", "results", "d=3", "--yes", status=2)
    lab.run("forget", "results", "d=2", "--yes")
    assert lab.counts() == {"done": 3}
    assert "3 done, 3 to run" in lab.run("sweep", *grid, "d=2,4").stderr
