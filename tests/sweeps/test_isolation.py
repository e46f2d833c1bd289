"""One cell, launch or store must not spoil another."""

import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

import hierfeat
from hierfeat.cells.experiments import learning
from hierfeat.store.records import Store
from hierfeat.sweeps.sweep import sweep_cells
from hierfeat.targets import Target
from hierfeat.trainers import Fit, Trainer, evaluate


@dataclass(frozen=True)
class InPlace(Trainer):
    """It changes every array that it is given."""

    def fit(self, problem, n):
        x, y = next(problem.training().batches(n))
        first, labels = next(problem.first_stage().batches(n))
        size = x.mul_(2).std() + y.add_(1).mean() + first.mul_(2).std() + labels.add_(1).mean()
        return Fit(lambda new: new.mul_(2)[:, 0] / size, hidden=lambda new: new.add_(1).square_())


@dataclass(frozen=True)
class Squared(Target):
    def build(self, d, data, rng):
        return (lambda x: x.square_()[:, :1]), (lambda z: z[:, 0])


def test_a_model_that_changes_its_input_spoils_no_later_cell():
    def problem():
        return hierfeat.Problem(d=4, n_test=512, target=Squared())

    shared = problem()
    curve = [evaluate(shared, fit) for fit in InPlace().fit_curve(shared, [8, 16, 32])]
    alone = problem()
    assert curve[-1] == evaluate(alone, InPlace().fit(alone, 32))
    assert shared.training().take(32)[0].min() < 0
    stream = shared.first_stage()
    before = next(stream.batches(8))[0].clone()
    next(stream.batches(8))[0].zero_()
    assert torch.equal(next(stream.batches(8))[0], before)


def test_tf32_is_switched_off_before_each_cell_and_recorded(tmp_path):
    cells = sweep_cells(None, ["trainer=ntk", "d=4", "n=8,16", "n_test=512"])
    records = learning.run_cells(cells, Store(tmp_path), "cpu")
    for _ in cells:
        torch.set_float32_matmul_precision("high")
        assert next(records).provenance["tf32"] is False


@pytest.mark.slow
def test_edits_to_hierfeat_itself_are_recorded_and_fit_says_when_they_are_mixed(lab, monkeypatch):
    monkeypatch.delenv("HIERFEAT_CHANGES")
    source = shutil.copytree(Path(hierfeat.__file__).parent, lab.path / "hierfeat")

    def git(*words):
        author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        subprocess.run(["git", *author, *words], cwd=lab.path, check=True, capture_output=True)

    def release():
        git("add", "hierfeat", "plugin")
        git("commit", "--allow-empty", "-m", "release")
        git("update-ref", "refs/remotes/origin/main", "HEAD")

    def warnings(d):
        lab.run("sweep", *lab.FUNCTION, f"d={d}", "n=1,100")
        return lab.run("fit", "results", "--metric=value", "--threshold=1").stderr

    (lab.path / ".gitignore").write_text("__pycache__")
    git("init")
    release()
    warnings(2)
    (source / "errors.py").write_text((source / "errors.py").read_text() + "# a later release\n")
    release()
    assert "edits" not in warnings(4)
    (source / "lazy.py").write_text((source / "lazy.py").read_text() + "# mine\n")
    assert "different edits to hierfeat's own source" in warnings(8)
    git("commit", "-am", "mine")
    warnings(16)
    changes = {record.config["d"]: record.changes() for record in lab.records()}
    assert changes[2] == changes[4] == "none" != changes[8] == changes[16]


def test_a_job_of_a_moved_store_writes_nothing_into_its_successor(lab):
    lab.run("sweep", *lab.FUNCTION, "n=10,20", "args.wait_at=10", "--detach")
    lab.wait_for(lab.calls)
    (lab.path / "results").rename(lab.path / "old")
    lab.run("sweep", *lab.FUNCTION, "n=30")
    (lab.path / "gate").touch()
    lab.wait_for(lambda: not lab.processes_left())
    assert [record.config["n"] for record in lab.records()] == [30]
    assert lab.counts() == {"done": 1}
    assert lab.counts("old") == {"lost": 2}


@pytest.mark.slow
def test_a_store_can_be_copied_into_a_live_one(lab):
    lab.run("sweep", *lab.FUNCTION, "n=5", "store=other")
    launcher = lab.start("sweep", *lab.FUNCTION, "n=10,20", "args.wait_at=10")
    lab.wait_for(lambda: len(lab.calls()) == 2)
    shutil.copytree(lab.path / "other", lab.path / "results", dirs_exist_ok=True)
    lab.wait_for(lambda: lab.counts() == {"done": 1, "running": 1, "pending": 1})
    (lab.path / "gate").touch()
    lab.finish(launcher)
    lab.run("sweep", *lab.FUNCTION, "n=40")
    assert lab.counts() == {"done": 4}


@pytest.mark.parametrize("thresholds", [(1, 0.1), (0.1, 1)])
@pytest.mark.slow
def test_two_live_sweeps_with_different_thresholds_run_each_cell_once(lab, thresholds):
    grid = ("sweep", *lab.FUNCTION, "d=8", "n=ladder(1,1024,11)", "seed=0,1", "args.wait_at=1")
    lab.run(*grid, f"stop.threshold={thresholds[0]}", "--detach")
    lab.run(*grid, f"stop.threshold={thresholds[1]}", "--detach")
    time.sleep(1)
    (lab.path / "gate").touch()
    lab.wait_for(lambda: not lab.processes_left())
    assert len(lab.calls()) == len(lab.records()) == 18


def test_a_cell_can_end_its_own_processes_and_leaves_none_behind(lab):
    (lab.path / "mine.py").write_text(
        """
import multiprocessing, os, subprocess, sys, threading, time

def run(n):
    with multiprocessing.Pool(2) as pool:
        pool.map_async(time.sleep, [600, 600])
    (child := multiprocessing.Process(target=time.sleep, args=[600])).start()
    child.terminate()
    child.join()
    (child := subprocess.Popen(["sleep", "600"])).terminate()
    child.wait()
    subprocess.Popen(["sleep", "600"])
    threading.Thread(target=time.sleep, args=[600]).start()
    if n == 2:
        sys.exit(3)
    if n == 3:
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    if n == 4:
        raise KeyboardInterrupt
    return 1 / n
"""
    )
    lab.run("sweep", "function=mine.run", "n=1,2,3,4,5", status=1)
    assert lab.counts() == {"done": 2, "failed": 2, "lost": 1}
    lab.wait_for(lambda: not lab.processes_left())


@pytest.mark.fresh
@pytest.mark.slow
def test_run_ends_though_the_code_left_a_thread(lab):
    (lab.path / "mine.py").write_text(
        "import sys, threading, time\n"
        "def run(): threading.Thread(target=time.sleep, args=[600]).start(); sys.exit()"
    )
    assert "called exit" in lab.run("run", "function=mine.run", status=1).stderr


def test_a_local_gpu_that_torch_cannot_see_gets_a_warning(lab, monkeypatch):
    if torch.cuda.is_available():
        pytest.skip("torch sees the GPU here")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert "cells run on the CPU" in lab.run("sweep", *lab.SCRIPTED).stderr
