"""The memory that jobs ask for, on a real SLURM that counts it."""

from typing import ClassVar

import pytest

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]


class TestASiteWithDefaults:
    settings: ClassVar = {
        "SLURM_LOCAL_EXTRA": "SelectTypeParameters=CR_CPU_Memory\nDefMemPerCPU=1500\n"
        "PartitionName=fat Nodes=ALL DefMemPerNode=60000\n"
        "PartitionName=capped Nodes=ALL MaxMemPerNode=3072"
    }

    def test_only_a_job_that_the_default_would_starve_asks_for_more(self, lab, slurm):
        grid = ("d=8,256", "n_test=4000*d", "cluster=slurm", "cluster.cpus=1", "--detach")
        for name in ("debug", "fat", "capped"):
            where = (f"cluster.partition={name}", "cluster.sbatch.hold=true", f"store={name}")
            lab.run("sweep", *where, *grid)
        small = ["debug 1500M", "fat 60000M", "capped 1500M"]  # the site's own
        large = ["debug 8G", "fat 60000M", "capped 3G"]  # the cell's estimate is 4.1 GB
        assert sorted(slurm.queue("%P %m")) == sorted(small + large)
