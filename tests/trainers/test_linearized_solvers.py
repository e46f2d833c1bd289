"""`linearized` in the smaller of its two spaces, and within a GPU's memory."""

import pytest
from pretend_gpu import PretendGpu

from hierfeat.cells.experiments.learning import build
from hierfeat.networks.jacobian import Jacobian
from hierfeat.numerics.kernels import primal, regression
from hierfeat.trainers import Linearized, linearized

TASK = "target=single_index target.link=z1**2 d=4 n_test=128 trainer=linearized"
OWN = "trainer.model=ordinary_modules.Small"  # with 97 weights
OURS = "network=two_layer network.m1=12 trainer.bias_std=0.5"


@pytest.mark.parametrize("network", [OWN, OURS, f"{OURS} data=gaussian"])
@pytest.mark.parametrize(
    ("keys", "tolerance"),
    [
        ("n=100 noise=0.1", 1e-2),
        ("n=300", 1e-2),
        ("n=300 noise=0.3 dtype=float64", 1e-6),
        ("n=300 trainer.ridge=0.5 dtype=float64", 1e-6),
        ("n=600 noise=0.3 dtype=float64", 1e-5),
    ],
)
def test_both_spaces_give_one_fit(cell, monkeypatch, network, keys, tolerance):
    for module in (primal, regression):
        monkeypatch.setattr(module, "GCV_LIMIT", 500)  # beyond which samples are held out
    problem, trainer = build(chosen := cell(f"{TASK} {network} {keys}"))
    with monkeypatch.context() as patch:
        patch.setattr(linearized, "fit_kernel", lambda *_: pytest.fail("it formed the kernel"))
        found = trainer.fit(problem, chosen.n)
    monkeypatch.setattr(Linearized, "_is_primal", lambda *_: False)
    expected, x = trainer.fit(problem, chosen.n), problem.unlabelled()[:100]
    assert found.tuned["ridge"] == pytest.approx(expected.tuned["ridge"], rel=tolerance)
    assert (found.model(x) - expected.model(x)).norm() < tolerance * expected.model(x).norm()


@pytest.mark.parametrize(
    "keys",
    [
        pytest.param("n=128", id="samples"),
        pytest.param("n=200", id="weights"),
        pytest.param("n=64 trainer.memory_gb=0.00015", id="in blocks", marks=pytest.mark.slow),
    ],
)
def test_float32_gradients_fit_as_well_as_float64_ones(run, keys):
    keys = f"{TASK} n_test=32 trainer.model=ordinary_modules.Recurrent {keys}"
    expected = run(f"{keys} dtype=float64")["test_mse"]
    assert expected < 0.01
    assert run(keys)["test_mse"] == pytest.approx(expected, rel=0.1)


@pytest.fixture
def blocks(monkeypatch):
    """The rows of each block of gradients that is taken."""
    take, rows = Jacobian._gradients, []
    monkeypatch.setattr(Jacobian, "_gradients", lambda s, x: rows.append(len(x)) or take(s, x))
    return rows


def test_few_weights_need_no_room_for_the_jacobian(run, blocks):
    keys = f"{TASK} {OWN} n=1500 noise=0.1"
    expected = run(keys)["test_mse"]
    assert sum(blocks) == 1500 + 128
    assert run(f"{keys} trainer.memory_gb=0.001")["test_mse"] == pytest.approx(expected, rel=1e-3)
    assert sum(blocks) > 3 * 1500


def test_many_samples_of_a_small_network_are_planned_in_little_memory(cell):
    assert cell(f"{TASK} {OWN} n=2**17").memory < 3e8


def test_a_gpu_keeps_the_jacobian_where_its_card_has_room(run, blocks):
    keys = f"{TASK} {OWN} trainer.model_args.width=512 n=240"
    keys += " trainer.ridge=1 trainer.memory_gb=0.002"
    with PretendGpu(free=1e9):
        roomy = run(keys, "cuda")
    assert blocks == [240, 128]
    blocks.clear()
    with PretendGpu(free=1.5e7):
        tight = run(keys, "cuda")
    assert len(blocks) > 20 and 4 * max(blocks) * 3073 * 4 < 1.5e7 / 5
    assert tight["test_mse"] == pytest.approx(roomy["test_mse"], rel=1e-3)
