"""A user's function with n* = 10 d at 0.1, whose calls wait for a gate while `hold` exists."""

import json
import os
import random
import time
from pathlib import Path


def run(d, n, seed, lr=None):
    waits = Path("hold").exists() and not Path("gate").exists()
    call = {"d": d, "n": n, "seed": seed, "waits": waits, "job": os.environ.get("SLURM_JOB_ID")}
    with open("calls.jsonl", "a") as calls:
        calls.write(json.dumps(call) + "\n")
    while waits and not Path("gate").exists():
        time.sleep(0.05)
    cost = 1 if lr is None else (lr * d + 1 / (lr * d)) / 2  # the best rate is 1/d
    return {"error": cost * d / n * (1 + random.Random(f"{d} {n} {seed}").gauss(0, 0.02))}
