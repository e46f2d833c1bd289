"""A user's own network and optimizer."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import own_code
import pandas as pd
import pytest
import torch
from pretend_gpu import PretendGpu

import hierfeat
from hierfeat.cells.config.composer import Composer
from hierfeat.cells.experiments.learning import build
from hierfeat.errors import InputError
from hierfeat.networks import modules
from hierfeat.networks.jacobian import Jacobian
from hierfeat.networks.tangent import Tangent
from hierfeat.trainers import evaluate
from hierfeat.trainers.stages import course, training_run

TASK = "d=8 n=600 n_test=1024 target=single_index target.link=z1+z1**2/2"
TRAINED = f"{TASK} trainer=end_to_end trainer.max_steps=120 trainer.validate_every=20"
OWN = f"{TRAINED} trainer.model=own_code.Net"
LINEARIZED = f"{TASK} trainer=linearized"
OPTIMIZERS = [
    "adamw trainer.lr=0.02 trainer.optimizer_args.eps=1e-6",
    "torch.optim.RMSprop",
    "torch.optim.LBFGS trainer.lr=0.1 trainer.optimizer_args.max_iter=3"
    " trainer.model_args.dropout=0 trainer.batch_size=600",
    "own_code.Deaf trainer.lr=0.1",
    "own_code.LookAhead trainer.lr=0.1",
    "own_code.Counting trainer.lr=0.1",
    "own_code.muon",
    "own_code.scheduled",
]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.slow
def test_it_learns_and_gives_the_same_bits_after_a_requeue(cell, monkeypatch, tmp_path, optimizer):
    chosen = cell(
        f"{OWN} trainer.patience=1 trainer.model_args.norm=true trainer.optimizer={optimizer}"
    )
    problem, trainer = build(chosen)
    undisturbed = evaluate(problem, trainer.fit(problem, 600))
    assert undisturbed["test_mse"] < 0.15
    assert undisturbed["subspace_overlap"] > 0.3
    train, starts = training_run.TrainingRun._take_steps, []

    def interrupted_once(run):
        starts.append(run.course.progress.step)
        if len(starts) == 3:
            raise KeyboardInterrupt
        return train(run)

    monkeypatch.setattr(course, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training_run.TrainingRun, "_take_steps", interrupted_once)
    problem, _ = build(chosen, checkpoint_path=lambda n: tmp_path / "checkpoint.npz")
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(problem, 600)
    torch.manual_seed(5), np.random.seed(5)
    assert evaluate(problem, trainer.fit(problem, 600)) == undisturbed
    assert starts[3] == (0 if re.search("Counting|scheduled", optimizer) else 40)


def test_seeds_differ_and_the_callers_generators_go_on(cell):
    built = [build(cell(f"{TRAINED} trainer.model=own_code.lazy seed={seed}")) for seed in (0, 1)]
    torch.manual_seed(1)
    expected = torch.rand(2)
    torch.manual_seed(1)
    first = torch.rand(1)
    one, other = (evaluate(problem, trainer.fit(problem, 600)) for problem, trainer in built)
    assert torch.equal(torch.cat([first, torch.rand(1)]), expected)
    assert one["test_mse"] != other["test_mse"]
    assert "subspace_overlap" not in one


def test_a_subclass_is_seeded_and_tested_without_dropout_or_broadcasting(cell):
    problem, _ = build(cell(TRAINED))
    trainer = own_code.Subclass(max_steps=200, lr=0.02)
    one, other = (trainer.fit(problem, 600) for _ in range(2))
    assert evaluate(problem, one) == evaluate(problem, other) == evaluate(problem, one)
    assert evaluate(problem, one)["test_mse"] < 0.1


@pytest.mark.parametrize("name", ["Subclass", "Faultless"])
def test_a_subclass_runs_again_as_its_schedule_has_changed(tmp_path, name):
    (tmp_path / "trainer").mkdir()
    (tmp_path / "trainer/mine.yaml").write_text(f"_target_: own_code.{name}")
    (cell,) = Composer([tmp_path]).cells([{"trainer": "mine", "d": 8, "network": "narrow"}])
    assert cell.config["revision"] == 2


def test_several_optimizers_step_on_one_gradient(run):
    keys = f"{OWN} trainer.lr=0.1 trainer.optimizer=own_code"
    assert run(f"{keys}.in_two")["test_mse"] == run(f"{keys}.Deaf")["test_mse"]


def test_a_module_that_seeds_at_import_changes_no_cell(cell, tmp_path, monkeypatch):
    source = Path(own_code.__file__).read_text() + "\ntorch.manual_seed(0)\n"
    (tmp_path / "seeding_net.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    for keys in (TRAINED, LINEARIZED):
        problem, trainer = build(cell(f"{keys} trainer.model=seeding_net.Net"))
        monkeypatch.delitem(sys.modules, "seeding_net", raising=False)
        first, second = (evaluate(problem, trainer.fit(problem, 100)) for _ in range(2))
        assert first == second


def test_our_own_network_gives_our_own_kernel(cell, run):
    shared = f"{LINEARIZED} dtype=float64 trainer.ridge=0.01"
    ours, theirs = (
        f"{shared} network=two_layer network.m1=40",
        f"{shared} trainer.model=own_code.Ours trainer.model_args.width=5*d",
    )
    (problem, _), (_, trainer) = build(cell(ours)), build(cell(theirs))
    x, tangent = problem.training().take(50)[0], Tangent(problem, 0.0)
    expected = tangent.kernel(*[tangent.factors(x)] * 2)
    for rows in (7, 512):
        jacobian = Jacobian(modules.start(trainer.own_module, problem), rows, x[:2])
        torch.testing.assert_close(jacobian.kernel(x, x), expected)
        torch.testing.assert_close(jacobian.matrix(x) @ jacobian.matrix(x).T, expected)
    assert run(theirs)["test_mse"] == pytest.approx(run(ours)["test_mse"], rel=1e-8)


def test_a_wide_one_approaches_the_ntk(cell):
    def predictions(overrides):
        problem, trainer = build(cell(f"{TASK} trainer.ridge=0.01 {overrides}"))
        return trainer.fit(problem, 100).model(problem.unlabelled()[:100])

    limit = predictions("trainer=ntk trainer.depth=2")
    model = "trainer=linearized trainer.model=own_code.Ours trainer.model_args.width"
    narrow, wide = (
        (predictions(f"{model}={m}") - limit).norm() / limit.norm() for m in (64, 16384)
    )
    assert wide < 0.03
    assert wide < narrow / 6


def test_it_is_linearized_at_the_weights_where_training_starts(cell):
    starts = []
    for overrides in (OWN, f"{LINEARIZED} trainer.model=own_code.Net"):
        problem, trainer = build(cell(overrides))
        starts.append(modules.start(trainer.own_module, problem).state_dict())
    torch.testing.assert_close(*starts, rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("gigabytes", [0.016, 0.005])
def test_a_small_budget_holds_few_gradients_and_gives_the_same(
    run, monkeypatch, threads, gigabytes
):
    own = f"{LINEARIZED} trainer.model=own_code.Net trainer.model_args.width=256"
    own += " trainer.ridge=1 n=400 n_test=128"
    expected, take, rows = run(own)["test_mse"], Jacobian._gradients, []
    whole, held = Jacobian.matrix, []
    monkeypatch.setattr(Jacobian, "matrix", lambda s, x, *a: held.append(len(x)) or whole(s, x, *a))
    monkeypatch.setattr(Jacobian, "_gradients", lambda s, x: rows.append(len(x)) or take(s, x))
    found = run(f"{own} trainer.memory_gb={gigabytes}")
    assert found["test_mse"] == pytest.approx(expected, rel=0.01)
    assert max(rows) * 2561 * 4 * (2 * threads + 2) <= gigabytes * 1e9 / 2
    assert (max(held) + 4 * min(rows)) * 2561 * 4 <= gigabytes * 1e9 / 2


@pytest.mark.parametrize(
    "overrides",
    [
        f"{OWN} trainer.lr=0.02 dtype=float64",
        f"{OWN} trainer.optimizer=own_code.LookAhead trainer.lr=0.1",
        f"{LINEARIZED} trainer.model=own_code.Net",
    ],
)
def test_on_a_pretend_gpu(run, overrides):
    with PretendGpu() as gpu:
        found = run(overrides, "cuda")
    assert gpu.counts["operations"] > 100
    assert found["test_mse"] == pytest.approx(run(overrides)["test_mse"], rel=0.01)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=own_code.wide_output", r"wide_output returns shape \(7, 2\)"),
        ("model=own_code.Pair", "returns a tuple"),
        ("model=own_code.fixed_width", "fixed_width fails when tried: RuntimeError: mat1"),
        ("model=own_code.empty", "no parameters"),
        ("model=own_code.Unseeded", "other weights each time"),
        ("model=__main__.Net", "Move it to a module"),
        ("model=own_code.made", "is a Linear object"),
        ("model=own_code.Absent", "can't be imported: AttributeError"),
        ("model=absent.Net", "a module that can't be found"),
        ("model=Net", "MODULE.NAME"),
        ("model=own_code.Net trainer.model_args.widht=3", "Did you mean trainer.model_args.width"),
        ("model=own_code.Net trainer.model_args.d=3", "passed by hierfeat"),
        ("model=own_code.Net trainer.scaling=mup", "for our own network"),
        ("model_args.width=3", "no effect without a model"),
        ("optimizer=torch.optim.Absent", "can't be imported"),
        ("optimizer=torch.optim.Muon", "Muon fails when tried"),
        ("optimizer=own_code.Deaf", "Give trainer.lr"),
        ("optimizer=own_code.no_rate trainer.lr=1", "takes no lr"),
        ("optimizer=torch.optim.Adam trainer.optimizer_args.lr=1", "Use trainer.lr"),
        ("optimizer=torch.optim.Adam trainer.scaling=mup network.m1=64", "only for adamw and sgd"),
        ("optimizer_args.momentum=0.9", "momentum is not a key"),
    ],
)
def test_a_mistake_is_refused_while_planning(cell, overrides, message):
    with pytest.raises(InputError, match=message):
        cell(f"{TRAINED} trainer.{overrides}")


def test_a_module_that_is_always_random_has_no_ntk(cell):
    with pytest.raises(InputError, match="Dropping is random in evaluation mode"):
        cell(f"{LINEARIZED} trainer.model=own_code.Dropping")


@pytest.mark.parametrize(("name", "text"), [("Mixing", "batch_first"), ("Dropping", "nn.Dropout")])
def test_a_module_that_is_no_function_of_one_input_is_warned_of(cell, caplog, name, text):
    cell(f"{TRAINED} trainer.model=own_code.{name}")
    assert text in caplog.text


@pytest.mark.slow
def test_the_commands_keep_load_and_notice_an_edit(cli, tmp_path, monkeypatch):
    mine = Path(shutil.copy(own_code.__file__, tmp_path / "their_net.py"))
    keys = [*TASK.split(), "trainer.model=their_net.Net", "trainer.model_args.width=2*d"]
    one = [*keys, "trainer=end_to_end", "trainer.max_steps=50"]
    result = cli(
        "sweep", *keys, "trainer=end_to_end,linearized", "trainer.max_steps=50", "keep=weights"
    )
    assert result.returncode == 0, result.stderr
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert "network.m1" not in cli("export", "results").stdout
    for trainer in ("linearized", "end_to_end"):
        loaded = hierfeat.load("results", trainer=trainer)
        assert loaded.evaluate()["test_mse"] == pytest.approx(loaded.metrics["test_mse"], rel=1e-4)
    own_code.Net(8, 16).load_state_dict({k: torch.as_tensor(w) for k, w in loaded.weights.items()})
    assert json.loads(cli("run", *one).stdout)["test_mse"] == loaded.metrics["test_mse"]
    mine.write_text(mine.read_text().replace("dropout=0.1", "dropout=0.3"))
    assert json.loads(cli("run", *one).stdout)["test_mse"] != loaded.metrics["test_mse"]


def test_fit_names_the_users_network_beside_ours():
    rows = [
        {"d": d, "n": n * d, "seed": 0, "test_mse": 1 / n, "trainer": "linearized"} | group
        for group in ({"trainer.model": "mine.Net"}, {"activation": "relu"})
        for d in (4, 8, 16)
        for n in (1, 4)
    ]
    names = [x.curves.name for x in hierfeat.fit(pd.DataFrame(rows), "test_mse", 0.5)]
    assert "linearized trainer.model=mine.Net" in names
