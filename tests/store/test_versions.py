"""`--same-code` reuses the cells of the version that was last swept, and can be undone."""

import json
from pathlib import Path

import pytest

from hierfeat import load
from hierfeat.analysis import read_curves
from hierfeat.cells.cell import Cell
from hierfeat.store.measurements import StoredMeasurement, stored_measurements
from hierfeat.store.records import Record, Store
from hierfeat.store.versions import Versions
from hierfeat.sweeps.planning.definition import read_sweep

SWEEP = "sweep function=mine.run"


def curves():
    found = read_curves("results", "value", rising=False, on_note=print)
    return sorted(list(group.value) for group in found)


def stored(*overrides, same_code=False, config_dirs=()):
    """Do to the store what a sweep does, with made-up records. Return the cells that were new."""
    sweep = read_sweep(None, overrides, config_dirs, same_code)
    sweep.prepare_store()
    new = [cell for cell in sweep.cells.values() if not sweep.store.result(cell)]
    for cell in new:
        sweep.store.write(Record(cell.id, cell.config, {"value": 1}))
    return new


@pytest.mark.slow
def test_a_constant_that_has_become_a_parameter(project):
    project.write("mine.py", "def run(n): return 4 / n")
    project.run(f"{SWEEP} n=1,2")
    before = {path: path.read_bytes() for path in Path().glob("results/records/*/*")}
    project.write("mine.py", "def run(n, scale: float = 4): return scale / n")
    assert "2 done, 4 to run" in project.run(f"{SWEEP} n=1,2,4 args.scale=8,4 --same-code")
    assert all(path.read_bytes() == content for path, content in before.items())
    assert curves() == [[4, 2, 1], [8, 4, 2]]
    assert load("results", {"args.scale": 4}, n=2).metrics == {"value": 2}
    assert "3 done, 0 to run" in project.run(f"{SWEEP} n=1,2,4")

    # The old cells had 4, whatever the default has since become.
    project.write("mine.py", "def run(n, scale: float = 16): return scale / n")
    assert "3 done, 5 to run" in project.run(f"{SWEEP} n=1,2,4,8 args.scale=4,16 --same-code")
    assert curves() == [[4, 2, 1, 0.5], [8, 4, 2], [16, 8, 4, 2]]
    project.run("verify results --cells 3 --where n=2")


def test_a_constant_of_a_class_that_has_become_a_key(project):
    source = (
        "from hierfeat.trainers import Trainer\nclass Mine(Trainer):\n    def __init__(%s): ..."
    )
    project.write("mine.py", source % "self")
    project.write("conf/trainer/mine.yaml", "_target_: mine.Mine")
    assert stored("trainer=mine", config_dirs=["conf"])
    project.write("mine.py", source % "self, k")
    project.write("conf/trainer/mine.yaml", "_target_: mine.Mine\nk: 5")
    (new,) = stored("trainer=mine", "trainer.k=1,5", same_code=True, config_dirs=["conf"])
    assert new.config["trainer"]["k"] == 1
    assert sorted(record.config["trainer"]["k"] for record in project.records()) == [1, 5]


@pytest.mark.parametrize(
    ("signature", "given", "told"),
    [("n, a=1, *, b", "args.b=1", "args.b is new and has no"), ("n, b=1", "n=1", "args.a is gone")],
)
def test_no_cell_is_reused_where_the_old_value_is_unknown(project, caplog, signature, given, told):
    project.write("mine.py", "def run(n, a=1): ...")
    stored("function=mine.run", "n=1")
    project.write("mine.py", f"def run({signature}): ...")
    assert stored("function=mine.run", *{"n=1", given}, same_code=True)
    assert told in caplog.text
    assert sum("b" in record.config["args"] for record in project.records()) == 1


def test_a_built_in_trainers_models_each_have_their_own_versions(tmp_path):
    def swept(model, digests, same_code=False):
        part = {"_target_": "hierfeat.trainers.EndToEnd", "model": model, "sha256": digests}
        config = {"d": 1, "n": 1, "seed": 0, "choices": {"trainer": "end_to_end"}, "trainer": part}
        versions = Versions(Store(tmp_path), same_code)
        cell = versions.apply(Cell(config, modules={"mine": ["mine.py", digests]}))
        versions.save()
        versions.store.write(Record(cell.id, cell.config, {}))
        return cell.id

    first, _ = swept("mine.Net", "a+b"), swept("other.Net", "c")
    assert swept("mine.Net", "a+d", same_code=True) == first != swept("mine.Net", "a+e")


def test_a_measurements_note_gains_the_parameter_too(project):
    project.write("mine.py", "def run(n, lr=1): ...")
    (cell,) = stored("function=mine.run")
    settings = {"function": "mine.run", "function.sha256": cell.config["function"]["sha256"]}
    StoredMeasurement(settings, ("args.lr",), {}, "value", 1, None).save(Store("results"))
    project.write("mine.py", "def run(n, lr=1, scale=2): ...")
    assert not stored("function=mine.run", same_code=True)
    (note,) = stored_measurements([Store("results")])
    assert note.settings == settings | {"args.scale": 2}


def test_an_edit_that_was_reverted_is_not_taken_and_a_wrong_claim_is_undone(project):
    first = "def run(n): return 4 / n"
    for source in (first, "def run(n): return 400 / n", first):
        project.write("mine.py", source)
        project.run(f"{SWEEP} n=1,2")
    project.write("mine.py", first + "  # a comment")
    project.run(f"{SWEEP} n=1,2,4 --same-code")
    assert curves() == [[4, 2, 1], [400, 200]]

    project.write("mine.py", "def run(n): return 8 / n")
    project.run(f"{SWEEP} n=1,8 --same-code")
    assert "value was 4, and is now 8" in project.run("verify results --where value=4", status=1)
    assert "would remove 1 of the store's 6" in project.run("forget results --same-code")
    assert "Give one of" in project.run("forget results --same-code 123", status=2)
    project.run("forget results --same-code --yes")
    assert curves() == [[4, 2, 1], [400, 200]]
    assert "0 done, 2 to run" in project.run(f"{SWEEP} n=1,8 --dry-run")


def test_undoing_a_claim_undoes_those_that_rest_on_it(project):
    codes = []
    for edit in range(3):
        project.write("mine.py", f"def run(n): return {edit}")
        (cell,) = stored("function=mine.run", f"n={edit + 1}", same_code=True)
        codes += cell.aliases.values()
    project.run(f"forget results --same-code {codes[0]} --yes")
    assert stored("function=mine.run", "n=1")
    assert "nothing to undo" in project.run("forget results --same-code", status=2)


def test_a_version_that_only_failed_or_was_forgotten_is_passed_over(project):
    project.write("mine.py", "def run(n): return 1")
    stored("function=mine.run")
    project.write("mine.py", "def run(n): return 2")
    (cell,) = stored("function=mine.run")
    project.run(f"forget results id={cell.id} --yes")
    project.write("mine.py", "def run(n): return typo")
    project.run(SWEEP, status=1)
    project.write("mine.py", "def run(n): return 1.0")
    assert not stored("function=mine.run", same_code=True)


def test_an_earlier_releases_alias_is_mended_by_claiming_it_again(project):
    project.write("mine.py", "def run(n): ...")
    stored("function=mine.run")
    project.write("mine.py", "def run(n, scale=2): ...")
    read_sweep(None, ["function=mine.run"], [], True).prepare_store()
    for path in Path().glob("results/versions/*"):
        note = json.loads(path.read_text())
        path.write_text(json.dumps({key: note[key] for key in ("name", "code", "same_as")}))
    assert not stored("function=mine.run", same_code=True)
