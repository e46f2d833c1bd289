"""A measurement's job on this machine, with `--detach`, `status` and `cancel`."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import hierfeat
from hierfeat.measuring.bulletin import Bulletin
from hierfeat.store.records import Store
from hierfeat.sweeps.backends import local
from hierfeat.sweeps.tracking.launch import launch_paths
from hierfeat.sweeps.tracking.states import store_jobs

pytestmark = pytest.mark.slow

QUESTION = ("--metric", "error", "--threshold", "0.1")
CURVE = ("function=gated_curve.run", "d=interval(8,64)", "cluster.isolate=false")
MEASURE = ("measure", *CURVE, *QUESTION)


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)


def k_in(text):
    return float(re.search(r'"k": ([\d.]+)', text)[1])


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(Path(__file__).parents[1] / "sweeps/plugin/gated_curve.py", tmp_path)
    yield (store := Store(tmp_path / "results"))
    for job in store_jobs(store, print):
        if job.alive:
            psutil.Process(job.journal.process.pid).kill()


@pytest.fixture
def held(cli, store):
    """Detach a measurement, and return its job once its first cell waits."""

    def start(*arguments):
        Path("hold").touch()
        started = cli(*MEASURE, *arguments, "--detach")
        assert started.returncode == 0 and not started.stdout, started.stderr
        (job,) = store_jobs(store, print)
        log = Bulletin(job.launch).log_path.name
        for text in ("hierfeat status results", "hierfeat cancel results", log):
            assert text in started.stderr
        wait_for(Path("calls.jsonl").exists)
        return job

    return start


def test_it_goes_on_to_the_end_by_itself(cli, store, held):
    words = ["args.lr=interval(1e-3,1)", "--precision", "0.2", "--json"]
    job = held(*words)
    status = cli("status", "results").stdout
    assert f"pid {job.journal.process.pid}" in status and "Measuring: hierfeat measure" in status
    assert isinstance(json.loads(cli("status", "results", "--json").stdout), list)
    assert "running already" in cli(*MEASURE, *words, "--detach").stderr
    Path("gate").touch()
    wait_for(lambda: not job.journal.process.is_alive())
    status, log = cli("status", "results").stdout, Bulletin(job.launch).log_path
    assert "Measurement ended" in status and log.name in status, status
    assert k_in(log.read_text()) == pytest.approx(1, abs=0.2)
    Path("table.csv").write_text(cli("export", "results").stdout)
    for source in ("results", "table.csv"):
        assert k_in(cli("fit", source, *QUESTION, "--json").stdout) == k_in(log.read_text())
    assert log.read_text().endswith(cli(*MEASURE, *words).stdout)
    assert len(launch_paths(store)) == 1 and "Measur" not in cli("status", "results").stdout


def test_cancel_stops_it_and_a_copy_of_the_store_never_had_it(cli, store, held):
    job = held()
    shutil.copytree("results", "copy")
    assert "Measuring" not in cli("status", "copy").stdout
    assert "Nothing is running" in cli("cancel", "copy").stderr
    (job.launch.path / "progress.json").write_text("[1]")
    code = "from hierfeat.cli.main import main; main(['status', 'results']); import sys"
    code += "; assert not {'pandas', 'torch'} & set(sys.modules)"
    assert b"Measuring" in subprocess.check_output([sys.executable, "-c", code])
    cancelled = cli("cancel", "results")
    assert cancelled.returncode == 0 and "Cancelled 1 measurement" in cancelled.stderr
    wait_for(lambda: not job.journal.process.is_alive())
    status = cli("status", "results").stdout
    assert "Measurement ended" in status and "cancelled" in status and "Running jobs" not in status
    assert len(launch_paths(store)) == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_one_leaves_no_process_and_goes_on_when_run_again(cli, store, held, number):
    process = psutil.Process(held("--json").journal.process.pid)
    children = process.children()
    process.send_signal(number)
    assert len(children) >= 2  # the steward and a worker

    def has_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(has_gone, [process, *children])))
    status = cli("status", "results").stdout
    assert "Measurement killed" in status and ("interrupted" in status) == (
        number != signal.SIGKILL
    )
    Path("gate").touch()
    again = cli(*MEASURE, "--json")
    assert again.returncode == 0, again.stderr
    assert k_in(again.stdout) == pytest.approx(1, abs=0.1)
    assert not json.loads(again.stdout)[0]["rows_failed"]
    assert "killed" not in cli("status", "results").stdout


def test_two_commands_at_once_share_one_launch(store):
    Path("hold").touch()
    command = [sys.executable, "-m", "hierfeat", *MEASURE, "--json"]
    with open("said", "a") as said, ThreadPoolExecutor() as pool:
        options = {"stderr": said, "text": True, "timeout": 240}
        both = [pool.submit(subprocess.check_output, command, **options) for _ in range(2)]
        wait_for(lambda: "running already" in Path("said").read_text())
        Path("gate").touch()
    assert both[0].result() == both[1].result() and len(launch_paths(store)) == 1
    calls = [json.loads(line) for line in Path("calls.jsonl").read_text().splitlines()]
    assert len({(x["d"], x["n"], x["seed"]) for x in calls}) == len(calls)


OWN = """
import os
from dataclasses import dataclass

