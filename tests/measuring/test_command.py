"""`hierfeat measure` and `hierfeat.measure`, on real runs."""

import json
import logging
import math
import os
import re
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from pretend_jobs import pretend_jobs

import hierfeat
from hierfeat.errors import InputError
from hierfeat.measuring import choosing, concluding, following, order, steward
from hierfeat.measuring.bulletin import Bulletin
from hierfeat.measuring.definition import read_budget, read_measurement, read_question
from hierfeat.measuring.terms import Ending, Interval, Ladder, Proposal
from hierfeat.store.records import Failure, Record, Store
from hierfeat.sweeps.tracking.launch import Launch, launch_paths

ROOT = Path(__file__).parents[2]
MINE = """
import math, os, random, time

def run(d, n, seed, k: float = 1.5, noise: float = 0.1, pause: float = 0, steps=3):
    time.sleep(pause)
    luck = random.Random(f"{d} {seed}").gauss(0, noise)
    return {"error": 0.1 * (3 * d**k * math.exp(luck) / n) ** 0.7}

def tuned(d, n, seed, lr: float = 0.1):
    if lr * d > 4:
        return {"error": math.inf}
    return run(d, n / math.cosh(math.log(lr * d)), seed, k=1)

def fragile(d, n, seed):
    if seed == 1:
        os._exit(3)
    return run(d, n, seed)

def broken(d, n, seed):
    raise ValueError("always")
"""
ROUNDED = """
from hierfeat.trainers import Trainer

class Rounded(Trainer):
    def samples(self, n, d):
        return 10 * (n // 10)

    def fit(self, problem, n):
        from hierfeat.problems import Fit
        return Fit(lambda x: 0 * x[:, 0])
"""
GOAL = ["--metric", "error", "--threshold", "0.1"]
PLAIN = ["function=mine.run", "d=interval(8,256)", *GOAL]


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    monkeypatch.chdir(tmp_path)


