"""Measurements on a real SLURM. A wrapper round sbatch makes the faults that it won't itself."""

import json
import os
import re
import signal
import time
from typing import ClassVar

import pytest

from hierfeat.sweeps.tracking.journal import read_journal

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]

QUESTION = ("--metric", "error", "--threshold", "0.1", "--json")
MEASURE = ("measure", "--config-dir", "plugin", "function=held_curve.run", *QUESTION)
PLAIN = (*MEASURE, "d=8,16,32,64", "cluster=slurm", "cluster.cpus=1")
TUNED = (*MEASURE, "d=8,16,32,64", "args.lr=interval(1e-3,1)")
NOTED = 'echo >>"$LAB/submissions"; exec $REAL "$@"'


def cell(call):
    return call["d"], call["n"], call["seed"]


def waiting(lab):
    return [call for call in lab.calls() if call["waits"]]


def next_to_wait(lab, since):
    lab.wait_for(lambda: len(waiting(lab)) > since)
    return waiting(lab)[since]


def hold(lab, *place):
    (path := lab.path / "-".join(map(str, ("hold", *place)))).touch()
    return path


def submissions(lab):
    return len((lab.path / "submissions").read_text())


def answer_of(result):
    (answer,) = json.loads(result.stdout)
    assert answer["ending"]["reason"] == "precision"
    assert answer["k"] == pytest.approx(1, abs=0.1)
    return answer


