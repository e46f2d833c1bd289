"""A job's handling of ladders and their results, under a scripted proposer."""

import logging
import math
from functools import partial
from pathlib import Path

import pytest
from measure_commands import stored
from pretend_jobs import pretend_jobs

import hierfeat
from hierfeat.errors import InputError
from hierfeat.measuring import choosing, concluding, following, order, steward
from hierfeat.measuring.bulletin import Bulletin
from hierfeat.measuring.terms import Ending, Ladder, Proposal
from hierfeat.store.records import Failure, Record, Store
from hierfeat.sweeps.tracking.launch import Launch, launch_paths

pytestmark = pytest.mark.usefixtures("mine")
ROUNDED = """
from hierfeat.trainers import Trainer

class Rounded(Trainer):
    def samples(self, n, d):
        return 10 * (n // 10)

    def fit(self, problem, n):
        from hierfeat.problems import Fit
        return Fit(lambda x: 0 * x[:, 0])
"""


def inverse(cell):
    return Record(cell.id, cell.config, {"error": 1 / cell.n, "test_mse": 1 / cell.n})


@pytest.fixture
def scripted(monkeypatch):
    """Measure with a proposer that asks for the same ladders until it has all their cells."""

    def run(ladders, experiment, outcome=inverse, **settings):
        shown = []

        def propose(groups, clock):
            shown[:] = groups[0][1]
            have = {(run.d, run.n, run.seed) for run in shown}
            left = [x for x in ladders if any((x.d, n, x.seed) not in have for n in x.n)]
            return [Proposal(left, None if left else Ending("precision", "Done."), False)]

        pretend_jobs(monkeypatch, outcome)
        monkeypatch.setattr(steward, "Chooser", partial(choosing.Chooser, propose=propose))
        for module in (following, concluding):
            monkeypatch.setattr(module, "propose", propose)
        settings = {"d": [4, 8, 16], "metric": "error", "threshold": 0.1} | settings
        (found,) = hierfeat.measure(experiment, **settings)
        return found, {run.n: run for run in shown}

    return run


def test_failed_and_lost_cells_dont_sink_their_ladder(scripted):
    calls = []

    def outcome(cell):
        calls.append(cell.n)
        if cell.n == 3 or (cell.n == 5 and calls.count(5) == 1):
            return "its worker died"
        return Failure(cell.id, cell.config, "two") if cell.n == 2 else inverse(cell)

    _, runs = scripted([Ladder(4, 0, (), (0, 1, 2, 3, 4, 5))], {"function": "mine.run"}, outcome)
    assert (runs[1].value, runs[4].value, runs[5].value) == (1, 0.25, 0.2)
    assert all(math.isnan(runs[n].value) for n in (0, 2, 3))
    assert (runs[2].cause, runs[3].cause, runs[0].refused) == ("two", "its worker died", True)
    assert sorted(calls) == [1, 2, 3, 3, 4, 5, 5]  # a lost one has another try


def test_a_warning_from_the_jobs_planning_reaches_the_command(scripted, monkeypatch):
    monkeypatch.setattr(steward.Steward, "_check", lambda *_: steward.log.warning("no GPU"))
    scripted([Ladder(4, 0, (), (5, 6))], {"function": "mine.run"})
    bulletin, shown, told = Bulletin(Launch.read(*launch_paths(Store("results")))), [], {}
    monkeypatch.setattr(following.log, "log", lambda *message: shown.append(message))
    for _ in range(2):
        following._tell(bulletin, [], told)
    assert shown == [(logging.WARNING, "no GPU")]


def test_a_first_ladder_without_the_metric_doesnt_end_it(scripted):
    def outcome(cell):
        return inverse(cell) if cell.seed else Record(cell.id, cell.config, {"other": 1.0})

    ladders = [Ladder(4, seed, (), (5, 6), seconds=10) for seed in range(3)]
    found, _ = scripted(ladders, {"function": "mine.run"}, outcome)
    assert found.ending.reason == "precision" and len(stored()) == 6


def test_an_error_at_the_end_leaves_a_new_store_that_has_results(scripted, monkeypatch):
    def refuse(*_):
        raise InputError("late")

    monkeypatch.setattr(concluding, "answers", refuse)
    with pytest.raises(InputError, match="late"):
        scripted([Ladder(4, 0, (), (5, 6))], {"function": "mine.run"})
    assert len(stored()) == 2


def test_an_answer_that_nobody_saw_is_not_given_once_its_records_have_gone(scripted):
    ladders = [Ladder(4, 0, (), (5, 6))]
    scripted(ladders, {"function": "mine.run"})
    (launch,) = launch_paths(Store("results"))
    (launch / "shown").unlink()
    next(Path().glob("results/records/*/*.json")).unlink()
    scripted([Ladder(4, 0, (), (n,)) for n in (5, 6)], {"function": "mine.run"})
    assert len(stored()) == 2


def test_the_order_gives_a_job_the_same_questions_runs_and_cells(scripted, monkeypatch):
    def outcome(cell):
        return Failure(cell.id, cell.config, "no") if cell.n == 6 else inverse(cell)

    written, text = [], order.Order.text
    monkeypatch.setattr(order.Order, "text", lambda self: written.append(self) or text(self))
    settings = {"function": "mine.run", "args.k": hierfeat.interval(1.0, 4), "args.steps": "2*d"}
    for _ in range(2):
        scripted([Ladder(4, 0, (1.5,), (5, 6))], settings, outcome, threshold="1/d", budget=77)
    read = order.Order.read(Launch.read(launch_paths(Store("results"))[-1]))
    (theirs,), (ours,) = read.measurement.groups, written[-1].measurement.groups
    assert (theirs.question, read.measurement.budget) == (ours.question, 77)
    assert theirs.cell(16, 9, 3, (2.0,)) == ours.cell(16, 9, 3, (2.0,))
    assert [(x.place, x.cause) for x in read.runs[0]] == [
        (x.place, x.cause) for x in written[-1].runs[0]
    ]
    assert read.retries == [[[(4, 6, 0, (1.5,), 1)]]] and len(read.runs[0]) == 2


def test_a_ladder_that_gives_nothing_new_ends_it(scripted):
    ladder = Ladder(4, 0, (), (20, 40, 80), rungs=1, threshold=0.1)
    found, runs = scripted([ladder], {"function": "mine.run"})
    assert found.ending.reason == "failed" and list(runs) == [20]


def test_a_cell_without_room_is_refused(scripted):
    ladder = Ladder(4, 0, (), (10**9,))
    found, runs = scripted([ladder], trainer="ntk", experiment=None, metric="test_mse")
    assert math.isnan(runs[10**9].value) and runs[10**9].cause and found.k is None


def test_cells_that_overrun_the_budget_are_stopped(scripted, monkeypatch):
    monkeypatch.setattr(choosing, "GRACE_SECONDS", 0.1)
    ladder = Ladder(4, 0, (), (5,))
    found, runs = scripted([ladder], {"function": "mine.run"}, lambda cell: None, budget=0.1)
    assert found.ending.reason == "budget" and not runs


def test_two_n_that_a_trainer_takes_as_one_give_one_run(scripted):
    Path("rounded.py").write_text(ROUNDED)
    Path("trainer").mkdir()
    Path("trainer/rounded.yaml").write_text("_target_: rounded.Rounded")
    options = {"metric": "test_mse", "config_dirs": ["."]}
    _, runs = scripted([Ladder(4, 0, (), (21, 22, 35))], {"trainer": "rounded"}, **options)
    assert [math.isnan(runs[n].value) for n in (21, 22, 35)] == [False, True, False]
