"""Sweeps whose cells are trained in stacks: what runs, what is said, and what survives."""

import signal
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import hierfeat
from hierfeat.cells.host import machine
from hierfeat.messages import NOTE
from hierfeat.store.records import STACKED, Store
from hierfeat.sweeps.execution import job, requeue, worker
from hierfeat.sweeps.execution.isolation import Isolation
from hierfeat.sweeps.planning import stacks
from hierfeat.sweeps.planning.cluster import SlurmCluster
from hierfeat.sweeps.planning.definition import read_sweep
from hierfeat.sweeps.planning.packing import GB, curve_seconds, pack, task_seconds
from hierfeat.sweeps.planning.stacks import Task
from hierfeat.sweeps.sweep import backend_for
from hierfeat.sweeps.tracking.journal import append_event, read_journal
from hierfeat.sweeps.tracking.plan import make_plan
from hierfeat.trainers.stacking.company import Company

TRAINER = "trainer=end_to_end d=4 n_test=64 dtype=float64 trainer.validate_every=20"
OURS = f"{TRAINER} target=single_index network=two_layer network.m1=8"
MINE = """
    import functools, os, signal, torch
    from torch import nn

    BACKBONE = nn.Sequential(nn.Linear(4, 8), nn.Tanh())

    @functools.cache
    def teacher(d):
        return torch.randn(d, dtype=torch.float64)

    def task(d, n, seed):
        x = torch.randn(n, d, dtype=torch.float64)
        return x, (x @ teacher(d)).tanh()

    def fine_tuned(d):
        return nn.Sequential(BACKBONE, nn.Linear(8, 1))

    def dropout(d):
        return nn.Sequential(BACKBONE, nn.Dropout(0.1), nn.Linear(8, 1))

    class Late(nn.Linear):
        "Planning's few rows don't show that it draws."
        def __init__(self, d):
            super().__init__(d, 1)
        def forward(self, x):
            drops = self.training and len(x) > 30
            return super().forward(nn.functional.dropout(x, 0.1, drops))

    class Greedy(nn.Linear):
        "A stack of more than four kills its worker, and one of more than two fills its device."
        def __init__(self, d):
            super().__init__(d, 1)
        def forward(self, x):
            if torch._C._functorch.is_batchedtensor(x):
                members = len(torch._C._functorch.get_unwrapped(x))
                if members > 4:
                    os.kill(os.getppid(), signal.SIGKILL)
                if members > 2:
                    raise torch.OutOfMemoryError("the device is full")
            return super().forward(x)
"""


def work(words):
    return make_plan(read_sweep(None, words.split(), []), print).work


def run_task(task, store):
    return worker._run_task(task, store, [], Isolation(store, "cpu", True))


def numbers(store):
    return {record.id: record.numbers() for record in store.records(pytest.fail)}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        assert found[key] == pytest.approx(values, rel=1e-8, abs=1e-12)


@pytest.mark.slow
def test_stopping_and_tuning_run_the_same_cells(write):
    grid = "n=8,11,16,23,32,45,64,90,128,256,512 seed=0,1 trainer.lr=0.003,0.1,1e200"
    rules = "stop.threshold=0.6 stop.rungs=1 tune.over=trainer.lr tune.by=validation_mse"
    curves = work(f"{OURS} trainer.max_steps=20 {grid} {rules} stop.refine=1")
    together, alone = Store("together"), Store("alone")
    ours = set(run_task(Task(curves, 4), together))
    theirs = {message for curve in curves for message in run_task(Task([curve]), alone)}
    assert {x._replace(event="running") if x.event == "joined" else x for x in ours} == theirs
    assert {x.event for x in ours} == {"joined", "done", "diverged", "skipped"}
    assert_same(numbers(together), numbers(alone))
    assert all(record.provenance[STACKED] for record in together.records(pytest.fail))


def test_a_stack_out_of_memory_keeps_its_finished_cells_and_is_split(write, monkeypatch):
    task, train = Task(work(f"{OURS} n=20 trainer.max_steps=2,4,6,8,10"), 8), Company.train

    def until_full(company):
        if len(company._seats) < 5:
            raise torch.OutOfMemoryError("the device is full")
        return train(company)

    monkeypatch.setattr(Company, "train", until_full)
    messages = []
    with pytest.raises(worker._SpentError):
        messages.extend(run_task(task, Store("results")))
    assert Counter(x.event for x in messages) == {"joined": 5, "done": 1, "note": 1}
    finished = numbers(Store("results"))
    assert len(finished) == 1
    (half,) = task.only(task.assigned - finished.keys()).halved()
    assert (half.stack, len(half.assigned)) == (2, 4)
    assert [x.stack for x in half.halved()] == [0] * 4


@pytest.mark.slow
def test_users_modules_share_nothing_and_each_lone_kind_gets_one_note(lab, write):
    write("mine.py", MINE)
    models = "trainer.model=mine.fine_tuned,mine.dropout,mine.Late"
    grid = f"sweep {TRAINER} task=mine.task {models} n=40 seed=0,1 trainer.max_steps=40"
    words = [*grid.split(), "keep=[weights,history]", "cluster.workers=1"]
    messages = lab.run(*words).stderr
    for model in ("dropout", "Late"):
        assert messages.count(f"note: cells of trainer.model=mine.{model} are trained one") == 1
    assert messages.count("one at a time") == 2
    assert "one at a time" not in lab.run(*words, "cluster.stack=1", "store=alone").stderr
    ours, theirs = Store("results"), Store("alone")
    assert_same(numbers(ours), numbers(theirs))
    stacked = [record for record in lab.records() if record.provenance.get(STACKED)]
    assert [record.config["trainer"]["model"] for record in stacked] == ["mine.fine_tuned"] * 2
    for kind in ("weights", "history"):
        found, expected = (dict(np.load(x.kept_path(stacked[0].id, kind))) for x in (ours, theirs))
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-8)
    loaded = hierfeat.load("results", id=stacked[0].id)
    assert loaded.evaluate()["test_mse"] == pytest.approx(stacked[0].metrics["test_mse"])