class TestAMeasurement:
    settings: ClassVar = {"SLURM_LOCAL_NODES": "2", "SLURM_LOCAL_CPUS": "2"}

    def test_a_tuned_one_waits_once_and_needs_only_one_job(self, lab, slurm, monkeypatch):
        # A job fills a node, and one node is drained, so 15 of the 16 never start.
        slurm.run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=test")
        lab.wrap(monkeypatch, "sbatch", NOTED)
        command = (*TUNED, "cluster=slurm", "cluster.cpus=2", "cluster.sbatch.begin=now+30")
        submitted = time.time()
        lab.run(*command, "--detach")
        assert not lab.processes_left()
        assert len(slurm.queue()) == 16
        lab.wait_for(lambda: "BeginTime" in slurm.queue("%r"))
        assert "waiting for: BeginTime" in lab.run("status", "results").stdout
        local = answer_of(lab.run(*TUNED, "store=local"))

        lab.wait_for(lambda: not slurm.queue())
        slurm.run("scontrol", "update", "NodeName=n2", "State=RESUME")
        calls = [call for call in lab.calls() if call["job"]]
        assert calls[0]["time"] > submitted + 29
        assert len({call["job"] for call in calls}) == 1
        assert slurm.job_states([calls[0]["job"].partition("_")[0]]).count("COMPLETED") == 1
        shown = lab.run("status", "results").stdout
        assert "Measurement ended" in shown and "Log: " in shown

        answer = answer_of(lab.run(*command))
        assert answer["k_low"] <= local["k"] <= answer["k_high"]
        assert f'"k": {answer["k"]}' in next(lab.path.glob("results/measuring/*")).read_text()
        assert submissions(lab) == 1

        # Away from the cluster, the jobs that were withdrawn are no cause for doubt.
        away = lab.run("status", "results", env=os.environ | {"PATH": ""})
        assert "squeue" not in away.stderr

    def test_it_loses_no_cell_to_trouble(self, lab, slurm, monkeypatch):
        timeout = "echo 'sbatch: error: Batch job submission failed: Socket timed out' >&2; exit 1"
        lab.wrap(
            monkeypatch,
            "sbatch",
            f'[[ -e $LAB/tried ]] || {{ >"$LAB/tried"; {timeout}; }}\n{NOTED}',
        )
        hold(lab, 64)
        command = (
            *MEASURE,
            "d=8,16,32,64",
            "cluster=slurm",
            "cluster.cpus=2",
            "cluster.max_jobs=2",
        )
        assert "Trying again" in lab.run(*command, "--detach").stderr
        follower = lab.start(*command)
        lab.wait_for(lambda: len({call["job"] for call in waiting(lab)}) == 2)
        first, second = waiting(lab)

        os.killpg(first["worker"], signal.SIGKILL)
        assert next_to_wait(lab, 2)["job"] == first["job"]
        slurm.run("scontrol", "update", f"NodeName={first['node']}", "State=DRAIN", "Reason=test")
        slurm.run("scontrol", "requeue", first["job"])
        slurm.stop("slurmctld")
        os.kill(second["job_pid"], signal.SIGKILL)
        os.killpg(second["worker"], signal.SIGKILL)
        slurm.restart()
        again = next_to_wait(lab, 3)
        assert (again["job"], again["node"]) == (first["job"], second["node"])
        (lab.path / "gate").touch()
        answer = answer_of(lab.finish(follower))
        slurm.run("scontrol", "update", f"NodeName={first['node']}", "State=RESUME")

        assert json.loads(lab.run("fit", "results", *QUESTION).stdout)[0]["k"] == answer["k"]
        assert set(map(cell, lab.calls())) == {cell(record.config) for record in lab.records()}
        assert set(lab.counts()) <= {"done", "skipped"}
        assert submissions(lab) == 1

    def test_an_idle_job_leaves_and_a_cell_too_long_is_given_up(self, lab, slurm):
        # Only d=128 needs a GPU, and has a cell that outlasts any time limit.
        every = hold(lab, 128)
        keys = ("d=8,16,32,64,128", "cluster.gpus={64:0,128:1}", "cluster.max_jobs=2")
        follower = lab.start(*MEASURE, *keys, "cluster=slurm", "cluster.cpus=1")
        stuck = next_to_wait(lab, 0)
        every.rename(hold(lab, *cell(stuck)))
        assert stuck["gpu"]
        (modest,) = set(slurm.queue()) - {stuck["job"]}
        assert "gpu" not in slurm.run("squeue", "-h", "-j", modest, "-o%b")
        lab.wait_for(lambda: "Restarts=0" not in slurm.run("scontrol", "show", "job", modest))
        shown = lab.run("status", "results").stdout
        assert re.search(r"k = [\d.]+ \[.*about .* to ±0.1", shown), shown

        slurm.run("scancel", "--signal=USR2", stuck["job"])
        assert cell(next_to_wait(lab, 1)) == cell(stuck)
        lab.wait_for(lambda: lab.counts().get("running"))
        slurm.run("scancel", "--signal=USR2", stuck["job"])
        result = lab.finish(follower)
        answer_of(result)
        assert len(waiting(lab)) == 2
        assert "longer than the time limit" in result.stderr
        assert {call["job"] for call in lab.calls() if call["d"] == 128} == {stuck["job"]}

    def test_waiting_for_room_is_free_and_heeds_cancel(self, lab, slurm, monkeypatch):
        full = "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1"
        has_room = '[[ -e $LAB/room ]] && ! grep -q -e --array= "$1"'  # for one job
        lab.wrap(monkeypatch, "sbatch", f'{has_room} && exec $REAL "$@"; {full}')
        command = (*PLAIN, "cluster.max_jobs=2", "--budget", "1h")

        def refused():
            launcher = lab.start(*command)
            assert any("Trying again in 4 s" in line for line in launcher.stderr)
            return launcher

        launcher = refused()
        assert "Cancelled 1 measurement" in lab.run("cancel", "results").stderr
        assert json.loads(lab.finish(launcher).stdout)[0]["ending"]["reason"] == "cancelled"

        launcher = refused()
        (lab.path / "room").touch()
        answer_of(result := lab.finish(launcher))
        assert "2 jobs became 1" in result.stderr
        (ended,) = lab.path.rglob("ended.json")
        running = ended.stat().st_mtime - read_journal(ended.parent / "journals/0.jsonl").started
        assert json.loads(ended.read_text())["clock"][0] > 3600 - running - 1

    def test_cancel_stops_its_running_and_queued_jobs(self, lab, slurm):
        hold(lab, 8)
        lab.run(*MEASURE, "d=8,16,32", "cluster=slurm", "cluster.cpus=2", "--detach")
        next_to_wait(lab, 0)
        assert "Measuring" in lab.run("status", "results").stdout
        assert "Cancelled 1 measurement" in lab.run("cancel", "results").stderr
        assert "Measurement ended" in lab.run("status", "results").stdout
        assert not slurm.queue() and not lab.processes_left()
