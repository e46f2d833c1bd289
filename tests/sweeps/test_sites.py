"""What we assume of SLURM's options, variables and signals, without a SLURM."""

import os
import signal
from dataclasses import replace

import pytest

from hierfeat.cells.cell import Cell
from hierfeat.cells.host import machine
from hierfeat.sweeps.backends.slurm import Slurm
from hierfeat.sweeps.backends.submit import _own_environment
from hierfeat.sweeps.execution.requeue import FREE_RESTS, give_up_long_cells, requeue
from hierfeat.sweeps.planning.cluster import SlurmCluster
from hierfeat.sweeps.planning.definition import read_sweep
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.planning.packing import curve_seconds, pack, resources_for
from hierfeat.sweeps.tracking.journal import append_event, read_journal
from hierfeat.sweeps.tracking.launch import publish
from hierfeat.sweeps.tracking.plan import make_plan

CELL = Cell({"d": 8, "n": 1, "seed": 0, "choices": {"trainer": "any"}}, flops=1e9)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("keys", "cpus", "mem_gb"),
    [
        ({}, None, 2),
        ({"gpus": 1}, 4, 4),
        ({"gpus": 4}, 16, 16),
        ({"gres": "gpu"}, 4, 4),
        ({"gres": "gpu:4"}, 16, 16),
        ({"gres": "gpu:a100"}, 4, 4),
        ({"gres": "gpu:2080ti:2"}, 8, 8),
        ({"gres": "gpu:1g.5gb:1,lscratch:100,gpu:v100:1"}, 8, 8),
        ({"gres": "gres/gpu:2,gpumem:20g"}, 8, 8),
        ({"gres": "shard:1"}, 4, 4),
        ({"gres": "shard:a100:8"}, 4, 4),
        ({"gres": "mps:50"}, 4, 4),
        ({"gres": "gpu:0"}, None, 2),
        ({"gres": "lscratch:100"}, None, 2),
        ({"sbatch": {"gpus": 2}}, 8, 8),
        ({"sbatch": {"gpus-per-node": "volta:3,kepler:1"}}, 16, 16),
        ({"sbatch": {"tres-per-task": "gres/gpu:a100=2"}}, 8, 8),
    ],
)
def test_a_job_is_sized_for_its_gpus_however_it_asks_for_them(keys, cpus, mem_gb):
    curve = Curve([CELL], assigned=frozenset([CELL.id]))
    resources = resources_for(curve, SlurmCluster(mem_gb="auto", **keys))
    assert (resources.cpus, resources.mem_gb) == (cpus, mem_gb)


def work(*words):
    return make_plan(read_sweep(None, list(words), []), print).work


@pytest.mark.parametrize("keys", [{"gpus": 1}, {"gres": "gpu:1"}, {"cpus": 16}])
@pytest.mark.parametrize("network", ["neuron", "slim"])
def test_neither_a_gpu_nor_more_cores_hasten_pythons_steps(keys, network):
    settings = ("trainer=online_sgd", "target=single_index", f"network={network}")
    curves = work(*settings, "d=64", "n=2**23", "seed=range(200)")
    for job in pack(curves, SlurmCluster(**keys), 500):
        assert 300 < sum(map(curve_seconds, job.curves)) < 1200  # pack_min is 600 s


def test_a_gpu_still_hastens_matrix_products():
    curves = work("trainer=ntk", "n=8192", "seed=range(100)")
    on_gpus, on_cores = (pack(curves, SlurmCluster(gpus=gpus), 500) for gpus in (1, None))
    assert len(on_gpus) == 1 and len(on_cores) > 5


