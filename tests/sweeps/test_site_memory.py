"""The memory that jobs ask for by default, from what scontrol and sinfo print."""

import pytest

from hierfeat.cells.cell import Cell
from hierfeat.sweeps import slurm
from hierfeat.sweeps.planning.cluster import SlurmCluster
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.planning.packing import GB, resources_for
from hierfeat.sweeps.planning.site_memory import leaves_memory_to_us, read_partitions

CONFIG = "DefMemPerCPU            = 1000\nMaxMemPerNode           = UNLIMITED\n"
PARTITIONS = """\
PartitionName=cpu Default=YES JobDefaults=(null) DefMemPerNode=UNLIMITED MaxMemPerNode=UNLIMITED
PartitionName=fat Default=NO JobDefaults=(null) DefMemPerNode=102400 MaxMemPerNode=204800
PartitionName=gpu Default=NO JobDefaults=DefCpuPerGPU=8,DefMemPerGPU=16000 DefMemPerCPU=100
"""
NODES = "cpu 32768\ncpu 65536\nfat 1048576\ngpu 65536\n"


def asked(cell_gb, **keys):
    cell = Cell({"d": 8, "n": 1, "seed": 0, "choices": {"trainer": "any"}}, memory=cell_gb * GB)
    cluster = SlurmCluster(**keys)
    partitions = (
        read_partitions(cluster, *slurm.memory_settings()) if leaves_memory_to_us(cluster) else []
    )
    return resources_for(Curve([cell], assigned=frozenset([cell.id])), cluster, partitions).mem_gb


@pytest.mark.parametrize(
    ("cell_gb", "keys", "mem_gb"),
    [
        (0.1, {}, None),
        (5, {}, 8),
        (5, {"cpus": 8}, None),
        (5, {"partition": "fat"}, None),
        (5, {"partition": "cpu,fat"}, 100),  # no less than either gave
        (500, {}, 60),  # what its largest node can give
        (500, {"partition": "fat"}, 200),
        (30, {"partition": "gpu", "gpus": 1}, None),
        (0.1, {"partition": "gpu"}, 2),
        (0, {"partition": "gpu"}, None),  # nothing is known of it
        (5, {"mem_gb": 6}, 6),
        (5, {"sbatch": {"mem": False}}, None),
        (5, {"sbatch": {"mem-per-cpu": "8G"}}, None),
        (5, {"sbatch": {"exclusive": True}}, None),
    ],
)
def test_a_job_asks_for_what_the_sites_default_lacks(cell_gb, keys, mem_gb, monkeypatch):
    monkeypatch.setattr(slurm, "memory_settings", lambda: (CONFIG, PARTITIONS, NODES))
    assert asked(cell_gb, **keys) == mem_gb


def test_a_site_with_no_default_gives_the_whole_node(monkeypatch):
    config = "DefMemPerNode           = UNLIMITED\n"
    monkeypatch.setattr(slurm, "memory_settings", lambda: (config, PARTITIONS, NODES))
    assert asked(30) is None


def test_where_the_site_cannot_be_asked_large_cells_get_their_estimate(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert (asked(1), asked(30)) == (None, 64)
    monkeypatch.setenv("SBATCH_MEM_PER_CPU", "40G")
    assert asked(30) is None


def test_a_dry_run_shows_it(lab, monkeypatch):
    script = f"""if [[ $* == *config ]]; then echo '{CONFIG}'; else echo '{PARTITIONS}'; fi"""
    lab.wrap(monkeypatch, "scontrol", script)
    lab.wrap(monkeypatch, "sinfo", f"echo '{NODES}'")
    shown = lab.run("sweep", "cluster=slurm", "d=256", "n_test=1000000", "--dry-run").stdout
    assert " mem_gb=" in shown
