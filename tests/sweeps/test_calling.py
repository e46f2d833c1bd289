"""What a module's function is passed, what it may return, and which stored cells that changes."""

import multiprocessing
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import hierfeat
from hierfeat import InputError
from hierfeat.cells.cell import Cell
from hierfeat.cells.experiments.function_cells import Function
from hierfeat.cells.host.process import importing_from
from hierfeat.measuring.definition import read_measurement, read_question
from hierfeat.measuring.ledger import read_ledgers
from hierfeat.store.records import Record, Store
from hierfeat.sweeps.sweep import sweep_cells

# As release 9a1a06b computed them, at d=4 n=8 seed=3.
RIGHT = {
    "plain": "0dfc69fdfab46aca67e196ed",
    "plain args.centre=false args.clip=null": "162b25316943c04ef1659174",
    "plain args.norm=None": "619ea5fdd6133e38e8e46f46",
    "unseeded": "fb0d2fc236e052dc51cffa4b",
    "names_all args.scale=2": "bc38fcbfcc75b46d4b451a98",
    "ignores_the_rest": "127e2acef2f6717cc28252a9",
    "cached": "906112466df5dc0b0bdd3e54",
    "bound": "55f2e9d1916c4e66d39fe2f5",
}
WRONG = {
    "by_keywords": "a2b46886a269ad02f668599b",
    "seed_by_keyword": "6b93a032ea541098868a8a5c",
    "decorated": "409faadada0a77df389512dd",
    "plain args.centre=no": "10a7006e2fe2b7e177519278",
    "plain args.clip=None": "cf76eed0b4ce7e6247ee07c8",
}


@pytest.fixture
def stored(write):
    shutil.copy(Path(__file__).parents[1] / "data/stored_calls.py", ".")


def plan(words):
    return sweep_cells(None, f"function={words}".split())


def test_only_the_cells_that_were_wrong_get_new_ids(stored):
    ids = {words: plan(f"stored_calls.{words} d=4 n=8 seed=3")[0].id for words in RIGHT | WRONG}
    assert {words: ids[words] for words in RIGHT} == RIGHT
    assert not {ids[words] for words in WRONG} & set(WRONG.values())


def test_fit_and_measure_leave_out_the_records_of_a_function_that_never_got_n(lab, stored):
    for cell in plan("stored_calls.by_keywords d=2,4,8 n=ladder(1,4096,13)"):
        config = {key: value for key, value in cell.config.items() if key != "revision"}
        Store("results").write(Record(Cell(config).id, config, {"value": 1.0}))
    lab.run("sweep", "function=stored_calls.by_keywords", "d=2,4,8", "n=ladder(1,256,9)")
    (found,) = hierfeat.fit("results", "value", 0.5, rising=False, on_note=print)
    assert [point.n_star for point in found.points] == pytest.approx([8, 32, 128])
    assert found.curves.n.max() == 256

    words = ["function=stored_calls.by_keywords", "d=2,4,8"]
    groups = read_measurement(None, words, read_question("value", 0.5, False, None, 0.1)).groups
    (ledger,) = read_ledgers(groups, Store("results"), pytest.fail)
    assert len(ledger.runs) == 27
    assert all(run.value == run.d**2 / run.n for run in ledger.runs.values())


def test_d_n_and_the_seed_reach_every_kind_of_callable(lab, write):
    write(
        "mine.py",
        """
        import dataclasses, functools

        def code(d, n, seed, scale=1):
            return scale * (100 * d + 10 * n + seed)

        def keywords(**given):
            return code(**given)

        def some(n, **given):
            return code(n=n, **given)

        def positional(d=1, n=1, /, seed=0):
            return code(d, n, seed)

        def scaled(scale, d, **given):
            return code(d, scale=scale, **given)

        def hiding(function):
            return lambda *args, **given: function(*args, **given)

        def seeding(function):
            @functools.wraps(function)
            def wrapper(seed=0, **given):
                return function(**given) + seed
            return wrapper

        @dataclasses.dataclass
        class Experiment:
            scale: int
            def __call__(self, d, n, seed: "a whole number"):
                return code(d, n, seed, self.scale)

        hidden, seeded = hiding(code), seeding(lambda d, n: code(d, n, 0))
        twice, thrice = Experiment(2), functools.partial(scaled, 3)
        """,
    )
    expected = dict.fromkeys(["keywords", "some", "positional", "hidden", "seeded"], 483)
    expected |= {"twice": 966, "thrice": 1449}
    functions = ",".join(f"mine.{name}" for name in expected)
    lab.run("sweep", f"function={functions}", "d=4", "n=8", "seed=3")
    found = {Cell(r.config).trainer.partition(".")[2]: r.metrics["value"] for r in lab.records()}
    assert found == expected