@pytest.fixture
def job(lab, monkeypatch):
    """The environment of a job on a node with no NVIDIA card."""
    for name in ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "SLURM_RESTART_COUNT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    lab.wrap(monkeypatch, "nvidia-smi", "exit 9")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, []),
        ({"ROCR_VISIBLE_DEVICES": "2,5", "SLURM_JOB_GPUS": "2,5"}, ["0", "1"]),
        ({"ROCR_VISIBLE_DEVICES": "3"}, ["0"]),  # a shard
        ({"ROCR_VISIBLE_DEVICES": "2,5", "CUDA_VISIBLE_DEVICES": "2,5"}, ["2", "5"]),
        ({"ROCR_VISIBLE_DEVICES": "2", "CUDA_VISIBLE_DEVICES": ""}, []),
        ({"SLURM_STEP_GPUS": "1"}, ["0"]),
    ],
)
def test_a_job_knows_its_gpus_whoever_made_them(job, monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert machine.visible_gpus() == expected


def test_the_shells_amd_gpu_does_not_pass_for_a_jobs(monkeypatch):
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0")
    with _own_environment({"additional_parameters": {}}):
        assert "ROCR_VISIBLE_DEVICES" not in os.environ
    assert os.environ["ROCR_VISIBLE_DEVICES"] == "0"


def test_a_shard_gets_one_worker(monkeypatch):
    answers = {"compute_mode": ["Default"], "memory.free": ["40960"], "index": ["0"], "uuid": ["a"]}
    monkeypatch.setattr(machine, "_ask_gpus", answers.get)
    monkeypatch.setattr(machine, "available_memory", lambda: 1e12)
    assert machine.gpu_workers([CELL], 1, 4) == 4
    monkeypatch.setenv("SLURM_SHARDS_ON_NODE", "1")
    assert machine.gpu_workers([CELL], 1, 4) == 1


@pytest.fixture
def launch(job):
    """Of one cell, with five requeues."""
    sweep = read_sweep(None, ["cluster=slurm"], [])
    plan = make_plan(sweep, print)
    sweep.prepare_store()
    settings = replace(Slurm(sweep, print, sweep.cluster).settings(plan), max_requeues=5)
    return publish(sweep.store, plan.launches, settings, [plan.work])


@pytest.mark.parametrize(
    ("shown", "lost", "requeued"),
    [
        ("JobState=RUNNING Restarts=0 PreemptTime=None", True, True),
        ("JobState=RUNNING Restarts=0 PreemptTime=2026-01-02T03:04:05", False, True),
        ("JobState=PREEMPTED Restarts=0 PreemptTime=2026-01-02T03:04:05", False, True),
        ("JobState=COMPLETING Restarts=1 PreemptTime=None", False, False),  # by SLURM
    ],
)
def test_only_the_time_limit_loses_a_cell(launch, lab, monkeypatch, shown, lost, requeued):
    script = f'echo "$1" >>"$LAB/asked"; echo JobId=7 UserId=me {shown}'
    lab.wrap(monkeypatch, "scontrol", script)
    (cell,), path = launch.assigned(0), launch.journal_path(0)
    append_event(path, "done", cell="one that an earlier attempt stored")
    append_event(path, "running", cell=cell)
    reason = give_up_long_cells(launch, path, read_journal(path), "7", signal.SIGUSR2)
    assert (cell in read_journal(path).lost, "time limit" in reason) == (lost, lost)
    requeue(launch, path, "7", reason, resting=False)
    assert ("requeue" in (lab.path / "asked").read_text()) == requeued


@pytest.mark.parametrize(
    ("rests", "restarts", "resting", "ended"),
    [
        (0, 5, False, True),
        (0, 5, True, False),
        (9, 13, False, False),
        (9, 14, False, True),
        (FREE_RESTS + 5, FREE_RESTS + 5, True, True),
    ],
)
def test_idleness_uses_up_no_requeues(launch, lab, monkeypatch, rests, restarts, resting, ended):
    lab.wrap(monkeypatch, "scontrol", "true")
    monkeypatch.setenv("SLURM_RESTART_COUNT", str(restarts))
    for _ in range(rests):
        append_event(launch.journal_path(0), "pause", reason="idle", resting=True)
    requeue(launch, launch.journal_path(0), "7", "why", resting=resting)
    assert read_journal(launch.journal_path(0)).ended == ended
