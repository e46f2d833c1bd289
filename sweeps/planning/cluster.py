"""The `cluster` group, checked: a local pool's size, or what to ask of SLURM."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from hierfeat.cells.options import (
    AUTO,
    BOOLEAN,
    LINE,
    NON_NEGATIVE,
    NULL,
    TABLE,
    Option,
    Rule,
    setting,
    whole,
)
from hierfeat.cells.options.arithmetic import evaluate_count
from hierfeat.errors import InputError

TEXT_KEYS = ("partition", "account", "qos", "constraint", "gres", "mem_per_gpu")
PER_D_KEYS = ("timeout_min", "mem_gb", "cpus", "gpus")
CPUS_PER_GPU = 4  # they draw its samples

# Options that would hide jobs from `status`, or run their cells twice, and what to do instead.
RESERVED_OPTIONS = dict.fromkeys(
    ["array", "output", "error", "open-mode", "signal", "wrap", "wait", "parsable", "test-only"],
    "Leave it out",
) | {
    "nodes": "A job is one process on one node, so leave it out",
    "ntasks": "Use cluster.cpus",
    "ntasks-per-node": "Use cluster.cpus",
    "cpus-per-task": "Use cluster.cpus",
    "time": "Use cluster.timeout_min",
    "requeue": "Use cluster.max_requeues",
    "no-requeue": "Use cluster.max_requeues=0",
    "clusters": "Set SBATCH_CLUSTERS in your shell",
}


_PER_D = Rule(
    "a number, arithmetic in d, a table from the largest d to its value, or null",
    lambda value: not isinstance(value, Mapping) or all(str(key).isdecimal() for key in value),
)
_LINES = Rule(
    "a list of shell lines",
    lambda value: isinstance(value, list) and all(isinstance(line, str) for line in value),
)
_OPTION = Rule(
    "sbatch's long name for the option, without dashes before",
    lambda name: bool(re.fullmatch(r"[a-z][a-z0-9-]+", name)),
)
_ISOLATE = "Start each cell of your own code from the state just after its imports"
_STACK = "The most small networks to train together. 1 trains each alone."
_JOB_NAME = Rule("a name without commas", lambda name: "," not in str(name))


@dataclass(frozen=True, kw_only=True)
class LocalCluster(Option):
    """A pool of worker processes on this machine."""

    prefix = "cluster."
    kind: ClassVar[str] = "local"
    workers: int | str = setting(
        "auto", whole() | AUTO, "auto is one to four for each GPU, or else one for each core"
    )
    threads: int | str = setting(
        "auto", whole() | AUTO, "For each worker. auto shares out the cores."
    )
    isolate: bool = setting(True, BOOLEAN, _ISOLATE)
    stack: int | str = setting("auto", whole() | AUTO, _STACK)


@dataclass(frozen=True, kw_only=True)
class SlurmCluster(Option):
    """Job arrays on SLURM. A null leaves the choice to the site."""

    prefix = "cluster."
    kind: ClassVar[str] = "slurm"
    partition: str | None = setting(None, LINE | NULL, "sbatch's --partition")
    account: str | None = setting(None, LINE | NULL, "sbatch's --account")
    qos: str | None = setting(None, LINE | NULL, "sbatch's --qos")
    constraint: str | None = setting(None, LINE | NULL, "sbatch's --constraint")
    gres: str | None = setting(None, LINE | NULL, "sbatch's --gres")
    mem_per_gpu: str | None = setting(None, LINE | NULL, "sbatch's --mem-per-gpu")
    sbatch: dict[str, Any] = setting({}, TABLE, "Any other option, such as {mail-type: FAIL}")
    setup: list[str] = setting([], _LINES, "Shell lines to run first, such as [module load cuda]")
    timeout_min: Any = setting(60, _PER_D, "A job's time limit, in minutes")
    mem_gb: Any = setting(
        None,
        _PER_D,
        "Its memory. auto is the cells' estimate, and null is that or the site's default if more.",
    )
    cpus: Any = setting("auto", _PER_D, "Its CPUs. auto is 4 for each GPU, and null without one.")
    gpus: Any = setting(None, _PER_D, "Its GPUs")
    pack_min: float = setting(
        10, NON_NEGATIVE, "Curves share a job up to about this many minutes. 0 gives each its own."
    )
    max_jobs: int | str = setting(
        "auto",
        whole() | AUTO,
        "The most jobs of a sweep, which then get longer, and a measurement's number of jobs. "
        "auto is 500 and 16.",
    )
    max_requeues: int = setting(
        5, whole(0), "How often a job starts again after a time limit or preemption"
    )
    isolate: bool = setting(True, BOOLEAN, _ISOLATE)
    stack: int | str = setting("auto", whole() | AUTO, _STACK)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in self.sbatch.items():
            key = f"cluster.sbatch.{name}"
            if name in RESERVED_OPTIONS:
                raise InputError(f"{key} is set by hierfeat.\n{RESERVED_OPTIONS[name]}.")
            _OPTION.check("cluster.sbatch", name)
            (LINE | BOOLEAN | NULL).check(key, value)
        _JOB_NAME.check("cluster.sbatch.job-name", self.sbatch.get("job-name"))
        if len(asked := self.memory_options()) + (self.mem_gb not in (None, "auto")) > 1:
            raise InputError(
                f"SLURM takes one kind of memory request, and --{asked[0]} is not the only one.\n"
                "Keep one of cluster.mem_gb, cluster.mem_per_gpu and cluster.sbatch.mem-per-cpu."
            )

    def options(self) -> dict[str, Any]:
        """The sbatch options that the user set, and that are the same for every job."""
        options = {name.replace("_", "-"): getattr(self, name) for name in TEXT_KEYS} | self.sbatch
        return {name: v for name, v in options.items() if v is not None and v is not False}

    def memory_options(self) -> list[str]:
        return [name for name in self.options() if name in ("mem", "mem-per-cpu", "mem-per-gpu")]

    def gpus_in_options(self) -> int:
        """The GPUs that options other than `gpus` ask for."""
        counts = [0]
        for name, value in self.options().items():
            if name in ("gres", "tres-per-task"):
                counts.append(_count_gpus(str(value).split(",")))
            elif name.startswith("gpus"):
                counts.append(_count_gpus([f"gpu:{entry}" for entry in str(value).split(",")]))
        return max(counts)

    def gpus_at(self, d: int) -> int:
        """The GPUs of a job at this d, however it asks for them."""
        return self.at("gpus", d) or self.gpus_in_options()

    def at(self, name: str, d: int) -> int | None:
        """The value at this d of one of PER_D_KEYS."""
        key, value = f"cluster.{name}", getattr(self, name)
        if name == "cpus" and value == "auto":
            gpus = self.gpus_at(d)
            return CPUS_PER_GPU * gpus if gpus and "cpus-per-gpu" not in self.options() else None
        if isinstance(value, Mapping):
            table = {int(limit): item for limit, item in value.items()}
            if d > max(table, default=0):
                raise InputError(f"{key} has no entry that reaches d={d}.\nAdd `{d}: VALUE` to it.")
            value = table[min(limit for limit in table if limit >= d)]
        if value is None or (name == "gpus" and type(value) is int and value == 0):
            return None
        return evaluate_count(key, value, d)


def _count_gpus(entries: list[str]) -> int:
    """Each entry is SLURM's name[:type][:count]. Any number of shards is a part of one GPU."""
    cards, has_part = 0, False
    for entry in entries:
        name, *rest = re.split("[:=]", re.sub("^gres[:/]", "", entry.strip()))
        count = int(rest[-1]) if rest and rest[-1].isdecimal() else 1
        if name == "gpu":
            cards += count
        elif count and (name in ("shard", "mps") or "gpu" in name):  # or a site's own, as gpumem
            has_part = True
    return cards or int(has_part)


