"""A user's function with n* = 10 d at 0.1, for SLURM's jobs. It notes each call in calls.jsonl.

A cell waits for the gate if there is a file `hold-D`, or `hold-D-N-SEED`.
"""

import json
import os
import random
import time
from pathlib import Path

import psutil

VARIABLES = {"job": "SLURM_JOB_ID", "node": "SLURMD_NODENAME", "gpu": "CUDA_VISIBLE_DEVICES"}


def run(d, n, seed, lr=None):
    waits = Path(f"hold-{d}").exists() or Path(f"hold-{d}-{n}-{seed}").exists()
    waits = waits and not Path("gate").exists()
    call = {"d": d, "n": n, "seed": seed, "waits": waits, "time": time.time()}
    call |= {key: os.environ.get(name) for key, name in VARIABLES.items()}
    if "SLURM_ARRAY_TASK_ID" in os.environ:
        call["job"] = "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format_map(os.environ)
    call |= {"worker": os.getpgrp(), "job_pid": psutil.Process(os.getpgrp()).ppid()}
    with open("calls.jsonl", "a") as calls:
        calls.write(json.dumps(call) + "\n")
    while waits and not Path("gate").exists():
        time.sleep(0.05)
    cost = 1 if lr is None else (lr * d + 1 / (lr * d)) / 2  # the best rate is 1/d
    return {"error": cost * d / n * (1 + random.Random(f"{d} {n} {seed}").gauss(0, 0.02))}
