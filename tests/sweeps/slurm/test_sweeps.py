"""Sweeps on a real SLURM that behaves."""

import os
import shutil
import signal
import subprocess
from pathlib import Path
from typing import ClassVar

import pytest

import hierfeat

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]

SLURM = ("cluster=slurm", "cluster.cpus=1")
HELD = "cluster.sbatch.hold=true"
GATED = """
    import glob, os, time, torch

    class Gated(torch.nn.Linear):
        "Once two cells are done, it waits for the gate."
        def __init__(self, d):
            super().__init__(d, 1)
        def forward(self, x):
            while len(glob.glob("results/records/*/*.json")) > 1 and not os.path.exists("gate"):
                open("waiting", "w").close()
                time.sleep(0.1)
            return super().forward(x)
"""


def check_a_killed_job_is_lost(lab):
    grid = ("sweep", *lab.SCRIPTED, *SLURM, "n=10,20,30", "trainer.wait_at=20")
    launcher = lab.start(*grid, "seed=0,1")
    lab.wait_for(lambda: len(lab.calls()) == 4)
    first, second = (call for call in lab.calls() if call["n"] == 20)
    os.kill(first["pid"], signal.SIGKILL)  # the worker alone, as for lack of memory
    os.kill(second["job_pid"], signal.SIGKILL)  # the whole job, as when a node fails
    summary = lab.finish(launcher, status=1).stderr
    assert "1 cell lost: its worker was killed by SIGKILL" in summary
    assert "2 cells lost: its job was killed" in summary
    assert lab.counts() == {"done": 3, "lost": 3}
    assert "Killed" in lab.run("logs", "results", f"seed={second['seed']}").stdout


