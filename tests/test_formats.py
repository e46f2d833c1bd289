"""What a release has stored must open, whole, in every later one."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from hierfeat import InputError, ThreeLayerNetwork
from hierfeat.cell import Cell
from hierfeat.runner import run_curve
from hierfeat.store import Store

DATA = Path(__file__).parent / "data"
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


def test_a_record_from_a_newer_release_is_refused_and_not_taken_for_damage(tmp_path):
    store = Store(shutil.copytree(STORE.path, tmp_path / "store"))
    path = next(store.path.glob("records/*/*.json"))
    path.write_text(path.read_text().replace('"format": 1', '"format": 99'))
    with pytest.raises(InputError, match="newer"):
        store.record(path.stem)


def test_a_network_of_format_1_computes_what_it_did():
    network = ThreeLayerNetwork.load(DATA / "network_format_1.npz")
    assert network(np.array([[2.0, 0, 0, 0]])).item() == pytest.approx(1.9156, abs=1e-4)
