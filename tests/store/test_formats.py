"""What a release has stored must open, whole, in every later one."""

import csv
import json
import shutil
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pytest

from hierfeat import InputError, ThreeLayerNetwork, fit, load
from hierfeat.analysis import read_curves
from hierfeat.cells.cell import Cell
from hierfeat.cells.config.builder import CellBuilder
from hierfeat.cells.config.composer import Composer
from hierfeat.cells.corrections import is_corrected
from hierfeat.cells.experiments.learning import build
from hierfeat.cells.options.catalogue import GROUPS
from hierfeat.cells.options.keys import setting
from hierfeat.cells.options.rules import whole
from hierfeat.store.records import Store
from hierfeat.sweeps.execution.runner import run_curve
from hierfeat.trainers import Layerwise

DATA = Path(__file__).parents[1] / "data"
STORE = Store(DATA / "store_format_1")

# Release 9a1a06b wrote store_format_1_tuned with these sweeps, and then with layerwise's on
# data=gaussian. Its launches name a made-up folder and host, and its copy of the package is gone.
SMALL = "d=4 n_test=512 target.power=2 target.r=1 network.m1=16 network.m2=32"
SWEEPS = {
    "tuned function": (
        "function=stored_function.run d=2,4,8 n=ladder(d**2,64*d**2,4) args.lr=0.01,0.1,1 "
        "tune.over=args.lr tune.by=validation_loss stop.metric=test_loss stop.threshold=0.5",
        "36 cells: 27 done, 9 skipped past the threshold, 0 to run",
    ),
    "kept function": (
        "function=stored_function.run d=2 n=4 args.lr=0.1 keep=[weights,history]",
        "1 cell: 1 done, 0 to run",
    ),
    "sphere": (
        f"trainer=layerwise,random_features,ntk {SMALL} n=64,128",
        "6 cells: 6 done, 0 to run",
    ),
}
FULL_BATCH = f"trainer=end_to_end trainer.max_steps=20 {SMALL} n=64 keep=[weights,history]"


def test_a_store_of_format_1_opens_whole():
    entries = [*STORE.records(pytest.fail), *STORE.failures(pytest.fail)]
    files = {path.stem: json.loads(path.read_text()) for path in STORE.path.rglob("*.json")}
    assert len(files) == 3
    unmarked = {key: {"pilot": None} | x if "cause" in x else x for key, x in files.items()}
    assert {entry.id: asdict(entry) for entry in entries} == unmarked


def test_results_change_only_with_the_version_of_the_numerics(tmp_path):
    for old in STORE.records(pytest.fail):
        (new,) = run_curve([Cell(old.config)], Store(tmp_path), "cpu")
        assert (new.id == old.id) == (new.numerics == old.numerics)
        if new.id == old.id:
            assert new.metrics == pytest.approx(old.metrics, rel=1e-3)


def test_the_stored_cells_keep_their_ids():
    small = {"d": 8, "n": 256, "network.m1": 32}
    points = [small, small | {"trainer.solver": "gd", "trainer.eta2": 1e9}]
    cells = Composer().cells([*points, small | {"trainer": "ntk_predicted"}])
    assert {cell.id for cell in cells} == {path.stem for path in STORE.path.rglob("*.json")}


def test_a_sweep_reruns_no_stored_cell_and_fit_pools_it_with_new_ones(cli, tmp_path):
    shutil.copytree(STORE.path, tmp_path / "results")
    before = {path: path.read_bytes() for path in tmp_path.glob("results/records/*/*")}
    result = cli("sweep", "d=8", "n=256,512", "network.m1=32", "trainer.feature_steps=1,2")
    assert "4 cells: 1 done" in result.stderr
    assert all(path.read_bytes() == content for path, content in before.items())
    options = {"where": {"trainer": ["layerwise"]}, "on_note": print}
    groups = read_curves(tmp_path / "results", "test_mse", **options)
    assert {g.group["trainer.feature_steps"]: list(g.n) for g in groups} == {
        1: [256, 512],
        2: [256, 512],
    }


