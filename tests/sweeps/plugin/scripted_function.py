"""A user's function that is quick to start, and notes each call in calls.jsonl."""

import json
import os
import random
import time
from pathlib import Path

import psutil


def run(d, n, seed, device, wait_at=0, seconds=0.0):
    job = psutil.Process(os.getpgrp()).ppid()  # its worker leads the group
    call = {"d": d, "n": n, "seed": seed, "device": device, "job_pid": job}
    names = {"gpu": "CUDA_VISIBLE_DEVICES", "greeting": "GREETING", "node": "SLURMD_NODENAME"}
    call |= {key: os.environ.get(name) for key, name in names.items()} | {"pid": os.getpid()}
    with open("calls.jsonl", "a") as calls:
        calls.write(json.dumps(call) + "\n")
    while n == wait_at and not Path("gate").exists():
        time.sleep(0.05)
    time.sleep(seconds)
    return d / n * (1 + random.Random(f"{d} {n} {seed}").random() / 10)
