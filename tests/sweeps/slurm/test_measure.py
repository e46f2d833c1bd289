"""A measurement on a real SLURM."""

import json
from collections import Counter
from typing import ClassVar

import pytest

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]

QUESTION = ("--metric", "error", "--threshold", "0.1", "--json")
MEASURE = ("measure", "--config-dir", "plugin", "function=gated_curve.run", "d=8,16,32,64")


class TestAMeasurement:
    settings: ClassVar = {}

    def test_it_loses_no_cell_to_a_cancelled_job_or_a_requeued_one(self, lab, slurm):
        def waiting():
            return [call for call in lab.calls() if call["waits"]]

        def cell(call):
            return call["d"], call["n"], call["seed"]

        (lab.path / "hold").touch()
        cluster = ("cluster=slurm", "cluster.cpus=1", "cluster.max_jobs=2")
        launcher = lab.start(*MEASURE, *cluster, *QUESTION)
        lab.wait_for(waiting)
        slurm.run("scancel", (cancelled := waiting()[0])["job"])
        lab.wait_for(lambda: len(waiting()) > 1)
        slurm.run("scontrol", "requeue", (requeued := waiting()[1])["job"])
        lab.wait_for(lambda: Counter(call["job"] for call in waiting())[requeued["job"]] > 1)
        (lab.path / "gate").touch()
        (answer,) = json.loads(lab.finish(launcher).stdout)

        assert answer["ending"]["reason"] == "precision"
        assert answer["k"] == pytest.approx(1, abs=0.1)
        assert json.loads(lab.run("fit", "results", *QUESTION).stdout)[0]["k"] == answer["k"]
        assert {cell(cancelled), cell(requeued)} <= {cell(x.config) for x in lab.records()}
        assert set(lab.counts()) <= {"done", "skipped"}

    def test_cancel_stops_a_detached_one_and_its_queued_jobs(self, lab, slurm):
        lab.run(*MEASURE, "cluster=slurm", "cluster.sbatch.hold=true", *QUESTION, "--detach")
        lab.wait_for(slurm.queue)
        assert "Measuring" in lab.run("status", "results").stdout
        assert "Cancelled 1 measurement" in lab.run("cancel", "results").stderr
        assert "Measurement ended" in lab.run("status", "results").stdout
        assert not slurm.queue() and not lab.calls()