import hierfeat
from hierfeat.trainers import Fit, Trainer

SCRATCH = os.environ.get("MY_SCRATCH")

@dataclass(frozen=True)
class Own(Trainer):
    power: int = 1

    def fit(self, problem, n):
        assert os.path.join("results", "code") in hierfeat.__file__
        return Fit(model=lambda x: x[:, 0], metrics={"error": problem.d**self.power / n})
"""


def test_what_changes_after_the_launch_doesnt_reach_it(store, monkeypatch):
    files = {Path("own.py"): OWN, Path("trainer/own.yaml"): "_target_: own.Own\npower: 2"}
    spawn = local._spawn

    def set_up(scratch, edit):
        monkeypatch.setenv("MY_SCRATCH", scratch)
        for path, text in files.items():
            path.parent.mkdir(exist_ok=True)
            path.write_text(text.replace("power", "weight").replace("2", "3") if edit else text)

    def measure():
        set_up("login", edit=False)
        asked = {"metric": "error", "threshold": 0.1, "precision": 0.5, "config_dirs": ["."]}
        return hierfeat.measure(trainer="own", d=[4, 8, 16], n_test=64, **asked)[0]

    monkeypatch.setattr(local, "_spawn", lambda *x: set_up("node", edit=True) or spawn(*x))
    found = measure()
    assert found.ending.reason == "precision" and found.k == pytest.approx(2, abs=0.05)
    assert measure().k == found.k and len(launch_paths(store)) == 1


def test_groups_of_different_code_keep_their_workers(store):
    code = "import os\ndef run(d, n):\n    return {'error': d / n, 'worker': os.getppid()}"
    for name in "ab":
        Path(f"{name}.py").write_text(code)
    settings = {"function": ["a.run", "b.run"], "d": [4, 8, 16], "cluster.workers": 1}
    found = hierfeat.measure(settings, metric="error", threshold=0.1, precision=0.5)
    assert [each.k for each in found] == pytest.approx([1, 1], abs=0.05)
    if sys.platform == "linux":  # elsewhere a cell may have no fork
        assert len({record.metrics["worker"] for record in store.records(print)}) == 2


def test_a_note_that_the_job_gives_too_is_shown_once(cli, store):
    Path("mine.py").write_text("def run(d, n, word):\n    return {'error': d / n}")
    result = cli("measure", "function=mine.run", "d=4,8,16", "args.word=d", *QUESTION)
    assert result.returncode == 0 and result.stderr.count("is passed as text") == 1, result.stderr
