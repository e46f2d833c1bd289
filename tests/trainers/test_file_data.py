"""Inputs and labels from a file."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from pretend_gpu import PretendGpu

from hierfeat.cells.config.composer import Composer
from hierfeat.cells.experiments.learning import build
from hierfeat.data import File
from hierfeat.data.examples import Examples
from hierfeat.data.splitting import never_tested
from hierfeat.errors import InputError, TrainingError
from hierfeat.store.measurements import FIRST_PILOT_SEED

ROWS = 1000
RNG = np.random.default_rng(0)
X = RNG.standard_normal((ROWS, 6)) * [1, 10, 100, 1, 1, 1] + 5
Y = X[:, 0] + (X[:, 1] - 5) ** 2 / 200
KEYS = {
    "bottleneck": "trainer.max_steps=50",
    "end_to_end": "trainer.max_steps=50",
    "giant_step": "network.m1=64",
    "langevin": "trainer.duration=0.5",
    "layerwise": "network.m1=32 network.m2=64",
    "learned_link": "trainer.r=2 trainer.steps=5",
    "online_sgd": "network=slim",
    "output_neuron": "trainer.max_steps=50",
    "polynomial_feature": "network.m2=64 trainer.degree=2",
    "random_features": "network.m1=32 network.m2=64",
    "refined": "trainer.r=1 trainer.degree=2",
    "residual": "trainer.max_steps=50",
    "single_feature": "network.m1=32 network.m2=64",
    "spectral": "trainer.r=auto trainer.degree=auto",
    "two_layer_step": "network.m1=64",
}
ON_THE_SPHERE = ("ntk_predicted", "random_features_predicted", "reconstruction")


@pytest.fixture
def saved(tmp_path):
    def save(x=X, y=Y, name="data.npz"):
        np.savez(tmp_path / name, x=x, y=y)
        return f"target=labels data.path={tmp_path / name} d=6 n=800"

    return save


@pytest.mark.parametrize("trainer", Composer().options("trainer"))
@pytest.mark.slow
def test_a_trainer_works_on_a_pretend_gpu_too_or_refuses(saved, run, trainer):
    overrides = f"{saved()} trainer={trainer} {KEYS.get(trainer, '')}"
    if trainer in ON_THE_SPHERE:
        with pytest.raises(InputError, match="data=sphere"):
            run(overrides)
        return
    result = run(overrides)
    assert result["test_mse"] < 1.1 * result["zero_mse"]
    assert not {"subspace_overlap", "error_rate"} & result.keys()
    with PretendGpu():
        assert run(overrides, "cuda")["test_mse"] == pytest.approx(result["test_mse"], rel=0.05)


@pytest.mark.parametrize(
    "keys", ["ntk trainer.ridge=1e-6", "rfm", "end_to_end trainer.max_steps=200"]
)
def test_labels_of_pure_noise_are_not_learned(saved, run, keys):
    assert run(f"{saved()} trainer={keys}")["test_mse"] < 0.2
    noise = saved(y=np.random.default_rng(1).choice([0, 1], ROWS), name="noise.npz")
    result = run(f"{noise} trainer={keys}")
    assert result["test_mse"] > 0.97 * result["zero_mse"]
    assert 0.4 < result["error_rate"] < 0.6


def rows(x):
    return set(x[:, 0].tolist())


def test_no_row_has_two_uses_under_any_seed(saved, cell):
    keys, tests = f"{saved()} trainer=ntk dtype=float64 validation=0.25 n=100", []
    for seed, pilot in [(0, False), (FIRST_PILOT_SEED, False), (FIRST_PILOT_SEED, True)]:
        problem, _ = build(replace(cell(f"{keys} seed={seed}"), pilot=pilot))
        tests.append(rows(problem.test_set(problem.function)[0]))
        size = problem.training().size
        assert size == (450 if pilot else 600)
        parts = [problem.first_stage().take(size - 9), problem.second_stage().take(9)]
        assert rows(problem.training().take(size)[0]) == rows(torch.cat([x for x, _ in parts]))
        parts.append(problem.validation_set().take(size // 3))
        used = rows(torch.cat([x for x, _ in parts]))
        assert len(used) == size + size // 3
        assert not (used | rows(problem.unlabelled())) & tests[0]
        assert not used & tests[-1]
        with pytest.raises(TrainingError, match="the data have"):
            problem.training().take(size + 1)
    assert tests[0] == tests[1]
    assert len(tests[0]) == 200
    assert not tests[0] & tests[2]  # tuning never sees a test row


@pytest.mark.parametrize("d", [3, 6])
def test_test_rows_have_no_part_in_the_scaling_or_the_projection(saved, cell, d):
    problem, _ = build(cell(f"{saved()} trainer=ntk d={d}"))
    x, y = X.copy(), Y.copy()
    x[problem.split.test] *= 1000
    y[problem.split.test] += 1000
    changed, _ = build(cell(f"{saved(x, y, 'changed.npz')} trainer=ntk d={d}"))
    inputs, labels = problem.training().take(800)
    assert all(map(torch.equal, (inputs, labels), changed.training().take(800)))
    found = [inputs.mean(), inputs.square().mean(), labels.mean(), labels.square().mean()]
    assert found == pytest.approx([0, 1, 0, 1], abs=1e-5)


def test_a_smaller_d_takes_the_top_principal_components(saved, tmp_path):
    saved()
    top = File(path=str(tmp_path / "data.npz"), scaling="common").inputs(3)
    assert [np.corrcoef(top[:, i], X[:, 2 - i])[0, 1] for i in (0, 1)] == pytest.approx(
        [1, 1], 0.01
    )


def test_a_built_in_target_labels_the_files_inputs(saved, run):
    result = run(f"{saved()} data=file target=single_index target.link=z1**2 trainer=rfm")
    assert result["test_mse"] < 0.05
    assert result["subspace_overlap"] > 0.95


def test_the_files_content_is_part_of_the_id(saved, cell):
    before = cell(f"{saved()} trainer=ntk").id
    assert cell(f"{saved()} trainer=ntk").id == before != cell(f"{saved(y=-Y)} trainer=ntk").id


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("n=801", "more than the 800 rows"),
        ("n=951 n_test=50", "more than the 950 rows"),
        ("d=7", "more than the 6 inputs"),
        ("data.path=null", "Give data.path"),
        ("data.path=absent.csv", "absent.csv can't be read"),
        ("data.label=z", "no labels named z, only x, y"),
        ("trainer=spectral", "Give trainer.r a number"),
        ("trainer=learned_link", "Give a number"),
        ("trainer=online_sgd", "network=two_layer"),
        ("trainer=layerwise trainer.transfer_power=2", "Use a built-in target"),
    ],
)
def test_planning_refuses(saved, cell, keys, message):
    words = dict(word.split("=") for word in f"{saved()} trainer=ntk {keys}".split())
    with pytest.raises(InputError, match=message):
        cell(" ".join(map("=".join, words.items())))


TABLE = pd.DataFrame(X[:40, :3].round(4), columns=list("abc")).assign(y=Y[:40].round(4))


@pytest.mark.parametrize(
    "text",
    [
        TABLE.to_csv(),
        TABLE.set_axis(TABLE.index * 3).to_csv(),
        TABLE.rename_axis("id").to_csv(),
        "Measured in May\n\n"
        + TABLE.to_csv(index=False, sep=";", decimal=",", lineterminator=";\r\n"),
        TABLE[["y", "a", "b", "c"]].rename(columns={"y": " Y"}).to_csv(index=False, sep="\t"),
        TABLE.to_json(orient="records", lines=True),
    ],
    ids=range(6),
)
def test_a_table_as_people_save_it(tmp_path, text):
    (path := tmp_path / "table.txt").write_text(text)
    examples = File(path=str(path)).examples
    assert np.array_equal(np.column_stack([examples.x, examples.y]), TABLE)


def with_cell(column, value):
    table = TABLE.astype(object)
    table.loc[3, column] = value
    return table.to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_cell("b", "high"), "line 5 has 'high' in column 'b'"),
        (TABLE.assign(b=[1, None, None, None] * 10).to_csv(), "30 of 40, from line 3, most in 'b'"),
        (TABLE.assign(b=TABLE.b.map("{} kg".format)).to_csv(), "data.ignore=b"),
        (TABLE.assign(b=TABLE.b.map("USD {}".format)).to_csv(), "data.ignore=b"),
        (TABLE.assign(x=TABLE.a**2, price=TABLE.b).to_csv(), "y may be a coordinate"),
        (TABLE.assign(target=1).to_csv(), "could be target or y"),
        (TABLE.assign(y=TABLE.a.map("name{}".format)).to_csv(), "Most occur once"),
        (TABLE.assign(y=["M", "R"] * 20).to_csv(index=False, header=False), "has no header"),
        (TABLE.assign(y=["N", "Y"] * 20).to_csv(index=False, header=False), "has no header"),
        (pd.concat([TABLE.head(5)] * 8).to_csv(index=False), "has 5 distinct inputs"),
        (with_cell("y", "big"), "line 5 has 'big' in column 'y'"),
        (TABLE.assign(y=["cat", "dog", "Dog", "cat"] * 10).to_csv(), "3 classes: Dog, cat, dog"),
        (TABLE.assign(y=[1, None, None, None] * 10).to_csv(), "most rows of .* have no y"),
        (TABLE.assign(y=1).to_csv(), "labels are the same"),
        (TABLE.drop(columns="y").to_csv(index=False), "no labels named y, only a, b, c"),
        (TABLE.to_csv(index=False, header=False), "has no header"),
        (TABLE.head(5).to_csv(), "has 5 rows"),
    ],
    ids=range(17),
)
def test_a_table_that_would_need_a_guess_is_refused(tmp_path, cell, text, message):
    (path := tmp_path / "table.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        cell(f"target=labels data.path={path} d=3 n=16 trainer=ntk")


@pytest.mark.parametrize("names", [("cat", "dog"), (False, True), (3, 8), ("no", "yes")])
def test_two_classes_give_an_error_rate(tmp_path, run, names):
    table = pd.DataFrame(X).assign(kind=np.where(X[:, 0] > 5.5, *names))
    table.to_csv(path := tmp_path / "table.csv", index=False)
    result = run(f"target=labels data.path={path} data.label=kind d=6 n=800 trainer=rfm")
    assert result["error_rate"] < 0.03


@pytest.mark.slow
def test_measure_stops_where_the_file_ends(saved, cli):
    x = np.random.default_rng(0).standard_normal((400, 64))
    keys = [word for word in saved(x).split() if word.startswith("data.")]
    keys += ["data=file", "target=single_index", "target.link=z1**2", "trainer=ntk", "d=3,4,6,64"]
    result = cli(
        "measure", *keys, "--metric", "test_mse", "--threshold", "0.3", "--precision", "2", "--json"
    )
    assert result.returncode == 0, result.stderr
    assert '"ran_out"' in result.stdout
    assert "320 rows" in json.dumps(json.loads(result.stdout)) + result.stderr


def test_a_misspelt_label_is_no_input_under_a_built_in_target(tmp_path, cell):
    TABLE.to_csv(path := tmp_path / "table.csv")
    with pytest.raises(InputError, match="no labels named why"):
        cell(f"target=single_index data=file data.path={path} data.label=why d=3 n=16 trainer=ntk")


def test_a_rare_class_may_be_absent_from_the_test_rows(saved, run):
    y = np.zeros(ROWS)
    y[never_tested(Examples(X, y, "y"))[:40]] = 1
    assert run(f"{saved(y=y)} trainer=ntk")["error_rate"] < 0.05


@pytest.mark.slow
def test_verify_finds_the_file_from_another_folder_and_sees_an_edit(saved, cli, tmp_path):
    saved()
    assert cli("run", "target=labels", "data.path=data.npz", "trainer=ntk", "d=6", "n=50").stdout
    (elsewhere := tmp_path / "elsewhere").mkdir()
    assert cli("verify", "../results", cwd=elsewhere).returncode == 0
    saved(y=-Y)
    assert "data.npz has changed" in cli("verify", "../results", cwd=elsewhere).stdout
