"""Modules and optimizers give what they would in a plain torch loop."""

import numpy as np
import ordinary_modules
import pytest
import torch
from pretend_gpu import PretendGpu

from hierfeat.analysis import read_curves
from hierfeat.cells.cell import Cell
from hierfeat.cells.experiments.learning import build
from hierfeat.errors import InputError
from hierfeat.networks import modules
from hierfeat.networks.jacobian import Jacobian
from hierfeat.networks.settling import settle
from hierfeat.store.records import Record, Store
from hierfeat.trainers import evaluate

TASK = "target=single_index target.link=z1**2 d=4 n_test=128"
LINEARIZED = f"{TASK} n=128 trainer=linearized trainer.model=ordinary_modules"
TRAINED = f"{TASK} n=512 trainer=end_to_end trainer.model=ordinary_modules"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_complex_weights_learn_what_real_ones_cannot(run, dtype):
    keys = f"dtype={dtype} target.link=z1"
    trained = run(f"{TRAINED}.Filter {keys} trainer.max_steps=200 trainer.lr=0.03")
    assert trained["test_mse"] < 0.01
    assert run(f"{LINEARIZED}.Filter {keys}")["test_mse"] < 1e-6


def test_a_complex_output_is_refused(cell):
    with pytest.raises(InputError, match="ComplexOutput returns complex numbers"):
        cell(f"{TRAINED}.ComplexOutput")


def test_a_batch_that_holds_every_row_has_each_once(cell):
    problem, trainer = build(cell(f"{TRAINED}.Small trainer.batch_size=461 trainer.max_steps=2"))
    batches = []

    def keep(module, inputs):
        if module.training and isinstance(module, ordinary_modules.Small):
            batches.append(inputs[0])

    with torch.nn.modules.module.register_module_forward_pre_hook(keep):
        trainer.fit(problem, 512)
    torch.testing.assert_close(batches, [problem.training().take(461)[0]] * 2)


@pytest.mark.slow
def test_lbfgs_converges_on_a_full_batch(run):
    keys = "trainer.optimizer=torch.optim.LBFGS trainer.batch_size=512 trainer.max_steps=100"
    assert run(f"{TRAINED}.Small {keys}")["test_mse"] < 1e-4


def test_a_spectral_norm_is_settled_and_a_batch_norm_is_left():
    torch.manual_seed(0)
    module, x = ordinary_modules.normalised(4).eval(), torch.randn(9, 4)
    assert settle(module, x).keys() == {"inner.weight_u", "inner.weight_v"}
    module(x)
    assert torch.linalg.matrix_norm(module.inner.weight, 2).item() == pytest.approx(1, abs=1e-3)
    assert not module.training and not module.outer[0].running_mean.any()


def test_constant_buffers_need_no_settling():
    module = ordinary_modules.Small(4)
    module.register_buffer("adjacency", torch.eye(4).to_sparse())
    module.register_buffer("unset", torch.tensor(torch.nan))
    module.register_buffer("mask", torch.ones(4, dtype=torch.bool))
    assert settle(module, torch.randn(9, 4)) == {}


def test_the_ntk_of_a_spectral_norm_learns_and_is_restored(cell):
    problem, trainer = build(cell(f"{LINEARIZED}.normalised"))
    fit = trainer.fit(problem, 128)
    assert evaluate(problem, fit)["test_mse"] < 0.01
    assert evaluate(problem, trainer.restore(problem, fit.state())) == evaluate(problem, fit)


@pytest.mark.parametrize(
    ("model", "named"),
    [
        ("Unlisted", r"self.extra\[0\], self.extra\[1\]\."),
        ("Unlisted trainer.model_args.holder=dict", r"self.extra\['a'\], self.extra\['b'\]\."),
        ("Unlisted dtype=float64", r"self.extra\[0\], self.extra\[1\]\."),
        ("BareTensor", r"self.gain\."),
        ("MadeInForward", "weights from outside it"),
    ],
)
@pytest.mark.parametrize("trainer", [TRAINED, LINEARIZED])
def test_weights_that_would_not_be_trained_are_named(cell, trainer, model, named):
    with pytest.raises(InputError, match=f"would not be trained.*: {named}"):
        cell(f"{trainer}.{model}")


def test_frozen_layers_that_were_left_in_another_dtype_are_named(cell):
    with pytest.raises(InputError, match=r"moved to torch.float64 .*: self.extra\[0\], self.extra"):
        cell(f"{TRAINED}.Unlisted trainer.model_args.holder=frozen dtype=float64")


@pytest.mark.parametrize(
    "model",
    [f"Unlisted trainer.model_args.holder={x}" for x in ("frozen", "registered")] + ["Slope"],
)
def test_other_tensors_outside_the_parameters_are_no_mistake(run, model):
    assert run(f"{TRAINED}.{model} trainer.max_steps=2")["steps"] == 2