@pytest.mark.slow
def test_a_killed_worker_and_a_full_device_lose_no_cell(lab, write):
    write("mine.py", MINE)
    grid = f"sweep {TRAINER} task=mine.task trainer.model=mine.Greedy n=40 seed=range(6)"
    messages = lab.run(*grid.split(), "trainer.max_steps=4", "cluster.workers=1").stderr
    assert messages.count("was split, after OutOfMemoryError: the device is full") == 1
    assert lab.counts() == {"done": 6}


@pytest.mark.slow
def test_where_a_fork_is_not_safe_cells_are_trained_alone_with_one_note(lab, write):
    thread = (
        "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()"
    )
    write("mine.py", f"{MINE}\n    {thread}")
    grid = f"sweep {TRAINER} task=mine.task trainer.model=mine.fine_tuned n=40 seed=0,1"
    messages = lab.run(*grid.split(), "trainer.max_steps=4", "cluster.workers=1").stderr
    assert messages.count("one at a time, as a fork isn't safe: an import has started a") == 1
    assert [record.provenance.get(STACKED) for record in lab.records()] == [None] * 2


def test_each_sweep_gives_its_note_once(write, caplog):
    write("unforked_model.py", "import torch\ndef model(d): return torch.nn.Linear(d, 1)")
    words = "trainer.model=unforked_model.model d=4,8 n=20,40 cluster.isolate=false"
    sweep = read_sweep(None, words.split(), [])
    caplog.set_level(NOTE, "hierfeat")
    for calls in (1, 2):
        backend = backend_for(sweep, print)
        for _ in range(2):  # as in the rounds of `measure`
            backend.settings(make_plan(sweep, print))
        assert caplog.text.count("cluster.isolate is false") == calls


@pytest.fixture(scope="module")
def curves():
    return work("trainer=end_to_end network=two_layer network.m1=16 d=4,8 n=64,128 seed=range(32)")


def full(cell):
    return cell.stack


def test_stacks_fit_a_workers_memory(curves):
    each = max(curve.memory for curve in curves)
    for room, members in ((100, 32), (10, 9), (0.5, 1)):
        tasks = stacks.tasks_of(curves, full, 1, room * each)
        assert min(task.members for task in tasks) == members
        assert all(task.memory <= max(room, 1) * each for task in tasks)
        assert sum(len(task.assigned) for task in tasks) == 128


def test_a_job_has_whole_stacks_and_the_memory_for_them(curves):
    curves = [replace(x, cells=[replace(c, memory=1e8) for c in x.cells]) for x in curves]
    packs = pack(curves, SlurmCluster(pack_min=0, mem_gb="auto"), 500)
    assert [(len(x.curves), len({c.d for c in x.curves})) for x in packs] == [(16, 1)] * 4
    for item in packs:
        room = item.resources.mem_gb * GB - machine.BASE_MEMORY
        (task,) = stacks.tasks_of(item.curves, full, 1, room)
        assert task.members == 32
        assert task_seconds(task) < sum(map(curve_seconds, item.curves)) / 8
    assert len(pack(curves, SlurmCluster(pack_min=0, stack=1), 500)) == 64


def test_fewer_workers_share_a_gpu_where_they_have_stacks(curves, monkeypatch):
    answers = {"compute_mode": ["Default"], "memory.free": ["16384"], "index": ["0"], "uuid": ["a"]}
    monkeypatch.setattr(machine, "_ask_gpus", answers.get)
    monkeypatch.setattr(machine, "available_memory", lambda: 1e12)
    cells = [replace(curves[0].cells[0], memory=1e8)]
    assert machine.gpu_workers(cells, 1, 4) == 4
    assert machine.gpu_workers(cells, 1, 4, stacks.stack_memory(cells, lambda _: 256)) == 2


def test_a_member_that_the_time_limit_stops_is_not_lost(curves, tmp_path, monkeypatch):
    store, path = Store(tmp_path), tmp_path / "0.jsonl"
    small, large = ([curve for curve in curves if curve.d == d] for d in (4, 8))
    unsaved, refused, lone = (curve.cells[0].id for curve in small[:3])
    saved = large[0].cells[0].id
    store.checkpoint_path(saved).parent.mkdir()
    store.checkpoint_path(saved).touch()
    for cell in (unsaved, refused, lone, saved):
        append_event(path, "joined", cell=cell)
    for event, cell in (("waiting", refused), ("waiting", lone), ("running", lone)):
        append_event(path, event, cell=cell)
    assert read_journal(path).running == {unsaved, lone, saved}
    settings = SimpleNamespace(max_requeues=0, stack="auto", isolate=True)
    launch = SimpleNamespace(store=store, settings=settings, assigned=lambda _: [unsaved])
    monkeypatch.setattr("hierfeat.sweeps.slurm.is_displaced", lambda _: False)
    requeue.give_up_long_cells(launch, path, read_journal(path), "1", signal.SIGUSR2)
    assert read_journal(path).lost.keys() == {lone}
    tasks = job._tasks(launch, curves, [None], 1e12)
    assert {(task.curves[0].d, task.stack) for task in tasks} == {(4, 0), (8, 32)}
