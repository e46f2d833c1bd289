"""`hierfeat measure --detach`, with `status` and `cancel`."""

import json
import re
import shutil
import time
from pathlib import Path

import psutil
import pytest

from hierfeat.measuring.heartbeat import entries
from hierfeat.store.records import Store
from hierfeat.sweeps.tracking.launch import launch_paths

pytestmark = [pytest.mark.slow, pytest.mark.fresh]

QUESTION = ("--metric", "error", "--threshold", "0.1")
MEASURE = ("measure", "function=gated_curve.run", "d=interval(8,64)", *QUESTION)


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)


@pytest.fixture
def store(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "sweeps/plugin/gated_curve.py", tmp_path)
    yield (store := Store(tmp_path / "results"))
    (tmp_path / "gate").touch()
    for entry in entries(store, print):
        if entry.alive:
            psutil.Process(entry.process.pid).kill()


@pytest.fixture
def held(cli, store, tmp_path):
    """Detach a measurement, and return its entry once its first cell waits."""

    def start(*arguments):
        (tmp_path / "hold").touch()
        started = cli(*MEASURE, *arguments, "--detach")
        assert started.returncode == 0 and not started.stdout, started.stderr
        (entry,) = entries(store, print)
        for text in ("hierfeat status results", "hierfeat cancel results", str(entry.log_path)):
            assert text in started.stderr
        wait_for((tmp_path / "calls.jsonl").exists)
        return entry

    return start


def test_it_goes_on_to_the_end_by_itself(cli, store, held, tmp_path):
    entry = held("args.lr=interval(1e-3,1)", "--precision", "0.2", "--json")
    assert f"Measuring, as pid {entry.process.pid}" in cli("status", "results").stdout
    assert isinstance(json.loads(cli("status", "results", "--json").stdout), list)
    (tmp_path / "gate").touch()
    wait_for(lambda: not entry.alive)
    status = cli("status", "results").stdout
    assert "Measurement ended" in status and str(entry.log_path) in status, status
    logged = re.search(r'"k": ([\d.]+)', entry.log_path.read_text())[1]
    assert float(logged) == pytest.approx(1, abs=0.2)
    (tmp_path / "table.csv").write_text(cli("export", "results").stdout)
    for source in ("results", "table.csv"):
        assert (
            re.findall(r'"k": ([\d.]+)', cli("fit", source, *QUESTION, "--json").stdout)[0]
            == logged
        )


def test_cancel_stops_it_before_another_round(cli, store, held):
    entry = held()
    launches = launch_paths(store)
    cancelled = cli("cancel", "results")
    assert cancelled.returncode == 0 and "Cancelled 1 measurement" in cancelled.stderr
    assert not entry.alive and launch_paths(store) == launches
    assert "cancelled" in entry.log_path.read_text()
    status = cli("status", "results").stdout
    assert "Measurement ended" in status and "Running jobs" not in status


def test_a_killed_one_is_not_alive_and_goes_on_when_run_again(cli, store, held, tmp_path):
    entry = held("--json")
    psutil.Process(entry.process.pid).kill()
    wait_for(lambda: not entry.alive)
    assert "Measurement killed" in cli("status", "results").stdout
    (tmp_path / "gate").touch()
    again = cli(*MEASURE, "--json")
    assert again.returncode == 0, again.stderr
    assert float(re.search(r'"k": ([\d.]+)', again.stdout)[1]) == pytest.approx(1, abs=0.1)
    assert "killed" not in cli("status", "results").stdout