@dataclass(frozen=True, kw_only=True)
class NewDefault(Layerwise):
    feature_steps: int = setting(2, whole(), formerly=1)


def test_a_changed_default_of_a_later_key_gives_a_new_id(monkeypatch):
    def chosen(**keys):
        config = json.loads(json.dumps(old.config))
        config["trainer"] |= keys
        for group in GROUPS:
            config[group]["_schema_"] = config[group]["_target_"]
        return CellBuilder().build(config)

    (old,) = Composer().cells([{}])
    monkeypatch.setattr("hierfeat.trainers.Layerwise", NewDefault)
    assert chosen().id != old.id == chosen(feature_steps=1).id
    assert [build(cell)[1].feature_steps for cell in (old, chosen())] == [1, 2]


def test_a_record_from_a_newer_release_is_refused_and_not_taken_for_damage(tmp_path):
    store = Store(shutil.copytree(STORE.path, tmp_path / "store"))
    path = next(store.path.glob("records/*/*.json"))
    path.write_text(path.read_text().replace('"format": 1', '"format": 99'))
    with pytest.raises(InputError, match="newer"):
        store.record(path.stem)


def test_a_network_of_format_1_computes_what_it_did():
    network = ThreeLayerNetwork.load(DATA / "network_format_1.npz")
    assert network(np.array([[2.0, 0, 0, 0]])).item() == pytest.approx(1.9156, abs=1e-4)


@pytest.fixture
def tuned(tmp_path):
    """A user's folder as they left it, with their function. Returns the store."""
    shutil.copy(DATA / "stored_function.py", tmp_path)
    return shutil.copytree(DATA / "store_format_1_tuned", tmp_path / "results")


def test_a_tuned_store_exports_every_record(cli, tuned):
    files = {path.stem: json.loads(path.read_text()) for path in tuned.glob("records/*/*")}
    result = cli("export", "results", "--id")
    assert (result.returncode, result.stderr) == (0, "")
    rows = {row["id"]: row for row in csv.DictReader(result.stdout.splitlines())}
    assert rows.keys() == files.keys()
    assert Counter(row["data"] for row in rows.values()) == {"": 27, "sphere": 7, "gaussian": 2}
    for key, file in files.items():
        assert {name: float(rows[key][name]) for name in file["metrics"]} == file["metrics"]


def test_a_tuned_stores_status_knows_what_its_launches_skipped(cli, tuned):
    result = cli("status", "results", "--json")
    assert (result.returncode, result.stderr) == (0, "")
    states = ("done", "skipped", "running", "pending", "failed", "lost")
    totals = [sum(row[state] for row in json.loads(result.stdout)) for state in states]
    assert totals == [36, 9, 0, 0, 0, 0]


def test_a_stored_tuning_still_chooses_the_rate(tuned):
    fits = fit(tuned, "test_loss", 0.5, on_note=print)
    (found,) = (each for each in fits if each.k is not None)  # untuned, each rate would have a k
    assert [point.n_star for point in found.points] == pytest.approx([8, 32, 128])
    assert found.k == pytest.approx(2)


def test_a_functions_kept_weights_and_history_load(tuned):
    run = load(tuned, {"args.lr": 0.1}, d=2, n=4)
    assert list(run.weights["w"]) == [0.1, 0.1]
    assert run.history.to_dict("list") == {"step": [0, 1, 2], "training_loss": [4, 2, 1]}


def test_a_kept_network_computes_what_it_did_and_has_its_history(tuned):
    run = load(tuned, trainer="end_to_end")
    assert run.evaluate()["test_mse"] == pytest.approx(run.metrics["test_mse"], rel=1e-4)
    assert run.history["step"].iloc[-1] == 20


