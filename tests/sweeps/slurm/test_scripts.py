"""Functions and classes that have no module reach a job on a real SLURM."""

import json
import subprocess
import sys
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest

import hierfeat

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]

TOKENS = Path(__file__).parents[3] / "examples/tokens.py"
ONE_CALL = """
import json
import hierfeat

exponents = hierfeat.measure(
    {"trainer.max_steps": 30, "cluster.cpus": 1, "cluster.max_jobs": 1},
    task=tokens, model=Attention, trainer=["end_to_end", "linearized", "ntk"], d=[6, 12, 24],
    lr=hierfeat.interval(0.05, 0.1), metric="error_rate", threshold=0.1, n_test=128, precision=2,
    cluster="slurm", store="results",
)
print(json.dumps({exponent.group["trainer"]: exponent.k for exponent in exponents}))
"""


class TestFromPython:
    settings: ClassVar = {}

    def test_a_closure_over_an_array_gives_its_direct_values(self, lab, monkeypatch):
        monkeypatch.chdir(lab.path)
        weights = np.arange(4.0)
        where = {"cluster": "slurm", "cluster.cpus": 1}
        table = hierfeat.sweep(lambda d, n: weights[d] / n, d=[2, 3], n=4, **where)
        assert list(table["value"]) == [0.5, 0.75]

    def test_one_call_measures_a_scripts_own_task_and_model(self, lab, slurm):
        (lab.path / "script.py").write_text(TOKENS.read_text() + ONE_CALL)
        options = {"capture_output": True, "text": True, "timeout": 1500}
        done = subprocess.run([sys.executable, "script.py"], cwd=lab.path, **options)
        assert done.returncode == 0, done.stderr
        ks = json.loads(done.stdout)
        assert set(ks) == {"end_to_end", "linearized", "ntk"}
        assert all(0.5 < k < 2 for k in ks.values())  # each of the d tokens must be seen
        assert set(lab.counts()) <= {"done", "skipped"}
        assert slurm.run("squeue", "--noheader", "--states=all")
