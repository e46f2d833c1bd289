"""A user's task: inputs of any shape, and labels that are numbers, vectors or classes."""

import numpy as np
import own_tasks
import pandas as pd
import pytest
import torch
from pretend_gpu import PretendGpu

from hierfeat.cells.experiments.learning import build, restore
from hierfeat.cells.options import catalogue
from hierfeat.errors import InputError
from hierfeat.networks import modules
from hierfeat.numerics.kernels import regression
from hierfeat.store.kept import load_arrays
from hierfeat.store.records import Store
from hierfeat.sweeps.execution.runner import run_curve

SIZE = "d=6 n=200 n_test=400"
BRIEF = "trainer=end_to_end trainer.max_steps=150 trainer.lr=0.05 trainer.weight_decay=0"
SMALL = "network=two_layer network.m1=32 activation=relu"
LINE, HALVES, IMAGES, LOOKUP = (
    f"task=own_tasks.{name} {SIZE}" for name in ("line", "halves", "images", "lookup")
)
BASELINES = [f"{BRIEF} {SMALL}", f"trainer=linearized {SMALL}", "trainer=ntk", "trainer=rfm"]


@pytest.mark.parametrize("trainer", BASELINES)
def test_the_baselines_learn_every_kind_of_task(run, trainer):
    assert run(f"{LOOKUP} {trainer}")["error_rate"] < 0.02
    assert run(f"{HALVES} {trainer}")["error_rate"] < 0.1
    for task in (IMAGES, f"{LINE} args.scale=1000 args.shift=1e5"):
        result = run(f"{task} {trainer}")
        assert result["test_mse"] < 0.15
        assert "error_rate" not in result


@pytest.mark.parametrize("trainer", [BRIEF, "trainer=linearized"])
def test_a_model_gets_the_tasks_own_inputs(run, trainer):
    model = f"{trainer} trainer.model=own_tasks"
    assert run(f"{LOOKUP} {model}.Embedded")["error_rate"] < 0.02
    assert run(f"{IMAGES} {model}.Flat")["test_mse"] < 0.05
    for scores in (1, 2):
        keys = f"{HALVES} {model}.linear trainer.model_args.outputs={scores}"
        assert run(keys)["error_rate"] < 0.1


@pytest.mark.parametrize("name", ["Embedded", "Recurrent"])
def test_the_linearization_of_several_outputs_is_exact(cell, name):
    keys = f"{LOOKUP} trainer=linearized trainer.model=own_tasks.{name} trainer.ridge=0.5"
    problem, trainer = build(cell(f"{keys} dtype=float64".replace("n=200", "n=12")))
    model, module = trainer.fit(problem, 12).model, modules.start(trainer.own_module, problem)

    def jacobian(x):
        outputs, weights = module(x).flatten(), list(module.parameters())
        rows = (torch.autograd.grad(each, weights, retain_graph=True) for each in outputs)
        return torch.stack([torch.cat([part.flatten() for part in row]) for row in rows])

    (x, y), new = problem.training().take(12), problem.test_set(problem.function)[0][:9]
    J = jacobian(x)
    change = J.T @ torch.linalg.solve(J @ J.T + 0.5 * torch.eye(36), y.flatten())
    torch.testing.assert_close(model(new), (jacobian(new) @ change).view(9, 3))


def test_each_kernel_solver_takes_several_columns(run, monkeypatch):
    fixed = f"{IMAGES} trainer=ntk dtype=float64 trainer.ridge=0.1"
    iterative = run(f"{fixed} trainer.memory_gb=5e-4 trainer.tolerance=1e-8")
    assert iterative["solver"] == "iterative"
    assert iterative["test_mse"] == pytest.approx(run(fixed)["test_mse"], rel=1e-5)
    monkeypatch.setattr(regression, "GCV_LIMIT", 100)
    for memory in (2, 5e-4):
        assert run(f"{IMAGES} trainer=ntk trainer.memory_gb={memory}")["test_mse"] < 0.1


