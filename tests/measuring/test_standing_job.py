"""The local job that serves all of a measurement's rounds."""

import signal
import sys
import time
from dataclasses import replace

import psutil
import pytest

from hierfeat.sweeps.backends.standing import StandingJob, can_stand
from hierfeat.sweeps.planning.definition import read_sweep
from hierfeat.sweeps.sweep import backend_for, run_sweep, sweep_cells
from hierfeat.sweeps.tracking.journal import read_journal
from hierfeat.sweeps.tracking.launch import launch_paths
from hierfeat.sweeps.tracking.plan import make_plan
from hierfeat.sweeps.tracking.survey import read_launches

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps its job")

QUICK = ["d=8", "n=9000", "network.m1=160", "device=cpu"]
# The noise keeps a run from ever being solved, which would end it.
ENDLESS = ["trainer=end_to_end", "trainer.max_steps=1e8", "trainer.patience=1e8", "noise=1"]


@pytest.fixture
def standing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield (job := StandingJob())
    job.close()


def start(standing, *words, config_dirs=()):
    """Return the sweep, and the journal of its launch once that has begun."""
    sweep = read_sweep(None, words, config_dirs)
    replace(backend_for(sweep, print), standing=standing).start(make_plan(sweep, print), False)
    launch = read_launches(launch_paths(sweep.store), print)[-1]
    return sweep, lambda: read_journal(launch.journal_path(0))


def metrics(sweep):
    return [sweep.store.record(key).metrics for key in sweep.cells]


@pytest.mark.parametrize("threads", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_one_process_serves_every_launch_with_a_new_jobs_results(standing, threads):
    words, pids = [*QUICK, f"cluster.threads={threads}"], set()
    for seed in (0, 1):
        sweep, journal = start(standing, *words, f"seed={seed}")
        assert standing.wait() == 0 and journal().ended
        pids.add(journal().process.pid)
    (pid,) = pids
    standing.close()
    assert not psutil.pid_exists(pid)
    words += ["seed=1", "store=plain"]
    assert run_sweep(None, words) == 0
    assert metrics(sweep) == metrics(read_sweep(None, words, ()))


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_it_with_its_workers_and_the_next_launch_gets_another(standing, number):
    _, journal = start(standing, *ENDLESS, "device=cpu", "cluster.threads=1")
    while not journal().running:
        assert standing.poll() is None
        time.sleep(0.05)
    job = psutil.Process(journal().process.pid)
    workers = job.children()
    job.send_signal(number)
    standing.wait()
    left = psutil.wait_procs(workers, timeout=10)[1]
    assert workers and all(worker.status() == psutil.STATUS_ZOMBIE for worker in left)
    assert journal().ended == (number != signal.SIGKILL)
    sweep, journal = start(standing, *QUICK, "cluster.threads=1")
    assert standing.wait() == 0 and journal().process.pid != job.pid
    assert metrics(sweep)[0]["test_mse"] < 0.5


CARELESS = """
import os, random, numpy, torch
from hierfeat.trainers import Fit, Trainer

class Careless(Trainer):
    def fit(self, problem, n):
        found = {"a": random.random(), "b": numpy.random.rand(), "c": torch.rand(()).item()}
        found["deaf"] = float(os.path.samestat(os.fstat(0), os.stat(os.devnull)))
        return Fit(model=lambda x: x[:, 0], metrics=found)
"""


@pytest.mark.slow
def test_workers_share_no_random_numbers_and_no_input(standing, tmp_path):
    (tmp_path / "careless.py").write_text(CARELESS)
    (tmp_path / "trainer").mkdir()
    (tmp_path / "trainer/careless.yaml").write_text("_target_: careless.Careless")
    found = []
    for seed in (0, 1):
        words = ["trainer=careless", "d=8", "device=cpu", "cluster.threads=1", f"seed={seed}"]
        sweep, _ = start(standing, *words, config_dirs=[str(tmp_path)])
        standing.wait()
        found += metrics(sweep)
    assert all(found[0][name] != found[1][name] for name in "abc")
    assert found[0]["deaf"] == 1


def test_neither_a_function_nor_a_gpu_gets_one():
    trainer = sweep_cells(None, QUICK)
    function = sweep_cells(None, ["function=examples.least_squares.run"])
    assert can_stand(trainer, [])
    assert not can_stand(trainer, ["0"]) and not can_stand(trainer + function, [])


@pytest.mark.slow
def test_it_loads_the_libraries_of_its_trainers_alone(standing):
    def compiler_is_loaded(*words):
        _, journal = start(standing, *words, "device=cpu", "cluster.threads=1")
        assert standing.wait() == 0
        return any(
            "llvmlite" in x.path for x in psutil.Process(journal().process.pid).memory_maps()
        )

    neuron = ["trainer=online_sgd", "target=single_index", "data=gaussian", "n=64"]
    assert not compiler_is_loaded(*neuron)
    assert compiler_is_loaded(*neuron, "trainer.simulate=chain")