class TestWithoutAccounting:
    settings: ClassVar = {
        "SLURM_LOCAL_EXTRA": "MaxArraySize=5\n"
        "PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE\n"
        "PartitionName=urgent Nodes=ALL PriorityTier=10"
    }

    def test_results_equal_the_local_ones_in_a_path_with_spaces(self, lab):
        axes = ("trainer=layerwise,random_features", "d=8", "n=ladder(64,16384,9)", "seed=0,1")
        grid = ("sweep", *axes, "stop.threshold=0.6", *lab.REAL)
        lab.run(*grid, "cluster.threads=1", "store=here")
        store = "Noether's $HOME; #1/the store"
        assert "Jobs: " in lab.run(*grid, *SLURM, f"store={store}").stderr
        assert lab.results(store) == lab.results("here")
        assert lab.counts(store) == lab.counts("here") and lab.counts(store)["skipped"] > 0

    def test_the_least_squares_example_has_an_exponent_of_one(self, lab):
        shutil.copytree(Path(__file__).parents[3] / "examples", lab.path / "examples")
        grid = ("d=16,32,64", "n=ladder(2*d,16*d,7)", "seed=range(10)", "cluster.max_jobs=2")
        lab.run("sweep", "function=examples.least_squares.run", *grid, *SLURM)
        (found,) = hierfeat.fit(lab.path / "results", "value", 0.1)
        assert found.k_low < 1 < found.k_high < 1.5

    def test_isolated_cells_have_a_process_each_within_one_job(self, lab):
        grid = ("n=10,20,30", "seed=0,1", "cluster.max_jobs=1")
        lab.run("sweep", *lab.FUNCTION, *SLURM, *grid)
        assert lab.counts() == {"done": 6}
        assert len({call["pid"] for call in lab.calls()}) == 6
        assert len({call["job_pid"] for call in lab.calls()}) == 1

    def test_gpus_and_time_differ_with_d_and_nothing_else_is_asked(self, lab, slurm, monkeypatch):
        monkeypatch.setenv("SBATCH_TIMELIMIT", "1")  # which sbatch prefers to the script's
        (lab.path / "plugin/cluster").mkdir()
        (lab.path / "plugin/cluster/site.yaml").write_text(
            "defaults: [slurm]\npartition: debug\nsetup: [export GREETING='a  b']\n"
            "gpus: {8: 0, 12: 1}\ntimeout_min: 10*d\nsbatch: {comment: it's $mine; really}"
        )
        lab.run("sweep", *lab.FUNCTION, "d=8,12", "cluster=site", HELD, "--detach")
        assert sorted(slurm.queue("%l|%b|%k")) == [
            "1:20:00|N/A|it's $mine; really",
            "2:00:00|gres:gpu:1|it's $mine; really",
        ]
        script = slurm.run("scontrol", "write", "batch_script", min(slurm.queue(), key=int), "-")
        flags = {line[10:].partition("=")[0] for line in script.splitlines() if "#SBATCH" in line}
        needed = {"job-name", "nodes", "open-mode", "output", "requeue", "signal", "time"}
        assert flags == needed | {"partition", "comment", "hold"}
        slurm.release()
        lab.wait_for(lambda: not slurm.queue())
        seen = {(call["d"], bool(call["gpu"]), call["greeting"]) for call in lab.calls()}
        assert seen == {(8, False, "a  b"), (12, True, "a  b")}

    def test_arrays_are_split_and_never_submitted_twice(self, lab, slurm):
        grid = ("sweep", *lab.SCRIPTED, *SLURM, "seed=range(7)", HELD)
        lab.run(*grid, "--detach")
        assert len(slurm.queue()) == 7 and len(set(slurm.queue("%F"))) == 2
        assert lab.counts() == {"pending": 7}
        assert "JobHeldUser" in lab.run("status", "results").stdout

        launcher = lab.start(*grid)
        assert "7 already queued" in launcher.stderr.readline()
        assert "_[0-4]" in launcher.stderr.readline()
        launcher.send_signal(signal.SIGINT)
        message = lab.finish(launcher, status=130).stderr
        assert "Running or queued: 7 cells" in message and "hierfeat cancel results" in message
        assert len(slurm.queue()) == 7

        slurm.release()
        lab.run(*grid)
        assert sorted(call["seed"] for call in lab.calls()) == list(range(7))

    def test_the_time_limit_requeues_a_bounded_number_of_times(self, lab, slurm):
        grid = (*lab.SCRIPTED, *SLURM, "n=10,20,30", "trainer.wait_at=20", "cluster.max_requeues=1")
        launcher = lab.start("sweep", *grid)
        for calls in (2, 3):
            lab.wait_for(lambda calls=calls: len(lab.calls()) == calls)
            slurm.run("scancel", "--signal=USR2", *slurm.queue())
        summary = lab.finish(launcher, 1).stderr
        assert "1 cell lost: it is longer than the time limit" in summary
        assert "1 cell lost: its job reached the time limit" in summary
        assert [call["n"] for call in lab.calls()] == [10, 20, 20]
        assert lab.counts() == {"done": 1, "lost": 2}

    def test_a_stack_goes_on_after_a_time_limit(self, lab, slurm, write):
        write("gated.py", GATED)
        model = ("trainer.model=gated.Gated", "target=single_index", "d=4", "n=40", "n_test=64")
        launcher = lab.start("sweep", *model, *SLURM, "trainer.max_steps=2,200", "seed=0,1")
        lab.wait_for(lambda: (lab.path / "waiting").exists())
        lab.wait_for(lambda: lab.counts() == {"done": 2, "running": 2})
        finished = {record.id: record for record in lab.records()}
        assert all(record.provenance["stacked"] for record in finished.values())
        (job,) = slurm.queue()
        slurm.run("scancel", "--signal=USR2", job)
        lab.wait_for(lambda: any('"pause"' in x.read_text() for x in lab.path.rglob("0.jsonl")))
        (lab.path / "gate").touch()
        lab.finish(launcher)
        assert lab.counts() == {"done": 4}
        assert all(finished.get(record.id, record) == record for record in lab.records())

    def test_a_job_goes_on_after_a_time_limit_and_a_preemption(self, lab, slurm):
        launcher = lab.start("sweep", *lab.FUNCTION, *SLURM, "n=10,20,30", "args.wait_at=20")
        lab.wait_for(lambda: len(lab.calls()) == 2)
        slurm.run("scancel", "--signal=USR2", *slurm.queue())
        lab.wait_for(lambda: len(lab.calls()) == 3)
        urgent = ("--partition=urgent", "--cpus-per-task=8", "--output=/dev/null")
        slurm.run("sbatch", *urgent, "--wait", "--wrap=true")
        (lab.path / "gate").touch()
        lab.finish(launcher)
        assert [call["n"] for call in lab.calls()] == [10, 20, 20, 20, 30]

    def test_scancel_is_not_taken_for_a_preemption(self, lab, slurm):
        launcher = lab.start("sweep", *lab.SCRIPTED, *SLURM, "trainer.wait_at=all")
        lab.wait_for(lab.calls)
        ids = slurm.queue()
        slurm.run("scancel", *ids)
        lab.finish(launcher, status=1)
        assert slurm.job_states(ids) == ["CANCELLED"] and lab.counts() == {"lost": 1}

    def test_a_killed_job_is_lost(self, lab):
        assert subprocess.run(["sacct"], capture_output=True).returncode != 0
        check_a_killed_job_is_lost(lab)

    def test_three_cells_that_raise(self, lab, slurm):
        axes = ("d=8", "n=10,20,30", "seed=0,1,2", "trainer.raise_at=20", "cluster.max_jobs=1")
        summary = lab.run("sweep", *lab.SCRIPTED, *SLURM, *axes, status=1).stderr
        assert lab.counts() == {"done": 6, "failed": 3}
        assert "3 cells failed: ValueError" in summary
        assert all(f"d=8 n=20 seed={seed}" in summary for seed in range(3))
        log = lab.run("logs", "results", "d=8", "n=20", "seed=1").stdout
        assert "Traceback" in log and "with seed 1" in log and "with seed 0" not in log
        lab.wait_for(lambda: not slurm.queue())
        assert slurm.job_states([summary.partition("Jobs: ")[2].split()[0]]) == ["FAILED"]

    def test_jobs_that_all_fail_stop_those_in_the_queue(self, lab, slurm):
        axes = ("n=ladder(10,100,4)", "seed=range(20)", "trainer.raise_at=all", "cluster.cpus=8")
        result = lab.run("sweep", *lab.SCRIPTED, "cluster=slurm", *axes, status=1)
        assert "stopped early" in result.stderr
        assert 10 <= len(lab.calls()) <= 12 and not slurm.queue()

    def test_cancel_spares_other_stores_and_the_sweep_resumes(self, lab, slurm):
        grid = ("sweep", *lab.SCRIPTED, *SLURM, "n=10,20", "seed=0,1", "trainer.wait_at=20")
        lab.run(*grid, "store=other", HELD, "--detach")
        others = slurm.queue()
        lab.run(*grid, "--detach")
        lab.wait_for(lambda: len(lab.calls()) == 4 and lab.counts() == {"done": 2, "running": 2})
        assert "Cancelled 2 jobs" in lab.run("cancel", "results").stderr
        assert slurm.queue() == others and lab.counts() == {"done": 2, "lost": 2}
        (lab.path / "gate").touch()
        lab.run(*grid)
        assert sorted(call["n"] for call in lab.calls()) == [10, 10, 20, 20, 20, 20]

    def test_edits_do_not_reach_queued_jobs(self, lab, slurm):
        # The launch runs from a checkout in the user's folder, which is then spoilt.
        checkout = lab.path / "hierfeat"
        shutil.copytree(Path(hierfeat.__file__).parent, checkout)
        (lab.path / "mine.yaml").write_text("d: 8\nn: 256")
        lab.run("sweep", "mine.yaml", *lab.REAL, *SLURM, HELD, "--detach")
        (lab.path / "mine.yaml").write_text("d: 12\nn: 512")
        for path in [*checkout.rglob("*.py"), *checkout.rglob("*.yaml")]:
            path.write_text("raise SystemExit('edited')")
        slurm.release()
        lab.wait_for(lambda: not slurm.queue())
        assert [(r.config["d"], r.config["n"]) for r in lab.records()] == [(8, 256)]

    def test_a_bad_partition_is_one_line(self, lab):
        result = lab.run(
            "sweep", "cluster=slurm", "cluster.partition=nosuch", "store=a/b", status=2
        )
        (line,) = result.stderr.splitlines()
        assert "nosuch" in line and "cluster.partition" in line
        assert not (lab.path / "a").exists()

    def test_one_refused_array_withdraws_the_others(self, lab, slurm):
        grid = (*lab.SCRIPTED, *SLURM, "d=8,12", "cluster.gpus={8:1,12:99}", "trainer.wait_at=all")
        assert "sbatch refused" in lab.run("sweep", *grid, status=2).stderr
        assert not slurm.queue() and not (lab.path / "results").exists()