DECORATED = """
import functools

def faster(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        kwargs.setdefault("lr", 0.5)
        return function(*args, **kwargs)
    return wrapper

def merging(function):
    return functools.wraps(function)(lambda **given: function(**{"lr": 0.5, **given}))

def forwarding(function):
    return functools.wraps(function)(lambda *args, **given: function(*args, **given))

class Faster:
    def __init__(self, function):
        functools.update_wrapper(self, function)
    def __call__(self, **given):
        return self.__wrapped__(**{"lr": 0.5} | given)

def rate(d, n, lr=0.1):
    return lr

class Experiment:
    @faster
    def __call__(self, d, n, lr=0.1):
        return lr

plain, merged, by_class, instance = faster(rate), merging(rate), Faster(rate), Experiment()
inner, cached = forwarding(faster(rate)), functools.cache(faster(rate))
bound = functools.partial(faster(rate))
wrapped_partial = functools.wraps(rate)(functools.partial(rate, lr=0.5))
forwarded = forwarding(rate)
"""
FASTER = ["plain", "merged", "by_class", "instance", "inner", "cached", "bound", "wrapped_partial"]


@pytest.mark.parametrize("name", FASTER)
def test_what_is_recorded_is_what_a_decorated_function_gets(write, name):
    write("mine.py", DECORATED)
    with importing_from([os.getcwd()]):
        function = Function.find(f"mine.{name}")

    def passed(cell):
        return function.bind(cell.evaluated()["args"], {"d": 4, "n": 8})()

    cells = plan(f"mine.{name} args.lr=0.05,0.1,0.5")
    assert [passed(cell) for cell in cells] == [0.05, 0.1, 0.5]
    (default,) = plan(f"mine.{name}")
    assert passed(default) == 0.5 == default.config["args"].get("lr", 0.5)


def test_a_decorator_that_only_forwards_leaves_the_defaults_and_ids(write):
    write("mine.py", DECORATED)
    (default,), (given,) = plan("mine.forwarded"), plan("mine.forwarded args.lr=0.1")
    assert default.id == given.id and default.config["args"] == {"lr": 0.1}
    assert "revision" not in default.config


def test_a_bare_name_is_text_unless_the_parameter_takes_a_number(write, caplog):
    caplog.set_level("INFO", "hierfeat")
    write("mine.py", "def run(d, any=None, size=1, typed: int | None = 0, word='a', **more): ...")
    passed = {"any=D": "D", "any=d": "d", "more=D": "D", "word=D": "D", "word=2*d": "2*d"}
    passed |= {"size=D": 35, "typed=d": 8, "any=1*D": 35, "any=d/2": 4, "more=2*d": 16}
    for word, value in passed.items():
        (cell,) = plan(f"mine.run d=8 args.{word}")
        assert (word, cell.evaluated()["args"][word.partition("=")[0]]) == (word, value)
    assert "args.any=D is passed as text" in caplog.text


@pytest.mark.slow
def test_a_bare_name_for_a_users_model_is_text_too(write):
    write("mine.py", "import torch\ndef net(d, kind=None): return torch.nn.Linear(d, len(kind))")
    words = "trainer=end_to_end trainer.model=mine.net trainer.model_args.kind=A,D d=4 n=8"
    first, second = sweep_cells(None, words.split())
    assert second.config.get("revision", 0) == first.config.get("revision", 0) + 1


def test_corrected_cells_are_fitted_with_their_neighbours(lab, write):
    run = "run = faster(lambda d, n, lr=0.1, kind=None: lr * len(kind) * d / n)"
    write("mine.py", DECORATED + run)
    words = "mine.run d=4,8 n=1,64 args.lr=0.05,0.1 args.kind=A,D"
    for cell in plan(words):  # the last release got these wrong
        if "revision" in cell.config:
            config = {key: value for key, value in cell.config.items() if key != "revision"}
            Store("results").write(Record(Cell(config).id, config, {"value": 9.0}))
    lab.run("sweep", *f"function={words}".split())
    found = hierfeat.fit("results", "value", 0.1, rising=False, on_note=print)
    assert sorted(x.points[0].n_star for x in found) == pytest.approx([2, 2, 4, 4])


def test_a_partials_keyword_is_the_default(write):
    write("mine.py", "import functools\nrun = functools.partial(lambda **k: k['n'], n=50)")
    assert [cell.n for cell in plan("mine.run")] == [50]


SIGNATURES = """
def other_names(dim=5, n_train=100): ...
def only_n(n, width=1): ...
def only_d(d, n_train=100): ...
def ignores(dim=5, **rest): ...
"""


@pytest.mark.parametrize(
    ("words", "axis"),
    [
        ("other_names d=4 n=8,16", "n"),
        ("other_names d=4,8", "d"),
        ("only_n d=4,16 n=ladder(d,2*d,2) args.width=1,2", "d"),
        ("only_d d=4,8 n=4*d", "n"),
        ("other_names d=4,8 n=4*d args.dim=d", "n"),
    ],
)
def test_a_swept_axis_that_reaches_no_parameter_is_refused(write, words, axis):
    write("mine.py", SIGNATURES)
    with pytest.raises(InputError, match=f"{axis} is swept, but reaches no parameter of mine"):
        plan(f"mine.{words}")


@pytest.mark.parametrize(("name", "axis"), [("only_n", "d"), ("only_d", "n")])
def test_measure_refuses_it_too(lab, write, name, axis):
    write("mine.py", SIGNATURES)
    question = ["d=interval(4,64)", "--metric=value", "--threshold=1"]
    result = lab.run("measure", f"function=mine.{name}", *question, status=2)
    assert f"{axis} is swept, but reaches no parameter" in result.stderr