def measured(cli, *arguments):
    result = cli("measure", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def stored():
    return {path.name: path.stat().st_mtime_ns for path in Path().glob("results/records/*/*.json")}


def defined(*overrides, source=None, metric="error"):
    return read_measurement(source, overrides, read_question(metric, 0.1, None, None, 0.1))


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


@pytest.mark.slow
def test_a_worker_that_dies_costs_only_its_cell(cli):
    words = ["function=mine.fragile", "d=8,32,128", *GOAL, "cluster.isolate=false"]
    result = cli("measure", *words, "--precision", 0.5, "--json")
    (entry,), (fitted,) = map(
        json.loads, (result.stdout, cli("fit", "results", *GOAL, "--json").stdout)
    )
    assert result.returncode == 0 and result.stderr.count("a run failed") == 1, result.stderr
    assert "status 3" in result.stderr and entry["k_low"] < 1.5 < entry["k_high"]
    assert entry["rows_lost"] and all(entry[x] == fitted[x] for x in ("k", "k_low", "rows_lost"))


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


@pytest.mark.slow
def test_a_function_that_always_fails_gives_status_1(cli):
    result = cli("measure", "function=mine.broken", "d=8,16,32", *GOAL, "--json")
    (entry,) = json.loads(result.stdout)
    assert (result.returncode, entry["k"], entry["ending"]["reason"]) == (1, None, "failed")
    assert "always" in entry["ending"]["message"]


@pytest.mark.slow
def test_fit_agrees_and_a_second_run_runs_nothing(cli):
    first = cli("measure", *PLAIN, "args.k=1,2")
    assert first.returncode == 0 and " left)" in first.stderr, first.stderr
    assert first.stdout == cli("fit", "results", *GOAL).stdout
    rows = json.loads(cli("status", "results", "--json").stdout)
    assert not any(row[state] for row in rows for state in ("running", "pending", "lost"))
    before = stored()
    low, high = measured(cli, *PLAIN, "args.k=1,2")
    assert stored() == before and len(launch_paths(Store("results"))) == 1
    assert (low["k"], high["k"]) == pytest.approx((1, 2), abs=0.15)
    assert high["differences"][0]["difference"] == pytest.approx(1, abs=0.2)
    assert low["ending"]["reason"] == "precision" and low["k_high"] - low["k_low"] <= 0.2


@pytest.mark.slow
def test_a_finer_precision_only_adds(cli):
    measured(cli, *PLAIN, "--precision", 0.2)
    before = stored()
    (entry,) = measured(cli, *PLAIN, "--precision", 0.03)
    assert before.items() < stored().items() and entry["k_high"] - entry["k_low"] <= 0.06


@pytest.mark.slow
def test_an_earlier_sweeps_cells_are_used(cli):
    grid = ["function=mine.run", "d=8,16,32,64,128,256"]
    assert cli("sweep", *grid, "n=ladder(d**1.5,9*d**1.5,9)", "seed=range(12)").returncode == 0
    before = stored()
    (entry,) = measured(cli, *grid, *GOAL)
    assert stored() == before and entry["k"] == pytest.approx(1.5, abs=0.1)


@pytest.mark.slow
def test_a_tuned_function_has_the_same_k_in_fit_and_report(cli):
    words = ["function=mine.tuned", "d=interval(8,256)", "args.lr=interval(1e-4,1)"]
    (entry,) = measured(cli, *words, *GOAL)
    tuned = entry["tuned"]["args.lr"]
    assert entry["k"] == pytest.approx(1, abs=0.15)
    assert tuned["exponent"] == pytest.approx(-1, abs=0.3)
    assert all(1 / 2.5 < int(d) * lr < 2.5 for d, lr in tuned["values"].items())
    (fitted,) = json.loads(cli("fit", "results", "--json").stdout)
    keys = ("k", "k_low", "k_high", "points", "group", "tuned")
    assert all(fitted[key] == entry[key] for key in keys)
    assert cli("report", "results", "-o", "page.html").returncode == 0
    assert f"[{entry['k_low']:.2f}, {entry['k_high']:.2f}]" in Path("page.html").read_text()
    before = stored()
    assert measured(cli, *words, *GOAL)[0]["k"] == entry["k"] and stored() == before


@pytest.mark.slow
def test_from_python():
    def law(d, n, seed):
        return n / d**2 * (1 + 0.01 * (seed % 3))

    options = {"metric": "value", "threshold": 5, "direction": "rising"}
    (found,) = hierfeat.measure(law, d=hierfeat.interval(4, 64), **options)
    assert found.k == pytest.approx(2, abs=0.1) and found.ending.reason == "precision"
    assert found.k == hierfeat.fit("results", "value", 5)[0].k
    with pytest.raises(InputError, match="chooses n itself"):
        hierfeat.measure(law, d="interval(4,64)", n=5, **options)


@pytest.mark.slow
def test_least_squares_has_k_1(cli):
    words = ["function=examples.least_squares.run", "d=interval(16,128)", "--config-dir", ROOT]
    (entry,) = measured(cli, *words, "--metric", "value", "--threshold", 0.05, "--budget", "3m")
    assert entry["k"] == pytest.approx(1, abs=0.15) and entry["ending"]["reason"] == "precision"


@pytest.mark.slow
def test_covers_n_star_is_2d(cli):
    words = ["function=examples.separable.run", "d=interval(8,48)", "--config-dir", ROOT]
    (entry,) = measured(cli, *words, "--metric", "separable", "--threshold", 0.5, "--budget", "3m")
    assert entry["k"] == pytest.approx(1, abs=0.15) and entry["ending"]["reason"] == "precision"
    assert all(x["n_star"] == pytest.approx(2 * x["d"], rel=0.25) for x in entry["points"])


@pytest.mark.slow
def test_a_built_in_trainer(cli):
    words = ["trainer=online_sgd", "trainer.lr=1/d", "target=single_index", "target.link=z1"]
    goal = ["--metric", "subspace_overlap", "--threshold", 0.8]
    (entry,) = measured(cli, *words, "d=interval(16,128)", *goal, "--precision", 0.3)
    assert entry["k"] == pytest.approx(1, abs=0.4) and entry["ending"]["reason"] == "precision"
    assert json.loads(cli("fit", "results", *goal, "--json").stdout)[0]["k"] == entry["k"]


@pytest.fixture
def running():
    """A measurement that won't end by itself, once it has shown a k."""
    words = [*PLAIN, "args.pause=0.01", "--precision", "0.0001", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-m", "hierfeat", "measure", *words],
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as process:
        try:
            assert any("k = " in line for line in process.stderr)
            count, end = len(stored()), time.monotonic() + 60
            while len(stored()) == count and time.monotonic() < end:
                time.sleep(0.01)
            yield process
        finally:
            process.kill()


@pytest.mark.slow
def test_ctrl_c_prints_the_answer_so_far(running):
    os.killpg(running.pid, signal.SIGINT)
    (entry,) = json.loads(running.communicate(timeout=60)[0])
    assert (running.returncode, entry["ending"]["reason"]) == (130, "interrupted")
    assert entry["k"] == hierfeat.fit("results", "error", 0.1)[0].k


@pytest.mark.slow
def test_cancel_prints_the_answer_so_far(cli, running):
    assert re.search(
        r"Measuring: .*\n.*k = 1\.\d+ .*, about .* to ±0.0001", cli("status", "results").stdout
    )
    assert cli("cancel", "results").returncode == 0
    (entry,) = json.loads(running.communicate(timeout=60)[0])
    assert (running.returncode, entry["ending"]["reason"]) == (0, "cancelled") and entry["k"]


@pytest.mark.slow
def test_it_goes_on_after_a_kill(cli, running):
    running.kill()
    running.wait()
    before = stored()
    (entry,) = measured(cli, *PLAIN, "args.pause=0.01", "--precision", 0.05)
    assert before.items() <= stored().items() and entry["ending"]["reason"] == "precision"
    assert not list(Store("results").failures(print))


@pytest.mark.slow
def test_records_that_go_stale_meanwhile_give_no_claim_of_precision(monkeypatch):
    from hierfeat.measuring import following

    Path("reads.py").write_text(
        "def run(d, n, seed):\n    return {'error': float(open('scale.txt').read()) * d / n}\n"
    )
    (scale := Path("scale.txt")).write_text("1")
    os.utime(scale, (0, 0))
    time.sleep(0.1)
    conclude = following.conclude

    def after_an_edit(*arguments):
        scale.write_text("22")
        return conclude(*arguments)

    monkeypatch.setattr(following, "conclude", after_an_edit)
    (found,) = hierfeat.measure(function="reads.run", d=[4, 8, 16], metric="error", threshold=0.1)
    assert found.k is None and found.ending.reason == "failed" and "stale" in found.ending.message
