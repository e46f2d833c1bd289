"""Hand a launch's jobs to SLURM through submitit, as arrays."""

import contextlib
import io
import itertools
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from hierfeat.cells.host.machine import GPU_VARIABLES
from hierfeat.errors import InputError
from hierfeat.store.records import Store
from hierfeat.sweeps import slurm
from hierfeat.sweeps.planning.cluster import SlurmCluster
from hierfeat.sweeps.planning.packing import Pack, Resources
from hierfeat.sweeps.tracking.launch import Launch

# The first names a limit such as QOSMaxSubmitJobPerUserLimit, and the others a full controller.
QUEUE_IS_FULL = re.compile(r"(Max|Grp)Submit|temporarily unavailable|MaxJobCount")
# After these, the controller may have the job all the same.
NO_ANSWER = re.compile(r"timed out|Unable to contact|Zero Bytes|Connection re|Communication", re.I)
# Options whose SBATCH_ variable isn't simply their name in capitals.
VARIABLES = {"time": "TIMELIMIT", "mem": "MEM_PER_NODE", "array": "ARRAY_INX"}


class SubmitLimitError(Exception):
    """SLURM has room for fewer jobs. `room` is a guess at how many."""

    def __init__(self, message: str, room: int) -> None:
        super().__init__(message)
        self.room = room


def check_submission(store: Store) -> None:
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError(
            "cluster=slurm needs sbatch, which isn't on the PATH.\n"
            "Run this on the cluster's login node, or use cluster=local."
        )
    if re.search(r"[%\\\n]", str(store.path)):
        raise InputError(
            f"store={store.path} has a % or \\, which SLURM rewrites in the paths of logs.\n"
            "Give another folder."
        )


def submit(
    launch: Launch, packs: Sequence[Pack], cluster: SlurmCluster, command: Sequence[str]
) -> None:
    """Submit every job, and save the ids in the launch as they come."""
    size = slurm.max_array_size(launch.settings.clusters)
    ids: list[str] = []
    for resources, group in itertools.groupby(range(len(packs)), lambda i: packs[i].resources):
        indices = list(group)
        for start in range(0, len(indices), size):
            array = indices[start : start + size]
            if launch.halted():
                return
            # -P keeps the user's own files, such as a random.py, off submitit's path.
            python = shlex.join([sys.executable, "-P"])
            executor = submitit.SlurmExecutor(launch.path / "logs", python=python)
            parameters = _parameters(launch, cluster, resources, len(array))
            executor.update_parameters(**parameters)
            # Each task replaces itself with our job, so its pickle holds none of our code, and
            # submitit's signal handlers, which ignore scancel and raise inside a cell, are gone.
            commands = [[*command, str(launch.path), str(index)] for index in array]
            try:
                with contextlib.redirect_stderr(io.StringIO()), _own_environment(parameters):
                    jobs = executor.map_array(os.execv, [command[0]] * len(array), commands)
            except (FailedJobError, FailedSubmissionError) as error:
                raise _refusal(str(error), room=len(ids) + len(array) // 2) from None
            ids += [job.job_id for job in jobs]
            launch.save_slurm_ids(ids)


def _parameters(
    launch: Launch, cluster: SlurmCluster, resources: Resources, count: int
) -> dict[str, Any]:
    # sbatch takes a backslash in a script for an escape, even inside quotes.
    options = {
        name: value.replace("\\", "\\\\") if isinstance(value, str) else value
        for name, value in ({"job-name": launch.settings.job_name} | cluster.options()).items()
    }
    if cluster.gpus is not None and not (resources.gpus or cluster.gpus_in_options()):
        # SLURM refuses these without a GPU, so such a job gets what one GPU would bring.
        for name, plain in (("mem-per-gpu", "mem"), ("cpus-per-gpu", "cpus-per-task")):
            if name in options:
                options[plain] = options.pop(name)
    if count > 1:
        options["array"] = f"0-{count - 1}"  # without submitit's cap on how many run at once
    options["requeue" if cluster.max_requeues else "no-requeue"] = True
    # Depending on the site, srun would start several tasks, or drop the set-up's environment or
    # the count of CPUs.
    srun_args = ["--ntasks=1", "--export=ALL"]
    if resources.cpus:
        srun_args.append(f"--cpus-per-task={resources.cpus}")
    return {
        "job_name": options.pop("job-name"),
        "time": resources.timeout_min,
        "mem": resources.mem_gb and f"{resources.mem_gb}G",
        "cpus_per_task": resources.cpus,
        "gpus_per_node": resources.gpus,
        "wckey": None,
        # Stopping takes a moment, and SLURM may signal up to a minute sooner than it is asked to.
        "signal_delay_s": min(60, 6 * (resources.timeout_min or 10)),
        "stderr_to_stdout": True,
        "setup": cluster.setup or None,
        "srun_args": srun_args,
        "additional_parameters": options,
    }


@contextlib.contextmanager
def _own_environment(parameters: dict[str, Any]) -> Iterator[None]:
    """Hide the shell's variables that would overrule the script, or pass for the new jobs' own."""
    given = [key for key, value in parameters.items() if value is not None]
    options = [*given, *parameters["additional_parameters"], "signal", "output", "array"]
    options += ["error", "wait", "requeue", "no-requeue"]
    overruling = {f"SBATCH_{VARIABLES.get(key, key.upper().replace('-', '_'))}" for key in options}
    inside = "SLURM_JOB_ID" in os.environ  # an interactive job
    names = [
        name
        for name in os.environ
        if name in {*overruling, *GPU_VARIABLES}
        or (inside and re.match("SLURM_(?!CONF|CLUSTERS)", name))
    ]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _refusal(output: str, room: int) -> Exception:
    lines = [re.sub(r"^(sbatch: )?(error: |fatal: )?", "", line) for line in output.splitlines()]
    lines = [line for line in lines if line.strip() and "sbatch --help" not in line]
    # sbatch's last line is generic, and adds nothing where an earlier one gave the reason.
    reasons = [line for line in lines if not line.startswith("Batch job submission failed")]
    reason = "; ".join(reasons or [line.partition(": ")[2] for line in lines]).rstrip(".")
    if QUEUE_IS_FULL.search(output):
        return SubmitLimitError(reason, room)
    if NO_ANSWER.search(output) or not reason:
        return slurm.SlurmError(
            f"sbatch got no answer ({reason}).\nIts jobs were withdrawn. Run this again."
        )
    named = [key for key in ("partition", "account", "qos", "gres") if key in reason.lower()]
    cure = f"Check cluster.{named[0]}." if len(named) == 1 else "Check the cluster.* settings."
    return InputError(f"sbatch refused the job: {reason}. {cure}")