@pytest.mark.parametrize("trainer", ["trainer=ntk", f"{BRIEF} {SMALL}"])
def test_labels_that_cannot_be_learned_stay_at_chance(run, trainer):
    result = run(f"task=own_tasks.coins d=6 n=300 n_test=2000 {trainer}")
    assert result["error_rate"] == pytest.approx(0.75, abs=0.04)
    assert result["test_mse"] > 0.97


def test_no_row_is_in_two_sets_and_all_count_in_n(cell):
    problem, _ = build(cell(f"{LINE} trainer=ntk validation=0.25"))
    stages = problem.first_stage().take(70), problem.second_stage().take(80)
    sets = [*stages, problem.validation_set().take(50), problem.test_set(problem.function)]
    assert len(torch.cat([x for x, _ in sets]).unique(dim=0)) == 600
    assert (problem.training().size, problem.validation_set().size) == (150, 50)


def test_a_cell_is_the_same_in_a_curve_as_alone_and_can_be_loaded(cell, tmp_path):
    keys = "task=own_tasks.images d=4 n_test=64 trainer=ntk keep=weights validation=0.1"
    cells, store = [cell(f"{keys} n={n}") for n in (50, 300)], Store(tmp_path)
    store.create()
    _, record = run_curve(cells, store, "cpu")
    assert record.metrics == next(run_curve(cells[1:], store, "cpu")).metrics
    model, test = restore(record, load_arrays(store.kept_path(record.id, "weights")))
    assert test()["test_mse"] == record.metrics["test_mse"]
    x, y = build(cells[1])[0].task.call(364)
    error = (model(x) - y).square().mean() / y.var(0).mean()
    assert error < record.metrics["test_mse"] < 0.05


def test_the_loss_decides_what_is_learned(cell):
    def learned(loss):
        keys = "task=own_tasks.skewed d=3 n=4000 n_test=16 trainer.lr=0.02 trainer.weight_decay=0"
        keys += " trainer.batch_size=1000 trainer.max_steps=300 trainer.validate_every=300"
        problem, trainer = build(cell(f"{keys} trainer.model=own_tasks.linear trainer.loss={loss}"))
        return trainer.fit(problem, 4000).model(torch.zeros(1, 3)).item()

    assert learned("auto") == pytest.approx(2, abs=0.08)
    for loss in ("own_tasks.absolute", "torch.nn.L1Loss"):
        assert learned(loss) == pytest.approx(1 + np.log(2), abs=0.08)


def test_classes_get_cross_entropy(run):
    keys = f"{LOOKUP} {BRIEF} trainer.model=own_tasks.Embedded trainer.loss="
    auto = run(f"{keys}auto")
    assert auto == run(f"{keys}torch.nn.functional.cross_entropy") != run(f"{keys}mse")


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("alone", "returns a ndarray"),
        ("raises", "fails: ZeroDivisionError"),
        ("transposed", r"returns x of shape \(6, 416\)"),
        ("short", r"returns y of shape \(415,\)"),
        ("gaps", "returns NaN or inf in y"),
        ("signs", "returns whole labels from -1 to 1"),
        ("text", "returns y of type <U"),
        ("constant", "gives every row the same label"),
        ("ragged", "returns an x that is no array"),
        ("sequences", "returns whole labels of shape"),
    ],
)
def test_a_mistake_in_a_task_blames_the_task(cell, how, message):
    with pytest.raises(InputError, match=f"^task=own_tasks.mistaken, called with d=6.* {message}"):
        cell(f"task=own_tasks.mistaken args.how={how} {SIZE} trainer.model=own_tasks.linear")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (f"{LOOKUP} args.classes=4 trainer.model=own_tasks.Embedded", r"4 classes.\s.*\(n, 4\)"),
        (f"{LINE} trainer.model=own_tasks.linear trainer.model_args.outputs=2", r"\(n,\) or"),
        (f"{LINE} trainer.loss=cross_entropy", "needs classes, and the labels are numbers"),
        (f"{LINE} trainer.loss=own_tasks.for_each_row", r"^trainer.loss returns shape \(7,\)"),
        (f"{LOOKUP} trainer.loss=own_tasks.absolute", "^trainer.loss=own_tasks.absolute fails"),
        (f"{LOOKUP} trainer=layerwise", "layerwise fits one number, and the labels are 3 classes"),
        (f"{LOOKUP} args.classes=2 trainer=spectral", r"d=6 numbers .* tokens of shape \(2,\)"),
        (f"{LINE} trainer=ntk_predicted", "spherical harmonics"),
        (f"{LINE} target=cubic", "a task takes the place of target"),
        (f"{LINE} target.power=2", "target.power is not a key"),
        (f"{LINE} args.scal=2", "Did you mean args.scale"),
        (f"{LINE} noise=0.1", "noise is for"),
        (f"task=own_tasks.linear {SIZE}", "has no parameter n"),
    ],
    ids=range(13),
)
def test_what_cannot_run_is_refused_at_planning(cell, keys, message):
    with pytest.raises(InputError, match=message):
        cell(keys)