@pytest.mark.parametrize(
    ("words", "cells", "warning"),
    [
        ("only_n n=8,16 seed=0,1", 4, ""),
        ("only_n d=4,8 n=8 args.width=4*d", 2, ""),
        ("only_d d=4 n=8,16 args.n_train=${n}", 2, ""),
        ("other_names n=8", 1, "n reaches no parameter"),
        ("ignores n=8,16", 2, "never reads its ** parameter"),
    ],
)
def test_an_axis_may_go_through_an_argument_or_have_one_value(write, caplog, words, cells, warning):
    write("mine.py", SIGNATURES)
    assert len(plan(f"mine.{words}")) == cells
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


FLAGS = """
def run(centre=True, clip=None, rate=1.0, norm="l2", name: str | None = None, typed: bool = True):
    return {"centred": bool(centre), "clipped": clip is not None}
"""


def test_words_mean_what_the_default_shows(lab, write):
    write("mine.py", FLAGS)
    meanings = {"centre=no": False, "centre=OFF": False, "centre='0'": False, "centre=yes": True}
    meanings |= {"centre=auto": "auto", "clip=None": None, "clip=none": None, "rate=None": None}
    meanings |= {"norm=None": "None", "norm=off": "off", "name=None": None, "name=no": "no"}
    meanings |= {"typed=off": False}
    for word, meaning in meanings.items():
        (cell,) = plan(f"mine.run args.{word}")
        found = cell.config["args"][word.partition("=")[0]]
        assert (word, found, type(found)) == (word, meaning, type(meaning))
    for word in ("clip=off", "rate=no"):
        with pytest.raises(InputError, match="Write false, null or 0"):
            plan(f"mine.run args.{word}")
    lab.run("sweep", "function=mine.run", "args.centre=no", "args.clip=None")
    assert [record.metrics for record in lab.records()] == [{"centred": 0, "clipped": 0}]


def test_so_do_those_for_a_users_class(write):
    write("conf/trainer/mine.yaml", "_target_: mine.Mine\ncentre: true")
    write(
        "mine.py",
        """
        from hierfeat.trainers import Trainer
        class Mine(Trainer):
            def __init__(self, centre=True): ...
            def fit(self, problem, n): ...
        """,
    )
    (cell,) = sweep_cells(None, ["trainer=mine", "trainer.centre=no"], config_dirs=["conf"])
    assert cell.config["trainer"]["centre"] is False


def test_a_masked_value_is_nan_and_a_history_holds_no_scalar(lab, write):
    write(
        "mine.py",
        """
        import numpy as np
        def run(n):
            losses = np.ma.array([3.0, 4.0], mask=[True, False])
            error = [np.ma.masked_invalid([np.nan]).mean(), losses[:1], losses[1:], 1.0][n - 1]
            return {"error": error, "history": {"loss": losses if n < 4 else 0.5}}
        """,
    )
    result = lab.run("sweep", "function=mine.run", "n=1,2,3,4", "keep=history", status=1)
    found = {record.config["n"]: record.metrics for record in lab.records()}
    assert found == {1: {"diverged": 1}, 2: {"diverged": 1}, 3: {"error": 4}}
    np.testing.assert_array_equal(hierfeat.load("results", n=3).history["loss"], [np.nan, 4])
    assert "'loss' in the history is one number" in result.stderr


@pytest.mark.parametrize(
    "line", ["argparse.ArgumentParser().parse_args()", "float(sys.argv[1])", "import parsing"]
)
def test_a_module_that_parses_the_command_line_is_told_so(write, monkeypatch, line):
    monkeypatch.setattr(sys, "argv", ["script.py"])
    write("parsing.py", "import argparse\nargparse.ArgumentParser().parse_args()")
    write("mine.py", f"import argparse, sys\n{line}\ndef run(n): ...")
    with pytest.raises(InputError, match=r"(?s)parses the command line at import.*__main__"):
        plan("mine.run")
    assert sys.argv == ["script.py"]


def test_a_tolerant_parser_gets_its_defaults_and_a_warning(lab, write):
    write(
        "mine.py",
        """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("data", nargs="?", default="mnist")
        options, _ = parser.parse_known_args()
        def run(): return len(options.data)
        """,
    )
    assert "mine reads the command line at import" in lab.run("sweep", "function=mine.run").stderr
    assert [record.metrics for record in lab.records()] == [{"value": 5}]


def test_planning_leaves_the_callers_process_as_it_was(write):
    write(
        "mine.py",
        """
        import multiprocessing, os
        os.chdir("..")
        os.environ["MINE"] = "1"
        multiprocessing.set_start_method("spawn")
        def run(n): ...
        """,
    )
    before = os.getcwd(), dict(os.environ), multiprocessing.get_start_method(allow_none=True)
    assert len(plan("mine.run n=1,2")) == 2
    assert (os.getcwd(), os.environ, multiprocessing.get_start_method(allow_none=True)) == before
