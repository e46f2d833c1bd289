"""The `cluster` group, checked: a local pool's size, or what to ask of SLURM."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from hierfeat.errors import InputError
from hierfeat.expressions import evaluate_count

TEXT_KEYS = ("partition", "account", "qos", "constraint", "gres", "mem_per_gpu")
PER_D_KEYS = ("timeout_min", "mem_gb", "cpus", "gpus")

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
    "clusters": "Set SLURM_CLUSTERS in your shell",
}


@dataclass(frozen=True)
class LocalCluster:
    workers: int | str = "auto"
    threads: int | str = "auto"

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            valid = value == "auto" or (type(value) is int and value >= 1)
            _require(valid, name, value, "auto or a whole number, at least 1")


@dataclass(frozen=True)
class SlurmCluster:
    """conf/cluster/slurm.yaml explains the fields."""

    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    gres: str | None = None
    mem_per_gpu: str | None = None
    sbatch: dict[str, Any] = field(default_factory=dict)
    setup: list[str] = field(default_factory=list)
    timeout_min: Any = 60
    mem_gb: Any = None
    cpus: Any = None
    gpus: Any = None
    pack_min: float = 10
    max_jobs: int = 500
    max_requeues: int = 5

    def __post_init__(self) -> None:
        for name in TEXT_KEYS:
            value = getattr(self, name)
            _require(value is None or _is_one_line(value), name, value, "a line of text, or null")
        for name, value in self.sbatch.items():
            key = f"sbatch.{name}"
            if name in RESERVED_OPTIONS:
                raise InputError(f"cluster.{key} is set by hierfeat.\n{RESERVED_OPTIONS[name]}.")
            valid = bool(re.fullmatch(r"[a-z][a-z0-9-]+", name))
            _require(valid, key, value, "sbatch's long name for the option, without dashes before")
            valid = value is None or isinstance(value, bool) or _is_one_line(value)
            _require(valid, key, value, "a line of text, or true for a flag")
        job_name = self.sbatch.get("job-name")
        _require("," not in str(job_name), "sbatch.job-name", job_name, "a name without commas")
        valid = isinstance(self.setup, list) and all(isinstance(line, str) for line in self.setup)
        _require(valid, "setup", self.setup, "a list of shell lines")
        valid = type(self.pack_min) in (int, float) and self.pack_min >= 0
        _require(valid, "pack_min", self.pack_min, "a number of minutes")
        for name, least in [("max_jobs", 1), ("max_requeues", 0)]:
            value = getattr(self, name)
            valid = type(value) is int and value >= least
            _require(valid, name, value, f"a whole number, at least {least}")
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

    def asks_for_gpus(self) -> bool:
        """Whether an option other than `gpus` does."""
        options = self.options()
        return "gpu" in str(options.get("gres")) or any(name.startswith("gpus") for name in options)

    def at(self, name: str, d: int) -> int | None:
        """The value at this d of one of PER_D_KEYS."""
        key, value = f"cluster.{name}", getattr(self, name)
        if isinstance(value, Mapping):
            valid = all(re.fullmatch("[0-9]+", str(limit)) for limit in value)
            _require(valid, name, value, "a table from the largest d to its value: {16: 1, 64: 2}")
            table = {int(limit): item for limit, item in value.items()}
            if d > max(table, default=0):
                raise InputError(f"{key} has no entry that reaches d={d}.\nAdd `{d}: VALUE` to it.")
            value = table[min(limit for limit in table if limit >= d)]
        if value is None or (name == "gpus" and type(value) is int and value == 0):
            return None
        count = evaluate_count(key, value, d)
        _require(count >= 1, name, value, f"a value that is at least 1 at d={d}")
        return count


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
    owners = {item.name: name for name, schema in KINDS.items() for item in fields(schema)}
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
            options = {option_name: value} if option_name else value
            _require(isinstance(options, Mapping), name, value, "cluster.sbatch.OPTION=VALUE")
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


def _is_one_line(value: Any) -> bool:
    return type(value) in (str, int, float) and str(value).isprintable() and value != ""


def _require(valid: bool, name: str, value: Any, cure: str) -> None:
    if not valid:
        raise InputError(f"cluster.{name}={value!r} can't be used.\nGive {cure}.")
