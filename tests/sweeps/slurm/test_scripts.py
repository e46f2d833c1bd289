"""A function that has no module reaches a job on a real SLURM."""

from typing import ClassVar

import numpy as np
import pytest

import hierfeat

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]


class TestFromPython:
    settings: ClassVar = {}

    def test_a_closure_over_an_array_gives_its_direct_values(self, lab, monkeypatch):
        monkeypatch.chdir(lab.path)
        weights = np.arange(4.0)
        where = {"cluster": "slurm", "cluster.cpus": 1}
        table = hierfeat.sweep(lambda d, n: weights[d] / n, d=[2, 3], n=4, **where)
        assert list(table["value"]) == [0.5, 0.75]