@pytest.mark.parametrize(
    "model",
    [
        "Recomputed",
        "Recomputed trainer.model_args.reentrant=true",
        "OwnFunction",
        "Branching",
        "Aliased",
        "scripted",
    ],
)
@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
def test_another_way_to_write_a_network_has_the_same_ntk(run, model):
    keys = "dtype=float64 n=64 n_test=32"
    expected = run(f"{LINEARIZED}.Small {keys}")["test_mse"]
    assert run(f"{LINEARIZED}.{model} {keys}")["test_mse"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("model", ["Recurrent", "Recurrent trainer.model_args.kind=LSTM", "Filter"])
def test_the_jacobian_agrees_with_finite_differences(cell, model):
    problem, trainer = build(cell(f"{LINEARIZED}.{model} dtype=float64"))
    module, x = modules.start(trainer.own_module, problem), modules.trial_inputs(problem)
    jacobian = Jacobian(module, 3, x[:2])
    step = problem.tensor(1e-7 * np.random.default_rng(0).standard_normal(sum(jacobian.sizes)))
    changes = jacobian.by_weight(step)
    found = [jacobian.matrix(x) @ step, jacobian.predict(changes, x)]
    jacobian.batched = False
    found.append(jacobian.matrix(x) @ step)
    with torch.no_grad():
        before = modules.predict(module, x)
        for name, weight in module.named_parameters():
            weight += changes[name]
        expected = modules.predict(module, x) - before
    torch.testing.assert_close(found, [expected] * 3, rtol=1e-4, atol=1e-11)


def test_a_recurrent_layer_is_differentiated_without_cudnn(run, monkeypatch):
    forward = torch.nn.GRU.forward

    def as_with_cudnn(self, x):
        def refuse(_):
            raise RuntimeError("cudnn RNN backward can only be called in training mode")

        output, state = forward(self, x)
        if torch.backends.cudnn.enabled and not self.training and output.requires_grad:
            output.register_hook(refuse)
        return output, state

    keys = f"{LINEARIZED}.Recurrent n=32 n_test=16 trainer.ridge=0.01"
    expected = run(keys)["test_mse"]
    monkeypatch.setattr(torch.nn.GRU, "forward", as_with_cudnn)
    assert run(keys)["test_mse"] == expected
    assert torch.backends.cudnn.enabled


@pytest.mark.parametrize(
    "keys",
    [
        f"{LINEARIZED}.Filter",
        f"{LINEARIZED}.normalised",
        f"{LINEARIZED}.Branching n=32 n_test=16",
        f"{TRAINED}.Filter n=64 trainer.max_steps=5",
    ],
)
def test_on_a_pretend_gpu(run, keys):
    with PretendGpu() as gpu:
        found = run(keys, "cuda")
    assert gpu.counts["operations"] > 50
    assert found["test_mse"] == pytest.approx(run(keys)["test_mse"], rel=0.01)


@pytest.mark.parametrize(
    ("keys", "revision"),
    [
        (f"{TRAINED}.Small", 2),
        (f"{TRAINED}.Filter", 2),
        (f"{TASK} trainer=end_to_end n=142", 2),
        (f"{TASK} trainer=end_to_end n=143", 2),
        (f"{LINEARIZED}.Small", 2),
        (f"{LINEARIZED}.Small dtype=float64", 1),
        (f"{LINEARIZED}.Small trainer.ridge=0.1", 0),
        (f"{TASK} n=128 trainer=linearized network=two_layer network.m1=8", 0),
        (f"{LINEARIZED}.normalised trainer.model_args.kind=parametrization", 2),
        (f"{LINEARIZED}.normalised", 3),
        (f"{LINEARIZED}.Filter", 3),
        (f"{LINEARIZED}.Aliased", 3),
    ],
)
def test_only_cells_that_were_wrong_get_a_further_revision(cell, keys, revision):
    assert cell(keys).config.get("revision", 0) == revision


def test_a_full_batch_at_one_d_outdates_no_run_at_another(cell, tmp_path):
    store, keys = Store(tmp_path), "trainer=end_to_end trainer.batch_size=4*d"
    for each in (cell(f"{keys} d={d} n={n}") for d in (8, 32) for n in (64, 128)):
        # As they were stored when only a batch that held every row had a revision.
        config = {key: value for key, value in each.config.items() if key != "revision"}
        old = Cell(config | ({"revision": 1} if each.d == 32 else {}))
        store.write(Record(old.id, old.config, {"test_mse": each.d / each.n}))
    (curves,) = read_curves(tmp_path, "test_mse", on_note=pytest.fail)
    assert len(curves.value) == 4