def test_a_cell_of_gradient_training_differs_only_by_its_revision(cell, tuned):
    config = dict(cell(FULL_BATCH).config)
    assert config.pop("revision") == 2
    assert Store(tuned).record(Cell(config).id)


def test_a_stored_cell_of_gradient_training_is_fitted_until_it_is_run_again(cli, tuned):
    def values():
        where = {"trainer": ["end_to_end"]}
        (curves,) = read_curves(tuned, "test_mse", where=where, on_note=print)
        return list(curves.value)

    (old,) = values()
    assert old == pytest.approx(0.9815169)
    assert "1 cell: 0 done, 1 to run" in cli("sweep", *FULL_BATCH.split()).stderr
    (new,) = values()
    assert new != old
    assert load(tuned, trainer="end_to_end").metrics["test_mse"] == new


@pytest.mark.slow
def test_verify_explains_a_cell_that_a_later_release_has_corrected(cli, tuned):
    result = cli("verify", "results", "--where", "trainer=end_to_end")
    assert "can't be checked: this release has corrected such cells" in result.stdout
    assert "differed" not in result.stdout and "changed library" not in result.stderr


def test_only_the_stored_cells_with_a_later_revision_count_as_corrected(tuned):
    found = {
        (*(x.config["choices"].get(group) for group in ("trainer", "data")),)
        for x in Store(tuned).records(pytest.fail)
        if is_corrected(x)
    }
    assert found == {("end_to_end", "sphere"), ("layerwise", "gaussian")}


@pytest.mark.parametrize("n", [64, 128])
def test_kept_cells_on_gaussian_inputs_open(tuned, n):
    run = load(tuned, data="gaussian", n=n)
    assert run.evaluate()["test_mse"] == pytest.approx(run.metrics["test_mse"], rel=1e-3)


@pytest.mark.parametrize("name", SWEEPS)
def test_a_tuned_stores_sweeps_have_nothing_left_to_run(cli, tuned, name):
    def results():
        paths = (p for f in ("records", "weights", "history") for p in tuned.glob(f"{f}/*/*"))
        return {path: path.read_bytes() for path in paths}, sorted(tuned.glob("launches/*"))

    arguments, headline = SWEEPS[name]
    before = results()
    result = cli("sweep", *arguments.split())
    assert result.returncode == 0, result.stderr
    assert headline in result.stderr
    assert results() == before


def test_the_built_in_options_keep_the_first_releases_ids():
    released = json.loads((DATA / "first_release.json").read_text())
    cells = Composer().cells(entry["point"] for entry in released)
    for entry, cell in zip(released, cells, strict=True):
        # Off the sphere the ridge was wrong, and gradient training gave up on plateaus.
        # Those corrections are all that may change an ID.
        descends = cell.config["choices"]["trainer"] == "end_to_end"
        corrected = descends or cell.config["choices"]["data"] != "sphere"
        assert ("revision" in cell.config) == corrected, entry
        unrevised = {key: value for key, value in cell.config.items() if key != "revision"}
        if descends:
            assert unrevised["trainer"]["max_steps"] == "auto"
            unrevised["trainer"] = unrevised["trainer"] | {"max_steps": 20000}
        assert Cell(unrevised).id == entry["id"], entry


def test_a_stored_measurement_exports_and_fits_as_it_did(cli, tmp_path):
    shutil.unpack_archive(DATA / "store_format_1_measured.tar.gz", tmp_path / "results")
    rows = list(csv.DictReader(cli("export", "results").stdout.splitlines()))
    roles = Counter(row["measure.role"] for row in rows)
    assert roles == {"pilot args.lr": 275, "chosen args.lr": 317 - 275}
    (found,) = fit(tmp_path / "results", "score", 2, on_note=print)
    assert (found.k, found.k_low, found.k_high) == pytest.approx(
        [
            2.0004391,
            1.9694287,
            2.0315651,
        ]
    )
