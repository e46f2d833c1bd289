"""The memory that a SLURM site gives a job that asks for none, and the most that it can give."""

import math
import os
import re
from dataclasses import dataclass

from hierfeat.sweeps.planning.cluster import SlurmCluster

MB = 2**20
USABLE = 0.95  # of a node's memory, as a site may keep some for the system


@dataclass(frozen=True)
class Partition:
    """What a partition says of memory."""

    settings: dict[str, int]  # by their names in slurm.conf, with memory in MB
    largest: float = math.inf  # the bytes that one job can have

    def allowance(self, cpus: int | None, gpus: int) -> float:
        """The bytes of a job that asks for none. Where no default is set, it has the node's."""
        get = self.settings.get
        if per_gpu := gpus * get("DefMemPerGPU", 0):
            return per_gpu * MB
        cpus = cpus or gpus * get("DefCpuPerGPU", 0) or 1
        return (cpus * get("DefMemPerCPU", 0) or get("DefMemPerNode", 0) or math.inf) * MB


UNKNOWN = Partition({"DefMemPerCPU": 2048})  # for a site that can't be asked


def leaves_memory_to_us(cluster: SlurmCluster) -> bool:
    """Whether the user has said nothing about a job's memory, by a key or in the shell."""
    in_shell = any(os.environ.get(f"SBATCH_MEM_PER_{unit}") for unit in ("NODE", "CPU", "GPU"))
    given = cluster.memory_options() or "mem" in cluster.sbatch or "exclusive" in cluster.options()
    return cluster.mem_gb is None and not (given or in_shell)


def read_partitions(
    cluster: SlurmCluster, config: str, partitions: str, nodes: str
) -> list[Partition]:
    """Return those in which the cluster's jobs may run, from what `slurm.memory_settings` gives."""
    names = cluster.options().get("partition") or os.environ.get("SBATCH_PARTITION")
    found = []
    for name, line in re.findall(r"^PartitionName=(\S+)(.*)", partitions, re.MULTILINE):
        if name in str(names).split(",") if names else " Default=YES" in line:
            shared, own = _numbers(config), _numbers(line)
            if "DefMemPerNode" in own:
                shared.pop("DefMemPerCPU", None)
            settings = shared | own
            sizes = re.findall(rf"^{re.escape(name)} (\d+)", nodes, re.MULTILINE)
            node = USABLE * max(map(int, sizes), default=math.inf)
            found.append(Partition(settings, MB * min(node, settings.get("MaxMemPerNode", node))))
    return found or [UNKNOWN]


def _numbers(text: str) -> dict[str, int]:
    """A setting that is UNLIMITED or 0 is not set."""
    pairs = re.findall(r"\b((?:Def|Max)(?:Mem|Cpu)Per\w+) *= *([1-9]\d*)", text)
    return {name: int(value) for name, value in pairs}
