"""A record is stale once a file that its cell loaded has changed, however that was loaded."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from hierfeat import load, sweep
from hierfeat.analysis import read_curves
from hierfeat.measuring.definition import read_measurement, read_question
from hierfeat.measuring.ledger import read_ledgers
from hierfeat.store import loaded, summaries
from hierfeat.store.records import Store

SWEEP = "sweep function=mine.run cluster.workers=1"
LATE = "import importlib\ndef run(d, n): return importlib.import_module('hel' + 'per').X / n"
WAYS = """
    import importlib.util, pathlib, runpy, warnings

    HERE = pathlib.Path(__file__).parent
    spec = importlib.util.spec_from_file_location("a", HERE / "../outside/a.py")
    spec.loader.exec_module(a := importlib.util.module_from_spec(spec))

    def run(n):
        b = importlib.import_module("parts." + "b")
        c = runpy.run_path("c.py")
        exec((HERE / "d.py").read_text(), d := {})
        pathlib.Path("made.py").write_text(f"N = {n}")
        warnings.warn_explicit("quoted", UserWarning, "unused.py", 1)
        return (a.X + b.X + c["X"] + d["X"]) / runpy.run_path("made.py")["N"]
    """


def fitted():
    notes = []
    (found,) = read_curves("results", "value", rising=False, on_note=notes.append)
    return list(found.value), " ".join(notes)


def test_every_way_to_load_a_file_is_seen_in_every_cell(project):
    files = ["../outside/a.py", "parts/b.py", "c.py", "d.py"]
    for name in [*files, "unused.py"]:
        project.write(name, "X = 1")
    project.write("mine.py", WAYS)
    project.run(f"{SWEEP} n=1,2")
    ids = [record.id for record in project.records()]
    assert [list(x.provenance["loaded"]["files"]) for x in project.records()] == [files, files]
    project.write("unused.py", "X = 2")
    assert "2 done, 0 to run" in project.run(f"{SWEEP} n=1,2 --dry-run")
    for name in files:
        project.write(name, "X = 2")
        assert "0 done, 2 to run" in project.run(f"{SWEEP} n=1,2 --dry-run")
        project.write(name, "X = 1")
    project.write("parts/b.py", "X = 5")
    assert "parts/b.py has changed" in project.run(f"{SWEEP} n=1,2")
    assert project.values() == [4, 8]
    assert [record.id for record in project.records()] == ids


@pytest.mark.parametrize("large", [False, True])
def test_fit_leaves_out_stale_cells_and_says_so(project, monkeypatch, large):
    monkeypatch.setattr(summaries, "LEAST_FILES", 1 if large else 100)
    project.write("mine.py", LATE)
    project.write("helper.py", "X = 4")
    project.run(f"{SWEEP} n=1,2,4")
    assert fitted() == ([4, 2, 1], "")
    project.write("helper.py", "X = 40")
    values, notes = fitted()
    assert values == [4, 2, 1]
    assert "helper.py has changed" in notes
    project.run(f"{SWEEP} n=1")
    values, notes = fitted()
    assert values == [40]
    assert "helper.py: 2." in notes
    project.write("helper.py", "X = 4")
    assert fitted()[0] == [2, 1]

    # The version last swept is the first again, though the newest record is the edit's.
    project.run(f"{SWEEP} n=2")
    project.write("helper.py", "X = 4  # a comment")
    assert "2 done, 1 to run" in project.run(f"{SWEEP} n=1,2,4 --same-code")
    assert fitted() == ([4, 2, 1], "")


def test_a_stale_cell_that_now_fails_is_no_result_anywhere(project):
    project.write("mine.py", LATE)
    project.write("helper.py", "X = 4")
    project.run(f"{SWEEP} n=1 d=2")

    def measured():
        question = read_question("value", 1, False, None, 0.1)
        groups = read_measurement(None, ["function=mine.run", "d=2,4,8"], question).groups
        return read_ledgers(groups, Store("results"), pytest.fail)[0].runs

    assert len(measured()) == 1
    os.remove("helper.py")
    assert not measured()
    assert sweep({"function": "mine.run"}, n=1, d=2).empty
    assert "No module named 'helper'" in project.run("logs results")


def test_a_copy_of_a_project_goes_by_its_own_files(project, monkeypatch):
    project.write("mine.py", LATE)
    project.write("helper.py", "X = 4")
    project.run(f"{SWEEP} n=1")
    monkeypatch.chdir(shutil.copytree(Path.cwd(), "../copy"))
    assert "1 done, 0 to run" in project.run(f"{SWEEP} n=1 --dry-run")
    project.write("helper.py", "X = 5")
    assert "0 done, 1 to run" in project.run(f"{SWEEP} n=1 --dry-run")
    assert "was 4, and is now 5" in project.run("verify results", status=1)


def test_functions_that_share_a_worker_list_only_their_own_files(project):
    project.write("helper.py", "X = 4")
    for name, source in {"a": LATE, "b": "def run(n): return 1", "c": LATE + " * 2"}.items():
        project.write(f"{name}.py", source)
    project.run("sweep function=a.run,b.run,c.run n=1 seed=0,1 cluster.workers=1")
    listed = {
        (x.metrics["value"], *x.provenance.get("loaded", {}).get("files", ()))
        for x in project.records()
    }
    assert listed == {(4, "helper.py"), (1,), (8, "helper.py")}


def test_a_users_class_under_run_lists_what_planning_had_already_imported(project, cli):
    project.write("conf/trainer/mine.yaml", "_target_: mine.Mine")
    project.write(
        "mine.py",
        """
        import importlib
        from hierfeat.trainers import Fit, Trainer
        class Mine(Trainer):
            def __init__(self):
                importlib.import_module("hel" + "per")
            def fit(self, problem, n):
                return Fit(None, metrics={"value": importlib.import_module("hel" + "per").X})
        """,
    )
    for value in (1, 22):
        project.write("helper.py", f"X = {value}")
        result = cli("run", "--config-dir", "conf", "trainer=mine", "d=4", "n=4", cwd=Path.cwd())
        assert json.loads(result.stdout)["value"] == value


def listed(project):
    return [list(x.provenance.get("loaded", {}).get("files", ())) for x in project.records()]


@pytest.mark.parametrize(
    "source",
    [
        "def run(n): return float(open('scale.txt').read()) / n",
        "import numpy\nSCALE = numpy.loadtxt('scale.txt')\ndef run(n): return SCALE / n",
        "import os\ndef run(n, path='scale.txt'): return float(os.popen('cat ' + path).read()) / n",
    ],
    ids=["in the call", "at import", "unheard, but named by a setting"],
)
def test_a_cell_runs_again_once_its_data_file_has_changed(project, source):
    project.write("mine.py", source)
    project.write("scale.txt", "2")
    project.run(f"{SWEEP} n=1,2")
    project.write("scale.txt", "2")
    assert "2 done, 0 to run" in project.run(f"{SWEEP} n=1,2 --dry-run")
    project.write("scale.txt", "6")
    assert "scale.txt has changed" in project.run("status results")
    project.run(f"{SWEEP} n=1,2")
    assert project.values() == [3, 6]


def test_a_cell_runs_again_once_its_search_would_find_another_file(project):
    project.write(
        "mine.py",
        """
        from pathlib import Path
        def run(n): return sum(int(path.read_text()) for path in Path("parts").glob("*.txt"))
        """,
    )
    project.write("parts/a.txt", "1")
    project.run(f"{SWEEP} n=1")
    project.write("parts/notes.md", "")
    assert "1 done, 0 to run" in project.run(f"{SWEEP} n=1 --dry-run")
    project.write("parts/b.txt", "2")
    project.run(f"{SWEEP} n=1")
    assert project.values() == [3]


def test_every_one_of_very_many_files_is_watched(project):
    for index in range(count := loaded.MANY_FILES + 100):
        project.write(f"parts/{index}.txt", "1")
    for name in ("scale.txt", "a.csv", "b.csv"):
        project.write(name, "1")
    project.write(
        "mine.py",
        f"""
        def run(n):
            open(f"out{{n}}.csv", "w").close()
            names = [f"parts/{{i}}.txt" for i in range({count})] + ["scale.txt", "a.csv", "b.csv"]
            return sum(int(open(name).read()) for name in names)
        """,
    )
    project.run(f"{SWEEP} n=1,2")
    assert listed(project) == [["parts/**.txt", "scale.txt", "a.csv", "b.csv"]] * 2
    project.write("parts/notes.md", "")
    assert "2 done, 0 to run" in project.run(f"{SWEEP} n=1,2 --dry-run")
    project.write(f"parts/{count - 1}.txt", "2")
    assert "parts/**.txt has changed" in project.run("status results")
    project.run(f"{SWEEP} n=1,2")
    assert project.values() == [count + 4] * 2


def test_a_cells_own_output_is_none_of_its_input(project):
    project.write("count.txt", "0")
    project.write("scale.txt", "1")
    project.write(
        "mine.py",
        """
        import os, pathlib
        def run(n, checkpoint_path, out="child.txt"):
            count = pathlib.Path("count.txt")
            count.write_text(str(int(count.read_text()) + 1))
            checkpoint_path.write_text("1")
            os.system(f"echo {n} > {out}")
            import colorsys
            return sum(int(open(x).read()) for x in (checkpoint_path, out, "scale.txt"))
        """,
    )
    project.run(f"{SWEEP} n=1,2")
    assert listed(project) == [["scale.txt"]] * 2


def test_a_large_file_is_hashed_once_for_all_cells_and_commands(project, monkeypatch):
    project.write("large.bin", "x" * loaded.LARGE)
    project.write(
        "mine.py",
        """
        import hashlib
        def counted(*given, real=hashlib.file_digest):
            print(given[0].name, file=open("hashed.log", "a"), flush=True)
            return real(*given)
        def run(n):
            hashlib.file_digest = counted
            return len(open("large.bin").read())
        """,
    )
    project.run(f"{SWEEP} n=1,2,3")
    assert listed(project) == [["large.bin"]] * 3
    assert Path("hashed.log").read_text().count("large.bin") == 1
    loaded._digest.cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr(hashlib, "file_digest", None)
        assert "3 done, 0 to run" in project.run(f"{SWEEP} n=1,2,3 --dry-run")
    project.write("large.bin", "y" * loaded.LARGE)
    assert "0 done, 3 to run" in project.run(f"{SWEEP} n=1,2,3 --dry-run")


@pytest.mark.parametrize("large", [False, True])
def test_fit_status_and_load_say_when_cells_are_from_the_old_code(
    project, monkeypatch, caplog, large
):
    def told():
        caplog.clear()
        load("results", n=1)
        texts = caplog.text, fitted()[1], project.run("status results")
        return ["helper.py has been edited since" in text for text in texts]

    monkeypatch.setattr(summaries, "LEAST_FILES", 1 if large else 100)
    project.write("mine.py", "import helper\ndef run(d, n): return helper.X / n")
    project.write("helper.py", "X = 4")
    project.run(f"{SWEEP} n=1,2")
    assert told() == [False] * 3
    project.write("helper.py", "X = 4  # a comment")
    assert told() == [True] * 3
    project.run(f"{SWEEP} n=1,2 --same-code")
    assert told() == [False] * 3
    project.write("helper.py", "X = 5")
    assert told() == [True] * 3
    os.remove("helper.py")  # as on another machine
    assert told() == [False] * 3


@pytest.mark.slow
def test_a_live_functions_data_file_is_seen_too(project):
    def run(d, n):
        return float(Path("scale.txt").read_text()) / n

    for scale in (2, 6):
        project.write("scale.txt", str(scale))
        assert list(sweep(run, n=2)["value"]) == [scale / 2]
        assert fitted() == ([scale / 2], "")