class TestWithAccounting:
    settings: ClassVar = {
        "SLURM_LOCAL_ACCT": "1",
        "SLURM_LOCAL_EXTRA": "MaxArraySize=5",
    }

    @pytest.fixture
    def three_jobs_at_most(self, lab, slurm):
        def limit(count):
            slurm.run("sacctmgr", "-i", "modify", "user", "root", "set", f"MaxSubmitJobs={count}")
            show = ("scontrol", "show", "assoc_mgr")
            lab.wait_for(lambda: ("MaxSubmitJobs=3(" in slurm.run(*show)) == (count == 3))

        limit(3)
        yield
        limit(-1)

    def test_a_killed_job_is_lost(self, lab):
        check_a_killed_job_is_lost(lab)

    def test_a_submit_limit_is_met_by_packing(self, lab, slurm, three_jobs_at_most):
        axes = ("d=8,12,16,20", "seed=0,1", "cluster.timeout_min=d", HELD)
        assert "submit limit" in lab.run("sweep", *lab.SCRIPTED, *SLURM, *axes, "--detach").stderr
        assert 1 <= len(slurm.queue()) <= 3 and lab.counts() == {"pending": 8}
        slurm.release()
        lab.wait_for(lambda: not slurm.queue())
        assert lab.counts() == {"done": 8} and len(lab.calls()) == 8

    def test_a_full_queue_is_waited_for(self, lab, slurm, three_jobs_at_most):
        slurm.run("sbatch", "--hold", "--array=0-2", "--output=/dev/null", "--wrap=true")
        grid = ("sweep", *lab.SCRIPTED, *SLURM)
        assert "none was submitted" in lab.run(*grid, "--detach", status=1).stderr
        launcher = lab.start(*grid)
        assert "Trying again" in launcher.stderr.readline()
        slurm.release()
        lab.finish(launcher)
        assert lab.counts() == {"done": 1}

    def test_hydras_slurm_launcher_writes_to_the_same_store(self, lab):
        grid = ("d=8", "n=128,256", *lab.REAL)
        lab.run("run", "-m", "hydra/launcher=submitit_slurm", *grid)
        assert "2 done, 0 to run" in lab.run("sweep", *grid).stderr