Cluster = LocalCluster | SlurmCluster
KINDS: dict[str, type[Cluster]] = {"local": LocalCluster, "slurm": SlurmCluster}


def read_cluster(
    option: Mapping[str, Any], from_file: Mapping[str, Any], typed: Mapping[str, Any]
) -> Cluster:
    """Apply the `cluster.*` keys of a sweep file, then the command line's, to a cluster option."""
    settings = dict(option)
    kind = settings.pop("kind", None)
    if kind not in KINDS:
        raise InputError("the cluster's file has no kind.\nStart it with `defaults: [slurm]`.")
    owners = {item.name: name for name in (*KINDS, kind) for item in fields(KINDS[name])}
    given = [(f"cluster.{name}", value) for name, value in settings.items()]
    # A sweep file may give SLURM's resources, and still be run locally.
    given += [item for item in from_file.items() if owners.get(_field(item[0]), kind) == kind]
    given += typed.items()

    values: dict[str, Any] = {}
    for key, value in given:
        if not key.startswith("cluster."):
            continue
        name = _field(key)
        if owners.get(name, kind) != kind:
            raise InputError(f"{key} doesn't apply to cluster={kind}.\nAdd cluster={owners[name]}.")
        if name == "sbatch":
            option_name = key.removeprefix("cluster.sbatch").lstrip(".")
            options = {option_name: value} if option_name else TABLE.check(key, value)
            dashed = {str(option).replace("_", "-"): item for option, item in options.items()}
            values[name] = values.get(name, {}) | dashed
        elif name not in owners or key != f"cluster.{name}":
            close = difflib.get_close_matches(name, owners, n=1)
            cure = f"Did you mean cluster.{close[0]}?" if close else "Try cluster.sbatch.OPTION."
            raise InputError(f"there is no key {key}.\n{cure}")
        else:
            values[name] = [value] if name == "setup" and isinstance(value, str) else value
    return KINDS[kind](**values)


def _field(key: str) -> str:
    return key.removeprefix("cluster.").partition(".")[0]
