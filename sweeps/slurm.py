"""SLURM's commands. Only squeue is asked about jobs, since many sites have no sacct."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hierfeat.errors import InputError, StoreError

TIMEOUT_SECONDS = 120
RETRY_SECONDS = (1, 3)


class SlurmError(StoreError):
    """SLURM didn't do what was asked. The command line prints it and exits with status 1."""


@dataclass(frozen=True)
class Queued:
    """A job that has not finished."""

    id: str
    state: str
    reason: str
    label: str  # its name, a bar, and the path of its script


def is_installed() -> bool:
    return shutil.which("squeue") is not None


def chosen_cluster() -> str:
    """The cluster that sbatch would submit to from this shell, or nothing for the default one."""
    name = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS", "")
    if "," in name or name == "all":
        raise InputError(
            f"SBATCH_CLUSTERS or SLURM_CLUSTERS is {name}, and a sweep runs on one cluster.\n"
            "Set it to one name."
        )
    return name


def queue(job_names: Iterable[str], cluster: str = "") -> list[Queued]:
    """Return our user's unfinished jobs that have one of these names."""
    options = [f"--user={os.getuid()}", f"--name={','.join(sorted(job_names))}", *_on(cluster)]
    text = _retry("squeue", "--noheader", "--all", "--array", *options, "--format=%i|%T|%r|%j|%o")
    return [Queued(*line.split("|", 3)) for line in text.splitlines() if line.count("|") >= 3]


def cancel(ids: Sequence[str], cluster: str = "") -> None:
    for start in range(0, len(ids), 500):
        _retry("scancel", "--quiet", *_on(cluster), *ids[start : start + 500])


def withdraw(ids: Sequence[str], cluster: str = "") -> None:
    """Cancel those of the jobs that have yet to start."""
    for start in range(0, len(ids), 500):
        _run("scancel", "--quiet", "--state=PENDING", *_on(cluster), *ids[start : start + 500])


def max_array_size(cluster: str = "") -> int:
    try:
        config = _run("scontrol", *_on(cluster), "show", "config")
    except SlurmError:
        config = ""  # some sites hide it, and sbatch will say so if SLURM is down
    limits = re.findall(r"(?:MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", config)
    return max(1, min(map(int, limits), default=1000))


def memory_settings() -> tuple[str, str, str]:
    """Return the site's config, a line for each partition, and lines of `PARTITION NODE_MB`.

    They are empty where SLURM can't be asked, as in a dry run on a laptop.
    """
    try:
        on = _on(chosen_cluster())
        return (
            _run("scontrol", *on, "show", "config"),
            _run("scontrol", *on, "--all", "--oneliner", "show", "partition"),
            _run("sinfo", *on, "--all", "--noheader", "--exact", "--format=%R %m"),
        )
    except SlurmError:
        return "", "", ""


def own_id() -> str:
    if "SLURM_ARRAY_TASK_ID" in os.environ:
        return "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format_map(os.environ)
    return os.environ["SLURM_JOB_ID"]


def own_cpus() -> int:
    return int(os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "1"))


def needs_requeue(job: str) -> bool:
    """Whether a job that was told to stop is neither cancelled nor being requeued by SLURM."""
    fields = _show(job)
    running = fields.get("JobState") == "RUNNING" or fields.get("Reason") == "TimeLimit"
    return not _restarting(fields) and (running or _preempted(fields))


def is_displaced(job: str) -> bool:
    """Whether SLURM has preempted this attempt of a job, or has already requeued it."""
    fields = _show(job)
    return _preempted(fields) or _restarting(fields)


def _show(job: str) -> dict[str, str]:
    text = _run("scontrol", "--oneliner", "show", "job", job)
    return dict(reversed(re.findall(r"(\w+)=(\S*)", text.partition(" UserId=")[2])))


def _preempted(fields: dict[str, str]) -> bool:
    return fields.get("PreemptTime", "None") not in ("None", "Unknown")


def _restarting(fields: dict[str, str]) -> bool:
    return int(fields.get("Restarts", 0)) > int(os.environ.get("SLURM_RESTART_COUNT", 0))


def requeue(job: str) -> None:
    _run("scontrol", "requeue", job)


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _retry(*command: str) -> str:
    """A busy controller often fails to answer once."""
    pauses = RETRY_SECONDS if is_installed() else ()
    for pause in pauses:
        try:
            return _run(*command)
        except SlurmError:
            time.sleep(pause)
    return _run(*command)


def _run(*command: str) -> str:
    # A user's SQUEUE_STATES or SCANCEL_PARTITION would hide jobs from us.
    hiding = ("SQUEUE_", "SCANCEL_", "SCONTROL_", "SINFO_")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(hiding)}
    try:
        result = subprocess.run(
            command,
            capture_output=True,
            text=True,
            errors="replace",
            stdin=subprocess.DEVNULL,
            env=environment,
            timeout=TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SlurmError(f"{command[0]} failed: {error}") from error
    if result.returncode:
        last_line = result.stderr.strip().rpartition("\n")[2]
        raise SlurmError(f"{command[0]} failed: {last_line}")
    return result.stdout
