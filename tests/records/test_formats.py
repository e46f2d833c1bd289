"""What a release has stored must open, whole, in every later one."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pytest

from hierfeat import InputError, ThreeLayerNetwork
from hierfeat.analysis import read_curves
from hierfeat.config import Composer
from hierfeat.config.builder import CellBuilder
from hierfeat.experiments.learning import build
from hierfeat.options.catalogue import GROUPS
from hierfeat.options.keys import setting
from hierfeat.options.rules import whole
from hierfeat.records.cell import Cell
from hierfeat.records.store import Store
from hierfeat.sweeps.execution.runner import run_curve
from hierfeat.trainers import Layerwise

DATA = Path(__file__).parents[1] / "data"
STORE = Store(DATA / "store_format_1")


def test_a_store_of_format_1_opens_whole():
    entries = [*STORE.records(pytest.fail), *STORE.failures(pytest.fail)]
    files = {path.stem: json.loads(path.read_text()) for path in STORE.path.rglob("*.json")}
    assert len(files) == 3
    assert {entry.id: asdict(entry) for entry in entries} == files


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
