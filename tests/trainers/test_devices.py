import re

import pytest
import torch

from hierfeat.cells.config.composer import Composer
from hierfeat.networks.mean_field import MeanField

# Each trainer gets a target that it learns in a few steps. Two runs that learn nothing agree too.
LINEAR = "target=single_index target.link=z1+z1**2/2"
STEPS = "trainer.max_steps=20"
FIXED = "trainer.lambda2=1e-4"  # one feature wants a ridge below those that float32 may try
STEPPING = "max_steps|langevin|online_sgd"
SMALL = {
    "end_to_end": f"{LINEAR} {STEPS}",
    "bottleneck": f"target=radial_relu {STEPS} trainer.lr=0.02",
    "giant_step": f"{LINEAR} network.m1=64",
    "langevin": f"{LINEAR} trainer.duration=0.5",
    "learned_link": f"{LINEAR} trainer.steps=5",
    "linearized": LINEAR,
    "online_sgd": f"{LINEAR} network=slim trainer.lr=0.5",
    "output_neuron": f"{LINEAR} {STEPS}",
    "residual": f"{LINEAR} {STEPS}",
    "layerwise": "network.m1=64",
    "polynomial_feature": f"{LINEAR} network.m2=128 trainer.degree=2 {FIXED}",
    "random_features": "target=single_quadratic network.m1=128",
    "rfm": LINEAR,
    "single_feature": f"target=single_quadratic network.m1=64 {FIXED}",
    "two_layer_step": "target=single_index target.link=z1**2 network.m1=64",
}
CASES = [f"trainer={name} {SMALL.get(name, '')}" for name in Composer().options("trainer")]
CASES += [
    "activation=relu network.m1=64 network.m2=256 data=spiked trainer.remove_degree2=true",
    "trainer.solver=gd trainer.T=1000 network.m1=64 target.features=random",
    "trainer=ntk trainer.memory_gb=0.001 trainer.ridge=0.01",
    "network.m1=inf trainer.feature_steps=2",
    "trainer=random_features network.m1=inf activation=relu network.m2=128",
    "trainer.feature_steps=3 network.m1=64 data=gaussian trainer.lambda2=1e-4",
    "trainer=spectral d=36 n=20000",
    "trainer=refined trainer.cg_steps=20",
    f"trainer=online_sgd {LINEAR}",
    "trainer=online_sgd network=slim target=staircase trainer.lr=1",
    "trainer=online_sgd network=two_layer target=staircase trainer.lr=1",
    "trainer=ntk trainer.kernel=polynomial data=gaussian noise=0.3",
    "trainer=spectral data=spiked",
]


def outcome(run, overrides, dtype, device):
    """The run's error, which must be well below that of an untrained model."""
    target = "" if "target=" in overrides else "target.power=2"
    result = run(f"d=8 n=600 n_test=2048 {target} {overrides} dtype={dtype}", device)
    if "correlation" in result:
        assert result["correlation"] > 0.8, "it learned too little"
        return result["correlation"]
    assert result["test_mse"] < 0.8 * result.get("zero_mse", 1), "it learned too little"
    return result["test_mse"]


@pytest.mark.parametrize("overrides", [case for case in CASES if re.search(STEPPING, case)])
def test_a_run_that_takes_no_steps_fails_these_tests(run, monkeypatch, overrides):
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda self: None)
    monkeypatch.setattr(MeanField, "moved", lambda self, *_: self)
    monkeypatch.setattr("hierfeat.trainers.online_sgd.neuron_steps", lambda w, *_: w)
    with pytest.raises(AssertionError, match="learned too little"):
        outcome(run, overrides, "float32", "cpu")


@pytest.mark.parametrize("overrides", CASES)
@pytest.mark.slow
def test_float32_gives_float64s_result(run, overrides):
    single, double = (outcome(run, overrides, dtype, "cpu") for dtype in ("float32", "float64"))
    assert single == pytest.approx(double, rel=0.01, abs=1e-9)


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("overrides", CASES)
def test_cuda_gives_the_cpus_result(run, overrides, dtype):
    gpu, cpu = (outcome(run, overrides, dtype, device) for device in ("cuda", "cpu"))
    assert gpu == pytest.approx(cpu, rel=0.01, abs=1e-9)
