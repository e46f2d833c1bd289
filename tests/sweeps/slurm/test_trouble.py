"""A real SLURM in trouble. A wrapper round a command makes the faults that it won't make itself."""

import os
import signal
from typing import ClassVar

import pytest

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm in trouble")]

SWEEP = ("sweep", "--config-dir", "plugin", "function=scripted_function.run", "cluster=slurm")
WAITING = (*SWEEP, "n=10,20,30", "args.wait_at=20")
HELD = ("cluster.sbatch.hold=true", "--detach")


def after_calls(lab, count):
    lab.wait_for(lambda: len(lab.calls()) >= count)


def go_on(lab, launcher, expected):
    after_calls(lab, 3)
    (lab.path / "gate").touch()
    lab.finish(launcher)
    assert [call["n"] for call in lab.calls()] == expected


class TestTrouble:
    settings: ClassVar = {
        "SLURM_LOCAL_NODES": "2",
        "SLURM_LOCAL_EXTRA": "PreemptType=preempt/partition_prio\nPreemptMode=CANCEL\n"
        "PartitionName=urgent Nodes=ALL PriorityTier=10",
    }

    def test_a_gpu_that_torch_cannot_see_is_an_error(self, lab):
        grid = ("sweep", *lab.SCRIPTED, "cluster=slurm", "cluster.gpus=1")
        assert "can't use the GPU that this cell was given" in lab.run(*grid, status=1).stderr
        assert not lab.calls()

    def test_a_job_without_gpus_leaves_the_nodes_alone(self, lab, monkeypatch):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        lab.wrap(monkeypatch, "nvidia-smi", "echo 0; echo 1")
        lab.run(*SWEEP)
        assert [(call["gpu"], call["device"]) for call in lab.calls()] == [("", "cpu")]

    def test_a_cell_longer_than_the_time_limit_lets_the_others_run(self, lab, slurm):
        def attempt(calls):
            launcher = lab.start(*WAITING, "cluster.max_requeues=0")
            after_calls(lab, calls)
            lab.wait_for(lambda: lab.counts().get("running"))
            slurm.run("scancel", "--signal=USR2", *slurm.queue())
            return lab.finish(launcher, status=1).stderr

        attempt(2)
        assert "longer than the time limit" in attempt(3)
        attempt(5)
        assert [call["n"] for call in lab.calls()] == [10, 20, 20, 30, 20]
        assert lab.counts() == {"done": 2, "lost": 1}

    def test_a_failing_squeue_is_not_taken_for_an_empty_queue(self, lab, slurm, monkeypatch):
        lab.wrap(monkeypatch, "squeue", "echo 'Socket timed out' >&2; exit 1")
        summary = lab.run(*SWEEP, *HELD).stderr
        assert "Running or queued: 1 cell" in summary
        assert "lost" not in summary

    def test_squeue_is_asked_about_our_user_and_seldom(self, lab, monkeypatch):
        monkeypatch.delenv("HIERFEAT_SQUEUE_SECONDS")
        lab.wrap(monkeypatch, "squeue", 'echo "$*" >>"$LAB/asked"; exec $REAL "$@"')
        lab.run(*SWEEP, "args.seconds=6")
        (asked,) = (lab.path / "asked").read_text().splitlines()
        assert f"--user={os.getuid()}" in asked

    def test_jobs_that_sbatch_took_without_answering_are_found(self, lab, slurm, monkeypatch):
        failure = "echo 'sbatch: error: Batch job submission failed: Socket timed out' >&2; exit 1"
        lab.wrap(monkeypatch, "sbatch", f'$REAL "$@" >/dev/null; {failure}')
        assert "no answer" in lab.run(*SWEEP, "seed=0,1", *HELD, status=1).stderr
        assert not slurm.queue()

        # This time the controller takes them only after the launcher has gone.
        lab.wrap(monkeypatch, "sbatch", f'echo "$1" >"$LAB/script"; {failure}')
        lab.run(*SWEEP, "seed=0,1", *HELD, status=1)
        slurm.run("sbatch", (lab.path / "script").read_text().strip())
        assert "Cancelled 2 jobs" in lab.run("cancel", "results").stderr
        assert not slurm.queue()

    def test_cancel_finds_a_job_that_is_about_to_restart(self, lab, slurm):
        launcher = lab.start(*WAITING, "cluster.max_requeues=1")
        after_calls(lab, 2)
        (job,) = slurm.queue()
        (lab.path / "gate").touch()
        lab.finish(launcher)
        lab.wait_for(lambda: not slurm.queue())
        slurm.run("scontrol", "requeue", job)
        assert "Cancelled 1 job" in lab.run("cancel", "results").stderr
        assert not slurm.queue()

    def test_a_reused_id_is_not_taken_for_ours(self, lab, slurm):
        lab.run(*SWEEP, "cluster.sbatch.job-name=mine", *HELD)
        slurm.run("scancel", "--me")
        other = slurm.run("sbatch", "--parsable", "--hold", "-Jmine", "--wrap=true").strip()
        next(lab.path.rglob("slurm.json")).write_text(f'["{other}"]')
        assert lab.counts() == {"lost": 1}
        lab.run("cancel", "results")
        assert slurm.queue() == [other]

    def test_an_empty_list_of_ids_loses_no_job(self, lab, slurm):
        lab.run(*SWEEP, "seed=0,1", *HELD)
        next(lab.path.rglob("slurm.json")).write_text("")
        assert lab.counts() == {"pending": 2}
        lab.run("cancel", "results")
        assert not slurm.queue()

    def test_the_shells_variables_neither_block_nor_forbid_requeues(self, lab, slurm, monkeypatch):
        monkeypatch.setenv("SBATCH_NO_REQUEUE", "1")
        monkeypatch.setenv("SBATCH_WAIT", "1")
        lab.run(*SWEEP, *HELD)
        assert "Requeue=1" in slurm.run("scontrol", "show", "job")

    def test_another_cluster_is_remembered(self, lab, slurm, monkeypatch):
        lab.wrap(monkeypatch, "sbatch", 'unset SBATCH_CLUSTERS; exec $REAL "$@"')
        elsewhere = "[[ $* == *--clusters=far* ]] || exit 0; exec $REAL ${@/--clusters=far}"
        for command in ("squeue", "scancel"):
            lab.wrap(monkeypatch, command, elsewhere)
        lab.run(*SWEEP, *HELD, env=os.environ | {"SBATCH_CLUSTERS": "far"})
        assert lab.counts() == {"pending": 1}
        lab.run("cancel", "results")
        assert not slurm.queue()

    def test_a_full_queue_in_newer_words_is_waited_for(self, lab, monkeypatch):
        full = "sbatch: error: Batch job submission failed: MaxJobCount limit reached"
        once = (
            f'[[ -e $LAB/tried ]] && exec $REAL "$@"; touch "$LAB/tried"; echo {full} >&2; exit 1'
        )
        lab.wrap(monkeypatch, "sbatch", once)
        assert "Trying again" in lab.run(*SWEEP).stderr

    def test_a_backslash_in_the_name_and_memory_per_gpu_without_one(self, lab, slurm):
        keys = ("cluster.sbatch.job-name=a\\b", "cluster.gpus={8:0,12:1}", "cluster.mem_per_gpu=1G")
        lab.run(*SWEEP, "d=8,12", *keys, *HELD)
        assert slurm.queue("%j") == ["a\\b"] * 2
        assert "1G" in slurm.queue("%m")
        assert lab.counts() == {"pending": 2}

    def test_a_job_that_preemption_cancels_is_requeued(self, lab, slurm):
        launcher = lab.start(*WAITING)
        after_calls(lab, 2)
        urgent = ("--partition=urgent", "--nodes=2", "--cpus-per-task=8", "--output=/dev/null")
        slurm.run("sbatch", *urgent, "--wait", "--wrap=true")
        go_on(lab, launcher, [10, 20, 20, 30])

    def test_a_requeue_waits_for_a_controller_that_is_down(self, lab, slurm):
        launcher = lab.start(*WAITING)
        after_calls(lab, 2)
        slurm.stop("slurmctld")
        os.kill(lab.calls()[0]["job_pid"], signal.SIGUSR2)
        lab.wait_for(lambda: "Trying again" in next(lab.path.rglob("*log.out")).read_text())
        slurm.restart()
        go_on(lab, launcher, [10, 20, 20, 30])

    def test_slurm_requeues_the_job_of_a_dead_node(self, lab, slurm):
        launcher = lab.start(*WAITING)
        after_calls(lab, 2)
        node = lab.calls()[0]["node"]
        slurm.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
        go_on(lab, launcher, [10, 20, 20, 30])
        slurm.run("scontrol", "update", f"NodeName={node}", "State=RESUME", check=False)


