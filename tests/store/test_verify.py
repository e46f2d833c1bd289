"""`verify` runs stored cells again, and lists those that differ."""

import re
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from hierfeat.cells.cell import Cell
from hierfeat.store.records import FIRST_ERROR, Failure, Record, Store
from hierfeat.sweeps.execution.assignment import Assignment
from hierfeat.sweeps.execution.isolation import Isolation
from hierfeat.sweeps.execution.runner import run_curve
from hierfeat.sweeps.execution.stacking import Stacking
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.verifying import differences, is_rounding, sample

DATA = Path(__file__).parents[1] / "data"
DESCENT = (
    "trainer=end_to_end target=single_index network=two_layer network.m1=32 d=8 n=512 n_test=256 "
    "trainer.max_steps=400 trainer.validate_every=20 trainer.batch_size=16"
)


def files():
    return {path: path.read_bytes() for path in Path("results").rglob("*") if path.is_file()}


def test_it_lists_the_cells_that_depended_on_those_before_them(project):
    project.write(
        "mine.py",
        """
        SETTINGS = {"rate": 1.0}
        def run(d, n):
            SETTINGS["rate"] /= d
            return {"value": SETTINGS["rate"], "weights": {"w": [1]}}
        """,
    )
    project.run(
        "sweep function=mine.run d=2,4 n=8,16 cluster.workers=1 cluster.isolate=false keep=weights"
    )
    before = files()
    printed = project.run("verify results", status=1)
    wrong = {x.id for x in project.records() if x.metrics["value"] != 1 / x.config["d"]}
    assert len(wrong) == 3
    assert set(re.findall(r"id=(\w+)", printed)) == wrong
    assert files() == before


def test_it_runs_the_stored_code_with_todays_data_from_any_folder(project, monkeypatch):
    project.write("lib/mine.py", "def run(n, rate=1.0): return int(open('data').read()) * rate / n")
    project.write("data", "4")
    project.run("sweep --config-dir lib function=mine.run d=2 n=1 args.rate=1/d")
    project.write("lib/mine.py", "def run(n): return 7")
    monkeypatch.chdir("..")
    assert "none differs" in project.run("verify project/results")
    project.write("project/data", "6")
    assert "value was 2, and is now 3" in project.run("verify project/results", status=1)
    Path("project/data").unlink()
    assert "now fails: FileNotFoundError" in project.run("verify project/results", status=1)
    shutil.rmtree("project/results/code")
    project.write("project/lib/mine.py", "import os\ndef run(n, rate): print('bye'); os._exit(3)")
    printed = project.run("verify project/results", status=1)
    assert "by your present code" in printed
    assert "status 3 after printing: bye" in printed


@pytest.mark.slow
def test_a_built_in_cell_from_a_shared_pass_with_formulas_and_a_validation_set(project, cell):
    settings = "d=4 n_test=512 target.power=2 network.m1=4*d noise=1/d validation=0.25"
    list(run_curve([cell(f"{settings} n={n}") for n in (64, 128)], Store("results"), "cpu"))
    assert "1 cell checked, and none differs" in project.run("verify results --where n=128")


def test_a_releases_function_is_found_through_its_launch(project):
    shutil.copytree(DATA / "store_format_1_tuned", "results")
    printed = project.run("verify results --cells 2 --where function=stored_function.run")
    assert "2 cells checked, and none differs" in printed


@pytest.mark.parametrize(
    ("line", "named"),
    [("absent", "not a store"), ("results --cells 0", "1 or more"), ("results --where d=5", "d=5")],
)
def test_bad_input(project, line, named):
    shutil.copytree(DATA / "store_format_1", "results")
    assert named in project.run(f"verify {line}", status=2)


def made_up(method="f", n=1, **metrics):
    config = {"d": 1, "n": n, "seed": 0, "choices": {"trainer": method}}
    return Record(Cell(config).id, config, metrics)


def test_a_sample_has_every_method():
    records = [made_up("rare"), *(made_up("common", n) for n in range(100))]
    chosen = sample(records, 3)
    assert len({record.id for record in chosen}) == 3
    assert records[0] in chosen


@pytest.mark.parametrize(
    ("again", "differs"),
    [
        (made_up(x=1e-6 + 1e-12, y=1e-16, later=1), False),
        (made_up(x=1.01e-6, y=0), True),
        (made_up(x=1e-6), True),
        (made_up(x=1e-6, y=0, diverged=1), True),
        (Failure("", {}, "cause"), True),
    ],
)
def test_what_is_beyond_rounding(again, differs):
    assert bool(differences(made_up(x=1e-6, y=0), again)) == differs


@pytest.mark.slow
def test_a_stacks_rounding_is_told_from_a_fault(cell, tmp_path):
    def runs(settings):
        planned = cell(f"{DESCENT} {settings}")

        @cache
        def run(nudge):
            return next(run_curve([replace(planned, nudge=nudge)], Store(tmp_path), "cpu"))

        assignment = Assignment(Curve([planned], assigned={planned.id}), store := Store(tmp_path))
        list(Stacking([assignment], 1, Isolation(store, "cpu", True), []).run())
        return store.record(planned.id), run

    record, run = runs("trainer.lr=0.3")
    assert differences(record, run(0))
    assert is_rounding(record, run(0), run)
    early = record.provenance | {FIRST_ERROR: 1.01 * record.provenance[FIRST_ERROR]}
    assert not is_rounding(replace(record, provenance=early), run(0), run)
    assert not is_rounding(replace(record, provenance={}), run(0), run)  # it was trained alone
    assert not is_rounding(record, run(0), lambda nudge: run(nudge or 4))  # it doesn't repeat

    record, run = runs("trainer.lr=0.001")
    assert not differences(record, run(0))
    wrong = record.metrics | {"test_mse": 1.01 * record.metrics["test_mse"]}
    assert not is_rounding(replace(record, metrics=wrong), run(0), run)