@pytest.mark.slow
@pytest.mark.parametrize("trainer", catalogue.options("trainer"))
def test_every_trainer_runs_on_plain_numbers_or_is_refused_at_planning(cell, run, trainer):
    keys = f"{LINE} trainer={trainer}"
    need_a_target = ("learned_link", "online_sgd", "reconstruction", "refined", "spectral")
    if trainer.endswith("predicted") or trainer in need_a_target:
        with pytest.raises(InputError):
            cell(keys)
        return
    has = cell(keys).config["trainer"]
    keys += "".join(f" trainer.{key}=20" for key in ("max_steps", "steps") if key in has)
    assert np.isfinite(run(f"{keys} network.m1=16")["test_mse"])


@pytest.mark.parametrize("trainer", [BRIEF, "trainer=linearized"])
def test_tokens_and_classes_on_a_pretend_gpu(run, trainer):
    keys = f"{LOOKUP} {trainer.replace('150', '5')}"
    for network in (SMALL, "trainer.model=own_tasks.Embedded"):
        with PretendGpu():
            found = run(f"{keys} {network}", device="cuda")
        assert found["test_mse"] == pytest.approx(run(f"{keys} {network}")["test_mse"], abs=1e-3)


def test_a_tasks_arguments_are_part_of_its_cells(cell):
    plain, same, other = (cell(f"{LINE} {x}") for x in ("", "args.scale=1", "args.scale=2*d"))
    assert plain.id == same.id != other.id
    assert build(other)[0].task.args["scale"] == 12
    assert not {"target", "data"} & plain.config.keys()


@pytest.mark.parametrize("trainer", ["trainer=ntk", f"{BRIEF} {SMALL}"])
@pytest.mark.parametrize("names", [("ant", "bee", "cat"), (1, 2, 5)])
def test_a_file_may_have_many_classes(tmp_path, run, cell, trainer, names):
    x, _ = own_tasks.line(3, 500, 0)
    table = pd.DataFrame(x, columns=list("abc")).assign(y=np.array(names)[x.argmax(1)])
    table.to_csv(path := tmp_path / "table.csv", index=False)
    keys = f"data=file data.path={path} n=300 {trainer}"
    keys += " data.classes=true" if names[0] == 1 else ""
    assert run(keys)["error_rate"] < 0.1
    assert cell(keys).id == cell(f"{keys} data.label=y data.classes=true").id


def test_a_files_two_classes_take_one_score_or_two(tmp_path, run):
    x, y = own_tasks.halves(3, 500, 0)
    np.savez(path := tmp_path / "data.npz", x=x, y=y)
    one = f"data=file data.path={path} n=300 {BRIEF} trainer.model=own_tasks.linear"
    two = f"{one} trainer.model_args.outputs=2"
    assert run(one) == run(f"{one} trainer.loss=mse")
    assert run(two) == run(f"{two} trainer.loss=cross_entropy")
    for keys in (two, f"{one} trainer.loss=cross_entropy"):
        assert run(keys)["error_rate"] < 0.05
