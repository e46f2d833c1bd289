"""`hierfeat measure` and `hierfeat.measure`, on real runs."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from measure_commands import GOAL, PLAIN, measured, stored

import hierfeat
from hierfeat.errors import InputError
from hierfeat.measuring import following
from hierfeat.store.records import Store
from hierfeat.sweeps.tracking.launch import launch_paths

pytestmark = pytest.mark.usefixtures("mine")
ROOT = Path(__file__).parents[2]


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
