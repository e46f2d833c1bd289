"""What a data file gives with no key but its path."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hierfeat.analysis.tables.runs import outdated
from hierfeat.cells.config.composer import Composer
from hierfeat.cells.experiments.learning import build, restore, run_cells
from hierfeat.data import File
from hierfeat.data.examples import Examples
from hierfeat.data.splitting import Split, never_tested
from hierfeat.errors import InputError
from hierfeat.messages import NOTE
from hierfeat.numerics.streams import random_stream
from hierfeat.store.measurements import FIRST_PILOT_SEED
from hierfeat.store.records import PILOT, Store
from hierfeat.store.table import RunTable
from hierfeat.sweeps.planning.definition import read_sweep
from hierfeat.sweeps.verifying import verify

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.standard_normal((400, 4)).round(3), columns=list("abce"))
Y, COIN = (X.a * X.b).round(3), RNG.integers(0, 2, 400)
GAPPY = np.cumsum(RNG.integers(1, 3, 400))


def ranks(count):
    return pd.qcut(X.a, count, labels=False)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows.csv"


@pytest.fixture
def saved(path):
    def save(table):
        table.to_csv(path, index=False)
        return f"data=file trainer=ntk data.path={path} n=300"

    return save


@pytest.fixture
def read(saved, path, caplog):
    caplog.set_level(NOTE, "hierfeat")

    def examples(table, **keys):
        saved(table)
        return File(path=str(path), **keys).examples

    return examples


@pytest.mark.parametrize("name", ["y", "target", "Label", "class"])
def test_the_labels_and_d_are_the_files_own(saved, cell, run, name):
    keys = saved(X.assign(**{name: Y}))
    assert cell(keys).id == cell(f"{keys} target=labels d=4 data.label={name.lower()}").id
    assert np.array_equal(build(cell(keys))[0].data.examples.y, Y)
    assert run(keys)["test_mse"] < 0.2


def test_a_target_or_a_d_that_is_given_stays(saved, cell):
    keys = saved(X.assign(target=Y))
    given = ["d=3", "target=single_index", "target.r=1"]
    found = [(x.config["choices"]["target"], x.d) for x in (cell(f"{keys} {k}") for k in given)]
    assert found == [("labels", 3), ("single_index", 4), ("power_sum", 4)]


@pytest.mark.slow
def test_the_config_that_is_shown_is_the_one_that_runs(saved, cli):
    shown = cli("run", *saved(X.assign(target=Y)).split(), "--cfg", "job").stdout
    assert "\nd: 4\n" in f"\n{shown}"
    assert "hierfeat.targets.Labels" in shown


def test_labels_that_are_not_evident_are_asked_for(saved, cell):
    with pytest.raises(InputError, match=r"data\.label=NAME"):
        cell(saved(X.assign(price=Y)))


def test_a_sweeps_ladder_follows_the_files_d(saved, path, tmp_path):
    saved(X.assign(f=COIN, g=X.a**2, y=Y))
    keys = ["data=file", f"data.path={path}", "data.ignore=f,g", "n=ladder(4*d,16*d,2)"]
    cells = read_sweep(None, [*keys, "trainer=ntk", f"store={tmp_path / 'store'}"], [], False).cells
    assert sorted((x.d, x.n) for x in cells.values()) == [(4, 16), (4, 64)]


def test_a_users_option_that_is_based_on_file_has_the_same_defaults(saved, path, tmp_path):
    saved(X.assign(y=Y))
    (tmp_path / "data").mkdir()
    (tmp_path / "data/mine.yaml").write_text(f"defaults: [file, _self_]\npath: {path}\n")
    (found,) = Composer([tmp_path]).cells([{"data": "mine", "trainer": "ntk", "n": 50}])
    assert (found.config["choices"]["target"], found.d) == ("labels", 4)


@pytest.mark.parametrize(
    "table", [pd.concat([X.assign(y=COIN)] * 3), X.assign(Id=GAPPY, y=np.sort(COIN))]
)
def test_neither_copies_nor_an_identifier_give_random_labels_away(saved, cell, run, table):
    keys = saved(table).replace("n=300", f"n={len(table) * 3 // 4}")
    assert 0.35 < run(keys)["error_rate"] < 0.65
    assert cell(keys).config["revision"] == 1 + cell(saved(X.assign(y=Y))).config.get("revision", 0)


@pytest.mark.parametrize("pilot", [False, True])
@pytest.mark.parametrize("n_test", [16, 1000])
def test_equal_inputs_have_one_use(pilot, n_test):
    x = np.random.default_rng(1).integers(-2, 3, (900, 3)) * RNG.choice([-1.0, 1.0], (900, 3))
    examples = Examples(x, x[:, 0], "y")
    split = Split.of(examples, n_test, 0.2, 1, pilot)
    parts = [set(map(tuple, x[rows])) for rows in (split.test, split.validation, split.training)]
    assert sum(map(len, parts)) == len(set().union(*parts))
    assert 0 < len(split.test) <= n_test
    tested = set(map(tuple, x[Split.of(examples, n_test, 0.2, 0, False).test]))
    assert not tested & {*map(tuple, x[never_tested(examples)]), *parts[1], *parts[2]}


def test_a_file_without_copies_is_split_as_stored_cells_were():
    split = Split.of(Examples(X.to_numpy(), Y, "y"), 50, 0.1, 7, False)
    order = random_stream(0, "a file's rows").permutation(400)
    rest = random_stream(7, "a file's order").permutation(order[50:])
    assert [list(rows) for rows in vars(split).values()] == [
        list(rows) for rows in (order[:50], rest[:35], rest[35:])
    ]


def test_a_large_seed_has_the_same_test_rows_and_outdates_no_other_seed(saved, cell):
    keys = saved(X.assign(y=Y)) + " trainer.ridge=0.1"
    usual, large = (cell(f"{keys} seed={seed}") for seed in (0, 1234567))
    assert list(build(usual)[0].split.test) == list(build(large)[0].split.test)
    assert "revision" not in usual.config
    assert (usual.config["data"]["label"], "ignore" in usual.config["data"]) == ("y", False)
    assert large.config["revision"] == 1
    runs = pd.DataFrame({"seed": [0, 1234567, 1234567], "revision": [None, None, 1], "n": 300})
    table = RunTable(runs.assign(**{"data.path": "a.csv"}), ["data.path", "revision"], [], True)
    assert list(outdated(table, runs.n)) == [False, True, False]


@pytest.mark.slow
@pytest.mark.parametrize("pilot", [False, True])
def test_a_stored_model_is_tested_again_on_the_same_rows(saved, cell, tmp_path, pilot):
    keys = saved(X.assign(y=Y)).replace("ntk", "end_to_end").replace("n=300", "n=100")
    planned = cell(f"{keys} seed={FIRST_PILOT_SEED} trainer.max_steps=5 network.m1=8 network.m2=8")
    store = Store(tmp_path / "store")
    (record,) = run_cells([replace(planned, pilot=pilot, keep=["weights"])], store, "cpu")
    record = replace(record, provenance=record.provenance | {PILOT: pilot})
    store.write(record)
    with np.load(store.kept_path(record.id, "weights")) as weights:
        assert restore(record, dict(weights))[1]() == pytest.approx(record.metrics)
    verdict = verify(store, record, print)
    assert not verdict.obstacle
    assert not verdict.differences


@pytest.mark.parametrize("named", ["", "data.label=y", "target=labels"])
def test_a_few_whole_labels_must_be_called_classes_or_numbers(saved, cell, named):
    keys = f"{saved(X.assign(y=X.a.round()))} {named}"
    with pytest.raises(InputError, match=r"(?s)y has \d whole values.*data\.classes=true"):
        cell(keys)
    assert "error_rate" in cell(f"{keys} data.classes=true").metrics
    assert "error_rate" not in cell(f"{keys} data.classes=false").metrics
    assert cell(f"{keys} target=single_index").d == 4  # which uses no label
    for clear in ((10 * X.a).round(), X.a.round() / 2):
        assert "error_rate" not in cell(f"{saved(X.assign(y=clear))} {named}").metrics


@pytest.mark.parametrize("named", ["", "data.label=y"])
@pytest.mark.parametrize("count", [3, 20])
def test_labels_that_count_from_zero_are_classes_with_a_note(saved, cell, caplog, count, named):
    caplog.set_level(NOTE, "hierfeat")
    keys = f"{saved(X.assign(y=ranks(count)))} {named}"
    others = [cell(f"{keys} {x}") for x in ("data.classes=true", "data.classes=false")]
    assert "error_rate" not in cell(f"{keys} target=single_index").metrics
    assert "data.classes" not in caplog.text
    assert cell(keys).id == others[0].id != others[1].id
    assert ["error_rate" in each.metrics for each in others] == [True, False]
    assert caplog.text.count(f"{count} classes. Give data.classes=false") == 1


def test_other_whole_labels_are_not_taken_for_classes(saved, cell):
    assert "error_rate" not in cell(saved(X.assign(y=ranks(21)))).metrics
    for unclear in (ranks(5) + 1, 2 * ranks(5)):
        with pytest.raises(InputError, match="5 whole values"):
            cell(saved(X.assign(y=unclear)))


@pytest.mark.parametrize("y", [X.a.round(), ranks(5)], ids=["about zero", "from zero"])
def test_whole_labels_as_numbers_are_the_cells_stored_without_the_key(saved, cell, path, y):
    planned = cell(saved(X.assign(y=y)) + " data.classes=false")
    assert "classes" not in planned.config["data"]
    (record,) = run_cells([planned], store := Store(path.with_name("store")), "cpu")
    assert record.metrics["test_mse"] < 0.3 and "error_rate" not in record.metrics
    store.write(record)
    verdict = verify(store, record, print)
    assert not verdict.obstacle
    assert not verdict.differences


def test_an_identifier_in_an_array_is_left_out(tmp_path):
    np.savez(path := tmp_path / "rows.npz", x=np.insert(X.to_numpy(), 1, GAPPY, axis=1), y=Y)
    examples = File(path=str(path)).examples
    assert np.array_equal(examples.x, X)
    assert examples.revised


def test_two_spellings_of_an_accent_are_one_value(read):
    kinds = RNG.choice(["caf\u00e9", "cafe\u0301", "tea"], 400)
    examples = read(X.assign(kind=kinds, y=kinds))
    assert np.array_equal(examples.x[:, 4:], np.column_stack([kinds != "tea", kinds == "tea"]))
    assert np.array_equal(examples.y, kinds == "tea")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("account", GAPPY),
        ("account", RNG.permutation(400)),
        ("PassengerId", RNG.permutation(GAPPY)),
        ("patient_id", GAPPY // 8),
        ("name", [f"p{i}" for i in GAPPY]),
        ("uuid", [f"{i}f" for i in GAPPY]),
        ("remarks", None),
    ],
)
def test_a_column_that_is_no_input_is_left_out_with_a_note(read, caplog, name, values):
    assert np.array_equal(read(X.assign(**{name: values}, y=Y)).x, X)
    assert f"column {name!r}" in caplog.text


@pytest.mark.parametrize("name", ["price", "acid", "glycemic index"])
def test_whole_numbers_that_all_differ_may_be_an_input(read, name):
    examples = read(X.assign(**{name: RNG.permutation(GAPPY)}, y=Y))
    assert (examples.x.shape[1], examples.revised) == (5, False)


def test_ignored_columns(read):
    assert np.array_equal(read(X.assign(y=Y), ignore=["E", "a"]).x, X[["b", "c"]])
    with pytest.raises(InputError, match="no column f, only a, b"):
        read(X.assign(y=Y), ignore="f")


def test_text_is_one_hot(read):
    examples = read(X.assign(roof=np.where(COIN, "tiled", "none"), y=Y))
    assert np.array_equal(examples.x, np.column_stack([X, 1 - COIN, COIN]))


def test_rows_with_gaps_are_left_out_and_counted(read, caplog):
    table = X.assign(kind="oak", y=np.where(COIN, "cat", "dog")).astype(object)
    table.loc[7, "e"], table.loc[8, "kind"], table.loc[9, "y"] = "?", "", "NA"
    examples, kept = read(table), X.index.drop([7, 8, 9])
    assert np.array_equal(examples.x[:, :4], X.loc[kept])
    assert np.array_equal(examples.y, 1 - COIN[kept])
    assert "3 of 400, from line 9" in caplog.text


def test_a_built_in_target_runs_on_a_file_whose_labels_are_text(saved, run):
    keys = saved(X.assign(y=np.array(["ant", "bee", "cat"])[ranks(3)]))
    assert "error_rate" in run(keys)
    assert "error_rate" not in run(f"{keys} target=single_index")
