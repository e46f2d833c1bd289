"""`keep` stores weights and histories, and `load` gives the model back."""

import numpy as np
import pytest

from hierfeat import InputError, load, sweep
from hierfeat.cells.config.composer import Composer
from hierfeat.store.records import Store
from hierfeat.sweeps.execution.runner import run_curve

SMALL = "d=4 n=256 n_test=512 keep=[weights,history]"
WIDTH = "network.m1=16"
CASES = {
    "layerwise": [WIDTH, "network.m1=inf", "network.m1=4*d activation=relu network.m2=64"],
    "random_features": [WIDTH, "network.m1=inf network.m2=inf", f"{WIDTH} trainer.solver=gd"],
    "end_to_end": [f"{WIDTH} network.m2=16 trainer.max_steps=200"],
    "linearized": [f"{WIDTH} network.m2=16"],
    "bottleneck": [f"{WIDTH} trainer.max_steps=20"],
    "giant_step": [WIDTH],
    "langevin": ["trainer.duration=0.2"],
    "learned_link": ["trainer.steps=3"],
    "online_sgd": ["target=single_index", "network=slim"],
    "output_neuron": [f"{WIDTH} trainer.max_steps=20"],
    "residual": [f"{WIDTH} trainer.max_steps=20"],
    "rfm": [""],
    "ntk": [""],
    "refined": [""],
    "spectral": [""],
    "single_feature": [f"{WIDTH} target=single_quadratic"],
    "polynomial_feature": [f"{WIDTH} network.m2=64 target=cubic"],
    "two_layer_step": [f"{WIDTH} target=single_index"],
}


def test_every_trainer_with_a_model_has_a_case():
    without = {"ntk_predicted", "random_features_predicted", "reconstruction"}
    assert set(Composer().options("trainer")) == CASES.keys() | without


@pytest.mark.parametrize(
    "settings", [f"trainer={name} {case}" for name, cases in CASES.items() for case in cases]
)
def test_a_loaded_model_gives_its_recorded_error(cell, tmp_path, settings):
    (record,) = run_curve([cell(f"{SMALL} {settings}")], Store(tmp_path), "cpu")
    run = load(tmp_path, n=256)
    assert run.evaluate()["test_mse"] == pytest.approx(record.metrics["test_mse"], rel=1e-4)
    assert run(np.ones((3, 4))).shape == (3,)


@pytest.mark.slow
def test_keep_changes_no_id_and_reruns_a_cell_that_lacks_it(tmp_path, capsys):
    settings = {"d": 4, "n": [32, 64], "n_test": 512, "network.m1": 8, "store": tmp_path}
    settings |= {"trainer.solver": "gd", "trainer.T": 11}
    before = sweep(settings)
    with pytest.raises(InputError, match="without keep=history"):
        load(tmp_path, n=32).history  # noqa: B018
    after = sweep(settings, keep=["history"])
    assert list(after["test_mse"]) == list(before["test_mse"])
    assert len(list(tmp_path.glob("records/*/*"))) == 2
    assert list(load(tmp_path, n=32).history["step"]) == list(range(1, 11))
    capsys.readouterr()
    sweep(settings, keep=["history"])
    assert "2 done, 0 to run" in capsys.readouterr().err
    with pytest.raises(InputError, match="Also give n"):
        load(tmp_path, d=4)
