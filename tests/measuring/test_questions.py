"""What `measure` makes of its arguments, before it runs anything."""

from pathlib import Path

import pytest
from measure_commands import GOAL, PLAIN, defined, stored

from hierfeat.errors import InputError
from hierfeat.measuring.definition import read_budget
from hierfeat.measuring.terms import Interval

pytestmark = pytest.mark.usefixtures("mine")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "there is no d"),
        ("d=8,16", "k needs 3 values of d"),
        ("d=interval(8,9)", "k needs 3 values of d"),
        ("d=interval(64,8)", "the smaller first"),
        ("d=interval(8,many)", "is not an interval"),
        ("d=8,16,32 args.k=interval(0,1)", "positive"),
        ("d=8,16,32 args.kk=interval(1,2)", "Did you mean args.k?"),
        (
            "d=8,16,32 args.k=interval(1,2) args.noise=interval(1,2) args.pause=interval(1,2)",
            "at most 2",
        ),
        ("d=8,16,32 args.k=${d}", "args.k changes from cell to cell"),
        ("d=8,16,32 n=100", "chooses n itself"),
        ("d=8,16,32 seed=range(3)", "--precision decides"),
        ("d=8,16,32 stop.rungs=1", "chooses stop.rungs itself"),
        ("d=8,16,32 tune.over=args.k", "give the key an interval"),
        ("d=8,16,32 --precision 0", "half-width"),
        ("d=8,16,32 --precision nan", "half-width"),
        ("d=8,16,32 --budget 30", "90s, 30m or 12h"),
        ("d=8,16,32 --success-rate 2", "between 0 and 1"),
        ("d=8,16,32 --threshold 1/q", "arithmetic in d"),
        ("d=8,16,32 --metric loss", "Use one of error"),
    ],
)
def test_bad_input_writes_nothing(cli, words, message):
    result = cli("measure", "function=mine.run", *GOAL, *words.split())
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr
    assert not Path("results").exists()


def test_a_wrong_metric_leaves_an_earlier_sweep_alone(cli):
    assert cli("sweep", "function=mine.run", "d=8", "n=10,20").returncode == 0
    before = stored()
    assert cli("measure", *PLAIN, "--metric", "loss").returncode == 2
    assert stored() == before and len(before) == 2


def test_a_trainers_metric_is_checked_before_anything_runs():
    with pytest.raises(InputError, match="not reported by trainer=ntk"):
        defined("trainer=ntk", "d=interval(8,32)")


def test_a_sweep_points_to_measure(cli):
    result = cli("sweep", "function=mine.run", "d=interval(8,64)")
    assert result.returncode == 2 and "`hierfeat measure`" in result.stderr


def test_budgets():
    assert list(map(read_budget, ["90s", "30m", "1.5h", 7])) == [90, 1800, 5400, 7]


def test_whole_ends_make_whole_values_unless_the_key_is_a_float():
    words = ["d=interval(8,64)", "args.k=interval(1,4)", "args.steps=interval(1,9)"]
    (group,) = defined("function=mine.run", *words).groups
    assert group.question.tuned == {"args.k": Interval(1, 4), "args.steps": Interval(1, 9, 1)}
    assert (group.question.d, group.question.rising) == (Interval(8, 64, 1), None)


def test_a_key_is_tuned_only_for_the_trainers_that_have_it():
    words = ["trainer=layerwise,ntk", "d=interval(6,33)", "trainer.eta1=interval(1,9)"]
    first, second = defined(*words, metric="test_mse").groups
    assert (first.question.tuned, second.question.tuned) == ({"trainer.eta1": Interval(1, 9)}, {})
    assert first.question.d == Interval(8, 32, 4)  # the default target needs multiples of 4


def test_a_sweep_files_ladder_is_set_aside_and_its_blocks_are_joined(caplog):
    caplog.set_level("INFO", "hierfeat")
    content = {"function": "mine.run", "n": [5, 9], "blocks": [{"d": [4, 8]}, {"d": 16}]}
    (group,) = defined(source=content).groups
    assert group.question.d == (4, 8, 16) and "chooses them itself: n." in caplog.text