class TestASiteThatWarnsOfPreemption:
    settings: ClassVar = {
        "SLURM_LOCAL_GPU_FLAGS": "amd_gpu_env",
        "SLURM_LOCAL_EXTRA": "PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE\n"
        "SlurmctldParameters=preempt_send_user_signal\n"
        "PartitionName=urgent Nodes=ALL PriorityTier=10\n"
        "PartitionName=gentle Nodes=ALL GraceTime=30",
    }

    @pytest.mark.parametrize("partition", ["debug", "gentle"])
    def test_preemption_is_not_taken_for_the_time_limit(self, lab, slurm, partition):
        first_waits = (*SWEEP, "n=20,30", "args.wait_at=20", f"cluster.partition={partition}")
        launcher = lab.start(*first_waits)
        after_calls(lab, 1)
        lab.wait_for(lambda: lab.counts().get("running"))
        urgent = ("--partition=urgent", "--cpus-per-task=8", "--output=/dev/null")
        slurm.run("sbatch", *urgent, "--wait", "--wrap=true")
        after_calls(lab, 2)
        assert [call["n"] for call in lab.calls()] == [20, 20]
        slurm.run("scancel", "--signal=USR2", *slurm.queue())  # this attempt isn't preempted
        assert "longer than the time limit" in lab.finish(launcher, status=1).stderr
        assert lab.counts() == {"done": 1, "lost": 1}

    def test_a_job_uses_its_amd_gpu(self, lab):
        lab.run(*SWEEP, "cluster.gres=gpu:1")
        assert [(call["gpu"], call["device"]) for call in lab.calls()] == [("0", "cuda")]
